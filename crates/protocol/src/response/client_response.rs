//! One client response, assembled from any number of attempts.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use http::{HeaderMap, HeaderValue};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::ir::event::{Completion, EscapedString, Event, TextKind};
use crate::overlap::select_overlap;
use crate::response::decoder::{DecodeOptions, ResponseDecoder, StreamErrorClassifier};
use crate::response::encoder::ResponseEncoder;
use crate::response::event_buffer::EventBuffer;
use crate::{ApiError, Failure, FailureDetail, Reason, Request, ResponsePlan};
use json::Str;

const MAX_RECOVERIES: u8 = 2;

/// What happens when text that the client already has is interrupted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum StreamRecoveryMode {
    /// The next attempt continues the text, or restarts after a one-line notice.
    #[default]
    Recover,
    /// Nothing is sent until the response is complete.
    Hold,
    /// The stream ends with the API's own error event.
    Error,
    /// The client discards the interrupted text and receives a new response. Only the built-in chat supports this.
    #[serde(skip)]
    Replace,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct ClientResponseOptions {
    pub mid_answer: StreamRecoveryMode,
    /// Unique per request. Generated ids are derived from it.
    pub id: u64,
    /// Treat a content-filter stop as a failure, so that the next model is tried.
    pub fall_back_on_filter: bool,
}

/// How the response can proceed after the committed attempt fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resume {
    /// The client has no text, so any next attempt can be used.
    Unseen,
    /// The next attempt continues [`ClientResponse::continuation`], or restarts after a notice.
    Recover,
    /// The client must discard what it has received.
    Discard,
    /// The response must end with an error.
    GiveUp,
}

/// What the client has received so far.
#[derive(Debug, Default)]
struct SentOutput {
    /// The escaped text since the last notice. Stored only in `Recover` mode.
    text: Vec<u8>,
    has_words: bool,
    has_reasoning: bool,
    is_unrecoverable: bool,
    /// The committed attempt has appended to `text`.
    has_grown: bool,
}

#[derive(Debug)]
pub struct ClientResponse {
    options: ClientResponseOptions,
    encoder: ResponseEncoder,
    sent: SentOutput,
    /// `sent.text` at the last interruption, until a notice or more text follows.
    interrupted_text: Option<String>,
    may_continue: bool,
    recoveries: u8,
}

impl ClientResponse {
    pub fn new(request: &Request, options: ClientResponseOptions) -> Self {
        Self {
            options,
            encoder: ResponseEncoder::new(request, options.id),
            sent: SentOutput::default(),
            interrupted_text: None,
            may_continue: false,
            recoveries: 0,
        }
    }

    /// Creates the decoder for one attempt's 2xx response. `continuing` is true if the attempt was sent with
    /// [`ClientResponse::continuation`].
    pub fn new_decoder(
        &self,
        request: &Arc<Request>,
        plan: ResponsePlan,
        headers: &HeaderMap,
        continuing: bool,
        now: SystemTime,
    ) -> ResponseDecoder {
        let is_streamed = request.is_streamed();
        let options = DecodeOptions {
            request: Arc::clone(request),
            is_streamed,
            holds_all: !is_streamed
                || self.options.mid_answer == StreamRecoveryMode::Hold
                || request.wants_structured_output()
                || plan.tag.is_some() && request.forces_tool_call(),
            fails_on_filter: self.options.fall_back_on_filter,
            requires_content: self.recoveries > 0,
        };
        let interrupted_text = self.interrupted_text.as_deref().filter(|_| continuing);
        let mut event_buffer = EventBuffer::new(plan, request, interrupted_text);
        (event_buffer.response_id, event_buffer.metadata.created) = (self.options.id, to_epoch_seconds(now));
        ResponseDecoder::new(event_buffer, options, StreamErrorClassifier::new(headers, now), headers)
    }

    /// Moves the committed attempt's released output to `out`.
    pub fn drain_output(&mut self, decoder: &mut ResponseDecoder, out: &mut VecDeque<Bytes>) {
        let Some(release) = decoder.take_release() else { return };
        if decoder.is_verbatim && !self.encoder.is_streamed() {
            return decoder.outbox.take(release.bytes, |body| out.push_back(body));
        }
        if !std::mem::replace(&mut decoder.is_begun, true) {
            self.begin_attempt(&decoder.event_buffer);
        }
        let stop = decoder.stop();
        let completion = stop.filter(|_| !decoder.is_verbatim).map(|stop| Completion::new(stop, decoder.usage()));
        let event_buffer = &mut decoder.event_buffer;
        if stop.is_none() {
            self.record_sent_events(event_buffer, release.events);
            decoder.has_sent_text = self.sent.has_grown && self.sent.has_words;
        }
        if decoder.is_verbatim {
            self.encoder.flush(out);
            decoder.outbox.take(release.bytes, |frames| self.encoder.forward_frames(frames, out));
            match stop {
                Some(_) => self.encoder.finish_passthrough(decoder.has_end_marker),
                None => self.encoder.track_events(event_buffer, release),
            }
        } else {
            self.encoder.write_events(event_buffer, release.events, completion);
        }
        self.encoder.flush(out);
        event_buffer.events.drain(..release.events);
        if event_buffer.events.is_empty() {
            event_buffer.buffer.clear();
        }
    }

    /// Records that the attempt of `decoder` failed, and returns how the response can proceed.
    pub fn abort_attempt(&mut self, decoder: ResponseDecoder) -> Resume {
        if decoder.is_begun {
            self.encoder.abort_attempt();
        }
        let has_grown = std::mem::take(&mut self.sent.has_grown) && self.sent.has_words;
        match self.options.mid_answer {
            _ if self.sent.is_unrecoverable => return Resume::GiveUp,
            StreamRecoveryMode::Replace if self.sent.has_words || self.sent.has_reasoning => {
                self.sent = SentOutput::default();
                return Resume::Discard;
            }
            StreamRecoveryMode::Recover if has_grown && self.recoveries < MAX_RECOVERIES => {
                self.recoveries += 1;
                let text = Str::from_escaped(&self.sent.text).decode().into_owned();
                self.may_continue = !decoder.options.request.has_tools() && select_overlap(&text).is_some();
                self.interrupted_text = Some(text);
            }
            _ if has_grown => return Resume::GiveUp,
            _ if self.recoveries == 0 => return Resume::Unseen,
            _ => {}
        }
        // Text that is degenerate, filtered, or based on a truncated prompt is not given to another model to continue.
        let rules_out = |failure: &Failure| {
            failure.detail == Some(FailureDetail::JoinUnverified)
                || matches!(failure.reason, Reason::ContentFilter | Reason::ContextOverflow)
        };
        self.may_continue &= !decoder.event_buffer.is_degenerate && !decoder.failure().is_some_and(rules_out);
        Resume::Recover
    }

    /// The text that the next attempt must continue. `None` means that it gets the original request.
    pub fn continuation(&self) -> Option<&str> {
        self.interrupted_text.as_deref().filter(|_| self.may_continue)
    }

    /// Encodes an event without content. If the event needs a response id, it uses that of `running`, so that the
    /// client can still reference the response at the provider.
    pub fn heartbeat(&mut self, running: Option<&ResponseDecoder>, now: SystemTime) -> Bytes {
        self.encoder.encode_heartbeat(running.map(|decoder| &decoder.event_buffer), to_epoch_seconds(now))
    }

    /// Encodes `error` as the stream's last event.
    pub fn fail(&mut self, error: &ApiError) -> Bytes {
        self.encoder.encode_error(error)
    }

    /// Whether the client sees the output of [`ClientResponse::fail`] only if it arrives in a separate network read.
    pub fn wants_pause_before_failing(&self) -> bool {
        self.encoder.fails_with_bare_json()
    }

    pub fn content_type(&self) -> HeaderValue {
        self.encoder.content_type()
    }

    /// Prepares the client stream for the first content of a new attempt.
    fn begin_attempt(&mut self, event_buffer: &EventBuffer) {
        if event_buffer.continues {
            return self.encoder.begin_attempt(event_buffer);
        }
        if let Some(interrupted_text) = self.interrupted_text.take() {
            self.encoder.write_text(
                TextKind::Text,
                EscapedString::from_unescaped(&format_restart_notice(&interrupted_text, &event_buffer.plan.name)).str(),
            );
        }
        self.sent = SentOutput::default();
        self.encoder.close_block();
        self.encoder.begin_attempt(event_buffer);
    }

    fn record_sent_events(&mut self, event_buffer: &EventBuffer, events: usize) {
        let sent = &mut self.sent;
        for event in &event_buffer.events[..events] {
            match event {
                Event::Delta(TextKind::Text, span) => {
                    let text = &event_buffer.buffer[span.clone()];
                    sent.has_grown = true;
                    sent.has_words = sent.has_words || !Str::from_escaped(text).to_bytes().trim_ascii().is_empty();
                    if self.options.mid_answer == StreamRecoveryMode::Recover {
                        sent.text.extend_from_slice(text);
                    }
                }
                Event::Delta(TextKind::Reasoning, _) => sent.has_reasoning = true,
                Event::Unrecoverable => sent.is_unrecoverable = true,
                _ => {}
            }
        }
    }
}

/// Formats a one-line paragraph, after closing any code fence that `interrupted_text` left open.
fn format_restart_notice(interrupted_text: &str, model: &str) -> String {
    let fences = interrupted_text.lines().filter(|line| line.trim_start().starts_with("```")).count();
    let fence = if fences % 2 == 1 { "\n```" } else { "" };
    format!("{fence}\n\n[pinchhit: the answer above was cut off. A new answer follows, from {model}.]\n\n")
}

fn to_epoch_seconds(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_secs())
}
