//! Finds where a string ends. Nearly every byte of a prompt passes through here.

use fearless_simd::{Level, dispatch, prelude::*, u8x64};

const BLOCK: usize = 64;

pub(super) struct StringEnd {
    /// The position of the closing quote.
    pub quote: usize,
    pub has_escapes: bool,
    pub unicode_escapes: u32,
    /// False only if it has no `\ud…`.
    pub may_have_surrogates: bool,
}

/// Where the string that opens just before `from` closes, if it is well formed. UTF-8 is not checked.
#[inline]
pub fn closing_quote(text: &[u8], from: usize) -> Option<usize> {
    text.get(from)?;
    string_end(text, from).ok().map(|end| end.quote)
}

/// `from` is just past the opening quote. An error is the position of the first byte that may not stand there.
#[inline(always)]
pub(super) fn string_end(text: &[u8], from: usize) -> Result<StringEnd, usize> {
    // Keys and most values are short and plain, and end before vectors would pay.
    let mut at = from;
    for _ in 0..3 {
        let Some(word) = text[at..].first_chunk() else { break };
        let stops = stops_in(u64::from_le_bytes(*word));
        if stops != 0 {
            at += stops.trailing_zeros() as usize / 8;
            break;
        }
        at += 8;
    }
    if text.get(at) == Some(&b'"') {
        return Ok(StringEnd { quote: at, has_escapes: false, unicode_escapes: 0, may_have_surrogates: false });
    }
    long_string_end(text, at)
}

/// The lowest set bit lies in the first quote, backslash or control byte of the word.
#[inline(always)]
fn stops_in(word: u64) -> u64 {
    const ONES: u64 = u64::MAX / 255;
    let below = |word: u64, limit: u64| word.wrapping_sub(ONES * limit) & !word;
    (below(word, 0x20) | below(word ^ (ONES * 0x22), 1) | below(word ^ (ONES * 0x5c), 1)) & (ONES * 0x80)
}

#[inline(never)]
fn long_string_end(text: &[u8], from: usize) -> Result<StringEnd, usize> {
    dispatch!(Level::new(), simd => by_blocks(simd, text, from))
}

#[inline(always)]
fn by_blocks<S: Simd>(simd: S, text: &[u8], from: usize) -> Result<StringEnd, usize> {
    let mut carry = Carry::default();
    let mut at = from;
    while let Some(block) = text[at..].first_chunk() {
        if let Some(end) = carry.read(simd, block, at) {
            return end;
        }
        at += BLOCK;
    }
    // The padding is made of control bytes, so an unclosed string fails where the text ends.
    let mut last = [0; BLOCK];
    last[..text.len() - at].copy_from_slice(&text[at..]);
    carry.read(simd, &last, at).unwrap_or(Err(text.len()))
}

/// What one block leaves for the next. In every mask, bit `n` stands for the block's byte `n`.
#[derive(Default)]
struct Carry {
    /// 1 if the first byte follows a backslash that escapes it.
    escaped: u64,
    /// The hex digits that a `\u` still needs.
    digits: u64,
    has_escapes: bool,
    unicode_escapes: u32,
    may_have_surrogates: bool,
}

impl Carry {
    #[inline(always)]
    fn read<S: Simd>(&mut self, simd: S, block: &[u8; BLOCK], at: usize) -> Option<Result<StringEnd, usize>> {
        let bytes = u8x64::from_slice(simd, block);
        let mut quotes = bytes.simd_eq(b'"').to_bitmask();
        let backslashes = bytes.simd_eq(b'\\').to_bitmask();
        let mut faults = bytes.simd_lt(0x20).to_bitmask();
        if backslashes | self.escaped | self.digits != 0 {
            let escaped = escaped_by(backslashes, &mut self.escaped);
            let usual_letters = bytes.simd_eq(b'n') | bytes.simd_eq(b't') | bytes.simd_eq(b'r');
            let rare = escaped & !(quotes | backslashes | usual_letters.to_bitmask());
            quotes &= !escaped;
            if rare | self.digits != 0 {
                let letters = bytes.simd_eq(b'/') | bytes.simd_eq(b'b') | bytes.simd_eq(b'f');
                let unicode = rare & !letters.to_bitmask();
                let before_the_end = quotes.wrapping_sub(1) & !quotes;
                self.unicode_escapes += (unicode & before_the_end).count_ones();
                let hex = (bytes - b'0').simd_lt(10) | ((bytes | 0x20) - b'a').simd_lt(6);
                let digits = self.digits | unicode << 1 | unicode << 2 | unicode << 3 | unicode << 4;
                self.may_have_surrogates |=
                    (unicode << 1 | self.digits) & (bytes | 0x20).simd_eq(b'd').to_bitmask() != 0;
                self.digits = unicode >> 63 | unicode >> 62 | unicode >> 61 | unicode >> 60;
                faults |= unicode & !bytes.simd_eq(b'u').to_bitmask() | digits & !hex.to_bitmask();
            }
        }
        let stops = quotes | faults;
        if stops == 0 {
            self.has_escapes |= backslashes != 0;
            return None;
        }
        let first = stops.trailing_zeros();
        let position = at + first as usize;
        Some(if faults.trailing_zeros() == first {
            Err(position)
        } else {
            let has_escapes = self.has_escapes || backslashes.trailing_zeros() < first;
            let Self { unicode_escapes, may_have_surrogates, .. } = *self;
            Ok(StringEnd { quote: position, has_escapes, unicode_escapes, may_have_surrogates })
        })
    }
}

/// The bytes of a block that follow an odd run of backslashes. `carry` is 1 if its first byte does, and is set for the
/// next block. The subtraction borrows along each run, which tells runs that start on odd bits from those that start
/// on even ones (Langdale and Lemire's method).
#[inline(always)]
pub(super) fn escaped_by(backslashes: u64, carry: &mut u64) -> u64 {
    const ODD_BITS: u64 = 0xaaaa_aaaa_aaaa_aaaa;
    let unescaped = backslashes & !*carry;
    let escapes_and_ends = (unescaped << 1 | ODD_BITS).wrapping_sub(unescaped) ^ ODD_BITS;
    let escaped = escapes_and_ends ^ (backslashes | *carry);
    *carry = (escapes_and_ends & backslashes) >> 63;
    escaped
}
