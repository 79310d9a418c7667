//! Decompresses a response. pinchhit sends `accept-encoding: identity`, but a provider's proxy may ignore that.

use std::io::{self, Write};
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use flate2::write::MultiGzDecoder;
use http::HeaderMap;
use http::header::CONTENT_ENCODING;
use protocol::{Failure, Reason};
use tokio::task::coop;

use crate::coop::charge_budget;

type Chunk = Poll<Result<Option<Bytes>, Failure>>;

pub(crate) struct GzipDecoder {
    decoder: MultiGzDecoder<Vec<u8>>,
    input: Bytes,
}

impl GzipDecoder {
    pub(crate) fn for_response(headers: &HeaderMap) -> Option<Box<Self>> {
        let encoding = headers.get(CONTENT_ENCODING)?.as_bytes();
        let is_gzip = encoding.eq_ignore_ascii_case(b"gzip") || encoding.eq_ignore_ascii_case(b"x-gzip");
        is_gzip.then(|| Box::new(Self { decoder: MultiGzDecoder::new(Vec::new()), input: Bytes::new() }))
    }

    /// Yields tens of kilobytes at a time, so that the limits on a response hold at any compression ratio.
    pub(crate) fn poll(
        &mut self,
        context: &mut Context<'_>,
        mut poll_input: impl FnMut(&mut Context<'_>) -> Chunk,
    ) -> Chunk {
        while self.input.is_empty() {
            let Some(input) = ready!(poll_input(context))? else {
                return Poll::Ready(self.verify_checksum().map(|()| None));
            };
            self.input = input;
        }
        ready!(coop::poll_proceed(context)).made_progress();
        let length = self.decoder.write(&self.input).and_then(|length| self.decoder.flush().map(|()| length));
        self.input.advance(length.map_err(build_failure)?);
        let output = std::mem::take(self.decoder.get_mut());
        charge_budget(output.len(), context);
        Poll::Ready(Ok(Some(output.into())))
    }

    /// A truncated gzip stream is accepted: the response decoder detects an incomplete answer.
    fn verify_checksum(&mut self) -> Result<(), Failure> {
        match self.decoder.try_finish() {
            Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => Err(build_failure(error)),
            _ => Ok(()),
        }
    }
}

fn build_failure(error: io::Error) -> Failure {
    Failure::new(Reason::BadResponse, format!("the reply is not the gzip that it claims: {error}"))
}
