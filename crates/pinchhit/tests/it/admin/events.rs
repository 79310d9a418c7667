use sim::Answer;

use super::*;

/// The running turn's text after these events, by the rule that clients follow.
fn replay(mut turn: Value, events: &[Value]) -> String {
    for event in events {
        let held = turn["seq"].as_u64();
        match text(&event["type"]) {
            "turn" if event["turn"]["seq"].as_u64() > held => turn = event["turn"].clone(),
            "text" if event["seq"].as_u64() > held => {
                turn = json!({"seq": event["seq"], "text": text(&turn["text"]).to_owned() + text(&event["text"])});
            }
            _ => {}
        }
    }
    text(&turn["text"]).to_owned()
}

#[tokio::test]
async fn a_turn_says_why_it_waits_and_takes_back_a_cut_answer() {
    let rig = started().await;
    rig.sim.set("a1", Behaviour::Overloaded);
    rig.sim.set("a2", Answer::text("this will be cut short").paced(Duration::from_millis(2)).cut_after(3));
    let chat = Chat::new(&rig).await;
    let mut listener = Listener::open(&rig, "").await;
    chat.send(&rig, "Hello").await;
    let events = listener.until_idle().await;

    let statuses: Vec<_> = events.iter().filter_map(|event| event["turn"]["status"].as_str()).collect();
    for status in ["Asking a/a1", "a/a1 is overloaded, retry 2 of 2", "a/a1 is overloaded, asking a/a2"] {
        assert!(statuses.contains(&status), "{statuses:#?}");
    }
    assert!(events.iter().any(|event| event["type"] == "cooldown_entered" && event["cooldown"]["target"] == "a/a1"));
    assert!(events.iter().any(|event| event["type"] == "request" && event["request"]["model"] == "b/b1"));
    assert_eq!(replay(Value::Null, &events), "from b1");
    let [.., answer, question, _idle] = &events[..] else { panic!() };
    assert_eq!([&answer["message"]["text"], &question["message"]["state"]], ["from b1", "answered"]);
}

#[tokio::test]
async fn once_the_fallbacks_have_failed_a_turn_says_that_it_still_waits_for_the_slow_primary() {
    let rig = Rig::with(|config| config["agents"]["defaults"]["timeouts"] = json!({"idleSeconds": 1})).await;
    rig.sim.set("a1", Behaviour::Silent);
    rig.sim.set("a2", LIMITED);
    rig.sim.set("b1", Behaviour::BadKey);
    let chat = Chat::new(&rig).await;
    chat.send(&rig, "Hello").await;
    let status = "b/b1 rejected the API key, still waiting for a/a1";
    let view = chat.view_when(&rig, |view| view["turn"]["status"] == status).await;
    assert_eq!((&view["turn"]["model"], &view["turn"]["fallback"]), (&json!("a/a1"), &json!(false)));
}

#[tokio::test]
async fn a_snapshot_from_any_moment_joins_the_events_without_gap_or_repeat() {
    let rig = started().await;
    let answer: String = (0..200).map(|number| format!("{number} ")).collect();
    rig.sim.set("a1", Answer::text(&answer).paced(Duration::from_millis(2)));
    let (chat, other) = (Chat::new(&rig).await, Chat::new(&rig).await);
    let mut listener = Listener::open(&rig, &format!("?session={}", chat.id())).await;
    other.send(&rig, "Not for this listener").await;
    chat.send(&rig, "Hello").await;
    let snapshots = std::cell::RefCell::new(vec![Value::Null]);
    let watch = |view: &Value| {
        snapshots.borrow_mut().push(view["turn"].clone());
        view["state"] == "idle"
    };
    let (events, _) = tokio::join!(listener.until_idle(), chat.view_when(&rig, watch));
    assert!(!json!(events).to_string().contains(other.id()));
    for snapshot in snapshots.into_inner() {
        assert_eq!(replay(snapshot, &events), answer);
    }
}

#[tokio::test]
async fn resets_and_reloads_are_announced_and_the_stream_ends_with_the_gateway() {
    let mut rig = started().await;
    rig.sim.script("a1", [LIMITED]);
    rig.ask().await;
    let mut listener = Listener::open(&rig, "").await;
    rig.post("/api/cooldowns/reset", json!({})).await;
    assert_eq!(listener.next().await.unwrap(), json!({"type": "cooldown_left", "target": "a/a1"}));
    rig.reconfigure(|config| config["agents"]["defaults"]["model"]["fallbacks"] = json!([])).await;
    listener.until(|event| event["type"] == "config").await;
    rig.terminate();
    assert_eq!(listener.next().await, None);
    assert!(rig.exit_status().await.success());
}
