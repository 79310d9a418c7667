//! What replicas, clients and monitoring add to a request, and how fast a cooldown spreads.

use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::slice::from_ref;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use http::Method;
use protocol::ClientProtocol;
use serde_json::{Value, json};

use crate::Bench;
use crate::caller::{Call, Caller, load};
use crate::gateway::{Cores, Gateway, chain_of};
use crate::inputs::{call, question};
use crate::provider::{Manner, Transport};

const CLIENT_TOKEN: &str = "bench-client-0123456789abcdef";
const CONNECTIONS: usize = 32;
/// The two gateways take turns, so that a busy spell of the machine meets both.
const ROUNDS: usize = 7;
const COOLDOWNS: usize = 100;
const PATIENCE: Duration = Duration::from_secs(10);

struct Store {
    process: Child,
    url: String,
}

impl Store {
    fn start() -> Result<Self> {
        let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port().to_string();
        let mut command = Command::new("redis-server");
        command.args(["--bind", "127.0.0.1", "--port", &port, "--save", ""]).stdout(Stdio::null());
        Ok(Self {
            process: command.spawn().context("cannot run redis-server")?,
            url: format!("redis://127.0.0.1:{port}"),
        })
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        // It fails only if the process has already ended.
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

pub async fn run(bench: &Bench) -> Result<()> {
    let store = Store::start()?;
    cost(bench, &store).await?;
    spread(bench, &store).await
}

async fn cost(bench: &Bench, store: &Store) -> Result<()> {
    let mut config = chain_of([bench.provider.entry(ClientProtocol::Chat, Manner::Whole, Transport::Plain)]);
    config["models"]["providers"]["p0"]["models"] = json!([{"id": "model", "cost": {"input": 1, "output": 1}}]);
    let alone = Gateway::start(bench, config.clone(), Cores::One).await?;
    config["clients"] =
        json!([{"id": "app", "token": CLIENT_TOKEN, "dailyUsd": 1e6, "requestsPerMinute": 100_000_000}]);
    let replica = start_replica(bench, store, config, Cores::One).await?;
    let idle = [alone.resident_mb()?, replica.resident_mb()?];

    let by_owner = call(ClientProtocol::Chat, &question(false))?;
    let by_client = Call { token: CLIENT_TOKEN, ..by_owner.clone() };
    let mut costs = [Vec::new(), Vec::new()];
    for _ in 0..ROUNDS {
        costs[0].push(load(&alone, from_ref(&by_owner), CONNECTIONS, bench.round).await?.cpu);
        let scrape = async { Caller::connect(&replica.address).await?.fetch(&get("/metrics")).await };
        costs[1].push(tokio::try_join!(load(&replica, from_ref(&by_client), CONNECTIONS, bench.round), scrape)?.0.cpu);
    }
    let [off, on] = costs.map(|costs| percentile(costs, 50).as_secs_f64() * 1e6);
    println!("{:40}{off:9.1} µs of CPU {:5.1} MB idle", "alone", idle[0]);
    let label = "cluster, a client's limits, scrapes";
    println!("{label:40}{on:9.1} µs of CPU {:5.1} MB idle {:+5.1}%", idle[1], (on / off - 1.0) * 100.0);
    Ok(())
}

/// From the sending of the request that meets the fault until both other replicas show the cooldown.
async fn spread(bench: &Bench, store: &Store) -> Result<()> {
    let entry = |manner| bench.provider.entry(ClientProtocol::Chat, manner, Transport::Plain);
    let config = chain_of([entry(Manner::Limited), entry(Manner::Whole)]);
    let replicas = try_join_all((0..3).map(|_| start_replica(bench, store, config.clone(), Cores::All))).await?;
    let mut first = Caller::connect(&replicas[0].address).await?;
    let (ask, reset) = (call(ClientProtocol::Chat, &question(false))?, Call::post("/api/cooldowns/reset", "{}"));
    let (mut cooldowns, mut resets) = (Vec::new(), Vec::new());
    for _ in 0..COOLDOWNS {
        for (cause, on_fallback, times) in [(&ask, true, &mut cooldowns), (&reset, false, &mut resets)] {
            let began = Instant::now();
            first.fetch(cause).await?;
            for other in &replicas[1..] {
                wait_for(other, "/agents/0/onFallback", on_fallback).await?;
            }
            times.push(began.elapsed());
        }
    }
    for (label, times) in [("a cooldown reaches two replicas", cooldowns), ("a reset reaches two replicas", resets)] {
        println!(
            "{label:40}median {:.1?}, slowest of {COOLDOWNS} {:.1?}",
            percentile(times.clone(), 50),
            percentile(times, 100)
        );
    }
    Ok(())
}

async fn start_replica(bench: &Bench, store: &Store, mut config: Value, cores: Cores) -> Result<Gateway> {
    config["cluster"] = json!({"url": store.url});
    let replica = Gateway::start(bench, config, cores).await?;
    wait_for(&replica, "/cluster/connected", true).await?;
    Ok(replica)
}

async fn wait_for(gateway: &Gateway, pointer: &str, value: bool) -> Result<()> {
    let (mut caller, began) = (Caller::connect(&gateway.address).await?, Instant::now());
    loop {
        let status: Value = serde_json::from_slice(&caller.fetch(&get("/api/status")).await?)?;
        if status.pointer(pointer) == Some(&value.into()) {
            return Ok(());
        }
        ensure!(began.elapsed() < PATIENCE, "{pointer} never became {value}: {status}");
    }
}

fn get(path: &str) -> Call {
    Call { method: Method::GET, ..Call::post(path, "") }
}

fn percentile(mut times: Vec<Duration>, percent: usize) -> Duration {
    times.sort();
    times[(times.len() - 1) * percent / 100]
}
