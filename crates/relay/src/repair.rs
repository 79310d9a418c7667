//! Tracks the repairs of one request, and remembers those that worked.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use config::Model;
use parking_lot::Mutex;
use policy::AttemptPlan;
use protocol::{Failure, Issuer, Plan, Repair, RepairScope, Request};

use crate::execution::ExecutionContext;

/// After this time the model gets the unrepaired request again, because providers add support for features.
const MODEL_ENTRY_TTL: Duration = Duration::from_hours(1);
const CONVERSATION_ENTRY_TTL: Duration = Duration::from_hours(24);
const MAX_ENTRIES: usize = 4096;
const MAX_REPAIRS_PER_ENTRY: usize = 16;

/// The repairs that worked. Entries are per client, so that one client cannot change another's requests.
#[derive(Default)]
pub(crate) struct RepairCache {
    /// The models that have an entry. A request to any other model takes no lock.
    models: ArcSwap<HashSet<Issuer>>,
    entries: Mutex<HashMap<CacheKey, CacheEntry>>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct CacheKey {
    issuer: Issuer,
    /// The model's ref. Two providers of one built-in kind have the same `issuer`.
    model: Arc<str>,
    client: Option<Arc<str>>,
    /// `None` for the repairs of [`RepairScope::Model`].
    conversation: Option<u64>,
}

struct CacheEntry {
    repairs: Vec<Repair>,
    expires_at: Instant,
}

impl CacheKey {
    fn new(context: &ExecutionContext, model: &Model, conversation: Option<&Request>) -> Self {
        Self {
            issuer: model.target.issuer(),
            model: Arc::clone(&model.name),
            client: context.client.as_ref().map(|client| Arc::clone(&client.id)),
            conversation: conversation.map(|request| request.history_key(b"")),
        }
    }
}

impl RepairCache {
    fn get_repairs(&self, keys: &[CacheKey], now: Instant) -> Vec<Repair> {
        let mut entries = self.entries.lock();
        if keys.iter().filter_map(|key| entries.get(key)).any(|entry| entry.expires_at <= now) {
            self.evict_entries(&mut entries, now);
        }
        keys.iter().filter_map(|key| entries.get(key)).flat_map(|entry| entry.repairs.clone()).collect()
    }

    fn insert_repair(&self, key: CacheKey, repair: Repair, now: Instant) {
        let ttl = if key.conversation.is_some() { CONVERSATION_ENTRY_TTL } else { MODEL_ENTRY_TTL };
        let mut entries = self.entries.lock();
        let entry = entries.entry(key).or_insert_with(|| CacheEntry { repairs: Vec::new(), expires_at: now + ttl });
        entry.repairs.retain(|known| *known != repair);
        entry.repairs.push(repair);
        if entry.repairs.len() > MAX_REPAIRS_PER_ENTRY {
            entry.repairs.remove(0);
        }
        self.evict_entries(&mut entries, now);
    }

    /// Removes the expired entries and, above [`MAX_ENTRIES`], the oldest conversation. Then updates `models`.
    fn evict_entries(&self, entries: &mut HashMap<CacheKey, CacheEntry>, now: Instant) {
        entries.retain(|_, entry| entry.expires_at > now);
        if entries.len() > MAX_ENTRIES {
            let oldest = entries.iter().min_by_key(|(key, entry)| (key.conversation.is_none(), entry.expires_at));
            if let Some(key) = oldest.map(|(key, _)| key.clone()) {
                entries.remove(&key);
            }
        }
        self.models.store(Arc::new(entries.keys().map(|key| key.issuer).collect()));
    }
}

/// One request's repairs. It allocates only for a candidate that has some.
#[derive(Default)]
pub(crate) struct RequestRepairs(Vec<CandidateRepairs>);

#[derive(Default)]
struct CandidateRepairs {
    candidate_index: usize,
    /// The remembered repairs, then those that this request has found.
    applied: Vec<Repair>,
    /// The repairs to remember if the model answers, each with the hash of the message that caused it.
    unconfirmed: Vec<(Repair, u64)>,
    hasher: RandomState,
}

impl RequestRepairs {
    /// Loads the remembered repairs before an attempt, unless the candidate already has repairs.
    pub(crate) fn load_remembered(
        &mut self,
        context: &ExecutionContext,
        request: &Request,
        candidate_index: usize,
        now: Instant,
    ) {
        let (cache, model) = (&context.relay.repairs, &context.route.models[candidate_index]);
        if cache.models.load().contains(&model.target.issuer()) && self.get_applied(candidate_index).is_empty() {
            let keys = [None, Some(request)].map(|conversation| CacheKey::new(context, model, conversation));
            self.get_candidate(candidate_index).applied = cache.get_repairs(&keys, now);
        }
    }

    pub(crate) fn get_applied(&self, candidate_index: usize) -> &[Repair] {
        let candidate = self.0.iter().find(|candidate| candidate.candidate_index == candidate_index);
        candidate.map_or(&[], |candidate| &candidate.applied)
    }

    /// Applies `repair`, which answers the rejection `message`, to the candidate's next attempts.
    pub(crate) fn add_repair(&mut self, candidate_index: usize, repair: Repair, message: &str) {
        let candidate = self.get_candidate(candidate_index);
        let message_hash = candidate.hasher.hash_one(message);
        // A repair after which the same message recurs had no effect.
        candidate.unconfirmed.pop_if(|(_, cause_hash)| *cause_hash == message_hash);
        candidate.applied.push(repair.clone());
        candidate.unconfirmed.push((repair, message_hash));
    }

    /// Remembers the new repairs of a candidate that has begun to answer.
    pub(crate) fn confirm_repairs(
        &mut self,
        context: &ExecutionContext,
        request: &Request,
        candidate_index: usize,
        now: Instant,
    ) {
        let candidate = self.0.iter_mut().find(|candidate| candidate.candidate_index == candidate_index);
        for (repair, _) in candidate.into_iter().flat_map(|candidate| candidate.unconfirmed.drain(..)) {
            let conversation = match repair.scope() {
                RepairScope::Model => None,
                RepairScope::Conversation => Some(request),
                RepairScope::Request => continue,
            };
            let key = CacheKey::new(context, &context.route.models[candidate_index], conversation);
            context.relay.repairs.insert_repair(key, repair, now);
        }
    }

    /// Returns a function that finds the repair for an unredacted failure. It can run on a blocking thread.
    pub(crate) fn build_finder(
        &self,
        context: &ExecutionContext,
        plan: &AttemptPlan,
        candidate_index: usize,
    ) -> impl FnOnce(&Request, &Failure) -> Option<Repair> + Send + use<> {
        let models = &context.route.models;
        let (model, repairs) = (Arc::clone(&models[candidate_index]), self.get_applied(candidate_index).to_vec());
        let base = Plan {
            requires_usage: context.billing().has_budget(candidate_index),
            ..Plan::new(models[plan.signature_owner].target.issuer())
                .with_state_owner(models[plan.state_owner].target.issuer())
        };
        move |request, failure| request.find_repair(&model.target, Plan { repairs: &repairs, ..base }, failure)
    }

    fn get_candidate(&mut self, candidate_index: usize) -> &mut CandidateRepairs {
        let position = self.0.iter().position(|candidate| candidate.candidate_index == candidate_index);
        let position = position.unwrap_or_else(|| {
            self.0.push(CandidateRepairs { candidate_index, ..CandidateRepairs::default() });
            self.0.len() - 1
        });
        &mut self.0[position]
    }
}
