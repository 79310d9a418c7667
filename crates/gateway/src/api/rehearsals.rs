use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Fault, Reason, Request};

/// Sends one tiny real request to a model with each of its keys. Live health is left alone.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Check {
    /// A ref.
    pub model: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct CheckResult {
    pub model: String,
    /// One for each key, or a single one for a provider without keys.
    pub keys: Vec<KeyCheck>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct KeyCheck {
    /// Counting from 1.
    pub key: usize,
    pub ok: bool,
    pub ms: u32,
    #[schema(value_type = Option<String>)]
    pub reason: Option<Reason>,
    /// What happened, with the provider's words.
    pub summary: String,
    pub remedy: Option<String>,
    pub request: String,
}

/// Fakes a fault of an agent's primary, and lets its real fallbacks answer. Live health is left alone.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Drill {
    pub agent: String,
    pub fault: Fault,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct DrillResult {
    pub agent: String,
    pub fault: Fault,
    /// A fallback finished the answer.
    pub survived: bool,
    /// Who answered, how soon, and every attempt.
    pub request: Request,
    /// How the real fault would differ, such as the full time-out that a silent model gets.
    pub note: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Demo {
    pub models: Vec<DemoModel>,
    pub stories: Vec<Story>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct DemoModel {
    #[serde(rename = "ref")]
    pub name: String,
    pub provider: String,
    /// Null while healthy.
    pub fault: Option<Fault>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Story {
    /// `hang` or `lockout`.
    pub id: String,
    pub title: String,
    pub description: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SetFault {
    /// A ref or a provider. Null means all.
    pub target: Option<String>,
    /// Null heals. Cooldowns stay until they end or are reset.
    pub fault: Option<Fault>,
}

/// The story plays in a new session: open it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct StoryStarted {
    pub session: String,
}
