use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{ClientProtocol, Outcome, Reason, Time};

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct RequestQuery {
    /// Words that must all occur, in any case, in a request's id, agent, client, session, outcome, models, reasons,
    /// statuses or errors. `fallback` finds those that went past the primary. Canaries and token counts are listed only
    /// for the words `canary` and `token_count`.
    pub q: Option<String>,
    /// `answered`, `failed` or `cancelled`.
    #[param(value_type = Option<String>)]
    pub outcome: Option<Outcome>,
    /// The `next` of the page before.
    pub before: Option<String>,
    /// 50 by default, 500 at most.
    pub limit: Option<usize>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Requests {
    /// The latest to end comes first.
    pub requests: Vec<Request>,
    /// Null on the last page.
    pub next: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    pub id: String,
    pub started_at: Time,
    pub agent: String,
    pub client: Option<String>,
    pub session: Option<String>,
    #[schema(value_type = String)]
    pub api: ClientProtocol,
    pub streamed: bool,
    /// `generation`, `token_count` or `canary`.
    #[schema(value_type = String)]
    #[serde(default)]
    pub operation: policy::Operation,
    /// Made by `doctor` or `drill`, or a canary.
    pub rehearsal: bool,
    /// `answered`, `failed` or `cancelled`.
    #[schema(value_type = String)]
    pub outcome: Outcome,
    /// The ref that finished the answer.
    pub model: Option<String>,
    /// `model` is not the head of its chain.
    pub fallback: bool,
    pub ms: u32,
    /// The sum over the attempts whose price is known.
    pub cost_usd: Option<f64>,
    /// "Answered by the fallback b/b1 in 1.4 s. a/a1 is overloaded (3 tries)."
    pub summary: String,
    pub attempts: Vec<Attempt>,
    /// Attempts and the waits between them, in the order in which they began. Two attempts may overlap.
    pub timeline: Vec<Step>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Attempt {
    pub model: String,
    pub fallback: bool,
    /// It duplicated an overdue attempt on the same model.
    #[serde(default)]
    pub hedge: bool,
    /// No call was made.
    pub skipped: bool,
    /// Which of the provider's keys, counting from 1.
    pub key: usize,
    /// Null on success.
    #[schema(value_type = Option<String>)]
    pub reason: Option<Reason>,
    pub status: Option<u16>,
    /// The provider's own hint.
    pub retry_after_seconds: Option<f64>,
    /// The provider's own words.
    pub message: Option<String>,
    /// Since the start of the request.
    pub start_ms: u32,
    /// Since the start of the attempt.
    pub first_content_ms: Option<u32>,
    pub ms: u32,
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// The provider reported no usage, so the counts come from bytes.
    pub tokens_estimated: bool,
    pub cost_usd: Option<f64>,
    /// What was left out, repaired or sent twice for this model.
    pub notes: Vec<String>,
    /// "a/a1 is overloaded (HTTP 503, after 120 ms)"
    pub summary: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    pub kind: StepKind,
    /// An index into `attempts`. Null for a wait.
    pub attempt: Option<usize>,
    pub start_ms: u32,
    pub ms: u32,
    /// The attempt's `summary`, or "Waited 250 ms before asking a/a1 again".
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum StepKind {
    Answered,
    Failed,
    Skipped,
    Cancelled,
    Wait,
}
