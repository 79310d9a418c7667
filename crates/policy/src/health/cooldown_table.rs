//! The table of cooldowns: entry, probing and exit.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use crate::bounded_map::{CAPACITY, select_lowest_quarter};
use crate::{Candidate, Cooldown, CooldownPartition, Exit, HealthEvent, KeyId, Rule, Scope, Target};

/// A logical clock. Unlike instants, two values are never equal.
pub(crate) type SequenceNumber = u64;
pub(crate) type CooldownKey = (CooldownPartition, Target);

const MAX_FENCES: usize = 256;
/// An expired cooldown that nobody probed says nothing about the model after this long.
pub(super) const EXPIRED_RETENTION: Duration = Duration::from_mins(10);
/// A probe that is still silent after this long loses its slot.
const PROBE_LEASE: Duration = Duration::from_mins(15);
/// A probe that has to complete shares the model after streaming for this long.
const STREAMING_PROBE_LEASE: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, Debug)]
struct ProbeLease {
    holder: SequenceNumber,
    expires_at: Instant,
}

/// Stays in the table after its cooldown expires, until a probe succeeds.
#[derive(Debug)]
pub(crate) struct Entry {
    pub(crate) cooldown: Cooldown,
    pub(super) entered_at: SequenceNumber,
    /// The model failed in mid-answer, so first content does not prove a recovery.
    pub(super) requires_completion: bool,
    /// No real request may probe before a canary has succeeded.
    requires_canary: bool,
    probe: Option<ProbeLease>,
    has_announced_exit: bool,
}

impl Entry {
    pub(crate) fn is_cooling(&self, now: Instant) -> bool {
        now < self.cooldown.until
    }

    pub(crate) fn is_awaiting_canary(&self, now: Instant) -> bool {
        self.requires_canary && now < self.cooldown.until + EXPIRED_RETENTION
    }

    pub(super) fn is_probed_by(&self, attempt: SequenceNumber) -> bool {
        self.probe.is_some_and(|probe| probe.holder == attempt)
    }

    fn is_probing(&self, now: Instant) -> bool {
        self.probe.is_some_and(|probe| now < probe.expires_at)
    }

    fn announce_exit(&mut self, exit: Exit, events: &mut Vec<HealthEvent>) {
        if !std::mem::replace(&mut self.has_announced_exit, true) {
            events.push(HealthEvent::Left(self.cooldown.clone(), exit));
        }
    }
}

/// Keeps attempts that were already running from undoing a reset or a recovery.
#[derive(Debug)]
struct Fence {
    cause: FenceCause,
    sequence: SequenceNumber,
    at: Instant,
}

#[derive(Debug)]
enum FenceCause {
    Reset(Vec<String>),
    Recovered(CooldownKey),
}

impl FenceCause {
    fn covers(&self, key: &CooldownKey) -> bool {
        match self {
            Self::Reset(names) => key.1.is_reset_by(names),
            Self::Recovered(recovered) => recovered == key,
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct CooldownTable {
    entries: BTreeMap<CooldownKey, Entry>,
    fences: VecDeque<Fence>,
    pub(super) events: Vec<HealthEvent>,
}

/// Lists every entry that can block one API key of one model for these partitions.
pub(super) fn list_keys(
    partitions: &[CooldownPartition],
    candidate: &Candidate,
    api_key: KeyId,
) -> impl Iterator<Item = CooldownKey> {
    partitions
        .iter()
        .flat_map(move |partition| Scope::ALL.map(|scope| (partition.clone(), Target::new(scope, candidate, api_key))))
}

impl CooldownTable {
    pub(super) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub(super) fn get(&self, key: &CooldownKey) -> Option<&Entry> {
        self.entries.get(key)
    }

    pub(super) fn get_mut(&mut self, key: &CooldownKey) -> Option<&mut Entry> {
        self.entries.get_mut(key)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Entry> {
        self.entries.values()
    }

    /// Of the entries that keep ordinary requests off this API key of this model, returns the last to expire.
    pub(super) fn find_blocking_cooldown(
        &self,
        partitions: &[CooldownPartition],
        candidate: &Candidate,
        api_key: KeyId,
        now: Instant,
    ) -> Option<&Entry> {
        if self.is_empty() {
            return None;
        }
        list_keys(partitions, candidate, api_key)
            .filter_map(|key| self.entries.get(&key))
            .filter(|entry| {
                entry.is_cooling(now)
                    || entry.is_probing(now)
                    || candidate.canary.is_some() && entry.is_awaiting_canary(now)
            })
            .max_by_key(|entry| entry.cooldown.until)
    }

    /// Makes `attempt` the probe of this cooldown if it has expired, and returns the cooldown's rule if so.
    pub(super) fn acquire_probe(&mut self, key: &CooldownKey, attempt: SequenceNumber, now: Instant) -> Option<Rule> {
        let entry = self.entries.get_mut(key).filter(|entry| !entry.is_cooling(now))?;
        entry.announce_exit(Exit::Expired, &mut self.events);
        entry.probe = Some(ProbeLease { holder: attempt, expires_at: now + PROBE_LEASE });
        Some(entry.cooldown.rule)
    }

    pub(super) fn shorten_probe(&mut self, key: &CooldownKey, attempt: SequenceNumber, now: Instant) {
        if let Some(entry) = self.entries.get_mut(key).filter(|entry| entry.is_probed_by(attempt)) {
            entry.probe = Some(ProbeLease { holder: attempt, expires_at: now + STREAMING_PROBE_LEASE });
        }
    }

    pub(super) fn release_probe(&mut self, key: &CooldownKey, attempt: SequenceNumber) {
        if let Some(entry) = self.entries.get_mut(key).filter(|entry| entry.is_probed_by(attempt)) {
            entry.probe = None;
        }
    }

    /// Lets a real request probe `model` once its cooldown has expired.
    pub(super) fn waive_canary(&mut self, model: &str) {
        for entry in self.entries.values_mut().filter(|entry| *entry.cooldown.target.name == *model) {
            entry.requires_canary = false;
        }
    }

    /// Whether a reset or a recovery came after an attempt that began at `started_at`.
    pub(super) fn is_fenced(&self, key: &CooldownKey, started_at: SequenceNumber) -> bool {
        self.fences.iter().any(|fence| started_at < fence.sequence && fence.cause.covers(key))
    }

    /// Whether a reset or a recovery came after another replica's cooldown that began at `started_at`.
    pub(super) fn is_superseded(&self, key: &CooldownKey, started_at: Instant) -> bool {
        self.fences.iter().any(|fence| started_at < fence.at && fence.cause.covers(key))
    }

    pub(super) fn enter(&mut self, cooldown: Cooldown, entered_at: SequenceNumber) {
        if self.entries.len() >= CAPACITY {
            let rank = |entry: &Entry| (entry.cooldown.partition == CooldownPartition::Everyone, entry.cooldown.until);
            for key in select_lowest_quarter(self.entries.iter().map(|(key, entry)| (rank(entry), key))) {
                self.remove(&key, Exit::Evicted);
            }
        }
        let key = (cooldown.partition.clone(), cooldown.target.clone());
        self.remove(&key, Exit::Expired);
        self.events.push(HealthEvent::Entered(cooldown.clone()));
        let entry = Entry {
            requires_canary: cooldown.rule == Rule::CanaryFailed,
            cooldown,
            entered_at,
            requires_completion: false,
            probe: None,
            has_announced_exit: false,
        };
        self.entries.insert(key, entry);
    }

    /// Replaces an active cooldown by one that ends later. Emits no event.
    pub(super) fn extend(&mut self, key: &CooldownKey, cooldown: Cooldown) {
        if let Some(entry) = self.entries.get_mut(key).filter(|entry| entry.cooldown.until < cooldown.until) {
            entry.requires_canary = cooldown.rule == Rule::CanaryFailed;
            entry.cooldown = cooldown;
        }
    }

    pub(super) fn recover(&mut self, key: CooldownKey, at: Instant) {
        let is_older = self.get(&key).is_some_and(|entry| entry.cooldown.began() <= at);
        let removed = is_older.then(|| self.remove(&key, Exit::Answered)).flatten();
        let sequence = removed.map_or(0, |entry| entry.entered_at);
        self.add_fence(Fence { cause: FenceCause::Recovered(key), sequence, at });
    }

    pub(super) fn reset(&mut self, names: &[String], sequence: SequenceNumber, at: Instant) {
        self.remove_if(Exit::Reset, |Entry { cooldown, .. }| {
            cooldown.began() <= at && cooldown.target.is_reset_by(names)
        });
        self.add_fence(Fence { cause: FenceCause::Reset(names.to_vec()), sequence, at });
    }

    pub(super) fn tick(&mut self, now: Instant) {
        for entry in self.entries.values_mut().filter(|entry| !entry.is_cooling(now)) {
            entry.announce_exit(Exit::Expired, &mut self.events);
        }
        self.remove_if(Exit::Expired, |entry| {
            now >= entry.cooldown.until + EXPIRED_RETENTION && !entry.is_probing(now)
        });
    }

    pub(super) fn remove_if(&mut self, exit: Exit, mut predicate: impl FnMut(&Entry) -> bool) {
        for (_, mut entry) in self.entries.extract_if(.., |_, entry| predicate(entry)) {
            entry.announce_exit(exit, &mut self.events);
        }
    }

    fn remove(&mut self, key: &CooldownKey, exit: Exit) -> Option<Entry> {
        let mut entry = self.entries.remove(key)?;
        entry.announce_exit(exit, &mut self.events);
        Some(entry)
    }

    fn add_fence(&mut self, fence: Fence) {
        if self.fences.len() == MAX_FENCES {
            self.fences.pop_front();
        }
        self.fences.push_back(fence);
    }
}
