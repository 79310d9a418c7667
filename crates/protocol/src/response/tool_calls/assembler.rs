//! Assigns each tool-call delta to its call. Providers omit or reuse indexes, change or omit ids, and split or repeat
//! names, so no single field identifies a call.

use super::arguments::{ArgumentState, is_empty_object, is_same_json};
use super::{Call, DeclaredTools, MAX_TOOL_CALLS};
use crate::ir::event::EscapedString;
use crate::response::event_buffer::{EventBuffer, Sink};
use crate::{Failure, Reason, ToolKind};
use json::{Index, Kind, Str, Value, escape_into};

/// A name is not extended past this length.
const MAX_NAME_BYTES: usize = 256;

#[derive(Clone, Copy)]
pub(crate) struct CallDelta<'a> {
    pub choice_index: u64,
    pub index: Option<u64>,
    /// The delta's offset in its event's list of calls.
    pub list_offset: usize,
    pub id: Value<'a>,
    pub name: Value<'a>,
    pub arguments: Value<'a>,
    pub kind: ToolKind,
    /// It is an entry of a complete message, and continues no other call.
    pub is_complete: bool,
}

impl CallDelta<'_> {
    fn key(&self) -> u64 {
        self.choice_index << 32 | self.index.unwrap_or(self.list_offset as u64) & u64::from(u32::MAX)
    }
}

impl EventBuffer {
    /// Returns the index in `calls` of the call that `delta` starts or continues.
    pub fn push_call_delta(&mut self, delta: CallDelta<'_>) -> usize {
        let call_index = match self.find_continued_call(&delta) {
            Some(call_index) => {
                self.merge_id_and_name(call_index, &delta);
                call_index
            }
            None => {
                let is_misindexed = !delta.is_complete && delta.index != Some(self.calls.len() as u64);
                self.is_nonstandard |= is_misindexed || delta.id.is_empty();
                self.push_call(Call { kind: delta.kind, ..Call::new(delta.key(), delta.id, delta.name) })
            }
        };
        if delta.arguments.kind() == Kind::Object {
            let mut escaped = Vec::new();
            escape_into(&mut escaped, delta.arguments.raw());
            self.is_nonstandard = true;
            self.hold_output();
            self.append(Sink::Arguments(call_index), &escaped);
        } else {
            self.push_delta(Sink::Arguments(call_index), delta.arguments);
        }
        call_index
    }

    /// Returns the index in `argument_copies` for the call with `key`, or `None` if there are too many calls.
    pub fn open_argument_copy(&mut self, key: u64) -> Option<usize> {
        let copy_count = self.argument_copies.len();
        self.argument_copies.iter().rposition(|(known_key, _)| *known_key == key).or_else(|| {
            (copy_count < MAX_TOOL_CALLS).then(|| {
                self.argument_copies.push((key, Vec::new()));
                copy_count
            })
        })
    }

    /// Compares a call's arguments with the provider's other copies of them, which are escaped and may be empty. The
    /// majority wins. Without one, the only copy with any argument wins.
    pub fn reconcile_arguments(&mut self, call_index: usize, copies: [&[u8]; 2]) {
        let call = &mut self.calls[call_index];
        // A key is masked in a complete copy, but not in the fragments.
        if copies.iter().all(|copy| copy.is_empty() || *copy == call.fragments) || self.secrets.were_found() {
            return;
        }
        let escaped = [&call.fragments[..], copies[0], copies[1]];
        let decoded = escaped.map(|copy| Str::from_escaped(copy).to_bytes());
        let is_usable = |index: &usize| {
            let copy = &decoded[*index];
            let is_valid = call.kind == ToolKind::FreeForm || Index::default().parse(copy).is_ok();
            !copy.is_empty() && !is_empty_object(copy) && is_valid
        };
        let usable: Vec<usize> = (0..3).filter(is_usable).collect();
        let has_majority = |index: &&usize| {
            2 * usable.iter().filter(|other| is_same_json(&decoded[**index], &decoded[**other])).count() > usable.len()
        };
        match usable.iter().find(has_majority) {
            Some(0) => self.is_nonstandard = true,
            Some(&winner) => {
                (call.fragments, call.arguments) = (escaped[winner].to_vec(), Vec::new());
                self.record_call_repair();
            }
            None if usable.is_empty() => {}
            None => {
                let message = "the response has conflicting copies of a tool call's arguments";
                self.record_failure(Failure::new(Reason::BadResponse, message));
            }
        }
    }

    pub(super) fn is_declared_tool(&self, name: Str<'_>) -> bool {
        DeclaredTools { plan: &self.plan, request: self.request.as_deref() }.contains(name)
    }

    fn find_continued_call(&mut self, delta: &CallDelta<'_>) -> Option<usize> {
        if delta.is_complete {
            return None;
        }
        let (key, id, name) = (delta.key(), delta.id.str(), delta.name.str());
        let find = |matches: &dyn Fn(&Call) -> bool| {
            self.calls.iter().rposition(|call| call.choice_index() == delta.choice_index && matches(call))
        };
        let has_id = |call: &Call| !id.is_empty() && call.id.str() == id;
        let identified = id.filled().and_then(|_| find(&|call| has_id(call) && call.key == key).or(find(&has_id)));
        let matched = identified.or_else(|| find(&|call| call.key == key));
        let call_index = matched.or_else(|| find(&|_| true))?;
        let call = &mut self.calls[call_index];
        if name.is_empty() && matched.is_some() {
            return matched;
        }
        let state = call.scanner.scan_fragments(&call.fragments);
        let call = &self.calls[call_index];
        let has_other_id = !id.is_empty() && !call.id.is_empty() && call.id.str() != id;
        let is_unfinished = state == ArgumentState::Partial && call.kind == ToolKind::Function;
        let is_continued = if matched.is_none() {
            // Some providers increment the index with every fragment.
            name.is_empty() && id.is_empty() && state != ArgumentState::Complete
        } else if call.name.is_empty() {
            true
        } else if has_other_id || call.key != key {
            call.name.str() == name && is_unfinished
        } else if call.name.str() == name {
            !id.is_empty() || delta.index.is_some() || state != ArgumentState::Complete
        } else {
            let is_plausible = |joined: EscapedString| delta.index.is_some() || self.is_declared_tool(joined.str());
            state != ArgumentState::Complete && self.join_name(call.name.str(), name).is_some_and(is_plausible)
        };
        is_continued.then_some(call_index)
    }

    /// Returns the combined name, unless `next` is the name of another call.
    fn join_name(&self, known: Str<'_>, next: Str<'_>) -> Option<EscapedString> {
        let joined = [known.escaped(), next.escaped()].concat();
        if joined.len() > MAX_NAME_BYTES {
            return None;
        }
        let joined = Str::from_escaped(&joined);
        match [known, next, joined].map(|name| self.is_declared_tool(name)) {
            [true, true, _] | [true, _, false] => None,
            // Each delta repeats the name so far.
            [false, _, false] if next.escaped().starts_with(known.escaped()) => Some(EscapedString::new(next)),
            [false, true, false] => None,
            _ => Some(EscapedString::new(joined)),
        }
    }

    fn merge_id_and_name(&mut self, call_index: usize, delta: &CallDelta<'_>) {
        let (id, name) = (delta.id.str(), delta.name.str());
        // The official SDKs concatenate every string of the deltas with one index.
        self.is_nonstandard |=
            !id.is_empty() || !name.is_empty() || delta.index.is_none() || self.calls[call_index].key != delta.key();
        if !id.is_empty() && self.calls[call_index].id.is_empty() {
            self.calls[call_index].id = EscapedString::new(id);
            self.size += id.escaped().len();
        }
        let known = self.calls[call_index].name.str();
        if !name.is_empty() && known != name {
            self.calls[call_index].name = self.join_name(known, name).unwrap_or_else(|| EscapedString::new(name));
            self.size += name.escaped().len();
            self.hold_output();
        }
    }
}
