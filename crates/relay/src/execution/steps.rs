//! Executes policy's decisions.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use policy::{AttemptSpec, CanaryMonitor, CanaryOutcome, Operation, Step};
use upstream::{ConnectionOptions, RequestProgress};

use super::RequestExecution;
use super::attempt::{InFlightAttempt, Stage};
use crate::billing::ReservationFuture;
use crate::redaction::RedactedFailure;
use crate::upstream_request::UpstreamRequest;
use crate::{Status, canary};

impl RequestExecution {
    pub(super) fn execute_step(&mut self, now: Instant) {
        let mut rng = fastrand::Rng::with_seed(fastrand::u64(..));
        match self.with_policy(|failover, health| failover.next_step(health, now, &mut rng)) {
            Step::Start(spec) => self.start_attempt(spec, now),
            Step::Abort { attempt_index, failure } => {
                let position = self.find_attempt(attempt_index);
                if self.attempts[position].finish_reading() {
                    self.handle_content(position, true, now);
                } else {
                    self.fail_attempt(position, RedactedFailure::from_local(failure), true, now);
                }
            }
            Step::StartCanary(monitor) => self.start_monitor(monitor, now),
            Step::Overdue { attempt_index, silence } => {
                let position = self.find_attempt(attempt_index);
                self.attempts[position].silence = Some(silence);
                let model = Arc::clone(&self.recorder.record.attempts[attempt_index].model);
                if self.diagnostic.is_none() {
                    self.context.relay.observer.overdue(self.recorder.record.id, &model, &silence);
                }
                self.output.push_status(|| Status::Overdue { model, silence });
            }
            Step::Idle { attempt_index } => {
                let model = Arc::clone(&self.recorder.record.attempts[attempt_index].model);
                self.output.push_status(|| Status::Idle { model });
            }
            Step::Wait { candidate_index, until, wait } => {
                let (model, delay) = (self.context.get_model_name(candidate_index), until - now);
                self.output.push_status(|| Status::Waiting { model, delay, wait });
            }
            Step::Pending => {}
            Step::Exhausted(outcome) => self.finish_exhausted(outcome, now),
        }
    }

    pub(super) fn find_attempt(&self, attempt_index: usize) -> usize {
        let position = self.attempts.iter().position(|attempt| attempt.spec.attempt_index == attempt_index);
        position.expect("policy refers only to running attempts")
    }

    pub(super) fn start_monitor(&mut self, mut monitor: Box<CanaryMonitor>, now: Instant) {
        if self.diagnostic.is_none() {
            return canary::spawn_monitor(self.context.clone(), monitor);
        }
        // Only an injected silence makes a diagnostic request overdue, and it extends to the canary.
        self.with_policy(|_, health| {
            monitor.next_step(health, now);
            monitor.record_outcome(CanaryOutcome::TimedOut, health, now);
        });
    }

    fn start_attempt(&mut self, mut spec: AttemptSpec, now: Instant) {
        let AttemptSpec { candidate_index, retry, max_retries, is_hedge, .. } = spec;
        let (route, plan) = (&self.context.route, self.failover.plan());
        let diagnostic = self.diagnostic.as_ref().map(|diagnostic| diagnostic.0);
        spec.key_index = diagnostic.and_then(|options| options.key_index).unwrap_or(spec.key_index);
        let fault = diagnostic.and_then(|options| options.get_fault(&route.chain, plan, candidate_index));
        self.recorder.start_attempt(&spec, &self.context, now);
        self.output.push_status(|| {
            let (model, is_fallback) =
                (self.context.get_model_name(candidate_index), route.is_fallback(candidate_index));
            Status::Started { model, is_fallback, is_hedge, retry, max_retries }
        });

        self.repairs.load_remembered(&self.context, &self.request, candidate_index, now);
        let request = self.build_request(&spec);
        let (is_continuation, progress) = (request.continuation.is_some(), request.progress.clone());
        let injected = fault.and_then(|fault| fault.inject(spec.attempt_index));
        let response = injected.unwrap_or_else(|| request.send().boxed());
        let stage = match self.reserve_budgets(&spec) {
            Some(reservation) => Stage::AwaitingBudget { reservation, response: Some(response) },
            None => Stage::AwaitingResponse(response),
        };
        self.attempts.push(InFlightAttempt {
            spec,
            reservation: None,
            progress,
            is_continuation,
            fault,
            started_at: now,
            last_content_at: None,
            silence: None,
            stage,
            stream: None,
        });
    }

    fn reserve_budgets(&self, spec: &AttemptSpec) -> Option<ReservationFuture> {
        let record = &self.recorder.record;
        let timeout = match record.operation {
            Operation::TokenCount => return None,
            Operation::Canary => Duration::ZERO,
            // The other half of the remaining time is for the answer, or for the next model.
            Operation::Generation => {
                let elapsed = Duration::from_millis(record.attempts[spec.attempt_index].start_ms.into());
                let attempt_timeout = self.context.route.chain.candidates[spec.candidate_index].timeouts.total;
                self.failover.plan().timeout.saturating_sub(elapsed).min(attempt_timeout) / 2
            }
        };
        self.context.billing().reserve((record.id, spec.attempt_index), spec.candidate_index, &self.request, timeout)
    }

    fn build_request(&self, spec: &AttemptSpec) -> UpstreamRequest {
        let (route, plan, record) = (&self.context.route, self.failover.plan(), &self.recorder.record);
        let may_continue = self.output.continuation_rejected_by != Some(spec.candidate_index);
        UpstreamRequest {
            relay: Arc::clone(&self.context.relay),
            request: Arc::clone(&self.request),
            model: Arc::clone(&route.models[spec.candidate_index]),
            key_index: spec.key_index,
            connection: ConnectionOptions {
                connect_timeout: route.chain.candidates[spec.candidate_index].timeouts.connect,
                partition: record.client.clone(),
                is_dedicated: spec.is_hedge || record.operation == Operation::Canary,
            },
            signature_owner: route.models[plan.signature_owner].target.issuer(),
            state_owner: route.models[plan.state_owner].target.issuer(),
            continuation: self.output.response.continuation().filter(|_| may_continue).map(Arc::from),
            repairs: self.repairs.get_applied(spec.candidate_index).to_vec(),
            requires_usage: self.context.billing().has_budget(spec.candidate_index),
            progress: RequestProgress::default(),
        }
    }
}
