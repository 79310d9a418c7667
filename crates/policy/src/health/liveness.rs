//! The evidence on whether one model is alive, which all its overdue attempts share.

use std::time::{Duration, Instant};

use super::cooldown_table::SequenceNumber;
use crate::{Evidence, Silence};

/// How long attempts without headers race the fallback after a partial outage was last proven.
const PARTIAL_OUTAGE_PERIOD: Duration = Duration::from_mins(5);
/// Spaces out same-model hedges, so that a burst of slow requests is not billed twice.
const HEDGE_INTERVAL: Duration = Duration::from_secs(10);
/// An overdue attempt refreshes the displayed evidence more often than this.
const SILENCE_DISPLAY_PERIOD: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug)]
pub(super) struct CanaryResult {
    pub(super) evidence: Evidence,
    pub(super) started_at: Instant,
    pub(super) ended_at: Instant,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct MonitorLease {
    pub(super) holder: SequenceNumber,
    pub(super) expires_at: Instant,
}

#[derive(Debug, Default)]
pub(crate) struct Liveness {
    /// The latest start of a real call that has completed. A completion says nothing about calls that began after it.
    completed_call_started_at: Option<Instant>,
    pub(super) last_canary: Option<CanaryResult>,
    /// Held by the one [`CanaryMonitor`](super::CanaryMonitor) of this model.
    pub(super) monitor: Option<MonitorLease>,
    /// A budget or a stated wait forbids canaries until then.
    pub(super) canary_blocked_until: Option<Instant>,
    pub(super) canary_timeout_count: u32,
    partial_outage_until: Option<Instant>,
    last_hedge_at: Option<Instant>,
    silence: Option<(Silence, Instant)>,
}

impl Liveness {
    pub(crate) fn record_completed_call(&mut self, started_at: Instant) {
        self.completed_call_started_at = self.completed_call_started_at.max(Some(started_at));
    }

    pub(crate) fn has_completed_call_since(&self, since: Instant) -> bool {
        self.completed_call_started_at.is_some_and(|started_at| started_at > since)
    }

    /// Returns the verdict of a canary that began after `since`, or that failed after it.
    pub(crate) fn get_canary_evidence(&self, since: Instant) -> Option<Evidence> {
        let canary = self.last_canary?;
        let is_current = if canary.evidence.is_alive() { canary.started_at >= since } else { canary.ended_at > since };
        is_current.then_some(canary.evidence)
    }

    pub(crate) fn is_canary_blocked(&self, now: Instant) -> bool {
        self.canary_blocked_until.is_some_and(|until| now < until)
    }

    pub(crate) fn has_monitor(&self, now: Instant) -> bool {
        self.monitor.is_some_and(|lease| now < lease.expires_at)
    }

    pub(crate) fn record_partial_outage(&mut self, now: Instant) {
        self.partial_outage_until = Some(now + PARTIAL_OUTAGE_PERIOD);
    }

    pub(crate) fn has_partial_outage(&self, now: Instant) -> bool {
        self.partial_outage_until.is_some_and(|until| now < until)
    }

    pub(crate) fn acquire_hedge(&mut self, now: Instant) -> bool {
        let is_allowed = self.last_hedge_at.is_none_or(|at| now >= at + HEDGE_INTERVAL);
        if is_allowed {
            self.last_hedge_at = Some(now);
        }
        is_allowed
    }

    /// Keeps the longest of the silences that are in progress.
    pub(crate) fn record_silence(&mut self, silence: Silence, now: Instant) {
        if self.get_silence(now).is_none_or(|shown| shown.duration <= silence.duration) {
            self.silence = Some((silence, now));
        }
    }

    pub(super) fn get_silence(&self, now: Instant) -> Option<Silence> {
        self.silence.filter(|(_, at)| now < *at + SILENCE_DISPLAY_PERIOD).map(|(silence, _)| silence)
    }
}
