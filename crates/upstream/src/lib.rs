//! The HTTP client for providers. [`send_request`] builds a request for an endpoint, authorizes it, and sends it over
//! HTTP/1.1 or HTTP/2, on a pooled connection where there is one.

mod auth;
mod client;
mod connect;
mod coop;
mod endpoint;
mod gzip;
mod http1;
mod http2;
mod origin;
mod pool;
mod progress;
mod request_body;
mod response_body;
mod socket;
mod transport;

pub use auth::{ApiKey, CredentialProvider, KeyCommand, KeyHeader};
pub use client::{ConnectionOptions, UpstreamError, UpstreamResponse, request_model_list, send_request};
pub use coop::let_others_catch_up;
pub use endpoint::{Endpoint, ModelEndpoint, OllamaEndpoint, OllamaStatus, ServerKind};
pub use pool::close_idle_connections;
pub use progress::{Phase, RequestProgress};
pub use response_body::ResponseBody;
