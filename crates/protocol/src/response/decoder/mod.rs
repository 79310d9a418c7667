//! Decodes one attempt's response, decides how much may be released, and validates its end.

mod frames;
mod outbox;
mod template;
mod validation;

use std::sync::Arc;

use bytes::Bytes;
use http::HeaderMap;

use crate::framing::FrameDecoder;
use crate::ir::event::Stop;
use crate::ir::token_counts::Counter;
use crate::response::event_buffer::EventBuffer;
use crate::response::event_decoder::{EventDecoder, check_for_error};
use crate::response::validator::validate_response;
use crate::usage::BYTES_PER_TOKEN;
use crate::{Failure, Reason, Usage};
use frames::FastPath;
use json::{Index, Kind};
use outbox::Outbox;
pub(crate) use validation::{DecodeOptions, StreamErrorClassifier};

/// The note on an attempt that failed after the client received some of its text.
pub const INTERRUPTED_TEXT_NOTE: &str = "sent text to the caller before it was interrupted";
/// The note on an attempt whose text was joined to an earlier attempt's.
pub const CONTINUED_TEXT_NOTE: &str = "continued the interrupted text";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    KeepAlive,
    /// New content, whether released or withheld, or evidence of hidden reasoning.
    Content,
    /// The response is complete.
    Done,
}

/// The amount of pending output that may be sent to the client.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Release {
    pub bytes: usize,
    pub events: usize,
    /// The `sequence_number` of the last released event.
    pub sequence: u64,
}

/// The decoder of one attempt's 2xx response, streamed or not.
#[derive(Debug)]
pub struct ResponseDecoder {
    pub(crate) options: DecodeOptions,
    classifier: StreamErrorClassifier,
    body: FrameDecoder,
    reader: Box<dyn EventDecoder>,
    index: Index,
    fast_path: FastPath,
    pub(crate) event_buffer: EventBuffer,
    /// The client receives the provider's bytes instead of re-encoded events.
    pub(crate) is_verbatim: bool,
    pub(crate) outbox: Outbox,
    /// Bytes that are in `outbox` or about to be added to it.
    waiting_bytes: usize,
    release: Option<Release>,
    has_released: bool,
    pub(crate) has_end_marker: bool,
    /// Content followed a stop reason. Some hosts set one on every event, so it does not mark the end.
    has_content_after_stop: bool,
    outcome: Option<Result<Stop, Failure>>,
    /// `ClientResponse` has begun this attempt.
    pub(crate) is_begun: bool,
    /// The client has received text from this attempt before its end.
    pub(crate) has_sent_text: bool,
}

impl ResponseDecoder {
    pub(crate) fn new(
        mut event_buffer: EventBuffer,
        options: DecodeOptions,
        classifier: StreamErrorClassifier,
        headers: &HeaderMap,
    ) -> Self {
        event_buffer.is_holding = options.holds_all;
        Self {
            body: FrameDecoder::new(event_buffer.plan.framing, headers),
            reader: event_buffer.plan.api.adapter().new_event_decoder(),
            is_verbatim: !event_buffer.is_translated && !event_buffer.continues && event_buffer.plan.tools.is_empty(),
            event_buffer,
            options,
            classifier,
            index: Index::default(),
            fast_path: FastPath::default(),
            outbox: Outbox::default(),
            waiting_bytes: 0,
            release: None,
            has_released: false,
            has_end_marker: false,
            has_content_after_stop: false,
            outcome: None,
            is_begun: false,
            has_sent_text: false,
        }
    }

    /// Masks `keys` in the response. Call it once, before the first [`feed`](Self::feed).
    pub fn mask_secrets<'a>(&mut self, keys: impl IntoIterator<Item = &'a Arc<str>>) {
        keys.into_iter().for_each(|key| self.event_buffer.secrets.add(key, &self.options.request));
        self.event_buffer.scan_interrupted_text();
    }

    /// Decodes the next chunk of the body. Data after the end of the response is ignored.
    pub fn feed(&mut self, data: Bytes) -> Result<Progress, Failure> {
        let mut progresses = false;
        if self.outcome.is_none() {
            let stopped_after = self.event_buffer.stop.map(|_| self.event_buffer.content_bytes);
            match self.read(data, &mut progresses) {
                Ok(()) if self.has_end_marker => self.outcome = Some(self.finish_response()),
                Ok(()) => {}
                Err(failure) => self.outcome = Some(Err(failure)),
            }
            self.has_content_after_stop |= stopped_after.is_some_and(|bytes| self.event_buffer.content_bytes > bytes);
        }
        match &self.outcome {
            Some(outcome) => outcome.clone().map(|_| Progress::Done),
            None if progresses => Ok(Progress::Content),
            None => Ok(Progress::KeepAlive),
        }
    }

    /// Signals the end of the body, for any reason. Returns `Ok` if the response is complete.
    pub fn finish(&mut self) -> Result<(), Failure> {
        let outcome = self.outcome.take().unwrap_or_else(|| self.read_rest().and_then(|()| self.finish_response()));
        self.outcome.insert(outcome).clone().map(drop)
    }

    /// Whether a thinking block or reasoning item is open. Its text may be hidden, so silence need not be a stall.
    pub fn is_reasoning(&self) -> bool {
        self.event_buffer.is_reasoning && self.event_buffer.stop.is_none() && self.outcome.is_none()
    }

    /// A cheap necessary condition for [`lacks_only_its_end`](Self::lacks_only_its_end).
    pub fn may_lack_only_its_end(&self) -> bool {
        matches!(self.body, FrameDecoder::Document(_))
            || self.event_buffer.stop.is_some() && !self.has_content_after_stop
    }

    /// Whether all content has arrived, so that only usage, an end marker or the end of the body is outstanding.
    pub fn lacks_only_its_end(&self) -> bool {
        match &self.body {
            FrameDecoder::Document(document) => Index::default().parse(document.bytes()).is_ok(),
            _ => self.may_lack_only_its_end(),
        }
    }

    /// The usage that the provider reported, with estimates for missing counts.
    pub fn usage(&self) -> Usage {
        let mut usage = self.event_buffer.compute_usage();
        let written = self.event_buffer.content_bytes.div_ceil(BYTES_PER_TOKEN) as u64;
        let is_whole = self.stop().is_some();
        if self.options.request.counts_tokens()
            || !is_whole && written == 0
            || is_whole && (usage.input, usage.output) != (0, 0)
        {
            return usage;
        }
        usage.input = if usage.input == 0 { self.options.request.estimated_tokens() } else { usage.input };
        Usage { output: usage.output.max(written), estimated: true, ..usage }
    }

    /// The approximate memory usage of the response so far.
    pub fn kept_bytes(&self) -> usize {
        self.body.buffered_bytes() + self.held_bytes() + self.event_buffer.size
    }

    /// The size of the output that is withheld from the client.
    fn held_bytes(&self) -> usize {
        let event_buffer = &self.event_buffer;
        self.waiting_bytes.max(event_buffer.buffer.len()).max(size_of_val(event_buffer.events.as_slice()))
    }

    /// Whether the response ended with a content-filter stop, which is passed to the client.
    pub fn was_filtered(&self) -> bool {
        self.stop() == Some(Stop::Filter)
    }

    /// Describes what was omitted, masked, repaired or continued, for the request log.
    pub fn notes(&self) -> impl Iterator<Item = &'static str> {
        let left_out = "left out part of the answer, such as an image, that could not be translated";
        let masked = "masked the provider's key, which the reply repeated";
        self.event_buffer
            .has_omissions
            .then_some(left_out)
            .into_iter()
            .chain(self.event_buffer.secrets.were_found().then_some(masked))
            .chain(self.event_buffer.notes.iter().copied())
            .chain((self.event_buffer.continues && self.is_begun).then_some(CONTINUED_TEXT_NOTE))
            .chain((self.has_sent_text && self.stop().is_none()).then_some(INTERRUPTED_TEXT_NOTE))
    }

    pub(crate) fn failure(&self) -> Option<&Failure> {
        self.outcome.as_ref()?.as_ref().err()
    }

    /// Returns what was released since the last call. The caller must remove that much from `outbox` and the events.
    pub(crate) fn take_release(&mut self) -> Option<Release> {
        let release = self.release.take().filter(|_| self.failure().is_none())?;
        self.waiting_bytes -= release.bytes;
        Some(release)
    }

    pub(crate) fn stop(&self) -> Option<Stop> {
        self.outcome.as_ref()?.as_ref().ok().copied()
    }

    fn read(&mut self, mut data: Bytes, progresses: &mut bool) -> Result<(), Failure> {
        self.body.detect_format(&mut data);
        match &mut self.body {
            FrameDecoder::Undetected { .. } => Ok(()),
            FrameDecoder::Document(document) => document.push(data),
            FrameDecoder::Stream(stream) => {
                let mut stream = std::mem::take(stream);
                self.is_verbatim &= self.options.is_streamed;
                self.read_stream(&mut stream, data, progresses)?;
                self.body = FrameDecoder::Stream(stream);
                Ok(())
            }
        }
    }

    fn read_rest(&mut self) -> Result<(), Failure> {
        match std::mem::replace(&mut self.body, FrameDecoder::Undetected { claims_stream: false }) {
            FrameDecoder::Undetected { .. } => Err(Failure::new(Reason::EmptyResponse, "the response has no body")),
            FrameDecoder::Stream(stream) => self.read_unfinished_frame(stream.unfinished),
            FrameDecoder::Document(document) => self.read_document(document.into_bytes()),
        }
    }

    fn read_document(&mut self, text: Bytes) -> Result<(), Failure> {
        let text = self.event_buffer.secrets.mask_json(&text).map_or(text, Bytes::from);
        let json = self.index.parse(&text).map_err(|error| self.classifier.classify_invalid_document(&text, &error))?;
        let event_buffer = &mut self.event_buffer;
        if self.options.request.counts_tokens() {
            check_for_error(json).map_err(|fault| self.classifier.classify_fault(fault, json))?;
            (event_buffer.has_answer, event_buffer.stop) = (true, Some(Stop::Finished));
            self.is_verbatim = true;
        } else if json.kind() == Kind::Array {
            // Gemini's array stream, which also wraps its errors.
            for event in json.items() {
                self.reader
                    .decode(event, event_buffer)
                    .map_err(|fault| self.classifier.classify_fault(fault, event))?;
            }
            self.is_verbatim = false;
        } else {
            self.reader.decode(json, event_buffer).map_err(|fault| self.classifier.classify_fault(fault, json))?;
            event_buffer.stop.get_or_insert(Stop::Finished);
            self.is_verbatim &= !self.options.is_streamed;
        }
        if self.is_verbatim {
            let edits = &mut event_buffer.frame.edits;
            let text = if edits.is_empty() { text } else { edits.apply(&text).into() };
            self.waiting_bytes = text.len();
            self.outbox.push(text);
        }
        Ok(())
    }

    fn finish_response(&mut self) -> Result<Stop, Failure> {
        let stop = validate_response(&mut self.event_buffer, &self.options, self.has_end_marker)?;
        self.is_verbatim &= !self.event_buffer.must_be_rewritten;
        self.release_all();
        Ok(stop)
    }

    fn release_all(&mut self) {
        let (events, sequence) = (self.event_buffer.events.len(), self.event_buffer.counts.get(Counter::Sequence));
        self.release = Some(Release { bytes: self.waiting_bytes, events, sequence });
        self.has_released = true;
    }
}
