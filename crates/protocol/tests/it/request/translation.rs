use super::*;

/// One conversation as each API's writer puts it, which is also a request that its reader must take.
pub fn conversation(api: ClientProtocol) -> Value {
    let schema = json!({"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"], "additionalProperties": false});
    let (question, first, second) = ("What is \"this\"?\n", json!({"path": "a\\b"}), json!({"path": "é"}));
    let (image, pdf) = ("data:image/png;base64,iVBORw==", "data:application/pdf;base64,JVBERg==");
    let mark = json!({"type": "ephemeral"});
    match api {
        ClientProtocol::Chat => json!({
            "model": "one",
            "messages": [
                {"role": "system", "content": "Be brief."},
                {"role": "user", "content": [
                    {"type": "text", "text": question},
                    {"type": "image_url", "image_url": {"url": image}},
                    {"type": "file", "file": {"filename": "document.pdf", "file_data": pdf}},
                ]},
                {"role": "assistant", "content": "Looking.", "tool_calls": [
                    {"type": "function", "id": "c1", "function": {"name": "read", "arguments": first.to_string()}},
                    {"type": "function", "id": "c2", "function": {"name": "read", "arguments": second.to_string()}},
                ]},
                {"role": "tool", "tool_call_id": "c1", "content": "one"},
                {"role": "tool", "tool_call_id": "c2", "content": "two"},
            ],
            "tools": [{"type": "function", "function": {"name": "read", "description": "Reads.", "parameters": schema}}],
            "tool_choice": {"type": "function", "function": {"name": "read"}},
            "response_format": {"type": "json_schema", "json_schema": {"name": "response", "strict": true, "schema": schema}},
            "max_tokens": 500, "temperature": 0.5,
        }),
        ClientProtocol::Responses => json!({
            "model": "one", "instructions": "Be brief.",
            "input": [
                {"type": "message", "role": "user", "content": [
                    {"type": "input_text", "text": question},
                    {"type": "input_image", "detail": "auto", "image_url": image},
                    {"type": "input_file", "filename": "document.pdf", "file_data": pdf},
                ]},
                {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Looking."}]},
                {"type": "function_call", "call_id": "c1", "name": "read", "arguments": first.to_string()},
                {"type": "function_call", "call_id": "c2", "name": "read", "arguments": second.to_string()},
                {"type": "function_call_output", "call_id": "c1", "output": "one"},
                {"type": "function_call_output", "call_id": "c2", "output": "two"},
            ],
            "tools": [{"type": "function", "name": "read", "description": "Reads.", "parameters": schema, "strict": false}],
            "tool_choice": {"type": "function", "name": "read"},
            "text": {"format": {"type": "json_schema", "name": "response", "strict": true, "schema": schema}},
            "max_output_tokens": 500, "temperature": 0.5, "include": ["reasoning.encrypted_content"], "store": false,
        }),
        ClientProtocol::Messages => json!({
            "model": "one", "system": [{"type": "text", "text": "Be brief.", "cache_control": mark}],
            "messages": [
                {"role": "user", "content": [
                    {"type": "text", "text": question},
                    {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "iVBORw=="}},
                    {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": "JVBERg=="}, "cache_control": mark},
                ]},
                {"role": "assistant", "content": [
                    {"type": "text", "text": "Looking."},
                    {"type": "tool_use", "id": "c1", "name": "read", "input": first},
                    {"type": "tool_use", "id": "c2", "name": "read", "input": second},
                ]},
                {"role": "user", "content": [
                    {"type": "tool_result", "tool_use_id": "c1", "content": "one"},
                    {"type": "tool_result", "tool_use_id": "c2", "content": "two", "cache_control": mark},
                ]},
            ],
            "tools": [{"name": "read", "description": "Reads.", "input_schema": schema, "cache_control": mark}],
            "tool_choice": {"type": "tool", "name": "read"},
            "output_config": {"format": {"type": "json_schema", "schema": schema}},
            "max_tokens": 500, "temperature": 0.5,
        }),
        ClientProtocol::Gemini => json!({
            "systemInstruction": {"parts": [{"text": "Be brief."}]},
            "contents": [
                {"role": "user", "parts": [
                    {"text": question},
                    {"inlineData": {"mimeType": "image/png", "data": "iVBORw=="}},
                    {"inlineData": {"mimeType": "application/pdf", "data": "JVBERg=="}},
                ]},
                {"role": "model", "parts": [
                    {"text": "Looking."},
                    {"functionCall": {"id": "c1", "name": "read", "args": first}, "thoughtSignature": "skip_thought_signature_validator"},
                    {"functionCall": {"id": "c2", "name": "read", "args": second}},
                ]},
                {"role": "user", "parts": [
                    {"functionResponse": {"id": "c1", "name": "read", "response": {"output": "one"}}},
                    {"functionResponse": {"id": "c2", "name": "read", "response": {"output": "two"}}},
                ]},
            ],
            "tools": [{"functionDeclarations": [{"name": "read", "description": "Reads.", "parametersJsonSchema": schema}]}],
            "toolConfig": {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": ["read"]}},
            "generationConfig": {"maxOutputTokens": 500, "temperature": 0.5, "responseMimeType": "application/json", "responseJsonSchema": schema},
        }),
    }
}

#[test]
fn one_conversation_crosses_all_sixteen_pairs() {
    // Gemini rejects a forced call together with an output format, so each is tested without the other.
    let choice_keys = ["tool_choice", "toolConfig"].as_slice();
    let format_keys = ["response_format", "text", "output_config", "responseMimeType", "responseJsonSchema"].as_slice();
    for omitted_keys in [choice_keys, format_keys] {
        let build_body = |api| {
            let mut body = conversation(api);
            for pointer in ["", "/generationConfig"] {
                if let Some(Value::Object(members)) = body.pointer_mut(pointer) {
                    members.retain(|key, _| !omitted_keys.contains(&key.as_str()));
                }
            }
            body
        };
        for caller in ClientProtocol::ALL {
            for provider in ClientProtocol::ALL {
                let sent = as_fallback(&request(caller, build_body(caller)), &plain(provider));
                assert_eq!(sent.body, build_body(provider), "{caller} to {provider}");
            }
        }
    }
}

#[test]
fn escapes_are_copied_as_they_came() {
    let request =
        scan_text(ClientProtocol::Chat, r#"{"model":"main","messages":[{"role":"user","content":"\u00E9\/"}]}"#)
            .unwrap();
    for api in ClientProtocol::ALL {
        assert!(as_fallback(&request, &plain(api)).text.contains(r#""\u00E9\/""#));
    }
}

#[test]
fn a_stream_asks_for_usage_and_unknown_fields_are_noted() {
    let request =
        greeting(ClientProtocol::Messages, json!({"stream": true, "top_k": 5, "brand_new": {"a": 1}, "unset": null}));
    let sent = as_fallback(&request, &plain(ClientProtocol::Chat));
    assert_eq!(sent.body["stream_options"], json!({"include_usage": true}));
    assert_eq!(sent.outbound.notes, ["left out `brand_new`", "left out `top_k`"]);
}

#[test]
fn awkward_tool_names_are_made_plain_and_mapped_back() {
    let names = ["files.read".to_owned(), "files_read".to_owned(), "x".repeat(100), "x".repeat(101)];
    let declarations: Vec<_> = names.iter().map(|name| json!({"name": name})).collect();
    let sent = as_fallback(
        &greeting(ClientProtocol::Gemini, json!({"tools": [{"functionDeclarations": declarations}]})),
        &plain(ClientProtocol::Responses),
    );
    for (position, own) in names.iter().enumerate() {
        let name = sent.body["tools"][position]["name"].as_str().unwrap();
        assert!(name.len() <= 64 && !name.contains('.'));
        assert_eq!(sent.outbound.reply.tools.get(name).map_or(name, |tool| &tool.name), own);
    }
}

#[test]
fn googles_base64_and_text_files_are_made_portable() {
    let parts = json!([{"inline_data": {"mime_type": "image/png", "data": "-_-_-w"}}, {"inlineData": {"mimeType": "text/csv", "data": "YSwiYiI="}}]);
    let body = as_fallback(
        &request(ClientProtocol::Gemini, json!({"contents": {"parts": parts}})),
        &plain(ClientProtocol::Messages),
    )
    .body;
    assert_eq!(body["messages"][0]["content"][0]["source"]["data"], "+/+/+w==");
    assert_eq!(body["messages"][0]["content"][1]["text"], "a,\"b\"");
}
