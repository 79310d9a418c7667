//! The byte stream under an HTTP connection.

use std::io::{self, ErrorKind, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::coop::charge_budget;

pub(crate) const CLOSED_BY_SERVER: &str = "the server closed it";

pub(crate) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub(crate) struct Socket {
    stream: Box<dyn Stream>,
    read_flag: ReadFlag,
}

/// Set whenever its [`Socket`] receives bytes.
#[derive(Clone, Default)]
pub(crate) struct ReadFlag(Arc<AtomicBool>);

impl ReadFlag {
    pub(crate) fn is_set(&self) -> bool {
        self.0.load(Relaxed)
    }

    /// Clears the flag, and returns whether it was set.
    pub(crate) fn take(&self) -> bool {
        self.0.swap(false, Relaxed)
    }
}

impl Socket {
    pub(crate) fn new(stream: Box<dyn Stream>) -> (Self, ReadFlag) {
        let read_flag = ReadFlag::default();
        (Self { stream, read_flag: read_flag.clone() }, read_flag)
    }
}

/// A server that rejects a request may close before it has read it all, and its response says why. So a write to a
/// closed connection stays pending, and the read side, which is then ready, delivers the response or the error.
fn defer_to_read<T>(result: Poll<io::Result<T>>) -> Poll<io::Result<T>> {
    match ready!(result) {
        Err(error) if matches!(error.kind(), ErrorKind::BrokenPipe | ErrorKind::ConnectionReset) => Poll::Pending,
        result => Poll::Ready(result),
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let capacity = buffer.remaining();
        ready!(Pin::new(&mut self.stream).poll_read(context, buffer)).map_err(|error| match error.kind() {
            // Many servers omit TLS close_notify, which rustls reports with a link to its manual.
            ErrorKind::UnexpectedEof => io::Error::new(ErrorKind::UnexpectedEof, CLOSED_BY_SERVER),
            _ => error,
        })?;
        if buffer.remaining() < capacity {
            self.read_flag.0.store(true, Relaxed);
            charge_budget(capacity - buffer.remaining(), context);
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let length = ready!(defer_to_read(Pin::new(&mut self.stream).poll_write_vectored(context, slices)))?;
        charge_budget(length, context);
        Poll::Ready(Ok(length))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        defer_to_read(Pin::new(&mut self.stream).poll_flush(context))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
