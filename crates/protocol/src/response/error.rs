//! Errors that are returned to a client.

use std::fmt::Write;
use std::sync::LazyLock;
use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderMap, HeaderValue, Response, StatusCode};
use regex_lite::Regex;

use super::user_agent::UserAgent;
use crate::{ClientProtocol, Reason};

/// The longest delay for which an error is retryable. Some clients would sleep for any delay without a message.
const MAX_RETRY_AFTER_SECONDS: u64 = 120;
/// The longest delay of pinchhit's own limits that OpenClaw is told to wait for.
const OPENCLAW_MAX_RETRY_AFTER_SECONDS: u64 = 60;
/// Longer than OpenClaw's 90 s retry window.
const OPENCLAW_STOP_SECONDS: u64 = 120;
/// The prefix that makes Claude Code and OpenClaw compact their context.
const OVERFLOW_PREFIX: &str = "prompt is too long";

static OVERFLOW_WORDING: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?xi)
        (prompt|input|request|context|message|payload)[\ _]((is|was|entity|size)[\ _])?too[\ _](long|large|big)
        | (max(imum)?[\ _])?(context|prompt)[\ _](length|window|size|overflow|limit)([\ _]exceeded)?
        | too[\ _]many[\ _](input[\ _])?tokens | token[\ _]limit | input[\ _](token[\ _]count|length)
        | exceeds?\ (the\ )?(model'?s?\ )?max(imum)? | reduce\ the\ length";
    Regex::new(pattern).expect("the pattern is valid")
});

/// OpenClaw does not compact if an overflow message also mentions rate limits.
static RATE_WORDING: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?i)rate[ _-]?limit(ed)?|too many requests").expect("the pattern is valid"));

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    InvalidRequest,
    Unauthorized,
    Forbidden,
    NotFound,
    TooLarge,
    /// Worded so that clients compact their context.
    ContextOverflow,
    ContentFilter,
    RateLimited,
    Unavailable,
    /// A fault in pinchhit itself.
    Internal,
}

impl ErrorKind {
    fn default_status(self) -> u16 {
        match self {
            Self::InvalidRequest | Self::ContextOverflow | Self::ContentFilter => 400,
            Self::Unauthorized => 401,
            Self::Forbidden => 403,
            Self::NotFound => 404,
            Self::TooLarge => 413,
            Self::RateLimited => 429,
            Self::Internal => 500,
            Self::Unavailable => 503,
        }
    }
}

/// One failed attempt, as reported to the client.
#[derive(Clone, Debug, PartialEq)]
pub struct AttemptNote {
    pub model: String,
    pub reason: Reason,
    pub status: Option<u16>,
    /// The provider's message, with keys redacted.
    pub message: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ApiError {
    pub kind: ErrorKind,
    /// Overrides the default status of `kind`.
    pub status: Option<u16>,
    pub message: String,
    /// The delay after which a retry can succeed.
    pub retry_after: Option<Duration>,
    /// No retry can succeed, for example because every key was rejected or a budget is exhausted.
    pub is_permanent: bool,
    pub attempts: Vec<AttemptNote>,
}

impl ApiError {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            status: None,
            message: message.into(),
            retry_after: None,
            is_permanent: false,
            attempts: Vec::new(),
        }
    }

    /// Builds the HTTP response. It lets the client's own retries run if they can succeed, and stops them otherwise.
    pub fn response(&self, api: ClientProtocol, caller_headers: &HeaderMap) -> Response<Bytes> {
        let client = UserAgent::from_headers(caller_headers);
        let is_final = self.is_final_for(client);
        let status = match client {
            // The only status that Codex both displays and does not retry.
            UserAgent::Codex if is_final => 400,
            UserAgent::OpenClaw if is_final && !self.attempts.is_empty() => 503,
            _ => self.effective_status(),
        };
        let mut response = Response::new(Bytes::from(api.adapter().encode_error(self, status, is_final).to_string()));
        *response.status_mut() = StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_GATEWAY);
        let headers = response.headers_mut();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        if is_final {
            headers.insert("x-should-retry", HeaderValue::from_static("false"));
        }
        let wait = match client {
            UserAgent::Codex if is_final => None,
            UserAgent::OpenClaw if is_final => Some(OPENCLAW_STOP_SECONDS),
            _ => self.wait_seconds(),
        };
        if let Some(seconds) = wait {
            headers.insert(RETRY_AFTER, seconds.into());
        }
        response
    }

    /// Formats the message, each attempt, and the retry delay.
    pub fn text(&self) -> String {
        let mut text = self.message.clone();
        if self.kind == ErrorKind::ContextOverflow && !text.starts_with(OVERFLOW_PREFIX) {
            text = format!("{OVERFLOW_PREFIX}: {text}");
        }
        for (position, attempt) in self.attempts.iter().enumerate() {
            let _ = write!(text, "\n{}. {} {}", position + 1, attempt.model, attempt.reason.in_words());
            if let Some(status) = attempt.status.filter(|status| *status != 200) {
                let _ = write!(text, " (HTTP {status})");
            }
            // A small fallback's overflow must not make the client compact for a model with a larger window.
            let is_quoted = attempt.reason != Reason::ContextOverflow && attempt.message != self.message;
            if is_quoted && !attempt.message.is_empty() {
                let _ = write!(text, ": {}", OVERFLOW_WORDING.replace_all(&attempt.message, "[size]"));
            }
        }
        if self.kind == ErrorKind::ContextOverflow {
            return RATE_WORDING.replace_all(&text, "throttled").into_owned();
        }
        if let Some(seconds) = self.wait_seconds() {
            let _ = write!(text, "\nTry again in {seconds} s.");
        }
        text
    }

    pub(crate) fn effective_status(&self) -> u16 {
        self.status.unwrap_or(self.kind.default_status())
    }

    /// Whether `client` should retry by itself.
    pub(crate) fn is_retryable_for(&self, client: UserAgent) -> bool {
        let is_within = |limit| self.wait_seconds().is_some_and(|seconds| seconds <= limit);
        let can_retry = match client {
            // OpenClaw's retries would delay its own fallback and its Retry button by 90 s.
            UserAgent::OpenClaw => self.attempts.is_empty() && is_within(OPENCLAW_MAX_RETRY_AFTER_SECONDS),
            _ if self.retry_after.is_some() => is_within(MAX_RETRY_AFTER_SECONDS),
            // Codex neither retries nor displays a 429 without `Retry-After`.
            UserAgent::Codex if self.kind == ErrorKind::RateLimited => false,
            _ => !self.attempts.is_empty(),
        };
        self.is_availability_error() && !self.is_permanent && can_retry
    }

    /// Whether `client` would retry this kind of error by default, and must be stopped.
    pub(crate) fn is_final_for(&self, client: UserAgent) -> bool {
        self.is_availability_error() && !self.is_retryable_for(client)
    }

    fn is_availability_error(&self) -> bool {
        matches!(self.kind, ErrorKind::RateLimited | ErrorKind::Unavailable)
    }

    pub(crate) fn wait_seconds(&self) -> Option<u64> {
        self.retry_after.map(|wait| (wait.as_secs_f64().ceil() as u64).max(1))
    }
}
