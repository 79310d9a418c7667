use json::{Edits, Kind, Value, Writer};

use super::{Responses, encode_request, parse_request, patch_request};
use crate::api::client::{ClientAdapter, ClientSpec};
use crate::api::openai;
use crate::ir::request::{History, Prompt};
use crate::request::constraints::JsonFormat;
use crate::request::context::TranslationContext;
use crate::request::parse::is_structured_format;
use crate::request::thinking::Thinking;
use crate::response::event_encoder::EventEncoder;
use crate::{ApiError, ClientProtocol, Envelope, ErrorKind, Failure, ProviderProtocol};

impl ClientAdapter for Responses {
    fn spec(&self) -> &'static ClientSpec {
        &ClientSpec {
            native_protocol: ProviderProtocol::Responses,
            base_path: "/v1",
            history_key: "input",
            tool_declaration_types: &["additional_tools", "tool_search_output"],
            accepts_snake_case: false,
            always_shows_reasoning: true,
            json_mode_mentions_json: true,
            has_closed_schemas: false,
            tags_first_call: false,
        }
    }

    fn match_path(&self, version: &str, path: &str, _: &str) -> Option<Envelope> {
        let count_tokens = match (version, path) {
            ("v1", "responses") => false,
            ("v1", "responses/input_tokens") => true,
            _ => return None,
        };
        Some(Envelope { count_tokens, ..Envelope::new(ClientProtocol::Responses) })
    }

    fn forwards_header(&self, name: &str) -> bool {
        matches!(
            name,
            "openai-beta"
                | "originator"
                | "thread-id"
                | "x-codex-beta-features"
                | "x-openai-internal-codex-responses-lite"
        )
    }

    fn is_valid_history(&self, history: Value<'_>, _: &Envelope) -> bool {
        matches!(history.kind(), Kind::Array | Kind::String | Kind::Null)
    }

    fn validate_body(&self, body: Value<'_>) -> Result<(), ApiError> {
        if body.get("background").is_true() && !body.get("stream").is_true() {
            let message = "A background response cannot be fetched through pinchhit. Leave `background` out.";
            return Err(ApiError::new(ErrorKind::InvalidRequest, message));
        }
        Ok(())
    }

    fn get_output_cap<'a>(&self, body: Value<'a>) -> Value<'a> {
        body.get("max_output_tokens")
    }

    fn wants_structured_output(&self, body: Value<'_>) -> bool {
        is_structured_format(body.get("text").get("format"))
    }

    fn get_json_format<'a>(&self, body: Value<'a>) -> Option<JsonFormat<'a>> {
        JsonFormat::from_typed_object(body.get("text").get("format"))
    }

    fn parse_thinking(&self, body: Value<'_>) -> Thinking {
        openai::parse_thinking(body)
    }

    fn match_stored_state(&self, key: &[u8], value: Value<'_>) -> Option<&'static str> {
        match key {
            b"previous_response_id" => Some("previous_response_id"),
            b"conversation" => Some("conversation"),
            b"prompt" => Some("prompt"),
            b"prompt_cache_options" if value.get("prewarm").is_true() => Some("prewarm"),
            _ => None,
        }
    }

    fn parse_request<'a>(&self, context: &TranslationContext<'a>, body: Value<'a>) -> Result<Prompt<'a>, Failure> {
        parse_request::parse_prompt(context, body)
    }

    fn requires_translation(&self, context: &TranslationContext<'_>) -> bool {
        let request = context.request;
        // A native target may have its own hosted tools, such as xAI's or Ollama's search.
        let keeps_hosted_tools =
            context.is_native() && !(context.target.is_local && context.has_rejected_passthrough());
        let is_unsupported = |kind: Value<'_>| match keeps_hosted_tools {
            true => kind.is("namespace") || kind.is("custom"),
            false => !kind.is("function"),
        };
        let needs_function_tools = context.compat().supports_custom_tools == Some(false)
            && (request.body().get("tools").items().any(|tool| is_unsupported(tool.get("type")))
                || request.tools_in_history().next().is_some());
        let count_open_calls = |item: Value<'_>| match &*item.get("type").str().to_bytes() {
            b"function_call" | b"custom_tool_call" => 1,
            b"function_call_output" | b"custom_tool_call_output" => -1,
            _ => 0,
        };
        needs_function_tools
            || (!context.is_native() && request.history().items().map(count_open_calls).sum::<isize>() != 0)
    }

    fn patch_request<'a>(
        &self,
        context: &'a TranslationContext<'a>,
        edits: &mut Edits,
        history: Option<Value<'a>>,
        _: Option<u64>,
    ) -> Result<(), Failure> {
        patch_request::patch_body(context, edits, history)
    }

    fn encode_history(&self, context: &TranslationContext<'_>, history: &History<'_>, writer: &mut Writer) {
        encode_request::write_history(context, history, writer);
    }

    fn event_encoder(&self) -> &'static dyn EventEncoder {
        &Self
    }

    fn encode_error(&self, error: &ApiError, _: u16, _: bool) -> serde_json::Value {
        openai::encode_error(error)
    }

    fn encode_token_count(&self, token_count: u64) -> serde_json::Value {
        openai::encode_token_count(token_count)
    }

    fn encode_model(&self, name: &str) -> serde_json::Value {
        openai::encode_model(name)
    }

    fn encode_model_list(&self, models: Vec<serde_json::Value>) -> serde_json::Value {
        openai::encode_model_list(models)
    }
}
