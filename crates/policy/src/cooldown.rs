//! The public description of a cooldown, and the events of its life cycle.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use protocol::Reason;

use crate::{Candidate, KeyId, RequestId};

/// How much a cooldown covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    Provider,
    Key,
    Model,
    KeyOnModel,
}

impl Scope {
    pub(crate) const ALL: [Scope; 4] = [Scope::Provider, Scope::Key, Scope::Model, Scope::KeyOnModel];

    pub fn name(self) -> &'static str {
        match self {
            Scope::Provider => "provider",
            Scope::Key => "key",
            Scope::Model => "model",
            Scope::KeyOnModel => "key_on_model",
        }
    }
}

/// What a cooldown applies to. Displays as its name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Target {
    pub scope: Scope,
    pub key: Option<KeyId>,
    /// A provider's id or a model's ref, as the scope says.
    pub name: Arc<str>,
}

impl Target {
    pub(crate) fn new(scope: Scope, candidate: &Candidate, key: KeyId) -> Self {
        let key = matches!(scope, Scope::Key | Scope::KeyOnModel).then_some(key);
        let name = if matches!(scope, Scope::Provider | Scope::Key) { &candidate.provider } else { &candidate.model };
        Self { scope, key, name: Arc::clone(name) }
    }

    /// Whether it blocks this model on at least one of its keys.
    pub fn covers(&self, candidate: &Candidate) -> bool {
        (self.name == candidate.model || self.name == candidate.provider)
            && self.key.is_none_or(|key| candidate.keys.contains(&key))
    }

    /// Whether a reset of these providers and refs lifts it; none means all. Resetting a ref frees that model
    /// entirely, so it also lifts what cools its provider or key.
    pub(crate) fn is_reset_by(&self, names: &[String]) -> bool {
        is_reset_by(&self.name, names)
    }
}

pub(crate) fn is_reset_by(target: &str, names: &[String]) -> bool {
    let is_provider_of = |provider: &str, model: &str| model.split_once('/').is_some_and(|(id, _)| id == provider);
    names.is_empty()
        || names.iter().any(|name| name == target || is_provider_of(name, target) || is_provider_of(target, name))
}

impl fmt::Display for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.name)
    }
}

/// The requests that share a cooldown.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CooldownPartition {
    Everyone,
    /// One entry of `clients`, whose own requests may have caused the failure.
    Client(Arc<str>),
    /// One conversation.
    Session(u64),
}

impl fmt::Display for CooldownPartition {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            CooldownPartition::Everyone => formatter.write_str("global"),
            CooldownPartition::Client(id) => write!(formatter, "client {id}"),
            CooldownPartition::Session(session) => write!(formatter, "session {session:016x}"),
        }
    }
}

/// The rule that started a cooldown. Displays in plain words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    Hint,
    KeyRefused,
    RetriesSpent,
    AnotherAnswered,
    FailuresInARow,
    TimeoutsInARow,
    ProbeFailed,
    CanaryFailed,
    NoHeaders,
    ConversationRejected,
    Flapping,
}

impl fmt::Display for Rule {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Rule::Hint => "the provider said how long to wait",
            Rule::KeyRefused => "asking again with this key would not help",
            Rule::RetriesSpent => "the request's retries were spent",
            Rule::AnotherAnswered => "another model answered the same request",
            Rule::FailuresInARow => "five requests failed in a row",
            Rule::TimeoutsInARow => "three timeouts in a row",
            Rule::ProbeFailed => "the probe failed",
            Rule::CanaryFailed => "an attempt was overdue and the canary failed",
            Rule::NoHeaders => "repeated attempts got no response headers",
            Rule::ConversationRejected => "only this conversation is known to fail",
            Rule::Flapping => "it failed again soon after it recovered",
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Cooldown {
    pub target: Target,
    pub partition: CooldownPartition,
    pub reason: Reason,
    pub rule: Rule,
    pub until: Instant,
    /// The duration for which it was set.
    pub length: Duration,
    /// The request that started it.
    pub request: RequestId,
    /// The key that was in use, and its index among the provider's keys, counting from 0.
    pub key: KeyId,
    pub key_index: usize,
    /// The provider's message or the evidence of silence, redacted.
    pub message: Arc<str>,
}

impl Cooldown {
    pub fn began(&self) -> Instant {
        self.until.checked_sub(self.length).unwrap_or(self.until)
    }
}

/// Why a cooldown is over. Displays in plain words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Expired,
    Answered,
    Reset,
    ConfigChanged,
    Evicted,
}

impl fmt::Display for Exit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Exit::Expired => "its time is up",
            Exit::Answered => "the model answered",
            Exit::Reset => "it was reset",
            Exit::ConfigChanged => "the configuration changed",
            Exit::Evicted => "the table of cooldowns is full",
        })
    }
}

/// What one replica learnt, for the others to [apply](crate::Health::apply).
#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    Cooled(Cooldown),
    Recovered(CooldownPartition, Target, Instant),
    Reset(Vec<String>, Instant),
}

impl Change {
    pub fn happened(&self) -> Instant {
        match self {
            Change::Cooled(cooldown) => cooldown.began(),
            Change::Recovered(.., at) | Change::Reset(_, at) => *at,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum HealthEvent {
    Entered(Cooldown),
    /// Follows each `Entered` exactly once.
    Left(Cooldown, Exit),
    /// For other replicas, not for people. Only what was learnt here, never what was applied.
    Learnt(Change),
}
