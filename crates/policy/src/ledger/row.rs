//! What the ledger counts.

use std::sync::Arc;

/// Billionths of a US dollar, so that sums are exact.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Money(pub(super) u64);

impl Money {
    pub fn from_usd(usd: f64) -> Self {
        Self((usd * 1e9).round() as u64)
    }

    pub fn from_nanodollars(nanodollars: u64) -> Self {
        Self(nanodollars)
    }

    pub fn to_nanodollars(self) -> u64 {
        self.0
    }

    pub fn usd(self) -> f64 {
        self.0 as f64 / 1e9
    }
}

impl std::ops::Add for Money {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl std::ops::Sub for Money {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Account {
    /// Every attempt is booked to one chain, or to `Direct`.
    Chain(Arc<str>),
    /// Models that callers named outside any chain.
    Direct,
    /// The fallbacks of all the chains that share one agent's budget.
    Fallbacks(Arc<str>),
    Client(Arc<str>),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct UsageTotals {
    /// A client's requests that were let in, and those that met its limits.
    pub requests: u64,
    pub refused: u64,
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub primary: Money,
    pub fallback: Money,
    /// Attempts on models with no known price, which the sums leave out.
    pub unpriced_attempts: u64,
}

impl UsageTotals {
    pub fn spent(&self) -> Money {
        self.primary + self.fallback
    }

    pub(super) fn zip(self, other: Self, join: fn(u64, u64) -> u64) -> Self {
        Self {
            requests: join(self.requests, other.requests),
            refused: join(self.refused, other.refused),
            input_tokens: join(self.input_tokens, other.input_tokens),
            output_tokens: join(self.output_tokens, other.output_tokens),
            primary: Money(join(self.primary.0, other.primary.0)),
            fallback: Money(join(self.fallback.0, other.fallback.0)),
            unpriced_attempts: join(self.unpriced_attempts, other.unpriced_attempts),
        }
    }

    pub(super) fn plus(self, other: Self) -> Self {
        self.zip(other, u64::saturating_add)
    }
}

/// Days since the Unix epoch, in UTC.
pub type Day = u32;
/// One run of one process, chosen at random.
pub type Writer = u32;

/// What one process has booked to one account in one day.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    pub day: Day,
    pub writer: Writer,
    pub account: Account,
    pub tally: UsageTotals,
}
