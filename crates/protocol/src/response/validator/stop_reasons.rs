//! Recognizes stop reasons that report a failure. Hosts add their own to every API's list.

use crate::Reason;
use crate::response::event_decoder::{DecodeError, DecodeResult};
use json::Value;

/// Lower-case substrings of a stop reason. The first match applies.
const FAILURE_KEYWORDS: [(&str, Reason); 17] = [
    ("network", Reason::Network),
    ("disconnect", Reason::Network),
    ("timeout", Reason::ProviderTimeout),
    ("timed_out", Reason::ProviderTimeout),
    ("deadline", Reason::ProviderTimeout),
    ("overload", Reason::Overloaded),
    ("insufficient_system_resource", Reason::Overloaded),
    ("malformed", Reason::BadResponse),
    ("function_call_filter", Reason::BadResponse),
    ("unexpected_tool_call", Reason::BadResponse),
    ("too_many_tool_calls", Reason::BadResponse),
    ("schema_enforcement_failed", Reason::BadResponse),
    ("error", Reason::ServerError),
    ("abort", Reason::ServerError),
    ("cancel", Reason::ServerError),
    ("interrupt", Reason::ServerError),
    ("fail", Reason::ServerError),
];

/// Call it only for a `stop_reason` that the API does not define as a success.
pub(crate) fn check_stop_reason(stop_reason: Value<'_>) -> DecodeResult<'_> {
    let name = stop_reason.text().to_ascii_lowercase();
    match FAILURE_KEYWORDS.iter().find(|(keyword, _)| name.contains(keyword)) {
        Some((_, reason)) => Err(DecodeError::from_stop_reason(*reason, stop_reason)),
        None => Ok(()),
    }
}
