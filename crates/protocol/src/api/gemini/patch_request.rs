use crate::Failure;
use crate::ir::request::is_upload;
use crate::request::context::{PLACEHOLDER_SIGNATURE, SignatureOrigin, TranslationContext, is_placeholder_signature};
use crate::request::patch::{remove_field, untag_signature};
use crate::target::{IdRule, ThinkingFormat};
use json::{Edits, Value};

pub fn patch_body<'a>(
    context: &'a TranslationContext<'a>,
    edits: &mut Edits,
    history: Option<Value<'a>>,
) -> Result<(), Failure> {
    let [config] = context.request.nested_settings().pick_either_case(["thinkingConfig"]);
    let [level] = config.pick_either_case(["thinkingLevel"]);
    if !context.supports_reasoning() {
        remove_field(context, edits, "thinkingConfig", config);
    } else if (level.exists() && context.compat().thinking_format == Some(ThinkingFormat::Budget))
        || context.request.thinking().is_unsupported_by(context)
    {
        context.add_note("changed `thinkingConfig` to one that the model takes");
        edits.rewrite(config, |writer| {
            _ = writer.object(|writer| context.request.thinking().write_for_gemini(context, writer))
        });
    }
    let Some(contents) = history else { return Ok(()) };
    for content in contents.one_or_many() {
        let [role, parts] = content.pick(["role", "parts"]);
        parts.one_or_many().try_for_each(|each| patch_part(context, edits, each))?;
        if role.is("model") && parts.first().exists() && !patch_model_turn(context, edits, parts) {
            edits.remove(content);
        }
    }
    Ok(())
}

fn patch_part(context: &TranslationContext<'_>, edits: &mut Edits, part: Value<'_>) -> Result<(), Failure> {
    let [inline, file, call, result] =
        part.pick_either_case(["inlineData", "fileData", "functionCall", "functionResponse"]);
    if context.compat().tool_call_ids == Some(IdRule::None) {
        edits.remove(call.or(result).get("id"));
    }
    let [mime, address] = inline.or(file).pick_either_case(["mimeType", "fileUri"]);
    if is_upload(&address.text()) {
        context.check_stored_state("fileUri")?;
    }
    match &*mime.str().to_bytes() {
        b"application/pdf" => context.check_documents(),
        mime if mime.starts_with(b"image/") => context.check_images(),
        _ => result.get("parts").items().try_for_each(|inner| self::patch_part(context, edits, inner)),
    }
}

/// Returns false if no part remains.
fn patch_model_turn(context: &TranslationContext<'_>, edits: &mut Edits, parts: Value<'_>) -> bool {
    let mut is_first_call = true;
    edits.retain(parts, |edits, part| {
        let [text, is_thought, signature, call] =
            part.pick_either_case(["text", "thought", "thoughtSignature", "functionCall"]);
        let signed = context.classify_signature(signature.str());
        let is_own = untag_signature(context, edits, signature, signed) || is_placeholder_signature(signature.str());
        let must_be_signed = !call.is_null()
            && std::mem::take(&mut is_first_call)
            && context
                .compat()
                .requires_signatures
                .unwrap_or(!context.is_native() || !matches!(signed, SignatureOrigin::No));
        if must_be_signed && (!is_own || signature.is_empty()) {
            edits.remove(signature);
            edits.add_members(part, |writer| _ = writer.field("thoughtSignature", PLACEHOLDER_SIGNATURE));
        } else if !is_own {
            edits.remove(signature);
        }
        if !is_own && is_thought.is_true() {
            context.add_note("left out earlier reasoning text");
        }
        is_own || !call.is_null() || !(is_thought.is_true() || text.is(""))
    })
}
