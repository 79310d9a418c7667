//! A client's requests in the last minute.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

const MINUTE: Duration = Duration::from_secs(60);
const SLOT: Duration = Duration::from_secs(1);

#[derive(Debug)]
struct Slot {
    first: Instant,
    /// All of a slot's requests count until its last is a minute old, so no minute ever holds more than the limit.
    last: Instant,
    count: u64,
}

#[derive(Debug, Default)]
pub(super) struct LastMinute {
    slots: VecDeque<Slot>,
    count: u64,
    untold: u32,
}

impl LastMinute {
    /// On refusal, how long it is until there is room.
    pub(super) fn admit(&mut self, limit: u32, now: Instant) -> Result<(), Duration> {
        self.expire(now);
        if self.count >= limit.into() {
            let mut left = self.count;
            let decisive = self.slots.iter().find(|slot| {
                left -= slot.count;
                left < limit.into()
            });
            return Err(decisive.map_or(MINUTE, |slot| (slot.last + MINUTE).saturating_duration_since(now)));
        }
        self.add(1, now);
        self.untold = self.untold.saturating_add(1);
        Ok(())
    }

    pub(super) fn add(&mut self, count: u32, now: Instant) {
        self.expire(now);
        self.count += u64::from(count);
        match self.slots.back_mut().filter(|slot| now < slot.first + SLOT) {
            Some(slot) => (slot.last, slot.count) = (now.max(slot.last), slot.count + u64::from(count)),
            None => self.slots.push_back(Slot { first: now, last: now, count: count.into() }),
        }
    }

    pub(super) fn take_untold(&mut self) -> u32 {
        std::mem::take(&mut self.untold)
    }

    fn expire(&mut self, now: Instant) {
        while let Some(slot) = self.slots.pop_front_if(|slot| slot.last + MINUTE <= now) {
            self.count -= slot.count;
        }
    }
}
