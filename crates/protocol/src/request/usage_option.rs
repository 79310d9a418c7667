//! Requests usage on a Chat stream, which has none by default. Without it, hidden reasoning tokens cannot be billed.

use super::context::TranslationContext;
use super::repair;
use crate::ClientProtocol;
use json::{Edits, Kind};

impl TranslationContext<'_> {
    pub fn adds_usage_option(&self) -> bool {
        self.plan.requires_usage
            && self.request.api() == ClientProtocol::Chat
            && self.request.is_streamed()
            && !self.request.wants_usage_chunk()
            && !self.rejects_field("stream_options")
            && !repair::omits_usage_option(self.plan.repairs)
    }

    /// Sets `stream_options.include_usage`, and keeps the client's other options.
    pub fn add_usage_option(&self, edits: &mut Edits) {
        if !self.adds_usage_option() {
            return;
        }
        let body = self.request.body();
        match body.get("stream_options") {
            options if options.kind() == Kind::Object => edits.set(options, "include_usage", true),
            options => {
                edits.remove(options);
                edits.add_members(body, |writer| _ = writer.key("stream_options").raw(r#"{"include_usage":true}"#));
            }
        }
    }
}
