//! Fills a home folder as months of use would.

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Result, ensure};
use config::Home;
use policy::{Attempt, Outcome, RequestId, RequestRecord};
use protocol::{ClientProtocol, Reason, Usage};
use store::{Ending, Message, RequestLog, Role, Session, SessionStore, Standing};

pub const SESSIONS: usize = 1000;
pub const LONG_SESSION: &str = "ses_0";
pub const LONG_SESSION_MESSAGES: i64 = 5000;
pub const REQUESTS: u64 = 1_000_000;
pub const MODELS: [&str; 2] = ["p0/model", "p1/model"];
/// The log ends now and covers 14 hours, so the charts have a full hour to add up.
const MICROS_APART: u64 = 50_000;
/// About what the writer finds after its delay, at 40,000 requests a second.
const REQUESTS_A_WRITE: u64 = 10_000;

pub fn fill(home: &Home) -> Result<()> {
    sessions(home)?;
    requests(home, 20).map(drop)
}

fn now_micros() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros() as u64
}

pub fn sessions(home: &Home) -> Result<()> {
    home.create()?;
    ensure!(!home.database_file().exists(), "{} already has sessions", home.folder().display());
    let (store, now) = (SessionStore::at(&home.database_file()), (now_micros() / 1000).cast_signed());
    let question = "How do I keep a failing request from holding the lock? ".repeat(3);
    let answer = "Hold it in a **guard**, so that every way out releases it:\n\n```rust\nlet _guard = lock();\n```\n\n"
        .repeat(12);
    store.atomically(|| {
        for number in 0..SESSIONS {
            let (id, at) = (format!("ses_{number}"), now - number as i64 * 3_600_000);
            let (title, agent) = (format!("Conversation {number} about locks"), "main".to_owned());
            store.save_session(&Session {
                id: id.clone(),
                title,
                agent,
                created_at: at,
                updated_at: at,
                ..Session::default()
            })?;
            for place in 2..2 + if id == LONG_SESSION { LONG_SESSION_MESSAGES } else { 10 } {
                let blank = Message { id: place, created_at: at, ..Message::default() };
                let message = match place % 2 {
                    0 => Message { text: question.clone(), standing: Some(Standing::Ended(Ending::Answered)), ..blank },
                    _ => {
                        Message { role: Role::Assistant, text: answer.clone(), model: Some(MODELS[0].into()), ..blank }
                    }
                };
                store.save_message(&id, &message)?;
            }
        }
        Ok(())
    })
}

/// One request in `fail_every` falls back, each with an error text of its own. Gives the oldest request's id.
pub fn requests(home: &Home, fail_every: u64) -> Result<RequestId> {
    let log = RequestLog::open(&home.request_log_file(), RequestLog::DEFAULT_BYTES)?;
    let first = now_micros() - REQUESTS * MICROS_APART;
    let mut healthy = ["main", "coder", "subagent"].map(trace);
    let mut troubled = trace("main");
    let fallback = Attempt { model: MODELS[1].into(), fallback: true, ..troubled.attempts[0].clone() };
    troubled.attempts[0] = Attempt {
        reason: Some(Reason::Overloaded),
        status: Some(529),
        first_content_ms: None,
        ..troubled.attempts[0].clone()
    };
    troubled.model = Some(Arc::clone(&fallback.model));
    troubled.attempts.push(fallback);
    for number in 1..=REQUESTS {
        let trace = match number % fail_every {
            0 => {
                let message = format!("The model is overloaded. Please try again later. (incident {number})");
                troubled.attempts[0].message = Some(message);
                &mut troubled
            }
            _ => &mut healthy[number as usize % 3],
        };
        trace.id = RequestId(first + number * MICROS_APART);
        log.record(trace);
        if number % REQUESTS_A_WRITE == 0 {
            log.flush()?;
        }
    }
    Ok(RequestId(first + MICROS_APART))
}

fn trace(agent: &str) -> RequestRecord {
    let attempt = Attempt {
        model: MODELS[0].into(),
        fallback: false,
        hedge: false,
        skipped: false,
        key: 0,
        reason: None,
        status: Some(200),
        retry_after_seconds: None,
        message: None,
        start_ms: 0,
        first_content_ms: Some(640),
        ms: 4200,
        usage: Usage { input: 21_000, cache_read: 18_000, output: 350, ..Usage::default() },
        cost_usd: Some(0.02),
        budget_charge: None,
        notes: Vec::new(),
    };
    RequestRecord {
        id: RequestId(0),
        agent: agent.into(),
        client: None,
        session: None,
        api: ClientProtocol::Chat,
        streamed: true,
        operation: policy::Operation::Generation,
        rehearsal: false,
        outcome: Outcome::Answered,
        model: Some(Arc::clone(&attempt.model)),
        ms: attempt.ms,
        attempts: [attempt].into(),
    }
}
