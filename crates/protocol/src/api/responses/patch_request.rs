use crate::Failure;
use crate::request::call_ids::CallIds;
use crate::request::context::{SignatureOrigin, TranslationContext};
use crate::request::patch::{
    adapt_developer_role, adapt_effort, check_part, remove_field, replace_id, untag_signature,
};
use json::{Edits, Value};

pub fn patch_body<'a>(
    context: &'a TranslationContext<'a>,
    edits: &mut Edits,
    history: Option<Value<'a>>,
) -> Result<(), Failure> {
    let [reasoning, include] = context.request.body().pick(["reasoning", "include"]);
    if context.supports_reasoning() {
        adapt_effort(context, edits, reasoning.get("effort"));
    } else {
        remove_field(context, edits, "reasoning", reasoning);
        edits.retain(include, |_, expected| !expected.is("reasoning.encrypted_content"));
    }
    let Some(input) = history else { return Ok(()) };
    let mut ids = CallIds::new(context, false);
    let checks_ids = !context.is_native() || context.request.has_tags || context.compat().tool_call_ids.is_some();
    // An item with an id is rejected without the reasoning item that preceded it.
    let mut lost_its_reasoning = false;
    for item in input.items() {
        let [kind, role, id, call_id, content, output] =
            item.pick(["type", "role", "id", "call_id", "content", "output"]);
        content.or(output).items().try_for_each(|part| check_part(context, part))?;
        adapt_developer_role(context, edits, role);
        if call_id.exists() {
            replace_id(edits, call_id, ids.map_call_id(call_id.str()));
        }
        match &*kind.str().to_bytes() {
            b"reasoning" => {
                lost_its_reasoning = !keep_reasoning(context, edits, item);
                if lost_its_reasoning {
                    edits.remove(item);
                }
            }
            b"item_reference" => context.check_stored_state("item_reference")?,
            b"" if role.is_null() && id.exists() => context.check_stored_state("item_reference")?,
            b"compaction" | b"compaction_summary" => context.check_stored_state("compaction")?,
            b"message" | b"" if checks_ids && role.is("assistant") && !id.str().escaped().starts_with(b"msg") => {
                edits.remove(id)
            }
            _ if role.is("user") || output.exists() => lost_its_reasoning = false,
            b"function_call" if checks_ids && !id.str().escaped().starts_with(b"fc") => edits.remove(id),
            b"message" | b"" | b"function_call" | b"custom_tool_call" if lost_its_reasoning => edits.remove(id),
            b"web_search_call" if lost_its_reasoning => remove_field(context, edits, "web_search_call", item),
            _ => {}
        }
    }
    if context.compat().supports_message_phase == Some(true) && (!context.is_native() || context.request.has_tags) {
        label_commentary(edits, input);
    }
    Ok(())
}

/// Other models set no `phase`, and a message without one is treated as a final answer.
fn label_commentary(edits: &mut Edits, input: Value<'_>) {
    let mut unlabelled = Vec::new();
    for item in input.items() {
        let [kind, role, phase] = item.pick(["type", "role", "phase"]);
        if role.is("assistant") {
            unlabelled.extend(phase.is_null().then_some(item));
        } else if kind.is("function_call") || kind.is("custom_tool_call") {
            unlabelled.drain(..).for_each(|message| edits.set(message, "phase", "commentary"));
        } else if !kind.is("reasoning") {
            unlabelled.clear();
        }
    }
}

fn keep_reasoning(context: &TranslationContext<'_>, edits: &mut Edits, item: Value<'_>) -> bool {
    let encrypted = item.get("encrypted_content");
    let signed = context.classify_signature(encrypted.str());
    let is_kept = !context.is_reasoning_rejected(item.raw()) && untag_signature(context, edits, encrypted, signed);
    if !is_kept && !matches!(signed, SignatureOrigin::Foreign) {
        context.add_note("left out earlier reasoning text");
    }
    is_kept
}
