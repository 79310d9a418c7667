//! The execution's one timer, and the delays that must not count against a model.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use policy::FailoverState;
use tokio::time::Sleep;

/// A timer that fires this late shows that the process was suspended or starved of CPU time.
pub(crate) const SUSPENSION_THRESHOLD: Duration = Duration::from_secs(1);
/// Long enough to make the runtime poll its sockets.
const READ_GRACE_PERIOD: Duration = Duration::from_millis(1);

#[derive(Default)]
pub(super) struct Deadlines {
    /// Armed for the earliest deadline or before it.
    timer: Option<Pin<Box<Sleep>>>,
    /// When the execution last returned `Pending`, if that was its latest result.
    parked_at: Option<Instant>,
    /// Since when the caller has had data without asking for more.
    caller_busy_since: Option<Instant>,
    grace_until: Option<Instant>,
}

impl Deadlines {
    pub(super) fn record_output(&mut self, now: Instant) {
        self.caller_busy_since = Some(now);
    }

    /// Nothing is read while the caller is slow or the process is suspended, so that silence is not the model's.
    pub(super) fn exclude_local_delays(&mut self, failover: &mut FailoverState, now: Instant) {
        if let Some(since) = self.caller_busy_since.take() {
            failover.extend_deadlines(now - since);
        }
        if let Some(parked_at) = self.parked_at.take()
            && self.timer.take_if(|timer| now > timer.deadline().into_std() + SUSPENSION_THRESHOLD).is_some()
        {
            failover.record_suspension(now - parked_at);
        }
    }

    /// Returns when to act on `deadline`. After a signal the runtime fires its timers before it polls its sockets, so
    /// running attempts first get one more chance to be read.
    pub(super) fn defer(&mut self, deadline: Instant, has_attempts: bool, now: Instant) -> Instant {
        if deadline <= now && has_attempts {
            return *self.grace_until.get_or_insert(now + READ_GRACE_PERIOD);
        }
        self.grace_until = None;
        deadline
    }

    /// A deadline that has moved later leaves the timer alone: one early wake-up is cheaper than a reset per event.
    pub(super) fn poll_until(&mut self, deadline: Instant, now: Instant, context: &mut Context<'_>) -> Poll<()> {
        self.timer.take_if(|timer| timer.deadline() > deadline.into());
        self.parked_at = Some(now);
        ready!(
            self.timer.get_or_insert_with(|| Box::pin(tokio::time::sleep_until(deadline.into()))).poll_unpin(context)
        );
        (self.timer, self.parked_at) = (None, None);
        Poll::Ready(())
    }
}
