//! The shapes that coding clients send.

use protocol::{CallerTool, ToolKind};

use super::*;

fn codex() -> Request {
    let patch = json!({"type": "custom", "name": "patch", "description": "Edits.", "format": {"type": "grammar", "definition": "start: hunk+"}});
    let goals =
        json!({"type": "namespace", "name": "goals", "tools": [{"type": "function", "name": "get", "strict": false}]});
    let text = |role, text| json!({"type": "message", "id": "msg_1", "role": role, "content": [{"type": "input_text", "text": text}]});
    let body = json!({
        "input": [
            {"type": "additional_tools", "role": "developer", "tools": [{"type": "namespace", "name": "functions", "tools": [patch]}]},
            text("developer", "Rules."), text("developer", "Skills."), text("user", "Fix it."),
            {"type": "web_search_call", "id": "ws_1", "status": "completed"},
            {"type": "function_call", "call_id": "a", "namespace": "goals", "name": "get", "arguments": ""},
            {"type": "custom_tool_call", "call_id": "b", "namespace": "functions", "name": "patch", "input": "+ \"x\"\n"},
            {"type": "function_call_output", "call_id": "a", "output": "none"},
            {"type": "custom_tool_call_output", "call_id": "b", "output": [{"type": "input_text", "text": "done"}]},
        ],
        "tools": [goals, {"type": "web_search", "external_web_access": false}],
        "tool_choice": "auto", "parallel_tool_calls": true, "reasoning": {"summary": "auto"}, "store": false,
        "include": ["reasoning.encrypted_content"], "prompt_cache_key": "thread", "client_metadata": {"a": "b"},
    });
    request(ClientProtocol::Responses, body)
}

#[test]
fn codexs_tools_become_functions_and_are_mapped_back() {
    let sent = as_fallback(&codex(), &plain(ClientProtocol::Chat));
    assert_eq!(sent.body["messages"][0], json!({"role": "system", "content": "Rules.\n\nSkills."}));
    let calls = &sent.body["messages"][2]["tool_calls"];
    assert_eq!(calls[0]["function"], json!({"name": "goals__get", "arguments": "{}"}));
    assert_eq!(calls[1]["function"], json!({"name": "patch", "arguments": json!({"input": "+ \"x\"\n"}).to_string()}));
    let patch = &sent.body["tools"][1]["function"];
    assert!(
        patch["description"].as_str().unwrap().ends_with("start: hunk+")
            && patch["parameters"]["required"][0] == "input"
    );
    let tool =
        |namespace: &str, name: &str, kind| CallerTool { name: name.into(), namespace: Some(namespace.into()), kind };
    assert_eq!(sent.outbound.reply.tools["goals__get"], tool("goals", "get", ToolKind::Function));
    assert_eq!(sent.outbound.reply.tools["patch"], tool("functions", "patch", ToolKind::FreeForm));
    assert!(sent.noted("`web_search`") && sent.noted("`client_metadata`") && sent.noted("grammar"));
}

#[test]
fn a_responses_server_gets_plain_functions_only_if_it_needs_them() {
    assert_eq!(
        as_head(&codex(), &named(ClientProtocol::Responses, "openai/gpt-5.4")).body["tools"][0]["type"],
        "namespace"
    );
    let sent = as_head(&codex(), &named(ClientProtocol::Responses, "ollama/small"));
    assert!(sent.body["tools"].as_array().unwrap().iter().all(|tool| tool["type"] == "function"));
    assert_eq!(sent.outbound.reply.tools.len(), 2);
}

fn claude_code() -> Request {
    let screenshot =
        json!({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "iVBORw=="}});
    let body = json!({
        "system": [{"type": "text", "text": "x-anthropic-billing-header: cc_version=2; cch=1f;"}, {"type": "text", "text": "Rules."}],
        "messages": [
            {"role": "user", "content": "Look."},
            {"role": "system", "content": "Plan mode is on."},
            {"role": "assistant", "content": [{"type": "tool_use", "id": "toolu_1", "name": "Read", "input": {}}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "toolu_1", "content": [screenshot]}, {"type": "text", "text": "Reminder."}]},
        ],
        "tools": [{"name": "Read", "input_schema": {"type": "object", "properties": {}}, "defer_loading": true}],
        "max_tokens": 32_000, "thinking": {"type": "adaptive"}, "output_config": {"effort": "high"},
        "context_management": {"edits": [{"type": "clear_thinking_20251015"}]}, "metadata": {"user_id": "u"},
    });
    request(ClientProtocol::Messages, body)
}

#[test]
fn claude_codes_beta_fields_stay_with_anthropic() {
    let sent = as_fallback(&claude_code(), &plain(ClientProtocol::Chat));
    assert_eq!(roles(&sent.body["messages"]), "system user system assistant tool user");
    assert_eq!(
        (&sent.body["messages"][0]["content"], &sent.body["reasoning_effort"]),
        (&json!("Rules."), &json!("high"))
    );
    assert_eq!(sent.body["messages"][5]["content"][0]["type"], "image_url");
    assert!(sent.noted("`context_management`") && sent.noted("attribution"));

    let contents = &as_fallback(&claude_code(), &plain(ClientProtocol::Gemini)).body["contents"];
    assert_eq!(contents[0]["parts"][1]["text"], "<system>\nPlan mode is on.\n</system>");
    assert_eq!(contents[3]["parts"][0]["inlineData"]["data"], "iVBORw==");

    assert!(
        as_fallback(&claude_code(), &named(ClientProtocol::Messages, "anthropic/claude-opus-5"))
            .outbound
            .notes
            .is_empty()
    );
    let minimax = as_head_after_rejection(&claude_code(), &named(ClientProtocol::Messages, "minimax/MiniMax-M3")).body;
    assert_eq!(roles(&minimax["messages"]), "user user assistant user");
}

#[test]
fn system_entries_keep_their_meaning() {
    let added = json!({"type": "tool_addition", "tool": {"type": "tool_definition", "definition": {"name": "late", "input_examples": [{"a": 1}]}}});
    let passing = |text| json!({"role": "system", "content": text, "clear_at": "next_user_message"});
    let messages = json!([
        {"role": "user", "content": "One."}, passing("Stale."),
        {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "late", "input": {}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "status": "failed"}]},
        {"role": "system", "content": [added]}, passing("Fresh."),
        {"role": "system", "output_config": {"effort": "low"}},
    ]);
    let request = request(ClientProtocol::Messages, json!({"messages": messages}));
    let sent = as_fallback(&request, &plain(ClientProtocol::Chat));
    assert_eq!(roles(&sent.body["messages"]), "user assistant tool system");
    assert!(sent.text.contains("Fresh.") && sent.text.contains("The call failed.") && sent.noted("`output_config`"));
    assert_eq!(sent.body["tools"][0]["function"]["description"], "\n\nExample inputs: [{\"a\":1}]");

    let older = as_fallback(&request, &named(ClientProtocol::Messages, "anthropic/claude-haiku-4-5"));
    assert!(!older.text.contains("clear_at") && !older.text.contains("output_config"));
}

#[test]
fn a_withdrawn_tool_is_not_offered() {
    let change = |kind, name| json!({"type": kind, "tool": {"type": "tool_reference", "name": name}});
    let changes = [change("tool_removal", "a"), change("tool_removal", "b"), change("tool_addition", "a")];
    let messages = json!([{"role": "user", "content": "hi"}, {"role": "system", "content": changes}]);
    let request =
        request(ClientProtocol::Messages, json!({"messages": messages, "tools": [{"name": "a"}, {"name": "b"}]}));
    let tools = as_fallback(&request, &plain(ClientProtocol::Responses)).body["tools"].take();
    assert_eq!(tools.as_array().unwrap().iter().map(|tool| &tool["name"]).collect::<Vec<_>>(), ["a"]);
}

#[test]
fn a_compaction_stands_for_the_turns_before_it() {
    let after = |compaction: Value| {
        let messages = json!([
            {"role": "user", "content": "Old."},
            {"role": "assistant", "content": [compaction, {"type": "text", "text": "Said."}]},
            {"role": "user", "content": "New."},
        ]);
        try_as_fallback(
            &request(ClientProtocol::Messages, json!({"system": "Rules.", "messages": messages})),
            &plain(ClientProtocol::Chat),
        )
    };
    let words = |sent: &Sent| -> Vec<_> {
        sent.body["messages"].as_array().unwrap().iter().map(|message| message["content"].clone()).collect()
    };
    let added = json!({"type": "tool_addition", "tool": {"type": "tool_definition", "definition": {"name": "late"}}});
    let sent = after(json!({"type": "compaction", "content": "Summary.", "tool_changes": [added]})).unwrap();
    assert_eq!(words(&sent), ["Rules.", "Summary.\n\nSaid.", "New."]);
    assert_eq!(sent.body["tools"][0]["function"]["name"], "late");

    let failed = after(json!({"type": "compaction", "content": null})).unwrap();
    assert_eq!(words(&failed), ["Rules.", "Old.", "Said.", "New."]);
    assert!(after(json!({"type": "compaction", "encrypted_content": "x"})).is_err());
}

#[test]
fn reasoning_settings_that_only_responses_has_are_noted() {
    let request =
        greeting(ClientProtocol::Responses, json!({"reasoning": {"effort": "low", "summary": "auto", "mode": "pro"}}));
    assert_eq!(as_fallback(&request, &plain(ClientProtocol::Chat)).outbound.notes, ["left out `mode`"]);
}

#[test]
fn half_a_surrogate_pair_reaches_only_the_head() {
    for padding in 0..70 {
        let content = format!(r"{}\ud83d\ude00 \\ud83d \uDE00 cut \ud83d", "x".repeat(padding));
        let text = format!(r#"{{"model":"main","messages":[{{"role":"user","content":"{content}"}}]}}"#);
        let request = scan_text(ClientProtocol::Chat, text).unwrap();
        for target in ClientProtocol::ALL.map(plain) {
            let sent = as_fallback(&request, &target);
            assert!(sent.text.contains(r"\ud83d\ude00 \\ud83d \ufffd cut \ufffd") && sent.noted("surrogate"));
        }
        let head = plain(ClientProtocol::Chat);
        let unchanged = request.prepare(&head, Plan::new(head.issuer())).unwrap().body.concat();
        assert!(String::from_utf8(unchanged).unwrap().contains(&content));
    }
}

#[test]
fn the_deprecated_functions_are_tools_that_are_called_one_at_a_time() {
    let messages = json!([
        {"role": "user", "content": "go"},
        {"role": "assistant", "content": null, "function_call": {"name": "f", "arguments": "{}"}},
        {"role": "function", "name": "f", "content": "done"},
    ]);
    let body = json!({"messages": messages, "functions": [{"name": "f"}], "function_call": {"name": "f"}});
    let body = as_fallback(&request(ClientProtocol::Chat, body), &plain(ClientProtocol::Messages)).body;
    assert_eq!(body["tool_choice"], json!({"type": "tool", "name": "f", "disable_parallel_tool_use": true}));
    assert_eq!(body["messages"][2]["content"][0]["tool_use_id"], body["messages"][1]["content"][0]["id"]);
}

#[test]
fn sound_in_responses_and_mistrals_reasoning_parts_are_read() {
    let sound =
        json!([{"role": "user", "content": [{"type": "input_audio", "audio_url": "data:audio/ogg;base64,AAAA"}]}]);
    let body =
        as_fallback(&request(ClientProtocol::Responses, json!({"input": sound})), &plain(ClientProtocol::Gemini)).body;
    assert_eq!(body["contents"][0]["parts"][0]["inlineData"], json!({"mimeType": "audio/ogg", "data": "AAAA"}));

    let parts =
        json!([{"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}, {"type": "text", "text": "Yes."}]);
    let chat = request(ClientProtocol::Chat, json!({"messages": [{"role": "assistant", "content": parts}]}));
    assert_eq!(
        as_fallback(&chat, &plain(ClientProtocol::Gemini)).body["contents"][1]["parts"],
        json!([{"text": "Yes."}])
    );
    assert_eq!(as_fallback(&chat, &plain(ClientProtocol::Chat)).body["messages"][0]["content"], "Yes.");
}

#[test]
fn a_message_between_codexs_agents_travels_unless_it_is_encrypted() {
    let send = |task| {
        let content =
            json!([{"type": "input_text", "text": "Task:"}, {"type": "encrypted_content", "encrypted_content": task}]);
        let input = json!([{"type": "agent_message", "author": "/root", "recipient": "/root/a", "content": content}]);
        try_as_fallback(&request(ClientProtocol::Responses, json!({"input": input})), &plain(ClientProtocol::Chat))
    };
    assert_eq!(send("Count.").unwrap().body["messages"], json!([{"role": "user", "content": "Task:\n\nCount."}]));
    assert!(send("gAAAAABpZ").is_err());
}

#[test]
fn the_head_stops_thinking_in_a_round_that_a_fallback_began_without_a_signature() {
    let messages = json!([
        {"role": "user", "content": "go"},
        {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "f", "input": {}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a"}]},
    ]);
    let body =
        json!({"messages": messages, "max_tokens": 4000, "thinking": {"type": "enabled", "budget_tokens": 2000}});
    let sent = as_head_after_rejection(
        &request(ClientProtocol::Messages, body),
        &named(ClientProtocol::Messages, "anthropic/claude-sonnet-4-5"),
    );
    assert!(sent.body.get("thinking").is_none());
}
