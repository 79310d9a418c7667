//! A rejected request is repaired and repeated, and the repair is remembered.

use serde_json::{Value, json};
use sim::{Answer, Behaviour};

use crate::harness::Rig;

fn build_rejection(message: &str) -> Behaviour {
    Behaviour::raw(400, json!({"error": {"message": message}}).to_string())
}

fn list_sent_values(rig: &Rig, key: &str) -> Value {
    rig.sim.calls_to("a1").iter().map(|call| call.json()[key].clone()).collect()
}

#[tokio::test]
async fn successive_repairs_are_remembered_and_cool_nothing() {
    const CAP_MESSAGE: &str = "Invalid max_tokens value, the valid range of max_tokens is [1, 8192]";
    let rig = Rig::start().await;
    rig.sim.set("a1", Answer::text("Yes."));
    rig.sim.script("a1", [build_rejection(CAP_MESSAGE), build_rejection("Unknown parameter: 'store'.")]);
    // Redaction removes the message from the log, because the prompt contains it.
    let fields = json!({"max_tokens": 32_000, "store": false, "messages": [{"role": "user", "content": CAP_MESSAGE}]});

    for _ in 0..2 {
        let reply = rig.ask_with(fields.clone()).await;
        assert_eq!((reply.header("x-pinchhit-model"), &*reply.text()), ("a/a1", "Yes."));
    }

    assert_eq!(list_sent_values(&rig, "max_tokens"), json!([32_000, 8192, 8192, 8192]));
    assert_eq!(list_sent_values(&rig, "store"), json!([false, false, null, null]));
    assert!(rig.cooling().await.is_empty());
}

#[tokio::test]
async fn a_repair_without_effect_is_not_remembered() {
    let rig = Rig::start().await;
    rig.sim.set("a1", build_rejection("Unknown parameter: 'store'."));
    rig.sim.set("a2", Answer::text("Yes."));

    for _ in 0..2 {
        assert_eq!(rig.ask_with(json!({"store": false})).await.header("x-pinchhit-model"), "a/a2");
    }

    assert_eq!(list_sent_values(&rig, "store"), json!([false, null, false, null]));
}

#[tokio::test]
async fn rejected_reasoning_is_omitted_only_in_its_conversation() {
    let rig = Rig::start().await;
    rig.sim.set("a1", Answer::text("Yes."));
    rig.sim.script("a1", [build_rejection("Invalid `signature` in `thinking` block")]);
    let details = json!([{"type": "reasoning.encrypted", "data": "SIGNATURE"}]);

    for question in ["First?", "First?", "Second?"] {
        let user = json!({"role": "user", "content": question});
        let messages = json!([user, {"role": "assistant", "content": "No.", "reasoning_details": details}, user]);
        assert_eq!(rig.ask_with(json!({"messages": messages})).await.text(), "Yes.");
    }

    let has_signature = |call: &sim::Call| call.json()["messages"][1].get("reasoning_details").is_some();
    assert_eq!(Vec::from_iter(rig.sim.calls_to("a1").iter().map(has_signature)), [true, false, false, true]);
}
