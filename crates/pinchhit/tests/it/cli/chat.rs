use rustix::process::Signal;
use sim::{Answer, Behaviour};
use tokio::io::AsyncWriteExt;

use super::{Live, run};
use crate::harness::Rig;

async fn latest_session(rig: &Rig) -> String {
    run(rig, "sessions --json").await.json()["sessions"][0]["id"].as_str().unwrap().to_owned()
}

#[tokio::test]
async fn a_pipe_gets_one_whole_answer_and_none_of_a_cut_one() {
    let rig = Rig::start().await;
    rig.sim.set("a1", Answer::text("this one never gets to its end").cut_after(4));
    rig.sim.set("a2", Behaviour::says("The whole answer."));
    let ran = run(&rig, "chat hello").await;
    assert_eq!((ran.code, ran.out.as_str()), (0, "The whole answer.\n"), "{ran:?}");
    assert!(ran.err.contains("a/a2"), "{ran:?}");
}

#[tokio::test]
async fn standard_input_is_the_message_or_a_part_of_it() {
    let rig = Rig::start().await;
    for (line, sent) in [("chat", "// one\ntwo"), ("chat Sum up: -", "Sum up:\n\n// one\ntwo")] {
        let mut chat = Live::start(&rig, line);
        chat.child.stdin.as_mut().unwrap().write_all(b"// one\ntwo\n").await.unwrap();
        chat.end().await.says(&[]);
        assert_eq!(rig.sim.calls().pop().unwrap().json()["messages"][0]["content"], sent);
    }
    run(&rig, "chat /nope").await.fails(2, &["/nope", "/help"]);
    run(&rig, "chat").await.fails(2, &["empty"]);
    run(&rig, "chat hi --agent nobody").await.fails(2, &["nobody", "main"]);
    run(&rig, "chat hi --session nothing").await.fails(2, &["nothing"]);
}

#[tokio::test]
async fn a_byte_that_is_not_utf8_does_not_refuse_the_input() {
    let rig = Rig::start().await;
    let mut chat = Live::start(&rig, "chat");
    chat.child.stdin.as_mut().unwrap().write_all(b"+ caf\xe9 au lait").await.unwrap();
    chat.end().await.says(&[]);
    assert_eq!(rig.sim.calls().pop().unwrap().json()["messages"][0]["content"], "+ caf\u{fffd} au lait");
}

#[tokio::test]
async fn a_refused_message_leaves_no_session_to_be_continued() {
    let rig = Rig::start().await;
    run(&rig, "chat hello").await.says(&[]);
    let session = latest_session(&rig).await;
    for line in ["chat /tmp is full", "chat --continue /tmp is full"] {
        run(&rig, line).await.fails(2, &["/tmp"]);
        assert_eq!(latest_session(&rig).await, session);
    }
}

#[tokio::test]
async fn a_command_that_only_reports_leaves_no_session_but_a_choice_of_model_does() {
    let rig = Rig::start().await;
    run(&rig, "chat hello").await.says(&[]);
    let session = latest_session(&rig).await;
    for line in ["chat /status", "chat /help --json", "chat /model", "chat /reset-cooldown", "chat --continue /status"]
    {
        run(&rig, line).await.says(&[]);
        assert_eq!(latest_session(&rig).await, session, "{line}");
    }
    assert!(run(&rig, "chat /status --json").await.json()["session"].is_null());
    run(&rig, "chat /model b/b1").await.says(&[]);
    assert!(run(&rig, "chat --continue hello").await.err.contains("b/b1"));
    run(&rig, "chat /new").await.says(&[]);
    assert!(run(&rig, "chat --continue hello").await.err.contains("a/a1"));
}

#[tokio::test]
async fn a_spent_chain_names_every_attempt_and_can_be_retried() {
    let rig = Rig::start().await;
    for model in ["a1", "a2", "b1"] {
        rig.sim.set(model, Behaviour::Overloaded);
    }
    run(&rig, "chat hello").await.fails(1, &["a/a1", "a/a2", "b/b1", "overloaded", "3 times", "/retry"]);
    rig.sim.set("a1", Behaviour::says("Back again."));
    run(&rig, "chat --continue /retry").await.says(&["Back again."]);
    run(&rig, "chat --continue /model b/b1").await.says(&["b/b1"]);
    let shown = run(&rig, &format!("sessions show {}", latest_session(&rig).await)).await.says(&["Back again."]);
    assert_eq!(shown.out.matches("hello").count(), 1);
}

#[tokio::test]
async fn ctrl_c_stops_the_turn_and_frees_the_session() {
    let rig = Rig::start().await;
    rig.sim.script("a1", [Behaviour::Silent, Behaviour::says("Here.")]);
    let chat = Live::start(&rig, "chat anyone?");
    rig.sim.wait_for(|_| true).await;
    chat.signal(Signal::INT);
    chat.end().await.fails(130, &["Stopped"]);
    rig.sim.wait_for(|call| call.hung_up).await;
    run(&rig, "chat --continue again").await.says(&["Here."]);
}

#[tokio::test]
async fn a_turn_that_a_crash_ends_is_reported_when_the_gateway_is_back() {
    let mut rig = Rig::start().await;
    rig.sim.set("a1", Behaviour::Silent);
    let chat = Live::start(&rig, "chat anyone?");
    rig.sim.wait_for(|_| true).await;
    rig.kill();
    rig.launch().await;
    chat.end().await.fails(1, &["/retry"]);
}

#[tokio::test]
async fn sessions_can_be_renamed_exported_and_deleted() {
    let rig = Rig::start().await;
    run(&rig, "sessions").await.says(&["No sessions yet"]);
    run(&rig, "chat --continue hi").await.fails(2, &["no session"]);
    rig.sim.set("a1", Behaviour::says("Take the bus."));
    run(&rig, "chat Which way?").await.says(&[]);
    let id = latest_session(&rig).await;
    run(&rig, &format!("sessions rename {id} Travel")).await.says(&["Travel"]);
    run(&rig, "sessions list trav").await.says(&[&id, "Travel"]);
    run(&rig, &format!("sessions export {id}")).await.says(&["# Travel", "Which way?", "Take the bus."]);
    run(&rig, &format!("sessions delete {id}")).await.fails(2, &["--yes"]);
    run(&rig, &format!("sessions delete {id} --yes")).await.says(&["Deleted"]);
    run(&rig, &format!("sessions show {id}")).await.fails(2, &[&id]);
}

#[tokio::test]
async fn an_empty_id_is_named_and_an_idle_session_is_not_said_to_stop() {
    let rig = Rig::start().await;
    for command in ["sessions show ", "explain ", "chat hi --session "] {
        run(&rig, command).await.fails(2, &["a value is required"]);
    }
    let session = rig.post("/api/sessions", serde_json::json!({})).await;
    run(&rig, &format!("sessions stop {}", session["id"].as_str().unwrap())).await.says(&["No turn is running"]);
}
