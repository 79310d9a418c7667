//! The fast path gives the verdict of the full parse, and no input causes a panic.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use protocol::ClientProtocol;

use super::provider::{Script, TEXT};
use super::turn::{Ask, Turn, fallback};

const SNIPPETS: [&[u8]; 22] = [
    b"",
    b"\"",
    b"\\",
    b"\\\"",
    b"\\u12",
    b"\\ud83d",
    b"\\q",
    b"\n",
    b"\n\n",
    b"\r",
    b"\t",
    b"\xff",
    b"\xe4\xb8",
    b"0",
    b"-",
    b".5",
    b"99999999999999999999",
    b"\",\"content\":\"",
    b"\",\"error\":\"x",
    b"\"},\"finish_reason\":\"stop\",\"x\":{\"y\":\"",
    b"}",
    b"null",
];

/// Which frame, where in it, how many bytes go, and what comes instead.
type Damage = (Index, Index, usize, &'static [u8]);

fn damages(most: usize) -> impl Strategy<Value = Vec<Damage>> {
    prop::collection::vec((any::<Index>(), any::<Index>(), 0..5_usize, select(&SNIPPETS[..])), 0..=most)
}

/// Most damage lands where a frame differs from the one before it, since that is where a template has its holes.
fn damaged(provider: ClientProtocol, damages: &[Damage]) -> Vec<Vec<u8>> {
    let script = Script { pace: 4, ..Script::agent() };
    let mut frames: Vec<_> = script.frames(provider).into_iter().map(String::into_bytes).collect();
    for (frame, place, removed, snippet) in damages {
        let position = 1 + frame.index(frames.len() - 1);
        let (before, frame) = (frames[position - 1].clone(), &mut frames[position]);
        let mut places = Vec::from_iter((0..frame.len()).filter(|at| before.get(*at) != frame.get(*at)).take(8));
        places.push(place.index(frame.len()));
        let at = *place.get(&places);
        frame.splice(at..(at + removed).min(frame.len()), snippet.iter().copied());
    }
    frames
}

fn config(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() }
}

proptest! {
    #![proptest_config(config(400))]

    #[test]
    fn a_template_agrees_with_the_full_parse(caller in select(&ClientProtocol::ALL[..]), provider in select(&ClientProtocol::ALL[..]), damages in damages(2)) {
        let frames = damaged(provider, &damages);
        // A comment that differs from frame to frame keeps every template from fitting.
        let play = |mark: &dyn Fn(usize) -> usize| {
            let mut turn = Turn::streamed(caller);
            let mut reading = turn.begin(turn.primary(provider));
            let mut steps = Vec::new();
            for (position, frame) in frames.iter().enumerate() {
                let marked = [format!(":#{:03}\n", mark(position)).as_bytes(), frame].concat();
                let progress = turn.feed(&mut reading, marked).map_err(|failure| failure.reason);
                steps.push((progress, reading.usage(), turn.sent.len()));
            }
            let outcome = turn.finish(reading, [""; 0]).map(drop).map_err(|failure| failure.reason);
            let sent = String::from_utf8_lossy(&turn.sent).split(":#").map(|piece| piece.trim_start_matches(char::is_numeric)).collect::<String>();
            (steps, outcome, sent, turn.answer.continuation().map(String::from))
        };
        prop_assert_eq!(play(&|_| 0), play(&|position| position));
    }

    #[test]
    fn damaged_replies_cause_no_panic(
        caller in select(&ClientProtocol::ALL[..]),
        providers in [select(&ClientProtocol::ALL[..]), select(&ClientProtocol::ALL[..]), select(&ClientProtocol::ALL[..])],
        damages in damages(6),
        noise in prop::collection::vec(any::<u8>(), 0..40),
        (size, is_whole, has_tools) in (1..900_usize, any::<bool>(), any::<bool>()),
    ) {
        let mut turn = Turn::new(caller, Ask { is_whole, has_tools, ..Ask::default() });
        let [first, second, third] = providers;
        let bodies = [noise, damaged(first, &damages).concat(), damaged(third, &damages).concat()];
        for (provider, body) in [first, first, second].into_iter().zip(bodies) {
            if turn.attempt(fallback(provider), body.chunks(size)).is_ok() {
                return Ok(());
            }
            turn.heartbeat(None);
        }
        turn.give_up();
        prop_assert!(str::from_utf8(&turn.sent).is_ok() || caller == first || caller == second);
    }
}

#[test]
fn a_long_answer_is_read_in_runs() {
    let text = TEXT.repeat(40);
    for provider in ClientProtocol::ALL {
        let mut turn = Turn::streamed(if provider == ClientProtocol::Chat {
            ClientProtocol::Gemini
        } else {
            ClientProtocol::Chat
        });
        turn.hear(provider, Script::says(&text).stream(provider)).unwrap();
        assert_eq!(turn.heard().text, text);
        assert!(super::caller::events(&turn.sent).len() < 10, "{provider} missed the fast path");
    }
}
