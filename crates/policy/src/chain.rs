//! The part of the configuration that policy reads.

use std::sync::Arc;
use std::time::Duration;

use protocol::Reason;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A one-way fingerprint of a key and the address it is sent to, the same on every replica.
/// Changing either gives a new one, which starts clean.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct KeyId(pub u64);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Candidate {
    /// The model's ref: its provider, a slash, its id.
    pub model: Arc<str>,
    pub provider: Arc<str>,
    /// At least one, also for a provider that takes no key.
    pub keys: Vec<KeyId>,
    pub context_window: Option<u64>,
    pub timeouts: Timeouts,
    /// `None` if no canary may be sent.
    pub canary: Option<CanaryKind>,
}

/// The request that tests whether a silent model is alive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CanaryKind {
    /// A minimal generation without user text.
    Generation,
    /// A request for the model list. A local server may run one generation at a time, so a second would only queue.
    ModelList,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timeouts {
    pub connect: Duration,
    /// The longest time without a byte.
    pub idle: Duration,
    pub idle_origin: IdleOrigin,
    /// The longest time without content.
    pub stall: Duration,
    /// The longest time from a request's first attempt on this model.
    pub total: Duration,
    pub overdue: OverdueThreshold,
}

/// Where [`Timeouts::idle`] comes from, which decides whether it applies to a model that is known to be alive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IdleOrigin {
    /// Always applies.
    Configured,
    /// The short default of a model that never reasons. Always applies to a streamed request.
    NonReasoningDefault,
    /// Is suspended while the model is known to be alive and may be reasoning.
    Default,
}

/// The time without content after which an attempt is overdue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OverdueThreshold {
    /// Derived from the model's recent latency.
    Adaptive,
    Fixed(Duration),
    Never,
}

impl Timeouts {
    pub const DEFAULT: Self = Self {
        connect: Duration::from_secs(10),
        idle: Duration::from_secs(240),
        idle_origin: IdleOrigin::Default,
        stall: Duration::from_secs(900),
        total: Duration::from_secs(3600),
        overdue: OverdueThreshold::Adaptive,
    };
}

/// Who learns from a failure.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum CooldownScope {
    /// All sessions learn from one failure.
    #[default]
    Global,
    /// Each session learns from its own failures.
    Session,
    /// Nothing is remembered: every request starts at the head of the chain.
    Run,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Chain {
    pub candidates: Vec<Candidate>,
    /// The pause before each retry of the same model.
    pub retry_delays: Vec<Duration>,
    pub scope: CooldownScope,
    /// Reasons that would go back to the caller, and go to the next model instead.
    pub fallback_on: Vec<Reason>,
}

impl Chain {
    pub const DEFAULT_RETRY_DELAYS: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(1)];

    /// A chain with the default settings.
    pub fn new(candidates: Vec<Candidate>) -> Self {
        Self {
            candidates,
            retry_delays: Self::DEFAULT_RETRY_DELAYS.to_vec(),
            scope: CooldownScope::Global,
            fallback_on: Vec::new(),
        }
    }
}
