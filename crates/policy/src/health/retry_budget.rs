//! A model's retry budget, so that an outage does not multiply the load on it.

use std::time::Instant;

const WINDOW_SECONDS: usize = 10;
const FREE_RETRIES: u32 = 10;
const REQUESTS_PER_RETRY: u32 = 5;

#[derive(Clone, Copy, Debug, Default)]
struct Second {
    number: u64,
    requests: u32,
    retries: u32,
}

#[derive(Debug, Default)]
pub(crate) struct RetryBudget {
    origin: Option<Instant>,
    seconds: [Second; WINDOW_SECONDS],
}

impl RetryBudget {
    pub(crate) fn deposit(&mut self, now: Instant) {
        self.current(now).requests += 1;
    }

    pub(crate) fn withdraw(&mut self, now: Instant) -> bool {
        let current = self.current(now).number;
        let window = self.seconds.iter().filter(|second| second.number + WINDOW_SECONDS as u64 > current);
        let (requests, retries) = window.fold((0, 0), |sum, second| (sum.0 + second.requests, sum.1 + second.retries));
        let allowed = retries < FREE_RETRIES + requests / REQUESTS_PER_RETRY;
        self.current(now).retries += u32::from(allowed);
        allowed
    }

    fn current(&mut self, now: Instant) -> &mut Second {
        let number = now.saturating_duration_since(*self.origin.get_or_insert(now)).as_secs();
        let second = &mut self.seconds[number as usize % WINDOW_SECONDS];
        if second.number != number {
            *second = Second { number, ..Second::default() };
        }
        second
    }
}
