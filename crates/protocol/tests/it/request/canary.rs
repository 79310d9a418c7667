use ClientProtocol::{Chat, Gemini, Messages, Responses};

use super::*;

#[test]
fn a_canary_has_the_cheapest_settings_that_its_model_accepts() {
    let cases = [
        (Chat, "acme/one", json!({"/max_tokens": 16, "/stream_options/include_usage": true, "/thinking": null})),
        (Chat, "openai/gpt-4o", json!({"/max_completion_tokens": 16, "/reasoning_effort": null})),
        (Chat, "openai/gpt-5", json!({"/max_tokens": null, "/reasoning_effort": "minimal"})),
        (Chat, "deepseek/deepseek-v4", json!({"/thinking/type": "disabled"})),
        (Chat, "openrouter/openai/gpt-5", json!({"/reasoning": null})),
        (Responses, "openai/gpt-5.4", json!({"/max_output_tokens": 16, "/store": false, "/reasoning/effort": "none"})),
        (Responses, "openai/gpt-5-pro", json!({"/reasoning/effort": "high"})),
        (Messages, "anthropic/claude-sonnet-4-5", json!({"/max_tokens": 16, "/thinking": null})),
        (Messages, "anthropic/claude-opus-5", json!({"/thinking/type": "disabled"})),
        (Messages, "anthropic/claude-opus-5-5", json!({"/thinking": null, "/output_config/effort": "low"})),
        (Gemini, "acme/one", json!({"/generationConfig": {"maxOutputTokens": 16}})),
        (Gemini, "google/gemini-2.5-flash", json!({"/generationConfig/thinkingConfig/thinkingBudget": 0})),
        (Gemini, "google/gemini-2.5-pro", json!({"/generationConfig/thinkingConfig/thinkingBudget": 512})),
        (Gemini, "google/gemini-3-pro", json!({"/generationConfig/thinkingConfig/thinkingLevel": "low"})),
    ];
    for (api, name, expected) in cases {
        let target = named(api, name);
        let sent = as_head(&Request::new_canary(&target), &target);
        assert_eq!(sent.outbound.operation, protocol::ProviderCall::Stream);
        for (pointer, value) in expected.as_object().unwrap() {
            assert_eq!(sent.body.pointer(pointer).unwrap_or(&Value::Null), value, "{name}: {}", sent.text);
        }
    }
}
