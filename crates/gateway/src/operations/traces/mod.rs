//! Sends each request to an OpenTelemetry collector as a span, with a child for each attempt.

mod otlp;
mod parent;
mod spans;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use http::HeaderMap;
use policy::RequestRecord;
use tokio_util::sync::CancellationToken;

use self::parent::Parent;
use super::Operations;
use super::bounded_queue::BoundedQueue;
use super::outbound::Poster;

const PATH: &str = "/v1/traces";
/// Stays well under the 4 MiB that collectors take by default.
const BATCH: usize = 512;
/// Gives a batch time to fill.
const PAUSE: Duration = Duration::from_millis(200);

#[derive(Default)]
pub(super) struct Traces {
    queue: BoundedQueue<(RequestRecord, Option<Parent>), 8192>,
    dropped: AtomicU64,
}

impl Traces {
    pub(super) fn record(&self, trace: &RequestRecord, headers: &HeaderMap) {
        let parent = headers.get("traceparent").and_then(|value| Parent::parse(value.to_str().ok()?));
        if parent.is_none_or(|parent| parent.is_sampled) && !self.queue.try_push((trace.clone(), parent)) {
            self.dropped.fetch_add(1, Relaxed);
        }
    }

    /// Requests whose spans never reached the collector.
    pub(super) fn dropped(&self) -> u64 {
        self.dropped.load(Relaxed)
    }
}

pub(super) async fn export(operations: &Operations, stop: &CancellationToken) {
    let (mut poster, mut is_failing) = (Poster::default(), false);
    while let Some(traces) = operations.traces.queue.wait_for_items(stop).await {
        let config = operations.config.load_full();
        let Some(telemetry) = &config.telemetry else { continue };
        let url = format!("{}{PATH}", telemetry.otlp_endpoint.trim_end_matches(PATH));
        for batch in traces.chunks(BATCH) {
            let body = spans::export_request(batch, &config).into();
            let sent = poster.post(&url, &telemetry.headers, "application/x-protobuf", body).await;
            if let Err(error) = &sent {
                operations.traces.dropped.fetch_add(batch.len() as u64, Relaxed);
                if !is_failing {
                    tracing::warn!("spans are dropped until telemetry.otlpEndpoint takes OTLP over HTTP: {error}");
                }
            }
            is_failing = sent.is_err();
        }
        if traces.len() < BATCH {
            stop.run_until_cancelled(tokio::time::sleep(PAUSE)).await;
        }
    }
}
