//! Decodes a stream frame by frame, or in runs of frames where the fast path matches.

use std::borrow::Cow;

use bytes::Bytes;

use super::ResponseDecoder;
use super::template::Template;
use crate::framing::sse::{self, Frame};
use crate::framing::{MAX_EVENT_BYTES, MAX_HELD_BYTES, Stream, check_size_limit};
use crate::ir::event::Stop;
use crate::response::event_buffer::{FrameEffects, Sink};
use crate::{Failure, Reason};
use json::Index;

/// No template or index is retained for a larger frame.
const MAX_TEMPLATE_BYTES: usize = 4096;
const END_MARKER: &[u8] = b"[DONE]";

#[derive(Debug, Default)]
pub(super) struct FastPath {
    template: Template,
    /// The destination of the template's text. `None` while there is no template.
    sink: Option<Sink>,
    texts: Vec<u8>,
}

impl ResponseDecoder {
    pub(super) fn read_stream(
        &mut self,
        stream: &mut Stream,
        mut data: Bytes,
        progresses: &mut bool,
    ) -> Result<(), Failure> {
        if !stream.unfinished.is_empty() {
            let Some(length) = stream.frame_end.find(&data) else { return stream.buffer_partial_frame(&data) };
            stream.buffer_partial_frame(&data.split_to(length))?;
            self.read_frames(std::mem::take(&mut stream.unfinished).into(), |frame| Some(frame.len()), progresses)?;
        }
        let rest = self.read_frames(data, |rest| stream.frame_end.find(rest), progresses)?;
        stream.buffer_partial_frame(&rest)
    }

    /// Some servers omit the final blank line. An incomplete event is discarded as truncated.
    pub(super) fn read_unfinished_frame(&mut self, mut frame: Vec<u8>) -> Result<(), Failure> {
        let is_whole = match Frame::parse(&frame) {
            Frame::Empty => false,
            Frame::Data(data) => data.trim_ascii() == END_MARKER || Index::default().parse(&data).is_ok(),
            Frame::Error(_) | Frame::Bare(_) => true,
        };
        if is_whole {
            frame.truncate(frame.trim_ascii_end().len());
            frame.extend_from_slice(b"\n\n");
            self.read_frames(frame.into(), |frame| Some(frame.len()), &mut false)?;
        }
        Ok(())
    }

    /// Decodes the complete frames at the start of `input`, and returns the remainder.
    fn read_frames(
        &mut self,
        mut input: Bytes,
        mut frame_end: impl FnMut(&[u8]) -> Option<usize>,
        progresses: &mut bool,
    ) -> Result<Bytes, Failure> {
        // The length of the decoded prefix of `input` that is forwarded unchanged as one chunk.
        let mut read = 0;
        while read < input.len() && !self.has_end_marker {
            self.event_buffer.frame = FrameEffects::default();
            let mut length = self.read_run(&input[read..]);
            let mut changed = None;
            if length == 0 {
                let Some(end) = frame_end(&input[read..]) else { break };
                length = end;
                changed = self.read_frame(&input[read..read + length])?;
            }
            if let Some(changed) = changed {
                self.waiting_bytes += changed.len();
                self.outbox.push(input.split_to(std::mem::take(&mut read)));
                self.outbox.push(changed.into());
                bytes::Buf::advance(&mut input, length);
            } else {
                self.waiting_bytes += if self.is_verbatim { length } else { 0 };
                read += length;
            }
            *progresses |= self.event_buffer.frame.progresses;
            self.finish_frame()?;
        }
        let unchanged = input.split_to(read);
        if self.is_verbatim {
            self.outbox.push(unchanged);
        }
        Ok(input)
    }

    /// Decodes the leading frames of `input` that match the template, and returns their total length.
    fn read_run(&mut self, input: &[u8]) -> usize {
        let FastPath { template, sink: Some(sink), texts } = &mut self.fast_path else { return 0 };
        texts.clear();
        texts.reserve(input.len() / 16);
        let length = template.match_frames(
            input,
            self.event_buffer.secrets.min_key_length(),
            texts,
            &mut self.event_buffer.counts,
        );
        if length > 0 {
            self.event_buffer.append(*sink, texts);
        }
        length
    }

    /// Returns the replacement bytes if the frame cannot be forwarded unchanged.
    fn read_frame(&mut self, frame: &[u8]) -> Result<Option<Vec<u8>>, Failure> {
        check_size_limit(frame.len(), MAX_EVENT_BYTES, "one event")?;
        let masked = self.event_buffer.secrets.mask_json(frame);
        let changed = self.read_event(masked.as_deref().unwrap_or(frame))?;
        Ok(changed.or(masked.filter(|_| self.is_verbatim)))
    }

    fn read_event(&mut self, frame: &[u8]) -> Result<Option<Vec<u8>>, Failure> {
        let (data, is_bare) = match Frame::parse(frame) {
            Frame::Empty => return Ok(None),
            Frame::Error(error) => return Err(self.classifier.classify_error(&error)),
            Frame::Data(data) => (data, false),
            Frame::Bare(json) => (json.into(), true),
        };
        if data.trim_ascii() == END_MARKER {
            self.has_end_marker = true;
            return Ok(None);
        }
        let is_usual = frame.len() <= MAX_TEMPLATE_BYTES;
        let index = if is_usual { &mut self.index } else { &mut Index::default() };
        let json = index.parse(&data).map_err(|error| self.classifier.classify_invalid_event(&data, &error))?;
        match self.reader.decode(json, &mut self.event_buffer) {
            Ok(()) => {}
            Err(fault) => self.classifier.check_event_fault(fault, json).map_err(|mut failure| {
                // The prompt fitted, so a client that compacts its history on an overflow would gain nothing.
                let reached_output_limit =
                    self.event_buffer.stop == Some(Stop::Length) && self.event_buffer.content_bytes > 0;
                if failure.reason == Reason::ContextOverflow && reached_output_limit {
                    failure.reason = Reason::InvalidRequest;
                }
                failure
            })?,
        }

        // A trailing CR may be half of a CRLF, so only a frame that ends with LF is known to be complete.
        self.fast_path.sink =
            self.event_buffer.repeatable_sink().filter(|_| is_usual && !is_bare && frame.ends_with(b"\n"));
        let notes = &mut self.event_buffer.frame;
        match (&data, self.fast_path.sink) {
            (Cow::Borrowed(data), Some(_)) => {
                self.fast_path.template.set_frame(
                    frame,
                    data.as_ptr().addr() - frame.as_ptr().addr(),
                    &notes.placeholders,
                );
            }
            _ => self.fast_path.sink = None,
        }

        let is_changed = is_bare || notes.is_dropped || !notes.edits.is_empty() || !notes.inserted_before.is_empty();
        Ok((self.is_verbatim && is_changed).then(|| {
            let mut changed = std::mem::take(&mut notes.inserted_before);
            if !notes.is_dropped {
                sse::replace_data(frame, &notes.edits.apply(&data), &mut changed);
            }
            changed
        }))
    }

    /// Enforces the limits, and releases the decoded output if possible.
    fn finish_frame(&mut self) -> Result<(), Failure> {
        let (held, event_buffer) = (self.held_bytes(), &mut self.event_buffer);
        event_buffer.check_failure()?;
        check_size_limit(event_buffer.size, MAX_HELD_BYTES, "the response content")?;
        check_size_limit(held, MAX_HELD_BYTES, "the withheld output")?;
        self.is_verbatim &= !event_buffer.must_be_rewritten;
        self.has_end_marker |= event_buffer.frame.ends_reply;
        // The stop reason is withheld too, because an error can still follow it.
        let is_held = event_buffer.is_holding || event_buffer.stop.is_some() || self.has_end_marker;
        let may_release = event_buffer.frame.is_releasable || event_buffer.frame.ends_block && self.has_released;
        if may_release && !is_held && !event_buffer.has_undecided_text() {
            self.release_all();
        }
        Ok(())
    }
}
