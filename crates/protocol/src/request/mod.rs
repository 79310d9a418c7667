//! A client request: scanned once, then adapted to each target. For a target of the same API, `patch` edits only the
//! bytes that must change. Otherwise `parse` converts the request to the IR, and `encode` converts that to the target's
//! API.

pub(crate) mod call_ids;
mod canary;
pub(crate) mod constraints;
pub(crate) mod context;
pub(crate) mod encode;
mod estimate;
mod headers;
mod metadata;
mod outbound;
pub(crate) mod parse;
pub(crate) mod patch;
mod prepare;
mod repair;
pub(crate) mod schema;
mod session;
pub(crate) mod thinking;
mod usage_option;

use bytes::Bytes;
use http::{HeaderMap, HeaderValue};

pub use outbound::{CallerTool, Outbound, Plan, ResponsePlan, ToolKind};
pub use repair::{Repair, RepairScope};

use crate::{ApiError, ClientProtocol, ErrorKind};
use json::{Document, Kind, Value};

/// A body of at least this size is processed on a blocking thread.
pub const LARGE_BODY_BYTES: usize = 1 << 20;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// The parts of a request other than its body.
#[derive(Clone, Debug)]
pub struct Envelope {
    pub api: ClientProtocol,
    pub headers: HeaderMap,
    pub count_tokens: bool,
    /// The parameters that Gemini carries in the path instead of the body.
    pub gemini: Option<GeminiCall>,
}

impl Envelope {
    pub fn new(api: ClientProtocol) -> Self {
        Self { api, headers: HeaderMap::new(), count_tokens: false, gemini: None }
    }
}

#[derive(Clone, Debug)]
pub struct GeminiCall {
    pub model: String,
    pub form: GeminiForm,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GeminiForm {
    Whole,
    Sse,
    /// Streamed without `alt=sse`: one JSON array.
    Array,
}

#[derive(Debug)]
pub struct Request {
    envelope: Envelope,
    document: Document,
    model: String,
    is_streamed: bool,
    /// The body contains a tagged signature, so a fallback wrote some turn.
    pub(crate) has_tags: bool,
    estimated_tokens: u64,
}

impl Request {
    pub fn scan(mut envelope: Envelope, mut body: Bytes) -> Result<Self, ApiError> {
        if body.starts_with(BYTE_ORDER_MARK) {
            body = body.slice(BYTE_ORDER_MARK.len()..);
        }
        let mut estimator = estimate::TokenEstimator::default();
        let mut document = Document::parse_watching(body, |string| estimator.observe_string(string))
            .map_err(|error| build_invalid_request_error(format!("The request body is not valid JSON: {error}.")))?;
        let (model, is_streamed) = validate_request(&envelope, document.root())?;
        let estimated_tokens = estimator.estimate_tokens(&document);
        if is_streamed {
            // The body and the header values are slices of the connection's read buffer, which a stream must not keep allocated.
            document.copy_short_text();
            for value in envelope.headers.values_mut() {
                *value = HeaderValue::from_bytes(value.as_bytes()).unwrap_or_else(|_| value.clone());
            }
        }
        Ok(Self { envelope, document, model, is_streamed, has_tags: estimator.has_tags, estimated_tokens })
    }

    pub fn api(&self) -> ClientProtocol {
        self.envelope.api
    }

    /// The model name that the client requested.
    pub fn model(&self) -> &str {
        &self.model
    }

    pub fn headers(&self) -> &HeaderMap {
        &self.envelope.headers
    }

    pub fn body(&self) -> Value<'_> {
        let root = self.document.root();
        if self.counts_tokens() { self.api().adapter().unwrap_token_count(root) } else { root }
    }

    pub fn is_streamed(&self) -> bool {
        self.is_streamed
    }

    pub fn gemini_form(&self) -> Option<GeminiForm> {
        self.envelope.gemini.as_ref().map(|call| call.form)
    }

    pub fn counts_tokens(&self) -> bool {
        self.envelope.count_tokens
    }

    pub fn text(&self) -> &[u8] {
        self.document.text()
    }

    /// The body's size in bytes.
    #[expect(clippy::len_without_is_empty, reason = "a request is never empty")]
    pub fn len(&self) -> usize {
        self.text().len()
    }

    /// If true, [`prepare`](Self::prepare) can block the thread long enough to delay other streams.
    pub fn is_large(&self) -> bool {
        self.len() >= LARGE_BODY_BYTES
    }

    /// The size of the JSON index: up to eight times the body's size if all values are tiny.
    pub fn index_bytes(&self) -> usize {
        self.document.index_bytes()
    }

    /// An estimate of the input tokens, made without a tokenizer.
    pub fn estimated_tokens(&self) -> u64 {
        self.estimated_tokens
    }

    pub(crate) fn history(&self) -> Value<'_> {
        self.body().get(self.api().spec().history_key)
    }
}

/// Validates the fields that pinchhit depends on, and returns the model name and the stream flag. The provider
/// validates the rest.
fn validate_request(envelope: &Envelope, body: Value<'_>) -> Result<(String, bool), ApiError> {
    if body.kind() != Kind::Object {
        return Err(build_invalid_request_error("The request body must be a JSON object."));
    }
    let history_key = envelope.api.spec().history_key;
    let [model, stream, history] = pick_unique_members(body, ["model", "stream", history_key])?;
    if !envelope.api.adapter().is_valid_history(history, envelope) {
        return Err(build_invalid_request_error(format!(
            "`{history_key}` must be an array that holds the conversation."
        )));
    }
    if let Some(call) = &envelope.gemini {
        return Ok((call.model.clone(), call.form != GeminiForm::Whole && !envelope.count_tokens));
    }
    let Some(model) = model.str().filled() else {
        return Err(build_invalid_request_error(
            "`model` must be a string that names a model or an agent, such as \"main\".",
        ));
    };
    if !matches!(stream.kind(), Kind::Bool | Kind::Null) {
        return Err(build_invalid_request_error("`stream` must be true or false."));
    }
    envelope.api.adapter().validate_body(body)?;
    Ok((model.decode().into_owned(), stream.is_true() && !envelope.count_tokens))
}

/// Parsers disagree on which duplicate key wins, and Go's ignores case. A second `model` key could therefore select a
/// model that the client may not use.
fn pick_unique_members<'a>(body: Value<'a>, keys: [&str; 3]) -> Result<[Value<'a>; 3], ApiError> {
    let mut found = [Value::MISSING; 3];
    for (key, value) in body.members() {
        let key = key.to_bytes();
        let Some(position) = keys.iter().position(|expected| expected.as_bytes().eq_ignore_ascii_case(&key)) else {
            continue;
        };
        if found[position].exists() || *key != *keys[position].as_bytes() {
            return Err(build_invalid_request_error(format!(
                "The request has a duplicate key `{}`, or that key is not in lower case.",
                keys[position]
            )));
        }
        found[position] = value;
    }
    Ok(found)
}

fn build_invalid_request_error(message: impl Into<String>) -> ApiError {
    ApiError::new(ErrorKind::InvalidRequest, message.into())
}
