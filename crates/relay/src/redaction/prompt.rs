//! Masks the passages of a request that a provider's error quotes.

use json::Value;
use protocol::Request;

const MASK: &str = "[prompt]";
/// Shorter passages, such as a field's name or a wrong value, are what makes an error useful.
const MIN_QUOTE_BYTES: usize = 20;
/// Any passage of twice this length holds a whole block of the source, wherever it starts.
const BLOCK_BYTES: usize = 8;

/// `message` must be short. Takes time linear in the size of `request`.
pub(super) fn mask_quotes(message: &str, request: &Request) -> String {
    let mut matcher = QuoteMatcher::new(message);
    for (_, value) in request.body().members().filter(|(name, _)| !matches!(&*name.to_bytes(), b"model" | b"tools")) {
        matcher.scan_source(value.raw(), MIN_QUOTE_BYTES);
        matcher.scan_strings(value);
    }
    matcher.mask_matches()
}

struct QuoteMatcher<'a> {
    message: &'a str,
    /// Each block of the message with its first offset, sorted. One offset each bounds the work on repetitive text.
    block_offsets: Vec<(u64, usize)>,
    /// Rules out nearly every block of a source without a search.
    block_filter: Vec<bool>,
    is_quoted: Vec<bool>,
}

impl<'a> QuoteMatcher<'a> {
    fn new(message: &'a str) -> Self {
        let windows = message.as_bytes().array_windows::<BLOCK_BYTES>().enumerate();
        let mut block_offsets: Vec<_> = windows.map(|(offset, block)| (u64::from_ne_bytes(*block), offset)).collect();
        block_offsets.sort_unstable();
        block_offsets.dedup_by_key(|(block, _)| *block);
        let mut block_filter = vec![false; 1 << u16::BITS];
        block_offsets.iter().for_each(|(block, _)| block_filter[hash_block(*block)] = true);
        Self { message, block_offsets, block_filter, is_quoted: vec![false; message.len()] }
    }

    /// Finds what the raw JSON hides: text that the client escaped, and short texts that are quoted whole.
    fn scan_strings(&mut self, value: Value<'_>) {
        let Some(string) = value.as_str() else {
            let children = value.items().chain(value.members().map(|(_, member)| member));
            return children.for_each(|child| self.scan_strings(child));
        };
        let text = string.to_bytes();
        // A role, a type or an id has no spaces, and is worth keeping.
        if text.len() < MIN_QUOTE_BYTES && (text.contains(&b' ') || !text.is_ascii()) {
            self.scan_source(&text, text.len());
        } else if text.len() != string.escaped().len() {
            self.scan_source(&text, MIN_QUOTE_BYTES);
        }
    }

    fn scan_source(&mut self, source: &[u8], min_length: usize) {
        let (message, mut position) = (self.message.as_bytes(), 0);
        while let Some(block) = source.get(position..).and_then(<[u8]>::first_chunk::<BLOCK_BYTES>) {
            let (block, mut step) = (u64::from_ne_bytes(*block), BLOCK_BYTES);
            if self.block_filter[hash_block(block)]
                && let Ok(index) = self.block_offsets.binary_search_by_key(&block, |(block, _)| *block)
            {
                let offset = self.block_offsets[index].1;
                let before = count_equal(message[..offset].iter().rev(), source[..position].iter().rev());
                step = count_equal(message[offset..].iter(), source[position..].iter());
                if before + step >= min_length {
                    self.is_quoted[offset - before..offset + step].fill(true);
                }
            }
            position += step;
        }
    }

    /// A passage that is quoted twice was matched only at its first offset, so this replaces by text.
    fn mask_matches(&self) -> String {
        let (mut characters, mut masked) = (self.message.char_indices(), self.message.to_owned());
        while let Some((start, _)) = characters.find(|(offset, _)| self.is_quoted[*offset]) {
            let end =
                characters.find(|(offset, _)| !self.is_quoted[*offset]).map_or(self.message.len(), |(end, _)| end);
            masked = masked.replace(&self.message[start..end], MASK);
        }
        masked
    }
}

fn hash_block(block: u64) -> usize {
    (block.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - u16::BITS)) as usize
}

fn count_equal<'a>(left: impl Iterator<Item = &'a u8>, right: impl Iterator<Item = &'a u8>) -> usize {
    left.zip(right).take_while(|(left, right)| left == right).count()
}

#[cfg(test)]
mod tests {
    use protocol::{ClientProtocol, Envelope};

    use super::*;

    fn mask(message: &str, padding: usize, content: &str) -> String {
        let body = format!(r#"{{"model":"m","messages":[{:padding$}{{"role":"usr","content":"{content}"}}]}}"#, "");
        mask_quotes(message, &Request::scan(Envelope::new(ClientProtocol::Chat), body.into()).unwrap())
    }

    #[test]
    fn a_quoted_passage_is_masked_at_any_offset_and_a_short_value_stays() {
        let message =
            "Bad role 'usr' in {'content': 'My salary in Zürich is a secret'}: 'My salary in Zürich is a secret'";
        for padding in 0..BLOCK_BYTES {
            let masked = mask(message, padding, "My salary in Zürich is a secret");
            assert_eq!(masked, "Bad role 'usr' in {'content': '[prompt]'}: '[prompt]'");
        }
    }

    #[test]
    fn escaped_and_short_texts_are_masked() {
        for (quoted, content) in [
            ("我的工资是一个秘密", r"\u6211\u7684\u5de5\u8d44\u662f\u4e00\u4e2a\u79d8\u5bc6"),
            ("name: Ana\nborn: 1961\ndrug: \"warfarin\"", r#"name: Ana\nborn: 1961\ndrug: \"warfarin\""#),
            ("my pin is 4711", "my pin is 4711"),
        ] {
            assert_eq!(mask(&format!("Cannot process <{quoted}>"), 0, content), "Cannot process <[prompt]>");
        }
    }
}
