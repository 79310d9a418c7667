use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

use super::CONFIG;
use crate::harness::{KEY_A, Rig};

/// A server that gives this reply to everything.
async fn server(status: u16, body: Value) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((mut socket, _)) = listener.accept().await {
            let mut lines = BufReader::new(&mut socket).lines();
            while lines.next_line().await.unwrap().is_some_and(|line| !line.is_empty()) {}
            socket
                .write_all(format!("HTTP/1.1 {status} -\r\nconnection: close\r\n\r\n{body}").as_bytes())
                .await
                .unwrap();
        }
    });
    url
}

#[tokio::test]
async fn it_chains_what_it_finds_and_writes_no_key() {
    let mut rig = Rig::stopped().await;
    let local = server(200, json!({"data": [{"id": "nomic-embed"}, {"id": "org/qwen", "max_model_len": 8192}]})).await;
    let refusing = server(401, json!({"error": {"message": "Incorrect API key provided"}})).await;
    let variables = [("DEEPSEEK_API_KEY", KEY_A), ("OPENAI_API_KEY", KEY_A), ("OPENAI_BASE_URL", &refusing)];
    rig.variables = variables.map(|(name, value)| (name.into(), value.into())).into();

    let printed = rig.ends_with(0, &format!("init --offline --server {local}")).await;
    let file = rig.json_of(CONFIG);
    assert_eq!(
        file["agents"]["defaults"]["model"],
        json!({"primary": "deepseek/deepseek-v4-pro", "fallbacks": ["local/org/qwen"]})
    );
    let entry = json!({"baseUrl": format!("{local}/v1"), "models": [{"id": "org/qwen", "contextWindow": 8192}]});
    assert_eq!(file["models"]["providers"], json!({"local": entry}));
    assert!(printed.contains("openai (OPENAI_API_KEY) refuses this key"), "{printed}");
    assert!(!(printed + &rig.text_of(CONFIG)).contains(KEY_A) && !rig.home().env_file().exists());
}

#[tokio::test]
async fn an_existing_file_changes_only_by_force_and_only_in_its_chain() {
    let rig = Rig::stopped().await;
    let text = "{\n  gateway: { port: 9 }, // mine\n  agents: { defaults: { model: { primary: 'exo/a', midAnswer: 'hold' } } },\n}\n";
    rig.put(CONFIG, text);
    let init = format!("init --offline --server {} --model exo/b", server(404, json!({})).await);
    assert!(rig.ends_with(2, &init).await.contains("--force"));
    assert_eq!(rig.text_of(CONFIG), text);
    rig.ends_with(0, &format!("{init} --force")).await;
    assert_eq!(
        rig.json_of(CONFIG)["agents"]["defaults"]["model"],
        json!({"primary": "exo/b", "midAnswer": "hold", "fallbacks": []})
    );
    assert!(rig.text_of(CONFIG).contains("gateway: { port: 9 }, // mine"));
}

#[tokio::test]
async fn with_nothing_found_it_says_what_would_do() {
    let rig = Rig::stopped().await;
    let printed = rig.ends_with(1, &format!("init --offline --server {}", server(200, json!("other")).await)).await;
    assert!(printed.contains("ANTHROPIC_API_KEY") && !rig.path(CONFIG).exists(), "{printed}");
}

#[tokio::test]
async fn force_leaves_providers_alone_and_replaces_the_chain_that_counts() {
    let mut rig = Rig::stopped().await;
    let (mine, other) = (server(200, json!({"data": [{"id": "m"}]})).await, server(200, json!([{"id": "o"}])).await);
    let entry = json!({"baseUrl": format!("{mine}/v1"), "apiKey": "mine", "timeouts": {"idleSeconds": 5}});
    let agents = json!({"entries": {"main": {"model": "exo/a"}}});
    rig.put(CONFIG, &json!({"models": {"providers": {"openai": entry, "local": entry}}, "agents": agents}).to_string());
    rig.variables = vec![("OPENAI_API_KEY".into(), KEY_A.into()), ("OPENAI_BASE_URL".into(), other.clone())];
    for _ in 0..2 {
        rig.ends_with(0, &format!("init --force --offline --server {other}")).await;
        let file = rig.json_of(CONFIG);
        let added = json!({"baseUrl": format!("{other}/v1")});
        assert_eq!(file["models"]["providers"], json!({"openai": entry, "local": entry, "local2": added}));
        let chain = json!({"primary": "openai/m", "fallbacks": ["local2/o"]});
        assert_eq!(file["agents"], json!({"entries": {"main": {"model": chain}}}));
    }
}

#[tokio::test]
async fn a_variable_that_cannot_be_used_is_named() {
    let mut rig = Rig::stopped().await;
    let init = format!("init --offline --server {}", server(404, json!({})).await);
    rig.put(".pinchhit/.env", "\nOPENAI_API_KEY: key");
    assert!(rig.ends_with(2, &init).await.contains(".env:2:1"));
    rig.put(".pinchhit/.env", "OPENAI_API_KEY=key");
    rig.variables.push(("OPENAI_BASE_URL".into(), "localhost/v1".into()));
    assert!(rig.ends_with(2, &init).await.contains("OPENAI_BASE_URL is not a base URL"));
}

#[tokio::test]
async fn a_server_that_lists_nothing_is_named_with_the_reason() {
    let rig = Rig::stopped().await;
    // Bound, so that no other server can take the port, but not listening.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    for (url, reason) in [
        (server(401, json!({"error": "Unauthorized"})).await, "it wants a key"),
        (server(404, json!({})).await, "HTTP 404"),
        (server(200, json!("other")).await, "something else"),
        (closed.local_addr().unwrap().to_string(), "refused"),
    ] {
        let printed = rig.ends_with(1, &format!("init --offline --server {url}")).await;
        assert!(printed.contains(reason), "{printed}");
    }
}
