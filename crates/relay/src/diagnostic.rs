//! Requests that neither read nor change live health: drills with injected faults, checks and canaries.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{self, BoxFuture};
use policy::{AttemptPlan, Chain, OverdueThreshold};
use protocol::{Failure, Reason};
use serde::{Deserialize, Serialize};
use upstream::{UpstreamError, UpstreamResponse};
use utoipa::ToSchema;

/// The overdue threshold of a model whose silence is injected, so that a drill takes seconds.
const DRILL_OVERDUE_THRESHOLD: Duration = Duration::from_secs(1);
/// Ends an injected silence that no other model replaces.
const DRILL_STALL_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, Default)]
pub struct DiagnosticOptions {
    /// Injected into the first candidate.
    pub fault: Option<Fault>,
    /// Uses only this one of the provider's keys, and does not retry.
    pub key_index: Option<usize>,
}

impl DiagnosticOptions {
    /// Returns the chain to run in place of `live_chain`.
    pub(crate) fn adapt_chain(self, live_chain: &Chain, plan: &AttemptPlan) -> Arc<Chain> {
        let mut chain = live_chain.clone();
        if self.key_index.is_some() {
            chain.retry_delays.clear();
            chain.candidates.iter_mut().for_each(|candidate| candidate.keys.truncate(1));
        }
        for (index, candidate) in chain.candidates.iter_mut().enumerate() {
            candidate.timeouts.overdue = OverdueThreshold::Never;
            if matches!(self.fault, Some(Fault::Silence | Fault::Stall)) && plan.is_first_choice(index) {
                candidate.timeouts.overdue = OverdueThreshold::Fixed(DRILL_OVERDUE_THRESHOLD);
                (candidate.timeouts.idle, candidate.timeouts.stall) = (DRILL_STALL_TIMEOUT, DRILL_STALL_TIMEOUT);
            }
        }
        Arc::new(chain)
    }

    pub(crate) fn get_fault(self, chain: &Chain, plan: &AttemptPlan, candidate_index: usize) -> Option<Fault> {
        let first_provider = &chain.candidates[*plan.candidate_order.first()?].provider;
        let shares_key = chain.candidates[candidate_index].provider == *first_provider;
        self.fault.filter(|fault| plan.is_first_choice(candidate_index) || *fault == Fault::BadKey && shares_key)
    }
}

/// A fault that a drill injects, or that the demo's simulated providers show.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Fault {
    Overload,
    RateLimit,
    /// In a drill it affects the provider's other models too, as a real one would.
    BadKey,
    /// A blackhole: the request is accepted and never answered.
    #[serde(alias = "blackhole")]
    Silence,
    /// The connection drops in mid-answer. In a drill the model is really called, once.
    Cut,
    /// The model goes silent in mid-answer. In a drill the model is really called, once.
    Stall,
}

impl Fault {
    pub const ALL: [Fault; 6] = [Self::Overload, Self::RateLimit, Self::BadKey, Self::Silence, Self::Stall, Self::Cut];

    /// Returns the stand-in for the provider call, or `None` if the real call is made.
    pub(crate) fn inject(
        self,
        attempt_index: usize,
    ) -> Option<BoxFuture<'static, Result<UpstreamResponse, UpstreamError>>> {
        let failure = match self {
            Self::Cut | Self::Stall if attempt_index == 0 => return None,
            Self::Silence | Self::Stall => return Some(future::pending().boxed()),
            Self::Overload => build_injected_failure(Reason::Overloaded, Some(503)),
            Self::RateLimit => Failure {
                retry_after: Some(Duration::from_mins(1)),
                ..build_injected_failure(Reason::RateLimit, Some(429))
            },
            Self::BadKey => build_injected_failure(Reason::Auth, Some(401)),
            Self::Cut => build_injected_failure(Reason::Network, None),
        };
        Some(future::ready(Err(failure.into())).boxed())
    }
}

pub(crate) fn build_injected_failure(reason: Reason, status: Option<u16>) -> Failure {
    Failure { status, ..Failure::new(reason, "faked by the drill") }
}
