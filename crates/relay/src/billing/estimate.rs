//! Estimates for usage that the provider has not reported.

use std::time::Duration;

use config::Model;
use policy::{Estimate, Money};
use protocol::{Request, Usage};

/// The most output that [`Estimate::minimum`] counts. Agents state caps of 32,000 tokens and seldom use a tenth, so
/// requiring the whole cap would lock them out of a small budget.
const MAX_REQUIRED_OUTPUT_TOKENS: u64 = 4096;
/// The output limit that is assumed for a model without a known one.
const DEFAULT_OUTPUT_LIMIT: u64 = 128_000;
/// The speed that is assumed for hidden reasoning.
const REASONING_TOKENS_PER_SECOND: f64 = 100.0;

/// A provider bills for a prompt that it has begun to read, even if the call is cancelled before any content.
pub(crate) fn estimate_unanswered_usage(request: &Request) -> Usage {
    Usage { input: request.estimated_tokens(), estimated: true, ..Usage::default() }
}

pub(super) fn estimate_cost(request: &Request, model: &Model) -> Estimate {
    let compute_cost = |usage| Money::from_usd(model.budget_price.compute_cost_bound(&usage));
    let input = request.estimated_tokens();
    let required_output = request.output_cap().map_or(1, |cap| cap.min(MAX_REQUIRED_OUTPUT_TOKENS));
    let minimum = Usage { input, output: required_output.saturating_mul(request.choices()), ..Usage::default() };

    let uncached = Usage { output: get_max_output_tokens(request, model), ..minimum };
    let long_cache_write = if request.may_write_long_cache() { input } else { 0 };
    let cached = Usage { cache_write: input, long_cache_write, ..uncached };
    // The provider may use the standard tier in place of the requested one.
    let usages = [None, request.get_service_tier()]
        .into_iter()
        .flat_map(|service_tier| [uncached, cached].map(|usage| Usage { service_tier, ..usage }));
    Estimate { minimum: compute_cost(minimum), maximum: usages.map(compute_cost).max().unwrap_or_default() }
}

/// Adds what the provider may bill without having reported it: hidden reasoning for `duration`, and the requested tier.
pub(super) fn estimate_incomplete_usage(usage: &Usage, request: &Request, model: &Model, duration: Duration) -> Usage {
    let reasoning = if model.may_reason { (duration.as_secs_f64() * REASONING_TOKENS_PER_SECOND) as u64 } else { 0 };
    let hidden_output = reasoning.saturating_mul(request.choices()).min(get_max_output_tokens(request, model));
    let service_tier = usage.service_tier.or(request.get_service_tier());
    Usage { output: usage.output.max(hidden_output), service_tier, ..*usage }
}

/// Covers all choices.
fn get_max_output_tokens(request: &Request, model: &Model) -> u64 {
    let facts = model.target.facts();
    let default_limit = facts.context_window.map_or(DEFAULT_OUTPUT_LIMIT, |window| window.min(DEFAULT_OUTPUT_LIMIT));
    request.output_cap().or(facts.max_tokens).unwrap_or(default_limit).saturating_mul(request.choices())
}
