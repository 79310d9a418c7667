//! The state that all executions share.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use http::{HeaderMap, HeaderName, HeaderValue};
use memchr::memmem;
use parking_lot::{Mutex, MutexGuard};
use policy::{Health, HealthEvent, Ledger, RequestId, RequestRecord, Silence};
use protocol::Request;
use tokio::sync::Notify;

use crate::repair::RepairCache;
use crate::{ExecutionParams, RequestExecution};

/// Lists the gateways that a request has passed through.
pub(crate) const VIA: HeaderName = HeaderName::from_static("x-pinchhit-via");

/// Is called on the request path, so it must not block.
pub trait Observer: Send + Sync {
    /// Called before the response's last byte is sent.
    fn finished(&self, record: &RequestRecord, request: &Request);
    fn health(&self, event: &HealthEvent);
    /// The evidence about an overdue attempt of a live request has changed.
    fn overdue(&self, request: RequestId, model: &str, silence: &Silence);
}

pub struct Relay {
    health: Mutex<Health>,
    ledger: Mutex<Ledger>,
    pub(crate) limits_touched: Notify,
    pub(crate) repairs: RepairCache,
    last_id: AtomicU64,
    /// This process's id in the [`VIA`] header.
    pub(crate) via_id: HeaderValue,
    pub(crate) observer: Arc<dyn Observer>,
}

/// Reads the runtime's clock, which a test can pause.
pub(crate) fn now() -> Instant {
    tokio::time::Instant::now().into_std()
}

impl Relay {
    pub fn new(observer: Arc<dyn Observer>) -> Arc<Self> {
        Arc::new(Self {
            health: Mutex::new(Health::new()),
            ledger: Mutex::new(Ledger::new(fastrand::u32(policy::RECOUNT + 1..))),
            limits_touched: Notify::new(),
            repairs: RepairCache::default(),
            last_id: AtomicU64::new(0),
            via_id: HeaderValue::from(fastrand::u64(..)),
            observer,
        })
    }

    pub fn next_id(&self) -> RequestId {
        let micros = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros() as u64;
        let get_next = |last: u64| micros.max(last + 1);
        RequestId(get_next(self.last_id.update(Relaxed, Relaxed, get_next)))
    }

    pub fn start(self: &Arc<Self>, params: ExecutionParams) -> Box<RequestExecution> {
        RequestExecution::new(Arc::clone(self), params)
    }

    /// Reads or changes live health, and passes the resulting events to the observer.
    pub fn with_health<T>(&self, action: impl FnOnce(&mut Health, Instant) -> T) -> T {
        self.lock_health(|health| action(health, now()))
    }

    pub(crate) fn lock_health<T>(&self, action: impl FnOnce(&mut Health) -> T) -> T {
        let mut health = self.health.lock();
        let result = action(&mut health);
        if health.has_events() {
            let events = health.drain_events();
            drop(health);
            events.for_each(|event| self.observer.health(&event));
        }
        result
    }

    /// Today's spend. Every attempt takes this lock, so hold it briefly.
    pub fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock()
    }

    /// Waits until something has counted against a budget or a rate limit.
    pub async fn limits_touched(&self) {
        self.limits_touched.notified().await;
    }

    /// Whether this process sent the request that has these headers.
    pub fn has_relayed(&self, headers: &HeaderMap) -> bool {
        headers.get(VIA).is_some_and(|via| memmem::find(via.as_bytes(), self.via_id.as_bytes()).is_some())
    }
}
