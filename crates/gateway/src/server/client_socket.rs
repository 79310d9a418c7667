//! A client's socket as hyper sees it: uploads are read in batches, and a write that stays blocked times out.

use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::FutureExt;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::task::yield_now;
use tokio::time::{Sleep, sleep};

/// How long a client may read nothing of a response that is waiting for it.
pub(super) const WRITE_TIMEOUT: Duration = Duration::from_secs(120);
const READ_BATCH_BYTES: usize = 256 * 1024;

#[derive(Default)]
pub(super) struct ReadBatcher {
    /// The length of the last read if it filled the buffer, or else 0.
    full_read_length: AtomicUsize,
}

pub(super) struct ClientSocket<'a, T> {
    stream: T,
    batcher: &'a ReadBatcher,
    /// Runs while a write is blocked.
    write_timer: Option<Pin<Box<Sleep>>>,
}

impl ReadBatcher {
    pub(super) fn wrap_stream<T>(&self, stream: T) -> ClientSocket<'_, T> {
        ClientSocket { stream, batcher: self, write_timer: None }
    }

    /// Polls `connection` again after each full read. hyper would yield instead, and a body would have left the CPU
    /// cache by the time it is complete.
    pub(super) async fn drive_connection<C: Future>(&self, mut connection: Pin<&mut C>) -> C::Output {
        loop {
            let batch = poll_fn(|context| {
                let mut byte_count = 0;
                while byte_count < READ_BATCH_BYTES {
                    self.full_read_length.store(0, Relaxed);
                    let polled = connection.as_mut().poll(context);
                    match self.full_read_length.load(Relaxed) {
                        length @ 1.. if polled.is_pending() => byte_count += length,
                        _ => return polled.map(Some),
                    }
                }
                Poll::Ready(None)
            });
            if let Some(output) = batch.await {
                return output;
            }
            // Lets the worker poll its other sockets. The first yield returns at once, since hyper has woken the task.
            yield_now().await;
            yield_now().await;
        }
    }
}

impl<T: AsyncRead + Unpin> AsyncRead for ClientSocket<'_, T> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let capacity = buffer.remaining();
        ready!(Pin::new(&mut self.stream).poll_read(context, buffer))?;
        self.batcher.full_read_length.store(if buffer.remaining() == 0 { capacity } else { 0 }, Relaxed);
        Poll::Ready(Ok(()))
    }
}

impl<T: AsyncWrite + Unpin> AsyncWrite for ClientSocket<'_, T> {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let result = Pin::new(&mut self.stream).poll_write_vectored(context, slices);
        if result.is_ready() {
            self.write_timer = None;
            return result;
        }
        ready!(self.write_timer.get_or_insert_with(|| Box::pin(sleep(WRITE_TIMEOUT))).poll_unpin(context));
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};
    use tokio::time::Instant;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn write_times_out_only_after_the_client_stops_reading() {
        let ((stream, mut client), batcher, start) = (duplex(10), ReadBatcher::default(), Instant::now());
        let read_interval = WRITE_TIMEOUT - Duration::from_secs(1);
        let read_slowly = async {
            for _ in 0..3 {
                sleep(read_interval).await;
                client.read_u8().await.unwrap();
            }
        };
        let mut socket = batcher.wrap_stream(stream);
        let (result, ()) = tokio::join!(socket.write_all(&[0; 100]), read_slowly);
        assert_eq!(result.unwrap_err().kind(), io::ErrorKind::TimedOut);
        assert_eq!(start.elapsed(), read_interval * 3 + WRITE_TIMEOUT);
    }
}
