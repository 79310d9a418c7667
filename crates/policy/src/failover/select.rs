//! Selects the next attempt.

use std::time::{Duration, Instant};

use super::attempt::{AttemptSpec, RunningAttempt};
use super::overdue::CANARY_POLL_INTERVAL;
use super::{CandidateStage, FailoverState, Step, Wait};
use crate::rules::MAX_HINT;
use crate::{Health, OverdueThreshold, Rule};

const MAX_CONCURRENT_ATTEMPTS: usize = 2;
pub(super) const MAX_HINT_WAIT: Duration = Duration::from_secs(10);
/// A request that finds a silent model untested for this long waits for its canary, for [`MAX_CANARY_WAIT`] at most.
const STALE_CANARY_AGE: Duration = Duration::from_secs(30);
const MAX_CANARY_WAIT: Duration = Duration::from_secs(3);

/// An attempt on a model that ordinary requests avoid.
struct LastResort {
    candidate_index: usize,
    key_index: usize,
    free_at: Instant,
    is_hinted: bool,
}

impl FailoverState {
    pub(super) fn select_attempt(&mut self, health: &mut Health, now: Instant, rng: &mut fastrand::Rng) -> Step {
        if let Some(terminal) = self.terminal_attempt {
            // A fallback's refusal does not overrule a preferred model that is still thinking.
            if self.running.iter().any(|it| self.plan.is_preferred(it.spec.candidate_index, terminal.candidate_index)) {
                return Step::Pending;
            }
            self.end_all(health, now);
            return Step::Exhausted(self.get_failure_outcome(health, now));
        }
        if self.running.iter().any(|attempt| !attempt.is_racing || attempt.call.has_content) {
            return Step::Pending;
        }
        if self.running.len() == MAX_CONCURRENT_ATTEMPTS {
            return self.evict_attempt(health, now);
        }
        let step = (0..self.plan.candidate_order.len()).find_map(|position| {
            let candidate_index = self.plan.candidate_order[position];
            self.try_candidate(candidate_index, health, now, rng)
        });
        match step.or_else(|| self.try_last_resort(health, now)) {
            Some(step) => step,
            None if self.running.is_empty() => Step::Exhausted(self.get_failure_outcome(health, now)),
            None => Step::Pending,
        }
    }

    /// Makes room for a third model. A hedge goes first, then an attempt on a dead model. Otherwise the older attempt
    /// stays: it is the preferred model, and the nearer to an answer if both are only thinking.
    fn evict_attempt(&mut self, health: &Health, now: Instant) -> Step {
        let get_rank = |attempt: &&RunningAttempt| (attempt.spec.is_hedge, attempt.get_outage(now).is_some());
        let Some(victim) = self.running.iter().max_by_key(get_rank) else { return Step::Pending };
        let may_be_thinking = get_rank(&victim) == (false, false);
        // Only an attempt that may be thinking is worth more than a last resort.
        let is_worth_it = |index: usize| {
            let is_ready =
                || health.find_free_key(&self.caller, &self.chain.candidates[index], |_| true, now).is_some();
            self.is_untried(index) && (!may_be_thinking || is_ready())
        };
        if !self.plan.iter().any(is_worth_it) {
            return Step::Pending;
        }
        self.candidates[victim.spec.candidate_index].was_evicted = !victim.spec.is_hedge;
        victim.to_eviction_step(now)
    }

    fn try_candidate(
        &mut self,
        index: usize,
        health: &mut Health,
        now: Instant,
        rng: &mut fastrand::Rng,
    ) -> Option<Step> {
        let stage = self.candidates[index].stage;
        if matches!(stage, CandidateStage::Running | CandidateStage::Tried) || self.is_too_small(index) {
            return None;
        }
        let (candidate, state) = (&self.chain.candidates[index], &mut self.candidates[index]);
        let find_key =
            |at| health.find_free_key(&self.caller, candidate, |key| !state.rejected_keys.contains(&key), at);
        let key_index = match stage {
            CandidateStage::Repeat { key_index } => Some(key_index),
            CandidateStage::Untried if self.plan.bypass_cooldown && self.plan.is_first_choice(index) => {
                find_key(now).or_else(|| Some(health.find_earliest_key(&self.caller.partitions, candidate, now).0))
            }
            CandidateStage::Delayed { delay, until, is_hint } => {
                let until = until.unwrap_or_else(|| now + add_jitter(delay, rng));
                let key_index = find_key(if is_hint { until.max(now) } else { now });
                if key_index.is_some() && now < until {
                    state.stage = CandidateStage::Delayed { delay, until: Some(until), is_hint };
                    let retry = Wait::Retry { retry: state.retry_count, max_retries: self.chain.retry_delays.len() };
                    self.select_at = Some(until);
                    return Some(Step::Wait {
                        candidate_index: index,
                        until,
                        wait: if is_hint { Wait::Hint } else { retry },
                    });
                }
                key_index
            }
            _ => find_key(now),
        };
        match key_index {
            Some(key_index) => Some(Step::Start(self.start_attempt(index, key_index, false, health, now))),
            None if stage == CandidateStage::Untried => self.request_recovery_canary(index, health, now),
            None => {
                self.candidates[index].stage = CandidateStage::Tried;
                None
            }
        }
    }

    /// After silence, a canary decides when a real request may probe. Steady traffic never waits for it. A request that
    /// follows a pause waits briefly, so that it does not miss a model that recovered long ago.
    fn request_recovery_canary(&mut self, index: usize, health: &mut Health, now: Instant) -> Option<Step> {
        let candidate = &self.chain.candidates[index];
        let (_, blocker) = health.find_earliest_key(&self.caller.partitions, candidate, now);
        let expired_at =
            blocker.filter(|entry| entry.is_awaiting_canary(now) && !entry.is_cooling(now))?.cooldown.until;
        if !self.plan.iter().any(|other| other != index && self.is_untried(other)) {
            return None;
        }
        if let Some(monitor) = health.start_monitor(&self.caller, (index, candidate), None, now) {
            if now >= expired_at + STALE_CANARY_AGE {
                self.canary_wait_until.get_or_insert(now + MAX_CANARY_WAIT);
            }
            self.select_at = Some(now);
            return Some(Step::StartCanary(monitor));
        }
        let until = self.canary_wait_until.filter(|until| now < *until)?;
        self.select_at = Some(until.min(now + CANARY_POLL_INTERVAL));
        Some(Step::Pending)
    }

    /// Cooldowns only reorder: before the request fails, each model that it skipped gets one attempt. After those, so
    /// does each model that was evicted, or whose hint ends within [`MAX_HINT_WAIT`].
    fn try_last_resort(&mut self, health: &mut Health, now: Instant) -> Option<Step> {
        if self.caller.is_read_only {
            return None;
        }
        if let Some(until) = self.awaited_hint.take() {
            // The remainder of an interrupted wait is charged again below.
            self.hint_wait_total -= until.saturating_duration_since(now).min(self.hint_wait_total);
        }
        let wait_limit = now + MAX_HINT_WAIT.saturating_sub(self.hint_wait_total);
        let find_key =
            |index: usize| health.find_earliest_key(&self.caller.partitions, &self.chain.candidates[index], now);
        let skipped = self.plan.iter().filter(|&index| self.is_untried(index)).filter_map(|candidate_index| {
            let (key_index, blocker) = find_key(candidate_index);
            let cooldown = &blocker?.cooldown;
            Some(LastResort {
                candidate_index,
                key_index,
                free_at: cooldown.until,
                is_hinted: cooldown.rule == Rule::Hint,
            })
        });
        let unfinished = self.plan.iter().filter(|&index| !self.is_too_small(index)).filter_map(|candidate_index| {
            let state = &self.candidates[candidate_index];
            let evicted = state.was_evicted.then(|| (now, find_key(candidate_index).0));
            let (free_at, key_index) = evicted.or(state.hint).filter(|(free_at, _)| *free_at <= wait_limit)?;
            let is_eligible = state.stage == CandidateStage::Tried && !state.has_had_last_resort;
            is_eligible.then_some(LastResort { candidate_index, key_index, free_at, is_hinted: true })
        });
        let LastResort { candidate_index, key_index, free_at, is_hinted } =
            skipped.min_by_key(|it| it.free_at).or_else(|| unfinished.min_by_key(|it| it.free_at))?;
        if is_hinted && now < free_at && free_at <= wait_limit {
            self.hint_wait_total += free_at - now;
            (self.awaited_hint, self.select_at) = (Some(free_at), Some(free_at));
            return Some(Step::Wait { candidate_index, until: free_at, wait: Wait::Hint });
        }
        self.candidates[candidate_index].has_had_last_resort = true;
        Some(Step::Start(self.start_attempt(candidate_index, key_index, false, health, now)))
    }

    pub(super) fn start_attempt(
        &mut self,
        candidate_index: usize,
        key_index: usize,
        is_hedge: bool,
        health: &mut Health,
        now: Instant,
    ) -> AttemptSpec {
        let (candidate, state) = (&self.chain.candidates[candidate_index], &mut self.candidates[candidate_index]);
        if state.stage == CandidateStage::Untried {
            health.count_request(candidate, now);
        }
        let is_retry = matches!(state.stage, CandidateStage::Delayed { is_hint: false, .. });
        let spec = AttemptSpec {
            attempt_index: self.attempt_count,
            candidate_index,
            key_index,
            retry: if is_retry { state.retry_count } else { 0 },
            max_retries: self.chain.retry_delays.len(),
            is_hedge,
        };
        state.stage = CandidateStage::Running;
        self.attempt_count += 1;
        let call = health.start_call(&self.caller, candidate, key_index, now);
        let mut timeouts = candidate.timeouts;
        timeouts.overdue = health.fixed_silence_timeout.map_or(timeouts.overdue, OverdueThreshold::Fixed);
        self.running.push(RunningAttempt {
            total_deadline: *state.first_attempt_at.get_or_insert(now) + candidate.timeouts.total,
            hedge_delay: health.get_hedge_delay(&self.caller),
            ..RunningAttempt::new(spec, call, timeouts, self.shape.is_streamed, now)
        });
        spec
    }

    pub(super) fn has_untried_candidate(&self) -> bool {
        self.plan.iter().any(|index| self.is_untried(index))
    }

    fn is_untried(&self, index: usize) -> bool {
        self.candidates[index].stage == CandidateStage::Untried && !self.is_too_small(index)
    }

    /// The first choice is exempt, since only its own overflow may make a client compact.
    fn is_too_small(&self, index: usize) -> bool {
        !self.plan.is_first_choice(index)
            && self.chain.candidates[index].context_window.is_some_and(|window| window < self.overflowed_window)
    }
}

/// Adds up to a quarter and never subtracts, so that a hint is respected and retries do not all fire together.
fn add_jitter(delay: Duration, rng: &mut fastrand::Rng) -> Duration {
    let delay = delay.min(MAX_HINT);
    delay + delay.mul_f64(rng.f64() / 4.0)
}
