use std::fmt;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

macro_rules! reasons {
    ($($variant:ident $name:literal $words:literal,)*) => {
        /// Why an attempt failed.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
        pub enum Reason {
            $(#[serde(rename = $name)] $variant,)*
        }

        impl Reason {
            pub const ALL: &[Reason] = &[$(Reason::$variant,)*];

            /// The name used in configuration, the admin API, logs and metrics.
            pub fn name(self) -> &'static str {
                match self {
                    $(Reason::$variant => $name,)*
                }
            }

            /// A predicate that completes "The model …".
            pub fn in_words(self) -> &'static str {
                match self {
                    $(Reason::$variant => $words,)*
                }
            }
        }
    };
}

// Stored by position, so new reasons go at the end.
reasons! {
    Overloaded "overloaded" "is overloaded",
    ServerError "server_error" "had a server error",
    ProviderTimeout "provider_timeout" "timed out at the provider",
    EmptyResponse "empty_response" "returned an empty response",
    BadResponse "bad_response" "returned an invalid response",
    Unknown "unknown" "failed for an unknown reason",
    Network "network" "had a connection failure",
    RateLimit "rate_limit" "is rate-limited",
    QuotaExhausted "quota_exhausted" "has used up its quota",
    Auth "auth" "rejected the API key",
    Billing "billing" "is out of credit",
    Permission "permission" "is not permitted for this key",
    ModelNotFound "model_not_found" "was not found at its provider",
    ContextOverflow "context_overflow" "has too small a window for this request",
    Unsupported "unsupported" "does not support this request",
    InvalidRequest "invalid_request" "rejected the request as invalid",
    ContentFilter "content_filter" "was blocked by a content filter",
    ClientIdleTimeout "client_idle_timeout" "exceeded a pinchhit timeout",
    Cancelled "cancelled" "was cancelled",
    OverBudget "over_budget" "would exceed the daily budget",
    GatewayError "gateway_error" "could not be called because of a fault in pinchhit or its machine",
    KeyCommand "key_command" "got no key from apiKeyCommand",
}

impl fmt::Display for Reason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

/// A subtype of a failure that affects what happens next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureDetail {
    /// The connection failed, so the provider's other models are unreachable too.
    Unreachable,
    /// A [`Repair`](crate::Repair) may make the model accept the request: send it again with that repair.
    Repairable,
    /// The continuation was refused or does not overlap the interrupted text: resend the original request.
    JoinUnverified,
    /// The provider indicated that a retry would fail.
    NoRetry,
}

/// A failure, classified once, where it was seen.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{reason}: {message}")]
pub struct Failure {
    pub reason: Reason,
    /// The provider's HTTP status, if one was received.
    pub status: Option<u16>,
    /// The provider's own hint, uncapped.
    pub retry_after: Option<Duration>,
    /// For display only. No logic depends on it.
    pub message: String,
    pub detail: Option<FailureDetail>,
}

impl Failure {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, status: None, retry_after: None, message: message.into(), detail: None }
    }

    pub fn with_detail(self, detail: FailureDetail) -> Self {
        Self { detail: Some(detail), ..self }
    }
}
