//! The request that a stored conversation makes.

use std::borrow::Cow;

use protocol::{ApiError, ClientProtocol, Envelope, Request};
use serde::Serialize;
use store::{Ending, Message, Role, Standing};

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    stream: bool,
    stream_options: StreamOptions,
    messages: Vec<Said<'a>>,
}

#[derive(Serialize)]
struct StreamOptions {
    include_usage: bool,
}

#[derive(Serialize)]
struct Said<'a> {
    role: &'static str,
    content: Cow<'a, str>,
}

/// `history` ends with the message to answer.
pub(super) fn request(model: &str, system_prompt: Option<&str>, history: &[Message]) -> Result<Request, ApiError> {
    let mut messages = Vec::from_iter(system_prompt.map(|prompt| Said { role: "system", content: prompt.into() }));
    let mut rejected = None;
    for message in history {
        if message.standing == Some(Standing::Ended(Ending::Rejected)) {
            rejected = Some(message.id);
            continue;
        }
        let role = match message.role {
            Role::User => "user",
            Role::Assistant if rejected != Some(message.id - 1) && !message.text.trim().is_empty() => "assistant",
            Role::Assistant | Role::Notice => continue,
        };
        match messages.last_mut() {
            // Some models' templates refuse two user turns in a row, which an unanswered message would make.
            Some(last) if last.role == role => last.content.to_mut().extend(["\n\n", &message.text]),
            _ => messages.push(Said { role, content: message.text.as_str().into() }),
        }
    }
    let body = Body { model, stream: true, stream_options: StreamOptions { include_usage: true }, messages };
    Request::scan(Envelope::new(ClientProtocol::Chat), serde_json::to_vec(&body).unwrap_or_default().into())
}
