//! A fallback's accepted answer is not blank, has no stop sequence, and is JSON if the client asked for that.

use std::sync::Arc;

use json::Index;
use protocol::{ClientProtocol, Envelope, Request, ResponsePlan};
use serde_json::{Value, json};

use crate::knobs::{Knobs, target};
use crate::reply::decode_response;

/// After the knobs come one line with the stop sequence or the JSON schema, and the answer's text.
pub fn check(input: &[u8]) {
    let (mut knobs, rest) = Knobs::split(input);
    let rest = String::from_utf8_lossy(rest);
    let (constraint, text) = rest.split_once('\n').unwrap_or(("", &rest));
    let schema = serde_json::from_str::<Value>(constraint).ok().filter(Value::is_object);
    let mut body = json!({"model": "main", "messages": [{"role": "user", "content": "Hi"}]});
    match &schema {
        Some(schema) => body["response_format"] = json!({"type": "json_schema", "json_schema": {"schema": schema}}),
        None => body["stop"] = json!(constraint),
    }
    if knobs.is_on() {
        body["tools"] = json!([{"type": "function", "function": {"name": "book"}}]);
    }
    let Ok(request) = Request::scan(Envelope::new(ClientProtocol::Chat), body.to_string().into()) else { return };

    let characters: Vec<char> = text.chars().collect();
    let deltas = characters.chunks(1 + knobs.number()).map(|chunk| json!({"content": String::from_iter(chunk)}));
    let stream: String = deltas.map(|delta| format!("data: {}\n\n", json!({"choices": [{"delta": delta}]}))).collect();
    let plan = ResponsePlan::new(ClientProtocol::Chat, Some(target(ClientProtocol::Chat, "acme", "one").issuer()));
    let Ok(output) = decode_response(&Arc::new(request), plan, (stream + "data: [DONE]\n\n").as_bytes()) else {
        return;
    };

    let output: Value = serde_json::from_slice(&output).unwrap();
    let answer = output["choices"][0]["message"]["content"].as_str().unwrap();
    if schema.is_some() {
        assert!(text.contains(answer) && Index::default().parse(answer.as_bytes()).is_ok());
    } else if (1..=256).contains(&constraint.len())
        && let Some((expected, _)) = text.split_once(constraint)
    {
        assert_eq!(answer, expected);
    } else {
        assert!(answer == text && !text.trim().is_empty());
    }
}
