//! A response body. Dropping it before its end cancels the request.

use std::future::poll_fn;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use bytes::Bytes;
use http::HeaderMap;
use protocol::Failure;

use crate::gzip::GzipDecoder;
use crate::pool;
use crate::transport::UpstreamConnection;

/// How long the end of the HTTP body may trail the answer's last event before the connection is closed.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);
const SHORT_BODY_MAX_BYTES: usize = 256 * 1024;
const SHORT_BODY_TIMEOUT: Duration = Duration::from_secs(2);

pub struct ResponseBody {
    /// `None` once the body has ended.
    connection: Option<UpstreamConnection>,
    decoder: Option<Box<GzipDecoder>>,
}

impl ResponseBody {
    pub(crate) fn new(connection: UpstreamConnection, headers: &HeaderMap) -> Self {
        Self { connection: Some(connection), decoder: GzipDecoder::for_response(headers) }
    }

    pub fn poll_chunk(&mut self, context: &mut Context<'_>) -> Poll<Result<Option<Bytes>, Failure>> {
        match &mut self.decoder {
            Some(decoder) => decoder.poll(context, |context| poll_encoded(&mut self.connection, context)),
            None => poll_encoded(&mut self.connection, context),
        }
    }

    pub async fn chunk(&mut self) -> Result<Option<Bytes>, Failure> {
        poll_fn(|context| self.poll_chunk(context)).await
    }

    /// Reads up to 256 KiB for up to 2 s, and returns whatever has arrived.
    pub async fn read_short_body(mut self) -> Vec<u8> {
        let mut body = Vec::new();
        let read = async {
            while body.len() < SHORT_BODY_MAX_BYTES
                && let Ok(Some(chunk)) = self.chunk().await
            {
                body.extend_from_slice(&chunk);
            }
        };
        let _ = tokio::time::timeout(SHORT_BODY_TIMEOUT, read).await;
        body
    }

    /// Call when the answer is complete. Drains the rest of the body, so that the connection can be reused.
    pub fn release(mut self) {
        if let Poll::Ready(Ok(None) | Err(_)) = self.poll_chunk(&mut Context::from_waker(Waker::noop())) {
            return;
        }
        let drain = async move { while let Ok(Some(_)) = self.chunk().await {} };
        tokio::spawn(tokio::time::timeout(DRAIN_TIMEOUT, drain));
    }
}

fn poll_encoded(
    slot: &mut Option<UpstreamConnection>,
    context: &mut Context<'_>,
) -> Poll<Result<Option<Bytes>, Failure>> {
    let Some(connection) = slot else { return Poll::Ready(Ok(None)) };
    let chunk = ready!(connection.poll_data(context));
    if !matches!(chunk, Ok(Some(_)))
        && let (Some(UpstreamConnection::Http1(connection)), Ok(None)) = (slot.take(), &chunk)
    {
        pool::return_http1(connection);
    }
    Poll::Ready(chunk.map_err(|error| error.into_failure("before the reply's end")))
}
