use serde_json::{Value, json};

use super::{CONFIG, OPENCLAW};
use crate::harness::Rig;

async fn connected(rig: &Rig, config: Value, flags: &str) -> (Value, String) {
    rig.ends_with(0, "disconnect openclaw --yes").await;
    rig.put(OPENCLAW, &config.to_string());
    let printed = rig.ends_with(0, format!("connect openclaw --yes {flags}").trim()).await;
    (rig.json_of(OPENCLAW), printed)
}

fn chain(names: &[&str]) -> Value {
    json!({"primary": names[0], "fallbacks": names[1..]})
}

#[tokio::test]
async fn pinchhit_takes_the_place_of_the_models_that_it_has() {
    let rig = Rig::start().await;
    for (old, flags, new) in [
        (&["a/a1", "a/a2", "b/b1"][..], "", &["pinchhit/main", "a/a1"][..]),
        (&["a/a1", "b/b1"], "--no-direct-fallback", &["pinchhit/main"]),
        (
            &["a/a1", "github-copilot/x", "b/b1", "c/other"],
            "",
            &["pinchhit/main", "a/a1", "github-copilot/x", "c/other"],
        ),
        (&["github-copilot/x", "a/a1", "b/b1"], "", &["github-copilot/x", "pinchhit/main", "a/a1"]),
    ] {
        let (config, printed) = connected(&rig, json!({"agents": {"defaults": {"model": chain(old)}}}), flags).await;
        assert_eq!(config["agents"]["defaults"]["model"], chain(new));
        assert_eq!(printed.contains("goes straight to github-copilot/x"), new[0] == "github-copilot/x", "{printed}");
    }
}

#[tokio::test]
async fn agents_subagents_side_models_and_the_picker_are_covered() {
    let rig = Rig::with(|config| {
        config["agents"]["defaults"]["subagents"] = json!({"model": "a/a2"});
        config["agents"]["entries"] = json!({"coder": {"model": "b/b1"}});
    })
    .await;
    let agents = json!({
        "defaults": {"model": "a/a1", "heartbeat": {"model": "a/a2"}, "imageModel": "c/eyes", "modelPolicy": {"allow": ["a/*"]}},
        "list": [{"id": "coder", "model": "b/b1"}, {"id": "plain"}],
    });
    let (config, printed) = connected(&rig, json!({"agents": agents, "plugins": {"allow": ["x"]}}), "--hold").await;
    let defaults = &config["agents"]["defaults"];
    assert_eq!(defaults["subagents"]["model"], chain(&["pinchhit/subagent"]));
    assert_eq!(defaults["heartbeat"]["model"], "pinchhit/a/a2");
    assert_eq!(defaults["modelPolicy"]["allow"], json!(["a/*", "pinchhit/*"]));
    assert_eq!(
        config["agents"]["list"],
        json!([{"id": "coder", "model": chain(&["pinchhit/coder", "b/b1"])}, {"id": "plain"}])
    );
    let models = config["models"]["providers"]["pinchhit"]["models"].as_array().unwrap();
    assert!(
        ["main", "subagent", "coder", "a/a1", "b/b1"].iter().all(|id| models.iter().any(|model| model["id"] == *id))
    );
    assert_eq!(
        rig.json_of(".openclaw/agents/plain/agent/settings.json"),
        json!({"retry": {"provider": {"maxRetries": 0}}})
    );
    assert!(printed.contains("`agents.defaults.imageModel` goes straight to c/eyes"), "{printed}");

    assert_eq!(config["plugins"]["allow"], json!(["x", "pinchhit"]));
    assert!(
        std::path::Path::new(config["plugins"]["load"]["paths"][0].as_str().unwrap())
            .join("openclaw.plugin.json")
            .exists()
    );
    assert!(rig.ends_with(0, "connect openclaw --yes").await.contains("nothing changed"));
    assert_eq!(rig.json_of(CONFIG)["agents"]["defaults"]["model"]["midAnswer"], "hold");
}

#[tokio::test]
async fn answers_may_be_long_only_if_every_fallback_can_take_the_cap() {
    let mut rig = Rig::with(|config| {
        config["models"]["providers"]["a"]["models"] = json!([{"id": "a1", "contextWindow": 1_000_000}])
    })
    .await;
    let main = |config: &Value| config["models"]["providers"]["pinchhit"]["models"][0].clone();
    let (config, printed) = connected(&rig, json!({}), "").await;
    assert_eq!((&main(&config)["contextWindow"], &main(&config)["maxTokens"]), (&json!(1_000_000), &Value::Null));
    assert!(printed.contains("may be refused by b/b1\n"), "{printed}");
    rig.reconfigure(|config| config["models"]["providers"]["b"]["models"] = json!([{"id": "b1", "maxTokens": 4096}]))
        .await;
    assert_eq!(main(&connected(&rig, json!({}), "").await.0)["maxTokens"], 32_000);
}

#[tokio::test]
async fn an_older_openclaw_gets_only_settings_that_it_knows() {
    let rig = Rig::start().await;
    for (version, compat, has_plugin) in [
        ("2026.2.22-2", Value::Null, false),
        ("2026.5.28", json!({"supportsPromptCacheKey": true}), true),
        ("2026.10.1", json!({"supportsPromptCacheKey": true, "sendSessionAffinityHeaders": true}), true),
    ] {
        let (config, printed) = connected(&rig, json!({"meta": {"lastTouchedVersion": version}}), "").await;
        assert_eq!(config["models"]["providers"]["pinchhit"]["models"][0]["compat"], compat);
        assert_eq!(
            (config.get("plugins").is_some(), printed.contains("openclaw update")),
            (has_plugin, version != "2026.10.1")
        );
    }
}

#[tokio::test]
async fn an_included_file_is_edited_in_place_and_import_still_sees_the_old_chain() {
    let rig = Rig::start().await;
    let (part, text) = (".openclaw/agents.json", "{ defaults: { model: { primary: 'a/a2', fallbacks: ['b/b1'] } } }");
    rig.put(part, text);
    let (config, _) = connected(&rig, json!({"agents": {"$include": "./agents.json"}}), "").await;
    assert_eq!(config["agents"], json!({"$include": "./agents.json"}));
    assert_eq!(rig.json_of(part)["defaults"]["model"], chain(&["pinchhit/main", "a/a2"]));
    rig.ends_with(0, "import openclaw --yes").await;
    assert_eq!(rig.json_of(CONFIG)["agents"]["defaults"]["model"]["fallbacks"], json!(["b/b1"]));
    rig.ends_with(0, "disconnect openclaw --yes").await;
    assert_eq!(rig.text_of(part), text);
}
