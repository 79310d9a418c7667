//! Extracts names and numbers from a provider's rejection message.

use json::same_in_either_case;

use crate::target::Effort;

/// A smaller number is more likely a status code or a lower bound, and an answer is unlikely to fit in it.
const MIN_OUTPUT_LIMIT: u64 = 1024;

/// Whether `message` uses `name` as an identifier. A name that is also an English word, such as `user`, must be
/// quoted, be part of a path, or follow a colon or a word such as "parameter".
pub(super) fn names_identifier(message: &str, name: &str) -> bool {
    let is_compound = name.contains(|letter: char| letter == '_' || letter.is_ascii_uppercase());
    split_tokens(message, |letter| letter.is_ascii_alphanumeric() || "_$".contains(letter)).any(
        |(before, token, after)| {
            let is_delimited = || {
                ["'", "\"", "`", ".", ": ", "arameter ", "rgument ", "ield ", "roperty "]
                    .iter()
                    .any(|end| before.ends_with(end))
                    || after.starts_with(':')
            };
            let (token, name) = (token.as_bytes(), name.as_bytes());
            (same_in_either_case(token, name) || same_in_either_case(name, token)) && (is_compound || is_delimited())
        },
    )
}

pub(super) fn names_beta_flag(message: &str, flag: &str) -> bool {
    split_tokens(message, |letter| letter.is_ascii_alphanumeric() || letter == '-').any(|(_, token, _)| token == flag)
}

/// Parses the list in "Supported values are: 'low', 'medium', and 'high'".
pub(super) fn parse_supported_efforts(message: &str) -> Option<Vec<Effort>> {
    let message = message.to_ascii_lowercase();
    let markers = ["supported values", "supported levels", "one of", "should be"];
    let (_, list) = markers.iter().find_map(|marker| message.split_once(marker))?;
    let list = list.split(['.', ';']).next()?.split("got").next()?;
    let mut efforts: Vec<_> = list
        .split(|letter: char| !letter.is_ascii_alphabetic())
        .filter_map(|word| Effort::parse(word.as_bytes()))
        .collect();
    efforts.sort();
    efforts.dedup();
    (!efforts.is_empty()).then_some(efforts)
}

/// Returns the largest stated number below `sent_cap`, which is the limit in every known wording.
pub(super) fn parse_output_limit(message: &str, sent_cap: u64) -> Option<u64> {
    let limits = parse_numbers(message).map(|(number, is_exclusive)| number.saturating_sub(is_exclusive.into()));
    // "Must be less than 4096, got 32000" repeats the cap.
    limits.filter(|limit| (MIN_OUTPUT_LIMIT..sent_cap).contains(limit)).max()
}

/// The sizes, in tokens, in a rejection of a prompt and an output cap that together exceed the context window.
pub(super) struct WindowOverflow {
    pub window: u64,
    prompt_tokens: Option<u64>,
}

impl WindowOverflow {
    /// Returns `None` unless `message` states `sent_cap`, because the prompt alone is too long otherwise.
    pub fn parse(message: &str, sent_cap: u64) -> Option<Self> {
        let mut numbers: Vec<_> = parse_numbers(message).map(|(number, _)| number).collect();
        numbers.sort_by(|left, right| right.cmp(left));
        numbers.dedup();
        numbers.remove(numbers.iter().position(|number| *number == sent_cap)?);
        let add_cap = |parts: &[u64]| parts.iter().fold(sent_cap, |sum, part| sum.saturating_add(*part));
        let (window, prompt_tokens) = match numbers[..] {
            [total, window, ref parts @ ..] if add_cap(parts) == total => (window, Some(total - sent_cap)),
            // The window equals the cap.
            [total, ref parts @ ..] if add_cap(parts) == total => (sent_cap, Some(total - sent_cap)),
            [window, prompt_tokens, ..] => (window, Some(prompt_tokens)),
            [window] => (window, None),
            [] => (sent_cap, None),
        };
        Some(Self { window, prompt_tokens })
    }

    /// The tokens that the prompt leaves for output. `estimated_tokens` is used if the message states no prompt size.
    pub fn get_output_room(&self, estimated_tokens: u64) -> Option<u64> {
        let room = self.window.checked_sub(self.prompt_tokens.unwrap_or(estimated_tokens * 4 / 3))?;
        (room >= MIN_OUTPUT_LIMIT).then_some(room)
    }
}

/// Yields each number that is not part of a name, and whether it is stated as an exclusive upper bound.
fn parse_numbers(message: &str) -> impl Iterator<Item = (u64, bool)> {
    // MiniMax ends a message with its error code in parentheses.
    let code = message.strip_suffix(')').and_then(|rest| rest.rsplit_once(" ("));
    let message =
        code.filter(|(_, code)| code.len() == 4 && code.parse::<u16>().is_ok()).map_or(message, |(text, _)| text);
    let tokens = split_tokens(message, |letter| letter.is_ascii_alphanumeric() || "-_,".contains(letter));
    tokens.flat_map(|(before, token, after)| {
        let token = token.trim_matches(',');
        let is_grouped = token.split(',').skip(1).all(|group| group.len() == 3);
        let is_exclusive =
            after.starts_with(" (exclusive)") || before.ends_with("less than ") || before.ends_with("< ");
        // "8,192" is one number, and "1,8192" and "1-8192" are ranges.
        let digits = if is_grouped { token.replace(',', "") } else { token.replace(',', "-") };
        let numbers: Result<Vec<u64>, _> = digits.splitn(2, '-').map(str::parse).collect();
        numbers.unwrap_or_default().into_iter().map(move |number| (number, is_exclusive))
    })
}

/// Yields each maximal run of characters that satisfy `is_member`, with the text before and after it.
fn split_tokens(text: &str, is_member: fn(char) -> bool) -> impl Iterator<Item = (&str, &str, &str)> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let start = end + text[end..].find(is_member)?;
        end = text[start..].find(|letter| !is_member(letter)).map_or(text.len(), |length| start + length);
        Some((&text[..start], &text[start..end], &text[end..]))
    })
}
