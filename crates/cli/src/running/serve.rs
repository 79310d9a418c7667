//! `serve`: the gateway in the foreground, from its start-up message to its last answer.

use std::io::{self, IsTerminal, Write};

use anyhow::{Result, bail};
use clap::Args;
use config::{Config, Home, LogFormat, Route, Running};
use gateway::{Handover, Server, StartError};
use platform::signal::ShutdownSignals;

use super::process::Process;
use super::{Launch, background};
use crate::client::Admin;
use crate::exit::{Exit, Problem};
use crate::logging::Log;
use crate::output::{Tone, note};

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    launch: Launch,
    /// How `gateway start` runs it: away from the terminal, logging to the file alone, and reporting on stdout.
    #[arg(long, hide = true)]
    detached: bool,
    /// How `gateway restart` runs it: in place of the gateway that is running.
    #[arg(long, hide = true)]
    successor: bool,
}

pub async fn run(home: &Home, options: Options) -> Result<Exit> {
    if options.detached {
        platform::process::detach_from_terminal()?;
    }
    // Before the start, so that an early signal does not kill the process.
    let signals = ShutdownSignals::register()?;
    let format = options.launch.load_for_startup(home).map_err(Problem::from)?.gateway.log_format;
    let predecessor = Process::find(home).filter(|_| options.successor);
    if let (None, Ok(Some((admin, _)))) = (&predecessor, Admin::probe(home).await) {
        let cause = format!("a gateway is already running for this home folder, at {} (pid {})", admin.url, admin.pid);
        let remedy = "Stop it with `pinchhit gateway stop`, or give this one a folder of its own with --home.";
        bail!(Problem::new(Exit::Failure, cause).remedy(remedy));
    }
    let log = Log::install(home.log_file(), !options.detached, format)?;
    let server = match predecessor {
        Some(predecessor) => succeed(home, &options.launch, &predecessor).await?,
        None => start(home, &options.launch, None)?,
    };
    let config = server.live_config();
    log.follow_format(move || config().map_or(format, |config| config.gateway.log_format));
    announce(&server);
    if options.detached {
        // For the command that started it, which may have gone. On a full disk no file could tell it.
        let _ = writeln!(io::stdout(), "{}", serde_json::to_string(server.running())?);
    }
    if io::stderr().is_terminal() && format == LogFormat::Text {
        log.flush();
        note!("\nControl UI: {}", Tone::Command.paint(Admin::of(server.running())?.dashboard_link()));
        note!("{}\n", Tone::Faint.paint("Ctrl-C stops the gateway once its running answers have finished."));
    }
    let exit = drain_on_signal(signals, server).await;
    log.flush();
    Ok(exit)
}

pub fn start(home: &Home, launch: &Launch, demo: Option<sim::Handle>) -> Result<Server> {
    start_and_register(home, launch, || gateway::start(gateway::Options { demo, ..launch.options(home) }))
}

async fn succeed(home: &Home, launch: &Launch, predecessor: &Process) -> Result<Server> {
    match Handover::request_socket(home) {
        Ok(handover) => {
            let server = start_and_register(home, launch, || gateway::succeed(launch.options(home), handover))?;
            predecessor.drain()?;
            Ok(server)
        }
        Err(error) => {
            tracing::warn!("the port closes for a moment, since the running gateway cannot hand it over: {error}");
            background::make_way(home, predecessor).await?;
            start(home, launch, None)
        }
    }
}

/// Commands wait for the lock, so none sees an open port before `gateway.json` and `launch.json` are written.
fn start_and_register(
    home: &Home,
    launch: &Launch,
    start_server: impl FnOnce() -> Result<Server, StartError>,
) -> Result<Server> {
    // If this fails, each file in the directory reports its own error.
    let _ = home.create();
    let _lock = Running::lock_for_update(home);
    let server = start_server().map_err(|error| match error {
        StartError::Config(error) => Problem::from(error),
        other => Problem::new(Exit::Failure, other),
    })?;
    Process::register_current(home, launch)?;
    Ok(server)
}

fn announce(server: &Server) {
    let config: &Config = &server.config();
    tracing::info!("pinchhit {} is listening on {}", env!("CARGO_PKG_VERSION"), server.running().url);
    for route in config.agents() {
        tracing::info!("{}: {}", route.name, chain_words(route));
    }
    config.cautions().for_each(|caution| tracing::warn!("{caution}"));
}

fn chain_words(route: &Route) -> String {
    match route.models.as_slice() {
        [] => "no usable model".to_owned(),
        [only] => format!("{}, with no fallback", only.name),
        models => models.iter().map(|model| &*model.name).collect::<Vec<_>>().join(" → "),
    }
}

/// Drains the server after the first signal. A second signal ends the wait.
async fn drain_on_signal(mut signals: ShutdownSignals, server: Server) -> Exit {
    signals.recv().await;
    Process::mark_draining();
    tracing::info!("stopping once running answers have finished; a second Ctrl-C or SIGTERM ends them at once");
    let (done, drained) = tokio::sync::oneshot::channel();
    // The runtime would wait for a blocking task at exit.
    std::thread::spawn(move || {
        server.shutdown();
        let _ = done.send(());
    });
    tokio::select! {
        _ = drained => {
            tracing::info!("stopped");
            Exit::Success
        }
        () = signals.recv() => {
            tracing::warn!("stopped without waiting for running answers");
            Exit::Interrupted
        }
    }
}
