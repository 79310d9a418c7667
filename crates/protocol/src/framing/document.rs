//! Buffers a response body that is one JSON document.

use bytes::Bytes;

use super::{MAX_HELD_BYTES, check_size_limit};
use crate::Failure;

/// A body that arrives in one chunk is not copied.
#[derive(Debug, Default)]
pub(crate) struct Document {
    only: Bytes,
    joined: Vec<u8>,
}

impl Document {
    pub fn push(&mut self, data: Bytes) -> Result<(), Failure> {
        check_size_limit(self.only.len() + self.joined.len() + data.len(), MAX_HELD_BYTES, "the response body")?;
        if self.only.is_empty() && self.joined.is_empty() {
            self.only = data;
        } else {
            self.joined.extend_from_slice(&std::mem::take(&mut self.only));
            self.joined.extend_from_slice(&data);
        }
        Ok(())
    }

    pub fn byte_count(&self) -> usize {
        self.only.len() + self.joined.len()
    }

    pub fn bytes(&self) -> &[u8] {
        if self.joined.is_empty() { &self.only } else { &self.joined }
    }

    pub fn into_bytes(self) -> Bytes {
        if self.joined.is_empty() { self.only } else { self.joined.into() }
    }
}
