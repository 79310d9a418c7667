//! A running turn as its watchers see it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use policy::{Reason, RequestId, Wait};
use relay::Status;

use super::lease::Lease;
use crate::admin::account;
use crate::api::{Event, Phase, Time, Turn, duration};

pub(super) struct Progress<'a> {
    lease: &'a Lease,
    /// Why the latest attempt failed, which is why the next is being made.
    trouble: Option<String>,
    /// Those under way: a slow one keeps running beside the next.
    calls: Vec<Call>,
}

struct Call {
    model: Arc<str>,
    fallback: bool,
    since: Time,
}

impl<'a> Progress<'a> {
    pub(super) fn begin(lease: &'a Lease, request: RequestId) -> Self {
        let now = Time::now();
        *lease.ticket.turn.lock() = Some(Turn {
            seq: 0,
            message: lease.ticket.message.cast_unsigned(),
            request: request.to_string(),
            started_at: now,
            phase: Phase::Asking,
            since: now,
            status: "Starting".to_owned(),
            model: None,
            fallback: false,
            failures: Vec::new(),
            text: String::new(),
            reasoning: String::new(),
        });
        Self { lease, trouble: None, calls: Vec::new() }
    }

    /// Gives the length that the answer has grown to, or 0 if there is nothing new.
    pub(super) fn append(&self, (text, reasoning): (String, String)) -> usize {
        let mut length = 0;
        if text.is_empty() && reasoning.is_empty() {
            return length;
        }
        self.change(|turn, session| {
            turn.text.push_str(&text);
            turn.reasoning.push_str(&reasoning);
            length = turn.text.len() + turn.reasoning.len();
            Event::Text { session, seq: turn.seq, text, reasoning }
        });
        length
    }

    pub(super) fn discard(&self) {
        self.replace(|turn| (turn.text, turn.reasoning) = Default::default());
    }

    pub(super) fn report(&mut self, status: Status) {
        match status {
            Status::Started { model, is_fallback: fallback, is_hedge, retry, max_retries } => {
                let doing = match retry {
                    0 if is_hedge => format!("Asking {model} again on a new connection"),
                    0 => format!("Asking {model}"),
                    _ => format!("Retry {retry} of {max_retries}"),
                };
                let call = Call { model, fallback, since: Time::now() };
                self.show(Phase::Asking, &doing, &call);
                self.calls.push(call);
            }
            Status::Overdue { model, silence } => {
                let status = format!("{model}: {silence}");
                self.trouble = Some(status.clone());
                self.replace(|turn| turn.status = status);
            }
            Status::Waiting { model, delay, wait } => {
                let delay = duration(delay.as_millis().try_into().unwrap_or(u32::MAX));
                let doing = match wait {
                    Wait::Hint => format!("Waiting {delay} as {model} asked"),
                    Wait::Retry { retry, max_retries } => format!("Retry {retry} of {max_retries} in {delay}"),
                };
                let status = self.with_cause(&doing);
                self.replace(|turn| (turn.phase, turn.since, turn.status) = (Phase::Waiting, Time::now(), status));
            }
            Status::Idle { model } => self.trouble = Some(format!("{model} is still silent")),
            Status::Failed(attempt) => {
                if let Some(index) = self.calls.iter().rposition(|call| call.model == attempt.model) {
                    self.calls.remove(index);
                }
                // A model that merely lost the race did not fail.
                let Some(reason) = attempt.reason.filter(|reason| *reason != Reason::Cancelled) else { return };
                let evidence = attempt
                    .message
                    .as_ref()
                    .filter(|_| reason == Reason::ProviderTimeout && attempt.status.is_none_or(|it| it == 200));
                let evidence = evidence.map(|message| format!(" ({message})")).unwrap_or_default();
                self.trouble = Some(format!("{} {}{evidence}", attempt.model, reason.in_words()));
                self.replace(|turn| turn.failures.push(account::attempt_summary(&attempt)));
                if let Some(slow) = self.calls.last() {
                    self.show(Phase::Asking, &format!("Still waiting for {}", slow.model), slow);
                }
            }
            Status::Committed { model, is_fallback: fallback } => {
                self.trouble = None;
                let doing = format!("{model} is answering");
                self.show(Phase::Answering, &doing, &Call { model, fallback, since: Time::now() });
            }
        }
    }

    fn show(&self, phase: Phase, doing: &str, call: &Call) {
        self.replace(|turn| {
            (turn.phase, turn.since, turn.status) = (phase, call.since, self.with_cause(doing));
            (turn.model, turn.fallback) = (Some(call.model.to_string()), call.fallback);
        });
    }

    fn with_cause(&self, doing: &str) -> String {
        match (&self.trouble, doing.split_once(' ')) {
            (Some(trouble), Some((verb, rest))) => format!("{trouble}, {} {rest}", verb.to_lowercase()),
            _ => doing.to_owned(),
        }
    }

    fn replace(&self, change: impl FnOnce(&mut Turn)) {
        self.change(|turn, session| {
            change(turn);
            Event::Turn { session, turn: turn.clone() }
        });
    }

    /// Sends under the turn's lock, so that no event follows a Stop and every snapshot falls between two events.
    fn change(&self, change: impl FnOnce(&mut Turn, String) -> Event) {
        let Lease { gateway, ticket } = self.lease;
        if let Some(turn) = ticket.turn.lock().as_mut().filter(|_| !ticket.over.is_cancelled()) {
            turn.seq = gateway.admin.sessions.last_seq.fetch_add(1, Relaxed) + 1;
            let event = change(turn, ticket.session.clone());
            gateway.admin.events.send(Some(&ticket.session), || event);
        }
    }
}
