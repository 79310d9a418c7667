//! The counters of a response, with the semantics of the provider's API.

use json::Value;

use crate::{ServiceTier, Usage};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Counter {
    Input,
    ToolInput,
    CacheRead,
    CacheWrite,
    LongCacheWrite,
    Output,
    Reasoning,
    Total,
    /// The `sequence_number` of a Responses event.
    Sequence,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct TokenCounts {
    reported: [u64; 9],
    /// Input, cache reads, cache writes and output that Anthropic bills but leaves out of its totals.
    pub compactions: [u64; 4],
    pub service_tier: Option<ServiceTier>,
    pub is_regional: bool,
}

impl TokenCounts {
    #[inline]
    pub fn set(&mut self, counter: Counter, value: u64) {
        self.reported[counter as usize] = value;
    }

    /// Keeps the earlier tier if `name` states none.
    pub fn record_service_tier(&mut self, name: Value<'_>) {
        self.service_tier = ServiceTier::parse(name).or(self.service_tier);
    }

    /// Copies the counts as reported, without API-specific corrections.
    pub fn to_usage(self) -> Usage {
        let counters = [Counter::Input, Counter::CacheRead, Counter::CacheWrite, Counter::Output];
        let [input, cache_read, cache_write, output] =
            std::array::from_fn(|index| self.get(counters[index]).saturating_add(self.compactions[index]));
        Usage {
            input,
            cache_read,
            cache_write,
            long_cache_write: self.get(Counter::LongCacheWrite).min(cache_write),
            output,
            reasoning: self.get(Counter::Reasoning),
            estimated: false,
            service_tier: self.service_tier,
            is_regional: self.is_regional,
        }
    }

    pub fn get(&self, counter: Counter) -> u64 {
        self.reported[counter as usize]
    }
}
