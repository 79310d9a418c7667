//! Silent outages are detected in seconds, and a slow model is left alone.

use std::time::Duration;

use policy::Reason::*;
use policy::*;

use crate::testbed::*;

/// The primary has answered 20 requests, each with its first token after 1 s.
fn create_warm_testbed() -> Testbed {
    let mut testbed = Testbed::new();
    testbed.script("a1", [answers().after(secs(1))]);
    for _ in 0..20 {
        testbed.send_request();
    }
    testbed.finished.clear();
    testbed
}

/// Starts a request every 5 s, and returns the finished requests in the order of their start.
fn send_traffic(testbed: &mut Testbed, count: usize, cancel_after: Option<Duration>) -> Vec<Request> {
    for _ in 0..count {
        testbed.start(cancel_after, |_| {});
        testbed.advance(secs(5));
    }
    let mut requests = std::mem::take(&mut testbed.finished);
    requests.sort_by_key(|request| request.began);
    requests
}

fn summarize(request: &Request) -> (String, u64) {
    (request.calls(), request.duration().as_secs())
}

#[test]
fn a_dead_canary_moves_the_request_and_cools_the_model() {
    for (fault, calls, missing) in
        [(blackhole(), "a1 a2", "first"), (silent(), "a1 a2", "first"), (answers().pausing(NEVER), "a1 a2", "next")]
    {
        let mut testbed = create_warm_testbed();
        let request = testbed.script("a1", [fault]).send_request();
        assert_eq!(summarize(request), (calls.into(), 18));
        let (_, failure) = &request.failures[0];
        assert_eq!(failure.reason, ProviderTimeout);
        let usual = if missing == "first" { "1" } else { "0.1" };
        assert_eq!(
            failure.message,
            format!("no {missing} token for 18 s, usually {usual} s; the canary got no response")
        );
        assert_eq!(testbed.cooling(), "model a/a1 10s");
        assert_eq!(summarize(testbed.send_request()), ("a2".into(), 0));
    }
}

#[test]
fn the_overdue_threshold_follows_the_p95_within_its_bounds() {
    for (usual_seconds, expected_seconds) in [(None, 20), (Some(1), 10), (Some(6), 18), (Some(9), 27)] {
        let mut testbed = Testbed::new();
        for seconds in usual_seconds.into_iter().cycle().take(10) {
            testbed.script("a1", [answers().after(secs(seconds))]).send_request();
        }
        let request = testbed.script("a1", [silent()]).send_request();
        assert_eq!(request.silences[0].duration, secs(expected_seconds));
    }
}

#[test]
fn overdue_attempts_share_one_canary_and_no_real_request_probes_a_dead_model() {
    let mut testbed = create_warm_testbed();
    let requests = send_traffic(testbed.script("a1", [blackhole()]), 120, None);
    let total_wait: Duration = requests.iter().map(Request::duration).sum();
    assert!(requests.iter().all(|request| request.end() == End::Answered(1)));
    assert_eq!(requests.iter().filter(|request| request.calls() != "a2").count(), 4);
    assert!(total_wait < secs(60), "{total_wait:?}");
    assert!(testbed.canaries.windows(2).all(|pair| pair[1] - pair[0] >= secs(18)));
}

#[test]
fn a_recovered_model_serves_again_within_30_seconds_whenever_the_outage_ends() {
    for fault in [blackhole(), fails(Overloaded), fails(ServerError), fails(RateLimit), fails(Network)] {
        for outage_request_count in 100..110 {
            let mut testbed = create_warm_testbed();
            send_traffic(testbed.script("a1", [fault.clone()]), outage_request_count, None);
            let requests = send_traffic(testbed.clear_faults(), 7, None);
            assert!(requests.iter().any(|request| request.calls() == "a1"), "{fault:?}");
        }
    }
}

#[test]
fn canaries_stop_with_the_traffic_and_a_later_request_waits_briefly_for_one() {
    let mut testbed = create_warm_testbed();
    let end = testbed.script("a1", [blackhole()]).send_request().end.unwrap().1;
    assert!(*testbed.advance(secs(180)).canaries.last().unwrap() < end + secs(60));
    assert_eq!(testbed.state(0).state, State::Probing);
    assert_eq!(summarize(testbed.send_request()), ("a2".into(), 3));
    testbed.advance(secs(180)).script("a1", [answers().after(secs(1))]);
    assert_eq!(summarize(testbed.send_request()), ("a1".into(), 2));
}

#[test]
fn a_thinking_model_is_waited_for_whatever_a_live_provider_does_with_the_canary() {
    let live_canaries =
        [answers(), fails(InvalidRequest), fails(EmptyResponse), fails(RateLimit), fails(RateLimit).hint(900.0)];
    for canary in live_canaries {
        let mut testbed = create_warm_testbed();
        testbed.script("a1", [answers().after(secs(800)).with_headers()]).script("a1?", [canary.clone()]);
        assert_eq!(summarize(testbed.send_request()), ("a1".into(), 800), "{canary:?}");
        assert_eq!(testbed.auditor.entered, []);
        let has_stated_wait = canary.failure.is_some_and(|failure| failure.retry_after.is_some());
        assert!(testbed.canaries.len() <= if has_stated_wait { 1 } else { 17 }, "{} canaries", testbed.canaries.len());
    }
}

#[test]
fn canary_errors_move_only_an_attempt_without_headers_and_cool_nothing() {
    let thinker = answers().after(secs(100));
    for (response, canaries, expected_index) in [
        (thinker.clone(), [fails(ServerError), answers()], 0),
        (thinker.clone(), [fails(ServerError), fails(Network)], 1),
        (thinker.clone().with_headers(), [fails(ServerError), fails(ServerError)], 0),
        (answers().pausing(secs(100)), [fails(ServerError), fails(ServerError)], 0),
        (thinker, [fails(Overloaded), fails(Overloaded)], 0),
    ] {
        let mut testbed = create_warm_testbed();
        testbed.script("a1", [response]).script("a1?", canaries);
        assert_eq!(testbed.send_request().end(), End::Answered(expected_index));
        assert_eq!(testbed.auditor.entered, []);
    }
}

#[test]
fn a_model_that_fails_only_canaries_is_not_locked_out() {
    for canary in [fails(ServerError), blackhole()] {
        let mut testbed = create_warm_testbed();
        testbed.script("a1", [blackhole(), answers()]).script("a1?", [blackhole(), canary]);
        testbed.send_request();
        assert_eq!(send_traffic(&mut testbed, 200, None).last().unwrap().calls(), "a1");
    }
}

#[test]
fn two_dead_attempts_give_way_to_a_cooling_third_model() {
    let mut testbed = Testbed::new();
    testbed.script("b1", [fails(QuotaExhausted), answers()]).send_request_with(|options| options.start = 2);
    assert_eq!(summarize(testbed.script("a1 a2", [silent()]).send_request()), ("a1 a2 b1".into(), 56));
}

#[test]
fn a_request_that_hung_on_every_model_is_sent_again_when_one_recovers() {
    for model_count in [1, 2] {
        let mut testbed = Testbed::new();
        testbed.chain.candidates.truncate(model_count);
        testbed.script("a1 a2", [silent()]).start(None, |_| {});
        let request = &testbed.advance(secs(100)).clear_faults().run_until_idle().finished[0];
        assert!(matches!(request.end(), End::Answered(_)) && request.duration() < secs(170), "{}", request.calls());
    }
}

#[test]
fn a_dead_attempt_is_evicted_before_a_live_one() {
    let mut testbed = Testbed::new();
    (testbed.chain.candidates[1].timeouts.idle, testbed.chain.candidates[1].timeouts.idle_origin) =
        (secs(40), IdleOrigin::Configured);
    testbed
        .script("a1", [silent()])
        .script("a2", [answers().after(secs(50)).with_headers()])
        .script("a2?", [answers()]);
    assert_eq!(testbed.script("b1", [answers().after(secs(15))]).send_request().end(), End::Answered(1));
}

#[test]
fn a_request_to_a_replaced_url_does_not_cool_the_new_one() {
    let mut testbed = create_warm_testbed();
    testbed.script("a1", [blackhole()]).start(None, |_| {});
    testbed.advance(secs(12)).chain = Testbed::with_keys(&[2]).chain;
    assert_eq!(testbed.reload().run_until_idle().finished[0].end(), End::Answered(1));
    assert_eq!(testbed.auditor.entered, []);
}

#[test]
fn other_completed_calls_spare_the_canary() {
    let mut testbed = create_warm_testbed();
    testbed.script("a1", [answers().after(secs(200)).with_headers(), answers()]);
    assert!(send_traffic(&mut testbed, 45, None).iter().all(|request| request.calls() == "a1"));
    assert_eq!(testbed.canaries, []);
}

#[test]
fn a_slow_request_without_headers_is_hedged_until_that_size_is_known_to_be_slow() {
    let mut testbed = create_warm_testbed();
    testbed.script("a1", [answers().after(secs(400))]).script("a1?", [answers()]);
    let mut send = |prompt_tokens| testbed.send_request_with(|options| options.prompt_tokens = prompt_tokens).calls();
    assert_eq!([30_000, 30_000, 90_000, 100, 100].map(&mut send), ["a1 a1", "a1", "a1", "a1 a1", "a1"]);
    assert_eq!(testbed.auditor.entered, []);
}

#[test]
fn after_a_hedge_wins_overdue_attempts_race_the_fallback_for_a_while() {
    let mut testbed = create_warm_testbed();
    testbed.script("a1?", [answers()]).script("a1", [blackhole(), answers(), blackhole()]);
    assert_eq!(summarize(testbed.send_request()), ("a1 a1".into(), 10));
    assert_eq!(summarize(testbed.send_request()), ("a1 a2".into(), 10));
    testbed.advance(secs(300)).script("a1", [blackhole(), answers()]);
    assert_eq!(testbed.send_request().calls(), "a1 a1");
    assert_eq!(testbed.auditor.entered, []);
}

#[test]
fn a_failed_hedge_leaves_the_original_attempt_running() {
    let mut testbed = create_warm_testbed();
    testbed.script("a1?", [answers()]).script("a1", [answers().after(secs(50)), fails(Overloaded)]);
    assert_eq!(summarize(testbed.send_request()), ("a1 a1".into(), 50));
    assert_eq!(testbed.auditor.entered, []);
}

#[test]
fn a_busy_local_server_gets_no_duplicate() {
    let mut testbed = create_warm_testbed();
    testbed.chain.candidates[0].canary = Some(CanaryKind::ModelList);
    testbed.script("a1", [answers().after(secs(700))]).script("a1?", [answers()]);
    assert_eq!(summarize(testbed.send_request()), ("a1".into(), 700));
}

#[test]
fn long_unstreamed_answers_of_a_non_reasoning_model_cool_nothing() {
    for canary in [None, Some(CanaryKind::Generation)] {
        let mut testbed = Testbed::new();
        let primary = &mut testbed.chain.candidates[0];
        (primary.canary, primary.timeouts.idle, primary.timeouts.idle_origin) =
            (canary, secs(60), IdleOrigin::NonReasoningDefault);
        testbed.script("a1", [answers().after(secs(90))]).script("a1?", [answers()]);
        for _ in 0..4 {
            assert_eq!(testbed.send_request_with(|options| options.is_unstreamed = true).end(), End::Answered(0));
        }
        assert_eq!(testbed.auditor.entered, []);
    }
}

#[test]
fn a_model_whose_canary_always_takes_over_8_seconds_is_not_locked_out() {
    let mut testbed = Testbed::new();
    testbed.script("a1", [answers().after(secs(100)).with_headers()]).script("a1?", [answers().after(secs(25))]);
    testbed.send_request();
    testbed.advance(secs(60));
    assert_eq!([(); 3].map(|()| testbed.send_request().calls()), ["a1"; 3]);
}

#[test]
fn callers_that_give_up_before_the_threshold_prompt_a_canary() {
    let mut testbed = create_warm_testbed();
    let requests = send_traffic(testbed.script("a1", [blackhole()]), 60, Some(secs(7)));
    assert!(requests.iter().filter(|request| request.end() == End::Cancelled).count() <= 4);
}

#[test]
fn without_canaries_missing_headers_are_the_evidence() {
    let mut testbed = create_warm_testbed();
    testbed.chain.candidates[0].canary = None;
    assert_eq!(
        summarize(testbed.script("a1", [answers().after(secs(200)).with_headers()]).send_request()),
        ("a1".into(), 200)
    );
    assert_eq!(summarize(testbed.script("a1", [blackhole()]).send_request()), ("a1 a1 a2".into(), 20));
    assert_eq!(testbed.cooling(), "model a/a1 30s");
    assert_eq!(summarize(testbed.advance(secs(30)).send_request()), ("a1 a2".into(), 10));
    assert_eq!((testbed.cooling().as_str(), testbed.canaries.len()), ("model a/a1 60s", 0));
}

#[test]
fn a_lone_model_that_pauses_is_not_cut() {
    let mut testbed = create_warm_testbed();
    testbed.chain.candidates.truncate(1);
    assert_eq!(summarize(testbed.script("a1", [answers().pausing(secs(100))]).send_request()), ("a1".into(), 100));
}

#[test]
fn a_replica_acts_on_another_replicas_dead_canary() {
    let (mut here, mut there) = (create_warm_testbed(), Testbed::new());
    there.now = here.now;
    there.script("a1", [silent()]).start(None, |_| {});
    here.script("a1", [silent()]).send_request();
    there.advance(secs(18));
    here.auditor.learnt.drain(..).for_each(|change| there.health.apply(change, there.now));
    there.audit(None);
    assert_eq!(summarize(&there.advance(secs(1)).finished[0]), ("a1 a2".into(), 19));
    assert_eq!(there.canaries, []);
}

#[test]
fn a_model_that_cuts_every_long_answer_is_probed_ever_more_rarely() {
    let mut testbed = create_warm_testbed();
    let requests = send_traffic(testbed.script("a1", [cut().lasting(secs(8))]), 120, None);
    assert!(requests.iter().filter(|request| request.calls() != "a2").count() <= 7);
}

#[test]
fn a_flapping_model_does_not_take_every_second_turn() {
    for (fault, interval) in [(fails(Overloaded), 7), (fails(RateLimit), 20), (fails(RateLimit).hint(3.0), 10)] {
        let mut testbed = Testbed::new();
        let mut primary_turn_count = 0;
        for turn in 0..20 {
            testbed.advance(secs(interval)).script("a1", [if turn % 2 == 0 { fault.clone() } else { answers() }]);
            let end = testbed.send_request_with(|options| options.session = Some(1)).end();
            primary_turn_count += usize::from(end == End::Answered(0));
        }
        assert!(primary_turn_count <= 5, "{fault:?}: {primary_turn_count}");
    }
}
