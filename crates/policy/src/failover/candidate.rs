//! One request's history with each candidate of its chain.

use std::ops::{Index, IndexMut};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use protocol::Reason;
use smallvec::SmallVec;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum CandidateStage {
    #[default]
    Untried,
    Running,
    /// Due at once with its next key.
    NextKey,
    /// Due at once with the same key, whatever its health.
    Repeat {
        key_index: usize,
    },
    /// Due after a retry delay or a short hint, unless it cools meanwhile.
    Delayed {
        delay: Duration,
        until: Option<Instant>,
        is_hint: bool,
    },
    Tried,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct LastFailure {
    pub(super) reason: Reason,
    pub(super) attempt_index: usize,
    pub(super) was_skipped: bool,
}

/// This request's history with one candidate.
#[derive(Debug, Default)]
pub(super) struct CandidateState {
    pub(super) stage: CandidateStage,
    pub(super) first_attempt_at: Option<Instant>,
    pub(super) rejected_keys: SmallVec<usize, 2>,
    pub(super) retry_count: usize,
    pub(super) repeat_count: u8,
    pub(super) repair_count: u8,
    pub(super) has_waited_for_short_hint: bool,
    pub(super) has_hedged: bool,
    pub(super) has_had_last_resort: bool,
    /// It was cancelled to make room for another model, and may only have been slow.
    pub(super) was_evicted: bool,
    /// The end of the provider's stated wait, and the index of the key that it applies to.
    pub(super) hint: Option<(Instant, usize)>,
    pub(super) last_failure: Option<LastFailure>,
}

/// Indexed like the chain's candidates. It grows only as far as the request has come, so a long chain costs nothing.
#[derive(Debug, Default)]
pub(super) struct CandidateStates(SmallVec<CandidateState, 1>);

impl CandidateStates {
    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut CandidateState> {
        self.0.iter_mut()
    }
}

impl Index<usize> for CandidateStates {
    type Output = CandidateState;

    fn index(&self, index: usize) -> &CandidateState {
        static UNTRIED: LazyLock<CandidateState> = LazyLock::new(CandidateState::default);
        self.0.get(index).unwrap_or_else(|| &UNTRIED)
    }
}

impl IndexMut<usize> for CandidateStates {
    fn index_mut(&mut self, index: usize) -> &mut CandidateState {
        if index >= self.0.len() {
            self.0.resize_with(index + 1, CandidateState::default);
        }
        &mut self.0[index]
    }
}
