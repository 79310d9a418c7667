//! Reasoning that a model writes as `<think>…</think>` at the start of its text.

use crate::ir::event::TextKind;

const OPENING: &str = "<think>";
const CLOSING: &str = "</think>";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum TagState {
    #[default]
    Before,
    Inside,
    /// In the whitespace after the closing tag.
    After,
    InText,
}

#[derive(Debug, Default)]
pub(crate) struct ThinkTags {
    state: TagState,
    /// Buffered text that may be the start of a tag.
    pending: String,
}

impl ThinkTags {
    /// Whether all further input is text.
    pub fn is_over(&self) -> bool {
        self.state == TagState::InText
    }

    /// Whether input without a `<` is reasoning and leaves the state unchanged.
    pub fn is_inside_block(&self) -> bool {
        self.state == TagState::Inside && self.pending.is_empty()
    }

    /// Whether the block is closed and only whitespace has followed it.
    pub fn is_after_block(&self) -> bool {
        self.state == TagState::After
    }

    /// Splits `piece` into reasoning and text, in that order.
    pub fn push(&mut self, piece: &str) -> [(TextKind, String); 2] {
        let mut reasoning = String::new();
        if self.state == TagState::Before && self.pending.is_empty() {
            self.pending.push_str(piece.trim_start());
        } else {
            self.pending.push_str(piece);
        }
        if self.state == TagState::Before {
            if let Some(inside) = self.pending.strip_prefix(OPENING) {
                (self.state, self.pending) = (TagState::Inside, inside.to_owned());
            } else if !OPENING.starts_with(&self.pending) {
                self.state = TagState::InText;
            }
        }
        if self.state == TagState::Inside {
            if let Some((inside, after)) = self.pending.split_once(CLOSING) {
                (self.state, reasoning, self.pending) = (TagState::After, inside.to_owned(), after.to_owned());
            } else {
                let tag = self.pending.rfind('<').filter(|at| CLOSING.starts_with(&self.pending[*at..]));
                reasoning = self.pending.drain(..tag.unwrap_or(self.pending.len())).collect();
            }
        }
        if self.state == TagState::After {
            self.pending = self.pending.trim_start().to_owned();
            if !self.pending.is_empty() {
                self.state = TagState::InText;
            }
        }
        let text = if self.is_over() { std::mem::take(&mut self.pending) } else { String::new() };
        [(TextKind::Reasoning, reasoning), (TextKind::Text, text)]
    }

    /// Returns the text that was still buffered at the end of the response.
    pub fn finish(self) -> (TextKind, String) {
        (if self.state == TagState::Inside { TextKind::Reasoning } else { TextKind::Text }, self.pending)
    }
}
