//! Filters text that may contain think tags or overlap the interrupted text. No other text is unescaped.

use super::join::JoinResult;
use super::{EventBuffer, Sink};
use crate::ir::event::{Stop, TextKind};
use crate::{Failure, FailureDetail, Reason};
use json::escape_into;

impl EventBuffer {
    pub(super) fn filter_text(&mut self, text: &str) {
        (self.frame.progresses, self.frame.is_irregular) = (true, true);
        let Some(tags) = &mut self.think_tags else { return self.push_decoded(TextKind::Text, text) };
        let sorted = tags.push(text);
        self.think_tags.take_if(|tags| tags.is_over());
        for (text_kind, text) in sorted {
            self.push_decoded(text_kind, &text);
        }
    }

    /// Flushes the text that the filters buffered while waiting for more input.
    pub(super) fn flush_filters(&mut self, stop: Stop) {
        if let Some((text_kind, rest)) = self.think_tags.take().map(|tags| tags.finish()) {
            self.push_decoded(text_kind, &rest);
        }
        if let Some(join) = self.join.as_mut().filter(|_| self.has_answer && stop != Stop::Filter) {
            let joint = join.finish();
            self.apply_join_result(joint);
        }
    }

    fn push_decoded(&mut self, text_kind: TextKind, text: &str) {
        match &mut self.join {
            _ if text.is_empty() => {}
            Some(join) if text_kind == TextKind::Text => {
                self.has_answer = true;
                self.content_bytes += text.len();
                self.size += text.len();
                let joint = join.push(text);
                self.apply_join_result(joint);
            }
            _ => {
                let mut escaped = Vec::new();
                escape_into(&mut escaped, text.as_bytes());
                self.append_checked(Sink::Text(text_kind), &escaped);
            }
        }
    }

    fn apply_join_result(&mut self, joint: JoinResult) {
        match joint {
            JoinResult::Undecided => {}
            JoinResult::Verified(rest) => {
                self.join = None;
                self.content_bytes -= rest.len();
                self.push_decoded(TextKind::Text, &rest);
            }
            JoinResult::Unverified => {
                let message = "the continuation does not overlap the interrupted text";
                self.record_failure(
                    Failure::new(Reason::BadResponse, message).with_detail(FailureDetail::JoinUnverified),
                );
            }
        }
    }
}
