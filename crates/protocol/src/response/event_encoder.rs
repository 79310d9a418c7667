//! The interface that each client protocol implements to encode its events, and the state that it receives.

use std::fmt::Debug;

use crate::ApiError;
use crate::Usage;
use crate::ir::event::{Citation, Completion, EscapedString, Part, PartKind, ResponseMetadata, TextKind};
use crate::response::tool_calls::Call;
use crate::response::user_agent::UserAgent;
use json::{Edits, Str, Value, Writer};

/// One unit of the response: a Messages block, a Responses item or a Gemini part.
#[derive(Debug)]
pub(crate) struct Block {
    pub index: u64,
    pub id: EscapedString,
    pub content: Content,
    pub citations: Vec<Citation>,
}

#[derive(Debug)]
pub(crate) enum Content {
    Text {
        text_kind: TextKind,
        /// The last part is the current one. The texts are escaped, and retained only if they are encoded again.
        parts: Vec<(Part, Vec<u8>)>,
        /// Always set for reasoning by the time that the block is closed.
        signed_reasoning: Vec<u8>,
    },
    /// A signature with no text.
    Signature(Vec<u8>),
    Call(Box<Call>),
    /// JSON from a provider of the client's API, on one line.
    Native(Vec<u8>),
}

impl Block {
    pub fn call(&self) -> Option<&Call> {
        if let Content::Call(call) = &self.content { Some(call) } else { None }
    }

    pub fn is_refusal(&self) -> bool {
        matches!(&self.content, Content::Text { parts, .. } if parts.iter().any(|(part, _)| part.kind == PartKind::Refusal))
    }

    /// The block's texts if it is a text block of the given kind.
    pub fn texts(&self, expected: TextKind) -> impl Iterator<Item = Str<'_>> {
        let parts = match &self.content {
            Content::Text { text_kind, parts, .. } if *text_kind == expected => &parts[..],
            _ => &[],
        };
        parts.iter().map(|(_, text)| Str::from_escaped(text))
    }
}

/// The pending output, and the state of the client's stream.
#[derive(Debug)]
pub(crate) struct Output {
    pub writer: Writer,
    pub metadata: ResponseMetadata,
    pub client: UserAgent,
    pub wants_usage_chunk: bool,
    /// A Chat client expects the deprecated `function_call`, which holds one call.
    pub uses_functions: bool,
    /// Gemini's stream without `alt=sse`.
    pub is_array: bool,
    pub has_array_begun: bool,
    /// The start event has been sent.
    pub is_started: bool,
    pub next_sequence: u64,
    pub calls_written: u64,
    /// Whether the current attempt is translated.
    pub is_translated: bool,
    pub usage_at_start: Usage,
    /// The stop sequence at which pinchhit ended the text.
    pub stop_sequence: EscapedString,
    /// The citations that no block has taken.
    pub citations: Vec<Citation>,
}

/// The state of the client's stream when forwarding of an attempt's events began.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct StreamOffset {
    pub was_started: bool,
    /// The offset to add to the attempt's block indexes.
    pub index_shift: u64,
    /// How many finished blocks came from earlier attempts.
    pub earlier_blocks: usize,
}

pub(crate) trait EventEncoder: Debug + Sync {
    fn id_prefix(&self) -> &'static str;

    /// `None` if blocks have no ids.
    fn get_block_id_prefix(&self, _: &Content) -> Option<&'static str> {
        None
    }

    fn has_id_in_heartbeat(&self) -> bool {
        false
    }

    /// Events have sequence numbers, must follow the start event, and the last one repeats all blocks.
    fn is_sequenced(&self) -> bool {
        false
    }

    /// The error is written without SSE framing.
    fn fails_with_bare_json(&self, _: &Output) -> bool {
        false
    }

    /// If false, provider events fit any point of the client's stream unchanged.
    fn needs_adaptation(&self, _: &Output) -> bool {
        true
    }

    fn writes_citations(&self) -> bool {
        false
    }

    /// Whether a text block holds its own citations.
    fn has_block_citations(&self) -> bool {
        false
    }

    /// Writes an unstreamed response.
    fn write_document(&self, output: &mut Output, blocks: &[Block], completion: Completion);

    fn write_start(&self, _: &mut Output) {}

    fn write_block_start(&self, _: &mut Output, _: &Block) {}

    fn write_delta(&self, output: &mut Output, block: &Block, text_kind: TextKind, text: Str<'_>);

    fn write_block_end(&self, output: &mut Output, block: &Block);

    /// `blocks` contains every tool call, and the other blocks only if `is_sequenced`.
    fn write_end(&self, output: &mut Output, blocks: &[Block], completion: Completion);

    /// Writes what follows the stop reason.
    fn write_end_marker(&self, _: &mut Output) {}

    fn write_heartbeat(&self, output: &mut Output, blocks: &[Block]);

    /// Whether the client times out on heartbeats alone, and so also needs `write_empty_update`.
    fn needs_empty_updates(&self, _: &Output) -> bool {
        false
    }

    /// Writes an event of the response itself that changes nothing. It follows the start event.
    fn write_empty_update(&self, _: &mut Output) {}

    fn write_error(&self, output: &mut Output, blocks: &[Block], error: &ApiError);

    /// Edits a provider event to fit a stream that the provider did not start. Returns false to drop the event.
    fn adapt_event(
        &self,
        output: &mut Output,
        event: Value<'_>,
        offset: StreamOffset,
        earlier: &[Block],
        edits: &mut Edits,
    ) -> bool;
}

/// Writes an event whose name equals its `type`, as in Messages and Responses.
pub(crate) fn write_typed_event(writer: &mut Writer, name: [&str; 3], members: impl FnOnce(&mut Writer)) {
    let write_name = |writer: &mut Writer| name.iter().for_each(|piece| _ = writer.verbatim(piece));
    write_name(writer.verbatim("event: "));
    writer.verbatim("\ndata: ").object(|writer| members(writer.key("type").string(write_name))).verbatim("\n\n");
}

/// Writes `texts` as one JSON string.
pub(crate) fn write_concatenated<'a>(writer: &mut Writer, texts: impl Iterator<Item = Str<'a>>) {
    writer.string(|writer| texts.for_each(|text| _ = writer.append(text)));
}
