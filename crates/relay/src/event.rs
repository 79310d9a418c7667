//! The output of an execution, which the HTTP server and the chat each adapt.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::HeaderMap;
use policy::{Attempt, Silence, Wait};
use protocol::ApiError;

/// `Head` comes at most once, before any `Data`. The answer is complete if the events end without `Failed`.
#[derive(Debug)]
pub enum ExecutionEvent {
    Head(Head),
    /// In the caller's API.
    Data(Bytes),
    Status(Box<Status>),
    /// The data so far is void, and a new answer follows. Only with `StreamRecoveryMode::Replace`.
    Discard,
    /// Always the last event.
    Failed(Box<ApiError>),
}

#[derive(Debug)]
pub struct Head {
    pub headers: HeaderMap,
    /// `None` if a heartbeat opened the stream before any model had content.
    pub model: Option<Arc<str>>,
}

/// What the execution is waiting for.
#[derive(Clone, Debug, PartialEq)]
pub enum Status {
    /// `retry` is 0 on a first attempt.
    Started {
        model: Arc<str>,
        is_fallback: bool,
        is_hedge: bool,
        retry: usize,
        max_retries: usize,
    },
    Waiting {
        model: Arc<str>,
        delay: Duration,
        wait: Wait,
    },
    /// The evidence about an overdue attempt has changed.
    Overdue {
        model: Arc<str>,
        silence: Silence,
    },
    /// The model's idle timeout has fired. It keeps running while the next model starts.
    Idle {
        model: Arc<str>,
    },
    Failed(Attempt),
    /// This model has begun to answer.
    Committed {
        model: Arc<str>,
        is_fallback: bool,
    },
}
