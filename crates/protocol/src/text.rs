//! Outside text, made fit for a title, a message or a log.

/// Control characters, and the overrides that make text read in another order than it is stored.
pub fn is_unprintable(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The text's words, with one space for each run of white space and unprintable characters between them.
pub fn single_line(text: &str) -> impl Iterator<Item = char> {
    let words = text.split(|character: char| character.is_whitespace() || is_unprintable(character));
    words.filter(|word| !word.is_empty()).flat_map(|word| [' '].into_iter().chain(word.chars())).skip(1)
}

#[test]
fn a_single_line_cannot_turn_around_what_follows_it() {
    assert_eq!(single_line(" a\r\n\x1b b\u{202e}c é").collect::<String>(), "a b c é");
}
