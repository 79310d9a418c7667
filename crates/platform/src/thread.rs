//! Blocking work that survives the operating system's refusal to start a thread.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

const SPAWN_ERROR: &str = "pinchhit cannot start a thread. Try again, or raise its limits on memory and processes.";

/// Runs `work` on a blocking thread. tokio panics if it cannot start one; this returns an error instead, so that the
/// caller still gets a response.
pub async fn run_blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> io::Result<T> {
    let task = catch_unwind(AssertUnwindSafe(|| tokio::task::spawn_blocking(work)));
    Ok(task.map_err(|_| io::Error::other(SPAWN_ERROR))?.await?)
}
