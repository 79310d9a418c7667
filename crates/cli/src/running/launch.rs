//! The flags that a gateway is started with.

use std::env;
use std::ffi::OsString;
use std::path::absolute;

use clap::Args;
use config::{Config, ConfigError, Home, Source, Variables};
use serde::{Deserialize, Serialize};

use super::process::Process;
use crate::exit::{Exit, Problem};

#[derive(Args, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    /// The primary, as provider/model. With this, no configuration file is needed
    #[arg(long, value_name = "REF")]
    model: Option<String>,
    /// The models that step in, in order
    #[arg(long = "fallback", value_name = "REF", requires = "model", num_args = 1.., value_delimiter = ',')]
    fallbacks: Vec<String>,
    /// Listen here, whatever the configuration says; 0 takes any free port
    #[arg(long)]
    pub port: Option<u16>,
}

impl Launch {
    pub fn on_port(port: u16) -> Self {
        Self { port: Some(port), ..Self::default() }
    }

    pub fn options(&self, home: &Home) -> gateway::Options {
        gateway::Options { source: self.source(home), home: home.clone(), port: self.port, demo: None }
    }

    fn source(&self, home: &Home) -> Source {
        match &self.model {
            Some(model) => Source::Flags { model: model.clone(), fallbacks: self.fallbacks.clone() },
            None => Source::File(home.config_file()),
        }
    }

    /// The configuration as a gateway started from this shell would see it.
    pub fn load(&self, home: &Home) -> Result<Config, ConfigError> {
        config::load_on_port(&self.source(home), home, &config::process_variables(), self.port)
    }

    /// Like [`load`](Self::load), but with the last valid copy in place of an invalid file.
    pub fn load_for_startup(&self, home: &Home) -> Result<Config, ConfigError> {
        let startup = config::load_for_startup(&self.source(home), home, &config::process_variables(), self.port)?;
        Ok(startup.config)
    }

    /// The arguments with which `pinchhit` serves this launch, from any folder and with any environment.
    pub fn arguments(&self, home: &Home) -> Vec<OsString> {
        let mut arguments: Vec<OsString> =
            vec!["serve".into(), "--home".into(), home.folder().into(), "--config".into(), home.config_file().into()];
        let flags = (self.model.iter().map(|model| format!("--model={model}")))
            .chain(self.fallbacks.iter().map(|model| format!("--fallback={model}")))
            .chain(self.port.map(|port| format!("--port={port}")));
        arguments.extend(flags.map(OsString::from));
        arguments
    }

    /// These flags and this home, with whatever they leave unsaid taken from the gateway that is running.
    pub fn or_as_running(self, home: &Home) -> (Home, Self) {
        let Some(Process { record, .. }) = Process::find(home) else { return (home.clone(), self) };
        let names_no_file = *home == Home::at(home.folder());
        let home = if names_no_file { home.clone().with_config_file(record.config) } else { home.clone() };
        let port = self.port.or(record.launch.port);
        (home, Self { port, ..if self.model.is_some() { self } else { record.launch } })
    }
}

/// This process's variables that name certificates, with their paths in full: for a gateway that runs in another folder.
pub fn certificate_variables() -> Variables {
    let file = env::var_os("SSL_CERT_FILE").and_then(|file| Some(absolute(file).ok()?.into_os_string()));
    let folders = env::var_os("SSL_CERT_DIR")
        .and_then(|list| env::join_paths(env::split_paths(&list).filter_map(|folder| absolute(folder).ok())).ok());
    let variables = [("SSL_CERT_FILE", file), ("SSL_CERT_DIR", folders)].into_iter();
    variables.filter_map(|(name, value)| Some((name.to_owned(), value?.into_string().ok()?))).collect()
}

impl From<ConfigError> for Problem {
    fn from(error: ConfigError) -> Self {
        Self::new(Exit::BadInput, error)
    }
}
