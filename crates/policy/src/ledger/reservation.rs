//! Reserves the cost of running attempts in budgets, and queues the attempts that do not fit.
//!
//! Spend plus reservations stays within the limit. The one exception is an attempt that is admitted while nothing else
//! runs, so a budget is exceeded by one answer at most.

use std::collections::BTreeMap;
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use smallvec::SmallVec;

use super::{Account, Ledger, Money, Refusal, Writer};
use crate::RequestId;

/// Replicas repeat their reservations every second. Those of a replica that is silent for this long expire.
const REPLICA_TIMEOUT: Duration = Duration::from_secs(5);

/// A request and one of its attempt indexes. The order is that of the requests' arrival.
pub type AttemptId = (RequestId, usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Estimate {
    /// The attempt is refused if this does not fit in the unspent budget.
    pub minimum: Money,
    /// The most that it can cost. This is reserved.
    pub maximum: Money,
}

/// What one attempt needs.
#[derive(Clone, Debug)]
pub struct BudgetClaim {
    pub attempt: AttemptId,
    /// Each account with its daily limit.
    pub budgets: SmallVec<(Account, Money), 2>,
    pub estimate: Estimate,
}

#[derive(Debug)]
#[must_use = "the money stays reserved until `Ledger::release` is called"]
pub struct BudgetReservation {
    attempt: AttemptId,
    accounts: SmallVec<Account, 2>,
}

/// One account's reservations and waiters.
#[derive(Debug, Default)]
pub(super) struct Reservations {
    by_attempt: BTreeMap<AttemptId, Money>,
    /// The sum of each request's largest reservation. Only one of a request's parallel attempts answers.
    local_total: Money,
    /// Each replica's total, and when it was received.
    by_replica: Vec<(Writer, Money, Instant)>,
    waiters: BTreeMap<AttemptId, Waker>,
}

/// One account's decision on a claim.
enum Admission {
    Admit,
    Wait,
    Refuse,
}

impl Reservations {
    pub(super) fn get_local_total(&self) -> Money {
        self.local_total
    }

    pub(super) fn add_replica(&mut self, writer: Writer, total: Money, now: Instant) {
        self.by_replica.push((writer, total, now));
    }

    /// Removes expired replicas too.
    pub(super) fn remove_replica(&mut self, writer: Writer, now: Instant) {
        self.by_replica.retain(|(other, _, received_at)| *other != writer && now < *received_at + REPLICA_TIMEOUT);
        self.wake_first_waiter();
    }

    /// The next waiter is woken when this one leaves the queue.
    pub(super) fn wake_first_waiter(&self) {
        if let Some(waker) = self.waiters.values().next() {
            waker.wake_by_ref();
        }
    }

    fn get_remote_total(&self, now: Instant) -> Money {
        let current = self.by_replica.iter().filter(|(_, _, received_at)| now < *received_at + REPLICA_TIMEOUT);
        current.fold(Money::default(), |sum, (_, total, _)| sum + *total)
    }

    fn get_request_total(&self, request: RequestId) -> Money {
        self.by_attempt.range((request, 0)..=(request, usize::MAX)).map(|(_, amount)| *amount).max().unwrap_or_default()
    }

    fn get_total_of_others(&self, request: RequestId, now: Instant) -> Money {
        self.local_total - self.get_request_total(request) + self.get_remote_total(now)
    }

    /// A request whose racing attempt is queued is not counted. Otherwise two of them would wait for each other.
    fn is_another_running(&self, request: RequestId, now: Instant) -> bool {
        let is_waiting = |other| self.waiters.range((other, 0)..=(other, usize::MAX)).next().is_some();
        self.get_remote_total(now) > Money::default()
            || self.by_attempt.keys().any(|&(other, _)| other != request && !is_waiting(other))
    }

    fn decide_admission(&self, claim: &BudgetClaim, unspent: Money, may_wait: bool, now: Instant) -> Admission {
        let (request, Estimate { minimum, maximum }) = (claim.attempt.0, claim.estimate);
        let available = unspent - self.get_total_of_others(request, now);
        let is_queued_behind = may_wait && self.waiters.keys().next().is_some_and(|first| *first < claim.attempt);
        let is_covered = maximum.min(unspent) <= self.get_request_total(request);
        if minimum > unspent {
            Admission::Refuse
        } else if is_covered || maximum <= available && !is_queued_behind {
            Admission::Admit
        } else if is_queued_behind || self.is_another_running(request, now) {
            if may_wait { Admission::Wait } else { Admission::Refuse }
        } else if minimum <= available {
            Admission::Admit
        } else {
            Admission::Refuse
        }
    }

    /// An `amount` of zero removes the reservation.
    fn set_reservation(&mut self, attempt: AttemptId, amount: Money) {
        let total_of_others = self.local_total - self.get_request_total(attempt.0);
        if amount == Money::default() {
            self.by_attempt.remove(&attempt);
        } else {
            self.by_attempt.insert(attempt, amount);
        }
        self.local_total = total_of_others + self.get_request_total(attempt.0);
    }

    fn add_waiter(&mut self, attempt: AttemptId, waker: &Waker) {
        if !self.waiters.contains_key(&attempt) && self.get_request_total(attempt.0) > Money::default() {
            // This request no longer counts as running.
            self.wake_first_waiter();
        }
        self.waiters.insert(attempt, waker.clone());
    }

    fn remove_waiter(&mut self, attempt: AttemptId) {
        if self.waiters.remove(&attempt).is_some() {
            self.wake_first_waiter();
        }
    }
}

impl Ledger {
    /// Reserves the claim's maximum in all of its budgets, or in none.
    ///
    /// With a `waker`, an attempt that does not fit yet is queued in the accounts that block it: poll again when woken,
    /// or call [`cancel_wait`](Self::cancel_wait). Without one it is refused, and the result is always ready.
    pub fn poll_reserve(
        &mut self,
        claim: &BudgetClaim,
        waker: Option<&Waker>,
        now: Instant,
    ) -> Poll<Result<BudgetReservation, Refusal>> {
        let mut is_waiting = false;
        for (account, limit) in &claim.budgets {
            let state = self.accounts.entry(account.clone()).or_default();
            let (spent, reservations) = (state.total().spent(), &mut state.reservations);
            match (reservations.decide_admission(claim, *limit - spent, waker.is_some(), now), waker) {
                (Admission::Admit, _) => reservations.remove_waiter(claim.attempt),
                (Admission::Wait, Some(waker)) => {
                    reservations.add_waiter(claim.attempt, waker);
                    is_waiting = true;
                }
                _ => {
                    let reserved = reservations.get_total_of_others(claim.attempt.0, now);
                    self.cancel_wait(claim);
                    return Poll::Ready(Err(Refusal::Budget {
                        account: account.clone(),
                        limit: *limit,
                        spent,
                        reserved,
                    }));
                }
            }
        }
        if is_waiting {
            return Poll::Pending;
        }
        for (account, limit) in &claim.budgets {
            // The whole limit already blocks every other attempt, and keeps the totals from overflowing.
            self.get_reservations(account).set_reservation(claim.attempt, claim.estimate.maximum.min(*limit));
        }
        let accounts = claim.budgets.iter().map(|(account, _)| account.clone()).collect();
        Poll::Ready(Ok(BudgetReservation { attempt: claim.attempt, accounts }))
    }

    pub fn cancel_wait(&mut self, claim: &BudgetClaim) {
        for (account, _) in &claim.budgets {
            self.get_reservations(account).remove_waiter(claim.attempt);
        }
    }

    /// Book the attempt's cost before the ledger is unlocked.
    pub fn release(&mut self, reservation: BudgetReservation) {
        for account in &reservation.accounts {
            let reservations = self.get_reservations(account);
            reservations.set_reservation(reservation.attempt, Money::default());
            reservations.wake_first_waiter();
        }
    }

    fn get_reservations(&mut self, account: &Account) -> &mut Reservations {
        &mut self.accounts.entry(account.clone()).or_default().reservations
    }
}
