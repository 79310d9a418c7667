use std::borrow::Cow;

use http::HeaderMap;
use json::{Edits, Kind, Value, Writer};
use percent_encoding::percent_decode_str;
use serde_json::json;

use super::{Gemini, encode_request, parse_request, patch_request};
use crate::api::client::{ClientAdapter, ClientSpec};
use crate::ir::request::{History, Prompt};
use crate::request::constraints::JsonFormat;
use crate::request::context::TranslationContext;
use crate::request::thinking::Thinking;
use crate::response::event_encoder::EventEncoder;
use crate::{ApiError, ClientProtocol, Envelope, ErrorKind, Failure, GeminiCall, GeminiForm, ProviderProtocol};

/// Longer than the 30 s that Gemini CLI waits before it gives up.
const NO_RETRY_DELAY_SECONDS: u64 = 45;

pub fn is_model_list_client(version: &str, headers: &HeaderMap) -> bool {
    version == "v1beta" || headers.contains_key("x-goog-api-key")
}

impl ClientAdapter for Gemini {
    fn spec(&self) -> &'static ClientSpec {
        &ClientSpec {
            native_protocol: ProviderProtocol::Gemini,
            base_path: "/v1beta",
            history_key: "contents",
            tool_declaration_types: &[],
            accepts_snake_case: true,
            always_shows_reasoning: false,
            json_mode_mentions_json: false,
            has_closed_schemas: true,
            tags_first_call: true,
        }
    }

    fn match_path(&self, version: &str, path: &str, query: &str) -> Option<Envelope> {
        let path = path.strip_prefix("models/").filter(|_| matches!(version, "v1" | "v1beta"))?;
        let path = percent_decode_str(path).decode_utf8_lossy();
        // A model name may itself contain colons.
        let (model, method) = path.rsplit_once(':')?;
        let form = match method {
            "generateContent" | "countTokens" => GeminiForm::Whole,
            "streamGenerateContent" if query.split('&').any(|pair| pair == "alt=sse") => GeminiForm::Sse,
            "streamGenerateContent" => GeminiForm::Array,
            _ => return None,
        };
        let gemini = Some(GeminiCall { model: model.to_owned(), form });
        Some(Envelope { count_tokens: method == "countTokens", gemini, ..Envelope::new(ClientProtocol::Gemini) })
    }

    fn forwards_header(&self, name: &str) -> bool {
        name == "x-goog-api-client"
    }

    fn is_valid_history(&self, history: Value<'_>, envelope: &Envelope) -> bool {
        matches!(history.kind(), Kind::Array | Kind::Object) || envelope.count_tokens
    }

    fn unwrap_token_count<'a>(&self, root: Value<'a>) -> Value<'a> {
        let [wrapped] = root.pick_either_case(["generateContentRequest"]);
        if wrapped.kind() == Kind::Object { wrapped } else { root }
    }

    fn get_nested_settings<'a>(&self, body: Value<'a>) -> Value<'a> {
        body.pick_either_case(["generationConfig"])[0]
    }

    fn get_output_cap<'a>(&self, body: Value<'a>) -> Value<'a> {
        self.get_nested_settings(body).pick_either_case(["maxOutputTokens"])[0]
    }

    fn get_choice_count(&self, body: Value<'_>) -> Option<u64> {
        self.get_nested_settings(body).pick_either_case(["candidateCount"])[0].as_u64()
    }

    fn wants_structured_output(&self, body: Value<'_>) -> bool {
        let [mime, formats] = self.get_nested_settings(body).pick_either_case(["responseMimeType", "responseFormat"]);
        // Vertex AI accepts a list of formats.
        let mime_types = formats.one_or_many().map(|format| format.get("text").pick_either_case(["mimeType"])[0]);
        let is_plain = |mime: Value<'_>| {
            matches!(&*mime.str().to_bytes(), b"" | b"text/plain" | b"TEXT_PLAIN" | b"MIME_TYPE_UNSPECIFIED")
        };
        !mime_types.chain([mime]).all(is_plain)
    }

    fn get_json_format<'a>(&self, body: Value<'a>) -> Option<JsonFormat<'a>> {
        let [mime_type, json_schema, openapi_schema] = self.get_nested_settings(body).pick_either_case([
            "responseMimeType",
            "responseJsonSchema",
            "responseSchema",
        ]);
        mime_type
            .is("application/json")
            .then(|| JsonFormat { schema: json_schema.or(openapi_schema), requires_object: false })
    }

    fn parse_thinking(&self, body: Value<'_>) -> Thinking {
        let [config] = self.get_nested_settings(body).pick_either_case(["thinkingConfig"]);
        let [is_shown, budget, level] = config.pick_either_case(["includeThoughts", "thinkingBudget", "thinkingLevel"]);
        // A budget of -1 enables dynamic thinking.
        Thinking::new(budget.as_f64().map(|budget| budget != 0.0), level, budget.as_u64(), is_shown.is_true())
    }

    fn match_stored_state(&self, key: &[u8], _: Value<'_>) -> Option<&'static str> {
        match key {
            b"cachedContent" | b"cached_content" => Some("cachedContent"),
            b"continuationToken" | b"continuation_token" => Some("continuationToken"),
            _ => None,
        }
    }

    fn parse_request<'a>(&self, context: &TranslationContext<'a>, body: Value<'a>) -> Result<Prompt<'a>, Failure> {
        parse_request::parse_prompt(context, body)
    }

    fn requires_translation(&self, context: &TranslationContext<'_>) -> bool {
        let parts = context.request.history().items().flat_map(|content| content.get("parts").one_or_many());
        let count_open_calls = |part: Value<'_>| {
            let [call, result] = part.pick_either_case(["functionCall", "functionResponse"]);
            isize::from(!call.is_null()) - isize::from(!result.is_null())
        };
        !context.is_native() && parts.map(count_open_calls).sum::<isize>() != 0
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

    fn format_model_name<'a>(&self, model: &'a str) -> Cow<'a, str> {
        format!("models/{}", model.trim_start_matches("models/")).into()
    }

    fn encode_history(&self, context: &TranslationContext<'_>, history: &History<'_>, writer: &mut Writer) {
        encode_request::write_history(context, history, writer);
    }

    fn event_encoder(&self) -> &'static dyn EventEncoder {
        &Self
    }

    fn encode_error(&self, error: &ApiError, status: u16, is_final: bool) -> serde_json::Value {
        let name = match error.kind {
            ErrorKind::InvalidRequest | ErrorKind::TooLarge | ErrorKind::ContextOverflow | ErrorKind::ContentFilter => {
                "INVALID_ARGUMENT"
            }
            ErrorKind::Unauthorized => "UNAUTHENTICATED",
            ErrorKind::Forbidden => "PERMISSION_DENIED",
            ErrorKind::NotFound => "NOT_FOUND",
            ErrorKind::RateLimited => "RESOURCE_EXHAUSTED",
            ErrorKind::Unavailable => "UNAVAILABLE",
            ErrorKind::Internal => "INTERNAL",
        };
        let mut message = error.text();
        let Some(seconds) = error.wait_seconds().max(is_final.then_some(NO_RETRY_DELAY_SECONDS)) else {
            return json!({"error": {"code": status, "message": message, "status": name}});
        };
        if status == 429 {
            message += &format!(" Please retry in {seconds}s.");
        }
        let retry_info =
            json!({"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": format!("{seconds}s")});
        json!({"error": {"code": status, "message": message, "status": name, "details": [retry_info]}})
    }

    fn encode_token_count(&self, token_count: u64) -> serde_json::Value {
        json!({"totalTokens": token_count})
    }

    fn encode_model(&self, name: &str) -> serde_json::Value {
        let methods = ["generateContent", "streamGenerateContent", "countTokens"];
        json!({"name": format!("models/{name}"), "displayName": name, "supportedGenerationMethods": methods})
    }

    fn encode_model_list(&self, models: Vec<serde_json::Value>) -> serde_json::Value {
        json!({"models": models})
    }
}
