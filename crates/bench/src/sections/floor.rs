//! The APIs differ in how many bytes they need for one conversation. nginx shows what those bytes alone cost.

use anyhow::Result;
use protocol::ClientProtocol;

use super::relaying::{CONNECTIONS, usual_loads};
use crate::Bench;
use crate::caller::load;
use crate::gateway::{Cores, Gateway, chain_of};
use crate::inputs::call;
use crate::provider::Transport;

/// The two take turns, so that the machine's moods fall on both.
const ROUNDS: usize = 5;

pub async fn run(bench: &Bench) -> Result<()> {
    for (name, input, manner) in usual_loads() {
        for api in ClientProtocol::ALL {
            let label = format!("{name} {api:?} to {api:?}");
            if !label.contains(&bench.only) {
                continue;
            }
            let config = chain_of([bench.provider.entry(api, manner, Transport::Plain)]);
            let pinchhit = Gateway::start(bench, config, Cores::One).await?;
            let nginx = Gateway::nginx(&bench.provider.root(api, manner, Transport::Plain)).await?;
            let (calls, mut shares) = ([call(api, &input)?], Vec::new());
            for _ in 0..ROUNDS {
                let own = load(&pinchhit, &calls, CONNECTIONS, bench.round / 2).await?;
                let floor = load(&nginx, &calls, CONNECTIONS, bench.round / 2).await?;
                shares.push((floor.cpu.div_duration_f64(own.cpu), floor.cpu.as_secs_f64() * 1e6));
            }
            shares.sort_by(|one, other| one.0.total_cmp(&other.0));
            let (share, micros) = shares[ROUNDS / 2];
            println!("{label:40}{share:9.2} of nginx's rate, which takes {micros:.0} µs");
        }
    }
    Ok(())
}
