//! Limits on the memory that all requests take together, all replies, and the work on large requests.

use std::io;
use std::num::NonZero;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread::available_parallelism;

use bytes::Bytes;
use json::Pieces;
use platform::run_blocking;
use tokio::sync::Semaphore;

pub static REQUESTS: MemoryBudget = MemoryBudget::new(1 << 30);
pub(crate) static REPLIES: MemoryBudget = MemoryBudget::new(1 << 30);

pub const NO_ROOM_FOR_REQUEST: &str =
    "pinchhit is holding 1 GiB of requests, which is its limit. Try again when some have ended.";

/// Translating takes up to 76 times a request's size. A larger request is worked on alone, and takes no more than this
/// much can, since the number of its values is limited.
const MOST_BYTES_AT_WORK: usize = 16 << 20;
static AT_WORK: Semaphore = Semaphore::const_new(MOST_BYTES_AT_WORK);
/// The least that any work counts as. More threads than cores would be no faster, and each keeps memory of its own.
static ONE_CORES_PART: LazyLock<usize> =
    LazyLock::new(|| MOST_BYTES_AT_WORK / available_parallelism().map_or(1, NonZero::get));
/// A smaller copy is not counted, so that a small request touches no shared counter for it.
const SMALLEST_COUNTED_COPY: usize = 32 * 1024;

/// Does the work on a large request of this `size` in its turn, on a thread where it holds up no stream.
pub async fn run_blocking_limited<T: Send + 'static>(
    size: usize,
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<T> {
    let permit = AT_WORK.acquire_many(size.clamp(*ONE_CORES_PART, MOST_BYTES_AT_WORK) as u32).await;
    // The work goes on if its caller leaves, so the permit goes with it.
    run_blocking(move || (work(), permit).0).await
}

/// Counts what `body` does not share with the request's `text`, until it has been sent. False if there is no room.
#[must_use]
pub(crate) fn count_copy(pool: &'static MemoryBudget, body: &mut Pieces, text: &[u8]) -> bool {
    let is_copied = |piece: &Bytes| !text.as_ptr_range().contains(&piece.as_ptr());
    let copied = body.iter().filter(|piece| is_copied(piece)).map(Bytes::len).sum();
    if copied < SMALLEST_COUNTED_COPY {
        return true;
    }
    let mut share = pool.create_permit();
    let has_room = share.grow_to(copied);
    // The copied pieces are parts of one buffer, which goes with the last.
    if let Some(last) = body.iter_mut().rfind(|piece| is_copied(piece)) {
        *last = Bytes::from_owner(Counted { piece: std::mem::take(last), _share: share });
    }
    has_room
}

struct Counted {
    piece: Bytes,
    _share: MemoryPermit,
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.piece
    }
}

pub struct MemoryBudget {
    taken: AtomicUsize,
    limit: usize,
}

impl MemoryBudget {
    const fn new(limit: usize) -> Self {
        Self { taken: AtomicUsize::new(0), limit }
    }

    pub fn create_permit(&'static self) -> MemoryPermit {
        MemoryPermit { pool: self, bytes: 0 }
    }
}

/// Dropping it gives its bytes back.
pub struct MemoryPermit {
    pool: &'static MemoryBudget,
    bytes: usize,
}

impl MemoryPermit {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// False if the pool has no room. The share never shrinks, as a buffer that has grown does not.
    #[must_use]
    pub fn grow_to(&mut self, bytes: usize) -> bool {
        let Some(more @ 1..) = bytes.checked_sub(self.bytes) else { return true };
        let with_more = |taken: usize| Some(taken + more).filter(|&taken| taken <= self.pool.limit);
        let has_room = self.pool.taken.try_update(Relaxed, Relaxed, with_more).is_ok();
        self.bytes += if has_room { more } else { 0 };
        has_room
    }
}

impl Drop for MemoryPermit {
    fn drop(&mut self) {
        if self.bytes > 0 {
            self.pool.taken.fetch_sub(self.bytes, Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_counts_until_it_is_dropped_and_a_slice_of_the_request_does_not() {
        static POOL: MemoryBudget = MemoryBudget::new(100_000);
        let text = Bytes::from(vec![b'a'; 1 << 20]);
        let body = || Pieces::from_iter([vec![b'b'; 30_000].into(), text.slice(9..), vec![b'c'; 30_000].into()]);
        let mut first = body();
        assert!(count_copy(&POOL, &mut first, &text) && first == body());
        assert!(!count_copy(&POOL, &mut body(), &text));
        drop(first);
        assert!(count_copy(&POOL, &mut body(), &text));
    }

    #[tokio::test]
    async fn work_waits_for_room_even_if_the_caller_of_the_work_before_it_has_left() {
        let ((finish, finished), (begin, begun)) = (std::sync::mpsc::channel(), tokio::sync::oneshot::channel());
        let first = tokio::spawn(run_blocking_limited(64 << 20, move || (begin.send(()), finished.recv())));
        begun.await.unwrap();
        first.abort();
        assert!(first.await.unwrap_err().is_cancelled() && AT_WORK.available_permits() == 0);
        finish.send(()).unwrap();
        assert_eq!(run_blocking_limited(1, || "second").await.unwrap(), "second");
    }

    #[test]
    fn a_refused_share_takes_nothing_and_a_dropped_one_makes_room() {
        static POOL: MemoryBudget = MemoryBudget::new(10);
        let (mut first, mut second) = (POOL.create_permit(), POOL.create_permit());
        assert!(first.grow_to(6) && !second.grow_to(5) && second.grow_to(4));
        assert!(first.grow_to(2) && !second.grow_to(5));
        drop(first);
        assert!(second.grow_to(10) && !second.grow_to(11));
    }
}
