//! The rows of `rules.json`.

use std::sync::LazyLock;

use serde::{Deserialize, Deserializer};

use super::RepairScope;
use crate::classify::SIGNED_REASONING;
use crate::classify::phrase::{Phrases, Words};
use crate::{Compat, ProviderProtocol, Reason};

pub(super) static TABLE: LazyLock<Table> =
    LazyLock::new(|| serde_json::from_str(include_str!("rules.json")).expect("the repair rules are valid"));

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Table {
    /// The paths of the fields that an answer's content does not depend on. Nested fields precede their parents.
    pub optional_fields: Vec<String>,
    /// The schema keywords that only annotate or narrow a value.
    pub optional_keywords: Vec<String>,
    /// A message with one of these phrases depends on the request's mode, such as streaming, so its repair has
    /// [`RepairScope::Request`] whichever rule matches.
    #[serde(deserialize_with = "parse_phrases")]
    request_conditions: Option<Phrases>,
    /// In order of priority.
    pub rules: Vec<Rule>,
}

/// A rule matches if all of its conditions hold. Phrases use the syntax of [`Phrases`].
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Rule {
    pub description: String,
    /// The message contains one of these.
    #[serde(default, deserialize_with = "parse_phrases")]
    matches: Option<Phrases>,
    /// The message also contains one of these.
    #[serde(default, deserialize_with = "parse_phrases")]
    requires: Option<Phrases>,
    /// The message contains none of these.
    #[serde(default, deserialize_with = "parse_phrases")]
    excludes: Option<Phrases>,
    /// Matched in addition to `invalid_request` and `unsupported`.
    #[serde(default)]
    extra_reasons: Vec<Reason>,
    api: Option<ProviderProtocol>,
    /// The change is acceptable only if the request was not written for this model.
    #[serde(default)]
    is_fallback_only: bool,
    #[serde(default)]
    pub scope: RepairScope,
    pub action: RuleAction,
}

/// Builds an [`Action`](super::Action) from the rejection and the request.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum RuleAction {
    ApplyKnownQuirks,
    OverrideCompat(Box<Compat>),
    OmitSignatures,
    UseStatedEfforts,
    UseStatedOutputLimit,
    UseStatedWindow,
    FitCapToWindow,
    LimitDefaultCap(u64),
    RemoveFields(Vec<String>),
    /// Removes one of [`Table::optional_fields`] that the message names.
    RemoveNamedField,
    RemoveSchemaKeyword(String),
    /// Removes one of [`Table::optional_keywords`] that the message names.
    RemoveNamedKeyword,
    OmitUsageOption,
    CorrectMediaTypes,
    MentionJson,
    RemoveNamedBetaFlags,
    KeepBetaFlags(Vec<String>),
}

impl Table {
    pub fn has_request_condition(&self, words: &Words) -> bool {
        self.request_conditions.as_ref().is_some_and(|phrases| phrases.occur_in(words))
    }
}

impl Rule {
    pub fn applies_to(&self, reason: Reason, api: ProviderProtocol, is_native: bool) -> bool {
        (matches!(reason, Reason::InvalidRequest | Reason::Unsupported) || self.extra_reasons.contains(&reason))
            && self.api.is_none_or(|expected| expected == api)
            && !(self.is_fallback_only && is_native)
    }

    pub fn matches_message(&self, words: &Words) -> bool {
        [&self.matches, &self.requires].into_iter().flatten().all(|phrases| phrases.occur_in(words))
            && !self.excludes.as_ref().is_some_and(|phrases| phrases.occur_in(words))
    }
}

/// [`Phrases`] borrows its text for `'static`. The table is parsed once and never dropped, so the text is leaked.
fn parse_phrases<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Phrases>, D::Error> {
    let list = String::deserialize(deserializer)?;
    Ok(Some(Phrases::parse(if list == "SIGNED_REASONING" { SIGNED_REASONING } else { list.leak() })))
}
