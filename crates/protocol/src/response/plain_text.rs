//! Decodes a Chat Completions stream to plain text, for the built-in chat.

use crate::ProviderProtocol;
use crate::framing::sse::{Frame, FrameEnd};
use crate::ir::event::{Event, Stop, TextKind};
use crate::response::event_buffer::EventBuffer;
use crate::response::event_decoder::EventDecoder;
use json::{Index, Str};

/// Consumes the output of a [`ClientResponse`](crate::ClientResponse), which may be in the provider's own dialect of
/// Chat.
pub struct PlainText {
    frame_end: FrameEnd,
    frame: Vec<u8>,
    reader: Box<dyn EventDecoder>,
    event_buffer: EventBuffer,
}

impl Default for PlainText {
    fn default() -> Self {
        let (frame_end, frame) = Default::default();
        Self {
            frame_end,
            frame,
            reader: ProviderProtocol::Chat.adapter().new_event_decoder(),
            event_buffer: EventBuffer::for_plain_text(),
        }
    }
}

impl PlainText {
    /// Returns the new text and the new reasoning.
    pub fn read(&mut self, mut data: &[u8]) -> (String, String) {
        while let Some(length) = self.frame_end.find(data) {
            self.frame.extend_from_slice(&data[..length]);
            data = &data[length..];
            self.read_frame();
        }
        self.frame.extend_from_slice(data);
        self.take()
    }

    /// Returns the text that was buffered as a possible start of a tag.
    pub fn finish(&mut self) -> (String, String) {
        self.read_frame();
        // Only tool calls can fail here, and the chat has none.
        let _ = self.event_buffer.finalize(Stop::Finished);
        self.take()
    }

    pub fn hit_output_limit(&self) -> bool {
        self.event_buffer.stop == Some(Stop::Length)
    }

    fn read_frame(&mut self) {
        if let Frame::Data(data) = Frame::parse(&self.frame)
            && let Ok(json) = Index::default().parse(&data)
        {
            self.event_buffer.frame = Default::default();
            // The stream was already validated, so an unknown event is the end marker or a vendor extension.
            let _ = self.reader.decode(json, &mut self.event_buffer);
        }
        self.frame.clear();
    }

    fn take(&mut self) -> (String, String) {
        let (mut text, mut reasoning) = (String::new(), String::new());
        for event in self.event_buffer.events.drain(..) {
            if let Event::Delta(text_kind, span) = event {
                let words = if text_kind == TextKind::Text { &mut text } else { &mut reasoning };
                words.push_str(&Str::from_escaped(&self.event_buffer.buffer[span]).decode());
            }
        }
        self.event_buffer.buffer.clear();
        (text, reasoning)
    }
}
