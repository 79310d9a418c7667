//! One request's stream on an HTTP/2 connection.
//!
//! On `h2` itself: hyper's client would hide the server's limit on streams, and whether a request was processed.

mod connection;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use h2::{Reason, RecvStream, SendStream};
use http::header::CONTENT_LENGTH;
use http::{Request, Response};
use json::Pieces;

pub(crate) use self::connection::{Http2Connection, MAX_STREAMS};
use crate::request_body::RequestBody;
use crate::transport::{TransportError, TransportErrorKind};

pub(crate) struct Http2Stream {
    connection: Arc<Http2Connection>,
    send_stream: Option<SendStream<RequestBody>>,
    receive_stream: Option<RecvStream>,
}

impl Http2Stream {
    /// `None` if `connection` cannot take another request.
    pub(crate) fn try_new(connection: &Arc<Http2Connection>) -> Option<Self> {
        (connection.has_capacity() && connection.is_reusable()).then(|| Self::new(Arc::clone(connection)))
    }

    pub(crate) fn new(connection: Arc<Http2Connection>) -> Self {
        connection.stream_count.fetch_add(1, Relaxed);
        connection.has_new_stream.store(true, Relaxed);
        Self { connection, send_stream: None, receive_stream: None }
    }

    pub(crate) async fn send_request(&mut self, request: Request<Pieces>) -> Result<Response<()>, TransportError> {
        let (mut head, body) = request.map(RequestBody::new).into_parts();
        head.uri = self.connection.origin.to_absolute_uri(&head.uri);
        head.headers.insert(CONTENT_LENGTH, body.remaining().into());
        // h2 rejects these. The configuration forbids the other connection-specific headers.
        for name in ["keep-alive", "proxy-connection", "te"] {
            head.headers.remove(name);
        }
        let exchange = async {
            let (response, stream) =
                self.connection.sender.clone().send_request(Request::from_parts(head, ()), false)?;
            // One buffer, since h2's queue never shrinks. h2 sends it as the flow-control window allows.
            self.send_stream.insert(stream).send_data(body, true)?;
            response.await
        };
        let response = exchange.await.map_err(|error| self.convert_error(&error))?;
        // h2 retains each stream that is reset explicitly, and resets an unfinished response by itself.
        self.send_stream.take_if(|_| response.status().is_success());
        Ok(response.map(|body| self.receive_stream = Some(body)))
    }

    pub(crate) fn poll_data(&mut self, context: &mut Context<'_>) -> Poll<Result<Option<Bytes>, TransportError>> {
        let Some(stream) = &mut self.receive_stream else { return Poll::Ready(Ok(None)) };
        let Some(data) = ready!(stream.poll_data(context)) else { return Poll::Ready(Ok(None)) };
        let data = data.and_then(|data| stream.flow_control().release_capacity(data.len()).map(|()| data));
        Poll::Ready(data.map(Some).map_err(|error| self.convert_error(&error)))
    }

    fn convert_error(&self, error: &h2::Error) -> TransportError {
        if self.connection.has_ping_timed_out.load(Relaxed) {
            return TransportErrorKind::Unresponsive.with_cause("the server stopped answering pings");
        }
        // RFC 9113, section 8.7. h2 reports a GOAWAY only to the streams that it excludes.
        let is_unprocessed =
            error.is_remote() && (error.is_go_away() || error.reason() == Some(Reason::REFUSED_STREAM));
        match error.get_io() {
            Some(cause) => cause.into(),
            None if is_unprocessed => TransportErrorKind::Unprocessed.with_cause(error),
            None if error.is_reset() => TransportErrorKind::Aborted.with_cause(error),
            None => TransportErrorKind::Closed.with_cause(error),
        }
    }
}

impl Drop for Http2Stream {
    fn drop(&mut self) {
        // h2 would continue an upload that has been rejected.
        if let Some(stream) = &mut self.send_stream {
            stream.send_reset(Reason::CANCEL);
        }
        self.connection.stream_count.fetch_sub(1, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tokio::io::{AsyncWriteExt, DuplexStream, duplex};
    use tokio::time::{Instant, timeout};
    use tokio_util::sync::{CancellationToken, DropGuard};

    use super::*;
    use crate::origin::Origin;

    async fn open_connection(waiter_guard: Option<DropGuard>) -> (Arc<Http2Connection>, DuplexStream) {
        let (client, server) = duplex(1 << 16);
        let origin = Origin::intern(&format!("https://{}.test", fastrand::u64(..)).parse().unwrap());
        (Http2Connection::open(&origin, Box::new(client), waiter_guard).await.unwrap(), server)
    }

    #[tokio::test(start_paused = true)]
    async fn waiters_are_released_once_the_stream_limit_is_known() {
        for (limit, expected_count) in [(1, 1), (5, 5), (1000, MAX_STREAMS)] {
            let released = CancellationToken::new();
            let (connection, server) = open_connection(Some(released.clone().drop_guard())).await;
            assert!(timeout(Duration::from_secs(1), released.cancelled()).await.is_err());
            let handshake = h2::server::Builder::new().max_concurrent_streams(limit).handshake::<_, Bytes>(server);
            let _server = handshake.await.unwrap();
            timeout(Duration::from_secs(1), released.cancelled()).await.unwrap();
            let streams: Vec<_> = std::iter::from_fn(|| Http2Stream::try_new(&connection)).collect();
            assert_eq!(streams.len(), expected_count);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn retired_connection_takes_no_new_stream() {
        let (connection, _server) = open_connection(None).await;
        assert!(Http2Stream::try_new(&connection).is_some());
        connection.origin.retire_connections(Duration::ZERO);
        assert!(Http2Stream::try_new(&connection).is_none());
    }

    #[tokio::test(start_paused = true)]
    async fn any_received_frame_extends_the_ping_timeout() {
        let (connection, mut server) = open_connection(None).await;
        let mut stream = Http2Stream::new(connection);
        let mut response = Box::pin(stream.send_request(Request::default()));
        let (settings, window_update) = (b"\0\0\0\x04\0\0\0\0\0", b"\0\0\x04\x08\0\0\0\0\0\0\0\0\x01");
        server.write_all(settings).await.unwrap();
        for _ in 0..10 {
            assert!(timeout(Duration::from_secs(9), &mut response).await.is_err());
            server.write_all(window_update).await.unwrap();
        }
    }

    #[tokio::test(start_paused = true)]
    async fn silent_model_is_awaited_and_silent_connection_is_avoided_then_closed() {
        let (connection, server) = open_connection(None).await;
        let mut stream = Http2Stream::new(Arc::clone(&connection));
        let mut server = h2::server::handshake(server).await.unwrap();
        let mut response = Box::pin(stream.send_request(Request::default()));
        let mut serve = Box::pin(async { (server.accept().await, server.accept().await) });
        tokio::select! {
            early = &mut response => panic!("{early:?}"),
            served = timeout(Duration::from_secs(3600), &mut serve) => assert!(served.is_err()),
        }
        // The server is no longer polled.
        let (hung_at, _new_stream) = (Instant::now(), Http2Stream::try_new(&connection).unwrap());
        assert!(timeout(Duration::from_millis(1600), &mut response).await.is_err());
        assert!(Http2Stream::try_new(&connection).is_none());
        assert_eq!(response.await.unwrap_err().kind, TransportErrorKind::Unresponsive);
        assert!((10..=11).contains(&hung_at.elapsed().as_secs()), "{:?}", hung_at.elapsed());
        assert!(!connection.is_reusable());
    }
}
