//! The admin API, chat sessions and events.

mod commands;
mod durability;
mod events;
mod limits;
mod rehearsals;
mod reports;
mod sessions;

use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};
use sim::Behaviour;

use crate::harness::{Reply, Rig, in_time, wait_until};

const LIMITED: Behaviour = Behaviour::RateLimited { retry_after: Duration::from_secs(240) };

/// Each model answers with its own name.
fn name_the_answers(rig: &Rig) {
    for model in ["a1", "a2", "b1"] {
        rig.sim.set(model, Behaviour::says(format!("from {model}")));
    }
}

async fn started() -> Rig {
    let rig = Rig::start().await;
    name_the_answers(&rig);
    rig
}

async fn call(rig: &Rig, method: Method, path: &str, body: Value) -> Reply {
    Reply::of(rig.request(method, path).json(&body)).await
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}

fn items(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("{value} is not a list"))
}

/// A session's path.
struct Chat(String);

impl Chat {
    async fn new(rig: &Rig) -> Self {
        Self::with(rig, json!({})).await
    }

    async fn with(rig: &Rig, settings: Value) -> Self {
        Self(format!("/api/sessions/{}", text(&rig.post("/api/sessions", settings).await["id"])))
    }

    fn id(&self) -> &str {
        self.0.trim_start_matches("/api/sessions/")
    }

    fn path(&self, action: &str) -> String {
        format!("{}/{action}", self.0)
    }

    async fn press(&self, rig: &Rig, action: &str) -> Value {
        rig.post(&self.path(action), json!({})).await
    }

    async fn send(&self, rig: &Rig, text: &str) -> Value {
        rig.post(&self.path("messages"), json!({"text": text})).await
    }

    async fn view_when(&self, rig: &Rig, test: impl Fn(&Value) -> bool) -> Value {
        wait_until("a change of the session", async || Some(rig.get(&self.0).await).filter(&test)).await
    }

    async fn settled(&self, rig: &Rig) -> Value {
        self.view_when(rig, |view| view["state"] == "idle").await
    }

    async fn say(&self, rig: &Rig, text: &str) -> Value {
        self.send(rig, text).await;
        self.settled(rig).await
    }

    /// The model that answers one more message.
    async fn next_speaker(&self, rig: &Rig) -> String {
        let view = self.say(rig, "Who is there?").await;
        text(&items(&view["messages"]).last().unwrap()["model"]).to_owned()
    }
}

/// The user's messages as "text (state)" and the answers' texts, notices left out.
fn transcript(view: &Value) -> Vec<String> {
    let line = |message: &Value| match text(&message["role"]) {
        "user" => Some(format!("{} ({})", text(&message["text"]), text(&message["state"]))),
        "assistant" => Some(text(&message["text"]).to_owned()),
        _ => None,
    };
    items(&view["messages"]).iter().filter_map(line).collect()
}

/// What the latest model to be called was sent, as "role: content".
fn last_prompt(rig: &Rig) -> Vec<String> {
    let body = rig.sim.calls().pop().unwrap().json();
    items(&body["messages"]).iter().map(|it| format!("{}: {}", text(&it["role"]), text(&it["content"]))).collect()
}

struct Listener {
    response: reqwest::Response,
    unread: Vec<u8>,
}

impl Listener {
    async fn open(rig: &Rig, query: &str) -> Self {
        let response = rig.request(Method::GET, &format!("/api/events{query}")).send().await.unwrap();
        let mut listener = Self { response, unread: Vec::new() };
        assert_eq!(listener.next().await.unwrap()["type"], "hello");
        listener
    }

    /// `None` once the stream has ended cleanly.
    async fn next(&mut self) -> Option<Value> {
        loop {
            if let Some(end) = self.unread.windows(2).position(|pair| pair == b"\n\n") {
                let frame: Vec<_> = self.unread.drain(..end + 2).collect();
                return Some(serde_json::from_slice(frame.strip_prefix(b"data: ").unwrap()).unwrap());
            }
            self.unread.extend(in_time("an event", self.response.chunk()).await.unwrap()?);
        }
    }

    /// Up to and with the first event that passes the test.
    async fn until(&mut self, test: impl Fn(&Value) -> bool) -> Vec<Value> {
        let mut events = Vec::new();
        while !events.last().is_some_and(&test) {
            events.push(self.next().await.unwrap_or_else(|| panic!("the stream ended after {events:?}")));
        }
        events
    }

    async fn until_idle(&mut self) -> Vec<Value> {
        self.until(|event| event["type"] == "session" && event["session"]["state"] == "idle").await
    }
}
