//! `gateway stop`, whatever state the gateway and its folder are in.

use std::fs;

use config::Running;
use reqwest::Method;
use serde_json::json;
use sim::Behaviour;

use super::{Live, run};
use crate::harness::{Reply, Rig, wait_until};

/// A gateway writes `launch.json` a moment after its record.
async fn noted(rig: &Rig) {
    wait_until("its note", async || rig.home().folder().join("launch.json").exists().then_some(())).await;
}

async fn stops_in_good_order(rig: &mut Rig) {
    run(rig, "gateway stop").await.says(&["stopped"]);
    assert!(rig.exit_status().await.success(), "{}", rig.output());
}

#[tokio::test]
async fn it_waits_for_a_running_answer_until_told_not_to() {
    let mut rig = Rig::start().await;
    rig.sim.set("a1", Behaviour::Silent);
    let _waiting = tokio::spawn(rig.question(json!({})).send());
    rig.sim.wait_for(|_| true).await;
    let mut patient = Live::start(&rig, "gateway stop");
    wait_until("the draining", async || Running::read(&rig.home()).unwrap().is_none().then_some(())).await;
    assert_eq!(patient.child.try_wait().unwrap(), None);
    run(&rig, "gateway stop --now").await.says(&["stopped"]);
    patient.end().await.says(&["stopped"]);
    assert_eq!(rig.exit_status().await.code(), Some(130));
}

#[tokio::test]
async fn it_cuts_no_answer_of_a_gateway_that_is_stopping_already() {
    let mut rig = Rig::with(|config| config["gateway"]["drainDelaySeconds"] = 2.into()).await;
    rig.terminate();
    let look = async || (Reply::of(rig.request(Method::GET, "/readyz")).await.status == 503).then_some(());
    wait_until("readiness to end", look).await;
    stops_in_good_order(&mut rig).await;
}

#[tokio::test]
async fn it_needs_neither_the_record_nor_an_answer_from_the_gateway() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    silent.set_nonblocking(true).unwrap();
    let mut rig = Rig::start().await;
    noted(&rig).await;
    let running = Running::read(&rig.home()).unwrap().unwrap();
    Running { url: format!("http://{}", silent.local_addr().unwrap()), ..running }.write(&rig.home()).unwrap();
    stops_in_good_order(&mut rig).await;
    assert!(silent.accept().is_err());

    fs::remove_file(rig.home().folder().join("launch.json")).unwrap();
    rig.launch().await;
    noted(&rig).await;
    fs::remove_file(rig.home().running_file()).unwrap();
    fs::create_dir(rig.home().running_file()).unwrap();
    stops_in_good_order(&mut rig).await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn it_finds_a_gateway_whose_folder_is_gone_and_no_other_home_s() {
    for loss in
        ["rm -r .pinchhit", "mv .pinchhit trash", "cp -r .pinchhit backup; rm -r .pinchhit; mv backup .pinchhit"]
    {
        let mut rig = Rig::start().await;
        noted(&rig).await;
        // Again if it fails, as it does when the gateway makes a file meanwhile.
        let mut shell = rig.in_scratch(std::process::Command::new("sh"));
        shell.args(["-c", loss]);
        wait_until(loss, async || shell.status().unwrap().success().then_some(())).await;

        run(&rig, "gateway stop --home never/used").await.says(&["No gateway is running"]);
        assert!(!rig.scratch().join("never").exists());
        assert_eq!(rig.ask().await.status, 200);
        stops_in_good_order(&mut rig).await;
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn it_signals_once_however_often_it_is_run_and_however_slow_the_gateway_is() {
    use tokio::io::AsyncBufReadExt;

    let rig = Rig::stopped().await;
    rig.home().create().unwrap();
    let path = rig.home().folder().join("launch.json");
    let locked = fs::File::create(&path).unwrap();
    locked.lock().unwrap();
    // Stands in for a gateway that does nothing about its signals but count them.
    let mut shell = rig.in_scratch(std::process::Command::new("sh"));
    shell.args(["-c", "trap 'echo TERM >> signals' TERM; : > signals; while [ -e signals ]; do sleep 0.05; done"]);
    let mut slow = shell.stdin(locked).spawn().unwrap();
    drop(shell);
    let note =
        json!({"pid": slow.id(), "home": rig.home().folder(), "config": "pinchhit.json", "launch": {"fallbacks": []}});
    fs::write(&path, note.to_string()).unwrap();
    let signals = || fs::read_to_string(rig.scratch().join("signals")).ok();
    wait_until("its trap", async || signals()).await;

    let first = Live::start(&rig, "gateway stop");
    wait_until("the signal", async || signals().filter(|it| !it.is_empty())).await;
    let mut second = super::terminal::on_terminal(&rig, "gateway stop");
    // Its line of progress has no end, so this reads as far as "to finish;".
    crate::harness::in_time("its waiting", second.lines.get_mut().read_until(b';', &mut Vec::new())).await.unwrap();
    fs::rename(rig.scratch().join("signals"), rig.scratch().join("counted")).unwrap();
    first.end().await.says(&["stopped"]);
    second.until("has stopped").await;
    assert!(slow.wait().unwrap().success());
    assert_eq!(fs::read_to_string(rig.scratch().join("counted")).unwrap(), "TERM\n");
}
