//! Splits a response body into frames, independently of the provider protocol.

mod document;
pub mod sse;

use bytes::Bytes;
use document::Document;
use http::HeaderMap;
use http::header::CONTENT_TYPE;

use crate::framing::sse::FrameEnd;
use crate::{Failure, Reason};

/// Large enough for a generated image in one event.
pub(crate) const MAX_EVENT_BYTES: usize = 32 << 20;
/// Limits an unstreamed body, the events withheld from the client, and a response's total content.
pub(crate) const MAX_HELD_BYTES: usize = 64 << 20;

/// How an endpoint delimits the events of a response. The JSON inside each frame belongs to the provider protocol.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Framing {
    /// Server-sent events or one JSON document.
    #[default]
    Text,
}

/// The framing state of one response. A text body's format is detected from its first bytes, because providers send
/// errors and complete responses under any content type.
#[derive(Debug)]
pub(crate) enum FrameDecoder {
    Undetected { claims_stream: bool },
    Stream(Stream),
    Document(Document),
}

impl FrameDecoder {
    pub fn new(framing: Framing, headers: &HeaderMap) -> Self {
        match framing {
            Framing::Text => {
                let content_type = headers.get(CONTENT_TYPE).map_or(&[][..], |value| value.as_bytes());
                Self::Undetected { claims_stream: content_type.starts_with(b"text/event-stream") }
            }
        }
    }

    pub fn buffered_bytes(&self) -> usize {
        match self {
            Self::Undetected { .. } => 0,
            Self::Stream(stream) => stream.unfinished.len(),
            Self::Document(document) => document.byte_count(),
        }
    }

    /// Detects the format once `data` has content, and skips a leading byte-order mark and whitespace.
    pub fn detect_format(&mut self, data: &mut Bytes) {
        let Self::Undetected { claims_stream } = *self else { return };
        let start = data.iter().position(|byte| !byte.is_ascii_whitespace() && !"\u{feff}".as_bytes().contains(byte));
        bytes::Buf::advance(data, start.unwrap_or(data.len()));
        *self = match data.first() {
            None => return,
            Some(b'{' | b'[' | b'<') => Self::Document(Document::default()),
            Some(first) if claims_stream || b":deir".contains(first) => Self::Stream(Stream::default()),
            Some(_) => Self::Document(Document::default()),
        };
    }
}

#[derive(Debug, Default)]
pub(crate) struct Stream {
    pub frame_end: FrameEnd,
    /// The buffered start of an incomplete frame.
    pub unfinished: Vec<u8>,
}

impl Stream {
    pub fn buffer_partial_frame(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        check_size_limit(self.unfinished.len() + bytes.len(), MAX_EVENT_BYTES, "one event")?;
        self.unfinished.extend_from_slice(bytes);
        Ok(())
    }
}

pub(crate) fn check_size_limit(size: usize, limit: usize, what: &str) -> Result<(), Failure> {
    if size <= limit {
        return Ok(());
    }
    Err(Failure::new(Reason::BadResponse, format!("{what} exceeds pinchhit's limit of {} MiB", limit >> 20)))
}
