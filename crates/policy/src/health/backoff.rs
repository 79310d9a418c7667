//! The length of a cooldown.

use std::time::{Duration, Instant};

use protocol::{Failure, Reason};

use crate::Rule;
use crate::rules::{self, FaultDomain};

/// A model that fails within this time of a recovery is flapping.
const STABILITY_PERIOD: Duration = Duration::from_mins(2);
const MAX_FLAPPING_LENGTH: Duration = Duration::from_mins(2);
/// Each probe of a model that fails in mid-answer cuts a caller's answer, so those probes are rarer.
const MAX_MID_ANSWER_LENGTH: Duration = Duration::from_mins(5);
/// Rate limits are mostly per minute, so a longer cooldown would waste the primary's capacity.
const MAX_RATE_LIMIT_FLAPPING_LENGTH: Duration = Duration::from_mins(1);
/// A provider's hint is extended only from this relapse on.
const RELAPSES_TO_EXTEND_HINT: u32 = 2;

/// Outlives the cooldowns of one target, so that a recovery alone does not reset the backoff.
#[derive(Debug, Default)]
pub(super) struct BackoffState {
    /// The number of doublings that relapses have earned.
    flap_level: u32,
    /// When the first answer was completed after the latest cooldown.
    stable_since: Option<Instant>,
    has_cooled: bool,
}

pub(super) struct BackoffInput<'a> {
    pub(super) failure: &'a Failure,
    pub(super) rule: Rule,
    /// The length of an expired cooldown from which the target has not recovered.
    pub(super) previous_length: Option<Duration>,
    pub(super) is_mid_answer: bool,
    /// With no other model in the chain, there is nothing to flap between.
    pub(super) has_alternative: bool,
}

impl BackoffState {
    pub(super) fn record_completed_answer(&mut self, now: Instant) {
        self.stable_since.get_or_insert(now);
    }

    /// Returns the length of the cooldown that starts now, and the rule that decided it.
    pub(super) fn advance(&mut self, input: &BackoffInput<'_>, now: Instant) -> (Duration, Rule) {
        if self.stable_since.take().is_some_and(|since| now >= since + STABILITY_PERIOD) {
            *self = Self::default();
        }
        let is_repeat = std::mem::replace(&mut self.has_cooled, true);
        let is_relapse = is_repeat && (input.is_mid_answer || input.previous_length.is_none());
        if is_relapse {
            self.flap_level = (self.flap_level + if input.is_mid_answer { 2 } else { 1 }).min(10);
        }
        let (initial, max) = get_length_range(input.failure.reason, input.rule);
        let flapping_max = match input.failure.reason {
            Reason::RateLimit => MAX_RATE_LIMIT_FLAPPING_LENGTH,
            _ if input.is_mid_answer => MAX_MID_ANSWER_LENGTH,
            _ => MAX_FLAPPING_LENGTH,
        };
        let flapping_length = (initial * (1 << self.flap_level)).min(flapping_max.max(max));
        let is_flapping = is_relapse && input.has_alternative && rules::is_transient(input.failure.reason);
        match rules::get_cooldown_hint(input.failure) {
            Some(hint) if is_flapping && self.flap_level >= RELAPSES_TO_EXTEND_HINT && flapping_length > hint => {
                (flapping_length, Rule::Flapping)
            }
            Some(hint) => (hint, Rule::Hint),
            // These rules carry more information, and `CanaryFailed` also decides how the model is probed.
            None if is_flapping && matches!(input.rule, Rule::CanaryFailed | Rule::ConversationRejected) => {
                (flapping_length, input.rule)
            }
            None if is_flapping => (flapping_length, Rule::Flapping),
            None => {
                let doubled = input.previous_length.map(|length| length.saturating_mul(2));
                (doubled.map_or(initial, |length| length.clamp(initial, max)), input.rule)
            }
        }
    }
}

/// Returns the first length, and the limit to which failed probes double it. Where a probe costs a caller next to
/// nothing, the limit lets a recovered model serve again within 30 s.
fn get_length_range(reason: Reason, rule: Rule) -> (Duration, Duration) {
    let (initial_seconds, max_seconds) = match (reason, rule) {
        (_, Rule::CanaryFailed) => (10, 10),
        (_, Rule::NoHeaders) => (30, 300),
        (Reason::RateLimit, _) => (15, 25),
        (Reason::QuotaExhausted, _) => (600, 3600),
        (Reason::ClientIdleTimeout, _) => (120, 600),
        (Reason::Billing | Reason::Permission, _) => (25, 300),
        _ if rules::get_fault_domain(reason) == FaultDomain::Key => (120, 1800),
        (_, Rule::ConversationRejected) => (20, 300),
        _ => (5, 20),
    };
    (Duration::from_secs(initial_seconds), Duration::from_secs(max_seconds))
}
