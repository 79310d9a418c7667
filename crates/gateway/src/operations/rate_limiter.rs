//! A rate limiter that uses the generic cell rate algorithm.

use std::time::{Duration, Instant};

/// Admits `burst` events at once, and then one per `interval`.
pub(super) struct RateLimiter {
    interval: Duration,
    burst: u32,
    /// When the whole burst is available again.
    replenished_at: Option<Instant>,
}

impl RateLimiter {
    pub(super) fn new(interval: Duration, burst: u32) -> Self {
        Self { interval, burst, replenished_at: None }
    }

    pub(super) fn try_acquire(&mut self, now: Instant) -> bool {
        let replenished_at = self.replenished_at.unwrap_or(now).max(now) + self.interval;
        let is_allowed = replenished_at <= now + self.interval * self.burst;
        if is_allowed {
            self.replenished_at = Some(replenished_at);
        }
        is_allowed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn admits_the_burst_and_then_one_per_interval() {
        let (mut limiter, start) = (RateLimiter::new(Duration::from_secs(60), 3), Instant::now());
        let allowed: Vec<_> =
            (0..200).filter(|&second| limiter.try_acquire(start + Duration::from_secs(second))).collect();
        assert_eq!(allowed, [0, 1, 2, 60, 120, 180]);
    }
}
