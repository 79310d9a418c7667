//! The events that wait for the caller, and the one response that spans all attempts.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;
use http::header::{CACHE_CONTROL, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue};
use protocol::{ClientResponse, ClientResponseOptions, Reason, ResponseDecoder};

use super::attempt::ResponseStream;
use crate::{ExecutionEvent, ExecutionParams, Head, Status};

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(15);

pub(super) struct Output {
    pub(super) response: ClientResponse,
    /// The latest candidate to reject a request for the rest of a cut text. It gets the original request instead.
    pub(super) continuation_rejected_by: Option<usize>,
    /// Precede `data`.
    events: VecDeque<ExecutionEvent>,
    data: VecDeque<Bytes>,
    last_output_at: Instant,
    has_head: bool,
    is_streamed: bool,
    emits_status: bool,
}

impl Output {
    pub(super) fn new(params: &ExecutionParams, now: Instant) -> Self {
        let options = ClientResponseOptions {
            mid_answer: params.recovery_mode,
            id: params.id.0,
            fall_back_on_filter: params.route.chain.fallback_on.contains(&Reason::ContentFilter),
        };
        Self {
            response: ClientResponse::new(&params.request, options),
            continuation_rejected_by: None,
            events: VecDeque::new(),
            data: VecDeque::new(),
            last_output_at: now,
            has_head: false,
            is_streamed: params.request.is_streamed(),
            emits_status: params.emits_status,
        }
    }

    pub(super) fn pop_event(&mut self) -> Option<ExecutionEvent> {
        self.events.pop_front().or_else(|| self.data.pop_front().map(ExecutionEvent::Data))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.events.is_empty() && self.data.is_empty()
    }

    /// Queues `event` behind the data that came before it.
    pub(super) fn push_event(&mut self, event: ExecutionEvent) {
        self.events.extend(self.data.drain(..).map(ExecutionEvent::Data));
        self.events.push_back(event);
    }

    pub(super) fn push_status(&mut self, build_status: impl FnOnce() -> Status) {
        if self.emits_status {
            self.push_event(ExecutionEvent::Status(Box::new(build_status())));
        }
    }

    /// Queues what the committed attempt has released, and returns whether there was anything.
    pub(super) fn forward(
        &mut self,
        stream: &mut ResponseStream,
        model: &Arc<str>,
        is_complete: bool,
        now: Instant,
    ) -> bool {
        self.response.drain_output(&mut stream.decoder, &mut self.data);
        let has_output = !self.data.is_empty() || is_complete;
        if has_output {
            self.start_response(|| (std::mem::take(&mut stream.forwarded_headers), Some(Arc::clone(model))), now);
        }
        has_output
    }

    pub(super) fn get_heartbeat_time(&self) -> Option<Instant> {
        (self.is_streamed && !self.emits_status).then(|| self.last_output_at + HEARTBEAT_INTERVAL)
    }

    pub(super) fn push_heartbeat(&mut self, running: Option<&ResponseDecoder>, now: Instant) {
        self.data.push_back(self.response.heartbeat(running, SystemTime::now()));
        self.start_response(Default::default, now);
    }

    /// Puts the head, unless it has been sent, in front of the data that was just queued.
    fn start_response(&mut self, get_head: impl FnOnce() -> (HeaderMap, Option<Arc<str>>), now: Instant) {
        self.last_output_at = now;
        if std::mem::replace(&mut self.has_head, true) {
            return;
        }
        let (mut headers, model) = get_head();
        headers.insert(CONTENT_TYPE, self.response.content_type());
        if self.is_streamed {
            headers.insert(CACHE_CONTROL, const { HeaderValue::from_static("no-cache") });
            // Without it, nginx in front of the gateway would buffer the stream.
            headers.insert("x-accel-buffering", const { HeaderValue::from_static("no") });
        }
        self.events.push_back(ExecutionEvent::Head(Head { headers, model }));
    }
}
