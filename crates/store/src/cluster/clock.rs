//! Converts between this process's `Instant`s and the Valkey server's clock, which all replicas share.

use std::time::{Duration, Instant};

/// One sample of the server's clock: `micros` since the Unix epoch at the local `instant`.
#[derive(Clone, Copy, Debug)]
pub(super) struct ServerClock {
    instant: Instant,
    micros: u64,
    round_trip: Duration,
}

impl ServerClock {
    pub(super) fn new(sent: Instant, received: Instant, micros: u64) -> Self {
        let round_trip = received - sent;
        Self { instant: sent + round_trip / 2, micros, round_trip }
    }

    /// A sample with a longer round trip is less precise, so it is used only once the clocks may have drifted further.
    pub(super) fn add_sample(&mut self, sample: Self) {
        if sample.round_trip <= self.round_trip + (sample.instant - self.instant) / 1000 {
            *self = sample;
        }
    }

    pub(super) fn to_micros(self, instant: Instant) -> u64 {
        let (after, before) = (instant - self.instant, self.instant - instant);
        (self.micros + after.as_micros() as u64).saturating_sub(before.as_micros() as u64)
    }

    pub(super) fn to_instant(self, micros: u64) -> Option<Instant> {
        match micros.checked_sub(self.micros) {
            Some(after) => self.instant.checked_add(Duration::from_micros(after)),
            None => self.instant.checked_sub(Duration::from_micros(self.micros - micros)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn a_delayed_sample_does_not_move_the_clock() {
        let start = Instant::now();
        let mut clock = ServerClock::new(start, start, 0);
        clock.add_sample(ServerClock::new(start + SECOND, start + 2 * SECOND, 2_000_000));
        assert_eq!(clock.to_micros(start + 3 * SECOND), 3_000_000);
        clock.add_sample(ServerClock::new(start + 4 * SECOND, start + 4 * SECOND, 9_000_000));
        assert_eq!(clock.to_micros(start + 5 * SECOND), 10_000_000);
    }
}
