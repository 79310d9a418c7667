use super::*;

#[tokio::test]
async fn a_check_tries_each_key_alone_once_and_leaves_health_alone() {
    let rig =
        Rig::with(|config| config["models"]["providers"]["a"]["apiKey"] = json!(["key-one-1234", "key-two-5678"]))
            .await;
    rig.sim.script("a1", [Behaviour::BadKey]);
    let result = rig.post("/api/checks", json!({"model": "a/a1"})).await;
    assert_eq!(rig.called(), ["a1", "a1"]);
    let (dead, alive) = if rig.sim.calls()[0].key.as_deref() == Some("key-one-1234") { (0, 1) } else { (1, 0) };
    assert_eq!([&result["keys"][dead]["ok"], &result["keys"][alive]["ok"]], [false, true]);
    assert!(text(&result["keys"][dead]["remedy"]).contains("models.providers.a.apiKey"), "{result}");
    assert_eq!(rig.get("/api/status").await["cooldowns"], json!([]));
}

#[tokio::test]
async fn a_drill_fakes_each_fault_and_only_the_stall_and_the_cut_call_the_primary() {
    let rig = started().await;
    let cases = [
        ("overload", "overloaded", "a/a2"),
        ("rate_limit", "rate_limit", "a/a2"),
        ("bad_key", "auth", "b/b1"),
        ("blackhole", "provider_timeout", "a/a2"),
        ("stall", "provider_timeout", "a/a2"),
        ("cut", "network", "a/a2"),
    ];
    for (fault, reason, model) in cases {
        let result = rig.post("/api/drills", json!({"agent": "main", "fault": fault})).await;
        assert_eq!([&result["request"]["attempts"][0]["reason"], &result["request"]["model"]], [reason, model]);
        assert_eq!(result["survived"], true);
    }
    assert_eq!(rig.called(), ["a2", "a2", "b1", "a2", "a1", "a2", "a1", "a2"]);
    assert_eq!(rig.get("/api/status").await["cooldowns"], json!([]));

    ["a2", "b1"].iter().for_each(|model| rig.sim.set(model, Behaviour::BadKey));
    assert_eq!(rig.post("/api/drills", json!({"agent": "main", "fault": "overload"})).await["survived"], false);
}

/// A rig whose calls go to `pinchhit demo`'s gateway, with the test's own simulator.
async fn start_demo(edit: impl FnOnce(&mut Rig)) -> (Rig, gateway::Server) {
    let mut rig = Rig::stopped().await;
    name_the_answers(&rig);
    edit(&mut rig);
    let (source, home, demo) = (config::Source::Text(rig.config.to_string()), rig.home(), Some(rig.sim.clone()));
    let server = gateway::start(gateway::Options { source, home, demo, port: None }).unwrap();
    rig.url = server.running().url.clone();
    (rig, server)
}

#[tokio::test]
async fn the_demo_breaks_and_heals_models_and_replays_both_stories() {
    let (rig, server) =
        start_demo(|rig| rig.config["agents"]["defaults"]["timeouts"] = json!({"idleSeconds": 1})).await;
    let faults = |demo: Value| items(&demo["models"]).iter().map(|model| model["fault"].clone()).collect::<Value>();
    let broken = rig.post("/api/demo/faults", json!({"target": "a", "fault": "rate_limit"})).await;
    assert_eq!(faults(broken), json!(["rate_limit", "rate_limit", null]));
    assert_eq!(rig.ask().await.text(), "from b1");
    assert_eq!(
        faults(rig.post("/api/demo/faults", json!({"target": "a/a2"})).await),
        json!(["rate_limit", null, null])
    );

    for (story, answer, cooling) in [("hang", "from a2", &["a/a1"][..]), ("lockout", "from a1", &["a/a2", "b/b1"])] {
        let started = rig.post(&format!("/api/demo/stories/{story}"), json!({})).await;
        let chat = Chat(format!("/api/sessions/{}", text(&started["session"])));
        let view = chat.view_when(&rig, |view| view["messages"][2]["command"] == "/status").await;
        assert_eq!(transcript(&view)[1], answer);
        assert_eq!(rig.cooling().await, cooling);
        assert_eq!(faults(rig.get("/api/demo").await), json!([null, null, null]));
    }
    tokio::task::spawn_blocking(move || server.shutdown()).await.unwrap();
}

#[tokio::test]
async fn a_silent_model_is_replaced_and_every_report_shows_the_evidence() {
    let (rig, server) = start_demo(|_| {}).await;
    for (fault, missing) in [("silence", "no first token for"), ("stall", "no next token for")] {
        rig.post("/api/cooldowns/reset", json!({})).await;
        rig.sim.set("a1", sim::Answer::text("word ".repeat(200)));
        rig.post("/api/demo/faults", json!({"target": "a/a1", "fault": fault})).await;
        rig.ask_with(json!({"stream": true})).await;
        let (request, status) = (&rig.get("/api/requests").await["requests"][0], rig.get("/api/status").await);
        assert_eq!([&request["attempts"][0]["reason"], &request["model"]], ["provider_timeout", "a/a2"]);
        let model = &rig.get("/api/models").await["models"][0];
        for message in [&request["attempts"][0]["message"], &status["cooldowns"][0]["lastError"], &model["lastError"]] {
            assert!(
                text(message).starts_with(missing) && text(message).ends_with("the canary got no response"),
                "{message}"
            );
        }
    }
    tokio::task::spawn_blocking(move || server.shutdown()).await.unwrap();
}

#[tokio::test]
async fn a_remote_thinker_gets_a_logged_canary_without_user_text_in_every_api() {
    let check_api = async |api: protocol::ProviderProtocol| {
        // A `:cloud` id marks a model behind a local address as remote.
        let (rig, server) = start_demo(|rig| {
            rig.config["models"]["providers"]["a"] =
                json!({"baseUrl": rig.sim.base_url(api), "api": api, "apiKey": "key-1234"});
            rig.config["agents"]["defaults"]["model"]["primary"] = json!("a/thinker:cloud");
        })
        .await;
        let thinking = sim::Answer::text("from the thinker").delayed(std::time::Duration::from_secs(4));
        rig.sim.script("thinker:cloud", [thinking.into()]);
        let messages = json!([{"role": "user", "content": "private question"}]);
        let reply = rig.ask_with(json!({"messages": messages, "stream": true})).await;
        assert!(reply.header("x-pinchhit-model").starts_with("a/thinker"), "{api}");
        let canary = &rig.sim.calls()[1];
        assert!(canary.refused.is_none() && !String::from_utf8_lossy(&canary.body).contains("private"), "{canary:?}");
        let logged = rig.get("/api/requests?q=canary").await;
        assert_eq!([&logged["requests"][0]["operation"], &logged["requests"][0]["outcome"]], ["canary", "answered"]);
        assert_eq!(items(&rig.get("/api/requests").await["requests"]).len(), 1);
        tokio::task::spawn_blocking(move || server.shutdown()).await.unwrap();
    };
    futures_util::future::join_all(protocol::ProviderProtocol::ALL.map(check_api)).await;
}
