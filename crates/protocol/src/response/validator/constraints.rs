//! Enforces the client's tool choice and output format on a model that the request was not written for.

use super::json_schema::find_violation;
use crate::ir::event::{Event, Stop, TextKind};
use crate::request::constraints::JsonFormat;
use crate::response::event_buffer::EventBuffer;
use crate::{Failure, Reason, Request};
use json::{Index, Kind, Str, escape_into};

pub(super) fn enforce_constraints(
    event_buffer: &mut EventBuffer,
    request: &Request,
    stop: Stop,
) -> Result<(), Failure> {
    match stop {
        Stop::Calls => enforce_tool_choice(event_buffer, request),
        // A built-in tool's call has no IR form.
        Stop::Finished if event_buffer.has_native_content && request.has_tools() => Ok(()),
        Stop::Finished if request.forces_tool_call() => {
            Err(build_violation("`tool_choice` requires a tool call, but the answer has none"))
        }
        Stop::Finished if event_buffer.has_answer => {
            request.get_json_format().map_or(Ok(()), |format| enforce_json_format(event_buffer, format))
        }
        // The stop reason tells the client that the answer may be incomplete.
        _ => Ok(()),
    }
}

fn enforce_tool_choice(event_buffer: &mut EventBuffer, request: &Request) -> Result<(), Failure> {
    if request.forbids_tool_calls() {
        return Err(build_violation("`tool_choice` is `none`, but the answer has a tool call"));
    }
    if event_buffer.calls.len() > 1 && request.forbids_parallel_calls() {
        event_buffer.calls.truncate(1);
        event_buffer.must_be_rewritten = true;
        event_buffer.add_note("kept only the first tool call, because the request disables parallel calls");
    }
    let names = if request.forces_tool_call() { request.list_forced_tool_names() } else { Vec::new() };
    if !names.is_empty() && !event_buffer.calls.iter().any(|call| names.contains(&call.name.str())) {
        return Err(build_violation("the answer does not call the tool that `tool_choice` names"));
    }
    Ok(())
}

/// Structured output is withheld until the end, so all of its events are still in `event_buffer`.
fn enforce_json_format(event_buffer: &mut EventBuffer, format: JsonFormat<'_>) -> Result<(), Failure> {
    let (mut text, mut last_block_offset, mut is_new_block) = (Vec::new(), 0, false);
    for event in &event_buffer.events {
        match event {
            Event::Begin { .. } => is_new_block = true,
            Event::Delta(TextKind::Text, span) => {
                if std::mem::take(&mut is_new_block) {
                    last_block_offset = text.len();
                }
                text.extend_from_slice(&event_buffer.buffer[span.clone()]);
            }
            _ => {}
        }
    }
    let [text, last_block] = [0, last_block_offset].map(|offset| Str::from_escaped(&text[offset..]).decode());
    let mut index = Index::default();
    // Commentary may precede the answer in a block of its own, which only the provider's API can mark as such.
    let unchanged = [Some(&*text), (!event_buffer.is_translated).then_some(&*last_block)];
    let unchanged = unchanged.into_iter().flatten().find(|json| index.parse(json.as_bytes()).is_ok());
    let json = unchanged.or_else(|| strip_code_fence(&text)).unwrap_or_default();
    let value = index.parse(json.as_bytes()).map_err(|_| build_violation("the answer is not the requested JSON"))?;
    if format.requires_object && value.kind() != Kind::Object {
        return Err(build_violation("the answer is not the requested JSON object"));
    }
    if let Some(keyword) = find_violation(format.schema, value) {
        return Err(build_violation(format!("the answer violates `{keyword}` in the requested JSON schema")));
    }
    if unchanged.is_none() {
        replace_text(event_buffer, json);
        event_buffer.add_note("removed the code fence around the requested JSON");
    }
    Ok(())
}

/// Returns the contents of `text` if it is exactly one fenced code block.
fn strip_code_fence(text: &str) -> Option<&str> {
    let contents = text.trim().strip_prefix("```")?.strip_suffix("```")?;
    let has_language = contents.get(..4).is_some_and(|language| language.eq_ignore_ascii_case("json"));
    Some(contents[if has_language { 4 } else { 0 }..].trim())
}

fn replace_text(event_buffer: &mut EventBuffer, text: &str) {
    let start = event_buffer.buffer.len();
    escape_into(&mut event_buffer.buffer, text.as_bytes());
    let mut replacement = start..event_buffer.buffer.len();
    for event in &mut event_buffer.events {
        if let Event::Delta(TextKind::Text, span) = event {
            *span = std::mem::take(&mut replacement);
        }
    }
    event_buffer.must_be_rewritten = true;
}

fn build_violation(message: impl Into<String>) -> Failure {
    Failure::new(Reason::BadResponse, message)
}
