//! One answer, as a provider of each API would send it.

use protocol::ClientProtocol;
use serde_json::{Value, json};

pub const TEXT: &str = "The night train leaves Zürich at 21:40,\n\"overloaded\" \\ or not. 一路平安 🚆";
pub const THOUGHT: &str = "Trains or \"planes\"?";
pub const SIGNATURE: &str = "c2lnbmVk";

pub fn arguments() -> Value {
    json!({"city": "Ljubljana", "note": "a \"quiet\"\nroom"})
}

/// Encodes `events` as server-sent events without names.
pub fn encode_stream(events: impl IntoIterator<Item = Value>) -> String {
    events.into_iter().map(|event| format!("data: {event}\n\n")).collect()
}

pub fn build_chat_chunk(delta: Value, finish_reason: Option<&str>) -> Value {
    json!({"id": "id_1", "object": "chat.completion.chunk", "created": 7, "model": "first", "choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]})
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum End {
    Natural,
    Length,
    Filter,
}

#[derive(Clone, Debug)]
pub struct Script {
    pub model: &'static str,
    pub thought: Option<&'static str>,
    pub text: String,
    /// Id, name and arguments.
    pub calls: Vec<(String, String, String)>,
    pub end: End,
    /// Characters in each delta.
    pub pace: usize,
}

impl Script {
    pub fn says(text: &str) -> Self {
        Self { model: "first", thought: None, text: text.into(), calls: Vec::new(), end: End::Natural, pace: 12 }
    }

    /// Reasoning, text and two tool calls.
    pub fn agent() -> Self {
        Self::says(TEXT).thinking().calling("call_1", "book", &arguments().to_string()).calling("call_2", "pay", "{}")
    }

    pub fn thinking(self) -> Self {
        Self { thought: Some(THOUGHT), ..self }
    }

    pub fn calling(mut self, id: &str, name: &str, arguments: &str) -> Self {
        self.calls.push((id.into(), name.into(), arguments.into()));
        self
    }

    pub fn by(self, model: &'static str) -> Self {
        Self { model, ..self }
    }

    pub fn ending(self, end: End) -> Self {
        Self { end, ..self }
    }

    pub fn stream(&self, api: ClientProtocol) -> String {
        self.frames(api).concat()
    }

    /// The frames up to and with the one that holds `words`.
    pub fn stream_until(&self, api: ClientProtocol, words: &str) -> String {
        let frames = self.frames(api);
        frames[..=frames.iter().position(|frame| frame.contains(words)).expect("the words are in one frame")].concat()
    }

    pub fn frames(&self, api: ClientProtocol) -> Vec<String> {
        let typed = |event: &Value| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap());
        match api {
            ClientProtocol::Chat => self
                .chat()
                .iter()
                .map(|event| format!("data: {event}\n\n"))
                .chain(["data: [DONE]\n\n".into()])
                .collect(),
            ClientProtocol::Responses => self.responses().iter().map(typed).collect(),
            ClientProtocol::Messages => self.messages().iter().map(typed).collect(),
            ClientProtocol::Gemini => self.gemini().iter().map(|event| format!("data: {event}\r\n\r\n")).collect(),
        }
    }

    pub fn whole(&self, api: ClientProtocol) -> String {
        let body = match api {
            ClientProtocol::Chat => {
                let calls = self.calls.iter().map(|(id, name, arguments)| {
                    json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}})
                });
                let message = json!({"role": "assistant", "content": self.text, "reasoning_content": self.thought, "tool_calls": Vec::from_iter(calls)});
                let choice = json!({"index": 0, "message": message, "finish_reason": self.chat_reason()});
                json!({"id": self.id(), "object": "chat.completion", "created": 7, "model": self.model, "choices": [choice], "usage": chat_usage()})
            }
            ClientProtocol::Responses => self.response(true),
            ClientProtocol::Messages => self.message(self.blocks(), self.messages_reason().into(), 30),
            ClientProtocol::Gemini => self.gemini_chunk(self.gemini_parts(usize::MAX), 30, true),
        };
        // Gemini's replies really are laid out over many lines.
        if api == ClientProtocol::Gemini { format!("{body:#}") } else { body.to_string() }
    }

    fn id(&self) -> String {
        format!("id_{}", self.model)
    }

    fn pieces(&self, text: &str) -> Vec<String> {
        pieces(text, self.pace)
    }

    fn reason(&self, [plain, calls, length, filter]: [&'static str; 4]) -> &'static str {
        match self.end {
            End::Natural if self.calls.is_empty() => plain,
            End::Natural => calls,
            End::Length => length,
            End::Filter => filter,
        }
    }

    fn chat_reason(&self) -> &'static str {
        self.reason(["stop", "tool_calls", "length", "content_filter"])
    }

    fn messages_reason(&self) -> &'static str {
        self.reason(["end_turn", "tool_use", "max_tokens", "refusal"])
    }

    fn chat(&self) -> Vec<Value> {
        let mut deltas = vec![json!({"role": "assistant", "content": ""})];
        deltas.extend(self.pieces(self.thought.unwrap_or("")).iter().map(|piece| json!({"reasoning_content": piece})));
        deltas.extend(self.pieces(&self.text).iter().map(|piece| json!({"content": piece})));
        for (index, (id, name, arguments)) in self.calls.iter().enumerate() {
            deltas.push(json!({"tool_calls": [{"index": index, "id": id, "type": "function", "function": {"name": name, "arguments": ""}}]}));
            deltas.extend(
                self.pieces(arguments)
                    .iter()
                    .map(|piece| json!({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})),
            );
        }
        let mut choices: Vec<_> =
            deltas.iter().map(|delta| json!([{"index": 0, "delta": delta, "finish_reason": null}])).collect();
        choices.extend([json!([{"index": 0, "delta": {}, "finish_reason": self.chat_reason()}]), json!([])]);
        let chunk = |(position, choices): (usize, &Value)| {
            let usage = (*choices == json!([])).then(chat_usage);
            json!({"id": self.id(), "object": "chat.completion.chunk", "created": 7, "model": self.model, "choices": choices, "usage": usage, "obfuscation": "x".repeat(position % 5)})
        };
        choices.iter().enumerate().map(chunk).collect()
    }

    fn blocks(&self) -> Vec<Value> {
        let thinking = self.thought.map(|text| json!({"type": "thinking", "thinking": text, "signature": SIGNATURE}));
        let text = (!self.text.is_empty()).then(|| json!({"type": "text", "text": self.text}));
        let calls = self
            .calls
            .iter()
            .map(|(id, name, input)| json!({"type": "tool_use", "id": id, "name": name, "input": parsed(input)}));
        thinking.into_iter().chain(text).chain(calls).collect()
    }

    fn message(&self, content: Vec<Value>, reason: Value, output: u64) -> Value {
        let usage = json!({"input_tokens": 60, "cache_read_input_tokens": 40, "output_tokens": output});
        json!({"id": self.id(), "type": "message", "role": "assistant", "model": self.model, "content": content, "stop_reason": reason, "usage": usage})
    }

    fn messages(&self) -> Vec<Value> {
        let mut events = vec![
            json!({"type": "message_start", "message": self.message(vec![], Value::Null, 1)}),
            json!({"type": "ping"}),
        ];
        let mut calls = self.calls.iter();
        for (index, mut block) in self.blocks().into_iter().enumerate() {
            let (kind, key, text) = match block["type"].as_str().unwrap() {
                "thinking" => ("thinking_delta", "thinking", self.thought.unwrap()),
                "text" => ("text_delta", "text", &*self.text),
                _ => ("input_json_delta", "partial_json", &*calls.next().unwrap().2),
            };
            let mut deltas: Vec<_> = self.pieces(text).iter().map(|piece| json!({"type": kind, key: piece})).collect();
            match key {
                "partial_json" => block["input"] = json!({}),
                _ => block[key] = json!(""),
            }
            if key == "thinking" {
                block["signature"] = json!("");
                deltas.push(json!({"type": "signature_delta", "signature": SIGNATURE}));
            }
            events.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
            events.extend(
                deltas.iter().map(|delta| json!({"type": "content_block_delta", "index": index, "delta": delta})),
            );
            events.push(json!({"type": "content_block_stop", "index": index}));
        }
        events.push(json!({"type": "message_delta", "delta": {"stop_reason": self.messages_reason()}, "usage": {"output_tokens": 30}}));
        events.push(json!({"type": "message_stop"}));
        events
    }

    fn items(&self) -> Vec<Value> {
        let model = self.model;
        let reasoning = self.thought.map(|text| {
            json!({"id": format!("rs_{model}"), "type": "reasoning", "summary": [{"type": "summary_text", "text": text}], "encrypted_content": SIGNATURE})
        });
        let message = (!self.text.is_empty()).then(|| {
            json!({"id": format!("msg_{model}"), "type": "message", "role": "assistant", "content": [{"type": "output_text", "text": self.text}]})
        });
        let calls = self.calls.iter().map(|(id, name, arguments)| {
            json!({"id": format!("fc_{model}_{name}"), "type": "function_call", "call_id": id, "name": name, "arguments": arguments})
        });
        reasoning.into_iter().chain(message).chain(calls).collect()
    }

    fn response(&self, is_finished: bool) -> Value {
        let mut response = json!({"id": self.id(), "object": "response", "created_at": 7, "model": self.model, "status": "in_progress", "error": null, "output": []});
        if is_finished {
            response["status"] = self.reason(["completed", "completed", "incomplete", "incomplete"]).into();
            if self.end != End::Natural {
                response["incomplete_details"] =
                    json!({"reason": self.reason(["", "", "max_output_tokens", "content_filter"])});
            }
            response["output"] = self.items().into();
            response["usage"] = json!({"input_tokens": 100, "input_tokens_details": {"cached_tokens": 40}, "output_tokens": 30, "total_tokens": 130});
        }
        response
    }

    fn responses(&self) -> Vec<Value> {
        let mut events = Vec::new();
        let mut push = |kind: &str, members: &[&Value]| {
            let mut event = json!({"type": format!("response.{kind}"), "sequence_number": events.len()});
            members
                .iter()
                .for_each(|members| event.as_object_mut().unwrap().extend(members.as_object().unwrap().clone()));
            events.push(event);
        };
        push("created", &[&json!({"response": self.response(false)})]);
        push("in_progress", &[&json!({"response": self.response(false)})]);
        for (index, item) in self.items().iter().enumerate() {
            let (list, part_event, text_event) = match item["type"].as_str().unwrap() {
                "reasoning" => ("summary", "reasoning_summary_part", "reasoning_summary_text"),
                "message" => ("content", "content_part", "output_text"),
                _ => ("arguments", "", "function_call_arguments"),
            };
            let (mut opened, part) = (item.clone(), &item[list][0]);
            opened[list] = if part.is_null() { json!("") } else { json!([]) };
            opened.as_object_mut().unwrap().remove("encrypted_content");
            push("output_item.added", &[&json!({"output_index": index, "item": opened})]);
            let mut place = json!({"item_id": item["id"], "output_index": index});
            if !part.is_null() {
                place[format!("{list}_index")] = json!(0);
                push(&format!("{part_event}.added"), &[&place, &json!({"part": {"type": part["type"], "text": ""}})]);
            }
            let (key, text) = if part.is_null() { (list, &item[list]) } else { ("text", &part["text"]) };
            for (position, piece) in self.pieces(text.as_str().unwrap()).iter().enumerate() {
                push(
                    &format!("{text_event}.delta"),
                    &[&place, &json!({"delta": piece, "obfuscation": "x".repeat(position % 5)})],
                );
            }
            push(&format!("{text_event}.done"), &[&place, &json!({key: text})]);
            if !part.is_null() {
                push(&format!("{part_event}.done"), &[&place, &json!({"part": part})]);
            }
            push("output_item.done", &[&json!({"output_index": index, "item": item})]);
        }
        let response = self.response(true);
        push(response["status"].as_str().unwrap(), &[&json!({"response": response})]);
        events
    }

    fn gemini_parts(&self, pace: usize) -> Vec<Value> {
        let mut parts: Vec<_> = pieces(self.thought.unwrap_or(""), pace)
            .iter()
            .map(|text| json!({"text": text, "thought": true}))
            .collect();
        parts.extend(pieces(&self.text, pace).iter().map(|text| json!({"text": text})));
        for (position, (_, name, arguments)) in self.calls.iter().enumerate() {
            parts.push(json!({"functionCall": {"name": name, "args": parsed(arguments)}}));
            if position == 0 && self.thought.is_some() {
                parts.last_mut().unwrap()["thoughtSignature"] = SIGNATURE.into();
            }
        }
        parts
    }

    fn gemini_chunk(&self, parts: Vec<Value>, output: usize, is_last: bool) -> Value {
        let mut candidate = json!({"content": {"role": "model", "parts": parts}, "index": 0});
        if is_last {
            candidate["finishReason"] = self.reason(["STOP", "STOP", "MAX_TOKENS", "SAFETY"]).into();
        }
        let usage = json!({"promptTokenCount": 100, "cachedContentTokenCount": 40, "candidatesTokenCount": output, "totalTokenCount": 100 + output});
        json!({"candidates": [candidate], "usageMetadata": usage, "modelVersion": self.model, "responseId": self.id()})
    }

    fn gemini(&self) -> Vec<Value> {
        let chunks = self
            .gemini_parts(self.pace)
            .into_iter()
            .enumerate()
            .map(|(count, part)| self.gemini_chunk(vec![part], count, false));
        chunks.chain([self.gemini_chunk(vec![json!({"text": ""})], 30, true)]).collect()
    }
}

fn chat_usage() -> Value {
    json!({"prompt_tokens": 100, "completion_tokens": 30, "total_tokens": 130, "prompt_tokens_details": {"cached_tokens": 40}})
}

fn parsed(arguments: &str) -> Value {
    serde_json::from_str(arguments).unwrap_or(json!({}))
}

fn pieces(text: &str, size: usize) -> Vec<String> {
    Vec::from_iter(text.chars()).chunks(size).map(String::from_iter).collect()
}

/// The event with which each API says, in mid-stream, that it is overloaded.
pub fn overload(api: ClientProtocol) -> &'static str {
    match api {
        ClientProtocol::Chat => "data: {\"error\":{\"message\":\"The model is overloaded.\",\"code\":503}}\n\n",
        ClientProtocol::Responses => {
            "event: error\ndata: {\"type\":\"error\",\"code\":\"server_is_overloaded\",\"message\":\"Overloaded\"}\n\n"
        }
        ClientProtocol::Messages => {
            "event: error\ndata: {\"type\":\"error\",\"error\":{\"type\":\"overloaded_error\",\"message\":\"Overloaded\"}}\n\n"
        }
        ClientProtocol::Gemini => {
            "{\n  \"error\": {\n    \"code\": 503,\n    \"message\": \"The model is overloaded.\"\n  }\n}\n"
        }
    }
}
