//! Handles what the running attempts report.

use std::task::{Context, Poll};
use std::time::Instant;

use policy::{Operation, Outcome, Silence};
use protocol::{Failure, FailureDetail, Progress, Reason, Repair, Resume, Usage};
use upstream::Phase;

use super::RequestExecution;
use super::attempt::{AttemptEvent, InFlightAttempt, ResponseStream};
use super::recorder::to_milliseconds;
use crate::billing::estimate_unanswered_usage;
use crate::diagnostic::build_injected_failure;
use crate::redaction::{RedactedFailure, sanitize_message};
use crate::{ExecutionEvent, Fault, Status};

impl RequestExecution {
    /// Returns whether anything changed. Keep-alives do not count, so that a flood of them cannot delay a timeout.
    pub(super) fn poll_attempts(&mut self, now: Instant, context: &mut Context<'_>) -> bool {
        for position in 0..self.attempts.len() {
            loop {
                let attempt = &mut self.attempts[position];
                let candidate_index = attempt.spec.candidate_index;
                let build_finder = || self.repairs.build_finder(&self.context, self.failover.plan(), candidate_index);
                let polled =
                    attempt.poll(&self.context, &self.request, &self.output.response, &build_finder, now, context);
                let attempt_index = attempt.spec.attempt_index;
                self.failover.set_paused(attempt_index, attempt.is_paused(), now);
                match polled {
                    Poll::Pending => break,
                    Poll::Ready(AttemptEvent::Progress(Progress::KeepAlive)) => {
                        self.failover.record_bytes(attempt_index, now);
                        if attempt.last_content_at.is_none() || !self.forward_output(false, now) {
                            continue;
                        }
                    }
                    Poll::Ready(AttemptEvent::Progress(progress)) => {
                        self.handle_content(position, progress == Progress::Done, now)
                    }
                    Poll::Ready(AttemptEvent::Failed { failure, is_skipped: true, .. }) => {
                        self.skip_attempt(position, failure, now)
                    }
                    Poll::Ready(AttemptEvent::Failed { failure, repair: Some(repair), .. }) => {
                        self.repair_attempt(position, failure, repair, now)
                    }
                    Poll::Ready(AttemptEvent::Failed { failure, .. }) => {
                        self.fail_attempt(position, failure, false, now)
                    }
                }
                return true;
            }
        }
        false
    }

    /// Completes an answer whose end marker is overdue, or sends a heartbeat. Returns whether it did either.
    pub(super) fn handle_output_deadlines(&mut self, now: Instant) -> bool {
        if self.attempts.iter_mut().any(|attempt| attempt.check_end_deadline(now)) {
            return true;
        }
        let is_heartbeat_due = self.output.get_heartbeat_time().is_some_and(|at| at <= now);
        if is_heartbeat_due {
            let running = self.attempts.iter().find_map(|attempt| attempt.stream.as_ref());
            self.output.push_heartbeat(running.map(|stream| &stream.decoder), now);
            self.deadlines.record_output(now);
        }
        is_heartbeat_due
    }

    pub(super) fn handle_content(&mut self, position: usize, is_complete: bool, now: Instant) {
        if self.attempts[position].last_content_at.replace(now).is_none() {
            self.commit_attempt(position, now);
        }
        let attempt = &self.attempts[0];
        let is_reasoning = attempt.stream.as_ref().is_some_and(|stream| stream.decoder.is_reasoning());
        self.failover.record_progress(attempt.spec.attempt_index, is_reasoning, now);
        let fault = attempt.fault;
        if fault.is_none() || !is_complete {
            self.forward_output(is_complete, now);
        }
        if fault == Some(Fault::Cut) {
            self.fail_attempt(
                0,
                RedactedFailure::from_local(build_injected_failure(Reason::Network, None)),
                false,
                now,
            );
        } else if is_complete && fault.is_none() {
            self.complete_attempt(now);
        }
    }

    /// `is_aborted` means that pinchhit stopped the call, rather than the provider.
    pub(super) fn fail_attempt(
        &mut self,
        position: usize,
        mut redacted: RedactedFailure,
        is_aborted: bool,
        now: Instant,
    ) {
        let attempt = self.attempts.remove(position);
        let (spec, is_committed, is_continuation) =
            (attempt.spec, attempt.last_content_at.is_some(), attempt.is_continuation);
        let stream = self.close_failed_attempt(attempt, &mut redacted, is_aborted, now);
        let mut failure = redacted.failure;
        let is_unjoined = failure.detail == Some(FailureDetail::JoinUnverified);
        // The rejection may concern the continuation that pinchhit added, and not the caller's request.
        let blames_request =
            matches!(failure.reason, Reason::ContextOverflow | Reason::InvalidRequest | Reason::Unsupported);
        if is_continuation && blames_request && failure.detail.is_none() {
            self.output.continuation_rejected_by = Some(spec.candidate_index);
            failure.detail = Some(FailureDetail::JoinUnverified);
        }
        self.identify_conversation();
        self.with_policy(|failover, health| failover.record_failure(spec.attempt_index, &failure, health, now));
        match stream
            .filter(|_| is_committed || is_unjoined)
            .map(|stream| self.output.response.abort_attempt(stream.decoder))
        {
            Some(Resume::Discard) => self.output.push_event(ExecutionEvent::Discard),
            Some(Resume::GiveUp) => self.finish_cut(now),
            Some(Resume::Unseen | Resume::Recover) | None => {}
        }
    }

    /// Ends a rejected attempt so that policy repeats it with `repair`.
    fn repair_attempt(&mut self, position: usize, mut redacted: RedactedFailure, repair: Repair, now: Instant) {
        let (spec, note) = (self.attempts[position].spec, format!("found a repair: {repair}"));
        self.repairs.add_repair(spec.candidate_index, repair, &redacted.failure.message);
        redacted.failure.detail = Some(FailureDetail::Repairable);
        self.fail_attempt(position, redacted, false, now);
        self.recorder.record.attempts[spec.attempt_index].notes.push(note);
    }

    /// Cancels an attempt that policy has already ended.
    pub(super) fn cancel_attempt(&mut self, position: usize, failure: Failure, now: Instant) {
        let attempt = self.attempts.remove(position);
        self.close_failed_attempt(attempt, &mut RedactedFailure::from_local(failure), true, now);
    }

    /// The first attempt with content wins, and is the only one from here on.
    fn commit_attempt(&mut self, position: usize, now: Instant) {
        let InFlightAttempt { spec, started_at, .. } = self.attempts[position];
        self.recorder.record.attempts[spec.attempt_index].first_content_ms = Some(to_milliseconds(started_at, now));
        self.repairs.confirm_repairs(&self.context, &self.request, spec.candidate_index, now);
        if self.attempts.len() > 1 {
            self.identify_conversation();
        }
        if let Some((loser_index, failure)) =
            self.with_policy(|failover, health| failover.commit_attempt(spec.attempt_index, health, now))
        {
            if spec.is_hedge && failure.reason == Reason::ProviderTimeout {
                // A new connection worked where a pooled one hung, so the other pooled ones are suspect too.
                self.context.route.models[spec.candidate_index].endpoint.retire_connections();
            }
            self.cancel_attempt(self.find_attempt(loser_index), failure, now);
        }
        self.output.push_status(|| Status::Committed {
            model: self.context.get_model_name(spec.candidate_index),
            is_fallback: self.context.route.is_fallback(spec.candidate_index),
        });
    }

    /// Queues what the committed attempt has released, and returns whether there was anything.
    fn forward_output(&mut self, is_complete: bool, now: Instant) -> bool {
        let InFlightAttempt { spec, stream: Some(stream), .. } = &mut self.attempts[0] else { return false };
        let has_output =
            self.output.forward(stream, &self.context.route.models[spec.candidate_index].name, is_complete, now);
        if has_output {
            self.deadlines.record_output(now);
        }
        has_output
    }

    fn complete_attempt(&mut self, now: Instant) {
        let attempt = self.attempts.remove(0);
        let spec = attempt.spec;
        let stream = self.close_attempt(attempt, false, now);
        let entry = &mut self.recorder.record.attempts[spec.attempt_index];
        if let Some(stream) = stream {
            entry.reason = stream.decoder.was_filtered().then_some(Reason::ContentFilter);
            stream.body.release();
        }
        let usage = entry.usage;
        self.with_policy(|failover, health| failover.record_success(spec.attempt_index, &usage, health, now));
        self.recorder.record.model = Some(self.context.get_model_name(spec.candidate_index));
        self.finish(Outcome::Answered, now);
    }

    fn skip_attempt(&mut self, position: usize, mut redacted: RedactedFailure, now: Instant) {
        let attempt = self.attempts.remove(position);
        let attempt_index = attempt.spec.attempt_index;
        self.recorder.record.attempts[attempt_index].skipped = true;
        self.close_failed_attempt(attempt, &mut redacted, false, now);
        self.with_policy(|failover, health| failover.record_skip(attempt_index, &redacted.failure, health, now));
    }

    fn close_failed_attempt(
        &mut self,
        mut attempt: InFlightAttempt,
        redacted: &mut RedactedFailure,
        is_aborted: bool,
        now: Instant,
    ) -> Option<Box<ResponseStream>> {
        let attempt_index = attempt.spec.attempt_index;
        if is_aborted
            && attempt.progress.get_phase() == Phase::Sent
            && self.recorder.record.operation != Operation::TokenCount
        {
            self.recorder.record.attempts[attempt_index].usage = estimate_unanswered_usage(&self.request);
        }
        // That message states the evidence itself.
        attempt.silence.take_if(|_| is_aborted && redacted.failure.reason == Reason::ProviderTimeout);
        let stream = self.close_attempt(attempt, is_aborted, now);
        let entry = self.recorder.record_failure(attempt_index, redacted);
        self.output.push_status(|| Status::Failed(entry.clone()));
        stream
    }

    /// Records and bills what every attempt has, whatever its result.
    fn close_attempt(
        &mut self,
        mut attempt: InFlightAttempt,
        is_aborted: bool,
        now: Instant,
    ) -> Option<Box<ResponseStream>> {
        let entry = &mut self.recorder.record.attempts[attempt.spec.attempt_index];
        entry.ms = to_milliseconds(attempt.started_at, now);
        if let Some(stream) = &mut attempt.stream {
            entry.status = Some(stream.status);
            // A response without content leaves the estimate for the prompt in place.
            entry.usage = Some(stream.decoder.usage()).filter(Usage::has_tokens).unwrap_or(entry.usage);
            entry.notes = std::mem::take(&mut stream.notes);
            entry.notes.extend(stream.decoder.notes().map(String::from));
        }
        entry.notes.extend(attempt.silence.as_ref().map(Silence::to_string));
        entry.notes.extend(
            attempt.progress.get_double_billing_note().map(|note| sanitize_message(note, &self.context.config)),
        );
        self.context.billing().settle(
            entry,
            attempt.spec.candidate_index,
            &self.request,
            attempt.reservation,
            is_aborted,
        );
        attempt.stream
    }
}
