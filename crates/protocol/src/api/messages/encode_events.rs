use super::Messages;
use super::client::OVERLOADED_STATUS;
use crate::api::client::ClientAdapter;
use crate::ir::event::{Completion, ResponseMetadata, Stop, TextKind};
use crate::response::event_encoder::{
    Block, Content, EventEncoder, Output, StreamOffset, write_concatenated, write_typed_event,
};
use crate::response::user_agent::UserAgent;
use crate::{ApiError, Usage};
use json::{Edits, Str, Value, Writer};

impl EventEncoder for Messages {
    fn id_prefix(&self) -> &'static str {
        "msg_"
    }

    fn write_document(&self, output: &mut Output, blocks: &[Block], completion: Completion) {
        write_message(
            &mut output.writer,
            &output.metadata,
            blocks,
            Some((completion.stop, output.stop_sequence.str())),
            completion.usage,
        );
    }

    fn write_start(&self, output: &mut Output) {
        let usage = Usage { output: 0, reasoning: 0, ..output.usage_at_start };
        write_event(&mut output.writer, "message_start", |writer| {
            write_message(writer.key("message"), &output.metadata, &[], None, usage)
        });
    }

    fn write_block_start(&self, output: &mut Output, block: &Block) {
        write_event(&mut output.writer, "content_block_start", |writer| {
            write_content_block(writer.field("index", block.index).key("content_block"), block, false);
        });
    }

    fn write_delta(&self, output: &mut Output, block: &Block, text_kind: TextKind, text: Str<'_>) {
        let (kind, key) =
            if text_kind == TextKind::Text { ("text_delta", "text") } else { ("thinking_delta", "thinking") };
        write_block_delta(&mut output.writer, block.index, kind, |writer| _ = writer.field(key, text));
    }

    fn write_block_end(&self, output: &mut Output, block: &Block) {
        let writer = &mut output.writer;
        match &block.content {
            Content::Text { text_kind: TextKind::Reasoning, signed_reasoning, .. } => {
                write_signature_delta(writer, block.index, Str::from_escaped(signed_reasoning))
            }
            Content::Call(call) => {
                write_block_delta(writer, block.index, "input_json_delta", |writer| {
                    _ = writer.key("partial_json").quoted(&call.arguments)
                });
            }
            _ => {}
        }
        write_event(writer, "content_block_stop", |writer| _ = writer.field("index", block.index));
    }

    fn write_end(&self, output: &mut Output, _: &[Block], completion: Completion) {
        write_event(&mut output.writer, "message_delta", |writer| {
            write_usage(
                writer
                    .key("delta")
                    .object(|writer| write_stop_reason(writer, Some((completion.stop, output.stop_sequence.str())))),
                completion.usage,
            );
        });
    }

    fn write_end_marker(&self, output: &mut Output) {
        write_event(&mut output.writer, "message_stop", |_| {});
    }

    fn write_heartbeat(&self, output: &mut Output, _: &[Block]) {
        write_event(&mut output.writer, "ping", |_| {});
    }

    fn needs_empty_updates(&self, output: &Output) -> bool {
        output.client == UserAgent::ClaudeCode
    }

    /// Unlike an empty text delta, this needs no open block. The final `message_delta` overwrites its values.
    fn write_empty_update(&self, output: &mut Output) {
        write_event(&mut output.writer, "message_delta", |writer| {
            writer
                .key("delta")
                .object(|writer| write_stop_reason(writer, None))
                .key("usage")
                .raw(r#"{"output_tokens":0}"#);
        });
    }

    fn write_error(&self, output: &mut Output, _: &[Block], error: &ApiError) {
        // Claude Code repeats a stream only after `overloaded_error`. After other types it sends an unstreamed request.
        let status = if error.is_retryable_for(output.client) { OVERLOADED_STATUS } else { error.effective_status() };
        let body = self.encode_error(error, status, error.is_final_for(output.client));
        output.writer.verbatim(format!("event: error\ndata: {body}\n\n"));
    }

    fn adapt_event(
        &self,
        _: &mut Output,
        event: Value<'_>,
        offset: StreamOffset,
        _: &[Block],
        edits: &mut Edits,
    ) -> bool {
        let [kind, index] = event.pick(["type", "index"]);
        if let Some(own) = index.as_u64() {
            edits.replace(index, own.saturating_add(offset.index_shift));
        }
        index.exists() || !(offset.was_started && kind.is("message_start"))
    }
}

pub(crate) fn write_signature_delta(writer: &mut Writer, index: u64, signature: Str<'_>) {
    write_block_delta(writer, index, "signature_delta", |writer| _ = writer.field("signature", signature));
}

fn write_event(writer: &mut Writer, name: &str, members: impl FnOnce(&mut Writer)) {
    write_typed_event(writer, [name, "", ""], members);
}

fn write_block_delta(writer: &mut Writer, index: u64, kind: &str, members: impl FnOnce(&mut Writer)) {
    write_event(writer, "content_block_delta", |writer| {
        writer
            .field("index", index)
            .key("delta")
            .object(|writer| members(writer.field("type", Str::from_escaped(kind))));
    });
}

fn write_message(
    writer: &mut Writer,
    metadata: &ResponseMetadata,
    blocks: &[Block],
    stop: Option<(Stop, Str<'_>)>,
    counts: Usage,
) {
    writer.object(|writer| {
        writer
            .field("id", metadata.id.str())
            .raw(r#""type":"message","role":"assistant""#)
            .field("model", metadata.model.str());
        writer.key("content").array(|writer| blocks.iter().for_each(|block| write_content_block(writer, block, true)));
        write_stop_reason(writer, stop);
        write_usage(writer, counts);
    });
}

/// Writes the block's initial state, or its final state if `is_finished`.
fn write_content_block(writer: &mut Writer, block: &Block, is_finished: bool) {
    match &block.content {
        Content::Native(json) => writer.raw(json),
        Content::Signature(signed_reasoning) => writer.object(|writer| {
            _ = writer.field("type", "redacted_thinking").field("data", Str::from_escaped(signed_reasoning))
        }),
        Content::Text { text_kind: TextKind::Text, .. } => writer
            .object(|writer| write_concatenated(writer.field("type", "text").key("text"), block.texts(TextKind::Text))),
        Content::Text { signed_reasoning, .. } => writer.object(|writer| {
            write_concatenated(writer.field("type", "thinking").key("thinking"), block.texts(TextKind::Reasoning));
            writer.field("signature", Str::from_escaped(signed_reasoning));
        }),
        Content::Call(call) => writer.object(|writer| {
            writer.field("type", "tool_use").field("id", call.id.str()).field("name", call.name.str());
            writer.key("input").raw(if is_finished { &call.arguments[..] } else { b"{}" });
        }),
    };
}

/// `stop` includes the matched stop sequence, which is empty if unknown.
fn write_stop_reason(writer: &mut Writer, stop: Option<(Stop, Str<'_>)>) {
    let reason = stop.map(|(stop, _)| match stop {
        Stop::Finished => "end_turn",
        Stop::Sequence => "stop_sequence",
        Stop::Calls => "tool_use",
        Stop::Length => "max_tokens",
        Stop::Filter | Stop::Refusal => "refusal",
        Stop::Pause => "pause_turn",
    });
    let sequence = stop.filter(|(stop, _)| *stop == Stop::Sequence).and_then(|(_, sequence)| sequence.filled());
    writer.field("stop_reason", reason).field("stop_sequence", sequence);
}

fn write_usage(writer: &mut Writer, usage: Usage) {
    writer.key("usage").object(|writer| {
        writer.field("input_tokens", usage.input.saturating_sub(usage.cache_read).saturating_sub(usage.cache_write));
        writer
            .field("cache_creation_input_tokens", usage.cache_write)
            .field("cache_read_input_tokens", usage.cache_read);
        writer.field("output_tokens", usage.output);
        if usage.reasoning > 0 {
            writer.key("output_tokens_details").object(|writer| _ = writer.field("thinking_tokens", usage.reasoning));
        }
    });
}
