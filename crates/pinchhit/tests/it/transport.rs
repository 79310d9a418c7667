//! The way to a provider: TLS, HTTP/2, proxies and pooled connections.

mod isolation;
#[cfg(target_os = "linux")]
mod namespace;
mod proxy;
#[cfg(target_os = "linux")]
mod reachability;

use std::convert::Infallible;
use std::fs;
use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use flate2::{Compression, write::GzEncoder};
use futures_util::future::join_all;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;
use tokio_rustls::rustls::pki_types::PrivatePkcs8KeyDer;

use crate::harness::{Reply, Rig, wait_until};

pub fn completion(text: &str) -> String {
    json!({"choices": [{"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}]}).to_string()
}

/// Serves each connection with `serve`, and counts them.
pub async fn listen<F>(serve: impl Fn(TcpStream) -> F + Send + 'static) -> (u16, Arc<AtomicUsize>)
where
    F: Future<Output = std::io::Result<()>> + Send + 'static,
{
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (port, connections) = (listener.local_addr().unwrap().port(), Arc::new(AtomicUsize::new(0)));
    let counter = Arc::clone(&connections);
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            counter.fetch_add(1, SeqCst);
            tokio::spawn(serve(stream));
        }
    });
    (port, connections)
}

struct TlsProvider {
    port: u16,
    connections: Arc<AtomicUsize>,
    certificate: String,
}

/// And its certificate.
pub fn tls_acceptor(protocol: &str) -> (TlsAcceptor, String) {
    let made = rcgen::generate_simple_self_signed(["localhost".to_owned(), "provider.test".to_owned()]).unwrap();
    let key = PrivatePkcs8KeyDer::from(made.signing_key.serialize_der());
    let builder = ServerConfig::builder_with_provider(default_provider().into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth();
    let mut config = builder.with_single_cert(vec![made.cert.der().clone()], key.into()).unwrap();
    config.alpn_protocols = vec![protocol.into()];
    (TlsAcceptor::from(Arc::new(config)), made.cert.pem())
}

/// Answers with the HTTP version that it was asked in.
async fn tls_provider(protocol: &str) -> TlsProvider {
    let (acceptor, certificate) = tls_acceptor(protocol);
    let (port, connections) = listen(move |stream| {
        let accepting = acceptor.accept(stream);
        async move {
            let service = service_fn(async |request: hyper::Request<hyper::body::Incoming>| {
                Ok::<_, Infallible>(hyper::Response::new(completion(&format!("{:?}", request.version()))))
            });
            let stream = TokioIo::new(accepting.await?);
            auto::Builder::new(TokioExecutor::new())
                .serve_connection(stream, service)
                .await
                .map_err(std::io::Error::other)
        }
    })
    .await;
    TlsProvider { port, connections, certificate }
}

pub async fn rig_on(base_url: String, trusted: &str, variables: &[(&str, String)]) -> Rig {
    let mut rig = Rig::stopped().await;
    let roots = rig.scratch().join("roots.pem");
    fs::write(&roots, trusted).unwrap();
    rig.variables.push(("SSL_CERT_FILE".into(), roots.display().to_string()));
    rig.variables.extend(variables.iter().map(|(name, value)| (name.to_string(), value.clone())));
    rig.config["models"]["providers"]["a"]["baseUrl"] = base_url.into();
    rig.launch().await;
    rig
}

pub async fn ask(rig: &Rig) -> Reply {
    rig.ask_with(json!({"stream": false})).await
}

/// The request's head, up to its blank line.
async fn read_head(stream: &mut BufReader<TcpStream>) -> std::io::Result<String> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") && stream.read_line(&mut head).await? > 0 {}
    Ok(head.to_lowercase())
}

async fn take_request(stream: TcpStream) -> std::io::Result<BufReader<TcpStream>> {
    let mut stream = BufReader::new(stream);
    let head = read_head(&mut stream).await?;
    let length =
        head.lines().find_map(|line| line.strip_prefix("content-length: ")).ok_or(std::io::ErrorKind::UnexpectedEof)?;
    stream.read_exact(&mut vec![0; length.parse().unwrap()]).await?;
    Ok(stream)
}

/// The first provider answers a connection with these pieces, some time apart, and leaves it open.
async fn rig_on_bytes(pieces: Vec<Vec<u8>>, gap: Duration) -> Rig {
    let (port, _) = listen(move |stream| {
        let pieces = pieces.clone();
        async move {
            let mut stream = take_request(stream).await?;
            for piece in pieces {
                stream.write_all(&piece).await?;
                tokio::time::sleep(gap).await;
            }
            stream.read_u8().await.map(drop)
        }
    })
    .await;
    rig_on(format!("http://127.0.0.1:{port}/v1"), "", &[]).await
}

fn last_event(text: &str) -> String {
    format!("data: {}\n\n", json!({"choices": [{"delta": {"content": text}, "finish_reason": "stop"}]}))
}

#[tokio::test]
async fn both_http_versions_work_over_tls_on_one_connection() {
    for (protocol, version) in [("h2", "HTTP/2.0"), ("http/1.1", "HTTP/1.1")] {
        let provider = tls_provider(protocol).await;
        let rig = rig_on(format!("https://localhost:{}/v1", provider.port), &provider.certificate, &[]).await;
        for _ in 0..3 {
            assert_eq!(ask(&rig).await.text(), version);
        }
        assert_eq!(provider.connections.load(SeqCst), 1, "{protocol}");
        for reply in join_all((0..80).map(|_| ask(&rig))).await {
            assert_eq!(reply.text(), version);
        }
    }
}

#[tokio::test]
async fn a_certificate_that_is_not_trusted_fails_over_and_says_why() {
    let (provider, other) = (tls_provider("h2").await, tls_provider("h2").await);
    let rig = rig_on(format!("https://localhost:{}/v1", provider.port), &other.certificate, &[]).await;
    assert_eq!(ask(&rig).await.header("x-pinchhit-model"), "b/b1");
    let models = rig.get("/api/models").await;
    assert!(models["models"][0]["lastError"].to_string().contains("certificate"), "{models}");
}

#[tokio::test]
async fn https_proxy_carries_remote_calls_and_not_loopback_ones() {
    let provider = tls_provider("h2").await;
    let heads = Arc::new(Mutex::new(Vec::new()));
    let (seen, provider_port) = (Arc::clone(&heads), provider.port);
    let (proxy_port, _) = listen(move |stream| {
        let seen = Arc::clone(&seen);
        async move {
            let mut stream = BufReader::new(stream);
            let head = read_head(&mut stream).await?;
            seen.lock().unwrap().push(head);
            stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
            let mut onward = TcpStream::connect(("127.0.0.1", provider_port)).await?;
            tokio::io::copy_bidirectional(&mut stream, &mut onward).await.map(drop)
        }
    })
    .await;
    let proxy = [("HTTPS_PROXY", format!("http://user:secret@127.0.0.1:{proxy_port}"))];
    for base_url in ["https://provider.test/v1".to_owned(), format!("https://localhost:{provider_port}/v1")] {
        assert_eq!(ask(&rig_on(base_url, &provider.certificate, &proxy).await).await.text(), "HTTP/2.0");
    }
    let heads = heads.lock().unwrap();
    assert_eq!(heads.len(), 1);
    assert!(heads[0].starts_with("connect provider.test:443") && heads[0].contains("proxy-authorization: basic"));
}

#[tokio::test]
async fn a_stale_pooled_connection_is_not_the_providers_failure() {
    for last_words in ["", "HTTP/1.1 408 Request Timeout\r\nconnection: close\r\n\r\n"] {
        // Answers once, and closes only when it is used again.
        let (port, connections) = listen(move |stream| async move {
            let mut stream = take_request(stream).await?;
            stream.write_all(sized(200, &completion("fresh")).as_bytes()).await?;
            stream.read_u8().await?;
            stream.write_all(last_words.as_bytes()).await
        })
        .await;
        let rig = rig_on(format!("http://127.0.0.1:{port}/v1"), "", &[]).await;
        for _ in 0..3 {
            assert_eq!(rig.attempts(&ask(&rig).await).await, ["a/a1 ok"]);
        }
        assert_eq!(connections.load(SeqCst), 3);
    }
}

#[tokio::test]
async fn a_request_that_is_sent_twice_says_so_however_the_second_try_ends() {
    let play = async |second_reply: String, reason: serde_json::Value| {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let rig = rig_on(format!("http://{}/v1", listener.local_addr().unwrap()), "", &[]).await;
        let serve = async {
            let mut stream = take_request(listener.accept().await?.0).await?;
            stream.write_all(sized(200, &completion("first")).as_bytes()).await?;
            drop(take_request(stream.into_inner()).await?);
            let mut stream = take_request(listener.accept().await?.0).await?;
            stream.write_all(second_reply.as_bytes()).await?;
            // With no reply to wait for, the caller leaves.
            if second_reply.is_empty() { std::io::Result::Ok(stream) } else { std::future::pending().await }
        };
        let _still_open = tokio::select! {
            served = serve => Some(served.unwrap()),
            _ = async { (ask(&rig).await, ask(&rig).await) } => None,
        };
        let both = async || rig.get("/api/requests").await["requests"].as_array().filter(|it| it.len() == 2).cloned();
        let mut attempts = Vec::new();
        for request in wait_until("both requests", both).await {
            attempts.push(
                rig.get(&format!("/api/requests/{}", request["id"].as_str().unwrap())).await["attempts"][0].take(),
            );
        }
        assert_eq!((&attempts[0]["reason"], &attempts[1]["notes"]), (&reason, &json!([])));
        assert!(attempts[0]["notes"].to_string().contains("may bill both"), "{}", attempts[0]);
    };
    tokio::join!(
        play(sized(200, &completion("second")), json!(null)),
        play(sized(401, "Invalid API key"), json!("auth")),
        play(String::new(), json!("cancelled")),
    );
}

#[tokio::test]
async fn a_server_that_dies_under_a_request_is_reported_as_both_lost_and_gone() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let rig = rig_on(format!("http://{}/v1", listener.local_addr().unwrap()), "", &[]).await;
    tokio::spawn(async move {
        let mut stream = take_request(listener.accept().await?.0).await?;
        stream.write_all(sized(200, &completion("alive")).as_bytes()).await?;
        drop(listener);
        stream.read_u8().await
    });
    ask(&rig).await;
    let logged = rig.get(&format!("/api/requests/{}", ask(&rig).await.header("x-request-id"))).await;
    let message = logged["attempts"][0]["message"].as_str().unwrap();
    assert!(message.starts_with("the connection broke (") && message.contains("cannot reach"), "{message}");
}

fn large_request() -> serde_json::Value {
    json!({"messages": [{"role": "user", "content": "word ".repeat(3_000_000)}]})
}

fn sized(status: u16, body: &str) -> String {
    format!("HTTP/1.1 {status} \r\ncontent-length: {}\r\n\r\n{body}", body.len())
}

#[tokio::test]
async fn a_refusal_is_heard_though_the_provider_hangs_up_in_mid_upload() {
    let (port, _) = listen(async |stream| {
        let mut stream = BufReader::new(stream);
        read_head(&mut stream).await?;
        stream.write_all(sized(401, r#"{"error":{"message":"Invalid API key"}}"#).as_bytes()).await
    })
    .await;
    let rig = rig_on(format!("http://127.0.0.1:{port}/v1"), "", &[]).await;
    assert_eq!(rig.attempts(&rig.ask_with(large_request()).await).await[0], "a/a1 auth");
}

#[tokio::test]
async fn an_upload_goes_on_after_the_replys_head_has_come() {
    let (port, _) = listen(async |mut stream| {
        // `readable` may return before any byte has come, and a response that precedes its request is refused.
        stream.peek(&mut [0]).await?;
        stream.write_all(b"HTTP/1.0 200 OK\r\n\r\n").await?;
        take_request(stream).await?.write_all(completion("read").as_bytes()).await
    })
    .await;
    let rig = rig_on(format!("http://127.0.0.1:{port}/v1"), "", &[]).await;
    assert_eq!(rig.attempts(&rig.ask_with(large_request()).await).await, ["a/a1 ok"]);
}

#[tokio::test]
async fn a_reply_too_many_never_answers_the_next_caller() {
    let replies = ["mine", "stray"].map(|text| sized(200, &completion(text))).concat();
    let rig = rig_on_bytes(vec![replies.into()], Duration::ZERO).await;
    assert_eq!([ask(&rig).await.text(), ask(&rig).await.text()], ["mine", "mine"]);
}

#[tokio::test]
async fn what_came_before_a_fault_in_the_chunks_counts() {
    let play = async |status: u16, body: String, expected: &str| {
        let head = format!("HTTP/1.1 {status} \r\ntransfer-encoding: chunked\r\n\r\n");
        let rig = rig_on_bytes(vec![(head + &body).into()], Duration::ZERO).await;
        assert_eq!(rig.attempts(&rig.ask().await).await[0], expected);
    };
    let whole = last_event("whole") + "data: [DONE]\n\n";
    tokio::join!(
        play(200, format!("{:x}\r\n{whole}\r\nHTTP/1.1 500 Internal Server Error\r\n\r\n", whole.len()), "a/a1 ok"),
        play(401, "Unauthorized\r\n".into(), "a/a1 auth"),
    );
}

#[tokio::test]
async fn a_provider_that_cannot_be_reached_cools_as_a_whole() {
    // Bound and not listening, so that no other test can be given the port.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let rig = rig_on(format!("http://{}/v1", closed.local_addr().unwrap()), "", &[]).await;
    assert_eq!(rig.attempts(&ask(&rig).await).await, ["a/a1 network", "a/a1 network", "a/a1 network", "b/b1 ok"]);
    assert_eq!(rig.cooling().await, ["a/a1", "a/a2"]);
}

#[tokio::test]
async fn a_whole_answer_does_not_wait_for_a_body_that_never_ends() {
    let play = async |body: String| {
        let rig = rig_on_bytes(vec![format!("HTTP/1.0 200 OK\r\n\r\n{body}").into()], Duration::ZERO).await;
        let reply = rig.ask().await;
        assert_eq!((reply.text(), rig.attempts(&reply).await), ("whole".into(), vec!["a/a1 ok".into()]));
    };
    join_all([last_event("whole"), completion("whole")].map(play)).await;
}

#[tokio::test]
async fn a_pause_ends_neither_half_a_body_nor_a_stream_that_has_gone_on_past_a_stop_reason() {
    let play = async |start: &str, middle: &str, end: &str| {
        let mut pieces = vec![format!("HTTP/1.0 200 OK\r\n\r\n{start}").into(), middle.into()];
        pieces.extend(vec![Vec::new(); 6]);
        pieces.push(end.into());
        assert_eq!(rig_on_bytes(pieces, Duration::from_secs(1)).await.ask().await.text(), "abc");
    };
    let (body, events) = (completion("abc"), ["a", "b", "c"].map(last_event));
    let end = format!("{}data: [DONE]\n\n", events[2]);
    tokio::join!(play(&body[..9], &body[9..20], &body[20..]), play(&events[0], &events[1], &end));
}

#[tokio::test]
async fn a_reply_is_read_though_it_is_gzipped_unasked_and_its_headers_are_sloppy() {
    let text: String = (0..20_000).map(|number| format!("Packed {number:7}. ")).collect();
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    write!(encoder, "{}data: [DONE]\n\n", last_event(&text)).unwrap();
    let head = b"HTTP/1.1 200 OK\r\ncontent-encoding : gzip\r\nvia: one,\r\n two\r\n\r\n";
    let reply = [head, &encoder.finish().unwrap()[..]].concat();
    let rig = rig_on_bytes(reply.chunks(509).map(Vec::from).collect(), Duration::from_millis(1)).await;
    assert!(rig.ask().await.text() == text);

    let rig = rig_on_bytes(vec![[head, completion("plain").as_bytes()].concat()], Duration::ZERO).await;
    assert_eq!(rig.attempts(&rig.ask().await).await[0], "a/a1 bad_response");
}

#[tokio::test]
async fn a_gzipped_body_that_was_finished_must_match_its_checksum() {
    let play = async |encoding: &str, packed: &[u8], expected: &str| {
        let head = format!("HTTP/1.1 200 \r\ncontent-encoding: {encoding}\r\ncontent-length: {}\r\n\r\n", packed.len());
        let rig = rig_on_bytes(vec![[head.as_bytes(), packed].concat()], Duration::ZERO).await;
        assert_eq!(rig.attempts(&ask(&rig).await).await[0], expected);
    };
    let mut encoder = GzEncoder::new(Vec::new(), Compression::none());
    encoder.write_all(completion("pay $1").as_bytes()).and_then(|()| encoder.flush()).unwrap();
    let unfinished = encoder.get_ref().clone();
    let sound = encoder.finish().unwrap();
    let mut damaged = sound.clone();
    damaged[sound.windows(2).position(|pair| pair == b"$1").unwrap() + 1] = b'9';
    tokio::join!(
        play("x-gzip", &sound, "a/a1 ok"),
        play("gzip", &unfinished, "a/a1 ok"),
        play("gzip", &damaged, "a/a1 bad_response"),
    );
}
