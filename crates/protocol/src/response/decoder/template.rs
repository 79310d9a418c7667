//! The fast path. Nearly every event of a stream differs from the previous one only in its text. A fully parsed event
//! with one text delta becomes a template. An event with identical bytes around the placeholders, and valid JSON of the
//! same type in them, would decode identically, so it is not parsed.

use std::ops::Range;

use crate::ir::token_counts::{Counter, TokenCounts};
use crate::response::event_buffer::Placeholder;
use json::closing_quote;

#[derive(Debug, Default)]
pub(super) struct Template {
    frame: Vec<u8>,
    /// Sorted by offset in `frame`.
    placeholders: Vec<(Range<usize>, Placeholder)>,
}

impl Template {
    /// `placeholders` are relative to the JSON, which starts at `offset` in `frame`.
    pub fn set_frame(&mut self, frame: &[u8], offset: usize, placeholders: &[(Range<usize>, Placeholder)]) {
        self.frame.clear();
        self.frame.extend_from_slice(frame);
        self.placeholders.clear();
        self.placeholders.extend(
            placeholders.iter().map(|(span, placeholder)| (span.start + offset..span.end + offset, *placeholder)),
        );
        self.placeholders.sort_unstable_by_key(|(span, _)| span.start);
    }

    /// Returns the length of the leading frames of `input` that match, and appends their texts to `texts`. A frame does
    /// not match if an ignored string has at least `key_length` bytes, since it could contain a key.
    pub fn match_frames(
        &self,
        input: &[u8],
        key_length: usize,
        texts: &mut Vec<u8>,
        counts: &mut TokenCounts,
    ) -> usize {
        let (mut last, mut at) = (None, 0);
        while let Some((text, end)) = self.match_frame(input, at, key_length, |_, _| {}) {
            texts.extend_from_slice(text);
            (last, at) = (Some(at), end);
        }
        // Each count overwrites the previous one, so only the last frame's counts are parsed.
        if let Some(last) = last {
            self.match_frame(input, last, key_length, |counter, digits| counts.set(counter, parse_integer(digits)));
        }
        at
    }

    #[inline(always)]
    fn match_frame<'a>(
        &self,
        input: &'a [u8],
        mut at: usize,
        key_length: usize,
        mut on_count: impl FnMut(Counter, &[u8]),
    ) -> Option<(&'a [u8], usize)> {
        let (mut text, mut known) = (&[][..], 0);
        for (span, placeholder) in &self.placeholders {
            at = skip_literal(input, at, &self.frame[known..span.start])?;
            known = span.end;
            if let Placeholder::Count(counter) = placeholder {
                let digits = match_integer(&input[at..])?;
                on_count(*counter, digits);
                at += digits.len();
                continue;
            }
            let inside = &input[at..closing_quote(input, at)?];
            if !inside.is_ascii() && simdutf8::basic::from_utf8(inside).is_err() {
                return None;
            }
            if *placeholder == Placeholder::Text {
                text = inside;
            } else if inside.len() >= key_length {
                return None;
            }
            at += inside.len();
        }
        let end = skip_literal(input, at, &self.frame[known..])?;
        (!text.is_empty()).then_some((text, end))
    }
}

#[inline(always)]
fn skip_literal(input: &[u8], at: usize, literal: &[u8]) -> Option<usize> {
    input[at..].starts_with(literal).then_some(at + literal.len())
}

/// Matches a JSON integer of at most 18 digits, which cannot overflow.
#[inline(always)]
fn match_integer(input: &[u8]) -> Option<&[u8]> {
    let length = input.iter().take(18).take_while(|byte| byte.is_ascii_digit()).count();
    (length == 1 || length > 1 && input[0] != b'0').then_some(&input[..length])
}

fn parse_integer(digits: &[u8]) -> u64 {
    digits.iter().fold(0, |value, digit| value * 10 + u64::from(digit - b'0'))
}
