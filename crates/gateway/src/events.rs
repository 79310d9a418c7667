//! The bus behind `/api/events`. Sending never waits, and builds nothing while nobody listens.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed, Ordering::SeqCst};
use std::time::Instant;

use bytes::Bytes;
use tokio::sync::broadcast;
use tokio_util::sync::CancellationToken;

use crate::api::{Event, Request};

/// A listener that falls further behind is told to fetch afresh.
const BACKLOG: usize = 1024;
const MOST_REQUESTS_A_SECOND: u64 = 20;

pub(crate) struct Events {
    sender: broadcast::Sender<Frame>,
    /// The channel's own count takes a lock, which the request path must not.
    listeners: Arc<AtomicUsize>,
    began: Instant,
    second: AtomicU64,
    requests_this_second: AtomicU64,
    unreported_requests: AtomicU64,
    pub(crate) draining: CancellationToken,
    pub(crate) drained: CancellationToken,
}

#[derive(Clone)]
pub(crate) struct Frame {
    pub(crate) session: Option<Arc<str>>,
    pub(crate) bytes: Bytes,
}

pub(crate) struct Listener {
    pub(crate) receiver: broadcast::Receiver<Frame>,
    listeners: Arc<AtomicUsize>,
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.listeners.fetch_sub(1, SeqCst);
    }
}

impl Events {
    pub(crate) fn new() -> Self {
        Self {
            sender: broadcast::Sender::new(BACKLOG),
            listeners: Arc::default(),
            began: Instant::now(),
            second: AtomicU64::new(0),
            requests_this_second: AtomicU64::new(0),
            unreported_requests: AtomicU64::new(0),
            draining: CancellationToken::new(),
            drained: CancellationToken::new(),
        }
    }

    pub(crate) fn listen(&self) -> Listener {
        self.listeners.fetch_add(1, SeqCst);
        Listener { receiver: self.sender.subscribe(), listeners: Arc::clone(&self.listeners) }
    }

    fn is_heard(&self) -> bool {
        self.listeners.load(SeqCst) > 0
    }

    pub(crate) fn send(&self, session: Option<&str>, event: impl FnOnce() -> Event) {
        if self.is_heard() {
            // It fails only if the last listener has just left.
            let _ = self.sender.send(Frame { session: session.map(Arc::from), bytes: encode(&event()) });
        }
    }

    pub(crate) fn request_ended(&self, request: impl FnOnce() -> Request) {
        if !self.is_heard() {
            return;
        }
        let second = self.began.elapsed().as_secs();
        if self.second.swap(second, Relaxed) != second {
            self.requests_this_second.store(0, Relaxed);
        }
        if self.requests_this_second.fetch_add(1, Relaxed) < MOST_REQUESTS_A_SECOND {
            let request = Box::new(request());
            self.send(request.session.clone().as_deref(), || Event::Request { request });
        } else {
            self.unreported_requests.fetch_add(1, Relaxed);
        }
    }

    /// Only ever rises.
    pub(crate) fn unreported_requests(&self) -> u64 {
        self.unreported_requests.load(Relaxed)
    }
}

pub(crate) fn encode(event: &Event) -> Bytes {
    format!("data: {}\n\n", serde_json::to_string(event).unwrap_or_default()).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_is_built_while_nobody_listens() {
        let events = Events::new();
        drop(events.listen());
        events.send(None, || panic!("an event was built"));
        events.request_ended(|| panic!("a request was described"));
    }

    #[test]
    fn a_listener_that_does_not_read_holds_a_bounded_backlog_and_learns_of_the_gap() {
        let events = Events::new();
        let mut listener = events.listen();
        (0..3 * BACKLOG).for_each(|_| events.send(None, || Event::Config));
        assert_eq!(events.sender.len(), BACKLOG);
        assert!(matches!(listener.receiver.try_recv(), Err(broadcast::error::TryRecvError::Lagged(_))));
    }
}
