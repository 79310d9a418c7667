//! Tool calls from deltas of every shape.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use protocol::{ClientProtocol, Reason};
use serde_json::{Value, json};

use super::provider::{build_chat_chunk, encode_stream};
use super::turn::{Ask, Turn, fallback};

const CALLERS: [ClientProtocol; 3] = [ClientProtocol::Chat, ClientProtocol::Messages, ClientProtocol::Responses];

#[derive(Clone, Debug)]
struct DeltaShape {
    index: &'static str,
    id: &'static str,
    name: &'static str,
    arguments: &'static str,
    fragment_length: usize,
}

impl DeltaShape {
    fn build_deltas(&self, call_index: usize, name: &str, arguments: &Value) -> Vec<Value> {
        let split = |text: String| {
            let characters: Vec<char> = text.chars().collect();
            characters.chunks(self.fragment_length).map(|chunk| json!(String::from_iter(chunk))).collect()
        };
        let fragments: Vec<Value> = match self.arguments {
            "object" => vec![arguments.clone()],
            "doubly encoded" => split(json!(arguments.to_string()).to_string()),
            "placeholder" => split(format!("{{}}{arguments}")),
            "repeated" => split(format!("{arguments}{arguments}")),
            _ => split(arguments.to_string()),
        };
        let mut functions = match self.name {
            "split" => vec![json!({"name": name[..4]}), json!({"name": name[4..]})],
            "cumulative" => vec![json!({"name": name[..4]}), json!({"name": name})],
            _ => vec![json!({"name": name, "arguments": ""})],
        };
        let repeated_name = (self.name == "repeated").then_some(name);
        functions.extend(fragments.iter().map(|fragment| json!({"name": repeated_name, "arguments": fragment})));
        let build_delta = |(delta_index, function): (usize, Value)| {
            let id = match self.id {
                "missing" => None,
                "changing" if function["name"].is_null() => Some(format!("id{call_index}x{delta_index}")),
                _ => (delta_index == 0 || self.id == "repeated").then(|| format!("id{call_index}x")),
            };
            let index = match self.index {
                "missing" => None,
                "constant" => Some(0),
                "from one" => Some(call_index + 1),
                _ => Some(call_index),
            };
            json!({"index": index, "id": id, "type": "function", "function": function})
        };
        functions.into_iter().enumerate().map(build_delta).collect()
    }
}

fn generate_shape() -> impl Strategy<Value = DeltaShape> {
    let select = prop::sample::select::<&str>;
    (
        select(vec!["standard", "missing", "constant", "from one"]),
        select(vec!["standard", "missing", "repeated", "changing"]),
        select(vec!["standard", "split", "cumulative", "repeated"]),
        select(vec!["standard", "object", "doubly encoded", "placeholder", "repeated"]),
        1..20_usize,
    )
        .prop_map(|(index, id, name, arguments, fragment_length)| DeltaShape {
            index,
            id,
            name,
            arguments,
            fragment_length,
        })
        // A repeated name after complete arguments, with neither id nor index, is how a second call starts.
        .prop_filter("ambiguous", |shape| {
            let has_two_values = ["placeholder", "repeated"].contains(&shape.arguments);
            !(has_two_values && shape.name == "repeated" && shape.index == "missing" && shape.id != "repeated")
        })
}

fn encode_deltas(deltas: impl IntoIterator<Item = Value>, finish_reason: Option<&str>) -> String {
    let chunks = deltas.into_iter().map(|delta| build_chat_chunk(json!({"tool_calls": [delta]}), None));
    let first_chunk = build_chat_chunk(json!({"role": "assistant"}), None);
    let last_chunk = build_chat_chunk(json!({}), finish_reason);
    encode_stream([first_chunk].into_iter().chain(chunks).chain([last_chunk])) + "data: [DONE]\n\n"
}

fn build_call(index: u64, name: &str, arguments: &str) -> Value {
    json!({"index": index, "id": "call_a", "type": "function", "function": {"name": name, "arguments": arguments}})
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, rng_seed: RngSeed::Fixed(16), ..ProptestConfig::default() })]

    #[test]
    fn each_call_arrives_complete_and_once(
        shape in generate_shape(),
        cities in prop::collection::vec(r#"[a-z{}"\\ é]{0,8}"#, 1..=2),
        caller in prop::sample::select(&CALLERS[..]),
    ) {
        let names = ["get_weather", "book_room"].map(String::from);
        let expected: Vec<_> = names.into_iter().zip(cities.iter().map(|city| json!({"city": city}))).collect();
        let deltas = expected.iter().enumerate().flat_map(|(index, (name, arguments))| shape.build_deltas(index, name, arguments));
        let mut turn = Turn::new(caller, Ask::with_city_tools(caller));
        turn.attempt(fallback(ClientProtocol::Chat), [encode_deltas(deltas, Some("tool_calls"))]).unwrap();
        prop_assert_eq!(turn.heard().calls, expected);
    }
}

#[test]
fn duplicates_concatenations_and_template_tokens_are_repaired_for_a_primary_too() {
    let (bled, piran) = (r#"{"city":"Bled"}"#, r#"{"city":"Piran"}"#);
    let cases = [
        (vec![build_call(0, "book_room", bled), build_call(1, "book_room", bled)], vec!["Bled"]),
        (vec![build_call(0, "book_room", &[bled, piran].concat())], vec!["Bled", "Piran"]),
        (vec![build_call(0, "book_room<|channel|>commentary", bled)], vec!["Bled"]),
        (vec![build_call(0, "functions.book_room:0", bled)], vec!["Bled"]),
    ];
    for caller in CALLERS {
        for (deltas, cities) in &cases {
            let mut turn = Turn::new(caller, Ask::with_city_tools(caller));
            turn.hear(ClientProtocol::Chat, encode_deltas(deltas.clone(), Some("tool_calls"))).unwrap();
            let expected: Vec<_> = cities.iter().map(|city| ("book_room".to_owned(), json!({"city": city}))).collect();
            assert_eq!(turn.heard().calls, expected, "{caller}: {deltas:?}");
        }
    }
}

#[test]
fn a_primarys_unindexed_call_passes_unchanged() {
    let delta = json!({"id": "call_a", "function": {"name": "book_room", "arguments": "{}"}});
    let stream = encode_deltas([delta], Some("stop"));
    let mut turn = Turn::new(ClientProtocol::Chat, Ask::with_city_tools(ClientProtocol::Chat));
    turn.hear(ClientProtocol::Chat, &stream).unwrap();
    assert_eq!(turn.text_sent(), stream);
}

#[test]
fn a_call_without_required_arguments_is_not_delivered_after_an_abnormal_end() {
    for caller in CALLERS {
        for arguments in ["", "{}", r#"{"nights":2}"#] {
            let deltas = [build_call(0, "book_room", arguments)];
            let mut turn = Turn::new(caller, Ask::with_city_tools(caller));
            let failure = turn.hear(ClientProtocol::Chat, encode_deltas(deltas.clone(), None)).unwrap_err();
            assert_eq!(failure.reason, Reason::BadResponse);
            let text = encode_stream([build_chat_chunk(json!({"content": "Booking."}), None)]);
            turn.hear(ClientProtocol::Chat, text + &encode_deltas(deltas, Some("length"))).unwrap();
            assert!(!turn.text_sent().contains("book_room"), "{caller}: {arguments}");
        }
    }
}

#[test]
fn the_majority_of_a_responses_calls_copies_wins() {
    let (complete, stale) = (r#"{"city":"Bled"}"#, r#"{"city":"Bl"}"#);
    let build_item = |arguments: &str| json!({"type": "function_call", "id": "fc_1", "call_id": "call_a", "name": "book_room", "arguments": arguments});
    let cases = [(stale, Some(complete), true), ("", None, true), ("{}", Some(complete), true), (stale, None, false)];
    for caller in CALLERS {
        for (done_arguments, final_arguments, is_usable) in cases {
            let output = Vec::from_iter(final_arguments.map(build_item));
            let stream = encode_stream([
                json!({"type": "response.output_item.added", "output_index": 0, "item": build_item("")}),
                json!({"type": "response.function_call_arguments.delta", "output_index": 0, "delta": complete}),
                json!({"type": "response.output_item.done", "output_index": 0, "item": build_item(done_arguments)}),
                json!({"type": "response.completed", "response": {"status": "completed", "output": output}}),
            ]);
            let mut turn = Turn::new(caller, Ask::with_city_tools(caller));
            assert_eq!(turn.hear(ClientProtocol::Responses, stream).is_ok(), is_usable);
            if is_usable {
                assert_eq!(turn.heard().calls, [("book_room".into(), json!({"city": "Bled"}))]);
            }
        }
    }
}

#[test]
fn a_placeholder_or_reformatted_duplicate_is_not_a_second_call() {
    let bled = r#"{"city":"Bled"}"#;
    let build_delta = |index: Option<u64>, id: Option<&str>, arguments: &str| json!({"index": index, "id": id, "type": "function", "function": {"name": "book_room", "arguments": arguments}});
    let changing_ids = [("a", ""), ("b", &bled[..5]), ("c", &bled[5..])];
    let cases = [
        (changing_ids.map(|(id, arguments)| build_delta(Some(0), Some(id), arguments)).to_vec(), 1),
        (vec![build_call(0, "book_room", ""), build_call(1, "book_room", bled)], 1),
        (vec![build_call(0, "book_room", "{}"), build_call(1, "book_room", bled)], 1),
        (vec![build_delta(None, Some("a"), bled), build_delta(None, None, "")], 1),
        (vec![build_call(0, "book_room", bled), build_call(1, "book_room", r#"{ "city": "Bled" }"#)], 1),
        (vec![build_delta(Some(0), Some("a"), bled), build_delta(Some(1), Some("b"), "{}")], 2),
    ];
    for caller in CALLERS {
        for (deltas, expected_count) in &cases {
            let mut turn = Turn::new(caller, Ask::with_city_tools(caller));
            turn.hear(ClientProtocol::Chat, encode_deltas(deltas.clone(), Some("tool_calls"))).unwrap();
            let calls = turn.heard().calls;
            assert_eq!((calls.len(), &calls[0].1), (*expected_count, &json!({"city": "Bled"})), "{caller}: {deltas:?}");
        }
    }
}
