use std::collections::HashMap;

use crate::ir::event::{EscapedString, Part, PartKind, Stop, TextKind};
use crate::ir::token_counts::Counter;
use crate::request::call_ids::{hash_id, is_name_byte};
use crate::response::event_buffer::{EventBuffer, Sink};
use crate::response::event_decoder::EventDecoder;
use crate::response::event_decoder::{DecodeError, DecodeResult, is_error};
use crate::response::secret::TextChannel;
use crate::response::tool_calls::Call;
use crate::response::validator::stop_reasons::check_stop_reason;
use crate::signature::ReasoningSignature;
use crate::{Failure, Reason, ToolKind};
use json::{Kind, Value};

/// The id prefix that OpenAI requires for each type of input item.
const ITEM_ID_PREFIXES: [(&str, &str); 8] = [
    ("message", "msg_"),
    ("reasoning", "rs_"),
    ("function_call", "fc_"),
    ("custom_tool_call", "ctc_"),
    ("web_search_call", "ws_"),
    ("file_search_call", "fs_"),
    ("code_interpreter_call", "ci_"),
    ("tool_search_call", "tsc_"),
];
/// The key of a call whose `output_index` is missing.
const UNKNOWN_INDEX: u64 = u32::MAX as u64;
const MAX_ITEM_ID_BYTES: usize = 64;

/// Content arrives up to three times: in deltas, in the finished item, and in the finished response. Text is taken from
/// the first of these that the provider sends, and everything else from the finished item.
#[derive(Debug, Default)]
pub struct Decoder {
    items_begun: u64,
    calls_begun: usize,
    /// The `output_index` of the latest call, and whether output was withheld before it started.
    last_call: Option<(u64, bool)>,
    part: Option<Part>,
    streams_text: bool,
    streams_reasoning: bool,
    finishes_items: bool,
    /// The current item is commentary before the answer, and is emitted as reasoning.
    is_commentary: bool,
    /// An earlier message had text, so the next text starts with a paragraph break.
    needs_paragraph: bool,
    /// The replacements for a fallback's item ids that OpenAI would reject.
    portable_ids: HashMap<String, String>,
}

impl EventDecoder for Decoder {
    fn decode_event<'a>(&mut self, json: Value<'a>, event_buffer: &mut EventBuffer) -> DecodeResult<'a> {
        let [kind, sequence, delta, obfuscation, index, item, response] =
            json.pick(["type", "sequence_number", "delta", "obfuscation", "output_index", "item", "response"]);
        let kind = kind.str().to_bytes();
        let Some(kind) = kind.strip_prefix(b"response.") else {
            return match json.get("output").kind() {
                Kind::Array => self.read_finished(json, b"", event_buffer),
                _ => Err(DecodeError::Unknown),
            };
        };
        event_buffer.record_count(Counter::Sequence, sequence);
        event_buffer.mark_ignored(obfuscation);
        if !self.portable_ids.is_empty()
            && let item_id = json.get("item_id")
            && let Some(portable_id) = self.portable_ids.get(&*item_id.text())
        {
            event_buffer.frame.edits.replace(item_id, &**portable_id);
        }
        if kind.starts_with(b"reasoning") {
            event_buffer.mark_reasoning();
        }
        match kind {
            b"output_text.delta" => self.read_delta(PartKind::Output, json, event_buffer),
            b"refusal.delta" => self.read_delta(PartKind::Refusal, json, event_buffer),
            b"reasoning_summary_text.delta" => self.read_delta(PartKind::Summary, json, event_buffer),
            b"reasoning_text.delta" | b"reasoning.delta" => self.read_delta(PartKind::Thought, json, event_buffer),
            b"function_call_arguments.delta" | b"custom_tool_call_input.delta" => {
                if !event_buffer.is_holding {
                    event_buffer.hold_output();
                }
                let sink = index.as_u64().and_then(|key| event_buffer.open_argument_copy(key));
                event_buffer.push_delta(sink.map_or(Sink::Nowhere, Sink::ArgumentCopy), delta);
            }
            b"function_call_arguments.done" => {
                if let Some(copy_index) = index.as_u64().and_then(|key| event_buffer.open_argument_copy(key))
                    && let (_, copy) = &mut event_buffer.argument_copies[copy_index]
                    && copy.is_empty()
                {
                    copy.extend_from_slice(json.get("arguments").str().escaped());
                    event_buffer.size += copy.len();
                }
            }
            b"created" | b"queued" | b"in_progress" => read_metadata(response, event_buffer),
            b"output_item.added" => {
                // llama.cpp omits `output_index`, which makes the OpenAI SDKs' stream helper throw.
                event_buffer.must_be_rewritten |= index.is_null();
                self.begin_item(index, item, event_buffer);
                if item.get("type").is("reasoning") {
                    event_buffer.mark_reasoning();
                }
                if get_call_kind(item).is_some() {
                    self.calls_begun += 1;
                    self.last_call = index.as_u64().map(|index| (index, event_buffer.is_holding));
                }
                if is_client_executed(item) {
                    event_buffer.hold_output();
                }
                self.retag_item(item, false, event_buffer);
            }
            b"output_item.done" => {
                self.finishes_items = true;
                // Perplexity starts its own search as a function call, and finishes it as an item of another type.
                if let Some((_, was_holding)) =
                    self.last_call.take_if(|(call_index, _)| index.as_u64() == Some(*call_index))
                    && !is_client_executed(item)
                    && item.get("type").text().ends_with("_results")
                {
                    self.calls_begun -= 1;
                    event_buffer.is_holding = was_holding;
                }
                self.retag_item(item, true, event_buffer);
                self.read_item(index, item, event_buffer);
            }
            b"completed" | b"done" | b"incomplete" | b"failed" | b"cancelled" => {
                event_buffer.frame.ends_reply = true;
                return self.read_finished(response, kind, event_buffer);
            }
            b"error" => return Err(DecodeError::Error),
            _ => {
                event_buffer.scan_for_secrets(TextChannel::OTHER, delta.str().escaped());
                event_buffer.frame.progresses |= !delta.is_empty() || kind.windows(6).any(|word| word == b"_call.");
            }
        }
        Ok(())
    }
}

impl Decoder {
    fn begin_item(&mut self, index: Value<'_>, item: Value<'_>, event_buffer: &mut EventBuffer) {
        let [id, phase] = item.pick(["id", "phase"]);
        let portable_id = build_portable_id(item, event_buffer).map(|id| EscapedString::from_unescaped(&id));
        let id = portable_id.as_ref().map_or(id.str(), EscapedString::str);
        event_buffer.begin_block(index.as_u64().unwrap_or(self.items_begun), id);
        self.items_begun += 1;
        self.part = None;
        self.is_commentary = event_buffer.is_translated && event_buffer.plan.wants_json && phase.is("commentary");
        self.request_paragraph_break(event_buffer);
    }

    fn request_paragraph_break(&mut self, event_buffer: &EventBuffer) {
        self.needs_paragraph = event_buffer.is_translated && !event_buffer.plan.wants_json && event_buffer.has_answer;
    }

    fn read_text(&mut self, kind: PartKind, text: Value<'_>, event_buffer: &mut EventBuffer) {
        let text_kind = if self.is_commentary { TextKind::Reasoning } else { kind.text_kind() };
        if text_kind == TextKind::Text && !text.str().is_empty() && std::mem::take(&mut self.needs_paragraph) {
            event_buffer.append(Sink::Text(text_kind), br"\n\n");
        }
        event_buffer.push_text_delta(text_kind, text);
    }

    fn read_parts(&mut self, parts: Value<'_>, kind: PartKind, event_buffer: &mut EventBuffer) {
        for (index, part) in (0..).zip(parts.items()) {
            let [text, refusal] = part.pick(["text", "refusal"]);
            let kind = if refusal.str().is_empty() { kind } else { PartKind::Refusal };
            event_buffer.begin_part(Part { kind, index });
            self.read_text(kind, text.or(refusal), event_buffer);
        }
    }

    fn read_delta(&mut self, kind: PartKind, event: Value<'_>, event_buffer: &mut EventBuffer) {
        let [text, content_index, summary_index] = event.pick(["delta", "content_index", "summary_index"]);
        if text.str().is_empty() {
            return;
        }
        let part = Part { kind, index: content_index.or(summary_index).as_u64().unwrap_or(0) };
        if self.part.replace(part) != Some(part) {
            event_buffer.begin_part(part);
        }
        self.streams_text |= kind.text_kind() == TextKind::Text;
        self.streams_reasoning |= kind.text_kind() == TextKind::Reasoning;
        self.read_text(kind, text, event_buffer);
    }

    fn read_item(&mut self, index: Value<'_>, item: Value<'_>, event_buffer: &mut EventBuffer) {
        let [kind, id, content, summary, encrypted] =
            item.pick(["type", "id", "content", "summary", "encrypted_content"]);
        if kind.is("message") {
            if !self.streams_text {
                self.read_parts(content, PartKind::Output, event_buffer);
            }
            // The next message may arrive without `output_item.added`.
            self.request_paragraph_break(event_buffer);
        } else if kind.is("reasoning") {
            if !self.streams_reasoning && summary.is_empty() {
                self.read_parts(content, PartKind::Thought, event_buffer);
            } else if !self.streams_reasoning {
                self.read_parts(summary, PartKind::Summary, event_buffer);
            }
            event_buffer.frame.progresses = true;
            if !encrypted.is_empty() || !self.streams_reasoning {
                event_buffer.push_signature(ReasoningSignature {
                    signature: encrypted.str(),
                    id: id.str(),
                    ..ReasoningSignature::default()
                });
            }
        } else if let Some(kind) = get_call_kind(item) {
            // Other items may have begun since this one did.
            self.begin_item(Value::MISSING, item, event_buffer);
            let [id, name, namespace, arguments, input, status] =
                item.pick(["call_id", "name", "namespace", "arguments", "input", "status"]);
            let (namespace, is_closed) = (EscapedString::new(namespace.str()), status.is("completed"));
            let call = Call {
                kind,
                namespace,
                is_closed,
                ..Call::new(index.as_u64().map_or(UNKNOWN_INDEX, |index| index.min(UNKNOWN_INDEX)), id, name)
            };
            event_buffer.push_call(call.with_arguments(arguments.or(input)));
        } else {
            if is_client_executed(item) {
                event_buffer.hold_output();
            }
            event_buffer.push_native(item);
        }
        event_buffer.end_block(item);
    }

    fn retag_item(&mut self, item: Value<'_>, is_finished: bool, event_buffer: &mut EventBuffer) {
        if !event_buffer.needs_tags() {
            return;
        }
        let [kind, id, call_id, encrypted] = item.pick(["type", "id", "call_id", "encrypted_content"]);
        event_buffer.make_id_portable(call_id);
        if let Some(portable_id) = build_portable_id(item, event_buffer) {
            event_buffer.frame.edits.replace(id, &*portable_id);
            if !is_finished {
                event_buffer.size += id.span().len();
                self.portable_ids.insert(id.text().into_owned(), portable_id);
            }
        }
        if kind.is("reasoning") && (is_finished || !encrypted.is_empty()) {
            event_buffer.retag_field(
                item,
                "encrypted_content",
                ReasoningSignature { signature: encrypted.str(), id: id.str(), ..ReasoningSignature::default() },
            );
        }
    }

    /// `event` is the suffix of the event type, and replaces a missing `status`.
    fn read_finished<'a>(
        &mut self,
        response: Value<'a>,
        event: &[u8],
        event_buffer: &mut EventBuffer,
    ) -> DecodeResult<'a> {
        let [status, error, details, output, usage] =
            response.pick(["status", "error", "incomplete_details", "output", "usage"]);
        read_metadata(response, event_buffer);
        read_usage(usage, event_buffer);
        if is_error(error) {
            return Err(DecodeError::ErrorAt(error));
        }
        let status = status.str().to_bytes();
        let stop = match if matches!(event, b"" | b"completed" | b"done") { &*status } else { event } {
            b"failed" | b"cancelled" => {
                return Err(DecodeError::Failed(Failure::new(
                    Reason::ServerError,
                    "the response failed, with no reason given",
                )));
            }
            b"incomplete" if details.get("reason").is("content_filter") => Stop::Filter,
            // The client sets this deadline, so it is not a provider timeout.
            b"incomplete" if details.get("reason").is("reasoning_deadline_exceeded") => Stop::Length,
            b"incomplete" => check_stop_reason(details.get("reason")).map(|()| Stop::Length)?,
            // A background request, whose client polls for the result.
            b"queued" | b"in_progress" if event.is_empty() => Stop::Pause,
            _ => Stop::Finished,
        };
        event_buffer.stop = Some(stop);
        let known_calls = event_buffer.calls.len();
        reconcile_calls(output, event_buffer);
        for item in output.items() {
            self.retag_item(item, true, event_buffer);
            let id = item.get("call_id").str();
            let is_new_call = || {
                self.calls_begun > known_calls
                    && get_call_kind(item).is_some()
                    && event_buffer.calls[..known_calls].iter().all(|call| call.id.str() != id)
            };
            if !self.finishes_items || is_new_call() {
                self.begin_item(Value::MISSING, item, event_buffer);
                self.read_item(Value::MISSING, item, event_buffer);
            }
        }
        if self.calls_begun > event_buffer.calls.len() {
            if stop == Stop::Finished {
                return Err(DecodeError::Failed(Failure::new(
                    Reason::BadResponse,
                    "a tool call was started but not completed",
                )));
            }
            event_buffer.must_be_rewritten = true;
        }
        Ok(())
    }
}

fn read_metadata(response: Value<'_>, event_buffer: &mut EventBuffer) {
    let [id, model, created, tier] = response.pick(["id", "model", "created_at", "service_tier"]);
    event_buffer.counts.record_service_tier(tier);
    event_buffer.record_metadata(id, model, created);
}

fn get_call_kind(item: Value<'_>) -> Option<ToolKind> {
    match &*item.get("type").str().to_bytes() {
        b"function_call" => Some(ToolKind::Function),
        b"custom_tool_call" => Some(ToolKind::FreeForm),
        _ => None,
    }
}

/// Shell commands, patches and approvals are tool calls too.
fn is_client_executed(item: Value<'_>) -> bool {
    !item.get("call_id").is_null() || item.get("type").is("mcp_approval_request") || get_call_kind(item).is_some()
}

/// Compares each finished call with its deltas and with its copy in `output`, the items of the finished response.
fn reconcile_calls(output: Value<'_>, event_buffer: &mut EventBuffer) {
    let streamed_copies = std::mem::take(&mut event_buffer.argument_copies);
    let mut final_items = output.items().filter(|item| get_call_kind(*item).is_some());
    for call_index in 0..event_buffer.calls.len() {
        let call = &event_buffer.calls[call_index];
        let has_unique_key = event_buffer.calls.iter().filter(|other| other.key == call.key).count() == 1;
        let streamed = streamed_copies.iter().find(|(key, _)| has_unique_key && *key == call.key);
        let final_item = final_items.next().filter(|item| item.get("call_id").str() == call.id.str());
        let [arguments, input] = final_item.unwrap_or(Value::MISSING).pick(["arguments", "input"]);
        let copies = [streamed.map_or(&[][..], |(_, copy)| copy), arguments.or(input).str().escaped()];
        event_buffer.reconcile_arguments(call_index, copies);
    }
}

/// Returns a new id if `item` comes from a fallback and OpenAI would reject its id in a later request.
fn build_portable_id(item: Value<'_>, event_buffer: &EventBuffer) -> Option<String> {
    if !event_buffer.needs_tags() {
        return None;
    }
    let [kind, id] = item.pick(["type", "id"]);
    let (_, prefix) = ITEM_ID_PREFIXES.iter().find(|(name, _)| kind.is(name))?;
    let id = id.str().filled()?.to_bytes();
    let is_valid =
        id.starts_with(prefix.as_bytes()) && id.len() <= MAX_ITEM_ID_BYTES && id.iter().copied().all(is_name_byte);
    (!is_valid).then(|| format!("{prefix}{}", hash_id(&id, event_buffer.response_id)))
}

fn read_usage(usage: Value<'_>, event_buffer: &mut EventBuffer) {
    let [input, output, total, of_input, of_output] =
        usage.pick(["input_tokens", "output_tokens", "total_tokens", "input_tokens_details", "output_tokens_details"]);
    event_buffer.record_count(Counter::Input, input);
    event_buffer.record_count(Counter::Output, output);
    event_buffer.record_count(Counter::Total, total);
    event_buffer.record_count(Counter::CacheRead, of_input.get("cached_tokens"));
    event_buffer.record_count(Counter::CacheWrite, of_input.get("cache_write_tokens"));
    event_buffer.record_count(Counter::Reasoning, of_output.get("reasoning_tokens"));
}
