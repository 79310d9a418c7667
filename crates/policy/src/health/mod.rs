//! The state that all requests share about models, keys and conversations. Every table in it is bounded.

mod attribution;
mod backoff;
mod calls;
mod canary;
mod cooldown_table;
mod failures;
mod latency;
mod liveness;
mod retry_budget;

use std::sync::Arc;
use std::time::{Duration, Instant};

use self::attribution::FailedConversations;
use self::backoff::BackoffState;
pub(crate) use self::calls::{Call, Caller};
pub use self::canary::{CanaryMonitor, CanaryOutcome, CanarySpec, CanaryStep};
use self::cooldown_table::{CooldownKey, CooldownTable, EXPIRED_RETENTION, Entry, SequenceNumber};
use self::failures::Streaks;
pub(crate) use self::failures::{FAILURE_STREAK_LIMIT, TIMEOUT_STREAK_LIMIT};
pub(crate) use self::latency::{LatencyStats, MIN_OVERDUE, RequestShape};
pub(crate) use self::liveness::Liveness;
use self::retry_budget::RetryBudget;
use crate::bounded_map::BoundedMap;
use crate::cooldown::is_reset_by;
use crate::{
    Candidate, Chain, Change, Cooldown, CooldownPartition, CooldownScope, Exit, HealthEvent, KeyId, Silence, Target,
};

/// Providers' prompt caches, and the conversations that fill them, do not outlast this.
const CONVERSATION_RETENTION: Duration = Duration::from_hours(1);
const MAX_RETIRED_KEYS: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Ready,
    Cooling,
    /// The cooldown has expired and a canary or one request tests the model. Other requests use the fallback.
    Probing,
}

/// A model as a new conversation finds it. It is ready while any of its keys is.
#[derive(Clone, Debug, PartialEq)]
pub struct ModelState {
    pub state: State,
    /// What blocks it, unless it is ready.
    pub cooldown: Option<Cooldown>,
    /// The latest failure's message. It stays after the model has recovered.
    pub last_error: Option<Arc<str>>,
    /// The evidence about an attempt that is overdue now.
    pub silence: Option<Silence>,
}

#[derive(Debug, Default)]
pub(crate) struct ModelRecord {
    pub(crate) latency: LatencyStats,
    pub(crate) liveness: Liveness,
    /// An answer's usage has reported reasoning tokens.
    pub(crate) has_reasoned: bool,
    /// Those of its latest request.
    keys: Vec<KeyId>,
    retry_budget: RetryBudget,
    last_error: Option<Arc<str>>,
    last_content: SequenceNumber,
    last_success: SequenceNumber,
    /// Attempts that have produced content and have not ended.
    streaming_count: u32,
}

#[derive(Debug, Default)]
pub struct Health {
    sequence: SequenceNumber,
    cooldowns: CooldownTable,
    backoffs: BoundedMap<CooldownKey, BackoffState>,
    models: BoundedMap<Arc<str>, ModelRecord>,
    streaks: BoundedMap<(CooldownPartition, Arc<str>), Streaks>,
    failed_conversations: BoundedMap<Target, FailedConversations>,
    /// For each conversation and provider, the key that holds its prompt cache, unless that is the first.
    conversation_keys: BoundedMap<(u64, Arc<str>), Option<KeyId>>,
    /// For each conversation whose caller gave up on a silent model, when to start the next model in parallel.
    hedge_delays: BoundedMap<u64, Duration>,
    /// Keys that a reload has replaced. Requests that began before it still use them.
    retired_keys: Vec<KeyId>,
    /// Replaces the overdue threshold and the canary timeout, so that a demonstration takes seconds.
    pub fixed_silence_timeout: Option<Duration>,
}

impl Health {
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether a request on this chain needs its conversation id from the start. Computing it costs a hash.
    pub fn needs_conversation(&self, chain: &Chain) -> bool {
        chain.scope == CooldownScope::Session
            || !(self.cooldowns.is_empty() && self.failed_conversations.is_empty() && self.hedge_delays.is_empty())
            || chain.candidates.iter().any(|candidate| candidate.keys.len() > 1)
    }

    pub fn model_state(&self, candidate: &Candidate, now: Instant) -> ModelState {
        let blocker = self.find_global_cooldown(candidate, now);
        let record = self.models.get(&candidate.model);
        ModelState {
            state: match blocker {
                None => State::Ready,
                Some(entry) if entry.is_cooling(now) => State::Cooling,
                Some(_) => State::Probing,
            },
            cooldown: blocker.map(|entry| entry.cooldown.clone()),
            last_error: record.and_then(|record| record.last_error.clone()),
            silence: record.and_then(|record| record.liveness.get_silence(now)),
        }
    }

    /// Every active cooldown, including those of single keys, conversations and clients, earliest expiry first. One
    /// that has expired stays in the list while it waits for a canary.
    pub fn cooldowns(&self, now: Instant) -> Vec<Cooldown> {
        let active = self.cooldowns.iter().filter(|entry| entry.is_cooling(now) || entry.is_awaiting_canary(now));
        let mut cooldowns: Vec<_> = active.map(|entry| entry.cooldown.clone()).collect();
        cooldowns.sort_by_key(|cooldown| cooldown.until);
        cooldowns
    }

    /// The indexes of the candidates that a new conversation finds ready. If there is none, each still gets an attempt.
    pub fn list_ready(&self, chain: &Chain, now: Instant) -> impl Iterator<Item = usize> {
        (0..chain.candidates.len()).filter(move |&index| {
            chain.scope != CooldownScope::Global || self.find_global_cooldown(&chain.candidates[index], now).is_none()
        })
    }

    /// Lifts the cooldowns of these providers and refs, or all if `targets` is empty, and returns those that blocked.
    pub fn reset(&mut self, targets: &[String], now: Instant) -> Vec<Cooldown> {
        let mut lifted = self.cooldowns(now);
        lifted.retain(|cooldown| cooldown.target.is_reset_by(targets));
        self.publish(Change::Reset(targets.to_vec(), now), now);
        lifted
    }

    /// After a reload, drops the state of models, keys and scopes that are no longer configured.
    pub fn retain<'a>(&mut self, chains: impl IntoIterator<Item = &'a Chain>) {
        let chains: Vec<_> = chains.into_iter().collect();
        self.cooldowns.remove_if(Exit::ConfigChanged, |Entry { cooldown, .. }| {
            let is_per_conversation = matches!(cooldown.partition, CooldownPartition::Session(_));
            let chains = chains.iter().filter(|chain| {
                chain.scope == CooldownScope::Global || chain.scope == CooldownScope::Session && is_per_conversation
            });
            let mut candidates = chains.flat_map(|chain| &chain.candidates);
            !candidates.any(|candidate| cooldown.target.covers(candidate) && candidate.keys.contains(&cooldown.key))
        });
        let candidates = || chains.iter().flat_map(|chain| &chain.candidates);
        let mut changed_models = Vec::new();
        self.models.retain(|model, record| {
            if candidates().any(|candidate| candidate.model == *model && candidate.keys != record.keys) {
                self.retired_keys.append(&mut record.keys);
                changed_models.push(model.to_string());
            }
            true
        });
        self.retired_keys.retain(|key| !candidates().any(|candidate| candidate.keys.contains(key)));
        self.retired_keys.drain(..self.retired_keys.len().saturating_sub(MAX_RETIRED_KEYS));
        if !changed_models.is_empty() {
            self.clear_evidence(&changed_models);
        }
    }

    /// Announces the cooldowns that have expired, and frees memory. No decision depends on it.
    pub fn tick(&mut self, now: Instant) {
        self.cooldowns.tick(now);
        self.backoffs.remove_older_than(EXPIRED_RETENTION, now);
        self.failed_conversations.remove_older_than(EXPIRED_RETENTION, now);
        self.streaks.remove_older_than(CONVERSATION_RETENTION, now);
        self.conversation_keys.remove_older_than(CONVERSATION_RETENTION, now);
        self.hedge_delays.remove_older_than(CONVERSATION_RETENTION, now);
    }

    pub fn has_events(&self) -> bool {
        !self.cooldowns.events.is_empty()
    }

    pub fn drain_events(&mut self) -> impl Iterator<Item = HealthEvent> + use<> {
        std::mem::take(&mut self.cooldowns.events).into_iter()
    }

    /// Applies another replica's change. Of two cooldowns on one target the later expiry holds, and a reset or a
    /// recovery lifts only what began before it, whichever arrives first.
    pub fn apply(&mut self, change: Change, now: Instant) {
        let sequence = self.next_sequence();
        match change {
            Change::Cooled(cooldown) if cooldown.until <= now => {}
            Change::Cooled(cooldown) => {
                let key = (cooldown.partition.clone(), cooldown.target.clone());
                match self.cooldowns.get(&key) {
                    _ if self.cooldowns.is_superseded(&key, cooldown.began()) => {}
                    Some(entry) if entry.is_cooling(now) => self.cooldowns.extend(&key, cooldown),
                    _ => self.cooldowns.enter(cooldown, sequence),
                }
            }
            Change::Recovered(partition, target, at) => self.cooldowns.recover((partition, target), at),
            Change::Reset(names, at) => {
                self.cooldowns.reset(&names, sequence, at);
                self.clear_evidence(&names);
            }
        }
    }

    pub(crate) fn is_retired(&self, key: KeyId) -> bool {
        self.retired_keys.contains(&key)
    }

    pub(crate) fn get_model_mut(&mut self, candidate: &Candidate, now: Instant) -> &mut ModelRecord {
        self.models.upsert(Arc::clone(&candidate.model), now)
    }

    /// Returns the index of the key that will be free first, and the entry that blocks it until then.
    pub(crate) fn find_earliest_key(
        &self,
        partitions: &[CooldownPartition],
        candidate: &Candidate,
        now: Instant,
    ) -> (usize, Option<&Entry>) {
        let blockers =
            candidate.keys.iter().map(|key| self.cooldowns.find_blocking_cooldown(partitions, candidate, *key, now));
        blockers.enumerate().min_by_key(|(_, entry)| entry.map(|entry| entry.cooldown.until)).unwrap_or((0, None))
    }

    /// Applies a local change, and emits it for other replicas.
    fn publish(&mut self, change: Change, now: Instant) {
        self.apply(change.clone(), now);
        self.cooldowns.events.push(HealthEvent::Learnt(change));
    }

    /// Drops what counts towards a future cooldown of these providers and refs, or of all if `names` is empty.
    fn clear_evidence(&mut self, names: &[String]) {
        self.streaks.retain(|(_, model), _| !is_reset_by(model, names));
        self.backoffs.retain(|(_, target), _| !target.is_reset_by(names));
        self.failed_conversations.retain(|target, _| !target.is_reset_by(names));
        self.models.retain(|model, record| {
            if is_reset_by(model, names) {
                record.liveness = Liveness::default();
            }
            true
        });
    }

    fn find_global_cooldown(&self, candidate: &Candidate, now: Instant) -> Option<&Entry> {
        self.find_earliest_key(&[CooldownPartition::Everyone], candidate, now).1
    }

    fn next_sequence(&mut self) -> SequenceNumber {
        self.sequence += 1;
        self.sequence
    }
}
