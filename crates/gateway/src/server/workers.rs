//! One single-threaded runtime for each core. A request never changes thread, so its path takes no shared queue.

use std::io;
use std::num::NonZero;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use tokio::runtime::{Builder, Handle};
use tokio_util::sync::CancellationToken;

/// More threads would add idle memory, and one already serves tens of thousands of requests a second.
const MAX_WORKERS: usize = 16;
const MAX_BLOCKING_THREADS: usize = 32;
/// What such a thread has allocated goes back to the system only when it ends.
const BLOCKING_THREAD_IDLE_TIME: Duration = Duration::from_millis(500);
/// More than tokio's 61, which would break up the runs that `relay::let_others_catch_up` makes.
const TASKS_BETWEEN_EVENTS: u32 = 512;
const HOUSEKEEPING_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Workers {
    handles: Vec<Handle>,
    threads: Vec<JoinHandle<()>>,
    stop: CancellationToken,
}

impl Workers {
    pub(super) fn start() -> io::Result<Self> {
        let mut workers = Self { handles: Vec::new(), threads: Vec::new(), stop: CancellationToken::new() };
        for index in 0..thread::available_parallelism().map_or(1, NonZero::get).min(MAX_WORKERS) {
            let runtime = Builder::new_current_thread()
                .enable_all()
                .event_interval(TASKS_BETWEEN_EVENTS)
                .max_blocking_threads(MAX_BLOCKING_THREADS)
                .thread_keep_alive(BLOCKING_THREAD_IDLE_TIME)
                .build()?;
            let stop = workers.stop.clone();
            workers.handles.push(runtime.handle().clone());
            workers.threads.push(thread::Builder::new().name(format!("worker-{index}")).spawn(move || {
                runtime.block_on(stop.run_until_cancelled(keep_house()));
                runtime.shutdown_timeout(Duration::from_secs(1));
            })?);
        }
        Ok(workers)
    }

    /// Never empty. The first also runs the gateway's background tasks.
    pub(super) fn handles(&self) -> &[Handle] {
        &self.handles
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        self.stop.cancel();
        for thread in self.threads.drain(..) {
            // A worker's panic has already been reported on its own thread.
            let _ = thread.join();
        }
    }
}

/// Being always the earliest timer, this also spares each request's timer a system call to wake the runtime.
async fn keep_house() {
    let metrics = Handle::current().metrics();
    loop {
        let busy_before = metrics.worker_total_busy_duration(0);
        tokio::time::sleep(HOUSEKEEPING_INTERVAL).await;
        relay::close_idle_connections();
        // The allocator gives memory back only while it is in use, so a burst's would stay with an idle worker.
        if metrics.worker_total_busy_duration(0) - busy_before < HOUSEKEEPING_INTERVAL / 100 {
            mimalloc::collect(true);
        }
    }
}
