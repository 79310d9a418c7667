//! Maps tool-call ids to ids that the target accepts.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::request::context::TranslationContext;
use crate::target::IdRule;
use json::Str;

impl IdRule {
    pub(crate) fn allows(self, id: &[u8]) -> bool {
        let is_name = |longest| (1..=longest).contains(&id.len()) && id.iter().all(|&byte| is_name_byte(byte));
        match self {
            Self::Any | Self::None => !id.is_empty(),
            Self::Portable => is_name(40),
            Self::Long => is_name(64),
            Self::Nine => id.len() == 9 && id.iter().all(u8::is_ascii_alphanumeric),
        }
    }
}

/// Maps the call ids of one history in order. Each result depends only on earlier calls, so the next request has the
/// same prefix.
pub struct CallIds<'a> {
    context: &'a TranslationContext<'a>,
    rule: IdRule,
    /// Maps each id to its repeat count and the new id of its latest call.
    seen: HashMap<&'a [u8], (u64, Str<'a>)>,
    must_differ: bool,
}

impl<'a> CallIds<'a> {
    pub fn new(context: &'a TranslationContext<'a>, is_translated: bool) -> Self {
        let spec = context.target.api().spec();
        let default_rule = if context.is_native() && !is_translated { IdRule::Any } else { spec.tool_call_ids };
        let rule = context.compat().tool_call_ids.unwrap_or(default_rule);
        // Some servers number each response's calls from zero, and Anthropic rejects duplicate ids.
        Self { context, rule, seen: HashMap::new(), must_differ: is_translated || spec.requires_unique_call_ids }
    }

    pub fn map_call_id(&mut self, id: Str<'a>) -> Str<'a> {
        let first = self.normalize_id(id);
        if !self.must_differ {
            return first;
        }
        match self.seen.entry(id.escaped()) {
            Entry::Vacant(entry) => entry.insert((0, first)).1,
            Entry::Occupied(mut entry) => {
                let repeats = entry.get().0 + 1;
                entry.insert((repeats, self.context.alloc_text(hash_id(id.escaped(), repeats))));
                entry.get().1
            }
        }
    }

    pub fn map_result_id(&self, id: Str<'a>) -> Str<'a> {
        self.seen.get(id.escaped()).map_or_else(|| self.normalize_id(id), |&(_, latest)| latest)
    }

    fn normalize_id(&self, id: Str<'a>) -> Str<'a> {
        if self.rule.allows(id.escaped()) { id } else { self.context.alloc_text(hash_id(id.escaped(), 0)) }
    }
}

/// The highest serial number among ids such as `call_0`, the only kind that a server is likely to reissue. A false
/// positive only renames an id unnecessarily.
#[derive(Clone, Debug, Default)]
pub struct SerialIds(Option<u64>);

impl SerialIds {
    pub(crate) fn record_id(&mut self, id: Str<'_>) {
        self.0 = self.0.max(parse_serial_number(id.escaped()));
    }

    pub(crate) fn may_contain(&self, id: &str) -> bool {
        parse_serial_number(id.as_bytes()).is_some_and(|count| Some(count) <= self.0)
    }
}

fn parse_serial_number(id: &[u8]) -> Option<u64> {
    let (stem, digits) = id.split_at(id.iter().rposition(|byte| !byte.is_ascii_digit()).map_or(0, |last| last + 1));
    matches!(stem, b"" | b"call" | [.., b'_' | b'-']).then(|| str::from_utf8(digits).ok()?.parse().ok())?
}

pub fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-'
}

/// Returns nine alphanumeric characters, which every provider accepts as an id.
pub fn hash_id(text: &[u8], seed: u64) -> String {
    const DIGITS: &[u8; 62] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
    let hash = xxh3_64_with_seed(text, seed);
    (0..9).map(|index| char::from(DIGITS[(hash / 62u64.pow(index) % 62) as usize])).collect()
}
