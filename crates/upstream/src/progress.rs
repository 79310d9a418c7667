//! The observable state of a request, which outlives its future.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Not started, or waiting for a connection.
    Connecting,
    /// Waiting for pinchhit itself: for the request to be encoded, or for a credential.
    OwnWork,
    /// The request has been handed to a connection, so the provider may bill it.
    Sent,
}

/// A shared handle. The phase changes only while the request's future is polled.
#[derive(Clone, Default)]
pub struct RequestProgress(Arc<State>);

#[derive(Default)]
struct State {
    phase: AtomicU8,
    double_billing_note: OnceLock<Box<str>>,
}

impl RequestProgress {
    pub fn get_phase(&self) -> Phase {
        [Phase::Connecting, Phase::OwnWork, Phase::Sent][usize::from(self.0.phase.load(Relaxed))]
    }

    /// A note for the request log, if the request was resent after the provider may have received it.
    pub fn get_double_billing_note(&self) -> Option<&str> {
        self.0.double_billing_note.get().map(Box::as_ref)
    }

    pub(crate) fn set_phase(&self, phase: Phase) {
        self.0.phase.store(phase as u8, Relaxed);
    }

    pub(crate) fn record_resend(&self, cause: &str) {
        let note = "tried again on a new connection, so a provider that had begun the first try may bill both";
        self.0.double_billing_note.get_or_init(|| format!("{note} (the first: {cause})").into());
    }
}
