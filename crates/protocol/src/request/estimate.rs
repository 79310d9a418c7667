//! Estimates the token count from byte counts that are collected during the scan.

use crate::signature;
use crate::usage::BYTES_PER_TOKEN;
use json::{Document, Value};

/// Providers charge about 1,500 tokens for a large image, regardless of its byte size.
const MEDIA_BYTES: usize = 1500 * BYTES_PER_TOKEN;

#[derive(Default)]
pub struct TokenEstimator {
    pub has_tags: bool,
    /// Bytes of signatures and media, which are not read as text.
    opaque: usize,
    may_have_compaction: bool,
}

impl TokenEstimator {
    #[inline(always)]
    pub fn observe_string(&mut self, string: &[u8]) {
        if signature::is_tagged(string) {
            self.has_tags = true;
            self.opaque += string.len();
        } else if string.len() > MEDIA_BYTES && is_encoded(string) {
            self.opaque += string.len() - MEDIA_BYTES;
        } else if string == b"compaction" {
            self.may_have_compaction = true;
        }
    }

    pub fn estimate_tokens(&self, document: &Document) -> u64 {
        let unread = if self.may_have_compaction { count_compacted_bytes(document) } else { 0 };
        self.count_text_bytes(document).saturating_sub(unread).div_ceil(BYTES_PER_TOKEN) as u64
    }

    fn count_text_bytes(&self, document: &Document) -> usize {
        // The six bytes of `\u0436` are two bytes of UTF-8. Without this correction, escaped Cyrillic would count
        // triple.
        document.text().len().saturating_sub(self.opaque + 4 * document.unicode_escapes())
    }
}

/// Counts the text bytes of the messages that the latest compaction summary replaces. No model reads them.
#[cold]
fn count_compacted_bytes(document: &Document) -> usize {
    let is_summary = |block: Value<'_>| block.get("type").is("compaction") && !block.get("content").is_empty();
    let messages = document.root().get("messages").items();
    let summaries = messages.clone().enumerate().filter(|(_, message)| message.get("content").items().any(is_summary));
    let text_bytes = |message: Value<'_>| {
        let mut estimator = TokenEstimator::default();
        let alone =
            Document::parse_watching(document.text().slice(message.span()), |string| estimator.observe_string(string));
        alone.map_or(0, |alone| estimator.count_text_bytes(&alone))
    };
    messages.take(summaries.last().map_or(0, |(position, _)| position)).map(text_bytes).sum()
}

/// Whether `string` is a data URL or base64. A repeated letter is neither, nor are words joined by `\n`.
fn is_encoded(string: &[u8]) -> bool {
    let start = &string[..512];
    let is_base64 = |pair: &[u8]| pair[0].is_ascii_alphanumeric() || b"+/-_".contains(&pair[0]) || pair == br"\/";
    start.starts_with(b"data:") || (start.windows(2).all(is_base64) && start.iter().any(u8::is_ascii_uppercase))
}
