use protocol::ProviderProtocol;
use sim::{Answer, Break};

use super::*;

#[tokio::test]
async fn an_overload_inside_the_answer_falls_back_and_the_session_returns_to_its_primary() {
    let rig = started().await;
    rig.sim.set("a1", Behaviour::OverloadedInStream);
    let chat = Chat::new(&rig).await;
    let view = chat.say(&rig, "Hello").await;
    let answer = &view["messages"][1];
    assert_eq!((&answer["model"], &answer["fallback"], &view["error"]), (&json!("a/a2"), &json!(true), &Value::Null));
    assert!(text(&answer["note"]).contains("a/a1 is overloaded (3 tries)"), "{answer}");
    assert_eq!(view["model"], Value::Null, "a fallback was saved as the user's choice");

    rig.sim.heal("a1");
    rig.post("/api/cooldowns/reset", json!({})).await;
    assert_eq!(chat.next_speaker(&rig).await, "a/a1");
}

#[tokio::test]
async fn a_cut_answer_is_replaced_and_none_of_it_is_kept_or_sent_on() {
    let rig = started().await;
    rig.sim.set("a1", Answer::text("half of an answer that breaks").reasoning("half a thought").cut_after(3));
    let view = Chat::new(&rig).await.say(&rig, "Hello").await;
    assert_eq!(transcript(&view), ["Hello (answered)", "from a2"]);
    assert!(!view.to_string().contains("half"), "{view}");
    assert_eq!(last_prompt(&rig), ["user: Hello"]);
}

#[tokio::test]
async fn text_and_reasoning_come_whole_from_every_api() {
    const WORDS: &str = "Žlikrofi \"quoted\" \\ 🥟\n\n```rust\nfn main() {}\n```";
    for api in ProviderProtocol::ALL {
        let mut rig = Rig::stopped().await;
        rig.config["models"]["providers"]["a"]["api"] = api.name().into();
        rig.config["models"]["providers"]["a"]["baseUrl"] = rig.sim.base_url(api).into();
        rig.launch().await;
        rig.sim.set("a1", Answer::text(WORDS).reasoning("Let me think."));
        let chat = Chat::new(&rig).await;
        chat.say(&rig, "one").await;
        let view = chat.say(&rig, "two").await;
        let answer = ["model", "text", "reasoning"].map(|field| view["messages"][3][field].as_str());
        assert_eq!(answer, [Some("a/a1"), Some(WORDS), Some("Let me think.")], "{api}");
    }
}

#[tokio::test]
async fn think_tags_are_folded_and_an_output_limit_is_noted() {
    let rig = started().await;
    let chunk = |content, finish: Value| {
        format!("data: {}\n\n", json!({"choices": [{"delta": {"content": content}, "finish_reason": finish}]}))
    };
    let body = chunk("<thi", Value::Null) + &chunk("nk>Hm.</think>It is", Value::Null) + &chunk(" a", json!("length"));
    let headers = vec![("content-type".into(), "text/event-stream".into())];
    rig.sim.set("a1", Behaviour::Raw { status: 200, headers, body });
    let answer = &Chat::new(&rig).await.say(&rig, "Hello").await["messages"][1];
    assert_eq!([&answer["reasoning"], &answer["text"]], ["Hm.", "It is a"]);
    assert!(text(&answer["note"]).contains("output limit"), "{answer}");
}

#[tokio::test]
async fn a_spent_chain_names_every_attempt_and_retry_stores_the_message_once() {
    let rig = started().await;
    rig.sim.set("a1", Behaviour::Overloaded);
    rig.sim.set("a2", LIMITED);
    rig.sim.set("b1", Behaviour::BadKey);
    let chat = Chat::new(&rig).await;
    let view = chat.say(&rig, "Hello").await;
    let reasons: Vec<_> = items(&view["error"]["attempts"]).iter().map(|attempt| text(&attempt["reason"])).collect();
    assert_eq!(reasons, ["overloaded", "overloaded", "overloaded", "rate_limit", "auth"]);
    assert!(!view.to_string().contains(crate::harness::KEY_B));

    rig.sim.heal_all();
    chat.press(&rig, "retry").await;
    let view = chat.settled(&rig).await;
    assert_eq!((transcript(&view), &view["error"]), (vec!["Hello (answered)".into(), "from a1".into()], &Value::Null));
}

#[tokio::test]
async fn retry_replaces_an_answer_and_a_double_press_runs_once() {
    let rig = started().await;
    let chat = Chat::new(&rig).await;
    assert_eq!(call(&rig, Method::POST, &chat.path("retry"), json!({})).await.status, 409);
    chat.say(&rig, "Hello").await;
    rig.sim.script("a1", [Behaviour::Silent, Behaviour::says("second thoughts")]);
    assert_eq!(chat.press(&rig, "retry").await["duplicate"], false);
    assert_eq!(chat.press(&rig, "retry").await["duplicate"], true);
    rig.sim.wait_for(|call| call.serial == 2).await;
    chat.press(&rig, "abort").await;
    assert_eq!(transcript(&chat.settled(&rig).await), ["Hello (stopped)", "from a1"]);

    chat.press(&rig, "retry").await;
    assert_eq!(transcript(&chat.settled(&rig).await), ["Hello (answered)", "second thoughts"]);
    assert_eq!((last_prompt(&rig), rig.called().len()), (vec!["user: Hello".into()], 3));
}

#[tokio::test]
async fn stop_hangs_up_keeps_the_text_apart_and_lets_the_queue_go_on() {
    let rig = started().await;
    rig.sim.script("a1", [Answer::text("so far and no further").breaking_after(2, Break::Stalled)]);
    let chat = Chat::new(&rig).await;
    for text in ["one", "two", "three"] {
        chat.send(&rig, text).await;
    }
    let view = chat.view_when(&rig, |view| view["turn"]["text"].as_str().is_some_and(|it| it.contains("far"))).await;
    assert_eq!(transcript(&view), ["one (running)", "two (queued)", "three (queued)"]);

    chat.press(&rig, "abort").await;
    rig.sim.wait_for(|call| call.hung_up).await;
    let view = chat.settled(&rig).await;
    assert_eq!(transcript(&view), ["one (stopped)", "two (answered)", "from a1", "three (answered)", "from a1"]);
    assert_eq!(text(&view["messages"][0]["partial"]).trim(), "so far");
    assert_eq!(last_prompt(&rig), ["user: one\n\ntwo", "assistant: from a1", "user: three"]);
    assert!(rig.cooling().await.is_empty());
}

#[tokio::test]
async fn an_idempotency_key_stores_a_message_once_across_a_restart() {
    let mut rig = started().await;
    let chat = Chat::new(&rig).await;
    let send = |rig: &Rig, text: &str| {
        let request = rig.request(Method::POST, &chat.path("messages")).header("idempotency-key", "k");
        Reply::of(request.json(&json!({"text": text})))
    };
    let replies = tokio::join!(send(&rig, "Hello"), send(&rig, "Hello"));
    assert_ne!(replies.0.documents()[0]["duplicate"], replies.1.documents()[0]["duplicate"]);
    chat.settled(&rig).await;
    rig.kill();
    rig.launch().await;
    assert_eq!(send(&rig, "Hello").await.documents()[0]["duplicate"], true);
    assert_eq!(send(&rig, "Something else").await.status, 409);
    assert_eq!(transcript(&chat.settled(&rig).await), ["Hello (answered)", "from a1"]);
}

#[tokio::test]
async fn a_history_too_long_for_every_model_is_explained_kept_and_does_not_wedge_the_session() {
    let rig = started().await;
    let overflow = json!({"error": {"code": "context_length_exceeded", "message": "maximum context length is 8192"}});
    let chat = Chat::new(&rig).await;
    chat.say(&rig, "small").await;
    for model in ["a1", "a2", "b1"] {
        rig.sim.script(model, [Behaviour::raw(400, overflow.to_string())]);
    }
    let message = &chat.say(&rig, "huge").await["error"]["message"];
    assert!(text(message).contains("too long") && text(message).contains("/new"), "{message}");

    let view = chat.say(&rig, "small again").await;
    assert_eq!(transcript(&view)[..4], ["small (answered)", "from a1", "huge (failed)", "small again (answered)"]);
    assert_eq!(last_prompt(&rig), ["user: small", "assistant: from a1", "user: small again"]);
}

#[tokio::test]
async fn a_session_has_its_agent_and_prompt_and_survives_the_agents_removal() {
    let coder = json!({"coder": {"model": "b/b1", "systemPrompt": "You write code."}});
    let mut rig = Rig::with(|config| config["agents"]["entries"] = coder).await;
    let chat = Chat::with(&rig, json!({"agent": "coder"})).await;
    assert_eq!(chat.next_speaker(&rig).await, "b/b1");
    assert_eq!(last_prompt(&rig)[0], "system: You write code.");
    call(&rig, Method::PATCH, &chat.0, json!({"systemPrompt": "Be brief."})).await;
    chat.next_speaker(&rig).await;
    assert_eq!(last_prompt(&rig)[0], "system: Be brief.");

    rig.reconfigure(|config| config["agents"]["entries"] = json!({})).await;
    let calls = rig.called().len();
    assert!(text(&chat.say(&rig, "Hello").await["error"]["message"]).contains("`coder` is no longer configured"));
    assert_eq!(rig.called().len(), calls, "the prompt went to a chain that its owner did not choose");
    chat.send(&rig, "/model main").await;
    assert_eq!(chat.next_speaker(&rig).await, "a/a1");
}

#[tokio::test]
async fn sessions_are_titled_listed_paged_and_exported() {
    let rig = started().await;
    let (first, second) = (Chat::new(&rig).await, Chat::with(&rig, json!({"title": " Čaj\n\u{1b}time "})).await);
    for text in ["one", "two", "three"] {
        first.say(&rig, text).await;
    }
    let titles = async |query: &str| {
        let list = rig.get(&format!("/api/sessions{query}")).await;
        items(&list["sessions"]).iter().map(|session| text(&session["title"]).to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(titles("").await, ["one", "Čaj time"]);
    assert_eq!(titles("?q=čAJ").await, ["Čaj time"]);
    assert_eq!(titles("?limit=1&offset=1").await, ["Čaj time"]);
    assert_eq!(rig.get(&second.0).await["messages"], json!([]));

    let last = rig.get(&format!("{}?limit=3", first.0)).await;
    let earlier = rig.get(&format!("{}?limit=3&before={}", first.0, last["messages"][0]["id"])).await;
    assert_eq!([&earlier["hasMore"], &last["hasMore"]], [false, true]);
    assert_eq!([transcript(&earlier), transcript(&last)].concat(), transcript(&rig.get(&first.0).await));

    let page = Reply::of(rig.request(Method::GET, &first.path("export"))).await.body;
    assert!(page.starts_with("# one\n") && page.contains("## You\n\ntwo\n\n## a/a1\n\nfrom a1\n"), "{page}");
    assert_eq!(rig.get(&first.path("export?format=json")).await, rig.get(&first.0).await);
}

#[tokio::test]
async fn deleting_a_session_hangs_up_and_takes_its_text_off_the_disk() {
    let rig = started().await;
    let chat = Chat::new(&rig).await;
    chat.say(&rig, "my-private-words").await;
    rig.sim.set("a1", Behaviour::Silent);
    chat.send(&rig, "and more").await;
    rig.sim.wait_for(|call| call.serial == 2).await;
    assert_eq!(call(&rig, Method::DELETE, &chat.0, json!({})).await.status, 204);
    rig.sim.wait_for(|call| call.hung_up).await;
    assert_eq!(call(&rig, Method::GET, &chat.0, json!({})).await.status, 404);
    for file in std::fs::read_dir(rig.home().folder()).unwrap().map(|entry| entry.unwrap().path()) {
        let bytes = if file.ends_with("last-valid") { Vec::new() } else { std::fs::read(&file).unwrap() };
        assert!(!String::from_utf8_lossy(&bytes).contains("my-private-words"), "{file:?}");
    }
}

#[tokio::test]
async fn bad_input_is_refused_with_its_cause_and_stores_nothing() {
    let rig = started().await;
    let chat = Chat::new(&rig).await;
    let (messages, huge) = (chat.path("messages"), json!({"text": "x".repeat(8 << 20)}).to_string());
    let cases = [
        (Method::POST, &*messages, "{", 400, "not the JSON"),
        (Method::POST, &messages, "", 400, "missing field `text`"),
        (Method::POST, &messages, r#"{"text": " \n"}"#, 400, "empty"),
        (Method::POST, &messages, &huge, 413, "8 MiB"),
        (Method::POST, "/api/sessions/nope/messages", r#"{"text": "x"}"#, 404, "no session"),
        (Method::POST, "/api/sessions/nope/abort", "", 404, "no session"),
        (Method::POST, "/api/sessions", r#"{"agent": "nope"}"#, 404, "Choose from: main"),
        (Method::PATCH, &chat.0, r#"{"name": "x"}"#, 400, "unknown field `name`"),
        (Method::GET, "/api/sessions?limit=-1", "", 400, "limit"),
        (Method::GET, "/api/sessions/%FF", "", 400, "UTF-8"),
        (Method::GET, "/api/requests?before=x", "", 400, "`next`"),
        (Method::GET, "/api/requests/req_1", "", 404, "no request"),
        (Method::POST, "/api/cooldowns/reset", r#"{"targets": ["c"]}"#, 404, "a/a1"),
        (Method::POST, "/api/cooldowns/reset", r#"{"target": "a"}"#, 400, "`targets`"),
        (Method::GET, "/api/cooldowns/reset", "", 405, "openapi.json"),
        (Method::GET, "/api/nope", "", 404, "openapi.json"),
        (Method::POST, "/api/demo/faults", "", 404, "pinchhit demo"),
    ];
    for (method, path, body, status, words) in cases {
        let reply = Reply::of(rig.request(method, path).body(body.to_owned())).await;
        assert!(reply.status == status && reply.error().unwrap().contains(words), "{path}: {reply:?}");
    }
    assert_eq!(rig.get(&chat.0).await["messages"], json!([]));
    assert_eq!(rig.get("/api/sessions").await["total"], 1);
}

#[tokio::test]
async fn a_key_that_is_echoed_in_pieces_is_neither_shown_nor_stored() {
    let rig = started().await;
    let event = |text| format!("data: {}\n\n", json!({"choices": [{"delta": {"content": text}}]}));
    let (start, end) = crate::harness::KEY_A.split_at(11);
    rig.sim.set("a1", Behaviour::raw(200, event(start) + &event(end) + "data: [DONE]\n\n"));
    let (chat, mut listener) = (Chat::new(&rig).await, Listener::open(&rig, "").await);
    assert_eq!(transcript(&chat.say(&rig, "Hello").await), ["Hello (answered)", "[key]"]);
    let events = listener.until_idle().await;
    assert_eq!(events.iter().filter_map(|event| event["text"].as_str()).collect::<String>(), "[key]");
}

#[tokio::test]
async fn a_quoted_prompt_reaches_neither_model_status_nor_a_chat() {
    let rig = started().await;
    let prompt = "Patient 4711 takes warfarin and asks about surgery";
    for (status, padding) in [(500, 0), (403, 0), (429, protocol::LARGE_BODY_BYTES)] {
        rig.post("/api/cooldowns/reset", json!({})).await;
        rig.sim.set(
            "a1",
            Behaviour::raw(status, json!({"error": {"message": format!("Rejected: {prompt}")}}).to_string()),
        );
        rig.ask_with(json!({"messages": [{"role": "user", "content": " ".repeat(padding) + prompt}]})).await;
        let session = rig.post("/api/sessions", json!({})).await;
        let path = format!("/api/sessions/{}", text(&session["id"]));
        rig.post(&format!("{path}/messages"), json!({"text": "/status"})).await;
        let shown =
            json!([rig.get("/api/models").await, rig.get("/api/status").await, rig.get(&path).await]).to_string();
        assert!(shown.contains("Rejected:") && !shown.contains("warfarin"), "{shown}");
    }
}
