//! Halves of surrogate pairs, which JSON's grammar allows and many parsers refuse.

use super::Pieces;

const ESCAPE: usize = br"\ud83d".len();

/// Makes each one U+FFFD, and says whether there was any. No piece ends within an escape.
pub fn replace_lone_surrogates(pieces: &mut Pieces) -> bool {
    let mut found_any = false;
    for piece in pieces {
        let positions = lone_surrogates(piece);
        if !positions.is_empty() {
            let mut mended = piece.to_vec();
            positions.into_iter().for_each(|at| mended[at..at + ESCAPE].copy_from_slice(br"\ufffd"));
            *piece = mended.into();
            found_any = true;
        }
    }
    found_any
}

fn lone_surrogates(text: &[u8]) -> Vec<usize> {
    let is_high = |at: usize| match text.get(at..at + ESCAPE)? {
        [b'\\', b'u', b'd' | b'D', digit, ..] if *digit >= b'8' => Some(digit.to_ascii_lowercase() < b'c'),
        _ => None,
    };
    let (mut positions, mut done) = (Vec::new(), 0);
    for at in memchr::memchr_iter(b'\\', text) {
        done = match is_high(at) {
            _ if at < done => continue,
            Some(true) if is_high(at + ESCAPE) == Some(false) => at + 2 * ESCAPE,
            Some(_) => {
                positions.push(at);
                at + ESCAPE
            }
            None => at + 2,
        };
    }
    positions
}
