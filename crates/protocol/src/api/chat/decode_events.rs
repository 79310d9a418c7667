use crate::ToolKind;
use crate::ir::event::{Citation, EscapedString, Stop, TextKind};
use crate::ir::token_counts::Counter;
use crate::response::event_buffer::{EventBuffer, Sink};
use crate::response::event_decoder::EventDecoder;
use crate::response::event_decoder::{Choices, DecodeError, DecodeResult, is_error};
use crate::response::tool_calls::{Call, CallDelta};
use crate::response::validator::stop_reasons::check_stop_reason;
use crate::signature::ReasoningSignature;
use json::{Kind, Value};

#[derive(Debug, Default)]
pub struct Decoder {
    choices: Choices,
    /// Content has arrived in a `delta`, so a `message` only repeats it.
    has_delta_content: bool,
}

impl EventDecoder for Decoder {
    fn decode_event<'a>(&mut self, json: Value<'a>, event_buffer: &mut EventBuffer) -> DecodeResult<'a> {
        let [id, model, created, list, mut usage, groq, obfuscation, padding, tier] =
            json.pick(["id", "model", "created", "choices", "usage", "x_groq", "obfuscation", "p", "service_tier"]);
        if list.kind() != Kind::Array && usage.is_null() {
            return Err(DecodeError::Unknown);
        }
        event_buffer.record_metadata(id, model, created);
        event_buffer.counts.record_service_tier(tier);
        event_buffer.frame.is_dropped |= event_buffer.plan.drops_usage_chunk && list.is_empty() && !usage.is_null();
        event_buffer.mark_ignored(obfuscation);
        event_buffer.mark_ignored(padding);
        for choice in list.items() {
            let [index, delta, message, finish, native_finish, error, own_usage] =
                choice.pick(["index", "delta", "message", "finish_reason", "native_finish_reason", "error", "usage"]);
            if is_error(error) {
                return Err(DecodeError::ErrorAt(error));
            }
            let index = index.as_u64().unwrap_or(0);
            let stop = parse_stop_reason(finish, event_buffer)?;
            // OpenRouter maps errors to `stop`, and the output limit to `tool_calls` if it truncated a call.
            let is_truncated = parse_stop_reason(native_finish, event_buffer)? == Some(Stop::Length);
            self.choices.record_choice(
                index,
                stop.map(|stop| if is_truncated { Stop::Length } else { stop }),
                event_buffer,
            );
            self.read_choice(delta, message, index, event_buffer);
            usage = usage.or(own_usage);
        }
        read_usage(usage.or(groq.get("usage")), event_buffer);
        if list.is_empty()
            && event_buffer.has_answer_or_call()
            && event_buffer.compute_usage().output > 0
            && !usage.is_empty()
        {
            event_buffer.content_bytes_at_final_usage = Some(event_buffer.content_bytes);
        }
        if event_buffer.is_translated {
            read_search_results(json, event_buffer);
        }
        Ok(())
    }
}

impl Decoder {
    fn read_choice(&mut self, delta: Value<'_>, message: Value<'_>, choice: u64, event_buffer: &mut EventBuffer) {
        let (text_bytes, call_count) = (event_buffer.text_bytes, event_buffer.calls.len());
        let is_last = event_buffer.stop.is_some();
        let repeats_message = || {
            let content = message.get("content").str();
            text_bytes > 0 && is_last && content.escaped().len() == text_bytes && content == delta.get("content").str()
        };
        if !delta.is_empty() && !repeats_message() {
            let content_bytes = event_buffer.content_bytes;
            read_message(delta, choice, false, event_buffer);
            if event_buffer.content_bytes > content_bytes || event_buffer.calls.len() > call_count {
                self.has_delta_content = true;
                return;
            }
        }
        if message.is_empty() {
            return;
        }
        if !self.has_delta_content {
            read_message(message, choice, true, event_buffer);
        } else {
            // A final snapshot contributes only the kinds of content that were not streamed.
            event_buffer.is_nonstandard |= delta.is_empty() || repeats_message();
            // Clients that read `message` when `delta` is missing would append the text again.
            event_buffer.must_be_rewritten |= delta.is_null() && !event_buffer.has_several_choices();
            let [content, calls] = message.pick(["content", "tool_calls"]);
            if choice == 0 && !event_buffer.has_answer {
                read_content(content, event_buffer);
            }
            if event_buffer.calls.is_empty() {
                read_calls(calls, choice, true, event_buffer);
            }
        }
    }
}

/// Perplexity repeats its sources in every chunk. The text refers to them by their position, as in `[1]`.
fn read_search_results(json: Value<'_>, event_buffer: &mut EventBuffer) {
    let [results, urls] = json.pick(["search_results", "citations"]);
    let sources = if results.is_empty() { urls } else { results };
    if !sources.is_empty() {
        event_buffer.citations.clear();
        sources.items().for_each(|source| read_citation(source, event_buffer));
    }
}

/// `source` is a URL, or an object with one.
fn read_citation(source: Value<'_>, event_buffer: &mut EventBuffer) {
    let [url, title, start, end] = source.pick(["url", "title", "start_index", "end_index"]);
    if let Some(url) = url.or(source).str().filled() {
        let title = EscapedString::new(title.as_str().unwrap_or(url));
        let range = start.as_u64().unwrap_or(0)..end.as_u64().unwrap_or(0);
        event_buffer.push_citation(Citation { url: EscapedString::new(url), title, range });
    }
}

fn parse_stop_reason<'a>(reason: Value<'a>, event_buffer: &mut EventBuffer) -> Result<Option<Stop>, DecodeError<'a>> {
    let words = reason.str().to_bytes();
    // Google appends its own reason after a colon.
    Ok(Some(match words.split(|&byte| byte == b':').next().unwrap_or_default() {
        b"" | b"null" => return Ok(None),
        b"stop" => Stop::Finished,
        b"tool_calls" | b"function_call" => Stop::Calls,
        b"length" | b"max_tokens" | b"MAX_TOKENS" | b"max_output_tokens" => Stop::Length,
        b"model_length" | b"model_context_window_exceeded" => {
            event_buffer.is_window_exhausted = true;
            Stop::Length
        }
        // vLLM and MiMo truncate a model that repeats itself.
        b"repetition" | b"repetition_truncation" => Stop::Length,
        b"content_filter" | b"sensitive" => Stop::Filter,
        _ => check_stop_reason(reason).map(|()| Stop::Finished)?,
    }))
}

fn read_message(message: Value<'_>, choice: u64, is_complete: bool, event_buffer: &mut EventBuffer) {
    let [content, refusal, calls, legacy_call, thought, reasoning, thought_text, details, extra, audio, images] =
        message.pick([
            "content",
            "refusal",
            "tool_calls",
            "function_call",
            "reasoning_content",
            "reasoning",
            "reasoning_text",
            "reasoning_details",
            "extra_content",
            "audio",
            "images",
        ]);
    if choice == 0 {
        // An empty reasoning field beside a `content` string is only a host's default value.
        let is_reasoning_delta =
            content.is_null() && [thought, reasoning, thought_text].iter().any(|field| field.kind() == Kind::String);
        if is_reasoning_delta || !details.is_empty() {
            event_buffer.mark_reasoning();
        }
        read_reasoning([thought, reasoning, thought_text], details, event_buffer);
        read_content(content, event_buffer);
        event_buffer.push_refusal_delta(refusal);
        if event_buffer.is_translated {
            let annotations = message.get("annotations").items();
            annotations.for_each(|annotation| read_citation(annotation.get("url_citation"), event_buffer));
        }
    } else {
        event_buffer.scan_choice(choice, &[thought.or(reasoning).or(thought_text), content, refusal]);
    }
    if !audio.is_empty() || !images.is_empty() || choice != 0 && !content.is_empty() {
        event_buffer.scan_choice(choice, &[audio.get("transcript")]);
        event_buffer.mark_unrecoverable();
    }
    retag_signature(extra.get("google"), "thought_signature", event_buffer);
    read_calls(calls, choice, is_complete, event_buffer);
    if legacy_call.members().any(|(_, value)| !value.is_empty()) {
        let position = event_buffer.find_call(choice << 32);
        let call = Call::new(choice << 32, Value::MISSING, legacy_call.get("name"));
        let position = position.unwrap_or_else(|| event_buffer.push_call(call));
        event_buffer.push_delta(Sink::Arguments(position), legacy_call.get("arguments"));
    }
}

/// Hosts use four field names for reasoning, and some send the same text in two of them.
fn read_reasoning(named: [Value<'_>; 3], details: Value<'_>, event_buffer: &mut EventBuffer) {
    if !details.is_empty() {
        event_buffer.expect_signature();
    }
    // Each signature covers only the text of its own entry.
    let is_in_parts = details.items().any(|detail| detail.pick(["text", "signature"]).iter().all(|it| !it.is_empty()));
    let mut texts = named.into_iter().filter(|text| !text.str().is_empty());
    let is_read =
        !is_in_parts && texts.next().map(|text| event_buffer.push_text_delta(TextKind::Reasoning, text)).is_some();
    texts.for_each(|repeat| event_buffer.mark_ignored(repeat));
    for detail in details.items() {
        let [text, summary] = detail.pick(["text", "summary"]);
        match text.or(summary) {
            repeat if is_read => event_buffer.mark_ignored(repeat),
            text => event_buffer.push_text_delta(TextKind::Reasoning, text),
        }
        read_signature(detail, event_buffer);
    }
}

fn read_signature(detail: Value<'_>, event_buffer: &mut EventBuffer) {
    let signed_reasoning = ReasoningSignature::from_detail(detail);
    if signed_reasoning.signature.is_empty() {
        return;
    }
    // OpenAI's entries have their own ids. Gemini's use the tool call's id, and must be updated when that id changes.
    let names_a_call = signed_reasoning.redacted
        && !signed_reasoning.id.is_empty()
        && !signed_reasoning.id.escaped().starts_with(b"rs_");
    if event_buffer.is_translated {
        let id = if names_a_call {
            EscapedString::from_unescaped(
                &event_buffer.plan.call_id(&signed_reasoning.id.decode(), event_buffer.response_id),
            )
        } else {
            EscapedString::new(signed_reasoning.id)
        };
        return event_buffer.push_signature(ReasoningSignature { id: id.str(), ..signed_reasoning });
    }
    if names_a_call {
        event_buffer.make_id_portable(detail.get("id"));
    }
    retag_signature(detail, if signed_reasoning.redacted { "data" } else { "signature" }, event_buffer);
}

/// Mistral sends a list of parts where others send a string.
fn read_content(content: Value<'_>, event_buffer: &mut EventBuffer) {
    event_buffer.push_text_delta(TextKind::Text, content);
    for part in content.items() {
        let [text, thinking] = part.pick(["text", "thinking"]);
        event_buffer.push_text_delta(TextKind::Reasoning, thinking);
        thinking.items().for_each(|thought| event_buffer.push_text_delta(TextKind::Reasoning, thought.get("text")));
        event_buffer.push_text_delta(TextKind::Text, text);
    }
}

fn retag_signature(object: Value<'_>, key: &'static str, event_buffer: &mut EventBuffer) {
    if let Some(signature) = object.get(key).str().filled() {
        event_buffer.retag_field(object, key, ReasoningSignature { signature, ..ReasoningSignature::default() });
    }
}

fn read_calls(calls: Value<'_>, choice: u64, is_complete: bool, event_buffer: &mut EventBuffer) {
    for (list_offset, call) in calls.items().enumerate() {
        read_call(call, choice, list_offset, is_complete, event_buffer);
    }
}

fn read_call(
    call: Value<'_>,
    choice_index: u64,
    list_offset: usize,
    is_complete: bool,
    event_buffer: &mut EventBuffer,
) {
    let [index, id, function, custom, extra] = call.pick(["index", "id", "function", "custom", "extra_content"]);
    let [name, arguments, input] = function.or(custom).pick(["name", "arguments", "input"]);
    if [id, name, arguments, input, extra].iter().all(|value| value.is_empty()) {
        // Some hosts send every field, empty, in every chunk.
        return;
    }
    let kind = if function.is_null() && !custom.is_null() { ToolKind::FreeForm } else { ToolKind::Function };
    let (index, arguments) = (index.as_u64(), arguments.or(input));
    let position = event_buffer.push_call_delta(CallDelta {
        choice_index,
        index,
        list_offset,
        id,
        name,
        arguments,
        kind,
        is_complete,
    });
    event_buffer.make_id_portable(id);
    let google = extra.get("google");
    if let Some(signature) = google.get("thought_signature").str().filled() {
        event_buffer.sign_call(position, signature);
        retag_signature(google, "thought_signature", event_buffer);
    }
}

fn read_usage(usage: Value<'_>, event_buffer: &mut EventBuffer) {
    if usage.is_empty() {
        return;
    }
    let [input, output, total, of_input, of_output, deepseek_hits, moonshot_hits, mistral_hits] = usage.pick([
        "prompt_tokens",
        "completion_tokens",
        "total_tokens",
        "prompt_tokens_details",
        "completion_tokens_details",
        "prompt_cache_hit_tokens",
        "cached_tokens",
        "num_cached_tokens",
    ]);
    event_buffer.record_count(Counter::Input, input);
    event_buffer.record_count(Counter::Output, output);
    event_buffer.record_count(Counter::Total, total);
    event_buffer.record_count(
        Counter::CacheRead,
        of_input.get("cached_tokens").or(deepseek_hits).or(moonshot_hits).or(mistral_hits),
    );
    event_buffer.record_count(Counter::CacheWrite, of_input.get("cache_write_tokens"));
    event_buffer.record_count(Counter::Reasoning, of_output.get("reasoning_tokens"));
}
