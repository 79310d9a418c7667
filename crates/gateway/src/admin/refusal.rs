//! How an admin call is refused, and extractors that refuse in that way.

use std::time::Duration;

use axum::Json;
use axum::extract::{FromRequest, FromRequestParts, Path, Query, Request};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::StatusCode;
use http::request::Parts;
use serde::de::DeserializeOwned;

use crate::api::{Problem, ProblemDetail};

pub(super) const MOST_BODY_BYTES: usize = 8 << 20;
const BODY_TIME: Duration = Duration::from_secs(60);
const MOST_QUOTED_CHARS: usize = 80;
const MOST_NAMES_SHOWN: usize = 30;

#[derive(Debug)]
pub(crate) struct Refusal {
    status: StatusCode,
    pub(crate) message: String,
}

pub(crate) type Result<T> = std::result::Result<T, Refusal>;

impl Refusal {
    pub(crate) fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub(crate) fn missing(message: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }

    pub(crate) fn conflict(message: impl Into<String>) -> Self {
        Self::new(StatusCode::CONFLICT, message)
    }

    pub(crate) fn unknown<N: AsRef<str>>(kind: &str, name: &str, known: impl IntoIterator<Item = N>) -> Self {
        let known: Vec<_> = known.into_iter().take(MOST_NAMES_SHOWN).map(|name| name.as_ref().to_owned()).collect();
        let choices = if known.is_empty() { "none is configured".to_owned() } else { known.join(", ") };
        Self::missing(format!("There is no {kind} `{name:.MOST_QUOTED_CHARS$}`. Choose from: {choices}."))
    }
}

impl From<store::Error> for Refusal {
    fn from(error: store::Error) -> Self {
        let status =
            if error.is_of_the_disk() { StatusCode::INSUFFICIENT_STORAGE } else { StatusCode::INTERNAL_SERVER_ERROR };
        Self::new(status, format!("That could not be done: {error}"))
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.status, Json(Problem { error: ProblemDetail { message: self.message } })).into_response()
    }
}

/// Runs disk work off the runtime's threads, and to its end even if the caller hangs up.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    platform::run_blocking(work).await.unwrap_or_else(|error| {
        Err(Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, format!("pinchhit met a fault of its own: {error}")))
    })
}

/// A JSON body whatever its `content-type`, so that a plain `curl -d` works. An empty one counts as `{}`.
pub(super) struct Body<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Body<T> {
    type Rejection = Refusal;

    async fn from_request(request: Request, state: &S) -> Result<Self> {
        let received = tokio::time::timeout(BODY_TIME, Bytes::from_request(request, state)).await.map_err(|_| {
            let message =
                format!("The body did not arrive within {} s. Check its content-length.", BODY_TIME.as_secs());
            Refusal::new(StatusCode::REQUEST_TIMEOUT, message)
        })?;
        let bytes = received.map_err(|error| match error.status() {
            status @ StatusCode::PAYLOAD_TOO_LARGE => {
                Refusal::new(status, format!("The body is over {} MiB. Send less at a time.", MOST_BODY_BYTES >> 20))
            }
            status => Refusal::new(status, error.body_text()),
        })?;
        let json: &[u8] = if bytes.trim_ascii().is_empty() { b"{}" } else { &bytes };
        serde_json::from_slice(json).map(Self).map_err(|error| {
            Refusal::invalid(format!("The body is not the JSON that this call takes: {:.300}.", error.to_string()))
        })
    }
}

pub(super) struct Params<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Params<T> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        Query::try_from_uri(&parts.uri).map(|query| Self(query.0)).map_err(|error| Refusal::invalid(error.body_text()))
    }
}

/// The id in a call's path.
pub(super) struct Id(pub String);

impl<S: Send + Sync> FromRequestParts<S> for Id {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let path = Path::from_request_parts(parts, state).await;
        path.map(|Path(id)| Self(id)).map_err(|error| Refusal::invalid(error.body_text()))
    }
}
