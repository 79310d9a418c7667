//! Builds the request's log entry.

use std::sync::Arc;
use std::time::Instant;

use policy::{Attempt, AttemptSpec, Outcome, RequestRecord};
use protocol::{AttemptNote, Usage};
use smallvec::SmallVec;

use super::ExecutionContext;
use crate::ExecutionParams;
use crate::redaction::RedactedFailure;

pub(super) struct Recorder {
    pub(super) record: RequestRecord,
    /// By attempt index, the messages that only the caller may see.
    caller_messages: Vec<(usize, String)>,
    started_at: Instant,
    is_finished: bool,
}

impl Recorder {
    pub(super) fn new(params: &ExecutionParams, now: Instant) -> Self {
        let record = RequestRecord {
            id: params.id,
            operation: params.operation,
            agent: Arc::clone(&params.route.name),
            client: params.client.as_ref().map(|client| Arc::clone(&client.id)),
            session: params.session.clone(),
            api: params.request.api(),
            streamed: params.request.is_streamed(),
            rehearsal: params.diagnostic.is_some(),
            outcome: Outcome::Cancelled,
            model: None,
            ms: 0,
            attempts: SmallVec::new(),
        };
        Self { record, caller_messages: Vec::new(), started_at: now, is_finished: false }
    }

    pub(super) fn is_finished(&self) -> bool {
        self.is_finished
    }

    pub(super) fn start_attempt(&mut self, spec: &AttemptSpec, context: &ExecutionContext, now: Instant) {
        self.record.attempts.push(Attempt {
            model: context.get_model_name(spec.candidate_index),
            fallback: context.route.is_fallback(spec.candidate_index),
            hedge: spec.is_hedge,
            skipped: false,
            key: spec.key_index.try_into().unwrap_or(u8::MAX),
            reason: None,
            status: None,
            retry_after_seconds: None,
            message: None,
            start_ms: to_milliseconds(self.started_at, now),
            first_content_ms: None,
            ms: 0,
            usage: Usage::default(),
            cost_usd: None,
            budget_charge: None,
            notes: Vec::new(),
        });
    }

    pub(super) fn record_failure(&mut self, attempt_index: usize, redacted: &mut RedactedFailure) -> &Attempt {
        self.caller_messages.extend(redacted.caller_message.take().map(|message| (attempt_index, message)));
        let (attempt, failure) = (&mut self.record.attempts[attempt_index], &redacted.failure);
        attempt.reason = Some(failure.reason);
        attempt.status = failure.status.or(attempt.status);
        attempt.retry_after_seconds = failure.retry_after.map(|hint| hint.as_secs_f64());
        attempt.message = Some(failure.message.clone());
        attempt
    }

    pub(super) fn finish(&mut self, outcome: Outcome, now: Instant) {
        (self.record.outcome, self.record.ms) = (outcome, to_milliseconds(self.started_at, now));
        self.is_finished = true;
    }

    /// Describes a failed attempt for the caller's error.
    pub(super) fn describe_attempt(&self, attempt_index: usize) -> Option<AttemptNote> {
        let attempt = &self.record.attempts[attempt_index];
        let caller_message = self.caller_messages.iter().find(|(index, _)| *index == attempt_index);
        let message = caller_message.map(|(_, message)| message).or(attempt.message.as_ref())?.clone();
        Some(AttemptNote { model: attempt.model.to_string(), reason: attempt.reason?, status: attempt.status, message })
    }
}

pub(super) fn to_milliseconds(start: Instant, end: Instant) -> u32 {
    end.saturating_duration_since(start).as_millis().try_into().unwrap_or(u32::MAX)
}
