//! Colour, and keeping other people's text from driving the terminal.

use std::fmt::{self, Write};

use anstyle::{AnsiColor, Style};
use protocol::is_unprintable;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Strong,
    Faint,
    Good,
    Warning,
    Bad,
    /// Something to type or open.
    Command,
}

impl Tone {
    const ALL: [Self; 7] =
        [Self::Plain, Self::Strong, Self::Faint, Self::Good, Self::Warning, Self::Bad, Self::Command];

    /// For `say!` and `note!` only.
    pub fn paint(self, text: impl fmt::Display) -> String {
        format!("{}{text}{}", self.mark(), Self::Plain.mark())
    }

    /// A tone travels as a Unicode noncharacter and becomes an escape sequence last, so that every escape
    /// character in a line can be disarmed without asking where it came from.
    fn mark(self) -> char {
        ['\u{fdd0}', '\u{fdd1}', '\u{fdd2}', '\u{fdd3}', '\u{fdd4}', '\u{fdd5}', '\u{fdd6}'][self as usize]
    }

    pub(super) fn of_mark(character: char) -> Option<Self> {
        Self::ALL.get((character as usize).checked_sub(Self::Plain.mark() as usize)?).copied()
    }

    fn style(self) -> Style {
        match self {
            Self::Plain => Style::new(),
            Self::Strong => Style::new().bold(),
            Self::Faint => Style::new().dimmed(),
            Self::Good => AnsiColor::Green.on_default(),
            Self::Warning => AnsiColor::Yellow.on_default(),
            Self::Bad => AnsiColor::Red.on_default(),
            Self::Command => AnsiColor::Cyan.on_default(),
        }
    }
}

/// Turns tones into escape sequences, and anything else that a terminal would obey into a visible mark.
pub(super) fn render(mut text: &str) -> String {
    let mut rendered = String::with_capacity(text.len());
    loop {
        let (plain, rest) = text.split_at(text.bytes().take_while(|byte| matches!(byte, b' '..=b'~')).count());
        rendered += plain;
        let Some(character) = rest.chars().next() else { return rendered };
        text = &rest[character.len_utf8()..];
        match (character, Tone::of_mark(character)) {
            (_, Some(Tone::Plain)) => rendered += &anstyle::Reset.to_string(),
            (_, Some(tone)) => rendered += &tone.style().to_string(),
            ('\n' | '\t', _) => rendered.push(character),
            ('\r', _) => {}
            _ if is_unprintable(character) => rendered.push(char::REPLACEMENT_CHARACTER),
            _ => rendered.push(character),
        }
    }
}

/// The text on a single line, with runs of white space closed up and no control characters.
pub fn one_line(text: &str) -> String {
    protocol::single_line(
        &text.replace(|character| is_unprintable(character) && !character.is_whitespace(), "\u{fffd}"),
    )
    .collect()
}

/// [`one_line`], cut to `limit` characters.
pub fn shorten(text: &str, limit: usize) -> String {
    let line = one_line(text);
    if line.chars().count() <= limit {
        return line;
    }
    line.chars().take(limit.saturating_sub(1)).chain(['…']).collect()
}

/// serde_json leaves DEL, the C1 controls and the overrides as they are. They can stand only inside strings.
pub(super) fn escape_in_json(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for character in json.chars() {
        if character != '\n' && is_unprintable(character) {
            let _ = write!(escaped, "\\u{:04x}", u32::from(character));
        } else {
            escaped.push(character);
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOSTILE: &str = "a\x1b]0;title\x07b\u{9b}2J\u{202e}c\x7f\r\nd";

    #[test]
    fn only_our_own_escapes_survive() {
        assert_eq!(render(&Tone::Bad.paint(HOSTILE)), "\x1b[31ma�]0;title�b�2J�c�\nd\x1b[0m");
    }

    #[test]
    fn one_line_is_one_line() {
        assert_eq!(one_line(HOSTILE), "a�]0;title�b�2J�c� d");
        assert_eq!(shorten("één twee\ndrie", 9), "één twee…");
        assert_eq!(shorten("één twee", 8), "één twee");
    }

    #[test]
    fn json_keeps_its_meaning_and_loses_its_controls() {
        let json = escape_in_json(&serde_json::to_string(HOSTILE).unwrap());
        assert!(!json.contains(is_unprintable), "{json:?}");
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), HOSTILE);
    }
}
