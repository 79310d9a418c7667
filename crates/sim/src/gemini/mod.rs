//! Gemini's generateContent.

mod read;

use serde_json::{Value, json};

use crate::Call;
use crate::asked::Asked;
use crate::dialect::{Dialect, Fault, Frame, Mark};
use crate::said::{Said, words};

pub struct Gemini;

/// Without `alt=sse`, a stream is one JSON array.
pub fn wants_events(call: &Call) -> bool {
    call.path.contains("alt=sse")
}

impl Dialect for Gemini {
    fn read<'a>(&self, call: &Call, body: &'a Value) -> Result<Asked<'a>, Fault> {
        read::request(call, body)
    }

    fn whole(&self, call: &Call, said: &Said) -> Value {
        let mut parts = Vec::new();
        if !said.reasoning.is_empty() {
            parts.push(json!({"text": said.reasoning, "thought": true}));
        }
        if !said.text.is_empty() || said.calls.is_empty() {
            parts.push(last_text(call, said, &said.text));
        }
        parts.extend(calls(call, said));
        last_response(call, said, parts)
    }

    fn stream(&self, call: &Call, said: &Said) -> Vec<Frame> {
        let thoughts = words(&said.reasoning).map(|word| (Mark::Thought, json!({"text": word, "thought": true})));
        let text = words(&said.text).map(|word| (Mark::Word, json!({"text": word})));
        let parts = thoughts.chain(text).chain(calls(call, said).map(|part| (Mark::Arguments, part)));
        let last = (Mark::End, last_response(call, said, vec![last_text(call, said, "")]));
        let responses = parts.map(|(mark, part)| (mark, response(call, vec![part]))).chain([last]);
        responses.enumerate().map(|(index, (mark, response))| framed(call, index, mark, &response)).collect()
    }

    fn error(&self, fault: &Fault) -> Value {
        let detail = |kind, field: &str, value: String| json!([{"@type": format!("type.googleapis.com/google.rpc.{kind}"), field: value}]);
        let (status, details) = match fault {
            Fault::Invalid(_) => ("INVALID_ARGUMENT", json!([])),
            Fault::NotFound(_) => ("NOT_FOUND", json!([])),
            Fault::BadKey(_) => ("INVALID_ARGUMENT", detail("ErrorInfo", "reason", "API_KEY_INVALID".to_owned())),
            Fault::RateLimited(wait) => {
                ("RESOURCE_EXHAUSTED", detail("RetryInfo", "retryDelay", format!("{}s", wait.as_secs_f64())))
            }
            Fault::Overloaded => ("UNAVAILABLE", json!([])),
        };
        json!({"error": {"code": self.status(fault), "message": fault.message(), "status": status, "details": details}})
    }

    fn overload_event(&self, call: &Call, frames_sent: usize) -> String {
        let error = self.error(&Fault::Overloaded);
        // Google writes it into an event stream as bare JSON over several lines.
        if wants_events(call) { format!("{error:#}\n") } else { framed(call, frames_sent, Mark::End, &error).text }
    }

    fn keep_alive(&self) -> &'static str {
        "\r\n"
    }

    fn status(&self, fault: &Fault) -> u16 {
        if matches!(fault, Fault::BadKey(_)) { 400 } else { fault.usual_status() }
    }
}

fn framed(call: &Call, index: usize, mark: Mark, response: &Value) -> Frame {
    let text = if wants_events(call) {
        format!("data: {response}\r\n\r\n")
    } else {
        let before = if index == 0 { "[" } else { "\n,\r\n" };
        let after = if mark == Mark::End { "\n]" } else { "" };
        format!("{before}{response:#}{after}")
    };
    Frame { mark, text }
}

/// Only the first call of a batch is signed, and none has an id.
fn calls(call: &Call, said: &Said) -> impl Iterator<Item = Value> {
    said.calls.iter().enumerate().map(|(index, tool)| {
        let mut part = json!({"functionCall": {"name": tool.name, "args": tool.arguments}});
        if index == 0 {
            part["thoughtSignature"] = json!(call.sign(""));
        }
        part
    })
}

/// A reasoned answer without calls is signed on its last text part.
fn last_text(call: &Call, said: &Said, text: &str) -> Value {
    let mut part = json!({"text": text});
    if !said.reasoning.is_empty() && said.calls.is_empty() {
        part["thoughtSignature"] = json!(call.sign(""));
    }
    part
}

fn response(call: &Call, parts: Vec<Value>) -> Value {
    json!({
        "candidates": [{"content": {"parts": parts, "role": "model"}, "index": 0}],
        "usageMetadata": {"promptTokenCount": call.input_tokens(), "totalTokenCount": call.input_tokens()},
        "modelVersion": call.model,
        "responseId": format!("sim{}", call.serial),
    })
}

fn last_response(call: &Call, said: &Said, parts: Vec<Value>) -> Value {
    let mut response = response(call, parts);
    response["candidates"][0]["finishReason"] = json!(if said.capped { "MAX_TOKENS" } else { "STOP" });
    let usage = &mut response["usageMetadata"];
    usage["candidatesTokenCount"] = json!(said.output_tokens() - said.reasoning_tokens());
    usage["thoughtsTokenCount"] = json!(said.reasoning_tokens());
    usage["totalTokenCount"] = json!(call.input_tokens() + said.output_tokens());
    response
}
