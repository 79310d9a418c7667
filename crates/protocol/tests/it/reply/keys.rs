//! The key that a provider was sent never reaches the caller, however it comes back.

use protocol::{ClientProtocol, Reason};
use serde_json::{Value, json};

use super::pairs;
use super::provider::{SIGNATURE, Script, overload};
use super::turn::{Ask, KEY, Turn, fallback};

const THOUGHT: &str = "It is sk-sk-Zq7/Lm9Xc4+Vb8Nr1Tz6K=, then.";

fn leaky(pace: usize) -> Script {
    let arguments = json!({"token": KEY}).to_string();
    let script = Script::says(&format!("Use \"sk-{KEY}\"\n{KEY}{KEY}")).calling("call_1", "book", &arguments);
    Script { pace, thought: Some(THOUGHT), ..script }
}

/// As PHP and Gson write JSON, in arguments too.
fn escaped(json: &str) -> String {
    json.replace('/', r"\/").replace('=', r"\u003d")
}

/// Up to seven characters may have gone before the mask.
fn plain(text: &str) -> String {
    let shown = |before: &str| (0..8).rev().find_map(|length| before.strip_suffix(&KEY[..length])).unwrap().to_owned();
    text.split("[key]").map(shown).collect::<Vec<_>>().join("[key]")
}

fn assert_masked(turn: &Turn, case: &str) {
    let heard = turn.heard();
    assert_eq!(plain(&plain(&heard.text)), "Use \"[key]\"\n[key][key]", "{case}");
    assert_eq!(plain(&heard.reasoning), "It is [key], then.", "{case}");
    assert_eq!(heard.calls, [("book".into(), json!({"token": "[key]"}))], "{case}");
    assert!(heard.stop.is_some() && !turn.text_sent().contains("Lm9"), "{case}: {}", turn.text_sent());
}

#[test]
fn a_key_is_masked_in_text_reasoning_and_arguments_however_it_is_split_and_escaped() {
    for (caller, provider) in pairs() {
        for pace in [1, 2, 3, 5, 9, 20, 1000] {
            let mut twice = leaky(pace);
            twice.calls[0].2 = escaped(&twice.calls[0].2);
            for stream in [leaky(pace).stream(provider), escaped(&twice.stream(provider))] {
                for read in [7, 300, usize::MAX] {
                    let mut turn = Turn::new(caller, Ask::with_tools());
                    let reading = turn.attempt(turn.primary(provider), stream.as_bytes().chunks(read)).unwrap();
                    assert_masked(&turn, &format!("{provider} to {caller}, by {pace} in reads of {read}"));
                    assert!(reading.notes().any(|note| note.contains("masked")));
                }
            }
        }
        let mut turn = Turn::new(caller, Ask { has_tools: true, ..Ask::whole() });
        turn.hear(provider, escaped(&leaky(1).whole(provider))).unwrap();
        assert_masked(&turn, &format!("{provider} to {caller}, whole"));
    }
}

#[test]
fn a_signature_that_carries_the_reasoning_carries_no_key() {
    let mut turn = Turn::new(ClientProtocol::Chat, Ask::with_tools());
    turn.hear(ClientProtocol::Messages, leaky(3).stream(ClientProtocol::Messages)).unwrap();
    let tag = base64::Engine::decode(&base64::engine::general_purpose::STANDARD, &turn.heard().signatures[0]).unwrap();
    let tag = String::from_utf8_lossy(&tag);
    assert!(tag.contains(SIGNATURE) && tag.contains("It is [key], then."), "{tag}");
}

#[test]
fn only_a_telling_start_waits_and_it_then_passes_unchanged() {
    for api in ClientProtocol::ALL {
        let frames = Script { pace: 7, ..Script::says("sk-sk-Zq7/Lm9X, is no key of mine") }.frames(api);
        let mut turn = Turn::streamed(api);
        let (mut reading, mut heard) = (turn.begin(turn.primary(api)), Vec::new());
        for frame in &frames {
            turn.feed(&mut reading, frame).unwrap();
            heard.push(turn.heard().text.len());
        }
        heard.dedup();
        assert_eq!(heard.strip_prefix(&[0]).unwrap_or(&heard), [7, 21, 28, 33], "{api}");
        turn.finish(reading, [""]).unwrap();
        assert_eq!(turn.text_sent(), frames.concat());
    }
}

#[test]
fn a_key_is_not_completed_across_a_cut() {
    for (caller, provider) in pairs() {
        let script = Script { pace: 3, ..Script::says(&format!("The key I was sent is {KEY}, I think.")) };
        let mut turn = Turn::streamed(caller);
        let cut = script.stream_until(provider, "m9X");
        turn.attempt(turn.primary(provider), [&cut, overload(provider)].concat().as_bytes().chunks(1)).unwrap_err();
        assert_eq!(turn.heard().text, "The key I was sent is sk-sk");
        turn.attempt(fallback(provider), script.by("second").frames(provider)).unwrap();
        assert_eq!(turn.heard().text, "The key I was sent is sk-sk[key], I think.");
    }
}

#[test]
fn a_placeholder_stays_and_so_does_a_key_that_the_caller_sent() {
    let sent = Ask { extra: json!({"user": KEY}), ..Ask::default() };
    let placeholders = Ask { keys: Some(&["ollama", "sk-no-key-required"]), ..Ask::default() };
    for (ask, text) in [(sent, KEY), (placeholders, "run ollama with sk-no-key-required")] {
        let stream = Script { pace: 3, ..Script::says(text) }.stream(ClientProtocol::Responses);
        let mut turn = Turn::new(ClientProtocol::Responses, ask);
        turn.hear(ClientProtocol::Responses, &stream).unwrap();
        assert_eq!(turn.text_sent(), stream);
    }
}

#[test]
fn a_key_of_several_words_is_masked_too() {
    let mut turn =
        Turn::new(ClientProtocol::Chat, Ask { keys: Some(&["open sesame, if you please"]), ..Ask::default() });
    turn.hear(ClientProtocol::Chat, Script::says("I said open sesame, if you please.").stream(ClientProtocol::Chat))
        .unwrap();
    assert_eq!(turn.heard().text, "I said [key].");
}

#[test]
fn each_of_several_keys_is_masked_even_if_one_holds_another_or_came_with_the_request() {
    const KEYS: &[&str] = &["id=first-0123456789", "first-0123456789", "second-0123456789", "known-0123456789"];
    let text = "a second-0123456789 b known-0123456789 c id=first-0123456789 d second-0123456789.";
    for (caller, provider) in pairs() {
        for pace in [9, 1000] {
            let mut turn =
                Turn::new(caller, Ask { keys: Some(KEYS), extra: json!({"user": KEYS[3]}), ..Ask::default() });
            turn.hear(provider, Script { pace, ..Script::says(text) }.stream(provider)).unwrap();
            assert_eq!(turn.heard().text, "a [key] b known-0123456789 c id=[key] d [key].");
        }
    }
}

#[test]
fn a_key_with_a_backslash_or_a_quote_is_masked_and_breaks_no_json() {
    const KEYS: &[&str] = &[r"DOMAIN\0123456789abcdef", r#"pass-0123456789a"bc"#, r#"session="0123456789""#];
    for (key, shown) in KEYS.iter().zip(["[key]", "[key]", "[key]\""]) {
        for pace in [5, 1000] {
            let mut turn = Turn::new(ClientProtocol::Responses, Ask { keys: Some(KEYS), ..Ask::default() });
            turn.hear(
                ClientProtocol::Responses,
                Script { pace, ..Script::says(key) }.stream(ClientProtocol::Responses),
            )
            .unwrap();
            assert_eq!(turn.heard().text, shown);
            assert!(!turn.text_sent().contains("6789"), "{}", turn.text_sent());
        }
    }
}

#[test]
fn keys_that_overlap_take_no_other_text_with_them() {
    let keys: &[&str] = &["first-0123456789abcdef", "0123456789abcdef-second"];
    let mut turn = Turn::new(ClientProtocol::Chat, Ask { keys: Some(keys), ..Ask::default() });
    let script = Script { pace: 9, ..Script::says("Zürich éé first-0123456789abcdef-second.") };
    turn.hear(ClientProtocol::Chat, script.stream(ClientProtocol::Chat)).unwrap();
    assert_eq!(turn.heard().text, "Zürich éé [key][key].");
}

fn chat_events(events: impl IntoIterator<Item = Value>) -> Vec<String> {
    events.into_iter().map(|event| format!("data: {event}\n\n")).chain(["data: [DONE]\n\n".into()]).collect()
}

#[test]
fn a_key_in_a_field_that_nobody_reads_is_masked_in_place() {
    let event = |padding, other| json!({"choices": [{"delta": {"content": "a"}}], "obfuscation": padding, "x": other});
    let stream = chat_events([event("", ""), event(KEY, ""), event("", KEY)]).concat();
    let mut turn = Turn::streamed(ClientProtocol::Chat);
    turn.hear(ClientProtocol::Chat, escaped(&stream)).unwrap();
    assert_eq!(turn.text_sent(), stream.replace(KEY, "[key]"));
}

#[test]
fn a_key_in_pieces_fails_an_answer_with_several_choices() {
    for leaking in [0, 1] {
        let event = |index, text| json!({"choices": [{"index": index, "delta": {"content": text}}]});
        let pieces = [&KEY[..9], &KEY[9..20], &KEY[20..]];
        let events =
            chat_events(pieces.into_iter().flat_map(|piece| [event(leaking, piece), event(1 - leaking, "la")]));
        let mut turn = Turn::streamed(ClientProtocol::Chat);
        let failure = turn.attempt(turn.primary(ClientProtocol::Chat), events).unwrap_err();
        assert_eq!((failure.reason, turn.text_sent()), (Reason::BadResponse, String::new()));
    }
}

#[test]
fn the_input_of_a_providers_own_tool_is_left_out_if_it_spells_the_key() {
    let script = Script::says("Searching.").calling("call_1", "web_search", &json!({"query": KEY}).to_string());
    let stream = script.stream(ClientProtocol::Messages).replace(r#""type":"tool_use""#, r#""type":"server_tool_use""#);
    let mut turn = Turn::streamed(ClientProtocol::Messages);
    turn.hear(ClientProtocol::Messages, stream).unwrap();
    assert!(turn.heard().text == "Searching." && !turn.text_sent().contains("Lm9"), "{}", turn.text_sent());
}
