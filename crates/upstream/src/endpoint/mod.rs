//! Where a provider serves an API, and how a request in that API becomes an HTTP request to it.

mod ollama;
mod platform;

use std::sync::Arc;
use std::time::Duration;

use http::header::{ACCEPT_ENCODING, USER_AGENT};
use http::uri::{InvalidUri, PathAndQuery, Scheme};
use http::{HeaderMap, HeaderValue, Method, Request, Uri};
use json::Pieces;
use protocol::{Outbound, ProviderCall, ProviderProtocol, Target};

pub use self::ollama::{OllamaEndpoint, OllamaStatus, ServerKind};
use self::platform::Platform;
use crate::auth::KeyHeader;
use crate::origin::Origin;

const DEFAULT_USER_AGENT: HeaderValue = HeaderValue::from_static(concat!("pinchhit/", env!("CARGO_PKG_VERSION")));

/// A base URL, the API that is served there, and the platform that hosts it.
#[derive(Clone, Debug)]
pub struct Endpoint {
    pub api: ProviderProtocol,
    /// Scheme and authority.
    pub origin: Uri,
    platform: Platform,
    /// Without a trailing slash.
    base_path: String,
    query: Option<String>,
}

impl Endpoint {
    /// `base_url` must be absolute. `fallback_path` applies if neither it nor its platform has a base path.
    pub fn new(base_url: Uri, api: ProviderProtocol, fallback_path: &str) -> Self {
        let platform = Platform::from_host(&base_url);
        let base_path = match base_url.path().trim_end_matches('/') {
            "" => platform.get_default_base_path(api).unwrap_or(fallback_path),
            path => path,
        };
        let base_path = api.trim_base_path(base_path).to_owned();
        let query = base_url.query().filter(|query| !query.is_empty()).map(str::to_owned);
        let mut parts = base_url.into_parts();
        parts.path_and_query = Some(PathAndQuery::from_static("/"));
        Self { api, origin: Uri::from_parts(parts).expect("base_url is absolute"), platform, base_path, query }
    }

    /// The base URL without its query, which may hold a secret.
    pub fn base_url(&self) -> String {
        format!("{}{}", self.origin.to_string().trim_end_matches('/'), self.base_path)
    }

    /// The base path, then `suffix`, which may have a query of its own, then the base URL's query.
    pub fn join_path(&self, suffix: &str) -> String {
        let separator = if suffix.contains('?') { '&' } else { '?' };
        match &self.query {
            Some(query) => format!("{}{suffix}{separator}{query}", self.base_path),
            None => format!("{}{suffix}", self.base_path),
        }
    }

    pub fn query_pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.query.iter().flat_map(|query| query.split('&')).filter_map(|pair| pair.split_once('='))
    }

    /// Whether the host is this machine or on a private network.
    pub fn is_local(&self) -> bool {
        protocol::host::is_local(&self.origin.host().unwrap_or_default().to_ascii_lowercase())
    }

    pub fn is_encrypted(&self) -> bool {
        self.origin.scheme() == Some(&Scheme::HTTPS)
    }

    pub fn get_default_key_header(&self, is_short_lived: bool) -> KeyHeader {
        self.platform.get_default_key_header(self.api, is_short_lived)
    }

    /// Resolves the URL of each operation on `target`. `headers` are added to every request.
    pub fn bind_model(
        &self,
        target: &Target,
        headers: HeaderMap,
        key_header: KeyHeader,
    ) -> Result<ModelEndpoint, InvalidUri> {
        let resolve = |operation| Uri::try_from(self.join_path(&self.platform.get_operation_path(target, operation)));
        Ok(ModelEndpoint {
            origin: self.origin.clone(),
            shared_origin: Origin::intern(&self.origin),
            key_header,
            headers,
            generate_path: resolve(ProviderCall::Generate)?,
            stream_path: resolve(ProviderCall::Stream)?,
            count_tokens_path: resolve(ProviderCall::CountTokens)?,
            model_list_path: self.join_path(self.api.model_list_path()).try_into()?,
        })
    }
}

/// An [`Endpoint`] resolved for one model. Not `Debug`: its paths and headers may hold secrets.
pub struct ModelEndpoint {
    /// Scheme and authority.
    pub origin: Uri,
    pub key_header: KeyHeader,
    pub(crate) shared_origin: Arc<Origin>,
    headers: HeaderMap,
    generate_path: Uri,
    stream_path: Uri,
    count_tokens_path: Uri,
    model_list_path: Uri,
}

impl ModelEndpoint {
    /// The path and query of `operation`.
    pub fn get_path(&self, operation: ProviderCall) -> &Uri {
        match operation {
            ProviderCall::Generate => &self.generate_path,
            ProviderCall::Stream => &self.stream_path,
            ProviderCall::CountTokens => &self.count_tokens_path,
        }
    }

    /// No connection to this origin that is open now, on any worker, takes another request. Running requests continue.
    pub fn retire_connections(&self) {
        self.shared_origin.retire_connections(Duration::ZERO);
    }

    /// Moves the headers and body of `outbound` into an origin-form request that lacks only its credential.
    pub(crate) fn build_request(&self, outbound: &mut Outbound) -> Request<Pieces> {
        let mut request = Request::new(std::mem::take(&mut outbound.body));
        *request.method_mut() = Method::POST;
        *request.uri_mut() = self.get_path(outbound.operation).clone();
        *request.headers_mut() = std::mem::take(&mut outbound.headers);
        self.add_headers(request)
    }

    pub(crate) fn build_model_list_request(&self) -> Request<Pieces> {
        let mut request = Request::default();
        *request.uri_mut() = self.model_list_path.clone();
        self.add_headers(request)
    }

    fn add_headers(&self, mut request: Request<Pieces>) -> Request<Pieces> {
        let headers = request.headers_mut();
        headers.entry(USER_AGENT).or_insert(DEFAULT_USER_AGENT);
        headers.insert(ACCEPT_ENCODING, const { HeaderValue::from_static("identity") });
        for (name, value) in &self.headers {
            headers.insert(name, value.clone());
        }
        request
    }
}
