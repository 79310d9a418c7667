//! An HTTP/1.1 connection on hyper's client. It has no task of its own: the request that holds it polls it.

use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use http::header::{HOST, PROXY_AUTHORIZATION};
use http::{HeaderValue, Request, Response};
use http_body_util::Full;
use hyper::body::{Body, Incoming};
use hyper::client::conn::http1::{Builder, Connection, SendRequest};
use hyper_util::rt::TokioIo;
use json::Pieces;
use platform::socket::{DeliveryState, query_delivery_state};
use tokio::task::coop;
use tokio::time::{Instant, Sleep, sleep};

use crate::ConnectionOptions;
use crate::connect::ForwardProxy;
use crate::origin::Origin;
use crate::request_body::RequestBody;
use crate::socket::{CLOSED_BY_SERVER, ReadFlag, Socket, Stream};
use crate::transport::{TransportError, TransportErrorKind, find_root_cause};

/// Also the limit on a response head.
const MAX_BUFFER_BYTES: usize = 64 * 1024;
/// How long new connections to an origin serve one request each after it has sent unsolicited bytes.
const REUSE_SUSPENSION: Duration = Duration::from_secs(600);
const DELIVERY_CHECK_INTERVAL: Duration = Duration::from_millis(500);

pub(crate) struct Http1Connection {
    pub(crate) origin: Arc<Origin>,
    /// Those of the request that opened it.
    pub(crate) options: ConnectionOptions,
    path: NetworkPath,
    opened_at: Instant,
    host_header: HeaderValue,
    sender: SendRequest<Full<RequestBody>>,
    driver: Connection<TokioIo<Socket>, Full<RequestBody>>,
    /// `driver` has completed.
    is_closed: bool,
    read_flag: ReadFlag,
    delivery_timer: Pin<Box<Sleep>>,
    /// `None` once the response body has ended.
    body: Option<Incoming>,
    /// Reported after the data that preceded it.
    body_error: Option<TransportError>,
}

#[derive(Default)]
pub(crate) struct NetworkPath {
    /// The local and peer addresses of the TCP connection.
    pub(crate) addresses: Option<(SocketAddr, SocketAddr)>,
    pub(crate) forward_proxy: Option<ForwardProxy>,
}

impl Http1Connection {
    pub(crate) async fn open(
        origin: &Arc<Origin>,
        options: &ConnectionOptions,
        stream: Box<dyn Stream>,
        path: NetworkPath,
    ) -> hyper::Result<Box<Self>> {
        let (socket, read_flag) = Socket::new(stream);
        let (sender, driver) = Builder::new()
            .max_buf_size(MAX_BUFFER_BYTES)
            .allow_spaces_after_header_name_in_responses(true)
            .allow_obsolete_multiline_headers_in_responses(true)
            .handshake(TokioIo::new(socket))
            .await?;
        Ok(Box::new(Self {
            origin: Arc::clone(origin),
            options: options.clone(),
            path,
            opened_at: Instant::now(),
            host_header: HeaderValue::from_str(origin.authority()).expect("an authority is a valid header value"),
            sender,
            driver,
            is_closed: false,
            read_flag,
            delivery_timer: Box::pin(sleep(Duration::ZERO)),
            body: None,
            body_error: None,
        }))
    }

    /// Fails once the peer has acknowledged nothing of the request for `ack_timeout`.
    pub(crate) async fn send_request(
        &mut self,
        mut request: Request<Pieces>,
        now: Instant,
        ack_timeout: Duration,
    ) -> Result<Response<()>, TransportError> {
        request.headers_mut().insert(HOST, self.host_header.clone());
        if let Some(proxy) = &self.path.forward_proxy {
            *request.uri_mut() = self.origin.to_absolute_uri(request.uri());
            request.headers_mut().extend(proxy.authorization.clone().map(|value| (PROXY_AUTHORIZATION, value)));
        }
        self.read_flag.take();
        self.delivery_timer.as_mut().reset(now + ack_timeout);
        let mut is_delivered = false;
        let mut response = pin!(self.sender.send_request(request.map(|body| Full::new(RequestBody::new(body)))));
        crate::coop::let_others_catch_up().await;
        let result = poll_fn(|context| {
            self.poll_driver(context);
            // Only `driver` completes `response`, so `response` needs no waker.
            if let Some(result) = coop::unconstrained(response.as_mut()).now_or_never() {
                return Poll::Ready(result.map_err(|error| convert_error(&error)));
            }
            while !is_delivered {
                ready!(self.delivery_timer.poll_unpin(context));
                match self.path.addresses.and_then(|(local, peer)| query_delivery_state(local, peer)) {
                    None | Some(DeliveryState::Acknowledged) => is_delivered = true,
                    Some(DeliveryState::Unanswered { since_last_ack }) if since_last_ack >= ack_timeout => {
                        let cause = format!("no TCP acknowledgement for {} s", ack_timeout.as_secs_f64());
                        return Poll::Ready(Err(TransportErrorKind::Unresponsive.with_cause(cause)));
                    }
                    Some(_) => self.delivery_timer.as_mut().reset(Instant::now() + DELIVERY_CHECK_INTERVAL),
                }
            }
            Poll::Pending
        });
        match result.await {
            Ok(response) => Ok(response.map(|body| self.body = Some(body))),
            // The connection was alive, so the provider may bill this request.
            Err(error)
                if matches!(error.kind, TransportErrorKind::Closed | TransportErrorKind::Unresponsive)
                    && self.read_flag.is_set() =>
            {
                Err(TransportErrorKind::Aborted.with_cause(error.cause))
            }
            Err(error) => Err(error),
        }
    }

    /// Small frames are copied and joined, since each would keep hyper's whole read buffer allocated.
    pub(crate) fn poll_data(&mut self, context: &mut Context<'_>) -> Poll<Result<Option<Bytes>, TransportError>> {
        let (mut data, mut is_drained) = (Vec::new(), false);
        while data.len() < MAX_BUFFER_BYTES
            && let Some(body) = &mut self.body
        {
            // Only `driver` feeds `body`, so `body` needs no waker.
            match Pin::new(body).poll_frame(&mut Context::from_waker(Waker::noop())) {
                Poll::Ready(Some(Ok(frame))) => {
                    let bytes = frame.into_data().unwrap_or_default();
                    if data.is_empty() && bytes.len() >= MAX_BUFFER_BYTES / 4 {
                        return Poll::Ready(Ok(Some(bytes)));
                    }
                    data.extend_from_slice(&bytes);
                    is_drained = false;
                }
                Poll::Ready(end) => {
                    (self.body, self.body_error) = (None, end.and_then(Result::err).map(|error| convert_error(&error)));
                }
                Poll::Pending if is_drained => break,
                Poll::Pending => {
                    self.poll_driver(context);
                    is_drained = true;
                }
            }
        }
        match self.body {
            _ if !data.is_empty() => Poll::Ready(Ok(Some(data.into()))),
            Some(_) => Poll::Pending,
            None => Poll::Ready(self.body_error.take().map_or(Ok(None), Err)),
        }
    }

    /// Returns the connection if it can take another request. Its last response must have ended.
    ///
    /// Bytes after that response show a server whose responses may be paired with the wrong requests.
    pub(crate) fn check_reusable(mut self: Box<Self>) -> Option<Box<Self>> {
        // A task that has exhausted its budget would see no bytes on any socket.
        coop::unconstrained(poll_fn(|context| {
            self.poll_driver(context);
            Poll::Ready(())
        }))
        .now_or_never();
        if !self.is_closed && self.sender.is_ready() {
            return (!self.options.is_dedicated && !self.origin.is_retired(self.opened_at)).then_some(self);
        }
        let unsolicited = self.driver.into_parts().read_buf;
        // A stray line break, or a 408 that closes an idle connection, is no response to a request.
        if !unsolicited.trim_ascii().is_empty() && unsolicited.get(8..12) != Some(b" 408") {
            self.origin.retire_connections(REUSE_SUSPENSION);
        }
        None
    }

    /// hyper reports an error to the request or body that it affects.
    fn poll_driver(&mut self, context: &mut Context<'_>) {
        self.is_closed = self.is_closed || self.driver.poll_without_shutdown(context).is_ready();
    }
}

fn convert_error(error: &hyper::Error) -> TransportError {
    let root_cause = find_root_cause(error);
    match root_cause.downcast_ref::<io::Error>() {
        _ if error.is_canceled() => TransportErrorKind::Unprocessed.with_cause(root_cause),
        _ if error.is_parse() => TransportErrorKind::Malformed.with_cause(error),
        _ if error.is_incomplete_message() => TransportErrorKind::Closed.with_cause(CLOSED_BY_SERVER),
        Some(cause) => cause.into(),
        None => TransportErrorKind::Closed.with_cause(root_cause),
    }
}

#[cfg(test)]
mod tests;
