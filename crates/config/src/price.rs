//! What a model's tokens cost.

use protocol::{ServiceTier, Usage};
use schemars::JsonSchema;
use serde::Deserialize;

const MILLION: f64 = 1e6;
/// Anthropic's rate for a one-hour cache write, as a multiple of the input rate.
const LONG_CACHE_WRITE_MULTIPLIER: f64 = 2.0;

/// US dollars per million tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Rates {
    #[schemars(range(min = 0))]
    pub input: f64,
    #[schemars(range(min = 0))]
    pub output: f64,
    /// The default is the input rate.
    #[schemars(range(min = 0))]
    pub cache_read: Option<f64>,
    /// The default is the input rate.
    #[schemars(range(min = 0))]
    pub cache_write: Option<f64>,
    #[serde(skip)]
    pub(crate) long_cache_write: Option<f64>,
}

impl Rates {
    fn compute_cost(&self, usage: &Usage) -> f64 {
        let cache_write = self.cache_write.unwrap_or(self.input);
        let long_cache_write =
            self.long_cache_write.unwrap_or(cache_write.max(self.input * LONG_CACHE_WRITE_MULTIPLIER));
        let uncached = usage.input.saturating_sub(usage.cache_read).saturating_sub(usage.cache_write);
        let millionths = uncached as f64 * self.input
            + usage.cache_read as f64 * self.cache_read.unwrap_or(self.input)
            + usage.cache_write.saturating_sub(usage.long_cache_write) as f64 * cache_write
            + usage.long_cache_write as f64 * long_cache_write
            + usage.output as f64 * self.output;
        millionths / MILLION
    }
}

/// The rates for all tokens of a request in `tier` that has more than `threshold` input tokens.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Band {
    pub tier: ServiceTier,
    pub threshold: u64,
    pub rates: Rates,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Price {
    /// The standard tier's rates below every threshold.
    pub(crate) base: Rates,
    /// Each tier's bands are sorted by `threshold`.
    pub(crate) bands: Vec<Band>,
    /// Applies if [`Usage::is_regional`].
    pub(crate) regional_multiplier: f64,
}

impl From<Rates> for Price {
    fn from(base: Rates) -> Price {
        Price { base, bands: Vec::new(), regional_multiplier: 1.0 }
    }
}

impl Price {
    pub fn is_free(&self) -> bool {
        self.base.compute_cost(&Usage { input: 3, cache_read: 1, cache_write: 1, output: 1, ..Usage::default() }) == 0.0
    }

    /// Returns US dollars, or `None` if the price of the usage's service tier is unknown.
    pub fn compute_cost(&self, usage: &Usage) -> Option<f64> {
        let standard = self.find_band(ServiceTier::Standard, usage);
        let rates = match usage.service_tier.unwrap_or_default() {
            tier if tier == ServiceTier::Standard || self.is_free() => standard.map_or(&self.base, |band| &band.rates),
            tier => {
                // A tier's short-context rates do not apply where the standard tier has long-context ones.
                let threshold = standard.map_or(0, |band| band.threshold);
                &self.find_band(tier, usage).filter(|band| band.threshold >= threshold)?.rates
            }
        };
        Some(rates.compute_cost(usage) * if usage.is_regional { self.regional_multiplier } else { 1.0 })
    }

    /// Like [`compute_cost`](Self::compute_cost), but a tier without a price costs a multiple of the standard tier that
    /// is no lower than the multiples of the vendors' price lists.
    pub fn compute_cost_bound(&self, usage: &Usage) -> f64 {
        self.compute_cost(usage).unwrap_or_else(|| {
            let multiplier = match usage.service_tier.unwrap_or_default() {
                ServiceTier::Standard | ServiceTier::Flex => 1.0,
                ServiceTier::Priority | ServiceTier::Other => 2.5,
                ServiceTier::Ultrafast => 6.0,
            };
            multiplier * self.compute_cost_bound(&Usage { service_tier: None, ..*usage })
        })
    }

    fn find_band(&self, tier: ServiceTier, usage: &Usage) -> Option<&Band> {
        self.bands.iter().rfind(|band| band.tier == tier && (band.threshold == 0 || usage.input > band.threshold))
    }
}
