use json::{Edits, Value, Writer};

use super::{Chat, encode_request, parse_request, patch_request};
use crate::api::client::{ClientAdapter, ClientSpec};
use crate::api::openai;
use crate::ir::request::{History, Prompt};
use crate::request::constraints::JsonFormat;
use crate::request::context::TranslationContext;
use crate::request::parse::is_structured_format;
use crate::request::thinking::Thinking;
use crate::response::event_encoder::EventEncoder;
use crate::{ApiError, ClientProtocol, Envelope, Failure, ProviderProtocol};

impl ClientAdapter for Chat {
    fn spec(&self) -> &'static ClientSpec {
        &ClientSpec {
            native_protocol: ProviderProtocol::Chat,
            base_path: "/v1",
            history_key: "messages",
            tool_declaration_types: &[],
            accepts_snake_case: false,
            always_shows_reasoning: true,
            json_mode_mentions_json: true,
            has_closed_schemas: false,
            tags_first_call: false,
        }
    }

    fn match_path(&self, version: &str, path: &str, _: &str) -> Option<Envelope> {
        (version == "v1" && path == "chat/completions").then(|| Envelope::new(ClientProtocol::Chat))
    }

    fn forwards_header(&self, name: &str) -> bool {
        // OpenRouter forwards `anthropic-beta` from Chat requests.
        matches!(name, "openai-beta" | "anthropic-beta")
    }

    fn get_output_cap<'a>(&self, body: Value<'a>) -> Value<'a> {
        let [current, deprecated] = body.pick(["max_completion_tokens", "max_tokens"]);
        current.or(deprecated)
    }

    fn get_choice_count(&self, body: Value<'_>) -> Option<u64> {
        body.get("n").as_u64()
    }

    fn wants_structured_output(&self, body: Value<'_>) -> bool {
        is_structured_format(body.get("response_format"))
    }

    fn get_json_format<'a>(&self, body: Value<'a>) -> Option<JsonFormat<'a>> {
        JsonFormat::from_typed_object(body.get("response_format"))
    }

    fn parse_thinking(&self, body: Value<'_>) -> Thinking {
        openai::parse_thinking(body)
    }

    fn parse_request<'a>(&self, context: &TranslationContext<'a>, body: Value<'a>) -> Result<Prompt<'a>, Failure> {
        parse_request::parse_prompt(context, body)
    }

    fn requires_translation(&self, _: &TranslationContext<'_>) -> bool {
        // `patch_request` reorders unpaired calls without losing other fields.
        false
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
