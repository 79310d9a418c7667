//! Moments as the API sends them, and lengths of time as people say them.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// An RFC 3339 time in UTC, by the gateway's clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[schema(value_type = String, format = DateTime)]
pub struct Time(pub jiff::Timestamp);

impl Time {
    pub(crate) fn now() -> Self {
        Self::from_millis(jiff::Timestamp::now().as_millisecond())
    }

    pub(crate) fn from_millis(millis: i64) -> Self {
        Self(jiff::Timestamp::from_millisecond(millis).unwrap_or_default())
    }

    pub(crate) fn millis(self) -> i64 {
        self.0.as_millisecond()
    }
}

impl fmt::Display for Time {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:.0}", self.0)
    }
}

/// "40 ms", "1.2 s", "3 min 20 s", "5 h 2 min", "3 d 4 h".
pub fn duration(ms: impl Into<u64>) -> String {
    let ms = ms.into();
    let seconds = ms / 1000;
    let pair = |large, large_unit, small, small_unit| match small {
        0 => format!("{large} {large_unit}"),
        _ => format!("{large} {large_unit} {small} {small_unit}"),
    };
    match seconds {
        0 => format!("{ms} ms"),
        1..10 if ms % 1000 >= 100 => format!("{seconds}.{} s", ms % 1000 / 100),
        1..60 => format!("{seconds} s"),
        60..3600 => pair(seconds / 60, "min", seconds % 60, "s"),
        3600..86_400 => pair(seconds / 3600, "h", seconds % 3600 / 60, "min"),
        _ => pair(seconds / 86_400, "d", seconds % 86_400 / 3600, "h"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_keep_two_units_at_most() {
        let cases = [
            (40_u64, "40 ms"),
            (1250, "1.2 s"),
            (2000, "2 s"),
            (59_999, "59 s"),
            (120_000, "2 min"),
            (200_000, "3 min 20 s"),
            (18_125_000, "5 h 2 min"),
            (273_600_000, "3 d 4 h"),
        ];
        for (ms, words) in cases {
            assert_eq!(duration(ms), words);
        }
    }
}
