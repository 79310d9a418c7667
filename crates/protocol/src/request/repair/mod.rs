//! Repairs: changes that keep a request's meaning, made after a model has rejected it.
//!
//! `rules.json` maps rejections to repairs, `diagnose` selects one, and `rejection` extracts the values that a message
//! states. A repair takes effect through the target's quirks, through its headers, or through `rewrite`, which edits
//! the encoded body.

mod cache_markers;
mod diagnose;
mod rejection;
pub(crate) mod rewrite;
mod rules;

use std::fmt;

use http::{HeaderMap, HeaderValue};
use serde::Deserialize;

use crate::Compat;
use crate::target::{Effort, Quirks};

const BETA_HEADER: &str = "anthropic-beta";

/// One change to a request. [`Request::find_repair`](crate::Request::find_repair) creates it, and
/// [`Plan::repairs`](crate::Plan::repairs) applies it.
#[derive(Clone, Debug, PartialEq)]
pub struct Repair {
    action: Action,
    scope: RepairScope,
    description: &'static str,
}

/// The later requests to the same model for which a successful repair is valid.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum RepairScope {
    #[default]
    Model,
    Conversation,
    /// None: it depends on this request's values.
    Request,
}

#[derive(Clone, Debug, PartialEq)]
enum Action {
    /// Applies the `compat` of `quirks.json` to the native target.
    ApplyKnownQuirks,
    OverrideCompat(&'static Compat),
    /// Omits the signed reasoning in the first `entry_count` history entries.
    OmitSignatures {
        entry_count: usize,
    },
    LimitEfforts(Vec<Effort>),
    LimitOutputCap(u64),
    /// Bounds the output cap that pinchhit adds to a request without one.
    LimitDefaultCap(u64),
    /// The same, by what the prompt leaves of a context window of this size.
    SetContextWindow(u64),
    /// Each path is a list of keys separated by dots, in which `*` matches every array item.
    RemoveFields(Vec<&'static str>),
    /// Removes `cache_control` from the blocks of this type.
    RemoveCacheMarkers(&'static str),
    /// Omits the `stream_options.include_usage` that pinchhit adds under a budget.
    OmitUsageOption,
    RemoveSchemaKeyword(&'static str),
    CorrectMediaTypes,
    MentionJson,
    RemoveBetaFlags(Vec<String>),
    /// Removes every flag that starts with none of these prefixes.
    KeepBetaFlags(&'static [String]),
}

impl Repair {
    pub fn scope(&self) -> RepairScope {
        self.scope
    }
}

impl fmt::Display for Repair {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.description)?;
        match &self.action {
            Action::LimitOutputCap(tokens) | Action::LimitDefaultCap(tokens) | Action::SetContextWindow(tokens) => {
                write!(formatter, " ({tokens} tokens)")
            }
            Action::RemoveFields(paths) => write!(formatter, " (`{}`)", get_field_name(paths[0])),
            Action::RemoveCacheMarkers(block_type) => write!(formatter, " (`cache_control` on `{block_type}` blocks)"),
            Action::RemoveSchemaKeyword(keyword) => write!(formatter, " (`{keyword}`)"),
            Action::RemoveBetaFlags(flags) => write!(formatter, " ({})", flags.join(", ")),
            _ => Ok(()),
        }
    }
}

fn get_field_name(path: &str) -> &str {
    path.rsplit('.').next().unwrap_or(path)
}

/// Whether `repairs` make the native target get the built-in quirks.
pub(crate) fn enables_known_quirks(repairs: &[Repair]) -> bool {
    repairs.iter().any(|repair| matches!(repair.action, Action::ApplyKnownQuirks | Action::OmitSignatures { .. }))
}

pub(crate) fn omits_usage_option(repairs: &[Repair]) -> bool {
    repairs.iter().any(|repair| matches!(repair.action, Action::OmitUsageOption))
}

/// The number of leading history entries whose signed reasoning is omitted.
pub(crate) fn count_rejected_entries(repairs: &[Repair]) -> usize {
    let counts = repairs.iter().filter_map(|repair| match repair.action {
        Action::OmitSignatures { entry_count } => Some(entry_count),
        _ => None,
    });
    counts.max().unwrap_or(0)
}

/// Returns `base` as changed by `repairs`. The keys that the user set in `configured` take precedence.
pub(crate) fn apply_to_quirks(repairs: &[Repair], base: &Quirks, configured: &Compat) -> Quirks {
    let mut quirks = base.clone();
    let lower_limit =
        |limit: &mut Option<u64>, tokens: u64| *limit = Some(limit.map_or(tokens, |limit| limit.min(tokens)));
    for repair in repairs {
        match &repair.action {
            Action::OverrideCompat(compat) => quirks.compat = compat.or(&quirks.compat),
            Action::LimitEfforts(efforts) => quirks.compat.supported_reasoning_efforts = Some(efforts.clone()),
            Action::LimitOutputCap(tokens) => lower_limit(&mut quirks.max_tokens, *tokens),
            Action::LimitDefaultCap(tokens) => lower_limit(&mut quirks.max_default_cap, *tokens),
            Action::SetContextWindow(tokens) => lower_limit(&mut quirks.stated_context_window, *tokens),
            _ => {}
        }
    }
    quirks.set_compat(configured.or(&quirks.compat));
    quirks
}

/// Removes the rejected flags from the `anthropic-beta` header.
pub(crate) fn apply_to_headers(repairs: &[Repair], headers: &mut HeaderMap) {
    let is_removed = |flag: &str| {
        repairs.iter().any(|repair| match &repair.action {
            Action::RemoveBetaFlags(flags) => flags.iter().any(|removed| removed == flag),
            Action::KeepBetaFlags(prefixes) => !prefixes.iter().any(|prefix| flag.starts_with(prefix)),
            _ => false,
        })
    };
    if !list_beta_flags(headers).any(is_removed) {
        return;
    }
    let kept = list_beta_flags(headers).filter(|flag| !is_removed(flag)).collect::<Vec<_>>().join(",");
    headers.remove(BETA_HEADER);
    if let Some(value) = HeaderValue::try_from(kept).ok().filter(|value| !value.is_empty()) {
        headers.insert(BETA_HEADER, value);
    }
}

fn list_beta_flags(headers: &HeaderMap) -> impl Iterator<Item = &str> {
    let values = headers.get_all(BETA_HEADER).into_iter().filter_map(|value| value.to_str().ok());
    values.flat_map(|value| value.split(',')).map(str::trim).filter(|flag| !flag.is_empty())
}
