//! One running attempt, and its deadlines.

use std::time::{Duration, Instant};

use protocol::{Failure, Reason};

use super::Step;
use crate::health::{Call, MIN_OVERDUE};
use crate::{Evidence, IdleOrigin, OverdueThreshold, Silence, Timeouts};

/// An attempt to make. The driver reports its end once, unless policy has ended it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AttemptSpec {
    /// Counts the request's attempts from 0.
    pub attempt_index: usize,
    pub candidate_index: usize,
    /// The key's index among the provider's keys.
    pub key_index: usize,
    /// This is retry `retry` of `max_retries` on this model, or a first attempt if 0.
    pub retry: usize,
    pub max_retries: usize,
    /// It duplicates an overdue attempt on the same model, and must use a new connection.
    pub is_hedge: bool,
}

/// The supervision of one period without content.
#[derive(Clone, Copy, Debug)]
pub(super) struct OverdueState {
    pub(super) check_at: Instant,
    /// Only evidence from after this time counts.
    pub(super) evidence_since: Instant,
    /// When the current evidence expires.
    pub(super) verify_at: Instant,
    pub(super) silence: Option<Silence>,
    /// The latest evidence of an outage during this silence, even if the model has since recovered.
    pub(super) outage: Option<Evidence>,
    /// The model is alive and may be reasoning.
    pub(super) suspends_idle_timeout: bool,
}

#[derive(Debug)]
pub(super) struct RunningAttempt {
    pub(super) spec: AttemptSpec,
    pub(super) call: Call,
    pub(super) timeouts: Timeouts,
    pub(super) started_at: Instant,
    pub(super) total_deadline: Instant,
    pub(super) headers_at: Option<Instant>,
    pub(super) last_byte_at: Instant,
    pub(super) last_content_at: Instant,
    pub(super) longest_gap: Duration,
    /// Its latest content was part of a reasoning block that is still open.
    pub(super) is_reasoning: bool,
    /// The time without content after which the next model starts, if this conversation's caller gave up before.
    pub(super) hedge_delay: Option<Duration>,
    /// Since when it has been waiting for pinchhit itself. Only `total_deadline` applies meanwhile.
    pub(super) paused_since: Option<Instant>,
    /// It keeps running, and another model may start in parallel.
    pub(super) is_racing: bool,
    pub(super) overdue: Option<OverdueState>,
}

impl RunningAttempt {
    pub(super) fn new(spec: AttemptSpec, call: Call, mut timeouts: Timeouts, is_streamed: bool, now: Instant) -> Self {
        // An unstreamed answer sends nothing until it is complete.
        if timeouts.idle_origin == IdleOrigin::NonReasoningDefault && !is_streamed {
            (timeouts.idle, timeouts.idle_origin) = (Timeouts::DEFAULT.idle, IdleOrigin::Default);
        }
        Self {
            spec,
            call,
            timeouts,
            started_at: now,
            total_deadline: now + timeouts.total,
            headers_at: None,
            last_byte_at: now,
            last_content_at: now,
            longest_gap: Duration::ZERO,
            is_reasoning: false,
            hedge_delay: None,
            paused_since: None,
            is_racing: false,
            overdue: None,
        }
    }

    pub(super) fn get_deadline(&self) -> Instant {
        let deadlines = [self.get_idle_deadline(), self.get_stall_deadline(), self.get_overdue_check_time()];
        deadlines.into_iter().flatten().fold(self.total_deadline, Instant::min)
    }

    pub(super) fn get_idle_deadline(&self) -> Option<Instant> {
        if self.paused_since.is_some() || self.is_racing && !self.call.has_content {
            return None;
        }
        let is_suspended = self.timeouts.idle_origin == IdleOrigin::Default
            && self.overdue.is_some_and(|overdue| overdue.suspends_idle_timeout);
        let idle_deadline = (!is_suspended).then(|| self.last_byte_at + self.timeouts.idle);
        let hedge_deadline = self.hedge_delay.filter(|_| !self.call.has_content).map(|delay| self.started_at + delay);
        idle_deadline.into_iter().chain(hedge_deadline).min()
    }

    pub(super) fn get_stall_deadline(&self) -> Option<Instant> {
        self.paused_since.is_none().then(|| self.last_content_at + self.timeouts.stall)
    }

    /// The first check is at the lowest possible threshold, so a healthy attempt never reads the latency statistics.
    pub(super) fn get_overdue_check_time(&self) -> Option<Instant> {
        let first_delay = match self.timeouts.overdue {
            _ if self.paused_since.is_some() => return None,
            OverdueThreshold::Never => return None,
            OverdueThreshold::Fixed(threshold) => threshold,
            OverdueThreshold::Adaptive => MIN_OVERDUE,
        };
        Some(self.overdue.map_or(self.last_content_at + first_delay, |overdue| overdue.check_at))
    }

    /// Returns the latest evidence, with the silence's duration until `now`.
    pub(super) fn get_silence(&self, now: Instant) -> Option<Silence> {
        let duration = now.saturating_duration_since(self.last_content_at);
        self.overdue?.silence.map(|silence| Silence { duration, ..silence })
    }

    pub(super) fn get_outage(&self, now: Instant) -> Option<Silence> {
        Some(Silence { evidence: self.overdue?.outage?, ..self.get_silence(now)? })
    }

    pub(super) fn get_evidence(&self) -> Option<Evidence> {
        Some(self.overdue?.silence?.evidence)
    }

    /// Returns the step that cancels it to make room for another attempt.
    pub(super) fn to_eviction_step(&self, now: Instant) -> Step {
        let failure = match self.get_outage(now) {
            Some(silence) => Failure::new(Reason::ProviderTimeout, silence.to_string()),
            None => Failure::new(Reason::ClientIdleTimeout, "still silent; cancelled to make room for the next model"),
        };
        Step::Abort { attempt_index: self.spec.attempt_index, failure }
    }

    /// Shifts its timers by a `delay` that was not the model's.
    pub(super) fn extend_deadlines(&mut self, delay: Duration) {
        let optional_times = self.headers_at.iter_mut().chain(&mut self.paused_since);
        let overdue_times = self.overdue.iter_mut().flat_map(|overdue| [&mut overdue.check_at, &mut overdue.verify_at]);
        let times = [&mut self.started_at, &mut self.last_byte_at, &mut self.last_content_at];
        times.into_iter().chain(optional_times).chain(overdue_times).for_each(|time| *time += delay);
    }
}
