//! Spend on disk, the link to other replicas, metrics, traces and the webhook.
//!
//! A request only leaves notes here. Everything that can be slow happens on one thread of its own.

mod bounded_queue;
mod cluster;
mod ledger_sync;
mod metrics;
mod outbound;
mod rate_limiter;
mod status;
mod traces;
mod webhook;

use std::cell::RefCell;
use std::io;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use arc_swap::ArcSwap;
use config::Config;
use parking_lot::Mutex;
use policy::{HealthEvent, RequestRecord};
use tokio_util::sync::CancellationToken;

use self::cluster::Cluster;
use self::ledger_sync::LedgerSync;
use self::metrics::Counters;
pub(crate) use self::metrics::router;
pub(crate) use self::status::{client_usage, fallbacks_spent, serving, spend_of, total_spend};
use self::traces::Traces;
use self::webhook::Webhook;
use crate::state::Gateway;

/// How long a start waits to hear what the other replicas know.
const FIRST_CONTACT: Duration = Duration::from_secs(1);
/// How long an exit waits for the store, the webhook and the collector.
const LAST_WORDS: Duration = Duration::from_secs(2);

pub(crate) struct Operations {
    config: ArcSwap<Config>,
    counters: Mutex<Counters>,
    cluster: Cluster,
    traces: Traces,
    webhook: Webhook,
}

impl Operations {
    pub(crate) fn new(config: &Arc<Config>) -> Self {
        let operations = Self {
            config: ArcSwap::new(Arc::clone(config)),
            counters: Mutex::default(),
            cluster: Cluster::default(),
            traces: Traces::default(),
            webhook: Webhook::default(),
        };
        operations.configure(config);
        operations
    }

    pub(crate) fn configure(&self, config: &Arc<Config>) {
        self.counters.lock().configure(config);
        self.config.store(Arc::clone(config));
        self.cluster.configure(config);
    }

    pub(crate) fn finished(&self, record: &RequestRecord, request: &protocol::Request) {
        let config = self.config.load();
        if config.telemetry.is_some() {
            self.traces.record(record, request.headers());
        }
        if record.operation == policy::Operation::Canary {
            self.counters.lock().count_canary(record);
        }
        if !record.is_live_generation() {
            return;
        }
        self.counters.lock().count(record);
        if config.notify.is_some() {
            self.webhook.observe(record, request.model(), &config);
        }
    }

    pub(crate) fn health(&self, event: &HealthEvent) {
        match event {
            HealthEvent::Entered(cooldown) => self.counters.lock().count_cooldown(cooldown.reason),
            HealthEvent::Learnt(change) => self.cluster.publish_health(change),
            HealthEvent::Left(..) => {}
        }
    }

    pub(crate) fn count_overdue(&self, model: &str, evidence: policy::Evidence) {
        self.counters.lock().count_overdue(model, evidence);
    }

    pub(crate) fn cluster_status(&self) -> Option<crate::api::Cluster> {
        self.cluster.status()
    }
}

/// The running thread. Dropping it saves and sends what is left.
pub(crate) struct Background {
    stop: CancellationToken,
    thread: Option<JoinHandle<()>>,
}

impl Background {
    /// Returns once today's spend has been read.
    pub(crate) fn start(gateway: &Arc<Gateway>) -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (gateway, stop) = (Arc::clone(gateway), CancellationToken::new());
        let ledger_sync = LedgerSync::open(&gateway);
        let (first_sync, first_contact) = mpsc::channel();
        let stopped = stop.clone();
        let thread = thread::Builder::new().name("operations".into()).spawn(move || {
            runtime.block_on(run(&gateway, &RefCell::new(ledger_sync), first_sync, &stopped));
            // A name lookup that hangs must not hold up the exit.
            runtime.shutdown_background();
        })?;
        // Nothing is sent: the sender is dropped when the first try has ended, either way.
        let _ = first_contact.recv_timeout(FIRST_CONTACT);
        Ok(Self { stop, thread: Some(thread) })
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.stop.cancel();
        // A panic has already been reported on its own thread.
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

async fn run(
    gateway: &Gateway,
    ledger_sync: &RefCell<LedgerSync>,
    first_sync: mpsc::Sender<()>,
    stop: &CancellationToken,
) {
    let (all_booked, all_posted) = (CancellationToken::new(), CancellationToken::new());
    let sync_ledger = async {
        ledger_sync::run_sync_loop(gateway, ledger_sync, stop).await;
        all_booked.cancel();
        tokio::time::sleep(LAST_WORDS).await;
    };
    let operations = &gateway.operations;
    // The link outlasts the webhook, which asks it whether another replica has already posted.
    let post = async {
        webhook::deliver(operations, &all_booked).await;
        all_posted.cancel();
    };
    let report = async {
        tokio::join!(
            cluster::run_sync_loop(gateway, ledger_sync, first_sync, &all_posted),
            traces::export(operations, &all_booked),
            post,
        )
    };
    tokio::select! {
        () = sync_ledger => {}
        _ = report => {}
    }
}
