use crate::ir::event::{Stop, TextKind};
use crate::ir::token_counts::Counter;
use crate::response::event_buffer::EventBuffer;
use crate::response::event_decoder::EventDecoder;
use crate::response::event_decoder::{Choices, DecodeError, DecodeResult};
use crate::response::tool_calls::Call;
use crate::response::validator::stop_reasons::check_stop_reason;
use crate::signature::ReasoningSignature;
use crate::{Failure, Reason};
use json::Value;

#[derive(Debug, Default)]
pub struct Decoder {
    choices: Choices,
}

impl EventDecoder for Decoder {
    fn decode_event<'a>(&mut self, json: Value<'a>, event_buffer: &mut EventBuffer) -> DecodeResult<'a> {
        let [id, model, candidates, usage, feedback] =
            json.pick(["responseId", "modelVersion", "candidates", "usageMetadata", "promptFeedback"]);
        if !(candidates.exists() || usage.exists() || feedback.exists()) {
            return Err(DecodeError::Unknown);
        }
        event_buffer.record_metadata(id, model, Value::MISSING);
        let earlier_reasoning_tokens = event_buffer.counts.get(Counter::Reasoning);
        read_usage(usage, event_buffer);
        if event_buffer.counts.get(Counter::Reasoning) > earlier_reasoning_tokens && !event_buffer.has_answer {
            event_buffer.mark_reasoning();
        }
        if candidates.is_empty() && !feedback.get("blockReason").is_empty() {
            event_buffer.stop = Some(Stop::Filter);
        }
        for candidate in candidates.items() {
            let [index, content, finish] = candidate.pick(["index", "content", "finishReason"]);
            let index = index.as_u64().unwrap_or(0);
            self.choices.record_choice(index, parse_stop_reason(finish)?, event_buffer);
            for part in content.get("parts").items() {
                read_part(part, index, event_buffer);
            }
        }
        Ok(())
    }
}

fn parse_stop_reason(reason: Value<'_>) -> Result<Option<Stop>, DecodeError<'_>> {
    const FILTERS: [&str; 7] = ["SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED", "SPII", "ARMOR", "ESCALATION"];
    Ok(Some(match &*reason.text() {
        "" | "FINISH_REASON_UNSPECIFIED" => return Ok(None),
        "STOP" => Stop::Finished,
        "MAX_TOKENS" | "CONTINUATION" => Stop::Length,
        "MISSING_THOUGHT_SIGNATURE" => {
            let failure =
                Failure::new(Reason::InvalidRequest, "the model stopped because a thought signature is missing");
            return Err(DecodeError::Failed(failure));
        }
        // The account is restricted, regardless of the request.
        "PUP_LIMITED_DISABLED" => return Err(DecodeError::from_stop_reason(Reason::Permission, reason)),
        name if FILTERS.iter().any(|filter| name.contains(filter)) => Stop::Filter,
        name if name == "LANGUAGE" || ["MALFORMED", "TOOL_CALL", "OTHER"].iter().any(|word| name.contains(word)) => {
            return Err(DecodeError::from_stop_reason(Reason::BadResponse, reason));
        }
        _ => check_stop_reason(reason).map(|()| Stop::Finished)?,
    }))
}

fn read_part(part: Value<'_>, candidate: u64, event_buffer: &mut EventBuffer) {
    let [text, thought, call, signature] = part.pick(["text", "thought", "functionCall", "thoughtSignature"]);
    let signed_reasoning = ReasoningSignature { signature: signature.str(), ..ReasoningSignature::default() };
    if thought.is_true() || !signature.is_empty() {
        event_buffer.mark_reasoning();
    }
    let is_first_call = !call.is_null() && event_buffer.calls.is_empty();
    if is_first_call || !signature.is_empty() {
        event_buffer.retag_field(part, "thoughtSignature", signed_reasoning);
    }
    if !call.is_null() {
        let [id, name, arguments] = call.pick(["id", "name", "args"]);
        event_buffer.make_id_portable(id);
        if name.is_empty() && !event_buffer.calls.is_empty() && !event_buffer.is_translated {
            // On request, Vertex streams the remaining arguments of a call in parts without a name.
            return event_buffer.push_native(part);
        }
        let position = event_buffer
            .push_call(Call { is_closed: true, ..Call::new(candidate << 32, id, name) }.with_arguments(arguments));
        event_buffer.sign_call(position, signed_reasoning.signature);
    } else if !text.exists() {
        if part.members().any(|(key, _)| key != "thought" && key != "thoughtSignature") {
            event_buffer.push_native(part);
        }
    } else if candidate == 0 {
        event_buffer.push_text_delta(if thought.is_true() { TextKind::Reasoning } else { TextKind::Text }, text);
    } else {
        event_buffer.scan_choice(candidate, &[text]);
        event_buffer.mark_unrecoverable();
    }
}

fn read_usage(usage: Value<'_>, event_buffer: &mut EventBuffer) {
    let [counts @ .., tier, traffic_type] = usage.pick([
        "promptTokenCount",
        "toolUsePromptTokenCount",
        "cachedContentTokenCount",
        "candidatesTokenCount",
        "thoughtsTokenCount",
        "totalTokenCount",
        "serviceTier",
        "trafficType",
    ]);
    event_buffer.counts.record_service_tier(tier.or(traffic_type));
    let counters =
        [Counter::Input, Counter::ToolInput, Counter::CacheRead, Counter::Output, Counter::Reasoning, Counter::Total];
    for (counter, count) in counters.into_iter().zip(counts) {
        event_buffer.record_count(counter, count);
    }
}
