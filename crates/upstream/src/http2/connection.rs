//! An HTTP/2 connection that requests share, and the task that drives it.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use h2::client::{Builder, Connection, SendRequest};
use h2::{Ping, PingPong};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::DropGuard;

use crate::origin::Origin;
use crate::request_body::RequestBody;
use crate::socket::{ReadFlag, Socket, Stream};

/// Applies whatever the server allows, so that one lost connection does not cut too many answers.
pub(crate) const MAX_STREAMS: usize = 64;
const STREAM_WINDOW: u32 = 512 * 1024;
const MAX_HEADER_BYTES: u32 = 64 * 1024;
const LIVENESS_CHECK_INTERVAL: Duration = Duration::from_millis(500);
/// Applies while streams are open and nothing is received. A new request is followed by a ping at the next check.
const PING_INTERVAL: Duration = Duration::from_secs(10);
const PING_TIMEOUT: Duration = Duration::from_secs(10);

/// It closes when the pool and the last stream have dropped it.
pub(crate) struct Http2Connection {
    pub(crate) origin: Arc<Origin>,
    opened_at: Instant,
    pub(super) sender: SendRequest<RequestBody>,
    pub(super) stream_count: AtomicUsize,
    /// A stream has been opened since the last ping.
    pub(super) has_new_stream: AtomicBool,
    is_ping_overdue: AtomicBool,
    pub(super) has_ping_timed_out: AtomicBool,
}

impl Http2Connection {
    /// `waiter_guard` is dropped when the server has sent its stream limit.
    pub(crate) async fn open(
        origin: &Arc<Origin>,
        stream: Box<dyn Stream>,
        waiter_guard: Option<DropGuard>,
    ) -> Result<Arc<Self>, h2::Error> {
        let (socket, read_flag) = Socket::new(stream);
        let (sender, driver) = Builder::new()
            .enable_push(false)
            // A request queued behind the server's limit would look like a silent model.
            .initial_max_send_streams(1)
            .max_header_list_size(MAX_HEADER_BYTES)
            .initial_window_size(STREAM_WINDOW)
            // The sum of all stream windows, so that one slow caller cannot block the others.
            .initial_connection_window_size(STREAM_WINDOW * MAX_STREAMS as u32)
            .handshake(socket)
            .await?;
        let connection = Arc::new(Self {
            origin: Arc::clone(origin),
            opened_at: Instant::now(),
            sender,
            stream_count: 0.into(),
            has_new_stream: false.into(),
            is_ping_overdue: false.into(),
            has_ping_timed_out: false.into(),
        });
        tokio::spawn(drive_connection(driver, read_flag, Arc::downgrade(&connection), waiter_guard));
        Ok(connection)
    }

    /// False once it has failed, received GOAWAY or been retired.
    pub(crate) fn is_reusable(&self) -> bool {
        let readiness = self.sender.clone().poll_ready(&mut Context::from_waker(Waker::noop()));
        matches!(readiness, Poll::Ready(Ok(()))) && !self.origin.is_retired(self.opened_at)
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.stream_count.load(Relaxed) == 0
    }

    pub(super) fn has_capacity(&self) -> bool {
        let max_streams = MAX_STREAMS.min(self.sender.current_max_send_streams());
        !self.is_ping_overdue.load(Relaxed) && self.stream_count.load(Relaxed) < max_streams
    }
}

/// When this returns, h2 reports the cause to each stream.
async fn drive_connection(
    mut driver: Connection<Socket, RequestBody>,
    read_flag: ReadFlag,
    connection: Weak<Http2Connection>,
    mut waiter_guard: Option<DropGuard>,
) {
    let Some(ping_pong) = driver.ping_pong() else { return };
    let exchange_frames = poll_fn(|context| {
        let result = Pin::new(&mut driver).poll(context);
        // A server's first frame is its SETTINGS.
        waiter_guard.take_if(|_| read_flag.is_set());
        result
    });
    tokio::select! {
        biased;
        _ = exchange_frames => {}
        () = monitor_liveness(ping_pong, &read_flag, connection) => {}
    }
}

/// Returns when the server has stopped answering pings. New requests avoid the connection well before that.
async fn monitor_liveness(mut ping_pong: PingPong, read_flag: &ReadFlag, connection: Weak<Http2Connection>) {
    let mut silence = Duration::ZERO;
    loop {
        sleep(LIVENESS_CHECK_INTERVAL).await;
        // The connection is closing, which takes this long only if the server has stopped reading.
        let Some(connection) = connection.upgrade() else { return sleep(PING_TIMEOUT).await };
        silence = if read_flag.take() { Duration::ZERO } else { silence + LIVENESS_CHECK_INTERVAL };
        if silence.is_zero()
            || connection.is_idle()
            || !connection.has_new_stream.swap(false, Relaxed) && silence < PING_INTERVAL
        {
            continue;
        }
        let (mut pong, mut deadline) = (pin!(ping_pong.ping(Ping::opaque())), Instant::now() + PING_TIMEOUT);
        while timeout(LIVENESS_CHECK_INTERVAL, &mut pong).await.is_err() {
            connection.is_ping_overdue.store(true, Relaxed);
            // The ping may be queued behind an upload while the server still sends.
            if read_flag.take() {
                deadline = Instant::now() + PING_TIMEOUT;
            } else if Instant::now() >= deadline {
                return connection.has_ping_timed_out.store(true, Relaxed);
            }
        }
        connection.is_ping_overdue.store(false, Relaxed);
    }
}
