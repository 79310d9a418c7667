//! Handles the result of each attempt. A report on an attempt that has already ended is ignored.

use std::time::{Duration, Instant};

use protocol::{Failure, FailureDetail, Reason, Usage};

use super::attempt::{AttemptSpec, RunningAttempt};
use super::select::MAX_HINT_WAIT;
use super::{CandidateStage, FailoverState, LastFailure, UnconfirmedFailure};
use crate::health::{FAILURE_STREAK_LIMIT, MIN_OVERDUE, TIMEOUT_STREAK_LIMIT};
use crate::rules::{self, FaultDomain};
use crate::{CanaryMonitor, Evidence, Health, Rule};

/// A slower failure has cost the caller too much to risk again.
const MAX_RETRIED_DURATION: Duration = Duration::from_secs(5);
/// An answer is recovered only twice, so the last recovery goes to a model that has not just cut it.
const MAX_CUTS_BEFORE_NEXT_MODEL: usize = 2;
/// Blameless repeats for each model, so that a provider cannot keep a request in a loop.
const MAX_REPEATS: u8 = 3;
/// Repeats with a repair for each model. A server reports one rejected field at a time.
const MAX_REPAIRS: u8 = 6;
/// A caller that gives up after this long, less [`CALLER_TIMER_SKEW`], gets a hedge delay of at most this.
const MAX_HEDGE_DELAY: Duration = Duration::from_mins(1);
/// A caller's timer starts before ours.
const CALLER_TIMER_SKEW: Duration = Duration::from_secs(1);
/// What the next model needs to produce content before the caller gives up again.
const HEDGE_LEAD_TIME: Duration = Duration::from_secs(5);

impl FailoverState {
    /// Reports the attempt's first content, with which it wins. Returns the loser, if any, for the driver to cancel.
    pub fn commit_attempt(
        &mut self,
        attempt_index: usize,
        health: &mut Health,
        now: Instant,
    ) -> Option<(usize, Failure)> {
        let position =
            self.running.iter().position(|it| it.spec.attempt_index == attempt_index && !it.call.has_content)?;
        if self.running.iter().all(|attempt| !attempt.is_racing) {
            health.set_hedge_delay(&self.caller, None, now);
        }
        let winner = &mut self.running[position];
        let (spec, time_to_content) = (winner.spec, now.saturating_duration_since(winner.started_at));
        (winner.call.has_content, winner.last_content_at, winner.overdue) = (true, now, None);
        if !self.caller.is_read_only {
            let candidate = &self.chain.candidates[spec.candidate_index];
            let time_to_headers = winner.headers_at.get_or_insert(now).saturating_duration_since(winner.started_at);
            health.get_model_mut(candidate, now).latency.record_first_content(
                self.shape,
                time_to_headers,
                time_to_content,
                now,
            );
            health.record_first_content(&self.caller, candidate, &winner.call, now);
        }
        self.commit_count += 1;
        self.select_at = None;
        let loser = (self.running.len() > 1).then(|| self.running.remove(1 - position));
        let loser =
            loser.map(|loser| (loser.spec.attempt_index, self.end_loser(&loser, spec, time_to_content, health, now)));
        for unconfirmed in std::mem::take(&mut self.unconfirmed_failures) {
            if unconfirmed.candidate_index != spec.candidate_index {
                self.confirm_failure(&unconfirmed, health, now);
            }
        }
        loser
    }

    /// Reports the end of the committed attempt's answer.
    pub fn record_success(&mut self, attempt_index: usize, usage: &Usage, health: &mut Health, now: Instant) {
        let Some(attempt) = self.take_running(attempt_index) else { return };
        let candidate = &self.chain.candidates[attempt.spec.candidate_index];
        if !self.caller.is_read_only {
            health.record_success(&self.caller, candidate, &attempt.call, now);
            let record = health.get_model_mut(candidate, now);
            record.liveness.record_completed_call(attempt.started_at);
            record.has_reasoned |= usage.reasoning > 0;
            if self.shape.is_streamed {
                record.latency.record_chunk_gap(attempt.longest_gap);
            }
        }
        health.end_call(&self.caller, candidate, &attempt.call, now);
    }

    /// `failure.message` becomes the model's last error, so it must have been redacted.
    pub fn record_failure(&mut self, attempt_index: usize, failure: &Failure, health: &mut Health, now: Instant) {
        let Some(attempt) = self.take_running(attempt_index) else { return };
        let spec = attempt.spec;
        self.select_at = Some(now);
        if self.is_running(spec.candidate_index) {
            // The other one of an attempt and its hedge decides. Only a stated wait is worth keeping.
            if rules::get_cooldown_hint(failure).is_some() {
                let candidate = &self.chain.candidates[spec.candidate_index];
                health.start_cooldown(&self.caller, candidate, &attempt.call, failure, Rule::Hint, now);
            }
            return self.end_attempt(&attempt, CandidateStage::Running, health, now);
        }
        self.store_failure(spec, failure, false, now);
        let stage = match failure.detail {
            Some(FailureDetail::JoinUnverified) => self.schedule_repeat(spec),
            Some(FailureDetail::Repairable) if self.candidates[spec.candidate_index].repair_count < MAX_REPAIRS => {
                self.candidates[spec.candidate_index].repair_count += 1;
                CandidateStage::Repeat { key_index: spec.key_index }
            }
            _ => self.attribute_failure(&attempt, failure, health, now),
        };
        self.end_attempt(&attempt, stage, health, now);
    }

    /// Reports that no call was made, because the model cannot take the request or is over budget.
    pub fn record_skip(&mut self, attempt_index: usize, failure: &Failure, health: &mut Health, now: Instant) {
        let Some(attempt) = self.take_running(attempt_index) else { return };
        self.select_at = Some(now);
        let is_running = self.is_running(attempt.spec.candidate_index);
        if !is_running {
            self.store_failure(attempt.spec, failure, true, now);
        }
        self.end_attempt(
            &attempt,
            if is_running { CandidateStage::Running } else { CandidateStage::Tried },
            health,
            now,
        );
    }

    /// Reports that the caller left. Returns a monitor to drive if that makes a model suspect.
    #[must_use]
    pub fn record_cancellation(&mut self, health: &mut Health, now: Instant) -> Option<Box<CanaryMonitor>> {
        let wait = now.saturating_duration_since(self.started_at);
        if self.commit_count == 0 && !self.running.is_empty() && wait + CALLER_TIMER_SKEW >= MAX_HEDGE_DELAY {
            health.set_hedge_delay(&self.caller, Some(MAX_HEDGE_DELAY.min(wait - HEDGE_LEAD_TIME)), now);
        }
        let monitor = self.record_abandonment(health, now);
        self.end_all(health, now);
        monitor
    }

    /// Ends every running attempt, and attributes no failure.
    pub fn end_all(&mut self, health: &mut Health, now: Instant) {
        while let Some(attempt) = self.running.pop() {
            self.end_attempt(&attempt, CandidateStage::Tried, health, now);
        }
    }

    /// Ends the attempt that had no content when `winner` did, and returns its failure.
    fn end_loser(
        &mut self,
        loser: &RunningAttempt,
        winner: AttemptSpec,
        winner_latency: Duration,
        health: &mut Health,
        now: Instant,
    ) -> Failure {
        let candidate = &self.chain.candidates[loser.spec.candidate_index];
        let winner_name = &self.chain.candidates[winner.candidate_index].model;
        let cancelled = Failure::new(Reason::Cancelled, format!("no content yet when {winner_name} answered"));
        let silence = loser.get_silence(now);
        let (stage, failure) = if loser.spec.candidate_index == winner.candidate_index {
            let samples = health.get_model_mut(candidate, now).latency.get_samples(self.shape.is_streamed, false);
            // A hedge that was slow too, or that overtook a response in progress, only shows that thinking times vary.
            let is_prompt = winner_latency < samples.get_overdue_threshold().min(MIN_OVERDUE * 2);
            match silence.filter(|_| winner.is_hedge && loser.headers_at.is_none() && is_prompt) {
                Some(silence) => {
                    health.get_model_mut(candidate, now).liveness.record_partial_outage(now);
                    let message = crate::Silence { evidence: Evidence::PartialOutage, ..silence }.to_string();
                    (CandidateStage::Running, Failure::new(Reason::ProviderTimeout, message))
                }
                None => (CandidateStage::Running, cancelled),
            }
        } else if !loser.is_racing {
            // It never had its chance, which it may need if the winner is cut.
            (CandidateStage::Untried, cancelled)
        } else if let Some(silence) = loser.get_outage(now) {
            let failure = Failure::new(Reason::ProviderTimeout, silence.to_string());
            health.record_error(&self.caller, candidate, &failure, now);
            if silence.evidence == Evidence::NoHeaders {
                health.start_cooldown(&self.caller, candidate, &loser.call, &failure, Rule::NoHeaders, now);
            }
            (CandidateStage::Tried, failure)
        } else {
            let failure = Failure { reason: Reason::ClientIdleTimeout, ..cancelled };
            // A conversation's hedge delay is no fault of the model's.
            if loser.hedge_delay.is_none() {
                self.handle_local_timeout(loser, &failure, health, now);
            }
            (CandidateStage::Tried, failure)
        };
        self.end_attempt(loser, stage, health, now);
        failure
    }

    /// Starts the cooldown that the failure justifies, and returns the candidate's next stage.
    fn attribute_failure(
        &mut self,
        attempt: &RunningAttempt,
        failure: &Failure,
        health: &mut Health,
        now: Instant,
    ) -> CandidateStage {
        match rules::get_fault_domain(failure.reason) {
            FaultDomain::Model | FaultDomain::ModelOrRequest => {
                return self.handle_model_failure(attempt, failure, health, now);
            }
            FaultDomain::Key => return self.handle_key_failure(attempt, failure, health, now),
            // `totalSeconds` also ends an answer that is only long.
            FaultDomain::LocalTimeout if now >= attempt.total_deadline && attempt.call.has_content => {}
            FaultDomain::LocalTimeout => self.handle_local_timeout(attempt, failure, health, now),
            FaultDomain::None => {
                let is_terminal = matches!(failure.reason, Reason::ContentFilter | Reason::Cancelled);
                if is_terminal && !self.chain.fallback_on.contains(&failure.reason) {
                    self.terminal_attempt = Some(attempt.spec);
                }
            }
        }
        CandidateStage::Tried
    }

    fn handle_model_failure(
        &mut self,
        attempt: &RunningAttempt,
        failure: &Failure,
        health: &mut Health,
        now: Instant,
    ) -> CandidateStage {
        let (candidate_index, call) = (attempt.spec.candidate_index, &attempt.call);
        let must_move_on =
            call.has_content && self.commit_count >= MAX_CUTS_BEFORE_NEXT_MODEL && self.has_untried_candidate();
        let (caller, candidate) = (&self.caller, &self.chain.candidates[candidate_index]);
        let state = &mut self.candidates[candidate_index];
        health.record_error(caller, candidate, failure, now);
        let streak_length = health.extend_streak(caller, candidate, call, failure, now);
        let is_ambiguous = rules::get_fault_domain(failure.reason) == FaultDomain::ModelOrRequest;
        let rule = if rules::get_cooldown_hint(failure).is_some() {
            Rule::Hint
        } else if health.is_failed_probe(caller, candidate, call, failure) {
            Rule::ProbeFailed
        } else if streak_length >= FAILURE_STREAK_LIMIT {
            Rule::FailuresInARow
        } else {
            if is_ambiguous {
                self.unconfirmed_failures.retain(|unconfirmed| unconfirmed.candidate_index != candidate_index);
                let failure = failure.clone();
                self.unconfirmed_failures.push(UnconfirmedFailure {
                    candidate_index,
                    call: *call,
                    failure,
                    streak_length,
                });
            }
            if let Some(delay) = self.chain.retry_delays.get(state.retry_count)
                && !must_move_on
                && !state.has_had_last_resort
                && is_retryable(attempt, failure, now)
                && health.acquire_retry(candidate, now)
            {
                state.retry_count += 1;
                let delay = failure.retry_after.unwrap_or_default().max(*delay);
                return CandidateStage::Delayed { delay, until: None, is_hint: false };
            }
            if is_ambiguous {
                return CandidateStage::Tried;
            }
            Rule::RetriesSpent
        };
        health.start_cooldown(caller, candidate, call, failure, rule, now);
        CandidateStage::Tried
    }

    fn handle_key_failure(
        &mut self,
        attempt: &RunningAttempt,
        failure: &Failure,
        health: &mut Health,
        now: Instant,
    ) -> CandidateStage {
        let (spec, call) = (attempt.spec, &attempt.call);
        let (caller, candidate) = (&self.caller, &self.chain.candidates[spec.candidate_index]);
        let state = &mut self.candidates[spec.candidate_index];
        health.record_error(caller, candidate, failure, now);
        let rule =
            if health.is_failed_probe(caller, candidate, call, failure) { Rule::ProbeFailed } else { Rule::KeyRefused };
        health.start_cooldown(caller, candidate, call, failure, rule, now);
        if state.has_had_last_resort {
            return CandidateStage::Tried;
        }
        state.rejected_keys.push(spec.key_index);
        if health.find_free_key(caller, candidate, |key| !state.rejected_keys.contains(&key), now).is_some() {
            return CandidateStage::NextKey;
        }
        if let Some(delay) = rules::get_cooldown_hint(failure).filter(|hint| *hint < rules::SHORT_HINT)
            && failure.reason == Reason::RateLimit
            && !state.has_waited_for_short_hint
            && self.hint_wait_total + delay <= MAX_HINT_WAIT
            && is_retryable(attempt, failure, now)
            && health.acquire_retry(candidate, now)
        {
            state.has_waited_for_short_hint = true;
            state.rejected_keys.pop();
            self.hint_wait_total += delay;
            return CandidateStage::Delayed { delay, until: None, is_hint: true };
        }
        CandidateStage::Tried
    }

    fn handle_local_timeout(&mut self, attempt: &RunningAttempt, failure: &Failure, health: &mut Health, now: Instant) {
        let (candidate_index, call) = (attempt.spec.candidate_index, attempt.call);
        let candidate = &self.chain.candidates[candidate_index];
        health.record_error(&self.caller, candidate, failure, now);
        if health.is_failed_probe(&self.caller, candidate, &call, failure) {
            health.start_cooldown(&self.caller, candidate, &call, failure, Rule::ProbeFailed, now);
        } else {
            self.unconfirmed_failures.retain(|unconfirmed| unconfirmed.candidate_index != candidate_index);
            let failure = failure.clone();
            self.unconfirmed_failures.push(UnconfirmedFailure { candidate_index, call, failure, streak_length: 0 });
        }
    }

    /// Another model has answered the request, so the request was not at fault.
    fn confirm_failure(&self, unconfirmed: &UnconfirmedFailure, health: &mut Health, now: Instant) {
        let UnconfirmedFailure { call, failure, .. } = unconfirmed;
        let (caller, candidate) = (&self.caller, &self.chain.candidates[unconfirmed.candidate_index]);
        let rule = match failure.reason {
            Reason::ClientIdleTimeout => {
                let streak_length = health.extend_streak(caller, candidate, call, failure, now);
                (streak_length >= TIMEOUT_STREAK_LIMIT).then_some(Rule::TimeoutsInARow)
            }
            // Some prompts get an empty answer from a healthy model, however often it is asked.
            Reason::EmptyResponse if unconfirmed.streak_length < 2 => None,
            _ if health.has_succeeded_since(candidate, call) => None,
            _ => Some(Rule::AnotherAnswered),
        };
        if let Some(rule) = rule {
            health.start_cooldown(caller, candidate, call, failure, rule, now);
        }
    }

    fn store_failure(&mut self, spec: AttemptSpec, failure: &Failure, was_skipped: bool, now: Instant) {
        let state = &mut self.candidates[spec.candidate_index];
        state.last_failure =
            Some(LastFailure { reason: failure.reason, attempt_index: spec.attempt_index, was_skipped });
        let hint = rules::get_cooldown_hint(failure).map(|hint| (now + hint, spec.key_index));
        // Another key's hint may end sooner.
        let other_hint = state.hint.filter(|(_, key_index)| *key_index != spec.key_index);
        state.hint = hint.into_iter().chain(other_hint).min();
        if failure.reason == Reason::ContextOverflow && failure.detail != Some(FailureDetail::Repairable) {
            let window = self.chain.candidates[spec.candidate_index].context_window;
            self.overflowed_window = self.overflowed_window.max(window.unwrap_or(0));
        }
    }

    fn schedule_repeat(&mut self, spec: AttemptSpec) -> CandidateStage {
        let state = &mut self.candidates[spec.candidate_index];
        state.repeat_count = state.repeat_count.saturating_add(1);
        match state.repeat_count {
            ..=MAX_REPEATS => CandidateStage::Repeat { key_index: spec.key_index },
            _ => CandidateStage::Tried,
        }
    }

    fn is_running(&self, candidate_index: usize) -> bool {
        self.running.iter().any(|attempt| attempt.spec.candidate_index == candidate_index)
    }

    fn take_running(&mut self, attempt_index: usize) -> Option<RunningAttempt> {
        let position = self.running.iter().position(|attempt| attempt.spec.attempt_index == attempt_index)?;
        Some(self.running.remove(position))
    }

    fn end_attempt(&mut self, attempt: &RunningAttempt, stage: CandidateStage, health: &mut Health, now: Instant) {
        let candidate_index = attempt.spec.candidate_index;
        self.candidates[candidate_index].stage = stage;
        health.end_call(&self.caller, &self.chain.candidates[candidate_index], &attempt.call, now);
    }
}

fn is_retryable(attempt: &RunningAttempt, failure: &Failure, now: Instant) -> bool {
    !attempt.call.is_forced
        && failure.detail != Some(FailureDetail::NoRetry)
        && now.saturating_duration_since(attempt.started_at) <= MAX_RETRIED_DURATION
}
