use crate::api::openai::encode_request as openai;
use crate::ir::request::{AssistantTurn, Content, Format, History, MediaKind, Prompt, Turn};
use crate::request::context::{PLACEHOLDER_SIGNATURE, TranslationContext};
use crate::request::encode::{
    Joined, concat_texts, join_paragraphs, write_cache_control, write_role_object, write_typed_object,
};
use crate::signature::ReasoningSignature;
use crate::target::MaxTokensField;
use json::{Str, ToJson, Writer};

/// Sent to servers that require `reasoning_content` on every assistant message, if the message has none.
pub const REASONING_PLACEHOLDER: &str = " ";

pub fn write_body(context: &TranslationContext<'_>, prompt: &Prompt<'_>, writer: &mut Writer) {
    writer
        .field("model", context.target.model())
        .key("messages")
        .array(|writer| write_history(context, &prompt.history, writer));
    openai::write_tools(context, &prompt.tools, writer);
    if !matches!(prompt.format, Format::Text) {
        openai::write_format(context, prompt.format, writer.key("response_format"));
    }
    let cap_field = context.compat().max_tokens_field.unwrap_or(MaxTokensField::MaxTokens);
    context.write_setting(writer, cap_field.name(), context.output_cap());
    let names =
        [Some("temperature"), Some("top_p"), None, Some("seed"), Some("presence_penalty"), Some("frequency_penalty")];
    prompt.sampling.write(context, names, writer);
    prompt.sampling.write_stop(context, "stop", 4, |_| true, writer);
    context.request.thinking().write_for_chat(context, writer);
    openai::write_cache_key(context, writer);
    if context.compat().supports_cache_control == Some(true) {
        write_cache_control(writer);
    }
    if context.request.is_streamed() {
        writer.field("stream", true);
        if !context.rejects_field("stream_options") {
            writer.key("stream_options").raw(r#"{"include_usage":true}"#);
        }
    }
}

pub fn write_history(context: &TranslationContext<'_>, history: &History<'_>, writer: &mut Writer) {
    if !history.system.is_empty() {
        write_message(writer, "system", join_paragraphs(history.system.iter().copied()));
    }
    let mut last_reply: Option<&AssistantTurn<'_>> = None;
    for turn in &history.turns {
        let contents = if let Turn::User(contents) = turn { contents.as_slice() } else { &[] };
        write_user_message(context, last_reply.take(), contents, writer);
        match turn {
            Turn::System(texts) => write_message(writer, "system", join_paragraphs(texts.iter().copied())),
            Turn::User(_) => {}
            Turn::Assistant(reply) => {
                write_assistant_message(context, reply, writer);
                last_reply = Some(reply);
            }
        }
    }
    write_user_message(context, last_reply, &[], writer);
}

fn write_message(writer: &mut Writer, role: &'static str, content: impl ToJson) {
    write_role_object(writer, role, |writer| _ = writer.field("content", content));
}

/// Writes a user message unless it would be empty. Tool messages are text-only, so the media of the preceding results
/// goes here.
fn write_user_message(
    context: &TranslationContext<'_>,
    after: Option<&AssistantTurn<'_>>,
    contents: &[Content<'_>],
    writer: &mut Writer,
) {
    let after = after.filter(|reply| !reply.calls.is_empty());
    let carried: Vec<_> = after.map(|reply| reply.result_media().map(Content::Media).collect()).unwrap_or_default();
    if carried.is_empty() && contents.is_empty() {
        return;
    }
    if after.is_some() && context.compat().requires_assistant_after_tool_result == Some(true) {
        write_message(writer, "assistant", "I have the results.");
    }
    if carried.is_empty() && contents.iter().all(|content| content.text().is_some()) {
        return write_message(writer, "user", join_paragraphs(contents.iter().filter_map(Content::text)));
    }
    write_role_object(writer, "user", |writer| {
        writer
            .key("content")
            .array(|writer| carried.iter().chain(contents).for_each(|content| write_part(context, content, writer)));
    });
}

fn write_part(context: &TranslationContext<'_>, content: &Content<'_>, writer: &mut Writer) {
    let media = match content {
        Content::Text(text) => return write_typed_object(writer, "text", |writer| _ = writer.field("text", text)),
        Content::Media(media) => media,
    };
    match media.kind() {
        MediaKind::Image => openai::write_variant(context, writer, "image_url", |writer| {
            media.write_url(writer.key("url"));
            writer.optional("detail", Some(media.detail).filter(|detail| *detail == "low" || *detail == "high"));
        }),
        MediaKind::Audio(format) => openai::write_variant(context, writer, "input_audio", |writer| {
            writer.field("data", media.source).field("format", format);
        }),
        MediaKind::Pdf | MediaKind::Other => openai::write_variant(context, writer, "file", |writer| {
            media.write_url(writer.field("filename", media.name()).key("file_data"));
        }),
    }
}

fn write_assistant_message(context: &TranslationContext<'_>, reply: &AssistantTurn<'_>, writer: &mut Writer) {
    let details = || reply.signatures().iter().filter(|signed_reasoning| signed_reasoning.is_detail());
    write_role_object(writer, "assistant", |writer| {
        write_content_and_reasoning(context, reply, details().next().is_some(), writer);
        if details().next().is_some() {
            writer.key("reasoning_details").array(|writer| {
                details().for_each(|signed_reasoning| write_reasoning_detail(signed_reasoning, writer))
            });
        }
        if !reply.calls.is_empty() {
            writer.key("tool_calls").array(|writer| write_calls(context, reply, writer));
        }
    });
    for (call, outcome) in reply.results() {
        write_role_object(writer, "tool", |writer| {
            writer.field("tool_call_id", call.id).field("content", outcome.text(context));
        });
    }
}

/// A model gets its own reasoning back on the turns that call a tool, in the form that its host reads. With
/// `has_details`, `reasoning_details` already holds it.
fn write_content_and_reasoning(
    context: &TranslationContext<'_>,
    reply: &AssistantTurn<'_>,
    has_details: bool,
    writer: &mut Writer,
) {
    let (quirks, thoughts) = (context.compat(), reply.thoughts());
    let is_required = quirks.requires_reasoning_content_on_assistant_messages == Some(true);
    let is_pending = !thoughts.is_empty() && !has_details && !is_required;
    let is_returned = is_pending && reply.has_own_reasoning() && !reply.calls.is_empty();
    if is_returned && quirks.writes_think_tags == Some(true) {
        let parts = [&[Str::from_escaped("<think>")], thoughts, &[Str::from_escaped("</think>")], &reply.text].concat();
        writer.field("content", concat_texts(&parts));
        return;
    }
    if is_returned && quirks.supports_thinking_parts == Some(true) {
        let write_text = |writer: &mut Writer, texts| {
            write_typed_object(writer, "text", |writer| _ = writer.field("text", concat_texts(texts)))
        };
        writer.key("content").array(|writer| {
            write_typed_object(writer, "thinking", |writer| {
                writer.key("thinking").array(|writer| write_text(writer, thoughts));
            });
            if !reply.text.is_empty() {
                write_text(writer, &reply.text);
            }
        });
        return;
    }
    let has_content = !reply.text.is_empty() || quirks.requires_string_content == Some(true);
    writer.field("content", has_content.then(|| concat_texts(&reply.text)));
    if is_required {
        let placeholder = thoughts.is_empty().then(|| Str::from_escaped(REASONING_PLACEHOLDER));
        writer.field("reasoning_content", Joined(thoughts.iter().copied().chain(placeholder), ""));
    } else if is_returned && quirks.supports_reasoning_field == Some(true) {
        writer.field("reasoning", concat_texts(thoughts));
    } else if is_returned && quirks.supports_reasoning_content != Some(false) {
        writer.field("reasoning_content", concat_texts(thoughts));
    } else if is_pending {
        context.add_note("left out earlier reasoning text");
    }
}

fn write_reasoning_detail(signed_reasoning: &ReasoningSignature<'_>, writer: &mut Writer) {
    let (kind, key) =
        if signed_reasoning.redacted { ("reasoning.encrypted", "data") } else { ("reasoning.text", "signature") };
    write_typed_object(writer, kind, |writer| {
        writer.optional("text", signed_reasoning.text).field(key, signed_reasoning.signature);
        writer.optional("id", signed_reasoning.id.filled()).optional("format", signed_reasoning.format.filled());
    });
}

fn write_calls(context: &TranslationContext<'_>, reply: &AssistantTurn<'_>, writer: &mut Writer) {
    let placeholder = Str::from_escaped(PLACEHOLDER_SIGNATURE);
    let placeholder = (context.compat().requires_signatures == Some(true)).then_some(placeholder);
    let own = reply
        .signatures()
        .iter()
        .filter(|signed_reasoning| !signed_reasoning.is_detail())
        .find_map(|signed_reasoning| signed_reasoning.signature.filled());
    let mut for_first_call = own.or(placeholder);
    for call in &reply.calls {
        write_typed_object(writer, "function", |writer| {
            writer.field("id", call.id).key("function").object(|writer| {
                call.arguments.write_as_string(context, writer.field("name", call.tool.name).key("arguments"));
            });
            if let Some(own) = for_first_call.take() {
                write_signature(own, writer.key("extra_content"));
            }
        });
    }
}

/// Writes the value of `extra_content`, where Google's Chat endpoint stores a call's signature.
pub fn write_signature(signature: Str<'_>, writer: &mut Writer) {
    writer.object(|writer| _ = writer.key("google").object(|writer| _ = writer.field("thought_signature", signature)));
}
