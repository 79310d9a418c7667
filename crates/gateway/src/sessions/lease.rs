//! Who holds a pending message, and how that hold ends whatever happens to its turn.

use std::sync::Arc;

use parking_lot::Mutex;
use store::Owner;
use tokio_util::sync::CancellationToken;

use super::{Desk, Sessions, turn};
use crate::admin::refusal::Result;
use crate::api::{Time, Turn};
use crate::state::Gateway;

/// A pid can be reused, so a process must also renew its word. After a crash the pid alone nearly always tells.
const OWNED_FOR_MS: i64 = 20_000;
const RENEW_WITHIN_MS: i64 = 10_000;

/// A message's place in its session's queue.
pub(super) struct Ticket {
    pub session: String,
    pub message: i64,
    /// A retry, which gives the first model a real attempt.
    pub insist: bool,
    /// Cancelled as the ticket leaves the queue, which ends its task.
    pub over: CancellationToken,
    pub turn: Mutex<Option<Turn>>,
}

/// Held by a turn's task. Dropping it frees the session, so no panic can leave one locked.
pub(super) struct Lease {
    pub gateway: Arc<Gateway>,
    pub ticket: Arc<Ticket>,
}

impl Drop for Lease {
    fn drop(&mut self) {
        if !self.ticket.over.is_cancelled() {
            let (gateway, ticket) = (Arc::clone(&self.gateway), Arc::clone(&self.ticket));
            // Tracked, so that a draining process still gets to the next message of the queue.
            self.gateway.admin.sessions.tasks.spawn_blocking(move || {
                let desk = Desk::open(&gateway);
                // A Stop may have come first, and a Retry have queued the message anew.
                if !ticket.over.is_cancelled() {
                    desk.release(&ticket.session, ticket.message);
                }
                desk.announce(&ticket.session, &[ticket.message])
            });
        }
    }
}

/// Changes whenever another process writes to a session, or dies in a turn.
#[derive(PartialEq)]
pub(crate) struct ForeignWork {
    version: (u64, i64),
    turns: usize,
}

impl Sessions {
    pub(super) fn first_ticket(&self, session: &str) -> Option<Arc<Ticket>> {
        self.queues.lock().get(session)?.front().cloned()
    }

    pub(super) fn owner(&self) -> Owner {
        Owner { pid: std::process::id(), run: self.run, until: Time::now().millis() + OWNED_FOR_MS }
    }

    fn is_held(&self, session: &str, message: i64, owner: Owner) -> bool {
        if owner.run == self.run {
            let queues = self.queues.lock();
            return queues.get(session).is_some_and(|queue| queue.iter().any(|ticket| ticket.message == message));
        }
        owner.pid != std::process::id()
            && Time::now().millis() < owner.until
            && platform::process::is_running(owner.pid)
    }
}

impl Desk<'_> {
    /// The messages that some process will still answer, in order. The first is the running one.
    pub(super) fn active(&self, session: &str) -> Result<Vec<(i64, Owner)>> {
        let mut pending = self.store.pending(session)?;
        pending.retain(|(message, owner)| self.sessions.is_held(session, *message, *owner));
        Ok(pending)
    }

    pub(crate) fn foreign_work(&self) -> Result<ForeignWork> {
        let mut turns = 0;
        for session in self.store.sessions_with_pending()? {
            turns += self.active(&session)?.iter().filter(|(_, owner)| owner.run != self.sessions.run).count();
        }
        Ok(ForeignWork { version: self.store.foreign_version()?, turns })
    }

    /// Renews this process's hold, and says how many messages are ahead of the ticket's. `None` if it was stopped or
    /// deleted, which another process does only on disk.
    pub(super) fn place_of(&self, ticket: &Ticket) -> Result<Option<usize>> {
        let active = self.active(&ticket.session)?;
        let is_ours = |(message, owner): &(i64, Owner)| *message == ticket.message && owner.run == self.sessions.run;
        let place = active.iter().position(is_ours).filter(|_| !ticket.over.is_cancelled());
        let due = Time::now().millis() + RENEW_WITHIN_MS;
        if place.is_some_and(|place| active[place].1.until < due) {
            // A full disk must not end the turn: only another process would miss the renewal.
            let _ = self.store.renew(&ticket.session, self.sessions.owner());
        }
        Ok(place)
    }

    pub(super) fn enqueue(&self, session: &str, message: i64, insist: bool) {
        let ticket = Arc::new(Ticket {
            session: session.to_owned(),
            message,
            insist,
            over: CancellationToken::new(),
            turn: Mutex::new(None),
        });
        let mut queues = self.sessions.queues.lock();
        let queue = queues.entry(session.to_owned()).or_default();
        queue.push_back(Arc::clone(&ticket));
        if queue.len() == 1 {
            self.start(ticket);
        }
    }

    /// Takes a message off this process's queue, hangs up if it was running, and starts the next. Gives its turn as it
    /// stood.
    pub(super) fn release(&self, session: &str, message: i64) -> Option<Turn> {
        let mut queues = self.sessions.queues.lock();
        let queue = queues.get_mut(session)?;
        let place = queue.iter().position(|ticket| ticket.message == message)?;
        let ticket = queue.remove(place)?;
        match queue.front() {
            Some(next) if place == 0 => self.start(Arc::clone(next)),
            Some(_) => {}
            None => drop(queues.remove(session)),
        }
        let mut turn = ticket.turn.lock();
        ticket.over.cancel();
        turn.take()
    }

    pub(super) fn release_all(&self, session: &str) {
        let queue = self.sessions.queues.lock().remove(session);
        queue.into_iter().flatten().for_each(|ticket| ticket.over.cancel());
    }

    fn start(&self, ticket: Arc<Ticket>) {
        let gateway = Arc::clone(self.gateway);
        // The lease is made inside the task, so that a runtime that is shutting down has none to drop.
        self.sessions.tasks.spawn(async move { turn::run(Lease { gateway, ticket }).await });
    }
}
