//! No answer comes from a prompt that Ollama would truncate.

mod mock;

use reqwest::Method;
use serde_json::{Value, json};

use self::mock::MockOllama;
use crate::harness::{Reply, Rig};

const SERVED: &[&str] = &["ollama/smol ok"];
const DIVERTED: &[&str] = &["ollama/smol context_overflow", "b/b1 ok"];

/// The chain is `PROVIDER_ID/smol`, then `b/b1`.
async fn start_gateway_with(provider_id: &str, api: &str, base_path: &str) -> (Rig, MockOllama) {
    let mut rig = Rig::stopped().await;
    let ollama = MockOllama::start(&rig.sim, rig.http.clone()).await;
    rig.config["models"]["providers"][provider_id] =
        json!({"baseUrl": format!("{}{base_path}", ollama.url), "api": api, "apiKey": "ollama"});
    let chain = &mut rig.config["agents"]["defaults"]["model"];
    (chain["primary"], chain["fallbacks"]) = (json!(format!("{provider_id}/smol")), json!(["b/b1"]));
    rig.launch().await;
    (rig, ollama)
}

async fn start_gateway() -> (Rig, MockOllama) {
    start_gateway_with("ollama", "openai-completions", "/v1").await
}

/// Alternates between user and assistant, starting with the user.
fn build_messages(texts: &[&str]) -> Value {
    let roles = ["user", "assistant"].into_iter().cycle();
    texts.iter().zip(roles).map(|(text, role)| json!({"role": role, "content": text})).collect()
}

async fn send_body(rig: &Rig, path: &str, body: Value) -> Vec<String> {
    rig.attempts(&Reply::of(rig.request(Method::POST, path).json(&body)).await).await
}

/// Returns the attempts for a prompt of `token_count` tokens, each one byte.
async fn send_digits(rig: &Rig, token_count: usize) -> Vec<String> {
    let reply = rig.ask_with(json!({"messages": build_messages(&[&"7".repeat(token_count)])})).await;
    rig.attempts(&reply).await
}

#[tokio::test]
async fn diverts_only_prompts_that_do_not_fit_for_every_pair_of_apis() {
    for api in ["openai-completions", "anthropic-messages", "openai-responses"] {
        let (rig, _ollama) = start_gateway_with("ollama", api, "/v1").await;
        // The prompt that fits has eight times the bytes of one that does not.
        let cases = [("wonderful ".repeat(3500), SERVED), ("7".repeat(4100), DIVERTED), ("窗".repeat(4100), DIVERTED)];
        for ((text, expected), stream) in cases.iter().flat_map(|case| [(case, false), (case, true)]) {
            let messages = build_messages(&[text, "Noted.", "Summarize it."]);
            let gemini_method = if stream { "streamGenerateContent?alt=sse" } else { "generateContent" };
            let body = json!({"model": "main", "stream": stream, "max_tokens": 999, "messages": messages});
            for (path, body) in [
                ("/v1/chat/completions", body.clone()),
                ("/v1/messages", body),
                ("/v1/responses", json!({"model": "main", "stream": stream, "input": messages})),
                (&format!("/v1beta/models/main:{gemini_method}"), json!({"contents": [{"parts": [{"text": text}]}]})),
            ] {
                assert_eq!(send_body(&rig, path, body).await, *expected, "{path} to {api}, {} bytes", text.len());
            }
        }
        assert_eq!(rig.called().iter().filter(|model| *model == "smol").count(), 8);
    }
}

#[tokio::test]
async fn forwards_the_callers_bytes_when_the_prompt_fits() {
    let (rig, ollama) = start_gateway().await;
    let body = format!(r#"{{ "model": "smol", "messages": {} }}"#, build_messages(&[&"7".repeat(3000)]));
    Reply::of(rig.request(Method::POST, "/v1/chat/completions").body(body.replace("smol", "main"))).await;
    assert_eq!(rig.sim.calls()[0].body, body);
    assert_eq!(ollama.lock_state().probe_count, 1);
}

#[tokio::test]
async fn counts_system_prompt_tools_and_output_cap() {
    let (rig, _ollama) = start_gateway().await;
    let (half, most) = ("7".repeat(2100), build_messages(&[&"7".repeat(3950)]));
    let tool = json!({"type": "function", "function": {"name": "f", "description": half}});
    for (fields, expected) in [
        (json!({"messages": [{"role": "system", "content": half}, {"role": "user", "content": half}]}), DIVERTED),
        (json!({"messages": build_messages(&[&half]), "tools": [tool]}), DIVERTED),
        (json!({"messages": most}), DIVERTED),
        (json!({"messages": most, "max_tokens": 50}), SERVED),
    ] {
        assert_eq!(rig.attempts(&rig.ask_with(fields).await).await, expected);
    }
}

#[tokio::test]
async fn counts_the_current_turns_reasoning_in_a_messages_request() {
    let (rig, _ollama) = start_gateway_with("ollama", "anthropic-messages", "").await;
    let thinking = json!({"type": "thinking", "thinking": "7".repeat(4100), "signature": "c2ln"});
    let call = json!({"type": "tool_use", "id": "call_1", "name": "f", "input": {}});
    let messages = json!([
        {"role": "user", "content": "Go."},
        {"role": "assistant", "content": [thinking, call]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "call_1", "content": "Done."}]},
    ]);
    let tools = json!([{"name": "f", "input_schema": {"type": "object"}}]);
    let body = json!({"model": "main", "max_tokens": 99, "messages": messages, "tools": tools});
    assert_eq!(send_body(&rig, "/v1/messages", body).await, DIVERTED);
}

#[tokio::test]
async fn returns_the_overflow_error_without_a_fallback() {
    let (mut rig, _ollama) = start_gateway().await;
    rig.reconfigure(|config| config["agents"]["defaults"]["model"]["fallbacks"] = json!([])).await;
    let reply = rig.ask_with(json!({"messages": build_messages(&[&"7".repeat(5000)])})).await;
    assert_eq!((reply.status, &reply.documents()[0]["error"]["code"]), (400, &json!("context_length_exceeded")));
    assert!(reply.body.contains("context window of 4096 tokens"), "{}", reply.body);
    assert!(rig.called().is_empty() && rig.cooling().await.is_empty());
}

#[tokio::test]
async fn follows_a_window_that_changes() {
    let (rig, ollama) = start_gateway().await;
    for (window, token_count, expected) in
        [(4096, 6000, DIVERTED), (8192, 6000, SERVED), (2048, 3000, DIVERTED), (512, 600, DIVERTED)]
    {
        ollama.lock_state().window = window;
        assert_eq!(send_digits(&rig, token_count).await, expected, "window {window}");
    }
}

#[tokio::test]
async fn rejects_a_long_history_without_making_ollama_drop_each_message() {
    let (rig, ollama) = start_gateway().await;
    let reply = rig.ask_with(json!({"messages": build_messages(&["What is 1234567890 squared?"; 1001])})).await;
    assert_eq!(rig.attempts(&reply).await, DIVERTED);
    assert!(ollama.lock_state().max_dropped_count <= 3);
    let reply = rig.ask_with(json!({"messages": build_messages(&["What is 1234567890 squared?"; 161])})).await;
    assert_eq!(rig.attempts(&reply).await, SERVED);
}

#[tokio::test]
async fn compares_token_counts_on_a_version_that_cannot_render() {
    let (rig, ollama) = start_gateway().await;
    ollama.lock_state().is_legacy = true;
    for (token_count, expected) in [(3700, SERVED), (4000, DIVERTED), (9000, DIVERTED)] {
        assert_eq!(send_digits(&rig, token_count).await, expected, "{token_count} tokens");
    }
}

#[tokio::test]
async fn recognizes_ollama_under_a_custom_name_and_behind_a_path_prefix() {
    for base_path in ["/v1", "/proxy/v1"] {
        let (rig, _ollama) = start_gateway_with("lab", "openai-completions", base_path).await;
        assert_eq!(send_digits(&rig, 5000).await, ["lab/smol context_overflow", "b/b1 ok"]);
        assert_eq!(send_digits(&rig, 3000).await, ["lab/smol ok"]);
    }
}

#[tokio::test]
async fn asks_another_kind_of_server_once_and_only_for_a_large_request() {
    let (rig, ollama) = start_gateway().await;
    ollama.lock_state().lacks_status = true;
    for (token_count, expected_request_count) in [(1000, 0), (5000, 1), (5000, 1)] {
        assert_eq!(send_digits(&rig, token_count).await, SERVED);
        let state = ollama.lock_state();
        assert_eq!((state.status_request_count, state.probe_count), (expected_request_count, 0));
    }
}

#[tokio::test]
async fn checks_before_forwarding_the_response_if_the_status_request_timed_out() {
    let (rig, ollama) = start_gateway().await;
    ollama.lock_state().ignored_status_count = 1;
    assert_eq!(send_digits(&rig, 5000).await, DIVERTED);
}

#[tokio::test]
async fn never_sends_a_request_unchecked_after_a_failed_probe() {
    let (rig, ollama) = start_gateway().await;
    for (status, token_count, expected) in [(400, 3000, SERVED), (400, 5000, DIVERTED)] {
        ollama.lock_state().probe_errors = vec![status];
        assert_eq!(send_digits(&rig, token_count).await, expected);
    }
    ollama.lock_state().probe_errors = vec![503; 9];
    assert_eq!(send_digits(&rig, 5000).await.last().unwrap(), "b/b1 ok");
    assert_eq!(rig.called(), ["smol", "b1", "b1"]);
}

#[tokio::test]
async fn sends_no_probe_for_a_cloud_model() {
    let (mut rig, ollama) = start_gateway().await;
    rig.reconfigure(|config| config["agents"]["defaults"]["model"]["primary"] = json!("ollama/big:cloud")).await;
    assert_eq!(send_digits(&rig, 5000).await, ["ollama/big:cloud ok"]);
    assert_eq!(ollama.lock_state().status_request_count, 0);
}

#[tokio::test]
async fn doctor_reports_the_window_and_warns_of_a_small_one() {
    let (rig, ollama) = start_gateway().await;
    for (window, expects_warning) in [(4096, true), (65536, false)] {
        ollama.lock_state().window = window;
        let report = String::from_utf8(rig.cli(&["doctor"]).await.stdout).unwrap();
        assert!(report.contains(&format!("ollama/smol has a context window of {window} tokens")), "{report}");
        assert_eq!(report.contains("OLLAMA_CONTEXT_LENGTH"), expects_warning, "{report}");
    }
}
