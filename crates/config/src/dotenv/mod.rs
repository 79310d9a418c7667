//! The parser of `.env` files: pinchhit's own, and those of Node.js programs that it reads or edits.
//!
//! Input has `\n` line endings and no byte-order mark: see [`normalize_text`]. Time is linear in its length.

mod node;
mod shell;

use std::ops::Range;

pub(crate) use self::shell::{Segment, SyntaxError};

/// An assignment, or a line that is neither blank nor a comment.
pub struct Entry<'a, V> {
    /// Empty if the line is not an assignment.
    pub name: &'a str,
    pub value: V,
    /// The entry's lines, without the last line ending.
    pub span: Range<usize>,
    /// Counts from 1.
    pub line_number: usize,
}

pub fn normalize_text(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n")
}

/// The assignments as the `dotenv` package for Node.js reads them. It expands nothing and skips invalid lines.
pub fn parse_node_entries(text: &str) -> impl Iterator<Item = Entry<'_, String>> {
    parse_entries(text, |_, input| node::take_value(input)).filter(|entry| !entry.name.is_empty())
}

/// The entries of pinchhit's own `.env`. An invalid value is no error if its name cannot be a variable's, as in
/// `my.app-name=two words`: that line belongs to another program.
pub(crate) fn parse_shell_entries(text: &str) -> impl Iterator<Item = Entry<'_, Result<Vec<Segment>, SyntaxError>>> {
    let is_foreign = |name: &str| name.contains(['.', '-']);
    let mut has_unclosed_quote = false;
    let entries = parse_entries(text, move |name, input| {
        if name.is_empty() {
            return Err(SyntaxError::NotAnAssignment);
        }
        // After an unclosed quote each line is parsed alone, so that the end of the file is searched for only once.
        let is_multiline = !has_unclosed_quote && (!is_foreign(name) || input.starts_with(['"', '\'']));
        let value = shell::take_value(input, is_multiline);
        has_unclosed_quote |= is_multiline && matches!(value, Err(SyntaxError::UnclosedQuote));
        value
    });
    entries.filter(move |entry| entry.value.is_ok() || !is_foreign(entry.name))
}

/// `take_value` gets the name and the text after `=`, and advances that text to the entry's last line. For a line that is
/// not an assignment, both are empty.
fn parse_entries<'a, V>(
    text: &'a str,
    mut take_value: impl FnMut(&str, &mut &'a str) -> V,
) -> impl Iterator<Item = Entry<'a, V>> {
    let (mut start, mut next_line_number) = (0, 1);
    std::iter::from_fn(move || {
        loop {
            let mut input = skip_blanks(text.get(start..)?);
            let assignment = (!is_line_end(input)).then(|| match take_name(&mut input) {
                Some(name) => (name, take_value(name, &mut input)),
                None => ("", take_value("", &mut "")),
            });
            let span = start..text.len() - input.len() + get_first_line(input).len();
            let line_number = next_line_number;
            next_line_number += 1 + text[span.clone()].matches('\n').count();
            start = span.end + 1;
            if let Some((name, value)) = assignment {
                return Some(Entry { name, value, span, line_number });
            }
        }
    })
}

/// Takes `NAME=` or `export NAME=`, and the blanks around it.
fn take_name<'a>(input: &mut &'a str) -> Option<&'a str> {
    let (name, _) = get_first_line(input).split_once('=')?;
    let value = &input[name.len() + 1..];
    let name = name.trim_end();
    let name = name.strip_prefix("export").filter(|rest| rest.starts_with([' ', '\t'])).map_or(name, str::trim_start);
    if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c)) {
        return None;
    }
    *input = skip_blanks(value);
    Some(name)
}

fn skip_blanks(text: &str) -> &str {
    text.trim_start_matches(|c: char| c != '\n' && c.is_whitespace())
}

fn get_first_line(text: &str) -> &str {
    text.split_once('\n').map_or(text, |(line, _)| line)
}

/// Whether only blanks and a comment are left on the line.
fn is_line_end(text: &str) -> bool {
    matches!(skip_blanks(text).chars().next(), None | Some('\n' | '#'))
}
