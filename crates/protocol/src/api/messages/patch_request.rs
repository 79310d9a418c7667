use std::cell::LazyCell;

use crate::Failure;
use crate::ir::request::is_blank;
use crate::request::call_ids::CallIds;
use crate::request::context::{SignatureOrigin, TranslationContext};
use crate::request::patch::{adapt_effort, check_part, remove_field, replace_id, untag_signature};
use crate::target::{Effort, ThinkingFormat};
use json::{Edits, Value};

/// The state of the tool loop at the end of the history.
#[derive(Clone, Copy, PartialEq)]
enum Round {
    Closed,
    BeganWithThinking,
    BeganWithout,
}

pub fn patch_body<'a>(
    context: &'a TranslationContext<'a>,
    edits: &mut Edits,
    history: Option<Value<'a>>,
    cap: Option<u64>,
) -> Result<(), Failure> {
    let body = context.request.body();
    let [system, tools, config, temperature, top_p] =
        body.pick(["system", "tools", "output_config", "temperature", "top_p"]);
    if context.compat().supports_top_p_with_temperature == Some(false) && !temperature.is_null() {
        remove_field(context, edits, "top_p", top_p);
    }
    patch_effort(context, edits, config.get("effort"));
    if context.compat().supports_cache_control == Some(false) {
        system
            .items()
            .chain(tools.items())
            .chain([body])
            .for_each(|marked| remove_cache_control(context, edits, marked));
    }
    let round = history.map_or(Ok(Round::Closed), |messages| repair_history(context, edits, messages))?;
    patch_thinking(context, edits, round, cap);
    Ok(())
}

fn remove_cache_control(context: &TranslationContext<'_>, edits: &mut Edits, marked: Value<'_>) {
    remove_field(context, edits, "cache_control", marked.get("cache_control"));
}

fn patch_effort(context: &TranslationContext<'_>, edits: &mut Edits, field: Value<'_>) {
    let is_disabled = || context.request.body().get("thinking").get("type").is("disabled");
    match context.compat().max_effort_without_thinking {
        Some(highest) if Effort::from_name(field) > Some(highest) && is_disabled() => {
            context.add_note(format!("lowered the effort to {}, the highest with thinking disabled", highest.name()));
            edits.replace(field, highest.name());
        }
        _ => adapt_effort(context, edits, field),
    }
}

fn patch_thinking(context: &TranslationContext<'_>, edits: &mut Edits, round: Round, cap: Option<u64>) {
    let [field, management] = context.request.body().pick(["thinking", "context_management"]);
    let [kind, budget] = field.pick(["type", "budget_tokens"]);
    let format = context.compat().thinking_format;
    // Only the native target is known to support `between_tools`.
    let is_refused = (kind.is("disabled") && context.always_thinks() && context.thinks_adaptively())
        || (kind.is("between_tools") && !context.is_native());
    if field.is_null() || (kind.is("disabled") && !is_refused) {
        return;
    }
    if context.supports_reasoning() && !is_refused {
        if kind.is("enabled") && format == Some(ThinkingFormat::Adaptive) {
            context.add_note("asked for adaptive thinking instead of a budget");
            edits.remove(budget);
            return edits.replace(kind, "adaptive");
        }
        if !kind.is("enabled") && format != Some(ThinkingFormat::Budget) {
            return;
        }
        // With interleaved thinking the budget may exceed the cap, so it is checked only against a lowered cap.
        let fits = budget.as_u64().is_some_and(|budget| cap == context.request.output_cap() || Some(budget) < cap);
        match context.request.thinking().get_budget_below(cap.unwrap_or(u64::MAX)) {
            _ if round == Round::BeganWithout || (!context.is_native() && context.request.forces_tool_call()) => {}
            _ if fits => return,
            Some(budget) => {
                context.add_note(format!("set the thinking budget to {budget}"));
                return edits.rewrite(field, |writer| {
                    writer.object(|writer| _ = writer.field("type", "enabled").field("budget_tokens", budget));
                });
            }
            None => {}
        }
    }
    remove_field(context, edits, "thinking", field);
    // `clear_thinking` edits are rejected when thinking is disabled.
    if !edits.retain(management.get("edits"), |_, edit| !edit.get("type").text().starts_with("clear_thinking")) {
        remove_field(context, edits, "context_management", management);
    }
}

fn repair_history<'a>(
    context: &'a TranslationContext<'a>,
    edits: &mut Edits,
    messages: Value<'a>,
) -> Result<Round, Failure> {
    let mut ids = CallIds::new(context, false);
    let mut round = Round::Closed;
    let takes_system =
        context.compat().supports_system_in_history.unwrap_or(context.is_native() || context.thinks_adaptively());
    for message in messages.items() {
        let [role, content] = message.pick(["role", "content"]);
        if role.is("system") && !takes_system {
            convert_to_user_message(context, edits, message);
        }
        let nested = content.items().flat_map(|block| block.get("content").items());
        content.items().chain(nested).try_for_each(|block| check_part(context, block))?;
        let (mut thinks, mut calls) = (false, false);
        // Many models emit line breaks before a call. Claude rejects whitespace-only text unless the message has other
        // text.
        let is_wordless =
            LazyCell::new(|| role.is("assistant") && content.items().all(|block| is_blank(block.get("text").str())));
        let any_remain = edits.retain(content, |edits, each| {
            let kind = each.get("type");
            if role.is("assistant") && is_foreign_server_block(context, kind, each) {
                context.add_note("left out another provider's server tool call");
                return false;
            }
            let is_kept = patch_block(context, edits, &mut ids, kind, each, || *is_wordless);
            thinks |= is_kept && (kind.is("thinking") || kind.is("redacted_thinking"));
            calls |= kind.is("tool_use");
            is_kept
        });
        if !role.is("assistant") {
            continue;
        }
        if !any_remain && is_blank(content.str()) {
            context.add_note("left out an empty assistant message");
            edits.remove(message);
        }
        round = match round {
            _ if !calls => Round::Closed,
            Round::Closed if thinks => Round::BeganWithThinking,
            Round::Closed => Round::BeganWithout,
            open => open,
        };
    }
    Ok(round)
}

/// Whether `block` is a server tool's call or result with an id that Claude did not issue, and therefore rejects.
fn is_foreign_server_block(context: &TranslationContext<'_>, kind: Value<'_>, block: Value<'_>) -> bool {
    let id = match kind.str().escaped() {
        b"server_tool_use" => block.get("id"),
        kind if kind.ends_with(b"tool_result") && kind != b"mcp_tool_result" => block.get("tool_use_id"),
        _ => return false,
    };
    context.compat().requires_signatures == Some(true) && !id.str().escaped().starts_with(b"srvtoolu_")
}

fn convert_to_user_message(context: &TranslationContext<'_>, edits: &mut Edits, message: Value<'_>) {
    let [role, content] = message.pick(["role", "content"]);
    context.add_note("sent system text from within the conversation as user text");
    edits.replace(role, "user");
    for name in ["clear_at", "output_config"] {
        remove_field(context, edits, name, message.get(name));
    }
    let is_text = |block: &Value<'_>| block.get("type").is("text");
    for block in content.items().filter(|block| !is_text(block)) {
        remove_field(context, edits, &block.get("type").text(), block);
    }
    if content.str().is_empty() && !content.items().any(|block| is_text(&block)) {
        edits.remove(message);
    }
}

/// Returns false if the block must be removed.
fn patch_block<'a>(
    context: &TranslationContext<'a>,
    edits: &mut Edits,
    ids: &mut CallIds<'a>,
    kind: Value<'a>,
    block: Value<'a>,
    is_wordless: impl Fn() -> bool,
) -> bool {
    if context.compat().supports_cache_control == Some(false) {
        remove_cache_control(context, edits, block);
    }
    match &*kind.str().to_bytes() {
        b"text" => {
            let text = block.get("text");
            return !(text.is_empty() || (is_blank(text.str()) && is_wordless()));
        }
        b"thinking" => return keep_thinking(context, edits, block, "signature"),
        b"redacted_thinking" => return keep_thinking(context, edits, block, "data"),
        b"tool_use" => replace_id(edits, block.get("id"), ids.map_call_id(block.get("id").str())),
        b"tool_result" => {
            replace_id(edits, block.get("tool_use_id"), ids.map_result_id(block.get("tool_use_id").str()))
        }
        _ => {}
    }
    true
}

fn keep_thinking(context: &TranslationContext<'_>, edits: &mut Edits, block: Value<'_>, signature_key: &str) -> bool {
    let (quirks, signature) = (context.compat(), block.get(signature_key));
    let is_rejected = context.is_reasoning_rejected(block.raw());
    let signed = context.classify_signature(signature.str());
    let is_kept = match signed {
        SignatureOrigin::Foreign => return false,
        SignatureOrigin::No if quirks.requires_signatures == Some(true) || is_rejected => false,
        SignatureOrigin::Own(_)
            if signed.untagged_signature().is_none()
                && quirks.requires_reasoning_content_on_assistant_messages == Some(true) =>
        {
            edits.replace(signature, "");
            true
        }
        _ => untag_signature(context, edits, signature, signed),
    };
    if !is_kept {
        context.add_note("left out unsigned thinking");
    }
    is_kept
}
