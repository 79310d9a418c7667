//! The interface that each provider protocol implements to decode its events, with shared helpers.

use std::fmt::Debug;

use crate::ir::event::Stop;
use crate::response::event_buffer::EventBuffer;
use crate::{Failure, Reason};
use json::{Kind, Value};

/// Why a JSON value is not part of a valid response.
pub(crate) enum DecodeError<'a> {
    /// The entire value is an error.
    Error,
    /// This member is an error. The rest may be generated text, which must not be classified.
    ErrorAt(Value<'a>),
    Failed(Failure),
    /// The value is not a known event of this API.
    Unknown,
}

impl DecodeError<'_> {
    /// For a stop reason that indicates a failure.
    pub fn from_stop_reason(reason: Reason, name: Value<'_>) -> Self {
        Self::Failed(Failure::new(reason, format!("the model stopped with the reason {:.80}", name.text())))
    }
}

pub type DecodeResult<'a> = Result<(), DecodeError<'a>>;

/// Converts one provider protocol's events to IR events. One instance decodes one response.
pub trait EventDecoder: Debug + Send + Sync {
    /// `json` is one stream event or a complete response, and is not a generic error object.
    fn decode_event<'a>(&mut self, json: Value<'a>, event_buffer: &mut EventBuffer) -> DecodeResult<'a>;
}

impl dyn EventDecoder {
    /// Decodes `json` unless it is a generic error object.
    pub fn decode<'a>(&mut self, json: Value<'a>, event_buffer: &mut EventBuffer) -> DecodeResult<'a> {
        check_for_error(json)?;
        self.decode_event(json, event_buffer)
    }
}

/// Detects the error formats that hosts of any API send with status 200.
pub(crate) fn check_for_error(json: Value<'_>) -> DecodeResult<'_> {
    let [error, kind, object, minimax, groq] = json.pick(["error", "type", "object", "base_resp", "x_groq"]);
    let is_marked =
        kind.is("error") || object.is("error") || minimax.get("status_code").as_u64().is_some_and(|code| code != 0);
    if is_marked || is_error(error) || is_error(groq.get("error")) { Err(DecodeError::Error) } else { Ok(()) }
}

/// Some hosts set the field to `false`, `""` or an object of empty members on success.
pub fn is_error(error: Value<'_>) -> bool {
    let says_something = |value: Value<'_>| !value.is_empty() && !matches!(value.raw(), b"false" | b"0");
    match error.kind() {
        Kind::Object => error.members().any(|(_, value)| says_something(value)),
        _ => says_something(error),
    }
}

/// The choices of a Chat or Gemini response, one bit each. The response has stopped when all choices have.
#[derive(Debug, Default)]
pub(crate) struct Choices {
    running: u128,
    stopped: u128,
    first_stop: Option<Stop>,
}

impl Choices {
    pub fn record_choice(&mut self, index: u64, stop: Option<Stop>, event_buffer: &mut EventBuffer) {
        let bit = 1 << (index % 128);
        if stop.is_some() {
            self.stopped |= bit;
            self.first_stop = if index == 0 { stop } else { self.first_stop.or(stop) };
        }
        self.running = (self.running | bit) & !self.stopped;
        event_buffer.stop = self.first_stop.filter(|_| self.running == 0);
    }
}
