use super::{encode_request, parse_request};
use crate::Failure;
use crate::api::openai::CHAT_SWITCHES;
use crate::ir::request::{is_blank, split_think_tags};
use crate::request::call_ids::CallIds;
use crate::request::context::{PLACEHOLDER_SIGNATURE, SignatureOrigin, TranslationContext, require_support};
use crate::request::encode::{join_paragraphs, write_cache_control};
use crate::request::patch::{
    adapt_developer_role, adapt_effort, check_part, remove_field, replace_id, untag_signature,
};
use crate::target::ThinkingFormat;
use json::{Edits, Kind, Str, Value};

pub fn patch_body<'a>(
    context: &'a TranslationContext<'a>,
    edits: &mut Edits,
    history: Option<Value<'a>>,
    cap: Option<u64>,
) -> Result<(), Failure> {
    patch_settings(context, edits, cap)?;
    let Some(messages) = history else { return Ok(()) };
    messages
        .items()
        .flat_map(|message| message.get("content").items())
        .try_for_each(|part| check_part(context, part))?;
    let mut ids = CallIds::new(context, false);
    if is_out_of_order(context, messages)
        && let Ok(mut history) = parse_request::parse_history(context, messages)
    {
        context.add_note("rearranged the messages into an order that the model takes");
        // `repair` also appends the continuation, because the rewritten array replaces all edits to the original.
        history.repair(context);
        history.calls_mut().for_each(|call| call.id = ids.map_call_id(call.id));
        edits.rewrite(messages, |writer| {
            _ = writer.array(|writer| encode_request::write_history(context, &history, writer))
        });
    } else {
        let has_tools = context.request.has_tools();
        edits.retain(messages, |edits, each| {
            patch_message(context, edits, &ids, each);
            !each.get("role").is("assistant") || patch_assistant_message(context, edits, &mut ids, each, has_tools)
        });
    }
    Ok(())
}

fn patch_settings(context: &TranslationContext<'_>, edits: &mut Edits, cap: Option<u64>) -> Result<(), Failure> {
    let (body, quirks) = (context.request.body(), context.compat());
    if quirks.supports_json_schema == Some(false) {
        let has_schema = body.get("response_format").get("type").is("json_schema");
        require_support(!has_schema, "the request has a schema for its output, which the model does not support")?;
    }
    if let Some((cap, field)) = cap.zip(quirks.max_tokens_field) {
        let others = body
            .members()
            .filter(|(key, _)| *key != field.name() && (*key == "max_tokens" || *key == "max_completion_tokens"));
        if others.map(|(_, other)| edits.remove(other)).count() > 0 {
            edits.set(body, field.name(), cap);
        }
    }
    let has_marks = || memchr::memmem::find(body.raw(), br#""cache_control""#).is_some();
    if !context.is_native() && quirks.supports_cache_control == Some(true) && !has_marks() {
        edits.add_members(body, write_cache_control);
    }
    context.add_usage_option(edits);
    if !context.is_native() {
        body.get("tools").items().for_each(|tool| add_function_type(edits, tool));
    }
    patch_thinking(context, edits);
    Ok(())
}

/// Mistral treats the `type` of a tool or a call as optional, and other hosts require it.
fn add_function_type(edits: &mut Edits, entry: Value<'_>) {
    let [kind, function] = entry.pick(["type", "function"]);
    if kind.is_null() && function.exists() {
        edits.set(entry, "type", "function");
    }
}

/// Replaces the client's reasoning fields with the fallback's own, if its format is known.
fn patch_thinking(context: &TranslationContext<'_>, edits: &mut Edits) {
    let body = context.request.body();
    let switches @ [effort, ..] = body.pick(CHAT_SWITCHES);
    let format = context.compat().thinking_format;
    // OpenRouter also accepts the other formats.
    let is_known = format.is_some_and(|format| format != ThinkingFormat::Openrouter);
    let is_asked = || context.request.thinking().is_on.is_some() && switches.iter().any(|switch| switch.exists());
    if context.must_disable_thinking() || (is_known && !context.is_native() && is_asked()) {
        switches.into_iter().for_each(|switch| edits.remove(switch));
        if format == Some(ThinkingFormat::QwenChatTemplate) {
            edits.remove(body.get("chat_template_kwargs"));
        }
        edits.add_members(body, |writer| context.request.thinking().write_for_chat(context, writer));
    } else if context.supports_reasoning() {
        adapt_effort(context, edits, effort);
    } else {
        remove_field(context, edits, "reasoning_effort", effort);
    }
}

/// Whether the role order violates a constraint of the target that editing single messages cannot fix.
fn is_out_of_order(context: &TranslationContext<'_>, messages: Value<'_>) -> bool {
    let quirks = context.compat();
    let mut previous = Str::default();
    let mut results_due = 0;
    for (position, message) in messages.items().enumerate() {
        let [role, calls] = message.pick(["role", "tool_calls"]);
        let is_result = role.is("tool");
        let is_system = role.is("system") || role.is("developer");
        if (!context.is_native() && is_result != (results_due > 0))
            || (is_system && position > 0 && quirks.supports_system_in_history == Some(false))
            || (role.is("user") && previous == "tool" && quirks.requires_assistant_after_tool_result == Some(true))
            || (!is_result && previous == role.str() && quirks.requires_alternating_roles == Some(true))
        {
            return true;
        }
        results_due = if is_result { results_due - 1 } else { calls.items().count() as isize };
        previous = role.str();
    }
    results_due > 0 && !context.is_native()
}

fn patch_message<'a>(context: &TranslationContext<'a>, edits: &mut Edits, ids: &CallIds<'a>, message: Value<'a>) {
    let [role, content, call_id] = message.pick(["role", "content", "tool_call_id"]);
    adapt_developer_role(context, edits, role);
    if call_id.exists() {
        replace_id(edits, call_id, ids.map_result_id(call_id.str()));
    }
    if context.compat().supports_cache_control == Some(false) {
        for marked in content.items().chain([message]) {
            remove_field(context, edits, "cache_control", marked.get("cache_control"));
        }
    }
    let is_all_text = || content.items().all(|part| part.get("type").is("text"));
    if context.compat().requires_string_content == Some(true) && content.kind() != Kind::String && is_all_text() {
        edits.set(message, "content", join_paragraphs(content.items().map(|part| part.get("text").str())));
    }
}

/// Returns false if the message must be removed.
fn patch_assistant_message<'a>(
    context: &TranslationContext<'a>,
    edits: &mut Edits,
    ids: &mut CallIds<'a>,
    message: Value<'a>,
    has_tools: bool,
) -> bool {
    let [content, calls, old_call, refusal, audio] =
        message.pick(["content", "tool_calls", "function_call", "refusal", "audio"]);
    let mut text = content.as_str();
    // Only Mistral accepts `thinking` parts.
    if !context.is_native() && content.items().any(|part| part.get("type").is("thinking")) {
        context.add_note("left out earlier reasoning text");
        let words = context.alloc_concat(&content.items().map(|part| part.get("text").str()).collect::<Vec<_>>());
        edits.replace(content, words);
        text = Some(words);
    }
    if !context.is_native()
        && context.compat().writes_think_tags != Some(true)
        && let Some((_, rest)) = split_think_tags(context, content.str())
    {
        context.add_note("left out earlier reasoning text");
        edits.replace(content, rest);
        text = Some(rest);
    }
    let is_silent = if context.is_native() { content.is_null() } else { text.map_or(content.is_empty(), is_blank) };
    if is_silent && [calls, old_call, refusal, audio].iter().all(|field| field.is_empty()) {
        context.add_note("left out an empty assistant message");
        return false;
    }
    patch_reasoning(context, edits, message, has_tools || !calls.is_empty());
    for (position, call) in calls.items().enumerate() {
        let [id, extra] = call.pick(["id", "extra_content"]);
        replace_id(edits, id, ids.map_call_id(id.str()));
        if !context.is_native() {
            add_function_type(edits, call);
        }
        let signature = extra.get("google").get("thought_signature");
        let signed = context.classify_signature(signature.str());
        let is_kept = untag_signature(context, edits, signature, signed);
        if position == 0 && context.compat().requires_signatures == Some(true) && (!is_kept || signature.is_empty()) {
            edits.remove(extra);
            let placeholder = Str::from_escaped(PLACEHOLDER_SIGNATURE);
            edits.add_members(call, |writer| encode_request::write_signature(placeholder, writer.key("extra_content")));
        } else if !is_kept && signature.exists() {
            edits.remove(extra);
        }
    }
    true
}

fn patch_reasoning(context: &TranslationContext<'_>, edits: &mut Edits, message: Value<'_>, is_with_tools: bool) {
    let quirks = context.compat();
    let [details, texts @ ..] = message.pick(["reasoning_details", "reasoning_content", "reasoning", "reasoning_text"]);
    let mut is_foreign = false;
    let any_remain = edits.retain(details, |edits, detail| {
        let [data, signature] = detail.pick(["data", "signature"]);
        let signed = context.classify_signature(data.or(signature).str());
        is_foreign |= matches!(signed, SignatureOrigin::Foreign);
        untag_signature(context, edits, data.or(signature), signed)
    });
    if !any_remain && !details.is_empty() {
        edits.remove(details);
    }
    let is_required = quirks.requires_reasoning_content_on_assistant_messages == Some(true);
    let [content, others @ ..] = texts;
    let keeps_plain = quirks.supports_reasoning_field == Some(true) && context.is_native() && !is_foreign;
    // `reasoning_content` is required only with tools. Without them, the native target gets the message unchanged.
    if is_required && content.is_empty() && (!context.is_native() || is_with_tools) {
        let text = others.iter().find_map(|text| text.str().filled());
        edits.set(
            message,
            "reasoning_content",
            text.unwrap_or(Str::from_escaped(encode_request::REASONING_PLACEHOLDER)),
        );
    }
    if is_foreign || !quirks.supports_reasoning_content.unwrap_or(context.is_native()) {
        let kept = [is_required, keeps_plain, false];
        for (text, _) in texts.into_iter().zip(kept).filter(|(text, is_kept)| text.exists() && !is_kept) {
            context.add_note("left out earlier reasoning text");
            edits.remove(text);
        }
    }
}
