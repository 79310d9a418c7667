use std::fs;
use std::io::Write;
use std::process::Stdio;

use config::Running;
use serde_json::{Value, json};
use sim::Behaviour;

use super::{LIMITED, run};
use crate::harness::{Reply, Rig, TOKEN, wait_until};

async fn printed(rig: &Rig, text: &str) {
    wait_until(text, async || rig.output().contains(text).then_some(())).await;
}

#[tokio::test]
async fn start_up_names_chains_and_skipped_models_and_keeps_the_token_out_of_logs() {
    let rig = Rig::with(|it| it["agents"]["defaults"]["model"]["fallbacks"] = json!(["b/b1", "groq/any"])).await;
    printed(&rig, "GROQ_API_KEY").await;
    assert!(rig.output().contains("main: a/a1 → b/b1") && rig.output().contains(&rig.url), "{}", rig.output());
    let log = wait_until("the log file", async || {
        Some(run(&rig, "logs").await.out).filter(|log| log.contains("GROQ_API_KEY"))
    });
    assert!(!(log.await + &rig.output()).contains(TOKEN));
}

#[tokio::test]
async fn a_key_that_is_saved_in_vain_is_named_at_the_reload() {
    let mut rig = Rig::stopped().await;
    rig.variables.push(("A_KEY".into(), "old".into()));
    rig.config["models"]["providers"]["a"]["apiKey"] = json!("${A_KEY}");
    rig.launch().await;
    fs::write(rig.home().env_file(), "A_KEY=new").unwrap();
    printed(&rig, "A_KEY is not read from here").await;
}

#[tokio::test]
async fn a_tilde_that_no_shell_has_expanded_is_the_home_directory() {
    let mut rig = Rig::stopped().await;
    let meant = rig.scratch().join("other/pinchhit.json").display().to_string();
    run(&rig, "serve --home=~/other").await.fails(2, &[&meant]);
    rig.variables.push(("PINCHHIT_CONFIG".into(), "~/other/pinchhit.json".into()));
    run(&rig, "serve").await.fails(2, &[&meant]);
}

#[tokio::test]
async fn start_and_stop_point_to_the_gateway_command() {
    let rig = Rig::stopped().await;
    run(&rig, "start").await.fails(2, &["gateway start"]);
    run(&rig, "stop --now").await.fails(2, &["gateway stop"]);
}

#[tokio::test]
async fn a_lone_fallback_is_called_the_only_usable_model() {
    let chain = json!({"primary": "groq/any", "fallbacks": ["b/b1"]});
    let rig = Rig::with(|it| it["agents"]["defaults"]["model"] = chain).await;
    run(&rig, "status").await.says(&["served by the fallback b/b1, its only usable model"]);
}

#[tokio::test]
async fn flags_need_no_file() {
    let rig = Rig::stopped().await;
    let _stop = super::StopAtEnd::of(&rig);
    run(&rig, "gateway start --port 0 --model ollama/one --fallback ollama/two")
        .await
        .says(&["ollama/one → ollama/two"]);
    assert!(!rig.home().config_file().exists());
}

#[tokio::test]
async fn a_missing_or_broken_configuration_is_explained() {
    let rig = Rig::stopped().await;
    run(&rig, "serve").await.fails(2, &["pinchhit.json", "pinchhit init", "--model"]);
    run(&rig, "serve --model nonsense").await.fails(2, &["provider/model"]);
    rig.home().create().unwrap();
    fs::write(rig.home().config_file(), "{\n  gateway: { prot: 1 },\n}").unwrap();
    for command in ["serve", "gateway start", "drill"] {
        run(&rig, command).await.fails(2, &["pinchhit.json:2:", "`port`"]);
    }
}

#[tokio::test]
async fn a_port_in_use_is_explained() {
    let rig = Rig::stopped().await;
    rig.save_config();
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    for command in ["serve", "gateway start", "demo"] {
        run(&rig, &format!("{command} --port {port}")).await.fails(1, &[&port, "in use", "--port"]);
    }
}

#[tokio::test]
async fn a_token_that_cannot_be_saved_is_explained() {
    let mut rig = Rig::stopped().await;
    rig.config["gateway"]["token"].take();
    rig.save_config();
    // Modes would not stop root.
    std::os::unix::fs::symlink("missing/folder", rig.scratch().join("dangling")).unwrap();
    for command in ["serve", "gateway start"] {
        let line = format!("{command} --home dangling --config .pinchhit/pinchhit.json");
        run(&rig, &line).await.fails(1, &["cannot write", "dangling", "PINCHHIT_HOME", "PINCHHIT_TOKEN"]);
    }
}

#[tokio::test]
async fn a_second_gateway_on_one_home_is_refused() {
    let rig = Rig::start().await;
    run(&rig, "serve").await.fails(1, &["already running", &rig.url, "--home"]);
    run(&rig, "status").await.says(&[&rig.url]);
}

#[tokio::test]
async fn a_second_signal_does_not_wait_for_running_answers() {
    let mut rig = Rig::start().await;
    rig.sim.set("a1", Behaviour::Silent);
    let _waiting = tokio::spawn(rig.question(json!({})).send());
    rig.sim.wait_for(|_| true).await;
    rig.terminate();
    printed(&rig, "stopping").await;
    rig.terminate();
    assert_eq!(rig.exit_status().await.code(), Some(130));
}

#[tokio::test]
async fn the_log_format_follows_the_configuration() {
    let mut rig = Rig::with(|it| it["gateway"]["logFormat"] = json!("json")).await;
    rig.sim.set("a1", LIMITED);
    rig.ask().await.text();
    printed(&rig, "rate_limit").await;
    for line in rig.output().lines() {
        let line: Value = serde_json::from_str(line).unwrap();
        assert!(["time", "level", "message"].iter().all(|key| line[key].is_string()), "{line}");
    }
    rig.reconfigure(|it| it["gateway"]["logFormat"] = json!("text")).await;
    assert!(rig.output().lines().last().unwrap().contains(" INFO "));
}

#[tokio::test]
async fn a_blocked_stderr_and_an_unwritable_log_stall_nothing() {
    let mut rig = Rig::stopped().await;
    rig.save_config();
    fs::create_dir(rig.home().log_file()).unwrap();
    let (_unread, mut stderr) = std::os::unix::net::UnixStream::pair().unwrap();
    stderr.set_nonblocking(true).unwrap();
    while stderr.write(&[0; 1024]).is_ok() {}
    stderr.set_nonblocking(false).unwrap();
    let mut command = tokio::process::Command::from(rig.command());
    command.arg("serve").stderr(Stdio::from(std::os::fd::OwnedFd::from(stderr))).kill_on_drop(true);
    let mut gateway = command.spawn().unwrap();
    rig.url = wait_until("the start", async || Running::read(&rig.home()).unwrap()).await.url;

    rig.sim.set("a1", LIMITED);
    assert_eq!(Reply::of(rig.question(json!({}))).await.header("x-pinchhit-model"), "a/a2");
    run(&rig, "gateway stop").await.says(&["stopped"]);
    assert!(gateway.wait().await.unwrap().success());
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_hangup_lets_answers_finish_unless_it_is_ignored() {
    use rustix::process::{Pid, Signal, kill_process};
    for (disposition, stops) in [("--default-signal=HUP", true), ("--ignore-signal=HUP", false)] {
        let mut rig = Rig::stopped().await;
        let mut command = rig.in_scratch(std::process::Command::new("env"));
        command.args([disposition, env!("CARGO_BIN_EXE_pinchhit"), "serve"]);
        rig.launch_as(command).await;
        let pid = Pid::from_raw(Running::read(&rig.home()).unwrap().unwrap().pid as i32).unwrap();
        let text = "word ".repeat(30);
        rig.sim.set("a1", sim::Answer::text(&text).paced(std::time::Duration::from_millis(30)));
        let begun = rig.question(json!({})).send().await.unwrap();
        kill_process(pid, Signal::HUP).unwrap();
        if stops {
            printed(&rig, "stopping").await;
            kill_process(pid, Signal::HUP).unwrap();
        }
        assert_eq!(Reply::rest_of(begun).await.text(), text);
        match stops {
            true => assert!(rig.exit_status().await.success()),
            false => assert_eq!(rig.ask().await.status, 200),
        }
    }
}
