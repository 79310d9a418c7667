//! Adapts an execution's events to an HTTP response.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::body::Body;
use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Response};
use http_body::Frame;
use policy::RequestId;
use protocol::{ApiError, ClientProtocol, Request};
use relay::memory::MemoryPermit;
use relay::{ExecutionEvent, RequestExecution};
use smallvec::SmallVec;
use tokio::time::{Sleep, sleep};

use super::sliced_body::SlicedBody;

const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
const MODEL: HeaderName = HeaderName::from_static("x-pinchhit-model");

/// Long enough for the client to have read the preceding data.
const DELAY_BEFORE_ERROR: Duration = Duration::from_millis(50);

/// Owns the execution, so a caller that disconnects drops it, which cancels the provider call.
struct StreamBody {
    execution: Box<RequestExecution>,
    delayed_error: Option<(Pin<Box<Sleep>>, Bytes)>,
    /// For the request, which the execution keeps in order to resend it.
    _memory: MemoryPermit,
}

pub(super) async fn build_response(mut execution: Box<RequestExecution>, memory: MemoryPermit) -> Response<Body> {
    let id = execution.record().id;
    let head = match execution.next().await {
        Some(ExecutionEvent::Head(head)) => head,
        Some(ExecutionEvent::Failed(error)) => return build_error_response(&error, execution.request(), id),
        event => unreachable!("an execution without status events began with {event:?}"),
    };
    let body = if execution.request().is_streamed() {
        Body::new(StreamBody { execution, delayed_error: None, _memory: memory })
    } else {
        let mut pieces = SmallVec::new();
        while let Some(ExecutionEvent::Data(data)) = execution.next().await {
            pieces.push(data);
        }
        drop(execution);
        Body::new(SlicedBody::new(pieces))
    };
    relay::let_others_catch_up().await;
    let mut response = Response::new(body);
    *response.headers_mut() = head.headers;
    if let Some(Ok(model)) = head.model.as_deref().map(HeaderValue::from_str) {
        response.headers_mut().insert(MODEL, model);
    }
    with_id(response, id)
}

/// A token count that no model gave is estimated instead.
fn build_error_response(error: &ApiError, request: &Request, id: RequestId) -> Response<Body> {
    if request.counts_tokens() {
        return json(protocol::token_count_reply(request.api(), request.estimated_tokens()), id);
    }
    refusal(error, request.api(), request.headers(), id)
}

pub(crate) fn refusal(
    error: &ApiError,
    api: ClientProtocol,
    caller_headers: &HeaderMap,
    id: RequestId,
) -> Response<Body> {
    with_id(error.response(api, caller_headers).map(Body::from), id)
}

pub(super) fn json(body: Bytes, id: RequestId) -> Response<Body> {
    let mut response = Response::new(Body::from(body));
    response.headers_mut().insert(http::header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    with_id(response, id)
}

fn with_id(mut response: Response<Body>, id: RequestId) -> Response<Body> {
    let id = HeaderValue::from_bytes(&id.to_ascii()).expect("an id is letters and digits");
    response.headers_mut().insert(REQUEST_ID, id);
    response
}

impl http_body::Body for StreamBody {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        loop {
            if let Some((delay, _)) = &mut self.delayed_error {
                ready!(delay.as_mut().poll(context));
                return Poll::Ready(self.delayed_error.take().map(|(_, error)| Ok(Frame::data(error))));
            }
            match ready!(self.execution.poll_next(context)) {
                Some(ExecutionEvent::Data(data)) => return Poll::Ready(Some(Ok(Frame::data(data)))),
                Some(ExecutionEvent::Failed(error)) => {
                    let (data, needs_own_read) = self.execution.encode_stream_error(&error);
                    let delay = if needs_own_read { DELAY_BEFORE_ERROR } else { Duration::ZERO };
                    self.delayed_error = Some((Box::pin(sleep(delay)), data));
                }
                _ => return Poll::Ready(None),
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        self.execution.is_finished() && self.delayed_error.is_none()
    }
}
