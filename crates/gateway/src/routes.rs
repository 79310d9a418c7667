//! The front door: checks each request, and hands it to the model APIs, the admin API or the UI.

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::response::IntoResponse;
use futures_util::FutureExt;
use futures_util::future::{Either, ready};
use http::{Request, Response, StatusCode};
use hyper::body::Incoming;
use protocol::{ApiError, ClientProtocol, Envelope, ErrorKind};
use tokio_util::sync::CancellationToken;
use tower_service::Service;

use crate::guard::Caller;
use crate::models::{self, Endpoint};
use crate::state::Gateway;
use crate::{admin, operations, ui};

pub(crate) struct Routes {
    gateway: Arc<Gateway>,
    /// All but the model APIs, which are matched by hand to keep their path short.
    router: Router,
    draining: CancellationToken,
}

enum Destination {
    Models(Endpoint, Caller),
    Router,
    Health(StatusCode, &'static str),
}

impl Routes {
    pub(crate) fn new(gateway: Arc<Gateway>, draining: CancellationToken) -> Self {
        let router = admin::router().merge(ui::router()).merge(operations::router()).with_state(Arc::clone(&gateway));
        Self { gateway, router, draining }
    }

    /// Not `async`: each connection keeps room for the future, which would then hold the request twice over.
    pub(crate) fn answer(&self, request: Request<Incoming>) -> impl Future<Output = Response<Body>> {
        let endpoint = Endpoint::of(request.method(), request.uri(), request.headers());
        let (gateway, api) = (&self.gateway, endpoint.as_ref().map_or(ClientProtocol::Chat, Endpoint::api));
        let response = match self.direct(&request, endpoint) {
            Ok(Destination::Models(Endpoint::Ask { api, count_tokens, gemini }, caller)) => {
                let (head, body) = request.into_parts();
                let envelope = Envelope { api, headers: head.headers, count_tokens, gemini };
                return Either::Left(models::handle_inference(gateway, caller.client(), envelope, body));
            }
            Ok(Destination::Models(Endpoint::Tell(topic), caller)) => {
                models::handle_metadata(gateway, caller.client().as_deref(), topic, request.headers())
            }
            Ok(Destination::Router) => {
                return Either::Right(self.router.clone().call(request).map(IntoResponse::into_response).boxed());
            }
            Ok(Destination::Health(status, text)) => (status, text).into_response(),
            Err(error) => {
                let (head, body) = request.into_parts();
                models::discard(body);
                models::refusal(&error, api, &head.headers, gateway.relay.next_id())
            }
        };
        Either::Right(ready(response).boxed())
    }

    fn direct(&self, request: &Request<Incoming>, endpoint: Option<Endpoint>) -> Result<Destination, ApiError> {
        let (path, headers) = (request.uri().path(), request.headers());
        match path {
            "/readyz" if self.draining.is_cancelled() => {
                return Ok(Destination::Health(StatusCode::SERVICE_UNAVAILABLE, "draining\n"));
            }
            "/healthz" | "/readyz" => return Ok(Destination::Health(StatusCode::OK, "ok\n")),
            _ => {}
        }
        if self.gateway.relay.has_relayed(headers) {
            let message =
                "pinchhit is pointed at itself: this provider's baseUrl leads back to the gateway. Correct it.";
            return Err(ApiError::new(ErrorKind::NotFound, message));
        }
        let guard = self.gateway.guard.load();
        guard.check_site(headers)?;
        if path == "/" || path.starts_with("/ui/") {
            return Ok(Destination::Router);
        }
        match (endpoint, guard.identify(headers)?) {
            (Some(endpoint), caller) => Ok(Destination::Models(endpoint, caller)),
            (None, _) if !path.starts_with("/api/") && path != "/metrics" => Err(models::no_such_call(request)),
            (None, Caller::Owner) => Ok(Destination::Router),
            (None, Caller::Client(_)) => {
                let message = "A client's token is good for the model APIs alone. Use the gateway's own token.";
                Err(ApiError::new(ErrorKind::Forbidden, message))
            }
        }
    }
}
