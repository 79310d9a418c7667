//! Edits a request for a target of the same API: the model name, and whatever the target would reject.

use crate::ir::request::History;
use crate::request::context::{SignatureOrigin, TranslationContext};
use crate::request::schema::{Rules, list_declarations, list_tool_schemas};

use crate::Failure;
use crate::target::Effort;
use json::{Edits, Kind, Pieces, Str, Value};

pub fn patch_body<'a>(context: &'a TranslationContext<'a>) -> Result<Pieces, Failure> {
    let request = context.request;
    let mut edits = Edits::default();
    edits.replace(request.body().get("model"), &*request.api().adapter().format_model_name(context.target.model()));
    remove_refused_fields(context, &mut edits);
    patch_tools(context, &mut edits);
    let cap = context.output_cap();
    if let Some(cap) = cap.filter(|&cap| Some(cap) != request.output_cap()) {
        edits.replace(request.output_cap_field(), cap);
    }
    // The native target accepts its own history unchanged.
    let needs_repair = !context.is_native()
        || request.has_tags
        || context.target_quirks().requires_history_check
        || context.has_rejected_passthrough();
    let history = needs_repair.then(|| request.history());
    request.api().adapter().patch_request(context, &mut edits, history, cap)?;
    if let Some(so_far) = context.plan.continuation {
        append_continuation(context, &mut edits, so_far);
    }
    Ok(edits.apply_sharing(request.document.text()))
}

fn remove_refused_fields(context: &TranslationContext<'_>, edits: &mut Edits) {
    if context.target_quirks().rejected_fields.is_empty() && !context.reasoning_forbids_sampling() {
        return;
    }
    let nested = context.request.nested_settings();
    for (key, value) in context.request.body().members().chain(nested.members()) {
        if context.rejects_field(&key.decode()) {
            context.note_omission(key);
            edits.remove(value);
        }
    }
}

fn patch_tools(context: &TranslationContext<'_>, edits: &mut Edits) {
    let rules = Rules::for_tools(context, false);
    let has_strict_mode = context.compat().supports_strict_mode != Some(false);
    if rules.is_identity() && has_strict_mode {
        return;
    }
    let list_entries = || context.request.body().get("tools").items().chain(context.request.tools_in_history());
    if !has_strict_mode {
        list_declarations(list_entries()).for_each(|tool| remove_field(context, edits, "strict", tool.get("strict")));
    }
    for schema in list_tool_schemas(list_entries()).filter(|schema| rules.may_change(*schema)) {
        edits.rewrite(schema, |writer| rules.write(schema, writer));
    }
}

fn append_continuation<'a>(context: &'a TranslationContext<'a>, edits: &mut Edits, so_far: &str) {
    let turns = History::for_continuation(context, so_far);
    let history = context.request.history();
    let write_turns = |writer: &mut _| context.request.api().adapter().encode_history(context, &turns, writer);
    match history.kind() {
        Kind::Array => edits.add_items(history, write_turns),
        // A Responses request may consist only of stored state and instructions.
        Kind::Null if !history.exists() => {
            edits.add_members(context.request.body(), |writer| {
                _ = writer.key(context.request.api().spec().history_key).array(write_turns)
            });
        }
        kind => edits.rewrite(history, |writer| {
            writer.array(|writer| {
                match kind {
                    Kind::String => {
                        _ = writer.object(|writer| _ = writer.field("role", "user").field("content", history))
                    }
                    Kind::Object => _ = writer.value(history),
                    _ => {}
                }
                write_turns(writer);
            });
        }),
    }
}

pub fn remove_field(context: &TranslationContext<'_>, edits: &mut Edits, name: &str, value: Value<'_>) {
    if value.exists() {
        context.note_omission(name);
        edits.remove(value);
    }
}

/// Removes the tag from a signature that the target issued. Returns false if the signed content must be removed.
pub fn untag_signature(
    context: &TranslationContext<'_>,
    edits: &mut Edits,
    signature: Value<'_>,
    signed: SignatureOrigin<'_>,
) -> bool {
    if let Some(own) = signed.untagged_signature() {
        edits.replace(signature, own);
        return true;
    }
    matches!(signed, SignatureOrigin::Native) || (matches!(signed, SignatureOrigin::No) && context.is_native())
}

pub fn replace_id(edits: &mut Edits, id: Value<'_>, new: Str<'_>) {
    if id.kind() == Kind::String && id.str().escaped() != new.escaped() {
        edits.replace(id, new);
    }
}

/// Replaces an effort that the target is known not to support with the nearest supported one.
pub fn adapt_effort(context: &TranslationContext<'_>, edits: &mut Edits, field: Value<'_>) {
    let Some(requested) = Effort::from_name(field) else { return };
    let quirks = context.compat();
    let is_lacking = quirks.supported_reasoning_efforts.as_ref().is_some_and(|efforts| !efforts.contains(&requested));
    if is_lacking || quirks.supports_reasoning_effort == Some(false) {
        match requested.find_nearest_supported(context) {
            Some(effort) => edits.replace(field, effort.name()),
            None => edits.remove(field),
        }
    }
}

pub fn adapt_developer_role(context: &TranslationContext<'_>, edits: &mut Edits, role: Value<'_>) {
    if context.compat().supports_developer_role == Some(false) && role.is("developer") {
        context.add_note("sent `developer` messages as `system`");
        edits.replace(role, "system");
    }
}

/// Checks that the target supports a Chat, Responses or Messages content part.
pub fn check_part(context: &TranslationContext<'_>, part: Value<'_>) -> Result<(), Failure> {
    let [kind, file, source] = part.pick(["type", "file", "source"]);
    match &*kind.str().to_bytes() {
        b"image_url" | b"input_image" | b"image" => context.check_images()?,
        b"document" if source.get("type").is("text") => {}
        b"file" | b"input_file" | b"document" => context.check_documents()?,
        b"container_upload" => {}
        _ => return Ok(()),
    }
    match file.or(source).or(part).get("file_id").is_empty() {
        true => Ok(()),
        false => context.check_stored_state("file_id"),
    }
}
