//! The ledger as the admin API shows it.

use std::sync::Arc;

use config::{Client, Config, Route};
use policy::{Account, UsageTotals};
use relay::Relay;

use crate::api::{ClientUsage, Spend};

fn spend(tally: UsageTotals) -> Spend {
    Spend {
        primary_usd: tally.primary.usd(),
        fallback_usd: tally.fallback.usd(),
        unpriced_attempts: tally.unpriced_attempts,
    }
}

pub(crate) fn total_spend(relay: &Relay) -> Spend {
    spend(relay.ledger().grand_total())
}

pub(crate) fn spend_of(relay: &Relay, route: &Route) -> Spend {
    spend(relay.ledger().total(&Account::Chain(Arc::clone(&route.name))))
}

/// What counts against the chain's `fallbackBudget`, which its agent's other chains may share.
pub(crate) fn fallbacks_spent(relay: &Relay, route: &Route) -> f64 {
    relay.ledger().total(&Account::Fallbacks(Arc::clone(&route.budget_account))).spent().usd()
}

/// The place of the first model from `start` on that is neither cooling nor shut out by a spent budget.
pub(crate) fn serving(relay: &Relay, route: &Route, start: usize) -> Option<usize> {
    let is_spent = route.fallback_budget.is_some_and(|budget| fallbacks_spent(relay, route) >= budget);
    let is_paid = |place: usize| !route.models[place].budget_price.is_free();
    let is_open = |place: &usize| *place >= start && !(is_spent && route.is_fallback(*place) && is_paid(*place));
    relay.with_health(|health, now| health.list_ready(&route.chain, now).find(is_open))
}

pub(crate) fn client_usage(relay: &Relay, config: &Config) -> Vec<ClientUsage> {
    let usage = |client: &Arc<Client>| {
        let tally = relay.ledger().total(&Account::Client(Arc::clone(&client.id)));
        ClientUsage {
            id: client.id.to_string(),
            requests: tally.requests,
            refused: tally.refused,
            input_tokens: tally.input_tokens,
            output_tokens: tally.output_tokens,
            usd: tally.spent().usd(),
            unpriced_attempts: tally.unpriced_attempts,
            daily_usd: client.daily_usd,
            requests_per_minute: client.requests_per_minute,
        }
    };
    config.clients.iter().map(usage).collect()
}
