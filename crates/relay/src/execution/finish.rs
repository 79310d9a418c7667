//! Ends a request, and builds the error of one that failed.

use std::time::Instant;

use policy::{FailureOutcome, Operation, Outcome};
use protocol::{ApiError, ErrorKind, Failure, Reason};

use super::RequestExecution;
use crate::ExecutionEvent;
use crate::state::now;

impl RequestExecution {
    pub(super) fn finish(&mut self, outcome: Outcome, now: Instant) {
        self.recorder.finish(outcome, now);
        self.context.relay.observer.finished(&self.recorder.record, &self.request);
    }

    pub(super) fn finish_exhausted(&mut self, outcome: FailureOutcome, now: Instant) {
        let quote_attempt = |kind, attempt_index| {
            ApiError::new(
                kind,
                self.recorder.describe_attempt(attempt_index).map(|note| note.message).unwrap_or_default(),
            )
        };
        let mut cancellation = Failure::new(Reason::ClientIdleTimeout, "the request had already been refused");
        let error = match outcome {
            FailureOutcome::Overflow(attempt_index) => quote_attempt(ErrorKind::ContextOverflow, attempt_index),
            FailureOutcome::Refused(attempt_index) => quote_attempt(ErrorKind::ContentFilter, attempt_index),
            FailureOutcome::InvalidRequest(attempt_index) => {
                let status = self.recorder.record.attempts[attempt_index].status;
                // Any other status would make the client doubt its own token, or retry.
                let status = status.filter(|status| matches!(status, 400 | 404 | 405 | 413..=417 | 422));
                ApiError { status, ..quote_attempt(ErrorKind::InvalidRequest, attempt_index) }
            }
            FailureOutcome::TimedOut(timeout) => {
                let limit = match self.recorder.record.operation {
                    Operation::Generation => format!("{} s (timeouts.totalSeconds)", timeout.as_secs_f64()),
                    Operation::TokenCount | Operation::Canary => format!("{:.0} s", timeout.as_secs_f64()),
                };
                let has_content = self.attempts.iter().any(|attempt| attempt.last_content_at.is_some());
                cancellation.message =
                    format!("{} after {limit}", if has_content { "still answering" } else { "no content" });
                ApiError::new(ErrorKind::Unavailable, format!("No whole answer came within {limit}."))
            }
            FailureOutcome::Unavailable { is_rate_limited, is_permanent, retry_after } => {
                let kind = if is_rate_limited { ErrorKind::RateLimited } else { ErrorKind::Unavailable };
                ApiError { retry_after, is_permanent, ..ApiError::new(kind, self.describe_exhausted_chain()) }
            }
        };
        self.finish_failed(error, &cancellation, now);
    }

    pub(super) fn finish_cut(&mut self, now: Instant) {
        let error = ApiError::new(ErrorKind::Unavailable, "The answer was cut off and is not whole. Ask again.");
        self.finish_failed(error, &Failure::new(Reason::Cancelled, "the answer could not be recovered"), now);
    }

    fn describe_exhausted_chain(&self) -> String {
        let mut message = format!("No model of `{}` could answer.", self.context.route.name);
        for skipped in &self.context.route.skipped {
            message += &format!(" {} is skipped: {} ({}).", skipped.model, skipped.why, skipped.remedy);
        }
        message
    }

    fn finish_failed(&mut self, mut error: ApiError, cancellation: &Failure, now: Instant) {
        self.with_policy(|failover, health| failover.end_all(health, now));
        self.cancel_attempts(cancellation, now);
        let attempt_indexes = 0..self.recorder.record.attempts.len();
        error.attempts = attempt_indexes.filter_map(|index| self.recorder.describe_attempt(index)).collect();
        self.finish(Outcome::Failed, now);
        self.output.push_event(ExecutionEvent::Failed(Box::new(error)));
    }

    fn cancel_attempts(&mut self, failure: &Failure, now: Instant) {
        for position in (0..self.attempts.len()).rev() {
            self.cancel_attempt(position, failure.clone(), now);
        }
    }
}

impl Drop for RequestExecution {
    fn drop(&mut self) {
        if self.recorder.is_finished() {
            return;
        }
        let now = now();
        self.deadlines.exclude_local_delays(&mut self.failover, now);
        self.identify_conversation();
        if let Some(monitor) = self.with_policy(|failover, health| failover.record_cancellation(health, now)) {
            self.start_monitor(monitor, now);
        }
        self.cancel_attempts(&Failure::new(Reason::Cancelled, "the caller left"), now);
        self.finish(Outcome::Cancelled, now);
    }
}
