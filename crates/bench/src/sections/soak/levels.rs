//! What the gateway holds, and whether that levels off.

use std::fmt;

use anyhow::{Context, Result, ensure};
use http::Method;

use crate::caller::{Call, Caller};
use crate::gateway::Gateway;

struct Measure {
    unit: &'static str,
    /// What the last quarter's median may have beyond the second quarter's, as a share of it. The first warms up.
    growth: f64,
    /// What the gateway at rest may have beyond what it began with. The allocator and the caches keep some memory.
    residue: Option<f64>,
}

/// Files and tasks swing with the faults of the moment, so it is the rest that shows a small leak of them.
const MEASURES: [Measure; 3] = [
    Measure { unit: "MB", growth: 0.15, residue: None },
    // spend.db is opened by the first request, with its two side files.
    Measure { unit: "open files", growth: 0.5, residue: Some(5.0) },
    Measure { unit: "tasks", growth: 0.5, residue: Some(2.0) },
];

/// In the order of [`MEASURES`].
#[derive(Clone, Copy)]
pub struct Levels([f64; 3]);

impl Levels {
    pub async fn of(gateway: &Gateway) -> Result<Self> {
        let mut caller = Caller::connect(&gateway.address).await?;
        let metrics = caller.fetch(&Call { method: Method::GET, ..Call::post("/metrics", "") }).await?;
        let tasks = str::from_utf8(&metrics)?.lines().find_map(|line| line.strip_prefix("pinchhit_tasks "));
        Ok(Self([gateway.resident_mb()?, gateway.count("fd")? as f64, tasks.context("no count of tasks")?.parse()?]))
    }
}

impl fmt::Display for Levels {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        MEASURES.iter().zip(self.0).try_for_each(|(measure, level)| write!(formatter, "{level:5.0} {}", measure.unit))
    }
}

/// `samples` were taken at even steps under load.
pub fn judge(idle: Levels, samples: &[Levels], rested: Levels) -> Result<()> {
    let mut failures = Vec::new();
    for (index, Measure { unit, growth, residue }) in MEASURES.into_iter().enumerate() {
        let median = |quarter: usize| {
            let length = samples.len() / 4;
            let mut levels: Vec<_> = samples[quarter * length..][..length].iter().map(|it| it.0[index]).collect();
            levels.sort_by(f64::total_cmp);
            levels[length / 2]
        };
        let (idle, early, late, rested) = (idle.0[index], median(1), median(3), rested.0[index]);
        println!(
            "{unit}: {idle:.1} at first, {early:.1} in the second quarter, {late:.1} in the last, {rested:.1} at rest"
        );
        if late > early * (1.0 + growth) {
            failures.push(format!("{early:.0} {unit} grew to {late:.0} under the same load"));
        }
        if residue.is_some_and(|residue| rested > idle + residue) {
            failures.push(format!("{rested:.0} {unit} are left at rest, of {idle:.0} at first"));
        }
    }
    ensure!(failures.is_empty(), "the gateway did not level off: {}", failures.join("; "));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A run that warms up, has a spike, and leaks this much in all.
    fn verdict(leak: [f64; 3]) -> Result<(), String> {
        let at = |base: [f64; 3], share: f64| Levels([0, 1, 2].map(|index| base[index] + leak[index] * share));
        let (idle, busy) = ([17.0, 20.0, 2.0], [27.0, 80.0, 30.0]);
        let sample = |step| match step {
            ..20 => at(idle, 0.0),
            95 => Levels([900.0; 3]),
            _ => at(busy, f64::from(step) / 100.0),
        };
        judge(at(idle, 0.0), &(0..100).map(sample).collect::<Vec<_>>(), at(idle, 1.0)).map_err(|it| it.to_string())
    }

    #[test]
    fn a_leak_of_anything_fails_and_neither_warming_up_nor_a_spike_does() {
        assert_eq!(verdict([0.0; 3]), Ok(()));
        assert!(verdict([12.0, 0.0, 0.0]).unwrap_err().contains("MB grew"));
        assert!(verdict([0.0, 6.0, 0.0]).unwrap_err().contains("26 open files are left"));
        assert!(verdict([0.0, 0.0, 3.0]).unwrap_err().contains("5 tasks are left"));
    }
}
