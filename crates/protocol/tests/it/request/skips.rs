use super::translation::conversation;
use super::*;

fn assert_skipped(request: &Request, target: &Target, reason: Reason, words: &str) {
    let failure = try_as_fallback(request, target).err().unwrap_or_else(|| panic!("not skipped for {words}"));
    assert!(failure.reason == reason && failure.message.contains(words), "{failure}");
}

#[test]
fn a_model_that_lacks_something_is_skipped_in_every_pair() {
    let unknown = ModelFacts::default();
    for caller in ClientProtocol::ALL {
        let request = request(caller, conversation(caller));
        for api in ClientProtocol::ALL {
            for (facts, compat, reason, words) in [
                (ModelFacts { images: Some(false), ..unknown }, json!({}), Reason::Unsupported, "an image"),
                (ModelFacts { documents: Some(false), ..unknown }, json!({}), Reason::Unsupported, "a document"),
                (unknown, json!({"supportsTools": false}), Reason::Unsupported, "has tools"),
                (ModelFacts { context_window: Some(50), ..unknown }, json!({}), Reason::ContextOverflow, "holds 50"),
                (
                    ModelFacts { context_window: Some(9000), input_limit: Some(50), ..unknown },
                    json!({}),
                    Reason::ContextOverflow,
                    "holds 50",
                ),
            ] {
                assert_skipped(&request, &configured(api, "acme/one", facts, compat), reason, words);
            }
        }
    }
}

#[test]
fn only_a_local_head_is_skipped_on_an_estimate() {
    let facts = ModelFacts { context_window: Some(5), ..ModelFacts::default() };
    for (url, is_asked) in
        [("https://models.example", true), ("http://127.0.0.1:11434/v1", false), ("http://[::1]:1", false)]
    {
        let head = Target::new(ClientProtocol::Chat, "acme", url, "one", facts, &Compat::default());
        assert_eq!(
            greeting(ClientProtocol::Chat, json!({})).prepare(&head, Plan::new(head.issuer())).is_ok(),
            is_asked,
            "{url}"
        );
    }
}

#[test]
fn stored_state_stays_with_its_provider() {
    let user = |part: Value| json!([{"role": "user", "content": [part]}]);
    for (caller, more) in [
        (ClientProtocol::Responses, json!({"previous_response_id": "resp_1"})),
        (ClientProtocol::Responses, json!({"input": [{"type": "item_reference", "id": "msg_1"}]})),
        (ClientProtocol::Responses, json!({"input": [{"type": "compaction", "encrypted_content": "x"}]})),
        (ClientProtocol::Responses, json!({"input": user(json!({"type": "input_image", "file_id": "file-1"}))})),
        (ClientProtocol::Chat, json!({"messages": user(json!({"type": "file", "file": {"file_id": "file-1"}}))})),
        (
            ClientProtocol::Messages,
            json!({"messages": user(json!({"type": "document", "source": {"type": "file", "file_id": "f"}}))}),
        ),
        (ClientProtocol::Responses, json!({"prompt_cache_options": {"prewarm": true}})),
        (ClientProtocol::Messages, json!({"resumption": {"type": "enabled", "token": "t"}})),
        (ClientProtocol::Gemini, json!({"continuationToken": "dG9rZW4="})),
        (ClientProtocol::Gemini, json!({"cachedContent": "cachedContents/1"})),
        (ClientProtocol::Gemini, json!({"contents": [{"parts": [{"fileData": {"fileUri": "gs://bucket/a.png"}}]}]})),
    ] {
        let request = greeting(caller, more);
        for api in ClientProtocol::ALL {
            assert_skipped(&request, &plain(api), Reason::Unsupported, "another provider holds");
        }
        assert!(try_as_fallback(&request, &named(caller, "usual/sibling")).is_ok());
    }
}

#[test]
fn what_would_make_the_answer_wrong_is_not_left_out() {
    let sound = json!([{"role": "user", "content": [{"type": "input_audio", "input_audio": {"data": "AAAA", "format": "wav"}}]}]);
    for (caller, more, words) in [
        (ClientProtocol::Chat, json!({"n": 2}), "several answers"),
        (ClientProtocol::Chat, json!({"modalities": ["text", "audio"]}), "audio or images"),
        (ClientProtocol::Chat, json!({"messages": sound}), "`audio/wav`"),
        (ClientProtocol::Gemini, json!({"tools": [{"googleSearch": {}}]}), "`googleSearch`"),
        (
            ClientProtocol::Messages,
            json!({"tools": [{"name": "f"}, {"type": "bash_20250124", "name": "bash"}]}),
            "`bash_20250124`",
        ),
        (ClientProtocol::Messages, json!({"compaction": {"type": "summarize"}}), "`compaction`"),
        (ClientProtocol::Gemini, json!({"generationConfig": {"responseFormat": [{"text": {}}]}}), "`responseFormat`"),
        (ClientProtocol::Messages, json!({"mcp_servers": [{"name": "x"}]}), "`mcp_servers`"),
    ] {
        assert_skipped(&greeting(caller, more), &plain(ClientProtocol::Responses), Reason::Unsupported, words);
    }
    let no_words = greeting(ClientProtocol::Chat, json!({"messages": []}));
    assert_skipped(&no_words, &plain(ClientProtocol::Gemini), Reason::InvalidRequest, "no message");
}
