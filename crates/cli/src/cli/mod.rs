//! The command tree. Help and shell completions are made from it.

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::builder::NonEmptyStringValueParser;
use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Args, CommandFactory, Parser, Subcommand};
use config::Home;
use serde::Serialize;

use crate::checkup::{doctor, drill};
use crate::commands::{dashboard, logs, models, requests, sessions, status};
use crate::exit::{Exit, Problem};
use crate::running::{self, serve};
use crate::{chat, demo, output, setup};

const AFTER_HELP: &str = "\
New here? `pinchhit demo` shows a failover and needs no key.
Then `pinchhit init` sets up a chain of your own.

Exit codes: 0 fine, 1 failed, 2 bad input, 3 no gateway, 130 interrupted.";

/// A failover gateway for AI agents: when a model goes down, the next one steps in
#[derive(Parser)]
#[command(name = "pinchhit", version, after_help = AFTER_HELP, max_term_width = 110)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten, next_help_heading = "Options of every command")]
    report: Report,
    /// The folder for pinchhit's files [default: $PINCHHIT_HOME, else ~/.pinchhit]
    #[arg(long, global = true, value_name = "FOLDER", display_order = 101)]
    home: Option<PathBuf>,
    /// The configuration [default: $PINCHHIT_CONFIG, else pinchhit.json in that folder]
    #[arg(long, global = true, value_name = "FILE", display_order = 102)]
    config: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Command {
    /// Watch a failover on simulated providers; needs no key or network
    Demo(demo::Options),
    /// Find your keys and local model servers, and write a first configuration
    Init(setup::InitArgs),
    /// Take over providers, chains and keys from OpenClaw
    Import(setup::ImportArgs),
    /// Point OpenClaw, Claude Code, Codex or Gemini CLI at the gateway
    Connect(setup::ConnectArgs),
    /// Undo `connect`, keeping your later edits
    Disconnect(setup::DisconnectArgs),
    /// Run the gateway in this terminal
    Serve(serve::Options),
    /// Run the gateway in the background, or as a service
    #[command(subcommand)]
    Gateway(running::Command),
    /// Show who serves each chain, cooldowns and today's spend
    Status,
    /// List models, or lift their cooldowns
    Models {
        #[command(subcommand)]
        command: Option<models::Command>,
    },
    /// Chat in the terminal, or ask one question
    Chat(chat::Options),
    /// List, read, export, rename and delete chat sessions
    Sessions {
        #[command(subcommand)]
        command: Option<sessions::Command>,
    },
    /// Open the Control UI in a browser
    Dashboard {
        /// Only print the link
        #[arg(long)]
        no_open: bool,
    },
    /// List or search the latest requests
    Requests(requests::Search),
    /// Tell what happened to a request, attempt by attempt
    Explain {
        /// A reply's x-request-id [default: the latest request]
        #[arg(value_parser = NonEmptyStringValueParser::new())]
        request: Option<String>,
    },
    /// Print the gateway's log
    Logs(logs::Options),
    /// Check the configuration, each key and model, and each connected client
    Doctor,
    /// Rehearse each kind of fault on your own chain
    Drill(drill::Options),
    /// Print the configuration's JSON Schema, for editors
    Schema,
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

impl Command {
    fn is_report(&self) -> bool {
        use Command::*;
        match self {
            Status | Models { .. } | Chat(_) | Sessions { .. } | Requests(_) | Explain { .. } => true,
            Logs(_) | Doctor | Drill(_) | Schema => true,
            Gateway(command) => matches!(command, running::Command::Status),
            Demo(_) | Init(_) | Import(_) | Connect(_) | Disconnect(_) | Serve(_) => false,
            Dashboard { .. } | Completions { .. } => false,
        }
    }
}

#[derive(Args, Clone, Copy)]
pub struct Report {
    /// Report in JSON; a command that makes no report refuses it
    #[arg(long, global = true, display_order = 100)]
    pub json: bool,
}

impl Report {
    /// Prints `value` as JSON, or lets `in_words` print it.
    pub fn print<T: Serialize>(self, value: &T, in_words: impl FnOnce(&T)) -> Result<Exit> {
        if self.json {
            output::json(value)?;
        } else {
            output::at_once(|| in_words(value));
        }
        Ok(Exit::Success)
    }
}

impl Cli {
    pub fn of_process() -> Self {
        Self::try_parse().unwrap_or_else(|mut error| {
            // By likeness alone, `pinchhit start` would be pointed to `status`.
            let word = std::env::args_os().nth(1).unwrap_or_default().to_string_lossy().into_owned();
            if error.kind() == ErrorKind::InvalidSubcommand && running::Command::has_subcommand(&word) {
                error.insert(ContextKind::SuggestedSubcommand, ContextValue::String(format!("gateway {word}")));
            }
            error.exit()
        })
    }

    pub async fn run(self) -> Result<Exit> {
        let (home, report) = (&Home::locate(self.home, self.config)?, self.report);
        if report.json && !self.command.is_report() {
            let remedy = "Leave it out. `pinchhit status --json` and `pinchhit doctor --json` report on the result.";
            bail!(Problem::new(Exit::BadInput, "this command makes no report, so it takes no --json").remedy(remedy));
        }
        match self.command {
            Command::Demo(options) => demo::run(options).await,
            Command::Init(options) => setup::init(home, options).await,
            Command::Import(options) => setup::import(home, &options),
            Command::Connect(options) => setup::connect(home, options).await,
            Command::Disconnect(options) => setup::disconnect(home, &options),
            Command::Serve(options) => serve::run(home, options).await,
            Command::Gateway(command) => running::run(home, command, report).await,
            Command::Status => status::run(home, report).await,
            Command::Models { command } => models::run(home, command, report).await,
            Command::Chat(options) => chat::run(home, options, report).await,
            Command::Sessions { command } => sessions::run(home, command, report).await,
            Command::Dashboard { no_open } => dashboard::run(home, no_open).await,
            Command::Requests(search) => requests::list(home, search, report).await,
            Command::Explain { request } => requests::explain(home, request, report).await,
            Command::Logs(options) => logs::run(home, &options, report),
            Command::Doctor => doctor::run(home, report).await,
            Command::Drill(options) => drill::run(home, options, report).await,
            Command::Schema => output::json(&config::json_schema()).map(|()| Exit::Success),
            Command::Completions { shell } => {
                // clap_complete would panic on a closed pipe.
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "pinchhit", &mut script);
                output::to_stdout(format_args!("{}", String::from_utf8_lossy(&script)));
                Ok(Exit::Success)
            }
        }
    }
}

#[cfg(test)]
mod tests;
