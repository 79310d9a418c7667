//! Decides whether a failure belongs to one conversation or to everyone.

use protocol::{Failure, Reason};

use crate::rules;

const MAX_CONVERSATIONS: usize = 64;

#[derive(Debug)]
struct FailedConversation {
    id: u64,
    /// Another conversation has succeeded since this one failed.
    is_isolated: bool,
}

/// The conversations that have failed on one target and have not succeeded there since.
#[derive(Debug, Default)]
pub(super) struct FailedConversations(Vec<FailedConversation>);

/// Whether one conversation can cause this failure. One that is too large can exceed a rate limit on its own.
pub(super) fn is_attributable(failure: &Failure) -> bool {
    rules::may_be_caused_by_request(failure) || failure.reason == Reason::RateLimit
}

impl FailedConversations {
    /// Records the failure, and returns whether its cooldown applies to this conversation alone.
    ///
    /// An ambiguous rejection does until a second conversation meets it with no success between. Any other failure does
    /// once the conversation fails again after others have succeeded.
    pub(super) fn record_failure(&mut self, conversation: u64, failure: &Failure) -> bool {
        match self.0.iter().find(|failed| failed.id == conversation) {
            Some(failed) if failed.is_isolated => return true,
            Some(_) => {}
            None => {
                if self.0.len() == MAX_CONVERSATIONS {
                    self.0.remove(0);
                }
                self.0.push(FailedConversation { id: conversation, is_isolated: false });
            }
        }
        let witness_count = self.0.iter().filter(|failed| !failed.is_isolated).count();
        rules::is_ambiguous_rejection(failure) && witness_count < 2
    }

    pub(super) fn record_success(&mut self, conversation: Option<u64>) {
        self.0.retain(|failed| Some(failed.id) != conversation);
        self.0.iter_mut().for_each(|failed| failed.is_isolated = true);
    }
}
