use std::fs;
use std::os::unix::fs::symlink;

use serde_json::json;
use sim::Behaviour;

use super::{CONFIG, OPENCLAW};
use crate::cli::put_on_path;
use crate::harness::{Rig, TOKEN, wait_until};

const CODEX: &str = ".codex/config.toml";
const CLAUDE: &str = ".claude/settings.json";
const GEMINI: &str = ".gemini/settings.json";
/// Each client with a file as its user might have it.
const CLIENTS: [(&str, &str, &str); 4] = [
    ("openclaw", OPENCLAW, "{\n  // mine\n  agents: { defaults: { model: 'a/a1', }, },\n  theme: 'dark',\n}\n"),
    ("codex", CODEX, "# mine\nmodel = 'gpt'\ntheme = 'dark'\n\n[tui]\nx = 1\n"),
    ("claude-code", CLAUDE, "{\n\t// mine\n\t\"env\": {\"ANTHROPIC_API_KEY\": \"SECRET\"},\n\t\"theme\": \"dark\"\n}"),
    ("gemini", GEMINI, "{\n  /* mine */\n  \"model\": {\n    \"name\": \"pro\"\n  },\n  \"theme\": \"dark\"\n}\n"),
];

async fn rig() -> Rig {
    Rig::with(|config| config["models"]["providers"]["a"]["models"] = json!([{"id": "a1", "contextWindow": 131_072}]))
        .await
}

#[tokio::test]
async fn twice_is_once_and_disconnect_restores_every_byte() {
    let rig = rig().await;
    let config = rig.text_of(CONFIG);
    for (client, file, text) in CLIENTS {
        let text = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        rig.put(file, &text);
        rig.set_mode(file, 0o644);
        let printed = rig.ends_with(0, &format!("connect {client} --yes")).await;
        let once = rig.text_of(file);
        assert!(once.starts_with('\u{feff}') && once.contains("mine") && once.contains(&rig.url), "{once}");
        assert_eq!((once.matches('\n').count(), rig.mode_of(file)), (once.matches("\r\n").count(), 0o600));
        assert!(
            !printed.contains(TOKEN) && !printed.contains("SECRET") && printed.contains("gateway install"),
            "{printed}"
        );

        assert!(rig.ends_with(0, &format!("connect {client} --yes")).await.contains("nothing changed"));
        assert_eq!(rig.text_of(file), once);
        rig.ends_with(0, &format!("disconnect {client} --yes")).await;
        assert_eq!((rig.text_of(file), rig.mode_of(file)), (text, 0o644));
        assert!(rig.ends_with(0, &format!("disconnect {client} --yes")).await.contains("not connected"));
    }
    assert_eq!(rig.text_of(CONFIG), config);
    for made in [".gemini/.env", ".openclaw/pinchhit-plugin", ".openclaw/agents"] {
        assert!(!rig.path(made).exists(), "{made}");
    }
}

#[tokio::test]
async fn disconnect_removes_the_folders_that_connect_made_unless_they_are_in_use() {
    let rig = rig().await;
    fs::create_dir(rig.path(".claude")).unwrap();
    let clients = ["codex", "claude-code", "gemini"];
    for client in [clients, clients].concat() {
        rig.ends_with(0, &format!("connect {client} --yes")).await;
    }
    rig.put(".gemini/history", "mine");
    for client in clients {
        rig.ends_with(0, &format!("disconnect {client} --yes")).await;
    }
    assert_eq!([".codex", ".claude", ".gemini/history"].map(|path| rig.path(path).exists()), [false, true, true]);
}

#[tokio::test]
async fn later_edits_outlive_a_second_connect_and_a_disconnect() {
    let rig = rig().await;
    for (client, file, text) in CLIENTS {
        rig.put(file, text);
        let expected = (file != CODEX).then(|| rig.json_of(file).to_string().replace("dark", "pale"));
        for (command, (old, new)) in
            [("connect", ("", "")), ("connect", ("dark", "light")), ("disconnect", ("light", "pale"))]
        {
            rig.put(file, &rig.text_of(file).replace(old, new));
            rig.ends_with(0, &format!("{command} {client} --yes")).await;
        }
        match expected {
            Some(expected) => {
                assert_eq!(rig.json_of(file), serde_json::from_str::<serde_json::Value>(&expected).unwrap())
            }
            None => assert_eq!(rig.text_of(file), text.replace("dark", "pale")),
        }
        assert!(rig.text_of(file).contains("mine"));
    }
}

#[tokio::test]
async fn each_client_is_told_what_it_needs() {
    let rig = rig().await;
    for client in ["codex", "claude-code", "gemini"] {
        rig.ends_with(0, &format!("connect {client} --yes")).await;
    }
    let codex = rig.text_of(CODEX);
    for line in
        ["model = \"main\"", "model_context_window = 131072", "request_max_retries = 0", "stream_max_retries = 0"]
    {
        assert!(codex.contains(line), "{codex}");
    }
    let claude = rig.json_of(CLAUDE);
    assert_eq!(claude["env"]["ANTHROPIC_DEFAULT_HAIKU_MODEL"], "subagent");
    assert_eq!(claude["env"]["CLAUDE_CODE_MAX_CONTEXT_TOKENS"], "131072");
    let picker: Vec<_> = claude["modelPicker"]["options"].as_array().unwrap().iter().map(|row| &row["model"]).collect();
    assert_eq!(picker, ["main", "a/a1", "a/a2", "b/b1"]);
    assert_eq!(rig.json_of(GEMINI)["model"], json!({"name": "main", "compressionThreshold": 0.0625}));
    let gemini = rig.json_of(GEMINI);
    assert_eq!(gemini["experimental"]["dynamicModelConfiguration"], true);
    assert!(
        picker
            .iter()
            .all(|name| gemini["modelConfigs"]["modelDefinitions"][name.as_str().unwrap()]["isVisible"] == true)
    );
    let is_routed = async || (rig.ask_with(json!({"model": "gemini-9-flash-lite"})).await.status == 200).then_some(());
    wait_until("Gemini CLI's helper models", is_routed).await;
}

#[tokio::test]
async fn nothing_changes_without_a_gateway_an_answer_or_consent() {
    let mut rig = Rig::stopped().await;
    rig.put(CODEX, "model = 'gpt'\n");
    assert!(rig.ends_with(3, "connect codex --yes").await.contains("gateway start"));
    rig.launch().await;
    assert!(rig.ends_with(2, "connect codex").await.contains("--yes"));
    for model in ["a1", "a2", "b1"] {
        rig.sim.set(model, Behaviour::Overloaded);
    }
    assert!(rig.ends_with(1, "connect codex --yes").await.contains("no model answered"));
    assert_eq!(rig.text_of(CODEX), "model = 'gpt'\n");
    assert!(!rig.path(".pinchhit/connections.json").exists());
}

#[tokio::test]
async fn a_link_stays_a_link_and_the_old_text_is_backed_up() {
    let rig = rig().await;
    rig.put("dotfiles/codex.toml", "model = 'gpt'\n");
    fs::create_dir(rig.path(".codex")).unwrap();
    symlink("../dotfiles/codex.toml", rig.path(CODEX)).unwrap();
    rig.ends_with(0, "connect codex --yes").await;
    assert!(rig.path(CODEX).is_symlink() && rig.text_of("dotfiles/codex.toml").contains("pinchhit"));
    let backups = rig.path(".pinchhit/backups").read_dir().unwrap().next().unwrap().unwrap().path();
    assert_eq!(fs::read_to_string(backups.join("1-config.toml")).unwrap(), "model = 'gpt'\n");
}

#[tokio::test]
async fn a_file_that_cannot_be_written_leaves_all_the_others_as_they_were() {
    let rig = rig().await;
    let config = rig.text_of(CONFIG);
    rig.put(GEMINI, "{}");
    rig.set_mode(GEMINI, 0o444);
    assert!(rig.ends_with(1, "connect gemini --yes").await.contains("settings.json: it is read-only"));
    rig.set_mode(GEMINI, 0o644);
    // The second file's folder is a dangling link, in which not even root can create anything.
    symlink("nowhere", rig.path(".gemini/gone")).unwrap();
    symlink("gone/env", rig.path(".gemini/.env")).unwrap();
    assert!(rig.ends_with(1, "connect gemini --yes").await.contains("cannot write"));
    assert_eq!((rig.text_of(GEMINI).as_str(), rig.mode_of(GEMINI), rig.text_of(CONFIG)), ("{}", 0o644, config));
    assert!(!rig.path(".pinchhit/connections.json").exists());
}

#[tokio::test]
async fn doctor_reports_each_client_and_what_has_come_loose() {
    let rig = rig().await;
    rig.put(CODEX, "[profiles.work]\nmodel_provider = 'azure'\n");
    rig.ends_with(0, "connect codex --yes").await;
    let printed = rig.ends_with(0, "doctor").await;
    assert!(printed.contains("Codex is connected") && printed.contains("`work` goes straight to `azure`"), "{printed}");
    rig.put(CODEX, &rig.text_of(CODEX).replace(TOKEN, "other"));
    assert!(rig.ends_with(1, "doctor").await.contains("no longer leads to pinchhit"));
}

/// Sends a turn as Codex does, and refuses any catalogue if its user's folder has a file named `old`.
const FAKE_CODEX: &str = r#"#!/bin/sh
[ "$1" = exec ] || exec test ! -e "$HOME/old"
curl -sf "$(grep -o "http://[^']*" "$CODEX_HOME/config.toml")/responses" -H 'content-type: application/json' \
  -d '{"model": "main", "instructions": "Its own prompt.", "input": "Hello"}'
"#;

#[tokio::test]
async fn codex_gets_a_catalogue_with_its_own_prompt_only_if_it_takes_one() {
    const CATALOGUE: &str = ".codex/pinchhit-models.json";
    let mut rig = Rig::with(|config| config["agents"]["defaults"]["subagents"] = json!({"model": "b/b1"})).await;
    put_on_path(&mut rig, "codex", FAKE_CODEX);
    rig.ends_with(0, "connect codex --yes").await;
    let models = rig.json_of(CATALOGUE)["models"].as_array().unwrap().clone();
    assert_eq!(Vec::from_iter(models.iter().map(|it| &it["slug"])), ["main", "subagent", "a/a1", "a/a2", "b/b1"]);
    assert!(models.iter().all(|model| model["base_instructions"] == "Its own prompt."));
    assert!(rig.text_of(CODEX).contains("default_subagent_model = \"subagent\""));
    fs::remove_file(rig.path(CATALOGUE)).unwrap();
    assert!(rig.ends_with(1, "doctor").await.contains("cannot start without"));

    rig.put("old", "");
    assert!(rig.ends_with(0, "connect codex --yes").await.contains("takes no such catalogue"));
    assert!(!rig.text_of(CODEX).contains("catalog") && !rig.text_of(CODEX).contains("agents"));
    fs::remove_file(rig.path("old")).unwrap();
    rig.ends_with(0, "connect codex --yes").await;
    rig.ends_with(0, "connect codex --no-picker --yes").await;
    assert!(!rig.path(CATALOGUE).exists());
}

#[tokio::test]
async fn a_model_chosen_in_the_picker_goes_with_the_gateway() {
    let rig = rig().await;
    for (chosen, left) in [("b/b1", "model = 'gpt'\n"), ("their-own", "model = \"their-own\"\n")] {
        rig.put(CODEX, "model = 'gpt'\n");
        rig.ends_with(0, "connect codex --no-picker --yes").await;
        rig.put(CODEX, &rig.text_of(CODEX).replace("main", chosen));
        rig.ends_with(0, "disconnect codex --yes").await;
        assert_eq!(rig.text_of(CODEX), left);
    }
}

#[tokio::test]
async fn clients_leave_pinchhit_s_file_as_it_was_in_any_order() {
    let rig = rig().await;
    let config = rig.config.to_string();
    rig.put(CONFIG, &config);
    let clients = ["codex", "claude-code", "gemini"];
    let patterns = ["gpt-*", "claude-*", "gemini-*"];
    for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
        for client in clients.into_iter().chain([clients[order[1]]]) {
            rig.ends_with(0, &format!("connect {client} --yes")).await;
        }
        for index in order {
            assert_eq!(rig.json_of(CONFIG)["routes"][patterns[index]], "main");
            rig.ends_with(0, &format!("disconnect {} --yes", clients[index])).await;
            assert!(rig.json_of(CONFIG)["routes"][patterns[index]].is_null());
        }
        assert_eq!(rig.text_of(CONFIG), config, "{order:?}");
    }
}

#[tokio::test]
async fn edits_between_two_clients_stay_in_pinchhit_s_file_and_nothing_else() {
    let rig = rig().await;
    let config = rig.text_of(CONFIG);
    let commands = ["connect codex", "connect gemini", "disconnect codex", "disconnect gemini"];
    for (round, command) in commands.iter().enumerate() {
        rig.ends_with(0, &format!("{command} --yes")).await;
        rig.put(CONFIG, &format!("// {round}\n{}", rig.text_of(CONFIG)));
    }
    assert_eq!(rig.text_of(CONFIG), format!("// 3\n// 2\n// 1\n// 0\n{config}"));
}

#[tokio::test]
async fn routes_stay_until_the_last_profile_of_a_client_is_disconnected() {
    let mut rig = rig().await;
    let config = rig.text_of(CONFIG);
    for (command, profile) in [("connect", "one"), ("connect", "two"), ("disconnect", "one"), ("disconnect", "two")] {
        rig.variables = vec![("CODEX_HOME".into(), profile.into())];
        rig.ends_with(0, &format!("{command} codex --yes")).await;
        assert_eq!(rig.text_of(CONFIG) == config, (command, profile) == ("disconnect", "two"));
    }
}

#[tokio::test]
async fn disconnect_does_not_claim_to_have_undone_what_it_has_no_record_of() {
    let rig = rig().await;
    for (client, file, text) in CLIENTS {
        rig.put(file, text);
        rig.ends_with(0, &format!("connect {client} --yes")).await;
        fs::remove_file(rig.path(".pinchhit/connections.json")).unwrap();
        for _ in 0..2 {
            let printed = rig.ends_with(0, &format!("disconnect {client} --yes")).await;
            assert!(printed.contains(&format!("{file} still leads to pinchhit")), "{printed}");
            assert!(!printed.contains("not connected") && !printed.contains("no longer"), "{printed}");
            rig.ends_with(0, &format!("connect {client} --yes")).await;
        }
    }
}
