//! One request, from its first attempt to its last byte.
//!
//! [`RequestExecution::poll_next`] is the loop. `steps` executes policy's decisions, `progress` handles what the
//! attempts report, and `finish` ends the request. The state is split by concern: `attempt`, `deadlines`, `output`,
//! `recorder` and [`Billing`].

mod attempt;
mod deadlines;
mod finish;
mod output;
mod progress;
mod recorder;
mod steps;

use std::future::poll_fn;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use bytes::Bytes;
use config::{Client, Config, Route};
use policy::{FailoverState, Health, RequestContext, RequestRecord};
use protocol::{ApiError, Request};
use smallvec::SmallVec;

use self::attempt::InFlightAttempt;
use self::deadlines::Deadlines;
pub(crate) use self::deadlines::SUSPENSION_THRESHOLD;
use self::output::Output;
use self::recorder::Recorder;
use crate::billing::Billing;
use crate::repair::RequestRepairs;
use crate::state::now;
use crate::{DiagnosticOptions, ExecutionEvent, ExecutionParams, Relay};

/// What stays the same for the whole request.
#[derive(Clone)]
pub(crate) struct ExecutionContext {
    pub(crate) relay: Arc<Relay>,
    pub(crate) config: Arc<Config>,
    pub(crate) route: Arc<Route>,
    pub(crate) client: Option<Arc<Client>>,
}

impl ExecutionContext {
    pub(crate) fn billing(&self) -> Billing<'_> {
        Billing { relay: &self.relay, route: &self.route, client: self.client.as_deref() }
    }

    fn get_model_name(&self, candidate_index: usize) -> Arc<str> {
        Arc::clone(&self.route.models[candidate_index].name)
    }
}

/// Dropping it before its end cancels the provider calls, and logs the request as cancelled.
#[must_use = "an execution runs only while it is polled"]
pub struct RequestExecution {
    context: ExecutionContext,
    request: Arc<Request>,
    /// A diagnostic request has health of its own.
    diagnostic: Option<Box<(DiagnosticOptions, Health)>>,
    failover: FailoverState,
    attempts: SmallVec<InFlightAttempt, 1>,
    repairs: RequestRepairs,
    deadlines: Deadlines,
    output: Output,
    recorder: Recorder,
}

impl RequestExecution {
    pub(crate) fn new(relay: Arc<Relay>, params: ExecutionParams) -> Box<Self> {
        let now = now();
        let (output, recorder) = (Output::new(&params, now), Recorder::new(&params, now));
        let ExecutionParams { id, config, route, request, operation, plan, client, diagnostic, .. } = params;
        let chain = diagnostic.map_or_else(|| Arc::clone(&route.chain), |it| it.adapt_chain(&route.chain, &plan));
        let request_context = RequestContext {
            id,
            operation,
            client: recorder.record.client.clone(),
            is_streamed: request.is_streamed(),
            prompt_tokens: request.estimated_tokens(),
        };
        let needs_conversation = relay.lock_health(|health| health.needs_conversation(&chain));
        let mut execution = Box::new(Self {
            context: ExecutionContext { relay, config, route, client },
            request: Arc::new(request),
            diagnostic: diagnostic.map(|options| Box::new((options, Health::new()))),
            failover: FailoverState::new(chain, plan, request_context, now),
            attempts: SmallVec::new(),
            repairs: RequestRepairs::default(),
            deadlines: Deadlines::default(),
            output,
            recorder,
        });
        if needs_conversation {
            execution.identify_conversation();
        }
        execution
    }

    /// Cancel-safe: nothing is lost if the future is dropped.
    pub async fn next(&mut self) -> Option<ExecutionEvent> {
        poll_fn(|context| self.poll_next(context)).await
    }

    pub fn poll_next(&mut self, context: &mut Context<'_>) -> Poll<Option<ExecutionEvent>> {
        loop {
            if let Some(event) = self.output.pop_event() {
                return Poll::Ready(Some(event));
            }
            if self.recorder.is_finished() {
                return Poll::Ready(None);
            }
            let now = now();
            self.deadlines.exclude_local_delays(&mut self.failover, now);
            // Reading comes before the deadlines, so that a model is never blamed for bytes that were waiting for us.
            let has_progressed = self.poll_attempts(now, context);
            if self.recorder.is_finished() {
                continue;
            }
            let step_at = self.deadlines.defer(self.failover.get_deadline(), !self.attempts.is_empty(), now);
            if step_at <= now {
                self.execute_step(now);
            } else if !has_progressed && !self.handle_output_deadlines(now) {
                let end_deadlines = self.attempts.iter().filter_map(InFlightAttempt::get_end_deadline);
                let deadline = end_deadlines.chain(self.output.get_heartbeat_time()).fold(step_at, Instant::min);
                ready!(self.deadlines.poll_until(deadline, now, context));
            }
        }
    }

    /// Whether the last event has been taken.
    pub fn is_finished(&self) -> bool {
        self.recorder.is_finished() && self.output.is_empty()
    }

    pub fn request(&self) -> &Request {
        &self.request
    }

    /// The request's log entry, which is complete once the execution has finished.
    pub fn record(&self) -> &RequestRecord {
        &self.recorder.record
    }

    /// Encodes `error` as the last event of a stream that has begun. Also returns whether the client sees that event
    /// only if it arrives in a network read of its own.
    pub fn encode_stream_error(&mut self, error: &ApiError) -> (Bytes, bool) {
        (self.output.response.fail(error), self.output.response.wants_pause_before_failing())
    }

    pub(crate) fn has_content_within(&self, period: Duration) -> bool {
        self.attempts.iter().filter_map(|attempt| attempt.last_content_at).any(|at| now() < at + period)
    }

    /// Runs a policy transition on the health that this request uses.
    fn with_policy<T>(&mut self, action: impl FnOnce(&mut FailoverState, &mut Health) -> T) -> T {
        match &mut self.diagnostic {
            Some(diagnostic) => action(&mut self.failover, &mut diagnostic.1),
            None => self.context.relay.lock_health(|health| action(&mut self.failover, health)),
        }
    }

    fn identify_conversation(&mut self) {
        let RequestRecord { session, client, .. } = &self.recorder.record;
        self.failover.identify_conversation(|| {
            let Some(session) = session else {
                return self.request.session_key(client.as_deref().unwrap_or_default().as_bytes());
            };
            let mut hasher = DefaultHasher::new();
            session.hash(&mut hasher);
            hasher.finish()
        });
    }
}
