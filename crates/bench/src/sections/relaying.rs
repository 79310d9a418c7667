//! What a request through the model APIs costs.

use std::slice::from_ref;
use std::time::{Duration, Instant};

use anyhow::Result;
use protocol::ClientProtocol;
use serde_json::{Value, json};
use tokio::runtime::{Builder, Handle};

use crate::Bench;
use crate::caller::{Call, Caller, load};
use crate::gateway::{Cores, Gateway, chain_of};
use crate::inputs::{self, agent_turn, call, question};
use crate::provider::{Manner, Provider, Transport};

pub(super) const CONNECTIONS: usize = 64;
/// Larger requests use fewer connections, so that no more than this is in flight.
const BYTES_IN_FLIGHT: usize = 32 << 20;

async fn report(bench: &Bench, label: String, config: Value, calls: &[Call], cores: Cores) -> Result<()> {
    if label.contains(&bench.only) {
        let gateway = Gateway::start(bench, config, cores).await?;
        let connections = (BYTES_IN_FLIGHT / calls[0].body.len()).clamp(1, CONNECTIONS);
        println!("{label:40}{}", load(&gateway, calls, connections, bench.round).await?);
    }
    Ok(())
}

fn lone(bench: &Bench, api: ClientProtocol, manner: Manner) -> Value {
    chain_of([bench.provider.entry(api, manner, Transport::Plain)])
}

pub(super) fn usual_loads() -> [(&'static str, Value, Manner); 3] {
    [
        ("small", question(false), Manner::Whole),
        ("agent", agent_turn(40), Manner::Whole),
        ("stream", question(true), Manner::Stream),
    ]
}

pub async fn pairs(bench: &Bench) -> Result<()> {
    for (name, input, manner) in usual_loads() {
        for (caller, provider) in
            ClientProtocol::ALL.into_iter().flat_map(|caller| ClientProtocol::ALL.map(|provider| (caller, provider)))
        {
            let label = format!("{name} {caller:?} to {provider:?}");
            report(bench, label, lone(bench, provider, manner), &[call(caller, &input)?], Cores::One).await?;
        }
    }
    Ok(())
}

pub async fn transports(bench: &Bench) -> Result<()> {
    for (name, input, manner) in usual_loads().into_iter().chain([("paced", question(true), Manner::Paced)]) {
        for transport in [Transport::Plain, Transport::Tls, Transport::Http2] {
            let config = chain_of([bench.provider.entry(ClientProtocol::Chat, manner, transport)]);
            report(bench, format!("{name} {transport:?}"), config, &[call(ClientProtocol::Chat, &input)?], Cores::One)
                .await?;
        }
    }
    let (config, paced) =
        (lone(bench, ClientProtocol::Messages, Manner::Paced), call(ClientProtocol::Chat, &question(true))?);
    report(bench, "paced Chat to Messages".into(), config, &[paced], Cores::One).await
}

pub async fn failover(bench: &Bench) -> Result<()> {
    let entry = |manner| bench.provider.entry(ClientProtocol::Chat, manner, Transport::Plain);
    let limited_first = chain_of([entry(Manner::Limited), entry(Manner::Whole)]);
    let mut forgetful = limited_first.clone();
    forgetful["agents"]["defaults"]["model"]["cooldownScope"] = "run".into();
    let mut many_agents = chain_of([entry(Manner::Whole)]);
    for number in 0..500 {
        many_agents["agents"]["entries"][format!("agent{number}")] = json!({"model": format!("p0/model{number}")});
    }
    for (label, config) in [
        ("healthy primary", chain_of([entry(Manner::Whole), entry(Manner::Whole)])),
        ("cooling primary", limited_first),
        ("a failover in every request", forgetful),
        ("500 agents", many_agents),
        ("500 models in one chain", chain_of(vec![entry(Manner::Whole); 500])),
    ] {
        report(bench, label.into(), config, &[call(ClientProtocol::Chat, &question(false))?], Cores::One).await?;
    }
    Ok(())
}

pub async fn sizes(bench: &Bench) -> Result<()> {
    for (name, input) in [
        ("agent turn", agent_turn(40)),
        ("agent turn", agent_turn(520)),
        ("images", inputs::images(2)),
        ("images", inputs::images(20)),
        ("small talk", inputs::small_talk(2_000)),
        ("small talk", inputs::small_talk(20_000)),
    ] {
        let call = call(ClientProtocol::Chat, &input)?;
        for provider in ClientProtocol::ALL {
            let label = format!("{name} {:.1} MB to {provider:?}", call.body.len() as f64 / 1e6);
            report(bench, label, lone(bench, provider, Manner::Whole), from_ref(&call), Cores::One).await?;
        }
    }
    let mixed = (1..=137).map(|rounds| call(ClientProtocol::Chat, &agent_turn(rounds))).collect::<Result<Vec<_>>>()?;
    for provider in ClientProtocol::ALL {
        let label = format!("agent turns of mixed sizes to {provider:?}");
        report(bench, label, lone(bench, provider, Manner::Whole), &mixed, Cores::One).await?;
    }
    Ok(())
}

pub async fn sharing(bench: &Bench) -> Result<()> {
    // The callers and providers need a core too, so this is a load that costs them little.
    let (config, heavy) =
        (lone(bench, ClientProtocol::Messages, Manner::Whole), call(ClientProtocol::Chat, &inputs::small_talk(2_000))?);
    report(bench, "translated small talk, one core".into(), config.clone(), from_ref(&heavy), Cores::One).await?;
    report(bench, "translated small talk, all cores".into(), config.clone(), from_ref(&heavy), Cores::All).await?;

    // On a thread and with a provider of their own, the large requests hold up nothing but the gateway.
    let apart = Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let timed = beside_large_requests(bench, apart.handle()).await;
    apart.shutdown_background();
    timed
}

async fn beside_large_requests(bench: &Bench, apart: &Handle) -> Result<()> {
    let provider = apart.spawn(Provider::start()).await??;
    let entries =
        [&bench.provider, &provider].map(|it| it.entry(ClientProtocol::Messages, Manner::Whole, Transport::Plain));
    let gateway = Gateway::start(bench, chain_of(entries), Cores::One).await?;
    let small = call(ClientProtocol::Chat, &question(false))?;
    println!("{:40}{}", "latency alone", latency(&gateway, &small, bench.round).await?);

    let mut images = inputs::images(20);
    images["model"] = "p1/model".into();
    let (address, large) = (gateway.address.clone(), Call::post(&small.path, images.to_string()));
    let mut flood = apart.spawn(async move {
        let mut caller = Caller::connect(&address).await?;
        loop {
            caller.ask(&large).await?;
        }
    });
    tokio::select! {
        failed = &mut flood => return failed?,
        beside = latency(&gateway, &small, bench.round) => println!("{:40}{}", "latency beside 20 MB requests", beside?),
    }
    Ok(())
}

async fn latency(gateway: &Gateway, call: &Call, length: Duration) -> Result<String> {
    let (mut caller, mut times, began) = (Caller::connect(&gateway.address).await?, Vec::new(), Instant::now());
    while times.is_empty() || began.elapsed() < length {
        let asked = Instant::now();
        caller.ask(call).await?;
        times.push(asked.elapsed());
    }
    times.sort();
    let [median, p99, worst] =
        [50, 99, 100].map(|percent| times[(times.len() - 1) * percent / 100].as_secs_f64() * 1e3);
    Ok(format!("{median:9.2} ms median, {p99:.2} at the 99th percentile, {worst:.2} at worst"))
}
