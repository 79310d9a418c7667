//! A queue from request handlers to the background thread.

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

/// Drops items beyond `CAPACITY`, so a slow consumer neither blocks a producer nor uses unbounded memory.
pub(super) struct BoundedQueue<T, const CAPACITY: usize> {
    items: Mutex<Vec<T>>,
    not_empty: Notify,
}

impl<T, const CAPACITY: usize> Default for BoundedQueue<T, CAPACITY> {
    fn default() -> Self {
        Self { items: Mutex::default(), not_empty: Notify::new() }
    }
}

impl<T, const CAPACITY: usize> BoundedQueue<T, CAPACITY> {
    /// Returns `false` if the queue is full.
    pub(super) fn try_push(&self, item: T) -> bool {
        let mut items = self.items.lock();
        let length = items.len();
        items.extend((length < CAPACITY).then_some(item));
        drop(items);
        if length == 0 {
            self.not_empty.notify_one();
        }
        length < CAPACITY
    }

    pub(super) fn take_all(&self) -> Vec<T> {
        std::mem::take(&mut self.items.lock())
    }

    /// Returns `None` once `stop` is cancelled and the queue is empty. Cancel-safe.
    pub(super) async fn wait_for_items(&self, stop: &CancellationToken) -> Option<Vec<T>> {
        loop {
            let items = self.take_all();
            if !items.is_empty() || stop.is_cancelled() {
                return Some(items).filter(|items| !items.is_empty());
            }
            stop.run_until_cancelled(self.not_empty.notified()).await;
        }
    }
}
