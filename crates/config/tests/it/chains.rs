use std::fs;
use std::time::Duration;

use config::Source;
use policy::CooldownScope;
use protocol::StreamRecoveryMode;

use crate::{KEYS, Scratch, chain, file, load};

const TEAM: &str = r#"{
  agents: {
    defaults: {
      model: { primary: "openai/a", fallbacks: ["groq/keyless", "quick", "ollama/org/c"], cooldownScope: "session" },
      subagents: { model: "google/small" },
      models: { "anthropic/b": { alias: "quick" } },
    },
    entries: {
      coder: { model: "anthropic/big", subagents: { model: { primary: "anthropic/b", midAnswer: "hold" } } },
      writer: { systemPrompt: "Be brief." },
    },
  },
  routes: { "*haiku*": "subagent", "claude-*": "coder", "gpt-x": "openai/x", "*b": "coder" },
  clients: [{ id: "ci", token: "ci-token", agents: ["coder"] }],
}"#;

#[test]
fn each_kind_of_name_leads_to_its_chain() {
    let config = load(TEAM);
    for (name, expected) in [
        ("main", &["openai/a", "anthropic/b", "ollama/org/c"][..]),
        ("writer", &["openai/a", "anthropic/b", "ollama/org/c"]),
        ("coder", &["anthropic/big"]),
        ("subagent", &["google/small"]),
        ("main:subagent", &["google/small"]),
        ("writer:subagent", &["google/small"]),
        ("coder:subagent", &["anthropic/b"]),
        ("anthropic/b", &["anthropic/b", "ollama/org/c"]),
        ("quick", &["anthropic/b", "ollama/org/c"]),
        ("groq/keyless", &["anthropic/b", "ollama/org/c"]),
        ("google/small", &["google/small"]),
        ("openai/unlisted", &["openai/unlisted"]),
        ("claude-haiku-9", &["google/small"]),
        ("claude-opus-9", &["anthropic/big"]),
        ("gpt-x", &["openai/x"]),
    ] {
        assert_eq!(chain(&config, name), expected, "{name}");
    }
}

#[test]
fn a_mistyped_name_never_runs_on_the_default() {
    let config = load(TEAM);
    for name in ["", "mian", "Main", "gpt-5", "nobody/x", "openai/", "/x", "nobody:subagent", "openai/a\n"] {
        assert!(config.resolve(name).is_none(), "{name:?}");
    }
}

#[test]
fn a_ref_without_a_key_resolves_to_the_reason() {
    let route = load(TEAM).resolve("mistral/any").unwrap().route;
    assert!(route.models.is_empty());
    assert_eq!(route.skipped[0].why, "MISTRAL_API_KEY is not set");
}

#[test]
fn settings_are_inherited_and_fallbacks_are_not() {
    let config = load(TEAM);
    let route = |name| config.resolve(name).unwrap().route;
    assert_eq!(route("coder").chain.scope, CooldownScope::Session);
    assert_eq!(
        (route("coder").mid_answer, route("coder:subagent").mid_answer),
        (StreamRecoveryMode::Recover, StreamRecoveryMode::Hold)
    );
    assert_eq!(route("writer").system_prompt.as_deref(), Some("Be brief."));
    assert_eq!(route("main").system_prompt, None);
}

#[test]
fn a_client_reaches_only_its_own_agents_and_their_models() {
    let config = load(TEAM);
    let models = |name| {
        let resolved = config.resolve_for(&config.clients[0], name)?;
        Some(resolved.route.models[resolved.start..].iter().map(|model| &*model.name).collect::<Vec<_>>().join(" "))
    };
    for name in ["coder", "claude-opus-9", "anthropic/big"] {
        assert_eq!(models(name).as_deref(), Some("anthropic/big"), "{name}");
    }
    // It is in the main chain too, but this client must not go on down that.
    assert_eq!(models("anthropic/b").as_deref(), Some("anthropic/b"));
    for name in ["main", "subagent", "writer", "openai/a", "openai/unlisted", "gpt-x", "claude-haiku-9"] {
        assert_eq!(models(name), None, "{name}");
    }
}

#[test]
fn a_skipped_primary_leaves_only_fallbacks() {
    let config = load(&file("", r#"{ primary: "antropic/a", fallbacks: ["openai/b", "openai/b"] }"#));
    assert_eq!(chain(&config, "main"), ["openai/b"]);
    assert!(config.main().is_fallback(0));
    assert!(config.skipped[0].remedy.starts_with("did you mean `anthropic`?"));
    assert!(config.warnings[0].message.contains("twice"));
}

#[test]
fn the_idle_default_suits_the_model() {
    let providers = r#"lab: { baseUrl: "http://192.168.1.9:8000/v1" },
        far: { baseUrl: "https://models.example/v1", models: [{ id: "plain", reasoning: false }] }"#;
    for (name, seconds) in [
        ("far/unknown", 240),
        ("far/plain", 60),
        ("openai/gpt-4o-mini", 60),
        ("openai/gpt-5", 240),
        ("lab/llama-3.1-8b-instruct", 600),
        ("ollama/qwen3", 600),
        ("ollama/qwen3:cloud", 240),
    ] {
        let timeouts = load(&file(providers, &format!("{name:?}"))).main().chain.candidates[0].timeouts;
        let all = [timeouts.connect, timeouts.idle, timeouts.stall, timeouts.total].map(|limit| limit.as_secs());
        assert_eq!(all, [10, seconds, 900, 3600], "{name}");
    }
}

#[test]
fn a_models_timeout_beats_its_agents_which_beats_the_default() {
    let config = load(
        r#"{ models: { providers: { openai: { models: [{ id: "slow", timeouts: { idleSeconds: 2000 } }] } } },
          agents: { defaults: { model: { primary: "openai/slow", fallbacks: ["openai/b"] },
                                timeouts: { idleSeconds: 30, connectSeconds: 0.5 } },
                    entries: { hasty: { timeouts: { idleSeconds: 5 } } } } }"#,
    );
    let idle = |name| {
        config
            .resolve(name)
            .unwrap()
            .route
            .chain
            .candidates
            .iter()
            .map(|it| it.timeouts.idle.as_secs())
            .collect::<Vec<_>>()
    };
    assert_eq!((idle("main"), idle("hasty")), (vec![2000, 30], vec![2000, 5]));
    let slow = config.resolve("hasty").unwrap().route.chain.candidates[0].timeouts;
    assert_eq!((slow.connect, slow.stall), (Duration::from_millis(500), Duration::from_secs(2000)));
}

#[test]
fn flags_need_no_file_but_use_one_that_is_there() {
    let scratch = Scratch::new(KEYS);
    let flags = |model: &str| Source::Flags { model: model.into(), fallbacks: vec!["lab/b".into()] };
    let load = |source| config::load_on_port(&source, &scratch.home(), &scratch.variables, Some(0));
    assert_eq!(chain(&load(flags("openai/a")).unwrap(), "main"), ["openai/a"]);
    fs::write(scratch.home().config_file(), file(r#"lab: { baseUrl: "http://lab/v1" }"#, r#""openai/z""#)).unwrap();
    let config = load(flags("openai/a")).unwrap();
    assert_eq!((chain(&config, "main"), config.gateway.port), (vec!["openai/a".into(), "lab/b".into()], 0));
    assert!(load(flags("gpt-5")).unwrap_err().to_string().starts_with("the command line: `gpt-5` is not"));
}

#[test]
fn every_model_of_a_long_chain_starts_at_its_own_place() {
    let refs: Vec<String> = (0..500).map(|number| format!("openai/m{number}")).collect();
    let config = load(&file("", &format!("{{ primary: {:?}, fallbacks: {:?} }}", refs[0], &refs[1..])));
    assert!(refs.iter().enumerate().all(|(index, name)| config.resolve(name).unwrap().start == index));
}
