use json::Writer;

use super::{Messages, decode_events, encode_request};
use crate::api::provider::{ProviderAdapter, ProviderSpec};
use crate::ir::request::{Media, MediaKind, Prompt};
use crate::ir::token_counts::TokenCounts;
use crate::request::context::TranslationContext;
use crate::request::schema::Schema;
use crate::response::event_decoder::EventDecoder;
use crate::target::IdRule;
use crate::{ProviderCall, Target, Usage};

impl ProviderAdapter for Messages {
    fn spec(&self) -> &'static ProviderSpec {
        &ProviderSpec {
            default_base_path: None,
            azure_base_path: None,
            path_version: "/v1",
            model_list_path: "/v1/models?limit=1000",
            key_header: Some("x-api-key"),
            azure_key_header: Some("x-api-key"),
            // Every Messages server supports this version, and translated requests are valid under it.
            required_headers: &[("anthropic-version", "2023-06-01")],
            tool_call_ids: IdRule::Long,
            requires_unique_call_ids: true,
            requires_alphabetic_tool_name_start: false,
            accepts_any_role_order: false,
            accepts_root_combinators: false,
            has_json_mode: false,
            has_strict_tools: false,
            has_tool_error_flag: true,
            output_cap_counts_against_window: true,
            has_blocks: true,
            signature_covers_text: true,
            end_marker_implies_stop: false,
        }
    }

    fn build_path(&self, _: &str, operation: ProviderCall) -> String {
        if operation == ProviderCall::CountTokens { "/v1/messages/count_tokens" } else { "/v1/messages" }.into()
    }

    fn encode_request(&self, context: &TranslationContext<'_>, prompt: &Prompt<'_>, writer: &mut Writer) {
        encode_request::write_body(context, prompt, writer);
    }

    fn accepts_media(&self, media: &Media<'_>) -> bool {
        media.is_common_image() || media.kind() == MediaKind::Pdf
    }

    fn can_enforce_schema(&self, schema: Schema<'_>, _: &Target) -> bool {
        // Anthropic closes every object, which would leave a map empty, and rejects recursive schemas.
        !schema.contains_map() && !schema.may_be_recursive()
    }

    fn new_event_decoder(&self) -> Box<dyn EventDecoder> {
        Box::<decode_events::Decoder>::default()
    }

    fn compute_usage(&self, counts: &TokenCounts) -> Usage {
        let usage = counts.to_usage();
        Usage { input: usage.input.saturating_add(usage.cache_read).saturating_add(usage.cache_write), ..usage }
    }
}
