//! Signed reasoning reaches the caller tagged with its issuer, so that it can go back there and nowhere else.

use std::collections::HashSet;

use json::Str;
use protocol::{ClientProtocol, Compat, ModelFacts, Plan, Target, signature};
use serde_json::{Value, json};

use super::pairs;
use super::provider::{SIGNATURE, Script, TEXT, THOUGHT};
use super::turn::{Ask, Turn, fallback, issuer};

/// The signature, text and id of each seal that `provider` would get back.
fn seals(turn: &Turn, provider: ClientProtocol) -> Vec<[String; 3]> {
    let mut found = Vec::new();
    for tagged in turn.heard().signatures {
        let seals = signature::unwrap(Str::from_escaped(&tagged), issuer(provider)).expect("it is tagged");
        found.extend(
            seals
                .iter()
                .map(|seal| [seal.signature, seal.text.unwrap_or_default(), seal.id].map(|text| text.to_string())),
        );
    }
    found
}

#[test]
fn a_fallbacks_signature_carries_all_that_its_issuer_needs() {
    for (caller, provider) in pairs().filter(|(_, provider)| *provider != ClientProtocol::Chat) {
        for (is_whole, hides_reasoning) in [(false, false), (false, true), (true, false), (true, true)] {
            let mut turn = Turn::new(caller, Ask { is_whole, hides_reasoning, ..Ask::with_tools() });
            let chunks =
                if is_whole { vec![Script::agent().whole(provider)] } else { Script::agent().frames(provider) };
            turn.attempt(fallback(provider), chunks).unwrap();
            let text = if provider == ClientProtocol::Messages && caller != provider { THOUGHT } else { "" };
            let id = if provider == ClientProtocol::Responses { "rs_first" } else { "" };
            assert_eq!(seals(&turn, provider), [[SIGNATURE, text, id]], "{caller} from {provider}");
        }
    }
}

#[test]
fn a_signature_on_a_chat_tool_call_is_tagged_too() {
    let signed = format!(r#""id":"call_1","extra_content":{{"google":{{"thought_signature":"{SIGNATURE}"}}}}"#);
    for caller in ClientProtocol::ALL {
        let mut turn = Turn::new(caller, Ask::with_tools());
        turn.attempt(
            fallback(ClientProtocol::Chat),
            [Script::agent().stream(ClientProtocol::Chat).replace(r#""id":"call_1""#, &signed)],
        )
        .unwrap();
        assert_eq!(seals(&turn, ClientProtocol::Chat), [[SIGNATURE, "", ""]], "{caller}");
    }
}

/// A Chat reply that ends in a tool call, streamed with a chunk for each of `deltas`, or whole if there is one.
fn routed(deltas: &[Value], call_id: &str) -> String {
    let calls = json!([{"index": 0, "id": call_id, "function": {"name": "book", "arguments": "{}"}}]);
    if let [only] = deltas {
        let mut message = only.clone();
        message["tool_calls"] = calls;
        return json!({"id": "1", "choices": [{"message": message, "finish_reason": "tool_calls"}]}).to_string();
    }
    let chunk = |delta: &Value, reason: Option<&str>| {
        format!("data: {}\n\n", json!({"id": "1", "choices": [{"delta": delta, "finish_reason": reason}]}))
    };
    let reasoning: String = deltas.iter().map(|delta| chunk(delta, None)).collect();
    reasoning + &chunk(&json!({"tool_calls": calls}), Some("tool_calls")) + "data: [DONE]\n\n"
}

#[test]
fn each_signed_reasoning_detail_keeps_its_own_text() {
    let detail = |text, signature| json!({"type": "reasoning.text", "text": text, "signature": signature});
    let delta = |text, signature| json!({"reasoning": text, "reasoning_details": [detail(text, signature)]});
    let pieces = [("a", ""), ("b", ""), ("c", ""), ("d", ""), ("", "one"), ("e", ""), ("f", "two"), ("", "two")];
    let streamed = pieces.map(|(text, signature)| delta(text, signature));
    let whole = [json!({"reasoning": "abcdef", "reasoning_details": [detail("abcd", "one"), detail("ef", "two")]})];
    for caller in [ClientProtocol::Responses, ClientProtocol::Messages, ClientProtocol::Gemini] {
        for (deltas, hides_reasoning) in [(&streamed[..], false), (&streamed, true), (&whole, false)] {
            let mut turn = Turn::new(caller, Ask { is_whole: deltas.len() == 1, hides_reasoning, ..Ask::with_tools() });
            turn.attempt(fallback(ClientProtocol::Chat), [routed(deltas, "call_1")]).unwrap();
            assert_eq!(seals(&turn, ClientProtocol::Chat), [["one", "abcd", ""], ["two", "ef", ""]], "{caller}");
            assert!(hides_reasoning || turn.heard().reasoning == "abcdef", "{caller}");
        }
    }
}

#[test]
fn an_encrypted_reasoning_detail_follows_its_call_to_a_new_id() {
    let (long_call, long_item) = (format!("tool_{}", "x".repeat(40)), format!("rs_{}", "x".repeat(50)));
    let detail = |data, id| json!({"type": "reasoning.encrypted", "data": data, "id": id});
    let reply = [json!({"reasoning_details": [detail("one", &long_call), detail("two", &long_item)]})];
    for caller in ClientProtocol::ALL {
        let mut turn = Turn::new(caller, Ask { is_whole: true, ..Ask::with_tools() });
        turn.attempt(fallback(ClientProtocol::Chat), [routed(&reply, &long_call)]).unwrap();
        let call_id = turn.heard().call_ids.remove(0);
        if caller == ClientProtocol::Chat {
            let sent = turn.text_sent();
            assert_eq!((sent.matches(&call_id).count(), sent.contains(&long_item)), (2, true), "{sent}");
        } else {
            assert_eq!(
                seals(&turn, ClientProtocol::Chat),
                [["one", "", &call_id], ["two", "", &long_item]],
                "{caller}"
            );
        }
    }
}

#[test]
fn unsigned_reasoning_of_a_fallback_still_shows_who_wrote_it() {
    let mut frames = Script::agent().frames(ClientProtocol::Messages);
    frames.retain(|frame| !frame.contains("signature_delta"));
    let unsigned_call = Script::says("").calling("", "book", "{}").frames(ClientProtocol::Gemini);
    for (api, frames) in [(ClientProtocol::Messages, frames), (ClientProtocol::Gemini, unsigned_call)] {
        let mut turn = Turn::new(api, Ask::with_tools());
        turn.attempt(fallback(api), frames).unwrap();
        assert_eq!((turn.heard().signatures.len(), seals(&turn, api).len()), (1, 0), "{api}");
    }
}

#[test]
fn reasoning_that_was_cut_goes_back_to_nobody() {
    for api in [ClientProtocol::Messages, ClientProtocol::Responses] {
        let mut turn = Turn::streamed(api);
        turn.attempt(fallback(api), [Script::agent().stream_until(api, "Trains")]).unwrap_err();
        turn.hear(api, Script::says(TEXT).by("second").stream(api)).unwrap();
        let tag = turn.heard().signatures.remove(0);
        assert!(
            signature::is_tagged(tag.as_bytes()) && signature::unwrap(Str::from_escaped(&tag), issuer(api)).is_none()
        );
    }
}

#[test]
fn reasoning_is_not_shown_to_a_messages_caller_that_did_not_ask() {
    let mut turn = Turn::new(ClientProtocol::Messages, Ask { hides_reasoning: true, ..Ask::whole() });
    turn.hear(ClientProtocol::Chat, Script::says(TEXT).thinking().whole(ClientProtocol::Chat)).unwrap();
    assert!(turn.text_sent().contains(r#""content":[{"type":"text""#), "{}", turn.text_sent());
}

#[test]
fn a_fallbacks_call_ids_are_ones_that_every_provider_takes_back() {
    let script = Script::says("").calling("functions.book:0", "book", "{}");
    for (caller, provider) in pairs().filter(|pair| *pair != (ClientProtocol::Gemini, ClientProtocol::Gemini)) {
        let mut turn = Turn::new(caller, Ask::with_tools());
        turn.attempt(fallback(provider), script.frames(provider)).unwrap();
        let id = turn.heard().call_ids.remove(0);
        assert!(
            (1..=40).contains(&id.len()) && id.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_'),
            "{id}"
        );
    }
}

#[test]
fn a_model_that_numbers_each_answers_calls_from_zero_repeats_no_id_in_a_conversation() {
    let target =
        Target::new(ClientProtocol::Chat, "lab", "http://localhost", "one", ModelFacts::default(), &Compat::default());
    for given in ["call_0", "0", "functions.book:0"] {
        let (mut messages, mut ids) = (vec![json!({"role": "user", "content": "Go."})], HashSet::new());
        for id in 1..4 {
            let mut turn = Turn::new(
                ClientProtocol::Messages,
                Ask { id, extra: json!({"messages": messages}), ..Ask::with_tools() },
            );
            let plan = turn.request.prepare(&target, Plan::new(issuer(ClientProtocol::Messages))).unwrap().reply;
            turn.attempt(plan, Script::says("").calling(given, "book", "{}").frames(ClientProtocol::Chat)).unwrap();
            let id = turn.heard().call_ids.remove(0);
            messages.push(json!({"role": "assistant", "content": [{"type": "tool_use", "id": id, "name": "book"}]}));
            messages.push(json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": id}]}));
            assert!(ids.insert(id), "{given}");
        }
        assert_eq!(ids.contains(given), !given.contains(':'), "an id that will do is kept");
    }
}
