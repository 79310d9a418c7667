//! Encodes one valid event sequence, or one body, from any number of attempts.

mod passthrough;

use std::collections::VecDeque;

use bytes::Bytes;
use http::HeaderValue;

use crate::framing::sse::remove_line_breaks;
use crate::ir::event::{Completion, EscapedString, Event, Part, PartKind, ResponseMetadata, Span, TextKind};
use crate::response::event_buffer::EventBuffer;
use crate::response::event_encoder::{Block, Content, EventEncoder, Output, StreamOffset};
use crate::response::tool_calls::Call;
use crate::response::user_agent::UserAgent;
use crate::{ApiError, GeminiForm, Issuer, ProviderProtocol, Request, Usage, signature};
use json::{Str, Writer};

/// Capacity reserved per event for its framing.
const FRAMING_BYTES: usize = 320;
/// Text deltas that are released together are merged up to this length, to limit framing overhead.
const JOINED_BYTES: usize = 1024;
/// Well below the 5 minutes for which Claude Code accepts pings alone. Shorter waits leave the stream unchanged.
const EMPTY_UPDATE_INTERVAL_SECONDS: u64 = 120;

#[derive(Debug)]
pub(crate) struct ResponseEncoder {
    api: ProviderProtocol,
    event_encoder: &'static dyn EventEncoder,
    response_id: u64,
    is_streamed: bool,
    estimated_input_tokens: u64,
    output: Output,
    open: Option<Block>,
    finished: Vec<Block>,
    next_index: u64,
    /// The provider's own id for the next block.
    next_id: EscapedString,
    /// The provider's part kind for the next text block.
    next_part: Option<PartKind>,
    /// The issuer with which unsigned reasoning is tagged.
    author: Option<Issuer>,
    offset: StreamOffset,
    /// The provider's events must be edited to fit the client's stream.
    adapts: bool,
    /// The Unix time of the first heartbeat since the last other event.
    idle_since: Option<u64>,
}

impl ResponseEncoder {
    pub fn new(request: &Request, response_id: u64) -> Self {
        let (api, is_streamed) = (request.api(), request.is_streamed());
        let output = Output {
            writer: Writer::default(),
            metadata: ResponseMetadata {
                model: EscapedString::from_unescaped(request.model()),
                ..ResponseMetadata::default()
            },
            client: if is_streamed { UserAgent::from_headers(request.headers()) } else { UserAgent::Other },
            wants_usage_chunk: is_streamed && request.wants_usage_chunk(),
            uses_functions: request.uses_functions(),
            is_array: request.gemini_form() == Some(GeminiForm::Array),
            has_array_begun: false,
            is_started: false,
            next_sequence: 0,
            calls_written: 0,
            is_translated: false,
            usage_at_start: Usage::default(),
            stop_sequence: EscapedString::default(),
            citations: Vec::new(),
        };
        Self {
            api: api.into(),
            event_encoder: api.adapter().event_encoder(),
            response_id,
            is_streamed,
            estimated_input_tokens: request.estimated_tokens(),
            output,
            open: None,
            finished: Vec::new(),
            next_index: 0,
            next_id: EscapedString::default(),
            next_part: None,
            author: None,
            offset: StreamOffset::default(),
            adapts: false,
            idle_since: None,
        }
    }

    pub fn is_streamed(&self) -> bool {
        self.is_streamed
    }

    pub fn content_type(&self) -> HeaderValue {
        let is_sse = self.is_streamed && !self.output.is_array;
        HeaderValue::from_static(if is_sse { "text/event-stream" } else { "application/json" })
    }

    pub fn fails_with_bare_json(&self) -> bool {
        self.event_encoder.fails_with_bare_json(&self.output)
    }

    /// Prepares for the content of a new attempt.
    pub fn begin_attempt(&mut self, event_buffer: &EventBuffer) {
        let output = &self.output;
        let is_renamed = !output.metadata.id.is_empty() && output.metadata.id != event_buffer.metadata.id;
        self.adapts = output.is_array || output.is_started || is_renamed;
        self.offset = StreamOffset {
            was_started: output.is_started,
            index_shift: self.next_index,
            earlier_blocks: self.finished.len(),
        };
        self.author = event_buffer.plan.tag;
        self.assign_response_id(Some(event_buffer), event_buffer.metadata.created);
        self.output.metadata.model = event_buffer.model();
        self.output.is_translated = event_buffer.is_translated;
        self.output.usage_at_start = event_buffer.compute_usage();
    }

    pub fn abort_attempt(&mut self) {
        (self.next_id, self.next_part) = (EscapedString::default(), None);
        // Incomplete reasoning is tagged with an issuer that matches no model.
        self.author = Some(Issuer::new(self.api, "", ""));
    }

    /// Encodes the first `count` events, and `completion` if present.
    pub fn write_events(&mut self, event_buffer: &mut EventBuffer, count: usize, completion: Option<Completion>) {
        if self.output.writer.as_bytes().is_empty() {
            let frames = count.min(8) + 4 * usize::from(completion.is_some());
            self.output.writer = Writer::with_capacity(event_buffer.buffer.len() + FRAMING_BYTES * frames);
        }
        if completion.is_some() {
            self.output.citations = std::mem::take(&mut event_buffer.citations);
            self.output.stop_sequence = event_buffer.stop_match.take().map(|found| found.sequence).unwrap_or_default();
        }
        let mut events = event_buffer.events[..count].iter().peekable();
        while let Some(event) = events.next() {
            let bytes = |span: &Span| &event_buffer.buffer[span.clone()];
            match event {
                Event::Begin { id, .. } => {
                    self.close_block();
                    self.next_id = EscapedString::new(Str::from_escaped(bytes(id)));
                }
                Event::Part(Part { kind: PartKind::Summary, index: 1.. }) if self.is_open(TextKind::Reasoning) => {
                    self.write_text(TextKind::Reasoning, Str::from_escaped(r"\n\n"));
                }
                Event::Delta(_, text) if text.is_empty() => {}
                Event::Delta(text_kind, text) => {
                    let mut text = text.clone();
                    while let Some(Event::Delta(next_text_kind, more)) = events.peek()
                        && (next_text_kind, more.start) == (text_kind, text.end)
                        && text.len() < JOINED_BYTES
                    {
                        text.end = more.end;
                        events.next();
                    }
                    self.write_text(*text_kind, Str::from_escaped(bytes(&text)));
                }
                Event::Signature { value, redacted } => self.write_signature(bytes(value), *redacted),
                Event::Call(position) => {
                    // A truncated call has been removed.
                    if let Some(call) = event_buffer.calls.get_mut(*position) {
                        self.write_call(std::mem::take(call));
                    }
                }
                Event::Native(json) => self.write_block(Content::Native(remove_line_breaks(bytes(json)).into_owned())),
                Event::Part(Part { kind: PartKind::Refusal, .. }) => {
                    self.close_block();
                    self.next_part = Some(PartKind::Refusal);
                }
                Event::Part(part) if !event_buffer.is_translated => self.next_part = Some(part.kind),
                Event::End { .. } => self.close_block(),
                Event::Part(_) | Event::Unrecoverable => {}
            }
        }
        let Some(completion) = completion else { return };
        self.close_block();
        if self.is_streamed {
            self.start_stream();
            self.event_encoder.write_end(&mut self.output, &self.finished, completion);
            self.event_encoder.write_end_marker(&mut self.output);
        } else {
            self.event_encoder.write_document(&mut self.output, &self.finished, completion);
        }
    }

    pub fn write_text(&mut self, text_kind: TextKind, text: Str<'_>) {
        if !self.is_open(text_kind) {
            self.open_text_block(text_kind);
        }
        self.retain_text(text);
        if let Some(block) = self.open.as_ref().filter(|_| self.is_streamed) {
            self.event_encoder.write_delta(&mut self.output, block, text_kind, text);
        }
    }

    pub fn close_block(&mut self) {
        let Some(mut block) = self.open.take() else { return };
        if let Content::Text { text_kind: TextKind::Reasoning, signed_reasoning, .. } = &mut block.content
            && signed_reasoning.is_empty()
            && self.api.spec().has_blocks
            && let Some(author) = self.author
        {
            // The tag keeps unsigned reasoning from being sent to a provider that would reject it.
            *signed_reasoning = signature::wrap(author, &[]).into();
        }
        if matches!(block.content, Content::Text { text_kind: TextKind::Text, .. })
            && self.event_encoder.has_block_citations()
        {
            block.citations = std::mem::take(&mut self.output.citations);
        }
        if self.is_streamed {
            self.event_encoder.write_block_end(&mut self.output, &block);
        }
        if self.repeats_blocks() || block.call().is_some() {
            self.finished.push(block);
        }
    }

    pub fn encode_heartbeat(&mut self, running: Option<&EventBuffer>, now: u64) -> Bytes {
        let idle_seconds = now.saturating_sub(*self.idle_since.get_or_insert(now));
        if idle_seconds >= EMPTY_UPDATE_INTERVAL_SECONDS && self.event_encoder.needs_empty_updates(&self.output) {
            self.idle_since = None;
            self.assign_response_id(running, now);
            self.output.usage_at_start = running.map(EventBuffer::compute_usage).unwrap_or_default();
            self.start_stream();
            self.event_encoder.write_empty_update(&mut self.output);
        }
        if self.event_encoder.has_id_in_heartbeat() {
            self.assign_response_id(running, now);
        }
        if self.event_encoder.is_sequenced() {
            // The heartbeat must follow the start event, and consumes a sequence number.
            self.start_stream();
            self.adapts = true;
        }
        let has_open = self.open.take().map(|open| self.finished.push(open)).is_some();
        self.event_encoder.write_heartbeat(&mut self.output, &self.finished);
        self.open = self.finished.pop_if(|_| has_open);
        self.output.writer.take()
    }

    pub fn encode_error(&mut self, error: &ApiError) -> Bytes {
        self.assign_response_id(None, 0);
        if self.event_encoder.is_sequenced() {
            self.start_stream();
        }
        self.event_encoder.write_error(&mut self.output, &self.finished, error);
        self.output.writer.take()
    }

    pub fn flush(&mut self, out: &mut VecDeque<Bytes>) {
        self.idle_since = None;
        if !self.output.writer.as_bytes().is_empty() {
            out.push_back(self.output.writer.take());
        }
    }

    /// The first id is kept, because clients reject a stream whose id changes.
    fn assign_response_id(&mut self, reply: Option<&EventBuffer>, now: u64) {
        let metadata = &mut self.output.metadata;
        if !metadata.id.is_empty() {
            return;
        }
        match reply.filter(|reply| !reply.is_translated && !reply.metadata.id.is_empty()) {
            Some(reply) => (metadata.id, metadata.created) = (reply.metadata.id.clone(), reply.metadata.created),
            None => {
                (metadata.id, metadata.created) =
                    (EscapedString::generate_id(self.event_encoder.id_prefix(), self.response_id, 0), now)
            }
        }
        if let Some(reply) = reply {
            metadata.model = reply.model();
        }
    }

    fn start_stream(&mut self) {
        if !std::mem::replace(&mut self.output.is_started, true) {
            // Most APIs report usage only at the end, but clients size their context from the start event.
            if self.output.usage_at_start.input == 0 {
                self.output.usage_at_start.input = self.estimated_input_tokens;
            }
            self.event_encoder.write_start(&mut self.output);
        }
    }

    /// Whether finished blocks are written again at the end.
    fn repeats_blocks(&self) -> bool {
        !self.is_streamed || self.event_encoder.is_sequenced()
    }

    fn is_open(&self, expected: TextKind) -> bool {
        matches!(&self.open, Some(Block { content: Content::Text { text_kind, .. }, .. }) if *text_kind == expected)
    }

    fn retain_text(&mut self, text: Str<'_>) {
        if self.repeats_blocks()
            && let Some(Block { content: Content::Text { parts, .. }, .. }) = &mut self.open
            && let Some((_, kept)) = parts.last_mut()
        {
            kept.extend_from_slice(text.escaped());
        }
    }

    fn open_text_block(&mut self, text_kind: TextKind) {
        let kind = self.next_part.take().filter(|kind| kind.text_kind() == text_kind);
        self.open_block(build_text_content(text_kind, kind));
    }

    fn open_block(&mut self, content: Content) {
        self.close_block();
        let mut id = std::mem::take(&mut self.next_id);
        if id.is_empty()
            && let Some(prefix) = self.event_encoder.get_block_id_prefix(&content)
        {
            id = EscapedString::generate_id(prefix, self.response_id, self.next_index + 1);
        }
        let block = Block { index: self.next_index, id, content, citations: Vec::new() };
        self.next_index += 1;
        if self.is_streamed {
            self.start_stream();
            self.event_encoder.write_block_start(&mut self.output, &block);
        }
        self.open = Some(block);
    }

    fn write_block(&mut self, content: Content) {
        self.open_block(content);
        self.close_block();
    }

    fn write_signature(&mut self, value: &[u8], redacted: bool) {
        if redacted {
            return self.write_block(Content::Signature(value.to_vec()));
        }
        if !self.is_open(TextKind::Reasoning) {
            self.open_text_block(TextKind::Reasoning);
        }
        if let Some(Block { content: Content::Text { signed_reasoning, .. }, .. }) = &mut self.open {
            *signed_reasoning = value.to_vec();
        }
        self.close_block();
    }

    fn write_call(&mut self, mut call: Call) {
        if self.api.spec().has_blocks && !call.signature.is_empty() {
            self.write_signature(&std::mem::take(&mut call.signature), true);
        }
        self.write_block(Content::Call(Box::new(call)));
    }
}

fn build_text_content(text_kind: TextKind, kind: Option<PartKind>) -> Content {
    let kind = kind.unwrap_or(if text_kind == TextKind::Text { PartKind::Output } else { PartKind::Summary });
    Content::Text { text_kind, parts: vec![(Part { kind, index: 0 }, Vec::new())], signed_reasoning: Vec::new() }
}
