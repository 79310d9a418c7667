//! Executes a request: attempts, deadlines, billing and redaction.
//!
//! [`Relay::start`] turns [`ExecutionParams`] into a [`RequestExecution`]. That asks `policy` what to do, has `protocol`
//! encode each request and decode each response, and yields [`ExecutionEvent`]s. It runs only while it is polled, and
//! dropping it cancels its provider calls.

mod billing;
mod canary;
mod context_window;
mod diagnostic;
mod event;
mod execution;
pub mod memory;
mod params;
mod redaction;
mod repair;
mod state;
mod upstream_request;

pub use billing::replay_usage;
pub use diagnostic::{DiagnosticOptions, Fault};
pub use event::{ExecutionEvent, Head, Status};
pub use execution::RequestExecution;
pub use params::ExecutionParams;
pub use redaction::remove_keys;
pub use state::{Observer, Relay};
pub use upstream::{close_idle_connections, let_others_catch_up};
