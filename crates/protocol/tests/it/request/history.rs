use super::translation::conversation;
use super::*;

fn chat(messages: Value) -> Request {
    request(ClientProtocol::Chat, json!({"messages": messages}))
}

fn round(id: &str) -> [Value; 2] {
    [
        json!({"role": "assistant", "content": null, "tool_calls": [chat_call(id)]}),
        json!({"role": "tool", "tool_call_id": id, "content": "ok"}),
    ]
}

#[test]
fn results_follow_their_calls_whatever_the_caller_did() {
    let request = chat(json!([
        {"role": "user", "content": "go"},
        {"role": "tool", "tool_call_id": "lost", "content": "orphan"},
        {"role": "assistant", "tool_calls": [chat_call("a"), chat_call("b"), chat_call("c")]},
        {"role": "user", "content": "hurry"},
        {"role": "tool", "tool_call_id": "b", "content": "B"},
        {"role": "tool", "tool_call_id": "a", "content": "A"},
    ]));
    let sent = as_fallback(&request, &plain(ClientProtocol::Messages));
    assert_eq!(roles(&sent.body["messages"]), "user assistant user");
    let blocks = sent.body["messages"][2]["content"].as_array().unwrap();
    let texts: Vec<_> = blocks.iter().map(|block| block.get("content").unwrap_or(&block["text"])).collect();
    assert_eq!(texts, ["A", "B", "No result was recorded for this call.", "hurry"]);
    assert!(sent.text.contains("orphan") && sent.noted("has no call") && sent.noted("had none"));
    assert_eq!(
        roles(&as_fallback(&request, &plain(ClientProtocol::Chat)).body["messages"]),
        "user assistant tool tool tool user"
    );
}

#[test]
fn a_call_without_a_result_gets_one_for_any_fallback() {
    for caller in ClientProtocol::ALL {
        let mut body = conversation(caller);
        let history = ["messages", "input", "contents"].into_iter().find(|key| body.get(key).is_some()).unwrap();
        body[history].as_array_mut().unwrap().pop();
        let request = request(caller, body);
        assert!(as_head(&request, &plain(caller)).outbound.notes.is_empty());
        for api in ClientProtocol::ALL {
            assert!(as_fallback(&request, &plain(api)).text.contains("No result was recorded"), "{caller} to {api}");
        }
    }
}

#[test]
fn a_failed_call_is_known_as_one_in_every_api() {
    let mut body = conversation(ClientProtocol::Messages);
    body["messages"][2]["content"][0]["is_error"] = true.into();
    let request = request(ClientProtocol::Messages, body);
    for (api, words) in [
        (ClientProtocol::Chat, r"failed.\n\none"),
        (ClientProtocol::Responses, r"failed.\n\none"),
        (ClientProtocol::Gemini, r#"{"error":"one"}"#),
    ] {
        assert!(as_fallback(&request, &plain(api)).text.contains(words), "{api}");
    }
}

#[test]
fn ids_fit_the_target_and_stay_paired() {
    let [call, result] = round("functions.run_shell_command:4");
    let request = chat(json!([{"role": "user", "content": "go"}, call, result]));
    for name in ["acme/one", "mistral/devstral-2"] {
        let messages = &as_fallback(&request, &named(ClientProtocol::Chat, name)).body["messages"];
        let id = messages[1]["tool_calls"][0]["id"].as_str().unwrap();
        assert!(id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric()));
        assert_eq!(messages[2]["tool_call_id"], id);
    }
    assert!(as_head(&request, &plain(ClientProtocol::Chat)).text.contains("command:4"));
    assert!(as_fallback(&request, &named(ClientProtocol::Chat, "moonshot/kimi-k2")).text.contains("command:4"));
}

#[test]
fn a_repeated_id_is_made_unique_for_anthropic() {
    let messages = [&[json!({"role": "user", "content": "go"})][..], &round("call_0"), &round("call_0")].concat();
    let translated = as_fallback(&chat(messages.into()), &plain(ClientProtocol::Messages));
    let second = translated.body["messages"][3]["content"][0]["id"].as_str().unwrap();
    assert!(second != "call_0" && translated.body["messages"][4]["content"][0]["tool_use_id"] == second);
    let repeated = scan_text(ClientProtocol::Messages, translated.text.replace(second, "call_0")).unwrap();
    assert_eq!(as_fallback(&repeated, &plain(ClientProtocol::Messages)).body, translated.body);
}

#[test]
fn gemini_results_without_ids_are_matched_by_name_and_order() {
    let call = |name| json!({"functionCall": {"name": name}});
    let result = |name, text| json!({"functionResponse": {"id": text, "name": name, "response": {"output": text}}});
    let contents = json!([
        {"parts": [{"text": "go"}]},
        {"role": "model", "parts": [{"text": "In "}]},
        {"role": "model", "parts": [{"text": "pieces"}, call("f"), call("g"), call("f")]},
        {"role": "user", "parts": [result("g", "G"), result("f", "F1"), result("f", "F2")]},
    ]);
    let messages =
        &as_fallback(&request(ClientProtocol::Gemini, json!({"contents": contents})), &plain(ClientProtocol::Chat))
            .body["messages"];
    assert_eq!(messages[1]["content"], "In pieces");
    for (position, text) in ["F1", "G", "F2"].into_iter().enumerate() {
        assert_eq!(messages[2 + position]["content"], text);
        assert_eq!(messages[2 + position]["tool_call_id"], messages[1]["tool_calls"][position]["id"]);
    }
    assert_ne!(messages[2]["tool_call_id"], messages[4]["tool_call_id"]);
}

#[test]
fn thousands_of_results_in_reverse_order_are_paired() {
    let ids: Vec<_> = (0..5000).map(|n| format!("c{n}")).collect();
    let mut messages =
        vec![json!({"role": "assistant", "tool_calls": ids.iter().map(|id| chat_call(id)).collect::<Vec<_>>()})];
    messages.extend(ids.iter().rev().map(|id| json!({"role": "tool", "tool_call_id": id, "content": id})));
    let body = as_fallback(&chat(messages.into()), &plain(ClientProtocol::Messages)).body;
    let results = body["messages"][2]["content"].as_array().unwrap();
    assert!(results.len() == 5000 && results.iter().all(|result| result["content"] == result["tool_use_id"]));
}

#[test]
fn empty_turns_go_and_the_user_speaks_first_and_last() {
    let request = chat(json!([
        {"role": "assistant", "content": "Welcome."},
        {"role": "user", "content": "a"},
        {"role": "assistant", "content": " \n"},
        {"role": "user", "content": [{"type": "text", "text": ""}, {"type": "text", "text": "b"}]},
        {"role": "assistant", "content": "Well,"},
    ]));
    assert_eq!(
        roles(&as_fallback(&request, &plain(ClientProtocol::Gemini)).body["contents"]),
        "user model user model user"
    );
    assert_eq!(
        roles(&as_fallback(&request, &plain(ClientProtocol::Responses)).body["input"]),
        "assistant user assistant"
    );
    assert_eq!(
        roles(&as_fallback(&request, &plain(ClientProtocol::Chat)).body["messages"]),
        "assistant user user assistant"
    );
}

#[test]
fn broken_arguments_do_not_break_the_request() {
    let call = json!({"id": "a", "function": {"name": "f", "arguments": "{\"cut\": "}});
    let sent = as_fallback(
        &chat(json!([{"role": "user", "content": "go"}, {"role": "assistant", "tool_calls": [call]}])),
        &plain(ClientProtocol::Gemini),
    );
    assert_eq!(sent.body["contents"][1]["parts"][0]["functionCall"]["args"], json!({"input": "{\"cut\": "}));
}

#[test]
fn chat_hosts_get_the_order_and_fields_that_they_demand() {
    let [mut call, result] = round("a");
    call["reasoning"] = "hmm".into();
    let request = chat(json!([
        {"role": "developer", "content": [{"type": "text", "text": "one", "cache_control": {"type": "ephemeral"}}]},
        {"role": "system", "content": "two"},
        {"role": "user", "content": "go"}, call, result,
        {"role": "user", "content": "more"},
        {"role": "assistant", "content": "<think>so</think>\n\nDone."},
        {"role": "user", "content": "thanks"},
    ]));
    let messages = |name| as_fallback(&request, &named(ClientProtocol::Chat, name)).body["messages"].take();
    assert_eq!(roles(&messages("mistral/mistral-large")), "system user assistant tool assistant user assistant user");
    let minimax = messages("minimax/MiniMax-M3");
    assert_eq!((&minimax[0]["content"], &minimax[2]["content"]), (&json!("one\n\ntwo"), &json!("")));
    assert_eq!(minimax[5]["content"], "<think>so</think>\n\nDone.");
    let deepseek = messages("deepseek/deepseek-reasoner");
    assert_eq!(deepseek[0]["role"], "system");
    assert_eq!(
        deepseek[3],
        json!({"role": "assistant", "content": null, "tool_calls": [chat_call("a")], "reasoning_content": "hmm"})
    );
    assert_eq!(deepseek[6], json!({"role": "assistant", "content": "Done.", "reasoning_content": " "}));
    let groq = messages("groq/llama-3.3-70b");
    assert!(groq[0]["content"] == "one" && groq[3].get("reasoning").is_none());
    assert_eq!(messages("openai/gpt-4o")[0]["content"], json!([{"type": "text", "text": "one"}]));
}

#[test]
fn the_next_turn_begins_with_the_same_bytes() {
    let turn = |rounds: usize| {
        let messages =
            [json!({"role": "user", "content": "go"})].into_iter().chain((0..rounds).flat_map(|_| round("x:0")));
        chat(messages.collect())
    };
    for api in ClientProtocol::ALL {
        let unmarked = |rounds| {
            as_fallback(&turn(rounds), &plain(api)).text.replace(r#","cache_control":{"type":"ephemeral"}"#, "")
        };
        let (earlier, later) = (unmarked(2), unmarked(3));
        assert!(later.starts_with(&earlier[..earlier.rfind(r#""ok""#).unwrap()]), "{api}");
    }
}

#[test]
fn neighbouring_system_texts_stay_one_message() {
    let system = |content| json!({"role": "system", "content": content});
    let parts = json!([{"type": "text", "text": "one"}, {"type": "text", "text": "two"}]);
    let messages = json!([{"role": "user", "content": "hi"}, system(parts), system(json!("three"))]);
    let request = request(ClientProtocol::Chat, json!({"messages": messages}));
    assert_eq!(roles(&as_fallback(&request, &plain(ClientProtocol::Responses)).body["input"]), "user system");
    let sent = as_fallback(&request, &plain(ClientProtocol::Gemini)).body;
    assert_eq!(sent["contents"][0]["parts"][1]["text"], "<system>\none\n\ntwo\n\nthree\n</system>");
}

#[test]
fn empty_calls_and_nameless_tools_are_left_out() {
    let reply = json!({"role": "assistant", "content": "Hello.", "tool_calls": [{}, {"id": "", "function": {}}]});
    let user = json!({"role": "user", "content": "hi"});
    let request = request(ClientProtocol::Chat, json!({"messages": [user, reply, user], "tools": [{}]}));
    let sent = as_fallback(&request, &plain(ClientProtocol::Messages));
    assert!(!sent.text.contains("tool"), "{}", sent.text);
    assert!(sent.noted("empty tool call") && sent.noted("without a name"));
}

#[test]
fn the_line_breaks_that_a_fallback_put_before_its_call_do_not_reach_claude() {
    let text = |text| json!({"type": "text", "text": text});
    let call = json!({"type": "tool_use", "id": "a", "name": "f", "input": {}});
    let kept = |content: Value| {
        let messages = json!([
            {"role": "user", "content": "hi"},
            {"role": "assistant", "content": content},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a"}]},
        ]);
        let request = request(ClientProtocol::Messages, json!({"messages": messages}));
        as_head_after_rejection(&request, &named(ClientProtocol::Messages, "anthropic/claude-opus-4-6")).body["messages"][1]["content"]
            .take()
    };
    assert_eq!(kept(json!([text("\n\n"), call])), json!([call]));
    let between_citations = json!([text("One."), text(" "), text("Two."), call]);
    assert_eq!(kept(between_citations.clone()), between_citations);
}
