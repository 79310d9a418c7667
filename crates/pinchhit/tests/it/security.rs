//! Who may call, where requests go, and what never comes back out.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use reqwest::Method;
use serde_json::json;
use sim::{Answer, Behaviour};

use crate::harness::{KEY_A, KEY_B, Reply, Rig, TOKEN};

async fn status(rig: &Rig, path: &str, headers: &[(&str, &str)]) -> u16 {
    let request = rig.http.get(format!("{}{path}", rig.url));
    Reply::of(headers.iter().fold(request, |request, (name, value)| request.header(*name, *value))).await.status
}

#[tokio::test]
async fn every_call_needs_the_token_in_any_apis_header() {
    let rig = Rig::start().await;
    let bearer = format!("Bearer {TOKEN}");
    for path in ["/v1/models", "/v1beta/models", "/api/status", "/api/openapi.json"] {
        assert_eq!(status(&rig, path, &[]).await, 401, "{path}");
        assert_eq!(status(&rig, path, &[("x-api-key", &TOKEN[1..])]).await, 401, "{path}");
        for header in [("authorization", bearer.as_str()), ("x-api-key", TOKEN), ("x-goog-api-key", TOKEN)] {
            assert_eq!(status(&rig, path, &[header]).await, 200, "{path}");
        }
    }
    for path in ["/metrics", "/api/events", "//api/status", "/ui/..%2fapi/status"] {
        assert!(matches!(status(&rig, path, &[]).await, 401 | 404), "{path}");
    }
    for path in ["/healthz", "/readyz", "/"] {
        assert_eq!(status(&rig, path, &[]).await, 200, "{path}");
    }
}

#[tokio::test]
async fn another_sites_page_is_refused_even_with_the_token() {
    let rig = Rig::with(|config| config["gateway"]["allowedHosts"] = json!(["llm.example"])).await;
    for (header, expected) in [
        (("host", "rebound.example:7448"), 403),
        (("host", "localhost.rebound.example"), 403),
        (("host", "localhost:9000"), 200),
        (("host", "[::1]:7448"), 200),
        (("host", "LLM.example"), 200),
        (("origin", "https://other.example"), 403),
        (("origin", "http://127.0.0.1:1"), 403),
        (("origin", "null"), 403),
        (("origin", rig.url.as_str()), 200),
        (("origin", "https://llm.example"), 200),
    ] {
        assert_eq!(status(&rig, "/api/status", &[("x-api-key", TOKEN), header]).await, expected, "{header:?}");
    }
}

#[tokio::test]
async fn a_token_is_generated_for_the_owners_eyes_alone_and_never_logged() {
    let rig = Rig::with(|config| config["gateway"] = json!({"port": 0})).await;
    let token = fs::read_to_string(rig.home().token_file()).unwrap();
    assert_eq!(status(&rig, "/api/status", &[("x-api-key", token.trim())]).await, 200);
    for file in [rig.home().token_file(), rig.home().running_file(), rig.home().database_file()] {
        assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600, "{file:?}");
    }
    assert!(!rig.output().contains(token.trim()));
}

#[tokio::test]
async fn no_request_chooses_the_upstream_and_no_redirect_is_followed() {
    let (rig, elsewhere) = (Rig::start().await, sim::start().await.unwrap());
    let address = elsewhere.base_url(protocol::ProviderProtocol::Chat);
    let headers = vec![("location".to_owned(), format!("{address}/chat/completions"))];
    rig.sim.set("a1", Behaviour::Raw { status: 307, headers, body: String::new() });

    let request = rig.question(json!({"metadata": {"api_base": address}})).header("x-forwarded-host", &address);
    let reply = Reply::of(request.header("cookie", "private=1")).await;

    assert_eq!(rig.attempts(&reply).await[0], "a/a1 bad_response");
    assert!(elsewhere.calls().is_empty());
    let sent = format!("{:?}", rig.sim.calls()[0].headers);
    assert!(!sent.contains(TOKEN) && !sent.contains("private"), "{sent}");
}

#[tokio::test]
async fn neither_a_key_nor_a_prompt_is_in_any_reply_log_or_file() {
    let mut rig = Rig::start().await;
    let echo = format!("{KEY_A} and {KEY_B}");
    let error = json!({"error": {"message": format!("Rejected {echo}")}}).to_string();
    let answer = json!({"choices": [{"message": {"content": "Hello"}, "finish_reason": "stop"}]}).to_string();
    let redirect = vec![("location".to_owned(), format!("/login?key={KEY_A}"))];
    let mut seen = String::new();
    for fault in [
        Behaviour::BadKey,
        Behaviour::raw(400, &error),
        Behaviour::raw(429, &error),
        Behaviour::raw(500, format!("<html><title>{echo}</title></html>")),
        Behaviour::raw(200, &error),
        Behaviour::raw(200, format!("data: {error}\n\n")),
        Behaviour::raw(200, &echo),
        Behaviour::Raw { status: 302, headers: redirect, body: String::new() },
        Behaviour::Raw { status: 200, headers: vec![("x-ratelimit-key".into(), KEY_A.into())], body: answer },
        Answer::text(format!("I was sent {KEY_A} just now")).into(),
    ] {
        for stream in [true, false] {
            rig.post("/api/cooldowns/reset", json!({})).await;
            ["a1", "a2", "b1"].iter().for_each(|model| rig.sim.set(model, fault.clone()));
            let messages = json!([{"role": "user", "content": "my-private-prompt"}]);
            let reply = rig.ask_with(json!({"stream": stream, "messages": messages})).await;
            seen += &format!("{reply:?}");
            for path in ["/api/status", "/api/models", "/api/requests", "/metrics"] {
                seen += &Reply::of(rig.request(Method::GET, path)).await.body;
            }
        }
    }
    rig.terminate();
    rig.exit_status().await;
    seen += &rig.output();
    for file in fs::read_dir(rig.home().folder()).unwrap().map(|entry| entry.unwrap().path()) {
        // `last-valid` has an exact copy of the configuration file.
        if file != rig.home().config_file() && !file.ends_with("last-valid") {
            seen += &String::from_utf8_lossy(&fs::read(file).unwrap());
        }
    }
    assert!(seen.contains("Rejected [key] and [key]"));
    for secret in [KEY_A, KEY_B, "my-private-prompt"] {
        assert!(!seen.contains(secret), "{secret} leaked");
    }
}

#[tokio::test]
async fn a_key_that_is_spelt_out_over_several_events_is_masked() {
    let rig = Rig::start().await;
    let event = |piece: &[u8]| json!({"choices": [{"delta": {"content": str::from_utf8(piece).unwrap()}}]});
    let events: String = KEY_A.as_bytes().chunks(8).map(|piece| format!("data: {}\n\n", event(piece))).collect();
    rig.sim.set("a1", Behaviour::raw(200, events + "data: [DONE]\n\n"));
    for stream in [true, false] {
        assert_eq!(rig.ask_with(json!({"stream": stream})).await.text(), "[key]");
    }
}

#[tokio::test]
async fn a_secret_in_a_configured_header_is_masked_in_an_answer_and_other_headers_are_not() {
    const MODEL: &str = "model-of-a-long-name";
    let rig = Rig::with(|config| {
        config["agents"]["defaults"]["model"]["primary"] = format!("a/{MODEL}").into();
        config["models"]["providers"]["a"]["headers"] = json!({
            "helicone-auth": format!("Bearer {KEY_B}"),
            "x-title": "the-night-train-agency",
            "x-portkey-azure-model-name": MODEL,
        });
    })
    .await;
    rig.sim.set(MODEL, Behaviour::says(format!("{KEY_A} {KEY_B} the-night-train-agency {MODEL}")));
    for stream in [true, false] {
        let text = rig.ask_with(json!({"stream": stream})).await.text();
        assert_eq!(text, format!("[key] [key] the-night-train-agency {MODEL}"));
    }
}

#[tokio::test]
async fn an_error_that_quotes_the_prompt_reaches_the_caller_whole_and_the_log_without_it() {
    const PROMPT: &str = "Draft my letter of resignation";
    let rig = Rig::start().await;
    rig.sim
        .set("b1", Behaviour::raw(400, json!({"error": {"message": format!("Invalid input: {PROMPT}")}}).to_string()));
    for padding in [0, protocol::LARGE_BODY_BYTES] {
        let messages = json!([{"role": "user", "content": "~".repeat(padding) + PROMPT}]);
        let reply = rig.ask_with(json!({"model": "b/b1", "messages": messages})).await;
        assert!(reply.error().unwrap().contains(PROMPT), "{reply:?}");
        let logged = rig.get(&format!("/api/requests/{}", reply.header("x-request-id"))).await;
        assert_eq!(logged["attempts"][0]["message"], "Invalid input: [prompt]");
    }
}

#[tokio::test]
async fn a_gateway_that_is_pointed_at_itself_says_so() {
    let mut rig = Rig::start().await;
    let own = format!("{}/v1", rig.url);
    rig.reconfigure(|config| {
        config["models"]["providers"]["own"] = json!({"baseUrl": own, "apiKey": TOKEN});
        config["agents"]["defaults"]["model"] = "own/main".into();
    })
    .await;
    let error = rig.ask().await.error().unwrap();
    assert!(error.contains("pointed at itself"), "{error}");
}
