//! Replies that once cost far more than their size, or could grow without end.

use protocol::{ClientProtocol, Reason};
use serde_json::{Value, json};

use super::turn::Turn;

fn event(json: Value) -> String {
    format!("data: {json}\n\n")
}

fn gemini(model: &str, parts: Vec<Value>) -> String {
    event(json!({"modelVersion": model, "candidates": [{"content": {"parts": parts}, "finishReason": "STOP"}]}))
}

#[test]
fn neither_a_long_name_nor_many_tiny_parts_swell_the_output() {
    for model in ["m".repeat(1024), "m".repeat(100_000)] {
        let (mut turn, reply) =
            (Turn::streamed(ClientProtocol::Chat), gemini(&model, vec![json!({"text": "a"}); 5000]));
        turn.hear(ClientProtocol::Gemini, &reply).unwrap();
        assert_eq!(turn.heard().text, "a".repeat(5000));
        assert!(turn.sent.len() < reply.len(), "{} bytes", turn.sent.len());
    }
}

#[test]
fn changes_between_text_and_reasoning_are_limited() {
    let parts =
        (0..65_537).map(|position| json!({"text": position.to_string(), "thought": position % 2 == 0})).collect();
    let failure =
        Turn::streamed(ClientProtocol::Responses).hear(ClientProtocol::Gemini, gemini("m", parts)).unwrap_err();
    assert!(failure.reason == Reason::BadResponse && failure.message.contains("65536 times"), "{failure}");
}

#[test]
fn every_part_of_a_tool_call_counts_toward_the_answers_size() {
    let long: String = (0..20_000).map(|number| format!("{number:05}")).collect();
    for call in [
        json!({"index": 1, "id": long}),
        json!({"index": 1, "function": {"name": long}}),
        json!({"id": long}),
        json!({"function": {"arguments": {"a": long}}}),
        json!({"extra_content": {"google": {"thought_signature": long}}}),
    ] {
        let mut turn = Turn::streamed(ClientProtocol::Messages);
        let mut reading = turn.begin(turn.primary(ClientProtocol::Chat));
        let calls = json!([{"function": {"name": "f"}}]);
        for calls in [calls, json!([call])] {
            turn.feed(&mut reading, event(json!({"choices": [{"delta": {"tool_calls": calls}}]}))).unwrap();
        }
        assert!(reading.kept_bytes() >= long.len(), "{:.60}", call.to_string());
    }
}

/// The first words are cut, and the second attempt, whose own events pass, ends with `rest`.
fn answered_afresh(rest: &str) -> String {
    let mut turn = Turn::streamed(ClientProtocol::Responses);
    let text = |text: &str| event(json!({"type": "response.output_text.delta", "delta": text}));
    turn.hear(ClientProtocol::Responses, text("The first words")).unwrap_err();
    // Asked afresh, so that its own events pass.
    let mut reading = turn.answer.new_decoder(
        &turn.request,
        turn.primary(ClientProtocol::Responses),
        &Default::default(),
        false,
        std::time::UNIX_EPOCH,
    );
    turn.feed(&mut reading, text("Again")).unwrap();
    turn.sent.clear();
    turn.finish(reading, [rest]).unwrap();
    turn.text_sent()
}

#[test]
fn the_items_before_a_cut_are_repeated_only_at_the_end() {
    let with_output = |kind: &str| event(json!({"type": kind, "response": {"output": []}}));
    let sent = answered_afresh(&(with_output("response.unknown").repeat(9) + &with_output("response.completed")));
    assert_eq!(sent.matches("The first words").count(), 1);
}

#[test]
fn the_items_before_a_cut_are_not_put_into_an_output_that_is_no_list() {
    let sent = answered_afresh(&event(json!({"type": "response.completed", "response": {"output": {"a": 1}}})));
    assert!(sent.contains(r#""output":{"a":1}"#), "{sent}");
}
