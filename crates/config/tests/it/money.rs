use std::sync::Arc;

use config::Model;
use policy::Money;
use protocol::{ServiceTier, Usage};

use crate::{KEYS, Scratch, file, load};

fn load_model(providers: &str, name: &str) -> Arc<Model> {
    let other_keys = ["MINIMAX_API_KEY", "ZAI_API_KEY", "OPENROUTER_API_KEY"].map(|variable| (variable, "test-key"));
    let config = Scratch::new(&[KEYS, &other_keys].concat()).load(file(providers, &format!("{name:?}"))).unwrap();
    Arc::clone(&config.models()[0])
}

fn cost(providers: &str, name: &str, input: u64) -> Option<f64> {
    let usage = Usage { input, cache_read: input / 2, output: 1_000_000, ..Usage::default() };
    load_model(providers, name).get_price()?.compute_cost(&usage)
}

#[test]
fn an_unknown_price_is_not_zero() {
    assert_eq!(cost("", "openai/not-in-the-catalogue", 0), None);
    assert_eq!(cost("lab: { baseUrl: 'http://127.0.0.1:9/v1' }", "lab/gpt-4o", 0), None);
    assert_eq!(cost("", "litellm/gpt-4o", 0), None);
    assert_eq!(cost("", "ollama/qwen3:cloud", 0), None);
    assert_eq!(cost("", "ollama/qwen3", 0), Some(0.0));
}

#[test]
fn the_file_overrides_the_catalogue() {
    let window =
        |providers| load(&file(providers, "'openai/gpt-4o-2024-08-06'")).main().chain.candidates[0].context_window;
    assert_eq!((cost("", "openai/gpt-4o-2024-08-06", 0), window("")), (Some(10.0), Some(128_000)));
    let entry = "openai: { models: [{ id: 'gpt-4o-2024-08-06', contextWindow: 9e3, cost: { input: 2, output: 3 } }] }";
    assert_eq!((cost(entry, "openai/gpt-4o-2024-08-06", 1_000_000), window(entry)), (Some(5.0), Some(9000)));
}

#[test]
fn current_models_have_a_price_and_limits() {
    for (name, window, input_limit, output_limit) in [
        ("anthropic/claude-sonnet-5-6", 1_000_000, None, 128_000),
        ("openai/gpt-6.2-sol", 1_050_000, Some(922_000), 128_000),
        ("openai/gpt-6.2-sol-2027-02-01", 1_050_000, Some(922_000), 128_000),
        ("openai/gpt-5.4-mini", 400_000, Some(272_000), 128_000),
        ("google/gemini-3.8-flash", 1_048_576, None, 65_536),
        ("minimax/MiniMax-M4", 1_000_000, None, 256_000),
        ("zai/glm-5.4", 1_000_000, None, 128_000),
        ("openrouter/anthropic/claude-sonnet-5.6", 1_000_000, None, 128_000),
    ] {
        let model = load_model("", name);
        let facts = model.target.facts();
        assert_eq!(
            (facts.context_window, facts.input_limit, facts.max_tokens),
            (Some(window), input_limit, Some(output_limit)),
            "{name}"
        );
        assert!(facts.is_max_tokens_from_catalogue && model.get_price().is_some(), "{name}");
    }
}

#[test]
fn cost_depends_on_cache_lifetime_context_length_tier_and_region() {
    let input = |input, tier| Usage { input, service_tier: Some(tier), ..Usage::default() };
    let short = input(100_000, ServiceTier::Standard);
    let cache_write = |long_cache_write| Usage { cache_write: 100_000, long_cache_write, ..short };
    // The model, its usage, the cost that is displayed, and the cost that a budget counts.
    for (name, usage, expected_cost, expected_bound) in [
        ("anthropic/claude-sonnet-4-6", cache_write(0), Some(0.375), 0.375),
        ("anthropic/claude-sonnet-4-6", cache_write(40_000), Some(0.465), 0.465),
        ("anthropic/claude-3-7-sonnet-latest", cache_write(100_000), Some(0.6), 0.6),
        ("anthropic/claude-sonnet-4-6", Usage { is_regional: true, ..short }, Some(0.33), 0.33),
        ("anthropic/claude-opus-5-5", input(100_000, ServiceTier::Priority), Some(0.8), 0.8),
        ("openai/gpt-5.4", input(272_000, ServiceTier::Standard), Some(0.68), 0.68),
        ("openai/gpt-5.4", input(300_000, ServiceTier::Standard), Some(1.5), 1.5),
        ("openai/gpt-5.4", input(100_000, ServiceTier::Flex), Some(0.125), 0.125),
        ("openai/gpt-5.4", input(100_000, ServiceTier::Priority), Some(0.5), 0.5),
        ("openai/gpt-5.4", input(300_000, ServiceTier::Priority), None, 3.75),
        ("openai/gpt-5.4", input(100_000, ServiceTier::Ultrafast), None, 1.5),
        ("ollama/qwen3", input(100_000, ServiceTier::Priority), Some(0.0), 0.0),
    ] {
        let price = &load_model("", name).budget_price;
        let actual =
            (price.compute_cost(&usage).map(Money::from_usd), Money::from_usd(price.compute_cost_bound(&usage)));
        assert_eq!(actual, (expected_cost.map(Money::from_usd), Money::from_usd(expected_bound)), "{name}: {usage:?}");
    }
}

#[test]
fn a_budget_counts_an_unlisted_model_at_its_providers_highest_rates_and_warns() {
    let chain =
        "{ primary: 'openai/odd-1', fallbacks: ['openai/gpt-4o', 'anthropic/odd-2'], fallbackBudget: { dailyUsd: 5 } }";
    let config = load(&file("", chain));
    let messages: Vec<_> = config.warnings.iter().map(|problem| problem.message.as_str()).collect();
    let expected = "the price of `anthropic/odd-2` is unknown, so this budget counts $10 per million input tokens and \
                    $50 per million output tokens";
    assert_eq!(messages, [expected]);

    let text = "{ agents: { defaults: { model: 'openai/odd-1' } }, clients: [{ id: 'a', token: 't', dailyUsd: 1 }] }";
    assert!(load(text).warnings.iter().any(|warning| warning.message.contains("`openai/odd-1` is unknown")));
}

#[test]
fn a_subagent_spends_its_agents_budget() {
    let config = load(
        "{ agents: { defaults: { model: { primary: 'ollama/a', fallbackBudget: { dailyUsd: 5 } },
                                 subagents: { model: 'ollama/b' } },
                     entries: { coder: { subagents: { model: { fallbackBudget: { dailyUsd: 1 } } } } } } }",
    );
    let budgets: Vec<_> = config.agents().iter().map(|route| (&*route.budget_account, route.fallback_budget)).collect();
    assert_eq!(
        budgets,
        [("main", Some(5.0)), ("main", Some(5.0)), ("coder", Some(5.0)), ("coder:subagent", Some(1.0))]
    );
}
