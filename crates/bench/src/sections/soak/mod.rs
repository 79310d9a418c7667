//! A long run of random trouble. Every request must end in a whole answer or a clear error, and what the gateway
//! holds must level off.

mod levels;

use std::cell::Cell;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use futures_util::future::try_join_all;
use http_body_util::BodyExt;
use protocol::ClientProtocol;
use serde_json::{Value, json};
use sim::{Answer, Behaviour, Break};
use tokio::time::{interval_at, sleep, timeout};

use self::levels::Levels;
use crate::Bench;
use crate::caller::{Call, Caller};
use crate::gateway::{Cores, Gateway};
use crate::inputs::{agent_turn, call, question};
use crate::provider::LAST_WORD;

const CALLERS: u64 = 24;
const MODELS: [&str; 4] = ["m0", "m1", "m2", "m3"];
/// Twice the configured total time.
const HUNG_AFTER: Duration = Duration::from_secs(20);
const SAMPLES: u32 = 200;
const SAMPLES_PER_REPORT: u32 = 20;
/// Longer than an unused connection to a provider is kept.
const REST: Duration = Duration::from_secs(60);

#[derive(Default, Debug)]
struct Tally {
    whole: Cell<u64>,
    refused: Cell<u64>,
    left: Cell<u64>,
}

pub async fn run(bench: &Bench) -> Result<()> {
    ensure!(!(bench.soak / SAMPLES).is_zero(), "the soak needs some --minutes");
    let (sim, seed, tally) = (sim::start().await?, fastrand::u64(..u64::MAX / 2), Tally::default());
    println!("seed {seed}");
    let mut random = Rng::with_seed(seed);
    MODELS.iter().for_each(|model| sim.set(model, answer()));
    let gateway = Gateway::start(bench, config(&sim, &mut random), Cores::All).await?;
    // With no tool result at its end, after which an empty answer would count as whole.
    let inputs = [question(true), question(true), question(false), agent_turn(0)];
    let calls = ClientProtocol::ALL
        .iter()
        .flat_map(|api| inputs.iter().map(|input| call(*api, input)))
        .collect::<Result<Vec<_>>>()?;
    let callers = (1..=CALLERS).map(|number| keep_asking(&gateway, &calls, &tally, Rng::with_seed(seed + number)));
    let (idle, mut samples) = (Levels::of(&gateway).await?, Vec::new());
    report(idle, &tally);
    let watch = async {
        let mut ticks = interval_at((Instant::now() + bench.soak / SAMPLES).into(), bench.soak / SAMPLES);
        for number in 1..=SAMPLES {
            ticks.tick().await;
            let levels = Levels::of(&gateway).await?;
            samples.push(levels);
            if number % SAMPLES_PER_REPORT == 0 {
                report(levels, &tally);
            }
        }
        anyhow::Ok(())
    };
    tokio::select! {
        ended = try_join_all(callers) => drop(ended?),
        ended = make_trouble(&gateway, &sim, random) => ended?,
        ended = watch => ended?,
    }
    println!("after a minute's rest:");
    sleep(REST).await;
    let rested = Levels::of(&gateway).await?;
    report(rested, &tally);
    levels::judge(idle, &samples, rested)
}

fn report(levels: Levels, tally: &Tally) {
    let [whole, refused, left] = [&tally.whole, &tally.refused, &tally.left].map(Cell::get);
    println!("{whole:8} whole {refused:7} errors {left:7} hang-ups {levels}");
}

fn answer() -> Answer {
    let words: String = (0..30).map(|number| format!("word{number} ")).collect();
    Answer::text(words + LAST_WORD).reasoning("Counting up.").paced(Duration::from_millis(4))
}

fn config(sim: &sim::Handle, random: &mut Rng) -> Value {
    let provider =
        |api| json!({"api": api, "baseUrl": sim.base_url(api), "apiKey": [format!("{api}-1"), format!("{api}-2")]});
    let providers: serde_json::Map<_, _> =
        ClientProtocol::ALL.map(|api| (api.to_string(), provider(api))).into_iter().collect();
    let mut refs: Vec<_> =
        providers.keys().zip(MODELS).map(|(provider, model)| format!("{provider}/{model}")).collect();
    random.shuffle(&mut refs);
    let model = json!({
        "primary": refs[0],
        "fallbacks": refs[1..],
        "cooldownScope": random.choice(["global", "session", "run"]),
        "midAnswer": random.choice(["recover", "recover", "hold", "error"]),
        "retryDelaysSeconds": [0.02, 0.05],
    });
    let timeouts = json!({"idleSeconds": 0.5, "stallSeconds": 2, "totalSeconds": HUNG_AFTER.as_secs() / 2});
    json!({"models": {"providers": providers}, "agents": {"defaults": {"model": model, "timeouts": timeouts}}})
}

async fn make_trouble(gateway: &Gateway, sim: &sim::Handle, mut random: Rng) -> Result<()> {
    loop {
        sleep(Duration::from_millis(100)).await;
        let model = MODELS[random.usize(..MODELS.len())];
        let how = [Break::Cut, Break::Closed, Break::Stalled, Break::Overloaded][random.usize(..4)];
        match random.u8(..30) {
            0 => gateway.reconfigure(config(sim, &mut random))?,
            1 | 2 => {
                drop(Caller::connect(&gateway.address).await?.fetch(&Call::post("/api/cooldowns/reset", "{}")).await?)
            }
            3 => sim.set(model, Behaviour::Overloaded),
            4 => sim.set(model, Behaviour::OverloadedInStream),
            5 => sim.set(model, Behaviour::RateLimited { retry_after: Duration::from_secs(random.u64(1..4)) }),
            6 => sim.set(model, Behaviour::BadKey),
            7 => sim.set(model, Behaviour::Silent),
            8 => sim.set(model, Behaviour::KeepAlives { every: Duration::from_millis(50) }),
            9 => sim.set(model, Behaviour::Empty),
            10 => sim.set(model, Behaviour::raw(200, "<html>Down for maintenance")),
            11..17 => sim.set(model, answer().breaking_after(random.usize(..25), how)),
            _ => sim.heal(model),
        }
    }
}

async fn keep_asking(gateway: &Gateway, calls: &[Call], tally: &Tally, mut random: Rng) -> Result<()> {
    let mut caller = Caller::connect(&gateway.address).await?;
    loop {
        let call = &calls[random.usize(..calls.len())];
        let (leaves, pause) = (random.u8(..10) == 0, Duration::from_millis(if random.u8(..10) == 0 { 30 } else { 0 }));
        let patience = if leaves { Duration::from_millis(random.u64(..150)) } else { HUNG_AFTER };
        let began = Instant::now();
        let count = match timeout(patience, ends_whole(&mut caller, call, pause)).await {
            Ok(ended) => {
                if ended.with_context(|| call.path.clone())? {
                    &tally.whole
                } else {
                    &tally.refused
                }
            }
            Err(_) => {
                ensure!(leaves, "{} had no end after {:?}", call.path, began.elapsed());
                caller = Caller::connect(&gateway.address).await?;
                &tally.left
            }
        };
        count.set(count.get() + 1);
        sleep(Duration::from_millis(20)).await;
    }
}

/// `false` for a clear error. Anything else is a fault.
async fn ends_whole(caller: &mut Caller, call: &Call, pause: Duration) -> Result<bool> {
    let (mut response, mut body) = (caller.send(call).await?, Vec::new());
    while let Some(frame) = response.frame().await {
        body.extend_from_slice(&frame?.into_data().unwrap_or_default());
        if !pause.is_zero() {
            sleep(pause).await;
        }
    }
    let (status, body) = (response.status().as_u16(), String::from_utf8(body)?);
    // An error lists its attempts, from the first.
    let is_error = body.contains("\\n1. ");
    let is_whole = status == 200 && !is_error && body.contains(LAST_WORD);
    ensure!(is_whole || is_error && matches!(status, 200 | 429 | 503), "HTTP {status}: {body}");
    Ok(is_whole)
}
