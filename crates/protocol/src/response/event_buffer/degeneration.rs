//! Detects degenerate output: a long periodic run, or a long run of whitespace.
//!
//! Text is only buffered until enough has arrived that a limit could be reached, so most deltas cost one copy.

use json::Str;
use memchr::memmem;

use crate::{Failure, Reason};

/// All three limits are in characters.
const PERIODIC_RUN_LIMIT: usize = 16_000;
const MAX_PERIOD: usize = 1_000;
const WHITESPACE_RUN_LIMIT: usize = 4_000;

/// Checks one text that arrives in fragments. Memory is bounded by the limits, plus the latest fragment.
#[derive(Clone, Debug, Default)]
pub struct DegenerationDetector {
    /// JSON-escaped fragments that have not been scanned.
    pending: Vec<u8>,
    /// The suffix of the scanned text that could still be the start of a periodic run.
    window: String,
    window_characters: usize,
    trailing_whitespace: usize,
}

impl DegenerationDetector {
    /// Appends the contents of a JSON string. Fails as soon as the text contains a degenerate run.
    #[inline]
    pub fn push_escaped(&mut self, escaped: &[u8]) -> Result<(), Failure> {
        self.pending.extend_from_slice(escaped);
        // A character takes at least one byte, so fewer bytes cannot reach a limit.
        if self.pending.len() < self.characters_until_limit() {
            return Ok(());
        }
        let mut pending = std::mem::take(&mut self.pending);
        self.scan_text(&Str::from_escaped(&pending).decode())?;
        pending.clear();
        pending.shrink_to(2 * WHITESPACE_RUN_LIMIT);
        self.pending = pending;
        Ok(())
    }

    /// Checks a complete, unescaped text.
    pub fn check_text(text: &[u8]) -> Result<(), Failure> {
        if text.len() < WHITESPACE_RUN_LIMIT {
            return Ok(());
        }
        Self::default().scan_text(&String::from_utf8_lossy(text))
    }

    fn characters_until_limit(&self) -> usize {
        (PERIODIC_RUN_LIMIT - self.window_characters).min(WHITESPACE_RUN_LIMIT - self.trailing_whitespace)
    }

    /// Scans in segments so short that a run can reach a limit only at the end of a segment.
    fn scan_text(&mut self, mut text: &str) -> Result<(), Failure> {
        while !text.is_empty() {
            let (segment, rest) = text.split_at(text.ceil_char_boundary(self.characters_until_limit()));
            text = rest;
            let content = segment.trim_end();
            let carried_whitespace = if content.is_empty() { self.trailing_whitespace } else { 0 };
            self.trailing_whitespace = carried_whitespace + segment[content.len()..].chars().count();
            if self.trailing_whitespace == WHITESPACE_RUN_LIMIT {
                return Err(build_failure(&format!("{WHITESPACE_RUN_LIMIT} consecutive whitespace characters")));
            }
            self.window.push_str(segment);
            self.window_characters += segment.chars().count();
            if self.window_characters == PERIODIC_RUN_LIMIT {
                let start = find_periodic_suffix(&self.window);
                if start == 0 {
                    return Err(build_failure(&format!(
                        "{PERIODIC_RUN_LIMIT} characters that repeat with a period of at most {MAX_PERIOD}"
                    )));
                }
                self.window.drain(..start);
                self.window_characters = self.window.chars().count();
            }
        }
        Ok(())
    }
}

/// Returns the offset of the longest suffix with a period of at most `MAX_PERIOD`, or of the last `2 * MAX_PERIOD`
/// characters if that is longer.
fn find_periodic_suffix(text: &str) -> usize {
    let step_back = |end: usize| text[..end].char_indices().nth_back(MAX_PERIOD - 1).map_or(0, |(offset, _)| offset);
    let needle_start = step_back(text.len());
    let search_start = step_back(needle_start);
    let bytes = text.as_bytes();
    // By the Fine-Wilf theorem, the nearest earlier occurrence of the needle gives such a suffix's smallest period.
    let Some(offset) = memmem::rfind(&bytes[search_start..bytes.len() - 1], &bytes[needle_start..]) else {
        return search_start;
    };
    let period = needle_start - search_start - offset;
    let last_mismatch = bytes.iter().zip(&bytes[period..]).rposition(|(earlier, later)| earlier != later);
    text.ceil_char_boundary(last_mismatch.map_or(0, |index| index + 1)).min(search_start)
}

#[cold]
fn build_failure(run: &str) -> Failure {
    Failure::new(Reason::BadResponse, format!("degenerate output: {run}"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    /// The naive oracle: the length of the shortest degenerate prefix of `text`.
    fn find_degenerate_prefix(text: &[char]) -> Option<usize> {
        let find_run = |start: usize, limit: usize, extends_run: &dyn Fn(usize) -> bool| {
            let mut run_length = start;
            (start..text.len()).find(|&index| {
                run_length = if extends_run(index) { run_length + 1 } else { start };
                run_length >= limit
            })
        };
        let periodic =
            (1..=1000).filter_map(|period| find_run(period, 16_000, &|index| text[index] == text[index - period]));
        periodic.chain(find_run(0, 4000, &|index| text[index].is_whitespace())).min().map(|index| index + 1)
    }

    /// A run whose period and length are often next to a limit.
    fn generate_run() -> impl Strategy<Value = Vec<char>> {
        let repeat = |(unit, length): (Vec<char>, usize)| unit.into_iter().cycle().take(length).collect::<Vec<_>>();
        let letter = || prop::sample::select(&['a', 'b', 'é', 'ũ', '語', '🥟', '"', '\n'][..]);
        let space = prop::sample::select(&[' ', '\n', '\t', '\u{3000}'][..]);
        let unit = prop_oneof![1..4_usize, 4..999_usize, 999..1003_usize]
            .prop_flat_map(move |period| prop::collection::vec(letter(), period));
        prop_oneof![
        4 => (unit, prop_oneof![1..16_000_usize, 15_997..16_002_usize]).prop_map(repeat),
        1 => (prop::collection::vec(space, 1..9), 3997..4002_usize).prop_map(repeat),
        1 => prop::collection::vec(letter(), 0..3000),
        ]
    }

    proptest! {
        #![proptest_config(Config {
            cases: 48,
            rng_seed: RngSeed::Fixed(16),
            failure_persistence: None,
            ..Config::default()
        })]

        #[test]
        fn detection_matches_the_oracle(
            runs in prop::collection::vec(generate_run(), 1..4),
            fragment_length in prop_oneof![Just(1), 2..200_usize, 200..40_000_usize],
        ) {
            let text = runs.concat();
            let expected = find_degenerate_prefix(&text);
            let mut detector = DegenerationDetector::default();
            let failed_fragment = text.chunks(fragment_length).position(|fragment| {
                let mut escaped = Vec::new();
                json::escape_into(&mut escaped, String::from_iter(fragment).as_bytes());
                detector.push_escaped(&escaped).is_err()
            });
            prop_assert_eq!(failed_fragment, expected.map(|length| (length - 1) / fragment_length));
            let result = DegenerationDetector::check_text(String::from_iter(&text).as_bytes());
            prop_assert_eq!(result.is_err(), expected.is_some());
        }
    }
}
