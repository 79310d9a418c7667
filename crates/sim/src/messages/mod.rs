//! Anthropic Messages.

mod read;

use serde_json::{Value, json};

use crate::Call;
use crate::asked::Asked;
use crate::dialect::{Dialect, Fault, Frame, Mark};
use crate::said::{Said, words};

pub struct Messages;

impl Dialect for Messages {
    fn read<'a>(&self, call: &Call, body: &'a Value) -> Result<Asked<'a>, Fault> {
        read::request(call, body)
    }

    fn whole(&self, call: &Call, said: &Said) -> Value {
        let content = blocks(call, said).into_iter().map(|block| block.whole).collect();
        message(call, content, Some(stop_reason(said)), said.output_tokens())
    }

    fn stream(&self, call: &Call, said: &Said) -> Vec<Frame> {
        let mut events = vec![
            (Mark::Preamble, json!({"type": "message_start", "message": message(call, Vec::new(), None, 1)})),
            (Mark::Preamble, json!({"type": "ping"})),
        ];
        for (index, block) in blocks(call, said).into_iter().enumerate() {
            let start = json!({"type": "content_block_start", "index": index, "content_block": block.opening});
            events.push((Mark::Structure, start));
            for (mark, delta) in block.deltas {
                events.push((mark, json!({"type": "content_block_delta", "index": index, "delta": delta})));
            }
            events.push((Mark::Structure, json!({"type": "content_block_stop", "index": index})));
        }
        let delta = json!({"stop_reason": stop_reason(said), "stop_sequence": null});
        let usage = json!({"output_tokens": said.output_tokens()});
        events.push((Mark::End, json!({"type": "message_delta", "delta": delta, "usage": usage})));
        events.push((Mark::End, json!({"type": "message_stop"})));
        events.iter().map(|(mark, event)| Frame::named(*mark, event)).collect()
    }

    fn error(&self, fault: &Fault) -> Value {
        let kind = match fault {
            Fault::Invalid(_) => "invalid_request_error",
            Fault::NotFound(_) => "not_found_error",
            Fault::BadKey(_) => "authentication_error",
            Fault::RateLimited(_) => "rate_limit_error",
            Fault::Overloaded => "overloaded_error",
        };
        json!({"type": "error", "error": {"type": kind, "message": fault.message()}})
    }

    fn overload_event(&self, _: &Call, _: usize) -> String {
        Frame::named(Mark::End, &self.error(&Fault::Overloaded)).text
    }

    fn keep_alive(&self) -> &'static str {
        "event: ping\ndata: {\"type\": \"ping\"}\n\n"
    }

    fn status(&self, fault: &Fault) -> u16 {
        if matches!(fault, Fault::Overloaded) { 529 } else { fault.usual_status() }
    }
}

struct Block {
    opening: Value,
    deltas: Vec<(Mark, Value)>,
    whole: Value,
}

fn blocks(call: &Call, said: &Said) -> Vec<Block> {
    let mut blocks = Vec::new();
    if !said.reasoning.is_empty() {
        let signature = call.sign(&said.reasoning);
        let thoughts =
            words(&said.reasoning).map(|word| (Mark::Thought, json!({"type": "thinking_delta", "thinking": word})));
        blocks.push(Block {
            opening: json!({"type": "thinking", "thinking": "", "signature": ""}),
            deltas: thoughts
                .chain([(Mark::Structure, json!({"type": "signature_delta", "signature": signature}))])
                .collect(),
            whole: json!({"type": "thinking", "thinking": said.reasoning, "signature": signature}),
        });
    }
    if !said.text.is_empty() {
        blocks.push(Block {
            opening: json!({"type": "text", "text": ""}),
            deltas: words(&said.text).map(|word| (Mark::Word, json!({"type": "text_delta", "text": word}))).collect(),
            whole: json!({"type": "text", "text": said.text}),
        });
    }
    for (index, tool) in said.calls.iter().enumerate() {
        let id = format!("toolu_sim{}_{index}", call.serial);
        let block = |input: &Value| json!({"type": "tool_use", "id": id, "name": tool.name, "input": input});
        let delta = |half| (Mark::Arguments, json!({"type": "input_json_delta", "partial_json": half}));
        blocks.push(Block {
            opening: block(&json!({})),
            deltas: tool.input_in_halves().map(delta).into(),
            whole: block(&tool.arguments),
        });
    }
    blocks
}

fn message(call: &Call, content: Vec<Value>, stop_reason: Option<&str>, output_tokens: usize) -> Value {
    json!({
        "id": format!("msg_sim{}", call.serial),
        "type": "message",
        "role": "assistant",
        "model": call.model,
        "content": content,
        "stop_reason": stop_reason,
        "stop_sequence": null,
        "usage": {"input_tokens": call.input_tokens(), "output_tokens": output_tokens},
    })
}

fn stop_reason(said: &Said) -> &'static str {
    match (said.capped, said.calls.is_empty()) {
        (true, _) => "max_tokens",
        (_, false) => "tool_use",
        _ => "end_turn",
    }
}
