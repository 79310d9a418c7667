use json::Writer;

use super::{Chat, decode_events, encode_request};
use crate::api::openai;
use crate::api::provider::{ProviderAdapter, ProviderSpec};
use crate::ir::request::{Media, MediaKind, Prompt};
use crate::ir::token_counts::TokenCounts;
use crate::request::context::TranslationContext;
use crate::request::schema::Schema;
use crate::response::event_decoder::EventDecoder;
use crate::{ProviderCall, Target, Usage};

impl ProviderAdapter for Chat {
    fn spec(&self) -> &'static ProviderSpec {
        // Some hosts never send `finish_reason`.
        &ProviderSpec { end_marker_implies_stop: true, ..openai::PROVIDER_SPEC }
    }

    fn build_path(&self, _: &str, _: ProviderCall) -> String {
        "/chat/completions".into()
    }

    fn encode_request(&self, context: &TranslationContext<'_>, prompt: &Prompt<'_>, writer: &mut Writer) {
        encode_request::write_body(context, prompt, writer);
    }

    fn accepts_media(&self, media: &Media<'_>) -> bool {
        media.is_common_image() || (!media.is_url && matches!(media.kind(), MediaKind::Pdf | MediaKind::Audio(_)))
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
