//! The model APIs: reads a caller's request, finds its chain, and hands it to the relay.

mod endpoint;
mod reply;
mod sliced_body;
mod upload;

use std::sync::Arc;

use axum::body::Body;
use config::{Client, Config, Resolved};
use http::{HeaderMap, HeaderName, Response};
use hyper::body::Incoming;
use protocol::{ApiError, Envelope, ErrorKind, LARGE_BODY_BYTES, Request};
use relay::ExecutionParams;
use relay::memory::{self, MemoryPermit};

use self::endpoint::Topic;
pub(crate) use self::endpoint::{Endpoint, no_such_call};
pub(crate) use self::reply::refusal;
pub(crate) use self::upload::discard;
use crate::state::Gateway;

const FALLBACK: HeaderName = HeaderName::from_static("x-pinchhit-fallback");
const INSIST: HeaderName = HeaderName::from_static("x-pinchhit-insist");
const MAX_NAMES_SHOWN: usize = 30;

pub(crate) async fn handle_inference(
    gateway: &Gateway,
    client: Option<Arc<Client>>,
    envelope: Envelope,
    body: Incoming,
) -> Response<Body> {
    let (id, config, api) = (gateway.relay.next_id(), gateway.config(), envelope.api);
    let (request, memory) = match read(envelope, body).await {
        Ok(read) => read,
        // These refusals are the same for every client.
        Err(error) => return refusal(&error, api, &HeaderMap::new(), id),
    };
    let admitted = resolve(&config, client.as_deref(), request.model())
        .and_then(|resolved| {
            Ok((resolved, parse_switch(request.headers(), FALLBACK)?, parse_switch(request.headers(), INSIST)?))
        })
        .and_then(|found| client.as_deref().map_or(Ok(()), |client| gateway.relay.admit(client)).map(|()| found));
    let (resolved, fallback, bypass_cooldown) = match admitted {
        Ok(admitted) => admitted,
        Err(error) => return refusal(&error, request.api(), request.headers(), id),
    };
    let mut params = ExecutionParams { client, ..ExecutionParams::new(id, config, resolved, request) };
    params.plan.bypass_cooldown = bypass_cooldown == Some(true);
    if fallback == Some(false) {
        params.plan.candidate_order.truncate(1);
    }
    reply::build_response(gateway.relay.start(params), memory).await
}

pub(crate) fn handle_metadata(
    gateway: &Gateway,
    client: Option<&Client>,
    topic: Topic,
    headers: &HeaderMap,
) -> Response<Body> {
    let (id, config, api) = (gateway.relay.next_id(), gateway.config(), topic.api());
    let result = match topic {
        Topic::List(api) => Ok(protocol::model_list(api, names(&config, client))),
        Topic::Describe(api, name) => resolve(&config, client, &name).map(|_| protocol::model_entry(api, &name)),
        Topic::WebSocket => {
            // On this status Codex turns to POST at once.
            let error = ApiError::new(ErrorKind::InvalidRequest, "pinchhit has no WebSockets. Use POST.");
            Err(ApiError { status: Some(426), ..error })
        }
    };
    result.map_or_else(|error| refusal(&error, api, headers, id), |body| reply::json(body, id))
}

async fn read(envelope: Envelope, body: Incoming) -> Result<(Request, MemoryPermit), ApiError> {
    let (body, mut memory) = upload::read(&envelope.headers, body).await?;
    let size = body.len();
    let scan = move || {
        let request = Request::scan(envelope, body)?;
        upload::grow(&mut memory, request.index_bytes())?;
        Ok((request, memory))
    };
    if size < LARGE_BODY_BYTES {
        return scan();
    }
    Box::pin(memory::run_blocking_limited(size, scan)).await.map_err(upload::unfinished)?
}

fn resolve(config: &Config, client: Option<&Client>, name: &str) -> Result<Resolved, ApiError> {
    client.map_or_else(|| config.resolve(name), |client| config.resolve_for(client, name)).ok_or_else(|| {
        let names = names(config, client);
        let shown = names[..names.len().min(MAX_NAMES_SHOWN)].join(", ");
        let more = if names.len() > MAX_NAMES_SHOWN { ", or another from GET /v1/models" } else { "" };
        let or_route = if client.is_none() { " Or send that name to an agent under `routes`." } else { "" };
        let message = format!("pinchhit has no model named `{name:.200}`. Use one of: {shown}{more}.{or_route}");
        ApiError::new(ErrorKind::NotFound, message)
    })
}

fn names(config: &Config, client: Option<&Client>) -> Vec<Arc<str>> {
    client.map_or_else(|| config.names().to_vec(), |client| config.names_for(client))
}

/// A mistyped value is refused, since a guess could send the prompt where the caller meant it not to go.
fn parse_switch(headers: &HeaderMap, name: HeaderName) -> Result<Option<bool>, ApiError> {
    match headers.get(&name).map(|value| value.as_bytes().to_ascii_lowercase()).as_deref() {
        None => Ok(None),
        Some(b"on") => Ok(Some(true)),
        Some(b"off") => Ok(Some(false)),
        Some(_) => Err(ApiError::new(ErrorKind::InvalidRequest, format!("The header {name} is `on` or `off`."))),
    }
}
