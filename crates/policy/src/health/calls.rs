//! The life cycle of one provider call: key selection, probing and recovery.

use std::sync::Arc;
use std::time::{Duration, Instant};

use smallvec::SmallVec;

use super::Health;
use super::cooldown_table::{SequenceNumber, list_keys};
use crate::{Candidate, Chain, Change, CooldownPartition, CooldownScope, KeyId, RequestId, Rule, Scope, Target};

/// The request on whose behalf calls are made.
#[derive(Clone, Debug)]
pub(crate) struct Caller {
    pub(super) request: RequestId,
    pub(crate) conversation: Option<u64>,
    /// The partitions whose cooldowns it obeys, widest first. Empty where nothing is remembered.
    pub(crate) partitions: SmallVec<CooldownPartition, 3>,
    /// Its chain has more than one model.
    pub(super) has_alternative: bool,
    /// It obeys cooldowns, and neither probes nor starts one.
    pub(crate) is_read_only: bool,
    scope: CooldownScope,
}

impl Caller {
    pub(crate) fn new(chain: &Chain, request: RequestId, client: Option<Arc<str>>, is_read_only: bool) -> Self {
        let mut partitions = SmallVec::new();
        if chain.scope == CooldownScope::Global {
            partitions.push(CooldownPartition::Everyone);
            partitions.extend(client.map(CooldownPartition::Client));
        }
        let has_alternative = chain.candidates.len() > 1;
        Self { request, conversation: None, partitions, has_alternative, is_read_only, scope: chain.scope }
    }

    pub(crate) fn set_conversation(&mut self, conversation: u64) {
        if self.conversation.replace(conversation).is_none() && self.scope != CooldownScope::Run {
            self.partitions.push(CooldownPartition::Session(conversation));
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Call {
    pub(super) started_at: SequenceNumber,
    pub(crate) key: KeyId,
    pub(super) key_index: usize,
    /// It was made despite a cooldown, so its failure adds no information.
    pub(crate) is_forced: bool,
    pub(crate) has_content: bool,
    /// The rule of the expired cooldown that it probes.
    pub(crate) probed_rule: Option<Rule>,
}

impl Health {
    /// Returns the conversation's current key, or else the first, among those that are free and `is_allowed`.
    pub(crate) fn find_free_key(
        &self,
        caller: &Caller,
        candidate: &Candidate,
        is_allowed: impl Fn(usize) -> bool,
        now: Instant,
    ) -> Option<usize> {
        let current_index = caller
            .conversation
            .and_then(|id| *self.conversation_keys.get(&(id, Arc::clone(&candidate.provider)))?)
            .and_then(|current| candidate.keys.iter().position(|key| *key == current));
        current_index.into_iter().chain(0..candidate.keys.len()).find(|&index| {
            let key = candidate.keys[index];
            is_allowed(index)
                && self.cooldowns.find_blocking_cooldown(&caller.partitions, candidate, key, now).is_none()
        })
    }

    pub(crate) fn count_request(&mut self, candidate: &Candidate, now: Instant) {
        let record = self.get_model_mut(candidate, now);
        record.retry_budget.deposit(now);
        if record.keys != candidate.keys {
            record.keys.clone_from(&candidate.keys);
        }
    }

    pub(crate) fn acquire_retry(&mut self, candidate: &Candidate, now: Instant) -> bool {
        self.get_model_mut(candidate, now).retry_budget.withdraw(now)
    }

    pub(crate) fn start_call(
        &mut self,
        caller: &Caller,
        candidate: &Candidate,
        key_index: usize,
        now: Instant,
    ) -> Call {
        let (started_at, key) = (self.next_sequence(), candidate.keys[key_index]);
        let is_forced = self.cooldowns.find_blocking_cooldown(&caller.partitions, candidate, key, now).is_some();
        let mut probed_rule = None;
        if !is_forced && !caller.is_read_only && !self.cooldowns.is_empty() {
            for cooldown_key in list_keys(&caller.partitions, candidate, key) {
                probed_rule = self.cooldowns.acquire_probe(&cooldown_key, started_at, now).or(probed_rule);
            }
        }
        Call { started_at, key, key_index, is_forced, has_content: false, probed_rule }
    }

    pub(crate) fn record_first_content(&mut self, caller: &Caller, candidate: &Candidate, call: &Call, now: Instant) {
        let sequence = self.next_sequence();
        let record = self.get_model_mut(candidate, now);
        record.last_content = sequence;
        record.streaming_count += 1;
        self.recover(caller, candidate, call, false, now);
        if let Some(conversation) = caller.conversation.filter(|_| candidate.keys.len() > 1) {
            let conversation = (conversation, Arc::clone(&candidate.provider));
            match call.key_index {
                0 => self.conversation_keys.remove(&conversation),
                _ => *self.conversation_keys.upsert(conversation, now) = Some(call.key),
            }
        }
    }

    pub(crate) fn record_success(&mut self, caller: &Caller, candidate: &Candidate, call: &Call, now: Instant) {
        let sequence = self.next_sequence();
        self.get_model_mut(candidate, now).last_success = sequence;
        self.recover(caller, candidate, call, true, now);
        if !self.backoffs.is_empty() {
            for key in list_keys(&caller.partitions, candidate, call.key) {
                if let Some(backoff) = self.backoffs.get_mut(&key).filter(|_| self.cooldowns.get(&key).is_none()) {
                    backoff.record_completed_answer(now);
                }
            }
        }
        if !self.failed_conversations.is_empty() {
            for scope in Scope::ALL {
                if let Some(failed) = self.failed_conversations.get_mut(&Target::new(scope, candidate, call.key)) {
                    failed.record_success(caller.conversation);
                }
            }
        }
    }

    /// Every call ends here, whatever its result.
    pub(crate) fn end_call(&mut self, caller: &Caller, candidate: &Candidate, call: &Call, now: Instant) {
        if call.has_content && !caller.is_read_only {
            let sequence = self.next_sequence();
            let record = self.get_model_mut(candidate, now);
            record.streaming_count = record.streaming_count.saturating_sub(1);
            record.last_content = sequence;
        }
        self.release_probe(caller, candidate, call);
    }

    /// Lets another request probe the cooldowns that `call` probes.
    pub(crate) fn release_probe(&mut self, caller: &Caller, candidate: &Candidate, call: &Call) {
        if call.probed_rule.is_some() {
            for key in list_keys(&caller.partitions, candidate, call.key) {
                self.cooldowns.release_probe(&key, call.started_at);
            }
        }
    }

    pub(crate) fn get_hedge_delay(&self, caller: &Caller) -> Option<Duration> {
        self.hedge_delays.get(&caller.conversation?).copied()
    }

    pub(crate) fn set_hedge_delay(&mut self, caller: &Caller, delay: Option<Duration>, now: Instant) {
        match (caller.conversation, delay) {
            (Some(conversation), Some(delay)) => *self.hedge_delays.upsert(conversation, now) = delay,
            (Some(conversation), None) => self.hedge_delays.remove(&conversation),
            (None, _) => {}
        }
    }

    /// Clears the cooldowns that began before `call` and that its content, or its completion, disproves.
    fn recover(&mut self, caller: &Caller, candidate: &Candidate, call: &Call, is_complete: bool, now: Instant) {
        if !call.is_forced && call.probed_rule.is_none() {
            return;
        }
        for key in list_keys(&caller.partitions, candidate, call.key) {
            match self.cooldowns.get(&key).filter(|entry| entry.entered_at < call.started_at) {
                Some(entry) if entry.requires_completion && !is_complete => {
                    self.cooldowns.shorten_probe(&key, call.started_at, now);
                }
                Some(_) => self.publish(Change::Recovered(key.0, key.1, now), now),
                None => {}
            }
        }
    }
}
