//! The client seam: how to parse a client's request and encode its events and errors.

use std::borrow::Cow;
use std::fmt;

use bytes::Bytes;
use http::{HeaderMap, Uri};
use json::{Edits, Kind, Value, Writer};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{chat, gemini, messages, responses};
use crate::ir::request::{History, Prompt};
use crate::request::constraints::JsonFormat;
use crate::request::context::TranslationContext;
use crate::request::thinking::Thinking;
use crate::response::event_encoder::EventEncoder;
use crate::{ApiError, Envelope, Failure, ProviderProtocol};

/// A wire format that pinchhit serves. The request log stores the variant's index, so new variants go last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum ClientProtocol {
    #[serde(rename = "openai-completions")]
    Chat,
    #[serde(rename = "openai-responses")]
    Responses,
    #[serde(rename = "anthropic-messages")]
    Messages,
    #[serde(rename = "google-generative-ai")]
    Gemini,
}

pub(crate) trait ClientAdapter: Sync {
    fn spec(&self) -> &'static ClientSpec;

    /// Matches `POST /{version}/{path}?{query}`. The result has no headers.
    fn match_path(&self, version: &str, path: &str, query: &str) -> Option<Envelope>;

    /// Whether a client header goes on to a provider of the same API.
    fn forwards_header(&self, name: &str) -> bool;

    fn is_valid_history(&self, history: Value<'_>, _: &Envelope) -> bool {
        history.kind() == Kind::Array
    }

    fn validate_body(&self, _body: Value<'_>) -> Result<(), ApiError> {
        Ok(())
    }

    /// The generation request inside the body of a token-counting request.
    fn unwrap_token_count<'a>(&self, root: Value<'a>) -> Value<'a> {
        root
    }

    /// The nested object that holds the sampling settings, if they are not members of `body`.
    fn get_nested_settings<'a>(&self, _body: Value<'a>) -> Value<'a> {
        Value::MISSING
    }

    fn get_output_cap<'a>(&self, body: Value<'a>) -> Value<'a>;

    fn get_choice_count(&self, _body: Value<'_>) -> Option<u64> {
        None
    }

    fn wants_structured_output(&self, body: Value<'_>) -> bool;

    /// `None` unless the request asks for JSON output.
    fn get_json_format<'a>(&self, body: Value<'a>) -> Option<JsonFormat<'a>>;

    fn parse_thinking(&self, body: Value<'_>) -> Thinking;

    /// If this body member refers to provider-side state, returns its name for error messages.
    fn match_stored_state(&self, _key: &[u8], _value: Value<'_>) -> Option<&'static str> {
        None
    }

    /// Converts the request to the IR.
    fn parse_request<'a>(&self, context: &TranslationContext<'a>, body: Value<'a>) -> Result<Prompt<'a>, Failure>;

    /// Whether a target of the same API needs changes that `patch_request` cannot make.
    fn requires_translation(&self, context: &TranslationContext<'_>) -> bool;

    /// Edits the request for a target of the same API. `history` is `None` if it needs no repair.
    fn patch_request<'a>(
        &self,
        context: &'a TranslationContext<'a>,
        edits: &mut Edits,
        history: Option<Value<'a>>,
        cap: Option<u64>,
    ) -> Result<(), Failure>;

    /// The value of the body's `model` member.
    fn format_model_name<'a>(&self, model: &'a str) -> Cow<'a, str> {
        model.into()
    }

    /// Writes `history` as array items, to append a continuation to a patched request.
    fn encode_history(&self, context: &TranslationContext<'_>, history: &History<'_>, writer: &mut Writer);

    fn event_encoder(&self) -> &'static dyn EventEncoder;

    /// `is_final` is true if the body should stop the client's own retries.
    fn encode_error(&self, error: &ApiError, status: u16, is_final: bool) -> serde_json::Value;

    fn encode_token_count(&self, token_count: u64) -> serde_json::Value;

    fn encode_model(&self, name: &str) -> serde_json::Value;

    fn encode_model_list(&self, models: Vec<serde_json::Value>) -> serde_json::Value;
}

/// The constants of a client protocol.
pub(crate) struct ClientSpec {
    /// The provider protocol to which requests pass without translation.
    pub native_protocol: ProviderProtocol,
    pub base_path: &'static str,
    /// The body member that holds the conversation.
    pub history_key: &'static str,
    /// The types of history items that declare tools.
    pub tool_declaration_types: &'static [&'static str],
    /// Each `camelCase` key may also be written in `snake_case`.
    pub accepts_snake_case: bool,
    /// Clients accept reasoning output that they did not request.
    pub always_shows_reasoning: bool,
    /// In JSON mode the prompt is known to mention JSON, as OpenAI requires.
    pub json_mode_mentions_json: bool,
    /// Objects in an output schema implicitly have `additionalProperties: false`.
    pub has_closed_schemas: bool,
    /// A fallback's first tool call carries an issuer tag even if it has no signature.
    pub tags_first_call: bool,
}

impl ClientProtocol {
    pub const ALL: [Self; 4] = [Self::Chat, Self::Responses, Self::Messages, Self::Gemini];

    pub(crate) fn adapter(self) -> &'static dyn ClientAdapter {
        match self {
            Self::Chat => &chat::Chat,
            Self::Responses => &responses::Responses,
            Self::Messages => &messages::Messages,
            Self::Gemini => &gemini::Gemini,
        }
    }

    pub(crate) fn spec(self) -> &'static ClientSpec {
        self.adapter().spec()
    }

    pub fn name(self) -> &'static str {
        ProviderProtocol::from(self).name()
    }

    /// The path at the end of a client's base URL.
    pub fn base_path(self) -> &'static str {
        self.spec().base_path
    }

    /// Three APIs list models at `/v1/models`, so the headers decide which one `GET /{version}/models` means.
    pub fn detect_for_model_list(version: &str, headers: &HeaderMap) -> Self {
        if gemini::is_model_list_client(version, headers) {
            Self::Gemini
        } else if messages::is_model_list_client(headers) {
            Self::Messages
        } else {
            Self::Chat
        }
    }
}

impl Envelope {
    /// Returns the envelope, without headers, of a `POST` to `uri`, if that is an inference path of any API.
    pub fn from_uri(uri: &Uri) -> Option<Self> {
        let (version, path) = uri.path().strip_prefix('/')?.split_once('/')?;
        let (path, query) = (path.trim_end_matches('/'), uri.query().unwrap_or_default());
        ClientProtocol::ALL.into_iter().find_map(|api| api.adapter().match_path(version, path, query))
    }
}

impl From<ClientProtocol> for ProviderProtocol {
    fn from(api: ClientProtocol) -> Self {
        api.spec().native_protocol
    }
}

/// Equal if both sides use the same wire format.
impl PartialEq<ClientProtocol> for ProviderProtocol {
    fn eq(&self, client: &ClientProtocol) -> bool {
        *self == Self::from(*client)
    }
}

impl fmt::Display for ClientProtocol {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

/// The response to a token-counting request that no provider could answer.
pub fn token_count_reply(api: ClientProtocol, token_count: u64) -> Bytes {
    api.adapter().encode_token_count(token_count).to_string().into()
}

/// Encodes `names` as one page of the model list of `api`.
pub fn model_list(api: ClientProtocol, names: impl IntoIterator<Item = impl AsRef<str>>) -> Bytes {
    let models = names.into_iter().map(|name| api.adapter().encode_model(name.as_ref())).collect();
    api.adapter().encode_model_list(models).to_string().into()
}

/// Encodes one entry of the model list of `api`.
pub fn model_entry(api: ClientProtocol, name: &str) -> Bytes {
    api.adapter().encode_model(name).to_string().into()
}
