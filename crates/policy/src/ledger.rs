//! One day's spending and each client's pace.
//!
//! Every process adds only to rows of its own, and rows only grow. So rows from the disk and from other replicas can
//! be merged in any order and any number of times, with the same result.
//!
//! A recount stands for rows that were lost, and may come back. So it is a floor under the total, and no part of it.

mod rate;
mod reservation;
mod row;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use self::rate::LastMinute;
use self::reservation::Reservations;
pub use self::reservation::{AttemptId, BudgetClaim, BudgetReservation, Estimate};
pub use self::row::{Account, Day, Money, Row, UsageTotals, Writer};

/// The writer of the rows that hold a recount, and all that has been booked since.
pub const RECOUNT: Writer = 0;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    Budget { account: Account, limit: Money, spent: Money, reserved: Money },
    Rate { per_minute: u32, retry_after: Duration },
}

#[derive(Debug, Default)]
struct AccountState {
    own: UsageTotals,
    others: BTreeMap<Writer, UsageTotals>,
    sum: UsageTotals,
    floor: Option<UsageTotals>,
    has_changed: bool,
    reservations: Reservations,
    last_minute: LastMinute,
}

impl AccountState {
    fn add(&mut self, tally: UsageTotals) {
        (self.own, self.sum, self.has_changed) = (self.own.plus(tally), self.sum.plus(tally), true);
        self.floor = self.floor.map(|floor| floor.plus(tally));
    }

    fn total(&self) -> UsageTotals {
        self.floor.map_or(self.sum, |floor| floor.zip(self.sum, u64::max))
    }

    /// What this process writes.
    fn written_by(&self, writer: Writer) -> impl Iterator<Item = (Writer, UsageTotals)> + use<> {
        [(writer, self.own)].into_iter().chain(self.floor.map(|floor| (RECOUNT, floor)))
    }
}

/// Its accounts are named by the configuration, never by callers.
#[derive(Debug)]
pub struct Ledger {
    writer: Writer,
    day: Day,
    accounts: BTreeMap<Account, AccountState>,
}

impl Ledger {
    pub fn new(writer: Writer) -> Self {
        Self { writer, day: 0, accounts: BTreeMap::new() }
    }

    pub fn writer(&self) -> Writer {
        self.writer
    }

    pub fn day(&self) -> Day {
        self.day
    }

    /// Starts from nothing if the day is another, and says whether it is. Reservations and paces carry over.
    pub fn turn_to(&mut self, day: Day) -> bool {
        let is_another = std::mem::replace(&mut self.day, day) != day;
        for state in self.accounts.values_mut().filter(|_| is_another) {
            (state.own, state.sum, state.floor, state.has_changed) = Default::default();
            state.others.clear();
        }
        is_another
    }

    /// Counts a client's request, or says why it may not be made.
    pub fn admit(
        &mut self,
        client: &Arc<str>,
        per_minute: Option<u32>,
        daily: Option<Money>,
        now: Instant,
    ) -> Result<(), Refusal> {
        let account = || Account::Client(Arc::clone(client));
        let state = self.accounts.entry(account()).or_default();
        let spent = state.total().spent();
        let outcome = match (daily, per_minute) {
            (Some(limit), _) if spent >= limit => {
                Err(Refusal::Budget { account: account(), limit, spent, reserved: Money::default() })
            }
            (_, Some(per_minute)) => state
                .last_minute
                .admit(per_minute, now)
                .map_err(|retry_after| Refusal::Rate { per_minute, retry_after }),
            _ => Ok(()),
        };
        state.add(UsageTotals {
            requests: outcome.is_ok().into(),
            refused: outcome.is_err().into(),
            ..UsageTotals::default()
        });
        outcome
    }

    pub fn book(&mut self, account: Account, tally: UsageTotals) {
        self.accounts.entry(account).or_default().add(tally);
    }

    /// All writers together.
    pub fn total(&self, account: &Account) -> UsageTotals {
        self.accounts.get(account).map(AccountState::total).unwrap_or_default()
    }

    pub fn grand_total(&self) -> UsageTotals {
        let accounts =
            self.accounts.iter().filter(|(account, _)| matches!(account, Account::Chain(_) | Account::Direct));
        accounts.fold(UsageTotals::default(), |sum, (_, state)| sum.plus(state.total()))
    }

    /// This process's rows that have grown since the last call.
    pub fn take_changes(&mut self) -> Vec<Row> {
        let (day, mut rows) = (self.day, Vec::new());
        for (account, state) in self.accounts.iter_mut().filter(|(_, state)| state.has_changed) {
            state.has_changed = false;
            let row = |(writer, tally)| Row { day, writer, account: account.clone(), tally };
            rows.extend(state.written_by(self.writer).map(row));
        }
        rows
    }

    /// Every writer's rows.
    pub fn rows(&self) -> Vec<Row> {
        let rows = self.accounts.iter().flat_map(|(account, state)| {
            let tallies = state.others.clone().into_iter().chain(state.written_by(self.writer));
            tallies.map(|(writer, tally)| Row { day: self.day, writer, account: account.clone(), tally })
        });
        rows.filter(|row| row.tally != UsageTotals::default()).collect()
    }

    /// A row of another day is ignored.
    pub fn merge(&mut self, row: Row) {
        if row.day == self.day {
            let state = self.accounts.entry(row.account).or_default();
            if row.writer == RECOUNT {
                state.floor = Some(state.floor.unwrap_or_default().zip(row.tally, u64::max));
                return;
            }
            let known =
                if row.writer == self.writer { &mut state.own } else { state.others.entry(row.writer).or_default() };
            let growth = row.tally.zip(*known, u64::saturating_sub);
            (*known, state.sum) = (known.plus(growth), state.sum.plus(growth));
        }
    }

    /// What other replicas need to know of this moment. Each request is told of once.
    ///
    /// Call it at least once a second: it also wakes the waiters, since a replica's reservations may have expired.
    pub fn take_pulse(&mut self) -> ReplicaHeartbeat {
        let mut pulse = ReplicaHeartbeat::default();
        for (account, state) in &mut self.accounts {
            let admitted = state.last_minute.take_untold();
            pulse.admitted.extend((admitted > 0).then(|| (account.clone(), admitted)));
            let reserved = state.reservations.get_local_total();
            pulse.reserved.extend((reserved > Money::default()).then(|| (account.clone(), reserved)));
            state.reservations.wake_first_waiter();
        }
        pulse
    }

    pub fn hear_pulse(&mut self, writer: Writer, pulse: ReplicaHeartbeat, now: Instant) {
        for state in self.accounts.values_mut() {
            state.reservations.remove_replica(writer, now);
        }
        for (account, amount) in pulse.reserved {
            self.accounts.entry(account).or_default().reservations.add_replica(writer, amount, now);
        }
        for (account, count) in pulse.admitted {
            self.accounts.entry(account).or_default().last_minute.add(count, now);
        }
    }
}

/// One replica's reservations, and the requests that it has let in since its last pulse.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ReplicaHeartbeat {
    pub reserved: Vec<(Account, Money)>,
    pub admitted: Vec<(Account, u32)>,
}
