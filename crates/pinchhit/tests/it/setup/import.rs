use std::fs;

use rusqlite::Connection;
use serde_json::json;

use super::{CONFIG, OPENCLAW};
use crate::harness::Rig;

const ENV: &str = ".pinchhit/.env";

#[tokio::test]
async fn chains_agents_aliases_and_timeouts_come_over() {
    let rig = Rig::stopped().await;
    rig.put(
        OPENCLAW,
        "\u{feff}{ // mine\r\n agents: { $include: './parts/agents.json5' }, env: { vars: { HOST: 'lab' } },
        models: { providers: {
          Lab: { baseUrl: 'http://${HOST}:11434', api: 'ollama', timeoutSeconds: 900, params: {},
                 models: [{ id: 'qwen@q4_k_m', name: 'Q', contextWindow: 9000, reasoning: false, cost: { input: 0, output: 0 },
                            compat: { supportsTools: false, madeUp: true } }] },
          gate: { baseUrl: 'http://localhost:7448/v1' },
        } } }",
    );
    rig.put(
        ".openclaw/parts/agents.json5",
        "{ defaults: { model: { primary: 'Big@work', fallbacks: ['gate/main', 'github-copilot/gpt', 'qwen@q4_k_m', 'pinchhit/main'] },
                       models: { 'exo/org/big': { alias: 'big' } }, subagents: { model: 'exo/small' }, timeoutSeconds: 1200 },
           list: [{ id: 'coder', model: 'exo/code' }, { id: 'plain' }, { id: 'paid', model: 'github-copilot/gpt', timeoutSeconds: 5 }] }",
    );
    let printed = rig.ends_with(0, "import openclaw --yes").await;
    let lone = |name| json!({"primary": name, "fallbacks": []});
    let expected = json!({
        "models": {"providers": {"lab": {
            "baseUrl": "http://lab:11434/v1", "api": "openai-completions", "timeouts": {"idleSeconds": 900},
            "models": [{"id": "qwen@q4_k_m", "contextWindow": 9000, "compat": {"supportsTools": false}}],
        }}},
        "agents": {
            "defaults": {
                "model": {"primary": "exo/org/big", "fallbacks": ["lab/qwen@q4_k_m"]},
                "subagents": {"model": lone("exo/small")},
                "timeouts": {"totalSeconds": 1200},
                "models": {"exo/org/big": {"alias": "big"}},
            },
            "entries": {"coder": {"model": lone("exo/code")}},
        },
    });
    assert_eq!(rig.json_of(CONFIG), expected);
    for left in ["`gate` is pinchhit itself", "`github-copilot` is behind a login", "`params`", "compat.madeUp"] {
        assert!(printed.contains(left), "{left}\n{printed}");
    }
    assert!(rig.ends_with(0, "import openclaw --yes").await.contains("nothing changed"));
}

fn with_keys_everywhere(rig: &Rig) {
    let chain = ["minimax/m", "groq/m", "mistral/m", "xai/m", "own/m", "zai/m", "anthropic/m", "cerebras/m"];
    let config = json!({
        "agents": {"defaults": {"model": {"primary": chain[0], "fallbacks": chain[1..]}}},
        "secrets": {"providers": {"vault": {"source": "file", "path": "~/vault.json"}}},
        "models": {"providers": {
            "minimax": {"baseUrl": "https://api.minimaxi.com/anthropic", "apiKey": "SECRET-literal"},
            "xai": {"apiKey": {"source": "store", "id": "XAI"}},
            "own": {"baseUrl": "https://own.example/v1", "headers": {"X-Token": "SECRET-header", "X-App": "claw"},
                    "apiKey": {"source": "file", "provider": "vault", "id": "/own"}},
            "cerebras": {"apiKey": {"source": "exec", "provider": "op", "id": "c"}},
        }},
    });
    rig.put(OPENCLAW, &config.to_string());
    rig.put("vault.json", r#"{"own": "SECRET-file"}"#);
    rig.put(".openclaw/.env", "export Z_AI_API_KEY=\"SECRET-$env\"\r\nANTHROPIC_API_KEY=SECRET-unused\r\n");
    let key = |provider, key| json!({"type": "api_key", "provider": provider, "key": key});
    rig.put(
        ".openclaw/agents/main/agent/auth-profiles.json",
        &json!({"profiles": {"m": key("mistral", "SECRET-old")}}).to_string(),
    );
    let profiles = json!({"profiles": {
        "g1": key("groq", "SECRET-g1"), "g2": key("groq", "SECRET-g2"),
        "a": {"type": "oauth", "provider": "anthropic", "access": "SECRET-login"},
    }});
    fs::create_dir(rig.path(".openclaw/state")).unwrap();
    let sql = format!(
        "CREATE TABLE config_machine_state (state_key, value_json);
         INSERT INTO config_machine_state VALUES ('authProfiles.store', '{profiles}');
         CREATE TABLE secret_store_entries (scope_kind, name, value, deleted_at_ms);
         INSERT INTO secret_store_entries VALUES ('team', 'XAI', 'SECRET-store', NULL);"
    );
    Connection::open(rig.path(".openclaw/state/openclaw.sqlite")).unwrap().execute_batch(&sql).unwrap();
}

#[tokio::test]
async fn keys_come_from_every_store_into_a_private_file_and_logins_stay() {
    let rig = Rig::stopped().await;
    with_keys_everywhere(&rig);
    rig.put(ENV, "MISTRAL_API_KEY=mine\n");
    let printed = rig.ends_with(0, "import openclaw --yes").await;
    let saved = "MISTRAL_API_KEY=mine GROQ_API_KEY='SECRET-g1' GROQ_API_KEY_2='SECRET-g2' MINIMAX_API_KEY='SECRET-literal' \
        MISTRAL_API_KEY_2='SECRET-old' OWN_API_KEY='SECRET-file' OWN_X_TOKEN='SECRET-header' XAI_API_KEY='SECRET-store' \
        Z_AI_API_KEY='SECRET-$env' ";
    assert_eq!((rig.text_of(ENV).replace('\n', " "), rig.mode_of(ENV)), (saved.to_owned(), 0o600));
    let providers = &rig.json_of(CONFIG)["models"]["providers"];
    assert_eq!(providers["minimax"], json!({"baseUrl": "https://api.minimaxi.com/anthropic"}));
    assert_eq!(providers["groq"]["apiKey"], json!(["${GROQ_API_KEY}", "${GROQ_API_KEY_2}"]));
    assert_eq!(providers["own"]["headers"], json!({"X-Token": "${OWN_X_TOKEN}", "X-App": "claw"}));
    assert!(
        printed.contains("`anthropic` is behind a login") && printed.contains("cerebras/m is skipped"),
        "{printed}"
    );
    assert!(!(printed + &rig.text_of(CONFIG)).contains("SECRET"));
}

#[tokio::test]
async fn nothing_is_copied_without_consent() {
    let rig = Rig::stopped().await;
    with_keys_everywhere(&rig);
    assert!(rig.ends_with(2, "import openclaw").await.contains("--yes"));
    assert!(!rig.home().folder().exists());
    rig.ends_with(0, "import openclaw --yes --no-keys").await;
    assert!(rig.path(CONFIG).exists() && !rig.path(ENV).exists());
}

#[tokio::test]
async fn a_bad_file_is_named_with_its_cause() {
    let rig = Rig::stopped().await;
    assert!(rig.ends_with(2, "import openclaw --yes").await.contains("there is no"));
    rig.put("outside.json", "{}");
    for (text, cause) in [
        ("{\n agents: {", "openclaw.json:2:"),
        ("{}", "chains no model"),
        ("[1]", "chains no model"),
        (
            "{ agents: { defaults: { model: 7 }, list: 'x' }, models: { providers: { a: 1, b: { models: [1], headers: 2 } } } }",
            "chains no model",
        ),
        ("{ $include: 'openclaw.json' }", "in a circle"),
        ("{ $include: '../outside.json' }", "outside its folder"),
    ] {
        rig.put(OPENCLAW, text);
        let printed = rig.ends_with(2, "import openclaw --yes").await;
        assert!(printed.contains(cause), "{text}\n{printed}");
    }
}
