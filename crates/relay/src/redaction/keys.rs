//! Keeps provider keys out of errors, headers and stored chats. A `protocol::ResponseDecoder` keeps them out of answers.

use config::Config;
use memchr::memmem;
use protocol::{KEY_MASK as MASK, is_placeholder};
use secrecy::ExposeSecret;

/// A word that shares this many characters in a row with a key counts as a fragment of it.
const MIN_FRAGMENT_LENGTH: usize = 12;
const MIN_PART_LENGTH: usize = 4;

pub(crate) fn mask_keys<'a>(message: &str, keys: impl IntoIterator<Item = &'a str>) -> String {
    keys.into_iter().filter(|key| !key.is_empty()).fold(message.to_owned(), |message, key| mask_key(&message, key))
}

fn mask_key(message: &str, key: &str) -> String {
    let is_separator = |character: char| !(character.is_ascii_alphanumeric() || "-_*".contains(character));
    // A very short key is masked only as a word of its own.
    let message = if key.len() < 8 { message } else { &message.replace(key, MASK) };
    let mut masked = String::with_capacity(message.len());
    for piece in message.split_inclusive(is_separator) {
        let word = piece.trim_end_matches(is_separator);
        masked.push_str(if reveals_key(word, key) { MASK } else { word });
        masked.push_str(&piece[word.len()..]);
    }
    masked
}

fn reveals_key(word: &str, key: &str) -> bool {
    if let (Some((start, _)), Some((_, end))) = (word.split_once('*'), word.rsplit_once('*')) {
        return start.len() + end.len() >= 4 && key.starts_with(start) && key.ends_with(end);
    }
    // JSON, URLs and HTML each escape these in a way of their own, which leaves the parts between them as words.
    let mut parts = key.split(['/', '+', '=']).filter(|part| (MIN_PART_LENGTH..key.len()).contains(&part.len()));
    word == key
        || !is_placeholder(key) && parts.any(|part| word.ends_with(part))
        || word.as_bytes().windows(MIN_FRAGMENT_LENGTH).any(|run| memmem::find(key.as_bytes(), run).is_some())
}

/// Whether a header's value holds the key. Most values are too short for that.
pub(crate) fn contains_key(value: &[u8], key: &str) -> bool {
    let holds_key = value.len() >= key.len() && memmem::find(value, key.as_bytes()).is_some();
    holds_key && str::from_utf8(value).ok().is_none_or(|value| mask_keys(value, [key]) != value)
}

/// For an answer that is to be stored. Unlike a caller, the database may not have a key that the prompt held either.
pub fn remove_keys(text: &mut String, config: &Config) {
    for key in config.secrets().iter().map(ExposeSecret::expose_secret) {
        if !is_placeholder(key) && text.contains(key) {
            *text = text.replace(key, MASK);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: &str = "sk-live-7Hq2Lm9Xc4Vb8Nr1Tz6K";

    #[test]
    fn a_key_is_masked_whole_cut_or_starred() {
        for (message, expected) in [
            ("Bad key: sk-live-7Hq2Lm9Xc4Vb8Nr1Tz6K.", "Bad key: [key]."),
            ("GET /v1?key=sk-live-7Hq2Lm9Xc4Vb8Nr1Tz6K&alt=sse", "GET /v1?key=[key]&alt=sse"),
            ("Bad key sk-live-7Hq2Lm9X... given", "Bad key [key]... given"),
            ("Bad key: sk-liv**********Tz6K.", "Bad key: [key]."),
            ("Your key ****Tz6K is invalid", "Your key [key] is invalid"),
            ("**Live** keys start with sk-live", "**Live** keys start with sk-live"),
        ] {
            assert_eq!(mask_keys(message, [KEY]), expected);
        }
    }

    #[test]
    fn a_base64_key_is_masked_however_its_punctuation_is_escaped() {
        let key = "Zq7aB/Lm9Xc4+Vb8Nr1Tz6K=";
        for (message, expected) in [
            (r"Bad Zq7aB\/Lm9Xc4+Vb8Nr1Tz6K\u003d", r"Bad [key]\/[key]+[key]\u003d"),
            ("Bad ?k=Zq7aB%2FLm9Xc4%2BVb8Nr1Tz6K%3D", "Bad ?k=[key]%[key]%[key]%3D"),
            ("Bad Zq7aB&#x2F;Lm9Xc4&#43;Vb8Nr1Tz6K=", "Bad [key]&#x2F;[key]&#43;[key]="),
        ] {
            assert_eq!(mask_keys(message, [key]), expected);
        }
    }

    #[test]
    fn a_placeholder_key_does_not_mask_other_words() {
        assert_eq!(mask_keys("max context exceeded for x", ["x"]), "max context exceeded for [key]");
    }

    #[test]
    fn a_header_is_checked_for_a_key_and_not_for_a_placeholder_inside_a_word() {
        assert!(contains_key(format!("for{KEY}").as_bytes(), KEY) && contains_key(b"limit of key-a", "key-a"));
        assert!(!contains_key(b"req_x1", "x") && !contains_key(b"7", ""));
    }
}
