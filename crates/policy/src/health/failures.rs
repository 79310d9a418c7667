//! What a failed call changes: streaks, and the start of a cooldown.

use std::sync::Arc;
use std::time::Instant;

use protocol::Failure;

use super::backoff::BackoffInput;
use super::cooldown_table::{CooldownKey, SequenceNumber};
use super::{Call, Caller, Health, attribution};
use crate::rules::{self, FaultDomain};
use crate::{Candidate, Change, Cooldown, CooldownPartition, RequestId, Rule, Target};

pub(crate) const FAILURE_STREAK_LIMIT: usize = 5;
pub(crate) const TIMEOUT_STREAK_LIMIT: usize = 3;
const MAX_MESSAGE_BYTES: usize = 1024;

/// Distinct requests that failed in the same way, with no sign of the model's health between them.
#[derive(Debug, Default)]
pub(super) struct Streaks {
    failures: Vec<(RequestId, SequenceNumber)>,
    timeouts: Vec<(RequestId, SequenceNumber)>,
}

impl Caller {
    /// A failure that the request may have caused counts for its client alone.
    fn select_partition(&self, failure: &Failure) -> Option<&CooldownPartition> {
        let client = self.partitions.iter().find(|partition| matches!(partition, CooldownPartition::Client(_)));
        let client = client.filter(|_| rules::may_be_caused_by_request(failure));
        client.or(self.partitions.first()).filter(|_| !self.is_read_only)
    }
}

impl Health {
    pub(crate) fn record_error(&mut self, caller: &Caller, candidate: &Candidate, failure: &Failure, now: Instant) {
        if !caller.is_read_only {
            self.get_model_mut(candidate, now).last_error = Some(truncate_message(&failure.message));
        }
    }

    /// Whether `call` was the probe of the target that it has now failed on. A local timeout fails only the probe of a
    /// cooldown that local timeouts started.
    pub(crate) fn is_failed_probe(
        &self,
        caller: &Caller,
        candidate: &Candidate,
        call: &Call,
        failure: &Failure,
    ) -> bool {
        let target = Target::new(rules::get_scope(failure), candidate, call.key);
        let is_local_timeout = rules::get_fault_domain(failure.reason) == FaultDomain::LocalTimeout;
        let mut entries = caller.partitions.iter().filter_map(|it| self.cooldowns.get(&(it.clone(), target.clone())));
        entries.any(|entry| {
            entry.is_probed_by(call.started_at) && (!is_local_timeout || entry.cooldown.reason == failure.reason)
        })
    }

    /// Adds the request to the model's streak of failures or of timeouts, and returns the streak's length.
    pub(crate) fn extend_streak(
        &mut self,
        caller: &Caller,
        candidate: &Candidate,
        call: &Call,
        failure: &Failure,
        now: Instant,
    ) -> usize {
        let target = Target::new(rules::get_scope(failure), candidate, call.key);
        let Some(partition) = caller.select_partition(failure) else { return 0 };
        if self.is_stale(&(partition.clone(), target), call, now) {
            return 0;
        }
        let sequence = self.next_sequence();
        let record = self.models.upsert(Arc::clone(&candidate.model), now);
        let streaks = self.streaks.upsert((partition.clone(), Arc::clone(&candidate.model)), now);
        let (streak, last_healthy) = match rules::get_fault_domain(failure.reason) {
            // A stalled answer has content of its own, so only a completed one speaks for the model.
            FaultDomain::LocalTimeout if call.has_content => (&mut streaks.timeouts, record.last_success),
            FaultDomain::LocalTimeout if record.streaming_count > 0 || record.last_content > call.started_at => {
                return 0;
            }
            FaultDomain::LocalTimeout => (&mut streaks.timeouts, record.last_content),
            _ => (&mut streaks.failures, record.last_success),
        };
        streak.retain(|(request, failed_at)| *failed_at > last_healthy && *request != caller.request);
        if streak.len() == FAILURE_STREAK_LIMIT {
            streak.remove(0);
        }
        streak.push((caller.request, sequence));
        streak.len()
    }

    /// Starts a cooldown for the narrowest partition that the evidence supports.
    pub(crate) fn start_cooldown(
        &mut self,
        caller: &Caller,
        candidate: &Candidate,
        call: &Call,
        failure: &Failure,
        mut rule: Rule,
        now: Instant,
    ) {
        let Some(partition) = caller.select_partition(failure) else { return };
        let mut key = (partition.clone(), Target::new(rules::get_scope(failure), candidate, call.key));
        if self.is_stale(&key, call, now) {
            return;
        }
        if let Some(conversation) = caller.conversation.filter(|_| attribution::is_attributable(failure))
            && !matches!(partition, CooldownPartition::Session(_))
            && self.failed_conversations.upsert(key.1.clone(), now).record_failure(conversation, failure)
        {
            (key.0, rule) = (CooldownPartition::Session(conversation), Rule::ConversationRejected);
        } else if matches!(partition, CooldownPartition::Client(_)) && self.is_cooling_for_another_client(&key, now) {
            key.0 = CooldownPartition::Everyone;
        }
        self.enter_cooldown(caller, key, call, failure, rule, now);
    }

    pub(super) fn enter_cooldown(
        &mut self,
        caller: &Caller,
        key: CooldownKey,
        call: &Call,
        failure: &Failure,
        rule: Rule,
        now: Instant,
    ) {
        if self.is_stale(&key, call, now) {
            return;
        }
        let input = BackoffInput {
            failure,
            rule,
            previous_length: self.cooldowns.get(&key).map(|entry| entry.cooldown.length),
            is_mid_answer: call.has_content,
            has_alternative: caller.has_alternative,
        };
        let (length, rule) = self.backoffs.upsert(key.clone(), now).advance(&input, now);
        let cooldown = Cooldown {
            partition: key.0.clone(),
            target: key.1.clone(),
            reason: failure.reason,
            rule,
            until: now + length,
            length,
            request: caller.request,
            key: call.key,
            key_index: call.key_index,
            message: truncate_message(&failure.message),
        };
        self.publish(Change::Cooled(cooldown), now);
        if let Some(entry) = self.cooldowns.get_mut(&key) {
            entry.requires_completion = call.has_content;
        }
    }

    pub(crate) fn has_succeeded_since(&self, candidate: &Candidate, call: &Call) -> bool {
        self.models.get(&candidate.model).is_some_and(|record| record.last_success > call.started_at)
    }

    /// Whether a cooldown, a recovery or a reset is newer than `call`, so that its failure must change nothing.
    fn is_stale(&self, key: &CooldownKey, call: &Call, now: Instant) -> bool {
        call.is_forced
            || self.is_retired(call.key)
            || self.cooldowns.is_fenced(key, call.started_at)
            || self.cooldowns.get(key).is_some_and(|entry| call.started_at < entry.entered_at || entry.is_cooling(now))
    }

    /// When two clients meet the same failure, their requests are not its cause.
    fn is_cooling_for_another_client(&self, (partition, target): &CooldownKey, now: Instant) -> bool {
        self.cooldowns.iter().any(|entry| {
            matches!(&entry.cooldown.partition, other @ CooldownPartition::Client(_) if other != partition)
                && entry.cooldown.target == *target
                && entry.is_cooling(now)
        })
    }
}

fn truncate_message(message: &str) -> Arc<str> {
    message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)].into()
}
