//! Starting where nothing can be written. A limit on the size of files stands in for the full disk.
#![cfg(target_os = "linux")]

use reqwest::Method;
use rustix::process::{Pid, Resource, Signal, getrlimit, kill_process, prlimit};
use serde_json::json;
use sim::Behaviour;

use super::{Command, Ran, run};
use crate::harness::{Reply, Rig, TOKEN, wait_until};
use crate::money::{answer_for_a_dollar, ask_as, set_prices};

/// A gateway that no command can find yet.
struct Unrecorded(Pid);

impl Unrecorded {
    async fn start(rig: &mut Rig, flags: &str) -> Self {
        let mut shell = rig.in_scratch(Command::new("sh"));
        shell.args([
            "-c",
            &format!(r#"ulimit -S -f 0; exec "$0" gateway start {flags}"#),
            env!("CARGO_BIN_EXE_pinchhit"),
        ]);
        let ran = Ran::of(tokio::process::Command::from(shell).output().await.unwrap()).says(&["is running at"]);
        let word_after = |text| ran.out.split_once(text).unwrap().1.split([' ', ')']).next().unwrap();
        rig.url = word_after("running at ").to_owned();
        let gateway = Self(Pid::from_raw(word_after("(pid ").parse().unwrap()).unwrap());
        ran.says(&["cannot use all of its files", "requests.db", "pinchhit.db", "gateway.json"]);
        gateway
    }

    async fn make_room_and_stop(self, rig: &Rig) {
        prlimit(Some(self.0), Resource::Fsize, getrlimit(Resource::Fsize)).unwrap();
        wait_until("the recovery", async || rig.get("/api/status").await["storageError"].is_null().then_some(())).await;
        run(rig, "gateway stop").await.says(&["stopped"]);
        std::mem::forget(self);
    }
}

impl Drop for Unrecorded {
    fn drop(&mut self) {
        let _ = kill_process(self.0, Signal::KILL);
    }
}

#[tokio::test]
async fn a_first_start_serves_and_catches_up_once_there_is_room() {
    let mut rig = Rig::stopped().await;
    rig.save_config();
    let gateway = Unrecorded::start(&mut rig, "").await;
    let reply = rig.ask().await;
    assert_eq!(rig.attempts(&reply).await, ["a/a1 ok"]);
    assert_eq!(Reply::of(rig.request(Method::POST, "/api/sessions")).await.status, 507);
    assert!(Reply::of(rig.request(Method::GET, "/metrics")).await.body.contains("pinchhit_storage_usable 0"));

    gateway.make_room_and_stop(&rig).await;
    rig.launch().await;
    assert_eq!(rig.attempts(&reply).await, ["a/a1 ok"]);
}

#[tokio::test]
async fn a_later_start_refills_no_budget_and_loses_nothing() {
    let mut rig = Rig::with(|config| {
        set_prices(config);
        config["agents"]["defaults"]["model"]["fallbackBudget"] = json!({"dailyUsd": 2});
    })
    .await;
    answer_for_a_dollar(&rig, &["a2", "b1"]);
    rig.sim.set("a1", Behaviour::Overloaded);
    let ask = async |rig: &Rig| ask_as(rig, TOKEN, "main").await.status;
    rig.post("/api/sessions", json!({"title": "kept"})).await;
    assert_eq!(ask(&rig).await, 200);
    rig.terminate();
    rig.exit_status().await;

    let gateway = Unrecorded::start(&mut rig, "").await;
    assert_eq!((ask(&rig).await, ask(&rig).await), (200, 503));
    gateway.make_room_and_stop(&rig).await;
    rig.launch().await;
    assert_eq!(rig.get("/api/status").await["spend"]["fallbackUsd"], 2.0);
    assert_eq!(rig.get("/api/sessions").await["sessions"][0]["title"], "kept");
}

#[tokio::test]
async fn a_home_that_cannot_be_made_stops_no_request() {
    let mut rig = Rig::stopped().await;
    rig.save_config();
    std::os::unix::fs::symlink("missing/folder", rig.scratch().join("dangling")).unwrap();
    let _gateway = Unrecorded::start(&mut rig, "--home dangling --config .pinchhit/pinchhit.json").await;
    assert_eq!(rig.attempts(&rig.ask().await).await, ["a/a1 ok"]);
}
