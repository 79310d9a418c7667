//! The ways in which hosts of the Responses API lay out an answer's items.

use protocol::{ClientProtocol, Compat, ModelFacts, Plan, ResponsePlan, Target};
use serde_json::json;

use super::caller::events;
use super::provider::{Script, TEXT, THOUGHT};
use super::turn::{Ask, Turn, fallback};

/// The plan for a Responses model at the head of the chain.
fn as_head(turn: &Turn) -> ResponsePlan {
    let target = Target::new(ClientProtocol::Responses, "a", "", "b", ModelFacts::default(), &Compat::default());
    turn.request.prepare(&target, Plan::new(target.issuer())).unwrap().reply
}

#[test]
fn a_responses_host_may_send_its_content_only_in_finished_items_or_only_at_the_end() {
    for left_out in [&[".delta"][..], &[".delta", ".done", ".added"], &[".done"]] {
        let mut frames = Script::agent().frames(ClientProtocol::Responses);
        frames.retain(|frame| !left_out.iter().any(|name| frame.contains(name)));
        let mut turn = Turn::streamed(ClientProtocol::Chat);
        turn.attempt(fallback(ClientProtocol::Responses), frames).unwrap();
        let heard = turn.heard();
        assert_eq!((&*heard.text, &*heard.reasoning, heard.calls.len()), (TEXT, THOUGHT, 2), "without {left_out:?}");
    }
}

#[test]
fn a_responses_stream_that_numbers_nothing_is_numbered_for_its_caller() {
    let stream = ["output_index", "content_index", "summary_index", "sequence_number"]
        .iter()
        .fold(Script::agent().stream(ClientProtocol::Responses), |stream, field| {
            stream.replace(field, &format!("no_{}", field.len()))
        });
    for piece in [1, stream.len()] {
        let mut turn = Turn::new(ClientProtocol::Responses, Ask::with_tools());
        turn.attempt(turn.primary(ClientProtocol::Responses), stream.as_bytes().chunks(piece)).unwrap();
        let heard = turn.heard();
        assert_eq!((&*heard.text, &*heard.reasoning, heard.calls.len()), (TEXT, THOUGHT, 2));
        assert!(turn.text_sent().contains(r#""output_index":1"#));
    }
}

#[test]
fn a_responses_stream_without_indexes_is_written_anew() {
    let thought = json!({"id": "rs_1", "type": "reasoning", "summary": [], "content": [{"type": "reasoning_text", "text": "Hm"}], "encrypted_content": ""});
    let message = json!({"id": "msg_1", "type": "message", "content": [{"type": "output_text", "text": "Hi"}]});
    let call = json!({"id": "fc_1", "type": "function_call", "call_id": "a", "name": "book", "arguments": "{}"});
    let added = |item| json!({"type": "response.output_item.added", "item": item});
    let done = |item| json!({"type": "response.output_item.done", "item": item});
    let stream = [
        json!({"type": "response.created", "response": {"id": "resp_1", "status": "in_progress"}}),
        added(&thought),
        json!({"type": "response.reasoning_text.delta", "item_id": "rs_1", "delta": "Hm"}),
        added(&message),
        json!({"type": "response.output_text.delta", "item_id": "msg_1", "delta": "Hi"}),
        added(&call),
        done(&thought),
        done(&message),
        done(&call),
        json!({"type": "response.completed", "response": {"id": "resp_1", "status": "completed", "output": [thought, message, call]}}),
    ];
    let mut turn = Turn::new(ClientProtocol::Responses, Ask::with_tools());
    turn.attempt(turn.primary(ClientProtocol::Responses), stream.map(|event| format!("data: {event}\n\n"))).unwrap();
    assert_eq!((&*turn.heard().id, turn.heard().calls.len(), turn.heard().signatures.len()), ("resp_1", 1, 0));
    let output = events(&turn.sent).pop().unwrap()["response"]["output"].take();
    assert_eq!(Vec::from_iter(output.as_array().unwrap().iter().map(|item| &item["id"])), ["rs_1", "msg_1", "fc_1"]);
    assert_eq!(output[0]["content"], thought["content"]);
}

#[test]
fn a_message_that_was_not_announced_is_set_apart_too() {
    let done =
        |text| json!({"type": "response.output_item.done", "item": {"type": "message", "content": [{"text": text}]}});
    let delta = |text| json!({"type": "response.output_text.delta", "delta": text});
    let end = json!({"type": "response.completed", "response": {"output": []}});
    for events in [vec![done("One."), done("Two.")], vec![delta("One."), done("One."), delta("Two"), delta(".")]] {
        let mut turn = Turn::new(ClientProtocol::Chat, Ask::default());
        let plan = as_head(&turn);
        turn.attempt(plan, events.iter().chain([&end]).map(|event| format!("data: {event}\n\n"))).unwrap();
        assert_eq!(turn.heard().text, "One.\n\nTwo.");
    }
}

#[test]
fn a_remark_is_set_apart_from_the_answer_and_kept_out_of_json() {
    let message = |phase, text| json!({"type": "message", "id": phase, "phase": phase, "content": [{"type": "output_text", "text": text}]});
    let output = [message("commentary", "One moment."), message("final_answer", "{}")];
    let response = json!({"id": "resp_1", "status": "completed", "output": output});
    let events = output.iter().enumerate().flat_map(|(index, item)| {
        let delta = |text| json!({"type": "response.output_text.delta", "output_index": index, "delta": text});
        let whole = |kind| json!({"type": kind, "output_index": index, "item": item});
        let deltas = item["content"][0]["text"].as_str().unwrap().chars().map(delta);
        Vec::from_iter(
            [whole("response.output_item.added")].into_iter().chain(deltas).chain([whole("response.output_item.done")]),
        )
    });
    let end = json!({"type": "response.completed", "response": response});
    let stream: String = events.chain([end]).map(|event| format!("data: {event}\n\n")).collect();
    for caller in [ClientProtocol::Chat, ClientProtocol::Messages, ClientProtocol::Gemini] {
        for (wants_json, text) in [(false, "One moment.\n\n{}"), (true, "{}")] {
            for (is_whole, body) in [(true, &response.to_string()), (false, &stream)] {
                let mut turn = Turn::new(caller, Ask { is_whole, wants_json, ..Ask::default() });
                let plan = as_head(&turn);
                turn.attempt(plan, [body]).unwrap();
                assert_eq!(turn.heard().text, text, "{caller}");
            }
        }
    }
}
