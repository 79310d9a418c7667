//! Accepts callers' connections and serves each on one of the workers.

use std::convert::Infallible;
use std::future::ready;
use std::io;
use std::net::TcpStream;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use http::Request;
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use protocol::{ApiError, ClientProtocol, ErrorKind};
use tokio::net::TcpListener;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::client_socket::{ReadBatcher, WRITE_TIMEOUT};
use crate::models::{Endpoint, discard};
use crate::routes::Routes;

const MAX_CONNECTIONS: u64 = 32_768;
/// Descriptors left for the database, the log, the runtimes and refusals.
const RESERVED_FILES: u64 = 128;
const REFUSAL_TIME: Duration = Duration::from_secs(1);
/// Also how long a connection may stay open between two requests.
const HEADER_TIME: Duration = Duration::from_secs(30);
/// Browsers and load balancers open connections ahead of need, and those must not hold up a drain.
const FIRST_BYTE_WHILE_CLOSING: Duration = Duration::from_secs(2);
const MAX_HEADER_BYTES: usize = 64 * 1024;

static REFUSALS: Semaphore = Semaphore::const_new(32);

/// Takes all the file descriptors that the system allows, and returns how many callers they are enough for.
pub(super) fn claim_capacity() -> usize {
    let files = platform::socket::raise_open_file_limit(4 * MAX_CONNECTIONS);
    // Each caller needs a second descriptor for its provider. One that shares a connection needs it to fail over.
    (files.saturating_sub(RESERVED_FILES) / 2).clamp(8, MAX_CONNECTIONS) as usize
}

#[derive(Clone)]
pub(super) struct Acceptor {
    pub(super) routes: Arc<Routes>,
    pub(super) workers: Vec<Handle>,
    pub(super) capacity: usize,
    pub(super) connections: TaskTracker,
    /// Tells each connection to close once its current request is answered.
    pub(super) closing: CancellationToken,
}

impl Acceptor {
    /// Returns, and so frees the port, once `stop` is cancelled.
    pub(super) async fn run(self, listener: TcpListener, stop: CancellationToken) {
        for worker in self.workers.iter().cycle() {
            let Some(accepted) = stop.run_until_cancelled(listener.accept()).await else { break };
            match accepted.and_then(|(stream, _)| stream.into_std()) {
                Ok(stream) => self.admit(stream, worker),
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    tokio::time::sleep(Duration::from_millis(250)).await;
                }
            }
        }
        // Closing the port would reset the callers that the system has already let in.
        let Ok(listener) = listener.into_std() else { return };
        for stream in listener.incoming().map_while(Result::ok) {
            self.admit(stream, &self.workers[0]);
        }
    }

    fn admit(&self, stream: TcpStream, worker: &Handle) {
        if self.connections.len() < self.capacity {
            self.connections.spawn_on(serve(stream, Arc::clone(&self.routes), self.closing.child_token()), worker);
        } else {
            self.turn_away(stream);
        }
    }

    /// With no room even to refuse it, the connection is just closed.
    fn turn_away(&self, stream: TcpStream) {
        let Ok(place) = REFUSALS.try_acquire() else { return };
        let message = format!(
            "pinchhit has {} connections open, which is its limit. Try again, raise its limit on open files \
             (ulimit -n), or add a replica.",
            self.capacity
        );
        let error = ApiError { retry_after: Some(REFUSAL_TIME), ..ApiError::new(ErrorKind::Unavailable, message) };
        let refuse = service_fn(move |request: Request<Incoming>| {
            let api = Endpoint::of(request.method(), request.uri(), request.headers()).map(|endpoint| endpoint.api());
            let response = error.response(api.unwrap_or(ClientProtocol::Chat), request.headers()).map(Full::new);
            discard(request.into_body());
            ready(Ok::<_, Infallible>(response))
        });
        tokio::spawn(tokio::time::timeout(REFUSAL_TIME, async move {
            let (_place, stream) = (place, adopt(stream)?);
            let connection = http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), refuse);
            connection.await.map_err(io::Error::other)
        }));
    }
}

async fn serve(stream: TcpStream, routes: Arc<Routes>, closing: CancellationToken) -> io::Result<()> {
    let stream = adopt(stream)?;
    // A new connection's first request is served even while closing: its caller could not know.
    tokio::select! {
        biased;
        ready = tokio::time::timeout(HEADER_TIME, stream.readable()) => ready??,
        () = closing.cancelled().then(|()| tokio::time::sleep(FIRST_BYTE_WHILE_CLOSING)) => return Ok(()),
    }
    let batcher = ReadBatcher::default();
    let service = service_fn(|request| routes.answer(request).map(Ok::<_, Infallible>));
    let mut connection = pin!(
        http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEADER_TIME)
            .max_header_size(MAX_HEADER_BYTES)
            // Also how much of an answer may wait for a slow caller.
            .max_buf_size(MAX_HEADER_BYTES)
            .serve_connection(TokioIo::new(batcher.wrap_stream(stream)), service)
    );
    // In a set, it is polled when it has been woken, and not each time that the connection is.
    let mut closed = FuturesUnordered::from_iter([closing.cancelled()]);
    tokio::select! {
        biased;
        ended = batcher.drive_connection(connection.as_mut()) => return ended.map_err(io::Error::other),
        _ = closed.next() => connection.as_mut().graceful_shutdown(),
    }
    connection.await.map_err(io::Error::other)
}

/// Makes the socket this worker's.
fn adopt(stream: TcpStream) -> io::Result<tokio::net::TcpStream> {
    stream.set_nonblocking(true)?;
    let stream = tokio::net::TcpStream::from_std(stream)?;
    platform::socket::configure_inbound(&stream, WRITE_TIMEOUT)?;
    Ok(stream)
}
