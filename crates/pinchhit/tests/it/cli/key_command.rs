//! A provider's `apiKeyCommand`.

use std::fs;

use serde_json::json;
use sim::Behaviour;

use super::{StopAtEnd, put_on_path, run};
use crate::harness::Rig;

/// Provider `a` gets its key from this shell line.
async fn rig_with(command: &str) -> Rig {
    Rig::with(|config| {
        let provider = &mut config["models"]["providers"]["a"];
        *provider = json!({"baseUrl": provider["baseUrl"], "apiKeyCommand": command});
    })
    .await
}

#[tokio::test]
async fn a_short_lived_key_is_cached_and_renewed_when_refused() {
    let rig = rig_with("echo >> runs; echo short-lived-$(grep -c '' runs)").await;
    rig.sim.script("a1", [Behaviour::default(), Behaviour::BadKey]);
    for _ in 0..3 {
        assert_eq!(rig.attempts(&rig.ask().await).await, ["a/a1 ok"]);
    }
    let keys: Vec<_> = rig.sim.calls().into_iter().filter_map(|call| call.key).collect();
    assert_eq!(keys, ["short-lived-1", "short-lived-1", "short-lived-2", "short-lived-2"]);
}

#[tokio::test]
async fn a_key_command_that_fails_is_not_taken_for_the_provider_s_refusal() {
    let rig = rig_with("exit 3").await;
    assert_eq!(rig.attempts(&rig.ask().await).await, ["a/a1 key_command", "b/b1 ok"]);
    assert_eq!(rig.called(), ["b1"]);
    assert_eq!(rig.cooling().await, ["a/a1", "a/a2"]);
    for command in ["explain", "status", "chat /status", "doctor"] {
        let printed = run(&rig, command).await.out;
        assert!(printed.contains("apiKeyCommand") && !printed.contains("rejected"), "{printed}");
    }
}

#[tokio::test]
async fn a_key_command_may_leave_a_helper_running() {
    let rig = rig_with("while [ -e $HOME ]; do sleep 0.1; done >/dev/null & echo key").await;
    assert_eq!(rig.attempts(&rig.ask().await).await, ["a/a1 ok"]);
}

#[tokio::test]
async fn a_key_command_runs_beside_the_configuration_however_the_gateway_is_started() {
    let mut rig = Rig::stopped().await;
    let _stop = StopAtEnd::of(&rig);
    for (provider, command) in [("a", json!("./key.sh")), ("b", json!(["./key.sh"]))] {
        rig.config["models"]["providers"][provider] =
            json!({"baseUrl": rig.sim.base_url(protocol::ProviderProtocol::Chat), "apiKeyCommand": command});
    }
    fs::create_dir(rig.scratch().join("etc")).unwrap();
    put_on_path(&mut rig, "etc/key.sh", "#!/bin/sh\ncat key.txt");
    fs::write(rig.scratch().join("etc/key.txt"), "the-key-beside-it").unwrap();
    fs::write(rig.scratch().join("etc/own.json"), rig.config.to_string()).unwrap();
    for command in ["doctor", "gateway start", "doctor"] {
        run(&rig, &format!("{command} --config etc/own.json")).await.says(&[]);
    }
    let keys: Vec<_> = rig.sim.calls().into_iter().filter_map(|call| call.key).collect();
    assert_eq!(keys, ["the-key-beside-it"; 6]);
}

#[tokio::test]
async fn a_key_command_outlives_the_configuration_s_folder() {
    let rig = rig_with("echo key").await;
    fs::rename(rig.home().folder(), rig.scratch().join("moved")).unwrap();
    assert_eq!(rig.ask().await.header("x-pinchhit-model"), "a/a1");
}
