//! Repairs and validates the tool calls of a finished response, and restores the client's tool names.

use super::arguments::{extract_objects, is_empty_object, is_object, is_same_json};
use super::{Call, MAX_TOOL_CALLS};
use crate::ir::event::{EscapedString, Event, Stop};
use crate::response::event_buffer::EventBuffer;
use crate::{Failure, Reason, ResponsePlan, ToolKind};
use json::{Index, Str};

impl EventBuffer {
    /// A last call that the output limit or a filter truncated is removed.
    pub(crate) fn finalize_calls(&mut self, stop: Stop) -> Result<(), Failure> {
        if self.calls.is_empty() {
            return Ok(());
        }
        let mut index = Index::default();
        let placeholder_indexes = self.find_placeholders(&mut index);
        let assembled = std::mem::take(&mut self.calls);
        let call_count = assembled.len();
        // The number of final calls for each assembled call.
        let mut final_counts = Vec::with_capacity(call_count);
        for (call_index, mut call) in assembled.into_iter().enumerate() {
            if placeholder_indexes.contains(&call_index) {
                self.record_call_repair();
                final_counts.push(0);
                continue;
            }
            let is_last = call_index + 1 == call_count;
            let may_be_truncated = is_last && matches!(stop, Stop::Length | Stop::Filter);
            let previous_count = self.calls.len();
            let extra_arguments = self
                .finalize_arguments(&mut call, may_be_truncated, &mut index)
                .filter(|_| self.repair_name(&mut call))
                .filter(|_| {
                    let is_abnormal_end = may_be_truncated || is_last && self.is_stop_implied;
                    !is_abnormal_end || self.has_required_arguments(&call.name, &call.arguments, &mut index)
                });
            match extra_arguments {
                Some(extra_arguments) if self.calls.len() + extra_arguments.len() < MAX_TOOL_CALLS => {
                    let extra_calls: Vec<_> = extra_arguments
                        .into_iter()
                        .map(|arguments| Call { key: call.key, name: call.name.clone(), arguments, ..Call::default() })
                        .collect();
                    std::iter::once(call).chain(extra_calls).for_each(|call| self.push_unless_duplicate(call));
                }
                _ if may_be_truncated => self.must_be_rewritten = true,
                _ => {
                    let message = "a tool call has no valid name, or its arguments are not a complete JSON object";
                    return Err(Failure::new(Reason::BadResponse, message));
                }
            }
            final_counts.push(self.calls.len() - previous_count);
        }
        if final_counts.iter().any(|count| *count != 1) {
            self.renumber_call_events(&final_counts);
        }
        self.assign_ids_and_names(&mut index);
        Ok(())
    }

    /// Returns the indexes of the calls without arguments that only repeat the name of a call with arguments.
    fn find_placeholders(&self, index: &mut Index) -> Vec<usize> {
        let mut is_placeholder = |call: &Call| {
            // The client must return a signature with its call.
            if call.kind != ToolKind::Function || !call.signature.is_empty() || !has_empty_arguments(call) {
                return false;
            }
            let mut siblings = self.calls.iter().filter(|other| {
                other.choice_index() == call.choice_index() && other.name == call.name && !has_empty_arguments(other)
            });
            // A call with its own id and its own index is a separate call, even if it is invalid.
            siblings.clone().any(|other| !call.id.is_empty() && other.id == call.id)
                || siblings.any(|other| call.id.is_empty() || other.key == call.key)
                    && !self.has_required_arguments(&call.name, b"{}", index)
        };
        if self.calls.len() < 2 || self.has_several_choices() {
            return Vec::new();
        }
        (0..self.calls.len()).filter(|call_index| is_placeholder(&self.calls[*call_index])).collect()
    }

    /// Records that a call's content was changed, so that the provider's bytes are wrong for any client.
    pub(super) fn record_call_repair(&mut self) {
        if self.has_several_choices() {
            let message = "a tool call is malformed, and a response with several choices cannot be re-encoded";
            self.record_failure(Failure::new(Reason::BadResponse, message));
        }
        self.must_be_rewritten = true;
        self.add_note("repaired a malformed or duplicated tool call");
    }

    /// Sets `call.arguments`, and returns the arguments of any further calls that were concatenated with them. `None`
    /// means that the arguments are incomplete.
    fn finalize_arguments(
        &mut self,
        call: &mut Call,
        may_be_truncated: bool,
        index: &mut Index,
    ) -> Option<Vec<Vec<u8>>> {
        let was_streamed = !call.fragments.is_empty();
        if was_streamed {
            call.arguments = Str::from_escaped(&std::mem::take(&mut call.fragments)).to_bytes().into_owned();
        }
        let is_confirmed = call.is_closed || !may_be_truncated;
        if call.kind == ToolKind::FreeForm {
            return is_confirmed.then(Vec::new);
        }
        if matches!(call.arguments.trim_ascii(), b"" | b"null") {
            self.is_nonstandard |= was_streamed || !self.plan.api.spec().has_blocks && !call.is_closed;
            call.arguments = b"{}".to_vec();
        }
        // Servers replace truncated arguments with `{}`, or close the JSON that they have parsed so far.
        if !is_confirmed && (!was_streamed || is_empty_object(&call.arguments)) {
            return None;
        }
        if is_object(&call.arguments, index) {
            return Some(Vec::new());
        }
        let Some(mut objects) = extract_objects(&call.arguments, index) else {
            let accepts_any_json = self.plan.tag.is_none() && !self.is_translated;
            return (accepts_any_json && index.parse(&call.arguments).is_ok()).then(Vec::new);
        };
        self.record_call_repair();
        call.arguments = objects.remove(0);
        Some(objects)
    }

    /// Removes the remains of a chat template, as in `functions.NAME:0` or `NAME<|channel|>commentary`. Returns whether
    /// the name is usable.
    fn repair_name(&mut self, call: &mut Call) -> bool {
        let name = call.name.str().decode();
        let stem = name.split("<|").next().unwrap_or_default().trim();
        let stem = stem.strip_prefix("functions.").map_or(stem, |rest| rest.split(':').next().unwrap_or(rest));
        if stem.len() == name.len() || self.is_declared_tool(call.name.str()) {
            return !name.is_empty();
        }
        let stem = EscapedString::from_unescaped(stem);
        if !self.is_declared_tool(stem.str()) {
            return !name.contains("<|");
        }
        call.name = stem;
        self.record_call_repair();
        true
    }

    fn has_required_arguments(&self, name: &EscapedString, arguments: &[u8], index: &mut Index) -> bool {
        let (Some(request), Ok(arguments)) = (&self.request, index.parse(arguments)) else { return true };
        let renamed = self.plan.tools.get(&*name.str().decode());
        let client_name = renamed.map_or_else(|| name.clone(), |tool| EscapedString::from_unescaped(&tool.name));
        request.list_required_arguments(client_name.str()).all(|name| arguments.get(&name.decode()).exists())
    }

    fn push_unless_duplicate(&mut self, call: Call) {
        let is_duplicate = |other: &Call| {
            (other.choice_index(), &other.id, &other.name) == (call.choice_index(), &call.id, &call.name)
                && match call.kind {
                    ToolKind::Function => is_same_json(&other.arguments, &call.arguments),
                    _ => other.arguments == call.arguments,
                }
        };
        if !call.id.is_empty() && self.calls.iter().any(is_duplicate) {
            self.record_call_repair();
        } else {
            self.calls.push(call);
        }
    }

    /// Replaces each `Event::Call` with `final_counts[call_index]` events.
    fn renumber_call_events(&mut self, final_counts: &[usize]) {
        let mut next_indexes = 0..;
        for event in std::mem::take(&mut self.events) {
            if let Event::Call(call_index) = event {
                let count = final_counts.get(call_index).copied().unwrap_or(0);
                self.events.extend(next_indexes.by_ref().take(count).map(Event::Call));
            } else {
                self.events.push(event);
            }
        }
    }

    fn assign_ids_and_names(&mut self, index: &mut Index) {
        for call_index in 0..self.calls.len() {
            let (earlier, [call, ..]) = self.calls.split_at_mut(call_index) else { break };
            if !call.id.is_empty() {
                call.id = EscapedString::from_unescaped(&self.plan.call_id(&call.id.str().decode(), self.response_id));
            }
            let has_duplicate_id = earlier.iter().any(|other| other.id == call.id);
            self.is_nonstandard |= has_duplicate_id;
            if call.id.is_empty() || has_duplicate_id {
                call.id = EscapedString::generate_id("call_", self.response_id, call_index as u64);
            }
            restore_client_name(call, &self.plan, index);
        }
    }
}

fn has_empty_arguments(call: &Call) -> bool {
    let arguments = if call.fragments.is_empty() { &call.arguments } else { &call.fragments };
    arguments.trim_ascii().is_empty() || is_empty_object(arguments)
}

fn restore_client_name(call: &mut Call, plan: &ResponsePlan, index: &mut Index) {
    let Some(tool) = plan.tools.get(&*call.name.str().decode()) else { return };
    call.name = EscapedString::from_unescaped(&tool.name);
    call.namespace = EscapedString::from_unescaped(tool.namespace.as_deref().unwrap_or_default());
    if (call.kind, tool.kind) == (ToolKind::Function, ToolKind::FreeForm) {
        call.kind = ToolKind::FreeForm;
        let input = index.parse(&call.arguments).ok().and_then(|arguments| arguments.get("input").as_str());
        if let Some(input) = input.map(|input| input.to_bytes().into_owned()) {
            call.arguments = input;
        }
    }
}
