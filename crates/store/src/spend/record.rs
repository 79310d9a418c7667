//! The JSON forms of the ledger's types, in `spend.db` and in Valkey.

use std::sync::Arc;

use policy::{Account, Money, UsageTotals};
use serde::{Deserialize, Serialize};

/// Its JSON is part of a primary key and of a hash field's name, so one account must always give the same bytes.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum StoredAccount {
    Chain(Arc<str>),
    Direct,
    Fallbacks(Arc<str>),
    Client(Arc<str>),
}

impl From<&Account> for StoredAccount {
    fn from(account: &Account) -> Self {
        match account.clone() {
            Account::Chain(name) => Self::Chain(name),
            Account::Direct => Self::Direct,
            Account::Fallbacks(name) => Self::Fallbacks(name),
            Account::Client(id) => Self::Client(id),
        }
    }
}

impl From<StoredAccount> for Account {
    fn from(account: StoredAccount) -> Self {
        match account {
            StoredAccount::Chain(name) => Self::Chain(name),
            StoredAccount::Direct => Self::Direct,
            StoredAccount::Fallbacks(name) => Self::Fallbacks(name),
            StoredAccount::Client(id) => Self::Client(id),
        }
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Nanodollars(u64);

impl From<Money> for Nanodollars {
    fn from(amount: Money) -> Self {
        Self(amount.to_nanodollars())
    }
}

impl From<Nanodollars> for Money {
    fn from(amount: Nanodollars) -> Self {
        Self::from_nanodollars(amount.0)
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct StoredTotals {
    requests: u64,
    refused: u64,
    input_tokens: u64,
    output_tokens: u64,
    primary: Nanodollars,
    fallback: Nanodollars,
    unpriced_attempts: u64,
}

impl From<UsageTotals> for StoredTotals {
    fn from(totals: UsageTotals) -> Self {
        Self {
            requests: totals.requests,
            refused: totals.refused,
            input_tokens: totals.input_tokens,
            output_tokens: totals.output_tokens,
            primary: totals.primary.into(),
            fallback: totals.fallback.into(),
            unpriced_attempts: totals.unpriced_attempts,
        }
    }
}

impl From<StoredTotals> for UsageTotals {
    fn from(totals: StoredTotals) -> Self {
        Self {
            requests: totals.requests,
            refused: totals.refused,
            input_tokens: totals.input_tokens,
            output_tokens: totals.output_tokens,
            primary: totals.primary.into(),
            fallback: totals.fallback.into(),
            unpriced_attempts: totals.unpriced_attempts,
        }
    }
}
