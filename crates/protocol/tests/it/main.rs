//! The crate through its public interface.

mod reply;
mod request;
mod signature_format;

use proptest::test_runner::{Config, RngSeed};

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(7448), failure_persistence: None, ..Config::default() }
}
