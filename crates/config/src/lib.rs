//! Loading, validating and importing configuration, and the built-in provider table.
//!
//! [`load`] checks a file against the schema of [`settings`], then resolves it once into a [`Config`], so that a
//! request only ever looks things up.

mod agents;
pub mod builtin;
mod catalogue;
mod document;
pub mod dotenv;
mod endpoint;
mod environment;
pub mod files;
mod home;
mod last_valid;
mod load;
mod model;
mod names;
mod pattern;
mod price;
mod problem;
mod provider;
mod route;
mod save;
mod service;
mod settings;
mod shape;

pub use agents::plain_name;
pub use document::JSON5;
pub use endpoint::{infer_endpoint, leads_to, names_a_secret};
pub use environment::{Environment, Substitution, Unfilled, Variables, is_usual_variable_name, process_variables};
pub use home::{Home, Running};
pub use last_valid::{StartupConfig, load_for_startup, save_last_valid};
pub use load::{Config, Source, load, load_on_port};
pub use model::Model;
pub use price::{Price, Rates};
pub use problem::{ConfigError, Problem};
pub use provider::Provider;
pub use route::{Resolved, Route, Skipped};
pub use save::{save_variables, with_variables};
pub use service::{Client, Cluster, DEFAULT_PORT, GatewaySettings, Notify, Telemetry};
pub use settings::{LogFormat, json_schema};
pub use upstream::{ApiKey, CredentialProvider, Endpoint, OllamaStatus};

/// The agent that `agents.defaults` describes.
pub const MAIN: &str = "main";
/// The name of the main agent's subagent chain, and the suffix of any other agent's.
pub const SUBAGENT: &str = "subagent";
