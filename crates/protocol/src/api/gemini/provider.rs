use json::Writer;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{Gemini, decode_events, encode_request};
use crate::api::provider::{ProviderAdapter, ProviderSpec};
use crate::ir::request::{Media, Prompt};
use crate::ir::token_counts::{Counter, TokenCounts};
use crate::request::context::TranslationContext;
use crate::request::schema::Schema;
use crate::response::event_decoder::EventDecoder;
use crate::target::IdRule;
use crate::{ProviderCall, Target, Usage};

/// Clients choose the model name, so it must not be able to select another path.
const ESCAPED_IN_MODEL_NAME: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~').remove(b':').remove(b'@');

impl ProviderAdapter for Gemini {
    fn spec(&self) -> &'static ProviderSpec {
        &ProviderSpec {
            default_base_path: Some("/v1beta"),
            azure_base_path: Some("/v1beta"),
            path_version: "",
            model_list_path: "/models?pageSize=1000",
            key_header: Some("x-goog-api-key"),
            azure_key_header: Some("x-goog-api-key"),
            required_headers: &[],
            tool_call_ids: IdRule::Any,
            requires_unique_call_ids: false,
            requires_alphabetic_tool_name_start: true,
            accepts_any_role_order: false,
            accepts_root_combinators: true,
            has_json_mode: true,
            has_strict_tools: false,
            has_tool_error_flag: true,
            output_cap_counts_against_window: false,
            has_blocks: false,
            signature_covers_text: false,
            end_marker_implies_stop: false,
        }
    }

    fn build_path(&self, model: &str, operation: ProviderCall) -> String {
        let method = match operation {
            ProviderCall::Generate => "generateContent",
            ProviderCall::Stream => "streamGenerateContent?alt=sse",
            ProviderCall::CountTokens => "countTokens",
        };
        let model = utf8_percent_encode(model.strip_prefix("models/").unwrap_or(model), ESCAPED_IN_MODEL_NAME);
        format!("/models/{model}:{method}")
    }

    fn encode_request(&self, context: &TranslationContext<'_>, prompt: &Prompt<'_>, writer: &mut Writer) {
        encode_request::write_body(context, prompt, writer);
    }

    fn accepts_media(&self, _: &Media<'_>) -> bool {
        true
    }

    fn can_enforce_schema(&self, _: Schema<'_>, _: &Target) -> bool {
        true
    }

    fn new_event_decoder(&self) -> Box<dyn EventDecoder> {
        Box::<decode_events::Decoder>::default()
    }

    fn compute_usage(&self, counts: &TokenCounts) -> Usage {
        let usage = counts.to_usage();
        let input = usage.input.saturating_add(counts.get(Counter::ToolInput));
        Usage { input, output: usage.output.saturating_add(usage.reasoning), ..usage }
    }
}
