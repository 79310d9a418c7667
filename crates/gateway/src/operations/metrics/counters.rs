//! What is counted as requests end. Labels come from the configuration, never from a caller.

use std::collections::BTreeMap;
use std::fmt;
use std::iter::zip;
use std::sync::Arc;

use config::Config;
use policy::{Attempt, Evidence, Outcome, Reason, RequestRecord};

use super::histogram::Histogram;
use super::page::Page;

/// Stands for every chain and model that the configuration does not name.
const OTHER: &str = "other";
const OUTCOMES: [&str; 4] = ["primary", "fallback", "failed", "cancelled"];
const TOKEN_KINDS: [&str; 4] = ["input", "output", "cache_read", "cache_write"];
const ROLES: [&str; 2] = ["primary", "fallback"];

#[derive(Clone, Default)]
struct ChainCounters {
    requests: [u64; OUTCOMES.len()],
    duration: Histogram,
}

#[derive(Clone, Default)]
struct ModelCounters {
    answers: u64,
    failures: [u64; Reason::ALL.len()],
    first_content: Histogram,
    tokens: [u64; TOKEN_KINDS.len()],
    usd: [f64; ROLES.len()],
    hedge_count: u64,
    /// By result.
    canaries: BTreeMap<&'static str, u64>,
    /// By evidence.
    overdue: BTreeMap<&'static str, u64>,
}

impl ModelCounters {
    fn add_usage(&mut self, attempt: &Attempt) {
        let usage = attempt.usage;
        for (sum, tokens) in zip(&mut self.tokens, [usage.input, usage.output, usage.cache_read, usage.cache_write]) {
            *sum = sum.saturating_add(tokens);
        }
        self.usd[usize::from(attempt.fallback)] += attempt.cost_usd.unwrap_or_default();
    }
}

#[derive(Clone, Default)]
struct Table<T> {
    named: BTreeMap<Arc<str>, T>,
    other: T,
}

impl<T: Default> Table<T> {
    fn keep<'a>(&mut self, names: impl Iterator<Item = &'a Arc<str>>) {
        let mut old = std::mem::take(&mut self.named);
        // Two series of one name would spoil the scrape.
        let names = names.filter(|name| ***name != *OTHER);
        self.named = names.map(|name| (Arc::clone(name), old.remove(name).unwrap_or_default())).collect();
    }

    fn of(&mut self, name: &str) -> &mut T {
        self.named.get_mut(name).unwrap_or(&mut self.other)
    }

    fn iter(&self) -> impl Iterator<Item = (&str, &T)> {
        self.named.iter().map(|(name, counters)| (&**name, counters)).chain([(OTHER, &self.other)])
    }
}

#[derive(Clone, Default)]
pub(crate) struct Counters {
    chains: Table<ChainCounters>,
    models: Table<ModelCounters>,
    cooldowns: [u64; Reason::ALL.len()],
}

impl Counters {
    pub(crate) fn configure(&mut self, config: &Config) {
        self.chains.keep(config.agents().iter().map(|route| &route.name));
        self.models.keep(config.models().iter().map(|model| &model.name));
    }

    pub(crate) fn count(&mut self, record: &RequestRecord) {
        let chain = self.chains.of(&record.agent);
        chain.requests[match record.outcome {
            Outcome::Answered => record.is_answered_by_fallback().into(),
            Outcome::Failed => 2,
            Outcome::Cancelled => 3,
        }] += 1;
        chain.duration.observe(record.ms);
        for attempt in &record.attempts {
            let model = self.models.of(&attempt.model);
            *attempt.reason.map_or(&mut model.answers, |reason| &mut model.failures[reason as usize]) += 1;
            if let Some(ms) = attempt.first_content_ms {
                model.first_content.observe(ms);
            }
            model.hedge_count += u64::from(attempt.hedge);
            model.add_usage(attempt);
        }
    }

    pub(crate) fn count_canary(&mut self, record: &RequestRecord) {
        for attempt in &record.attempts {
            let model = self.models.of(&attempt.model);
            *model.canaries.entry(attempt.reason.map_or("ok", Reason::name)).or_default() += 1;
            model.add_usage(attempt);
        }
    }

    pub(crate) fn count_overdue(&mut self, model: &str, evidence: Evidence) {
        *self.models.of(model).overdue.entry(evidence.name()).or_default() += 1;
    }

    pub(crate) fn count_cooldown(&mut self, reason: Reason) {
        self.cooldowns[reason as usize] += 1;
    }

    pub(super) fn write(&self, page: &mut Page) -> fmt::Result {
        let requests = self.chains.iter().flat_map(|(agent, chain)| {
            zip(OUTCOMES, chain.requests).map(move |(outcome, count)| ([("agent", agent), ("outcome", outcome)], count))
        });
        page.counter("requests", "Requests that have ended, by who answered.", requests)?;
        let durations = self.chains.iter().map(|(agent, chain)| ([("agent", agent)], &chain.duration));
        page.histogram("request_duration_seconds", "Time to the end of a request, over all its attempts.", durations)?;

        let attempts = self.models.iter().flat_map(|(name, model)| {
            let failures = zip(Reason::ALL.iter().map(|it| it.name()), model.failures).filter(|(_, count)| *count > 0);
            let results = [("ok", model.answers)].into_iter().chain(failures);
            results.map(move |(result, count)| ([("model", name), ("result", result)], count))
        });
        page.counter("attempts", "Attempts that have ended: ok, or the reason.", attempts)?;
        let waits = self.models.iter().map(|(name, model)| ([("model", name)], &model.first_content));
        page.histogram("first_content_seconds", "Time from the start of an attempt to its first content.", waits)?;
        let tokens = self.models.iter().flat_map(|(name, model)| {
            zip(TOKEN_KINDS, model.tokens).map(move |(kind, count)| ([("model", name), ("kind", kind)], count))
        });
        page.counter("tokens", "Tokens used. Input includes cache reads and writes.", tokens)?;
        let costs = self.models.iter().flat_map(|(name, model)| {
            zip(ROLES, model.usd).map(move |(role, usd)| ([("model", name), ("role", role)], usd))
        });
        page.counter("cost_usd", "Estimated cost in US dollars, where the price is known.", costs)?;
        let hedges = self.models.iter().map(|(name, model)| ([("model", name)], model.hedge_count));
        page.counter("hedges", "Duplicates of an overdue attempt on the same model.", hedges)?;
        let canaries = self.models.iter().flat_map(|(name, model)| {
            model.canaries.iter().map(move |(result, count)| ([("model", name), ("result", *result)], *count))
        });
        page.counter("canaries", "Canary generations that have ended: ok, or the reason.", canaries)?;
        let overdue = self.models.iter().flat_map(|(name, model)| {
            model.overdue.iter().map(move |(evidence, count)| ([("model", name), ("evidence", *evidence)], *count))
        });
        page.counter("overdue_evidence", "Changes of the evidence about overdue attempts.", overdue)?;

        let outages = Reason::ALL.iter().zip(self.cooldowns).filter(|(reason, _)| policy::is_outage(**reason));
        let cooldowns = outages.map(|(reason, count)| ([("reason", reason.name())], count));
        page.counter("cooldowns", "Cooldowns entered, those heard from other replicas too.", cooldowns)
    }
}
