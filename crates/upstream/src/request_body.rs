//! A request body that is written from its slices, without joining them.

use std::collections::VecDeque;
use std::io::IoSlice;

use bytes::{Buf, Bytes};
use json::Pieces;

/// Each slice is dropped once it has been written.
pub(crate) struct RequestBody {
    slices: VecDeque<Bytes>,
    remaining: usize,
}

impl RequestBody {
    pub(crate) fn new(pieces: Pieces) -> Self {
        let slices: VecDeque<_> = pieces.into_iter().filter(|slice| !slice.is_empty()).collect();
        Self { remaining: slices.iter().map(Bytes::len).sum(), slices }
    }
}

impl Buf for RequestBody {
    fn remaining(&self) -> usize {
        self.remaining
    }

    fn chunk(&self) -> &[u8] {
        self.slices.front().map_or(&[], |slice| slice)
    }

    fn chunks_vectored<'a>(&'a self, outputs: &mut [IoSlice<'a>]) -> usize {
        outputs.iter_mut().zip(&self.slices).map(|(output, slice)| *output = IoSlice::new(slice)).count()
    }

    fn advance(&mut self, mut count: usize) {
        self.remaining -= count;
        while let Some(whole) = self.slices.pop_front_if(|slice| slice.len() <= count) {
            count -= whole.len();
        }
        if let Some(first) = self.slices.front_mut() {
            first.advance(count);
        }
    }
}
