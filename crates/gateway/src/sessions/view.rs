//! Sessions as the admin API shows them.

use store::{Ending, Owner, Standing};

use super::Desk;
use crate::admin::refusal::Result;
use crate::api::{
    Attempt, Event, Message, MessageQuery, Role, Session, SessionQuery, SessionState, SessionView, Sessions, Time,
    TurnError, TurnState,
};

const INTERRUPTED: &str = "The gateway stopped before this message was answered. Retry sends it again.";

pub(super) fn encode_error(message: String, request: Option<String>, attempts: Vec<Attempt>) -> Option<String> {
    serde_json::to_string(&TurnError { message, request, attempts }).ok()
}

fn summarise(session: store::Session, is_running: bool) -> Session {
    Session {
        id: session.id,
        title: session.title,
        agent: session.agent,
        model: session.model,
        state: if is_running { SessionState::Running } else { SessionState::Idle },
        created_at: Time::from_millis(session.created_at),
        updated_at: Time::from_millis(session.updated_at),
    }
}

impl Desk<'_> {
    pub(crate) fn list(&self, query: &SessionQuery) -> Result<Sessions> {
        let mut found = self.store.sessions()?;
        if let Some(text) = query.q.as_deref().map(|text| text.trim().to_lowercase()) {
            found.retain(|session| session.title.to_lowercase().contains(&text));
        }
        let (total, maybe_running) = (found.len() as u32, self.store.sessions_with_pending()?);
        let (offset, limit) = (query.offset.unwrap_or(0), query.limit.unwrap_or(u32::MAX));
        let sessions = found.into_iter().skip(offset as usize).take(limit as usize).map(|session| {
            let is_running = maybe_running.contains(&session.id) && !self.active(&session.id)?.is_empty();
            Ok(summarise(session, is_running))
        });
        Ok(Sessions { sessions: sessions.collect::<Result<_>>()?, total })
    }

    pub(crate) fn summary(&self, session: &store::Session) -> Result<Session> {
        Ok(summarise(session.clone(), !self.active(&session.id)?.is_empty()))
    }

    pub(crate) fn view(&self, id: &str, query: &MessageQuery) -> Result<SessionView> {
        self.store.consistently(|| {
            let (session, active) = (self.session(id)?, self.active(id)?);
            let limit = query.limit.unwrap_or(u32::MAX);
            let before = query.before.and_then(|id| id.try_into().ok()).unwrap_or(i64::MAX);
            let messages = self.store.messages(id, 0..before, i64::from(limit) + 1)?;
            let has_more = messages.len() > limit as usize;
            let shown = messages.into_iter().skip(has_more.into());
            Ok(SessionView {
                system_prompt: session.system_prompt.clone(),
                error: self.last_error(&session, &active)?,
                turn: self.sessions.first_ticket(id).and_then(|ticket| ticket.turn.lock().clone()),
                messages: shown.map(|message| self.present(id, message, &active)).collect(),
                has_more,
                session: summarise(session, !active.is_empty()),
            })
        })
    }

    fn last_error(&self, session: &store::Session, active: &[(i64, Owner)]) -> Result<Option<TurnError>> {
        let last = self.store.last_question(&session.id, session.history_from)?;
        Ok(last.and_then(|question| self.present(&session.id, question, active).error))
    }

    pub(super) fn present(&self, session: &str, mut message: store::Message, active: &[(i64, Owner)]) -> Message {
        if matches!(message.standing, Some(Standing::Pending(_)))
            && let Some(ended) = self.sessions.unsaved.lock().get(&(session.to_owned(), message.id))
        {
            message = ended.clone();
        }
        let mut error = message.error.and_then(|json| serde_json::from_str(&json).ok());
        let state = message.standing.map(|standing| match standing {
            Standing::Ended(Ending::Answered) => TurnState::Answered,
            Standing::Ended(Ending::Failed | Ending::Rejected) => TurnState::Failed,
            Standing::Ended(Ending::Stopped) => TurnState::Stopped,
            Standing::Pending(_) => match active.iter().position(|(id, _)| *id == message.id) {
                Some(0) => TurnState::Running,
                Some(_) => TurnState::Queued,
                None => {
                    error = Some(TurnError { message: INTERRUPTED.to_owned(), request: None, attempts: Vec::new() });
                    TurnState::Failed
                }
            },
        });
        Message {
            id: message.id.cast_unsigned(),
            role: match message.role {
                store::Role::User => Role::User,
                store::Role::Assistant => Role::Assistant,
                store::Role::Notice => Role::Notice,
            },
            text: message.text,
            created_at: Time::from_millis(message.created_at),
            model: message.model,
            fallback: message.fallback,
            reasoning: message.reasoning,
            request: message.request,
            note: message.note,
            state,
            error,
            partial: message.partial,
            command: message.command,
        }
    }

    /// Tells listeners how these messages stand, and then how their session does.
    pub(super) fn announce(&self, id: &str, messages: &[i64]) -> Result<()> {
        let (events, session, active) = (&self.gateway.admin.events, self.session(id)?, self.active(id)?);
        for &message in messages {
            if let Some(message) = self.store.message(id, message)? {
                let message = Box::new(self.present(id, message, &active));
                events.send(Some(id), || Event::Message { session: id.to_owned(), message });
            }
        }
        let error = self.last_error(&session, &active)?;
        events.send(Some(id), || Event::Session { session: summarise(session, !active.is_empty()), error });
        Ok(())
    }
}
