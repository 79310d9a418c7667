//! Finds the provider's keys in its response, whether complete or split across deltas, escaped or not.

use std::fmt;
use std::sync::Arc;

use memchr::{memchr_iter, memchr2, memmem, memrchr};
use smallvec::SmallVec;

use crate::Request;

pub const KEY_MASK: &str = "[key]";
const MIN_KEY_LENGTH: usize = 16;
/// The key in llama.cpp's examples, which models therefore also generate.
const LONG_PLACEHOLDER: &str = "sk-no-key-required";
/// A shorter prefix is mostly the vendor's prefix, and matches the end of ordinary words too often to delay output.
const MIN_PREFIX_LENGTH: u32 = 8;

/// Whether `key` is only a placeholder, such as `ollama`, which may legitimately occur in a response.
pub fn is_placeholder(key: &str) -> bool {
    key.len() < MIN_KEY_LENGTH || key == LONG_PLACEHOLDER
}

/// Identifies one of several interleaved text streams.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct TextChannel(usize);

impl TextChannel {
    pub const REASONING: Self = Self(0);
    pub const TEXT: Self = Self(1);
    /// Text without an IR form, such as the input of a server-side tool.
    pub const OTHER: Self = Self(2);

    pub fn for_choice(choice: u64) -> Self {
        Self(3 + (choice % 128) as usize)
    }
}

/// The secrets that were sent to the provider, usually one key.
#[derive(Debug, Default)]
pub(crate) struct Secrets(SmallVec<Secret, 1>);

/// A match that ends in the current chunk.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SecretMatch {
    /// The offset after its last byte.
    pub end: usize,
    /// Its length in characters, including those in earlier chunks.
    pub length: usize,
}

impl Secrets {
    /// If one key contains another, only the shorter is kept, because masking it invalidates both.
    pub fn add(&mut self, key: &Arc<str>, request: &Arc<Request>) {
        let key = normalize_key(key);
        if !is_placeholder(&key) && !self.0.iter().any(|known| key.contains(&*known.key)) {
            self.0.retain(|known| !known.key.contains(&*key));
            let gap = if key.contains(' ') { 0 } else { b' ' };
            self.0.push(Secret { key, search: Search::On(Arc::clone(request)), matched: SmallVec::new(), gap });
        }
    }

    pub fn min_key_length(&self) -> usize {
        self.0.iter().map(|secret| secret.key.len()).min().unwrap_or(usize::MAX)
    }

    pub fn were_found(&self) -> bool {
        self.0.iter().any(|secret| matches!(secret.search, Search::Found))
    }

    /// Scans the next chunk of `channel`, and returns the matches in order.
    #[inline]
    pub fn scan_chunk(&mut self, channel: TextChannel, escaped: &[u8]) -> Vec<SecretMatch> {
        let mut matches = Vec::new();
        for secret in &mut self.0 {
            let mut end = 0;
            while let Some(length) = secret.scan_chunk(channel, &escaped[end..]) {
                end += length;
                matches.push(SecretMatch { end, length: secret.key.len() });
            }
        }
        matches.sort_unstable_by_key(|find| find.end);
        matches
    }

    /// Whether the latest text ends in a significant prefix of a secret.
    #[inline]
    pub fn has_partial_match(&self, is_reasoning: bool) -> bool {
        let is_significant = |matched: &u32| *matched >= MIN_PREFIX_LENGTH;
        self.0.iter().any(|secret| secret.matched.iter().skip(usize::from(!is_reasoning)).any(is_significant))
    }

    /// Returns `json` with each complete secret masked, or `None` if it contains none.
    pub fn mask_json(&mut self, json: &[u8]) -> Option<Vec<u8>> {
        let mask = |masked: Option<Vec<u8>>, secret: &mut Secret| {
            secret.mask_json(masked.as_deref().unwrap_or(json)).or(masked)
        };
        self.0.iter_mut().fold(None, mask)
    }
}

struct Secret {
    key: Arc<str>,
    search: Search,
    /// For each channel, the length of the key prefix that its text ends in.
    matched: SmallVec<u32, 4>,
    /// A byte that is not in the key. If it is a space, most text can be skipped.
    gap: u8,
}

enum Search {
    /// Holds the request that the key was sent with.
    On(Arc<Request>),
    Found,
    /// The request body also contains the key.
    Off,
}

impl Secret {
    /// If the key ends in `escaped`, stops there and returns the offset after it.
    #[inline]
    fn scan_chunk(&mut self, TextChannel(channel): TextChannel, escaped: &[u8]) -> Option<usize> {
        if matches!(self.search, Search::Off) {
            return None;
        }
        if self.matched.len() <= channel {
            self.matched.resize(channel + 1, 0);
        }
        find_key_end(self.key.as_bytes(), self.gap, &mut self.matched[channel], escaped)
            .filter(|_| self.must_be_masked())
    }

    fn mask_json(&mut self, json: &[u8]) -> Option<Vec<u8>> {
        if !may_contain_key(json, &self.key) {
            return None;
        }
        let (mut masked, mut rest) = (Vec::new(), json);
        while let Some(end) =
            find_key_end(self.key.as_bytes(), self.gap, &mut 0, rest).filter(|_| self.must_be_masked())
        {
            masked.extend_from_slice(trim_last_characters(&rest[..end], &mut self.key.len()));
            masked.extend_from_slice(KEY_MASK.as_bytes());
            rest = &rest[end..];
        }
        (!masked.is_empty()).then(|| [&masked, rest].concat())
    }

    /// A key that occurs in the request is not masked: the client already has it, and an agent that copies it into a
    /// file must not write the mask.
    #[cold]
    fn must_be_masked(&mut self) -> bool {
        if let Search::On(request) = &self.search {
            if memmem::find(request.text(), self.key.as_bytes()).is_some() {
                (self.search, self.matched) = (Search::Off, SmallVec::new());
            } else {
                self.search = Search::Found;
            }
        }
        matches!(self.search, Search::Found)
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Secret").finish_non_exhaustive()
    }
}

/// Removes backslashes, which the search skips, and outer quotes, which would match a JSON string's delimiters.
fn normalize_key(key: &Arc<str>) -> Arc<str> {
    if memchr2(b'\\', b'"', key.as_bytes()).is_none() {
        return Arc::clone(key);
    }
    key.replace('\\', "").trim_matches('"').into()
}

/// A fast pre-check for [`find_key_end`]. Apart from quotes, a key's characters can be escaped in only two ways.
fn may_contain_key(json: &[u8], key: &str) -> bool {
    let escapes_ascii = |at: usize| matches!(json[at + 1..], [b'/', ..] | [b'u', b'0', b'0', b'2'..=b'7', ..]);
    // Building a searcher for the full key costs more than searching one event.
    let last = &key.as_bytes()[key.len() - 4..];
    let end = last.rsplit(|byte| *byte == b'"').next().unwrap_or(last);
    json.len() >= key.len() && (memmem::find(json, end).is_some() || memchr_iter(b'\\', json).any(escapes_ascii))
}

/// Returns the offset after the key, given that `matched` of its characters precede `escaped`. Backslashes are skipped,
/// so any depth of escaping matches: tool arguments are JSON inside JSON.
fn find_key_end(key: &[u8], gap: u8, matched: &mut u32, escaped: &[u8]) -> Option<usize> {
    let (mut known, mut at) = (std::mem::take(matched) as usize, 0);
    while known < key.len() {
        if known == 0 {
            while let Some(last_gap) = memrchr(gap, &escaped[at..escaped.len().min(at + key.len())]) {
                at += last_gap + 1;
            }
            at += memchr2(key[0], b'\\', &escaped[at..])?;
        }
        let Some(&byte) = escaped.get(at) else {
            *matched = known as u32;
            return None;
        };
        let (character, length) =
            if byte == b'\\' { decode_unicode_escape(&escaped[at..]).unwrap_or((byte, 1)) } else { (byte, 1) };
        at += length;
        if character == key[known] {
            known += 1;
        } else if character != b'\\' {
            // A new match may start inside the failed one.
            let fits = |length: &usize| key[*length] == character && key[..known].ends_with(&key[..*length]);
            known = (0..known).rev().find(fits).map_or(0, |length| length + 1);
        }
    }
    Some(at)
}

/// Returns the byte value and the length of a leading `\uXXXX`. Code points above 255 cannot occur in a key.
fn decode_unicode_escape(escaped: &[u8]) -> Option<(u8, usize)> {
    let digits = escaped.strip_prefix(b"\\u")?.first_chunk::<4>()?;
    let code = digits.iter().try_fold(0, |code, &digit| Some(code << 4 | char::from(digit).to_digit(16)?))?;
    Some((code.try_into().unwrap_or(u8::MAX), 6))
}

/// Removes up to `count` trailing characters with their backslashes, and decrements `count` for each.
pub(crate) fn trim_last_characters<'a>(mut escaped: &'a [u8], count: &mut usize) -> &'a [u8] {
    let without_backslashes =
        |text: &'a [u8]| &text[..text.iter().rposition(|byte| *byte != b'\\').map_or(0, |at| at + 1)];
    while *count > 0 && !escaped.is_empty() {
        escaped = without_backslashes(escaped);
        let code = escaped.last_chunk::<6>().and_then(|last| decode_unicode_escape(last));
        if let Some(length) = escaped.len().checked_sub(code.map_or(1, |(_, length)| length)) {
            escaped = without_backslashes(&escaped[..length]);
            *count -= 1;
        }
    }
    escaped
}
