//! Simulated providers with switchable faults.
//!
//! One loopback server speaks all four APIs. It shares no parsing or writing code with `protocol`, and refuses what the
//! real providers refuse, so that a request which passes here says something about the translators.

mod asked;
mod behaviour;
mod chat;
mod dialect;
mod gemini;
mod handle;
mod messages;
mod play;
mod responses;
mod rules;
mod said;
mod server;

pub use behaviour::{Answer, Behaviour, Break, ToolUse};
pub use handle::{Call, Handle};
pub use server::{spawn, start};
