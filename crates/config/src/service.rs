//! The sections that are not about models: the listener, its callers, and where it reports.

use std::collections::HashSet;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;
use std::time::Duration;

use http::HeaderMap;
use http::uri::Authority;
use secrecy::{ExposeSecret, SecretString};

use crate::MAIN;
use crate::agents::{Agent, is_plain_name, warn_of_assumed_prices};
use crate::document::{Document, KeyPath};
use crate::endpoint::{header_map, is_host_and_port, web_address};
use crate::environment::refuse_unexpanded;
use crate::problem::{Fault, choose_from, quote};
use crate::settings::{self, LogFormat};

pub const DEFAULT_PORT: u16 = 7448;
/// Beyond loopback, a shorter token could be guessed.
const SHORTEST_PUBLIC_TOKEN: usize = 16;

#[derive(Clone, Debug)]
pub struct GatewaySettings {
    pub bind: IpAddr,
    pub port: u16,
    /// `None` stands for `Home::stored_token`.
    pub token: Option<SecretString>,
    /// In lower case, with no port; an IPv6 address is in brackets.
    pub allowed_hosts: Vec<String>,
    pub drain_delay: Duration,
    pub log_format: LogFormat,
}

/// A token for the model APIs alone.
#[derive(Debug)]
pub struct Client {
    pub id: Arc<str>,
    pub token: SecretString,
    pub agents: Vec<Arc<str>>,
    /// Every model of its agents then has a price.
    pub daily_usd: Option<f64>,
    pub requests_per_minute: Option<u32>,
}

#[derive(Clone, Debug)]
pub struct Cluster {
    pub url: SecretString,
}

#[derive(Clone, Debug)]
pub struct Notify {
    /// Whoever knows a Slack or Discord webhook's address can post to it.
    pub webhook: SecretString,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Telemetry {
    /// As written, with no slash at the end.
    pub otlp_endpoint: String,
    pub headers: HeaderMap,
}

/// Whether the text can travel in a header as one word.
pub(crate) fn is_token(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic())
}

fn token(text: &str, bind: IpAddr) -> Result<SecretString, Fault> {
    let text = text.trim();
    refuse_unexpanded(text)?;
    let remedy = "use a long random one, such as the output of `openssl rand -hex 24`";
    if !is_token(text) {
        return Err(Fault::new("the token is empty, or holds a space or a character that is not ASCII", remedy));
    }
    if !bind.is_loopback() && text.len() < SHORTEST_PUBLIC_TOKEN {
        return Err(Fault::new(format!("beyond loopback a token needs {SHORTEST_PUBLIC_TOKEN} characters"), remedy));
    }
    Ok(text.into())
}

pub(crate) fn gateway(written: &settings::Gateway, document: &mut Document) -> GatewaySettings {
    let path = KeyPath::of(&["gateway"]);
    let loopback = IpAddr::V4(Ipv4Addr::LOCALHOST);
    let bind = match written.bind.as_deref().map(|bind| bind.trim().trim_matches(['[', ']'])) {
        None | Some("localhost" | "loopback") => Ok(loopback),
        Some(address) => address.parse().map_err(|_| {
            let remedy =
                "write 127.0.0.1 for this machine alone, or 0.0.0.0 for every network; the port goes in `port`";
            Fault::new(format!("{} is not an IP address", quote(address)), remedy)
        }),
    };
    let bind = document.accept(&path.key("bind"), bind).unwrap_or(loopback);
    let text = written.token.clone().or_else(|| document.environment.take("PINCHHIT_TOKEN"));
    let allowed_hosts = written.allowed_hosts.iter().enumerate().filter_map(|(index, host)| {
        let name = host.trim().parse::<Authority>().ok().filter(|_| !host.contains(['*', '@']));
        let fault = || Fault::new(format!("{} is not a host name", quote(host)), "write it in full, with no http://");
        let name = document.accept(&path.key("allowedHosts").item(index), name.ok_or_else(fault))?;
        Some(name.host().to_ascii_lowercase())
    });
    GatewaySettings {
        bind,
        port: written.port.unwrap_or(DEFAULT_PORT),
        allowed_hosts: allowed_hosts.collect(),
        token: text.and_then(|text| document.accept(&path.key("token"), token(&text, bind))),
        drain_delay: Duration::from_secs_f64(written.drain_delay_seconds.unwrap_or_default()),
        log_format: written.log_format.unwrap_or_default(),
    }
}

pub(crate) fn clients(
    written: &[settings::Client],
    gateway: &GatewaySettings,
    agents: &[Agent],
    document: &mut Document,
) -> Vec<Arc<Client>> {
    let mut ids = HashSet::new();
    let mut tokens: HashSet<&str> = gateway.token.iter().map(|token| token.expose_secret()).collect();
    let known: Vec<&str> = agents.iter().map(|agent| &*agent.route.name).collect();
    let clients = written.iter().enumerate().filter_map(|(index, client)| {
        let path = KeyPath::of(&["clients"]).item(index);
        if !is_plain_name(&client.id.replace(['@', '+'], "-")) || !ids.insert(&client.id) {
            let remedy = "give each client its own, of letters, digits and -_.@+";
            document.report(
                &path.key("id"),
                Fault::new(format!("{} cannot be this client's id", quote(&client.id)), remedy),
            );
        }
        if !tokens.insert(client.token.trim()) {
            document.report(&path.key("token"), Fault::new("this token is used twice", "give each client its own"));
        }
        let names = client.agents.clone().unwrap_or_else(|| vec![MAIN.to_owned()]);
        let mut own = Vec::new();
        for (index, name) in names.iter().enumerate() {
            let fault = || Fault::new(format!("there is no agent {}", quote(name)), choose_from(name, &known));
            let agent = agents.iter().find(|agent| *agent.route.name == **name).ok_or_else(fault);
            own.extend(document.accept(&path.key("agents").item(index), agent));
        }
        if client.daily_usd.is_some() {
            let models = own.iter().flat_map(|agent| agent.route.models.iter().chain(&agent.subagent.models));
            warn_of_assumed_prices(models, &path.key("dailyUsd"), document);
        }
        Some(Arc::new(Client {
            id: client.id.as_str().into(),
            token: document.accept(&path.key("token"), token(&client.token, gateway.bind))?,
            agents: own.iter().map(|agent| Arc::clone(&agent.route.name)).collect(),
            daily_usd: client.daily_usd,
            requests_per_minute: client.requests_per_minute,
        }))
    });
    clients.collect()
}

pub(crate) fn cluster(written: &settings::Cluster, document: &mut Document) -> Cluster {
    let url = written.url.trim();
    let is_store = |(scheme, rest): (&str, &str)| {
        // A password's `/`, `?` or `#` ends the authority early.
        let (authority, path) = rest.split_once(['/', '?', '#']).unwrap_or((rest, ""));
        let server = authority.rsplit('@').next().and_then(|server| server.parse().ok());
        ["redis", "rediss", "valkey", "valkeys"].contains(&scheme)
            && is_token(rest)
            && !path.contains('@')
            && server.is_some_and(|server| is_host_and_port(&server))
    };
    if !url.split_once("://").is_some_and(is_store) {
        let remedy =
            "write redis://HOST:PORT, or rediss://:PASSWORD@HOST:PORT for TLS, with the password percent-encoded";
        document.report(&KeyPath::of(&["cluster", "url"]), Fault::new("this is not a Valkey or Redis address", remedy));
    }
    Cluster { url: url.into() }
}

pub(crate) fn notify(written: &settings::Notify, document: &mut Document) -> Notify {
    document.accept(&KeyPath::of(&["notify", "webhook"]), web_address(&written.webhook));
    Notify { webhook: written.webhook.trim().into() }
}

pub(crate) fn telemetry(written: &settings::Telemetry, document: &mut Document) -> Telemetry {
    let path = KeyPath::of(&["telemetry"]);
    document.accept(&path.key("otlpEndpoint"), web_address(&written.otlp_endpoint));
    Telemetry {
        otlp_endpoint: written.otlp_endpoint.trim().trim_end_matches('/').to_owned(),
        headers: document.accept(&path.key("headers"), header_map(&written.headers)).unwrap_or_default(),
    }
}
