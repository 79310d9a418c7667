//! Turns a behaviour into a reply: what to send, when, and how to stop.

use std::collections::VecDeque;
use std::time::Duration;

use serde_json::Value;

use crate::asked::Asked;
use crate::dialect::{self, Fault, Frame, Mark};
use crate::said::Said;
use crate::{Answer, Behaviour, Break, Call};

#[derive(Debug)]
pub struct Reply {
    pub delay: Duration,
    pub status: u16,
    pub headers: Vec<(String, String)>,
    /// Each piece of the body, with the pause before it.
    pub pieces: VecDeque<(Duration, String)>,
    pub ending: Ending,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Clean,
    /// Clean, but the last piece waits for the cue.
    Cued,
    Dropped,
    Never,
    Repeating(Duration, &'static str),
}

impl Reply {
    fn of(status: u16, headers: Vec<(String, String)>, body: String) -> Self {
        Self { delay: Duration::ZERO, status, headers, pieces: [(Duration::ZERO, body)].into(), ending: Ending::Clean }
    }

    pub fn json(status: u16, body: &Value) -> Self {
        Self::of(status, content_type("application/json"), body.to_string())
    }
}

/// `asked` is the API's reading of the request, or its refusal. `count` answers a request to count tokens.
pub fn reply(call: &Call, asked: Result<Asked<'_>, Fault>, behaviour: Behaviour, count: Option<Value>) -> Reply {
    let start = |how| broken(call, &Said::default(), &Answer::default(), 0, how);
    match (behaviour, asked, count) {
        (Behaviour::Raw { status, headers, body }, ..) => Reply::of(status, headers, body),
        (_, Err(refusal), _) => failed(call, &refusal),
        (Behaviour::Overloaded, ..) => failed(call, &Fault::Overloaded),
        (Behaviour::RateLimited { retry_after }, ..) => failed(call, &Fault::RateLimited(retry_after)),
        (Behaviour::BadKey, ..) => {
            let key = call.key.as_deref().unwrap_or_default();
            failed(call, &Fault::BadKey(format!("Incorrect API key provided (simulated): {key}")))
        }
        (Behaviour::Silent, ..) => Reply { delay: Duration::MAX, ..start(Break::Stalled) },
        (_, _, Some(count)) => Reply::json(200, &count),
        (Behaviour::OverloadedInStream, ..) => start(Break::Overloaded),
        (Behaviour::KeepAlives { every }, ..) if call.streamed => {
            Reply { ending: Ending::Repeating(every, dialect::of(call.api).keep_alive()), ..start(Break::Stalled) }
        }
        (Behaviour::KeepAlives { every }, ..) => {
            Reply { pieces: VecDeque::new(), ending: Ending::Repeating(every, "\n"), ..start(Break::Stalled) }
        }
        (Behaviour::Empty, ..) => answered(call, &Said::default(), &Answer::default()),
        (Behaviour::Answers(answer), Ok(asked), _) => answered(call, &Said::new(&answer, &asked), &answer),
        (Behaviour::Breaks { answer, after_words, how }, Ok(asked), _) => {
            broken(call, &Said::new(&answer, &asked), &answer, after_words, how)
        }
    }
}

fn failed(call: &Call, fault: &Fault) -> Reply {
    let dialect = dialect::of(call.api);
    let mut reply = Reply::json(dialect.status(fault), &dialect.error(fault));
    if let Fault::RateLimited(wait) = fault
        && call.api != protocol::ClientProtocol::Gemini
    {
        reply.headers.push(("retry-after".to_owned(), wait.as_secs_f64().to_string()));
    }
    reply
}

fn answered(call: &Call, said: &Said, answer: &Answer) -> Reply {
    let dialect = dialect::of(call.api);
    if call.streamed {
        return streamed(call, dialect.stream(call, said), answer);
    }
    let writing = answer.pace.saturating_mul(u32::try_from(said.output_tokens()).unwrap_or(u32::MAX));
    Reply { delay: answer.delay.saturating_add(writing), ..Reply::json(200, &dialect.whole(call, said)) }
}

fn broken(call: &Call, said: &Said, answer: &Answer, after_words: usize, how: Break) -> Reply {
    let dialect = dialect::of(call.api);
    let is_error = matches!(how, Break::Overloaded | Break::OverloadedOnCue);
    let mut has_words = false;
    let reply = if call.streamed {
        let mut frames = dialect.stream(call, said);
        frames.truncate(frames_before_break(&frames, after_words));
        has_words = frames.iter().any(|frame| frame.mark == Mark::Word);
        if is_error {
            frames.push(Frame { mark: Mark::End, text: dialect.overload_event(call, frames.len()) });
        }
        streamed(call, frames, answer)
    } else if is_error {
        Reply::json(200, &dialect.error(&Fault::Overloaded))
    } else {
        let mut reply = answered(call, said, answer);
        for (_, body) in &mut reply.pieces {
            body.truncate(body.floor_char_boundary(body.len() / 2));
        }
        reply
    };
    let ending = match how {
        Break::Cut => Ending::Dropped,
        Break::Stalled => Ending::Never,
        Break::OverloadedOnCue if has_words => Ending::Cued,
        Break::Closed | Break::Overloaded | Break::OverloadedOnCue => Ending::Clean,
    };
    Reply { ending, ..reply }
}

fn frames_before_break(frames: &[Frame], after_words: usize) -> usize {
    let mut words = 0;
    for (index, frame) in frames.iter().enumerate() {
        match frame.mark {
            Mark::Word if words == after_words => return index,
            Mark::Word => words += 1,
            Mark::Arguments => return index + 1,
            Mark::End => return index,
            Mark::Preamble | Mark::Thought | Mark::Structure => {}
        }
    }
    frames.len()
}

fn streamed(call: &Call, frames: Vec<Frame>, answer: &Answer) -> Reply {
    let pause = |mark| if matches!(mark, Mark::Word | Mark::Thought) { answer.pace } else { Duration::ZERO };
    let is_array = call.api == protocol::ClientProtocol::Gemini && !crate::gemini::wants_events(call);
    Reply {
        delay: answer.delay,
        status: 200,
        headers: content_type(if is_array { "application/json" } else { "text/event-stream" }),
        pieces: frames.into_iter().map(|frame| (pause(frame.mark), frame.text)).collect(),
        ending: Ending::Clean,
    }
}

fn content_type(value: &str) -> Vec<(String, String)> {
    vec![("content-type".to_owned(), value.to_owned())]
}
