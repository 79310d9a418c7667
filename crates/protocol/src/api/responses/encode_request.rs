use crate::api::openai::encode_request as openai;
use crate::ir::request::{AssistantTurn, Content, Format, History, MediaKind, Prompt, Segment, Turn};
use crate::request::context::TranslationContext;
use crate::request::encode::{concat_texts, join_paragraphs, write_typed_object};
use crate::target::Effort;
use json::{Str, Writer};

/// OpenAI's minimum `max_output_tokens`.
const MIN_OUTPUT_CAP: u64 = 16;

pub fn write_body(context: &TranslationContext<'_>, prompt: &Prompt<'_>, writer: &mut Writer) {
    writer.field("model", context.target.model());
    let system = &prompt.history.system;
    // JSON mode searches only `input` for the word "JSON".
    let is_in_input = matches!(prompt.format, Format::Json);
    writer.optional(
        "instructions",
        (!system.is_empty() && !is_in_input).then(|| join_paragraphs(system.iter().copied())),
    );
    writer.key("input").array(|writer| {
        if is_in_input && !system.is_empty() {
            write_system_message(system, writer);
        }
        write_history(context, &prompt.history, writer);
    });
    openai::write_tools(context, &prompt.tools, writer);
    if !matches!(prompt.format, Format::Text) {
        writer.key("text").object(|writer| openai::write_format(context, prompt.format, writer.key("format")));
    }
    context.write_setting(writer, "max_output_tokens", context.output_cap().map(|cap| cap.max(MIN_OUTPUT_CAP)));
    prompt.sampling.write(context, [Some("temperature"), Some("top_p"), None, None, None, None], writer);
    prompt.sampling.write_stop(context, "stop", 0, |_| false, writer);
    write_reasoning(context, writer);
    openai::write_cache_key(context, writer);
    // The client sends its full history in each request, so the provider need not store anything.
    writer.optional("store", (!context.rejects_field("store")).then_some(false));
    writer.optional("stream", context.request.is_streamed().then_some(true));
}

fn write_reasoning(context: &TranslationContext<'_>, writer: &mut Writer) {
    let thinking = context.request.thinking();
    if !thinking.is_configurable(context) {
        return;
    }
    let effort = thinking.get_explicit_effort(context).map(Effort::name);
    if effort.is_some() || thinking.is_shown {
        writer.key("reasoning").object(|writer| {
            writer.optional("effort", effort).optional("summary", thinking.is_shown.then_some("auto"));
        });
    }
    if !context.rejects_field("include") {
        writer.key("include").raw(r#"["reasoning.encrypted_content"]"#);
    }
}

pub fn write_history(context: &TranslationContext<'_>, history: &History<'_>, writer: &mut Writer) {
    for turn in &history.turns {
        match turn {
            Turn::System(texts) => write_system_message(texts, writer),
            Turn::User(contents) => write_message("user", contents, writer),
            Turn::Assistant(reply) => write_assistant_items(context, reply, writer),
        }
    }
}

fn write_system_message(texts: &[Str<'_>], writer: &mut Writer) {
    write_message("system", &texts.iter().copied().map(Content::Text).collect::<Vec<_>>(), writer);
}

fn write_message(role: &'static str, contents: &[Content<'_>], writer: &mut Writer) {
    write_typed_object(writer, "message", |writer| {
        write_parts(contents, writer.field("role", Str::from_escaped(role)).key("content"))
    });
}

fn write_parts(contents: &[Content<'_>], writer: &mut Writer) {
    writer.array(|writer| {
        for content in contents {
            match content {
                Content::Text(text) => {
                    write_typed_object(writer, "input_text", |writer| _ = writer.field("text", text))
                }
                Content::Media(media) if media.kind() == MediaKind::Image => {
                    write_typed_object(writer, "input_image", |writer| {
                        let detail = media.detail.filled().unwrap_or(Str::from_escaped("auto"));
                        media.write_url(writer.field("detail", detail).key("image_url"));
                    })
                }
                Content::Media(media) => write_typed_object(writer, "input_file", |writer| match media.is_url {
                    true => media.write_url(writer.key("file_url")),
                    false => media.write_url(writer.field("filename", media.name()).key("file_data")),
                }),
            }
        }
    });
}

fn write_assistant_items(context: &TranslationContext<'_>, reply: &AssistantTurn<'_>, writer: &mut Writer) {
    for Segment { signatures, text, calls } in reply.segments() {
        for signed_reasoning in signatures.iter().filter(|signed_reasoning| !signed_reasoning.signature.is_empty()) {
            write_typed_object(writer, "reasoning", |writer| {
                writer
                    .optional("id", signed_reasoning.id.filled())
                    .key("summary")
                    .raw("[]")
                    .field("encrypted_content", signed_reasoning.signature);
            });
        }
        if !text.is_empty() {
            write_typed_object(writer, "message", |writer| {
                let phase = if reply.calls.is_empty() { "final_answer" } else { "commentary" };
                writer.optional("phase", (context.compat().supports_message_phase == Some(true)).then_some(phase));
                writer.raw(r#""role":"assistant""#).key("content").array(|writer| {
                    write_typed_object(writer, "output_text", |writer| _ = writer.field("text", concat_texts(text)));
                });
            });
        }
        for call in calls {
            write_typed_object(writer, "function_call", |writer| {
                writer.field("call_id", call.id).field("name", call.tool.name);
                call.arguments.write_as_string(context, writer.key("arguments"));
            });
        }
    }
    for (call, outcome) in reply.results() {
        write_typed_object(writer, "function_call_output", |writer| {
            writer.field("call_id", call.id).key("output");
            match outcome.has_media() {
                true => write_parts(&outcome.content, writer),
                false => _ = writer.value(outcome.text(context)),
            }
        });
    }
}
