//! What a simulated provider does with one call.

use std::time::Duration;

use policy::*;

pub const fn secs(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// Beyond every timeout.
pub const NEVER: Duration = secs(1_000_000);

/// Times are from the start of the call. Content flows from `content_after` to `ends_after`, except during `pause`.
#[derive(Clone, Debug)]
pub struct Response {
    pub headers_after: Option<Duration>,
    pub content_after: Option<Duration>,
    /// Follows the first content.
    pub pause: Duration,
    pub ends_after: Duration,
    pub failure: Option<Failure>,
    pub is_skip: bool,
}

impl Response {
    pub fn after(self, delay: Duration) -> Self {
        Self { content_after: self.content_after.map(|it| it + delay), ends_after: self.ends_after + delay, ..self }
    }

    pub fn with_headers(self) -> Self {
        Self { headers_after: Some(Duration::ZERO), ..self }
    }

    pub fn lasting(self, duration: Duration) -> Self {
        Self { ends_after: self.ends_after + duration, ..self }
    }

    pub fn pausing(self, pause: Duration) -> Self {
        Self { pause, ..self.lasting(pause) }
    }

    pub fn hint(mut self, seconds: f64) -> Self {
        self.failure.as_mut().unwrap().retry_after = Some(Duration::from_secs_f64(seconds));
        self
    }

    pub fn detail(self, detail: FailureDetail) -> Self {
        Self { failure: self.failure.map(|failure| failure.with_detail(detail)), ..self }
    }

    /// Returns when and how a canary that gets this response ends.
    pub fn to_canary_outcome(&self, timeout: Duration) -> (Duration, CanaryOutcome) {
        let duration = self.content_after.map_or(self.ends_after, |content_after| content_after + self.pause);
        match &self.failure {
            _ if duration > timeout => (timeout, CanaryOutcome::TimedOut),
            Some(_) if self.is_skip => (duration, CanaryOutcome::Skipped),
            Some(failure) if self.content_after.is_none() => {
                (duration, CanaryOutcome::from_failure(failure.reason, failure.retry_after))
            }
            _ => (duration, CanaryOutcome::Answered { retry_after: None }),
        }
    }
}

pub fn answers() -> Response {
    let zero = Duration::ZERO;
    Response {
        headers_after: None,
        content_after: Some(zero),
        pause: zero,
        ends_after: zero,
        failure: None,
        is_skip: false,
    }
}

pub fn fails(reason: Reason) -> Response {
    Response { content_after: None, failure: Some(Failure::new(reason, "its own words")), ..answers() }
}

pub fn cut() -> Response {
    Response { content_after: Some(Duration::ZERO), ..fails(Reason::Network) }
}

/// Never sends a byte.
pub fn blackhole() -> Response {
    answers().after(NEVER)
}

/// Sends headers and never any content.
pub fn silent() -> Response {
    blackhole().with_headers()
}

pub fn cannot(reason: Reason) -> Response {
    Response { is_skip: true, ..fails(reason) }
}
