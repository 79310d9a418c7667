use http::header::AUTHORIZATION;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex};

use super::*;

const TIMEOUT: Duration = Duration::from_secs(10);
const SIZED: &str = "HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nab";
const CHUNKED: &str = "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n1\r\na\r\n1\r\nb\r\n0\r\n\r\n";

/// Each connection has an origin of its own.
async fn open_connection(capacity: usize) -> (Box<Http1Connection>, DuplexStream) {
    let (client, server) = duplex(capacity);
    let origin = Origin::intern(&format!("http://{}.test:81", fastrand::u64(..)).parse().unwrap());
    let options = ConnectionOptions { connect_timeout: TIMEOUT, partition: None, is_dedicated: false };
    (Http1Connection::open(&origin, &options, Box::new(client), NetworkPath::default()).await.unwrap(), server)
}

/// The server writes `response` as soon as the request begins to arrive.
async fn exchange(
    connection: &mut Http1Connection,
    server: &mut DuplexStream,
    request: Request<Pieces>,
    response: &[u8],
) -> Result<Response<()>, TransportError> {
    let respond = async {
        server.read_u8().await.unwrap();
        server.write_all(response).await.unwrap();
    };
    tokio::join!(connection.send_request(request, Instant::now(), TIMEOUT), respond).0
}

async fn read_body(connection: &mut Http1Connection) -> Vec<Bytes> {
    let mut chunks = Vec::new();
    while let Some(chunk) = poll_fn(|context| connection.poll_data(context)).await.unwrap() {
        chunks.push(chunk);
    }
    chunks
}

#[tokio::test]
async fn request_is_sent_unchanged_and_released_before_the_response_ends() {
    let (mut connection, mut server) = open_connection(1000).await;
    let buffer = Bytes::from("Bearer mine{}".to_owned());
    let request = Request::post("/v1?a=b")
        .header(AUTHORIZATION, HeaderValue::from_maybe_shared(buffer.slice(..11)).unwrap())
        .body([buffer.slice(11..)].into_iter().collect());
    exchange(&mut connection, &mut server, request.unwrap(), b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
    assert!(buffer.is_unique());

    let host = connection.origin.authority().to_owned();
    drop(connection);
    let mut sent = "P".to_owned();
    server.read_to_string(&mut sent).await.unwrap();
    let expected =
        format!("POST /v1?a=b HTTP/1.1\r\nauthorization: Bearer mine\r\nhost: {host}\r\ncontent-length: 2\r\n\r\n{{}}");
    assert_eq!(sent, expected);
}

#[tokio::test]
async fn unsolicited_bytes_close_the_connection_and_suspend_reuse() {
    // The extra bytes, then whether the connection is reusable and whether reuse is suspended.
    let cases = [
        ("", true, false),
        (SIZED, false, true),
        ("x", false, true),
        ("\r\n", false, false),
        ("HTTP/1.1 408 \r\n\r\n", false, false),
    ];
    for (extra, is_reusable, is_suspended) in cases {
        for (response, is_same_read) in [(SIZED, true), (SIZED, false), (CHUNKED, true), (CHUNKED, false)] {
            let (mut connection, mut server) = open_connection(1000).await;
            let (early, late) = if is_same_read { (extra, "") } else { ("", extra) };
            let bytes = [response, early].concat();
            exchange(&mut connection, &mut server, Request::default(), bytes.as_bytes()).await.unwrap();
            assert_eq!(read_body(&mut connection).await, ["ab"]);
            server.write_all(late.as_bytes()).await.unwrap();
            while coop::has_budget_remaining() {
                coop::consume_budget().await;
            }
            let origin = Arc::clone(&connection.origin);
            let actual = (connection.check_reusable().is_some(), origin.is_retired(Instant::now()));
            assert_eq!(actual, (is_reusable, is_suspended), "{bytes:?}, then {late:?}");
            assert!(!origin.is_retired(Instant::now() + REUSE_SUSPENSION * 2));
        }
    }
}

#[tokio::test]
async fn connection_is_not_reused_after_a_close_header_or_an_unfinished_upload() {
    for (request_length, header, expected) in
        [(10, "", true), (10, "connection: close\r\n", false), (10_000, "", false)]
    {
        let (mut connection, mut server) = open_connection(1000).await;
        let request = Request::post("/").body([Bytes::from(vec![b' '; request_length])].into_iter().collect());
        let response = format!("HTTP/1.1 400 \r\n{header}content-length: 0\r\n\r\n");
        exchange(&mut connection, &mut server, request.unwrap(), response.as_bytes()).await.unwrap();
        assert!(read_body(&mut connection).await.is_empty());
        assert_eq!(connection.check_reusable().is_some(), expected, "{request_length} {header:?}");
    }
}

#[tokio::test]
async fn error_kind_tells_whether_a_response_had_begun() {
    for (response, expected) in [
        ("", TransportErrorKind::Closed),
        ("HTTP/1.1 200", TransportErrorKind::Aborted),
        ("HTTP/1.1 102 \r\n\r\n", TransportErrorKind::Aborted),
        ("SSH-2.0-OpenSSH\r\n", TransportErrorKind::Malformed),
        (&format!("HTTP/1.1 204 \r\nx: {}\r\n\r\n", "a".repeat(2 * MAX_BUFFER_BYTES)), TransportErrorKind::Malformed),
    ] {
        let (mut connection, mut server) = open_connection(1 << 20).await;
        let respond = async move {
            server.read_u8().await.unwrap();
            server.write_all(response.as_bytes()).await.unwrap();
        };
        let (result, ()) = tokio::join!(connection.send_request(Request::default(), Instant::now(), TIMEOUT), respond);
        assert_eq!(result.unwrap_err().kind, expected, "{response:.30}");
    }
}

#[tokio::test]
async fn fast_provider_does_not_monopolize_the_worker() {
    let (mut connection, mut server) = open_connection(5 << 20).await;
    let response = [b"HTTP/1.1 200 OK\r\n\r\n", &vec![0; 4 << 20][..]].concat();
    exchange(&mut connection, &mut server, Request::default(), &response).await.unwrap();
    let mut byte_count = 0;
    while let Some(data) = poll_fn(|context| connection.poll_data(context)).now_or_never() {
        byte_count += data.unwrap().unwrap().len();
    }
    assert!((1..1 << 20).contains(&byte_count), "{byte_count}");
}
