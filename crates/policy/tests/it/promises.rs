//! What must hold after every step, stated without the help of policy's own tables.

use std::collections::BTreeMap;
use std::time::Instant;

use policy::Reason::*;
use policy::*;

use crate::testbed::{End, Request, RequestOptions, secs};

#[derive(Default)]
pub struct Auditor {
    /// The cooldowns that have been entered and not left.
    pub announced: BTreeMap<(CooldownPartition, Target), Cooldown>,
    pub entered: Vec<Cooldown>,
    pub exits: Vec<Exit>,
    pub learnt: Vec<Change>,
    /// The models for which a canary has timed out or errored.
    failed_canaries: Vec<std::sync::Arc<str>>,
}

impl Auditor {
    pub fn record_canary(&mut self, candidate: &Candidate, outcome: CanaryOutcome) {
        let has_failed = matches!(outcome, CanaryOutcome::TimedOut | CanaryOutcome::Errored { .. });
        if has_failed && !self.failed_canaries.contains(&candidate.model) {
            self.failed_canaries.push(candidate.model.clone());
        }
    }

    /// `request` is the one that has just taken a step, if any did.
    pub fn check(&mut self, health: &mut Health, request: Option<&Request>, now: Instant) {
        let events: Vec<_> = health.drain_events().collect();
        for event in events {
            match event {
                HealthEvent::Entered(cooldown) => {
                    if cooldown.rule == Rule::CanaryFailed {
                        assert_eq!((cooldown.target.scope, cooldown.reason), (Scope::Model, ProviderTimeout));
                        assert!(request.is_none() || self.failed_canaries.contains(&cooldown.target.name));
                    } else if let Some(request) = request {
                        blame_is_narrow(&cooldown, request);
                    }
                    self.entered.push(cooldown.clone());
                    let twice = self.announced.insert((cooldown.partition.clone(), cooldown.target.clone()), cooldown);
                    assert_eq!(twice, None, "entered twice");
                }
                HealthEvent::Left(cooldown, exit) => {
                    assert!(exit != Exit::Expired || cooldown.until <= now, "expired early: {cooldown:?}");
                    self.announced.remove(&(cooldown.partition, cooldown.target)).expect("left, but never entered");
                    self.exits.push(exit);
                }
                HealthEvent::Learnt(change) => self.learnt.push(change),
            }
        }
        let mut shown = health.cooldowns(now);
        shown.retain(|cooldown| cooldown.until > now);
        assert!(shown.iter().all(|it| self.announced.contains_key(&(it.partition.clone(), it.target.clone()))));
        assert!(shown.iter().all(|it| it.until <= now + secs(3600)), "a cooldown of over an hour");
        assert!(self.announced.values().filter(|it| it.until > now).count() <= shown.len(), "a hidden cooldown");
        if let Some(request) = request {
            the_turn_ends(request, now);
            no_model_is_withheld(request);
        }
    }
}

fn blame_is_narrow(cooldown: &Cooldown, request: &Request) {
    assert_eq!(cooldown.request, RequestId(request.options.id));
    let is_cause = |(spec, failure): &(AttemptSpec, Failure)| {
        let candidate = &request.chain.candidates[spec.candidate_index];
        let key = Some(candidate.keys[spec.key_index]);
        let (scope, name, key) = match failure.reason {
            Auth | KeyCommand | Billing => (Scope::Key, &candidate.provider, key),
            RateLimit | QuotaExhausted | Permission | ModelNotFound => (Scope::KeyOnModel, &candidate.model, key),
            Network if failure.detail == Some(FailureDetail::Unreachable) => {
                (Scope::Provider, &candidate.provider, None)
            }
            ClientIdleTimeout
                if !matches!(
                    cooldown.rule,
                    Rule::TimeoutsInARow | Rule::ProbeFailed | Rule::Flapping | Rule::ConversationRejected
                ) =>
            {
                return false;
            }
            ContextOverflow | Unsupported | InvalidRequest | ContentFilter | Cancelled | OverBudget | GatewayError => {
                return false;
            }
            _ => (Scope::Model, &candidate.model, None),
        };
        failure.reason == cooldown.reason && cooldown.target == Target { scope, key, name: name.clone() }
    };
    let is_abandoned = cooldown.rule == Rule::TimeoutsInARow && matches!(request.end, Some((End::Cancelled, _)));
    assert!(
        is_abandoned || request.failures.iter().any(is_cause),
        "{cooldown:?} does not follow from {:?}",
        request.failures
    );
    match (request.chain.scope, &cooldown.partition) {
        (CooldownScope::Global, CooldownPartition::Everyone) => {}
        (CooldownScope::Global, CooldownPartition::Client(id)) => assert_eq!(Some(id), request.options.client.as_ref()),
        (CooldownScope::Global | CooldownScope::Session, CooldownPartition::Session(session)) => {
            assert_eq!(*session, request.options.session.unwrap_or(!request.options.id))
        }
        mismatch => panic!("{mismatch:?}"),
    }
}

fn the_turn_ends(request: &Request, now: Instant) {
    assert!(request.running.len() <= 2, "three attempts at once");
    assert!(now <= request.began + Timeouts::DEFAULT.total, "the request outlives its timeout");
    let has_future = !request.running.is_empty() || request.state.get_deadline() <= now + secs(10);
    assert!(request.end.is_some() || has_future, "the request hangs");
    let (retries, repeats, hints, hedges) = (request.chain.retry_delays.len(), 3, 2, 1);
    let most: usize =
        request.chain.candidates.iter().map(|it| it.keys.len() + retries + repeats + hints + hedges).sum();
    assert!(request.attempts.len() <= most, "calls without end: {}", request.calls());
}

fn no_model_is_withheld(request: &Request) {
    let RequestOptions { start, insist, first_only, .. } = request.options;
    let places = start..if first_only { start + 1 } else { request.chain.candidates.len() };
    assert!(request.attempts.iter().all(|(spec, _)| places.contains(&spec.candidate_index)), "a model out of bounds");
    assert!(!insist || request.attempts[0].0.candidate_index == start, "the chosen model was passed over");
    let was_stopped = request.failures.iter().any(|(_, failure)| matches!(failure.reason, ContentFilter | Cancelled));
    if matches!(request.end, Some((End::Exhausted(outcome), _)) if !matches!(outcome, FailureOutcome::TimedOut(_)))
        && !was_stopped
        && request.options.operation == Operation::Generation
    {
        let overflowed = request.failures.iter().any(|(_, failure)| failure.reason == ContextOverflow);
        for place in places {
            let may_be_too_small = overflowed && request.chain.candidates[place].context_window.is_some();
            let was_tried = request.attempts.iter().any(|(spec, _)| spec.candidate_index == place);
            assert!(was_tried || may_be_too_small, "failed without trying model {place}: {}", request.calls());
        }
    }
}
