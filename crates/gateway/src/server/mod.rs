//! Starting and stopping a gateway.

mod client_socket;
mod connections;
mod handover;
mod listener;
mod supervisor;
mod watch;
mod workers;

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Instant;

use arc_swap::ArcSwap;
use config::{Config, ConfigError, Home, Running, Source, StartupConfig};
use relay::Relay;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::connections::Acceptor;
pub use self::handover::Handover;
use self::listener::Listener;
use self::supervisor::Supervisor;
use self::watch::FileWatcher;
use self::workers::Workers;
use crate::admin::Admin;
use crate::guard::Authenticator;
use crate::observer::Observers;
use crate::operations::{Background, Operations};
use crate::routes::Routes;
use crate::state::Gateway;
use crate::storage::Storage;

/// The demo's overdue threshold and canary timeout.
const DEMO_SILENCE_TIMEOUT: std::time::Duration = std::time::Duration::from_millis(1500);

pub struct Options {
    pub source: Source,
    pub home: Home,
    /// Beats the configuration's.
    pub port: Option<u16>,
    /// The simulated providers that the UI may break and heal.
    pub demo: Option<sim::Handle>,
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error("{} has been removed. Put it back, or run `pinchhit gateway restart` to do without it", .0.display())]
    Removed(PathBuf),
    #[error("cannot listen on {address}: {}", listening_remedy(.source))]
    Listen { address: SocketAddr, source: io::Error },
    #[error(transparent)]
    Machine(#[from] io::Error),
}

fn listening_remedy(error: &io::Error) -> String {
    match error.kind() {
        ErrorKind::AddrInUse => {
            "the port is in use. If pinchhit has it, stop that one first (`pinchhit gateway stop`; `lsof -i :PORT` \
             names the process); else choose another with --port or gateway.port"
                .to_owned()
        }
        ErrorKind::AddrNotAvailable => "this machine has no such address. Correct gateway.bind".to_owned(),
        _ => format!("{error}. Choose another gateway.port or gateway.bind"),
    }
}

impl Options {
    /// Flags need no file. But doing without one that is `in_force` would change the port and token under the clients.
    fn load(&self, in_force: Option<&Path>) -> Result<Authenticator, StartError> {
        let config = config::load_on_port(&self.source, &self.home, &config::process_variables(), self.port)?;
        if let (Some(file), None) = (in_force, &config.file) {
            return Err(StartError::Removed(file.to_owned()));
        }
        self.create_guard(config)
    }

    fn create_guard(&self, config: Config) -> Result<Authenticator, StartError> {
        let token = config.gateway.token.clone().map_or_else(|| self.home.stored_token(), Ok)?;
        Ok(Authenticator::new(config, token))
    }
}

/// A gateway that serves on threads of its own. Dropping it begins the draining, and does not wait for it.
pub struct Server {
    gateway: Arc<Gateway>,
    running: Running,
    stop: mpsc::Sender<()>,
    supervisor: JoinHandle<()>,
}

/// Returns once the gateway takes requests.
pub fn start(options: Options) -> Result<Server, StartError> {
    start_with(options, None)
}

/// Starts in place of a running gateway, which then drains. If this fails, that one carries on.
pub fn succeed(options: Options, handover: Handover) -> Result<Server, StartError> {
    start_with(options, Some(&handover)).inspect(|_| handover.predecessor.confirm_handover())
}

fn start_with(options: Options, handover: Option<&Handover>) -> Result<Server, StartError> {
    let home = options.home.clone();
    // Before the first reading, so that no change can slip in between.
    let mut watcher = FileWatcher::new(options.source.file(&home).into_iter().chain([home.env_file()]).collect());
    let StartupConfig { config, error_message } =
        config::load_for_startup(&options.source, &home, &config::process_variables(), options.port)?;
    if let Some(error) = &error_message {
        tracing::error!("the configuration is broken, so the last valid one is used: {error}");
    }
    let guard = options.create_guard(config)?;
    // Not before, since the first reading may be what makes this file.
    watcher.add_path(home.token_file());
    let address = supervisor::address(&guard.config);
    let capacity = connections::claim_capacity();
    let workers = Workers::start()?;

    let runtime = workers.handles()[0].clone();
    let _entered = runtime.enter();
    // If this fails, each file that belongs there reports it.
    let _ = home.create();
    let admin = Arc::new(Admin::open(&home)?);
    let operations = Arc::new(Operations::new(&guard.config));
    let relay = Relay::new(Arc::new(Observers { admin: Arc::clone(&admin), operations: Arc::clone(&operations) }));
    relay
        .with_health(|health, _| health.fixed_silence_timeout = options.demo.is_some().then_some(DEMO_SILENCE_TIMEOUT));
    let gateway = Arc::new(Gateway {
        relay,
        admin,
        operations,
        home,
        storage: Storage::new(),
        workers: workers.handles().to_vec(),
        started: Instant::now(),
        demo: options.demo.clone(),
        guard: ArcSwap::from_pointee(guard),
        config_error: error_message.into(),
    });

    let _background = Background::start(&gateway)?;
    let draining = CancellationToken::new();
    let acceptor = Acceptor {
        routes: Arc::new(Routes::new(Arc::clone(&gateway), draining.clone())),
        workers: workers.handles().to_vec(),
        capacity,
        connections: TaskTracker::new(),
        closing: CancellationToken::new(),
    };
    let listener = match handover.map_or(Ok(None), |handover| handover.clone_socket(address))? {
        Some(socket) => Listener::from_socket(socket, &acceptor)?,
        None => Listener::bind(address, &acceptor)?,
    };
    let supervisor = Supervisor {
        gateway: Arc::clone(&gateway),
        options,
        watcher,
        listener,
        acceptor,
        draining,
        workers,
        _background,
    };
    let running = supervisor.running();
    supervisor.open_sessions();
    supervisor.save_last_valid_config();
    supervisor.record();
    let (stop, stopped) = mpsc::channel();
    let supervisor = thread::Builder::new().name("supervisor".into()).spawn(move || supervisor.run(&stopped))?;
    Ok(Server { gateway, running, stop, supervisor })
}

impl Server {
    /// Its address and token, as they were at the start.
    pub fn running(&self) -> &Running {
        &self.running
    }

    pub fn config(&self) -> Arc<Config> {
        self.gateway.config()
    }

    /// Reads the configuration in force, without keeping the gateway alive.
    pub fn live_config(&self) -> impl Fn() -> Option<Arc<Config>> + use<> {
        let gateway = Arc::downgrade(&self.gateway);
        move || gateway.upgrade().map(|gateway| gateway.config())
    }

    /// Frees the port, and blocks until every running answer has ended.
    pub fn shutdown(self) {
        drop(self.stop);
        // A panic has already been reported on its own thread.
        let _ = self.supervisor.join();
    }
}
