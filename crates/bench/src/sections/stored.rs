//! Start-up, admin calls and reporting commands, with much on disk.

use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use config::Home;
use http::Method;
use protocol::ClientProtocol;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::caller::{Call, Caller};
use crate::gateway::{Cores, Gateway, chain_of, cpu_time_of};
use crate::provider::{Manner, Transport};
use crate::{Bench, seed};

const ROUNDS: usize = 11;

pub async fn run(bench: &Bench) -> Result<()> {
    let (gateway, oldest) = seeded(bench, 20).await?;
    let mut caller = Caller::connect(&gateway.address).await?;
    let long = format!("sessions/{}", seed::LONG_SESSION);
    let paths = [
        "status".into(),
        "models".into(),
        "openapi.json".into(),
        "requests".into(),
        "requests?q=overloaded&limit=500".into(),
        format!("requests/{oldest}"),
        "sessions".into(),
        format!("{long}?limit=30"),
        long.clone(),
        format!("{long}/export"),
    ];
    for path in paths {
        time_call(&mut caller, &get(&path)).await?;
    }
    search(&mut caller).await?;
    time_call(&mut caller, &Call::post("/api/cooldowns/reset", "{}")).await?;
    time_call(&mut caller, &Call::post("/api/sessions", "{}")).await?;

    let send = Call::post(format!("/api/{long}/messages"), json!({"text": "And then?"}).to_string());
    let last = get(&format!("{long}?limit=1"));
    time("a whole turn in the long session", async || {
        caller.fetch(&send).await?;
        loop {
            let view: Value = serde_json::from_slice(&caller.fetch(&last).await?)?;
            if view["state"] == "idle" {
                ensure!(view["error"].is_null(), "the turn failed: {}", view["error"]);
                return Ok(());
            }
        }
    })
    .await?;
    time_call(&mut caller, &Call::post("/api/sessions/ses_1/messages", send.body.clone())).await?;

    let (explain, show) = (format!("explain {oldest}"), format!("sessions show {}", seed::LONG_SESSION));
    for words in ["status", "models list", "requests", "requests absent", &explain, "sessions list", &show, "logs"] {
        time(&format!("pinchhit {words}"), async || {
            let mut command = Command::new(&bench.binary);
            command.args(words.split(' ')).env_clear().env("PINCHHIT_HOME", gateway.home.folder());
            let output = command.stdout(Stdio::null()).output()?;
            ensure!(output.status.success(), "`{words}` failed: {}", String::from_utf8_lossy(&output.stderr));
            Ok(())
        })
        .await?;
    }
    println!("{:.0} MB resident after all of it\n", gateway.resident_mb()?);

    let (gateway, _) = seeded(bench, 1).await?;
    search(&mut Caller::connect(&gateway.address).await?).await
}

async fn seeded(bench: &Bench, fail_every: u64) -> Result<(Gateway, policy::RequestId)> {
    let scratch = TempDir::new()?;
    let home = Home::at(scratch.path());
    seed::sessions(&home)?;
    let before = cpu_time_of(std::process::id())?;
    let oldest = seed::requests(&home, fail_every)?;
    let each = (cpu_time_of(std::process::id())? - before).as_secs_f64() * 1e6 / seed::REQUESTS as f64;
    println!(
        "{} sessions, one of {} messages; {} requests in {:.0} MB, 1 in {fail_every} with an error of its own",
        seed::SESSIONS,
        seed::LONG_SESSION_MESSAGES,
        seed::REQUESTS,
        home.request_log_file().metadata()?.len() as f64 / 1e6,
    );
    println!("{:<52}{each:7.2} µs of CPU", "logging a request, with its writing");
    let provider = bench.provider.entry(ClientProtocol::Chat, Manner::Stream, Transport::Plain);
    let gateway = Gateway::start_in(scratch, bench, chain_of([provider.clone(), provider]), Cores::All).await?;
    println!("{:<52}{:7.1} ms", "start-up", gateway.start_up.as_secs_f64() * 1e3);
    Ok((gateway, oldest))
}

/// The searches that read most: one old request, a word in none, and words that are everywhere but never together.
async fn search(caller: &mut Caller) -> Result<()> {
    for query in ["q=incident+40)", "q=absent", "q=coder+overloaded", "outcome=failed"] {
        time_call(caller, &get(&format!("requests?{query}"))).await?;
    }
    Ok(())
}

fn get(path: &str) -> Call {
    Call { method: Method::GET, ..Call::post(format!("/api/{path}"), "") }
}

async fn time_call(caller: &mut Caller, call: &Call) -> Result<()> {
    time(&format!("{} {}", call.method, call.path), async || caller.fetch(call).await.map(drop)).await
}

async fn time(label: &str, mut work: impl AsyncFnMut() -> Result<()>) -> Result<()> {
    let mut times = Vec::new();
    for _ in 0..ROUNDS {
        let began = Instant::now();
        work().await.with_context(|| label.to_owned())?;
        times.push(began.elapsed().as_secs_f64() * 1e3);
    }
    times.sort_by(f64::total_cmp);
    println!("{label:<52}{:7.1} ms, slowest {:.1}", times[ROUNDS / 2], times[ROUNDS - 1]);
    Ok(())
}
