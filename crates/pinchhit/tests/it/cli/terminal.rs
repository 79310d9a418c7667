//! What differs on a terminal, here one of 60 columns that util-linux's `script` provides.
#![cfg(target_os = "linux")]

use std::process::Command;

use sim::{Answer, Behaviour};
use tokio::io::AsyncWriteExt;

use super::{LIMITED, Live, run};
use crate::harness::{Rig, TOKEN};

pub(super) fn on_terminal(rig: &Rig, line: &str) -> Live {
    let mut script = rig.in_scratch(Command::new("script"));
    script.args(["-qec", &format!("stty cols 60 rows 50; exec \"$BINARY\" {line}"), "/dev/null"]);
    script.env("BINARY", env!("CARGO_BIN_EXE_pinchhit")).env("TERM", "xterm").env("NO_COLOR", "1");
    Live::of(script)
}

async fn press(terminal: &mut Live, keys: &str) {
    terminal.child.stdin.as_mut().unwrap().write_all(keys.as_bytes()).await.unwrap();
}

#[tokio::test]
async fn serve_shows_the_link_there_and_not_in_the_log() {
    let rig = Rig::stopped().await;
    rig.save_config();
    let mut serve = on_terminal(&rig, "serve");
    serve.until(&format!("/#token={TOKEN}")).await;
    press(&mut serve, "\x03").await;
    serve.until("stopped").await;
    serve.end().await.says(&[]);
    assert!(!run(&rig, "logs").await.says(&["listening"]).out.contains(TOKEN));
}

#[tokio::test]
async fn reports_fit_its_width() {
    let rig = Rig::start().await;
    rig.sim.set("a1", LIMITED);
    rig.ask().await.text();
    for line in ["models", "requests", "status", "explain"] {
        let shown = on_terminal(&rig, line).end().await.says(&["a/a1", "a/a2"]).out;
        assert!(!shown.contains('\x1b') && shown.lines().all(|line| line.chars().count() <= 60), "{shown}");
    }
}

#[tokio::test]
async fn chat_streams_stops_retries_and_marks_a_cut_answer() {
    let rig = Rig::start().await;
    rig.sim.script("a1", [Behaviour::Silent, Answer::text("first words then never").cut_after(2)]);
    let mut chat = on_terminal(&rig, "chat");
    chat.until("Chatting with main").await;
    press(&mut chat, "hello\r").await;
    rig.sim.wait_for(|_| true).await;
    press(&mut chat, "\x03").await;
    chat.until("Stopped.").await;

    press(&mut chat, "/ret\t\r").await;
    let shown = chat.until("— Answered").await;
    let places = ["first words", "thrown away", "simulated answer"].map(|words| shown.find(words));
    assert!(places[0].is_some() && places.is_sorted(), "{shown}");
    press(&mut chat, "/exit\r").await;
    chat.until("pinchhit chat --session").await;
}
