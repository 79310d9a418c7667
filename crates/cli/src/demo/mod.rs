//! `demo`: the real gateway on simulated providers, in a home folder that is thrown away afterwards.

mod show;

use std::io::{self, IsTerminal};
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use config::{Home, LogFormat};
use gateway::api::{Event, ProviderProtocol};
use platform::signal::ShutdownSignals;
use sim::Answer;

use crate::client::Admin;
use crate::commands::requests;
use crate::exit::Exit;
use crate::logging::Log;
use crate::output::words::time_left;
use crate::output::{Tone, one_line, say};
use crate::running::Launch;
use crate::running::serve;

/// The chain in `config.json5`, by the ids that the simulator knows.
const MODELS: [&str; 3] = ["starter", "reliever", "closer"];
const PACE: Duration = Duration::from_millis(25);

#[derive(Args)]
pub struct Options {
    /// Listen here [default: any free port]
    #[arg(long)]
    port: Option<u16>,
}

pub async fn run(options: Options) -> Result<Exit> {
    let mut stop = ShutdownSignals::register()?;
    let folder =
        tempfile::Builder::new().prefix("pinchhit-demo-").tempdir().context("cannot make the demo's folder")?;
    let home = Home::at(folder.path());
    let sim = sim::spawn().context("cannot start the simulated providers")?;
    let config = include_str!("config.json5")
        .replace("SIM_A", &sim.base_url(ProviderProtocol::Chat))
        .replace("SIM_B", &sim.base_url(ProviderProtocol::Messages));
    std::fs::write(home.config_file(), config)?;
    // Short enough for the link and the `curl` line to fit a terminal.
    let token = format!("demo-{:08x}{:016x}", getrandom::u32()?, getrandom::u64()?);
    config::files::replace_private(&home.token_file(), &token)?;
    Log::install(home.log_file(), false, LogFormat::Text)?;
    let server = serve::start(&home, &Launch::on_port(options.port.unwrap_or(0)), Some(sim.clone()))?;
    let admin = Admin::of(server.running())?;

    let playing = async {
        // Pauses are for people to read in.
        show::play(&admin, &sim, if io::stdout().is_terminal() { PACE } else { Duration::ZERO }).await?;
        for model in MODELS {
            sim.set(model, Answer::default().paced(PACE));
        }
        let mut events = admin.events(None).await?;
        invite(&admin, &home);
        while let Some(event) = events.next().await {
            narrate(&event);
        }
        std::future::pending::<Result<()>>().await
    };
    tokio::select! {
        failed = playing => failed?,
        () = stop.recv() => {}
    }
    // A simulated answer is not worth waiting for, so there is no draining.
    say!(
        "\nThe demo is over, and its folder is gone. For a chain of your own: {}",
        Tone::Command.paint("pinchhit init")
    );
    Ok(Exit::Success)
}

fn invite(admin: &Admin, home: &Home) {
    let command = |text: String| say!("    {}", Tone::Command.paint(text));
    say!("\n{} Every model is healthy again, and the gateway stays up.\n", Tone::Strong.paint("Your turn."));
    say!("  Break providers, chat and watch it recover in the Control UI:");
    command(admin.dashboard_link());
    say!("\n  Call it as any OpenAI client would:");
    command(format!(
        "curl {}/v1/chat/completions \\\n      -H 'Authorization: Bearer {}' \\\n      \
         -H 'Content-Type: application/json' \\\n      -d '{}'",
        admin.url, admin.token, r#"{"model":"main","messages":[{"role":"user","content":"Hello"}]}"#
    ));
    say!("\n  Or, in another terminal, try chat, status, explain, doctor and drill:");
    command(format!("pinchhit --home '{}' chat", home.folder().to_string_lossy().replace('\'', r"'\''")));
    say!("\n{}", Tone::Faint.paint("Requests show below as they end. Ctrl-C ends the demo."));
}

fn narrate(event: &Event) {
    match event {
        Event::Request { request } => {
            say!("  · {}", requests::tone(request).paint(one_line(&request.summary)));
        }
        Event::CooldownEntered { cooldown } => {
            say!("  · {}, and cools down for {}.", one_line(&cooldown.summary), time_left(cooldown.cooldown_until.0));
        }
        Event::CooldownLeft { target } => say!("  · {target} is out of its cooldown."),
        _ => {}
    }
}
