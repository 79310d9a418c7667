//! What follows when text that the caller already has is cut.

use protocol::{ClientProtocol, FailureDetail, Reason, Resume, StreamRecoveryMode};
use serde_json::json;

use super::pairs;
use super::provider::{Script, TEXT, THOUGHT};
use super::turn::{Ask, Turn, fallback};

pub const NOTICE: &str = "\n\n[pinchhit: the answer above was cut off. A new answer follows, from provider/model.]\n\n";
/// The first three deltas of the text.
const START: &str = "The night train leaves Zürich at 21:";
const OTHER: &str = "Fly to Trieste and take the bus.";

fn cut_turn(caller: ClientProtocol, provider: ClientProtocol, ask: Ask) -> Turn {
    let mut turn = Turn::new(caller, ask);
    turn.hear(provider, Script::says(TEXT).thinking().stream_until(provider, "at 21:")).unwrap_err();
    turn
}

fn triples() -> impl Iterator<Item = (ClientProtocol, ClientProtocol, ClientProtocol)> {
    pairs().flat_map(|(caller, first)| ClientProtocol::ALL.map(|second| (caller, first, second)))
}

#[test]
fn any_model_can_finish_any_others_text() {
    for (caller, first, second) in triples() {
        let mut turn = cut_turn(caller, first, Ask::default());
        assert_eq!((turn.resume, turn.answer.continuation()), (Some(Resume::Recover), Some(START)));
        turn.heartbeat(None);
        turn.attempt(fallback(second), Script::says(&TEXT[10..]).thinking().by("second").frames(second)).unwrap();
        let heard = turn.heard();
        assert_eq!(
            (&*heard.text, &*heard.reasoning, heard.stop.is_some()),
            (TEXT, THOUGHT, true),
            "{caller}: {first}, {second}"
        );
    }
}

#[test]
fn a_different_answer_follows_a_notice() {
    for (caller, first, second) in triples() {
        let mut turn = cut_turn(caller, first, Ask::default());
        let other = Script::says(OTHER).thinking().by("second").frames(second);
        assert_eq!(turn.attempt(fallback(second), &other).unwrap_err().detail, Some(FailureDetail::JoinUnverified));
        assert_eq!((turn.answer.continuation(), &*turn.heard().text), (None, START));
        turn.attempt(fallback(second), &other).unwrap();
        assert_eq!(turn.heard().text, [START, NOTICE, OTHER].concat(), "{caller}: {first}, {second}");
    }
}

#[test]
fn a_cut_in_periodic_text_is_not_continued() {
    let text = format!("{}end", "[0, 0, 0],\n".repeat(40));
    let mut turn = Turn::streamed(ClientProtocol::Chat);
    turn.hear(ClientProtocol::Chat, Script::says(&text).frames(ClientProtocol::Chat)[..30].concat()).unwrap_err();
    assert_eq!((turn.resume, turn.answer.continuation()), (Some(Resume::Recover), None));
}

#[test]
fn a_turn_with_tools_is_asked_afresh() {
    for (caller, first, second) in triples() {
        let mut turn = cut_turn(caller, first, Ask::with_tools());
        assert_eq!((turn.resume, turn.answer.continuation()), (Some(Resume::Recover), None));
        turn.hear(second, Script::says("").calling("call_1", "book", "{}").by("second").stream(second)).unwrap();
        assert_eq!(
            (turn.heard().text, turn.heard().calls.len()),
            ([START, NOTICE].concat(), 1),
            "{caller}: {first}, {second}"
        );
    }
}

#[test]
fn the_notice_stands_outside_a_cut_code_block() {
    let mut turn = Turn::new(ClientProtocol::Chat, Ask::with_tools());
    turn.hear(ClientProtocol::Chat, Script::says("```sh\nls -l /tmp").stream_until(ClientProtocol::Chat, "/tmp"))
        .unwrap_err();
    turn.hear(ClientProtocol::Chat, Script::says(OTHER).stream(ClientProtocol::Chat)).unwrap();
    assert_eq!(turn.heard().text, ["```sh\nls -l /tmp\n```", NOTICE, OTHER].concat());
}

#[test]
fn an_answer_is_recovered_twice_counting_only_attempts_that_added_text() {
    for (caller, provider) in pairs() {
        let mut turn = cut_turn(caller, provider, Ask::default());
        let steps = [
            ("at 21:", Resume::Recover),
            (r"40,\n", Resume::Recover),
            ("The night", Resume::Recover),
            ("or no", Resume::GiveUp),
        ];
        for (until, resume) in steps {
            turn.hear(provider, Script::says(TEXT).stream_until(provider, until)).unwrap_err();
            assert_eq!(turn.resume, Some(resume), "{caller} from {provider}, until {until}");
        }
        turn.give_up();
        let heard = turn.heard();
        assert!(TEXT.starts_with(&heard.text) && heard.stop.is_none() && heard.error.is_some(), "{heard:?}");
    }
}

#[test]
fn a_second_cut_goes_on_from_the_fresh_answer_alone() {
    let mut turn = cut_turn(ClientProtocol::Chat, ClientProtocol::Chat, Ask::default());
    for _ in 0..2 {
        turn.hear(ClientProtocol::Chat, Script::says(OTHER).stream_until(ClientProtocol::Chat, "and take"))
            .unwrap_err();
    }
    assert_eq!(turn.answer.continuation(), Some("Fly to Trieste and take "));
}

#[test]
fn an_empty_answer_cannot_end_a_cut_one() {
    let mut turn = cut_turn(ClientProtocol::Chat, ClientProtocol::Chat, Ask::default());
    assert_eq!(
        turn.hear(ClientProtocol::Chat, Script::says("").stream(ClientProtocol::Chat)).unwrap_err().reason,
        Reason::EmptyResponse
    );
    assert_eq!(turn.answer.continuation(), Some(START));
}

#[test]
fn cut_reasoning_or_white_space_needs_no_notice() {
    for (caller, first, second) in triples() {
        for (script, until, kept) in
            [(Script::says(TEXT).thinking(), "Trains", ""), (Script::says("\n\n"), r"\n\n", "\n\n")]
        {
            let mut turn = Turn::streamed(caller);
            turn.hear(first, script.stream_until(first, until)).unwrap_err();
            assert_eq!(turn.resume, Some(Resume::Unseen));
            turn.hear(second, Script::says(OTHER).thinking().by("second").stream(second)).unwrap();
            assert_eq!(turn.heard().text, [kept, OTHER].concat(), "{caller}: {first}, {second}");
        }
    }
}

#[test]
fn held_answers_and_structured_output_start_afresh_unseen() {
    let asks =
        [Ask { mid_answer: StreamRecoveryMode::Hold, ..Ask::default() }, Ask { wants_json: true, ..Ask::default() }];
    for ((caller, provider), ask) in pairs().flat_map(|pair| asks.clone().map(|ask| (pair, ask))) {
        let mut turn = cut_turn(caller, provider, ask);
        assert_eq!((turn.resume, turn.sent.len()), (Some(Resume::Unseen), 0), "{caller} from {provider}");
        let answer = json!({"route": OTHER}).to_string();
        turn.attempt(turn.primary(provider), Script::says(&answer).frames(provider)).unwrap();
        assert_eq!(turn.heard().text, answer);
    }
}

#[test]
fn the_other_modes_give_up_or_discard() {
    for (mid_answer, resume) in
        [(StreamRecoveryMode::Error, Resume::GiveUp), (StreamRecoveryMode::Replace, Resume::Discard)]
    {
        let turn = cut_turn(ClientProtocol::Chat, ClientProtocol::Gemini, Ask { mid_answer, ..Ask::default() });
        assert_eq!((turn.resume, turn.answer.continuation()), (Some(resume), None));
    }
}

#[test]
fn several_choices_end_together_and_cannot_be_recovered() {
    let chunk = |index: u64, finish: Option<&str>| {
        format!(
            "data: {}\n\n",
            json!({"choices": [{"index": index, "delta": {"content": "a"}, "finish_reason": finish}]})
        )
    };
    let chunks = [chunk(0, None), chunk(1, None), chunk(0, Some("stop")), chunk(1, Some("stop"))];
    let mut turn = Turn::streamed(ClientProtocol::Chat);
    turn.hear(ClientProtocol::Chat, chunks[..3].concat()).unwrap_err();
    assert_eq!(turn.resume, Some(Resume::GiveUp));
    Turn::streamed(ClientProtocol::Chat).hear(ClientProtocol::Chat, chunks.concat()).unwrap();
}
