//! The I/O of one running attempt.

use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http::HeaderMap;
use policy::{AttemptSpec, Silence};
use protocol::{ClientResponse, Failure, Progress, Reason, Repair, Request, ResponseDecoder};
use upstream::{Phase, RequestProgress, ResponseBody, UpstreamError, UpstreamResponse};

use super::ExecutionContext;
use crate::Fault;
use crate::billing::{Reservation, ReservationFuture};
use crate::memory::{self, MemoryPermit, REPLIES};
use crate::redaction::{RedactedFailure, contains_key};

/// How long usage, an error or the end marker may trail a complete answer. Some servers never end the body.
const END_TIMEOUT: Duration = Duration::from_secs(5);
/// Memory is counted in whole steps, so an answer of the usual size is never refused and touches no shared counter.
const MEMORY_STEP_BYTES: usize = 256 * 1024;

/// The prefixes of the response headers that clients of the provider's API read.
const FORWARDED_HEADERS: [&str; 7] = [
    "anthropic-ratelimit-",
    "x-ratelimit-",
    "openai-processing-ms",
    "openai-version",
    "request-id",
    "x-codex-turn-state",
    "x-reasoning-included",
];

pub(super) type ResponseFuture = BoxFuture<'static, Result<UpstreamResponse, UpstreamError>>;

pub(super) struct InFlightAttempt {
    pub(super) spec: AttemptSpec,
    pub(super) reservation: Option<Reservation>,
    pub(super) progress: RequestProgress,
    pub(super) is_continuation: bool,
    pub(super) fault: Option<Fault>,
    pub(super) started_at: Instant,
    /// `None` until the attempt is committed.
    pub(super) last_content_at: Option<Instant>,
    /// The latest evidence, if it has been overdue.
    pub(super) silence: Option<Silence>,
    pub(super) stage: Stage,
    /// Present once a 2xx response has begun.
    pub(super) stream: Option<Box<ResponseStream>>,
}

pub(super) enum Stage {
    /// `response` is not polled, so nothing is sent, until the attempt fits in its budgets.
    AwaitingBudget {
        reservation: ReservationFuture,
        response: Option<ResponseFuture>,
    },
    AwaitingResponse(ResponseFuture),
    Reading,
    /// It has failed, and a large request is being searched for a repair and for what the message quotes.
    Redacting {
        task: BoxFuture<'static, (RedactedFailure, Option<Repair>)>,
        is_skipped: bool,
    },
}

pub(super) enum AttemptEvent {
    Progress(Progress),
    /// `is_skipped` means that no call was made.
    Failed {
        failure: RedactedFailure,
        repair: Option<Repair>,
        is_skipped: bool,
    },
}

pub(super) struct ResponseStream {
    pub(super) status: u16,
    pub(super) forwarded_headers: HeaderMap,
    pub(super) notes: Vec<String>,
    pub(super) body: ResponseBody,
    pub(super) decoder: ResponseDecoder,
    secret: Option<Arc<str>>,
    /// Set while the answer may be complete except for its end.
    end_deadline: Option<Instant>,
    is_end_forced: bool,
    memory: MemoryPermit,
}

impl InFlightAttempt {
    /// `build_finder` is called only if the attempt fails.
    pub(super) fn poll<F: FnOnce(&Request, &Failure) -> Option<Repair> + Send + 'static>(
        &mut self,
        execution: &ExecutionContext,
        request: &Arc<Request>,
        client_response: &ClientResponse,
        build_finder: &impl Fn() -> F,
        now: Instant,
        context: &mut Context<'_>,
    ) -> Poll<AttemptEvent> {
        let (failure, secret, is_skipped) = match (&mut self.stage, &mut self.stream) {
            (Stage::AwaitingBudget { reservation, response }, _) => match ready!(reservation.poll_unpin(context)) {
                Ok(reservation) => {
                    let response = response.take().expect("the stage is replaced when `response` is taken");
                    (self.reservation, self.stage) = (Some(reservation), Stage::AwaitingResponse(response));
                    return self.poll(execution, request, client_response, build_finder, now, context);
                }
                Err(failure) => (failure, None, true),
            },
            (Stage::AwaitingResponse(future), _) => match ready!(future.poll_unpin(context)) {
                Ok(response) => {
                    self.start_reading(response, execution, request, client_response);
                    return Poll::Ready(AttemptEvent::Progress(Progress::KeepAlive));
                }
                Err(UpstreamError::Skipped(failure)) => (failure, None, true),
                Err(UpstreamError::Failed { failure, secret }) => (failure, secret, false),
            },
            (Stage::Redacting { task, is_skipped }, _) => {
                return task.poll_unpin(context).map(|(failure, repair)| AttemptEvent::Failed {
                    failure,
                    repair,
                    is_skipped: *is_skipped,
                });
            }
            (Stage::Reading, Some(stream)) if self.fault != Some(Fault::Stall) || self.last_content_at.is_none() => {
                match ready!(stream.poll_progress(now, context)) {
                    Ok(progress) => return Poll::Ready(AttemptEvent::Progress(progress)),
                    Err(failure) => (failure, stream.secret.clone(), false),
                }
            }
            (Stage::Reading, _) => return Poll::Pending,
        };
        let finder = (!is_skipped && self.fault.is_none()).then(build_finder);
        if !request.is_large() {
            let repair = finder.and_then(|find_repair| find_repair(request, &failure));
            let failure = RedactedFailure::new(failure, &execution.config, secret.as_deref(), request);
            return Poll::Ready(AttemptEvent::Failed { failure, repair, is_skipped });
        }
        let withheld = Failure { message: "the message could not be redacted".to_owned(), ..failure };
        let (config, large_request) = (Arc::clone(&execution.config), Arc::clone(request));
        let redact = move || {
            let repair = finder.and_then(|find_repair| find_repair(&large_request, &failure));
            (RedactedFailure::new(failure, &config, secret.as_deref(), &large_request), repair)
        };
        let task = memory::run_blocking_limited(request.len(), redact);
        let task = task.map(|result| result.unwrap_or_else(|_| (RedactedFailure::from_local(withheld), None))).boxed();
        self.stage = Stage::Redacting { task, is_skipped };
        self.poll(execution, request, client_response, build_finder, now, context)
    }

    /// Whether it waits for pinchhit itself rather than for the model.
    pub(super) fn is_paused(&self) -> bool {
        match self.stage {
            Stage::AwaitingResponse(_) => self.progress.get_phase() == Phase::OwnWork,
            Stage::Reading => false,
            Stage::AwaitingBudget { .. } | Stage::Redacting { .. } => true,
        }
    }

    /// Returns when to stop waiting for the end of a response whose answer may be complete.
    pub(super) fn get_end_deadline(&self) -> Option<Instant> {
        self.stream.as_ref()?.end_deadline
    }

    /// If the end deadline has passed with the answer complete, makes the next poll end the response and returns true.
    pub(super) fn check_end_deadline(&mut self, now: Instant) -> bool {
        let Some(stream) = &mut self.stream else { return false };
        let is_overdue = stream.end_deadline.take_if(|deadline| *deadline <= now).is_some();
        stream.is_end_forced = is_overdue && stream.decoder.lacks_only_its_end();
        stream.is_end_forced
    }

    /// Stops reading, and returns whether the answer is complete nonetheless.
    pub(super) fn finish_reading(&mut self) -> bool {
        self.fault.is_none() && self.stream.as_mut().is_some_and(|stream| stream.decoder.finish().is_ok())
    }

    fn start_reading(
        &mut self,
        response: UpstreamResponse,
        execution: &ExecutionContext,
        request: &Arc<Request>,
        client_response: &ClientResponse,
    ) {
        let UpstreamResponse { status, headers, body, plan, notes, secret } = response;
        let keys = secret.iter().chain(&execution.route.models[self.spec.candidate_index].secrets);
        let is_same_api = plan.api == request.api();
        let forwarded_headers = if is_same_api { select_forwarded_headers(&headers, &keys) } else { HeaderMap::new() };
        let mut decoder = client_response.new_decoder(request, plan, &headers, self.is_continuation, SystemTime::now());
        decoder.mask_secrets(keys);
        let memory = REPLIES.create_permit();
        let stream = ResponseStream {
            status,
            forwarded_headers,
            notes,
            body,
            decoder,
            secret,
            end_deadline: None,
            is_end_forced: false,
            memory,
        };
        (self.stage, self.stream) = (Stage::Reading, Some(Box::new(stream)));
    }
}

impl ResponseStream {
    fn poll_progress(&mut self, now: Instant, context: &mut Context<'_>) -> Poll<Result<Progress, Failure>> {
        let chunk = if self.is_end_forced { Ok(None) } else { ready!(self.body.poll_chunk(context)) };
        let result = match chunk {
            Ok(Some(chunk)) => self.decode_chunk(chunk),
            Ok(None) => self.decoder.finish().map(|()| Progress::Done),
            // A wrong checksum puts in doubt what came before it.
            Err(failure) if failure.reason == Reason::BadResponse => Err(failure),
            Err(failure) => self.decoder.finish().map(|()| Progress::Done).or(Err(failure)),
        };
        let may_be_complete = result.is_ok() && self.decoder.may_lack_only_its_end();
        self.end_deadline = may_be_complete.then(|| self.end_deadline.unwrap_or(now + END_TIMEOUT));
        Poll::Ready(result)
    }

    fn decode_chunk(&mut self, chunk: Bytes) -> Result<Progress, Failure> {
        let progress = self.decoder.feed(chunk)?;
        let counted_bytes = self.decoder.kept_bytes() / MEMORY_STEP_BYTES * MEMORY_STEP_BYTES;
        if progress == Progress::Done || self.memory.grow_to(counted_bytes) {
            return Ok(progress);
        }
        let message = "pinchhit is holding 1 GiB of answers, which is its limit. Try again when some have ended";
        Err(Failure::new(Reason::GatewayError, message))
    }
}

fn select_forwarded_headers<'a>(headers: &HeaderMap, keys: &(impl Iterator<Item = &'a Arc<str>> + Clone)) -> HeaderMap {
    let is_forwarded = |name: &str| FORWARDED_HEADERS.iter().any(|prefix| name.starts_with(prefix));
    let mut forwarded = HeaderMap::new();
    for (name, value) in headers.iter().filter(|(name, _)| is_forwarded(name.as_str())) {
        if !keys.clone().any(|key| contains_key(value.as_bytes(), key)) {
            forwarded.insert(name, value.clone());
        }
    }
    forwarded
}
