//! The file as it is written. The doc comments here are the JSON Schema's descriptions.

use std::collections::BTreeMap;

use policy::CooldownScope;
use protocol::{Compat, ProviderProtocol, Reason, StreamRecoveryMode};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::price::Rates;

/// A week: long enough to mean "never", and short enough for any clock arithmetic.
const LONGEST_SECONDS: u32 = 604_800;

/// The JSON Schema of the configuration file, for editors.
pub fn json_schema() -> serde_json::Value {
    schemars::generate::SchemaSettings::draft07().into_generator().into_root_schema_for::<Settings>().to_value()
}

macro_rules! sections {
    ($($section:item)*) => {$(
        #[derive(Clone, Default, Deserialize, JsonSchema)]
        #[serde(rename_all = "camelCase", deny_unknown_fields)]
        $section
    )*};
}

sections! {
    /// The configuration of pinchhit, a failover gateway for AI agents.
    #[schemars(title = "pinchhit.json")]
    pub(crate) struct Settings {
        /// Where editors find this schema.
        #[serde(rename = "$schema")]
        pub _schema: Option<String>,
        #[serde(default)]
        pub gateway: Gateway,
        #[serde(default)]
        pub models: Models,
        #[serde(default)]
        pub agents: Agents,
        /// Sends a model name, or a pattern with `*`, to an agent or a ref. The first pattern that matches wins.
        #[serde(default)]
        pub routes: BTreeMap<String, String>,
        /// Further tokens, good for the model APIs alone.
        #[serde(default)]
        pub clients: Vec<Client>,
        pub cluster: Option<Cluster>,
        pub notify: Option<Notify>,
        pub telemetry: Option<Telemetry>,
    }

    /// Where and how the gateway listens.
    pub(crate) struct Gateway {
        /// An IP address. The default is 127.0.0.1.
        pub bind: Option<String>,
        /// The default is 7448; 0 takes any free port.
        pub port: Option<u16>,
        /// What callers send as their API key. The default is PINCHHIT_TOKEN, else one generated on first start.
        pub token: Option<String>,
        /// Names by which the gateway may be reached, besides loopback.
        #[serde(default)]
        pub allowed_hosts: Vec<String>,
        /// How long to keep taking requests, reported as not ready, after being told to stop.
        #[schemars(range(min = 0, max = 3600))]
        pub drain_delay_seconds: Option<f64>,
        pub log_format: Option<LogFormat>,
    }

    pub(crate) struct Models {
        /// Providers by id. A well-known one needs no entry, or only the keys that differ.
        #[serde(default)]
        pub providers: BTreeMap<String, Provider>,
    }

    pub(crate) struct Provider {
        /// The address that the provider's own SDK takes as its base URL.
        pub base_url: Option<String>,
        /// The API spoken there. The default is openai-completions.
        pub api: Option<ProviderProtocol>,
        /// One key, or several to rotate through; `[]` for none.
        pub api_key: Option<OneOrMany>,
        /// A command that prints a short-lived key: a shell line, or a program and its arguments.
        pub api_key_command: Option<OneOrMany>,
        /// `true` sends the key as `Authorization: Bearer`; a name sends it bare in that header.
        pub auth_header: Option<AuthHeader>,
        /// Sent with every request.
        #[serde(default)]
        pub headers: BTreeMap<String, String>,
        /// A model's own keys beat these.
        pub compat: Option<Compat>,
        #[serde(default)]
        pub timeouts: Timeouts,
        /// Facts about single models. A model need not be listed to be used.
        #[serde(default)]
        pub models: Vec<Model>,
    }

    pub(crate) struct Model {
        /// The provider's name for the model.
        pub id: String,
        /// A label for people; pinchhit does not use it.
        #[serde(rename = "name")]
        pub _name: Option<String>,
        /// In tokens.
        #[schemars(range(min = 1))]
        pub context_window: Option<u64>,
        /// The most tokens that it can write.
        #[schemars(range(min = 1))]
        pub max_tokens: Option<u64>,
        /// Whether it thinks before it answers.
        pub reasoning: Option<bool>,
        /// What it can read.
        pub input: Option<Vec<Input>>,
        pub cost: Option<Rates>,
        /// Overrides the provider's.
        pub base_url: Option<String>,
        /// Overrides the provider's.
        pub api: Option<ProviderProtocol>,
        /// Added to the provider's.
        #[serde(default)]
        pub headers: BTreeMap<String, String>,
        pub compat: Option<Compat>,
        #[serde(default)]
        pub timeouts: Timeouts,
    }

    /// A model's value beats its provider's, then its agent's, then the default.
    #[derive(Copy, Debug, PartialEq)]
    pub(crate) struct Timeouts {
        /// No connection. The default is 10.
        #[schemars(range(min = 0.001, max = LONGEST_SECONDS))]
        pub connect_seconds: Option<f64>,
        /// No byte: the next model starts alongside. The default is 240; 60 for a remote model known not to
        /// reason; 600 for a local server.
        #[schemars(range(min = 0.001, max = LONGEST_SECONDS))]
        pub idle_seconds: Option<f64>,
        /// No new content, keep-alives or not: the attempt ends. The default is 900.
        #[schemars(range(min = 0.001, max = LONGEST_SECONDS))]
        pub stall_seconds: Option<f64>,
        /// The whole request. The default is 3600.
        #[schemars(range(min = 0.001, max = LONGEST_SECONDS))]
        pub total_seconds: Option<f64>,
    }

    pub(crate) struct Agents {
        /// The agent `main`, and what the others inherit.
        #[serde(default)]
        pub defaults: Agent,
        /// Further agents, by the id that callers send as `model`.
        #[serde(default)]
        pub entries: BTreeMap<String, Agent>,
    }

    pub(crate) struct Agent {
        pub model: Option<RefOrChain>,
        #[serde(default)]
        pub subagents: Subagents,
        #[serde(default)]
        pub timeouts: Timeouts,
        /// For pinchhit's own chat. Requests to the model APIs are never given one.
        pub system_prompt: Option<String>,
        /// Short names for refs, as `{"provider/model": {alias: "name"}}`.
        #[serde(default)]
        pub models: BTreeMap<String, Alias>,
    }

    pub(crate) struct Alias {
        pub alias: Option<String>,
    }

    /// The chain behind `subagent`, or `ID:subagent`.
    pub(crate) struct Subagents {
        pub model: Option<RefOrChain>,
        #[serde(default)]
        pub timeouts: Timeouts,
    }

    pub(crate) struct Chain {
        /// The model that is asked first, as `provider/model`.
        pub primary: Option<String>,
        /// Asked in this order when it fails.
        pub fallbacks: Option<Vec<String>>,
        /// Who learns from a failure. The default is global.
        pub cooldown_scope: Option<CooldownScope>,
        pub mid_answer: Option<StreamRecoveryMode>,
        /// The waits before the same model is asked again. The default is [0.25, 1].
        #[schemars(inner(range(min = 0, max = 600)))]
        pub retry_delays_seconds: Option<Vec<f64>>,
        /// `content_filter` here sends a refusal to the next model. Every other failure always goes there.
        pub fallback_on: Option<Vec<Reason>>,
        pub fallback_budget: Option<Budget>,
        /// Whether a model that has gone silent may be tested with a 16-token request. The default is true.
        pub canary: Option<bool>,
    }

    /// Caps what the chain's fallbacks may spend.
    pub(crate) struct Budget {
        /// US dollars in a UTC day.
        #[schemars(range(min = 0))]
        pub daily_usd: f64,
    }

    pub(crate) struct Client {
        /// Its name in usage figures and logs.
        pub id: String,
        pub token: String,
        /// The agents that it may name, with their subagents and models. The default is ["main"].
        pub agents: Option<Vec<String>>,
        /// US dollars in a UTC day.
        #[schemars(range(min = 0))]
        pub daily_usd: Option<f64>,
        #[schemars(range(min = 1, max = 1_000_000_000))]
        pub requests_per_minute: Option<u32>,
    }

    /// Lets replicas share cooldowns, resets and spend.
    pub(crate) struct Cluster {
        /// Valkey or Redis, as `redis://` or `rediss://[:PASSWORD@]HOST[:PORT][/DB]`.
        pub url: String,
    }

    pub(crate) struct Notify {
        /// Gets a post when a chain leaves its primary, returns to it, or is spent.
        pub webhook: String,
    }

    /// OpenTelemetry traces.
    pub(crate) struct Telemetry {
        /// An OTLP/HTTP receiver, such as http://127.0.0.1:4318.
        pub otlp_endpoint: String,
        #[serde(default)]
        pub headers: BTreeMap<String, String>,
    }
}

/// A ref, which runs with no fallbacks, or a chain.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(untagged)]
pub(crate) enum RefOrChain {
    Ref(String),
    Chain(Chain),
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(untagged)]
pub(crate) enum OneOrMany {
    One(String),
    Many(Vec<String>),
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(untagged)]
pub(crate) enum AuthHeader {
    Bearer(bool),
    Named(String),
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Input {
    Text,
    Image,
    Document,
    Audio,
    Video,
}

/// How log lines are written. The default is text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

impl RefOrChain {
    pub fn to_chain(&self) -> Chain {
        match self {
            RefOrChain::Ref(name) => Chain { primary: Some(name.clone()), ..Chain::default() },
            RefOrChain::Chain(chain) => chain.clone(),
        }
    }
}

impl Timeouts {
    /// These values, and those of `wider` where these have none.
    pub fn or(self, wider: Timeouts) -> Timeouts {
        Timeouts {
            connect_seconds: self.connect_seconds.or(wider.connect_seconds),
            idle_seconds: self.idle_seconds.or(wider.idle_seconds),
            stall_seconds: self.stall_seconds.or(wider.stall_seconds),
            total_seconds: self.total_seconds.or(wider.total_seconds),
        }
    }
}
