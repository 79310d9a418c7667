//! One exchange on a pooled or new connection, and whether its failure shows only that the connection was stale.

use std::error::Error;
use std::io;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response, StatusCode};
use json::Pieces;
use protocol::{Failure, Reason};
use tokio::time::Instant;

use crate::http1::Http1Connection;
use crate::http2::Http2Stream;
use crate::origin::Origin;
use crate::{ConnectionOptions, Phase, RequestProgress, ResponseBody, connect, pool};

/// A reused connection that breaks this soon had already been closed by the server.
const STALE_WINDOW: Duration = Duration::from_secs(2);

/// An HTTP/1.1 connection, or a stream on an HTTP/2 connection.
pub(crate) enum UpstreamConnection {
    Http1(Box<Http1Connection>),
    Http2(Http2Stream),
}

#[derive(Debug)]
pub(crate) struct TransportError {
    pub(crate) kind: TransportErrorKind,
    pub(crate) cause: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TransportErrorKind {
    /// The response is not valid HTTP.
    Malformed,
    /// The request was never written, or the server states that it did not process it.
    Unprocessed,
    /// The server received the request, and then aborted it.
    Aborted,
    /// The connection was closed or reset, perhaps before the request arrived.
    Closed,
    /// The peer stopped acknowledging packets or pings.
    Unresponsive,
}

/// The connection was dead or closing, which says nothing about the provider.
pub(crate) struct StaleConnection {
    pub(crate) cause: String,
    /// What is left of the connect timeout for the replacement.
    connect_timeout: Duration,
}

pub(crate) enum ExchangeError {
    Stale(StaleConnection),
    Failed(Failure),
}

/// `request` has an origin-form URI and no `host` header. With `stale`, the result of the previous try, it is sent on a
/// new connection and cannot be stale again.
pub(crate) async fn exchange(
    origin: &Arc<Origin>,
    request: Request<Pieces>,
    options: &ConnectionOptions,
    stale: Option<&StaleConnection>,
    progress: &RequestProgress,
) -> Result<Response<ResponseBody>, ExchangeError> {
    let may_reuse = stale.is_none() && !options.is_dedicated;
    let pooled = if may_reuse { pool::take_connection(origin, options) } else { None };
    let is_reused = pooled.is_some();
    let mut connection = match pooled {
        Some(connection) => connection,
        None => {
            let timeout = stale.map_or(options.connect_timeout, |stale| stale.connect_timeout);
            // Boxed, so that the future of a request on a pooled connection has no room for a TLS handshake.
            Box::pin(connect::open_connection(origin, options, timeout, may_reuse)).await.map_err(|mut failure| {
                if let Some(StaleConnection { cause, .. }) = stale {
                    failure.message = format!("the connection broke ({cause}), and then: {}", failure.message);
                }
                ExchangeError::Failed(failure)
            })?
        }
    };
    progress.set_phase(Phase::Sent);
    let sent_at = Instant::now();
    let result = match &mut connection {
        UpstreamConnection::Http1(connection) => {
            // A reused connection is given up early, so that its replacement fits in the same connect timeout.
            let ack_timeout = if is_reused { options.connect_timeout / 4 } else { options.connect_timeout };
            connection.send_request(request, sent_at, ack_timeout).await
        }
        UpstreamConnection::Http2(stream) => stream.send_request(request).await,
    };
    let is_early = || is_reused && sent_at.elapsed() < STALE_WINDOW;
    let error = match result {
        // Some servers close an idle connection with a 408 (RFC 9110, section 15.5.9).
        Ok(response)
            if response.status() == StatusCode::REQUEST_TIMEOUT
                && matches!(connection, UpstreamConnection::Http1(_))
                && is_early() =>
        {
            TransportErrorKind::Closed.with_cause("the server closed it with a 408")
        }
        Ok(response) => {
            let body = ResponseBody::new(connection, response.headers());
            return Ok(response.map(|()| body));
        }
        Err(error) => error,
    };
    let mut connect_timeout = options.connect_timeout;
    match error.kind {
        TransportErrorKind::Unprocessed if stale.is_none() => {
            // Unsolicited bytes may be what closed it.
            if let UpstreamConnection::Http1(connection) = connection {
                connection.check_reusable();
            }
        }
        TransportErrorKind::Closed if is_early() => progress.record_resend(&error.cause),
        TransportErrorKind::Unresponsive if is_reused => {
            origin.retire_connections(Duration::ZERO);
            connect_timeout -= sent_at.elapsed().min(connect_timeout / 4);
            progress.record_resend(&error.cause);
        }
        TransportErrorKind::Malformed => {
            let message = format!("the reply is not HTTP ({}); check the scheme and port of baseUrl", error.cause);
            return Err(ExchangeError::Failed(Failure::new(Reason::BadResponse, message)));
        }
        _ => return Err(ExchangeError::Failed(error.into_failure("before any reply"))),
    }
    Err(ExchangeError::Stale(StaleConnection { cause: error.cause, connect_timeout }))
}

impl UpstreamConnection {
    /// The next chunk of the response body.
    pub(crate) fn poll_data(&mut self, context: &mut Context<'_>) -> Poll<Result<Option<Bytes>, TransportError>> {
        match self {
            Self::Http1(connection) => connection.poll_data(context),
            Self::Http2(stream) => stream.poll_data(context),
        }
    }
}

impl TransportErrorKind {
    pub(crate) fn with_cause(self, cause: impl ToString) -> TransportError {
        TransportError { kind: self, cause: cause.to_string() }
    }
}

impl TransportError {
    pub(crate) fn into_failure(self, stage: &str) -> Failure {
        Failure::new(Reason::Network, format!("the connection broke {stage}: {}", self.cause))
    }
}

impl From<&io::Error> for TransportError {
    fn from(error: &io::Error) -> Self {
        match error.kind() {
            // A TCP timeout is reported as the last ICMP error, if there was one.
            io::ErrorKind::TimedOut | io::ErrorKind::HostUnreachable => TransportErrorKind::Unresponsive,
            _ => TransportErrorKind::Closed,
        }
        .with_cause(error)
    }
}

pub(crate) fn find_root_cause<'a>(mut error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    while let Some(source) = error.source() {
        error = source;
    }
    error
}
