//! Durations in fixed buckets. Unlike the Prometheus client's own histogram, it needs no lock of its own.

/// From a cached reply to a long think.
const BOUNDS_MS: [u32; 13] =
    [50, 100, 250, 500, 1_000, 2_500, 5_000, 10_000, 30_000, 60_000, 120_000, 300_000, 900_000];

#[derive(Clone, Default)]
pub(super) struct Histogram {
    counts: [u64; BOUNDS_MS.len() + 1],
    sum_ms: u64,
}

impl Histogram {
    pub(super) fn observe(&mut self, ms: u32) {
        self.counts[BOUNDS_MS.partition_point(|bound| *bound < ms)] += 1;
        self.sum_ms += u64::from(ms);
    }

    pub(super) fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    pub(super) fn sum_seconds(&self) -> f64 {
        self.sum_ms as f64 / 1000.0
    }

    /// Each upper bound in seconds, with the count that fell between it and the one before.
    pub(super) fn buckets(&self) -> Vec<(f64, u64)> {
        BOUNDS_MS.iter().map(|ms| f64::from(*ms) / 1000.0).chain([f64::INFINITY]).zip(self.counts).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bucket_includes_its_bound() {
        let mut histogram = Histogram::default();
        [50, 51, u32::MAX].into_iter().for_each(|ms| histogram.observe(ms));
        let filled: Vec<_> = histogram.buckets().into_iter().filter(|(_, count)| *count > 0).collect();
        assert_eq!(filled, [(0.05, 1), (0.1, 1), (f64::INFINITY, 1)]);
    }
}
