use super::*;

#[test]
fn settings_fit_each_model() {
    use ClientProtocol::{Chat, Gemini, Messages, Responses};
    let effort = |effort| json!({"reasoning_effort": effort, "temperature": 0.2});
    let budget = json!({"max_tokens": 9000, "thinking": {"type": "enabled", "budget_tokens": 5000}});
    let adaptive = json!({"max_tokens": 4000, "thinking": {"type": "adaptive"}, "output_config": {"effort": "max"}});
    let sampling = json!({"max_tokens": 10, "temperature": 1.5, "top_p": 0.9, "stop": "\n", "store": true});
    let level = json!({"generationConfig": {"thinkingConfig": {"thinkingLevel": "HIGH"}}});
    let thinking_config = |config| json!({"generationConfig": {"thinkingConfig": config}});
    let cases = [
        (
            Chat,
            &effort("high"),
            Responses,
            "openai/gpt-5.4",
            json!({"reasoning": {"effort": "high"}, "temperature": null}),
        ),
        (
            Chat,
            &effort("high"),
            Responses,
            "openai/gpt-4.1",
            json!({"reasoning": null, "include": null, "temperature": 0.2}),
        ),
        (Chat, &effort("high"), Chat, "openai/gpt-4.1", json!({"reasoning_effort": null})),
        (Chat, &effort("max"), Chat, "openai/gpt-5.4", json!({"reasoning_effort": "xhigh"})),
        (Chat, &effort("low"), Chat, "xai/grok-4", json!({"reasoning_effort": null})),
        (
            Chat,
            &effort("none"),
            Messages,
            "acme/one",
            json!({"thinking": null, "temperature": 0.2, "max_tokens": 64_000}),
        ),
        (
            Chat,
            &effort("low"),
            Messages,
            "acme/one",
            json!({"thinking": {"type": "enabled", "budget_tokens": 2048}, "temperature": null}),
        ),
        (
            Chat,
            &effort("xhigh"),
            Messages,
            "anthropic/claude-opus-4-6",
            json!({"thinking": {"type": "adaptive"}, "output_config": {"effort": "max"}}),
        ),
        (
            Chat,
            &json!({"reasoning_effort": "high", "max_tokens": 900}),
            Messages,
            "acme/one",
            json!({"thinking": null}),
        ),
        (
            Chat,
            &json!({"reasoning_effort": "medium"}),
            Gemini,
            "google/gemini-3-pro",
            thinking_config(json!({"includeThoughts": true, "thinkingLevel": "high"})),
        ),
        (
            Chat,
            &json!({"reasoning_effort": "none"}),
            Gemini,
            "google/gemini-2.5-flash",
            thinking_config(json!({"thinkingBudget": 0})),
        ),
        (
            Chat,
            &json!({"reasoning_effort": "none"}),
            Gemini,
            "google/gemini-2.5-pro",
            thinking_config(json!({"thinkingBudget": 512})),
        ),
        (Gemini, &level, Gemini, "google/gemini-2.5-pro", thinking_config(json!({"thinkingBudget": 16384}))),
        (Gemini, &level, Chat, "acme/one", json!({"reasoning_effort": "high"})),
        (Messages, &budget, Chat, "acme/one", json!({"reasoning_effort": "medium"})),
        (Messages, &budget, Chat, "ollama/small", json!({"reasoning_effort": null})),
        (Messages, &budget, Chat, "zai/glm-5", json!({"thinking": {"type": "enabled"}, "reasoning_effort": null})),
        (Messages, &budget, Chat, "openrouter/openai/gpt-5.4", json!({"reasoning": {"effort": "medium"}})),
        (Messages, &budget, Messages, "anthropic/claude-opus-4-6", budget.clone()),
        (Messages, &budget, Messages, "anthropic/claude-opus-4-7", json!({"thinking": {"type": "adaptive"}})),
        (Messages, &adaptive, Messages, "anthropic/claude-opus-5", adaptive.clone()),
        (
            Messages,
            &adaptive,
            Messages,
            "anthropic/claude-haiku-4-5",
            json!({"thinking": {"type": "enabled", "budget_tokens": 3000}, "output_config": {}}),
        ),
        (
            Chat,
            &sampling,
            Chat,
            "openai/o3",
            json!({"max_completion_tokens": 10, "max_tokens": null, "temperature": null, "stop": null}),
        ),
        (Chat, &sampling, Chat, "cerebras/llama", json!({"store": null, "temperature": 1.5})),
        (Chat, &sampling, Responses, "acme/one", json!({"max_output_tokens": 16, "stop": null, "store": false})),
        (Chat, &sampling, Messages, "acme/one", json!({"temperature": 1, "top_p": null, "stop_sequences": null})),
        (Chat, &sampling, Messages, "anthropic/claude-opus-4-7", json!({"temperature": null, "top_p": null})),
        (
            Chat,
            &json!({"max_completion_tokens": 7}),
            Chat,
            "deepseek/deepseek-chat",
            json!({"max_tokens": 7, "max_completion_tokens": null}),
        ),
    ];
    assert_fallbacks_get(cases);
}

#[test]
fn a_doubt_about_reasoning_does_not_overrule_the_caller_of_the_head() {
    let request = greeting(ClientProtocol::Chat, json!({"reasoning_effort": "none"}));
    assert_eq!(as_head(&request, &named(ClientProtocol::Chat, "ollama/small")).body["reasoning_effort"], "none");
}

#[test]
fn compat_beats_the_built_in_rows() {
    let compat = json!({"supportsTemperature": true, "maxTokensField": "max_tokens"});
    let target = configured(ClientProtocol::Chat, "openai/gpt-5.4", ModelFacts::default(), compat);
    let body =
        as_head(&greeting(ClientProtocol::Chat, json!({"max_completion_tokens": 9, "temperature": 0})), &target).body;
    assert_eq!((&body["max_tokens"], &body["temperature"]), (&json!(9), &json!(0)));
}

#[test]
fn a_provider_is_known_by_its_host_too() {
    let target = Target::new(
        ClientProtocol::Chat,
        "mine",
        "https://API.x.ai/v1",
        "grok-4",
        ModelFacts::default(),
        &Compat::default(),
    );
    assert!(as_fallback(&greeting(ClientProtocol::Chat, json!({"store": false})), &target).noted("`store`"));
}

#[test]
fn the_cap_fits_the_model_and_its_window() {
    let long = json!({"max_tokens": 32_000, "messages": [{"role": "user", "content": "word".repeat(3000)}]});
    let cap = |api, facts| {
        let sent = as_fallback(
            &request(ClientProtocol::Messages, long.clone()),
            &configured(api, "acme/one", facts, json!({})),
        );
        assert!(sent.noted("lowered the output cap"));
        sent.body["max_tokens"].as_u64().unwrap()
    };
    for api in [ClientProtocol::Chat, ClientProtocol::Messages] {
        assert_eq!(cap(api, ModelFacts { max_tokens: Some(4096), ..ModelFacts::default() }), 4096);
        assert!((3000..5000).contains(&cap(api, ModelFacts { context_window: Some(8000), ..ModelFacts::default() })));
    }
}
