//! A model that works is left to work.

use protocol::{CallerTool, ClientProtocol, Progress, ToolKind};
use serde_json::json;

use super::caller::events;
use super::pairs;
use super::provider::{End, Script, TEXT, THOUGHT, arguments};
use super::turn::{Ask, Turn, fallback};

fn stop_word(caller: ClientProtocol, words: [&str; 4]) -> Option<String> {
    Some(words[ClientProtocol::ALL.iter().position(|api| *api == caller).unwrap()].into())
}

/// One Chat chunk for each delta, and the end.
pub fn chat_stream(deltas: &[serde_json::Value]) -> String {
    let chunk = |delta, finish: Option<&str>| {
        format!(
            "data: {}\n\n",
            json!({"id": "c", "object": "chat.completion.chunk", "choices": [{"delta": delta, "finish_reason": finish}]})
        )
    };
    deltas.iter().map(|delta| chunk(delta.clone(), None)).collect::<String>()
        + &chunk(json!({}), Some("stop"))
        + "data: [DONE]\n\n"
}

#[test]
fn every_caller_hears_every_provider_in_whichever_form_it_answers() {
    let script = Script::agent();
    for (caller, provider) in pairs() {
        for (is_whole, body) in [false, true]
            .into_iter()
            .flat_map(|whole| [(whole, script.stream(provider)), (whole, script.whole(provider))])
        {
            let mut turn = Turn::new(caller, Ask { is_whole, ..Ask::with_tools() });
            let usage = turn.usage(provider, &body);
            let (heard, case) = (turn.heard(), format!("{caller} from {provider}: {}", turn.text_sent()));
            assert_eq!((&*heard.text, &*heard.reasoning, &*heard.model), (TEXT, THOUGHT, "first"), "{case}");
            assert_eq!(heard.calls, [("book".into(), arguments()), ("pay".into(), json!({}))], "{case}");
            assert!(caller == ClientProtocol::Gemini || heard.call_ids[0] != heard.call_ids[1], "{case}");
            assert_eq!(heard.stop, stop_word(caller, ["tool_calls", "completed", "tool_use", "STOP"]), "{case}");
            assert_eq!(
                (heard.usage, [usage.input, usage.cache_read, usage.output]),
                ([100, 40, 30], [100, 40, 30]),
                "{case}"
            );
            assert!(!usage.estimated);
        }
    }
}

#[test]
fn the_same_api_gets_the_same_bytes_without_a_copy_for_each_event() {
    for api in ClientProtocol::ALL {
        let stream = Script::agent().frames(api).join(": keep-alive\n\n");
        for (ask, body) in [(Ask::default(), stream), (Ask::whole(), Script::agent().whole(api))] {
            let mut turn = Turn::new(api, ask);
            turn.hear(api, &body).unwrap();
            assert_eq!(turn.text_sent(), body);
            assert!(turn.pieces_sent <= 2, "{api}");
        }
    }
}

#[test]
fn text_flows_at_once_and_the_preamble_and_tool_calls_wait() {
    for (caller, provider) in pairs() {
        let mut turn = Turn::new(caller, Ask::with_tools());
        let mut reading = turn.begin(turn.primary(provider));
        let script = Script { pace: 4, ..Script::says("AaaaBbbbCccc").calling("call_1", "book", "{}") };
        let mut owed = String::new();
        for frame in script.frames(provider) {
            let progress = turn.feed(&mut reading, &frame).unwrap();
            if let Some(piece) = ["\"Aaaa\"", "\"Bbbb\"", "\"Cccc\""].into_iter().find(|piece| frame.contains(piece)) {
                owed += piece.trim_matches('"');
                assert_eq!(progress, Progress::Content);
            }
            assert_eq!(turn.heard().text, owed, "{caller} from {provider}");
            assert_eq!(owed.is_empty(), turn.sent.is_empty() && progress == Progress::KeepAlive);
            assert_eq!(turn.text_sent().contains("book"), progress == Progress::Done);
        }
    }
}

#[test]
fn a_limit_or_a_filter_ends_the_answer_in_the_callers_own_word() {
    let cases = [
        (End::Natural, ["stop", "completed", "end_turn", "STOP"]),
        (End::Length, ["length", "max_output_tokens", "max_tokens", "MAX_TOKENS"]),
        (End::Filter, ["content_filter", "content_filter", "refusal", "SAFETY"]),
    ];
    for ((caller, provider), (end, words)) in pairs().flat_map(|pair| cases.map(|case| (pair, case))) {
        let text = if end == End::Natural { TEXT } else { "" };
        let mut turn = Turn::streamed(caller);
        let reading = turn.hear(provider, Script::says(text).ending(end).stream(provider)).unwrap();
        assert_eq!((turn.heard().stop, reading.was_filtered()), (stop_word(caller, words), end == End::Filter));
    }
}

#[test]
fn an_answer_that_was_stopped_early_does_not_end_as_a_whole_one() {
    let chat = |reason| {
        (ClientProtocol::Chat, json!({"choices": [{"message": {"content": "Half"}, "finish_reason": reason}]}))
    };
    let messages = |reason| {
        (ClientProtocol::Messages, json!({"content": [{"type": "text", "text": "Half"}], "stop_reason": reason}))
    };
    for ((provider, body), word) in [
        (chat("content_filter: PROHIBITED_CONTENT"), "refusal"),
        (chat("repetition"), "max_tokens"),
        (chat("repetition_truncation"), "max_tokens"),
        (messages("server_timeout"), "pause_turn"),
        (messages("compaction"), "pause_turn"),
    ] {
        let mut turn = Turn::streamed(ClientProtocol::Messages);
        turn.hear(provider, body.to_string()).unwrap();
        assert_eq!(turn.heard().stop.unwrap(), word, "{body}");
    }
}

#[test]
fn odd_framing_is_no_failure() {
    let stream = Script::says(TEXT).stream(ClientProtocol::Chat);
    let odd_streams = [
        format!("\u{feff}\n\n{stream}"),
        stream.replace("data: ", "data:").replace("\n\n", "\r\n\r\n"),
        stream.replace("\n\n", "\r\r"),
        stream.replace(",\"choices\"", ",\ndata: \"choices\"").replace("data: {", "id: 1\nretry: 5\ndata: {"),
        stream.replace("data: [DONE]\n\n", ""),
        stream.trim_end().into(),
        stream.replace("\"finish_reason\":\"stop\"", "\"finish_reason\":null"),
        stream.replace("\"finish_reason\":null", "\"finish_reason\":\"\"").replace("\"usage\":null", "\"error\":null"),
        format!("data: {{\"choices\":[],\"prompt_filter_results\":[]}}\n\ndata: {{\"type\":\"ping\"}}\n\n{stream}"),
    ];
    for (stream, size) in odd_streams.iter().flat_map(|stream| [1, 7, 9999].map(|size| (stream, size))) {
        let mut turn = Turn::streamed(ClientProtocol::Messages);
        turn.attempt(fallback(ClientProtocol::Chat), stream.as_bytes().chunks(size)).expect(stream);
        assert_eq!((&*turn.heard().text, turn.heard().stop.as_deref()), (TEXT, Some("end_turn")));
    }
}

#[test]
fn gemini_streams_as_an_array_too() {
    for provider in ClientProtocol::ALL {
        let mut turn = Turn::new(ClientProtocol::Gemini, Ask { is_array: true, ..Ask::with_tools() });
        turn.heartbeat(None);
        turn.attempt(turn.primary(provider), Script::agent().frames(provider)).unwrap();
        assert_eq!((&*turn.heard().text, turn.heard().calls.len()), (TEXT, 2));
        assert_eq!(turn.answer.content_type(), "application/json");
    }
    let array =
        serde_json::to_string_pretty(&events(Script::agent().stream(ClientProtocol::Gemini).as_bytes())).unwrap();
    let mut turn = Turn::streamed(ClientProtocol::Gemini);
    turn.hear(ClientProtocol::Gemini, array).unwrap();
    assert_eq!((&*turn.heard().text, turn.heard().calls.len()), (TEXT, 2));
}

#[test]
fn a_heartbeat_may_come_between_any_two_events() {
    for (caller, provider) in pairs() {
        let frames = Script::agent().frames(provider);
        for at in 0..frames.len() {
            let mut turn = Turn::new(caller, Ask::with_tools());
            let mut reading = turn.begin(turn.primary(provider));
            turn.feed(&mut reading, frames[..at].concat()).unwrap();
            turn.heartbeat(Some(&reading));
            turn.finish(reading, &frames[at..]).unwrap();
            let heard = turn.heard();
            assert_eq!(
                (&*heard.text, heard.calls.len(), heard.stop.is_some()),
                (TEXT, 2, true),
                "{caller} from {provider}"
            );
            // The provider can then still be asked to go on from that response.
            assert!(caller != provider || at == 0 || heard.id == "id_first");
        }
    }
}

#[test]
fn chat_hosts_tell_their_calls_apart_in_several_ways() {
    let call = |call| json!({"tool_calls": [call]});
    let ways = [
        [
            json!({"index": 0, "id": "a", "function": {"name": "f", "arguments": "{}"}}),
            json!({"index": 0, "id": "b", "function": {"name": "g", "arguments": "{\"x\":"}}),
            json!({"index": 0, "id": "b", "function": {"name": "g", "arguments": "1}"}}),
        ],
        [
            json!({"function": {"name": "f", "arguments": ""}}),
            json!({"function": {"name": "g", "arguments": "{\"x\":"}}),
            json!({"function": {"arguments": "1}"}}),
        ],
        [
            json!({"index": 1, "id": "a"}),
            json!({"index": 2, "id": "b", "function": {"name": "g", "arguments": {"x": 1}}}),
            json!({"index": 1, "function": {"name": "f"}}),
        ],
    ];
    for calls in ways {
        let mut turn = Turn::streamed(ClientProtocol::Messages);
        turn.hear(ClientProtocol::Chat, chat_stream(&calls.map(call))).unwrap();
        assert_eq!(turn.heard().calls, [("f".into(), json!({})), ("g".into(), json!({"x": 1}))]);
        assert_eq!(turn.heard().stop.unwrap(), "tool_use");
    }
}

#[test]
fn tools_get_back_the_names_and_forms_that_the_caller_gave_them() {
    for provider in ClientProtocol::ALL {
        let mut plan = fallback(provider);
        plan.tools.insert(
            "fs__read".into(),
            CallerTool { name: "read".into(), namespace: Some("fs".into()), kind: ToolKind::Function },
        );
        plan.tools
            .insert("patch".into(), CallerTool { name: "patch".into(), namespace: None, kind: ToolKind::FreeForm });
        let script =
            Script::says("").calling("a", "fs__read", "{}").calling("b", "patch", r#"{"input":"*** \"one\"\n+two"}"#);
        let mut turn = Turn::new(ClientProtocol::Responses, Ask::with_tools());
        turn.attempt(plan, script.frames(provider)).unwrap();
        let output = &events(&turn.sent).pop().unwrap()["response"]["output"];
        assert_eq!([&output[0]["name"], &output[0]["namespace"]], ["read", "fs"]);
        assert_eq!([&output[1]["type"], &output[1]["input"]], ["custom_tool_call", "*** \"one\"\n+two"]);
    }
}

#[test]
fn think_tags_become_reasoning_for_callers_of_other_apis() {
    let cases = [
        ("<think>a < b</think>\n\nYes <think>", "a < b", "Yes <think>"),
        ("<thin>g", "", "<thin>g"),
        ("<th", "", "<th"),
    ];
    for ((said, reasoning, text), pace) in cases.into_iter().flat_map(|case| [1, 3, 99].map(|pace| (case, pace))) {
        for (caller, expected) in [(ClientProtocol::Messages, (reasoning, text)), (ClientProtocol::Chat, ("", said))] {
            let (mut turn, mut plan) = (Turn::streamed(caller), fallback(ClientProtocol::Chat));
            plan.think_tags = true;
            turn.attempt(plan, Script { pace, ..Script::says(said) }.frames(ClientProtocol::Chat)).unwrap();
            assert_eq!((&*turn.heard().reasoning, &*turn.heard().text), expected);
        }
    }
}

#[test]
fn usage_is_estimated_when_the_provider_gives_none() {
    let usage = Turn::streamed(ClientProtocol::Chat)
        .usage(ClientProtocol::Chat, chat_stream(&[json!({"content": "twelve bytes"})]));
    assert!(usage.estimated && usage.input > 0 && usage.output == 3, "{usage:?}");
}

#[test]
fn the_tokens_of_a_compaction_are_counted_once() {
    let iterations = json!([
        {"type": "compaction", "input_tokens": 9000, "cache_read_input_tokens": 500, "output_tokens": 700},
        {"type": "message", "input_tokens": 800, "output_tokens": 20},
    ]);
    let usage = json!({"input_tokens": 800, "output_tokens": 20, "iterations": iterations});
    let events = [
        json!({"type": "message_start", "message": {"usage": usage}}),
        json!({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": "Hi"}}),
        json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage}),
    ];
    let stream = events.map(|event| format!("data: {event}\n\n")).concat();
    let usage = Turn::streamed(ClientProtocol::Messages).usage(ClientProtocol::Messages, stream);
    assert_eq!((usage.input, usage.cache_read, usage.output), (10_300, 500, 720));
}

#[test]
fn reasoning_tokens_count_as_output_wherever_the_provider_puts_them() {
    let gemini = Script::says(TEXT)
        .whole(ClientProtocol::Gemini)
        .replace("\"totalTokenCount\": 130", "\"thoughtsTokenCount\": 9");
    let chat = Script::says(TEXT)
        .whole(ClientProtocol::Chat)
        .replace("130", "139,\"completion_tokens_details\":{\"reasoning_tokens\":9}");
    for (provider, body) in [(ClientProtocol::Gemini, gemini), (ClientProtocol::Chat, chat)] {
        let usage = Turn::new(ClientProtocol::Responses, Ask::whole()).usage(provider, body);
        assert_eq!((usage.output, usage.reasoning), (39, 9));
    }
}

#[test]
fn empty_placeholders_and_unknown_events_are_not_calls_or_errors() {
    let blank = json!({"name": "", "arguments": ""});
    let delta = json!({"content": "Hi", "function_call": blank, "tool_calls": [{"id": "", "function": blank}]});
    let stream = format!("data: {}\n\n{}", json!({"type": "notice", "message": "new"}), chat_stream(&[delta]));
    let mut turn = Turn::streamed(ClientProtocol::Messages);
    turn.hear(ClientProtocol::Chat, stream).unwrap();
    assert_eq!((&*turn.heard().text, turn.heard().stop.as_deref()), ("Hi", Some("end_turn")));
}

#[test]
fn translated_calls_never_share_an_id() {
    let mut turn = Turn::new(ClientProtocol::Chat, Ask::whole());
    turn.hear(
        ClientProtocol::Messages,
        Script::says("").calling("a", "f", "{}").calling("a", "g", "{}").whole(ClientProtocol::Messages),
    )
    .unwrap();
    assert!(turn.heard().call_ids[0] == "a" && turn.heard().call_ids[1] != "a");
}

#[test]
fn content_with_no_neutral_form_passes_within_an_api_and_is_noted_across_them() {
    let parts = json!([{"text": "A map:"}, {"inlineData": {"mimeType": "image/png", "data": "AAAA"}}]);
    let body = json!({"candidates": [{"content": {"parts": parts}, "finishReason": "STOP"}]}).to_string();
    for (caller, passes) in [(ClientProtocol::Gemini, true), (ClientProtocol::Chat, false)] {
        let mut turn = Turn::streamed(caller);
        let note = turn.hear(ClientProtocol::Gemini, &body).unwrap().notes().next();
        assert_eq!((turn.text_sent().contains("AAAA"), note.is_none()), (passes, passes));
    }
}

#[test]
fn a_caller_of_the_deprecated_functions_gets_a_function_call() {
    for provider in ClientProtocol::ALL.into_iter().filter(|api| *api != ClientProtocol::Chat) {
        for is_whole in [false, true] {
            let ask = Ask { is_whole, extra: json!({"functions": [{"name": "book"}]}), ..Ask::default() };
            let (mut turn, script) = (Turn::new(ClientProtocol::Chat, ask), Script::agent());
            turn.hear(provider, if is_whole { script.whole(provider) } else { script.stream(provider) }).unwrap();
            let sent = turn.text_sent();
            assert_eq!(sent.matches(r#""function_call":{"name":"#).count(), 1, "{sent}");
            assert!(sent.contains(r#""finish_reason":"function_call""#) && !sent.contains("tool_calls"), "{sent}");
        }
    }
}

#[test]
fn geminis_escalation_is_a_filter() {
    let mut turn = Turn::new(ClientProtocol::Chat, Ask::whole());
    let body = json!({"candidates": [{"content": {"parts": [{"text": "So"}]}, "finishReason": "ESCALATION"}]});
    turn.hear(ClientProtocol::Gemini, body.to_string()).unwrap();
    assert!(turn.text_sent().contains(r#""finish_reason":"content_filter""#));
}
