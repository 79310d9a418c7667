//! Selects the suffix of an interrupted text that a continuation must repeat.

/// A shorter overlap could be a coincidence.
const MIN_CHARACTERS: usize = 24;
/// A longer overlap is requested only if every shorter one is ambiguous.
const PREFERRED_MAX_CHARACTERS: usize = 40;
const MAX_CHARACTERS: usize = 160;
/// The length of the overlap's prefix that must be unique in the text.
const ANCHOR_CHARACTERS: usize = 16;

/// Returns a suffix of `text` whose start occurs nowhere else in it, so that a continuation can be aligned in only one
/// way. `None` means that the end of `text` is too repetitive.
pub(crate) fn select_overlap(text: &str) -> Option<&str> {
    let text = text.trim_start();
    if text.chars().nth(MIN_CHARACTERS).is_none() {
        return Some(text);
    }
    let starts = text.char_indices().rev().zip(1..=MAX_CHARACTERS).skip(MIN_CHARACTERS - 1);
    let mut candidates: Vec<_> = starts
        .filter(|((_, first_character), _)| !first_character.is_whitespace())
        .map(|((start, _), length)| {
            let is_inside_word = text[..start].ends_with(|previous: char| !previous.is_whitespace());
            (length > PREFERRED_MAX_CHARACTERS, is_inside_word, length, start)
        })
        .collect();
    candidates.sort_unstable();
    candidates
        .into_iter()
        .map(|(.., start)| start)
        .find(|start| has_unique_anchor(text, *start))
        .map(|start| &text[start..])
}

fn has_unique_anchor(text: &str, start: usize) -> bool {
    let anchor: String = text[start..].chars().take(ANCHOR_CHARACTERS).collect();
    text.rfind(&anchor) == Some(start) && text.find(&anchor) == Some(start)
}
