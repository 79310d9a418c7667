//! What is kept of a session and of its messages. Times are milliseconds since the Unix epoch.

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Session {
    pub id: String,
    pub title: String,
    pub agent: String,
    pub model: Option<String>,
    /// The next turn gives its first model a real attempt, whatever that model's state.
    pub insist: bool,
    /// Models see no message with a lower id.
    pub history_from: i64,
    pub created_at: i64,
    pub updated_at: i64,
    pub system_prompt: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Message {
    /// Even, but for an answer, which takes the number after its question's and so sorts before later questions.
    pub id: i64,
    pub role: Role,
    pub created_at: i64,
    pub idempotency_key: Option<String>,
    /// For a user's message.
    pub standing: Option<Standing>,
    pub model: Option<String>,
    pub fallback: bool,
    pub request: Option<String>,
    pub note: Option<String>,
    pub command: Option<String>,
    pub text: String,
    pub reasoning: Option<String>,
    /// The gateway's account of a failed turn.
    pub error: Option<String>,
    pub partial: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    /// Queued or running, for as long as its owner lives.
    Pending(Owner),
    Ended(Ending),
}

/// The process that accepted a message.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Owner {
    pub pid: u32,
    /// Tells apart two processes that were given the same pid.
    pub run: i64,
    /// The owner moves this on while it works.
    pub until: i64,
}

macro_rules! stored_by_name {
    ($type:ident: $($variant:ident $name:literal),*) => {
        impl rusqlite::ToSql for $type {
            fn to_sql(&self, assign: rusqlite::types::Assign<'_>) -> rusqlite::Result<()> {
                match self { $($type::$variant => $name,)* }.to_sql(assign)
            }
        }

        impl rusqlite::types::FromSql for $type {
            fn column_result(value: rusqlite::types::ValueRef<'_>) -> rusqlite::types::FromSqlResult<Self> {
                match value.as_str()? {
                    $($name => Ok($type::$variant),)*
                    _ => Err(rusqlite::types::FromSqlError::InvalidType),
                }
            }
        }
    };
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    #[default]
    User,
    Assistant,
    Notice,
}
stored_by_name!(Role: User "user", Assistant "assistant", Notice "notice");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Answered,
    Failed,
    /// Failed because of the message itself, which would fail every later turn too if it were sent again.
    Rejected,
    Stopped,
}
stored_by_name!(Ending: Answered "answered", Failed "failed", Rejected "rejected", Stopped "stopped");
