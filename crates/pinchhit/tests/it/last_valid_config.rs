//! Starting while the configuration file is invalid.

use std::fs;
use std::path::PathBuf;
use std::process::Output;

use config::Running;
use serde_json::{Value, json};

use crate::cli::StopAtEnd;
use crate::harness::{KEY_A, Rig, wait_until};

async fn run_command(rig: &Rig, arguments: &[&str], expected_code: i32) -> String {
    let Output { status, stdout, stderr } = rig.cli(arguments).await;
    let output = String::from_utf8([stdout, stderr].concat()).unwrap();
    assert_eq!(status.code(), Some(expected_code), "{arguments:?}: {output}");
    output
}

/// Leaves the configuration file as it is, unlike `Rig::launch`. Returns the command's output.
async fn start_gateway(rig: &mut Rig, subcommand: &str) -> String {
    let output = run_command(rig, &["gateway", subcommand], 0).await;
    rig.url = Running::read(&rig.home()).unwrap().unwrap().url;
    output
}

async fn get_config_error(rig: &Rig) -> Value {
    rig.get("/api/status").await["configError"].take()
}

fn list_copies(rig: &Rig) -> Vec<PathBuf> {
    let entries = fs::read_dir(rig.home().folder().join("last-valid")).into_iter().flatten();
    entries.map(|entry| entry.unwrap().path()).collect()
}

#[tokio::test]
async fn each_kind_of_invalid_file_starts_from_the_copy_until_it_is_fixed() {
    let mut rig = Rig::start().await;
    let _stop = StopAtEnd::of(&rig);
    rig.reconfigure(|config| config["agents"]["defaults"]["model"]["primary"] = json!("a/latest")).await;
    let valid = fs::read(rig.home().config_file()).unwrap();
    let invalid_files: [&[u8]; 5] = [b"", b"// comment", &valid[..valid.len() / 2], b"\xff\xfe{\0", b"{ agent: {} }"];
    for invalid in invalid_files {
        fs::write(rig.home().config_file(), invalid).unwrap();
        let output = start_gateway(&mut rig, "restart").await;
        assert!(output.contains("configuration is broken") && output.contains("last-valid/"), "{output}");
        assert_eq!(rig.ask().await.header("x-pinchhit-model"), "a/latest");
    }

    run_command(&rig, &["gateway", "stop"], 0).await;
    start_gateway(&mut rig, "start").await;
    assert!(run_command(&rig, &["status"], 0).await.contains("pinchhit.json:1:3"));
    assert!(run_command(&rig, &["doctor"], 1).await.contains("pinchhit.json:1:3"));
    let is_logged = async || run_command(&rig, &["logs"], 0).await.contains("last valid one is used").then_some(());
    wait_until("the log line", is_logged).await;
    assert_eq!(fs::read(&list_copies(&rig)[0]).unwrap(), valid);

    rig.config["agents"]["defaults"]["model"]["primary"] = json!("a/fixed");
    rig.save_config();
    wait_until("the reload", async || get_config_error(&rig).await.is_null().then_some(())).await;
    assert_eq!(rig.ask().await.header("x-pinchhit-model"), "a/fixed");
}

#[tokio::test]
async fn the_copy_is_private_and_unexpanded_and_an_invalid_env_file_keeps_its_valid_lines() {
    let mut rig = Rig::stopped().await;
    let _stop = StopAtEnd::of(&rig);
    rig.config["models"]["providers"]["a"]["apiKey"] = json!("${A_KEY}");
    rig.save_config();
    fs::write(rig.home().env_file(), format!("A_KEY={KEY_A}\n")).unwrap();
    start_gateway(&mut rig, "start").await;
    let [copy] = &list_copies(&rig)[..] else { panic!("expected one copy") };
    assert_eq!(platform::fs::get_mode(copy).unwrap(), 0o600);
    assert!(!fs::read_to_string(copy).unwrap().contains(KEY_A));

    fs::write(rig.home().env_file(), format!("OTHER='unclosed\nA_KEY={KEY_A}\n")).unwrap();
    assert!(start_gateway(&mut rig, "restart").await.contains(".env:1:1"));
    rig.ask().await.text();
    assert_eq!(rig.sim.calls()[0].key.as_deref(), Some(KEY_A));
}

#[tokio::test]
async fn a_key_command_runs_in_the_directory_of_the_original_file() {
    let mut rig = Rig::stopped().await;
    let directory = rig.scratch().join("project");
    fs::create_dir(&directory).unwrap();
    fs::write(directory.join("key"), "key-from-project").unwrap();
    let provider = rig.config["models"]["providers"]["a"].as_object_mut().unwrap();
    provider.remove("apiKey");
    provider.insert("apiKeyCommand".into(), json!("cat ./key"));
    fs::write(directory.join("own.json"), rig.config.to_string()).unwrap();
    rig.variables.push(("PINCHHIT_CONFIG".into(), "project/own.json".into()));
    let _stop = StopAtEnd::of(&rig);
    start_gateway(&mut rig, "start").await;

    fs::write(directory.join("own.json"), "{").unwrap();
    start_gateway(&mut rig, "restart").await;
    rig.ask().await.text();
    assert_eq!(rig.sim.calls()[0].key.as_deref(), Some("key-from-project"));
}

#[tokio::test]
async fn the_copy_is_not_used_for_another_path_for_flags_or_for_a_deleted_file() {
    let mut rig = Rig::start().await;
    let _stop = StopAtEnd::of(&rig);
    rig.kill();
    fs::write(rig.scratch().join("other.json"), "{").unwrap();
    assert!(run_command(&rig, &["gateway", "start", "--config", "other.json"], 2).await.contains("other.json:1"));
    fs::write(rig.home().config_file(), "{").unwrap();
    assert!(run_command(&rig, &["gateway", "start", "--model", "a/a1"], 2).await.contains("pinchhit.json:1"));
    fs::remove_file(rig.home().config_file()).unwrap();
    assert!(run_command(&rig, &["gateway", "start"], 2).await.contains("no such file"));

    // This file is valid only with `--model`, so it must not replace the copy.
    let copy = fs::read(&list_copies(&rig)[0]).unwrap();
    rig.config.as_object_mut().unwrap().remove("agents");
    rig.save_config();
    run_command(&rig, &["gateway", "start", "--model", "a/a1"], 0).await;
    assert_eq!(fs::read(&list_copies(&rig)[0]).unwrap(), copy);
}
