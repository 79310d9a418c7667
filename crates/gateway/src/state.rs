//! What every handler shares.

use std::sync::Arc;
use std::time::Instant;

use arc_swap::ArcSwap;
use config::{Config, Home};
use parking_lot::Mutex;
use relay::Relay;
use tokio::runtime::Handle;

use crate::admin::Admin;
use crate::guard::Authenticator;
use crate::operations::Operations;
use crate::storage::Storage;

pub(crate) struct Gateway {
    pub(crate) relay: Arc<Relay>,
    pub(crate) admin: Arc<Admin>,
    pub(crate) operations: Arc<Operations>,
    pub(crate) home: Home,
    pub(crate) storage: Storage,
    pub(crate) workers: Vec<Handle>,
    pub(crate) started: Instant,
    pub(crate) demo: Option<sim::Handle>,
    /// Holds the configuration in force, so that a request is let in and run by the same one.
    pub(crate) guard: ArcSwap<Authenticator>,
    /// Why the file as it is now was not applied.
    pub(crate) config_error: Mutex<Option<String>>,
}

impl Gateway {
    pub(crate) fn config(&self) -> Arc<Config> {
        Arc::clone(&self.guard.load().config)
    }

    pub(crate) fn config_error(&self) -> Option<String> {
        self.config_error.lock().clone()
    }

    /// A line for each file that cannot be used.
    pub(crate) fn storage_error(&self) -> Option<String> {
        self.admin.log.error().into_iter().chain(self.storage.errors()).reduce(|lines, line| lines + "\n" + &line)
    }
}
