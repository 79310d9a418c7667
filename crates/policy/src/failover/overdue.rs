//! Tells a dead model from a slow one: gathers evidence about an overdue attempt, and acts on it.

use std::time::{Duration, Instant};

use protocol::{Failure, Reason};

use super::attempt::{AttemptSpec, OverdueState, RunningAttempt};
use super::{FailoverState, Step};
use crate::health::{Liveness, TIMEOUT_STREAK_LIMIT};
use crate::{CanaryKind, CanaryMonitor, Evidence, Health, OverdueThreshold, Rule, Silence};

/// How often an overdue attempt reads the shared evidence while a canary runs, and otherwise.
pub(super) const CANARY_POLL_INTERVAL: Duration = Duration::from_millis(100);
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// Evidence stays valid for as long as the silence has lasted, within these bounds.
const MIN_EVIDENCE_LIFETIME: Duration = Duration::from_secs(15);
const MAX_EVIDENCE_LIFETIME: Duration = Duration::from_mins(1);
const HUNG_HEDGE_EVIDENCE_LIFETIME: Duration = Duration::from_secs(4);
/// A caller that gives up sooner than this is no evidence.
const MIN_ABANDONED_WAIT: Duration = Duration::from_secs(5);

/// The facts about an overdue attempt that evidence is weighed against.
struct Observation {
    duration: Duration,
    /// A failed canary, possibly on another replica, has cooled the model during this silence.
    has_failed_canary: bool,
    /// It has no response headers, and comparable requests are not known to take this long.
    may_be_hung: bool,
    is_hedge_overdue: bool,
    /// A reload has replaced its key or URL, so the shared evidence is about another endpoint.
    is_outdated: bool,
}

impl OverdueState {
    fn new(silent_since: Instant) -> Self {
        Self {
            check_at: silent_since,
            evidence_since: silent_since,
            verify_at: silent_since,
            silence: None,
            outage: None,
            suspends_idle_timeout: false,
        }
    }

    fn accept_evidence(&mut self, evidence: Evidence, observation: &Observation, may_be_reasoning: bool, now: Instant) {
        if evidence == Evidence::CanaryPending {
            self.check_at = now + CANARY_POLL_INTERVAL;
            return;
        }
        self.outage = Some(evidence).filter(|evidence| evidence.is_outage()).or(self.outage);
        self.suspends_idle_timeout = evidence.is_alive() && may_be_reasoning;
        if evidence != Evidence::Unavailable {
            let lifetime = match observation.duration {
                duration if observation.is_hedge_overdue && duration < MAX_EVIDENCE_LIFETIME => {
                    HUNG_HEDGE_EVIDENCE_LIFETIME
                }
                duration => duration.clamp(MIN_EVIDENCE_LIFETIME, MAX_EVIDENCE_LIFETIME),
            };
            (self.evidence_since, self.verify_at) = (now, now + lifetime);
        }
    }
}

impl FailoverState {
    pub(super) fn check_overdue(&mut self, health: &mut Health, now: Instant) -> Option<Step> {
        (0..self.running.len()).find_map(|position| {
            self.running[position].get_overdue_check_time().filter(|check_at| *check_at <= now)?;
            self.supervise_attempt(position, health, now)
        })
    }

    /// Updates the evidence about one attempt. A change is announced first, and acted on in the next step.
    fn supervise_attempt(&mut self, position: usize, health: &mut Health, now: Instant) -> Option<Step> {
        let attempt = &self.running[position];
        let AttemptSpec { attempt_index, candidate_index, .. } = attempt.spec;
        let candidate = &self.chain.candidates[candidate_index];
        let (mut silence, threshold) = self.measure_silence(attempt, health, now);
        let mut overdue = attempt.overdue.unwrap_or_else(|| OverdueState::new(attempt.last_content_at));
        let (previous_evidence, overdue_at) = (attempt.get_evidence(), attempt.last_content_at + threshold);
        let has_failed_canary = health.has_failed_canary_since(&self.caller, candidate, overdue.evidence_since);
        let is_early = now < overdue_at && previous_evidence.is_none() && !has_failed_canary;
        overdue.check_at = if is_early { overdue_at.min(now + POLL_INTERVAL) } else { now + POLL_INTERVAL };
        // A hedge shares the supervision of the attempt that it duplicates.
        let original = self.running[..position].iter().find(|other| other.spec.candidate_index == candidate_index);
        if is_early || original.is_some() {
            overdue.suspends_idle_timeout =
                original.and_then(|it| it.overdue).is_some_and(|it| it.suspends_idle_timeout);
            self.running[position].overdue = Some(overdue);
            return None;
        }

        let is_outdated = health.is_retired(attempt.call.key);
        let record = health.get_model_mut(candidate, now);
        let observation = Observation {
            is_outdated,
            duration: silence.duration,
            has_failed_canary,
            may_be_hung: attempt.headers_at.is_none()
                && candidate.canary != Some(CanaryKind::ModelList)
                && !record.latency.is_known_slow(self.shape, silence.duration, now),
            is_hedge_overdue: self.running[position + 1..].iter().any(|hedge| {
                hedge.spec.is_hedge && hedge.headers_at.is_none() && now >= hedge.last_content_at + threshold
            }),
        };
        let new_evidence = self.find_new_evidence(attempt, &overdue, &observation, &record.liveness, now);
        if let Some(evidence) = new_evidence {
            let may_be_reasoning = !silence.is_mid_answer || attempt.is_reasoning || record.has_reasoned;
            overdue.accept_evidence(evidence, &observation, may_be_reasoning, now);
        }
        silence.evidence = new_evidence.or(previous_evidence).unwrap_or(Evidence::Unavailable);
        record.liveness.record_silence(silence, now);
        if new_evidence == Some(Evidence::CanaryTimedOut) {
            // The monitor has cooled the model only for the partition of the request that started it.
            let failure = Failure::new(Reason::ProviderTimeout, silence.to_string());
            health.start_canary_cooldown(&self.caller, candidate, &attempt.call, &failure, now);
        }
        let has_changed = previous_evidence != Some(silence.evidence);
        let check_at = if has_changed { now } else { overdue.check_at };
        self.running[position].overdue = Some(OverdueState { silence: Some(silence), check_at, ..overdue });
        if has_changed {
            return Some(Step::Overdue { attempt_index, silence });
        }
        self.act_on_evidence(position, silence, observation.may_be_hung, health, now)
    }

    /// Returns `None` while the current evidence stands.
    fn find_new_evidence(
        &self,
        attempt: &RunningAttempt,
        overdue: &OverdueState,
        observation: &Observation,
        liveness: &Liveness,
        now: Instant,
    ) -> Option<Evidence> {
        let &Observation { duration, has_failed_canary, may_be_hung, is_hedge_overdue, is_outdated } = observation;
        let current = attempt.get_evidence();
        let has_canary = self.chain.candidates[attempt.spec.candidate_index].canary.is_some();
        let can_send_canary = has_canary && !liveness.is_canary_blocked(now);
        // When a hedge hangs too, only canaries can show whether new calls sometimes hang.
        let needs_canary = is_hedge_overdue && can_send_canary && duration < MAX_EVIDENCE_LIFETIME;
        let is_probing_silence = matches!(attempt.call.probed_rule, Some(Rule::NoHeaders | Rule::CanaryFailed));
        if is_outdated {
            return Some(if may_be_hung && is_hedge_overdue { Evidence::NoHeaders } else { Evidence::Unavailable });
        }
        Some(match liveness.get_canary_evidence(overdue.evidence_since) {
            // Another model has its chance first.
            _ if current.is_some_and(Evidence::is_outage) && self.running.iter().any(|it| !it.is_racing) => {
                return None;
            }
            // A provider that fails new calls may still finish those that it has begun.
            Some(Evidence::CanaryErrored) if attempt.headers_at.is_some() => Evidence::CanaryInconclusive,
            Some(evidence) if evidence.is_outage() => evidence,
            None if has_failed_canary => Evidence::CanaryTimedOut,
            _ if may_be_hung && !attempt.is_racing && liveness.has_partial_outage(now) => Evidence::PartialOutage,
            _ if now < overdue.verify_at => return None,
            Some(evidence) => evidence,
            None if !needs_canary && liveness.has_completed_call_since(overdue.evidence_since) => {
                Evidence::OtherCallCompleted
            }
            None if can_send_canary => Evidence::CanaryPending,
            // The provider rate-limited the last canary, and its stated wait has not ended.
            None if current == Some(Evidence::CanaryAnswered) => return None,
            None if may_be_hung && self.shape.is_streamed && (is_hedge_overdue || is_probing_silence) => {
                Evidence::NoHeaders
            }
            None => Evidence::Unavailable,
        })
    }

    fn act_on_evidence(
        &mut self,
        position: usize,
        silence: Silence,
        may_be_hung: bool,
        health: &mut Health,
        now: Instant,
    ) -> Option<Step> {
        let RunningAttempt { spec, call, .. } = self.running[position];
        let candidate = &self.chain.candidates[spec.candidate_index];
        match silence.evidence {
            Evidence::CanaryPending => health
                .start_monitor(&self.caller, (spec.candidate_index, candidate), Some(silence), now)
                .map(Step::StartCanary),
            // With nowhere else to go, the best chance of a whole answer is that this one resumes.
            evidence if evidence.is_outage() && silence.is_mid_answer => {
                self.has_untried_candidate().then(|| Step::Abort {
                    attempt_index: spec.attempt_index,
                    failure: Failure::new(Reason::ProviderTimeout, silence.to_string()),
                })
            }
            evidence if evidence.is_outage() => {
                // Repeated at each check, since another model's cooldown may have ended.
                self.start_race(spec.candidate_index, now);
                None
            }
            evidence => {
                if evidence.is_alive() {
                    // A slow probe must not keep other requests off a model that is alive.
                    health.release_probe(&self.caller, candidate, &call);
                }
                let is_dead = |attempt: &RunningAttempt| attempt.get_outage(now).is_some();
                if evidence.is_alive()
                    && self.running.iter().all(is_dead)
                    && !self.candidates[spec.candidate_index].has_hedged
                {
                    // The model has recovered, but a call that hung during the outage will not.
                    return match self.running.iter().find(|other| other.spec != spec) {
                        Some(other) => Some(other.to_eviction_step(now)),
                        None => self.start_hedge(position, health, now),
                    };
                }
                // An unstreamed response has no headers before its end, so without evidence it is only slow.
                let is_suspect = may_be_hung && (evidence.is_alive() || self.shape.is_streamed);
                if is_suspect { self.start_hedge(position, health, now) } else { None }
            }
        }
    }

    /// Duplicates the only running attempt on the same model, once per request.
    fn start_hedge(&mut self, position: usize, health: &mut Health, now: Instant) -> Option<Step> {
        let AttemptSpec { candidate_index, key_index, .. } = self.running[position].spec;
        let candidate = &self.chain.candidates[candidate_index];
        let (_, blocker) = health.find_earliest_key(&self.caller.partitions, candidate, now);
        if self.running.len() > 1
            || self.candidates[candidate_index].has_hedged
            || blocker.is_some_and(|entry| entry.is_cooling(now))
            || !health.get_model_mut(candidate, now).liveness.acquire_hedge(now)
        {
            return None;
        }
        self.candidates[candidate_index].has_hedged = true;
        let key_index = health.find_free_key(&self.caller, candidate, |_| true, now).unwrap_or(key_index);
        Some(Step::Start(self.start_attempt(candidate_index, key_index, true, health, now)))
    }

    /// Returns the attempt's silence so far, and the duration at which it is overdue.
    fn measure_silence(&self, attempt: &RunningAttempt, health: &mut Health, now: Instant) -> (Silence, Duration) {
        let (is_streamed, is_mid_answer) = (self.shape.is_streamed, attempt.call.has_content);
        let latency = &health.get_model_mut(&self.chain.candidates[attempt.spec.candidate_index], now).latency;
        let samples = latency.get_samples(is_streamed, is_mid_answer);
        let silence = Silence {
            is_mid_answer,
            is_streamed,
            duration: now.saturating_duration_since(attempt.last_content_at),
            usual_duration: samples.get_percentile(50),
            evidence: Evidence::Unavailable,
        };
        match attempt.timeouts.overdue {
            OverdueThreshold::Fixed(threshold) => (silence, threshold),
            OverdueThreshold::Adaptive | OverdueThreshold::Never => (silence, samples.get_overdue_threshold()),
        }
    }

    /// A caller that gives up after an unusual wait prompts a canary, even if its deadline is below the overdue
    /// threshold. Where none may be sent, the attempt counts as a timeout if it was overdue and had no headers.
    pub(super) fn record_abandonment(&mut self, health: &mut Health, now: Instant) -> Option<Box<CanaryMonitor>> {
        let attempt = self.running.first().filter(|attempt| attempt.get_overdue_check_time().is_some())?;
        let (candidate_index, call) = (attempt.spec.candidate_index, attempt.call);
        let candidate = &self.chain.candidates[candidate_index];
        let (silence, threshold) = self.measure_silence(attempt, health, now);
        let liveness = &health.get_model_mut(candidate, now).liveness;
        let unusual_wait = (silence.usual_duration.unwrap_or_default() * 2).max(MIN_ABANDONED_WAIT).min(threshold);
        if silence.duration < unusual_wait
            || liveness.has_completed_call_since(attempt.last_content_at)
            || liveness.get_canary_evidence(attempt.last_content_at).is_some()
        {
            return None;
        }
        if candidate.canary.is_some() && !liveness.is_canary_blocked(now) {
            return health.start_monitor(&self.caller, (candidate_index, candidate), Some(silence), now);
        }
        if attempt.headers_at.is_none() && silence.duration >= threshold {
            let failure = Failure::new(Reason::ClientIdleTimeout, format!("the caller gave up: {silence}"));
            if health.extend_streak(&self.caller, candidate, &call, &failure, now) >= TIMEOUT_STREAK_LIMIT {
                health.record_error(&self.caller, candidate, &failure, now);
                health.start_cooldown(&self.caller, candidate, &call, &failure, Rule::TimeoutsInARow, now);
            }
        }
        None
    }
}
