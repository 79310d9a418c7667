//! Ends the text at the client's first stop sequence, for providers that do not.

use super::EventBuffer;
use crate::ir::event::{EscapedString, Event, TextKind};
use json::{Str, escape_into};

#[derive(Debug)]
pub(super) struct StopSequenceMatcher {
    sequences: Vec<String>,
    /// The longest suffix of the text that is a prefix of a sequence. Its events are withheld.
    partial_match: String,
}

#[derive(Debug)]
pub(crate) struct StopMatch {
    pub sequence: EscapedString,
    /// The number of tool calls that started before the sequence.
    pub call_count: usize,
}

impl StopSequenceMatcher {
    pub fn new(sequences: Vec<String>) -> Option<Box<Self>> {
        (!sequences.is_empty()).then(|| Box::new(Self { sequences, partial_match: String::new() }))
    }

    pub fn has_partial_match(&self) -> bool {
        !self.partial_match.is_empty()
    }

    /// Returns the sequence that ends first, and the number of bytes from its start to the end of `text`.
    fn push_text(&mut self, text: &str) -> Option<(&str, usize)> {
        let window = std::mem::take(&mut self.partial_match) + text;
        let matches = self.sequences.iter().filter_map(|sequence| Some((sequence, window.find(sequence)?)));
        if let Some((sequence, start)) = matches.min_by_key(|(sequence, start)| (start + sequence.len(), *start)) {
            return Some((sequence, window.len() - start));
        }
        let max_length = self.sequences.iter().map(String::len).max().unwrap_or(0);
        let mut suffixes =
            (window.len().saturating_sub(max_length)..window.len()).filter_map(|start| window.get(start..));
        let partial_match = suffixes.find(|suffix| self.sequences.iter().any(|sequence| sequence.starts_with(suffix)));
        self.partial_match = partial_match.unwrap_or_default().to_owned();
        None
    }
}

impl EventBuffer {
    /// `escaped` is the text of the last event.
    pub(super) fn match_stop_sequences(&mut self, escaped: &[u8]) {
        let Some(matcher) = &mut self.stop_matcher else { return };
        let Some((sequence, excess_bytes)) = matcher.push_text(&Str::from_escaped(escaped).decode()) else { return };
        let sequence = EscapedString::from_unescaped(sequence);
        self.stop_match = Some(StopMatch { sequence, call_count: self.calls.len() });
        self.must_be_rewritten = true;
        self.add_note("ended the text at a stop sequence, which the provider did not apply");
        self.truncate_text(excess_bytes);
    }

    /// Removes the last `excess_bytes` of decoded text from the pending events.
    fn truncate_text(&mut self, mut excess_bytes: usize) {
        for event in self.events.iter_mut().rev() {
            let Event::Delta(TextKind::Text, span) = event else { continue };
            let text = Str::from_escaped(&self.buffer[span.clone()]).decode().into_owned();
            let kept = &text[..text.floor_char_boundary(text.len().saturating_sub(excess_bytes))];
            let start = self.buffer.len();
            escape_into(&mut self.buffer, kept.as_bytes());
            *span = start..self.buffer.len();
            excess_bytes = excess_bytes.saturating_sub(text.len());
            if excess_bytes == 0 {
                break;
            }
        }
    }
}
