//! Masks a key that spans several deltas. Its prefix was withheld, so the events can still be edited and re-encoded.

use super::EventBuffer;
use crate::ir::event::{Event, TextKind};
use crate::response::secret::{KEY_MASK, SecretMatch, TextChannel, trim_last_characters};
use crate::{Failure, Reason};
use json::Value;

impl EventBuffer {
    /// The interruption may have split a key.
    pub fn scan_interrupted_text(&mut self) {
        if let Some(join) = &self.join {
            self.secrets.scan_chunk(TextChannel::TEXT, join.old().as_bytes());
        }
    }

    /// Whether the latest text may be the prefix of a key, and must be withheld until more arrives.
    pub fn may_end_in_key(&self) -> bool {
        self.secrets.has_partial_match(self.last_text_kind == Some(TextKind::Reasoning))
    }

    /// Scans text that no event stores. Re-encoding the response therefore omits it.
    pub fn scan_for_secrets(&mut self, channel: TextChannel, escaped: &[u8]) {
        self.must_be_rewritten |= !self.secrets.scan_chunk(channel, escaped).is_empty();
    }

    /// Scans the text of an additional choice, or an audio transcript.
    pub fn scan_choice(&mut self, choice: u64, texts: &[Value<'_>]) {
        for text in texts.iter().filter_map(|text| text.str().filled()) {
            self.has_alternatives = true;
            self.scan_for_secrets(TextChannel::for_choice(choice), text.escaped());
        }
    }

    pub(super) fn append_text(&mut self, text_kind: TextKind, escaped: &[u8]) {
        let channel = if text_kind == TextKind::Text { TextChannel::TEXT } else { TextChannel::REASONING };
        let mut start = 0;
        for SecretMatch { end, length } in self.secrets.scan_chunk(channel, escaped) {
            self.push_text(text_kind, &escaped[start..end]);
            self.remove_buffered_key(text_kind, length);
            self.push_text(text_kind, KEY_MASK.as_bytes());
            start = end;
        }
        if start < escaped.len() {
            self.push_text(text_kind, &escaped[start..]);
        }
    }

    pub(super) fn mask_arguments(&mut self) {
        for call in &mut self.calls {
            if let Some(masked) = self.secrets.mask_json(&call.fragments) {
                (call.fragments, self.must_be_rewritten) = (masked, true);
            }
        }
    }

    /// Fails if a key was found in a response that cannot be re-encoded without loss.
    pub(super) fn check_masking(&self) -> Result<(), Failure> {
        if self.must_be_rewritten && self.has_alternatives && !self.is_translated && self.secrets.were_found() {
            let message =
                "the response contains the provider's key, which cannot be masked in multiple choices or in audio";
            return Err(Failure::new(Reason::BadResponse, message));
        }
        Ok(())
    }

    /// Removes the last `left` characters of a key from the events that have not been sent.
    #[cold]
    fn remove_buffered_key(&mut self, text_kind: TextKind, mut left: usize) {
        self.must_be_rewritten = true;
        if text_kind == TextKind::Reasoning {
            self.signatures.truncate_reasoning(left);
            // No event stores hidden reasoning, so each occurrence would scan all events.
            if !self.shows_reasoning {
                return;
            }
        }
        for event in self.events.iter_mut().rev() {
            #[cfg(test)]
            tests::EVENTS_VISITED.set(tests::EVENTS_VISITED.get() + 1);
            match event {
                _ if left == 0 => break,
                // Two keys can overlap.
                Event::Delta(_, span) if self.buffer[span.clone()] == *KEY_MASK.as_bytes() => break,
                Event::Delta(kind, span) if *kind == text_kind => {
                    span.end = span.start + trim_last_characters(&self.buffer[span.clone()], &mut left).len();
                }
                _ => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::sync::Arc;

    use super::*;
    use crate::{ClientProtocol, Envelope, Request, ResponsePlan};

    thread_local! {
        pub static EVENTS_VISITED: Cell<usize> = const { Cell::new(0) };
    }

    #[test]
    fn the_work_of_masking_a_repeated_key_does_not_grow_with_what_is_held_back() {
        const KEY: &str = "sk-live-7Hq2Lm9Xc4Vb8Nr1Tz6K";
        const REPEATS: usize = 500;
        let body = r#"{"model": "m", "messages": [{"role": "user", "content": "Hi"}]}"#;
        let request = Arc::new(Request::scan(Envelope::new(ClientProtocol::Chat), body.into()).unwrap());
        for (text_kind, shows_reasoning) in
            [(TextKind::Text, false), (TextKind::Reasoning, true), (TextKind::Reasoning, false)]
        {
            let mut event_buffer = EventBuffer::for_client(
                ResponsePlan::new(ClientProtocol::Chat, None),
                ClientProtocol::Chat,
                shows_reasoning,
                None,
            );
            event_buffer.secrets.add(&KEY.into(), &request);
            EVENTS_VISITED.set(0);
            for _ in 0..REPEATS {
                event_buffer.append_text(TextKind::Text, b"word ");
                event_buffer.append_text(text_kind, KEY.as_bytes());
            }
            let visited = EVENTS_VISITED.get();
            assert!(event_buffer.secrets.were_found() && visited <= 2 * REPEATS, "{text_kind:?}: {visited} events");
        }
    }
}
