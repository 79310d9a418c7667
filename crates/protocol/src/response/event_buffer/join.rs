//! Joins a continuation to the interrupted text: finds the overlap that verifies it, and trims that overlap.

use crate::overlap::select_overlap;

#[derive(Debug, PartialEq)]
pub(super) enum JoinResult {
    /// The new text may still be inside the overlap.
    Undecided,
    /// The new text without the overlap.
    Verified(String),
    Unverified,
}

/// An incremental Knuth-Morris-Pratt search for `new` in `old`, which pauses when it needs more of `new`. The match
/// length at the end of `old` is the longest overlap. It must include the requested overlap, which is unique in
/// `old`, so no other alignment exists.
#[derive(Debug)]
pub(super) struct OverlapMatcher {
    old: String,
    /// Without leading whitespace, which models often emit.
    new: String,
    /// `None` if no overlap is unambiguous.
    requested_length: Option<usize>,
    /// For each prefix of `new`, the length of its longest proper prefix that is also its suffix.
    borders: Vec<u32>,
    searched: usize,
    matched: usize,
}

impl OverlapMatcher {
    pub(super) fn new(old: &str) -> Self {
        let old = old.trim_start().to_owned();
        let requested_length = select_overlap(&old).map(str::len);
        Self { old, new: String::new(), requested_length, borders: Vec::new(), searched: 0, matched: 0 }
    }

    pub(super) fn old(&self) -> &str {
        &self.old
    }

    pub(super) fn push(&mut self, text: &str) -> JoinResult {
        self.new.push_str(if self.new.is_empty() { text.trim_start() } else { text });
        self.search(true)
    }

    /// Returns the final result at the end of the text.
    pub(super) fn finish(&mut self) -> JoinResult {
        self.search(false)
    }

    fn search(&mut self, more_may_come: bool) -> JoinResult {
        self.extend_borders();
        let (old, new) = (self.old.as_bytes(), self.new.as_bytes());
        while let Some(byte) = old.get(self.searched) {
            match new.get(self.matched) {
                None if more_may_come => return JoinResult::Undecided,
                Some(expected) if expected == byte => {
                    (self.searched, self.matched) = (self.searched + 1, self.matched + 1)
                }
                _ if self.matched == 0 => self.searched += 1,
                _ => self.matched = self.borders[self.matched - 1] as usize,
            }
        }
        if self.requested_length.is_some_and(|length| self.matched >= length) {
            JoinResult::Verified(self.new[self.matched..].to_owned())
        } else {
            JoinResult::Unverified
        }
    }

    fn extend_borders(&mut self) {
        let new = self.new.as_bytes();
        for at in self.borders.len()..new.len().min(self.old.len()) {
            let mut border = self.borders.last().map_or(0, |border| *border as usize);
            while border > 0 && new[border] != new[at] {
                border = self.borders[border - 1] as usize;
            }
            self.borders.push((border + usize::from(at > 0 && new[border] == new[at])) as u32);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Feeds `new` in pieces of `size` characters, and returns what would be added to `old`.
    fn joined(old: &str, new: &str, size: usize) -> Option<String> {
        let mut join = OverlapMatcher::new(old);
        let characters: Vec<char> = new.chars().collect();
        let mut pieces = characters.chunks(size).map(String::from_iter);
        let decided = pieces.by_ref().map(|piece| join.push(&piece)).find(|joint| *joint != JoinResult::Undecided);
        match decided.unwrap_or_else(|| join.finish()) {
            JoinResult::Verified(rest) => Some(rest + &pieces.collect::<String>()),
            _ => None,
        }
    }

    #[test]
    fn only_an_overlap_that_includes_the_requested_one_is_trimmed() {
        let old = "The night train leaves Zürich at ni";
        let cases = [
            (old, "train leaves Zürich at nine.", Some("ne.")),
            (old, "\n\nThe night train leaves Zürich at nine.", Some("ne.")),
            (old, "leaves Zürich at nine.", None),
            (old, "ne.", None),
            (old, "Fly to Trieste.", None),
            (old, "train leaves", None),
            (old, "", None),
            (old, "train leaves Zürich at ni", Some("")),
            ("Hi", "Hi there", Some(" there")),
        ];
        for (old, new, expected) in cases {
            for size in [1, 3, 100] {
                assert_eq!(joined(old, new, size).as_deref(), expected, "{old:?} + {new:?}");
            }
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(16), ..ProptestConfig::default() })]

        /// The model repeats the requested overlap, or `extra_count` characters more.
        #[test]
        fn a_cut_in_repetitive_text_loses_and_repeats_nothing(
            text in "x(    \\[0, 0, 0\\],\n|é|aaaaaaaaaaaa|\n|grid = |[a-z]{3} ){2,40}",
            cut in any::<prop::sample::Index>(),
            extra_count in 0..60_usize,
            size in 1..9_usize,
        ) {
            let old = &text[..text.ceil_char_boundary(1 + cut.index(text.len()))];
            let Some(overlap) = select_overlap(old) else {
                prop_assert_eq!(joined(old, &text, size), None);
                return Ok(());
            };
            for extra_count in [0, extra_count] {
                let start = text.floor_char_boundary((old.len() - overlap.len()).saturating_sub(extra_count));
                let rest = joined(old, &text[start..], size);
                prop_assert_eq!(rest.as_deref(), Some(&text[old.len()..]));
            }
        }
    }
}
