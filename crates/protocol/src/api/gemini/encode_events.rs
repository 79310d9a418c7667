use super::Gemini;
use crate::api::client::ClientAdapter;
use crate::framing::sse::remove_line_breaks;
use crate::ir::event::{Citation, Completion, ResponseMetadata, Stop, TextKind};
use crate::response::event_encoder::StreamOffset;
use crate::response::event_encoder::{Block, Content, EventEncoder, Output, write_concatenated};
use crate::response::user_agent::UserAgent;
use crate::{ApiError, Usage};
use json::{Edits, Value};
use json::{Str, Writer};

const EMPTY_PART: &str = r#"{"text":""}"#;

impl EventEncoder for Gemini {
    fn id_prefix(&self) -> &'static str {
        ""
    }

    fn writes_citations(&self) -> bool {
        true
    }

    fn write_document(&self, output: &mut Output, blocks: &[Block], completion: Completion) {
        write_response(
            &mut output.writer,
            &output.metadata,
            &output.citations,
            |writer| write_parts(writer, blocks),
            Some(completion),
        );
    }

    fn write_delta(&self, output: &mut Output, _: &Block, text_kind: TextKind, text: Str<'_>) {
        write_chunk(output, |writer| write_text_part(writer, text_kind, [text].into_iter()), None);
    }

    fn write_block_end(&self, output: &mut Output, block: &Block) {
        if let Content::Native(json) = &block.content {
            write_chunk(output, |writer| _ = writer.raw(json), None);
        }
    }

    /// Parallel calls go in one chunk, as Gemini's SDKs expect them.
    fn write_end(&self, output: &mut Output, calls: &[Block], completion: Completion) {
        write_chunk(output, |writer| write_parts(writer, calls), Some(completion));
    }

    fn write_end_marker(&self, output: &mut Output) {
        if output.is_array {
            output.writer.verbatim("]");
        }
    }

    fn write_heartbeat(&self, output: &mut Output, _: &[Block]) {
        write_chunk(output, |writer| _ = writer.raw(EMPTY_PART), None);
    }

    fn fails_with_bare_json(&self, output: &Output) -> bool {
        output.client == UserAgent::GeminiCli && !output.is_array
    }

    fn needs_adaptation(&self, output: &Output) -> bool {
        output.is_array
    }

    fn adapt_event(&self, output: &mut Output, event: Value<'_>, _: StreamOffset, _: &[Block], _: &mut Edits) -> bool {
        write_frame(output, |writer| _ = writer.raw(event.raw()));
        false
    }

    fn write_error(&self, output: &mut Output, _: &[Block], error: &ApiError) {
        let is_final = error.is_final_for(output.client);
        if self.fails_with_bare_json(output) {
            // Gemini CLI retries three times on any code of 500 or above.
            let status = if error.is_retryable_for(output.client) { error.effective_status() } else { 400 };
            output.writer.verbatim(self.encode_error(error, status, is_final).to_string());
        } else {
            write_frame(output, |writer| {
                _ = writer.raw(self.encode_error(error, error.effective_status(), is_final).to_string())
            });
            self.write_end_marker(output);
        }
    }
}

fn write_frame(output: &mut Output, json: impl FnOnce(&mut Writer)) {
    let (before, after) = next_delimiters(output);
    json(output.writer.verbatim(before));
    output.writer.verbatim(after);
}

fn next_delimiters(output: &mut Output) -> (&'static str, &'static str) {
    match (output.is_array, std::mem::replace(&mut output.has_array_begun, true)) {
        (false, _) => ("data: ", "\r\n\r\n"),
        (true, false) => ("[", "\n"),
        (true, true) => (",\r\n", "\n"),
    }
}

fn write_chunk(output: &mut Output, parts: impl FnOnce(&mut Writer), completion: Option<Completion>) {
    let (before, after) = next_delimiters(output);
    write_response(
        output.writer.verbatim(before),
        &output.metadata,
        if completion.is_some() { &output.citations } else { &[] },
        parts,
        completion,
    );
    output.writer.verbatim(after);
}

fn write_response(
    writer: &mut Writer,
    metadata: &ResponseMetadata,
    citations: &[Citation],
    parts: impl FnOnce(&mut Writer),
    completion: Option<Completion>,
) {
    let reason = completion.map(|completion| match completion.stop {
        Stop::Finished | Stop::Sequence | Stop::Calls | Stop::Pause => "STOP",
        Stop::Length => "MAX_TOKENS",
        Stop::Filter | Stop::Refusal => "SAFETY",
    });
    let candidate = |writer: &mut Writer| {
        writer.key("content").object(|writer| _ = writer.raw(r#""role":"model""#).key("parts").array(parts));
        writer.optional("finishReason", reason).raw(r#""index":0"#);
        if !citations.is_empty() {
            writer.key("groundingMetadata").object(|writer| {
                writer
                    .key("groundingChunks")
                    .array(|writer| citations.iter().for_each(|citation| write_grounding_chunk(writer, citation)));
            });
        }
    };
    writer.object(|writer| {
        writer.key("candidates").array(|writer| _ = writer.object(candidate));
        if let Some(completion) = completion {
            write_usage(writer, completion.usage);
        }
        if let Some(id) = metadata.id.str().filled() {
            writer.field("modelVersion", metadata.model.str()).field("responseId", id);
        }
    });
}

fn write_grounding_chunk(writer: &mut Writer, citation: &Citation) {
    let web = |writer: &mut Writer| _ = writer.field("uri", citation.url.str()).field("title", citation.title.str());
    writer.object(|writer| _ = writer.key("web").object(web));
}

fn write_parts(writer: &mut Writer, blocks: &[Block]) {
    if blocks.is_empty() {
        writer.raw(EMPTY_PART);
    }
    for block in blocks {
        match &block.content {
            Content::Text { text_kind, .. } => write_text_part(writer, *text_kind, block.texts(*text_kind)),
            Content::Native(json) => _ = writer.raw(json),
            Content::Signature(_) => {}
            Content::Call(call) => {
                writer.object(|writer| {
                    writer.key("functionCall").object(|writer| {
                        writer.field("id", call.id.str()).field("name", call.name.str());
                        writer.key("args").raw(remove_line_breaks(&call.arguments));
                    });
                    writer.optional("thoughtSignature", Str::from_escaped(&call.signature).filled());
                });
            }
        }
    }
}

fn write_text_part<'a>(writer: &mut Writer, text_kind: TextKind, texts: impl Iterator<Item = Str<'a>>) {
    writer.object(|writer| {
        write_concatenated(writer.key("text"), texts);
        writer.optional("thought", (text_kind == TextKind::Reasoning).then_some(true));
    });
}

fn write_usage(writer: &mut Writer, usage: Usage) {
    let if_any = |count: u64| Some(count).filter(|count| *count > 0);
    writer.key("usageMetadata").object(|writer| {
        writer
            .field("promptTokenCount", usage.input)
            .field("candidatesTokenCount", usage.output.saturating_sub(usage.reasoning));
        writer.field("totalTokenCount", usage.input.saturating_add(usage.output));
        writer
            .optional("cachedContentTokenCount", if_any(usage.cache_read))
            .optional("thoughtsTokenCount", if_any(usage.reasoning));
    });
}
