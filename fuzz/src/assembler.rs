//! Whatever tool-call deltas a fallback sends, each delivered call has a name, a unique id and an object of arguments.

use std::collections::HashSet;
use std::sync::Arc;

use json::{Index, Kind};
use protocol::{ClientProtocol, Envelope, Request, ResponsePlan};
use serde_json::json;

use crate::knobs::{Knobs, target};
use crate::reply::decode_response;

const NAMES: [&str; 7] = ["", "book_room", "get_weather", "book_", "room", "book_room<|end|>", "functions.book_room:0"];

/// Each line is one delta: a byte each for its index, id and name, then its fragment of the arguments.
pub fn check(input: &[u8]) {
    let (mut knobs, lines) = Knobs::split(input);
    let mut stream = String::new();
    for line in lines.split(|&byte| byte == b'\n').filter(|line| line.len() >= 3) {
        let (mut fields, _) = Knobs::split(&line[..3]);
        let (index, id) = (fields.pick(&[Some(0), Some(1), Some(2), None]), fields.pick(&["", "a", "b", "c"]));
        let function = json!({"name": fields.pick(&NAMES), "arguments": String::from_utf8_lossy(&line[3..])});
        let delta = json!({"tool_calls": [{"index": index, "id": id, "function": function}]});
        stream += &format!("data: {}\n\n", json!({"choices": [{"delta": delta}]}));
    }
    let finish_reason = knobs.pick(&[Some("tool_calls"), Some("length"), None]);
    stream += &format!("data: {}\n\ndata: [DONE]\n\n", json!({"choices": [{"finish_reason": finish_reason}]}));

    let tools = ["book_room", "get_weather"].map(|name| json!({"name": name, "input_schema": {"required": ["city"]}}));
    let body = json!({"model": "main", "messages": [{"role": "user", "content": "Hi"}], "tools": tools});
    let request = Arc::new(Request::scan(Envelope::new(ClientProtocol::Messages), body.to_string().into()).unwrap());
    let plan = ResponsePlan::new(ClientProtocol::Chat, Some(target(ClientProtocol::Chat, "acme", "one").issuer()));
    let Ok(output) = decode_response(&request, plan, stream.as_bytes()) else { return };
    let (mut index, mut ids) = (Index::default(), HashSet::new());
    // The arguments may be within the depth limit alone, and past it inside the response.
    let Ok(response) = index.parse(&output) else {
        return assert!(output.iter().filter(|byte| b"[{".contains(byte)).count() > json::MAX_DEPTH);
    };
    for call in response.get("content").items() {
        let [id, name, arguments] = call.pick(["id", "name", "input"]);
        assert!(!id.is_empty() && ids.insert(id.raw()));
        assert!(!name.is_empty() && !name.text().contains("<|"));
        assert_eq!(arguments.kind(), Kind::Object);
    }
}
