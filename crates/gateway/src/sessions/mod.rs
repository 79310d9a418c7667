//! Durable chat sessions, whose turns run through the same relay as every other request.
//!
//! The disk says only that a message is pending, and which process accepted it. Whether that process still holds it
//! is worked out on each read. So a crash needs no repair, a full disk cannot leave a session stuck, and the two
//! processes of a restart can share the file: each runs the messages that it accepted, in the session's order.

mod commands;
mod export;
mod history;
mod lease;
mod progress;
mod queue;
mod settings;
mod turn;
mod view;

use std::collections::{HashMap, VecDeque};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use parking_lot::{Mutex, MutexGuard};
use store::SessionStore;
use tokio_util::task::TaskTracker;

pub(crate) use self::commands::commands;
pub(crate) use self::export::markdown;
pub(crate) use self::lease::ForeignWork;
use self::lease::Ticket;
use crate::admin::refusal::{Refusal, Result, blocking};
use crate::state::Gateway;

pub(crate) struct Sessions {
    store: Mutex<SessionStore>,
    /// The messages that this process has accepted and not finished. The first of each queue has a task.
    queues: Mutex<HashMap<String, VecDeque<Arc<Ticket>>>>,
    /// By session and id, the messages whose ending the disk would not take.
    unsaved: Mutex<HashMap<(String, i64), store::Message>>,
    /// This process's mark on the messages that it accepts.
    run: i64,
    last_seq: AtomicU64,
    tasks: TaskTracker,
}

impl Sessions {
    pub(crate) fn at(path: &Path) -> Self {
        Self {
            store: Mutex::new(SessionStore::at(path)),
            queues: Mutex::default(),
            unsaved: Mutex::default(),
            run: fastrand::i64(..),
            last_seq: AtomicU64::new(0),
            tasks: TaskTracker::new(),
        }
    }

    pub(crate) fn open(&self) -> std::result::Result<(), store::Error> {
        self.store.lock().open()
    }

    pub(crate) fn rest(&self) {
        if let Some(mut store) = self.store.try_lock() {
            store.rest();
        }
    }

    /// Refuses new messages, and waits for those already accepted.
    pub(crate) async fn drain(&self) {
        self.tasks.close();
        self.tasks.wait().await;
    }

    /// Waits for the turn that is running, if there is one.
    pub(crate) async fn turn_ended(&self, session: &str) {
        if let Some(ticket) = self.first_ticket(session) {
            ticket.over.cancelled().await;
        }
    }
}

/// Where sessions are read and changed, by one caller at a time. Events sent from here are in the order of the changes.
pub(crate) struct Desk<'a> {
    gateway: &'a Arc<Gateway>,
    sessions: &'a Sessions,
    store: MutexGuard<'a, SessionStore>,
}

pub(crate) async fn at_desk<T: Send + 'static>(
    gateway: &Arc<Gateway>,
    work: impl FnOnce(&Desk<'_>) -> Result<T> + Send + 'static,
) -> Result<T> {
    let gateway = Arc::clone(gateway);
    blocking(move || work(&Desk::open(&gateway))).await
}

impl<'a> Desk<'a> {
    fn open(gateway: &'a Arc<Gateway>) -> Self {
        let sessions = &gateway.admin.sessions;
        let mut store = sessions.store.lock();
        store.close_if_replaced();
        gateway.storage.sessions.note(store.open());
        Self { gateway, sessions, store }
    }

    pub(crate) fn session(&self, id: &str) -> Result<store::Session> {
        let missing = || Refusal::missing(format!("There is no session `{id:.80}`. `pinchhit sessions` lists them."));
        self.store.session(id)?.ok_or_else(missing)
    }

    /// Changes a session, together with whatever else `change` writes.
    fn edit<T>(&self, id: &str, change: impl FnOnce(&mut store::Session) -> Result<T>) -> Result<T> {
        self.store.atomically(|| {
            let mut session = self.session(id)?;
            let value = change(&mut session)?;
            self.store.save_session(&session)?;
            Ok(value)
        })
    }
}
