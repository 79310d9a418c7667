//! Reserves money before an attempt, and books what it cost.

mod estimate;

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use config::{Client, Config, Route};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use policy::{
    Account, Attempt, AttemptId, BudgetClaim, BudgetReservation, Ledger, Money, Operation, Refusal, RequestRecord,
    UsageTotals,
};
use protocol::{ApiError, ErrorKind, Failure, Reason, Request, Usage};
use smallvec::SmallVec;

pub(crate) use self::estimate::estimate_unanswered_usage;
use self::estimate::{estimate_cost, estimate_incomplete_usage};
use crate::Relay;
use crate::state::now;

impl Relay {
    /// Counts the request against the client's limits.
    pub fn admit(&self, client: &Client) -> Result<(), ApiError> {
        let (daily, now) = (client.daily_usd.map(Money::from_usd), now());
        let admitted = self.ledger().admit(&client.id, client.requests_per_minute, daily, now);
        if admitted.is_ok() && client.requests_per_minute.is_some() {
            self.limits_touched.notify_one();
        }
        admitted.map_err(|refusal| {
            let retry_after = match refusal {
                Refusal::Rate { retry_after, .. } => Some(retry_after),
                Refusal::Budget { .. } => None,
            };
            let message = format!("pinchhit refused this request: {}.", describe_refusal(&refusal));
            ApiError { retry_after, ..ApiError::new(ErrorKind::RateLimited, message) }
        })
    }

    fn poll_reserve(&self, claim: &BudgetClaim, waker: Option<&Waker>) -> Poll<Result<Reservation, Refusal>> {
        let now = now();
        let result = self.ledger().poll_reserve(claim, waker, now);
        result.map_ok(|budgets| {
            self.limits_touched.notify_one();
            Reservation { budgets, reserved_at: now }
        })
    }
}

/// Books a logged request again, after the spend database has been lost.
pub fn replay_usage(ledger: &mut Ledger, record: &RequestRecord, config: &Config) {
    let route = config.resolve(&record.agent).map(|resolved| resolved.route).filter(|route| route.name == record.agent);
    for attempt in &record.attempts {
        book_attempt(ledger, attempt, route.as_deref(), record.client.as_ref());
    }
    if let Some(client) = record.client.as_ref().filter(|_| record.operation != Operation::Canary) {
        ledger.book(Account::Client(Arc::clone(client)), UsageTotals { requests: 1, ..UsageTotals::default() });
    }
}

pub(crate) struct Reservation {
    budgets: BudgetReservation,
    reserved_at: Instant,
}

/// An error means that the model is skipped.
pub(crate) type ReservationFuture = BoxFuture<'static, Result<Reservation, Failure>>;

/// Leaves the budgets' queues when it is dropped.
struct BudgetWaiter {
    relay: Arc<Relay>,
    claim: BudgetClaim,
}

impl Drop for BudgetWaiter {
    fn drop(&mut self) {
        self.relay.ledger().cancel_wait(&self.claim);
    }
}

impl BudgetWaiter {
    async fn reserve(self, timeout: Duration) -> Result<Reservation, Failure> {
        let poll_reserve = |waker: Option<&Waker>| self.relay.poll_reserve(&self.claim, waker);
        let queued = poll_fn(|context| poll_reserve(Some(context.waker())));
        let result = match timeout.is_zero() {
            true => None,
            false => tokio::time::timeout(timeout, queued).await.ok(),
        };
        let result = match result {
            Some(result) => result,
            None => poll_fn(|_| poll_reserve(None)).await,
        };
        result.map_err(|refusal| Failure::new(Reason::OverBudget, describe_refusal(&refusal)))
    }
}

/// The accounts that one request spends from.
pub(crate) struct Billing<'a> {
    pub(crate) relay: &'a Arc<Relay>,
    pub(crate) route: &'a Route,
    pub(crate) client: Option<&'a Client>,
}

impl Billing<'_> {
    pub(crate) fn has_budget(&self, candidate_index: usize) -> bool {
        !self.list_budgets(candidate_index).is_empty()
    }

    /// Reserves an attempt's highest cost in every budget that applies, waiting up to `timeout` for the running
    /// requests. Returns `None` if no budget applies.
    pub(crate) fn reserve(
        &self,
        attempt: AttemptId,
        candidate_index: usize,
        request: &Request,
        timeout: Duration,
    ) -> Option<ReservationFuture> {
        let budgets = Some(self.list_budgets(candidate_index)).filter(|budgets| !budgets.is_empty())?;
        let claim =
            BudgetClaim { attempt, budgets, estimate: estimate_cost(request, &self.route.models[candidate_index]) };
        Some(BudgetWaiter { relay: Arc::clone(self.relay), claim }.reserve(timeout).boxed())
    }

    /// Prices the attempt by its usage, and books that in place of its reservation. `is_aborted` means that pinchhit
    /// stopped the call.
    pub(crate) fn settle(
        &self,
        attempt: &mut Attempt,
        candidate_index: usize,
        request: &Request,
        reservation: Option<Reservation>,
        is_aborted: bool,
    ) {
        let (model, usage) = (&self.route.models[candidate_index], &mut attempt.usage);
        if usage.cache_write > 0 && model.target.api() == request.api() && request.has_long_cache_option() {
            usage.long_cache_write = usage.cache_write;
        }
        attempt.cost_usd = model.get_price().and_then(|price| price.compute_cost(usage));
        if let Some(reservation) = reservation.as_ref().filter(|_| usage.has_tokens()) {
            let charged_usage = match usage.estimated || is_aborted {
                true => estimate_incomplete_usage(usage, request, model, now() - reservation.reserved_at),
                false => *usage,
            };
            let charge = model.budget_price.compute_cost_bound(&charged_usage);
            attempt.budget_charge = (attempt.cost_usd != Some(charge)).then(|| Money::from_usd(charge));
        }
        let mut ledger = self.relay.ledger();
        book_attempt(&mut ledger, attempt, Some(self.route), self.client.map(|client| &client.id));
        if let Some(reservation) = reservation {
            ledger.release(reservation.budgets);
            drop(ledger);
            self.relay.limits_touched.notify_one();
        }
    }

    /// No budget applies to a free model.
    fn list_budgets(&self, candidate_index: usize) -> SmallVec<(Account, Money), 2> {
        let mut budgets = SmallVec::new();
        if let Some(limit) = self.route.fallback_budget.filter(|_| self.route.is_fallback(candidate_index)) {
            budgets.push((Account::Fallbacks(Arc::clone(&self.route.budget_account)), Money::from_usd(limit)));
        }
        if let Some(Client { id, daily_usd: Some(limit), .. }) = self.client {
            budgets.push((Account::Client(Arc::clone(id)), Money::from_usd(*limit)));
        }
        budgets.retain(|_| !self.route.models[candidate_index].budget_price.is_free());
        budgets
    }
}

fn book_attempt(ledger: &mut Ledger, attempt: &Attempt, route: Option<&Route>, client: Option<&Arc<str>>) {
    let Usage { input, output, .. } = attempt.usage;
    let build_totals = |cost| {
        let (primary, fallback) = if attempt.fallback { (Money::default(), cost) } else { (cost, Money::default()) };
        let unpriced_attempts = (attempt.cost_usd.is_none() && attempt.usage.has_tokens()).into();
        UsageTotals {
            input_tokens: input,
            output_tokens: output,
            primary,
            fallback,
            unpriced_attempts,
            ..UsageTotals::default()
        }
    };
    let cost = Money::from_usd(attempt.cost_usd.unwrap_or_default());
    let chain = route.filter(|route| route.agent.is_some());
    ledger.book(chain.map_or(Account::Direct, |route| Account::Chain(Arc::clone(&route.name))), build_totals(cost));
    let budget_totals = build_totals(attempt.budget_charge.unwrap_or(cost));
    if let Some(route) = route.filter(|_| attempt.fallback) {
        ledger.book(Account::Fallbacks(Arc::clone(&route.budget_account)), budget_totals);
    }
    if let Some(client) = client {
        ledger.book(Account::Client(Arc::clone(client)), budget_totals);
    }
}

fn describe_refusal(refusal: &Refusal) -> String {
    let (account, limit, spent, reserved) = match refusal {
        Refusal::Rate { per_minute, .. } => {
            return format!("this client is limited to {per_minute} requests a minute (requestsPerMinute)");
        }
        Refusal::Budget { account, limit, spent, reserved } => (account, limit.usd(), spent.usd(), reserved.usd()),
    };
    let (spender, setting) = match account {
        Account::Fallbacks(agent) => (format!("the fallbacks of `{agent}` have"), "fallbackBudget.dailyUsd"),
        _ => ("this client has".to_owned(), "dailyUsd"),
    };
    let running =
        if reserved > 0.0 { format!(", and ${reserved:.4} is set aside for running requests") } else { String::new() };
    format!(
        "{spender} spent ${spent:.4} of a daily budget of ${limit}{running}. It starts afresh at 00:00 UTC, or raise {setting}"
    )
}
