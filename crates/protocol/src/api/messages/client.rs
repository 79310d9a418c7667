use http::HeaderMap;
use json::{Edits, Value, Writer};
use serde_json::json;

use super::{Messages, encode_request, parse_request, patch_request};
use crate::api::client::{ClientAdapter, ClientSpec};
use crate::ir::request::{History, Prompt};
use crate::request::constraints::JsonFormat;
use crate::request::context::TranslationContext;
use crate::request::parse::is_structured_format;
use crate::request::thinking::Thinking;
use crate::response::event_encoder::EventEncoder;
use crate::{ApiError, ClientProtocol, Envelope, ErrorKind, Failure, ProviderProtocol};

pub const OVERLOADED_STATUS: u16 = 529;

pub fn is_model_list_client(headers: &HeaderMap) -> bool {
    headers.contains_key("anthropic-version")
}

impl ClientAdapter for Messages {
    fn spec(&self) -> &'static ClientSpec {
        &ClientSpec {
            native_protocol: ProviderProtocol::Messages,
            base_path: "",
            history_key: "messages",
            tool_declaration_types: &[],
            accepts_snake_case: false,
            always_shows_reasoning: false,
            json_mode_mentions_json: true,
            has_closed_schemas: false,
            tags_first_call: false,
        }
    }

    fn match_path(&self, version: &str, path: &str, _: &str) -> Option<Envelope> {
        let count_tokens = match (version, path) {
            ("v1", "messages") => false,
            ("v1", "messages/count_tokens") => true,
            _ => return None,
        };
        Some(Envelope { count_tokens, ..Envelope::new(ClientProtocol::Messages) })
    }

    fn forwards_header(&self, name: &str) -> bool {
        matches!(name, "anthropic-version" | "anthropic-beta" | "x-app" | "x-claude-code-session-id")
    }

    fn get_output_cap<'a>(&self, body: Value<'a>) -> Value<'a> {
        body.get("max_tokens")
    }

    fn wants_structured_output(&self, body: Value<'_>) -> bool {
        is_structured_format(parse_request::get_output_format(body))
    }

    fn get_json_format<'a>(&self, body: Value<'a>) -> Option<JsonFormat<'a>> {
        JsonFormat::from_typed_object(parse_request::get_output_format(body))
    }

    fn parse_thinking(&self, body: Value<'_>) -> Thinking {
        let [kind, budget] = body.get("thinking").pick(["type", "budget_tokens"]);
        let switch = kind.as_str().map(|kind| kind != "disabled" && kind != "between_tools");
        Thinking::new(switch, body.get("output_config").get("effort"), budget.as_u64(), switch == Some(true))
    }

    fn match_stored_state(&self, key: &[u8], value: Value<'_>) -> Option<&'static str> {
        match key {
            b"container" => Some("container"),
            b"thread" => Some("thread"),
            b"resumption" if !value.get("token").is_empty() => Some("resumption.token"),
            _ => None,
        }
    }

    fn parse_request<'a>(&self, context: &TranslationContext<'a>, body: Value<'a>) -> Result<Prompt<'a>, Failure> {
        parse_request::parse_prompt(context, body)
    }

    fn requires_translation(&self, context: &TranslationContext<'_>) -> bool {
        let blocks = context.request.history().items().flat_map(|message| message.get("content").one_or_many());
        let count_open_calls = |kind: Value<'_>| isize::from(kind.is("tool_use")) - isize::from(kind.is("tool_result"));
        !context.is_native() && blocks.map(|block| count_open_calls(block.get("type"))).sum::<isize>() != 0
    }

    fn patch_request<'a>(
        &self,
        context: &'a TranslationContext<'a>,
        edits: &mut Edits,
        history: Option<Value<'a>>,
        cap: Option<u64>,
    ) -> Result<(), Failure> {
        patch_request::patch_body(context, edits, history, cap)
    }

    fn encode_history(&self, context: &TranslationContext<'_>, history: &History<'_>, writer: &mut Writer) {
        encode_request::write_history(context, history, false, writer);
    }

    fn event_encoder(&self) -> &'static dyn EventEncoder {
        &Self
    }

    fn encode_error(&self, error: &ApiError, status: u16, _: bool) -> serde_json::Value {
        let kind = match error.kind {
            ErrorKind::InvalidRequest | ErrorKind::ContextOverflow | ErrorKind::ContentFilter => {
                "invalid_request_error"
            }
            ErrorKind::Unauthorized => "authentication_error",
            ErrorKind::Forbidden => "permission_error",
            ErrorKind::NotFound => "not_found_error",
            ErrorKind::TooLarge => "request_too_large",
            ErrorKind::RateLimited => "rate_limit_error",
            ErrorKind::Unavailable if status == OVERLOADED_STATUS => "overloaded_error",
            ErrorKind::Unavailable | ErrorKind::Internal => "api_error",
        };
        json!({"type": "error", "error": {"type": kind, "message": error.text()}})
    }

    fn encode_token_count(&self, token_count: u64) -> serde_json::Value {
        json!({"input_tokens": token_count})
    }

    fn encode_model(&self, name: &str) -> serde_json::Value {
        json!({"type": "model", "id": name, "display_name": name, "created_at": "1970-01-01T00:00:00Z", "lifecycle": "active"})
    }

    fn encode_model_list(&self, models: Vec<serde_json::Value>) -> serde_json::Value {
        let [first, last] = [models.first(), models.last()].map(|model| model.map(|model| &model["id"]));
        json!({"data": models, "has_more": false, "first_id": first, "last_id": last})
    }
}
