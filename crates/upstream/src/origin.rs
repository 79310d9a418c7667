//! What all workers share about one scheme, host and port.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

use http::Uri;
use http::uri::Scheme;
use parking_lot::Mutex;
use tokio::time::Instant;

static ORIGINS: Mutex<Vec<Weak<Origin>>> = Mutex::new(Vec::new());

pub(crate) struct Origin {
    pub(crate) uri: Uri,
    created_at: Instant,
    /// A connection that was opened less than this many nanoseconds after `created_at` takes no further request.
    retired_until_nanos: AtomicU64,
}

impl Origin {
    /// Returns the one instance for `uri`, so that origins compare by pointer.
    pub(crate) fn intern(uri: &Uri) -> Arc<Self> {
        let mut origins = ORIGINS.lock();
        origins.retain(|origin| origin.strong_count() > 0);
        origins.iter().filter_map(Weak::upgrade).find(|origin| origin.uri == *uri).unwrap_or_else(|| {
            let origin = Arc::new(Self { uri: uri.clone(), created_at: Instant::now(), retired_until_nanos: 0.into() });
            origins.push(Arc::downgrade(&origin));
            origin
        })
    }

    pub(crate) fn is_encrypted(&self) -> bool {
        self.uri.scheme() == Some(&Scheme::HTTPS)
    }

    pub(crate) fn authority(&self) -> &str {
        self.uri.authority().map_or("", |authority| authority.as_str())
    }

    /// Joins this origin with the path and query of `origin_form`.
    pub(crate) fn to_absolute_uri(&self, origin_form: &Uri) -> Uri {
        let mut parts = self.uri.clone().into_parts();
        parts.path_and_query = origin_form.path_and_query().cloned();
        Uri::from_parts(parts).expect("an origin and a path form a URI")
    }

    /// Stops the reuse of every open connection, and of those that are opened within `suspension` from now.
    pub(crate) fn retire_connections(&self, suspension: Duration) {
        self.retired_until_nanos.fetch_max(self.to_nanos(Instant::now() + suspension) + 1, Relaxed);
    }

    pub(crate) fn is_retired(&self, opened_at: Instant) -> bool {
        self.to_nanos(opened_at) < self.retired_until_nanos.load(Relaxed)
    }

    fn to_nanos(&self, instant: Instant) -> u64 {
        instant.saturating_duration_since(self.created_at).as_nanos() as u64
    }
}
