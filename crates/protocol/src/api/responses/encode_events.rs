use super::Responses;
use crate::api::client::ClientAdapter;
use crate::api::openai::get_error_names;
use crate::ir::event::{Citation, Completion, Part, PartKind, ResponseMetadata, Stop, TextKind};
use crate::response::event_encoder::{Block, Content, EventEncoder, Output, StreamOffset, write_typed_event};
use crate::response::user_agent::UserAgent;
use crate::{ApiError, ErrorKind, ToolKind, Usage};
use json::{Edits, Str, Value, Writer};

/// The event, key and type names of one kind of part.
struct PartNames {
    part_event: &'static str,
    text_event: &'static str,
    index_key: &'static str,
    part_type: &'static str,
    text_key: &'static str,
}

impl PartNames {
    fn for_kind(kind: PartKind) -> Self {
        let (part_event, text_event, index_key, part_type, text_key) = match kind {
            PartKind::Output => ("content_part", "output_text", "content_index", "output_text", "text"),
            PartKind::Refusal => ("content_part", "refusal", "content_index", "refusal", "refusal"),
            PartKind::Thought => ("content_part", "reasoning_text", "content_index", "reasoning_text", "text"),
            PartKind::Summary => {
                ("reasoning_summary_part", "reasoning_summary_text", "summary_index", "summary_text", "text")
            }
        };
        Self { part_event, text_event, index_key, part_type, text_key }
    }
}

#[derive(Clone, Copy)]
enum State<'a> {
    InProgress,
    Ended(Completion),
    Failed { code: &'static str, message: &'a str },
}

impl State<'_> {
    fn status(self) -> &'static str {
        match self {
            Self::InProgress => "in_progress",
            Self::Ended(Completion { stop: Stop::Length | Stop::Filter, .. }) => "incomplete",
            Self::Ended(_) => "completed",
            Self::Failed { .. } => "failed",
        }
    }
}

impl EventEncoder for Responses {
    fn id_prefix(&self) -> &'static str {
        "resp_"
    }

    fn get_block_id_prefix(&self, content: &Content) -> Option<&'static str> {
        Some(match content {
            Content::Text { text_kind: TextKind::Text, .. } | Content::Native(_) => "msg_",
            Content::Text { .. } | Content::Signature(_) => "rs_",
            Content::Call(call) if call.kind == ToolKind::FreeForm => "ctc_",
            Content::Call(_) => "fc_",
        })
    }

    fn has_id_in_heartbeat(&self) -> bool {
        true
    }

    fn is_sequenced(&self) -> bool {
        true
    }

    fn writes_citations(&self) -> bool {
        true
    }

    fn has_block_citations(&self) -> bool {
        true
    }

    fn write_document(&self, output: &mut Output, blocks: &[Block], completion: Completion) {
        write_response(&mut output.writer, &output.metadata, blocks, State::Ended(completion));
    }

    fn write_start(&self, output: &mut Output) {
        write_response_event(output, "created", &[], State::InProgress);
    }

    fn write_block_start(&self, output: &mut Output, block: &Block) {
        write_item_event(output, ".added", block, false);
        if let Some((part, _)) = get_last_part(block) {
            write_part_event(output, block, part, PartNames::for_kind(part.kind).part_event, ".added", |writer| {
                write_part(writer.key("part"), part.kind, Str::default(), &[]);
            });
        }
    }

    fn write_delta(&self, output: &mut Output, block: &Block, _: TextKind, text: Str<'_>) {
        if let Some((part, _)) = get_last_part(block) {
            write_text_event(output, block, part, ".delta", "delta", text);
        }
    }

    fn write_block_end(&self, output: &mut Output, block: &Block) {
        if let Some((part, text)) = get_last_part(block) {
            let names = PartNames::for_kind(part.kind);
            for (annotation_index, citation) in (0_u64..).zip(&block.citations) {
                write_part_event(output, block, part, "output_text.annotation", ".added", |writer| {
                    write_annotation(writer.field("annotation_index", annotation_index).key("annotation"), citation);
                });
            }
            write_text_event(output, block, part, ".done", names.text_key, text);
            write_part_event(output, block, part, names.part_event, ".done", |writer| {
                write_part(writer.key("part"), part.kind, text, &block.citations)
            });
        }
        if let Some(call) = block.call() {
            let (name, key) = match call.kind {
                ToolKind::Function => ("function_call_arguments", "arguments"),
                ToolKind::FreeForm => ("custom_tool_call_input", "input"),
            };
            write_block_event(output, block, name, ".delta", |writer| _ = writer.key("delta").quoted(&call.arguments));
            write_block_event(output, block, name, ".done", |writer| {
                _ = writer.field("name", call.name.str()).key(key).quoted(&call.arguments)
            });
        }
        write_item_event(output, ".done", block, true);
    }

    fn write_end(&self, output: &mut Output, blocks: &[Block], completion: Completion) {
        let state = State::Ended(completion);
        write_response_event(output, state.status(), blocks, state);
    }

    /// Includes the items so far, because a client may treat the event as the response's current state.
    fn write_heartbeat(&self, output: &mut Output, blocks: &[Block]) {
        write_response_event(output, "in_progress", blocks, State::InProgress);
    }

    fn write_error(&self, output: &mut Output, blocks: &[Block], error: &ApiError) {
        let message = error.text();
        let mut code = get_error_names(error.kind).1;
        if output.client != UserAgent::Codex {
            // The SDKs throw on `error`, but not on `response.failed`.
            let nested = self.encode_error(error, error.effective_status(), error.is_final_for(output.client))["error"]
                .to_string();
            write_event(output, ["error", "", ""], |writer| {
                writer.field("code", code).field("message", &message).raw(r#""param":null"#).key("error").raw(nested);
            });
        } else if error.is_retryable_for(output.client) {
            // Codex displays the message and retries on both codes.
            code = if error.kind == ErrorKind::RateLimited { "rate_limit_exceeded" } else { "server_error" };
        } else if error.kind != ErrorKind::ContextOverflow {
            // The only code for which Codex shows the message without retrying five times.
            code = "invalid_prompt";
        }
        write_response_event(output, "failed", blocks, State::Failed { code, message: &message });
    }

    fn adapt_event(
        &self,
        output: &mut Output,
        event: Value<'_>,
        offset: StreamOffset,
        earlier: &[Block],
        edits: &mut Edits,
    ) -> bool {
        let [kind, sequence, index, response, response_id] =
            event.pick(["type", "sequence_number", "output_index", "response", "response_id"]);
        if offset.was_started
            && ["response.created", "response.queued", "response.in_progress"].iter().any(|name| kind.is(name))
        {
            return false;
        }
        if !sequence.exists() {
            edits.prepend_members(event, |writer| _ = writer.field("sequence_number", output.next_sequence));
        }
        edits.replace(sequence, output.next_sequence);
        output.next_sequence = output.next_sequence.saturating_add(1);
        if let Some(own) = index.as_u64() {
            edits.replace(index, own.saturating_add(offset.index_shift));
        }
        edits.replace(response_id.or(response.get("id")), output.metadata.id.str());
        if ["response.completed", "response.done", "response.incomplete"].iter().any(|name| kind.is(name)) {
            edits.prepend_items(response.get("output"), |writer| {
                earlier.iter().for_each(|block| write_item(writer, block, true))
            });
        }
        true
    }
}

fn get_last_part(block: &Block) -> Option<(Part, Str<'_>)> {
    let Content::Text { parts, .. } = &block.content else { return None };
    parts.last().map(|(part, text)| (*part, Str::from_escaped(text)))
}

fn write_event(output: &mut Output, name: [&str; 3], members: impl FnOnce(&mut Writer)) {
    let sequence = next_sequence(output);
    write_typed_event(&mut output.writer, name, |writer| members(writer.field("sequence_number", sequence)));
}

fn next_sequence(output: &mut Output) -> u64 {
    let sequence = output.next_sequence;
    output.next_sequence = sequence.saturating_add(1);
    sequence
}

fn write_response_event(output: &mut Output, name: &str, blocks: &[Block], state: State<'_>) {
    let metadata = output.metadata.clone();
    write_event(output, ["response.", name, ""], |writer| {
        write_response(writer.key("response"), &metadata, blocks, state)
    });
}

fn write_item_event(output: &mut Output, step: &str, block: &Block, is_finished: bool) {
    write_event(output, ["response.", "output_item", step], |writer| {
        write_item(writer.field("output_index", block.index).key("item"), block, is_finished);
    });
}

fn write_block_event(output: &mut Output, block: &Block, name: &str, step: &str, members: impl FnOnce(&mut Writer)) {
    write_event(output, ["response.", name, step], |writer| {
        members(writer.field("item_id", block.id.str()).field("output_index", block.index));
    });
}

fn write_part_event(
    output: &mut Output,
    block: &Block,
    part: Part,
    name: &str,
    step: &str,
    members: impl FnOnce(&mut Writer),
) {
    write_block_event(output, block, name, step, |writer| {
        members(writer.field(PartNames::for_kind(part.kind).index_key, part.index))
    });
}

fn write_text_event(output: &mut Output, block: &Block, part: Part, step: &str, key: &'static str, text: Str<'_>) {
    write_part_event(output, block, part, PartNames::for_kind(part.kind).text_event, step, |writer| {
        writer.field(key, text);
        if part.kind == PartKind::Output {
            writer.raw(r#""logprobs":[]"#);
        }
    });
}

fn write_response(writer: &mut Writer, metadata: &ResponseMetadata, blocks: &[Block], state: State<'_>) {
    writer.object(|writer| {
        writer.field("id", metadata.id.str()).raw(r#""object":"response""#).field("created_at", metadata.created);
        writer.field("status", Str::from_escaped(state.status())).field("model", metadata.model.str()).key("error");
        match state {
            State::Failed { code, message } => {
                writer.object(|writer| _ = writer.field("code", code).field("message", message))
            }
            _ => writer.raw("null"),
        };
        writer.key("incomplete_details").raw(match state {
            State::Ended(Completion { stop: Stop::Length, .. }) => r#"{"reason":"max_output_tokens"}"#,
            State::Ended(Completion { stop: Stop::Filter, .. }) => r#"{"reason":"content_filter"}"#,
            _ => "null",
        });
        writer.key("output").array(|writer| blocks.iter().for_each(|block| write_item(writer, block, true)));
        // Typed clients require these.
        writer.raw(r#""parallel_tool_calls":true,"tool_choice":"auto","tools":[],"metadata":{}"#).key("usage");
        match state {
            State::Ended(completion) => write_usage(writer, completion.usage),
            _ => _ = writer.raw("null"),
        }
    });
}

/// Writes the item's initial state, or its final state if `is_finished`.
fn write_item(writer: &mut Writer, block: &Block, is_finished: bool) {
    if let Content::Native(json) = &block.content {
        writer.raw(json);
        return;
    }
    let list = |writer: &mut Writer, key, parts: &[(Part, Vec<u8>)], expected: fn(PartKind) -> bool| {
        let parts = parts.iter().filter(|(part, _)| is_finished && expected(part.kind));
        writer.key(key).array(|writer| {
            parts.for_each(|(part, text)| write_part(writer, part.kind, Str::from_escaped(text), &block.citations))
        });
    };
    let status = if is_finished { r#""status":"completed""# } else { r#""status":"in_progress""# };
    writer.object(|writer| {
        writer.field("id", block.id.str());
        match &block.content {
            Content::Text { text_kind: TextKind::Text, parts, .. } => {
                list(writer.raw(r#""type":"message","role":"assistant""#).raw(status), "content", parts, |_| true);
            }
            Content::Text { parts, signed_reasoning, .. } => {
                list(writer.field("type", "reasoning"), "summary", parts, |kind| kind == PartKind::Summary);
                if parts.iter().any(|(part, _)| part.kind == PartKind::Thought) {
                    list(writer, "content", parts, |kind| kind == PartKind::Thought);
                }
                writer.optional("encrypted_content", Str::from_escaped(signed_reasoning).filled());
            }
            Content::Signature(signed_reasoning) => {
                writer
                    .raw(r#""type":"reasoning","summary":[]"#)
                    .field("encrypted_content", Str::from_escaped(signed_reasoning));
            }
            Content::Call(call) => {
                let (kind, key) = match call.kind {
                    ToolKind::Function => ("function_call", "arguments"),
                    ToolKind::FreeForm => ("custom_tool_call", "input"),
                };
                writer.field("type", kind).raw(status).field("call_id", call.id.str()).field("name", call.name.str());
                writer.optional("namespace", call.namespace.str().filled());
                writer.key(key).quoted(if is_finished { &call.arguments } else { b"" });
            }
            Content::Native(_) => {}
        }
    });
}

fn write_part(writer: &mut Writer, kind: PartKind, text: Str<'_>, citations: &[Citation]) {
    let names = PartNames::for_kind(kind);
    writer.object(|writer| {
        writer.field("type", Str::from_escaped(names.part_type)).field(names.text_key, text);
        if kind == PartKind::Output {
            writer
                .key("annotations")
                .array(|writer| citations.iter().for_each(|citation| write_annotation(writer, citation)));
            writer.raw(r#""logprobs":[]"#);
        }
    });
}

fn write_annotation(writer: &mut Writer, citation: &Citation) {
    writer.object(|writer| {
        writer.field("type", "url_citation").field("url", citation.url.str()).field("title", citation.title.str());
        writer.field("start_index", citation.range.start).field("end_index", citation.range.end);
    });
}

fn write_usage(writer: &mut Writer, usage: Usage) {
    writer.object(|writer| {
        writer.field("input_tokens", usage.input).key("input_tokens_details").object(|writer| {
            writer.field("cached_tokens", usage.cache_read).field("cache_write_tokens", usage.cache_write);
        });
        writer.field("output_tokens", usage.output);
        writer.key("output_tokens_details").object(|writer| _ = writer.field("reasoning_tokens", usage.reasoning));
        writer.field("total_tokens", usage.input.saturating_add(usage.output));
    });
}
