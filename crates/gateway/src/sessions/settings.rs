//! Making, changing and deleting sessions, and the chain that a session's choices lead to.

use config::{Config, Resolved};

use super::Desk;
use crate::admin::refusal::{Refusal, Result};
use crate::api::{Event, Session, SessionSettings, Time};

const MOST_TITLE_CHARS: usize = 200;
const AUTOMATIC_TITLE_CHARS: usize = 60;
/// As a model, it clears the user's choice.
pub(super) const DEFAULT_MODEL: &str = "default";

impl Desk<'_> {
    pub(crate) fn create(&self, settings: SessionSettings) -> Result<Session> {
        let now = Time::now().millis();
        let mut session = store::Session {
            id: format!("ses_{:014x}", fastrand::u64(..) >> 8),
            agent: config::MAIN.to_owned(),
            insist: true,
            created_at: now,
            updated_at: now,
            ..store::Session::default()
        };
        apply(settings, &mut session, &self.gateway.config())?;
        self.store.save_session(&session)?;
        self.announce(&session.id, &[])?;
        self.summary(&session)
    }

    pub(crate) fn change(&self, id: &str, settings: SessionSettings) -> Result<Session> {
        self.edit(id, |session| apply(settings, session, &self.gateway.config()))?;
        self.announce(id, &[])?;
        self.summary(&self.session(id)?)
    }

    pub(crate) fn delete(&self, id: &str) -> Result<()> {
        self.session(id)?;
        self.store.delete_session(id)?;
        self.release_all(id);
        self.sessions.unsaved.lock().retain(|(session, _), _| session != id);
        self.gateway.admin.events.send(Some(id), || Event::SessionDeleted { session: id.to_owned() });
        Ok(())
    }
}

fn apply(settings: SessionSettings, session: &mut store::Session, config: &Config) -> Result<()> {
    if let Some(title) = settings.title {
        if title.chars().count() > MOST_TITLE_CHARS {
            return Err(Refusal::invalid(format!("A title has at most {MOST_TITLE_CHARS} characters.")));
        }
        session.title = protocol::single_line(&title).collect();
    }
    if let Some(agent) = settings.agent {
        if config.resolve(&agent).is_none() {
            return Err(Refusal::unknown("agent", &agent, config.agents().iter().map(|route| &route.name)));
        }
        (session.agent, session.model, session.insist) = (agent, None, true);
    }
    if let Some(model) = settings.model {
        choose_model(model.trim(), session, config)?;
    }
    if let Some(prompt) = settings.system_prompt {
        session.system_prompt = Some(prompt).filter(|prompt| !prompt.trim().is_empty());
    }
    Ok(())
}

/// Takes a ref, an alias, an agent, or the end of exactly one configured ref.
pub(super) fn choose_model(name: &str, session: &mut store::Session, config: &Config) -> Result<()> {
    let refs = || config.models().iter().map(|model| &*model.name);
    let ending_so: Vec<_> =
        refs().filter(|known| known.strip_suffix(name).is_some_and(|rest| rest.ends_with('/'))).collect();
    if config.agents().iter().any(|route| &*route.name == name) {
        (session.agent, session.model) = (name.to_owned(), None);
    } else if name.is_empty() || name == DEFAULT_MODEL {
        session.model = None;
    } else if config.resolve(name).is_some() {
        session.model = Some(name.to_owned());
    } else if let [only] = ending_so[..] {
        session.model = Some(only.to_owned());
    } else {
        return Err(Refusal::unknown("model", name, refs()));
    }
    session.insist = true;
    Ok(())
}

/// A chosen model of the agent's own chain keeps the fallbacks after it.
pub(super) fn chain_of(session: &store::Session, config: &Config) -> Result<Resolved> {
    let agent = config.resolve(&session.agent);
    let resolved = match &session.model {
        None => agent,
        Some(chosen) => agent
            .and_then(|Resolved { route, .. }| {
                let start = route.models.iter().position(|model| &*model.name == chosen)?;
                Some(Resolved { route, start })
            })
            .or_else(|| config.resolve(chosen)),
    };
    resolved.ok_or_else(|| {
        let name = session.model.as_ref().unwrap_or(&session.agent);
        Refusal::conflict(format!("`{name}` is no longer configured. Choose another with /model, or send /model main."))
    })
}

pub(super) fn title_from(text: &str) -> String {
    let mut characters = protocol::single_line(text);
    let title: String = characters.by_ref().take(AUTOMATIC_TITLE_CHARS).collect();
    match characters.next() {
        None => title,
        Some(_) => format!("{}…", title.rsplit_once(' ').map_or(&*title, |(whole_words, _)| whole_words)),
    }
}
