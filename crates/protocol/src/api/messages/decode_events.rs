use super::encode_events::write_signature_delta;
use crate::ServiceTier;
use crate::ir::event::{Stop, TextKind};
use crate::ir::token_counts::Counter;
use crate::response::event_buffer::{EventBuffer, Sink};
use crate::response::event_decoder::EventDecoder;
use crate::response::event_decoder::{DecodeError, DecodeResult};
use crate::response::tool_calls::Call;
use crate::response::validator::stop_reasons::check_stop_reason;
use crate::signature::ReasoningSignature;
use json::{Kind, Str, Value, Writer};

/// The block that is being streamed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Open {
    #[default]
    Plain,
    Thinking,
    /// A server-side tool call, which must not be released without its result.
    ServerCall,
    Native,
}

#[derive(Debug, Default)]
pub struct Decoder {
    open: Open,
    signature: Vec<u8>,
}

impl EventDecoder for Decoder {
    fn decode_event<'a>(&mut self, json: Value<'a>, event_buffer: &mut EventBuffer) -> DecodeResult<'a> {
        let [kind, index, delta] = json.pick(["type", "index", "delta"]);
        let index = index.as_u64().unwrap_or(0);
        match &*kind.str().to_bytes() {
            b"content_block_delta" => self.read_delta(delta, index, event_buffer),
            b"content_block_start" => self.start_block(json.get("content_block"), index, event_buffer),
            b"content_block_stop" => self.stop_block(index, event_buffer),
            b"message_start" => read_metadata(json.get("message"), event_buffer),
            b"message_delta" => {
                read_usage(json.get("usage"), event_buffer);
                event_buffer.stop = parse_stop_reason(delta.get("stop_reason"), event_buffer)?.or(event_buffer.stop);
            }
            b"message_stop" => event_buffer.frame.ends_reply = true,
            _ if json.get("content").kind() == Kind::Array => return self.read_document(json, event_buffer),
            _ => return Err(DecodeError::Unknown),
        }
        Ok(())
    }
}

impl Decoder {
    fn read_document<'a>(&mut self, message: Value<'a>, event_buffer: &mut EventBuffer) -> DecodeResult<'a> {
        read_metadata(message, event_buffer);
        let [content, reason] = message.pick(["content", "stop_reason"]);
        event_buffer.stop = parse_stop_reason(reason, event_buffer)?;
        for (index, block) in (0..).zip(content.items()) {
            self.start_block(block, index, event_buffer);
            match std::mem::take(&mut self.open) {
                Open::Plain => {}
                Open::Thinking => {
                    event_buffer.retag_field(block, "signature", self.current_signature());
                    event_buffer.push_signature(self.current_signature());
                }
                Open::ServerCall | Open::Native => event_buffer.push_native(block),
            }
            event_buffer.end_block(Value::MISSING);
        }
        Ok(())
    }

    fn start_block(&mut self, block: Value<'_>, index: u64, event_buffer: &mut EventBuffer) {
        event_buffer.begin_block(index, Str::default());
        self.open = Open::Plain;
        match &*block.get("type").str().to_bytes() {
            b"text" => event_buffer.push_text_delta(TextKind::Text, block.get("text")),
            b"thinking" => {
                self.open = Open::Thinking;
                event_buffer.mark_reasoning();
                self.signature = block.get("signature").str().escaped().to_vec();
                event_buffer.push_text_delta(TextKind::Reasoning, block.get("thinking"));
            }
            b"redacted_thinking" => {
                event_buffer.mark_reasoning();
                let signed_reasoning = ReasoningSignature {
                    signature: block.get("data").str(),
                    redacted: true,
                    ..ReasoningSignature::default()
                };
                event_buffer.retag_field(block, "data", signed_reasoning);
                event_buffer.push_signature(signed_reasoning);
            }
            b"tool_use" => {
                let [id, name, input] = block.pick(["id", "name", "input"]);
                event_buffer.make_id_portable(id);
                event_buffer.push_call(Call::new(index, id, name).with_arguments(input));
            }
            _ if event_buffer.needs_tags() && is_foreign_server_tool(block) => {
                (event_buffer.must_be_rewritten, event_buffer.has_native_content) = (true, true);
                event_buffer.frame.progresses = true;
                event_buffer.add_note("left out a server tool's blocks, which Anthropic would reject in later turns");
            }
            kind if kind.ends_with(b"_tool_use") => self.open = Open::ServerCall,
            _ => self.open = Open::Native,
        }
    }

    fn read_delta(&mut self, delta: Value<'_>, index: u64, event_buffer: &mut EventBuffer) {
        let [kind, text, thinking, json, signature] =
            delta.pick(["type", "text", "thinking", "partial_json", "signature"]);
        match &*kind.str().to_bytes() {
            b"text_delta" => event_buffer.push_text_delta(TextKind::Text, text),
            b"thinking_delta" => {
                event_buffer.mark_reasoning();
                event_buffer.push_text_delta(TextKind::Reasoning, thinking);
            }
            b"input_json_delta" => {
                event_buffer.push_delta(event_buffer.find_call(index).map_or(Sink::Nowhere, Sink::Arguments), json)
            }
            b"signature_delta" => {
                event_buffer.mark_reasoning();
                self.signature.extend_from_slice(signature.str().escaped());
                event_buffer.size += signature.span().len();
                // `stop_block` writes the complete, tagged signature.
                event_buffer.frame.is_dropped = event_buffer.needs_tags();
            }
            _ => event_buffer.frame.progresses = true,
        }
    }

    fn stop_block(&mut self, index: u64, event_buffer: &mut EventBuffer) {
        let block = std::mem::take(&mut self.open);
        if block == Open::Thinking {
            if event_buffer.needs_tags() {
                let mut writer = Writer::default();
                write_signature_delta(
                    &mut writer,
                    index,
                    Str::from_escaped(&event_buffer.tag_signature(self.current_signature())),
                );
                event_buffer.frame.inserted_before = writer.into_vec();
            }
            event_buffer.push_signature(self.current_signature());
        } else if block == Open::Native {
            event_buffer.push_native(Value::MISSING);
        }
        event_buffer.end_block(Value::MISSING);
        if block == Open::ServerCall {
            (event_buffer.frame.progresses, event_buffer.frame.ends_block) = (true, false);
        }
    }

    fn current_signature(&self) -> ReasoningSignature<'_> {
        ReasoningSignature { signature: Str::from_escaped(&self.signature), ..ReasoningSignature::default() }
    }
}

/// Whether `block` is the call or result of a server tool that Anthropic did not run. Anthropic validates the id, name
/// and encrypted content of such blocks, so a new id would not make them acceptable.
fn is_foreign_server_tool(block: Value<'_>) -> bool {
    let [kind, id, call_id] = block.pick(["type", "id", "tool_use_id"]);
    let id = if kind.text().ends_with("_tool_use") { id } else { call_id };
    id.exists() && !["srvtoolu_", "mcptoolu_"].iter().any(|prefix| id.text().starts_with(prefix))
}

fn read_metadata(message: Value<'_>, event_buffer: &mut EventBuffer) {
    let [id, model, usage] = message.pick(["id", "model", "usage"]);
    event_buffer.record_metadata(id, model, Value::MISSING);
    read_usage(usage, event_buffer);
}

fn parse_stop_reason<'a>(reason: Value<'a>, event_buffer: &mut EventBuffer) -> Result<Option<Stop>, DecodeError<'a>> {
    Ok(Some(match &*reason.str().to_bytes() {
        b"" => return Ok(None),
        b"end_turn" => Stop::Finished,
        b"tool_use" => Stop::Calls,
        b"stop_sequence" => Stop::Sequence,
        b"pause_turn" | b"server_timeout" | b"compaction" => Stop::Pause,
        b"max_tokens" => Stop::Length,
        b"model_context_window_exceeded" => {
            event_buffer.is_window_exhausted = true;
            Stop::Length
        }
        b"refusal" | b"sensitive" => Stop::Filter,
        _ => check_stop_reason(reason).map(|()| Stop::Finished)?,
    }))
}

/// The counts are cumulative, and a later event may report zero for a count that it omits.
fn read_usage(usage: Value<'_>, event_buffer: &mut EventBuffer) {
    let [counts @ .., details, iterations] = pick_usage(usage);
    for (counter, count) in
        [Counter::Input, Counter::CacheRead, Counter::CacheWrite, Counter::Output].into_iter().zip(counts)
    {
        if count.raw() != b"0" {
            event_buffer.record_count(counter, count);
        }
    }
    event_buffer.record_count(Counter::Reasoning, details.get("thinking_tokens"));
    read_pricing(usage, event_buffer);
    if !iterations.is_empty() {
        let compactions = iterations.items().filter(|iteration| iteration.get("type").is("compaction"));
        event_buffer.counts.compactions = compactions.map(pick_usage).fold([0; 4], |sums, counts| {
            std::array::from_fn(|index| sums[index].saturating_add(counts[index].as_u64().unwrap_or(0)))
        });
    }
}

/// Reads the fields that select a rate.
fn read_pricing(usage: Value<'_>, event_buffer: &mut EventBuffer) {
    let [by_lifetime, tier, speed, region] = usage.pick(["cache_creation", "service_tier", "speed", "inference_geo"]);
    let long_writes = by_lifetime.get("ephemeral_1h_input_tokens");
    if long_writes.raw() != b"0" {
        event_buffer.record_count(Counter::LongCacheWrite, long_writes);
    }
    let counts = &mut event_buffer.counts;
    counts.is_regional |= region.is("us");
    if tier.is("priority") {
        // Anthropic's `priority` is reserved capacity. Its equivalent of OpenAI's is `speed: "fast"`.
        counts.service_tier = Some(ServiceTier::Other);
    } else if speed.is("fast") || counts.service_tier.is_none() {
        counts.record_service_tier(speed.or(tier));
    }
}

fn pick_usage(usage: Value<'_>) -> [Value<'_>; 6] {
    usage.pick([
        "input_tokens",
        "cache_read_input_tokens",
        "cache_creation_input_tokens",
        "output_tokens",
        "output_tokens_details",
        "iterations",
    ])
}
