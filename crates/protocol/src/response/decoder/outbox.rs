//! Provider bytes queued for a client of the same API.

use std::collections::VecDeque;

use bytes::Bytes;

/// More chunks than this are joined into one write.
const MAX_CHUNKS: usize = 8;

#[derive(Debug, Default)]
pub(crate) struct Outbox {
    pieces: VecDeque<Bytes>,
}

impl Outbox {
    pub fn push(&mut self, piece: Bytes) {
        if !piece.is_empty() {
            self.pieces.push_back(piece);
        }
    }

    /// Passes the first `length` bytes to `send`.
    pub fn take(&mut self, length: usize, mut send: impl FnMut(Bytes)) {
        let mut joined = (self.pieces.len() > MAX_CHUNKS).then(|| Vec::with_capacity(length));
        let mut left = length;
        while left > 0
            && let Some(mut piece) = self.pieces.pop_front()
        {
            if piece.len() > left {
                self.pieces.push_front(piece.split_off(left));
            }
            left -= piece.len();
            match &mut joined {
                Some(joined) => joined.extend_from_slice(&piece),
                None => send(piece),
            }
        }
        if let Some(joined) = joined.filter(|joined| !joined.is_empty()) {
            send(joined.into());
        }
    }
}
