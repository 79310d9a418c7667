//! The fixed timeouts, and the reports that move them. None of those reports needs [`Health`].

use std::time::{Duration, Instant};

use protocol::{Failure, Reason};

use super::attempt::RunningAttempt;
use super::{FailoverState, FailureOutcome, Step};
use crate::Health;

impl FailoverState {
    /// Reports response headers, or bytes that hold no content.
    pub fn record_bytes(&mut self, attempt_index: usize, now: Instant) {
        if let Some(attempt) = self.find_running(attempt_index) {
            attempt.headers_at.get_or_insert(now);
            attempt.last_byte_at = now;
        }
    }

    /// Reports content, after [`commit_attempt`](Self::commit_attempt) for the first.
    pub fn record_progress(&mut self, attempt_index: usize, is_reasoning: bool, now: Instant) {
        if let Some(attempt) = self.find_running(attempt_index) {
            attempt.longest_gap = attempt.longest_gap.max(now.saturating_duration_since(attempt.last_content_at));
            (attempt.last_byte_at, attempt.last_content_at) = (now, now);
            (attempt.is_reasoning, attempt.overdue) = (is_reasoning, None);
        }
    }

    /// Stops the attempt's timers while it waits for pinchhit itself, for example for a key.
    pub fn set_paused(&mut self, attempt_index: usize, is_paused: bool, now: Instant) {
        let Some(attempt) = self.find_running(attempt_index) else { return };
        if is_paused {
            attempt.paused_since.get_or_insert(now);
        } else if let Some(since) = attempt.paused_since.take() {
            attempt.extend_deadlines(now.saturating_duration_since(since));
        }
    }

    /// Excludes a `delay` in which nothing was read, because the caller was slow, from every attempt's silence.
    pub fn extend_deadlines(&mut self, delay: Duration) {
        self.running.iter_mut().for_each(|attempt| attempt.extend_deadlines(delay));
    }

    /// Excludes a `duration` in which the process did not run from every deadline.
    pub fn record_suspension(&mut self, duration: Duration) {
        self.extend_deadlines(duration);
        self.started_at += duration;
        self.running.iter_mut().for_each(|attempt| attempt.total_deadline += duration);
        self.candidates.iter_mut().flat_map(|state| &mut state.first_attempt_at).for_each(|at| *at += duration);
    }

    pub(super) fn check_timeouts(&mut self, health: &mut Health, now: Instant) -> Option<Step> {
        if now >= self.started_at + self.plan.timeout {
            self.end_all(health, now);
            return Some(Step::Exhausted(FailureOutcome::TimedOut(self.plan.timeout)));
        }
        let is_due = |deadline: Option<Instant>| deadline.is_some_and(|deadline| deadline <= now);
        for attempt in &self.running {
            let (attempt_index, timeouts) = (attempt.spec.attempt_index, attempt.timeouts);
            let message = if attempt.total_deadline <= now {
                format!("exceeded `totalSeconds` ({})", timeouts.total.as_secs_f64())
            } else if is_due(attempt.get_stall_deadline()) {
                format!("no new content: exceeded `stallSeconds` ({})", timeouts.stall.as_secs_f64())
            } else if !is_due(attempt.get_idle_deadline()) {
                continue;
            } else if attempt.call.has_content {
                format!("silent in mid-answer: exceeded `idleSeconds` ({})", timeouts.idle.as_secs_f64())
            } else {
                self.start_race(attempt.spec.candidate_index, now);
                return Some(Step::Idle { attempt_index });
            };
            return Some(Step::Abort { attempt_index, failure: Failure::new(Reason::ClientIdleTimeout, message) });
        }
        None
    }

    /// Lets the next model start while this candidate's attempts keep running.
    pub(super) fn start_race(&mut self, candidate_index: usize, now: Instant) {
        for attempt in self.running.iter_mut().filter(|attempt| attempt.spec.candidate_index == candidate_index) {
            attempt.is_racing = true;
        }
        self.select_at = Some(now);
    }

    fn find_running(&mut self, attempt_index: usize) -> Option<&mut RunningAttempt> {
        self.running.iter_mut().find(|attempt| attempt.spec.attempt_index == attempt_index)
    }
}
