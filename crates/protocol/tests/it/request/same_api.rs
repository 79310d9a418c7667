use protocol::ProviderCall;

use super::translation::conversation;
use super::*;

#[test]
fn only_the_models_name_changes() {
    let text = "\n{ \"new\" : [1.50, 1e2],\t\"model\":  \"main\" ,\"messages\": [ {\"role\":\"user\", \"content\":\"\\u00e9 \\/\", \"model\": \"main\"} ] }\r\n";
    for api in [ClientProtocol::Chat, ClientProtocol::Messages] {
        let request = scan_text(api, text).unwrap();
        for sent in [as_head(&request, &plain(api)), as_fallback(&request, &plain(api))] {
            assert_eq!(sent.text, text.replacen("main", "one", 1));
            assert!(sent.outbound.notes.is_empty());
        }
    }
}

#[test]
fn a_sound_tool_conversation_reaches_the_head_unchanged() {
    for api in ClientProtocol::ALL {
        let request = request(api, conversation(api));
        let original = String::from_utf8(request.body().raw().to_vec()).unwrap();
        let sent = as_head(&request, &plain(api));
        assert_eq!(sent.text, original.replace(r#""main""#, r#""one""#));
        assert_eq!(sent.outbound.reply.tag, None);
    }
}

#[test]
fn large_parts_are_shared_and_not_copied() {
    let image =
        json!({"type": "image_url", "image_url": {"url": format!("data:image/png;base64,{}", "iVBO".repeat(50_000))}});
    let request = request(ClientProtocol::Chat, json!({"messages": [{"role": "user", "content": [image]}]}));
    let source = request.body().raw().as_ptr_range();
    for api in ClientProtocol::ALL {
        let pieces = as_fallback(&request, &plain(api)).outbound.body;
        let copied: usize = pieces.iter().filter(|piece| !source.contains(&piece.as_ptr())).map(Bytes::len).sum();
        assert!(copied < 400, "{api} copied {copied} bytes");
    }
}

#[test]
fn headers_stay_with_their_api_and_credentials_with_their_caller() {
    let mut envelope = envelope(ClientProtocol::Messages);
    for (name, value) in [
        ("anthropic-version", "2026-10-21"),
        ("anthropic-beta", "a"),
        ("anthropic-beta", "b"),
        ("x-api-key", "secret"),
        ("authorization", "Bearer secret"),
        ("cookie", "secret"),
        ("openai-organization", "secret"),
    ] {
        envelope.headers.append(name, value.parse().unwrap());
    }
    let request =
        Request::scan(envelope, r#"{"model":"main","messages":[{"role":"user","content":"hi"}]}"#.into()).unwrap();
    let headers = |request: &Request, api| {
        let headers = as_fallback(request, &plain(api)).outbound.headers;
        headers.iter().skip(1).map(|(name, value)| format!("{name}={}", value.to_str().unwrap())).collect::<Vec<_>>()
    };
    assert_eq!(
        headers(&request, ClientProtocol::Messages),
        ["anthropic-version=2026-10-21", "anthropic-beta=a", "anthropic-beta=b"]
    );
    assert_eq!(headers(&request, ClientProtocol::Chat), [""; 0]);
    assert_eq!(
        headers(&greeting(ClientProtocol::Chat, json!({})), ClientProtocol::Messages),
        ["anthropic-version=2023-06-01"]
    );
}

#[test]
fn a_continuation_is_the_text_so_far_and_a_plain_user_turn() {
    let so_far = "A long \"answer\" that goes on for a good while,\nand is then cut in mid-wo";
    for caller in ClientProtocol::ALL {
        let request = greeting(caller, json!({}));
        for target in ClientProtocol::ALL.map(plain) {
            let plan = Plan { continuation: Some(so_far), ..Plan::new(target.issuer()) };
            let body = send(&request, &target, plan).unwrap().body;
            let history = ["messages", "input", "contents"].iter().find_map(|key| body.get(key)).unwrap();
            assert_eq!(roles(history).replace("model", "assistant"), "user assistant user");
            assert!(history[1].to_string().contains(&json!(so_far).to_string()));
            assert!(history[2].to_string().contains(r#"were:\n\nand is then cut in mid-wo""#));
            assert!(["system", "instructions", "systemInstruction"].iter().all(|key| body.get(key).is_none()));
        }
    }
}

#[test]
fn tokens_are_counted_only_in_the_callers_own_api() {
    let body = json!({"generateContentRequest": {"model": "models/main", "contents": [{"parts": [{"text": "hi"}]}]}});
    let request =
        Request::scan(Envelope { count_tokens: true, ..envelope(ClientProtocol::Gemini) }, body.to_string().into())
            .unwrap();
    let sent = as_fallback(&request, &plain(ClientProtocol::Gemini));
    assert_eq!(sent.outbound.operation, ProviderCall::CountTokens);
    assert_eq!(sent.body["generateContentRequest"]["model"], "models/one");
    assert!(try_as_fallback(&request, &plain(ClientProtocol::Messages)).is_err());
}

#[test]
fn members_are_removed_from_any_place() {
    let target = configured(
        ClientProtocol::Chat,
        "acme/main",
        ModelFacts::default(),
        json!({"unsupportedFields": ["a", "b", "c\"\\", "d"]}),
    );
    let text = r#"{ "a": [1], "b": ",", "model": "main", "c\"\\" : {}, "messages": [] , "d": 4 }"#;
    let sent = as_head(&scan_text(ClientProtocol::Chat, text).unwrap(), &target);
    assert_eq!(sent.text, r#"{ "model": "main", "messages": []  }"#);
    assert_eq!(sent.outbound.notes.len(), 4);
}
