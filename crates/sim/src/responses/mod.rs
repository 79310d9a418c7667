//! OpenAI Responses.

mod read;

use serde_json::{Value, json};

use crate::Call;
use crate::asked::Asked;
use crate::chat::{CREATED, Chat};
use crate::dialect::{Dialect, Fault, Frame, Mark};
use crate::said::{Said, ToolCall, words};

/// Ends the id of an item that may only come back together with the reasoning that led to it.
const REASONED: &str = "reasoned";

pub struct Responses;

impl Dialect for Responses {
    fn read<'a>(&self, call: &Call, body: &'a Value) -> Result<Asked<'a>, Fault> {
        read::request(call, body)
    }

    fn whole(&self, call: &Call, said: &Said) -> Value {
        let mut response = response(call, if said.capped { "incomplete" } else { "completed" });
        response["output"] = output(call, said).into_iter().map(|item| item.whole).collect();
        if said.capped {
            response["incomplete_details"] = json!({"reason": "max_output_tokens"});
        }
        response["usage"] = json!({
            "input_tokens": call.input_tokens(),
            "input_tokens_details": {"cached_tokens": 0},
            "output_tokens": said.output_tokens(),
            "output_tokens_details": {"reasoning_tokens": said.reasoning_tokens()},
            "total_tokens": call.input_tokens() + said.output_tokens(),
        });
        response
    }

    fn stream(&self, call: &Call, said: &Said) -> Vec<Frame> {
        let opened = json!({"response": response(call, "in_progress")});
        let mut events =
            vec![event(Mark::Preamble, "created", opened.clone()), event(Mark::Preamble, "in_progress", opened)];
        for (index, item) in output(call, said).into_iter().enumerate() {
            events.push(event(
                Mark::Structure,
                "output_item.added",
                json!({"output_index": index, "item": item.opening}),
            ));
            for (mark, mut inner) in item.events {
                inner["item_id"] = item.whole["id"].clone();
                inner["output_index"] = json!(index);
                events.push((mark, inner));
            }
            events.push(event(Mark::Structure, "output_item.done", json!({"output_index": index, "item": item.whole})));
        }
        let last = if said.capped { "incomplete" } else { "completed" };
        events.push(event(Mark::End, last, json!({"response": self.whole(call, said)})));
        events.into_iter().enumerate().map(|(number, event)| numbered(number, event)).collect()
    }

    fn error(&self, fault: &Fault) -> Value {
        Chat.error(fault)
    }

    fn overload_event(&self, call: &Call, frames_sent: usize) -> String {
        let mut response = response(call, "failed");
        response["error"] = json!({"code": "server_is_overloaded", "message": Fault::Overloaded.message()});
        numbered(frames_sent, event(Mark::End, "failed", json!({"response": response}))).text
    }
}

type Event = (Mark, Value);

fn event(mark: Mark, kind: &str, fields: Value) -> Event {
    let mut event = json!({"type": format!("response.{kind}")});
    for (name, value) in fields.as_object().into_iter().flatten() {
        event[name] = value.clone();
    }
    (mark, event)
}

fn numbered(number: usize, (mark, mut event): Event) -> Frame {
    event["sequence_number"] = json!(number);
    Frame::named(mark, &event)
}

/// The start of every id that this account issues for one kind of thing.
fn id_prefix(call: &Call, kind: &str) -> String {
    format!("{kind}_{}", call.sign(kind).replace(['+', '/'], ""))
}

fn response(call: &Call, status: &str) -> Value {
    json!({
        "id": format!("{}{}", id_prefix(call, "resp"), call.serial),
        "object": "response",
        "created_at": CREATED,
        "status": status,
        "error": null,
        "incomplete_details": null,
        "model": call.model,
        "output": [],
        "parallel_tool_calls": true,
        "tool_choice": "auto",
        "tools": [],
        "usage": null,
    })
}

struct Item {
    opening: Value,
    events: Vec<Event>,
    whole: Value,
}

fn output(call: &Call, said: &Said) -> Vec<Item> {
    let suffix = if said.reasoning.is_empty() { "" } else { REASONED };
    let id = |kind, index: usize| format!("{}{}n{index}{suffix}", id_prefix(call, kind), call.serial);
    let mut items = Vec::new();
    if !said.reasoning.is_empty() {
        items.push(reasoning(call, &id("rs", 0), &said.reasoning));
    }
    if !said.text.is_empty() {
        items.push(message(&id("msg", 0), &said.text));
    }
    for (index, tool) in said.calls.iter().enumerate() {
        let call_id = format!("call_sim{}_{index}", call.serial);
        items.push(tool_call(&id(if tool.free_form { "ctc" } else { "fc" }, index), &call_id, tool));
    }
    items
}

fn reasoning(call: &Call, id: &str, text: &str) -> Item {
    let part = |text| json!({"type": "summary_text", "text": text});
    let about = |mark, kind, field: &str, value| event(mark, kind, json!({"summary_index": 0, field: value}));
    let mut events = vec![about(Mark::Structure, "reasoning_summary_part.added", "part", part(""))];
    events.extend(words(text).map(|word| about(Mark::Thought, "reasoning_summary_text.delta", "delta", json!(word))));
    events.push(about(Mark::Structure, "reasoning_summary_text.done", "text", json!(text)));
    events.push(about(Mark::Structure, "reasoning_summary_part.done", "part", part(text)));
    Item {
        opening: json!({"id": id, "type": "reasoning", "summary": []}),
        events,
        whole: json!({"id": id, "type": "reasoning", "summary": [part(text)], "encrypted_content": call.sign("")}),
    }
}

fn message(id: &str, text: &str) -> Item {
    let part = |text| json!({"type": "output_text", "text": text, "annotations": []});
    let item = |status, content: &[Value]| json!({"id": id, "type": "message", "status": status, "role": "assistant", "content": content});
    let about_part = |kind, text| event(Mark::Structure, kind, json!({"content_index": 0, "part": part(text)}));
    let about_text =
        |mark, kind, field: &str, text| event(mark, kind, json!({"content_index": 0, field: text, "logprobs": []}));
    let mut events = vec![about_part("content_part.added", "")];
    events.extend(words(text).map(|word| about_text(Mark::Word, "output_text.delta", "delta", word)));
    events.push(about_text(Mark::Structure, "output_text.done", "text", text));
    events.push(about_part("content_part.done", text));
    Item { opening: item("in_progress", &[]), events, whole: item("completed", &[part(text)]) }
}

fn tool_call(id: &str, call_id: &str, tool: &ToolCall) -> Item {
    let (kind, field) = if tool.free_form { ("custom_tool_call", "input") } else { ("function_call", "arguments") };
    let item = |status, input: String| {
        let mut item =
            json!({"id": id, "type": kind, "status": status, "call_id": call_id, "name": tool.name, field: input});
        if let Some(namespace) = &tool.namespace {
            item["namespace"] = json!(namespace);
        }
        item
    };
    let delta = |half| event(Mark::Arguments, &format!("{kind}_{field}.delta"), json!({"delta": half}));
    let mut events = Vec::from(tool.input_in_halves().map(delta));
    events.push(event(
        Mark::Structure,
        &format!("{kind}_{field}.done"),
        json!({"name": tool.name, field: tool.input()}),
    ));
    Item { opening: item("in_progress", String::new()), events, whole: item("completed", tool.input()) }
}
