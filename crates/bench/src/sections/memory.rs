//! Resident memory: idle, with streams open, and once they have closed.

use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use http_body_util::BodyExt;
use protocol::ClientProtocol;
use rustix::process::{Resource, getrlimit};

use crate::Bench;
use crate::caller::Caller;
use crate::gateway::{Cores, Gateway, chain_of};
use crate::inputs::{agent_turn, call, question};
use crate::provider::{Manner, Transport};

const AT_ONCE: usize = 100;
/// For the allocator to give back what it took only to read and translate the last requests.
const SETTLING: Duration = Duration::from_secs(3);
const REST: Duration = Duration::from_secs(5);

pub async fn run(bench: &Bench) -> Result<()> {
    // Each stream takes two descriptors, here and in the gateway.
    let most = getrlimit(Resource::Nofile).current.map_or(usize::MAX, |files| files as usize / 2 - AT_ONCE);
    let turn = |rounds| {
        let mut turn = agent_turn(rounds);
        turn["stream"] = true.into();
        call(ClientProtocol::Chat, &turn)
    };
    let (small, agent, long) = ([call(ClientProtocol::Chat, &question(true))?], [turn(40)?], [turn(520)?]);
    let mixed = (1..=137).map(turn).collect::<Result<Vec<_>>>()?;
    for (calls, provider, transport, streams) in [
        (&small[..], ClientProtocol::Chat, Transport::Plain, 10_000),
        (&small, ClientProtocol::Messages, Transport::Tls, 10_000),
        (&small, ClientProtocol::Responses, Transport::Http2, 10_000),
        (&agent, ClientProtocol::Chat, Transport::Plain, 3_000),
        (&agent, ClientProtocol::Messages, Transport::Tls, 3_000),
        (&agent, ClientProtocol::Responses, Transport::Http2, 3_000),
        (&mixed, ClientProtocol::Messages, Transport::Tls, 2_000),
        (&mixed, ClientProtocol::Chat, Transport::Http2, 2_000),
        (&long, ClientProtocol::Chat, Transport::Plain, 300),
        (&long, ClientProtocol::Messages, Transport::Tls, 300),
        (&long, ClientProtocol::Responses, Transport::Http2, 300),
    ] {
        let streams = most.min(streams);
        let mut sizes: Vec<_> = [0, calls.len() - 1].map(|at| calls[at].body.len().div_ceil(1000).to_string()).into();
        sizes.dedup();
        let label = format!("{streams} of {} KB, {provider:?} {transport:?}", sizes.join(" to "));
        if !label.contains(&bench.only) {
            continue;
        }
        let config = chain_of([bench.provider.entry(provider, Manner::Held, transport)]);
        let gateway = Gateway::start(bench, config, Cores::All).await?;
        let open = async || {
            let (mut caller, call) = (Caller::connect(&gateway.address).await?, &calls[fastrand::usize(..calls.len())]);
            let mut response = caller.send(call).await?;
            ensure!(response.status() == 200 && response.frame().await.is_some(), "{response:?}");
            Ok((call.body.len(), caller, response))
        };
        drop(open().await?);
        let beyond_requests_kb = async |held: &[(usize, _, _)]| {
            tokio::time::sleep(SETTLING).await;
            let requests: usize = held.iter().map(|(bytes, ..)| bytes).sum();
            anyhow::Ok(gateway.resident_mb()? * 1e3 - requests as f64 / 1e3)
        };
        let idle = beyond_requests_kb(&[]).await?;
        let mut held = try_join_all((0..AT_ONCE).map(|_| open())).await?;
        let after_first = beyond_requests_kb(&held).await?;
        // Requests of many sizes also come and go, and so get memory that others have used.
        for _ in 1..streams / AT_ONCE * if calls.len() > 1 { 3 } else { 1 } {
            while held.len() + AT_ONCE > streams {
                held.swap_remove(fastrand::usize(..held.len()));
            }
            held.extend(try_join_all((0..AT_ONCE).map(|_| open())).await?);
        }
        let (after_all, busy) = (beyond_requests_kb(&held).await?, gateway.resident_mb()?);
        drop(held);
        tokio::time::sleep(REST).await;
        println!(
            "{label:44}{:5.1} MB idle, {busy:4.0} MB open ({:.0} KB each beyond its request, {:.0} after the first \
             {AT_ONCE}), {:.0} MB {REST:?} after; started in {:.0?}",
            idle / 1e3,
            (after_all - idle) / streams as f64,
            (after_all - after_first) / (streams - AT_ONCE) as f64,
            gateway.resident_mb()?,
            gateway.start_up,
        );
    }
    Ok(())
}
