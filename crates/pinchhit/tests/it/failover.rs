//! Every turn ends, and blame lands on what failed.

use std::time::Duration;

use serde_json::{Value, json};
use sim::{Answer, Behaviour, Break};

use crate::harness::{KEY_A, KEY_B, Reply, Rig, in_time, wait_until};

const TEXT: &str = "The ferry leaves at nine, calls at two islands, and is back in the harbour before dark.";

async fn rig_with(edit: impl FnOnce(&mut Value)) -> Rig {
    let rig = Rig::with(|config| edit(&mut config["agents"]["defaults"])).await;
    for model in ["a1", "a2", "b1"] {
        rig.sim.set(model, Answer::text(TEXT));
    }
    rig
}

async fn rig() -> Rig {
    rig_with(|_| {}).await
}

/// Gives one model timers of its own, so that a busy machine cannot trip those of the others.
async fn rig_impatient_with(models: &[&str], timeouts: Value) -> Rig {
    let mut rig = rig().await;
    let models: Vec<_> = models.iter().map(|id| json!({"id": id, "timeouts": timeouts})).collect();
    rig.reconfigure(|config| config["models"]["providers"]["a"]["models"] = models.into()).await;
    rig
}

fn refusal(status: u16, message: &str) -> Behaviour {
    Behaviour::raw(status, json!({"error": {"message": message}}).to_string())
}

fn cut_after(words: usize) -> Behaviour {
    Answer::text(TEXT).paced(Duration::from_millis(10)).cut_after(words)
}

#[tokio::test]
async fn a_healthy_model_gets_the_callers_bytes_and_the_caller_gets_its() {
    let rig = rig().await;
    let answer = r#"{ "id":"x", "novel" : [1.0], "choices":[{"message":{"content":"402: overloaded \u00e9"},"finish_reason":"stop"}] }"#;
    let headers = [("x-ratelimit-remaining-requests", "7"), ("set-cookie", "a=b")];
    let headers = headers.map(|(name, value)| (name.to_owned(), value.to_owned())).to_vec();
    rig.sim.set("a1", Behaviour::Raw { status: 200, headers, body: answer.to_owned() });
    let question = r#"{ "seed" : 1.50, "model":"main", "messages":[{"role":"user","content":"\u0048i"}] }"#;

    let reply = Reply::of(rig.request(reqwest::Method::POST, "/v1/chat/completions").body(question)).await;

    assert_eq!(reply.body, answer);
    assert_eq!(rig.sim.calls()[0].body, question.replace("main", "a1"));
    let headers = ["x-pinchhit-model", "x-ratelimit-remaining-requests", "set-cookie"].map(|name| reply.header(name));
    assert_eq!(headers, ["a/a1", "7", ""]);
}

#[tokio::test]
async fn any_failure_before_content_is_invisible_streamed_or_not() {
    let rig = rig_with(|agent| agent["model"]["cooldownScope"] = "run".into()).await;
    for (fault, reason) in [
        (Behaviour::Overloaded, "overloaded"),
        (Behaviour::OverloadedInStream, "overloaded"),
        (Behaviour::Empty, "empty_response"),
        (Behaviour::raw(429, ""), "rate_limit"),
        (Behaviour::raw(200, "<html>Back soon</html>"), "bad_response"),
        (refusal(400, "The model `a1` has been decommissioned"), "model_not_found"),
        (cut_after(0), "network"),
    ] {
        for stream in [true, false] {
            rig.sim.set("a1", fault.clone());
            let reply = rig.ask_with(json!({"stream": stream})).await;
            assert_eq!((reply.text().as_str(), reply.header("x-pinchhit-model")), (TEXT, "a/a2"), "{fault:?}");
            assert_eq!(rig.attempts(&reply).await[0], format!("a/a1 {reason}"), "{fault:?}, stream: {stream}");
        }
    }
}

#[tokio::test]
async fn a_cut_answer_is_finished_by_the_next_model_without_a_seam() {
    let rig = rig().await;
    rig.sim.script("a1", [cut_after(6), Behaviour::Overloaded, Behaviour::Overloaded]);

    assert_eq!(rig.ask().await.text(), TEXT);

    let asked = rig.sim.calls_to("a2")[0].json();
    let roles: Vec<_> = asked["messages"].as_array().unwrap().iter().map(|message| &message["role"]).collect();
    assert_eq!(roles, ["user", "assistant", "user"]);
}

#[tokio::test]
async fn each_mid_answer_mode_keeps_its_promise() {
    let mut rig = rig_with(|agent| agent["model"]["midAnswer"] = "error".into()).await;
    rig.sim.script("a1", [cut_after(6)]);
    let reply = rig.ask().await;
    assert!(reply.error().unwrap().contains("cut off"), "{reply:?}");
    assert!(!reply.body.contains("\"finish_reason\":\""), "{reply:?}");

    rig.reconfigure(|config| config["agents"]["defaults"]["model"]["midAnswer"] = "hold".into()).await;
    rig.sim.set("a1", Answer::text("Quite another answer, which is cut").cut_after(4));
    assert_eq!(rig.ask().await.text(), TEXT);
}

#[tokio::test]
async fn a_model_that_keeps_breaking_off_leaves_the_last_recovery_to_the_next() {
    let rig = rig().await;
    rig.sim.script("a1", [cut_after(6), cut_after(9), cut_after(9)]);
    let reply = rig.ask().await;
    assert_eq!(reply.text(), TEXT, "{reply:?}");
    assert_eq!((rig.sim.calls_to("a1").len(), rig.sim.calls_to("a2").len()), (2, 1));
}

#[tokio::test]
async fn silence_in_mid_answer_counts_as_a_cut() {
    let rig = rig_impatient_with(&["a1"], json!({"idleSeconds": 0.5})).await;
    rig.sim.set("a1", Answer::text(TEXT).breaking_after(6, Break::Stalled));
    let reply = rig.ask().await;
    assert_eq!(reply.text(), TEXT);
    assert_eq!(rig.attempts(&reply).await, ["a/a1 client_idle_timeout", "a/a2 ok"]);
}

#[tokio::test]
async fn a_silent_model_loses_is_hung_up_on_and_is_not_blamed() {
    let rig = rig_impatient_with(&["a1"], json!({"idleSeconds": 0.1})).await;
    rig.sim.set("a1", Behaviour::Silent);
    let reply = rig.ask().await;
    assert_eq!(reply.text(), TEXT);
    assert_eq!(rig.attempts(&reply).await, ["a/a1 client_idle_timeout", "a/a2 ok"]);
    assert_eq!(in_time("the hang-up", rig.sim.wait_for(|call| call.hung_up)).await.model, "a1");
    assert!(rig.cooling().await.is_empty());
}

#[tokio::test]
async fn two_silent_models_do_not_keep_a_third_waiting() {
    let rig = rig_impatient_with(&["a1", "a2"], json!({"idleSeconds": 0.1})).await;
    rig.sim.set("a1", Behaviour::Silent);
    rig.sim.set("a2", Behaviour::Silent);
    assert_eq!(rig.ask().await.header("x-pinchhit-model"), "b/b1");
}

#[tokio::test]
async fn a_slow_model_still_answers_when_the_others_fail() {
    let rig = rig_impatient_with(&["a1"], json!({"idleSeconds": 0.05})).await;
    rig.sim.set("a1", Answer::text(TEXT).delayed(Duration::from_millis(600)));
    rig.sim.set("a2", Behaviour::Overloaded);
    rig.sim.set("b1", Behaviour::BadKey);
    let reply = rig.ask().await;
    assert_eq!((reply.text().as_str(), reply.header("x-pinchhit-model")), (TEXT, "a/a1"));
}

#[tokio::test]
async fn keep_alives_do_not_hold_off_the_stall_timer() {
    let rig = rig_impatient_with(&["a1"], json!({"stallSeconds": 0.3})).await;
    rig.sim.set("a1", Behaviour::KeepAlives { every: Duration::from_millis(5) });
    let reply = rig.ask().await;
    assert_eq!(rig.attempts(&reply).await, ["a/a1 client_idle_timeout", "a/a2 ok"]);
}

#[tokio::test]
async fn the_total_time_ends_any_turn() {
    let rig = rig_with(|agent| agent["timeouts"] = json!({"totalSeconds": 0.2})).await;
    rig.sim.set("a1", Behaviour::Silent);
    let reply = rig.ask().await;
    assert_eq!(reply.status, 503);
    assert!(reply.error().unwrap().contains("timeouts.totalSeconds"), "{reply:?}");
    assert!(rig.cooling().await.is_empty());
}

#[tokio::test]
async fn a_caller_that_leaves_ends_the_call_and_cools_nothing() {
    let rig = rig().await;
    rig.sim.set("a1", Answer::text(TEXT).breaking_after(3, Break::Stalled));
    let response = rig.question(json!({})).send().await.unwrap();
    let logged = format!("/api/requests/{}", response.headers()["x-request-id"].to_str().unwrap());
    drop(response);

    in_time("the hang-up", rig.sim.wait_for(|call| call.hung_up)).await;
    let look = async || Some(Reply::of(rig.request(reqwest::Method::GET, &logged)).await).filter(|it| it.status == 200);
    assert_eq!(wait_until("the log entry", look).await.documents()[0]["outcome"], "cancelled");
    assert_eq!(rig.called(), ["a1"]);
    assert!(rig.cooling().await.is_empty());
}

#[tokio::test]
async fn each_server_sees_only_its_own_key_and_a_second_key_is_tried_first() {
    let rig = Rig::with(|config| config["models"]["providers"]["a"]["apiKey"] = json!([KEY_A, "second-key"])).await;
    rig.sim.set("a1", Behaviour::BadKey);
    assert_eq!(rig.ask().await.header("x-pinchhit-model"), "b/b1");
    let seen: Vec<_> =
        rig.sim.calls().into_iter().map(|call| format!("{} {}", call.model, call.key.unwrap())).collect();
    assert_eq!(seen, [format!("a1 {KEY_A}"), "a1 second-key".to_owned(), format!("b1 {KEY_B}")]);
}

#[tokio::test]
async fn a_spent_chain_names_every_attempt_and_locks_nobody_out() {
    let rig = rig().await;
    rig.sim.set("a1", Behaviour::Overloaded);
    rig.sim.set("a2", refusal(400, "This model's maximum context length is 4096 tokens."));
    rig.sim.set("b1", Behaviour::BadKey);
    let reply = rig.ask().await;
    let error = reply.error().unwrap();
    assert_eq!((reply.status, reply.header("x-should-retry")), (503, ""));
    assert!(["a/a1 is overloaded", "a/a2", "b/b1 rejected"].iter().all(|words| error.contains(words)), "{error}");
    assert!(!error.contains("context length"), "a small fallback would make the client compact: {error}");

    rig.sim.heal("a1");
    assert_eq!(rig.ask().await.header("x-pinchhit-model"), "a/a1");
}

#[tokio::test]
async fn the_heads_overflow_makes_the_client_compact() {
    let rig = rig().await;
    for model in ["a1", "a2", "b1"] {
        rig.sim.set(model, refusal(400, "This model's maximum context length is 4096 tokens."));
    }
    let reply = rig.ask().await;
    assert_eq!((reply.status, &reply.documents()[0]["error"]["code"]), (400, &json!("context_length_exceeded")));
    assert!(reply.error().unwrap().starts_with("prompt is too long"));
}

#[tokio::test]
async fn a_name_leads_only_where_it_was_chained() {
    let rig = rig().await;
    let reply = rig.ask_with(json!({"model": "mian"})).await;
    assert_eq!(reply.status, 404);
    assert!(reply.error().unwrap().contains("Use one of: main"), "{reply:?}");
    assert!(rig.called().is_empty());

    rig.sim.set("a2", Behaviour::Overloaded);
    rig.sim.set("other", Behaviour::Overloaded);
    assert_eq!(rig.ask_with(json!({"model": "a/a2"})).await.header("x-pinchhit-model"), "b/b1");
    assert_eq!(rig.ask_with(json!({"model": "a/other"})).await.status, 503);
    assert!(rig.sim.calls_to("a1").is_empty());
}

#[tokio::test]
async fn a_caller_can_insist_on_a_cooling_primary() {
    let rig = rig().await;
    let limited = Behaviour::RateLimited { retry_after: Duration::from_secs(240) };
    rig.sim.script("a1", [limited, Behaviour::says("Back.")]);
    for (value, model) in [("off", "a/a2"), ("off", "a/a2"), ("on", "a/a1"), ("off", "a/a1")] {
        let reply = Reply::of(rig.question(json!({})).header("x-pinchhit-insist", value)).await;
        assert_eq!(reply.header("x-pinchhit-model"), model);
    }
}

#[tokio::test]
async fn fallback_can_be_turned_off_for_one_request() {
    let rig = rig().await;
    rig.sim.set("a1", Behaviour::Overloaded);
    for (value, status) in [("off", 503), ("OFF", 503), ("of", 400)] {
        assert_eq!(Reply::of(rig.question(json!({})).header("x-pinchhit-fallback", value)).await.status, status);
    }
    assert!(rig.called().iter().all(|model| model == "a1"));
}

#[tokio::test]
async fn a_model_that_turns_down_the_request_for_the_rest_is_asked_afresh() {
    let rig = rig().await;
    let overflow = refusal(400, "This model's maximum context length is 8192 tokens.");
    rig.sim.script("b1", [cut_after(6), overflow, Behaviour::says("By bus.")]);
    let text = rig.ask_with(json!({"model": "b/b1"})).await.text();
    assert!(text.starts_with("The ferry") && text.ends_with("]\n\nBy bus."), "{text}");
    let calls = rig.sim.calls();
    assert_eq!(calls[2].body, calls[0].body);
}

#[tokio::test]
async fn a_model_that_cuts_every_answer_cannot_use_up_the_recoveries() {
    let rig = rig().await;
    rig.sim.set("a1", cut_after(6));
    let reply = rig.ask_with(json!({"tools": [{"type": "function", "function": {"name": "book"}}]})).await;
    assert!(reply.text().ends_with(TEXT), "{reply:?}");
    assert_eq!(rig.attempts(&reply).await, ["a/a1 network", "a/a1 network", "a/a2 ok"]);
}
