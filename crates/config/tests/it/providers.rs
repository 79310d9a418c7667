use std::fs;

use config::{ApiKey, Config, CredentialProvider, builtin};
use protocol::ProviderCall;
use secrecy::ExposeSecret;

use crate::{Scratch, chain, file, load};

fn keys(config: &Config) -> Vec<&str> {
    config.models()[0].provider.credentials.iter().filter_map(CredentialProvider::expose_static_secret).collect()
}

#[test]
fn each_provider_is_called_at_its_address_with_its_header() {
    let vertex = "https://us-east5-aiplatform.googleapis.com/v1/projects/p/locations/us-east5/publishers/google";
    let vertex_entry = format!("p: {{ baseUrl: '{vertex}', api: 'google-generative-ai', apiKeyCommand: 'gcloud' }}");
    let vertex_call = format!("{vertex}/models/m:streamGenerateContent?alt=sse authorization");
    #[rustfmt::skip]
    let cases = [
        ("", "openai", "https://api.openai.com/v1/responses authorization"),
        ("", "anthropic", "https://api.anthropic.com/v1/messages x-api-key"),
        ("", "gemini", "https://generativelanguage.googleapis.com/v1beta/models/m:streamGenerateContent?alt=sse x-goog-api-key"),
        ("google: { api: 'openai-completions' }", "google", "https://generativelanguage.googleapis.com/v1beta/openai/chat/completions authorization"),
        ("minimax: { baseUrl: 'https://api.minimaxi.com', apiKey: 'k' }", "minimax", "https://api.minimaxi.com/anthropic/v1/messages x-api-key"),
        ("minimax: { baseUrl: 'https://api.minimaxi.com/v1/', apiKey: 'k' }", "minimax", "https://api.minimaxi.com/v1/chat/completions authorization"),
        ("openai: { baseUrl: 'http://lab:4000/v1' }", "openai", "http://lab:4000/v1/chat/completions authorization"),
        ("ollama: { baseUrl: 'http://[::1]:11434' }", "ollama", "http://[::1]:11434/v1/chat/completions authorization"),
        ("zai: { baseUrl: 'https://open.bigmodel.cn/api/paas/v4', apiKey: 'k' }", "z-ai", "https://open.bigmodel.cn/api/paas/v4/chat/completions authorization"),
        ("p: { baseUrl: 'https://h.example/v1', api: 'anthropic-messages', authHeader: true }", "p", "https://h.example/v1/messages authorization"),
        ("p: { baseUrl: 'https://h.example/v1?team=7', authHeader: 'X-Key' }", "p", "https://h.example/v1/chat/completions?team=7 x-key"),
        ("p: { baseUrl: 'https://h.example/v1', models: [{ id: 'm', api: 'openai-responses' }] }", "p", "https://h.example/v1/responses authorization"),
        ("azure: { baseUrl: 'https://r.openai.azure.com/', apiKey: 'k' }", "azure", "https://r.openai.azure.com/openai/v1/chat/completions api-key"),
        ("p: { baseUrl: 'https://r.openai.azure.com/openai/v1', apiKeyCommand: ['az'] }", "p", "https://r.openai.azure.com/openai/v1/chat/completions authorization"),
        ("bedrock: { baseUrl: 'https://bedrock-mantle.us-east-1.api.aws/v1', apiKey: 'k' }", "bedrock", "https://bedrock-mantle.us-east-1.api.aws/v1/chat/completions authorization"),
        (&vertex_entry, "p", &vertex_call),
    ];
    for (entry, provider, expected) in cases {
        let config = load(&file(entry, &format!("'{provider}/m'")));
        let model = &config.models()[0];
        let (header, _) = ApiKey::parse("k").unwrap().to_header(&model.endpoint.key_header);
        let origin = model.endpoint.origin.to_string();
        assert_eq!(
            format!("{}{} {header}", origin.trim_end_matches('/'), model.endpoint.get_path(ProviderCall::Stream)),
            expected
        );
    }
}

#[test]
fn every_built_in_provider_needs_only_its_variable() {
    for builtin in builtin::ALL.iter().filter(|builtin| !builtin.endpoints.is_empty()) {
        let variables: Vec<_> = builtin.key_variables.last().map(|&name| (name, "key")).into_iter().collect();
        for id in builtin.ids {
            let config = Scratch::new(&variables).load(file("", &format!("'{id}/m'"))).unwrap();
            assert_eq!(chain(&config, "main"), [format!("{id}/m")]);
            assert_eq!((keys(&config).len(), config.variables.len()), (variables.len(), variables.len()), "{id}");
        }
    }
}

#[test]
fn a_callers_model_name_cannot_change_the_address() {
    let config = load(&file("", "'google/m'"));
    let route = config.resolve("google/../../files?x=#").unwrap().route;
    assert_eq!(
        route.models[0].endpoint.get_path(ProviderCall::Generate),
        "/v1beta/models/..%2F..%2Ffiles%3Fx%3D%23:generateContent"
    );
}

#[test]
fn an_unset_key_skips_its_models_unless_another_is_set() {
    let text = file("p: { baseUrl: 'http://lab/v1', apiKey: ['${ONE}', '${TWO}'] }", "'p/m'");
    let config = Scratch::new(&[("ONE", "")]).load(&text).unwrap();
    assert_eq!((config.models().len(), config.skipped[0].why.as_str()), (0, "ONE is not set"));
    let config = Scratch::new(&[("TWO", " two\n")]).load(&text).unwrap();
    assert_eq!((keys(&config), config.warnings[0].message.as_str()), (vec!["two"], "ONE is not set"));
}

#[test]
fn an_unset_address_never_sends_the_prompt_to_the_built_in_one() {
    let config = load(&file("openai: { baseUrl: '${PRIVATE_PROXY}/v1' }", "'openai/m'"));
    assert_eq!((config.models().len(), config.skipped[0].why.as_str()), (0, "PRIVATE_PROXY is not set"));
}

#[test]
fn the_env_file_is_read_as_people_save_it() {
    let scratch = Scratch::new(&[("D", "from-process")]);
    let saved = "\u{feff}# keys\r\nexport A=pa$word\r\nB = \"b\" # note\r\n\r\nC='c#1'\r\nD=from-file";
    fs::write(scratch.home().env_file(), saved).unwrap();
    let entry = "p: { baseUrl: 'http://lab/v1', apiKey: ['${A}', '${B}', '${C}', '${D}', '$${A}'] }";
    let config = scratch.load(file(entry, "'p/m'")).unwrap();
    assert_eq!(keys(&config), ["pa$word", "b", "c#1", "from-process", "${A}"]);
    assert!(config.warnings[0].message.starts_with("D is not read from here"));
}

#[test]
fn only_a_changed_key_gets_a_new_fingerprint() {
    let ids = |keys| {
        let config = load(&file(&format!("p: {{ baseUrl: 'http://lab/v1', apiKey: {keys} }}"), "'p/m'"));
        config.main().chain.candidates[0].keys.clone()
    };
    let (before, after) = (ids("['a', 'b']"), ids("['c', 'a']"));
    assert_eq!(before[0], after[1]);
    assert!(!before.contains(&after[0]));
    assert_eq!(ids("[]").len(), 1);
}

/// Replicas of different versions exchange these.
#[test]
fn key_fingerprints_are_stable() {
    for (settings, expected) in [
        ("baseUrl: 'http://lab/v1'", 0xda343a7aa15c8fb6),
        ("baseUrl: 'http://lab/v1/?v=1', apiKey: 'sk-1'", 0xc1f9684653771110),
        ("baseUrl: 'https://h.example/v1', api: 'anthropic-messages', apiKey: 'sk-1'", 0xc42b3108a3ee1dd9),
        ("baseUrl: 'https://r.openai.azure.com', apiKeyCommand: 'az token'", 0x79a1cd8989480ebd),
    ] {
        let config = load(&file(&format!("p: {{ {settings} }}"), "'p/m'"));
        assert_eq!(config.main().chain.candidates[0].keys, [policy::KeyId(expected)], "{settings}");
    }
}

#[test]
fn secrets_cover_headers_and_queries_and_stay_out_of_debug() {
    let entry =
        "p: { baseUrl: 'http://lab/v1', apiKey: 'MARK-1', headers: { 'X-Auth': 'Basic MARK-22', 'X-App': 'x' } },
                 q: { baseUrl: 'http://lab/v1?key=MARK-333&v=1' }";
    let config = Scratch::new(&[]).load(file(entry, "{ primary: 'p/m', fallbacks: ['q/m'] }")).unwrap();
    let secrets: Vec<_> = config.secrets().iter().map(|secret| secret.expose_secret()).collect();
    assert_eq!(secrets, ["MARK-333", "MARK-22", "MARK-1"]);
    assert!(!format!("{config:?} {:?}", config.main()).contains("MARK"));
}
