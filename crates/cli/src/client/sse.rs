//! Reads the gateway's own event streams, in which every event is JSON.

use std::time::Duration;

use protocol::{Frame, FrameEnd};
use reqwest::Response;
use serde::de::DeserializeOwned;

/// Three of the gateway's heartbeats.
const LONGEST_SILENCE: Duration = Duration::from_secs(45);

pub struct Stream {
    response: Response,
    buffer: Vec<u8>,
    frame_end: FrameEnd,
    /// How much of `buffer` it has seen.
    searched: usize,
}

impl Stream {
    pub fn new(response: Response) -> Self {
        Self { response, buffer: Vec::new(), frame_end: FrameEnd::default(), searched: 0 }
    }

    /// The next event that is a `T`, or `None` once the stream has ended or broken. Safe to cancel.
    pub async fn next<T: DeserializeOwned>(&mut self) -> Option<T> {
        loop {
            while let Some(length) = self.frame_end.find(&self.buffer[self.searched..]) {
                let frame = self.buffer.drain(..self.searched + length);
                self.searched = 0;
                if let Frame::Data(json) = Frame::parse(frame.as_slice())
                    && let Ok(event) = serde_json::from_slice(&json)
                {
                    return Some(event);
                }
            }
            self.searched = self.buffer.len();
            let chunk = tokio::time::timeout(LONGEST_SILENCE, self.response.chunk()).await.ok()?.ok()??;
            self.buffer.extend_from_slice(&chunk);
        }
    }
}
