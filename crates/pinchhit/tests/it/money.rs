//! Budgets, clients' limits, and the spend that status shows.

use futures_util::future::join_all;
use reqwest::Method;
use serde_json::{Value, json};
use sim::Behaviour;

use crate::cli::StopAtEnd;
use crate::harness::{Reply, Rig, wait_until};

pub const ANN: &str = "ann-token-0123456789abcdef";
const BOB: &str = "bob-token-0123456789abcdef";

/// Each of these answers costs one dollar: a thousand output tokens, and input is free.
pub fn answer_for_a_dollar(rig: &Rig, models: &[&str]) {
    let body = json!({
        "choices": [{"index": 0, "message": {"role": "assistant", "content": "Hi."}, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 10, "completion_tokens": 1000},
    });
    models.iter().for_each(|model| rig.sim.set(model, Behaviour::raw(200, body.to_string())));
}

pub fn set_prices(config: &mut Value) {
    let priced = |id| json!({"id": id, "cost": {"input": 0, "output": 1000}});
    config["models"]["providers"]["a"]["models"] = json!([priced("a1"), priced("a2")]);
    config["models"]["providers"]["b"]["models"] = json!([priced("b1")]);
}

pub async fn ask_as(rig: &Rig, token: &str, model: &str) -> Reply {
    let body = json!({"model": model, "max_tokens": 1000, "messages": [{"role": "user", "content": "Hello?"}]});
    Reply::of(rig.http.post(format!("{}/v1/chat/completions", rig.url)).bearer_auth(token).json(&body)).await
}

fn today() -> policy::Day {
    (jiff::Timestamp::now().as_second() / 86_400) as policy::Day
}

async fn ask(rig: &Rig) -> Reply {
    ask_as(rig, crate::harness::TOKEN, "main").await
}

async fn on_fallbacks_with_budget(daily_usd: f64) -> Rig {
    let rig = Rig::with(|config| {
        set_prices(config);
        config["agents"]["defaults"]["model"]["fallbackBudget"] = json!({"dailyUsd": daily_usd});
    })
    .await;
    answer_for_a_dollar(&rig, &["a2", "b1"]);
    rig.sim.set("a1", Behaviour::Overloaded);
    rig
}

async fn with_clients(ann: Value) -> Rig {
    Rig::with(|config| {
        set_prices(config);
        config["agents"]["entries"] = json!({"coder": {"model": {"primary": "b/b1"}}});
        config["clients"] = json!([ann, {"id": "bob", "token": BOB, "agents": ["main", "coder"]}]);
    })
    .await
}

#[tokio::test]
async fn a_fallback_budget_stops_fallbacks_but_never_the_primary_and_spend_shows_apart() {
    let mut rig = on_fallbacks_with_budget(2.5).await;
    assert_eq!((ask(&rig).await.status, ask(&rig).await.status), (200, 200));
    let refused = ask(&rig).await;
    assert!(refused.error().unwrap().contains("spent $2.0000 of a daily budget of $2.5"), "{refused:?}");
    assert_eq!(rig.attempts(&refused).await, ["a/a2 over_budget", "b/b1 over_budget", "a/a1 overloaded"]);
    assert_eq!(rig.cooling().await, ["a/a1"]);

    answer_for_a_dollar(&rig, &["a1"]);
    assert_eq!(ask(&rig).await.header("x-pinchhit-model"), "a/a1");
    let status = rig.get("/api/status").await;
    let spend = json!({"primaryUsd": 1.0, "fallbackUsd": 2.0, "unpricedAttempts": 0});
    assert_eq!((&status["spend"], &status["agents"][0]["spend"]), (&spend, &spend));

    rig.sim.set("a1", Behaviour::Overloaded);
    rig.reconfigure(|config| config["agents"]["defaults"]["model"]["fallbackBudget"]["dailyUsd"] = json!(3)).await;
    assert_eq!((ask(&rig).await.status, ask(&rig).await.status), (200, 503));
}

#[tokio::test]
async fn requests_that_come_together_cannot_overspend() {
    let rig = on_fallbacks_with_budget(3.0).await;
    let replies = join_all((0..20).map(|_| ask(&rig))).await;
    assert_eq!(replies.iter().filter(|reply| reply.status == 200).count(), 3);
    assert_eq!(rig.sim.calls_to("a2").len() + rig.sim.calls_to("b1").len(), 3);
}

/// Starts a gateway on which the client `ann` has a budget of `daily_usd`.
async fn start_with_client_budget(daily_usd: f64) -> Rig {
    with_clients(json!({"id": "ann", "token": ANN, "dailyUsd": daily_usd})).await
}

/// Sends `ann`'s Chat request with the additional `fields`.
fn build_client_request(rig: &Rig, mut fields: Value) -> reqwest::RequestBuilder {
    (fields["model"], fields["messages"]) = (json!("main"), json!([{"role": "user", "content": "Hello?"}]));
    rig.http.post(format!("{}/v1/chat/completions", rig.url)).bearer_auth(ANN).json(&fields)
}

#[tokio::test]
async fn a_burst_waits_for_the_budget_and_exceeds_it_by_one_answer_at_most() {
    let body = json!({
        "choices": [{"index": 0, "message": {"role": "assistant", "content": "Hi."}, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 10, "completion_tokens": 30_000},
    });
    for fields in [json!({"max_tokens": 32_000}), json!({"max_tokens": 8000, "n": 4}), json!({})] {
        let rig = start_with_client_budget(110.0).await;
        rig.sim.set("a1", Behaviour::raw(200, body.to_string()));
        let replies = join_all((0..20).map(|_| Reply::of(build_client_request(&rig, fields.clone())))).await;
        let count_status = |status| replies.iter().filter(|reply| reply.status == status).count();
        assert_eq!((count_status(200), count_status(429), rig.called().len()), (4, 16, 4), "{fields}");
    }
}

#[tokio::test]
async fn a_wait_for_the_budget_times_out_as_over_budget_and_cools_no_model() {
    let mut rig = start_with_client_budget(1.5).await;
    rig.sim.set("a1", Behaviour::Silent);
    let running = tokio::spawn(build_client_request(&rig, json!({"max_tokens": 1000})).send());
    rig.sim.wait_for(|_| true).await;
    rig.reconfigure(|config| {
        config["agents"]["defaults"]["model"]["fallbacks"] = json!([]);
        config["agents"]["defaults"]["timeouts"] = json!({"idleSeconds": 1, "stallSeconds": 1, "totalSeconds": 3});
    })
    .await;
    let refused = ask_as(&rig, ANN, "main").await;
    assert_eq!(rig.attempts(&refused).await, ["a/a1 over_budget"]);
    assert_eq!((refused.status, rig.cooling().await.len(), rig.called().len()), (429, 0, 1));
    running.abort();
}

#[tokio::test]
async fn a_fallback_races_a_silent_primary_that_has_reserved_the_whole_budget() {
    let mut rig = start_with_client_budget(5.0).await;
    rig.reconfigure(|config| config["agents"]["defaults"]["timeouts"] = json!({"idleSeconds": 1})).await;
    rig.sim.set("a1", Behaviour::Silent);
    answer_for_a_dollar(&rig, &["a2", "b1"]);
    let reply = Reply::of(build_client_request(&rig, json!({}))).await;
    assert_eq!(reply.status, 200);
    // The primary may have been reasoning for a second, at 100 tokens a second.
    let status = rig.get("/api/status").await;
    assert!(status["clients"][0]["usd"].as_f64().unwrap() >= 1.09, "{status}");
    assert_eq!(status["spend"]["primaryUsd"], 0.0);
}

#[tokio::test]
async fn a_stream_under_a_budget_reports_usage_to_the_client_only_on_request() {
    let rig = start_with_client_budget(5.0).await;
    for (options, expects_usage) in [
        (None, false),
        (Some(json!(null)), false),
        (Some(json!({"include_usage": false, "include_obfuscation": false})), false),
        (Some(json!({"include_usage": true})), true),
    ] {
        let mut fields = json!({"stream": true});
        if let Some(options) = &options {
            fields["stream_options"] = options.clone();
        }
        let text = build_client_request(&rig, fields).send().await.unwrap().text().await.unwrap();
        assert!(text.ends_with("data: [DONE]\n\n"), "{text}");
        assert_eq!(text.contains("completion_tokens"), expects_usage, "{text}");
        let mut expected_options = options.unwrap_or_default();
        expected_options["include_usage"] = json!(true);
        assert_eq!(rig.sim.calls().last().unwrap().json()["stream_options"], expected_options);
    }
}

#[tokio::test]
async fn an_unknown_price_or_tier_counts_against_a_budget_and_is_recounted_exactly() {
    let mut rig = start_with_client_budget(100.0).await;
    let body = json!({
        "choices": [{"index": 0, "message": {"role": "assistant", "content": "Hi."}, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 10, "completion_tokens": 1000},
        "service_tier": "priority",
    });
    rig.sim.set("a1", Behaviour::raw(200, body.to_string()));
    assert_eq!(ask_as(&rig, ANN, "main").await.status, 200);
    rig.reconfigure(|config| config["models"]["providers"]["a"]["models"] = json!([])).await;
    answer_for_a_dollar(&rig, &["a1"]);
    assert_eq!(ask_as(&rig, ANN, "main").await.status, 200);
    let before = rig.get("/api/status").await;
    assert_eq!(before["spend"], json!({"primaryUsd": 0.0, "fallbackUsd": 0.0, "unpricedAttempts": 2}));
    assert_eq!(before["clients"][0]["usd"], 2.7004);

    rig.terminate();
    rig.exit_status().await;
    std::fs::write(rig.home().spend_file(), "").unwrap();
    rig.launch().await;
    let after = rig.get("/api/status").await;
    assert_eq!((&after["spend"], &after["clients"]), (&before["spend"], &before["clients"]));
}

#[tokio::test]
async fn a_hang_up_frees_what_was_set_aside_and_its_prompt_is_still_counted() {
    let rig = with_clients(json!({"id": "ann", "token": ANN, "dailyUsd": 1.5})).await;
    rig.sim.set("a1", Behaviour::Silent);
    tokio::select! {
        reply = ask_as(&rig, ANN, "main") => panic!("{reply:?}"),
        _ = rig.sim.wait_for(|_| true) => {}
    }
    let input = async || rig.get("/api/status").await["clients"][0]["inputTokens"].as_u64().filter(|count| *count > 0);
    wait_until("the estimate", input).await;
    answer_for_a_dollar(&rig, &["a1"]);
    assert_eq!(ask_as(&rig, ANN, "main").await.status, 200);
}

#[tokio::test]
async fn spend_survives_a_stop_and_a_crash() {
    let mut rig = on_fallbacks_with_budget(2.0).await;
    assert_eq!(ask(&rig).await.status, 200);
    rig.terminate();
    rig.exit_status().await;
    rig.launch().await;
    assert_eq!(ask(&rig).await.status, 200);

    let is_saved = async || {
        let rows = store::SpendFile::open(&rig.home().spend_file()).unwrap().read_changes(today()).unwrap();
        let fallbacks = rows.iter().filter(|row| matches!(row.account, policy::Account::Fallbacks(_)));
        (fallbacks.map(|row| row.tally.spent().usd()).sum::<f64>() == 2.0).then_some(())
    };
    wait_until("the saving", is_saved).await;
    rig.kill();
    rig.launch().await;
    let refused = ask(&rig).await;
    assert!(refused.error().unwrap().contains("have spent $2.0000"), "{refused:?}");
}

#[tokio::test]
async fn all_the_days_spend_is_saved_again_after_its_file_was_removed_or_replaced() {
    let mut rig = on_fallbacks_with_budget(2.0).await;
    let (file, other) = (rig.home().spend_file(), rig.scratch().join("other.db"));
    store::SpendFile::open(&other).unwrap();
    let restart = async |rig: &mut Rig| {
        rig.terminate();
        rig.exit_status().await;
        rig.launch().await;
    };
    assert_eq!(ask(&rig).await.status, 200);
    restart(&mut rig).await;
    std::fs::remove_file(&file).unwrap();
    assert_eq!(ask(&rig).await.status, 200);
    restart(&mut rig).await;
    std::fs::rename(&other, &file).unwrap();
    restart(&mut rig).await;
    assert!(ask(&rig).await.error().unwrap().contains("have spent $2.0000"));
}

#[tokio::test]
async fn an_unreadable_spend_file_neither_refills_the_budget_nor_counts_twice_once_it_can_be_read() {
    let mut rig = on_fallbacks_with_budget(2.0).await;
    let (file, kept) = (rig.home().spend_file(), rig.scratch().join("kept.db"));
    let spent = async |rig: &Rig| rig.get("/api/status").await["spend"]["fallbackUsd"].take();
    assert_eq!(ask(&rig).await.status, 200);
    rig.terminate();
    rig.exit_status().await;
    // Root would read a file of any mode, but not a folder.
    std::fs::rename(&file, &kept).unwrap();
    std::os::unix::fs::symlink(rig.scratch(), &file).unwrap();
    rig.launch().await;
    assert_eq!(spent(&rig).await, 1.0);
    assert_eq!(ask(&rig).await.status, 200);
    // This dollar is then in the request log alone.
    rig.terminate();
    rig.exit_status().await;
    rig.launch().await;
    assert_eq!(spent(&rig).await, 2.0);

    std::fs::rename(&kept, &file).unwrap();
    wait_until("the file", async || rig.get("/api/status").await["storageError"].is_null().then_some(())).await;
    assert_eq!(spent(&rig).await, 2.0);
    rig.terminate();
    rig.exit_status().await;
    rig.launch().await;
    assert_eq!(spent(&rig).await, 2.0);
}

#[tokio::test]
async fn a_handover_beside_a_damaged_spend_file_counts_nothing_twice() {
    let mut rig = on_fallbacks_with_budget(1.0).await;
    assert_eq!(ask(&rig).await.status, 200);
    rig.terminate();
    rig.exit_status().await;
    rig.launch().await;
    let file = std::fs::File::options().write(true).open(rig.home().spend_file()).unwrap();
    std::os::unix::fs::FileExt::write_all_at(&file, &[0xff; 4000], 4100).unwrap();
    let _stop = StopAtEnd::of(&rig);
    assert!(rig.cli(&["gateway", "restart"]).await.status.success());
    rig.exit_status().await;
    assert!(rig.cli(&["gateway", "stop"]).await.status.success());
    assert!(rig.home().folder().join("spend.db.damaged").exists());
    rig.launch().await;
    assert!(ask(&rig).await.error().unwrap().contains("have spent $1.0000"));
}

#[tokio::test]
async fn a_start_beside_a_damaged_spend_file_and_a_draining_gateway_counts_nothing_twice() {
    // Also a file that is cut to nothing, and a draining gateway that has no time to fill the next.
    for (junk, is_killed) in [(8192, false), (0, false), (8192, true)] {
        let mut old = on_fallbacks_with_budget(2.0).await;
        assert_eq!(ask(&old).await.status, 200);
        old.terminate();
        old.exit_status().await;
        old.launch().await;
        old.sim.set("a1", Behaviour::Silent);
        let running = tokio::spawn(old.question(json!({"stream": false})).send());
        old.sim.wait_for(|call| call.json()["stream"] == false).await;
        let mut new = old.drain_beside_another().await;
        std::fs::write(old.home().spend_file(), vec![0xff; junk]).unwrap();
        if is_killed {
            old.kill();
        }
        new.launch().await;
        assert_eq!(new.get("/api/status").await["spend"]["fallbackUsd"], 1.0, "{}", new.output());

        running.abort();
        if !is_killed {
            old.exit_status().await;
        }
        new.terminate();
        new.exit_status().await;
        new.launch().await;
        assert_eq!(new.get("/api/status").await["spend"]["fallbackUsd"], 1.0, "{}", new.output());
    }
}

#[tokio::test]
async fn a_new_spend_file_is_filled_without_undoing_what_another_process_has_written_to_it() {
    let mut rig = Rig::stopped().await;
    let (file, next) = (rig.home().spend_file(), rig.scratch().join("next.db"));
    let row = |writer, usd| policy::Row {
        day: today(),
        writer,
        account: policy::Account::Direct,
        tally: policy::UsageTotals { primary: policy::Money::from_usd(usd), ..Default::default() },
    };
    rig.home().create().unwrap();
    store::SpendFile::open(&file).unwrap().save(&[row(1, 1.0), row(2, 2.0)]).unwrap();
    store::SpendFile::open(&next).unwrap().save(&[row(2, 5.0)]).unwrap();
    rig.launch().await;
    std::fs::rename(&next, &file).unwrap();
    rig.terminate();
    rig.exit_status().await;
    assert_eq!(store::SpendFile::open(&file).unwrap().read_changes(today()).unwrap(), [row(1, 1.0), row(2, 5.0)]);
}

#[tokio::test]
async fn an_unknown_price_is_counted_and_never_taken_for_zero() {
    let rig = Rig::start().await;
    rig.ask().await.text();
    assert_eq!(rig.get("/api/status").await["spend"]["unpricedAttempts"], 1);
}

#[tokio::test]
async fn a_damaged_spend_file_is_kept_and_the_day_is_recounted_from_the_request_log() {
    let mut rig = on_fallbacks_with_budget(2.0).await;
    rig.reconfigure(|config| config["clients"] = json!([{"id": "ann", "token": ANN}])).await;
    assert_eq!([ask(&rig).await.status, ask_as(&rig, ANN, "main").await.status], [200, 200]);
    let books = async |rig: &Rig| {
        let status = rig.get("/api/status").await;
        json!([status["spend"], status["clients"], status["storageError"]])
    };
    let before = books(&rig).await;
    assert_eq!((&before[1][0]["usd"], &before[2]), (&json!(1.0), &Value::Null));

    // The first page says what the file is, and the second holds the rows.
    for (damaged, run_blocking) in [(0..4096, "spend.db.damaged"), (4100..8192, "spend.db.damaged2"), (0..0, "")] {
        rig.terminate();
        rig.exit_status().await;
        let mut bytes = std::fs::read(rig.home().spend_file()).unwrap();
        bytes[damaged].fill(0xff);
        std::fs::write(rig.home().spend_file(), &bytes).unwrap();
        rig.launch().await;
        assert_eq!(books(&rig).await, before, "{}", rig.output());
        assert!(run_blocking.is_empty() || std::fs::read(rig.home().folder().join(run_blocking)).unwrap() == bytes);
    }
    rig.kill();
    std::fs::write(rig.home().spend_file(), "").unwrap();
    rig.launch().await;
    assert_eq!((books(&rig).await, rig.output().matches("recounted").count()), (before, 3));
    let refused = ask(&rig).await;
    assert!(refused.error().unwrap().contains("have spent $2.0000"), "{refused:?}");
}

#[tokio::test]
async fn a_clients_rate_holds_for_it_alone() {
    let rig = with_clients(json!({"id": "ann", "token": ANN, "requestsPerMinute": 3})).await;
    let replies = join_all((0..8).map(|_| ask_as(&rig, ANN, "main"))).await;
    let refused: Vec<_> = replies.iter().filter(|reply| reply.status == 429).collect();
    assert_eq!((refused.len(), rig.called().len()), (5, 3));
    assert!(refused[0].error().unwrap().contains("3 requests a minute"));
    assert!((1..=60).contains(&refused[0].header("retry-after").parse::<u32>().unwrap()));
    assert_eq!(ask_as(&rig, BOB, "main").await.status, 200);
    let clients = &rig.get("/api/status").await["clients"];
    assert_eq!([&clients[0]["requests"], &clients[0]["refused"], &clients[1]["requests"]], [3, 5, 1]);
}

#[tokio::test]
async fn a_clients_budget_covers_primaries_too() {
    let rig = with_clients(json!({"id": "ann", "token": ANN, "dailyUsd": 2})).await;
    answer_for_a_dollar(&rig, &["a1"]);
    for status in [200, 200, 429] {
        assert_eq!(ask_as(&rig, ANN, "main").await.status, status);
    }
    assert_eq!(ask_as(&rig, BOB, "main").await.status, 200);
    let ann = &rig.get("/api/status").await["clients"][0];
    assert_eq!((&ann["usd"], &ann["outputTokens"], rig.called().len()), (&json!(2.0), &json!(2000), 3));
}

#[tokio::test]
async fn a_client_reaches_its_own_agents_and_their_models_and_nothing_else() {
    let rig = with_clients(json!({"id": "ann", "token": ANN, "agents": ["coder"]})).await;
    for (model, status) in [("coder", 200), ("b/b1", 200), ("main", 404), ("a/a1", 404), ("b/unchained", 404)] {
        assert_eq!(ask_as(&rig, ANN, model).await.status, status, "{model}");
    }
    for path in ["/api/status", "/metrics"] {
        let request = rig.http.request(Method::GET, format!("{}{path}", rig.url)).bearer_auth(ANN);
        assert_eq!(Reply::of(request).await.status, 403);
    }
}

#[tokio::test]
async fn a_request_that_breaks_the_primary_cools_it_for_that_client_alone() {
    let rig = with_clients(json!({"id": "ann", "token": ANN})).await;
    rig.sim.set("a1", Behaviour::raw(500, r#"{"error": {"message": "Internal server error"}}"#));
    for _ in 0..6 {
        assert_eq!(ask_as(&rig, ANN, "main").await.header("x-pinchhit-model"), "a/a2");
    }
    rig.sim.heal_all();
    assert_eq!(ask_as(&rig, BOB, "main").await.header("x-pinchhit-model"), "a/a1");
}
