//! Each section measures one side of the gateway, and prints a line for each figure.

mod fleet;
mod floor;
mod memory;
mod relaying;
mod soak;
mod stored;

use anyhow::Result;
use clap::ValueEnum;

use crate::Bench;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Section {
    /// Each of the 16 pairs of APIs, on a question, an agent turn and a stream.
    Pairs,
    /// Each API to itself, beside nginx copying the same bytes. Needs nginx.
    Floor,
    /// TLS, HTTP/2, and streams that arrive one event at a time.
    Transports,
    /// A failover, a cooling model, and 500 models.
    Failover,
    /// Inputs up to ten times the usual.
    Sizes,
    /// One core against all, and small requests beside large ones.
    Sharing,
    /// Idle, and with 10,000 streams open.
    Memory,
    /// The cost of `cluster` and `clients`, and how fast a cooldown spreads. Needs redis-server.
    Fleet,
    /// Start-up, admin calls and commands, with 1,000 sessions and 1,000,000 logged requests.
    Stored,
    /// Random faults, hang-ups, slow readers, reloads and resets.
    Soak,
}

impl Section {
    pub fn usual() -> Vec<Self> {
        Self::value_variants().iter().copied().filter(|section| *section != Self::Soak).collect()
    }

    pub async fn run(self, bench: &Bench) -> Result<()> {
        match self {
            Self::Pairs => relaying::pairs(bench).await,
            Self::Floor => floor::run(bench).await,
            Self::Transports => relaying::transports(bench).await,
            Self::Failover => relaying::failover(bench).await,
            Self::Sizes => relaying::sizes(bench).await,
            Self::Sharing => relaying::sharing(bench).await,
            Self::Memory => memory::run(bench).await,
            Self::Fleet => fleet::run(bench).await,
            Self::Stored => stored::run(bench).await,
            Self::Soak => soak::run(bench).await,
        }
    }
}
