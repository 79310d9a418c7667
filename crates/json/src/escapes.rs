//! Escaping and unescaping. A tool call that writes a file has an escape every few bytes, so both go by blocks.

use std::borrow::Cow;

use fearless_simd::{Level, dispatch, prelude::*, u8x64};

use super::nested::push_block;

const BLOCK: usize = 64;
/// A copy of this fixed size is one instruction, where one of the right size is a call.
const SHORT_RUN: usize = 32;
/// Up to this many escapes in a block are cheaper one by one.
const FEW: u32 = 2;

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Escape,
    Unescape,
}

/// Appends UTF-8 `text` as the inside of a JSON string.
#[inline]
pub fn escape_into(out: &mut Vec<u8>, text: &[u8]) {
    if text.len() <= SHORT_RUN && !text.iter().any(|byte| matches!(byte, ..0x20 | b'"' | b'\\')) {
        out.extend_from_slice(text);
    } else {
        escape_by_blocks(out, text);
    }
}

fn escape_by_blocks(out: &mut Vec<u8>, text: &[u8]) {
    *out = dispatch!(Level::new(), simd => convert(simd, Direction::Escape, text, std::mem::take(out)));
}

pub(super) fn unescape(text: &[u8]) -> Cow<'_, [u8]> {
    if !text.contains(&b'\\') {
        return Cow::Borrowed(text);
    }
    Cow::Owned(dispatch!(Level::new(), simd => convert(simd, Direction::Unescape, text, Vec::new())))
}

#[inline(always)]
fn convert<S: Simd>(simd: S, direction: Direction, text: &[u8], mut out: Vec<u8>) -> Vec<u8> {
    out.reserve(text.len() + SHORT_RUN);
    let mut done = 0;
    for (number, chunk) in text.chunks(BLOCK).enumerate() {
        let bytes = if chunk.len() == BLOCK {
            u8x64::from_slice(simd, chunk)
        } else {
            let mut padded = [b' '; BLOCK];
            padded[..chunk.len()].copy_from_slice(chunk);
            u8x64::from_slice(simd, &padded)
        };
        let mut marked = match direction {
            Direction::Escape => (bytes.simd_eq(b'\\') | bytes.simd_eq(b'"') | bytes.simd_lt(0x20)).to_bitmask(),
            Direction::Unescape => bytes.simd_eq(b'\\').to_bitmask(),
        };
        if direction == Direction::Escape
            && marked.count_ones() > FEW
            && let Some(block) = chunk.first_chunk()
            && bytes.simd_lt(0x20).to_bitmask() == 0
        {
            out.extend_from_slice(&text[done..number * BLOCK]);
            push_block::<S, true>(simd, block, marked, &mut out);
            done = (number + 1) * BLOCK;
            continue;
        }
        while marked != 0 {
            let at = number * BLOCK + marked.trailing_zeros() as usize;
            marked &= marked - 1;
            // A backslash that belongs to the previous escape.
            let Some(run) = at.checked_sub(done) else { continue };
            match text[done..].first_chunk::<SHORT_RUN>() {
                Some(enough) if run <= SHORT_RUN => {
                    let length = out.len() + run;
                    out.extend_from_slice(enough);
                    out.truncate(length);
                }
                _ => out.extend_from_slice(&text[done..at]),
            }
            done = at
                + match direction {
                    Direction::Escape => push_escaped(&mut out, text[at]),
                    Direction::Unescape => push_unescaped(&mut out, &text[at..]),
                };
        }
    }
    out.extend_from_slice(text.get(done..).unwrap_or_default());
    out
}

/// Each letter that may follow a backslash, and the byte that the two stand for.
const SHORT_ESCAPES: [(u8, u8); 8] =
    [(b'"', b'"'), (b'\\', b'\\'), (b'/', b'/'), (b'n', b'\n'), (b't', b'\t'), (b'r', b'\r'), (b'b', 8), (b'f', 12)];

/// [`SHORT_ESCAPES`] for look-up, with 0 for every other byte.
const fn table(direction: Direction) -> [u8; 256] {
    let (mut table, mut row) = ([0; 256], 0);
    while row < SHORT_ESCAPES.len() {
        let (letter, byte) = SHORT_ESCAPES[row];
        match direction {
            Direction::Escape => table[byte as usize] = letter,
            Direction::Unescape => table[letter as usize] = byte,
        }
        row += 1;
    }
    table
}

/// Gives the number of bytes used up.
#[inline(always)]
fn push_escaped(out: &mut Vec<u8>, byte: u8) -> usize {
    static LETTERS: [u8; 256] = table(Direction::Escape);
    let hex = |digit: u8| b"0123456789abcdef"[usize::from(digit)];
    match LETTERS[usize::from(byte)] {
        0 => out.extend_from_slice(&[b'\\', b'u', b'0', b'0', hex(byte >> 4), hex(byte & 15)]),
        letter => out.extend_from_slice(&[b'\\', letter]),
    }
    1
}

/// Gives the length of the escape at the start of `text`.
#[inline(always)]
fn push_unescaped(out: &mut Vec<u8>, text: &[u8]) -> usize {
    static BYTES: [u8; 256] = table(Direction::Unescape);
    if let Some(byte @ 1..) = text.get(1).map(|&letter| BYTES[usize::from(letter)]) {
        out.push(byte);
        return 2;
    }
    let code_unit = |at: usize| {
        let digits = text.get(at..at + 6)?.strip_prefix(b"\\u")?;
        digits.iter().try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)? as u16))
    };
    let character = char::decode_utf16([0, 6].into_iter().map_while(code_unit)).next().and_then(Result::ok);
    let character = character.unwrap_or(char::REPLACEMENT_CHARACTER);
    let (mut encoded, length) = ([0; 4], out.len() + character.len_utf8());
    character.encode_utf8(&mut encoded);
    out.extend_from_slice(&encoded);
    out.truncate(length);
    6 * character.len_utf16()
}
