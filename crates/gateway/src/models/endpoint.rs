//! The paths of the model APIs.

use http::header::UPGRADE;
use http::{HeaderMap, Method, Request, Uri};
use percent_encoding::percent_decode_str;
use protocol::{ApiError, ClientProtocol, Envelope, ErrorKind, GeminiCall};

pub(crate) enum Endpoint {
    Ask { api: ClientProtocol, count_tokens: bool, gemini: Option<GeminiCall> },
    Tell(Topic),
}

/// What pinchhit answers by itself.
pub(crate) enum Topic {
    List(ClientProtocol),
    Describe(ClientProtocol, String),
    /// Codex tries a WebSocket first.
    WebSocket,
}

impl Endpoint {
    pub(crate) fn of(method: &Method, uri: &Uri, headers: &HeaderMap) -> Option<Self> {
        let (version, call) = uri.path().strip_prefix('/')?.split_once('/')?;

        match (method, version, call.trim_end_matches('/')) {
            (&Method::POST, ..) => Envelope::from_uri(uri)
                .map(|Envelope { api, count_tokens, gemini, .. }| Self::Ask { api, count_tokens, gemini }),
            (&Method::GET, "v1", "responses") if headers.contains_key(UPGRADE) => Some(Self::Tell(Topic::WebSocket)),
            (&Method::GET, "v1" | "v1beta", "models") => {
                Some(Self::Tell(Topic::List(ClientProtocol::detect_for_model_list(version, headers))))
            }
            (&Method::GET, "v1" | "v1beta", call) => Some(Self::Tell(Topic::Describe(
                ClientProtocol::detect_for_model_list(version, headers),
                model_in(call)?,
            ))),
            _ => None,
        }
    }

    pub(crate) fn api(&self) -> ClientProtocol {
        match self {
            Self::Ask { api, .. } => *api,
            Self::Tell(topic) => topic.api(),
        }
    }
}

impl Topic {
    pub(crate) fn api(&self) -> ClientProtocol {
        match self {
            Self::List(api) | Self::Describe(api, _) => *api,
            Self::WebSocket => ClientProtocol::Responses,
        }
    }
}

fn model_in(call: &str) -> Option<String> {
    Some(percent_decode_str(call.strip_prefix("models/")?).decode_utf8_lossy().into_owned())
}

pub(crate) fn no_such_call<B>(request: &Request<B>) -> ApiError {
    let message = format!(
        "pinchhit has no {} {:.200}. It serves POST /v1/chat/completions, /v1/responses, /v1/messages and \
         /v1beta/models/NAME:generateContent. An OpenAI client's base URL ends in /v1; the others' have no path.",
        request.method(),
        request.uri().path(),
    );
    ApiError::new(ErrorKind::NotFound, message)
}
