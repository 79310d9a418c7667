//! The stored code and name of each variant of the enums in `policy` and `protocol`.
//!
//! A row is `Variant = code "name"`. The request log stores the code and Valkey the name, and neither may ever change
//! or be reused. Release 0.1.0 drops a whole Valkey message that has an unknown name, so a later `Reason` or `Rule`
//! ends its row with `or Variant`: the 0.1.0 variant that is sent beside it, for replicas that do not know it.

use policy::{ClientProtocol, Operation, Outcome, Reason, Rule, Scope, ServiceTier};

use crate::decode::DecodeError;

pub(crate) trait StoredEnum: Copy {
    fn to_code(self) -> u8;
    fn from_code(code: u8) -> Result<Self, DecodeError>;
    fn to_stored_name(self) -> &'static str;
    fn from_stored_name(name: &str) -> Result<Self, DecodeError>;
    /// The substitute for a variant that release 0.1.0 does not have.
    fn to_fallback(self) -> Option<Self>;
}

macro_rules! stored_enum {
    ($type:ident { $($variant:ident = $code:literal $name:literal $(or $fallback:ident)?,)* }) => {
        impl StoredEnum for $type {
            fn to_code(self) -> u8 {
                match self { $(Self::$variant => $code,)* }
            }

            fn from_code(code: u8) -> Result<Self, DecodeError> {
                match code {
                    $($code => Ok(Self::$variant),)*
                    _ => Err(DecodeError::UnknownVariant { type_name: stringify!($type), value: code.to_string() }),
                }
            }

            fn to_stored_name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            fn from_stored_name(name: &str) -> Result<Self, DecodeError> {
                match name {
                    $($name => Ok(Self::$variant),)*
                    _ => Err(DecodeError::UnknownVariant { type_name: stringify!($type), value: name.to_owned() }),
                }
            }

            fn to_fallback(self) -> Option<Self> {
                match self { $(Self::$variant => None $(.or(Some(Self::$fallback)))?,)* }
            }
        }
    };
}

stored_enum!(Reason {
    Overloaded = 0 "overloaded",
    ServerError = 1 "server_error",
    ProviderTimeout = 2 "provider_timeout",
    EmptyResponse = 3 "empty_response",
    BadResponse = 4 "bad_response",
    Unknown = 5 "unknown",
    Network = 6 "network",
    RateLimit = 7 "rate_limit",
    QuotaExhausted = 8 "quota_exhausted",
    Auth = 9 "auth",
    Billing = 10 "billing",
    Permission = 11 "permission",
    ModelNotFound = 12 "model_not_found",
    ContextOverflow = 13 "context_overflow",
    Unsupported = 14 "unsupported",
    InvalidRequest = 15 "invalid_request",
    ContentFilter = 16 "content_filter",
    ClientIdleTimeout = 17 "client_idle_timeout",
    Cancelled = 18 "cancelled",
    OverBudget = 19 "over_budget",
    GatewayError = 20 "gateway_error",
    KeyCommand = 21 "key_command",
});

stored_enum!(Rule {
    Hint = 0 "hint",
    KeyRefused = 1 "key_refused",
    RetriesSpent = 2 "retries_spent",
    AnotherAnswered = 3 "another_answered",
    FailuresInARow = 4 "failures_in_a_row",
    TimeoutsInARow = 5 "timeouts_in_a_row",
    ProbeFailed = 6 "probe_failed",
    CanaryFailed = 7 "canary_failed" or ProbeFailed,
    NoHeaders = 8 "no_headers" or TimeoutsInARow,
    ConversationRejected = 9 "conversation_rejected" or KeyRefused,
    Flapping = 10 "flapping" or ProbeFailed,
});

stored_enum!(Operation {
    Generation = 0 "generation",
    TokenCount = 1 "token_count",
    Canary = 2 "canary",
});

stored_enum!(Scope {
    Provider = 0 "provider",
    Key = 1 "key",
    Model = 2 "model",
    KeyOnModel = 3 "key_on_model",
});

stored_enum!(Outcome {
    Answered = 0 "answered",
    Failed = 1 "failed",
    Cancelled = 2 "cancelled",
});

stored_enum!(ServiceTier {
    Standard = 0 "standard",
    Flex = 1 "flex",
    Priority = 2 "priority",
    Ultrafast = 3 "ultrafast",
    Other = 4 "other",
});

stored_enum!(ClientProtocol {
    Chat = 0 "openai-completions",
    Responses = 1 "openai-responses",
    Messages = 2 "anthropic-messages",
    Gemini = 3 "google-generative-ai",
});

#[cfg(test)]
mod tests {
    use super::*;

    fn list_names<T: StoredEnum>() -> Vec<&'static str> {
        (0..=u8::MAX).filter_map(|code| T::from_code(code).ok()).map(T::to_stored_name).collect()
    }

    /// `released` is in the order of the codes.
    fn check_compatibility<T: StoredEnum>(released: &str, needs_fallback: bool) {
        let (released, names) = (released.split_whitespace().collect::<Vec<_>>(), list_names::<T>());
        assert_eq!(names[..released.len()], released);
        for name in names[released.len()..].iter().filter(|_| needs_fallback) {
            let fallback = T::from_stored_name(name).unwrap().to_fallback().map(T::to_stored_name);
            assert!(fallback.is_some_and(|it| released.contains(&it)), "{name} needs `or` and a variant of 0.1.0");
        }
    }

    #[test]
    fn released_codes_and_names_are_unchanged() {
        check_compatibility::<Reason>(
            "overloaded server_error provider_timeout empty_response bad_response unknown network rate_limit \
             quota_exhausted auth billing permission model_not_found context_overflow unsupported invalid_request \
             content_filter client_idle_timeout cancelled over_budget gateway_error key_command",
            true,
        );
        check_compatibility::<Rule>(
            "hint key_refused retries_spent another_answered failures_in_a_row timeouts_in_a_row probe_failed",
            true,
        );
        check_compatibility::<Scope>("provider key model key_on_model", false);
        check_compatibility::<Outcome>("answered failed cancelled", false);
        check_compatibility::<ClientProtocol>(
            "openai-completions openai-responses anthropic-messages google-generative-ai",
            false,
        );
    }

    #[test]
    fn a_later_variant_has_its_fallback() {
        #[derive(Clone, Copy, Debug, PartialEq)]
        enum Example {
            Later,
            Released,
        }
        stored_enum!(Example { Released = 0 "released", Later = 1 "later" or Released, });
        assert_eq!((Example::Later.to_code(), Example::Later.to_fallback()), (1, Some(Example::Released)));
        assert_eq!(Example::Released.to_fallback(), None);
    }
}
