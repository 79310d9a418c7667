//! Provider output in the client's own forms, and in forms that the primary accepts in later turns.

use protocol::ClientProtocol;
use serde_json::{Value, json};

use super::provider::{Script, TEXT, build_chat_chunk, encode_stream};
use super::turn::{Ask, Turn, fallback};

fn translate_document(caller: ClientProtocol, provider: ClientProtocol, document: &Value) -> Value {
    let mut turn = Turn::new(caller, Ask::whole());
    turn.attempt(fallback(provider), [document.to_string()]).unwrap();
    serde_json::from_slice(&turn.sent).unwrap()
}

#[test]
fn a_refusal_has_the_clients_form() {
    let chat = json!({"choices": [{"message": {"refusal": "No."}, "finish_reason": "stop"}]});
    let responses = json!({"output": [{"type": "message", "content": [{"type": "refusal", "refusal": "No."}]}]});
    let expectations = [
        (ClientProtocol::Chat, "/choices/0/message/refusal", "No."),
        (ClientProtocol::Responses, "/output/0/content/0/refusal", "No."),
        (ClientProtocol::Messages, "/stop_reason", "refusal"),
        (ClientProtocol::Messages, "/content/0/text", "No."),
        (ClientProtocol::Gemini, "/candidates/0/finishReason", "SAFETY"),
    ];
    for (provider, document) in [(ClientProtocol::Chat, chat), (ClientProtocol::Responses, responses)] {
        for (caller, pointer, expected) in expectations {
            assert_eq!(translate_document(caller, provider, &document).pointer(pointer), Some(&json!(expected)));
        }
    }
}

#[test]
fn perplexitys_answer_and_citations_are_translated() {
    let choice = json!({"delta": {"content": ""}, "message": {"content": "Yes.[1]"}, "finish_reason": "stop"});
    let document = json!({"choices": [choice], "citations": ["https://example.org/"]});
    let expectations = [
        (ClientProtocol::Responses, "/output/0/content/0/text", "Yes.[1]"),
        (ClientProtocol::Responses, "/output/0/content/0/annotations/0/url", "https://example.org/"),
        (ClientProtocol::Gemini, "/candidates/0/groundingMetadata/groundingChunks/0/web/uri", "https://example.org/"),
    ];
    for (caller, pointer, expected) in expectations {
        assert_eq!(
            translate_document(caller, ClientProtocol::Chat, &document).pointer(pointer),
            Some(&json!(expected))
        );
    }
}

#[test]
fn a_final_snapshot_does_not_repeat_the_text() {
    for caller in ClientProtocol::ALL {
        for delta in [json!({}), json!({"content": ""}), json!({"content": "Yes, go."})] {
            let snapshot = json!({"delta": delta, "message": {"content": "Yes, go."}, "finish_reason": "stop"});
            let deltas = [json!({"role": "assistant", "content": "Yes"}), json!({"content": ", go."})];
            let chunks = deltas.map(|delta| build_chat_chunk(delta, None));
            let mut last_chunk = build_chat_chunk(Value::Null, None);
            last_chunk["choices"][0] = snapshot;
            let stream = encode_stream(chunks.into_iter().chain([last_chunk]));
            let mut turn = Turn::streamed(caller);
            turn.attempt(fallback(ClientProtocol::Chat), [stream]).unwrap();
            assert_eq!(turn.heard().text, "Yes, go.", "{caller}: {delta}");
        }
    }
}

#[test]
fn deltas_that_a_message_mirrors_are_all_read() {
    let chunks = [("ab", None), ("cd", None), ("e", Some("stop"))].map(|(text, finish_reason)| {
        let mut chunk = build_chat_chunk(json!({"content": text}), finish_reason);
        chunk["choices"][0]["message"] = json!({"content": text});
        chunk
    });
    let mut turn = Turn::streamed(ClientProtocol::Messages);
    turn.hear(ClientProtocol::Chat, encode_stream(chunks)).unwrap();
    assert_eq!(turn.heard().text, "abcde");
}

#[test]
fn a_fallbacks_item_ids_get_openais_prefixes() {
    let api = ClientProtocol::Responses;
    let mut turn = Turn::streamed(api);
    let stream = Script::agent().stream(api).replace("\"msg_", "\"foreign-msg").replace("\"fc_", "\"foreign-fc");
    assert!(stream.contains("foreign-msg") && stream.contains("foreign-fc"));
    turn.attempt(fallback(api), [stream]).unwrap();
    assert!(!turn.text_sent().contains("foreign"));
    assert_eq!((&*turn.heard().text, turn.heard().calls.len()), (TEXT, 2));
}

#[test]
fn only_anthropics_server_tool_blocks_pass_from_a_fallback() {
    for (id, expected_block_count) in [("call_7be41c", 1), ("srvtoolu_7be41c", 3)] {
        let content = json!([
            {"type": "server_tool_use", "id": id, "name": "web_search", "input": {}},
            {"type": "web_search_tool_result", "tool_use_id": id, "content": []},
            {"type": "text", "text": "Yes."},
        ]);
        let document = json!({"content": content, "stop_reason": "end_turn"});
        let output = translate_document(ClientProtocol::Messages, ClientProtocol::Messages, &document);
        assert_eq!(output["content"].as_array().unwrap().len(), expected_block_count);
    }
}

#[test]
fn message_start_has_an_estimate_until_usage_is_reported() {
    let mut turn = Turn::streamed(ClientProtocol::Messages);
    turn.attempt(fallback(ClientProtocol::Responses), Script::says(TEXT).frames(ClientProtocol::Responses)).unwrap();
    let start = &super::caller::events(&turn.sent)[0];
    assert_eq!(start["message"]["usage"]["input_tokens"], turn.request.estimated_tokens());
}

#[test]
fn a_continued_stream_names_both_models() {
    for caller in [ClientProtocol::Chat, ClientProtocol::Responses, ClientProtocol::Gemini] {
        let mut turn = Turn::streamed(caller);
        turn.hear(caller, Script::says(TEXT).stream_until(caller, "at 21:")).unwrap_err();
        let decoder = turn.attempt(fallback(caller), Script::says(TEXT).by("second").frames(caller)).unwrap();
        assert!(decoder.notes().any(|note| note == protocol::CONTINUED_TEXT_NOTE));
        assert!(["\"first\"", "\"second\""].iter().all(|model| turn.text_sent().contains(model)), "{caller}");
    }
}

#[test]
fn a_primarys_final_snapshot_without_a_delta_is_removed() {
    let mut last_chunk = build_chat_chunk(Value::Null, None);
    last_chunk["choices"][0] = json!({"index": 0, "message": {"content": "Yes"}, "finish_reason": "stop"});
    let chunks = [build_chat_chunk(json!({"role": "assistant", "content": "Yes"}), None), last_chunk];
    let mut turn = Turn::streamed(ClientProtocol::Chat);
    turn.attempt(turn.primary(ClientProtocol::Chat), chunks.map(|chunk| encode_stream([chunk]))).unwrap();
    assert_eq!((&*turn.heard().text, turn.text_sent().matches("Yes").count()), ("Yes", 1));
}

#[test]
fn a_fallbacks_tool_search_call_gets_openais_prefix() {
    let item = json!({"type": "tool_search_call", "id": "item_1", "call_id": "call_a", "execution": "client", "arguments": {}});
    let output = translate_document(ClientProtocol::Responses, ClientProtocol::Responses, &json!({"output": [item]}));
    assert!(output["output"][0]["id"].as_str().unwrap().starts_with("tsc_"), "{output}");
}
