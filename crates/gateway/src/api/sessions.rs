use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Attempt, Time};

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct SessionQuery {
    /// Text that the title must hold, in any case.
    pub q: Option<String>,
    /// All by default.
    pub limit: Option<u32>,
    pub offset: Option<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Sessions {
    /// The latest active comes first.
    pub sessions: Vec<Session>,
    /// How many match, on all pages.
    pub total: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Session {
    pub id: String,
    /// Empty until the user or the first message gives one.
    pub title: String,
    pub agent: String,
    /// The user's choice by `/model`, never a fallback. Null follows the agent's chain.
    pub model: Option<String>,
    pub state: SessionState,
    pub created_at: Time,
    pub updated_at: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum SessionState {
    Idle,
    Running,
}

/// A field that is left out stays as it is. An empty `model` or `systemPrompt` clears it.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct SessionSettings {
    pub title: Option<String>,
    /// `main` by default.
    pub agent: Option<String>,
    /// As `/model` does.
    pub model: Option<String>,
    /// Replaces the agent's own.
    pub system_prompt: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct MessageQuery {
    /// Only the last so many messages. All by default.
    pub limit: Option<u32>,
    /// Only messages with a lower id.
    pub before: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct SessionView {
    #[serde(flatten)]
    pub session: Session,
    pub system_prompt: Option<String>,
    /// The last turn's failure. Null while a turn runs, and after Stop.
    pub error: Option<TurnError>,
    /// The turn that is running.
    pub turn: Option<Turn>,
    /// Ordered by `id`.
    pub messages: Vec<Message>,
    /// There are messages before the first of these.
    pub has_more: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Message {
    /// Its place in the session. An answer's id is its question's plus 1, and Retry writes a new answer under it.
    pub id: u64,
    pub role: Role,
    pub text: String,
    pub created_at: Time,
    /// The ref that wrote an answer.
    pub model: Option<String>,
    pub fallback: bool,
    pub reasoning: Option<String>,
    /// The turn's entry in `/api/requests`.
    pub request: Option<String>,
    /// On an answer that met trouble, the request's `summary`. Also says when the model hit its output limit.
    pub note: Option<String>,
    /// On a user's message, how its turn stands.
    pub state: Option<TurnState>,
    /// On a user's message whose turn failed.
    pub error: Option<TurnError>,
    /// On a user's message whose turn was stopped, the text so far; or an answer that the disk had no room for. No model sees it.
    pub partial: Option<String>,
    /// On a notice, the slash command that it replies to. Models see nothing from before a `/new`.
    pub command: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    User,
    Assistant,
    /// pinchhit's reply to a slash command, in plain text. No model sees it.
    Notice,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum TurnState {
    Queued,
    Running,
    Answered,
    Failed,
    Stopped,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct TurnError {
    /// What happened and what to do, in a sentence or two.
    pub message: String,
    pub request: Option<String>,
    pub attempts: Vec<Attempt>,
}

/// A running turn, whole.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Turn {
    /// Rises with every change. Ignore `turn` and `text` events whose `seq` is not above the one you hold.
    pub seq: u64,
    /// The id of the user's message.
    pub message: u64,
    pub request: String,
    pub started_at: Time,
    pub phase: Phase,
    /// When the phase began, for "thinking for 95 s".
    pub since: Time,
    /// "gemini-3.1-pro is overloaded, retry 2 of 2"
    pub status: String,
    /// The ref being asked, or answering.
    pub model: Option<String>,
    pub fallback: bool,
    /// The attempts that have failed so far, a sentence each.
    pub failures: Vec<String>,
    pub text: String,
    pub reasoning: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// A model has the request and has sent no content yet.
    Asking,
    /// Between two attempts.
    Waiting,
    Answering,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewMessage {
    /// A message or a slash command. `//word` at the start sends `/word` as a message.
    pub text: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Accepted {
    /// The user's message as stored, or the notice that replies to a slash command.
    pub message: Message,
    /// The id of the user's message whose turn this call queued: its own, or the last one for a retry.
    pub turn: Option<u64>,
    /// Nothing was added: the idempotency key had been used, or the message to retry is still being answered.
    pub duplicate: bool,
    /// The slash command was not carried out, and its notice says why.
    pub failed: bool,
    pub session: Session,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ExportQuery {
    /// `markdown` by default.
    #[param(inline)]
    pub format: Option<ExportFormat>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ExportFormat {
    Markdown,
    Json,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Commands {
    pub commands: Vec<Command>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Command {
    /// With its slash.
    pub name: String,
    /// "[REF]", or empty.
    pub arguments: String,
    pub description: String,
    /// Completions for its arguments.
    pub values: Vec<String>,
}
