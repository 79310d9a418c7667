//! Budgets and rates, alone and across replicas.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::task::{Poll, Wake, Waker};
use std::time::{Duration, Instant};

use policy::*;

use crate::testbed::{Testbed, secs};

fn usd(amount: f64) -> Money {
    Money::from_usd(amount)
}

fn account() -> Account {
    Account::Fallbacks("main".into())
}

fn spending(amount: f64) -> UsageTotals {
    UsageTotals { fallback: usd(amount), ..UsageTotals::default() }
}

/// A claim on a budget of one dollar.
fn build_claim(request: u64, attempt_index: usize, minimum: f64, maximum: f64) -> BudgetClaim {
    BudgetClaim {
        attempt: (RequestId(request), attempt_index),
        budgets: [(account(), usd(1.0))].into(),
        estimate: Estimate { minimum: usd(minimum), maximum: usd(maximum) },
    }
}

/// Reserves `amount` for a new request that cannot wait.
fn reserve(ledger: &mut Ledger, amount: f64, now: Instant) -> Result<BudgetReservation, Refusal> {
    static NEXT_REQUEST: AtomicU64 = AtomicU64::new(1 << 32);
    let claim = build_claim(NEXT_REQUEST.fetch_add(1, Relaxed), 0, amount, amount);
    let Poll::Ready(result) = ledger.poll_reserve(&claim, None, now) else { panic!("queued without a waker") };
    result
}

struct Waiter {
    claim: BudgetClaim,
    is_woken: AtomicBool,
}

impl Wake for Waiter {
    fn wake(self: Arc<Self>) {
        self.is_woken.store(true, Relaxed);
    }
}

impl Waiter {
    fn new(claim: BudgetClaim) -> Arc<Self> {
        Arc::new(Self { claim, is_woken: true.into() })
    }

    /// Like a task, it is polled only after it has been woken.
    fn poll(self: &Arc<Self>, ledger: &mut Ledger, now: Instant) -> Poll<Result<BudgetReservation, Refusal>> {
        if !self.is_woken.swap(false, Relaxed) {
            return Poll::Pending;
        }
        ledger.poll_reserve(&self.claim, Some(&Waker::from(Arc::clone(self))), now)
    }
}

#[track_caller]
fn expect_reserved(result: Poll<Result<BudgetReservation, Refusal>>) -> BudgetReservation {
    let Poll::Ready(Ok(reservation)) = result else { panic!("expected a reservation, got {result:?}") };
    reservation
}

#[test]
fn waiters_are_admitted_in_order_of_arrival() {
    let (mut ledger, now) = (Ledger::new(1), Testbed::new().now);
    let running = reserve(&mut ledger, 0.5, now).unwrap();
    let [cancelled, large, small] =
        [(1, 0.9), (2, 5.0), (3, 0.1)].map(|(id, cost)| Waiter::new(build_claim(id, 0, 0.1, cost)));
    assert!([&cancelled, &large, &small].iter().all(|waiter| waiter.poll(&mut ledger, now).is_pending()));
    ledger.release(running);
    ledger.cancel_wait(&cancelled.claim);
    let running = expect_reserved(large.poll(&mut ledger, now));
    assert!(small.poll(&mut ledger, now).is_pending());
    ledger.book(account(), spending(0.95));
    ledger.release(running);
    assert!(matches!(small.poll(&mut ledger, now), Poll::Ready(Err(_))));
}

#[test]
fn a_client_that_waits_for_its_own_budget_does_not_block_the_shared_one() {
    let (mut ledger, now) = (Ledger::new(1), Testbed::new().now);
    let [first, second] = [1, 2].map(|request| {
        let mut claim = build_claim(request, 0, 0.01, 0.1);
        claim.budgets.push((Account::Client("ann".into()), usd(0.15)));
        Waiter::new(claim)
    });
    let _running = expect_reserved(first.poll(&mut ledger, now));
    assert!(second.poll(&mut ledger, now).is_pending());
    let _other = expect_reserved(Waiter::new(build_claim(3, 0, 0.1, 0.1)).poll(&mut ledger, now));
}

#[test]
fn racing_attempts_share_their_requests_reservation_and_do_not_deadlock() {
    let (mut ledger, now) = (Ledger::new(1), Testbed::new().now);
    let mut start = |claim| expect_reserved(Waiter::new(claim).poll(&mut ledger, now));
    let [first, _second] = [1, 2].map(|request| start(build_claim(request, 0, 0.1, 0.5)));
    let hedge = start(build_claim(1, 1, 0.1, 0.5));
    ledger.release(hedge);
    assert_eq!(ledger.take_pulse().reserved, [(account(), usd(1.0))]);

    let racers = [1, 2].map(|request| Waiter::new(build_claim(request, 2, 0.1, 0.8)));
    assert!(racers.iter().all(|racer| racer.poll(&mut ledger, now).is_pending()));
    let winner = expect_reserved(racers[0].poll(&mut ledger, now));
    assert!(racers[1].poll(&mut ledger, now).is_pending());
    ledger.release(first);
    ledger.release(winner);
    let _winner = expect_reserved(racers[1].poll(&mut ledger, now));
}

#[test]
fn a_waiter_is_woken_when_a_replica_releases_or_expires() {
    for is_expired in [false, true] {
        let (mut ledger, mut now) = (Ledger::new(1), Testbed::new().now);
        ledger.hear_pulse(2, ReplicaHeartbeat { reserved: vec![(account(), usd(0.6))], admitted: Vec::new() }, now);
        let waiter = Waiter::new(build_claim(1, 0, 0.1, 0.6));
        assert!(waiter.poll(&mut ledger, now).is_pending());
        if is_expired {
            now += secs(5);
            ledger.take_pulse();
        } else {
            ledger.hear_pulse(2, ReplicaHeartbeat::default(), now);
        }
        let _running = expect_reserved(waiter.poll(&mut ledger, now));
    }
}

#[test]
fn any_burst_ends_and_exceeds_the_budget_by_one_answer_at_most() {
    for seed in 0..300 {
        let (mut ledger, now, mut rng) = (Ledger::new(1), Testbed::new().now, fastrand::Rng::with_seed(seed));
        let mut waiters: Vec<_> =
            (0..40).map(|request| Waiter::new(build_claim(request, 0, 0.01, 0.01 + rng.f64() * 0.5))).collect();
        let mut running = Vec::new();
        loop {
            while let Some(index) = waiters.iter().position(|waiter| waiter.is_woken.load(Relaxed)) {
                if let Poll::Ready(result) = waiters[index].poll(&mut ledger, now) {
                    let maximum = waiters.swap_remove(index).claim.estimate.maximum;
                    running.extend(result.map(|reservation| (reservation, maximum)));
                }
            }
            if running.is_empty() {
                break;
            }
            assert!(ledger.total(&account()).spent() <= usd(1.0), "seed {seed}: an attempt runs on an exceeded budget");
            let (reservation, maximum) = running.swap_remove(rng.usize(..running.len()));
            ledger.book(account(), spending(maximum.usd() * rng.choice([0.01, 0.5, 1.0]).unwrap()));
            ledger.release(reservation);
        }
        assert!(waiters.is_empty(), "seed {seed}: {} waiters were never woken", waiters.len());
    }
}

#[test]
fn attempts_under_way_count_against_a_budget_until_they_are_settled() {
    let (mut ledger, now) = (Ledger::new(1), Testbed::new().now);
    let hold = reserve(&mut ledger, 0.6, now).unwrap();
    let refusal = Refusal::Budget { account: account(), limit: usd(1.0), spent: usd(0.0), reserved: usd(0.6) };
    assert_eq!(reserve(&mut ledger, 0.6, now).unwrap_err(), refusal);
    ledger.release(hold);
    ledger.book(account(), spending(0.4));
    assert!(reserve(&mut ledger, 0.61, now).is_err());
    assert!(reserve(&mut ledger, 0.6, now).is_ok());
}

#[test]
fn a_spent_budget_still_lets_free_models_in_and_opens_again_the_next_day() {
    let (mut ledger, now) = (Ledger::new(1), Testbed::new().now);
    ledger.book(account(), spending(f64::MAX));
    ledger.book(account(), spending(1.0));
    assert!(reserve(&mut ledger, 0.01, now).is_err());
    assert!(reserve(&mut ledger, 0.0, now).is_ok());
    assert!(!ledger.turn_to(0) && ledger.turn_to(1));
    assert!(reserve(&mut ledger, 1.0, now).is_ok());
}

#[test]
fn a_recount_grows_with_what_is_booked_and_lost_rows_that_come_back_do_not_add_to_it() {
    let row = |writer, amount| Row { day: 0, writer, account: account(), tally: spending(amount) };
    let (mut ledger, mut next) = (Ledger::new(2), Ledger::new(3));
    ledger.merge(row(RECOUNT, 3.0));
    ledger.book(account(), spending(1.0));
    ledger.take_changes().into_iter().for_each(|row| next.merge(row));
    for (found, total) in [(0.0, 4.0), (3.0, 4.0), (5.0, 6.0)] {
        next.merge(row(1, found));
        assert_eq!(next.total(&account()), spending(total));
    }
    ledger.turn_to(1);
    assert_eq!(ledger.rows(), []);
}

#[test]
fn a_refusal_by_one_budget_sets_nothing_aside_in_the_other() {
    let (mut ledger, now) = (Ledger::new(1), Testbed::new().now);
    let budgets = [(account(), usd(1.0)), (Account::Client("ann".into()), usd(0.1))];
    let claim = BudgetClaim { budgets: budgets.into(), ..build_claim(1, 0, 0.5, 0.5) };
    assert!(matches!(ledger.poll_reserve(&claim, None, now), Poll::Ready(Err(_))));
    assert_eq!(ledger.take_pulse(), ReplicaHeartbeat::default());
}

#[test]
fn no_minute_holds_more_than_the_rate_and_the_advised_wait_is_enough() {
    let (mut ledger, mut now, mut rng) = (Ledger::new(1), Testbed::new().now, fastrand::Rng::with_seed(7));
    let (client, mut admitted) = ("ann".into(), Vec::new());
    for _ in 0..2_000 {
        now += Duration::from_millis(rng.u64(..3_000));
        if let Err(Refusal::Rate { retry_after, .. }) = ledger.admit(&client, Some(20), None, now) {
            assert!(admitted.iter().filter(|at| now - **at < secs(61)).count() >= 20, "refused with room left");
            now += retry_after;
            assert_eq!(ledger.admit(&client, Some(20), None, now), Ok(()));
        }
        admitted.push(now);
    }
    assert!(admitted.windows(21).all(|window| window[20] - window[0] >= secs(60)));
    let total = ledger.total(&Account::Client(client));
    assert!(total.requests == 2_000 && total.refused > 0);
}

#[test]
fn rows_merge_to_the_same_total_in_any_order_and_however_often() {
    let mut rows = Vec::new();
    for writer in 1..=3 {
        let mut ledger = Ledger::new(writer);
        for _ in 0..4 {
            ledger.book(account(), spending(0.25));
            rows.extend(ledger.take_changes());
        }
        assert_eq!(ledger.take_changes(), []);
    }
    rows.extend(rows.clone());
    rows.push(Row { day: 9, writer: 4, account: account(), tally: spending(50.0) });
    for seed in 0..20 {
        let mut ledger = Ledger::new(1);
        fastrand::Rng::with_seed(seed).shuffle(&mut rows);
        rows.iter().cloned().for_each(|row| ledger.merge(row));
        assert_eq!((ledger.total(&account()), ledger.rows().len()), (spending(3.0), 3));
    }
}

#[test]
fn another_replicas_requests_and_reservations_count_until_it_goes_quiet() {
    let (mut here, mut there, now) = (Ledger::new(1), Ledger::new(2), Testbed::new().now);
    let client = "ann".into();
    there.admit(&client, Some(2), None, now).unwrap();
    let _running = reserve(&mut there, 0.6, now).unwrap();
    for _ in 0..2 {
        here.hear_pulse(2, there.take_pulse(), now);
    }
    assert_eq!([(); 2].map(|()| here.admit(&client, Some(2), None, now).is_ok()), [true, false]);
    assert!(reserve(&mut here, 0.6, now).is_err());
    assert!(reserve(&mut here, 0.6, now + secs(5)).is_ok());
}
