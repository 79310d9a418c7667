//! Claude Code needs more than pings during a long wait.

use std::time::{Duration, UNIX_EPOCH};

use protocol::ClientProtocol;
use serde_json::Value;

use super::caller::events;
use super::turn::{Ask, Turn};

const START: &str = r#"{"type":"message_start","message":{"id":"msg_1","usage":{"input_tokens":9}}}"#;
const REMAINING_EVENTS: [&str; 5] = [
    r#"{"type":"content_block_start","index":0,"content_block":{"type":"text","text":""}}"#,
    r#"{"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":"Hi"}}"#,
    r#"{"type":"content_block_stop","index":0}"#,
    r#"{"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"output_tokens":1}}"#,
    r#"{"type":"message_stop"}"#,
];

/// Returns the client's events, without pings, if 10 minutes of heartbeats precede `REMAINING_EVENTS[wait_index]`.
fn stream_with_wait(user_agent: &'static str, wait_index: usize) -> Vec<Value> {
    let mut turn =
        Turn::new(ClientProtocol::Messages, Ask { header: Some(("user-agent", user_agent)), ..Ask::default() });
    let mut decoder = turn.begin(turn.primary(ClientProtocol::Messages));
    let format_frame = |event: &str| {
        let kind = serde_json::from_str::<Value>(event).unwrap()["type"].clone();
        format!("event: {}\ndata: {event}\n\n", kind.as_str().unwrap())
    };
    turn.feed(&mut decoder, format_frame(START)).unwrap();
    for (index, event) in REMAINING_EVENTS.into_iter().enumerate() {
        for seconds in (0..600).step_by(15).filter(|_| index == wait_index) {
            turn.sent.extend(turn.answer.heartbeat(Some(&decoder), UNIX_EPOCH + Duration::from_secs(seconds)));
        }
        turn.feed(&mut decoder, format_frame(event)).unwrap();
    }
    events(&turn.sent).into_iter().filter(|event| event["type"] != "ping").collect()
}

#[test]
fn only_claude_code_gets_empty_updates_and_its_response_is_unchanged() {
    let is_empty_update = |event: &Value| event["type"] == "message_delta" && event["delta"]["stop_reason"].is_null();
    for wait_index in 0..REMAINING_EVENTS.len() {
        let expected = stream_with_wait("Anthropic/Python 2.25.0", wait_index);
        assert!(!expected.iter().any(is_empty_update));
        let mut received = stream_with_wait("claude-cli/2.1.361", wait_index);
        assert_eq!(received[0]["message"]["id"], "msg_1");
        assert_eq!(received[0]["message"]["usage"]["input_tokens"], 9);
        assert_eq!(received.extract_if(.., |event| is_empty_update(event)).count(), 4);
        assert_eq!(received[1..], expected[1..]);
    }
}
