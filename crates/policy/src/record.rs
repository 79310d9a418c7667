//! The record of one request. It holds no prompt, answer or key.

use std::fmt;
use std::num::ParseIntError;
use std::str::FromStr;
use std::sync::Arc;

use protocol::{ClientProtocol, Reason, Usage};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::Money;

/// The request's start in microseconds since the Unix epoch, nudged forward where two would collide.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RequestId(pub u64);

impl RequestId {
    /// As it is displayed. Every reply has it in a header, so it is written without `fmt`.
    pub fn to_ascii(self) -> SmallVec<u8, 20> {
        let digits = (0..=self.0.checked_ilog2().unwrap_or(0) / 4).rev();
        let mut text = SmallVec::from(b"req_");
        text.extend(digits.map(|digit| b"0123456789abcdef"[(self.0 >> (4 * digit)) as usize & 15]));
        text
    }
}

impl fmt::Display for RequestId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&String::from_utf8_lossy(&self.to_ascii()))
    }
}

impl FromStr for RequestId {
    type Err = ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        u64::from_str_radix(text.strip_prefix("req_").unwrap_or(text), 16).map(Self)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Answered,
    Failed,
    /// The caller left, or pressed Stop.
    Cancelled,
}

impl Outcome {
    pub fn name(self) -> &'static str {
        match self {
            Outcome::Answered => "answered",
            Outcome::Failed => "failed",
            Outcome::Cancelled => "cancelled",
        }
    }
}

/// What a request asks of a model. All operations share one loop, with its keys, retries and log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    #[default]
    Generation,
    TokenCount,
    /// pinchhit's own test of a silent model.
    Canary,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RequestRecord {
    pub id: RequestId,
    pub operation: Operation,
    /// The route that the caller's model name led to: `main`, an agent's id, `subagent` or a ref.
    pub agent: Arc<str>,
    /// The entry of `clients` whose token was used.
    pub client: Option<Arc<str>>,
    /// The chat session, for a turn of pinchhit's own chat.
    pub session: Option<Arc<str>>,
    pub api: ClientProtocol,
    pub streamed: bool,
    /// A drill, a check or a canary. It used health of its own.
    pub rehearsal: bool,
    pub outcome: Outcome,
    /// The ref of the model that finished the answer.
    pub model: Option<Arc<str>>,
    pub ms: u32,
    /// In the order in which they began.
    pub attempts: SmallVec<Attempt, 1>,
}

impl RequestRecord {
    /// Whether it counts in request statistics: a generation that a caller asked for.
    pub fn is_live_generation(&self) -> bool {
        self.operation == Operation::Generation && !self.rehearsal
    }

    pub fn is_answered_by_fallback(&self) -> bool {
        self.attempts.iter().any(|attempt| attempt.fallback && self.model.as_ref() == Some(&attempt.model))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Attempt {
    /// The model's ref.
    pub model: Arc<str>,
    /// The model is not the head of the request's chain.
    pub fallback: bool,
    /// It duplicated an overdue attempt on the same model.
    pub hedge: bool,
    /// No call was made: the model cannot take the request, or is over budget.
    pub skipped: bool,
    /// Which of the provider's keys was used, counting from 0.
    pub key: u8,
    /// `None` on success.
    pub reason: Option<Reason>,
    pub status: Option<u16>,
    /// The provider's own hint.
    pub retry_after_seconds: Option<f64>,
    /// The failure in the provider's words, without keys or passages of the prompt.
    pub message: Option<String>,
    /// Since the start of the request.
    pub start_ms: u32,
    /// Since the start of the attempt.
    pub first_content_ms: Option<u32>,
    pub ms: u32,
    pub usage: Usage,
    /// `None` where the price is unknown.
    pub cost_usd: Option<f64>,
    /// What budgets counted in place of `cost_usd`, if the price or the usage was unknown.
    pub budget_charge: Option<Money>,
    /// What was left out, repaired or sent twice for this model.
    pub notes: Vec<String>,
}
