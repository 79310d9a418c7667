//! Side requests to a server that may be an Ollama, and what they have shown about it.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use http::header::CONTENT_TYPE;
use http::uri::InvalidUri;
use http::{HeaderMap, HeaderValue, Request, Uri};
use json::{Document, Pieces, Value};
use protocol::{Failure, Outbound, ProviderCall, ProviderProtocol, Reason, ResponsePlan, Target};
use tokio::time::{Instant, timeout};

use super::{Endpoint, ModelEndpoint};
use crate::transport::exchange;
use crate::{ConnectionOptions, CredentialProvider, RequestProgress, UpstreamError, send_request};

/// Ollama answers `/api/ps` from memory, even while it loads a model or generates.
const STATUS_TIMEOUT: Duration = Duration::from_secs(2);
/// How long a server is assumed not to be an Ollama.
const OTHER_SERVER_TTL: Duration = Duration::from_mins(1);
/// A rendered prompt is at most the request in `\uXXXX` escapes, plus the template and the model's own system prompt.
const MAX_ESCAPE_RATIO: usize = 6;
const MAX_TEMPLATE_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ServerKind {
    Unknown,
    Other,
    Ollama,
    /// An Ollama whose Chat endpoint ignores `_debug_render_only`.
    LegacyOllama,
}

/// The response to `GET /api/ps`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OllamaStatus {
    /// A timeout, a transport error or a 5xx status, which shows nothing about the server.
    Unavailable,
    NotOllama,
    /// `window` is `None` if the model is not loaded, or if the server is too old to report it.
    Running {
        window: Option<u64>,
    },
}

/// Not `Debug`: its paths and headers may hold secrets.
pub struct OllamaEndpoint {
    /// The model at the server's Chat endpoint, whichever API it is configured with.
    pub chat_target: Target,
    /// The base URL has a path prefix, so it addresses a reverse proxy and not an Ollama itself.
    pub is_proxied: bool,
    chat_endpoint: ModelEndpoint,
    status_path: Uri,
    created_at: Instant,
    /// A [`ServerKind`] in the low byte. Above it, when that was recorded, in milliseconds after `created_at`.
    server_kind: AtomicU64,
}

impl OllamaEndpoint {
    /// `model_endpoint` was bound from `endpoint`, and supplies the headers.
    pub fn new(endpoint: &Endpoint, model_endpoint: &ModelEndpoint, chat_target: Target) -> Result<Self, InvalidUri> {
        let base_path = endpoint.base_path.strip_suffix("/v1").unwrap_or(&endpoint.base_path).to_owned();
        let root = Endpoint { base_path, ..endpoint.clone() };
        let chat =
            Endpoint { api: ProviderProtocol::Chat, base_path: format!("{}/v1", root.base_path), ..root.clone() };
        let (headers, key_header) = (model_endpoint.headers.clone(), model_endpoint.key_header.clone());
        Ok(Self {
            chat_endpoint: chat.bind_model(&chat_target, headers, key_header)?,
            chat_target,
            is_proxied: !root.base_path.is_empty(),
            status_path: root.join_path("/api/ps").try_into()?,
            created_at: Instant::now(),
            server_kind: AtomicU64::new(ServerKind::Unknown as u64),
        })
    }

    pub fn get_server_kind(&self) -> ServerKind {
        use ServerKind::{LegacyOllama, Ollama, Other, Unknown};
        let state = self.server_kind.load(Relaxed);
        match [Unknown, Other, Ollama, LegacyOllama][usize::from(state as u8)] {
            Other if self.created_at.elapsed() > Duration::from_millis(state >> 8) + OTHER_SERVER_TTL => Unknown,
            kind => kind,
        }
    }

    pub fn set_server_kind(&self, kind: ServerKind) {
        self.server_kind.store((self.created_at.elapsed().as_millis() as u64) << 8 | kind as u64, Relaxed);
    }

    /// Uses a dedicated connection, and takes at most 2 s.
    pub async fn fetch_status(&self, credentials: &CredentialProvider) -> OllamaStatus {
        let fetch = async {
            let mut request = Request::default();
            *request.uri_mut() = self.status_path.clone();
            let mut request = self.chat_endpoint.add_headers(request);
            credentials.authorize(&mut request, &self.chat_endpoint).await.ok()?;
            let options = ConnectionOptions { connect_timeout: STATUS_TIMEOUT, partition: None, is_dedicated: true };
            let (origin, progress) = (&self.chat_endpoint.shared_origin, RequestProgress::default());
            let response = exchange(origin, request, &options, None, &progress).await.ok()?;
            if response.status().is_server_error() {
                return None;
            }
            let document = Document::parse(response.into_body().read_short_body().await.into());
            let models = document.as_ref().map(|document| document.root().get("models")).unwrap_or_default();
            Some(if models.exists() {
                OllamaStatus::Running { window: find_window(models, self.chat_target.model()) }
            } else {
                OllamaStatus::NotOllama
            })
        };
        timeout(STATUS_TIMEOUT, fetch).await.ok().flatten().unwrap_or(OllamaStatus::Unavailable)
    }

    /// Sends a non-streamed Chat request and returns the response body. Has no timeout: the model may have to load.
    pub async fn post_chat(
        &self,
        body: &Pieces,
        credentials: &CredentialProvider,
        options: &ConnectionOptions,
        progress: &RequestProgress,
    ) -> Result<Vec<u8>, UpstreamError> {
        let encode_request = || async {
            Ok(Outbound {
                operation: ProviderCall::Generate,
                headers: HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]),
                body: body.clone(),
                notes: Vec::new(),
                reply: ResponsePlan::new(ProviderProtocol::Chat, None),
            })
        };
        let mut response = send_request(&self.chat_endpoint, credentials, options, progress, encode_request).await?;
        let max_bytes = body.iter().map(|piece| piece.len()).sum::<usize>() * MAX_ESCAPE_RATIO + MAX_TEMPLATE_BYTES;
        let mut text = Vec::new();
        while let Some(chunk) = response.body.chunk().await? {
            text.extend_from_slice(&chunk);
            if text.len() > max_bytes {
                let message = format!("the response to the context window probe exceeds {max_bytes} bytes");
                return Err(Failure::new(Reason::BadResponse, message).into());
            }
        }
        Ok(text)
    }
}

/// Ollama ignores case in names, and adds the tag `latest` to a name that has none.
fn find_window(models: Value<'_>, model_id: &str) -> Option<u64> {
    let names = [model_id.to_owned(), format!("{model_id}:latest")];
    let is_match = |model: &Value<'_>| names.iter().any(|name| name.eq_ignore_ascii_case(&model.get("name").text()));
    models.items().find(is_match)?.get("context_length").as_u64().filter(|&window| window > 0)
}
