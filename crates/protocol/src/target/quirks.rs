//! What is known of providers and model families, as rows of `compat` values.

use std::sync::LazyLock;

use http::Uri;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Compat, ModelFacts};
use crate::ProviderProtocol;

/// For each key, the first matching row that sets it wins. Unsupported fields add up.
static ROWS: LazyLock<Vec<Row>> =
    LazyLock::new(|| serde_json::from_str(include_str!("quirks.json")).expect("the quirk rows are valid"));

/// A row matches when all of the conditions that it has hold.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Row {
    /// Without one, the row above gives the reason.
    #[serde(default, rename = "why")]
    _why: IgnoredAny,
    api: Option<ProviderProtocol>,
    /// A provider id, the end of a host name, or `:port` on a local host.
    at: Option<Vec<String>>,
    /// Beginnings of the model's id after its last slash, in lower case and with dashes for dots. A beginning
    /// does not end within a number, and `$` is the end of the id.
    models: Option<Vec<String>>,
    #[serde(default)]
    unless_known_to_reason: bool,
    /// No later row applies.
    #[serde(default)]
    is_last: bool,
    /// The server may ignore what violates `compat` without an error, so no rejection would trigger a repair.
    #[serde(default)]
    is_ignored_silently: bool,
    max_tokens: Option<u64>,
    /// What the server is known to demand.
    #[serde(default)]
    compat: Compat,
    /// What is only the safer guess.
    #[serde(default)]
    cautious: Compat,
}

/// What a request must be fitted to.
#[derive(Clone, Debug, Default)]
pub(crate) struct Quirks {
    /// The user's `compat`, then the built-in rows.
    pub compat: Compat,
    /// Request fields that it would answer with a 400.
    pub rejected_fields: Vec<String>,
    /// Some quirk calls for a look at every history, even as head of a chain.
    pub requires_history_check: bool,
    /// The largest output cap that it takes.
    pub max_tokens: Option<u64>,
    /// The bound that a repair has put on the output cap that pinchhit adds to a request without one.
    pub max_default_cap: Option<u64>,
    /// The context window that a rejection has stated.
    pub stated_context_window: Option<u64>,
}

impl Quirks {
    pub fn set_compat(&mut self, compat: Compat) {
        self.rejected_fields = compat.rejected_fields();
        self.requires_history_check |= compat.concerns_history();
        self.compat = compat;
    }
}

pub(super) struct ProviderLocation<'a> {
    provider: &'a str,
    host: String,
    port: Option<u16>,
}

impl<'a> ProviderLocation<'a> {
    pub fn new(provider: &'a str, base_url: &str) -> Self {
        let url: Uri = base_url.parse().unwrap_or_default();
        Self { provider, host: url.host().unwrap_or_default().to_ascii_lowercase(), port: url.port_u16() }
    }

    pub fn is_local(&self) -> bool {
        crate::host::is_local(&self.host)
    }

    fn is(&self, name: &str) -> bool {
        match name.strip_prefix(':') {
            Some(port) => self.is_local() && self.port == port.parse().ok(),
            None if name.contains('.') => self.host.ends_with(name),
            None => self.provider == name,
        }
    }
}

/// Returns the passthrough, native and adapted quirks of a [`Target`](super::Target). Only the last include the rows'
/// `cautious` keys.
pub(super) fn resolve_quirks(
    api: ProviderProtocol,
    location: &ProviderLocation<'_>,
    model: &str,
    facts: &ModelFacts,
    own: &Compat,
) -> [Quirks; 3] {
    let family = get_model_family(model);
    let is_of = |start: &String| {
        let cuts_a_number = |rest: &str| start.ends_with(char::is_numeric) && rest.starts_with(char::is_numeric);
        family.strip_prefix(start).is_some_and(|rest| !cuts_a_number(rest))
    };
    let matches = |row: &&Row| {
        row.api.is_none_or(|own| own == api)
            && row.at.as_ref().is_none_or(|names| names.iter().any(|name| location.is(name)))
            && row.models.as_ref().is_none_or(|starts| starts.iter().any(is_of))
            && !(row.unless_known_to_reason && facts.reasoning == Some(true))
    };
    let mut rows: Vec<_> = ROWS.iter().filter(matches).collect();
    rows.truncate(rows.iter().position(|row| row.is_last).map_or(usize::MAX, |last| last + 1));

    let merge_rows = |is_cautious: bool| {
        let parts =
            || rows.iter().flat_map(|row| is_cautious.then_some(&row.cautious).into_iter().chain([&row.compat]));
        let fields = parts().flat_map(|part| part.unsupported_fields.iter().flatten().cloned());
        let first = own.or(&Compat { unsupported_fields: Some(fields.collect()), ..Compat::default() });
        parts().fold(first, |found, part| found.or(part))
    };
    let (native, adapted) = (merge_rows(false), merge_rows(true));
    // These keys only qualify the user's keys or describe the response.
    let qualifiers = Compat {
        writes_think_tags: native.writes_think_tags,
        reasons_by_default: native.reasons_by_default,
        supports_reasoning_field: native.supports_reasoning_field,
        ..Compat::default()
    };
    let unreported = rows.iter().filter(|row| row.is_ignored_silently);
    let passthrough = match own.supports_reasoning_with_tools {
        // Disabling reasoning needs the model's thinking format and efforts.
        Some(false) => native.clone(),
        _ => unreported.fold(own.or(&qualifiers), |found, row| found.or(&row.compat)),
    };
    let configured_limit = facts.max_tokens.filter(|_| !facts.is_max_tokens_from_catalogue);
    let known_limit = facts.max_tokens.or(rows.iter().find_map(|row| row.max_tokens));
    [(passthrough, configured_limit), (native, configured_limit), (adapted, known_limit)].map(|(compat, max_tokens)| {
        let lacks_media = facts.images == Some(false) || facts.documents == Some(false);
        let mut quirks = Quirks { requires_history_check: lacks_media, max_tokens, ..Quirks::default() };
        quirks.set_compat(compat);
        quirks
    })
}

/// Bedrock puts a region and a vendor before the name: `us.anthropic.claude-opus-4-7`.
fn get_model_family(model: &str) -> String {
    let after = |name: &str, mark| name.rsplit(mark).next().unwrap_or_default().to_owned();
    ["/", "anthropic.", "openai."]
        .into_iter()
        .fold(model.to_ascii_lowercase(), |name, mark| after(&name, mark))
        .replace('.', "-")
        + "$"
}
