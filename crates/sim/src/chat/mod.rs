//! OpenAI Chat Completions.

mod read;

use serde_json::{Value, json};

use crate::Call;
use crate::asked::Asked;
use crate::dialect::{Dialect, Fault, Frame, Mark};
use crate::said::{Said, words};

/// A fixed `created` time keeps replies repeatable.
pub const CREATED: u64 = 1_700_000_000;

pub struct Chat;

impl Dialect for Chat {
    fn read<'a>(&self, call: &Call, body: &'a Value) -> Result<Asked<'a>, Fault> {
        read::request(call, body)
    }

    fn whole(&self, call: &Call, said: &Said) -> Value {
        let mut message = json!({"role": "assistant", "content": said.text});
        if !said.reasoning.is_empty() {
            message["reasoning_content"] = json!(said.reasoning);
        }
        if !said.calls.is_empty() {
            let calls = said.calls.iter().enumerate();
            message["tool_calls"] =
                calls.map(|(index, tool)| tool_call(call, index, &tool.name, &tool.input())).collect();
            if said.text.is_empty() {
                message["content"] = Value::Null;
            }
        }
        let choice = json!({"index": 0, "message": message, "finish_reason": finish_reason(said)});
        with_usage(completion(call, "chat.completion", json!([choice])), call, said)
    }

    fn stream(&self, call: &Call, said: &Said) -> Vec<Frame> {
        let chunk = |choices| completion(call, "chat.completion.chunk", choices);
        let choice =
            |delta, finish: Option<&str>| chunk(json!([{"index": 0, "delta": delta, "finish_reason": finish}]));
        let frame = |mark, delta: Value| Frame::data(mark, &choice(delta, None));
        let mut frames = vec![frame(Mark::Preamble, json!({"role": "assistant", "content": ""}))];
        frames.extend(words(&said.reasoning).map(|word| frame(Mark::Thought, json!({"reasoning_content": word}))));
        frames.extend(words(&said.text).map(|word| frame(Mark::Word, json!({"content": word}))));
        for (index, tool) in said.calls.iter().enumerate() {
            let mut opening = tool_call(call, index, &tool.name, "");
            opening["index"] = json!(index);
            frames.push(frame(Mark::Structure, json!({"tool_calls": [opening]})));
            frames.extend(tool.input_in_halves().map(|half| {
                frame(Mark::Arguments, json!({"tool_calls": [{"index": index, "function": {"arguments": half}}]}))
            }));
        }
        frames.push(Frame::data(Mark::End, &choice(json!({}), Some(finish_reason(said)))));
        // Mistral reports usage unasked.
        if call.json()["stream_options"]["include_usage"] == true || read::is_mistral(&call.model) {
            frames.push(Frame::data(Mark::End, &with_usage(chunk(json!([])), call, said)));
        }
        frames.push(Frame { mark: Mark::End, text: "data: [DONE]\n\n".to_owned() });
        frames
    }

    fn error(&self, fault: &Fault) -> Value {
        let (kind, code) = match fault {
            Fault::Invalid(_) | Fault::NotFound(_) => ("invalid_request_error", None),
            Fault::BadKey(_) => ("invalid_request_error", Some("invalid_api_key")),
            Fault::RateLimited(_) => ("requests", Some("rate_limit_exceeded")),
            Fault::Overloaded => ("service_unavailable_error", Some("server_is_overloaded")),
        };
        json!({"error": {"message": fault.message(), "type": kind, "param": null, "code": code}})
    }

    fn overload_event(&self, _: &Call, _: usize) -> String {
        Frame::data(Mark::End, &self.error(&Fault::Overloaded)).text
    }
}

fn completion(call: &Call, object: &str, choices: Value) -> Value {
    let id = format!("chatcmpl-sim{}", call.serial);
    json!({"id": id, "object": object, "created": CREATED, "model": call.model, "choices": choices})
}

fn tool_call(call: &Call, index: usize, name: &str, arguments: &str) -> Value {
    let id = if call.model.starts_with("kimi") {
        format!("functions.{name}:{}{index}", call.serial)
    } else if read::is_mistral(&call.model) {
        format!("s{:06}{index:02}", call.serial)
    } else {
        format!("call_sim{}_{index}", call.serial)
    };
    json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}})
}

fn finish_reason(said: &Said) -> &'static str {
    match said {
        Said { capped: true, .. } => "length",
        Said { calls, .. } if !calls.is_empty() => "tool_calls",
        _ => "stop",
    }
}

fn with_usage(mut completion: Value, call: &Call, said: &Said) -> Value {
    completion["usage"] = json!({
        "prompt_tokens": call.input_tokens(),
        "completion_tokens": said.output_tokens(),
        "total_tokens": call.input_tokens() + said.output_tokens(),
        "completion_tokens_details": {"reasoning_tokens": said.reasoning_tokens()},
    });
    completion
}
