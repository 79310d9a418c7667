//! SQLite for sessions, the request log and spend, and the Valkey link.
//!
//! Every stored or exchanged byte comes from a type of this crate, converted at the boundary, so `policy` and
//! `protocol` can change without a migration.
//!
//! Every SQLite call but [`RequestLog::record`] may block, so keep them off runtime threads.

pub mod cluster;
mod database;
mod decode;
mod log;
mod sessions;
mod spend;
mod variants;

pub use database::Error;
pub use decode::DataSource;
pub use log::{Cursor, Page, RequestLog, Search, Tally};
pub use sessions::{Ending, Message, Owner, Role, Session, SessionStore, Standing};
pub use spend::SpendFile;

fn to_json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("stored types have only string keys")
}
