//! The clients whose error handling needs a specific response.

use http::HeaderMap;
use http::header::USER_AGENT;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum UserAgent {
    /// Sleeps for any `Retry-After`, sends 30 requests after a 503, and hides the message of a 429.
    Codex,
    /// Detects an error in a stream only if it is bare JSON.
    GeminiCli,
    /// Stops retrying only at a 503 with a wait beyond its 90 s window. It sends the user agent of Node's `fetch` or of
    /// the OpenAI SDK for JavaScript, so that SDK is treated the same.
    OpenClaw,
    /// Aborts a stream that has had only pings for several minutes.
    ClaudeCode,
    Other,
}

impl UserAgent {
    pub(crate) fn from_headers(headers: &HeaderMap) -> UserAgent {
        let agent = headers.get(USER_AGENT).map_or(&[][..], |value| value.as_bytes());
        if agent.starts_with(b"GeminiCLI") {
            UserAgent::GeminiCli
        } else if ["OpenAI/JS", "undici"].iter().any(|name| agent.starts_with(name.as_bytes())) {
            UserAgent::OpenClaw
        } else if agent.starts_with(b"claude-cli/") {
            UserAgent::ClaudeCode
        } else if headers.contains_key("originator") {
            UserAgent::Codex
        } else {
            UserAgent::Other
        }
    }
}
