use serde_json::json;
use sim::Behaviour;

use super::{LIMITED, Live, Ran, put_on_path, run};
use crate::harness::{Rig, TOKEN, wait_until};

#[tokio::test]
async fn a_cooldown_shows_with_its_cause_and_can_be_lifted() {
    let rig = Rig::start().await;
    run(&rig, "status").await.says(&["main is served by a/a1", "No cooldowns"]);
    let mut log = Live::start(&rig, "logs --follow --cooldown");
    rig.sim.script("a1", [LIMITED]);
    rig.ask().await.text();

    run(&rig, "gateway status").await.says(&[
        "the fallback a/a2",
        "a/a1 cooldownUntil 20",
        "rate_limit",
        "reset-cooldown",
    ]);
    let listed = run(&rig, "models list --cooldown").await.says(&["a/a1", "cooling", "rate_limit", "key on model"]);
    assert_eq!(listed.out.lines().count(), 2, "{}", listed.out);
    assert_eq!(run(&rig, "models list --cooldown --json").await.json()["models"].as_array().unwrap().len(), 1);
    assert_eq!(log.until("rate_limit").await.lines().count(), 1);

    run(&rig, "models reset-cooldown typo").await.fails(2, &["typo"]);
    run(&rig, "models reset-cooldown a").await.says(&["a/a1"]);
    run(&rig, "models list --cooldown").await.says(&["No model is cooling"]);
    assert_eq!(rig.ask().await.header("x-pinchhit-model"), "a/a1");
    assert!(log.until("cooldown").await.contains("a/a1"));
}

#[tokio::test]
async fn explain_does_not_call_a_continuation_that_did_not_join_malformed() {
    let rig = Rig::start().await;
    let cut = sim::Answer::text("One two three four five six seven eight").paced(std::time::Duration::from_millis(10));
    rig.sim.script("a1", [cut.cut_after(6)]);
    rig.ask().await;
    let told = run(&rig, "explain").await.says(&["reason bad_response"]).out;
    assert!(told.contains("does not overlap the interrupted text"), "{told}");
    assert!(!told.contains("malformed"), "{told}");
}

#[tokio::test]
async fn explain_names_both_models_of_a_continued_answer() {
    let rig = Rig::start().await;
    let answer = sim::Answer::text("One two three four five six seven eight");
    rig.sim.set("a1", Behaviour::Overloaded);
    rig.sim.script("a1", [answer.clone().paced(std::time::Duration::from_millis(10)).cut_after(6)]);
    rig.sim.set("a2", answer);
    rig.ask().await;
    run(&rig, "explain").await.says(&["Started by a/a1 and continued by a/a2"]);
}

#[tokio::test]
async fn explain_tells_each_attempt() {
    let rig = Rig::start().await;
    run(&rig, "explain").await.fails(1, &["no request"]);
    rig.sim.set("a1", Behaviour::Overloaded);
    let id = rig.ask().await.header("x-request-id").to_owned();
    let latest = run(&rig, "explain").await.says(&[&id, "overloaded", "503", "a/a2"]);
    assert_eq!(latest.out.matches('✗').count(), 3, "{}", latest.out);
    assert_eq!(run(&rig, &format!("explain {id} --json")).await.json()["model"], "a/a2");
    run(&rig, "requests fallback").await.says(&[&id]);
    run(&rig, "requests failed").await.says(&["No request matches"]);
    for wrong in ["req_1", "../status", "..", "?"] {
        run(&rig, &format!("explain {wrong}")).await.fails(2, &["error:"]);
    }
}

#[tokio::test]
async fn status_shows_fallback_spend_apart_and_each_client() {
    let rig = Rig::with(|it| {
        it["models"]["providers"]["a"]["models"] = json!([
            {"id": "a1", "cost": {"input": 0, "output": 0}},
            {"id": "a2", "cost": {"input": 1000, "output": 1000}},
        ]);
        it["clients"] = json!([{"id": "app", "token": "app-token-0123456789abcdef0123456789", "dailyUsd": 50}]);
        it["agents"]["defaults"]["model"]["fallbacks"] = json!(["a/a2"]);
    })
    .await;
    rig.sim.set("a1", LIMITED);
    rig.ask().await.text();
    let spent = run(&rig, "status --json").await.json()["spend"]["fallbackUsd"].as_f64().unwrap();
    assert!(spent > 0.0);
    let status = run(&rig, "status").await.says(&["$0.00 on primaries", "app", "of $50.00"]);
    assert!(!status.out.contains("$0.00 on fallbacks"), "{}", status.out);
}

#[tokio::test]
async fn status_flags_a_broken_file() {
    let rig = Rig::start().await;
    std::fs::write(rig.home().config_file(), "{ gateway: ").unwrap();
    let flagged = async || Some(run(&rig, "status").await).filter(|it| it.out.contains("configuration is broken"));
    wait_until("the flag", flagged).await.says(&["pinchhit.json:1", "main is served by a/a1"]);
}

#[tokio::test]
async fn text_from_providers_and_models_cannot_drive_the_terminal() {
    const HOSTILE: &str = "gotcha\x1b]0;title\x07\x1b[2J\u{9b}2J\u{202e}\x08";
    let mut rig = Rig::start().await;
    rig.sim.set("a1", Behaviour::raw(429, json!({"error": {"message": HOSTILE}}).to_string()));
    rig.sim.set("a2", Behaviour::says(HOSTILE));
    // Or the escapes would be dropped along with the colours.
    rig.variables.push(("CLICOLOR_FORCE".into(), "1".into()));
    let session = run(&rig, "chat hi --json").await.json()["session"].as_str().unwrap().to_owned();
    let stored = ["show", "export"].map(|command| format!("sessions {command} {session}"));
    for command in ["explain", "status", "models", "chat hi", &stored[0], &stored[1]] {
        for form in ["", " --json"] {
            let ran = run(&rig, &format!("{command}{form}")).await.says(&["gotcha"]);
            let all = ran.out + &ran.err;
            assert!(
                !["\x1b]", "\x1b[2J", "\x07", "\x08", "\u{9b}", "\u{202e}"].iter().any(|it| all.contains(it)),
                "{all:?}"
            );
        }
    }
    assert!(run(&rig, "status").await.out.contains('\x1b'));
    rig.variables.push(("NO_COLOR".into(), "1".into()));
    assert!(!run(&rig, "status").await.out.contains('\x1b'));
}

#[tokio::test]
async fn commands_ignore_proxies() {
    let mut rig = Rig::start().await;
    let proxy = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", proxy.local_addr().unwrap());
    rig.variables = ["http_proxy", "HTTP_PROXY", "ALL_PROXY"].map(|name| (name.to_owned(), address.clone())).into();
    run(&rig, "status").await.says(&["is running"]);
    run(&rig, "dashboard").await.says(&[&format!("{}/#token={TOKEN}\n", rig.url)]);
    proxy.set_nonblocking(true).unwrap();
    assert!(proxy.accept().is_err());
}

#[tokio::test]
async fn the_browser_reaches_the_link_without_the_token_in_its_arguments() {
    let mut rig = Rig::start().await;
    for opener in ["xdg-open", "open"] {
        put_on_path(&mut rig, opener, "#!/bin/sh\necho \"$@\" > asked && mv asked opened");
    }
    rig.variables.push(("DISPLAY".into(), "none".into()));
    let dashboard = Live::start(&rig, "dashboard");
    let opened = wait_until("the opener", async || std::fs::read_to_string(rig.scratch().join("opened")).ok()).await;
    assert!(!opened.contains(TOKEN));
    let browser = reqwest::Client::builder().no_proxy().tls_certs_only([]).redirect(reqwest::redirect::Policy::none());
    let (browser, opened) = (browser.build().unwrap(), opened.trim());
    assert!(browser.get(format!("{opened}0")).send().await.is_err());
    let reply = browser.get(opened).send().await.unwrap();
    assert_eq!(reply.headers()["location"], format!("{}/#token={TOKEN}", rig.url));
    dashboard.end().await.says(&[]);
    assert!(browser.get(opened).send().await.is_err());
}

#[tokio::test]
async fn a_closed_pipe_is_a_quiet_end() {
    let rig = Rig::start().await;
    for line in ["status", "models --json", "schema", "completions zsh", "logs --follow", "--help"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let ran = Ran::of(rig.command().args(line.split(' ')).stdout(writer).output().unwrap());
        assert_eq!((ran.code, ran.err.as_str()), (0, ""), "{line}");
    }
}

#[tokio::test]
async fn the_schema_and_completions_need_no_gateway() {
    let rig = Rig::stopped().await;
    assert!(run(&rig, "schema").await.json()["properties"]["agents"].is_object());
    for shell in ["bash", "zsh", "fish"] {
        run(&rig, &format!("completions {shell}")).await.says(&["reset-cooldown"]);
    }
}

#[tokio::test]
async fn status_names_no_fallback_that_the_budget_shuts_out() {
    let rig = Rig::with(|it| {
        it["models"]["providers"]["a"]["models"] = json!([{"id": "a2", "cost": {"input": 1, "output": 1}}]);
        it["agents"]["defaults"]["model"] =
            json!({"primary": "a/a1", "fallbacks": ["a/a2"], "fallbackBudget": {"dailyUsd": 0}});
    })
    .await;
    rig.sim.set("a1", LIMITED);
    rig.ask().await;
    run(&rig, "status").await.says(&["main has spent its fallback budget"]);
    assert!(rig.get("/api/status").await["agents"][0]["serving"].is_null());
}

#[tokio::test]
async fn a_reset_lifts_a_cooldown_by_alias_and_however_the_ref_spells_its_provider() {
    let rig = Rig::with(|it| {
        it["agents"]["defaults"]["model"]["primary"] = "A/a1".into();
        it["agents"]["defaults"]["models"] = json!({"A/a1": {"alias": "quick"}});
    })
    .await;
    let of_the_model = ["a", "a/a1", "quick"].map(|target| (LIMITED, target));
    let of_the_key = ["A/a1", "A", "quick"].map(|target| (Behaviour::BadKey, target));
    for (fault, target) in of_the_model.into_iter().chain(of_the_key) {
        rig.sim.set("a1", fault);
        rig.ask().await.text();
        run(&rig, &format!("models reset-cooldown {target}")).await.says(&["Lifted"]);
        assert_eq!(rig.cooling().await, [""; 0], "{target}");
    }
}
