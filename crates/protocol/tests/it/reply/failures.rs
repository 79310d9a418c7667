//! Failures that come as a 200.

use protocol::{ClientProtocol, Reason, Resume};
use serde_json::json;

use super::healthy::chat_stream;
use super::pairs;
use super::provider::{End, Script, TEXT, overload};
use super::turn::{Ask, Turn, fallback};

/// The reason for which the reply fails. The caller must have seen none of it.
fn unseen_failure(mut turn: Turn, provider: ClientProtocol, body: &str) -> Reason {
    let failure = turn.hear(provider, body).expect_err(body);
    assert_eq!((turn.text_sent(), turn.resume), (String::new(), Some(Resume::Unseen)), "{body}");
    failure.reason
}

#[test]
fn an_error_after_the_preamble_is_never_seen() {
    for (caller, provider) in pairs() {
        let frames = Script::says(TEXT).frames(provider);
        let preamble = frames.iter().take_while(|frame| !frame.contains("The night"));
        let mut turn = Turn::streamed(caller);
        let failure =
            turn.attempt(turn.primary(provider), preamble.map(String::as_str).chain([overload(provider)])).unwrap_err();
        assert_eq!((failure.reason, turn.sent.len()), (Reason::Overloaded, 0), "{caller} from {provider}");
    }
}

#[test]
fn errors_are_found_wherever_a_host_hides_them() {
    let finish = |reason| {
        format!(
            "data: {}\n\n",
            json!({"choices": [{"delta": {"content": "Error 402: pay up"}, "finish_reason": reason}]})
        )
    };
    let cases = [
        (ClientProtocol::Chat, r#"{"error":{"message":"The model is overloaded."}}"#.into(), Reason::Overloaded),
        (
            ClientProtocol::Chat,
            r#"{"choices":null,"base_resp":{"status_code":1008,"status_msg":"insufficient balance"}}"#.into(),
            Reason::Billing,
        ),
        (
            ClientProtocol::Chat,
            r#"{"choices":[{"error":{"code":429,"message":"Rate limit exceeded"}}]}"#.into(),
            Reason::RateLimit,
        ),
        (ClientProtocol::Chat, r#"{"detail":"Invalid API key"}"#.into(), Reason::Auth),
        (ClientProtocol::Chat, "error: {\"message\":\"Server overloaded\"}\n\ndata: [DONE]\n\n".into(), Reason::Overloaded),
        (ClientProtocol::Chat, "data: {\"choices\":[],\"x_groq\":{\"error\":\"over capacity\"}}\n\n".into(), Reason::Overloaded),
        (
            ClientProtocol::Chat,
            json!({"error": {"code": 503, "message": "Overloaded"}, "choices": [{"message": {"content": "Your credit balance is too low"}}]}).to_string(),
            Reason::Overloaded,
        ),
        (ClientProtocol::Chat, finish("error"), Reason::ServerError),
        (ClientProtocol::Chat, finish("insufficient_system_resource"), Reason::Overloaded),
        (ClientProtocol::Chat, finish("function_call_filter: MALFORMED_FUNCTION_CALL"), Reason::BadResponse),
        (ClientProtocol::Chat, "<html><h1>Welcome</h1></html>".into(), Reason::BadResponse),
        (ClientProtocol::Chat, r#"{"status":"ok"}"#.into(), Reason::BadResponse),
        (ClientProtocol::Chat, "data: {\"choices\":[{\"delta\":{\"content\":\"Error 402\n\n".into(), Reason::BadResponse),
        (ClientProtocol::Chat, r#"{"choices":[{"message":{"content":"Error 402: pay"#.into(), Reason::Network),
        (ClientProtocol::Chat, " \n".into(), Reason::EmptyResponse),
        (ClientProtocol::Chat, r#"{"choices":[]}"#.into(), Reason::EmptyResponse),
        (ClientProtocol::Gemini, r#"[{"error":{"code":503,"message":"The model is overloaded."}}]"#.into(), Reason::Overloaded),
        (ClientProtocol::Gemini, r#"{"candidates":[{"finishReason":"MALFORMED_FUNCTION_CALL"}]}"#.into(), Reason::BadResponse),
        (ClientProtocol::Gemini, r#"{"candidates":[{"finishReason":"PUP_LIMITED_DISABLED"}]}"#.into(), Reason::Permission),
        (ClientProtocol::Gemini, Script::says("").stream(ClientProtocol::Gemini) + overload(ClientProtocol::Gemini), Reason::Overloaded),
        (
            ClientProtocol::Messages,
            Script::agent()
                .whole(ClientProtocol::Messages)
                .replace(":\"tool_use\",\"usage", ":\"schema_enforcement_failed\",\"usage"),
            Reason::BadResponse,
        ),
        (
            ClientProtocol::Responses,
            format!(
                "data: {}\n\n",
                json!({"type": "response.failed", "response": {"error": {"code": "rate_limit_exceeded", "message": "Slow down"}}})
            ),
            Reason::RateLimit,
        ),
    ];
    for (provider, body, reason) in cases {
        for ask in [Ask::default(), Ask::whole()] {
            assert_eq!(unseen_failure(Turn::new(provider, ask), provider, &body), reason, "{body}");
        }
    }
}

#[test]
fn an_answer_that_reads_like_an_error_is_an_answer() {
    let text = r#"{"error":{"code":402,"message":"overloaded"}}  event: error  data: [DONE]"#;
    for (caller, provider) in pairs() {
        let mut turn = Turn::streamed(caller);
        turn.hear(provider, Script { pace: 99, ..Script::says(text) }.stream(provider)).unwrap();
        assert_eq!(turn.heard().text, text);
    }
}

#[test]
fn an_empty_answer_fails_unless_it_follows_a_tool_result() {
    for (caller, provider) in pairs() {
        assert_eq!(
            unseen_failure(Turn::streamed(caller), provider, &Script::says("").stream(provider)),
            Reason::EmptyResponse
        );
        let only_reasoning = Script::says("").thinking().whole(provider);
        assert_eq!(unseen_failure(Turn::new(caller, Ask::whole()), provider, &only_reasoning), Reason::EmptyResponse);
    }
    let call = json!({"id": "a", "type": "function", "function": {"name": "book", "arguments": "{}"}});
    let messages =
        json!([{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "a", "content": "done"}]);
    for provider in ClientProtocol::ALL {
        let mut turn =
            Turn::new(ClientProtocol::Chat, Ask { extra: json!({"messages": messages}), ..Ask::with_tools() });
        turn.hear(provider, Script::says("").stream(provider)).unwrap();
        assert_eq!(turn.heard().stop.unwrap(), "stop");
    }
}

#[test]
fn a_request_that_only_warms_the_cache_needs_no_answer() {
    for prewarm in [true, false] {
        let ask = Ask { extra: json!({"prompt_cache_options": {"prewarm": prewarm}}), ..Ask::whole() };
        let heard = Turn::new(ClientProtocol::Responses, ask)
            .hear(ClientProtocol::Responses, r#"{"status":"completed","output":[]}"#);
        assert_eq!(heard.is_ok(), prewarm);
    }
}

#[test]
fn a_filter_stop_fails_only_where_the_chain_falls_back_on_it() {
    let ask = Ask { fall_back_on_filter: true, ..Ask::default() };
    for (caller, provider) in pairs() {
        let stream = Script::says("").ending(End::Filter).stream(provider);
        assert_eq!(unseen_failure(Turn::new(caller, ask.clone()), provider, &stream), Reason::ContentFilter);

        let mut turn = Turn::new(caller, ask.clone());
        turn.attempt(fallback(provider), Script::says(TEXT).ending(End::Filter).frames(provider)).unwrap_err();
        assert_eq!((turn.resume, turn.answer.continuation()), (Some(Resume::Recover), None));
    }
    let blocked = r#"{"promptFeedback":{"blockReason":"PROHIBITED_CONTENT"}}"#;
    let mut turn = Turn::new(ClientProtocol::Gemini, Ask::whole());
    assert!(turn.hear(ClientProtocol::Gemini, blocked).unwrap().was_filtered());
    assert_eq!(turn.text_sent(), blocked);
}

#[test]
fn half_a_tool_call_never_passes_even_when_the_provider_ends_properly() {
    let script = Script::says(TEXT).calling("call_1", "pay", "{}").calling("call_2", "book", r#"{"city": "Lju"#);
    for (caller, provider) in pairs().filter(|(_, provider)| *provider != ClientProtocol::Gemini) {
        let mut turn = Turn::new(caller, Ask::with_tools());
        assert_eq!(
            turn.attempt(turn.primary(provider), script.frames(provider)).unwrap_err().reason,
            Reason::BadResponse
        );
        assert_eq!(turn.heard().calls, []);

        let limited = script.clone().ending(End::Length);
        for (is_whole, chunks) in [(false, limited.frames(provider)), (true, vec![limited.whole(provider)])] {
            let mut turn = Turn::new(caller, Ask { is_whole, ..Ask::with_tools() });
            turn.attempt(turn.primary(provider), chunks).unwrap();
            assert_eq!(
                (&*turn.heard().text, turn.heard().calls),
                (TEXT, vec![("pay".into(), json!({}))]),
                "{caller} from {provider}"
            );
        }
    }
}

#[test]
fn the_callers_own_tools_are_held_whatever_their_kind() {
    let item = json!({"type": "apply_patch_call", "id": "apc_1", "call_id": "call_1"});
    let events = ["added", "done"]
        .map(|step| format!("data: {}\n\n", json!({"type": format!("response.output_item.{step}"), "item": item})));
    assert_eq!(
        unseen_failure(Turn::streamed(ClientProtocol::Responses), ClientProtocol::Responses, &events.concat()),
        Reason::Network
    );
}

#[test]
fn past_a_limit_comes_a_refusal() {
    let megabyte = "x".repeat(1 << 20);
    let held = format!(": {megabyte}\n\n");
    for (first, repeated, limit) in [("data: ", &megabyte, "32 MiB"), ("{", &megabyte, "64 MiB"), ("", &held, "64 MiB")]
    {
        let mut turn = Turn::streamed(ClientProtocol::Chat);
        let failure = turn
            .attempt(turn.primary(ClientProtocol::Chat), [first].into_iter().chain([repeated.as_str(); 66]))
            .unwrap_err();
        assert!(failure.reason == Reason::BadResponse && failure.message.contains(limit), "{failure}");
    }
    let calls =
        Vec::from_iter((0..1025).map(|index| json!({"tool_calls": [{"index": index, "function": {"name": "f"}}]})));
    assert_eq!(
        unseen_failure(Turn::streamed(ClientProtocol::Chat), ClientProtocol::Chat, &chat_stream(&calls)),
        Reason::BadResponse
    );
}

#[test]
fn data_that_is_no_object_is_not_numbered_as_an_event() {
    let mut turn = Turn::streamed(ClientProtocol::Responses);
    turn.heartbeat(None);
    turn.hear(
        ClientProtocol::Responses,
        format!("data: []\n\n{}", Script::says(TEXT).stream(ClientProtocol::Responses)),
    )
    .unwrap();
    assert_eq!(turn.heard().text, TEXT);
}
