//! Which finished generations are usable.

use protocol::{ClientProtocol, Reason, ResponsePlan};
use serde_json::{Value, json};

use super::pairs;
use super::provider::{Script, build_chat_chunk, encode_stream};
use super::turn::{Ask, Turn};

fn build_completion(text: &str, finish_reason: &str, [input_tokens, output_tokens]: [u64; 2]) -> String {
    let usage = json!({"prompt_tokens": input_tokens, "completion_tokens": output_tokens});
    json!({"choices": [{"message": {"content": text}, "finish_reason": finish_reason}], "usage": usage}).to_string()
}

fn get_failure_reason(ask: Ask, edit_plan: impl Fn(&mut ResponsePlan), body: &str) -> Option<Reason> {
    let mut turn = Turn::new(ClientProtocol::Chat, ask);
    let mut plan = turn.primary(ClientProtocol::Chat);
    edit_plan(&mut plan);
    turn.attempt(plan, [body]).err().map(|failure| failure.reason)
}

#[test]
fn whitespace_is_a_blank_answer() {
    for (caller, provider) in pairs() {
        let failure = Turn::streamed(caller).hear(provider, Script::says("\n \n").thinking().stream(provider));
        assert_eq!(failure.unwrap_err().reason, Reason::EmptyResponse, "{caller} from {provider}");
    }
}

#[test]
fn a_blank_answer_is_delivered_under_tool_choice_none() {
    let mut turn = Turn::new(ClientProtocol::Messages, Ask::with_members(json!({"tool_choice": {"type": "none"}})));
    turn.hear(ClientProtocol::Messages, Script::says("").stream(ClientProtocol::Messages)).unwrap();
    assert_eq!(turn.heard().stop.unwrap(), "end_turn");
}

#[test]
fn a_stop_field_can_report_a_failure() {
    let cases = [
        (json!({"finish_reason": "timeout"}), Some(Reason::ProviderTimeout)),
        (json!({"finish_reason": "stop", "native_finish_reason": "network_error"}), Some(Reason::Network)),
        (
            json!({"finish_reason": "stop", "native_finish_reason": "MALFORMED_FUNCTION_CALL"}),
            Some(Reason::BadResponse),
        ),
        (json!({"finish_reason": "tool_calls"}), Some(Reason::BadResponse)),
        (json!({"finish_reason": "eos", "native_finish_reason": "end_turn", "stop_reason": "error"}), None),
    ];
    for (mut choice, expected) in cases {
        choice["message"] = json!({"content": "First, back up the"});
        let body = json!({"choices": [choice]}).to_string();
        assert_eq!(get_failure_reason(Ask::with_tools(), |_| {}, &body), expected, "{body}");
    }
}

#[test]
fn call_markup_fails_unseen_and_other_text_passes() {
    let cases = [
        ("\n<tool_call>\n<function=book>\n<parameter=city>\nBled\n</parameter>\n</function>\n</tool_call>", true),
        (r#"[TOOL_CALLS]book[ARGS]{"city": "Bled"}"#, true),
        (r#"{"name": "book", "arguments": {"city": "Bled"}}"#, true),
        (r#"{"name": "book", "pages": 300}"#, false),
        ("<tool_call>undeclared</tool_call>", false),
        ("<tool_call> is how a model asks to book a room.", false),
        ("Write <tool_call>book</tool_call>", false),
        ("<b>book</b>", false),
        ("<think>\nPlan.\n</think>\n<tool_call>book</tool_call>", true),
        ("<think>Use <tool_call>book</tool_call>?</think>No.", false),
        ("<think></think>Yes.", false),
        (r#"[{"name": "book", "arguments": {}}]"#, true),
        ("```json\n{\"name\": \"book\", \"arguments\": {}}\n```", true),
        ("```json\n{\"name\": \"book\", \"arguments\": {}}\n```\nSend that.", false),
        ("```json\n{\"name\": \"book\", \"parameters\": {\"type\": \"object\"}}\n```", false),
        ("<tools>\n{\"name\": \"book\", \"arguments\": {}}\n</tools>", true),
        ("<tools><tool>book</tool></tools>", false),
        ("<start_function_call>call:book{city:<escape>Bled<escape>}<end_function_call>", true),
        (r#"[book(city="Bled")]"#, true),
        ("[book(s)](https://example.org/)", false),
        ("[sin(x)]", false),
    ];
    for (caller, provider) in pairs() {
        for (text, is_markup) in cases {
            let mut turn = Turn::new(caller, Ask::with_tools());
            let result = turn.attempt(turn.primary(provider), Script::says(text).frames(provider));
            assert_eq!(result.is_err(), is_markup, "{caller} from {provider}: {text}");
            if is_markup {
                assert!(!turn.text_sent().contains("book"));
            } else {
                assert_eq!(turn.heard().text, text);
            }
        }
    }
}

#[test]
fn a_blank_answer_to_a_prompt_that_fills_the_window_is_an_overflow() {
    let cases = [
        ("", "length", [8191, 1], true),
        ("", "length", [4000, 1], false),
        ("The", "length", [8191, 1], true),
        ("Yes", "length", [7000, 1192], false),
    ];
    for (text, finish_reason, usage, is_overflow) in cases {
        let body = build_completion(text, finish_reason, usage);
        let reason = get_failure_reason(Ask::whole(), |plan| plan.context_window = Some(8192), &body);
        assert_eq!(reason, is_overflow.then_some(Reason::ContextOverflow), "{body}");
    }
}

#[test]
fn usage_below_the_prompts_lower_bound_shows_truncation() {
    for prompt in ["Room 7 faces the river. ".repeat(1200), "1234567890".repeat(1800), "一路平安".repeat(4500)] {
        let ask = Ask::with_members(json!({"messages": [{"role": "user", "content": prompt}]}));
        // Whether the provider is known to truncate, the reported tokens, and whether they show truncation.
        let cases = [(true, 23, true), (true, 6000, false), (false, 4095, true), (false, 23, false)];
        for (truncates_prompts, input_tokens, is_truncated) in cases {
            let edit_plan =
                |plan: &mut ResponsePlan| (plan.is_local, plan.truncates_prompts) = (true, truncates_prompts);
            let reason =
                get_failure_reason(ask.clone(), edit_plan, &build_completion("Yes", "stop", [input_tokens, 1]));
            assert_eq!(reason, is_truncated.then_some(Reason::ContextOverflow), "{input_tokens} for {prompt:.20}");
        }
    }
}

#[test]
fn a_final_usage_chunk_ends_a_chat_stream() {
    let text = build_chat_chunk(json!({"content": "Yes"}), None);
    let usage = json!({"choices": [], "usage": {"prompt_tokens": 5, "completion_tokens": 1}});
    let get_reason =
        |chunks: &[&Value]| get_failure_reason(Ask::default(), |_| {}, &encode_stream(chunks.iter().copied().cloned()));
    assert_eq!(get_reason(&[&text, &usage]), None);
    assert_eq!(get_reason(&[&text, &usage, &text]), Some(Reason::Network));
}

#[test]
fn call_shaped_text_is_delivered_under_tool_choice_none() {
    let ask = Ask { extra: json!({"tool_choice": "none"}), ..Ask::with_tools() };
    let body = build_completion(r#"{"name": "book", "arguments": {}}"#, "stop", [5, 9]);
    assert_eq!(get_failure_reason(ask, |_| {}, &body), None);
}

#[test]
fn a_blank_answer_fails_after_a_tool_result_if_its_reasoning_ends_with_a_call() {
    let messages = json!([{"role": "tool", "tool_call_id": "call_a", "content": "Sunny"}]);
    let ask = Ask { extra: json!({"messages": messages}), ..Ask::with_tools() };
    let cases = [
        ("Next: <tool_call>book</tool_call>\n", "", Some(Reason::BadResponse)),
        ("Next: <tool_call>book</tool_call>\n", "Done.", None),
        ("<tool_call>book</tool_call> has succeeded.", "", None),
    ];
    for (reasoning, text, expected) in cases {
        let message = json!({"reasoning_content": reasoning, "content": text});
        let body = json!({"choices": [{"message": message, "finish_reason": "stop"}]}).to_string();
        for body in [body.replace('<', r"\u003c"), body] {
            assert_eq!(get_failure_reason(ask.clone(), |_| {}, &body), expected, "{body}");
        }
    }
}

#[test]
fn an_empty_think_block_is_a_blank_answer() {
    let mut turn = Turn::streamed(ClientProtocol::Chat);
    let frames = Script::says("<think>\n\n</think>\n\n").frames(ClientProtocol::Chat);
    assert_eq!(turn.attempt(turn.primary(ClientProtocol::Chat), frames).unwrap_err().reason, Reason::EmptyResponse);
    assert!(turn.sent.is_empty());
}

#[test]
fn text_that_cannot_be_a_call_is_released_at_once() {
    for text in ["<think>Plan", "```json\n{\"name\": \"my-package\"", "```rust", "[1]"] {
        let mut turn = Turn::new(ClientProtocol::Chat, Ask::with_tools());
        let mut decoder = turn.begin(turn.primary(ClientProtocol::Chat));
        let stream = encode_stream([build_chat_chunk(json!({"content": text}), None)]);
        turn.feed(&mut decoder, &stream).unwrap();
        assert_eq!(turn.text_sent(), stream);
    }
}

#[test]
fn a_chat_answer_may_be_blank_at_a_stop_sequence() {
    for (stop, output_tokens, is_usable) in [(json!(["\n"]), 1, true), (json!(["\n"]), 0, false), (json!([]), 1, false)]
    {
        let body = build_completion("", "stop", [5, output_tokens]);
        let reason = get_failure_reason(Ask::with_members(json!({"stop": stop})), |_| {}, &body);
        assert_eq!(reason, (!is_usable).then_some(Reason::EmptyResponse), "{stop}, {output_tokens}");
    }
}

#[test]
fn a_reasoning_deadline_is_a_length_stop() {
    let output = json!([{"type": "message", "content": [{"type": "output_text", "text": "Yes"}]}]);
    let details = json!({"reason": "reasoning_deadline_exceeded"});
    let body = json!({"status": "incomplete", "incomplete_details": details, "output": output});
    let mut turn = Turn::new(ClientProtocol::Chat, Ask::whole());
    turn.hear(ClientProtocol::Responses, body.to_string()).unwrap();
    assert_eq!(turn.heard().stop.unwrap(), "length");
}
