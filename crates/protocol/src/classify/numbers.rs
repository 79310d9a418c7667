//! What vendors' own error numbers mean. Those that two vendors use differently are left to the words.

use crate::Reason::{self, *};

/// MiniMax's numbers, from `base_resp` or the brackets that close its messages.
pub fn minimax(code: u64) -> Option<Reason> {
    Some(match code {
        1001 => ProviderTimeout,
        1002 | 1041 | 2045 => RateLimit,
        1004 | 2049 => Auth,
        1008 => Billing,
        1026 | 1027 => ContentFilter,
        1039 => ContextOverflow,
        2013 => InvalidRequest,
        2056 => QuotaExhausted,
        2061 => Permission,
        _ => return None,
    })
}

/// Z.ai's numbers, from `error.code`.
pub fn zai(code: u64) -> Option<Reason> {
    Some(match code {
        1110..=1112 | 1121 => Auth,
        1113 | 1309 => Billing,
        1220 | 1311 => Permission,
        1234 => ServerError,
        1211 | 1221 | 1222 => ModelNotFound,
        1261 => ContextOverflow,
        1301 => ContentFilter,
        1302 | 1303 => RateLimit,
        1305 | 1312 => Overloaded,
        1304 | 1308 | 1310 => QuotaExhausted,
        _ => return None,
    })
}
