use std::fs;

use sim::{Answer, Break};

use super::*;

#[tokio::test]
async fn a_crash_shows_as_an_error_ready_for_retry() {
    let mut rig = started().await;
    rig.sim.script("a1", [Answer::text("half of it").breaking_after(1, Break::Stalled)]);
    let chat = Chat::new(&rig).await;
    chat.send(&rig, "one").await;
    chat.send(&rig, "two").await;
    chat.view_when(&rig, |view| view["turn"]["phase"] == "answering").await;
    rig.kill();
    rig.launch().await;
    let view = rig.get(&chat.0).await;
    assert_eq!(
        (&view["state"], transcript(&view)),
        (&json!("idle"), vec!["one (failed)".into(), "two (failed)".into()])
    );
    assert!(text(&view["error"]["message"]).contains("Retry"));
    chat.press(&rig, "retry").await;
    assert_eq!(transcript(&chat.settled(&rig).await), ["one (failed)", "two (answered)", "from a1"]);
}

#[tokio::test]
async fn no_message_is_acknowledged_into_a_file_that_has_been_moved_or_replaced() {
    let mut rig = started().await;
    let (file, backup) = (rig.home().database_file(), rig.scratch().join("backup.db"));
    let refusal = async |rig: &Rig, chat: &Chat| {
        call(rig, Method::POST, &chat.path("messages"), json!({"text": "lost"})).await.status
    };
    let old = Chat::new(&rig).await;
    old.say(&rig, "one").await;
    fs::rename(&file, &backup).unwrap();
    assert_eq!(refusal(&rig, &old).await, 404);
    let new = Chat::new(&rig).await;
    fs::rename(&backup, &file).unwrap();
    assert_eq!(refusal(&rig, &new).await, 404);
    old.say(&rig, "two").await;
    rig.kill();
    rig.launch().await;
    assert_eq!(transcript(&rig.get(&old.0).await), ["one (answered)", "from a1", "two (answered)", "from a1"]);
}

#[tokio::test]
async fn sessions_at_rest_can_be_backed_up_and_restored_by_plain_copies() {
    let mut rig = started().await;
    let (file, backup) = (rig.home().database_file(), rig.scratch().join("backup.db"));
    let is_at_rest = async || (file.with_extension("db-wal").metadata().unwrap().len() == 0).then_some(());
    let chat = Chat::new(&rig).await;
    chat.say(&rig, "one").await;
    wait_until("the rest", is_at_rest).await;
    fs::copy(&file, &backup).unwrap();
    chat.say(&rig, &"a mistake ".repeat(5000)).await;
    wait_until("the rest", is_at_rest).await;
    // The gateway does one thing at a time with the file, so after this it is done with it.
    rig.get(&chat.0).await;

    let bytes = fs::read(&backup).unwrap();
    for part in [&[], &bytes[..bytes.len() / 2]] {
        fs::write(&file, part).unwrap();
        assert_eq!(call(&rig, Method::POST, &chat.path("messages"), json!({"text": "mid-copy"})).await.status, 500);
        assert!(fs::read(&file).unwrap() == part);
    }
    fs::copy(&backup, &file).unwrap();
    chat.say(&rig, "two").await;
    rig.kill();
    rig.launch().await;
    assert_eq!(transcript(&rig.get(&chat.0).await), ["one (answered)", "from a1", "two (answered)", "from a1"]);
}

#[tokio::test]
async fn two_hundred_kills_lose_no_acknowledged_message_and_leave_no_session_stuck() {
    tokio::join!(kill_at_random(1), kill_at_random(2), kill_at_random(3), kill_at_random(4));
}

async fn kill_at_random(seed: u64) {
    const ANSWER: &str = "a whole answer of several words";
    let (mut rig, mut random) = (Rig::start().await, fastrand::Rng::with_seed(seed));
    rig.sim.set("a1", Answer::text(ANSWER).paced(Duration::from_millis(1)));
    let chats = [Chat::new(&rig).await, Chat::new(&rig).await];
    let mut acknowledged = [Vec::new(), Vec::new()];
    for round in 0..50 {
        // The first is awaited, so that every round has something to lose however slow the machine is.
        acknowledged[round % 2].push(chats[round % 2].send(&rig, &format!("{round}")).await["message"].clone());
        let template = |chat: &Chat| rig.request(Method::POST, &chat.path("messages"));
        let requests: Vec<_> =
            (0..6).map(|n| template(&chats[n % 2]).json(&json!({"text": format!("{round}.{n}")}))).collect();
        let sending = async {
            for (n, request) in requests.into_iter().enumerate() {
                let Ok(response) = request.send().await else { break };
                assert_eq!(response.status(), 200);
                let Ok(accepted) = response.json::<Value>().await else { break };
                acknowledged[n % 2].push(accepted["message"].clone());
            }
        };
        let killing = async {
            tokio::time::sleep(Duration::from_micros(random.u64(..60_000))).await;
            rig.kill();
        };
        tokio::join!(sending, killing);
        rig.launch().await;
        for (chat, acknowledged) in chats.iter().zip(&acknowledged) {
            let view = rig.get(&chat.0).await;
            assert_eq!(view["state"], "idle", "seed {seed}, round {round}");
            let stored = |id: &Value| items(&view["messages"]).iter().find(|message| message["id"] == *id);
            for message in acknowledged {
                let question = stored(&message["id"]).unwrap_or_else(|| panic!("seed {seed} lost {message}"));
                assert_eq!(question["text"], message["text"]);
                match stored(&json!(message["id"].as_u64().unwrap() + 1)) {
                    Some(answer) => assert_eq!([&question["state"], &answer["text"]], ["answered", ANSWER]),
                    None => assert!(question["state"] == "failed" && question["error"].is_object(), "{question}"),
                }
            }
        }
    }
    for chat in chats {
        assert_eq!(chat.next_speaker(&rig).await, "a/a1");
    }
}

/// Leaves a first process draining with `chat`'s turn stalled and one more message queued, and starts a second.
async fn restart_during_a_turn(rig: &mut Rig, chat: &Chat) -> Rig {
    rig.sim.script("a1", [Behaviour::Silent]);
    chat.send(rig, "one").await;
    chat.send(rig, "two").await;
    rig.sim.wait_for(|_| true).await;
    let mut next = rig.drain_beside_another().await;
    next.launch().await;
    next
}

#[tokio::test]
async fn a_new_process_queues_behind_the_draining_one_and_can_stop_its_turn() {
    let mut old = started().await;
    let chat = Chat::new(&old).await;
    let mut follower = Listener::open(&old, &format!("?session={}", chat.id())).await;
    let new = restart_during_a_turn(&mut old, &chat).await;
    chat.send(&new, "three").await;
    assert_eq!(transcript(&new.get(&chat.0).await), ["one (running)", "two (queued)", "three (queued)"]);

    let mut listener = Listener::open(&new, "").await;
    chat.press(&new, "abort").await;
    let expected = ["one (stopped)", "two (answered)", "from a1", "three (answered)", "from a1"];
    assert_eq!(transcript(&chat.settled(&new).await), expected);
    assert_eq!(last_prompt(&old), ["user: one\n\ntwo", "assistant: from a1", "user: three"]);
    listener.until(|event| event["type"] == "resync").await;
    follower.until(|event| event["message"]["role"] == "assistant").await;
    assert!(old.exit_status().await.success());
    assert_eq!(items(&new.get("/api/requests").await["requests"]).len(), 3);
}

#[tokio::test]
async fn a_draining_process_that_dies_frees_its_sessions() {
    let mut old = started().await;
    let chat = Chat::new(&old).await;
    let new = restart_during_a_turn(&mut old, &chat).await;
    chat.send(&new, "three").await;
    old.kill();
    assert_eq!(transcript(&chat.settled(&new).await), ["one (failed)", "two (failed)", "three (answered)", "from a1"]);
}

#[tokio::test]
async fn a_newer_or_damaged_database_is_refused_untouched_and_the_models_serve() {
    /// Where SQLite's file header keeps `user_version`.
    const VERSION: std::ops::Range<usize> = 60..64;
    const MAGIC: std::ops::Range<usize> = 0..4;
    let mut rig = started().await;
    let chat = Chat::new(&rig).await;
    let (log, sessions) = (rig.home().request_log_file(), rig.home().database_file());
    for (file, place, words) in
        [(&log, VERSION, "newer pinchhit"), (&sessions, VERSION, "newer pinchhit"), (&sessions, MAGIC, "damaged")]
    {
        rig.terminate();
        rig.exit_status().await;
        let sound = fs::read(file).unwrap();
        let mut bytes = sound.clone();
        bytes[place].copy_from_slice(&999u32.to_be_bytes());
        fs::write(file, &bytes).unwrap();
        rig.launch().await;
        assert_eq!(rig.attempts(&rig.ask().await).await, ["a/a1 ok"]);
        let status = rig.get("/api/status").await;
        let error = text(&status["storageError"]);
        assert!(error.contains(words) && error.contains(file.to_str().unwrap()), "{error}");
        let sent = call(&rig, Method::POST, &chat.path("messages"), json!({"text": "/help"})).await;
        assert_eq!(sent.error().is_some_and(|error| error.contains(words)), *file == sessions, "{sent:?}");
        rig.terminate();
        assert!(rig.exit_status().await.success() && fs::read(file).unwrap() == bytes);

        fs::write(file, sound).unwrap();
        rig.launch().await;
        assert_eq!(rig.get("/api/status").await["storageError"], Value::Null);
    }
}

/// A limit on the size of files, which the kernel can change while the gateway runs, stands in for the full disk.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_full_disk_gives_errors_loses_nothing_and_stops_no_request() {
    use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};

    let mut rig = Rig::stopped().await;
    name_the_answers(&rig);
    rig.launch().await;
    let pid = Pid::from_raw(rig.get("/api/status").await["pid"].as_i64().unwrap() as i32);
    let allow = |current| prlimit(pid, Resource::Fsize, Rlimit { current, ..getrlimit(Resource::Fsize) }).unwrap();

    let chat = Chat::new(&rig).await;
    rig.sim.script("a1", [Behaviour::Silent]);
    chat.send(&rig, "one").await;
    chat.send(&rig, "two").await;
    rig.sim.wait_for(|_| true).await;
    allow(Some(0));

    let refused = call(&rig, Method::POST, &chat.path("messages"), json!({"text": "three"})).await;
    assert!(refused.status == 507 && refused.error().unwrap().contains("disk is full"), "{refused:?}");
    chat.press(&rig, "abort").await;
    let view = chat.settled(&rig).await;
    assert_eq!(transcript(&view), ["one (stopped)", "two (failed)"]);
    assert!(text(&view["error"]["message"]).contains("disk is full") && view["messages"][1]["partial"] == "from a1");

    let reply = rig.ask().await;
    wait_until("the log's error", async || rig.get("/api/status").await["storageError"].as_str().map(drop)).await;
    assert_eq!((reply.text(), rig.attempts(&reply).await), ("from a1".into(), vec!["a/a1 ok".into()]));
    assert_eq!(chat.send(&rig, "/reset-cooldown").await["failed"], false);

    allow(getrlimit(Resource::Fsize).current);
    chat.press(&rig, "retry").await;
    chat.settled(&rig).await;
    rig.terminate();
    rig.exit_status().await;
    rig.launch().await;
    assert_eq!(transcript(&rig.get(&chat.0).await), ["one (failed)", "two (answered)", "from a1"]);
    assert_eq!(rig.attempts(&reply).await, ["a/a1 ok"]);
}
