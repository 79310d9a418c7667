//! Open connections. Each thread has its own, since a socket belongs to the runtime that opened it.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::ConnectionOptions;
use crate::http1::Http1Connection;
use crate::http2::{Http2Connection, Http2Stream, MAX_STREAMS};
use crate::origin::Origin;
use crate::transport::UpstreamConnection;

/// Below the 60 s after which common load balancers drop an idle connection.
const IDLE_TIMEOUT: Duration = Duration::from_secs(50);
const MAX_IDLE_PER_ORIGIN: usize = 256;

thread_local! {
    static POOLS: RefCell<Vec<(Arc<Origin>, OriginPool)>> = const { RefCell::new(Vec::new()) };
}

#[derive(Default)]
struct OriginPool {
    /// Idle connections of all partitions, oldest first.
    http1: VecDeque<(Box<Http1Connection>, IdleClock)>,
    http2: Vec<(Arc<Http2Connection>, IdleClock)>,
    /// The latest, and the number of requests that have joined it.
    pending_connect: Option<(Arc<PendingConnect>, usize)>,
    /// The last TLS handshake negotiated HTTP/1.1, so there is no connection to share.
    is_http1: bool,
}

/// Starts at the first sweep that finds a connection idle, which saves each request a clock read.
#[derive(Default)]
struct IdleClock(Option<Instant>);

impl IdleClock {
    fn has_expired(&mut self, now: Instant) -> bool {
        now - *self.0.get_or_insert(now) >= IDLE_TIMEOUT
    }
}

/// A TLS handshake that several requests wait for.
struct PendingConnect {
    finished: CancellationToken,
    /// One permit, for the request that starts its handshake without delay.
    leader: Arc<Semaphore>,
    /// Held by the request that is next to start a handshake.
    queue: Mutex<()>,
}

/// Held during a handshake. If it is dropped, as when a caller disconnects, a waiting request takes over.
pub(crate) struct ConnectPermit {
    finished: CancellationToken,
    leader: Option<OwnedSemaphorePermit>,
}

impl ConnectPermit {
    /// Call when the handshake has succeeded or failed. Dropping the guard releases all waiting requests.
    pub(crate) fn finish(self) -> DropGuard {
        self.leader.into_iter().for_each(OwnedSemaphorePermit::forget);
        self.finished.drop_guard()
    }
}

fn with_pool<T>(origin: &Arc<Origin>, action: impl FnOnce(&mut OriginPool) -> T) -> T {
    POOLS.with_borrow_mut(|pools| {
        let index = pools.iter().position(|(known, _)| Arc::ptr_eq(known, origin)).unwrap_or_else(|| {
            pools.push((Arc::clone(origin), OriginPool::default()));
            pools.len() - 1
        });
        action(&mut pools[index].1)
    })
}

/// The newest connection that can take a request. HTTP/1.1 pairs responses with requests only by their order, so such
/// a connection never leaves its partition.
pub(crate) fn take_connection(origin: &Arc<Origin>, options: &ConnectionOptions) -> Option<UpstreamConnection> {
    with_pool(origin, |pool| {
        for (connection, idle_clock) in pool.http2.iter_mut().rev() {
            if let Some(stream) = Http2Stream::try_new(connection) {
                *idle_clock = IdleClock::default();
                return Some(UpstreamConnection::Http2(stream));
            }
        }
        loop {
            let index = pool.http1.iter().rposition(|(it, _)| it.options.partition == options.partition)?;
            if let Some(connection) = pool.http1.remove(index)?.0.check_reusable() {
                return Some(UpstreamConnection::Http1(connection));
            }
        }
    })
}

/// Keeps a connection whose response has ended, if it is reusable.
pub(crate) fn return_http1(connection: Box<Http1Connection>) {
    let Some(connection) = connection.check_reusable() else { return };
    with_pool(&Arc::clone(&connection.origin), |pool| {
        if pool.http1.len() == MAX_IDLE_PER_ORIGIN {
            pool.http1.pop_front();
        }
        pool.http1.push_back((connection, IdleClock::default()));
    });
}

pub(crate) fn add_http2(connection: Arc<Http2Connection>) {
    with_pool(&Arc::clone(&connection.origin), |pool| {
        pool.is_http1 = false;
        pool.http2.push((connection, IdleClock::default()));
    });
}

pub(crate) fn record_http1(origin: &Arc<Origin>) {
    with_pool(origin, |pool| pool.is_http1 = true);
}

/// Up to [`MAX_STREAMS`] concurrent requests share one TLS handshake. It may hang where a new one would succeed, so one
/// more request gets a permit after each `stagger`. Returns `None` once any of their handshakes has finished.
pub(crate) async fn acquire_connect_permit(origin: &Arc<Origin>, stagger: Duration) -> Option<ConnectPermit> {
    let pending = with_pool(origin, |pool| match &mut pool.pending_connect {
        Some((pending, count)) if !pool.is_http1 && !pending.finished.is_cancelled() && *count < MAX_STREAMS => {
            *count += 1;
            Arc::clone(pending)
        }
        latest => {
            let (finished, leader) = (CancellationToken::new(), Arc::new(Semaphore::new(1)));
            Arc::clone(&latest.insert((Arc::new(PendingConnect { finished, leader, queue: Mutex::new(()) }), 1)).0)
        }
    });
    let acquire = async {
        let _queue_guard = pending.queue.lock().await;
        let leader = timeout(stagger, Arc::clone(&pending.leader).acquire_owned()).await;
        ConnectPermit { finished: pending.finished.clone(), leader: leader.ok().and_then(Result::ok) }
    };
    pending.finished.run_until_cancelled(acquire).await
}

/// Drops this thread's connections that are closed, retired or idle for too long. Each worker calls it periodically.
pub fn close_idle_connections() {
    let now = Instant::now();
    POOLS.with_borrow_mut(|pools| {
        pools.retain_mut(|(_, pool)| {
            let check_idle = |(connection, mut idle_clock): (Box<Http1Connection>, IdleClock)| {
                connection.check_reusable().filter(|_| !idle_clock.has_expired(now)).map(|it| (it, idle_clock))
            };
            pool.http1 = pool.http1.drain(..).filter_map(check_idle).collect();
            pool.http2
                .retain_mut(|(it, idle_clock)| it.is_reusable() && !(it.is_idle() && idle_clock.has_expired(now)));
            pool.pending_connect.take_if(|(it, _)| it.finished.is_cancelled() || it.leader.available_permits() > 0);
            pool.is_http1 || pool.pending_connect.is_some() || !pool.http1.is_empty() || !pool.http2.is_empty()
        });
    });
}

#[cfg(test)]
mod tests {
    use futures_util::StreamExt;
    use futures_util::stream::FuturesUnordered;

    use super::*;

    fn intern(uri: &str) -> Arc<Origin> {
        Origin::intern(&uri.parse().unwrap())
    }

    #[tokio::test(start_paused = true)]
    async fn hung_handshake_adds_one_permit_per_stagger_and_the_first_to_finish_releases_all() {
        let (origin, start) = (intern("https://a.test"), Instant::now());
        let mut waiters: FuturesUnordered<_> =
            (0..10).map(|_| acquire_connect_permit(&origin, Duration::from_secs(1))).collect();
        let mut permits = Vec::new();
        for second in 0..3 {
            permits.push(waiters.next().await.unwrap().unwrap());
            assert_eq!(start.elapsed().as_secs(), second);
        }
        drop(permits.pop().unwrap().finish());
        assert!(waiters.all(async |permit| permit.is_none()).await);
        assert_eq!(start.elapsed().as_secs(), 2);
    }

    #[tokio::test(start_paused = true)]
    async fn one_waiter_takes_over_from_a_caller_that_disconnects() {
        let (origin, start, stagger) = (intern("https://b.test"), Instant::now(), Duration::from_secs(1));
        let mut waiters: FuturesUnordered<_> = (0..10).map(|_| acquire_connect_permit(&origin, stagger)).collect();
        let mut permit = waiters.next().await.unwrap().unwrap();
        for _ in 0..3 {
            assert!(timeout(stagger / 10, waiters.next()).await.is_err());
            drop(permit);
            permit = waiters.next().await.unwrap().unwrap();
        }
        // The server has not yet sent its stream limit.
        let waiter_guard = permit.finish();
        assert!(timeout(stagger / 10, waiters.next()).await.is_err());
        drop(waiter_guard);
        assert!(waiters.all(async |permit| permit.is_none()).await);
        assert!(start.elapsed() < stagger);
    }

    #[tokio::test]
    async fn abandoned_pending_connect_is_removed() {
        drop(acquire_connect_permit(&intern("https://c.test"), Duration::MAX).await);
        close_idle_connections();
        assert!(POOLS.with_borrow(Vec::is_empty));
    }
}
