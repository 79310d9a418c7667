//! Errors in using the home directory's files. None of them stops the model APIs.

use std::fmt::Display;

use parking_lot::Mutex;

pub(crate) struct Storage {
    pub(crate) sessions: StorageHealth,
    pub(crate) spend: StorageHealth,
    /// `gateway.json`, by which commands find the gateway.
    pub(crate) record: StorageHealth,
    pub(crate) last_valid_config: StorageHealth,
}

impl Storage {
    pub(crate) fn new() -> Self {
        Self {
            sessions: StorageHealth::new("chat sessions are out of reach", "chat sessions are back"),
            spend: StorageHealth::new("spend is not being saved", "spend is being saved again"),
            record: StorageHealth::new("commands cannot find this gateway", "commands can find this gateway now"),
            last_valid_config: StorageHealth::new(
                "the last valid configuration is not saved",
                "the last valid configuration is saved now",
            ),
        }
    }

    pub(crate) fn errors(&self) -> impl Iterator<Item = String> {
        let files = [&self.sessions, &self.spend, &self.record, &self.last_valid_config];
        files.into_iter().filter_map(|health| health.error.lock().clone())
    }
}

pub(crate) struct StorageHealth {
    error_prefix: &'static str,
    recovery_message: &'static str,
    error: Mutex<Option<String>>,
}

impl StorageHealth {
    fn new(error_prefix: &'static str, recovery_message: &'static str) -> Self {
        Self { error_prefix, recovery_message, error: Mutex::default() }
    }

    /// Logs only a transition between success and failure.
    pub(crate) fn note(&self, result: Result<(), impl Display>) {
        let error = result.err().map(|error| format!("{}: {error}", self.error_prefix));
        let previous = std::mem::replace(&mut *self.error.lock(), error.clone());
        match (previous, error) {
            (None, Some(error)) => tracing::error!("{error}"),
            (Some(_), None) => tracing::info!("{}", self.recovery_message),
            _ => {}
        }
    }

    pub(crate) fn is_failing(&self) -> bool {
        self.error.lock().is_some()
    }
}
