//! Selects the client headers that are forwarded to the provider.

use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue};

use super::Request;
use crate::ProviderProtocol;

/// Forwarding uses an allowlist, so that no credential, account or routing header can leak. Coding plans admit only
/// known user agents, and prompt caches are keyed by session.
const COMMON_FORWARDED_HEADERS: [&str; 6] =
    ["user-agent", "http-referer", "x-title", "session-id", "session_id", "x-session-affinity"];
const JSON: HeaderValue = HeaderValue::from_static("application/json");

pub fn build_provider_headers(request: &Request, api: ProviderProtocol, is_translated: bool) -> HeaderMap {
    // Includes capacity for the headers that the transport adds.
    let mut headers = HeaderMap::with_capacity(8);
    headers.insert(CONTENT_TYPE, JSON);
    for (name, value) in request.headers() {
        if !is_translated
            && (COMMON_FORWARDED_HEADERS.contains(&name.as_str())
                || request.api().adapter().forwards_header(name.as_str()))
        {
            headers.append(name, value.clone());
        }
    }
    for (name, value) in api.required_headers() {
        headers.entry(name).or_insert(value);
    }
    headers
}
