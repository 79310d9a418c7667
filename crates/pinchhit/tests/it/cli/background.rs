use std::fs;
use std::time::Duration;

use config::Running;
use serde_json::json;
use sim::Answer;

use super::{StopAtEnd, run};
use crate::harness::{Reply, Rig, wait_until};

fn running(rig: &Rig) -> Running {
    Running::read(&rig.home()).unwrap().unwrap()
}

#[tokio::test]
async fn start_and_stop_can_each_be_run_twice() {
    let rig = Rig::stopped().await;
    let _stop = StopAtEnd::of(&rig);
    rig.save_config();
    run(&rig, "gateway start").await.says(&["is running at", "a/a1 → a/a2 → b/b1"]);
    let pid = running(&rig).pid.to_string();
    run(&rig, "gateway start").await.says(&["already running", &pid]);
    run(&rig, "gateway start --model b/b1").await.fails(1, &["other flags", "restart"]);
    run(&rig, "gateway stop").await.says(&["stopped"]);
    run(&rig, "gateway stop").await.says(&["No gateway is running"]);
    run(&rig, "gateway status").await.fails(3, &["gateway start"]);
    run(&rig, "logs").await.says(&["listening", "stopped"]);
}

#[tokio::test]
async fn a_restart_keeps_the_flags_and_the_port_and_lets_an_answer_finish() {
    let mut rig = Rig::stopped().await;
    let _stop = StopAtEnd::of(&rig);
    fs::write(rig.scratch().join("own.json"), rig.config.to_string()).unwrap();
    run(&rig, "gateway start --config own.json --model b/b1").await.says(&[]);
    let old = running(&rig);
    rig.url = old.url.clone();
    let text = "word ".repeat(30);
    rig.sim.set("b1", Answer::text(&text).paced(Duration::from_millis(30)));
    let begun = rig.question(json!({})).send().await.unwrap();

    let port = old.url.rsplit(':').next().unwrap();
    run(&rig, &format!("gateway restart --port {port}")).await.says(&["main is served by b/b1", &old.url]);
    assert_ne!(running(&rig).pid, old.pid);
    assert_eq!(Reply::rest_of(begun).await.text(), text);
}

#[tokio::test]
async fn a_restart_refuses_no_connection() {
    let rig = Rig::start().await;
    let _stop = StopAtEnd::of(&rig);
    let old = running(&rig);
    let caller = reqwest::Client::builder().no_proxy().pool_max_idle_per_host(0).build().unwrap();
    let calling = async {
        loop {
            caller.get(format!("{}/healthz", old.url)).send().await.unwrap();
        }
    };
    tokio::select! {
        _ = calling => {}
        ran = run(&rig, "gateway restart --model b/b1") => drop(ran.says(&["main is served by b/b1", &old.url])),
    }
    assert_ne!(running(&rig).pid, old.pid);
    wait_until("the old one's end", async || rig.output().contains("stopped").then_some(())).await;
}

#[tokio::test]
async fn a_gateway_carries_on_when_its_successor_gives_up() {
    let rig = Rig::start().await;
    drop(gateway::Handover::request_socket(&rig.home()).unwrap());
    // Only a gateway that still holds its socket can offer it again.
    drop(gateway::Handover::request_socket(&rig.home()).unwrap());
    assert_eq!(rig.ask().await.status, 200);
}

#[tokio::test]
async fn a_home_too_deep_for_a_unix_socket_still_restarts() {
    let mut rig = Rig::stopped().await;
    fs::write(rig.scratch().join("own.json"), rig.config.to_string()).unwrap();
    rig.variables.push(("PINCHHIT_HOME".into(), "deep".repeat(30)));
    let _stop = StopAtEnd::of(&rig);
    run(&rig, "gateway start --config own.json").await.says(&[]);
    run(&rig, "gateway restart --model b/b1").await.says(&["main is served by b/b1"]);
}

#[tokio::test]
async fn a_flag_that_would_do_nothing_is_refused() {
    let rig = Rig::stopped().await;
    for command in ["gateway start", "init", "connect codex", "dashboard", "completions bash"] {
        run(&rig, &format!("{command} --json")).await.fails(2, &["no --json"]);
    }
    run(&rig, "connect codex --hold").await.fails(2, &["--hold is not for Codex"]);
    assert!(!rig.home().folder().exists());
}

#[tokio::test]
async fn a_restart_that_would_make_things_worse_leaves_the_gateway_alone() {
    let mut rig = Rig::stopped().await;
    rig.config["models"]["providers"]["b"]["apiKey"] = json!("${B_KEY}");
    rig.variables.push(("B_KEY".into(), "only-in-that-shell".into()));
    rig.launch().await;
    let _stop = StopAtEnd::of(&rig);
    let pid = running(&rig).pid;
    let other = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = other.local_addr().unwrap().port().to_string();
    run(&rig, &format!("gateway restart --port {taken}")).await.fails(1, &[&taken, "left alone"]);
    rig.variables.clear();
    run(&rig, "gateway restart").await.fails(2, &["b/b1", "B_KEY", "left alone"]);
    fs::write(rig.home().config_file(), "{ broken").unwrap();
    fs::remove_dir_all(rig.home().folder().join("last-valid")).unwrap();
    run(&rig, "gateway restart").await.fails(2, &["pinchhit.json:1", "left alone"]);
    assert_eq!(run(&rig, "status --json").await.json()["pid"], pid);
}

#[tokio::test]
async fn a_crashed_gateway_s_record_misleads_nobody() {
    let mut rig = Rig::start().await;
    let _stop = StopAtEnd::of(&rig);
    rig.kill();
    run(&rig, "status").await.fails(3, &["without cleaning up", "gateway start"]);

    // Its pid has passed to another program, and its port to another server.
    let mut bystander = tokio::process::Command::new("sleep").arg("600").kill_on_drop(true).spawn().unwrap();
    let url = rig.sim.base_url(protocol::ProviderProtocol::Messages);
    Running { pid: bystander.id().unwrap(), url, ..running(&rig) }.write(&rig.home()).unwrap();
    run(&rig, "status").await.fails(3, &["gateway start"]);
    run(&rig, "gateway stop").await.says(&["No gateway is running"]);
    run(&rig, "gateway restart").await.says(&["is running at"]);
    assert_eq!(bystander.try_wait().unwrap(), None);
}

#[tokio::test]
async fn with_no_gateway_each_command_says_how_to_start_one() {
    let rig = Rig::stopped().await;
    for command in
        ["status", "models", "models reset-cooldown", "explain", "requests", "chat hi", "sessions", "dashboard"]
    {
        run(&rig, command).await.fails(3, &["no gateway is running", "pinchhit gateway start"]);
    }
    assert!(!rig.home().folder().exists());
    rig.home().create().unwrap();
    fs::write(rig.home().running_file(), "{\"pid\": 12").unwrap();
    run(&rig, "status").await.fails(3, &["pinchhit gateway start"]);
}
