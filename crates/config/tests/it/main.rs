mod chains;
mod docs;
mod env_file;
mod home;
mod money;
mod problems;
mod providers;

use std::fs;

use config::{Config, ConfigError, Home, Source, Variables};
use tempfile::TempDir;

struct Scratch {
    folder: TempDir,
    variables: Variables,
}

impl Scratch {
    fn new(variables: &[(&str, &str)]) -> Scratch {
        let variables = variables.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect();
        Scratch { folder: TempDir::new().unwrap(), variables }
    }

    fn home(&self) -> Home {
        Home::at(self.folder.path())
    }

    fn load(&self, text: impl AsRef<[u8]>) -> Result<Config, ConfigError> {
        let home = self.home();
        fs::write(home.config_file(), text).unwrap();
        config::load(&Source::File(home.config_file()), &home, &self.variables)
    }
}

const KEYS: &[(&str, &str)] =
    &[("OPENAI_API_KEY", "sk-openai"), ("ANTHROPIC_API_KEY", "sk-anthropic"), ("GEMINI_API_KEY", "gemini-key")];

fn load(text: &str) -> Config {
    Scratch::new(KEYS).load(text).unwrap_or_else(|error| panic!("{error}"))
}

/// A file with these providers and this main chain.
fn file(providers: &str, model: &str) -> String {
    format!("{{ models: {{ providers: {{ {providers} }} }}, agents: {{ defaults: {{ model: {model} }} }} }}")
}

/// The refs that a name is asked of, in order.
fn chain(config: &Config, name: &str) -> Vec<String> {
    let resolved = config.resolve(name).unwrap_or_else(|| panic!("{name} does not resolve"));
    resolved.route.models[resolved.start..].iter().map(|model| model.name.to_string()).collect()
}
