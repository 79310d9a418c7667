use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::translation::conversation;
use super::*;
use crate::seeded;

const KEYS: &str = "type role content text parts id name arguments input output tool_calls tool_call_id call_id signature \
    thinking thought thoughtSignature functionCall functionResponse reasoning reasoning_details reasoning_content extra_content \
    cache_control source data url image_url file tools strict properties anyOf items max_tokens max_completion_tokens \
    reasoning_effort budget_tokens thinkingConfig thinkingLevel stop top_p system namespace encrypted_content context_management";
const WORDS: &str = "user assistant model tool system developer text thinking tool_use tool_result image document reasoning \
    function custom namespace function_call function_call_output enabled adaptive high object data:;base64, data:\n,é \
    https://a.example/é.pdf <think>a</think> cGluY2hoaXQx cGluY2hoaXQxWzFd \" \\ c1 x:1";

fn words(list: &'static str) -> impl Strategy<Value = &'static str> {
    select(list.split(' ').collect::<Vec<_>>())
}

/// JSON made of the APIs' own vocabulary, which gets far deeper into the readers than noise does.
fn plausible() -> impl Strategy<Value = Value> {
    let oddities = vec![json!(null), json!(""), json!(true), json!(0), json!(-1), json!(1.5), json!(u64::MAX)];
    let leaf = prop_oneof![2 => words(WORDS).prop_map(Value::from), 1 => select(oddities)];
    leaf.prop_recursive(3, 12, 3, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::vec((words(KEYS), inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

fn pointers(value: &Value, here: String, all: &mut Vec<String>) {
    let members = value.as_object().into_iter().flatten().map(|(key, inner)| (key.clone(), inner));
    let items = value.as_array().into_iter().flatten().enumerate().map(|(place, inner)| (place.to_string(), inner));
    members.chain(items).for_each(|(step, inner)| pointers(inner, format!("{here}/{step}"), all));
    all.push(here);
}

static TARGETS: LazyLock<Vec<Target>> = LazyLock::new(targets);

fn targets() -> Vec<Target> {
    let small = ModelFacts {
        context_window: Some(900),
        max_tokens: Some(400),
        reasoning: Some(false),
        ..ModelFacts::default()
    };
    let fussy = json!({
        "supportsStrictMode": false, "supportsCacheControl": false, "requiresStringContent": true, "supportsCustomTools": false,
        "requiresReasoningContentOnAssistantMessages": true, "unsupportedToolSchemaKeywords": ["required"], "toolCallIds": "none",
    });
    let names =
        ["acme/one", "openai/gpt-5.4", "anthropic/claude-haiku-4-5", "google/gemini-3-pro", "mistral/mistral-large"];
    let of_api =
        |api| names.map(|name| named(api, name)).into_iter().chain([configured(api, "acme/two", small, fussy.clone())]);
    ClientProtocol::ALL.into_iter().flat_map(of_api).collect()
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn any_request_gives_a_clear_error_or_the_same_valid_json_twice(
        caller in select(&ClientProtocol::ALL[..]),
        changes in prop::collection::vec((any::<Index>(), prop::option::of(words(KEYS)), plausible()), 1..8),
        continuation in prop::option::of("\\PC{0,70}"),
        is_head: bool,
        rejection in select(&["Invalid request", "Invalid signature in thinking block", "Unknown field `cache_control`", "not a regex"][..]),
    ) {
        let mut body = conversation(caller);
        for (place, key, new) in changes {
            let mut all = Vec::new();
            pointers(&body, String::new(), &mut all);
            match (body.pointer_mut(place.get::<String>(&all)).unwrap(), key) {
                (Value::Object(members), Some(key)) => _ = members.insert(key.into(), new),
                (Value::Array(items), Some(_)) => items.insert(place.index(items.len() + 1), new),
                (old, _) => *old = new,
            }
        }
        let Ok(request) = scan_text(caller, format!("{body:#}")) else { return Ok(()) };
        let _ = (request.has_tools(), request.ends_with_tool_result(), request.session_key(b""), request.wants_reasoning());
        for target in TARGETS.iter() {
            let home = if is_head { target.issuer() } else { named(caller, "usual/head").issuer() };
            let plan = Plan { continuation: continuation.as_deref(), ..Plan::new(home) };
            let repair = find_repair(&request, target, plan, rejection);
            let plan = Plan { repairs: repair.as_slice(), ..plan };
            match send(&request, target, plan) {
                Ok(sent) => {
                    prop_assert_eq!(sent.text.as_bytes(), request.prepare(target, plan).unwrap().body.concat());
                    prop_assert!(target.api() == ClientProtocol::Gemini || sent.body["model"] == target.model());
                }
                Err(failure) => prop_assert!(!failure.message.is_empty()),
            }
        }
    }
}
