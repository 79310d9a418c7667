//! The built-in knowledge of providers and models.

use protocol::ClientProtocol::{Chat, Gemini, Messages, Responses};

use super::*;

#[test]
fn what_the_head_of_a_chain_may_take_reaches_it_unchanged() {
    let user = json!({"role": "user", "content": "hi"});
    let talk =
        json!([user, {"role": "assistant", "content": "Hello."}, user, {"role": "system", "content": "Be brief."}]);
    let budget = json!({"type": "enabled", "budget_tokens": 2000});
    let in_parts = |role| json!({"messages": [{"role": role, "content": [{"type": "text", "text": "hi"}]}]});
    let cases = [
        (Chat, "openai/gpt-5.4", json!({"reasoning_effort": "none", "temperature": 0.2, "top_p": 0.9})),
        (Chat, "openai/gpt-5-2025-08-07", json!({"reasoning_effort": "minimal"})),
        (Responses, "openai/gpt-5.6-sol", json!({"reasoning": {"effort": "max"}})),
        (Responses, "openai/gpt-5.6-sol", json!({"reasoning": {"effort": "none"}, "temperature": 0})),
        (Responses, "openai/gpt-5.3-codex", json!({"reasoning": {"effort": "none"}})),
        (Responses, "xai/grok-4.5", json!({"reasoning": {"effort": "xhigh"}})),
        (Messages, "zai/glm-5.3", json!({"messages": talk})),
        (Messages, "deepseek/deepseek-v4-pro", json!({"messages": talk})),
        (Chat, "minimax/MiniMax-M3", json!({"messages": talk})),
        (Chat, "minimax/MiniMax-M3", in_parts("user")),
        (Chat, "groq/llama-3.3-70b-versatile", in_parts("system")),
        (Chat, "cerebras/gpt-oss-120b", in_parts("developer")),
        (Chat, "acme/deepseek-v4-pro", json!({"messages": talk, "tools": [{"function": {"name": "f"}}]})),
        (Chat, "acme/one", json!({"messages": [{"role": "developer", "content": "Be brief."}, user]})),
        (
            Chat,
            "groq/openai/gpt-oss-120b",
            json!({"messages": [user, {"role": "assistant", "content": "4", "reasoning": "2+2"}, user]}),
        ),
        (Responses, "openai/gpt-6.9-new", json!({"reasoning": {"effort": "none"}, "temperature": 0})),
        (Responses, "xai/grok-4.7", json!({"reasoning": {"effort": "xhigh"}, "tools": [{"type": "x_search"}]})),
        (Messages, "anthropic/claude-new-7", json!({"temperature": 1, "top_p": 0.9, "thinking": budget})),
        (Messages, "anthropic/claude-sonnet-4-20250514", json!({"temperature": 1, "top_p": 0.9})),
        (Messages, "anthropic/claude-sonnet-5-5", json!({"thinking": {"type": "between_tools"}})),
        (Messages, "kimi/k3", json!({"thinking": {"type": "adaptive"}, "output_config": {"effort": "max"}})),
        (Gemini, "google/gemma-4-31b-it", json!({"generationConfig": {"thinkingConfig": {"thinkingLevel": "HIGH"}}})),
        (Chat, "deepseek/deepseek-v4-pro", json!({"reasoning_effort": "max", "messages": talk})),
        (Chat, "zai/glm-5.3", json!({"reasoning_effort": "low"})),
        (Chat, "moonshot/kimi-k3", json!({"reasoning_effort": "low"})),
        (Chat, "moonshot/kimi-k3", json!({"tool_choice": {"type": "function", "function": {"name": "f"}}})),
        (Chat, "azure/gpt-6-astra", json!({"tools": [{"function": {"name": "f"}}]})),
        (Chat, "moonshot/kimi-k2-0905-preview", json!({"temperature": 0.6})),
        (Chat, "mistral/mistral-small-latest", json!({"reasoning_effort": "high", "prompt_cache_key": "a"})),
        (Chat, "ollama/mistral-small", json!({"reasoning_effort": "none", "messages": talk})),
        (Chat, "moonshot/kimi-k2.6", json!({"max_completion_tokens": 900})),
        (Chat, "xai/grok-4-1-fast-reasoning", json!({"reasoning_effort": "high"})),
        (Chat, "xai/grok-4.7", json!({"messages": [{"role": "developer", "content": "Be brief."}, user]})),
        (Responses, "openai/gpt-6.9-new", json!({"temperature": 0})),
        (Chat, "acme/gemini-3-flash", json!({"max_tokens": 100_000})),
        (Chat, "deepseek/deepseek-v4-pro", json!({"messages": talk, "tools": [{"function": {"name": "f"}}]})),
        (Chat, "mistral/mistral-small-latest", json!({"messages": [{"role": "tool", "content": "ok"}, user]})),
        (Responses, "openai/gpt-4o", json!({"include": ["reasoning.encrypted_content"]})),
        (Gemini, "google/gemini-3-flash", json!({"contents": [{"role": "model", "parts": [{"functionCall": {}}]}]})),
    ];
    for (api, name, more) in cases {
        let (request, target) = (greeting(api, more), named(api, name));
        let original = String::from_utf8(request.body().raw().to_vec()).unwrap();
        assert_eq!(as_head(&request, &target).text, original.replace("main", target.model()), "{name}");
    }
}

#[test]
fn a_fallback_gets_what_its_model_takes() {
    let effort = |effort| json!({"reasoning_effort": effort});
    let tools = json!([{"type": "function", "function": {"name": "f"}}]);
    let forced = json!({"tools": tools, "tool_choice": "required"});
    let (enabled, disabled) = (json!({"type": "enabled"}), json!({"type": "disabled"}));
    let thinking_config = |config| json!({"generationConfig": {"thinkingConfig": config}});
    let mark = json!({"cache_control": {"type": "ephemeral"}});
    let developer = |role| json!({"messages": [{"role": role, "content": "Be brief."}]});
    let sampling = json!({"stop": "END", "presence_penalty": 1, "seed": 7, "top_k": 5});
    let at_effort = |thinking, effort| json!({"thinking": {"type": thinking}, "output_config": {"effort": effort}});
    let forced_with_thinking = json!({"thinking": {"type": "adaptive"}, "tool_choice": {"type": "any"}});
    #[rustfmt::skip]
    let cases = [
        (Chat, effort("none"), Responses, "openai/gpt-6-astra", json!({"reasoning": {"effort": "low"}})),
        (Chat, effort("max"), Responses, "openai/gpt-5.6-sol", json!({"reasoning": {"effort": "max"}})),
        (Chat, effort("max"), Chat, "openai/gpt-5.6-sol", effort("xhigh")),
        (Chat, json!({"tools": tools}), Chat, "openai/gpt-5.6-sol", effort("none")),
        (Chat, json!({"thinking": disabled, "top_k": 5}), Chat, "openai/gpt-5.4", json!({"reasoning_effort": "none", "thinking": null, "top_k": null})),
        (Messages, json!({"max_tokens": 32_000}), Chat, "openai/gpt-4o", json!({"max_completion_tokens": 16_384})),
        (Chat, effort("none"), Messages, "anthropic/claude-opus-5", json!({"thinking": disabled, "output_config": null})),
        (Chat, effort("none"), Messages, "anthropic/claude-opus-5-5", json!({"thinking": null, "output_config": {"effort": "low"}})),
        (Chat, effort("low"), Messages, "bedrock/us.anthropic.claude-opus-4-6", json!({"thinking": {"type": "adaptive"}})),
        (Responses, json!({}), Messages, "anthropic/claude-sonnet-4-5", json!({"max_tokens": 64_000})),
        (Messages, json!({"thinking": disabled}), Messages, "anthropic/claude-opus-5-5", json!({"thinking": null})),
        (Messages, json!({"thinking": disabled}), Messages, "anthropic/claude-opus-5", json!({"thinking": disabled})),
        (Messages, at_effort("disabled", "max"), Messages, "anthropic/claude-opus-5", at_effort("disabled", "high")),
        (Messages, at_effort("disabled", "xhigh"), Messages, "anthropic/claude-haiku-5-5", at_effort("disabled", "high")),
        (Messages, at_effort("disabled", "low"), Messages, "anthropic/claude-opus-5", at_effort("disabled", "low")),
        (Messages, at_effort("adaptive", "max"), Messages, "anthropic/claude-opus-5", at_effort("adaptive", "max")),
        (Messages, at_effort("disabled", "max"), Messages, "anthropic/claude-opus-4-8", at_effort("disabled", "max")),
        (Messages, json!({"thinking": {"type": "between_tools"}}), Messages, "anthropic/claude-haiku-5-5", json!({"thinking": null})),
        (Messages, json!({"output_config": {"effort": "max"}}), Messages, "anthropic/claude-opus-4-5", json!({"output_config": {"effort": "high"}})),
        (Messages, json!({}), Chat, "openrouter/anthropic/claude-opus-5", mark.clone()),
        (Chat, json!({}), Chat, "openrouter/anthropic/claude-opus-5", mark),
        (Messages, json!({}), Chat, "openrouter/qwen/qwen3", json!({"cache_control": null})),
        (Gemini, thinking_config(json!({"thinkingBudget": 0})), Gemini, "google/gemini-2.5-pro", thinking_config(json!({"thinkingBudget": 512}))),
        (Gemini, thinking_config(json!({"thinkingLevel": "MINIMAL"})), Gemini, "google/gemini-3.7-flash", thinking_config(json!({"thinkingLevel": "low"}))),
        (Chat, effort("none"), Gemini, "google/gemini-3.5-flash", thinking_config(json!({"thinkingLevel": "minimal"}))),
        (Chat, effort("xhigh"), Chat, "deepseek/deepseek-v4-pro", json!({"thinking": enabled, "reasoning_effort": "max"})),
        (Chat, forced.clone(), Chat, "deepseek/deepseek-v4-pro", json!({"thinking": disabled, "tool_choice": "required"})),
        (Chat, forced.clone(), Chat, "moonshot/kimi-k3", json!({"thinking": null})),
        (Chat, json!({"enable_thinking": false}), Chat, "zai/glm-5.3", json!({"reasoning_effort": "low", "enable_thinking": null})),
        (Chat, effort("high"), Chat, "moonshot/kimi-k2.7-code", json!({"thinking": null, "reasoning_effort": null})),
        (Chat, effort("high"), Chat, "together/moonshotai/Kimi-K2.6", json!({"reasoning": {"enabled": true}, "reasoning_effort": null})),
        (Chat, json!({"tools": tools}), Chat, "openai/gpt-6-sol", effort("none")),
        (Chat, effort("none"), Responses, "openai/gpt-6.1-terra", json!({"reasoning": {"effort": "none"}})),
        (Chat, effort("high"), Chat, "openai/gpt-5.2-chat-latest", effort("medium")),
        (Chat, effort("xhigh"), Chat, "openrouter/openai/gpt-6-sol", effort("xhigh")),
        (Responses, json!({"reasoning": {"effort": "max"}}), Chat, "openrouter/acme/one", json!({"reasoning": {"effort": "max"}})),
        (Chat, developer("developer"), Chat, "acme/one", developer("system")),
        (Chat, developer("developer"), Chat, "openai/gpt-5.4", developer("developer")),
        (Chat, sampling.clone(), Chat, "xai/grok-4.7", json!({"stop": null, "presence_penalty": null, "seed": 7})),
        (Chat, sampling, Chat, "mistral/mistral-large-2512", json!({"top_k": 5, "seed": null})),
        (Chat, effort("medium"), Chat, "mistral/mistral-medium-latest", effort("high")),
        (Chat, effort("medium"), Chat, "deepseek/deepseek-v4-pro", effort("high")),
        (Chat, effort("medium"), Chat, "kimi/k3", effort("high")),
        (Chat, effort("none"), Chat, "zai/glm-5.4", json!({"reasoning_effort": "low", "thinking": null})),
        (Chat, effort("none"), Chat, "qwen/glm-5.3", json!({"reasoning_effort": "low", "enable_thinking": null})),
        (Chat, effort("none"), Chat, "qwen/MiniMax-M2.5", json!({"enable_thinking": null})),
        (Chat, json!({"max_tokens": 900}), Chat, "moonshot/kimi-k3", json!({"max_completion_tokens": 900, "max_tokens": null})),
        (Chat, json!({"prompt_cache_options": {"ttl": "30m"}}), Chat, "groq/one", json!({"prompt_cache_options": null})),
        (Chat, effort("none"), Chat, "groq/qwen/qwen3.8-27b", effort("none")),
        (Chat, effort("max"), Messages, "minimax/MiniMax-M4", json!({"output_config": {"effort": "max"}})),
        (Messages, json!({"speed": "fast"}), Messages, "anthropic/claude-sonnet-5-5", json!({"speed": null})),
        (Messages, json!({"speed": "fast"}), Messages, "anthropic/claude-opus-5-6", json!({"speed": "fast"})),
        (Messages, forced_with_thinking, Messages, "anthropic/claude-haiku-4-5", json!({"thinking": null})),
        (Chat, json!({"tools": tools, "tool_choice": "required", "reasoning_effort": "low"}), Messages, "anthropic/claude-opus-4-6", json!({"thinking": {"type": "adaptive"}})),
        (Gemini, thinking_config(json!({"thinkingLevel": "MINIMAL"})), Gemini, "google/gemini-4-argon", thinking_config(json!({"thinkingLevel": "low"}))),
    ];
    assert_fallbacks_get(cases);
}

#[test]
fn a_model_that_refuses_a_choice_by_name_must_call_the_only_tool() {
    let schema = json!({"type": "object", "properties": {}});
    let nested = |name| json!({"type": "function", "function": {"name": name, "parameters": schema}});
    let flat = |name| json!({"type": "function", "name": name, "parameters": schema});
    let block = |name| json!({"name": name, "input_schema": schema});
    let chat =
        json!({"tools": [nested("f"), nested("g")], "tool_choice": {"type": "function", "function": {"name": "g"}}});
    let responses = json!({"tools": [flat("f"), flat("g")], "tool_choice": {"type": "function", "name": "g"}});
    let messages = json!({"tools": [block("f"), block("g")], "tool_choice": {"type": "tool", "name": "g"}});
    let any = json!({"tools": [nested("f"), nested("g")], "tool_choice": "required"});
    let only = json!({"tools": [nested("g")], "tool_choice": "required"});
    assert_fallbacks_get([
        (Chat, chat.clone(), Chat, "moonshot/kimi-k3", only.clone()),
        (Responses, responses, Chat, "moonshot/kimi-k3", only.clone()),
        (Messages, messages.clone(), Chat, "moonshot/kimi-k3", only),
        (Messages, messages, Messages, "kimi/k3", json!({"tool_choice": {"type": "any"}})),
        (Chat, any.clone(), Chat, "moonshot/kimi-k3", any),
        (Chat, chat.clone(), Chat, "moonshot/kimi-k2.6", chat),
    ]);
}

#[test]
fn a_model_that_takes_tools_only_on_responses_is_skipped_on_chat() {
    let with_tools = greeting(Chat, json!({"tools": [{"type": "function", "function": {"name": "f"}}]}));
    let skip = |request, api, name| try_as_fallback(request, &named(api, name)).err().map(|failure| failure.reason);
    assert_eq!(skip(&with_tools, Chat, "openai/gpt-6-astra"), Some(Reason::Unsupported));
    assert_eq!(skip(&with_tools, Chat, "azure/gpt-6.1-terra"), Some(Reason::Unsupported));
    assert_eq!(skip(&with_tools, Responses, "openai/gpt-6-astra"), None);
    assert_eq!(skip(&with_tools, Chat, "openrouter/openai/gpt-6-astra"), None);
    assert_eq!(skip(&greeting(Chat, json!({})), Chat, "openai/gpt-6-astra"), None);
}

#[test]
fn a_model_that_cannot_be_made_to_call_a_tool_is_skipped() {
    let target = named(Messages, "anthropic/claude-opus-5-6");
    let allowed = |mode| json!({"tool_choice": {"type": "allowed_tools", "allowed_tools": {"mode": mode}}});
    for (caller, more, is_forced) in [
        (Chat, json!({"tool_choice": {"type": "function", "function": {"name": "f"}}}), true),
        (Chat, json!({"function_call": {"name": "f"}}), true),
        (Chat, allowed("required"), true),
        (Chat, allowed("auto"), false),
        (Responses, json!({"tool_choice": "required"}), true),
        (Responses, json!({"tool_choice": null}), false),
        (Messages, json!({"tool_choice": {"type": "any"}}), true),
        (Messages, json!({"tool_choice": {"type": "none"}}), false),
        (Gemini, json!({"toolConfig": {"functionCallingConfig": {"mode": "ANY"}}}), true),
    ] {
        let skip = try_as_fallback(&greeting(caller, more.clone()), &target).err();
        let skip = skip.map(|failure| (failure.reason, failure.message.contains("forces a tool call")));
        assert_eq!(skip, is_forced.then_some((Reason::Unsupported, true)), "{more}");
    }
}

#[test]
fn the_head_loses_sampling_settings_only_after_a_rejection() {
    let is_omitted = |settings: Value, name| {
        let (request, target) = (greeting(Responses, settings), named(Responses, name));
        assert_eq!(as_head(&request, &target).body["temperature"], 0.2);
        as_head_after_rejection(&request, &target).noted("left out `temperature`")
    };
    assert!(is_omitted(json!({"reasoning": {"effort": "low"}, "temperature": 0.2}), "openai/gpt-5.4"));
    assert!(!is_omitted(json!({"temperature": 0.2}), "openai/gpt-5.4"));
    assert!(is_omitted(json!({"temperature": 0.2}), "openai/gpt-5.6-sol"));
}

#[test]
fn a_proxy_to_openai_on_a_local_servers_port_gets_its_tools_as_they_are() {
    let request = greeting(Responses, json!({"tools": [{"type": "custom", "name": "patch"}]}));
    let kind_for = |model| {
        let url = "http://127.0.0.1:8080/v1";
        let target = Target::new(Responses, "mine", url, model, ModelFacts::default(), &Compat::default());
        as_head(&request, &target).body["tools"][0]["type"].clone()
    };
    assert_eq!([kind_for("gpt-5.5"), kind_for("gpt-oss-20b")], ["custom", "function"]);
}

#[test]
fn googles_chat_endpoint_gets_no_field_that_it_does_not_know() {
    let url = "https://generativelanguage.googleapis.com/v1beta/openai";
    let target = Target::new(Chat, "mine", url, "gemini-3.8-flash", ModelFacts::default(), &Compat::default());
    let body = as_fallback(&greeting(Chat, json!({"seed": 7, "frequency_penalty": 0, "top_p": 1})), &target).body;
    assert_eq!(Vec::from_iter(body.as_object().unwrap().keys().filter(|key| !key.starts_with('m'))), ["top_p"]);
}

#[test]
fn a_failed_call_with_an_image_is_told_to_claude_in_words() {
    let image = json!({"inlineData": {"mimeType": "image/png", "data": "AAAA"}});
    let result = json!({"name": "click", "response": {"error": "No such button."}, "parts": [image]});
    let contents = json!([
        {"role": "model", "parts": [{"functionCall": {"name": "click"}}]},
        {"role": "user", "parts": [{"functionResponse": result}]},
    ]);
    let body = as_fallback(&request(Gemini, json!({"contents": contents})), &plain(Messages)).body;
    let result = &body["messages"][2]["content"][0];
    assert_eq!((&result["is_error"], &result["content"][0]["text"]), (&Value::Null, &json!("The call failed.")));
    assert_eq!(result["content"][2]["type"], "image");
}

#[test]
fn remarks_before_tool_calls_are_labelled_for_the_models_that_need_it() {
    let phases = |sent: Sent| {
        let messages = sent.body["input"].as_array().unwrap().iter().filter(|item| item["role"] == "assistant");
        json!(Vec::from_iter(messages.map(|message| &message["phase"])))
    };
    let says = |role, text| json!({"role": role, "content": text});
    let chat = json!({"messages": [
        says("user", "Go."),
        {"role": "assistant", "content": "Looking.", "tool_calls": [chat_call("a")]},
        {"role": "tool", "tool_call_id": "a", "content": "ok"},
        says("assistant", "Done."),
        says("user", "Again."),
    ]});
    let (chat, gpt) = (request(Chat, chat), named(Responses, "openai/gpt-6-sol"));
    assert_eq!(phases(as_fallback(&chat, &gpt)), json!(["commentary", "final_answer"]));

    let unlabelled = as_fallback(&chat, &plain(Responses));
    let responses = request(Responses, unlabelled.body.clone());
    assert_eq!(phases(unlabelled), json!([null, null]));
    assert_eq!(phases(as_fallback(&responses, &gpt)), json!(["commentary", null]));
    assert_eq!(phases(as_head(&responses, &gpt)), json!([null, null]));
}

#[test]
fn a_prefill_reaches_only_the_fallbacks_that_take_one() {
    let messages = json!([{"role": "user", "content": "Count."}, {"role": "assistant", "content": "1, 2,"}]);
    let request = request(Messages, json!({"messages": messages}));
    let roles_for = |name| roles(&as_fallback(&request, &named(Messages, name)).body["messages"]);
    assert_eq!(roles_for("anthropic/claude-haiku-4-5"), "user assistant");
    assert_eq!(roles_for("anthropic/claude-opus-4-6"), "user assistant user");
}
