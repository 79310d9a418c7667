//! The error for a request that no model answered.

use std::time::{Duration, Instant};

use protocol::Reason;

use super::FailoverState;
use crate::{Health, Rule, rules};

/// Cooldowns only reorder attempts, so pinchhit's own backoff must not keep a retrying client away for long.
const MAX_UNSTATED_RETRY_AFTER: Duration = Duration::from_secs(5);

/// Each `usize` is the index of the attempt whose error the caller gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureOutcome {
    /// The first choice overflowed, so the client should compact its context.
    Overflow(usize),
    InvalidRequest(usize),
    Refused(usize),
    /// The plan's timeout has passed.
    TimedOut(Duration),
    Unavailable {
        is_rate_limited: bool,
        /// No model had a transient failure, so a retry cannot help soon.
        is_permanent: bool,
        retry_after: Option<Duration>,
    },
}

impl FailoverState {
    pub(super) fn get_failure_outcome(&self, health: &Health, now: Instant) -> FailureOutcome {
        let get_failure = |index: usize| self.candidates[index].last_failure;
        let failures = self.plan.iter().filter_map(get_failure);
        let terminal = self.terminal_attempt.and_then(|attempt| get_failure(attempt.candidate_index));
        if let Some(refusal) = terminal.filter(|failure| failure.reason == Reason::ContentFilter) {
            return FailureOutcome::Refused(refusal.attempt_index);
        }
        let first_choice = self.plan.iter().next().and_then(get_failure);
        if let Some(overflow) = first_choice.filter(|failure| failure.reason == Reason::ContextOverflow) {
            return FailureOutcome::Overflow(overflow.attempt_index);
        }
        // Only the most preferred model that was called may blame the request, even if it was called last.
        if let Some(failure) = failures.clone().find(|failure| !failure.was_skipped).or(first_choice) {
            match failure.reason {
                Reason::InvalidRequest | Reason::Unsupported => {
                    return FailureOutcome::InvalidRequest(failure.attempt_index);
                }
                Reason::ContentFilter => return FailureOutcome::Refused(failure.attempt_index),
                _ => {}
            }
        }
        let mut reasons = failures.map(|failure| failure.reason);
        let is_limit = |reason| rules::is_limit(reason) || reason == Reason::OverBudget;
        let mut outages = reasons.clone().filter(|reason| rules::is_outage(*reason) || is_limit(*reason)).peekable();
        let retry_after = self.plan.iter().filter_map(|index| self.get_retry_time(index, health, now)).min();
        FailureOutcome::Unavailable {
            is_rate_limited: outages.peek().is_some() && outages.all(is_limit),
            is_permanent: !reasons.any(rules::is_transient),
            retry_after: retry_after.filter(|at| *at > now).map(|at| at - now),
        }
    }

    /// Returns when this candidate is worth another attempt: at the end of its stated wait, if it gave one.
    fn get_retry_time(&self, index: usize, health: &Health, now: Instant) -> Option<Instant> {
        let state = &self.candidates[index];
        let (_, blocker) = health.find_earliest_key(&self.caller.partitions, &self.chain.candidates[index], now);
        let cooldown = blocker.map(|entry| &entry.cooldown);
        let stated_end =
            cooldown.filter(|it| it.rule == Rule::Hint).map(|it| it.until).max(state.hint.map(|(at, _)| at));
        stated_end.or_else(|| match state.last_failure?.reason {
            Reason::RateLimit => cooldown.map(|cooldown| cooldown.until),
            reason if rules::is_transient(reason) => {
                Some(cooldown.map_or(now, |cooldown| cooldown.until.min(now + MAX_UNSTATED_RETRY_AFTER)))
            }
            _ => cooldown.map(|cooldown| cooldown.until),
        })
    }
}
