//! The timers, on a clock that is paused once the sockets have gone quiet.

use std::sync::Arc;
use std::time::Duration;

use config::{Home, Source};
use futures_util::FutureExt;
use policy::{HealthEvent, RequestRecord};
use protocol::{ClientProtocol, Envelope, LARGE_BODY_BYTES, Request};
use relay::{ExecutionEvent, ExecutionParams, Observer, Relay, RequestExecution};
use serde_json::{Value, json};
use sim::Behaviour;
use tokio::time::{Instant, advance, pause, resume};

struct Unobserved;

impl Observer for Unobserved {
    fn finished(&self, _: &RequestRecord, _: &Request) {}
    fn health(&self, _: &HealthEvent) {}
    fn overdue(&self, _: policy::RequestId, _: &str, _: &policy::Silence) {}
}

fn settings(sim: &sim::Handle) -> Value {
    json!({
        "models": {"providers": {"a": {"baseUrl": sim.base_url(ClientProtocol::Chat)}}},
        "agents": {"defaults": {"model": {"primary": "a/thinker", "canary": false}}},
    })
}

fn turn(settings: &Value, stream: bool, text: &str) -> Box<RequestExecution> {
    turn_of(&Relay::new(Arc::new(Unobserved)), settings, stream, text)
}

fn turn_of(relay: &Arc<Relay>, settings: &Value, stream: bool, text: &str) -> Box<RequestExecution> {
    let home = tempfile::tempdir().unwrap();
    let config =
        config::load(&Source::Text(settings.to_string()), &Home::at(home.path()), &Default::default()).unwrap();
    let body = json!({"model": "main", "stream": stream, "messages": [{"role": "user", "content": text}]});
    let request = Request::scan(Envelope::new(ClientProtocol::Chat), body.to_string().into()).unwrap();
    let resolved = config.resolve("main").unwrap();
    relay.start(ExecutionParams::new(relay.next_id(), Arc::new(config), resolved, request))
}

/// Each output of a turn whose model never says a word, with the seconds since the one before.
async fn outputs_in_silence(stream: bool) -> Vec<(u64, ExecutionEvent)> {
    let sim = sim::start().await.unwrap();
    sim.set("thinker", Behaviour::Silent);
    let mut turn = turn(&settings(&sim), stream, "Think.");
    tokio::select! {
        output = turn.next() => panic!("{output:?} came before the model was asked"),
        _ = sim.wait_for(|_| true) => pause(),
    }
    let (mut outputs, mut last) = (Vec::new(), Instant::now());
    while let Some(output) = turn.next().await {
        outputs.push(((last.elapsed() + Duration::from_millis(500)).as_secs(), output));
        last = Instant::now();
    }
    outputs
}

#[tokio::test]
async fn a_silent_stream_gets_a_data_event_every_15_seconds_and_then_an_error() {
    let outputs = outputs_in_silence(true).await;
    let [(_, ExecutionEvent::Head(head)), _, beats @ .., (_, ExecutionEvent::Failed(error))] = &outputs[..] else {
        panic!("{outputs:?}")
    };
    assert_eq!(head.model, None);
    assert!(matches!(beats.len(), 58..=60), "{} heartbeats in 900 s", beats.len());
    for beat in beats {
        assert!(matches!(beat, (15, ExecutionEvent::Data(data)) if data.starts_with(b"data: {")), "{beat:?}");
    }
    assert!(error.text().contains("`stallSeconds` (900)"));
}

#[tokio::test]
async fn a_lone_model_outlives_its_idle_time_and_is_ended_by_the_stall_timer() {
    let outputs = outputs_in_silence(false).await;
    assert!(matches!(&outputs[0], (840..=900, ExecutionEvent::Failed(_))), "{outputs:?}");
}

/// Lets 18 s pass, which is beyond both timers and the time for a retry, and then calls `go_on`.
async fn assert_delay_is_excused(provider: Value, text: &str, go_on: impl FnOnce()) {
    let sim = sim::start().await.unwrap();
    sim.script("thinker", [Behaviour::Overloaded]);
    let mut settings = settings(&sim);
    settings["models"]["providers"]["a"].as_object_mut().unwrap().extend(provider.as_object().unwrap().clone());
    settings["agents"]["defaults"] = json!({
        "model": {"primary": "a/thinker", "fallbacks": ["a/spare"], "retryDelaysSeconds": [0.01]},
        "timeouts": {"idleSeconds": 15, "stallSeconds": 16},
    });
    let mut turn = turn(&settings, false, text);
    assert!(turn.next().now_or_never().is_none());
    pause();
    // In small steps, since one large step would count as a suspension.
    for _ in 0..36 {
        advance(Duration::from_millis(500)).await;
        assert!(turn.next().now_or_never().is_none());
    }
    resume();
    assert!(turn.next().now_or_never().is_none());
    go_on();
    assert!(matches!(turn.next().await, Some(ExecutionEvent::Head(_))));
    assert_eq!(sim.calls().iter().map(|call| &call.model).collect::<Vec<_>>(), ["thinker", "thinker"]);
}

#[tokio::test]
async fn the_wait_for_a_turn_at_translating_is_not_held_against_the_model() {
    let (finish, finished) = std::sync::mpsc::channel::<()>();
    let mut other = Box::pin(relay::memory::run_blocking_limited(usize::MAX, move || finished.recv()));
    assert!(other.as_mut().now_or_never().is_none());
    assert_delay_is_excused(json!({}), &"a".repeat(LARGE_BODY_BYTES), || drop(finish)).await;
}

#[tokio::test]
async fn the_wait_for_a_key_is_not_held_against_the_model() {
    let gate = tempfile::NamedTempFile::new().unwrap();
    let command = json!(["sh", "-c", r#"while [ -e "$0" ]; do sleep 0.01; done; echo key"#, gate.path()]);
    assert_delay_is_excused(json!({"apiKeyCommand": command}), "Think.", || drop(gate)).await;
}

#[tokio::test]
async fn a_caller_that_leaves_is_charged_for_its_prompt_only_if_that_was_sent() {
    let (sim, relay) = (sim::start().await.unwrap(), Relay::new(Arc::new(Unobserved)));
    let charged = || relay.ledger().grand_total().input_tokens;
    let mut keyless = settings(&sim);
    keyless["models"]["providers"]["a"]["apiKeyCommand"] = json!(["echo", "key"]);
    assert!(turn_of(&relay, &keyless, true, "Think.").next().now_or_never().is_none());
    assert_eq!(charged(), 0);
    // No connection is made within one poll.
    assert!(turn_of(&relay, &settings(&sim), true, "Think.").next().now_or_never().is_none());
    assert_eq!(charged(), 0);

    sim.set("thinker", Behaviour::Silent);
    let mut turn = turn_of(&relay, &settings(&sim), true, "Think.");
    tokio::select! {
        output = turn.next() => panic!("{output:?}"),
        _ = sim.wait_for(|_| true) => drop(turn),
    }
    assert!(charged() > 0);
}

#[tokio::test]
async fn a_model_that_is_hung_up_on_after_only_its_head_is_charged_for_the_prompt() {
    let (sim, relay) = (sim::start().await.unwrap(), Relay::new(Arc::new(Unobserved)));
    sim.set("thinker", Behaviour::KeepAlives { every: Duration::from_millis(10) });
    let mut settings = settings(&sim);
    settings["agents"]["defaults"]["timeouts"] = json!({"idleSeconds": 1, "stallSeconds": 1});
    turn_of(&relay, &settings, true, "Think.").next().await;
    assert!(relay.ledger().grand_total().input_tokens > 0);
}

#[tokio::test]
async fn a_suspension_longer_than_every_timeout_counts_against_no_model() {
    let sim = sim::start().await.unwrap();
    sim.set("thinker", sim::Answer::text("One two three four.").paced(Duration::from_millis(20)));
    let mut settings = settings(&sim);
    settings["agents"]["defaults"]["timeouts"] = json!({"idleSeconds": 5, "stallSeconds": 6, "totalSeconds": 7});
    let mut execution = turn(&settings, true, "Count.");
    execution.next().await;
    while execution.next().now_or_never().is_some() {}
    pause();
    advance(Duration::from_secs(600)).await;
    resume();
    while execution.next().await.is_some() {}
    assert_eq!(execution.record().attempts.iter().map(|attempt| attempt.reason).collect::<Vec<_>>(), [None]);
}
