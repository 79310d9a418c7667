use serde_json::json;
use sim::Behaviour;

use super::run;
use crate::harness::{KEY_B, Rig};

#[tokio::test]
async fn doctor_finds_a_dead_fallback_behind_a_working_one_and_cools_nothing() {
    let rig = Rig::start().await;
    run(&rig, "doctor").await.says(&["✓ a/a1", "✓ a/a2", "✓ b/b1"]);
    rig.sim.set("b1", Behaviour::BadKey);
    let ran = run(&rig, "doctor").await.reports(1, &["✗ b/b1", "fix:", "1 problem"]);
    assert!(!ran.out.contains(KEY_B));
    assert_eq!(rig.cooling().await, [""; 0]);
}

#[tokio::test]
async fn doctor_needs_no_gateway_and_gives_every_finding_its_fix() {
    let mut rig = Rig::stopped().await;
    rig.config["models"]["providers"]["a"] = json!({
        "baseUrl": rig.sim.base_url(protocol::ProviderProtocol::Chat),
        "apiKey": ["${FIRST}", "second-key"],
        "models": [
            {"id": "a1", "contextWindow": 200_000},
            {"id": "a2", "contextWindow": 8000, "input": ["text"], "compat": {"supportsTools": false}},
        ],
    });
    rig.config["agents"]["defaults"]["model"]["fallbacks"] = json!(["a/a2", "groq/any"]);
    rig.save_config();
    std::fs::write(rig.home().env_file(), "FIRST=first-key").unwrap();

    let words = ["no gateway is running", "GROQ_API_KEY", "one provider", "8000", "no images", "no tools", "key 2"];
    let report = run(&rig, "doctor --json").await.reports(1, &words).json();
    for finding in report["findings"].as_array().unwrap() {
        assert_eq!(finding["level"] == "ok", finding["fix"].is_null(), "{finding}");
    }
    let mut keys: Vec<_> = rig.sim.calls_to("a1").into_iter().map(|call| call.key.unwrap()).collect();
    keys.sort();
    assert_eq!(keys, ["first-key", "second-key"]);
    assert_eq!(std::fs::read_dir(rig.home().folder()).unwrap().count(), 2);
}

#[tokio::test]
async fn doctor_calls_no_chain_safe_whose_fallback_is_dead() {
    let rig = Rig::with(|it| {
        it["agents"]["defaults"]["model"]["fallbacks"] = json!(["b/b1"]);
        let other_host = it["models"]["providers"]["b"]["baseUrl"].as_str().unwrap().replace("127.0.0.1", "localhost");
        it["models"]["providers"]["b"]["baseUrl"] = json!(other_host);
    })
    .await;
    run(&rig, "doctor").await.says(&["can lose any one"]);
    rig.sim.set("b1", Behaviour::BadKey);
    assert!(!run(&rig, "doctor").await.reports(1, &["✗ b/b1"]).out.contains("can lose any one"));
}

#[tokio::test]
async fn doctor_shows_where_a_call_went_that_met_a_404() {
    let mut rig = Rig::stopped().await;
    let base_url = rig.sim.base_url(protocol::ProviderProtocol::Chat);
    rig.config["models"]["providers"]["b"]["baseUrl"] = json!(format!("{base_url}?key={KEY_B}"));
    rig.save_config();
    rig.sim.set("b1", Behaviour::raw(404, "404 page not found"));
    let call = format!("went to {base_url}/chat/completions\n");
    run(&rig, "doctor").await.reports(1, &["models.providers.b.baseUrl", &call]);
}

#[tokio::test]
async fn doctor_reports_a_broken_file_with_its_line() {
    let rig = Rig::stopped().await;
    run(&rig, "doctor").await.reports(1, &["pinchhit init"]);
    rig.home().create().unwrap();
    std::fs::write(rig.home().config_file(), "{\n  agent: {},\n}").unwrap();
    run(&rig, "doctor").await.reports(1, &["pinchhit.json:2:", "`agents`"]);
}

#[tokio::test]
async fn a_drill_lets_the_real_fallback_answer_and_leaves_health_alone() {
    let rig = Rig::start().await;
    let ran = run(&rig, "drill").await.says(&["✓ overload", "✓ silence", "a/a2 answered", "survived 6 of 6"]);
    assert!(ran.err.contains("real calls"), "{ran:?}");
    run(&rig, "requests --limit 1").await.says(&["Rehearsal. Answered by the fallback"]);
    assert_eq!(rig.cooling().await, [""; 0]);

    rig.sim.set("a2", Behaviour::raw(404, r#"{"error":{"message":"The model a2 does not exist"}}"#));
    run(&rig, "drill --fault rate-limit").await.says(&["b/b1 answered", "a2 does not exist", "A fallback failed"]);
    rig.sim.set("b1", Behaviour::BadKey);
    run(&rig, "drill --fault rate-limit").await.reports(1, &["✗ rate limit", "survived 0 of 1", "doctor"]);
    run(&rig, "drill --agent nobody").await.fails(2, &["nobody", "main"]);
}

#[tokio::test]
async fn a_drill_needs_a_fallback_but_no_gateway() {
    let mut rig = Rig::stopped().await;
    rig.save_config();
    assert_eq!(run(&rig, "drill --fault cut overload --json").await.json()["drills"][1]["survived"], true);
    rig.config["agents"]["defaults"]["model"] = json!("a/a1");
    rig.save_config();
    run(&rig, "drill").await.fails(1, &["no usable fallback"]);
}

#[tokio::test]
async fn a_drill_blames_a_shared_key_and_fakes_none_where_there_is_none() {
    let mut rig = Rig::stopped().await;
    rig.config["agents"]["defaults"]["model"]["fallbacks"] = json!(["a/a2"]);
    rig.save_config();
    run(&rig, "drill --fault bad-key").await.reports(1, &["share the primary's key"]);
    rig.config["models"]["providers"]["a"]["apiKey"] = json!([]);
    rig.save_config();
    run(&rig, "drill").await.says(&["survived 5 of 5"]);
}
