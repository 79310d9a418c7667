//! The client's constraints, enforced on a fallback.

use protocol::ClientProtocol;
use serde_json::{Value, json};

use super::pairs;
use super::provider::Script;
use super::turn::{Ask, Turn, fallback};

#[test]
fn a_stop_sequence_ends_the_text_however_it_is_split() {
    for (caller, provider) in pairs() {
        let members = match caller {
            ClientProtocol::Chat => json!({"stop": "\n</é>"}),
            ClientProtocol::Messages => json!({"stop_sequences": ["END", "\n</é>"]}),
            ClientProtocol::Gemini => json!({"generationConfig": {"stopSequences": ["\n</é>"]}}),
            ClientProtocol::Responses => continue,
        };
        for pace in [1, 2, 3, 7, 100] {
            let script = Script { pace, ..Script::says("a\n</b> allow\n</é> more").calling("call_1", "book", "{}") };
            let mut turn = Turn::new(caller, Ask::with_members(members.clone()));
            turn.attempt(fallback(provider), script.frames(provider)).unwrap();
            let output = turn.heard();
            assert_eq!((&*output.text, output.calls.len()), ("a\n</b> allow", 0), "{caller} from {provider}, {pace}");
            if caller == ClientProtocol::Messages {
                assert!(turn.text_sent().contains(r#""stop_reason":"stop_sequence","stop_sequence":"\n</é>""#));
            }
        }
    }
}

#[test]
fn json_is_unwrapped_from_a_code_fence_and_prose_fails() {
    for (caller, provider) in pairs() {
        let mut turn = Turn::new(caller, Ask { wants_json: true, ..Ask::default() });
        turn.attempt(fallback(provider), Script::says("Here it is: {}").frames(provider)).unwrap_err();
        assert!(turn.sent.is_empty());
        turn.attempt(fallback(provider), Script::says("```json\n{\"city\": \"Bled\"}\n```").frames(provider)).unwrap();
        assert_eq!(turn.heard().text, r#"{"city": "Bled"}"#, "{caller} from {provider}");
    }
}

fn find_violation(schema: &Value, answer: &Value) -> Option<String> {
    let format = json!({"response_format": {"type": "json_schema", "json_schema": {"name": "n", "schema": schema}}});
    let mut turn = Turn::new(ClientProtocol::Chat, Ask::with_members(format));
    let frames = Script::says(&answer.to_string()).frames(ClientProtocol::Chat);
    let failure = turn.attempt(fallback(ClientProtocol::Chat), frames).err()?;
    failure.message.split('`').nth(1).map(String::from)
}

#[test]
fn json_must_match_its_schema() {
    let schema = json!({
        "type": "object", "required": ["city"], "additionalProperties": false,
        "properties": {
            "city": {"enum": ["Bled", "Piran"]},
            "nights": {"type": "INTEGER", "nullable": true, "minimum": 1},
            "next": {"anyOf": [{"$ref": "#"}, {"type": "null"}]},
            "tags": {"type": "array", "items": {"$ref": "#/$defs/tag"}, "maxItems": 2},
        },
        "$defs": {"tag": {"type": ["string", "null"], "maxLength": 2}},
    });
    let cases = [
        (json!({"city": "Bled", "nights": null, "next": {"city": "Piran", "nights": 2.0}, "tags": ["éé", null]}), None),
        (json!([]), Some("type")),
        (json!({}), Some("required")),
        (json!({"city": "Rome"}), Some("enum")),
        (json!({"city": "Bled", "other": 1}), Some("additionalProperties")),
        (json!({"city": "Bled", "nights": 1.5}), Some("type")),
        (json!({"city": "Bled", "nights": 0}), Some("minimum")),
        (json!({"city": "Bled", "next": {}}), Some("anyOf")),
        (json!({"city": "Bled", "tags": ["abc"]}), Some("maxLength")),
        (json!({"city": "Bled", "tags": ["a", "b", "c"]}), Some("maxItems")),
    ];
    for (answer, expected) in cases {
        assert_eq!(find_violation(&schema, &answer).as_deref(), expected, "{answer}");
    }
}

#[test]
fn a_schema_with_exponential_recursion_terminates() {
    assert_eq!(find_violation(&json!({"allOf": [{"$ref": "#"}, {"$ref": "#"}]}), &json!({})), None);
}

#[test]
fn a_forced_call_must_name_the_chosen_tool() {
    for (caller, provider) in pairs() {
        let extra = match caller {
            ClientProtocol::Chat => json!({"tool_choice": {"type": "function", "function": {"name": "book"}}}),
            ClientProtocol::Responses => json!({"tool_choice": {"type": "function", "name": "book"}}),
            ClientProtocol::Messages => json!({"tool_choice": {"type": "tool", "name": "book"}}),
            ClientProtocol::Gemini => {
                json!({"toolConfig": {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": ["book"]}}})
            }
        };
        let mut turn = Turn::new(caller, Ask { extra, ..Ask::with_tools() });
        for script in [Script::says("Booked."), Script::says("").calling("call_1", "pay", "{}")] {
            turn.attempt(fallback(provider), script.frames(provider)).unwrap_err();
            assert!(turn.sent.is_empty(), "{caller} from {provider}");
        }
        turn.attempt(fallback(provider), Script::says("").calling("call_1", "book", "{}").frames(provider)).unwrap();
    }
}

#[test]
fn only_a_fallback_is_limited_to_one_call() {
    let ask = Ask { extra: json!({"parallel_tool_calls": false}), ..Ask::with_tools() };
    for (is_fallback, expected_count) in [(true, 1), (false, 2)] {
        let mut turn = Turn::new(ClientProtocol::Chat, ask.clone());
        let plan = if is_fallback { fallback(ClientProtocol::Chat) } else { turn.primary(ClientProtocol::Chat) };
        turn.attempt(plan, Script::agent().frames(ClientProtocol::Chat)).unwrap();
        assert_eq!(turn.heard().calls.len(), expected_count);
    }
}
