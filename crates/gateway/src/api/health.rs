use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{ClientUsage, Cluster, ProviderProtocol, Reason, Spend, Time};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub version: String,
    pub pid: u32,
    /// Count down against this, not against the client's own clock.
    pub now: Time,
    pub uptime_seconds: u64,
    /// The providers are simulated, and `/api/demo` is there.
    pub demo: bool,
    /// The configuration file is broken: the last valid one is in use.
    pub config_error: Option<String>,
    /// A line for each of the home folder's files that cannot be used. The model APIs serve all the same.
    pub storage_error: Option<String>,
    pub agents: Vec<Agent>,
    pub cooldowns: Vec<Cooldown>,
    /// Chained models that cannot be used as configured.
    pub skipped: Vec<Skipped>,
    /// All agents together.
    pub spend: Spend,
    /// Empty unless `clients` is configured.
    pub clients: Vec<ClientUsage>,
    /// Null unless `cluster` is configured.
    pub cluster: Option<Cluster>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Agent {
    /// What a caller sends as `model`.
    pub name: String,
    /// The primary, then the fallbacks. Skipped models are left out.
    pub chain: Vec<Link>,
    /// The ref that the next request would ask first. Null if each model is cooling or over budget, or there is none.
    pub serving: Option<String>,
    /// `serving` is not the primary.
    pub on_fallback: bool,
    pub spend: Spend,
    /// What this agent's fallbacks may spend in a UTC day.
    pub fallback_budget_usd: Option<f64>,
    /// What counts against that budget today, which the agent's subagents may share.
    pub fallback_budget_spent_usd: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Link {
    #[serde(rename = "ref")]
    pub name: String,
    pub state: ModelState,
    /// The evidence about an attempt that is overdue now.
    pub silence: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ModelState {
    Ready,
    Cooling,
    /// The cooldown is over, and a canary or one request is finding out whether the model is back.
    Probing,
}

/// What a cooldown covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    Model,
    /// One key on one model.
    KeyOnModel,
    /// One key on all of its provider's models.
    Key,
    Provider,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Cooldown {
    /// A ref or a provider, as `/api/cooldowns/reset` takes it.
    pub target: String,
    pub scope: Scope,
    /// Which of the provider's keys, counting from 1.
    pub key: Option<usize>,
    /// It holds for one conversation only.
    pub session_only: bool,
    /// It holds for this entry of `clients` only.
    pub client: Option<String>,
    pub state: ModelState,
    #[schema(value_type = String)]
    pub reason: Reason,
    /// The rule that started it, in plain words.
    pub rule: String,
    pub cooldown_until: Time,
    /// The provider's own words.
    pub last_error: Option<String>,
    /// The request that started it.
    pub request: Option<String>,
    /// "openai/gpt-5.4 is rate-limited"
    pub summary: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Skipped {
    #[serde(rename = "ref")]
    pub name: String,
    pub why: String,
    pub remedy: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Models {
    pub now: Time,
    /// The width of each point of a `series`.
    pub step_seconds: u32,
    pub models: Vec<Model>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Model {
    #[serde(rename = "ref")]
    pub name: String,
    pub provider: String,
    #[schema(value_type = String)]
    pub api: ProviderProtocol,
    pub keys: usize,
    pub context_window: Option<u64>,
    /// The longest answer that it can write. This and the next two are null if unknown.
    pub max_tokens: Option<u64>,
    pub reasoning: Option<bool>,
    pub images: Option<bool>,
    pub state: ModelState,
    pub cooldown_until: Option<Time>,
    #[schema(value_type = Option<String>)]
    pub reason: Option<Reason>,
    pub scope: Option<Scope>,
    /// The provider's own words at the latest failure, which may have passed.
    pub last_error: Option<String>,
    /// The evidence about an attempt that is overdue now: "no first token for 12 s, usually 1 s; …".
    pub silence: Option<String>,
    /// The last hour, oldest first, with a point for every step.
    pub series: Vec<Point>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Point {
    pub at: Time,
    /// Calls that answered or failed. Skipped and cancelled ones do not count.
    pub attempts: u64,
    /// From 0 to 1. Null without attempts.
    pub success_rate: Option<f64>,
    /// The mean time to first token. Null if no attempt got that far.
    pub first_token_ms: Option<u64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Reset {
    /// Providers or refs. None means all.
    pub targets: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResetDone {
    pub cleared: Vec<Cooldown>,
    /// "Cleared 2 cooldowns: …"
    pub summary: String,
}
