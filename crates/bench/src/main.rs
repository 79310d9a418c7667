//! Times a built `pinchhit` through each interface that users call. Linux only; `scripts/bench` builds and runs it.

mod caller;
mod gateway;
mod inputs;
mod provider;
mod sections;
mod seed;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::Parser;

use crate::provider::Provider;
use crate::sections::Section;

#[derive(Parser)]
struct Arguments {
    /// What to measure. Without any, all but the soak.
    sections: Vec<Section>,
    /// The binary to measure.
    #[arg(long, env = "PINCHHIT_BIN", default_value = "target/release/pinchhit")]
    binary: PathBuf,
    /// How long each load runs.
    #[arg(long, default_value_t = 1.0)]
    seconds: f64,
    /// How long the soak runs.
    #[arg(long, default_value_t = 20.0)]
    minutes: f64,
    /// Run only the loads whose label holds this text, as when profiling one.
    #[arg(long, default_value = "")]
    only: String,
    /// Measure nothing, but fill this new home folder with the sessions and requests of `stored`.
    #[arg(long, value_name = "FOLDER")]
    seed: Option<PathBuf>,
}

pub struct Bench {
    pub binary: PathBuf,
    pub provider: Provider,
    pub round: Duration,
    pub soak: Duration,
    pub only: String,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let Arguments { sections, binary, seconds, minutes, only, seed } = Arguments::parse();
    if let Some(folder) = seed {
        return seed::fill(&config::Home::at(folder));
    }
    gateway::prepare_machine()?;
    let bench = Bench {
        binary: binary.canonicalize()?,
        provider: Provider::start().await?,
        round: Duration::try_from_secs_f64(seconds)?,
        soak: Duration::try_from_secs_f64(minutes * 60.0)?,
        only,
    };
    for section in if sections.is_empty() { Section::usual() } else { sections } {
        println!("\n## {section:?}");
        section.run(&bench).await?;
    }
    Ok(())
}
