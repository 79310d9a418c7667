//! A message's way from being accepted to its ending.

use http::StatusCode;
use store::{Ending, Message, Role, Standing};

use super::commands::Invocation;
use super::{Desk, settings, view};
use crate::admin::refusal::{Refusal, Result};
use crate::api::{Accepted, Time};

const MOST_QUEUED: usize = 100;

impl Desk<'_> {
    pub(crate) fn send(&self, id: &str, text: String, key: Option<String>) -> Result<Accepted> {
        self.session(id)?;
        if text.trim().is_empty() {
            return Err(Refusal::invalid("The message is empty."));
        }
        let invocation = Invocation::parse(&text);
        let text = match &invocation {
            Some(_) => text.trim().to_owned(),
            None => Invocation::unescape(&text).to_owned(),
        };
        if let Some(earlier) = key.as_deref().map(|key| self.store.message_with_key(id, key)).transpose()?.flatten() {
            if *earlier.command.as_ref().unwrap_or(&earlier.text) != text {
                return Err(Refusal::conflict("That idempotency-key came with another message. Use a new one."));
            }
            let turn = (earlier.role == Role::User).then_some(earlier.id);
            return self.acknowledge(id, earlier, turn, true);
        }
        let mut message = Message { created_at: Time::now().millis(), idempotency_key: key, ..Message::default() };
        if let Some(invocation) = invocation {
            message.command = Some(text);
            return self.obey(id, &invocation, message);
        }
        self.admit(id)?;
        (message.text, message.standing) = (text, Some(Standing::Pending(self.sessions.owner())));
        self.append(id, &mut message, |session, message| {
            if session.title.is_empty() {
                session.title = settings::title_from(&message.text);
            }
        })?;
        self.queued(id, message, false)
    }

    /// Stores a message at the end of its session, together with a change to the session.
    pub(super) fn append(
        &self,
        id: &str,
        message: &mut Message,
        change: impl FnOnce(&mut store::Session, &Message),
    ) -> Result<()> {
        self.edit(id, |session| {
            message.id = self.store.next_id(id)?;
            session.updated_at = message.created_at;
            change(session, message);
            Ok(self.store.save_message(id, message)?)
        })
    }

    /// A second press while the message is waiting or running does nothing.
    pub(crate) fn retry(&self, id: &str) -> Result<Accepted> {
        let last = self.store.last_question(id, self.session(id)?.history_from)?;
        let last = last.ok_or_else(|| Refusal::conflict("There is no message to retry yet. Send one first."))?;
        if self.active(id)?.iter().any(|(message, _)| *message == last.id) {
            let turn = Some(last.id);
            return self.acknowledge(id, last, turn, true);
        }
        self.admit(id)?;
        let standing = Some(Standing::Pending(self.sessions.owner()));
        let message = Message { standing, request: None, error: None, partial: None, ..last };
        self.save(id, &[&message])?;
        self.sessions.unsaved.lock().remove(&(id.to_owned(), message.id));
        self.queued(id, message, true)
    }

    fn admit(&self, id: &str) -> Result<()> {
        if self.sessions.tasks.is_closed() {
            let message = "The gateway is shutting down, and the message was not taken. Send it again once it is back.";
            return Err(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, message));
        }
        if self.active(id)?.len() >= MOST_QUEUED {
            let message = format!("{MOST_QUEUED} messages are waiting in this session. Let some finish first.");
            return Err(Refusal::new(StatusCode::TOO_MANY_REQUESTS, message));
        }
        Ok(())
    }

    fn queued(&self, id: &str, message: Message, insist: bool) -> Result<Accepted> {
        let turn = message.id;
        self.enqueue(id, turn, insist);
        self.announce(id, &[turn])?;
        self.acknowledge(id, message, Some(turn), false)
    }

    pub(super) fn acknowledge(
        &self,
        id: &str,
        message: Message,
        turn: Option<i64>,
        duplicate: bool,
    ) -> Result<Accepted> {
        Ok(Accepted {
            message: self.present(id, message, &self.active(id)?),
            turn: turn.map(i64::cast_unsigned),
            duplicate,
            failed: false,
            session: self.summary(&self.session(id)?)?,
        })
    }

    /// Stops the running turn, and says whether there was one.
    pub(crate) fn stop(&self, id: &str) -> Result<bool> {
        let Some(&(running, _)) = self.active(id)?.first() else { return Ok(false) };
        self.stop_message(id, running).map(|()| true)
    }

    pub(super) fn stop_message(&self, id: &str, message: i64) -> Result<()> {
        let turn = self.release(id, message);
        let Some(question) = self.store.message(id, message)? else { return Ok(()) };
        let (request, text) = turn.map(|turn| (turn.request, turn.text)).unzip();
        let partial = text.filter(|text| !text.is_empty());
        self.conclude(
            id,
            Message { standing: Some(Standing::Ended(Ending::Stopped)), request, partial, ..question },
            None,
        )
    }

    /// Records how a released message ended. What the disk refuses stays in memory, so that the user still sees it.
    pub(super) fn conclude(&self, id: &str, mut question: Message, mut answer: Option<Message>) -> Result<()> {
        let answered = answer.iter_mut().flat_map(|answer| answer.reasoning.iter_mut().chain([&mut answer.text]));
        for text in answered.chain(&mut question.partial) {
            relay::remove_keys(text, &self.gateway.config());
        }
        let messages: Vec<_> = answer.iter().chain([&question]).collect();
        let changed: Vec<_> = messages.iter().map(|message| message.id).collect();
        if let Err(refusal) = self.save(id, &messages) {
            tracing::error!("the end of a turn in session {id} was not saved. {}", refusal.message);
            if let Some(answer) = answer {
                let message = format!("The answer came, but was not saved. {}", refusal.message);
                question.error = view::encode_error(message, question.request.clone(), Vec::new());
                (question.standing, question.partial) = (Some(Standing::Ended(Ending::Failed)), Some(answer.text));
            }
            self.sessions.unsaved.lock().insert((id.to_owned(), question.id), question);
        }
        self.announce(id, &changed)
    }

    fn save(&self, id: &str, messages: &[&Message]) -> Result<()> {
        self.edit(id, |session| {
            session.updated_at = Time::now().millis();
            Ok(messages.iter().try_for_each(|message| self.store.save_message(id, message))?)
        })
    }
}
