//! Forwards provider events to a client of the same API, and tracks the resulting stream state.

use std::collections::VecDeque;

use bytes::Bytes;

use super::{ResponseEncoder, build_text_content};
use crate::framing::sse::{self, Frame, FrameEnd, remove_line_breaks};
use crate::ir::event::{EscapedString, Event, Span, TextKind};
use crate::response::decoder::Release;
use crate::response::event_buffer::EventBuffer;
use crate::response::event_encoder::{Block, Content};
use json::{Edits, Index, Kind, Str};

impl ResponseEncoder {
    /// `frames` contains only complete frames.
    pub fn forward_frames(&mut self, frames: Bytes, out: &mut VecDeque<Bytes>) {
        self.output.is_started = true;
        if !self.adapts || !self.event_encoder.needs_adaptation(&self.output) {
            return out.push_back(frames);
        }
        let (mut index, mut edits, mut adapted) = (Index::default(), Edits::default(), Vec::new());
        let mut rest = &frames[..];
        while let Some(frame) = rest.split_off(..FrameEnd::default().find(rest).unwrap_or(rest.len()).max(1)) {
            let Frame::Data(data) = Frame::parse(frame) else { continue };
            let earlier = &self.finished[..self.offset.earlier_blocks];
            match index.parse(&data) {
                // A non-object is not an event in any API, and cannot be adapted.
                Ok(event) if event.kind() != Kind::Object => {}

                Err(_) if self.output.is_array => {}
                Ok(event)
                    if !self.event_encoder.adapt_event(&mut self.output, event, self.offset, earlier, &mut edits) => {}
                _ if edits.is_empty() => _ = self.output.writer.verbatim(frame),
                _ => {
                    adapted.clear();
                    sse::replace_data(frame, &edits.apply(&data), &mut adapted);
                    self.output.writer.verbatim(&adapted);
                }
            }
        }
    }

    /// Completes the stream after the provider's last event was forwarded.
    pub fn finish_passthrough(&mut self, had_end_marker: bool) {
        if !had_end_marker || self.output.is_array {
            self.event_encoder.write_end_marker(&mut self.output);
        }
    }

    /// Updates the stream state from forwarded events, so that another attempt can continue the stream.
    pub fn track_events(&mut self, event_buffer: &EventBuffer, release: Release) {
        if !self.api.spec().has_blocks {
            return;
        }
        if !self.adapts {
            self.output.next_sequence = release.sequence.saturating_add(1);
        }
        for event in &event_buffer.events[..release.events] {
            let bytes = |span: &Span| &event_buffer.buffer[span.clone()];
            match event {
                Event::Begin { index, id } => {
                    let index = index.saturating_add(self.offset.index_shift).min(u64::from(u32::MAX));
                    self.next_index = self.next_index.max(index + 1);
                    self.next_id = EscapedString::new(Str::from_escaped(bytes(id)));
                    self.open = None;
                }
                Event::Part(part) => {
                    let is_first = !self.is_open(part.kind.text_kind());
                    if let Content::Text { parts, .. } = self.track_text_block(part.kind.text_kind()) {
                        parts.truncate(if is_first { 0 } else { usize::MAX });
                        parts.push((*part, Vec::new()));
                    }
                }
                Event::Delta(text_kind, text) => {
                    self.track_text_block(*text_kind);
                    self.retain_text(Str::from_escaped(bytes(text)));
                }
                Event::End { item } => {
                    (self.open, self.next_id) = (None, EscapedString::default());
                    if !item.is_empty() {
                        let content = Content::Native(remove_line_breaks(bytes(item)).into_owned());
                        self.finished.push(Block {
                            index: 0,
                            id: EscapedString::default(),
                            content,
                            citations: Vec::new(),
                        });
                    }
                }
                Event::Signature { .. } | Event::Call(_) | Event::Native(_) | Event::Unrecoverable => {}
            }
        }
    }

    /// Marks the provider's current block as a text block.
    fn track_text_block(&mut self, text_kind: TextKind) -> &mut Content {
        if !self.is_open(text_kind) {
            self.open = None;
        }
        self.next_index = self.next_index.max(1);
        let block = || Block {
            index: self.next_index - 1,
            id: std::mem::take(&mut self.next_id),
            content: build_text_content(text_kind, None),
            citations: Vec::new(),
        };
        &mut self.open.get_or_insert_with(block).content
    }
}
