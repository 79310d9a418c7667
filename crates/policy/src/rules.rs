//! What each failure reason implies: its fault domain, its cooldown scope and its use of `Retry-After`.

use std::time::Duration;

use protocol::{Failure, FailureDetail, Reason};

use crate::Scope;

/// The longest hint that is worth waiting for while another model could answer.
pub(crate) const SHORT_HINT: Duration = Duration::from_secs(2);
/// A hint of zero must still space out the probes.
const MIN_HINT: Duration = Duration::from_millis(100);
pub(crate) const MAX_HINT: Duration = Duration::from_hours(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FaultDomain {
    /// The model fails whatever the request.
    Model,
    /// The model may be failing, or this one request may trigger the failure.
    ModelOrRequest,
    /// Another key may succeed.
    Key,
    /// One of pinchhit's own timeouts fired.
    LocalTimeout,
    /// The failure says nothing about the provider's health.
    None,
}

pub(crate) fn get_fault_domain(reason: Reason) -> FaultDomain {
    use Reason::*;
    match reason {
        Overloaded | Network => FaultDomain::Model,
        ServerError | ProviderTimeout | EmptyResponse | BadResponse | Unknown => FaultDomain::ModelOrRequest,
        RateLimit | QuotaExhausted | Auth | KeyCommand | Billing | Permission | ModelNotFound => FaultDomain::Key,
        ClientIdleTimeout => FaultDomain::LocalTimeout,
        ContextOverflow | Unsupported | InvalidRequest | ContentFilter | Cancelled | OverBudget | GatewayError => {
            FaultDomain::None
        }
    }
}

/// Whether the failure concerns the model or its key rather than this one request.
pub fn is_outage(reason: Reason) -> bool {
    get_fault_domain(reason) != FaultDomain::None
}

/// Whether the same request may succeed within minutes, with no action by the user.
pub(crate) fn is_transient(reason: Reason) -> bool {
    matches!(reason, Reason::RateLimit | Reason::GatewayError)
        || !matches!(get_fault_domain(reason), FaultDomain::Key | FaultDomain::None)
}

pub(crate) fn is_limit(reason: Reason) -> bool {
    matches!(reason, Reason::RateLimit | Reason::QuotaExhausted)
}

/// A rejection of the key that one request can provoke: a firewall blocks its text, or the remaining credit does not
/// cover its output cap.
pub(crate) fn is_ambiguous_rejection(failure: &Failure) -> bool {
    matches!(failure.reason, Reason::Billing | Reason::Permission)
}

/// Wider than [`FaultDomain::ModelOrRequest`]: a request can also ask for a feature that the key may not use, or be so
/// large that the provider drops the connection.
pub(crate) fn may_be_caused_by_request(failure: &Failure) -> bool {
    match failure.reason {
        Reason::Network => failure.detail != Some(FailureDetail::Unreachable),
        _ if is_ambiguous_rejection(failure) => true,
        reason => matches!(get_fault_domain(reason), FaultDomain::ModelOrRequest | FaultDomain::LocalTimeout),
    }
}

/// Returns the narrowest scope that can have caused the failure.
pub(crate) fn get_scope(failure: &Failure) -> Scope {
    match failure.reason {
        Reason::Network if failure.detail == Some(FailureDetail::Unreachable) => Scope::Provider,
        Reason::Auth | Reason::KeyCommand | Reason::Billing => Scope::Key,
        reason if get_fault_domain(reason) == FaultDomain::Key => Scope::KeyOnModel,
        _ => Scope::Model,
    }
}

/// Returns the provider's hint if it sets the length of a cooldown.
pub(crate) fn get_cooldown_hint(failure: &Failure) -> Option<Duration> {
    let hint = failure.retry_after?.clamp(MIN_HINT, MAX_HINT);
    let is_model_fault = matches!(get_fault_domain(failure.reason), FaultDomain::Model | FaultDomain::ModelOrRequest);
    (is_limit(failure.reason) || is_model_fault && hint > SHORT_HINT).then_some(hint)
}
