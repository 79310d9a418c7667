//! The repairs that edit an encoded body. They work alike on a patched and on a translated request.

use json::{Document, Edits, Kind, Pieces, Str, Value, same_in_either_case};

use super::{Action, cache_markers};
use crate::ProviderProtocol;
use crate::ir::request::{Media, detect_media_type};
use crate::request::context::TranslationContext;
use crate::request::schema::{describe_keywords, list_tool_schemas, visit_subschemas};

/// Applies the plan's repairs to `body`.
pub fn rewrite_body(context: &TranslationContext<'_>, body: &mut Pieces) {
    let is_edit = |action: &&Action| {
        matches!(
            action,
            Action::RemoveFields(_)
                | Action::RemoveCacheMarkers(_)
                | Action::RemoveSchemaKeyword(_)
                | Action::CorrectMediaTypes
        )
    };
    let all_actions = context.plan.repairs.iter().map(|repair| &repair.action);
    let actions = all_actions.clone().filter(is_edit);
    let must_mention_json = (!context.is_native() || all_actions.clone().any(|action| *action == Action::MentionJson))
        && matches!(context.target.api(), ProviderProtocol::Chat | ProviderProtocol::Responses)
        && uses_json_mode(context.request.body());
    if actions.clone().next().is_none() && !must_mention_json {
        return;
    }
    // A body beyond the parser's limits is sent unchanged.
    let Ok(document) = Document::parse(body.concat().into()) else { return };
    let (root, mut edits) = (document.root(), Edits::default());
    let [messages, input, contents] = root.pick(["messages", "input", "contents"]);
    let history = messages.or(input).or(contents);
    let mut keywords = Vec::new();
    for action in actions {
        match action {
            Action::RemoveFields(paths) => {
                for path in paths.iter().filter(|path| !is_required_constraint(context, path)) {
                    remove_path(&mut edits, root, path);
                }
            }
            Action::RemoveCacheMarkers(block_type) => {
                for entries in [root.get("system"), history] {
                    cache_markers::remove_markers(&mut edits, entries, block_type);
                }
            }
            Action::RemoveSchemaKeyword(keyword) => keywords.push(*keyword),
            _ => correct_media_types(&mut edits, history),
        }
    }
    if !keywords.is_empty() {
        for schema in list_tool_schemas(root.get("tools").one_or_many()) {
            visit_subschemas(schema, &mut |subschema| move_to_description(context, &mut edits, subschema, &keywords));
        }
    }
    if must_mention_json && uses_json_mode(root) {
        mention_json(context, &mut edits, history);
    }
    if !edits.is_empty() {
        *body = edits.apply_sharing(document.text());
    }
}

/// Whether the field at `path` carries a client constraint that only the provider enforces. The response validator
/// enforces none for the native target or for several choices.
fn is_required_constraint(context: &TranslationContext<'_>, path: &str) -> bool {
    let request = context.request;
    path == "parallel_tool_calls"
        && (context.is_native() || request.choices() > 1)
        && request.has_tools()
        && request.forbids_parallel_calls()
}

fn remove_path(edits: &mut Edits, parent: Value<'_>, path: &str) {
    let (key, rest) = path.split_once('.').unwrap_or((path, ""));
    if key == "*" {
        return parent.items().for_each(|item| remove_path(edits, item, rest));
    }
    for (_, child) in parent.members().filter(|(name, _)| same_in_either_case(key.as_bytes(), name.escaped())) {
        // An object that holds only the removed field is removed with it.
        if rest.is_empty() || (child.get(rest).exists() && child.members().count() == 1) {
            edits.remove(child);
        } else {
            remove_path(edits, child, rest);
        }
    }
}

/// Replaces `keywords` in `schema` with lines in its description, where the model can still follow them.
fn move_to_description(context: &TranslationContext<'_>, edits: &mut Edits, schema: Value<'_>, keywords: &[&str]) {
    let removed: Vec<_> = schema.members().filter(|(key, _)| keywords.iter().any(|keyword| *key == *keyword)).collect();
    if removed.is_empty() {
        return;
    }
    removed.iter().for_each(|(_, value)| edits.remove(*value));
    let description = describe_keywords(context, schema.get("description").str(), removed.into_iter());
    if !description.is_empty() {
        edits.set(schema, "description", description);
    }
}

/// Sets the media type of each inline file under `value` to the type that its first bytes identify.
fn correct_media_types(edits: &mut Edits, value: Value<'_>) {
    const CONTAINER_KEYS: [&str; 7] =
        ["content", "output", "parts", "source", "imageUrl", "inlineData", "functionResponse"];
    if value.kind() == Kind::Array {
        return value.items().for_each(|item| correct_media_types(edits, item));
    }
    let [media_type, mime_type, data, url, image_url] =
        value.pick_either_case(["mediaType", "mimeType", "data", "url", "imageUrl"]);
    let (declared, url) = (media_type.or(mime_type), url.or(image_url));
    if let Some(detected) = detect_media_type(data.str()).filter(|detected| !declared.is(detected)) {
        edits.replace(declared, detected);
    } else if let Ok(media) = Media::from_url(url.str(), Str::default())
        && let Some(corrected) = media.correct_type()
    {
        edits.rewrite(url, |writer| corrected.write_url(writer));
    }
    for child in value.pick_either_case(CONTAINER_KEYS).into_iter().filter(|child| child.exists()) {
        correct_media_types(edits, child);
    }
}

fn uses_json_mode(body: Value<'_>) -> bool {
    let [chat_format, text] = body.pick(["response_format", "text"]);
    let format = chat_format.or(text.get("format"));
    let kind = format.get("type");
    // A schema that the target cannot enforce is translated to JSON mode, with an instruction that mentions JSON.
    kind.is("json_object") || (kind.is("json_schema") && format.get("json_schema").or(format).get("schema").is_null())
}

/// OpenAI rejects JSON mode unless a message contains the word "JSON". The first text is extended, so that every turn
/// of a conversation has the same prefix.
fn mention_json(context: &TranslationContext<'_>, edits: &mut Edits, history: Value<'_>) {
    let messages = history.items().filter(|item| item.get("role").exists());
    let parts = messages.flat_map(|message| message.get("content").one_or_many()).chain([history]);
    let texts: Vec<_> = parts.map(|part| part.get("text").or(part)).filter(|text| text.as_str().is_some()).collect();
    let has_word = |text: &Value<'_>| text.raw().windows(4).any(|word| word.eq_ignore_ascii_case(b"json"));
    if let Some(first) = texts.first().filter(|_| !texts.iter().any(has_word)) {
        context.add_note("added an instruction to answer in JSON, which JSON mode requires");
        edits.replace(*first, context.alloc_concat(&[first.str(), Str::from_escaped(r"\n\nAnswer in JSON.")]));
    }
}
