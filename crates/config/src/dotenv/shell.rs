//! A value with a shell's quoting, in which only `${…}` is expanded.

use super::{is_line_end, skip_blanks};

pub(crate) enum Segment {
    Literal(String),
    /// The text between `${` and `}`.
    Reference(String),
}

/// No message quotes the line, which may contain a secret.
#[derive(Debug, thiserror::Error)]
pub(crate) enum SyntaxError {
    #[error("expected NAME=value")]
    NotAnAssignment,
    #[error("the value has an unclosed quote")]
    UnclosedQuote,
    #[error("the value has a `${{` without its `}}`")]
    UnclosedReference,
    #[error("the value has an unquoted space")]
    UnquotedSpace,
    #[error("the value has an unknown backslash escape")]
    UnknownEscape,
}

/// Advances `input` to the value's last line, except after an unclosed quote.
pub(super) fn take_value(input: &mut &str, is_multiline: bool) -> Result<Vec<Segment>, SyntaxError> {
    if is_line_end(input) {
        return Ok(Vec::new());
    }
    let text = if is_multiline { *input } else { super::get_first_line(input) };
    let mut scanner = Scanner { rest: text, segments: Vec::new(), buffer: String::new(), is_in_reference: false };
    let result = scanner.scan_value();
    if !matches!(result, Err(SyntaxError::UnclosedQuote)) {
        *input = &input[text.len() - scanner.rest.len()..];
    }
    result.map(|()| scanner.segments)
}

struct Scanner<'a> {
    rest: &'a str,
    segments: Vec<Segment>,
    /// The text of the current segment.
    buffer: String,
    is_in_reference: bool,
}

impl Scanner<'_> {
    fn scan_value(&mut self) -> Result<(), SyntaxError> {
        let mut quote = None;
        while quote.is_some() || !self.is_at_value_end() {
            match (quote, self.take_char().ok_or(SyntaxError::UnclosedQuote)?) {
                (Some(open), c) if c == open => quote = None,
                (Some('\''), c) => self.buffer.push(c),
                (None, c @ ('"' | '\'')) => quote = Some(c),
                (None, ' ' | '\t') => return Err(SyntaxError::UnquotedSpace),
                (_, '\\') => self.scan_escape(quote.is_some())?,
                (_, '$') if self.rest.starts_with('{') => {
                    if self.is_in_reference {
                        return Err(SyntaxError::UnclosedReference);
                    }
                    self.take_char();
                    self.end_segment();
                    self.is_in_reference = true;
                }
                (_, '}') if self.is_in_reference => self.end_segment(),
                (_, c) => self.buffer.push(c),
            }
        }
        if self.is_in_reference {
            return Err(SyntaxError::UnclosedReference);
        }
        self.end_segment();
        Ok(())
    }

    /// A `;` ends the value only if it is the last on its line, and `#` starts a comment only after a blank.
    fn is_at_value_end(&self) -> bool {
        let is_final_semicolon = |text: &str| text.strip_prefix(';').is_some_and(is_line_end);
        match self.rest.chars().next() {
            None | Some('\n') => true,
            Some(' ' | '\t') => is_line_end(self.rest) || is_final_semicolon(skip_blanks(self.rest)),
            Some(_) => is_final_semicolon(self.rest) && !self.rest.starts_with(";#"),
        }
    }

    fn scan_escape(&mut self, is_quoted: bool) -> Result<(), SyntaxError> {
        match self.take_char() {
            Some(c @ ('\\' | '\'' | '"' | '$' | ' ' | '`')) => self.buffer.push(c),
            Some('n') => self.buffer.push('\n'),
            // A line continuation.
            Some('\n') => {}
            Some(c) if is_quoted => self.buffer.extend(['\\', c]),
            Some(c) if c.is_ascii_punctuation() => self.buffer.push(c),
            // A shell would drop the backslash, and so corrupt a Windows path.
            _ => return Err(SyntaxError::UnknownEscape),
        }
        Ok(())
    }

    fn take_char(&mut self) -> Option<char> {
        let c = self.rest.chars().next()?;
        self.rest = &self.rest[c.len_utf8()..];
        Some(c)
    }

    fn end_segment(&mut self) {
        let (text, is_reference) = (std::mem::take(&mut self.buffer), std::mem::take(&mut self.is_in_reference));
        self.segments.push(if is_reference { Segment::Reference(text) } else { Segment::Literal(text) });
    }
}
