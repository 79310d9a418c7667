//! An HTTP/1.1 server that sends a response too many.

use std::sync::atomic::Ordering::SeqCst;

use reqwest::Method;
use serde_json::json;
use tokio::io::AsyncWriteExt;

use super::{completion, last_event, listen, rig_on, sized, take_request};
use crate::harness::Reply;

/// An extra response that arrives after the next request cannot be told from its answer, so only separate connections
/// protect other clients. Each response here names its connection.
#[tokio::test]
async fn each_client_reuses_only_its_own_connection() {
    for is_streamed in [false, true] {
        let (port, connection_count) = listen(move |mut stream| async move {
            let text = stream.peer_addr()?.to_string();
            let body = if is_streamed { last_event(&text) + "data: [DONE]\n\n" } else { completion(&text) };
            loop {
                stream = take_request(stream).await?.into_inner();
                stream.write_all(sized(200, &body).as_bytes()).await?;
            }
        })
        .await;
        let mut rig = rig_on(format!("http://127.0.0.1:{port}/v1"), "", &[]).await;
        let tokens = ["ann-token-0123456789abcdef", "bob-token-0123456789abcdef", crate::harness::TOKEN];
        let clients = json!([{"id": "ann", "token": tokens[0]}, {"id": "bob", "token": tokens[1]}]);
        rig.reconfigure(|config| config["clients"] = clients).await;
        let body = json!({"model": "main", "stream": is_streamed, "messages": [{"role": "user", "content": "Hello?"}]});
        let mut texts = Vec::new();
        for token in tokens.repeat(2) {
            let request = rig.http.request(Method::POST, format!("{}/v1/chat/completions", rig.url));
            texts.push(Reply::of(request.bearer_auth(token).json(&body)).await.text());
        }
        assert_eq!((&texts[..3], connection_count.load(SeqCst)), (&texts[3..], 3));
    }
}

#[tokio::test]
async fn unsolicited_response_suspends_reuse_of_later_connections() {
    for (extra_count, expected_connection_count) in [(0, 1), (1, 4)] {
        let is_first = std::sync::atomic::AtomicBool::new(true);
        let (port, connection_count) = listen(move |mut stream| {
            let response_count = if is_first.swap(false, SeqCst) { 1 + extra_count } else { 1 };
            async move {
                loop {
                    stream = take_request(stream).await?.into_inner();
                    stream.write_all(sized(200, &completion("text")).repeat(response_count).as_bytes()).await?;
                }
            }
        })
        .await;
        let rig = rig_on(format!("http://127.0.0.1:{port}/v1"), "", &[]).await;
        for _ in 0..4 {
            assert_eq!(super::ask(&rig).await.text(), "text");
        }
        assert_eq!(connection_count.load(SeqCst), expected_connection_count);
    }
}
