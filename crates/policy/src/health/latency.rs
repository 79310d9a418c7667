//! One model's recent latency, and the thresholds that follow from it.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

pub(crate) const MIN_OVERDUE: Duration = Duration::from_secs(10);
const MAX_OVERDUE: Duration = Duration::from_secs(30);
const OVERDUE_WITHOUT_HISTORY: Duration = Duration::from_secs(20);
const OVERDUE_P95_MULTIPLE: u32 = 3;
const SAMPLE_CAPACITY: usize = 64;
const MIN_SAMPLE_COUNT: usize = 5;
const SLOW_RESPONSE_LIFETIME: Duration = Duration::from_hours(24);
/// After this long without a streamed answer, the samples no longer say how fast a canary should be.
const BASELINE_LIFETIME: Duration = Duration::from_mins(30);

/// The request properties that latency depends on.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RequestShape {
    pub(crate) is_streamed: bool,
    pub(crate) prompt_tokens: u64,
}

/// The latest [`SAMPLE_CAPACITY`] values.
#[derive(Debug)]
pub(crate) struct Samples<T>(VecDeque<T>);

impl<T> Default for Samples<T> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<T> Samples<T> {
    fn push(&mut self, value: T) {
        if self.0.len() == SAMPLE_CAPACITY {
            self.0.pop_front();
        }
        self.0.push_back(value);
    }
}

impl Samples<Duration> {
    /// Sorts a copy. Only an attempt that has been silent for seconds calls this.
    pub(crate) fn get_percentile(&self, percent: usize) -> Option<Duration> {
        let mut sorted: Vec<_> = self.0.iter().copied().collect();
        sorted.sort_unstable();
        (sorted.len() >= MIN_SAMPLE_COUNT).then(|| sorted[(sorted.len() * percent).div_ceil(100) - 1])
    }

    pub(crate) fn get_overdue_threshold(&self) -> Duration {
        let p95 = self.get_percentile(95);
        p95.map_or(OVERDUE_WITHOUT_HISTORY, |p95| (p95 * OVERDUE_P95_MULTIPLE).clamp(MIN_OVERDUE, MAX_OVERDUE))
    }
}

/// A response that had content although its headers came late.
#[derive(Debug)]
struct SlowResponse {
    shape: RequestShape,
    time_to_headers: Duration,
    recorded_at: Instant,
}

#[derive(Debug, Default)]
pub(crate) struct LatencyStats {
    first_token: Samples<Duration>,
    unstreamed_answer: Samples<Duration>,
    /// The longest gap between chunks of each streamed answer.
    chunk_gap: Samples<Duration>,
    slow_responses: Samples<SlowResponse>,
    last_first_token_at: Option<Instant>,
    /// The duration of the latest canary that completed, even after its timeout.
    pub(crate) canary_duration: Option<Duration>,
}

impl LatencyStats {
    pub(crate) fn record_first_content(
        &mut self,
        shape: RequestShape,
        time_to_headers: Duration,
        time_to_content: Duration,
        now: Instant,
    ) {
        if shape.is_streamed {
            self.first_token.push(time_to_content);
            self.last_first_token_at = Some(now);
        } else {
            self.unstreamed_answer.push(time_to_content);
        }
        if time_to_headers >= MIN_OVERDUE / 2 {
            self.slow_responses.push(SlowResponse { shape, time_to_headers, recorded_at: now });
        }
    }

    pub(crate) fn record_chunk_gap(&mut self, longest_gap: Duration) {
        self.chunk_gap.push(longest_gap);
    }

    pub(crate) fn get_samples(&self, is_streamed: bool, is_mid_answer: bool) -> &Samples<Duration> {
        match (is_mid_answer, is_streamed) {
            (true, _) => &self.chunk_gap,
            (false, true) => &self.first_token,
            (false, false) => &self.unstreamed_answer,
        }
    }

    /// Whether a comparable request has succeeded after at least half of this wait for headers. A slow response covers
    /// prompts down to half its size, and a slow streamed one also covers unstreamed requests.
    pub(crate) fn is_known_slow(&self, shape: RequestShape, wait: Duration, now: Instant) -> bool {
        self.slow_responses.0.iter().any(|slow| {
            wait < slow.time_to_headers * 2
                && shape.prompt_tokens >= slow.shape.prompt_tokens / 2
                && (slow.shape.is_streamed || !shape.is_streamed)
                && now < slow.recorded_at + SLOW_RESPONSE_LIFETIME
        })
    }

    /// Returns the fastest recent time to a first token.
    pub(crate) fn get_baseline(&self, now: Instant) -> Option<Duration> {
        self.last_first_token_at.filter(|at| now < *at + BASELINE_LIFETIME)?;
        self.first_token.0.iter().copied().min()
    }
}
