//! Days of random faults, hang-ups, resets and reloads. The world checks the promises after every step.

use std::collections::HashSet;
use std::time::Duration;

use fastrand::Rng;
use policy::*;

use crate::testbed::*;

const SEEDS: u64 = 4;
const DAYS: u64 = 1;
const NAMES: [&str; 7] = ["a1", "a2", "b1", "a1#0", "a1#1", "a2#0", "a2#1"];

fn pick<T: Clone>(rng: &mut Rng, options: &[T]) -> T {
    options[rng.usize(..options.len())].clone()
}

fn generate_response(rng: &mut Rng) -> Response {
    let reasons: Vec<_> = Reason::ALL.iter().copied().filter(|reason| *reason != Reason::Cancelled).collect();
    let response = match rng.u8(..20) {
        16 => return blackhole(),
        17 => answers().pausing(pick(rng, &[secs(30), secs(300), NEVER])),
        18 => answers().with_headers().after(secs(rng.u64(..400))),
        0 => answers(),
        1 => Response { ends_after: secs(rng.u64(..600)), ..answers() },
        2 | 3 => return silent(),
        4 => cut(),
        5 => fails(Reason::Network).detail(FailureDetail::Unreachable),
        6 => fails(Reason::InvalidRequest).detail(FailureDetail::Repairable),
        7 => fails(Reason::BadResponse).detail(FailureDetail::JoinUnverified),
        8 => cannot(pick(rng, &[Reason::Unsupported, Reason::OverBudget, Reason::ContextOverflow])),
        9 | 10 => fails(pick(rng, &[Reason::RateLimit, Reason::QuotaExhausted, Reason::Overloaded]))
            .hint(pick(rng, &[0.0, 0.5, 1.9, 3.0, 9.0, 90.0, 1e12])),
        _ => fails(pick(rng, &reasons)),
    };
    response.after(Duration::from_millis(pick(rng, &[0, 20, 20, 300, 6_000, 300_000])))
}

fn reload(testbed: &mut Testbed, rng: &mut Rng) {
    let keys = pick(rng, &[&[1][..], &[1, 2], &[2, 3]]);
    testbed.chain = Testbed::with_keys(keys).chain;
    rng.shuffle(&mut testbed.chain.candidates);
    for candidate in &mut testbed.chain.candidates {
        candidate.context_window = pick(rng, &[None, Some(8_000), Some(200_000)]);
    }
    testbed.chain.candidates[0].canary = pick(rng, &[None, Some(CanaryKind::Generation), Some(CanaryKind::ModelList)]);
    testbed.chain.scope =
        pick(rng, &[CooldownScope::Global, CooldownScope::Global, CooldownScope::Session, CooldownScope::Run]);
    testbed.chain.retry_delays.truncate(rng.usize(..4));
    testbed.chain.fallback_on.extend(rng.bool().then_some(Reason::ContentFilter));
    testbed.reload();
}

fn request(testbed: &mut Testbed, rng: &mut Rng) {
    let cancel_after = (rng.u8(..8) == 0).then(|| secs(rng.u64(..120)));
    testbed.start(cancel_after, |options| {
        options.session = Some(rng.u64(..6));
        options.client = pick(rng, &[None, None, Some("ann".into()), Some("bob".into())]);
        options.start = pick(rng, &[0, 0, 0, 0, 1, 2]);
        options.insist = rng.u8(..12) == 0;
        options.is_unstreamed = rng.u8(..4) == 0;
        options.first_only = rng.u8(..20) == 0;
    });
}

#[test]
fn the_promises_hold_through_days_of_faults() {
    let mut rules = HashSet::new();
    for seed in 0..SEEDS {
        println!("seed {seed}");
        let (mut testbed, mut rng) = (Testbed::new(), Rng::with_seed(seed));
        let end = testbed.now + secs(DAYS * 86_400);
        while testbed.now < end {
            match rng.u8(..100) {
                0 => reload(&mut testbed, &mut rng),
                1 => drop(testbed.reset(pick(&mut rng, &[&[][..], &["a"], &["a/a1"], &["b", "a/a2"]]))),
                2..5 => drop(testbed.clear_faults()),
                5..10 => drop(testbed.tick()),
                10..22 => {
                    let responses: Vec<_> = (0..rng.usize(1..4)).map(|_| generate_response(&mut rng)).collect();
                    testbed.script(pick(&mut rng, &NAMES), responses);
                }
                _ => request(&mut testbed, &mut rng),
            }
            testbed.advance(Duration::from_millis(pick(&mut rng, &[0, 10, 100, 500, 2_000, 10_000, 30_000, 200_000])));
            testbed.finished.clear();
        }
        rules.extend(testbed.auditor.entered.iter().map(|cooldown| cooldown.rule.to_string()));

        testbed.clear_faults().run_until_idle().advance(secs(4200));
        assert_eq!(testbed.cooling(), "", "a cooldown outlived the hour");
        for session in 0..6 {
            assert_eq!(testbed.send_request_with(|options| options.session = Some(session)).end(), End::Answered(0));
        }
        assert!(testbed.tick().auditor.announced.is_empty(), "a cooldown never announced its end");
    }
    assert_eq!(rules.len(), 11, "the faults did not exercise every rule: {rules:?}");
}

/// The primary's times to a first token are log-normal, with a p99 of 12 s, and one request in 200 thinks for minutes.
#[test]
fn a_slow_but_healthy_model_keeps_its_requests_for_under_two_percent_more_calls() {
    for (seed, interval_seconds, has_early_headers) in [(1, 3, true), (2, 60, true), (3, 3, false), (4, 20, false)] {
        let (mut testbed, mut rng) = (Testbed::new(), Rng::with_seed(seed));
        testbed.script("a1?", [answers().after(secs(1))]);
        for _ in 0..2000 {
            let normal = (0..12).map(|_| rng.f64()).sum::<f64>() - 6.0;
            let seconds = if rng.u8(..200) == 0 { rng.f64() * 120.0 } else { (normal * 1.07).exp() };
            let response = answers().after(Duration::from_secs_f64(seconds)).lasting(secs(3));
            // A duplicate takes as long again.
            let response = if has_early_headers { response.with_headers() } else { response };
            testbed.script("a1", [response, answers().after(secs(300))]).start(None, |_| {});
            testbed.advance(secs(interval_seconds));
        }
        let call_count: usize = testbed.run_until_idle().finished.iter().map(|request| request.attempts.len()).sum();
        let extra_count = call_count - 2000 + testbed.canaries.len();
        assert!(testbed.finished.iter().all(|request| request.end() == End::Answered(0)), "seed {seed}");
        assert!(extra_count < 40 && testbed.auditor.entered.is_empty(), "seed {seed}: {extra_count} extra calls");
    }
}

/// An attempt and its hedge can both hang, which looks like thinking until some other call shows the outage.
#[test]
fn a_partial_hang_rarely_delays_a_caller_for_a_minute() {
    let mut long_wait_count = 0;
    for seed in 0..40 {
        let (mut testbed, mut rng) = (Testbed::new(), Rng::with_seed(seed));
        let healthy = answers().after(secs(1)).lasting(secs(3));
        let responses =
            (0..1000).map(|index| if index >= 20 && rng.u8(..10) < 3 { blackhole() } else { healthy.clone() });
        testbed.script("a1", responses.collect::<Vec<_>>());
        for _ in 0..140 {
            testbed.advance(secs(5)).start(None, |_| {});
        }
        let durations: Vec<_> = testbed.run_until_idle().finished.iter().map(Request::duration).collect();
        let (max, total) = (*durations.iter().max().unwrap(), durations.iter().sum::<Duration>());
        assert!(max < secs(120) && total < secs(140 * 8), "seed {seed}: max {max:?}, total {total:?}");
        long_wait_count += durations.iter().filter(|duration| **duration > secs(60)).count();
    }
    assert!(long_wait_count <= 2, "{long_wait_count} of 5,600 callers");
}
