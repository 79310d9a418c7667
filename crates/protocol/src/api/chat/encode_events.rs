use super::Chat;
use crate::api::client::ClientAdapter;
use crate::ir::event::{Completion, ResponseMetadata, Stop, TextKind};
use crate::response::event_encoder::{Block, EventEncoder, Output, StreamOffset, write_concatenated};
use crate::response::tool_calls::Call;
use crate::{ApiError, ToolKind, Usage};
use json::{Edits, Str, Value, Writer};

impl EventEncoder for Chat {
    fn id_prefix(&self) -> &'static str {
        "chatcmpl-"
    }

    fn has_id_in_heartbeat(&self) -> bool {
        true
    }

    fn write_document(&self, output: &mut Output, blocks: &[Block], completion: Completion) {
        let select_texts = |text_kind, is_refusal| {
            let blocks = blocks.iter().filter(move |block| block.is_refusal() == is_refusal);
            blocks.flat_map(move |block| block.texts(text_kind))
        };
        let texts = |text_kind| select_texts(text_kind, false);
        let has_refusal = blocks.iter().any(Block::is_refusal);
        let calls = || blocks.iter().filter_map(Block::call);
        let message = |writer: &mut Writer| {
            writer.field("role", "assistant").key("content");
            if texts(TextKind::Text).next().is_none() && (has_refusal || calls().next().is_some()) {
                writer.raw("null");
            } else {
                write_concatenated(writer, texts(TextKind::Text));
            }
            if has_refusal {
                write_concatenated(writer.key("refusal"), select_texts(TextKind::Text, true));
            }
            if texts(TextKind::Reasoning).next().is_some() {
                write_concatenated(writer.key("reasoning_content"), texts(TextKind::Reasoning));
            }
            if let Some(only) = calls().next().filter(|_| output.uses_functions) {
                write_name_and_input(writer.key("function_call"), only, "arguments");
            } else if let Some(first) = calls().next() {
                writer.key("tool_calls").array(|writer| calls().for_each(|call| write_tool_call(writer, call, None)));
                write_reasoning_details(writer, first, output.is_translated);
            }
        };
        output.writer.object(|writer| {
            write_metadata(writer, &output.metadata, "chat.completion");
            write_choices(writer, "message", message, Some(get_finish_reason(completion.stop, output.uses_functions)));
            write_usage(writer, completion.usage);
        });
    }

    fn write_start(&self, output: &mut Output) {
        write_chunk(output, |writer| _ = writer.raw(r#""role":"assistant","content":"""#), None);
    }

    fn write_delta(&self, output: &mut Output, block: &Block, text_kind: TextKind, text: Str<'_>) {
        let key = match text_kind {
            TextKind::Text if block.is_refusal() => "refusal",
            TextKind::Text => "content",
            TextKind::Reasoning => "reasoning_content",
        };
        write_chunk(output, |writer| _ = writer.field(key, text), None);
    }

    fn write_block_end(&self, output: &mut Output, block: &Block) {
        let Some(call) = block.call() else { return };
        let (index, is_translated) = (output.calls_written, output.is_translated);
        output.calls_written += 1;
        if output.uses_functions {
            if index == 0 {
                write_chunk(
                    output,
                    |writer| write_name_and_input(writer.key("function_call"), call, "arguments"),
                    None,
                );
            }
            return;
        }
        let delta = |writer: &mut Writer| {
            writer.key("tool_calls").array(|writer| write_tool_call(writer, call, Some(index)));
            write_reasoning_details(writer, call, is_translated);
        };
        write_chunk(output, delta, None);
    }

    fn write_end(&self, output: &mut Output, _: &[Block], completion: Completion) {
        write_chunk(output, |_| {}, Some(completion.stop));
        if output.wants_usage_chunk {
            write_frame(output, |writer| write_usage(writer.raw(r#""choices":[]"#), completion.usage));
        }
    }

    fn write_end_marker(&self, output: &mut Output) {
        output.writer.verbatim("data: [DONE]\n\n");
    }

    fn write_heartbeat(&self, output: &mut Output, _: &[Block]) {
        write_chunk(output, |_| {}, None);
    }

    fn write_error(&self, output: &mut Output, _: &[Block], error: &ApiError) {
        output.writer.verbatim(format!(
            "data: {}\n\n",
            self.encode_error(error, error.effective_status(), error.is_final_for(output.client))
        ));
    }

    fn adapt_event(
        &self,
        output: &mut Output,
        event: Value<'_>,
        offset: StreamOffset,
        _: &[Block],
        edits: &mut Edits,
    ) -> bool {
        let [id, choices] = event.pick(["id", "choices"]);
        edits.replace(id, output.metadata.id.str());
        if offset.was_started {
            // Clients that concatenate deltas would turn a second role into "assistantassistant".
            choices.items().for_each(|choice| edits.replace(choice.get("delta").get("role"), Value::MISSING));
        }
        true
    }
}

fn write_metadata(writer: &mut Writer, metadata: &ResponseMetadata, object: &'static str) {
    writer.field("id", metadata.id.str()).field("object", Str::from_escaped(object));
    writer.field("created", metadata.created).field("model", metadata.model.str());
}

fn write_frame(output: &mut Output, members: impl FnOnce(&mut Writer)) {
    output.writer.verbatim("data: ").object(|writer| {
        write_metadata(writer, &output.metadata, "chat.completion.chunk");
        members(writer);
    });
    output.writer.verbatim("\n\n");
}

fn write_chunk(output: &mut Output, delta: impl FnOnce(&mut Writer), stop: Option<Stop>) {
    let reason = stop.map(|stop| get_finish_reason(stop, output.uses_functions));
    write_frame(output, |writer| write_choices(writer, "delta", delta, reason));
}

fn get_finish_reason(stop: Stop, uses_functions: bool) -> &'static str {
    match stop {
        Stop::Calls if uses_functions => "function_call",
        Stop::Finished | Stop::Sequence | Stop::Refusal | Stop::Pause => "stop",
        Stop::Calls => "tool_calls",
        Stop::Length => "length",
        Stop::Filter => "content_filter",
    }
}

fn write_choices(writer: &mut Writer, key: &'static str, message: impl FnOnce(&mut Writer), reason: Option<&str>) {
    writer.key("choices").array(|writer| {
        writer.object(|writer| _ = writer.raw(r#""index":0"#).key(key).object(message).field("finish_reason", reason));
    });
}

fn write_tool_call(writer: &mut Writer, call: &Call, index: Option<u64>) {
    let (kind, input) = match call.kind {
        ToolKind::Function => ("function", "arguments"),
        ToolKind::FreeForm => ("custom", "input"),
    };
    writer.object(|writer| {
        writer.optional("index", index).field("id", call.id.str()).field("type", kind);
        write_name_and_input(writer.key(kind), call, input);
        if let Some(signature) = Str::from_escaped(&call.signature).filled() {
            let google = |writer: &mut Writer| _ = writer.field("thought_signature", signature);
            writer.key("extra_content").object(|writer| _ = writer.key("google").object(google));
        }
    });
}

fn write_name_and_input(writer: &mut Writer, call: &Call, input: &'static str) {
    writer.object(|writer| _ = writer.field("name", call.name.str()).key(input).quoted(&call.arguments));
}

/// Some clients store a signature on the call (Google's format), others in `reasoning_details` (OpenRouter's).
fn write_reasoning_details(writer: &mut Writer, call: &Call, is_translated: bool) {
    let Some(signature) = Str::from_escaped(&call.signature).filled().filter(|_| is_translated) else { return };
    writer.key("reasoning_details").array(|writer| {
        writer.object(|writer| {
            writer.raw(r#""type":"reasoning.encrypted","index":0"#).field("id", call.id.str()).field("data", signature);
        });
    });
}

fn write_usage(writer: &mut Writer, usage: Usage) {
    writer.key("usage").object(|writer| {
        writer.field("prompt_tokens", usage.input).field("completion_tokens", usage.output);
        writer.field("total_tokens", usage.input.saturating_add(usage.output));
        writer.key("prompt_tokens_details").object(|writer| {
            writer.field("cached_tokens", usage.cache_read);
            writer.optional("cache_write_tokens", Some(usage.cache_write).filter(|count| *count > 0));
        });
        writer.key("completion_tokens_details").object(|writer| _ = writer.field("reasoning_tokens", usage.reasoning));
    });
}
