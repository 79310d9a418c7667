//! `import openclaw`: its providers, chains, agents, aliases and time-outs become pinchhit's.

mod agents;
mod providers;

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, bail};
use config::{Environment, Home};

use super::clients::Client;
use super::draft::Draft;
use super::openclaw::keys::Keyring;
use super::openclaw::{Installation, Places};
use super::receipt::{Receipts, Unconnected};
use super::surroundings::Surroundings;
use super::{Finding, agreed, print_findings, rewrite};
use crate::exit::{Exit, Problem};
use crate::output::{Tone, prompt, say};

#[derive(clap::Args)]
pub struct ImportArgs {
    from: Origin,
    /// The file to read, if it is not where OpenClaw looks for it
    file: Option<PathBuf>,
    /// Go ahead without asking, API keys included
    #[arg(long, short)]
    yes: bool,
    /// Do not copy API keys into pinchhit's .env
    #[arg(long)]
    no_keys: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Origin {
    Openclaw,
}

struct Importer<'a> {
    home: &'a Home,
    installation: &'a Installation<'a>,
    keyring: Keyring<'a>,
    /// pinchhit's own variables, which are never overwritten.
    environment: Environment<'a>,
    draft: Draft,
    /// Each provider that has been looked at, and whether its models can come.
    verdicts: BTreeMap<String, bool>,
    left_behind: Vec<Finding>,
}

pub fn import(home: &Home, args: &ImportArgs) -> Result<Exit> {
    let Origin::Openclaw = args.from;
    let surroundings = Surroundings::of_process()?;
    let mut places = Places::find(&surroundings);
    places.config = args.file.as_ref().map(std::path::absolute).transpose()?.unwrap_or(places.config);
    if rewrite::read(&places.config)?.is_none() {
        let remedy = "Name the file: `pinchhit import openclaw FILE`. Or start afresh with `pinchhit init`.";
        bail!(Problem::new(Exit::BadInput, format!("there is no {}", places.config.display())).remedy(remedy));
    }
    // Once it is connected, its own chains are only in our receipt.
    let receipt = Receipts::read(home)?
        .take(|receipt| receipt.client == Client::Openclaw && receipt.settings == places.config)?;
    let installation = Installation::read(places, &surroundings, Unconnected(receipt.as_ref()))?;
    let keyring = Keyring::open(&installation);
    let mut importer = Importer {
        home,
        installation: &installation,
        left_behind: keyring.unread.clone(),
        keyring,
        environment: surroundings.environment(home)?,
        draft: Draft::default(),
        verdicts: BTreeMap::new(),
    };
    let has_chain = importer.import_agents();
    importer.import_unchained_providers();
    let Importer { mut draft, left_behind, .. } = importer;
    if !has_chain {
        print_findings(&left_behind);
        let cause = format!("{} chains no model that pinchhit can call", installation.places.config.display());
        bail!(Problem::new(Exit::BadInput, cause).remedy("Set a provider's API key and run `pinchhit init`."));
    }
    if args.no_keys || !may_copy_keys(&draft, home, args.yes)? {
        draft.secrets.clear();
    }
    let staged = draft.stage(home, &surroundings)?;
    staged.show()?;
    if !left_behind.is_empty() {
        say!("\n{}", Tone::Strong.paint("Not brought over"));
        print_findings(&left_behind);
    }
    if !staged.changes_something() {
        say!("pinchhit already has all of it; nothing changed.");
        print_findings(&staged.skipped());
    } else if agreed(args.yes, "Save this?")? {
        staged.save(home, Client::Openclaw.name())?;
    } else {
        return Ok(Exit::Failure);
    }
    Ok(Exit::Success)
}

/// Without a terminal, the preview shows the keys' names and the question after it fails.
fn may_copy_keys(draft: &Draft, home: &Home, yes: bool) -> Result<bool> {
    if yes || draft.secrets.is_empty() || !prompt::is_interactive() {
        return Ok(true);
    }
    let names = draft.secrets.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
    prompt::confirm(&format!("Copy {names} into {}, which only you can read?", home.env_file().display()), true)
}

impl Importer<'_> {
    fn leave(&mut self, what: impl Into<String>, fix: impl Into<String>) {
        let finding = Finding::warning(what, fix);
        if !self.left_behind.contains(&finding) {
            self.left_behind.push(finding);
        }
    }
}

/// OpenClaw writes 0 for no limit.
fn seconds(value: &serde_json::Value) -> Option<serde_json::Value> {
    const WEEK: u64 = 604_800;
    value.as_f64().filter(|&seconds| seconds > 0.0).map(|seconds| (seconds.ceil() as u64).min(WEEK).into())
}
