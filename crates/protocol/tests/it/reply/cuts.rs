//! A cut answer is never passed off as whole, and a tool call arrives whole and once, or not at all.

use std::collections::HashSet;

use protocol::{ClientProtocol, Resume};
use serde_json::json;

use super::provider::{Script, TEXT, overload};
use super::recovery::NOTICE;
use super::turn::{Ask, Turn, fallback};

/// Small, because every test here is quadratic in its length.
const SHORT: &str = "Zürich, \"21:40\"\n🚆 and on";

fn agent() -> Script {
    Script { pace: 10, thought: Some("Hm."), ..Script::says(SHORT).calling("call_1", "book", r#"{"nights":3}"#) }
}

/// Where the stream's last needed byte ends: that of the JSON with the stop reason.
fn whole_from(provider: ClientProtocol, stream: &str) -> usize {
    let reason = match provider {
        ClientProtocol::Chat => "\"finish_reason\":\"",
        ClientProtocol::Responses => "\"type\":\"response.completed",
        ClientProtocol::Messages => "\"stop_reason\":\"",
        ClientProtocol::Gemini => "finishReason",
    };
    let at = stream.find(reason).unwrap();
    at + stream[at..].find(['\r', '\n']).unwrap()
}

fn cut_at_every_byte(caller: ClientProtocol, provider: ClientProtocol) {
    let (stream, again) = (agent().stream(provider), agent().by("second").stream(provider));
    let asked = Turn::new(caller, Ask::with_tools());
    let whole_from = whole_from(provider, &stream);
    // Cuts that leave the caller with the same bytes are recovered alike, so each is followed up once.
    let mut outcomes = HashSet::new();
    for at in 0..=stream.len() {
        let mut turn = asked.again();
        let is_whole = turn.hear(provider, &stream.as_bytes()[..at]).is_ok();
        assert_eq!(is_whole, at >= whole_from, "{provider} cut at {at}");
        if !outcomes.insert(turn.sent.clone()) {
            continue;
        }
        let mut expected = SHORT.to_owned();
        if !is_whole {
            let heard = turn.heard();
            assert!(
                SHORT.starts_with(&heard.text) && heard.stop.is_none() && !turn.text_sent().contains("book"),
                "{heard:?}"
            );
            assert_eq!(turn.resume, Some(if heard.text.is_empty() { Resume::Unseen } else { Resume::Recover }));
            if !heard.text.is_empty() {
                expected = [&heard.text, NOTICE, SHORT].concat();
            }
            turn.attempt(fallback(provider), [&again]).unwrap();
        }
        let heard = turn.heard();
        assert_eq!((heard.text, heard.stop.is_some()), (expected, true), "{provider} cut at {at}");
        assert_eq!(heard.calls, [("book".into(), json!({"nights": 3}))], "{provider} cut at {at}");
    }
}

fn split_at_every_byte(caller: ClientProtocol, provider: ClientProtocol) {
    let stream = agent().stream(provider).into_bytes();
    let asked = Turn::new(caller, Ask::with_tools());
    let play = |chunks: &mut dyn Iterator<Item = &[u8]>| {
        let mut turn = asked.again();
        turn.attempt(turn.primary(provider), chunks).unwrap();
        turn
    };
    let expected = play(&mut stream.chunks(1)).heard();
    assert_eq!((&*expected.text, expected.calls.len()), (SHORT, 1));
    let mut outcomes = HashSet::new();
    for at in 0..=stream.len() {
        let turn = play(&mut [&stream[..at], &stream[at..]].into_iter());
        if outcomes.insert(turn.sent.clone()) {
            assert_eq!(turn.heard(), expected, "{provider} split at {at}");
            assert!(caller != provider || turn.sent == stream, "{provider} split at {at}");
        }
    }
}

fn fail_after_every_event(caller: ClientProtocol, provider: ClientProtocol) {
    let frames = Script::says(TEXT).thinking().frames(provider);
    for count in 0..frames.len() {
        let cut_turn = || {
            let mut turn = Turn::streamed(caller);
            let chunks = frames[..count].iter().map(String::as_str).chain([overload(provider)]);
            turn.attempt(turn.primary(provider), chunks).unwrap_err();
            turn
        };
        let mut spent = cut_turn();
        spent.give_up();
        assert_eq!((spent.heard().stop, spent.heard().error.as_deref()), (None, Some("No model could answer.")));

        let mut recovered = cut_turn();
        recovered.attempt(fallback(provider), Script::says(TEXT).by("second").frames(provider)).unwrap();
        assert_eq!(recovered.heard().text, TEXT, "{provider} failed after {count} events");
    }
}

macro_rules! for_each_caller {
    ($($module:ident $caller:ident,)*) => {$(
        mod $module {
            use protocol::ClientProtocol;

            #[test]
            fn cut_at_every_byte() {
                ClientProtocol::ALL.into_iter().for_each(|provider| super::cut_at_every_byte(ClientProtocol::$caller, provider));
            }

            #[test]
            fn split_at_every_byte() {
                ClientProtocol::ALL.into_iter().for_each(|provider| super::split_at_every_byte(ClientProtocol::$caller, provider));
            }

            #[test]
            fn fail_after_every_event() {
                ClientProtocol::ALL.into_iter().for_each(|provider| super::fail_after_every_event(ClientProtocol::$caller, provider));
            }
        }
    )*};
}

for_each_caller! { chat Chat, responses Responses, messages Messages, gemini Gemini, }

#[test]
fn text_that_is_read_together_with_an_error_is_not_shown_so_the_next_answer_needs_no_notice() {
    for (caller, provider) in super::pairs() {
        let mut turn = Turn::new(caller, Ask::with_tools());
        let read = Script::says(TEXT).stream_until(provider, "night") + overload(provider) + "\n";
        turn.hear(provider, read).unwrap_err();
        assert_eq!((turn.resume, turn.text_sent()), (Some(Resume::Unseen), String::new()));
        turn.attempt(fallback(provider), Script::says(TEXT).by("second").frames(provider)).unwrap();
        assert_eq!(turn.heard().text, TEXT);
    }
}

#[test]
fn a_body_cut_at_any_byte_fails() {
    for provider in ClientProtocol::ALL {
        let body = agent().whole(provider);
        for at in 0..body.len() {
            let mut turn = Turn::new(provider, Ask::whole());
            assert!(
                turn.hear(provider, &body.as_bytes()[..at]).is_err() && turn.sent.is_empty(),
                "{provider} cut at {at}"
            );
        }
    }
}
