//! Strict callers: each panics at any event that is out of place in its API.

use protocol::ClientProtocol;
use serde_json::{Value, json};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Heard {
    pub text: String,
    pub reasoning: String,
    /// Name and arguments.
    pub calls: Vec<(String, Value)>,
    pub call_ids: Vec<String>,
    pub signatures: Vec<String>,
    /// In the caller's own words. `None` if the answer did not end properly.
    pub stop: Option<String>,
    pub error: Option<String>,
    pub id: String,
    pub model: String,
    /// All input, cached input and all output.
    pub usage: [u64; 3],
}

fn string(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn append(target: &mut Value, piece: &Value) {
    *target = (string(target) + piece.as_str().expect("a delta is a string")).into();
}

fn counts(counts: [&Value; 3]) -> [u64; 3] {
    counts.map(|count| count.as_u64().unwrap_or(0))
}

/// The data of each event, with `[DONE]` as a string.
pub fn events(stream: &[u8]) -> Vec<Value> {
    let stream = str::from_utf8(stream).unwrap().replace("\r\n", "\n");
    assert!(stream.is_empty() || stream.ends_with("\n\n"), "half an event: {stream}");
    let event = |frame: &str| {
        let field = |name| frame.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
        assert!(
            frame.lines().all(|line| ["data:", "event:", ":"].iter().any(|name| line.starts_with(name))),
            "{frame}"
        );
        let data = field("data:")?;
        let event: Value = if data == "[DONE]" { json!(data) } else { serde_json::from_str(data).expect(frame) };
        assert_eq!(field("event:"), event["type"].as_str());
        Some(event)
    };
    stream.split_terminator("\n\n").filter_map(event).collect()
}

impl Heard {
    pub fn from_stream(api: ClientProtocol, events: &[Value]) -> Self {
        match api {
            ClientProtocol::Chat => Self::chat_stream(events),
            ClientProtocol::Responses => Self::responses_stream(events),
            ClientProtocol::Messages => Self::messages_stream(events),
            ClientProtocol::Gemini => Self::gemini(events),
        }
    }

    pub fn from_body(api: ClientProtocol, body: &Value) -> Self {
        match api {
            ClientProtocol::Chat => Self::chat(body),
            ClientProtocol::Responses => Self::responses(body),
            ClientProtocol::Messages => Self::messages(body),
            ClientProtocol::Gemini => Self::gemini(std::slice::from_ref(body)),
        }
    }

    fn named(body: &Value) -> Self {
        Self { id: string(&body["id"]), model: string(&body["model"]), ..Self::default() }
    }

    fn call(&mut self, id: &Value, name: &Value, arguments: &Value) {
        let parsed = arguments.as_str().map(|text| serde_json::from_str(text).expect("a tool call is whole"));
        self.calls.push((string(name), parsed.unwrap_or(arguments.clone())));
        self.call_ids.push(string(id));
    }

    fn sign(&mut self, signature: &Value) {
        self.signatures.extend(signature.as_str().map(String::from));
    }

    fn chat(body: &Value) -> Self {
        let (choice, usage, mut heard) = (&body["choices"][0], &body["usage"], Self::named(body));
        (heard.text, heard.reasoning) =
            (string(&choice["message"]["content"]), string(&choice["message"]["reasoning_content"]));
        for call in list(&choice["message"]["tool_calls"]) {
            heard.call(&call["id"], &call["function"]["name"], &call["function"]["arguments"]);
            heard.sign(&call["extra_content"]["google"]["thought_signature"]);
        }
        heard.stop = choice["finish_reason"].as_str().map(String::from);
        heard.usage = counts([
            &usage["prompt_tokens"],
            &usage["prompt_tokens_details"]["cached_tokens"],
            &usage["completion_tokens"],
        ]);
        heard
    }

    fn chat_stream(events: &[Value]) -> Self {
        let (mut body, mut message, mut finish) = (json!({}), json!({"tool_calls": []}), Value::Null);
        let (last, chunks) = match events.split_last() {
            Some((last, chunks)) if last.is_string() || last.get("error").is_some() => (last, chunks),
            _ => (&Value::Null, events),
        };
        for chunk in chunks {
            assert_eq!((&chunk["id"], &chunk["object"]), (&chunks[0]["id"], &json!("chat.completion.chunk")));
            body = chunk.clone();
            let Some(choice) = chunk["choices"].get(0) else { continue };
            assert!(finish.is_null(), "a chunk after the finish reason");
            finish = choice["finish_reason"].clone();
            for key in
                ["role", "content", "reasoning_content"].into_iter().filter(|key| !choice["delta"][key].is_null())
            {
                append(&mut message[key], &choice["delta"][key]);
            }
            for call in list(&choice["delta"]["tool_calls"]) {
                let calls = message["tool_calls"].as_array_mut().unwrap();
                if call["index"] == calls.len() {
                    calls.push(call.clone());
                } else {
                    assert!(call["id"].is_null(), "two calls share an index");
                    append(
                        &mut calls[call["index"].as_u64().unwrap() as usize]["function"]["arguments"],
                        &call["function"]["arguments"],
                    );
                }
            }
        }
        assert_eq!(last.is_string(), !finish.is_null(), "the finish reason and the end marker go together");
        assert!(message["role"] == "assistant" || message["role"].is_null() && finish.is_null());
        body["choices"] = json!([{"message": message, "finish_reason": finish}]);
        Self { error: last["error"]["message"].as_str().map(String::from), ..Self::chat(&body) }
    }

    fn messages(body: &Value) -> Self {
        let (usage, mut heard) = (&body["usage"], Self::named(body));
        for block in list(&body["content"]) {
            heard.text += &string(&block["text"]);
            heard.reasoning += &string(&block["thinking"]);
            heard.sign(block.get("signature").unwrap_or(&block["data"]));
            if block["type"] == "tool_use" {
                heard.call(&block["id"], &block["name"], block.get("partial_json").unwrap_or(&block["input"]));
            }
        }
        heard.stop = body["stop_reason"].as_str().map(String::from);
        heard.usage = counts([&usage["input_tokens"], &usage["cache_read_input_tokens"], &usage["output_tokens"]]);
        heard.usage[0] += heard.usage[1];
        heard
    }

    fn messages_stream(events: &[Value]) -> Self {
        let (mut message, mut open, mut error, mut is_over) = (Value::Null, None::<Value>, None, false);
        for event in events {
            assert!(!is_over, "an event after the end");
            assert!(
                event["index"].is_null() || event["index"] == list(&message["content"]).len(),
                "{event} is out of order"
            );
            match event["type"].as_str().unwrap() {
                "ping" => {}
                "message_start" => assert!(std::mem::replace(&mut message, event["message"].clone()).is_null()),
                "content_block_start" => {
                    assert!(message.is_object() && open.replace(event["content_block"].clone()).is_none())
                }
                "content_block_delta" => {
                    let (block, delta) = (open.as_mut().unwrap(), &event["delta"]);
                    let (key, kind) = match delta["type"].as_str().unwrap() {
                        "text_delta" => ("text", "text"),
                        "thinking_delta" => ("thinking", "thinking"),
                        "signature_delta" => ("signature", "thinking"),
                        _ => ("partial_json", "tool_use"),
                    };
                    assert_eq!(block["type"], kind);
                    append(&mut block[key], &delta[key]);
                }
                "content_block_stop" => {
                    let block = open.take().unwrap();
                    assert_ne!(block["signature"], "", "a thinking block has no signature");
                    message["content"].as_array_mut().unwrap().push(block);
                }
                "message_delta" => {
                    assert!(open.is_none() && message["stop_reason"].is_null());
                    message["stop_reason"] = event["delta"]["stop_reason"].clone();
                    message["usage"].as_object_mut().unwrap().extend(event["usage"].as_object().unwrap().clone());
                }
                "message_stop" => is_over = true,
                "error" => (error, is_over) = (Some(string(&event["error"]["message"])), true),
                other => panic!("{other} is no Messages event"),
            }
        }
        assert_eq!(message["stop_reason"].is_string(), is_over && error.is_none());
        if let Some(block) = open {
            message["content"].as_array_mut().unwrap().push(block);
        }
        Self { error, ..Self::messages(&message) }
    }

    fn responses(body: &Value) -> Self {
        let (usage, mut heard) = (&body["usage"], Self::named(body));
        for item in list(&body["output"]) {
            heard.text.extend(list(&item["content"]).iter().map(|part| string(&part["text"])));
            heard.reasoning.extend(list(&item["summary"]).iter().map(|part| string(&part["text"])));
            heard.sign(&item["encrypted_content"]);
            if item["type"] == "function_call" {
                heard.call(&item["call_id"], &item["name"], &item["arguments"]);
            }
        }
        let status = body["status"].as_str().filter(|status| ["completed", "incomplete"].contains(status));
        heard.stop = status.map(|status| body["incomplete_details"]["reason"].as_str().unwrap_or(status).into());
        heard.error = body["error"]["message"].as_str().map(String::from);
        heard.usage =
            counts([&usage["input_tokens"], &usage["input_tokens_details"]["cached_tokens"], &usage["output_tokens"]]);
        heard
    }

    fn responses_stream(events: &[Value]) -> Self {
        let (mut response, mut items, mut open) = (json!({}), Vec::<Value>::new(), None::<Value>);
        for (position, event) in events.iter().enumerate() {
            let kind = event["type"].as_str().unwrap().trim_start_matches("response.");
            assert_eq!((&event["sequence_number"], kind == "created"), (&json!(position), position == 0), "{event}");
            assert!(position == 0 || response["status"] == "in_progress", "an event after the end");
            assert!(event["output_index"].is_null() || event["output_index"] == items.len(), "{event} is out of order");
            if let Some(latest) = event.get("response") {
                assert_eq!(latest["id"], events[0]["response"]["id"]);
                if ["completed", "incomplete"].contains(&kind) {
                    assert_eq!((list(&latest["output"]), &open), (&items[..], &None));
                }
                response = latest.clone();
            } else if kind == "output_item.added" {
                assert!(items.iter().all(|item| item["id"] != event["item"]["id"]), "two items share an id");
                assert!(open.replace(event["item"].clone()).is_none());
            } else if kind == "output_item.done" {
                let built = open.take().unwrap();
                let texts = |item: &Value| {
                    ["content", "summary"]
                        .map(|key| Vec::from_iter(list(&item[key]).iter().map(|part| string(&part["text"]))))
                };
                let gist = |item: &Value| (item["id"].clone(), texts(item), item["arguments"].clone());
                assert_eq!(gist(&built), gist(&event["item"]));
                items.push(event["item"].clone());
            } else if kind != "error" {
                let item = open.as_mut().unwrap();
                assert_eq!(event["item_id"], item["id"]);
                let key = if kind.contains("summary") { "summary" } else { "content" };
                let index = event[format!("{key}_index")].as_u64().map(|index| index as usize);
                match (kind.rsplit('.').next().unwrap(), index) {
                    ("added", _) => item[key].as_array_mut().unwrap().push(event["part"].clone()),
                    ("delta", Some(index)) => append(&mut item[key][index]["text"], &event["delta"]),
                    ("delta", None) => append(&mut item["arguments"], &event["delta"]),
                    (_, Some(index)) => {
                        assert_eq!(&item[key][index]["text"], event.get("text").unwrap_or(&event["part"]["text"]))
                    }
                    (_, None) => assert_eq!(item["arguments"], event["arguments"]),
                }
            }
        }
        response["output"] = items.into_iter().chain(open).collect();
        Self::responses(&response)
    }

    fn gemini(chunks: &[Value]) -> Self {
        let mut heard = Self::default();
        for chunk in chunks {
            assert!(heard.stop.is_none() && heard.error.is_none(), "a chunk after the end");
            let (candidate, usage) = (&chunk["candidates"][0], &chunk["usageMetadata"]);
            for part in list(&candidate["content"]["parts"]) {
                *(if part["thought"] == true { &mut heard.reasoning } else { &mut heard.text }) +=
                    &string(&part["text"]);
                heard.sign(&part["thoughtSignature"]);
                if let Some(call) = part.get("functionCall") {
                    assert!(call["args"].is_object());
                    heard.call(&call["id"], &call["name"], &call["args"]);
                }
            }
            (heard.id, heard.model) = (string(&chunk["responseId"]), string(&chunk["modelVersion"]));
            heard.stop = candidate["finishReason"].as_str().map(String::from);
            heard.error = chunk["error"]["message"].as_str().map(String::from);
            heard.usage =
                counts([&usage["promptTokenCount"], &usage["cachedContentTokenCount"], &usage["candidatesTokenCount"]]);
        }
        heard
    }
}
