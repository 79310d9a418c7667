//! Limits the removal of `cache_control` to the rejected markers, so that the rest of the prompt is still cached.

use json::{Edits, Value};

use super::Action;

pub(super) const FIELD_NAME: &str = "cache_control";

/// A type precedes the types that are its suffixes.
const BLOCK_TYPES: [&str; 13] = [
    "redacted_thinking",
    "thinking",
    "server_tool_use",
    "mcp_tool_use",
    "tool_use",
    "web_search_tool_result",
    "mcp_tool_result",
    "tool_result",
    "tool_reference",
    "search_result",
    "document",
    "image",
    "text",
];

/// Returns the removals that are narrower than removing all of `paths`, narrowest first. The result is empty unless
/// `message` names a block type or points into the history.
pub(super) fn build_partial_removals(message: &str, paths: &[&'static str]) -> Vec<Action> {
    let message = message.replace(['`', '\'', '"'], "");
    let block_type = [".cache_control", " block", " content block"]
        .into_iter()
        .find_map(|suffix| BLOCK_TYPES.into_iter().find(|name| message.contains(&format!("{name}{suffix}"))));
    let history_removal = points_into_history(&message)
        .then(|| Action::RemoveFields(paths.iter().copied().filter(|path| path.starts_with("messages.")).collect()));
    block_type.map(Action::RemoveCacheMarkers).into_iter().chain(history_removal).collect()
}

/// Whether `message` has a path such as `messages.1`, `messages[1]` or `(body, messages, 1)`.
fn points_into_history(message: &str) -> bool {
    let starts_with_index = |rest: &str| {
        rest.trim_start_matches(['.', '[', ',', '/', ' ']).starts_with(|letter: char| letter.is_ascii_digit())
    };
    message.split("messages").skip(1).any(starts_with_index)
}

/// Removes the marker of each block of type `block_type` in `entries` and in their `content`, recursively.
pub(super) fn remove_markers(edits: &mut Edits, entries: Value<'_>, block_type: &str) {
    for entry in entries.items() {
        let [kind, marker, content] = entry.pick(["type", FIELD_NAME, "content"]);
        if kind.is(block_type) && marker.exists() {
            edits.remove(marker);
        }
        remove_markers(edits, content, block_type);
    }
}
