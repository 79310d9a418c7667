//! From a file, or flags, to a configuration that is ready to serve.

use std::collections::BTreeSet;
use std::fmt;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use secrecy::SecretString;

use crate::agents::{self, Roster};
use crate::document::{Document, KeyPath};
use crate::environment::{Environment, Variables};
use crate::home::Home;
use crate::model::{Model, split_ref};
use crate::names::Names;
use crate::problem::{ConfigError, Fault, Problem};
use crate::provider::{Provider, Providers};
use crate::route::{Resolved, Route, Skipped};
use crate::service::{self, Client, Cluster, GatewaySettings, Notify, Telemetry};
use crate::settings::{RefOrChain, Settings};
use crate::{MAIN, files};

#[derive(Clone, Debug)]
pub enum Source {
    File(PathBuf),
    /// The main chain. Everything else comes from the home's file, if there is one.
    Flags {
        model: String,
        fallbacks: Vec<String>,
    },
    Text(String),
}

impl Source {
    /// The file that is read, if it is there.
    pub fn file(&self, home: &Home) -> Option<PathBuf> {
        match self {
            Source::File(path) => Some(path.clone()),
            Source::Flags { .. } => Some(home.config_file()),
            Source::Text(_) => None,
        }
    }
}

pub struct Config {
    pub gateway: GatewaySettings,
    pub clients: Vec<Arc<Client>>,
    pub cluster: Option<Cluster>,
    pub notify: Option<Notify>,
    pub telemetry: Option<Telemetry>,
    /// Chained models that cannot be used, each once.
    pub skipped: Vec<Skipped>,
    /// What works, but probably not as meant.
    pub warnings: Vec<Problem>,
    /// The variables that it depends on, which a service must be given too.
    pub variables: Vec<String>,
    /// The file that it was read from.
    pub file: Option<PathBuf>,
    /// The text of `file`, if that is valid without `--model`.
    pub(crate) file_text: Option<SecretString>,
    agents: Vec<Arc<Route>>,
    models: Vec<Arc<Model>>,
    names: Names,
    secrets: Vec<SecretString>,
}

/// Reads, checks and resolves a configuration. `variables` are the process's; the home's `.env` is read here.
pub fn load(source: &Source, home: &Home, variables: &Variables) -> Result<Config, ConfigError> {
    load_on_port(source, home, variables, None)
}

/// Like [`load`], with a port that beats the file's.
pub fn load_on_port(
    source: &Source,
    home: &Home,
    variables: &Variables,
    port: Option<u16>,
) -> Result<Config, ConfigError> {
    let (file, text) = match source {
        Source::File(path) => (Some(path.clone()), read(path)?.ok_or_else(|| missing(path))?),
        Source::Flags { .. } => {
            read(&home.config_file())?.map(|text| (Some(home.config_file()), text)).unwrap_or_default()
        }
        Source::Text(text) => (None, text.clone()),
    };
    let config = parse_config(source, home, file, &text, Environment::read(variables, &home.env_file()), port)?;
    Ok(Config { file_text: matches!(source, Source::File(_)).then(|| text.into()), ..config })
}

/// Problems name `file`, and relative paths resolve from its directory, wherever `text` was read from.
pub(crate) fn parse_config(
    source: &Source,
    home: &Home,
    file: Option<PathBuf>,
    text: &str,
    (environment, problems): (Environment<'_>, Vec<Problem>),
    port: Option<u16>,
) -> Result<Config, ConfigError> {
    let label = file.as_ref().map_or("the configuration".to_owned(), |file| file.display().to_string());
    let mut document = Document::new(label, text, environment, problems);
    let mut settings = document.settings()?;
    settings.gateway.port = port.or(settings.gateway.port);
    if let Source::Flags { model, fallbacks } = source {
        apply_flags(&mut settings, model, fallbacks, &mut document)?;
    }
    let folder = file.as_deref().and_then(Path::parent).unwrap_or(home.folder());
    let config = resolve(&settings, folder, &mut document);
    Ok(Config { file, warnings: document.finish()?, ..config })
}

fn read(path: &Path) -> Result<Option<String>, Problem> {
    files::read_text(path).map_err(|error| {
        let remedy = "make it a readable UTF-8 file, or name another with --config";
        Fault::new(format!("cannot read it: {error}"), remedy).at(path.display(), None)
    })
}

fn missing(path: &Path) -> Problem {
    let remedy = "run `pinchhit init` or `pinchhit import openclaw`, or `pinchhit serve --model PROVIDER/MODEL`";
    Fault::new("there is no such file", remedy).at(path.display(), None)
}

fn apply_flags(
    settings: &mut Settings,
    model: &str,
    fallbacks: &[String],
    document: &mut Document,
) -> Result<(), Problem> {
    let agents = &mut settings.agents;
    let is_alias = |name: &str| agents.defaults.models.values().any(|entry| entry.alias.as_deref() == Some(name));
    for name in fallbacks.iter().map(String::as_str).chain([model]).filter(|name| !is_alias(name)) {
        split_ref(name).map_err(|fault| fault.at("the command line", None))?;
    }
    let main = agents.entries.get_mut(MAIN).unwrap_or(&mut agents.defaults);
    let mut chain = main.model.as_ref().map(RefOrChain::to_chain).unwrap_or_default();
    let is_same =
        chain.primary.as_deref() == Some(model) && chain.fallbacks.as_deref().unwrap_or_default() == fallbacks;
    if chain.primary.is_some() && !is_same {
        let remedy = "to use it, stop the gateway and start it without --model, which a restart would keep";
        document.warn(
            &KeyPath::of(&["agents"]),
            Fault::new("--model overrides the main chain that is written here", remedy),
        );
    }
    (chain.primary, chain.fallbacks) = (Some(model.to_owned()), Some(fallbacks.to_vec()));
    main.model = Some(RefOrChain::Chain(chain));
    Ok(())
}

fn resolve(settings: &Settings, folder: &Path, document: &mut Document) -> Config {
    let gateway = service::gateway(&settings.gateway, document);
    let listener = SocketAddr::new(gateway.bind, gateway.port);
    let mut roster = Roster::new(Providers::new(&settings.models.providers, listener, folder, document));
    let agents = agents::agents(&settings.agents, &mut roster, document);
    let names = Names::new(&agents, &settings.routes, &mut roster, document);
    let models: Vec<Arc<Model>> = roster.members.iter().flatten().cloned().collect();
    for name in models.iter().filter_map(|model| model.provider.key_variable) {
        document.environment.take(name);
    }
    models.iter().for_each(|model| roster.providers.warn_if_listed_by_ref(model, document));
    if models.is_empty() && roster.members.iter().any(Result::is_err) {
        let fault = Fault::new("every chained model is skipped", "see to one of them; no restart is needed");
        document.warn(&KeyPath::of(&["agents"]), fault);
    }
    let mut routes: Vec<_> = agents.iter().flat_map(|agent| [&agent.route, &agent.subagent]).cloned().collect();
    routes.dedup_by(|a, b| Arc::ptr_eq(a, b));
    let mut config = Config {
        clients: service::clients(&settings.clients, &gateway, &agents, document),
        cluster: settings.cluster.as_ref().map(|written| service::cluster(written, document)),
        notify: settings.notify.as_ref().map(|written| service::notify(written, document)),
        telemetry: settings.telemetry.as_ref().map(|written| service::telemetry(written, document)),
        gateway,
        skipped: roster.members.into_iter().filter_map(Result::err).collect(),
        warnings: Vec::new(),
        variables: document.environment.used(),
        file: None,
        file_text: None,
        agents: routes,
        models,
        names,
        secrets: Vec::new(),
    };
    config.secrets = config.collect_secrets();
    config
}

impl Config {
    /// The route behind what a caller sent as `model`.
    pub fn resolve(&self, name: &str) -> Option<Resolved> {
        self.names.resolve(name)
    }

    /// Like `resolve`, but only to a client's own agents, and to their models alone.
    pub fn resolve_for(&self, client: &Client, name: &str) -> Option<Resolved> {
        let is_own = |route: &Route| route.agent.as_ref().is_some_and(|agent| client.agents.contains(agent));
        let resolved = self.resolve(name)?;
        if is_own(&resolved.route) {
            return Some(resolved);
        }
        let model = if resolved.route.agent.is_some() { name } else { &resolved.route.primary };
        let mut chained = self.agents.iter().filter(|route| is_own(route)).flat_map(|route| &route.models);
        chained.any(|own| *own.name == *model).then(|| self.alone(model)).flatten()
    }

    /// A ref's model with no fallbacks, even if it is in the main chain.
    pub fn alone(&self, name: &str) -> Option<Resolved> {
        self.names.alone(name).map(Resolved::from)
    }

    /// The ref that an alias stands for.
    pub fn aliased(&self, alias: &str) -> Option<&str> {
        self.names.aliases.get(alias).map(String::as_str)
    }

    /// The names to offer a caller: agents, refs, aliases, and routes that are no pattern.
    pub fn names(&self) -> &[Arc<str>] {
        &self.names.listed
    }

    pub fn names_for(&self, client: &Client) -> Vec<Arc<str>> {
        self.names().iter().filter(|name| self.resolve_for(client, name).is_some()).cloned().collect()
    }

    /// `main` first. An agent's subagent chain follows it, if it has one of its own.
    pub fn agents(&self) -> &[Arc<Route>] {
        &self.agents
    }

    pub fn main(&self) -> &Arc<Route> {
        &self.agents[0]
    }

    /// Every usable model that a chain or route names, each once.
    pub fn models(&self) -> &[Arc<Model>] {
        &self.models
    }

    /// A provider that can be used, whether or not it is chained.
    pub fn provider(&self, id: &str) -> Option<&Arc<Provider>> {
        self.names.providers.get(id)?.as_ref().ok().map(|offer| &offer.provider)
    }

    /// A line for the log about each skipped model and each warning.
    pub fn cautions(&self) -> impl Iterator<Item = String> {
        let skipped = self.skipped.iter().map(|it| format!("skipped {}: {}. Fix: {}", it.model, it.why, it.remedy));
        skipped.chain(self.warnings.iter().map(|it| format!("{}. Fix: {}", it.cause(), it.remedy)))
    }

    /// Everything that is sent to a provider and must not come back out, longest first.
    pub fn secrets(&self) -> &[SecretString] {
        &self.secrets
    }

    fn collect_secrets(&self) -> Vec<SecretString> {
        let mut secrets = BTreeSet::new();
        for offer in self.names.providers.offers() {
            secrets.extend(
                offer.provider.credentials.iter().filter_map(upstream::CredentialProvider::expose_static_secret),
            );
            let listed = offer.listed.values().map(|listed| (&listed.endpoint, &listed.headers));
            for (endpoint, headers) in listed.chain([(&offer.provider.endpoint, &offer.headers)]) {
                secrets.extend(crate::endpoint::find_secrets(endpoint, headers));
            }
        }
        let mut secrets: Vec<&str> = secrets.into_iter().filter(|secret| !secret.is_empty()).collect();
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        secrets.into_iter().map(SecretString::from).collect()
    }
}

impl fmt::Debug for Config {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Config").field("file", &self.file).field("names", &self.names()).finish_non_exhaustive()
    }
}
