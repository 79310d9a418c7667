use super::*;

/// A session whose primary has healed long before the end of its cooldown.
async fn locked_out() -> (Rig, Chat) {
    let rig = started().await;
    rig.sim.script("a1", [LIMITED]);
    let chat = Chat::new(&rig).await;
    for _ in 0..2 {
        assert_eq!(chat.next_speaker(&rig).await, "a/a2");
    }
    (rig, chat)
}

#[tokio::test]
async fn each_way_out_of_a_cooldown_gives_the_primary_a_real_attempt() {
    for command in
        ["/reset-cooldown", "/reset-cooldown a b", "/model a/a1", " /MODEL a1", "/model default", "/new", "/retry"]
    {
        let (rig, chat) = locked_out().await;
        assert_eq!(chat.send(&rig, command).await["failed"], false, "{command}");
        assert_eq!(chat.next_speaker(&rig).await, "a/a1", "{command}");
        assert!(rig.cooling().await.is_empty(), "{command}");
        assert!(!last_prompt(&rig).concat().contains('/'), "{command} reached the model");
    }
    let (rig, _) = locked_out().await;
    assert_eq!(Chat::new(&rig).await.next_speaker(&rig).await, "a/a1");
}

#[tokio::test]
async fn status_shows_the_cooldown_with_the_providers_words() {
    let (rig, chat) = locked_out().await;
    let notice = &chat.send(&rig, "/status").await["message"]["text"];
    for words in ["a/a1 → a/a2 → b/b1", "goes to a/a2", "a/a1 is rate-limited", " left", "/reset-cooldown"] {
        assert!(text(notice).contains(words), "{notice}");
    }
}

#[tokio::test]
async fn a_chosen_model_keeps_the_fallbacks_after_it_and_insists_only_once() {
    let rig = started().await;
    rig.sim.script("a2", [LIMITED]);
    let chat = Chat::new(&rig).await;
    chat.send(&rig, "/model a/a2").await;
    for _ in 0..2 {
        assert_eq!(chat.next_speaker(&rig).await, "b/b1");
    }
    assert_eq!(rig.called(), ["a2", "b1", "b1"]);
    assert_eq!(rig.get(&chat.0).await["model"], "a/a2");
}

#[tokio::test]
async fn commands_act_while_a_turn_hangs_and_new_starts_afresh() {
    let rig = started().await;
    rig.sim.script("a1", [Behaviour::Silent]);
    let chat = Chat::new(&rig).await;
    chat.send(&rig, "one").await;
    chat.send(&rig, "two").await;
    rig.sim.wait_for(|_| true).await;
    let help = chat.send(&rig, "/help").await;
    for command in items(&rig.get("/api/commands").await["commands"]) {
        assert!(text(&help["message"]["text"]).contains(text(&command["name"])));
    }
    assert_eq!(chat.send(&rig, "/new").await["session"]["state"], "idle");
    let view = chat.say(&rig, "three").await;
    assert_eq!(transcript(&view), ["one (stopped)", "two (stopped)", "three (answered)", "from a1"]);
    assert_eq!((last_prompt(&rig), rig.called().len()), (vec!["user: three".into()], 2));
}

#[tokio::test]
async fn a_mistyped_command_changes_nothing_and_a_path_is_a_message() {
    let rig = started().await;
    let chat = Chat::new(&rig).await;
    let mistakes = [
        ("/modle a/a2", "/help"),
        ("/model nope", "a/a1"),
        ("/model a/a1 b/b1", "[REF]"),
        ("/reset-cooldown c", "Choose from"),
        ("/new car", "takes nothing"),
        ("/retry", "no message"),
    ];
    for (command, words) in mistakes {
        let reply = chat.send(&rig, command).await;
        assert!(reply["failed"] == true && text(&reply["message"]["text"]).contains(words), "{reply}");
        assert_eq!(reply["session"]["model"], Value::Null);
    }
    assert!(rig.called().is_empty());
    for (typed, sent) in [("/etc/hosts is empty", "/etc/hosts is empty"), ("//new", "/new"), ("// code", "// code")] {
        chat.say(&rig, typed).await;
        assert_eq!(last_prompt(&rig).pop().unwrap(), format!("user: {sent}"));
    }
}
