//! What a fallback needs in order to get the caller's whole request and its own history.

use json::Str;
use protocol::ClientProtocol::{Chat, Gemini, Messages, Responses};
use protocol::signature::{ReasoningSignature, wrap};

use super::*;

#[test]
fn interleaved_reasoning_keeps_its_position() {
    for (api, key, expected) in [
        (Messages, "/messages/1/content", "thinking tool_use thinking text tool_use"),
        (Responses, "/input", "message reasoning function_call reasoning message function_call"),
    ] {
        let target = plain(api);
        let build_tag = |text| {
            let signature = Str::from_escaped(text);
            wrap(target.issuer(), &[ReasoningSignature { text: Some(signature), ..signature.into() }])
        };
        let request = if api == Messages {
            let reasoning = |text| json!({"type": "reasoning", "encrypted_content": build_tag(text)});
            let call = |id| json!({"type": "function_call", "call_id": id, "name": "f", "arguments": "{}"});
            let (user, text) =
                (json!({"role": "user", "content": "Go."}), json!({"role": "assistant", "content": "Next."}));
            let input = json!([user, reasoning("one"), call("a"), reasoning("two"), text, call("b")]);
            request(Responses, json!({"input": input, "reasoning": {"effort": "high", "summary": "auto"}}))
        } else {
            let thinking = |text| json!({"type": "thinking", "thinking": "", "signature": build_tag(text)});
            let call = |id| json!({"type": "tool_use", "id": id, "name": "f", "input": {}});
            let blocks =
                json!([thinking("one"), call("a"), thinking("two"), {"type": "text", "text": "Next."}, call("b")]);
            let messages = json!([{"role": "user", "content": "Go."}, {"role": "assistant", "content": blocks}]);
            request(Messages, json!({"messages": messages, "thinking": {"type": "enabled", "budget_tokens": 2000}}))
        };
        let body = as_fallback(&request, &target).body;
        let types = body.pointer(key).unwrap().as_array().unwrap().iter().map(|block| block["type"].as_str().unwrap());
        assert_eq!(Vec::from_iter(types.filter(|kind| !kind.ends_with("_output"))).join(" "), expected);
    }
}

#[test]
fn a_chat_model_gets_its_own_reasoning_and_no_other() {
    let parts = json!([{"type": "thinking", "thinking": [{"type": "text", "text": "Plan."}]}]);
    for (name, key, expected) in [
        ("zai/glm-5.2", "reasoning_content", json!("Plan.")),
        ("ollama/qwen3", "reasoning", json!("Plan.")),
        ("cerebras/gpt-oss-120b", "reasoning", json!("Plan.")),
        ("openrouter/moonshotai/kimi-k2-thinking", "reasoning", json!("Plan.")),
        ("openrouter/minimax/minimax-m2", "reasoning", json!("Plan.")),
        ("mistral/magistral-medium-latest", "content", parts),
        ("minimax/MiniMax-M2", "content", json!("<think>Plan.</think>")),
    ] {
        let target = named(Chat, name);
        let send_with_author = |author: &Target| {
            let thinking = json!({"type": "thinking", "thinking": "Plan.", "signature": wrap(author.issuer(), &[])});
            let blocks = json!([thinking, {"type": "tool_use", "id": "a", "name": "f", "input": {}}]);
            as_fallback(
                &request(
                    Messages,
                    json!({"messages": [{"role": "user", "content": "Go."}, {"role": "assistant", "content": blocks}]}),
                ),
                &target,
            )
        };
        assert_eq!(send_with_author(&target).body["messages"][1][key], expected, "{name}");
        assert!(!send_with_author(&plain(Chat)).text.contains("Plan."), "{name}");
    }
}

#[test]
fn a_tool_without_a_type_reaches_every_api() {
    let request = greeting(Chat, json!({"tools": [{"function": {"name": "lookup"}}]}));
    for api in ClientProtocol::ALL {
        assert!(as_fallback(&request, &plain(api)).text.contains("lookup"), "{api}");
    }
    assert_eq!(as_fallback(&request, &plain(Chat)).body["tools"][0]["type"], "function");
}

#[test]
fn audio_without_a_format_keeps_its_data() {
    let message = json!({"role": "user", "content": [{"type": "input_audio", "input_audio": "UklGRiQA"}]});
    let body = as_fallback(&request(Chat, json!({"messages": [message]})), &plain(Gemini)).body;
    assert_eq!(body["contents"][0]["parts"][0]["inlineData"], json!({"mimeType": "audio/wav", "data": "UklGRiQA"}));
}

#[test]
fn adaptive_thinking_without_an_effort_enables_reasoning() {
    let adaptive = json!({"thinking": {"type": "adaptive"}});
    assert_fallbacks_get([(Messages, &adaptive, Chat, "openai/gpt-5.4", json!({"reasoning_effort": "medium"}))]);
    let sent = as_fallback(&greeting(Messages, adaptive), &named(Responses, "openai/gpt-5.4"));
    assert!(sent.body["reasoning"]["effort"] == "medium" && sent.noted("reasoning effort"));
}

#[test]
fn moonshot_gets_no_ref_with_siblings() {
    let property = json!({"$ref": "#/$defs/id", "type": "string", "description": "An id."});
    let schema = json!({"type": "object", "properties": {"id": property}, "$defs": {"id": {"type": "string"}}});
    let expected = json!({"anyOf": [{"$ref": "#/$defs/id"}], "description": "An id.\ntype: \"string\""});
    for request in [
        greeting(Chat, json!({"tools": [{"function": {"name": "f", "parameters": schema}}]})),
        greeting(Messages, json!({"tools": [{"name": "f", "input_schema": schema}]})),
    ] {
        let body = as_fallback(&request, &named(Chat, "moonshot/kimi-k3")).body;
        assert_eq!(body["tools"][0]["function"]["parameters"]["properties"]["id"], expected);
    }
}

#[test]
fn json_mode_mentions_json_to_a_fallback() {
    let format = json!({"type": "json_object"});
    let chat = greeting(Chat, json!({"response_format": format}));
    for request in [&chat, &greeting(Responses, json!({"text": {"format": format}}))] {
        for target in [Chat, Responses].map(plain) {
            assert!(as_fallback(request, &target).text.contains(r"hi\n\nAnswer in JSON."));
        }
    }
    assert_eq!(as_head(&chat, &plain(Chat)).body["messages"][0]["content"], "hi");
    let explicit = request(Chat, json!({"response_format": format, "messages": [{"role": "user", "content": "Json"}]}));
    assert_eq!(as_fallback(&explicit, &plain(Chat)).body["messages"][0]["content"], "Json");
}

#[test]
fn gemini_gets_a_forced_call_without_json_output() {
    let tools = json!([{"type": "function", "function": {"name": "f"}}]);
    let settings = json!({"tools": tools, "tool_choice": "required", "response_format": {"type": "json_object"}});
    let body = as_fallback(&greeting(Chat, settings), &named(Gemini, "google/gemini-3-flash")).body;
    assert_eq!(body["toolConfig"]["functionCallingConfig"]["mode"], "ANY");
    assert_eq!(body["generationConfig"], json!({}));
}

#[test]
fn gemini_gets_user_names_and_the_call_limit_as_text() {
    let (tools, user) =
        (json!([{"function": {"name": "f"}}]), json!({"role": "user", "name": "ana", "content": "Go."}));
    let request = request(Chat, json!({"messages": [user], "tools": tools, "parallel_tool_calls": false}));
    let body = as_fallback(&request, &plain(Gemini)).body;
    assert_eq!(body["contents"][0]["parts"], json!([{"text": "ana:"}, {"text": "Go."}]));
    assert_eq!(body["systemInstruction"]["parts"][0]["text"], "Make at most one function call in each response.");
}
