//! Sends one request to a model, up to the response head. Retries once each for a stale connection and for an
//! expired credential; every other retry is the caller's decision.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use http::header::LOCATION;
use http::{HeaderMap, Response};
use protocol::{Failure, Outbound, Reason, ResponsePlan};

use crate::transport::{ExchangeError, exchange};
use crate::{CredentialProvider, ModelEndpoint, Phase, RequestProgress, ResponseBody};

#[derive(Clone, Debug)]
pub struct ConnectionOptions {
    pub connect_timeout: Duration,
    /// The client's id, or `None` for the owner. An HTTP/1.1 connection only ever serves one partition.
    pub partition: Option<Arc<str>>,
    /// Opens a connection that no other request has used or will use.
    pub is_dedicated: bool,
}

/// A response with a 2xx status.
pub struct UpstreamResponse {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: ResponseBody,
    /// From the request's [`Outbound`], as is `notes`.
    pub plan: ResponsePlan,
    pub notes: Vec<String>,
    /// The secret that was sent, to be masked in the response.
    pub secret: Option<Arc<str>>,
}

pub enum UpstreamError {
    /// The request cannot be encoded for this model.
    Skipped(Failure),
    /// `failure.message` is not redacted, and may quote `secret`.
    Failed { failure: Failure, secret: Option<Arc<str>> },
}

impl From<Failure> for UpstreamError {
    fn from(failure: Failure) -> Self {
        Self::Failed { failure, secret: None }
    }
}

/// `encode_request` is called again for a retry, so that no copy of the request is kept while the model works.
/// Dropping the future, or the response body before its end, cancels the request.
pub async fn send_request<F: Future<Output = Result<Outbound, Failure>>>(
    endpoint: &ModelEndpoint,
    credentials: &CredentialProvider,
    options: &ConnectionOptions,
    progress: &RequestProgress,
    encode_request: impl Fn() -> F,
) -> Result<UpstreamResponse, UpstreamError> {
    let (mut stale, mut has_renewed_credential) = (None, false);
    loop {
        progress.set_phase(Phase::OwnWork);
        let mut outbound = encode_request().await.map_err(UpstreamError::Skipped)?;
        let mut request = endpoint.build_request(&mut outbound);
        let secret = credentials.authorize(&mut request, endpoint).await?;
        progress.set_phase(Phase::Connecting);
        let failure = match exchange(&endpoint.shared_origin, request, options, stale.as_ref(), progress).await {
            Ok(response) if response.status().is_success() => {
                let (head, body) = response.into_parts();
                let Outbound { reply: plan, notes, .. } = outbound;
                return Ok(UpstreamResponse {
                    status: head.status.as_u16(),
                    headers: head.headers,
                    body,
                    plan,
                    notes,
                    secret,
                });
            }
            Ok(response) => Box::pin(classify_error_response(response)).await,
            Err(ExchangeError::Failed(failure)) => failure,
            Err(ExchangeError::Stale(connection)) => {
                stale = Some(connection);
                continue;
            }
        };
        let may_have_expired = matches!(failure.reason, Reason::Auth | Reason::Permission) && !has_renewed_credential;
        if !(may_have_expired && secret.as_deref().is_some_and(|secret| credentials.invalidate(secret))) {
            return Err(UpstreamError::Failed { failure, secret });
        }
        has_renewed_credential = true;
    }
}

/// Requests the model list, and succeeds on any response but a proxy's report that the server is unreachable.
pub async fn request_model_list(
    endpoint: &ModelEndpoint,
    credentials: &CredentialProvider,
    options: &ConnectionOptions,
) -> Result<(), Failure> {
    let mut request = endpoint.build_model_list_request();
    credentials.authorize(&mut request, endpoint).await?;
    match exchange(&endpoint.shared_origin, request, options, None, &RequestProgress::default()).await {
        Ok(response) if matches!(response.status().as_u16(), 502 | 504) => {
            Err(Failure::new(Reason::ServerError, response.status().to_string()))
        }
        Ok(_) => Ok(()),
        Err(ExchangeError::Failed(failure)) => Err(failure),
        Err(ExchangeError::Stale(connection)) => Err(Failure::new(Reason::Network, connection.cause)),
    }
}

async fn classify_error_response(response: Response<ResponseBody>) -> Failure {
    let (head, body) = response.into_parts();
    let status = head.status.as_u16();
    if let Some(location) = head.headers.get(LOCATION).filter(|_| head.status.is_redirection()) {
        let location = String::from_utf8_lossy(location.as_bytes());
        let message = format!("it redirects to {location}, and pinchhit follows no redirects. Correct its baseUrl.");
        return Failure { status: Some(status), ..Failure::new(Reason::BadResponse, message) };
    }
    protocol::classify(status, &head.headers, &body.read_short_body().await, SystemTime::now())
}
