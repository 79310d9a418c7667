//! The evidence about an overdue attempt, and its wording for status pages and logs.

use std::fmt;
use std::time::Duration;

/// Displays as, for example, "no first token for 12 s, usually 1 s; the canary got no response".
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Silence {
    pub is_mid_answer: bool,
    pub is_streamed: bool,
    /// The time without content.
    pub duration: Duration,
    /// The model's median for the same wait.
    pub usual_duration: Option<Duration>,
    pub evidence: Evidence,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Evidence {
    /// No other call has completed, and no canary may be sent.
    Unavailable,
    CanaryPending,
    CanaryAnswered,
    OtherCallCompleted,
    CanaryTimedOut,
    /// Two canaries in a row got a server error or no connection.
    CanaryErrored,
    /// As `CanaryErrored`, for an attempt that has response headers.
    CanaryInconclusive,
    /// The model answers some calls and leaves others without response headers.
    PartialOutage,
    /// No canary may be sent, and repeated attempts got no response headers.
    NoHeaders,
}

impl Evidence {
    /// The label in metrics.
    pub fn name(self) -> &'static str {
        match self {
            Self::Unavailable => "unavailable",
            Self::CanaryPending => "canary_pending",
            Self::CanaryAnswered => "canary_answered",
            Self::OtherCallCompleted => "other_call_completed",
            Self::CanaryTimedOut => "canary_timed_out",
            Self::CanaryErrored => "canary_errored",
            Self::CanaryInconclusive => "canary_inconclusive",
            Self::PartialOutage => "partial_outage",
            Self::NoHeaders => "no_headers",
        }
    }

    pub fn is_alive(self) -> bool {
        matches!(self, Self::CanaryAnswered | Self::OtherCallCompleted)
    }

    /// Whether it justifies moving the request to another model.
    pub fn is_outage(self) -> bool {
        matches!(self, Self::CanaryTimedOut | Self::CanaryErrored | Self::PartialOutage | Self::NoHeaders)
    }
}

impl fmt::Display for Evidence {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Unavailable => "no canary may be sent",
            Self::CanaryPending => "a canary is checking the model",
            Self::CanaryAnswered => "the canary got a response, so the model is alive",
            Self::OtherCallCompleted => "the model completed another call, so it is alive",
            Self::CanaryTimedOut => "the canary got no response",
            Self::CanaryErrored => "the canary failed twice",
            Self::CanaryInconclusive => "the canary failed twice, but this response has begun",
            Self::PartialOutage => "some calls to the model hang while others complete",
            Self::NoHeaders => "repeated attempts got no response headers",
        })
    }
}

impl fmt::Display for Silence {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let missing = match (self.is_mid_answer, self.is_streamed) {
            (true, _) => "next token",
            (false, true) => "first token",
            (false, false) => "answer",
        };
        write!(formatter, "no {missing} for {:.0} s", self.duration.as_secs_f64())?;
        match self.usual_duration.map(|usual| usual.as_secs_f64()) {
            Some(seconds) if seconds < 0.95 => write!(formatter, ", usually {:.1} s", seconds.max(0.1))?,
            Some(seconds) => write!(formatter, ", usually {seconds:.0} s")?,
            None => {}
        }
        write!(formatter, "; {}", self.evidence)
    }
}
