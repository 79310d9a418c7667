//! Requests that share HTTP/2 connections to a provider.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::{join_all, poll_fn};
use h2::server::{Builder, SendResponse};
use h2::{Reason, RecvStream};
use hyper::{Request, Response};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::{Barrier, Notify};

use crate::harness::{Rig, in_time};
use crate::transport::{ask, completion, listen, rig_on, tls_acceptor};

type Exchange = (Request<RecvStream>, SendResponse<Bytes>);

/// A gateway whose first provider runs `serve` for each stream, and the number of connections that it has taken.
async fn rig_on_streams<F>(
    most_streams: u32,
    serve: impl Fn(Exchange) -> F + Clone + Send + Sync + 'static,
) -> (Rig, Arc<AtomicUsize>)
where
    F: Future<Output = Result<(), h2::Error>> + Send + 'static,
{
    rig_on_streams_after(Duration::ZERO, most_streams, serve).await
}

/// Each handshake takes `delay`.
async fn rig_on_streams_after<F>(
    delay: Duration,
    most_streams: u32,
    serve: impl Fn(Exchange) -> F + Clone + Send + Sync + 'static,
) -> (Rig, Arc<AtomicUsize>)
where
    F: Future<Output = Result<(), h2::Error>> + Send + 'static,
{
    let (acceptor, certificate) = tls_acceptor("h2");
    let (port, connections) = listen(move |stream| {
        let (accepting, serve) = (acceptor.accept(stream), serve.clone());
        async move {
            tokio::time::sleep(delay).await;
            let handshake = Builder::new().max_concurrent_streams(most_streams).handshake(accepting.await?);
            let mut connection = handshake.await.map_err(io::Error::other)?;
            while let Some(Ok(exchange)) = connection.accept().await {
                tokio::spawn(serve(exchange));
            }
            Ok(())
        }
    })
    .await;
    (rig_on(format!("https://localhost:{port}/v1"), &certificate, &[]).await, connections)
}

fn answer(mut respond: SendResponse<Bytes>, status: u16, body: String) -> Result<(), h2::Error> {
    respond.send_response(Response::builder().status(status).body(()).unwrap(), false)?.send_data(body.into(), true)
}

/// Nobody is answered until all have come. Gives the number of connections.
async fn all_at_once(callers: usize, most_streams: u32, handshake: Duration) -> usize {
    let everyone = Arc::new(Barrier::new(callers));
    let (rig, connections) = rig_on_streams_after(handshake, most_streams, move |(_request, respond)| {
        let everyone = Arc::clone(&everyone);
        async move {
            everyone.wait().await;
            answer(respond, 200, completion("together"))
        }
    })
    .await;
    for reply in join_all((0..callers).map(|_| ask(&rig))).await {
        assert_eq!((reply.text(), rig.attempts(&reply).await), ("together".into(), vec!["a/a1 ok".into()]));
    }
    connections.load(SeqCst)
}

#[tokio::test]
async fn no_request_queues_behind_the_servers_limit_on_streams() {
    assert!(all_at_once(40, 3, Duration::ZERO).await >= 14);
    assert!(all_at_once(6, 1, Duration::ZERO).await >= 6);
}

#[tokio::test]
async fn a_burst_on_a_cold_gateway_shares_its_connections() {
    for handshake in [Duration::ZERO, Duration::from_millis(1500)] {
        let connections = all_at_once(64, 100, handshake).await;
        assert!(connections <= 32, "{connections} after {handshake:?}");
    }
}

#[tokio::test]
async fn a_reset_stream_is_a_failed_attempt_unless_it_was_refused_unread_and_only_once() {
    let failed_first = &["a/a1 network", "a/a1 ok"][..];
    for (reason, resets, expected) in [
        (Reason::REFUSED_STREAM, 1, &["a/a1 ok"][..]),
        (Reason::REFUSED_STREAM, 2, failed_first),
        (Reason::INTERNAL_ERROR, 1, failed_first),
    ] {
        let seen = Arc::new(AtomicUsize::new(0));
        let (rig, _) = rig_on_streams(100, move |(_request, mut respond)| {
            let is_reset = (1..=resets).contains(&seen.fetch_add(1, SeqCst));
            async move {
                if is_reset {
                    respond.send_reset(reason);
                    return Ok(());
                }
                answer(respond, 200, completion("taken"))
            }
        })
        .await;
        ask(&rig).await;
        let reply = ask(&rig).await;
        assert_eq!(rig.attempts(&reply).await, expected, "{reason} {resets}");
        let record = rig.get(&format!("/api/requests/{}", reply.header("x-request-id"))).await;
        assert!(!record.to_string().contains("may bill both"), "{record}");
    }
}

#[tokio::test]
async fn a_server_that_retires_each_connection_after_one_request_fails_nobody() {
    let (acceptor, certificate) = tls_acceptor("h2");
    let (port, _) = listen(move |stream| {
        let accepting = acceptor.accept(stream);
        async move {
            let mut stream = accepting.await?;
            // By hand, since h2's own server first warns of its going, and serves all that came meanwhile.
            let frame = |kind: u8, flags: u8, id: u32, payload: &[u8]| {
                [&(payload.len() as u32).to_be_bytes()[1..], &[kind, flags], &id.to_be_bytes(), payload].concat()
            };
            stream.write_all(&frame(4, 0, 0, &[])).await?;
            let mut heard = Vec::new();
            while !heard.windows(6).any(|word| word == b"Hello?") && stream.read_buf(&mut heard).await? > 0 {}
            let go_away_after_first = frame(7, 0, 0, &[0, 0, 0, 1, 0, 0, 0, 0]);
            let (status_200, body) = (frame(1, 4, 1, &[0x88]), frame(0, 1, 1, completion("last").as_bytes()));
            stream.write_all(&[go_away_after_first, status_200, body].concat()).await?;
            stream.read_to_end(&mut heard).await.map(drop)
        }
    })
    .await;
    let rig = rig_on(format!("https://localhost:{port}/v1"), &certificate, &[]).await;
    for reply in join_all((0..60).map(|_| ask(&rig))).await {
        assert_eq!(rig.attempts(&reply).await, ["a/a1 ok"]);
    }
}

#[tokio::test]
async fn a_request_and_an_answer_larger_than_any_window_arrive_whole() {
    let (mut rig, _) = rig_on_streams(100, async |(request, respond): Exchange| {
        let (mut upload, mut body) = (request.into_body(), Vec::new());
        while let Some(data) = upload.data().await.transpose()? {
            upload.flow_control().release_capacity(data.len())?;
            body.extend_from_slice(&data);
        }
        let body: Value = serde_json::from_slice(&body).unwrap();
        answer(respond, 200, completion(body["messages"][0]["content"].as_str().unwrap()))
    })
    .await;
    let of_http1 = json!({"keep-alive": "timeout=5", "te": "gzip"});
    rig.reconfigure(|config| config["models"]["providers"]["a"]["headers"] = of_http1).await;
    let text: String = (0..400_000).map(|number| format!("{number} ")).collect();
    assert!(rig.ask_with(json!({"messages": [{"role": "user", "content": text}]})).await.text() == text);
}

#[tokio::test]
async fn a_refusal_is_heard_in_mid_upload() {
    let (rig, _) = rig_on_streams(100, async |(_request, respond): Exchange| {
        answer(respond, 401, r#"{"error":{"message":"Invalid API key"}}"#.into())
    })
    .await;
    let reply = rig.ask_with(json!({"messages": [{"role": "user", "content": "word ".repeat(1_000_000)}]})).await;
    assert_eq!(rig.attempts(&reply).await[0], "a/a1 auth");
}

fn begin_stream(respond: &mut SendResponse<Bytes>) -> Result<h2::SendStream<Bytes>, h2::Error> {
    let mut body = respond.send_response(Response::new(()), false)?;
    body.send_data(format!("data: {}\n\n", json!({"choices": [{"delta": {"content": "Once"}}]})).into(), false)?;
    Ok(body)
}

#[tokio::test]
async fn a_caller_that_leaves_has_its_stream_reset() {
    let was_reset = Arc::new(Notify::new());
    let tell = Arc::clone(&was_reset);
    let (rig, _) = rig_on_streams(100, move |(_request, mut respond)| {
        let tell = Arc::clone(&tell);
        async move {
            let mut body = begin_stream(&mut respond)?;
            assert_eq!(poll_fn(|context| body.poll_reset(context)).await?, Reason::CANCEL);
            tell.notify_one();
            Ok(())
        }
    })
    .await;
    drop(rig.question(json!({})).send().await.unwrap());
    in_time("a reset", was_reset.notified()).await;
}

#[tokio::test]
async fn request_on_a_connection_that_has_gone_silent_is_resent_on_a_new_one() {
    let (acceptor, certificate) = tls_acceptor("h2");
    let (port, connection_count) = listen(move |stream| {
        let accepting = acceptor.accept(stream);
        async move {
            let mut connection = h2::server::handshake(accepting.await?).await.map_err(io::Error::other)?;
            let (_request, respond) = connection.accept().await.unwrap().map_err(io::Error::other)?;
            answer(respond, 200, completion("alive")).map_err(io::Error::other)?;
            // After the second request, the socket stays open and nothing is read or written.
            let _second_request = connection.accept().await;
            std::future::pending().await
        }
    })
    .await;
    let rig = rig_on(format!("https://localhost:{port}/v1"), &certificate, &[]).await;
    ask(&rig).await;
    assert_eq!(rig.attempts(&ask(&rig).await).await, ["a/a1 ok"]);
    assert_eq!(connection_count.load(SeqCst), 2);
}
