use json::Writer;

use super::{Responses, decode_events, encode_request};
use crate::api::openai;
use crate::api::provider::{ProviderAdapter, ProviderSpec};
use crate::ir::request::{Media, MediaKind, Prompt};
use crate::ir::token_counts::TokenCounts;
use crate::request::context::TranslationContext;
use crate::request::schema::Schema;
use crate::response::event_decoder::EventDecoder;
use crate::target::IdRule;
use crate::{ProviderCall, Target, Usage};

impl ProviderAdapter for Responses {
    fn spec(&self) -> &'static ProviderSpec {
        &ProviderSpec { tool_call_ids: IdRule::Long, has_blocks: true, ..openai::PROVIDER_SPEC }
    }

    fn build_path(&self, _: &str, operation: ProviderCall) -> String {
        if operation == ProviderCall::CountTokens { "/responses/input_tokens" } else { "/responses" }.into()
    }

    fn encode_request(&self, context: &TranslationContext<'_>, prompt: &Prompt<'_>, writer: &mut Writer) {
        encode_request::write_body(context, prompt, writer);
    }

    fn accepts_media(&self, media: &Media<'_>) -> bool {
        media.is_common_image() || media.kind() == MediaKind::Pdf
    }

    fn can_enforce_schema(&self, schema: Schema<'_>, target: &Target) -> bool {
        // OpenAI requires an object at the root. Local servers accept any schema.
        schema.is_object() || target.is_local
    }

    fn new_event_decoder(&self) -> Box<dyn EventDecoder> {
        Box::<decode_events::Decoder>::default()
    }

    fn compute_usage(&self, counts: &TokenCounts) -> Usage {
        openai::compute_usage(counts)
    }
}
