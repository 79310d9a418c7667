use std::time::Duration;

use protocol::ClientProtocol;
use serde_json::Value;

use crate::Call;
use crate::asked::Asked;
use crate::said::Said;
use crate::{chat, gemini, messages, responses};

/// How one API reads and writes.
pub trait Dialect: Sync {
    fn read<'a>(&self, call: &Call, body: &'a Value) -> Result<Asked<'a>, Fault>;
    fn whole(&self, call: &Call, said: &Said) -> Value;
    fn stream(&self, call: &Call, said: &Said) -> Vec<Frame>;
    fn error(&self, fault: &Fault) -> Value;
    /// The overload error as it comes after `frames_sent` frames of a stream.
    fn overload_event(&self, call: &Call, frames_sent: usize) -> String;

    fn keep_alive(&self) -> &'static str {
        ": keep-alive\n\n"
    }

    fn status(&self, fault: &Fault) -> u16 {
        fault.usual_status()
    }
}

pub fn of(api: ClientProtocol) -> &'static dyn Dialect {
    match api {
        ClientProtocol::Chat => &chat::Chat,
        ClientProtocol::Responses => &responses::Responses,
        ClientProtocol::Messages => &messages::Messages,
        ClientProtocol::Gemini => &gemini::Gemini,
    }
}

/// An error, before an API has given it a shape.
#[derive(Clone, Debug)]
pub enum Fault {
    Invalid(String),
    NotFound(String),
    BadKey(String),
    RateLimited(Duration),
    Overloaded,
}

impl Fault {
    pub fn usual_status(&self) -> u16 {
        match self {
            Fault::Invalid(_) => 400,
            Fault::BadKey(_) => 401,
            Fault::NotFound(_) => 404,
            Fault::RateLimited(_) => 429,
            Fault::Overloaded => 503,
        }
    }

    pub fn message(&self) -> String {
        match self {
            Fault::Invalid(message) | Fault::NotFound(message) | Fault::BadKey(message) => message.clone(),
            Fault::RateLimited(wait) => {
                format!("Rate limit reached (simulated). Please try again in {}s.", wait.as_secs_f64())
            }
            Fault::Overloaded => "The model is overloaded (simulated). Please try again later.".to_owned(),
        }
    }
}

/// One event of a stream.
#[derive(Debug)]
pub struct Frame {
    pub mark: Mark,
    pub text: String,
}

/// What a frame carries, which is where a stream may be paced or broken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    Preamble,
    Thought,
    Word,
    Arguments,
    Structure,
    /// The finish reason and whatever follows it.
    End,
}

impl Frame {
    pub fn data(mark: Mark, data: &Value) -> Self {
        Self { mark, text: format!("data: {data}\n\n") }
    }

    /// An event that is named after its data's `type`.
    pub fn named(mark: Mark, data: &Value) -> Self {
        Self { mark, text: format!("event: {}\ndata: {data}\n\n", crate::asked::string(&data["type"])) }
    }
}
