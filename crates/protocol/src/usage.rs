use json::Value;
use serde::{Deserialize, Serialize};

use crate::Request;

/// For estimates, where nothing has been counted.
pub(crate) const BYTES_PER_TOKEN: usize = 4;

/// Token counts with one meaning, whichever API reported them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// All input, cache reads and writes included.
    pub input: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    /// The part of `cache_write` with the longer lifetime: 1 hour at Anthropic, 12 hours at OpenAI.
    pub long_cache_write: u64,
    /// All output, reasoning included.
    pub output: u64,
    pub reasoning: u64,
    /// The provider reported nothing, so the counts come from bytes.
    pub estimated: bool,
    /// `None` if the provider reported none.
    pub service_tier: Option<ServiceTier>,
    /// Inference was restricted to one region, which has a surcharge.
    pub is_regional: bool,
}

impl Usage {
    pub fn has_tokens(&self) -> bool {
        self.input > 0 || self.output > 0
    }
}

/// A class of processing with its own prices.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ServiceTier {
    #[default]
    Standard,
    Flex,
    /// Also called fast mode.
    Priority,
    Ultrafast,
    /// A tier without a list price, such as reserved capacity, or one with an unknown name.
    Other,
}

impl ServiceTier {
    /// Parses OpenAI's and Gemini's `service_tier`, or Vertex's `trafficType`. `None` if no tier has been chosen.
    pub(crate) fn parse(name: Value<'_>) -> Option<Self> {
        Some(match name.str().escaped() {
            b"" | b"auto" | b"unspecified" | b"TRAFFIC_TYPE_UNSPECIFIED" => return None,
            b"default" | b"standard" | b"standard_only" | b"on_demand" | b"ON_DEMAND" => Self::Standard,
            b"flex" | b"ON_DEMAND_FLEX" => Self::Flex,
            b"priority" | b"fast" | b"ON_DEMAND_PRIORITY" => Self::Priority,
            b"ultrafast" => Self::Ultrafast,
            _ => Self::Other,
        })
    }
}

impl Request {
    /// The tier that the client requested. The provider may use another.
    pub fn get_service_tier(&self) -> Option<ServiceTier> {
        let [speed, tier] = self.body().pick_either_case(["speed", "serviceTier"]);
        ServiceTier::parse(if speed.is("fast") { speed } else { tier })
    }

    /// Whether the client selected OpenAI's 12-hour cache, which the response's usage does not distinguish.
    pub fn has_long_cache_option(&self) -> bool {
        self.body().get("prompt_cache_options").get("ttl").is("12h")
    }

    /// Whether any input may be cached with the longer lifetime. False positives are possible.
    pub fn may_write_long_cache(&self) -> bool {
        self.has_long_cache_option() || memchr::memmem::find(self.text(), br#""1h""#).is_some()
    }
}
