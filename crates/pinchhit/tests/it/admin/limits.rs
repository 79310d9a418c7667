//! Each limit of the admin API, at its last good value and past it.

use reqwest::Method;
use serde_json::json;
use sim::Behaviour;

use super::{Chat, call, started, transcript};
use crate::harness::Reply;

#[tokio::test]
async fn a_title_a_search_and_an_idempotency_key_are_limited_in_length() {
    let rig = started().await;
    let chat = Chat::new(&rig).await;
    for excess in [0, 1] {
        let past = |most: usize| "x".repeat(most + excess);
        let message = rig.request(Method::POST, &chat.path("messages")).json(&json!({"text": "Hi"}));
        for (most, request) in [
            ("200", rig.request(Method::PATCH, &chat.0).json(&json!({"title": past(200)}))),
            ("500", rig.request(Method::GET, &format!("/api/requests?q={}", past(500)))),
            ("255", message.header("idempotency-key", past(255))),
        ] {
            let reply = Reply::of(request).await;
            let is_refused = reply.status == 400 && reply.error().unwrap().contains(most);
            assert!(if excess > 0 { is_refused } else { reply.status < 300 }, "{most}: {reply:?}");
        }
    }
}

#[tokio::test]
async fn a_full_queue_refuses_the_next_message_and_holds_up_no_other_session() {
    let rig = started().await;
    rig.sim.set("a1", Behaviour::Silent);
    let chat = Chat::new(&rig).await;
    for _ in 0..100 {
        chat.send(&rig, "Hi").await;
    }
    let refused = call(&rig, Method::POST, &chat.path("messages"), json!({"text": "Hi"})).await;
    assert!(refused.status == 429 && refused.error().unwrap().contains("100 messages"), "{refused:?}");
    assert_eq!(Chat::with(&rig, json!({"model": "b/b1"})).await.next_speaker(&rig).await, "b/b1");
}

#[tokio::test]
async fn an_answer_that_is_too_long_ends_its_turn_with_an_error() {
    let rig = started().await;
    let text: String = (0..1 << 17).map(|number| format!("{number:8}")).collect();
    let event = format!("data: {}\n\n", json!({"choices": [{"delta": {"content": text}}]}));
    rig.sim.set("a1", Behaviour::raw(200, event.repeat(9) + "data: [DONE]\n\n"));
    let view = Chat::new(&rig).await.say(&rig, "Hello").await;
    assert_eq!(transcript(&view)[0], "Hello (failed)");
    assert!(view.to_string().contains("after 8 MiB"));
}
