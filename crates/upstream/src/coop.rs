//! Charges large reads and writes to the task's cooperative budget.

use std::future::poll_fn;
use std::task::{Context, Poll};

use tokio::task::coop;

/// With tokio's budget of 128 units, a task yields after 512 KiB.
const BYTES_PER_BUDGET_UNIT: usize = 4096;

/// tokio charges one unit for a read or write of any size, so a fast provider could monopolize the worker.
pub(crate) fn charge_budget(bytes: usize, context: &mut Context<'_>) {
    for _ in 0..bytes / BYTES_PER_BUDGET_UNIT {
        let Poll::Ready(step) = coop::poll_proceed(context) else { return };
        step.made_progress();
    }
}

/// Goes to the back of the worker's queue; with nothing else ready, that is no wait. Done before a write, it has all
/// ready requests parsed first and written next, so each kind of code stays in the cache and the reader at the other end
/// is woken once for many. Under load that saves a fifth of the CPU time.
///
/// Not `tokio::task::yield_now`, which also asks the system for new events.
pub async fn let_others_catch_up() {
    let mut has_waited = false;
    poll_fn(|context| {
        if std::mem::replace(&mut has_waited, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
