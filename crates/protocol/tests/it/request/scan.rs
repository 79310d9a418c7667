use super::translation::conversation;
use super::*;

#[test]
fn a_bad_body_is_refused_with_the_cause() {
    for (api, text, words) in [
        (ClientProtocol::Chat, r#"{"model": "main", "messages": [}"#, "expected a value at line 1, column 32"),
        (ClientProtocol::Chat, "[]", "must be a JSON object"),
        (ClientProtocol::Chat, r#"{"messages": []}"#, "`model` must be a string"),
        (ClientProtocol::Messages, r#"{"model": 7, "messages": []}"#, "`model` must be a string"),
        (ClientProtocol::Messages, r#"{"model": "main", "messages": "hi"}"#, "`messages` must be an array"),
        (
            ClientProtocol::Chat,
            r#"{"model": "main", "messages": [], "stream": "yes"}"#,
            "`stream` must be true or false",
        ),
        (ClientProtocol::Chat, r#"{"model": "main", "messages": [], "m\u006fdel": "dear"}"#, "duplicate key `model`"),
        (ClientProtocol::Chat, r#"{"model": "main", "messages": [], "MODEL": "dear"}"#, "duplicate key `model`"),
        (
            ClientProtocol::Responses,
            r#"{"model": "main", "input": "hi", "background": true}"#,
            "Leave `background` out",
        ),
        (ClientProtocol::Gemini, "{}", "`contents` must be an array"),
    ] {
        let error = scan_text(api, text).unwrap_err();
        assert!(error.message.contains(words), "{text}: {}", error.message);
    }
}

#[test]
fn a_byte_order_mark_and_escaped_names_are_read() {
    let request =
        scan_text(ClientProtocol::Chat, "\u{feff}{\"m\\u006fdel\": \"a\\/b\", \"messages\": [], \"stream\": true}")
            .unwrap();
    assert_eq!((request.model(), request.is_streamed()), ("a/b", true));
    assert_eq!(as_head(&request, &plain(ClientProtocol::Chat)).body["model"], "one");
}

#[test]
fn each_api_gives_the_same_answers() {
    for api in ClientProtocol::ALL {
        let (busy, quiet) = (request(api, conversation(api)), greeting(api, json!({})));
        assert!(busy.has_tools() && busy.ends_with_tool_result() && busy.wants_structured_output(), "{api}");
        assert!(!quiet.has_tools() && !quiet.ends_with_tool_result() && !quiet.wants_structured_output(), "{api}");
        assert_eq!((busy.output_cap(), quiet.output_cap()), (Some(500), None), "{api}");
    }
}

#[test]
fn geminis_response_format_can_ask_for_structured_output() {
    for (format, is_structured) in [
        (json!({"text": {"mimeType": "application/json"}}), true),
        (json!([{"image": {}}, {"text": {"mime_type": "APPLICATION_JSON"}}]), true),
        (json!({"text": {"mimeType": "TEXT_PLAIN"}}), false),
        (json!([{"text": {}}, {"image": {"mimeType": "IMAGE_JPEG"}}]), false),
    ] {
        let request = greeting(ClientProtocol::Gemini, json!({"generationConfig": {"responseFormat": format}}));
        assert_eq!(request.wants_structured_output(), is_structured, "{format}");
    }
}

#[test]
fn the_estimate_leaves_out_what_a_compaction_stands_for() {
    let tokens = |summary: Value| {
        let image = json!({"type": "image", "source": {"type": "base64", "data": "/9j/4AAQ".repeat(50_000)}});
        let messages = json!([
            {"role": "user", "content": [image, {"type": "text", "text": "word".repeat(50_000)}]},
            {"role": "assistant", "content": [{"type": "compaction", "content": summary}]},
            {"role": "user", "content": "word".repeat(1000)},
        ]);
        request(ClientProtocol::Messages, json!({"messages": messages})).estimated_tokens()
    };
    assert!((1000..1100).contains(&tokens("Summary.".into())));
    assert!(tokens(Value::Null) > 52_000);
}

#[test]
fn the_estimate_counts_text_and_not_its_encoding() {
    let tokens = |content: String| {
        let text = format!(r#"{{"model":"main","messages":[{{"role":"user","content":"{content}"}}]}}"#);
        scan_text(ClientProtocol::Chat, text).unwrap().estimated_tokens()
    };
    assert!((10_000..10_100).contains(&tokens("word".repeat(10_000))));
    assert_eq!(tokens(r"\u0436".repeat(9000)), tokens("ж".repeat(9000)));
    assert!(tokens(format!("data:image/png;base64,{}", "iVBO".repeat(250_000))) < 2000);
    assert!(tokens("/9j/4AAQ".repeat(100_000)) < 2000);
}

#[test]
fn a_session_is_its_header_or_else_its_opening() {
    let key = |header: Option<&str>, messages: Value, token: &[u8]| {
        let mut envelope = envelope(ClientProtocol::Messages);
        envelope
            .headers
            .extend(header.map(|id| (http::HeaderName::from_static("x-pinchhit-session"), id.parse().unwrap())));
        let body = json!({"model": "main", "system": "Be brief.", "messages": messages});
        Request::scan(envelope, body.to_string().into()).unwrap().session_key(token)
    };
    let marked =
        json!([{"role": "user", "content": [{"type": "text", "text": "hi", "cache_control": {"type": "ephemeral"}}]}]);
    let later = json!([{"role": "user", "content": "hi"}, {"role": "assistant", "content": "Yes?"}, {"role": "user", "content": "Well"}]);
    let other = json!([{"role": "user", "content": "hello"}]);
    assert_eq!(key(None, marked.clone(), b"t"), key(None, later.clone(), b"t"));
    assert_ne!(key(None, marked.clone(), b"t"), key(None, other.clone(), b"t"));
    assert_ne!(key(None, marked.clone(), b"t"), key(None, marked, b"u"));
    assert_eq!(key(Some("s"), later.clone(), b"t"), key(Some("s"), other, b"t"));
    assert_ne!(key(Some("s"), later.clone(), b"t"), key(Some("z"), later, b"t"));
}

#[test]
fn a_model_name_cannot_leave_its_path() {
    let path = named(ClientProtocol::Gemini, "google/../files?x=#").path(protocol::ProviderCall::Stream);
    assert_eq!(path, "/models/..%2Ffiles%3Fx%3D%23:streamGenerateContent?alt=sse");
}

#[test]
fn a_small_streamed_request_releases_its_read_buffer() {
    let body = r#"{"model":"main","stream":true,"messages":[]}"#;
    let read_buffer = Bytes::from(format!("{body}agent{}", " ".repeat(1 << 16)));
    let mut envelope = envelope(ClientProtocol::Chat);
    let user_agent = read_buffer.slice(body.len()..body.len() + "agent".len());
    envelope.headers.insert("user-agent", http::HeaderValue::from_maybe_shared(user_agent).unwrap());
    let request = Request::scan(envelope, read_buffer.slice(..body.len())).unwrap();
    assert!(read_buffer.is_unique());
    assert_eq!((request.text(), request.headers()["user-agent"].as_bytes()), (body.as_bytes(), &b"agent"[..]));
}
