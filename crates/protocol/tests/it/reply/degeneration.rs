//! Degenerate output fails the attempt in every API, streamed or not.

use protocol::{ClientProtocol, Reason, Resume};
use serde_json::{Value, json};

use super::pairs;
use super::turn::{Ask, Turn};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Channel {
    Text,
    Reasoning,
    Arguments,
}

const CHANNELS: [Channel; 3] = [Channel::Text, Channel::Reasoning, Channel::Arguments];

/// A complete response with `content` in `channel`, followed by a short text unless it has a tool call.
fn build_document(api: ClientProtocol, channel: Channel, content: &str) -> Value {
    let input = json!({"note": content});
    let index = channel as usize;
    match api {
        ClientProtocol::Chat => {
            let call = json!({"id": "call_a", "function": {"name": "book", "arguments": input.to_string()}});
            let messages = [
                json!({"content": content}),
                json!({"reasoning_content": content, "content": "Done."}),
                json!({"tool_calls": [call]}),
            ];
            json!({"choices": [{"message": messages[index], "finish_reason": "stop"}]})
        }
        ClientProtocol::Responses => {
            let build_message = |text| json!({"type": "message", "content": [{"type": "output_text", "text": text}]});
            let call =
                json!({"type": "function_call", "call_id": "call_a", "name": "book", "arguments": input.to_string()});
            let outputs = [
                json!([build_message(content)]),
                json!([{"type": "reasoning", "summary": [{"text": content}]}, build_message("Done.")]),
                json!([call]),
            ];
            json!({"status": "completed", "output": outputs[index]})
        }
        ClientProtocol::Messages => {
            let blocks = [
                json!([{"type": "text", "text": content}]),
                json!([{"type": "thinking", "thinking": content}, {"type": "text", "text": "Done."}]),
                json!([{"type": "tool_use", "id": "call_a", "name": "book", "input": input}]),
            ];
            json!({"content": blocks[index], "stop_reason": "end_turn"})
        }
        ClientProtocol::Gemini => {
            let parts = [
                json!([{"text": content}]),
                json!([{"text": content, "thought": true}, {"text": "Done."}]),
                json!([{"functionCall": {"name": "book", "args": input}}]),
            ];
            json!({"candidates": [{"content": {"parts": parts[index]}, "finishReason": "STOP"}]})
        }
    }
}

/// One SSE delta. Repeating it exercises the fast path.
fn build_delta(api: ClientProtocol, channel: Channel, text: &str) -> String {
    let index = channel as usize;
    let event = match api {
        ClientProtocol::Chat => {
            let deltas = [
                json!({"content": text}),
                json!({"reasoning_content": text}),
                json!({"tool_calls": [{"index": 0, "function": {"arguments": text}}]}),
            ];
            json!({"choices": [{"index": 0, "delta": deltas[index]}]})
        }
        ClientProtocol::Responses => {
            let name = ["output_text", "reasoning_summary_text", "function_call_arguments"][index];
            json!({"type": format!("response.{name}.delta"), "delta": text})
        }
        ClientProtocol::Messages => {
            let (kind, key) =
                [("text_delta", "text"), ("thinking_delta", "thinking"), ("input_json_delta", "partial_json")][index];
            json!({"type": "content_block_delta", "index": 0, "delta": {"type": kind, key: text}})
        }
        ClientProtocol::Gemini => {
            json!({"candidates": [{"content": {"parts": [{"text": text, "thought": channel == Channel::Reasoning}]}}]})
        }
    };
    format!("data: {event}\n\n")
}

#[test]
fn a_degenerate_document_fails_and_a_long_one_passes() {
    let table: String = (0..2000).map(|row| format!("| {row:>40} | open | - |\n")).collect();
    let indented: String = (0..40).map(|line| format!("{}{line}\n", " ".repeat(3000))).collect();
    let cases = [
        (table, None),
        (indented, None),
        ("Again. ".repeat(2400) + "The end.", Some(Reason::BadResponse)),
        (format!("a{}b", " ".repeat(4000)), Some(Reason::BadResponse)),
    ];
    for api in ClientProtocol::ALL {
        for channel in CHANNELS {
            for (content, expected) in &cases {
                let result = Turn::new(api, Ask::whole()).hear(api, build_document(api, channel, content).to_string());
                assert_eq!(result.err().map(|failure| failure.reason), *expected, "{api} {channel:?} {content:.20}");
            }
        }
    }
}

#[test]
fn a_degenerate_stream_fails_at_the_limit_and_is_not_continued() {
    for (client, provider) in pairs() {
        for channel in CHANNELS {
            for (unit, limit) in [("Spät. Now!", 16_000), (" \n        ", 4000)] {
                let mut turn = Turn::streamed(client);
                let mut decoder = turn.begin(turn.primary(provider));
                turn.feed(&mut decoder, build_delta(provider, Channel::Text, "First:")).unwrap();
                let delta = build_delta(provider, channel, unit);
                turn.feed(&mut decoder, delta.repeat(limit / 10 - 1)).unwrap();
                let failure = turn.finish(decoder, [delta]).err().unwrap();
                assert!(failure.message.starts_with("degenerate output"), "{provider} {channel:?}: {failure}");
                assert_eq!(
                    (failure.reason, turn.resume, turn.answer.continuation()),
                    (Reason::BadResponse, Some(Resume::Recover), None)
                );
            }
        }
    }
}
