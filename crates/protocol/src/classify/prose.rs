//! Tells a provider's own words from what it only quotes: the user's prompt, a tool's name, a model's id, a link.

/// Stands for anything that was set aside.
const BLANK: &str = " x ";
/// A quotation after one of these is an upstream's error that a proxy passes on.
const ERROR_LABELS: &str =
    "message msg error errors detail details code type status reason body response exception raw";
/// Quoted request fields that rules speak of.
const FIELDS: &str = "signature thinking redacted_thinking reasoning encrypted_content thought_signature max_tokens \
    max_new_tokens max_completion_tokens max_output_tokens inputs";
/// These are followed by a name that the caller chose.
const NAMED_THINGS: &str = "tool function property parameter argument";
/// What follows one of these is the caller's input, even without quotation marks.
const ECHO_MARKS: [&str; 7] = ["got:", "Got:", "eceived:", " was:", ". Input:", ". Prompt:", ". Content:"];
const DEEPEST_QUOTATION: u8 = 3;

pub fn own_words(text: &str) -> String {
    let mut own = String::with_capacity(text.len());
    copy_own_words(text, DEEPEST_QUOTATION, &mut own);
    let echo = ECHO_MARKS.iter().filter_map(|mark| own.find(mark)).min();
    own.truncate(echo.unwrap_or(own.len()));
    own
}

fn copy_own_words(mut text: &str, depth: u8, own: &mut String) {
    // The start of a message counts as a label, so that a message which is one long quotation is still read.
    let mut previous = "message";
    while let Some(first) = text.chars().next() {
        let length = if let Some((inner, length)) = quotation(text, own) {
            if depth > 0 && (is_listed(inner, FIELDS) || is_listed(previous, ERROR_LABELS) && follows_label(own)) {
                copy_own_words(&inner.replace("\\\"", "\"").replace("\\n", " "), depth - 1, own);
                own.push(' ');
            } else {
                own.push_str(BLANK);
            }
            previous = inner;
            length
        } else if text.starts_with("http://") || text.starts_with("https://") {
            own.push_str(BLANK);
            let end = text.find(|next: char| !next.is_ascii_graphic() || "\"'".contains(next));
            text[..end.unwrap_or(text.len())].trim_end_matches('.').len()
        } else if first.is_ascii_alphanumeric() {
            let end = text.find(|next: char| !next.is_ascii_alphanumeric() && !"-_./@[]".contains(next));
            let word = text[..end.unwrap_or(text.len())].trim_end_matches('.');
            if is_identifier(word) || is_listed(previous, NAMED_THINGS) && word.contains('_') {
                own.push_str(BLANK);
                own.extend(word.rsplit('.').next().filter(|field| is_listed(field, FIELDS)));
            } else {
                own.push_str(word);
            }
            previous = word;
            previous.len()
        } else {
            own.push(first);
            first.len_utf8()
        };
        text = &text[length..];
    }
}

/// The inside and the whole length of a quotation at the start of `text`. One that never closes runs to the end.
fn quotation<'a>(text: &'a str, before: &str) -> Option<(&'a str, usize)> {
    let pairs = [("\\\"", "\\\""), ("\"", "\""), ("'", "'"), ("`", "`"), ("“", "”"), ("‘", "’"), ("「", "」")];
    let (open, close) = pairs.into_iter().find(|(open, _)| text.starts_with(open))?;
    let is_letter = |next: char| next.is_ascii_alphanumeric();
    if open == "'" && before.ends_with(is_letter) {
        return None;
    }
    let rest = &text[open.len()..];
    let is_apostrophe = |at: usize| ["'", "’"].contains(&close) && rest[at + close.len()..].starts_with(is_letter);
    let end = rest.match_indices(close).map(|(at, _)| at).find(|&at| !rest[..at].ends_with('\\') && !is_apostrophe(at));
    Some(end.map_or((rest, text.len()), |end| (&rest[..end], open.len() + end + close.len())))
}

fn follows_label(before: &str) -> bool {
    let before = before.trim_end();
    before.is_empty() || before.ends_with([':', '='])
}

fn is_listed(word: &str, list: &str) -> bool {
    list.split(' ').any(|listed| listed.eq_ignore_ascii_case(word))
}

/// Model ids, request ids and paths into the request mix letters with digits or slashes.
fn is_identifier(word: &str) -> bool {
    word.contains(|letter: char| letter.is_ascii_alphabetic())
        && word.contains(|mark: char| mark.is_ascii_digit() || mark == '/')
}

/// Whether the text says "Limit 6000, Requested 9000" of tokens: then no wait will make the request fit.
pub fn asks_for_more_than_the_limit(text: &str) -> bool {
    let number_after = |label: &str| {
        let (_, rest) = text.split_once(label)?;
        let digits = rest.trim_start_matches([' ', ':', '~']).split(|next: char| !next.is_ascii_digit()).next()?;
        digits.parse::<u64>().ok()
    };
    let too_many = number_after(": Limit")
        .zip(number_after(", Requested"))
        .is_some_and(|(limit, asked)| (1..asked).contains(&limit));
    too_many && text.contains("tokens per")
}
