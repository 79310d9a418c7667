//! Schedules one model's canaries, and acts on their outcomes.

use std::time::{Duration, Instant};

use protocol::{Failure, Reason};

use super::cooldown_table::{CooldownKey, SequenceNumber, list_keys};
use super::liveness::{CanaryResult, MonitorLease};
use super::{Call, Caller, Health};
use crate::rules::MAX_HINT;
use crate::{CanaryKind, Candidate, Evidence, Rule, Scope, Silence, Target};

const MIN_TIMEOUT: Duration = Duration::from_secs(8);
const MAX_TIMEOUT: Duration = Duration::from_mins(1);
const ERROR_RETRY_DELAY: Duration = Duration::from_secs(1);
/// A monitor sends no canary later than this after the request that started it, so canaries stop with the traffic.
const MONITOR_LIFETIME: Duration = Duration::from_mins(1);
/// Frees the lease of a monitor whose driver has gone.
const LEASE_MARGIN: Duration = Duration::from_secs(5);
/// How long to rely on other evidence after a canary could not be sent.
const SKIPPED_PERIOD: Duration = Duration::from_secs(30);
/// After this many timeouts in a row one real request probes, in case only canaries hang.
const TIMEOUTS_PER_REAL_PROBE: u32 = 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CanarySpec {
    pub kind: CanaryKind,
    pub key_index: usize,
    /// When to report [`CanaryOutcome::TimedOut`].
    pub timeout: Duration,
    /// When to cancel it. It runs past `timeout` only to measure a model of unknown speed.
    pub max_duration: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CanaryStep {
    /// Send it, and call [`CanaryMonitor::record_outcome`].
    Send(CanarySpec),
    WaitUntil(Instant),
    Done,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CanaryOutcome {
    /// The provider completed it, or rejected it, also for a rate limit or overload.
    Answered {
        retry_after: Option<Duration>,
    },
    TimedOut,
    /// A server error, or a connection failure.
    Errored {
        retry_after: Option<Duration>,
    },
    /// It was not sent, for example because of a budget.
    Skipped,
}

impl CanaryOutcome {
    pub fn from_failure(reason: Reason, retry_after: Option<Duration>) -> Self {
        use Reason::*;
        match reason {
            ClientIdleTimeout => Self::TimedOut,
            ServerError | ProviderTimeout | Network => Self::Errored { retry_after },
            OverBudget | KeyCommand | GatewayError | Cancelled => Self::Skipped,
            _ => Self::Answered { retry_after },
        }
    }
}

/// Tests a model until it answers or its traffic stops. It outlives the request that started it.
#[derive(Debug)]
pub struct CanaryMonitor {
    /// The model's index in the chain of the request that started the monitor.
    pub candidate_index: usize,
    candidate: Candidate,
    caller: Caller,
    id: SequenceNumber,
    expires_at: Instant,
    next_send_at: Option<Instant>,
    /// The latest canary, and when it was sent.
    call: Option<(Call, Instant)>,
    has_errored: bool,
    /// The silence that prompted it, and when that was measured.
    trigger: Option<(Silence, Instant)>,
}

impl Health {
    /// Returns a monitor for the caller to drive, unless the model has one or may get no canary.
    pub(crate) fn start_monitor(
        &mut self,
        caller: &Caller,
        (candidate_index, candidate): (usize, &Candidate),
        trigger: Option<Silence>,
        now: Instant,
    ) -> Option<Box<CanaryMonitor>> {
        if candidate.keys.iter().any(|key| self.is_retired(*key)) {
            return None;
        }
        let id = self.next_sequence();
        let liveness = &mut self.get_model_mut(candidate, now).liveness;
        if candidate.canary.is_none() || caller.is_read_only || liveness.has_monitor(now) {
            return None;
        }
        liveness.monitor = Some(MonitorLease { holder: id, expires_at: now + LEASE_MARGIN });
        Some(Box::new(CanaryMonitor {
            candidate_index,
            candidate: candidate.clone(),
            caller: caller.clone(),
            id,
            expires_at: now + MONITOR_LIFETIME,
            next_send_at: Some(now),
            call: None,
            has_errored: false,
            trigger: trigger.map(|silence| (silence, now)),
        }))
    }

    /// Whether a failed canary, here or on another replica, has cooled the model after `since`.
    pub(crate) fn has_failed_canary_since(&self, caller: &Caller, candidate: &Candidate, since: Instant) -> bool {
        let entry = get_model_key(caller, candidate).and_then(|key| self.cooldowns.get(&key));
        entry.is_some_and(|entry| entry.cooldown.rule == Rule::CanaryFailed && entry.cooldown.began() > since)
    }

    /// Cools the model for the caller's widest partition: a canary holds no user text, so no request caused its failure.
    pub(crate) fn start_canary_cooldown(
        &mut self,
        caller: &Caller,
        candidate: &Candidate,
        call: &Call,
        failure: &Failure,
        now: Instant,
    ) {
        self.record_error(caller, candidate, failure, now);
        if let Some(key) = get_model_key(caller, candidate) {
            self.enter_cooldown(caller, key, &Call { has_content: false, ..*call }, failure, Rule::CanaryFailed, now);
        }
    }

    /// Records the duration of a canary that completed, even after its timeout.
    pub fn record_canary_duration(&mut self, candidate: &Candidate, duration: Duration, now: Instant) {
        self.get_model_mut(candidate, now).latency.canary_duration = Some(duration);
    }
}

fn get_model_key(caller: &Caller, candidate: &Candidate) -> Option<CooldownKey> {
    Some((caller.partitions.first()?.clone(), Target::new(Scope::Model, candidate, *candidate.keys.first()?)))
}

impl CanaryMonitor {
    pub fn next_step(&mut self, health: &mut Health, now: Instant) -> CanaryStep {
        if !self.holds_lease(health, now) {
            return CanaryStep::Done;
        }
        let step = match self.next_send_at {
            Some(at) if now < at => CanaryStep::WaitUntil(at),
            // A real request may have proven the model's recovery during the wait.
            Some(_) if self.call.is_some() && !self.has_errored && self.find_cooldown_end(health, now).is_none() => {
                CanaryStep::Done
            }
            Some(_) => self.prepare_canary(health, now).map_or(CanaryStep::Done, CanaryStep::Send),
            None => CanaryStep::Done,
        };
        let busy_until = match step {
            CanaryStep::Send(spec) => Some(now + spec.timeout),
            CanaryStep::WaitUntil(at) => Some(at),
            CanaryStep::Done => None,
        };
        health.get_model_mut(&self.candidate, now).liveness.monitor =
            busy_until.map(|until| MonitorLease { holder: self.id, expires_at: until + LEASE_MARGIN });
        step
    }

    pub fn record_outcome(&mut self, outcome: CanaryOutcome, health: &mut Health, now: Instant) {
        self.next_send_at = None;
        let Some((call, started_at)) = self.call.filter(|_| self.holds_lease(health, now)) else { return };
        let had_errored = std::mem::take(&mut self.has_errored);
        let (mut evidence, retry_after) = match outcome {
            CanaryOutcome::Answered { retry_after } => (Evidence::CanaryAnswered, retry_after),
            CanaryOutcome::TimedOut => (Evidence::CanaryTimedOut, None),
            CanaryOutcome::Errored { retry_after } if had_errored => (Evidence::CanaryErrored, retry_after),
            // One sporadic error is no reason to displace a model that is thinking.
            CanaryOutcome::Errored { retry_after } => {
                let delay = retry_after.unwrap_or_default().max(ERROR_RETRY_DELAY);
                if delay > MIN_TIMEOUT {
                    return self.block_canaries(delay, health, now);
                }
                (self.has_errored, self.next_send_at) = (true, Some(now + delay));
                return;
            }
            CanaryOutcome::Skipped => return self.block_canaries(SKIPPED_PERIOD, health, now),
        };
        let sequence = health.next_sequence();
        let record = health.get_model_mut(&self.candidate, now);
        record.liveness.canary_blocked_until = retry_after.map(|wait| now + wait.min(MAX_HINT));
        if evidence.is_outage() && record.liveness.has_completed_call_since(started_at) {
            record.liveness.record_partial_outage(now);
            evidence = Evidence::OtherCallCompleted;
        }
        record.liveness.last_canary = Some(CanaryResult { evidence, started_at, ended_at: now });
        let timeout_count = &mut record.liveness.canary_timeout_count;
        *timeout_count = if evidence == Evidence::CanaryTimedOut { *timeout_count + 1 } else { 0 };
        // A model list does not show that the server generates.
        if evidence.is_alive() && self.candidate.canary == Some(CanaryKind::Generation) {
            record.last_content = sequence;
        }
        // A provider that fails promptly costs a real probe little, and may fail only canaries.
        if record.liveness.canary_timeout_count.is_multiple_of(TIMEOUTS_PER_REAL_PROBE) {
            return health.cooldowns.waive_canary(&self.candidate.model);
        }
        let message = match self.trigger.take() {
            Some((silence, at)) => Silence { duration: silence.duration + (now - at), evidence, ..silence }.to_string(),
            None => format!("still silent; {evidence}"),
        };
        let failure = Failure::new(Reason::ProviderTimeout, message);
        health.start_canary_cooldown(&self.caller, &self.candidate, &call, &failure, now);
        self.next_send_at = self.find_cooldown_end(health, now).filter(|end| *end < self.expires_at);
    }

    fn prepare_canary(&mut self, health: &mut Health, now: Instant) -> Option<CanarySpec> {
        let kind = self.candidate.canary?;
        let is_usable = |key| {
            let keys = list_keys(&self.caller.partitions, &self.candidate, key);
            !keys.filter_map(|key| health.cooldowns.get(&key)).any(|entry| {
                entry.is_cooling(now) && (entry.cooldown.target.key.is_some() || entry.cooldown.rule == Rule::Hint)
            })
        };
        let key_index = self.candidate.keys.iter().position(|key| is_usable(*key));
        let (started_at, fixed_timeout) = (health.next_sequence(), health.fixed_silence_timeout);
        let record = health.get_model_mut(&self.candidate, now);
        let Some(key_index) = key_index.filter(|_| !record.liveness.is_canary_blocked(now)) else {
            self.block_canaries(ERROR_RETRY_DELAY + LEASE_MARGIN, health, now);
            return None;
        };
        let key = self.candidate.keys[key_index];
        let call = Call { started_at, key, key_index, is_forced: false, has_content: false, probed_rule: None };
        self.call = Some((call, now));
        let baseline = record.latency.get_baseline(now);
        let is_generation = kind == CanaryKind::Generation;
        let expected = baseline.or(record.latency.canary_duration).filter(|_| is_generation).unwrap_or_default();
        let timeout = fixed_timeout.unwrap_or((expected * 2).clamp(MIN_TIMEOUT, MAX_TIMEOUT));
        let max_duration = if is_generation && baseline.is_none() { MAX_TIMEOUT } else { timeout };
        Some(CanarySpec { kind, key_index, timeout, max_duration })
    }

    /// Without canaries, real requests probe the model.
    fn block_canaries(&self, duration: Duration, health: &mut Health, now: Instant) {
        let blocked_until = &mut health.get_model_mut(&self.candidate, now).liveness.canary_blocked_until;
        *blocked_until = (*blocked_until).max(Some(now + duration.min(MAX_HINT)));
        health.cooldowns.waive_canary(&self.candidate.model);
    }

    fn find_cooldown_end(&self, health: &Health, now: Instant) -> Option<Instant> {
        let entry = health.cooldowns.get(&get_model_key(&self.caller, &self.candidate)?)?;
        entry.is_awaiting_canary(now).then_some(entry.cooldown.until)
    }

    /// A reset, or a reload that changes the model's key or URL, revokes the lease.
    fn holds_lease(&self, health: &mut Health, now: Instant) -> bool {
        health.get_model_mut(&self.candidate, now).liveness.monitor.is_some_and(|lease| lease.holder == self.id)
    }
}
