//! Classifies errors inside a 2xx response.

use std::sync::Arc;
use std::time::SystemTime;

use http::HeaderMap;
use http::header::{HeaderName, RETRY_AFTER};

use crate::response::event_decoder::DecodeError;
use crate::{Failure, Reason, Request, classify};
use json::{self, Value, Writer};

static RETRY_HINTS: [HeaderName; 2] = [RETRY_AFTER, HeaderName::from_static("retry-after-ms")];

/// The requirements that the request and earlier attempts place on a response.
#[derive(Debug)]
pub(crate) struct DecodeOptions {
    pub request: Arc<Request>,
    pub is_streamed: bool,

    /// Nothing is released until the response is complete.
    pub holds_all: bool,
    pub fails_on_filter: bool,
    /// The client has interrupted text, which an empty response would make appear complete.
    pub requires_content: bool,
}

/// Passes errors, but never generated text, to the classifier.
#[derive(Debug)]
pub(crate) struct StreamErrorClassifier {
    /// Only the retry hints, because the rate-limit headers of a 2xx do not describe a later error.
    headers: HeaderMap,
    now: SystemTime,
}

impl StreamErrorClassifier {
    pub fn new(headers: &HeaderMap, now: SystemTime) -> Self {
        let mut hints = HeaderMap::new();
        for name in &RETRY_HINTS {
            if let Some(hint) = headers.get(name) {
                hints.insert(name, hint.clone());
            }
        }
        Self { headers: hints, now }
    }

    pub(crate) fn classify_error(&self, error: &[u8]) -> Failure {
        classify(200, &self.headers, error, self.now)
    }

    pub(crate) fn classify_fault(&self, fault: DecodeError<'_>, json: Value<'_>) -> Failure {
        match fault {
            DecodeError::Error => self.classify_error(json.raw()),
            DecodeError::ErrorAt(error) => {
                self.classify_error(Writer::default().object(|writer| _ = writer.field("error", error)).as_bytes())
            }
            DecodeError::Failed(failure) => failure,
            DecodeError::Unknown if is_unmarked_error(json) => self.classify_unexpected_text(json.raw()),
            DecodeError::Unknown => {
                Failure::new(Reason::BadResponse, "the response does not match the provider's `api` format")
            }
        }
    }

    /// APIs add event types over time, so an unknown event is not a failure.
    pub(crate) fn check_event_fault(&self, fault: DecodeError<'_>, json: Value<'_>) -> Result<(), Failure> {
        match fault {
            DecodeError::Unknown if json.kind() == json::Kind::Array => {
                json.items().try_for_each(|item| Err(self.classify_unexpected_text(item.raw())))
            }
            DecodeError::Unknown if !is_unmarked_error(json) => Ok(()),
            fault => Err(self.classify_fault(fault, json)),
        }
    }

    pub(crate) fn classify_invalid_document(&self, text: &[u8], error: &json::Error) -> Failure {
        if error.is_unfinished() && starts_as_json(text) {
            return Failure::new(Reason::Network, "the response ended before its JSON was complete");
        }
        self.classify_invalid_event(text, error)
    }

    pub(crate) fn classify_invalid_event(&self, text: &[u8], error: &json::Error) -> Failure {
        if starts_as_json(text) {
            return Failure::new(Reason::BadResponse, format!("the response is not valid JSON: {error}"));
        }
        self.classify_unexpected_text(text)
    }

    /// Classifies text that is not a response and may not be a recognizable error.
    fn classify_unexpected_text(&self, text: &[u8]) -> Failure {
        let failure = self.classify_error(text);
        if failure.reason == Reason::Unknown { Failure { reason: Reason::BadResponse, ..failure } } else { failure }
    }
}

fn starts_as_json(text: &[u8]) -> bool {
    matches!(text.trim_ascii_start().first(), Some(b'{' | b'['))
}

/// An event with a non-error `type` is only unknown, even if it has a `message`.
fn is_unmarked_error(json: Value<'_>) -> bool {
    let [kind, words @ ..] = json.pick(["type", "message", "msg", "detail", "errors", "error_msg"]);
    (kind.is_null() || kind.text().contains("error")) && words.iter().any(|words| !words.is_empty())
}
