use protocol::ClientProtocol;
use serde_json::{Value, json};
use sim::{Answer, Handle};

use crate::{MODEL, conversation, post};

/// Sends a sound request with these fields replaced, and gives the reason why it was refused.
async fn refusal(sim: &Handle, api: ClientProtocol, fields: &Value) -> Option<String> {
    let mut body = conversation(api, &["Hello"], false);
    body.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    let status = post(sim, api, &body, false).send().await.unwrap().status();
    let refused = sim.calls().pop().unwrap().refused;
    assert_eq!(status.is_client_error(), refused.is_some());
    refused
}

#[tokio::test]
async fn what_real_providers_refuse_is_refused() {
    let sim = sim::start().await.unwrap();
    let user = json!({"role": "user", "content": "Hello"});
    let chat_call = |id: &str| {
        let call = json!({"id": id, "type": "function", "function": {"name": "f", "arguments": "{}"}});
        json!([user, {"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": id, "content": "1"}])
    };
    let assistant = |block: Value| json!({"messages": [user, {"role": "assistant", "content": [block]}, user]});
    let gemini_call = |signature: Value| {
        json!({"contents": [
            {"role": "user", "parts": [{"text": "Hello"}]},
            {"role": "model", "parts": [{"functionCall": {"name": "f", "args": {}}, "thoughtSignature": signature}]},
            {"role": "user", "parts": [{"functionResponse": {"name": "f", "response": {}}}]},
        ]})
    };
    let closed_schema = json!({"type": "object", "additionalProperties": false});
    let image = json!({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}});
    let mut failed_call = assistant(json!({"type": "tool_use", "id": "a", "name": "f", "input": {}}));
    failed_call["messages"][2]["content"] =
        json!([{"type": "tool_result", "tool_use_id": "a", "is_error": true, "content": [image]}]);
    for (api, fields, why) in [
        (ClientProtocol::Chat, json!({"messages": chat_call(&"x".repeat(41))}), "40 characters"),
        (ClientProtocol::Chat, json!({"model": "mistral-large", "messages": chat_call("call_1")}), "length of 9"),
        (ClientProtocol::Chat, json!({"model": "deepseek-chat", "messages": chat_call("call_1")}), "reasoning_content"),
        (ClientProtocol::Chat, json!({"model": "gpt-5"}), "max_completion_tokens"),
        (ClientProtocol::Chat, json!({"system": "Be brief."}), "Unknown parameter"),
        (ClientProtocol::Responses, json!({"previous_response_id": "resp_1"}), "not found"),
        (
            ClientProtocol::Responses,
            json!({"input": [{"type": "reasoning", "summary": [], "encrypted_content": "x"}]}),
            "verified",
        ),
        (ClientProtocol::Responses, json!({"input": [{"type": "function_call", "id": "toolu_1"}]}), "begins with 'fc'"),
        (
            ClientProtocol::Messages,
            assistant(json!({"type": "thinking", "thinking": "", "signature": "x"})),
            "signature",
        ),
        (
            ClientProtocol::Messages,
            assistant(json!({"type": "tool_use", "id": "f:4", "name": "f", "input": {}})),
            "pattern",
        ),
        (
            ClientProtocol::Messages,
            assistant(json!({"type": "tool_use", "id": "a", "name": "f", "input": {}})),
            "their results",
        ),
        (ClientProtocol::Messages, failed_call, "only text"),
        (ClientProtocol::Messages, conversation(ClientProtocol::Messages, &["Hello", "Well,"], false), "prefill"),
        (ClientProtocol::Messages, json!({"temperature": 1.5}), "between 0 and 1"),
        (ClientProtocol::Messages, json!({"model": "claude-opus-4-7", "top_k": 5}), "not supported"),
        (ClientProtocol::Gemini, gemini_call(Value::Null), "missing a thought_signature"),
        (ClientProtocol::Gemini, gemini_call(json!("AAAA")), "Corrupted"),
        (
            ClientProtocol::Gemini,
            json!({"tools": [{"functionDeclarations": [{"name": "f", "parameters": closed_schema}]}]}),
            "additional",
        ),
    ] {
        let refused = refusal(&sim, api, &fields).await.unwrap_or_default();
        assert!(refused.contains(why), "{api} {fields}: {refused}");
    }
    assert_eq!(refusal(&sim, ClientProtocol::Chat, &json!({"messages": chat_call("call_1")})).await, None);
    assert_eq!(
        refusal(&sim, ClientProtocol::Gemini, &gemini_call(json!("skip_thought_signature_validator"))).await,
        None
    );
}

#[tokio::test]
async fn signed_reasoning_is_taken_back_only_under_the_key_that_got_it() {
    let sim = sim::start().await.unwrap();
    sim.set(MODEL, Answer::text("Hi.").reasoning("A greeting."));
    let mut body = conversation(ClientProtocol::Messages, &["Hello", "", "Again"], false);
    let first: Value = crate::ask(&sim, ClientProtocol::Messages, false).await.json().await.unwrap();
    body["messages"][1]["content"] = first["content"].clone();
    assert_eq!(refusal(&sim, ClientProtocol::Messages, &body).await, None);

    let (client, request) = post(&sim, ClientProtocol::Messages, &body, false).build_split();
    let mut request = request.unwrap();
    request.headers_mut().insert("authorization", "Bearer another-key".parse().unwrap());
    assert_eq!(client.execute(request).await.unwrap().status(), 400);
}
