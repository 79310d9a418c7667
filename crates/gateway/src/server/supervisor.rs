//! The thread that looks after a running gateway: it applies changes to the configuration, tries again the files
//! that failed, and drains at the end.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use config::{Config, Running};
use secrecy::ExposeSecret;
use tokio_util::sync::CancellationToken;

use super::connections::Acceptor;
use super::listener::Listener;
use super::watch::FileWatcher;
use super::workers::Workers;
use super::{Options, StartError, handover};
use crate::operations::Background;
use crate::state::Gateway;

const POLL_INTERVAL: Duration = Duration::from_millis(200);
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Supervisor {
    pub(super) gateway: Arc<Gateway>,
    pub(super) options: Options,
    pub(super) watcher: FileWatcher,
    pub(super) listener: Listener,
    pub(super) acceptor: Acceptor,
    pub(super) draining: CancellationToken,
    pub(super) workers: Workers,
    /// Ends last, when every answer has been booked.
    pub(super) _background: Background,
}

impl Supervisor {
    /// Runs until the sender of `stop` is dropped, or a successor takes over.
    pub(super) fn run(mut self, stop: &Receiver<()>) {
        let mut retried = Instant::now();
        while stop.recv_timeout(POLL_INTERVAL) == Err(RecvTimeoutError::Timeout) {
            self.gateway.relay.with_health(policy::Health::tick);
            if self.watcher.has_changed() {
                self.reload();
            }
            if retried.elapsed() >= RETRY_INTERVAL {
                self.retry_files();
                retried = Instant::now();
            }
            if let Some(Ok(_successor)) =
                self.listener.socket.as_ref().map(|it| handover::offer_socket(&self.gateway.home, it))
            {
                self.listener.close();
                break;
            }
        }
        self.drain();
    }

    /// What commands need to find this gateway.
    pub(super) fn running(&self) -> Running {
        let token = self.gateway.guard.load().token.expose_secret().to_owned();
        Running { pid: std::process::id(), url: self.listener.local_url(), token }
    }

    pub(super) fn record(&self) {
        self.gateway.storage.record.note(self.running().write(&self.gateway.home));
    }

    pub(super) fn save_last_valid_config(&self) {
        let Gateway { storage, home, .. } = &*self.gateway;
        storage.last_valid_config.note(config::save_last_valid(&self.gateway.config(), home));
    }

    pub(super) fn open_sessions(&self) {
        self.gateway.storage.sessions.note(self.gateway.admin.sessions.open());
    }

    fn retry_files(&self) {
        if self.gateway.storage.record.is_failing() {
            self.record();
        }
        if self.gateway.storage.last_valid_config.is_failing() {
            self.save_last_valid_config();
        }
        // Also while nobody chats, or a successor would find the new file beside the old one's write-ahead log.
        self.gateway.admin.sessions.rest();
        if self.gateway.storage.sessions.is_failing() {
            self.open_sessions();
        }
    }

    fn reload(&mut self) {
        let error = self.apply().err().map(|error| error.to_string());
        match &error {
            None => tracing::info!("the changed configuration is in force"),
            Some(error) => tracing::error!("the changed configuration is broken, so the last valid one stays: {error}"),
        }
        *self.gateway.config_error.lock() = error;
        self.gateway.admin.config_changed();
    }

    fn apply(&mut self) -> Result<(), StartError> {
        let (guard, before) = (self.options.load(self.gateway.config().file.as_deref())?, self.running());
        let config = Arc::clone(&guard.config);
        let is_address_changed = address(&config) != address(&self.gateway.config());
        let _lock = is_address_changed.then(|| Running::lock_for_update(&self.gateway.home));
        if is_address_changed {
            self.rebind_listener(address(&config))?;
        }
        self.gateway.operations.configure(&config);
        self.gateway.guard.store(Arc::new(guard));
        let alone = config.models().iter().filter_map(|model| config.alone(&model.name)).map(|alone| alone.route);
        let routes: Vec<_> = alone.chain(config.agents().iter().cloned()).collect();
        self.gateway.relay.with_health(|health, _| health.retain(routes.iter().map(|route| &*route.chain)));
        config.cautions().for_each(|caution| tracing::warn!("{caution}"));
        if self.running() != before {
            self.record();
        }
        self.save_last_valid_config();
        Ok(())
    }

    /// The old socket closes first, since the new address may overlap it.
    fn rebind_listener(&mut self, address: SocketAddr) -> Result<(), StartError> {
        self.listener.close();
        let (listener, result) = match Listener::bind(address, &self.acceptor) {
            Ok(listener) => (listener, Ok(())),
            Err(error) => (Listener::bind(self.listener.address, &self.acceptor)?, Err(error)),
        };
        self.listener = listener;
        tracing::info!("listening on {}", self.listener.address);
        result
    }

    fn drain(mut self) {
        self.draining.cancel();
        // Time for a load balancer to see that this replica is no longer ready.
        std::thread::sleep(self.gateway.config().gateway.drain_delay);
        if let Err(error) = self.running().remove(&self.gateway.home) {
            tracing::warn!("cannot remove {}: {error}", self.gateway.home.running_file().display());
        }
        self.listener.close();
        self.acceptor.closing.cancel();
        self.acceptor.connections.close();
        let (admin, connections) = (Arc::clone(&self.gateway.admin), self.acceptor.connections.clone());
        let runtime = &self.workers.handles()[0];
        let drained = runtime.spawn(async move { tokio::join!(admin.drain(), connections.wait()) });
        if let Err(error) = runtime.block_on(drained) {
            tracing::error!("running answers were not waited for: {error}");
        }
    }
}

pub(super) fn address(config: &Config) -> SocketAddr {
    SocketAddr::new(config.gateway.bind, config.gateway.port)
}
