//! Sends the canaries that a [`CanaryMonitor`] schedules.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use config::Resolved;
use policy::{CanaryKind, CanaryMonitor, CanaryOutcome, CanarySpec, CanaryStep, Operation};
use protocol::Request;
use tokio::runtime::Handle;
use tokio::time::{Instant, sleep_until, timeout_at};
use upstream::ConnectionOptions;

use crate::execution::{ExecutionContext, SUSPENSION_THRESHOLD};
use crate::{DiagnosticOptions, ExecutionParams, RequestExecution};

/// A provider that ignores the output cap is alive if it was still sending this shortly before the timeout.
const RECENT_CONTENT_PERIOD: Duration = Duration::from_secs(2);
/// Keeps the execution's own timeout behind the canary's.
const TIMEOUT_MARGIN: Duration = Duration::from_millis(100);

/// Does nothing during shutdown, when there is no runtime. The monitor's lease then expires.
pub(crate) fn spawn_monitor(context: ExecutionContext, monitor: Box<CanaryMonitor>) {
    if let Ok(runtime) = Handle::try_current() {
        runtime.spawn(drive_monitor(context, monitor));
    }
}

async fn drive_monitor(context: ExecutionContext, mut monitor: Box<CanaryMonitor>) {
    loop {
        match context.relay.with_health(|health, now| monitor.next_step(health, now)) {
            CanaryStep::Send(spec) => {
                let outcome = match spec.kind {
                    CanaryKind::Generation => send_generation(&context, monitor.candidate_index, spec).await,
                    CanaryKind::ModelList => request_model_list(&context, monitor.candidate_index, spec).await,
                };
                context.relay.with_health(|health, now| monitor.record_outcome(outcome, health, now));
            }
            CanaryStep::WaitUntil(time) => sleep_until(time.into()).await,
            CanaryStep::Done => return,
        }
    }
}

/// Runs the canary as a request of its own, so that it is budgeted, billed and logged like any other.
async fn send_generation(context: &ExecutionContext, candidate_index: usize, spec: CanarySpec) -> CanaryOutcome {
    let ExecutionContext { relay, config, route, client } = context.clone();
    let request = Request::new_canary(&route.models[candidate_index].target);
    let resolved = Resolved { route: Arc::clone(&route), start: candidate_index };
    let mut params = ExecutionParams {
        operation: Operation::Canary,
        client,
        diagnostic: Some(DiagnosticOptions { fault: None, key_index: Some(spec.key_index) }),
        ..ExecutionParams::new(relay.next_id(), config, resolved, request)
    };
    params.plan.candidate_order.truncate(1);
    params.plan.timeout = spec.max_duration + TIMEOUT_MARGIN;
    let mut execution = relay.start(params);
    let outcome = run_with_timeout(spec.timeout, complete_canary(&mut execution)).await;
    let is_streaming = execution.has_content_within(RECENT_CONTENT_PERIOD);
    tokio::spawn(async move {
        let is_answered = matches!(complete_canary(&mut execution).await, CanaryOutcome::Answered { .. });
        if is_answered && execution.record().attempts.iter().any(|attempt| attempt.status == Some(200)) {
            let (candidate, duration) = (&route.chain.candidates[candidate_index], execution.record().ms.into());
            relay.with_health(|health, now| {
                health.record_canary_duration(candidate, Duration::from_millis(duration), now)
            });
        }
    });
    outcome.unwrap_or(if is_streaming {
        CanaryOutcome::Answered { retry_after: None }
    } else {
        CanaryOutcome::TimedOut
    })
}

async fn complete_canary(execution: &mut RequestExecution) -> CanaryOutcome {
    while execution.next().await.is_some() {}
    let Some(attempt) = execution.record().attempts.first().filter(|attempt| !attempt.skipped) else {
        return CanaryOutcome::Skipped;
    };
    let retry_after = attempt.retry_after_seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    attempt
        .reason
        .map_or(CanaryOutcome::Answered { retry_after }, |reason| CanaryOutcome::from_failure(reason, retry_after))
}

/// Any HTTP response shows that a local server is running, and costs nothing.
async fn request_model_list(context: &ExecutionContext, candidate_index: usize, spec: CanarySpec) -> CanaryOutcome {
    let model = &context.route.models[candidate_index];
    let options = ConnectionOptions { connect_timeout: spec.timeout, partition: None, is_dedicated: true };
    let request = upstream::request_model_list(&model.endpoint, &model.provider.credentials[spec.key_index], &options);
    match run_with_timeout(spec.timeout, request).await {
        Some(Ok(())) => CanaryOutcome::Answered { retry_after: None },
        Some(Err(failure)) => CanaryOutcome::from_failure(failure.reason, None),
        None => CanaryOutcome::TimedOut,
    }
}

/// The timeout starts again if the process was suspended when it should have fired.
async fn run_with_timeout<T>(timeout: Duration, future: impl Future<Output = T>) -> Option<T> {
    let mut future = pin!(future);
    loop {
        let deadline = Instant::now() + timeout;
        match timeout_at(deadline, &mut future).await {
            Err(_) if deadline.elapsed() > SUSPENSION_THRESHOLD => {}
            result => return result.ok(),
        }
    }
}
