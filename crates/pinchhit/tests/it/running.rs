//! Nothing needs a restart, and a stop cuts no answer.

use std::fs;
use std::time::Duration;

use reqwest::Method;
use serde_json::json;
use sim::{Answer, Behaviour};

use crate::harness::{Reply, Rig, wait_until};

const TEXT: &str = "one two three four five six seven eight nine ten";

async fn begin_slow_answer(rig: &Rig) -> reqwest::Response {
    rig.sim.script("a1", [Answer::text(TEXT).paced(Duration::from_millis(80)).into()]);
    rig.question(json!({})).send().await.unwrap()
}

#[tokio::test]
async fn a_stream_outlives_a_reload_that_removes_its_model() {
    let mut rig = Rig::start().await;
    let response = begin_slow_answer(&rig).await;
    rig.reconfigure(|config| config["agents"]["defaults"]["model"] = "b/b1".into()).await;
    assert_eq!(Reply::rest_of(response).await.text(), TEXT);
    assert_eq!(rig.ask().await.header("x-pinchhit-model"), "b/b1");
}

#[tokio::test]
async fn a_broken_file_leaves_the_last_good_one_running_and_is_flagged_until_mended() {
    let mut rig = Rig::start().await;
    fs::write(rig.home().config_file(), "{ agents: { defualts: {} } }").unwrap();
    let look = async || rig.get("/api/status").await["configError"].as_str().map(str::to_owned);
    assert!(wait_until("the flag", look).await.contains("defaults"));
    assert_eq!(rig.ask().await.header("x-pinchhit-model"), "a/a1");

    rig.reconfigure(|_| {}).await;
    wait_until("the flag's end", async || rig.get("/api/status").await["configError"].is_null().then_some(())).await;
}

#[tokio::test]
async fn a_new_key_in_the_env_file_clears_what_the_old_one_earned() {
    let mut rig = Rig::stopped().await;
    rig.config["models"]["providers"]["a"]["apiKey"] = "${A_KEY}".into();
    rig.save_config();
    fs::write(rig.home().env_file(), "A_KEY=old-key\n").unwrap();
    rig.launch().await;
    rig.sim.script("a1", [Behaviour::BadKey]);
    assert_eq!(rig.ask().await.header("x-pinchhit-model"), "b/b1");

    fs::write(rig.home().env_file(), "A_KEY=new-key\n").unwrap();
    wait_until("the new key", async || rig.cooling().await.is_empty().then_some(())).await;
    assert_eq!(rig.ask().await.header("x-pinchhit-model"), "a/a1");
    assert_eq!(rig.sim.calls().pop().unwrap().key.unwrap(), "new-key");
}

#[tokio::test]
async fn a_port_that_is_taken_leaves_the_gateway_where_it_was_and_a_free_one_moves_it() {
    let mut rig = Rig::start().await;
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port();
    rig.config["gateway"]["port"] = port.into();
    rig.save_config();
    wait_until("the refusal", async || rig.output().contains("the port is in use").then_some(())).await;
    assert_eq!(rig.ask().await.status, 200);

    drop(taken);
    rig.reconfigure(|_| {}).await;
    rig.url = config::Running::read(&rig.home()).unwrap().unwrap().url;
    assert!(rig.url.ends_with(&format!(":{port}")));
    assert_eq!(rig.ask().await.status, 200);
}

#[tokio::test]
async fn sigterm_lets_a_running_answer_finish() {
    let mut rig = Rig::start().await;
    let response = begin_slow_answer(&rig).await;
    rig.terminate();
    assert_eq!(Reply::rest_of(response).await.text(), TEXT);
    assert!(rig.exit_status().await.success());
    assert!(!rig.home().running_file().exists());
}

#[tokio::test]
async fn a_connection_that_was_never_used_does_not_hold_up_the_drain() {
    let mut rig = Rig::start().await;
    let _unused = tokio::net::TcpStream::connect(rig.url.trim_start_matches("http://")).await.unwrap();
    rig.terminate();
    // Half the time that a connection has for its first request.
    assert!(tokio::time::timeout(Duration::from_secs(15), rig.exit_status()).await.unwrap().success());
}

#[tokio::test]
async fn a_draining_gateway_is_not_ready_and_still_answers() {
    let rig = Rig::with(|config| config["gateway"]["drainDelaySeconds"] = 600.into()).await;
    rig.terminate();
    let look = async || (Reply::of(rig.request(Method::GET, "/readyz")).await.status == 503).then_some(());
    wait_until("readiness to end", look).await;
    assert_eq!(rig.ask().await.header("x-pinchhit-model"), "a/a1");
}

#[tokio::test]
async fn a_damaged_request_log_is_moved_aside_and_does_not_keep_the_gateway_down() {
    let mut rig = Rig::start().await;
    rig.kill();
    let (log, junk) = (rig.home().request_log_file(), "junk".repeat(5000));
    fs::write(&log, &junk).unwrap();
    fs::write(log.with_extension("db-wal"), &junk).unwrap();
    rig.launch().await;
    assert_eq!(rig.attempts(&rig.ask().await).await, ["a/a1 ok"]);
    assert!(fs::read_to_string(log.with_added_extension("damaged")).unwrap() == junk);
}

#[tokio::test]
async fn a_removed_file_leaves_the_last_good_one_running_also_beside_flags() {
    let mut rig = Rig::stopped().await;
    let mut command = rig.command();
    // Whatever a reload makes of the missing file, it takes no fixed port.
    command.args(["serve", "--model", "b/b1", "--port", "0"]);
    rig.launch_as(command).await;
    fs::remove_file(rig.home().config_file()).unwrap();
    let look = async || rig.get("/api/status").await["configError"].as_str().map(str::to_owned);
    assert!(wait_until("the flag", look).await.contains("pinchhit.json has been removed"));
    assert_eq!(rig.ask().await.header("x-pinchhit-model"), "b/b1");
    assert!(!rig.home().token_file().exists());
    rig.reconfigure(|_| {}).await;
}
