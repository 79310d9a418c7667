//! Errors in decoding stored or exchanged data. The item is skipped, counted and logged.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// The minimum time between two log lines for one [`DataSource`].
const LOG_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Debug, thiserror::Error)]
pub(crate) enum DecodeError {
    #[error("it has format version {found}, and this pinchhit reads up to version {supported}. Upgrade pinchhit")]
    NewerVersion { found: u32, supported: u32 },
    #[error("unknown {type_name} {value:?}. If a newer pinchhit wrote it, upgrade this one")]
    UnknownVariant { type_name: &'static str, value: String },
    #[error("invalid data: {0:?}")]
    Malformed(String),
}

impl DecodeError {
    pub(crate) fn malformed(cause: impl ToString) -> Self {
        Self::Malformed(cause.to_string())
    }
}

pub(crate) fn check_version(found: u32, supported: u32) -> Result<(), DecodeError> {
    if found > supported { Err(DecodeError::NewerVersion { found, supported }) } else { Ok(()) }
}

#[derive(Clone, Copy, Debug)]
pub enum DataSource {
    RequestLog,
    Spend,
    Cluster,
}

struct ErrorCounter {
    count: AtomicU64,
    last_logged: Mutex<Option<Instant>>,
}

static COUNTERS: [ErrorCounter; DataSource::ALL.len()] =
    [const { ErrorCounter { count: AtomicU64::new(0), last_logged: Mutex::new(None) } }; _];

impl DataSource {
    pub const ALL: [Self; 3] = [Self::RequestLog, Self::Spend, Self::Cluster];

    pub fn name(self) -> &'static str {
        match self {
            Self::RequestLog => "request_log",
            Self::Spend => "spend",
            Self::Cluster => "cluster",
        }
    }

    /// Failed decodings in this process. An item counts each time it is read.
    pub fn decode_error_count(self) -> u64 {
        COUNTERS[self as usize].count.load(Ordering::Relaxed)
    }

    pub(crate) fn ok_or_report<T>(self, result: Result<T, DecodeError>) -> Option<T> {
        result.inspect_err(|error| self.report_error(error)).ok()
    }

    pub(crate) fn report_error(self, error: &DecodeError) {
        let counter = &COUNTERS[self as usize];
        let total = counter.count.fetch_add(1, Ordering::Relaxed) + 1;
        let mut last_logged = counter.last_logged.lock();
        if last_logged.is_none_or(|time| time.elapsed() >= LOG_INTERVAL) {
            *last_logged = Some(Instant::now());
            tracing::error!(source = %self.name(), total, "skipped a record that cannot be decoded: {error}");
        }
    }
}
