//! JSON inside a JSON string, as OpenAI's APIs carry a tool's arguments.
//!
//! A call that writes a file has an escape every few bytes, but nearly all are `\\` and `\"`. Adding or removing their
//! backslashes is one shuffle for eight bytes, however many there are.

use fearless_simd::{Level, dispatch, prelude::*, u8x16, u8x64};

use super::string_end::escaped_by;

const BLOCK: usize = 64;
/// The most that a store may pass the end of what a block gives.
const SLACK: usize = 16;

/// For each set of marked bytes among eight, where the bytes of the result come from. Index 8 is a backslash.
const fn shuffles(adds_backslashes: bool) -> [[u8; 16]; 256] {
    let (mut table, mut marks) = ([[0; 16]; 256], 0);
    while marks < 256 {
        let (mut from, mut to) = (0, 0);
        while from < 8 {
            let is_marked = marks >> from & 1 == 1;
            if is_marked && adds_backslashes {
                table[marks][to] = 8;
                to += 1;
            }
            if !is_marked || adds_backslashes {
                table[marks][to] = from;
                to += 1;
            }
            from += 1;
        }
        marks += 1;
    }
    table
}

/// Appends the block with a backslash before each marked byte, or without the marked bytes.
#[inline(always)]
pub(super) fn push_block<S: Simd, const ADDS_BACKSLASHES: bool>(
    simd: S,
    block: &[u8; BLOCK],
    marked: u64,
    out: &mut Vec<u8>,
) {
    static ADDING: [[u8; 16]; 256] = shuffles(true);
    static REMOVING: [[u8; 16]; 256] = shuffles(false);
    let table = if ADDS_BACKSLASHES { &ADDING } else { &REMOVING };
    let start = out.len();
    out.extend_from_slice(&[0; 2 * BLOCK + SLACK]);
    let (room, mut length) = (&mut out[start..], 0);
    for (eight, marks) in block.as_chunks::<8>().0.iter().zip(marked.to_le_bytes()) {
        let mut source = [b'\\'; 16];
        source[..8].copy_from_slice(eight);
        let shuffled =
            u8x16::from_slice(simd, &source).swizzle_dyn(u8x16::from_slice(simd, &table[usize::from(marks)]));
        shuffled.store_slice(&mut room[length..length + 16]);
        let count = marks.count_ones() as usize;
        length += if ADDS_BACKSLASHES { 8 + count } else { 8 - count };
    }
    out.truncate(start + length);
}

/// Takes one level of escapes off. A `\u` escape of a letter beyond ASCII stays: it can only stand in an inner string,
/// where it means the same. `None` if there is any other escape but `\\` and `\"`.
pub(super) fn peel(text: &[u8]) -> Option<Vec<u8>> {
    dispatch!(Level::new(), simd => peel_blocks(simd, text))
}

#[inline(always)]
fn peel_blocks<S: Simd>(simd: S, text: &[u8]) -> Option<Vec<u8>> {
    let mut out = Vec::with_capacity(text.len() + 2 * BLOCK + SLACK);
    let (blocks, rest) = text.as_chunks::<BLOCK>();
    let mut last = [b' '; BLOCK];
    last[..rest.len()].copy_from_slice(rest);
    let mut carry = 0;
    for (number, block) in blocks.iter().chain([&last]).enumerate() {
        let (start, bytes) = (number * BLOCK, u8x64::from_slice(simd, block));
        let backslashes = bytes.simd_eq(b'\\').to_bitmask();
        let openers = backslashes & !escaped_by(backslashes, &mut carry);
        let next_is_plain = matches!(text.get(start + BLOCK), Some(b'\\' | b'"'));
        let before_plain = (backslashes | bytes.simd_eq(b'"').to_bitmask()) >> 1 | u64::from(next_is_plain) << 63;
        let mut others = openers & !before_plain;
        while others != 0 {
            match text.get(start + others.trailing_zeros() as usize + 1..)? {
                [b'u', b'0', b'0', ..=b'7', ..] | [b'u', b'd' | b'D', ..] => return None,
                [b'u', ..] => others &= others - 1,
                _ => return None,
            }
        }
        push_block::<S, false>(simd, block, openers & before_plain, &mut out);
    }
    out.truncate(out.len() - (BLOCK - rest.len()));
    Some(out)
}
