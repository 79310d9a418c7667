//! The failover decisions of one request.

mod attempt;
mod candidate;
mod outcome;
mod overdue;
mod report;
mod select;
mod timeouts;

use std::sync::Arc;
use std::time::{Duration, Instant};

use protocol::Failure;
use smallvec::SmallVec;

pub use self::attempt::AttemptSpec;
use self::attempt::RunningAttempt;
use self::candidate::{CandidateStage, CandidateStates, LastFailure};
pub use self::outcome::FailureOutcome;
use crate::health::{Call, Caller, RequestShape};
use crate::{AttemptPlan, CanaryMonitor, Chain, Health, Operation, RequestId, Silence};

#[derive(Clone, Debug)]
pub struct RequestContext {
    pub id: RequestId,
    pub operation: Operation,
    /// The entry of `clients` whose token was used.
    pub client: Option<Arc<str>>,
    pub is_streamed: bool,
    /// An estimate.
    pub prompt_tokens: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    Retry {
        retry: usize,
        max_retries: usize,
    },
    /// For the end of the provider's stated wait.
    Hint,
}

#[derive(Debug)]
pub enum Step {
    Start(AttemptSpec),
    /// Stop reading this attempt, and report the failure unless its answer is already complete.
    Abort {
        attempt_index: usize,
        failure: Failure,
    },
    /// Drive the monitor in the background.
    StartCanary(Box<CanaryMonitor>),
    /// For display: the evidence about an overdue attempt has changed.
    Overdue {
        attempt_index: usize,
        silence: Silence,
    },
    /// For display: the attempt's idle timeout fired. It keeps running while the next model starts.
    Idle {
        attempt_index: usize,
    },
    /// For display: the next attempt is delayed.
    Wait {
        candidate_index: usize,
        until: Instant,
        wait: Wait,
    },
    /// Nothing is due before [`FailoverState::get_deadline`].
    Pending,
    /// The request has failed. Cancel the attempts that are still running.
    Exhausted(FailureOutcome),
}

/// A failure that counts against its model only if another model answers the same request.
#[derive(Debug)]
struct UnconfirmedFailure {
    candidate_index: usize,
    call: Call,
    failure: Failure,
    streak_length: usize,
}

/// Call [`next_step`](Self::next_step) whenever [`get_deadline`](Self::get_deadline) has passed, and report what each
/// attempt does.
#[derive(Debug)]
pub struct FailoverState {
    chain: Arc<Chain>,
    plan: AttemptPlan,
    caller: Caller,
    shape: RequestShape,
    started_at: Instant,
    /// When to select the next attempt.
    select_at: Option<Instant>,
    candidates: CandidateStates,
    running: SmallVec<RunningAttempt, 1>,
    unconfirmed_failures: Vec<UnconfirmedFailure>,
    attempt_count: usize,
    /// The number of attempts that have produced content. All but the latest were cut.
    commit_count: usize,
    /// The largest context window that this request has overflowed.
    overflowed_window: u64,
    hint_wait_total: Duration,
    /// The end of the hint that a last-resort attempt is waiting for.
    awaited_hint: Option<Instant>,
    /// The end of this request's one wait for a recovery canary.
    canary_wait_until: Option<Instant>,
    /// The attempt whose failure ends the chain.
    terminal_attempt: Option<AttemptSpec>,
}

impl FailoverState {
    pub fn new(chain: Arc<Chain>, plan: AttemptPlan, context: RequestContext, now: Instant) -> Self {
        Self {
            caller: Caller::new(&chain, context.id, context.client, context.operation != Operation::Generation),
            shape: RequestShape { is_streamed: context.is_streamed, prompt_tokens: context.prompt_tokens },
            started_at: now,
            select_at: Some(now),
            candidates: CandidateStates::default(),
            running: SmallVec::new(),
            unconfirmed_failures: Vec::new(),
            attempt_count: 0,
            commit_count: 0,
            overflowed_window: 0,
            hint_wait_total: Duration::ZERO,
            awaited_hint: None,
            canary_wait_until: None,
            terminal_attempt: None,
            chain,
            plan,
        }
    }

    pub fn plan(&self) -> &AttemptPlan {
        &self.plan
    }

    /// Call it before the first step if [`Health::needs_conversation`], and before a failure or cancellation is
    /// reported. `compute_id` runs at most once per request.
    pub fn identify_conversation(&mut self, compute_id: impl FnOnce() -> u64) {
        if self.caller.conversation.is_none() {
            self.caller.set_conversation(compute_id());
        }
    }

    /// Returns when [`next_step`](Self::next_step) has work next.
    pub fn get_deadline(&self) -> Instant {
        let deadlines = self.running.iter().map(RunningAttempt::get_deadline).chain(self.select_at);
        deadlines.fold(self.started_at + self.plan.timeout, Instant::min)
    }

    pub fn next_step(&mut self, health: &mut Health, now: Instant, rng: &mut fastrand::Rng) -> Step {
        if let Some(step) = self.check_timeouts(health, now).or_else(|| self.check_overdue(health, now)) {
            return step;
        }
        match self.select_at.take_if(|at| *at <= now) {
            Some(_) => self.select_attempt(health, now, rng),
            None => Step::Pending,
        }
    }
}
