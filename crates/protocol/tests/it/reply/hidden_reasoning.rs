//! Reasoning without visible text is progress. Keep-alives are not.

use protocol::ClientProtocol;
use protocol::Progress::{self, Content, KeepAlive};

use super::turn::Turn;

/// Each step is an event, the expected progress, and the expected `is_reasoning` after it.
fn check_steps(provider: ClientProtocol, steps: &[(&str, Progress, bool)]) {
    for client in ClientProtocol::ALL {
        let mut turn = Turn::streamed(client);
        let mut decoder = turn.begin(turn.primary(provider));
        for &(event, progress, is_reasoning) in steps {
            assert_eq!(turn.feed(&mut decoder, format!("data: {event}\n\n")), Ok(progress), "{event}");
            assert_eq!(turn.feed(&mut decoder, ": comment\n\n"), Ok(KeepAlive));
            assert_eq!(decoder.is_reasoning(), is_reasoning, "{event}");
        }
    }
}

#[test]
fn messages_thinking_without_text_is_progress() {
    check_steps(
        ClientProtocol::Messages,
        &[
            (r#"{"type":"message_start","message":{"id":"msg_1"}}"#, KeepAlive, false),
            (r#"{"type":"content_block_start","content_block":{"type":"thinking","thinking":""}}"#, Content, true),
            (r#"{"type":"content_block_delta","delta":{"type":"thinking_delta","thinking":""}}"#, Content, true),
            (r#"{"type":"ping"}"#, KeepAlive, true),
            (r#"{"type":"content_block_delta","delta":{"type":"signature_delta","signature":"c2ln"}}"#, Content, true),
            (r#"{"type":"content_block_stop"}"#, Content, false),
        ],
    );
}

#[test]
fn responses_reasoning_item_events_are_progress() {
    check_steps(
        ClientProtocol::Responses,
        &[
            (r#"{"type":"response.created","response":{"id":"resp_1"}}"#, KeepAlive, false),
            (r#"{"type":"response.output_item.added","output_index":0,"item":{"type":"reasoning"}}"#, Content, true),
            (r#"{"type":"response.reasoning_summary_part.added"}"#, Content, true),
            (r#"{"type":"response.reasoning_summary_text.delta","delta":""}"#, Content, true),
            (r#"{"type":"response.in_progress","response":{"id":"resp_1"}}"#, KeepAlive, true),
            (r#"{"type":"response.output_item.done","item":{"type":"reasoning"}}"#, Content, false),
        ],
    );
}

#[test]
fn chat_reasoning_without_text_is_progress() {
    check_steps(
        ClientProtocol::Chat,
        &[
            (r#"{"choices":[{"delta":{"content":"","reasoning_content":""}}]}"#, KeepAlive, false),
            (r#"{"choices":[{"delta":{"reasoning_content":""}}]}"#, Content, true),
            (r#"{"choices":[{"delta":{}}]}"#, KeepAlive, true),
            (r#"{"choices":[{"delta":{"reasoning_details":[{"data":"c2ln"}]}}]}"#, Content, true),
            (r#"{"choices":[{"delta":{"content":"Hi"}}]}"#, Content, false),
        ],
    );
}

#[test]
fn gemini_thoughts_without_text_are_progress() {
    check_steps(
        ClientProtocol::Gemini,
        &[
            (r#"{"candidates":[{"content":{"parts":[{"text":""}]}}]}"#, KeepAlive, false),
            (r#"{"candidates":[{"content":{"parts":[{"text":"","thought":true}]}}]}"#, Content, true),
            (r#"{"usageMetadata":{"thoughtsTokenCount":90}}"#, Content, true),
            (r#"{"usageMetadata":{"thoughtsTokenCount":90}}"#, KeepAlive, true),
            (r#"{"candidates":[{"content":{"parts":[{"text":"Hi"}]}}]}"#, Content, false),
        ],
    );
}
