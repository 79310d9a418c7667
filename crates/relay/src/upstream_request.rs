//! One attempt's request to one model, up to the response head.

use std::sync::Arc;

use config::Model;
use http::HeaderValue;
use protocol::{Failure, Issuer, Outbound, Plan, Reason, Repair, Request, Target};
use upstream::{ConnectionOptions, CredentialProvider, RequestProgress, UpstreamError, UpstreamResponse};

use crate::Relay;
use crate::context_window::WindowGuard;
use crate::memory::{self, NO_ROOM_FOR_REQUEST, REQUESTS};
use crate::state::VIA;

#[derive(Clone)]
pub(crate) struct UpstreamRequest {
    pub(crate) relay: Arc<Relay>,
    pub(crate) request: Arc<Request>,
    pub(crate) model: Arc<Model>,
    /// Index into the provider's `credentials`.
    pub(crate) key_index: usize,
    pub(crate) connection: ConnectionOptions,
    pub(crate) signature_owner: Issuer,
    pub(crate) state_owner: Issuer,
    pub(crate) continuation: Option<Arc<str>>,
    pub(crate) repairs: Vec<Repair>,
    pub(crate) requires_usage: bool,
    pub(crate) progress: RequestProgress,
}

impl UpstreamRequest {
    pub(crate) async fn send(self) -> Result<UpstreamResponse, UpstreamError> {
        match WindowGuard::new(&self) {
            Some(guard) => Box::pin(guard.send_request()).await,
            None => self.send_unchecked().await,
        }
    }

    pub(crate) fn get_credentials(&self) -> &CredentialProvider {
        &self.model.provider.credentials[self.key_index]
    }

    /// Sends the request without checking that it fits the server's context window.
    pub(crate) async fn send_unchecked(&self) -> Result<UpstreamResponse, UpstreamError> {
        let (endpoint, credentials) = (&self.model.endpoint, self.get_credentials());
        upstream::send_request(endpoint, credentials, &self.connection, &self.progress, || self.prepare()).await
    }

    /// Encodes a large request on a blocking thread.
    async fn prepare(&self) -> Result<Outbound, Failure> {
        if !self.request.is_large() {
            return self.encode();
        }
        let copy = self.clone();
        let encoded = Box::pin(memory::run_blocking_limited(self.request.len(), move || copy.encode())).await;
        encoded.unwrap_or_else(|error| Err(Failure::new(Reason::GatewayError, error.to_string())))
    }

    fn encode(&self) -> Result<Outbound, Failure> {
        self.encode_for(&self.model.target)
    }

    pub(crate) fn encode_for(&self, target: &Target) -> Result<Outbound, Failure> {
        let plan = Plan {
            signature_owner: self.signature_owner,
            state_owner: self.state_owner,
            continuation: self.continuation.as_deref(),
            repairs: &self.repairs,
            requires_usage: self.requires_usage,
        };
        let mut outbound = self.request.prepare(target, plan)?;
        if !memory::count_copy(&REQUESTS, &mut outbound.body, self.request.text()) {
            return Err(Failure::new(Reason::GatewayError, NO_ROOM_FOR_REQUEST));
        }
        let via_id = &self.relay.via_id;
        let received_via = self.request.headers().get(VIA).map(HeaderValue::as_bytes);
        let via = received_via.and_then(|via| [via, b", ", via_id.as_bytes()].concat().try_into().ok());
        outbound.headers.insert(VIA, via.unwrap_or_else(|| via_id.clone()));
        Ok(outbound)
    }
}
