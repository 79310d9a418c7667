//! The provider seam: how to call a provider's API and decode its responses.

use std::fmt;

use http::{HeaderName, HeaderValue};
use json::Writer;

use crate::ir::request::{Media, Prompt};
use crate::ir::token_counts::TokenCounts;
use crate::request::context::TranslationContext;
use crate::request::schema::Schema;
use crate::response::event_decoder::EventDecoder;
use crate::target::IdRule;
use crate::{ProviderCall, ProviderProtocol, Target, Usage};

pub(crate) trait ProviderAdapter: Sync {
    fn spec(&self) -> &'static ProviderSpec;

    /// The path and query to append to the base URL.
    fn build_path(&self, model: &str, operation: ProviderCall) -> String;

    /// Writes the members of the request body.
    fn encode_request(&self, context: &TranslationContext<'_>, prompt: &Prompt<'_>, writer: &mut Writer);

    fn accepts_media(&self, media: &Media<'_>) -> bool;

    /// If false, the output schema is sent as an instruction instead.
    fn can_enforce_schema(&self, schema: Schema<'_>, target: &Target) -> bool;

    fn new_event_decoder(&self) -> Box<dyn EventDecoder>;

    /// Converts the counts that the event decoder recorded to the API-independent meaning of [`Usage`].
    fn compute_usage(&self, counts: &TokenCounts) -> Usage;
}

/// The constants of a provider protocol, and its defaults for what `compat` can override per model.
pub(crate) struct ProviderSpec {
    /// Used if `baseUrl` has no path.
    pub default_base_path: Option<&'static str>,
    pub azure_base_path: Option<&'static str>,
    /// A version that every request path starts with, and that is therefore removed from the end of `baseUrl`.
    pub path_version: &'static str,
    pub model_list_path: &'static str,
    /// `None` means `Authorization: Bearer`.
    pub key_header: Option<&'static str>,
    pub azure_key_header: Option<&'static str>,
    /// Added unless the client's own value is forwarded.
    pub required_headers: &'static [(&'static str, &'static str)],
    pub tool_call_ids: IdRule,
    pub requires_unique_call_ids: bool,
    pub requires_alphabetic_tool_name_start: bool,
    /// System messages may appear anywhere, and the first and last message may be the assistant's.
    pub accepts_any_role_order: bool,
    /// A tool's schema may have `anyOf`, `oneOf` or `allOf` at its root.
    pub accepts_root_combinators: bool,
    pub has_json_mode: bool,
    pub has_strict_tools: bool,
    pub has_tool_error_flag: bool,
    pub output_cap_counts_against_window: bool,
    /// A response is a list of blocks, including signed reasoning blocks.
    pub has_blocks: bool,
    /// A reasoning signature is valid only with the exact reasoning text.
    pub signature_covers_text: bool,
    /// `[DONE]` completes a response that has no stop reason.
    pub end_marker_implies_stop: bool,
}

impl ProviderProtocol {
    pub(crate) fn spec(self) -> &'static ProviderSpec {
        self.adapter().spec()
    }

    /// The path to use if `baseUrl` has none. If `None`, a built-in provider's own path applies.
    pub fn default_base_path(self, is_azure: bool) -> Option<&'static str> {
        if is_azure { self.spec().azure_base_path } else { self.spec().default_base_path }
    }

    /// Removes a trailing version from `path` if this protocol's request paths repeat it.
    pub fn trim_base_path(self, path: &str) -> &str {
        path.strip_suffix(self.spec().path_version).unwrap_or(path)
    }

    /// The header for a long-lived API key. `None` means `Authorization: Bearer`.
    pub fn key_header(self, is_azure: bool) -> Option<HeaderName> {
        if is_azure { self.spec().azure_key_header } else { self.spec().key_header }.map(HeaderName::from_static)
    }

    /// Headers that every request needs, including the model list.
    pub fn required_headers(self) -> impl Iterator<Item = (HeaderName, HeaderValue)> {
        let headers = self.spec().required_headers.iter();
        headers.map(|(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value)))
    }

    /// The path and query of the model list, relative to the base URL.
    pub fn model_list_path(self) -> &'static str {
        self.spec().model_list_path
    }
}

impl fmt::Display for ProviderProtocol {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}
