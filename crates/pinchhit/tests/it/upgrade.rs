//! A home directory that release 0.1.0 wrote.

use std::fs;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use protocol::ProviderProtocol;
use reqwest::Method;
use serde_json::{Value, json};

use crate::harness::{Reply, Rig};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/fixtures/release-0.1.0");

/// Replaces `/home/me` in text files by `user_home`.
fn copy_directory(source: &Path, destination: &Path, user_home: &str) {
    fs::create_dir_all(destination).unwrap();
    for entry in fs::read_dir(source).unwrap().map(Result::unwrap) {
        let (source, destination) = (entry.path(), destination.join(entry.file_name()));
        if source.is_dir() {
            copy_directory(&source, &destination, user_home);
        } else if source.extension().is_some_and(|extension| extension == "db") {
            fs::copy(source, destination).unwrap();
        } else {
            fs::write(destination, fs::read_to_string(source).unwrap().replace("/home/me", user_home)).unwrap();
        }
    }
}

fn read_json(path: impl AsRef<Path>) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

/// The fixture's addresses are replaced by the simulator's, and its spend is moved to today.
async fn create_released_home() -> Rig {
    let mut rig = Rig::stopped().await;
    copy_directory(&Path::new(FIXTURES).join("home"), rig.scratch(), rig.scratch().to_str().unwrap());
    // Its process id could belong to any process here.
    fs::remove_file(rig.home().folder().join("launch.json")).unwrap();
    rig.config = read_json(rig.home().config_file());
    rig.config.as_object_mut().unwrap().retain(|key, _| key != "cluster" && key != "notify");
    rig.config["gateway"]["port"] = json!(0);
    for provider in ["a", "b"] {
        rig.config["models"]["providers"][provider]["baseUrl"] = json!(rig.sim.base_url(ProviderProtocol::Chat));
    }
    let today = (SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() / 86_400) as u32;
    rusqlite::Connection::open(rig.home().spend_file()).unwrap().execute("UPDATE spend SET day = ?", [today]).unwrap();
    rig
}

/// Allows further fields in `actual`, and ignores the prose that is derived from the stored fields.
#[track_caller]
fn assert_contains(actual: &Value, expected: &Value, path: &str) {
    match expected {
        Value::Object(fields) => {
            for (key, value) in fields.iter().filter(|(key, _)| *key != "summary" && *key != "timeline") {
                assert_contains(&actual[key], value, &format!("{path}.{key}"));
            }
        }
        Value::Array(items) => {
            assert_eq!(actual.as_array().map(Vec::len), Some(items.len()), "{path}");
            for (index, item) in items.iter().enumerate() {
                assert_contains(&actual[index], item, &format!("{path}[{index}]"));
            }
        }
        _ => assert_eq!(actual, expected, "{path}"),
    }
}

#[tokio::test]
async fn the_admin_api_returns_what_the_release_returned() {
    let mut rig = create_released_home().await;
    rig.launch().await;
    let expected = read_json(Path::new(FIXTURES).join("api-responses.json"));
    assert_contains(&rig.get("/api/requests?limit=500").await["requests"], &expected["requests"], "requests");
    let session_path = format!("/api/sessions/{}", expected["session"]["id"].as_str().unwrap());
    assert_contains(&rig.get(&session_path).await, &expected["session"], "session");
    let status = rig.get("/api/status").await;
    assert_contains(&status["spend"], &expected["spend"], "spend");
    assert_contains(&status["clients"], &expected["clients"], "clients");
    assert_eq!((&status["storageError"], &status["configError"]), (&Value::Null, &Value::Null));

    rig.ask().await.text();
    assert_eq!(rig.get("/api/requests?limit=500").await["requests"].as_array().unwrap().len(), 25);
}

#[tokio::test]
async fn an_undecodable_record_is_counted_and_logged_once() {
    let mut rig = create_released_home().await;
    let database = rusqlite::Connection::open(rig.home().folder().join("requests.db")).unwrap();
    let mut block: Vec<u8> = database.query_row("SELECT data FROM records", [], |row| row.get(0)).unwrap();
    // The first record gets format version 2.
    block[11] = 1;
    database.execute("UPDATE records SET data = ?", [block]).unwrap();
    rig.launch().await;
    for _ in 0..2 {
        assert_eq!(rig.get("/api/requests?limit=500").await["requests"].as_array().unwrap().len(), 23);
    }
    let metrics = Reply::of(rig.request(Method::GET, "/metrics")).await.body;
    assert!(metrics.contains(r#"pinchhit_decode_errors_total{source="request_log"} 2"#), "{metrics}");
    crate::harness::wait_until("the log line", async || rig.output().contains("format version 2").then_some(())).await;
    assert_eq!(rig.output().matches("format version 2").count(), 1);
}

#[tokio::test]
async fn disconnect_undoes_the_released_connect() {
    let rig = create_released_home().await;
    rig.save_config();
    for client in ["claude-code", "codex", "gemini"] {
        let output = rig.cli(&["disconnect", client, "--yes"]).await;
        assert!(output.status.success(), "{output:?}");
    }
    let expected = json!({"theme": "dark", "env": {"ANTHROPIC_BASE_URL": "https://proxy.example.test"}});
    assert_eq!(read_json(rig.scratch().join(".claude/settings.json")), expected);
    assert!(!rig.scratch().join(".codex").exists() && !rig.scratch().join(".gemini").exists());
}
