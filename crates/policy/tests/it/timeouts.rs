//! The fixed timeouts, and callers that give up.

use policy::Reason::*;
use policy::*;

use crate::testbed::*;

/// Every model has a configured `idleSeconds`, and gets no canary.
fn create_testbed() -> Testbed {
    let mut testbed = Testbed::new();
    for candidate in &mut testbed.chain.candidates {
        (candidate.timeouts.idle_origin, candidate.canary) = (IdleOrigin::Configured, None);
    }
    testbed
}

#[test]
fn only_the_third_lost_time_out_in_a_row_cools_and_only_that_model() {
    let mut testbed = create_testbed();
    testbed.script("a1", [silent()]);
    for cooling in ["", "", "model a/a1 120s"] {
        assert_eq!(testbed.send_request().duration(), IDLE);
        assert_eq!(testbed.cooling(), cooling);
    }
    testbed.advance(secs(120)).send_request();
    assert_eq!(testbed.cooling(), "model a/a1 240s");
}

#[test]
fn time_outs_do_not_count_while_the_model_produces_for_anyone() {
    let mut testbed = create_testbed();
    testbed.script("a1", [Response { ends_after: IDLE * 4, ..answers() }, silent()]).start(None, |_| {});
    for _ in 0..5 {
        testbed.send_request();
    }
    assert_eq!(testbed.auditor.entered, []);

    let mut testbed = create_testbed();
    testbed.script("a1", [silent(), silent(), answers(), silent()]);
    for _ in 0..5 {
        testbed.send_request();
    }
    assert_eq!(testbed.auditor.entered, []);
}

#[test]
fn a_slow_model_keeps_running_and_wins_when_the_rest_fail() {
    let mut testbed = create_testbed();
    testbed
        .script("a1", [answers().after(secs(300)).with_headers()])
        .script("a2", [fails(Permission)])
        .script("b1", [fails(Auth)]);
    for _ in 0..4 {
        assert_eq!(testbed.send_request().end(), End::Answered(0));
    }
    assert_eq!(testbed.state(0).last_error, None);
}

#[test]
fn the_newer_of_two_silent_models_makes_room_for_a_third_and_is_asked_again_if_that_fails() {
    let mut testbed = create_testbed();
    let request = testbed.script("a1 a2", [silent()]).send_request();
    assert_eq!((request.end(), request.duration()), (End::Answered(2), IDLE * 2));
    let request = testbed
        .script("a2", [answers().after(secs(300)).with_headers()])
        .script("b1", [fails(RateLimit).hint(3600.0)])
        .send_request();
    assert_eq!((request.calls().as_str(), request.end()), ("a1 a2 b1 a2", End::Answered(1)));
    assert_eq!(testbed.reset(&["a"]).send_request().calls(), "a1 a2", "no room is made for a model that is cooling");
}

#[test]
fn a_fallback_that_lost_the_race_is_asked_again_when_the_winner_is_cut() {
    let mut testbed = create_testbed();
    testbed.script("a1", [cut().after(IDLE + secs(1)).with_headers()]).script("a2", [answers().after(secs(5))]);
    assert_eq!(testbed.send_request().calls(), "a1 a2 a2");
}

#[test]
fn a_fallbacks_refusal_waits_for_the_primary_but_not_the_other_way_round() {
    let mut testbed = create_testbed();
    let request = testbed
        .script("a1", [answers().after(secs(300)).with_headers()])
        .script("a2", [fails(ContentFilter)])
        .send_request();
    assert_eq!((request.calls().as_str(), request.end()), ("a1 a2", End::Answered(0)));
    let request = testbed
        .script("a1", [fails(ContentFilter).after(secs(300)).with_headers()])
        .script("a2", [silent()])
        .send_request();
    assert_eq!((request.end(), request.duration()), (End::Exhausted(FailureOutcome::Refused(0)), secs(300)));
}

#[test]
fn a_session_that_hung_up_on_silence_gets_the_next_model_in_time_and_nothing_cools() {
    for (cancel_after, duration) in [(30, IDLE), (60, secs(55)), (120, secs(60))] {
        let mut testbed = create_testbed();
        testbed.script("a1", [silent()]).start(Some(secs(cancel_after)), |options| options.session = Some(1));
        assert_eq!(
            testbed.run_until_idle().send_request_with(|options| options.session = Some(1)).duration(),
            duration
        );
        assert_eq!(testbed.send_request_with(|options| options.session = Some(2)).duration(), IDLE);
    }
    let mut testbed = create_testbed();
    testbed.script("a1", [silent()]).start(Some(secs(90)), |options| options.session = Some(1));
    for _ in 0..5 {
        assert_eq!(
            testbed.run_until_idle().send_request_with(|options| options.session = Some(1)).duration(),
            secs(60)
        );
    }
    assert_eq!(testbed.auditor.entered, []);
    testbed.clear_faults().send_request_with(|options| options.session = Some(1));
    assert!(!testbed.health.needs_conversation(&testbed.chain), "a prompt answer restores the session's patience");
}

#[test]
fn a_configured_idle_timeout_applies_to_a_live_model() {
    let mut testbed = create_testbed();
    testbed.chain.candidates[0].canary = Some(CanaryKind::Generation);
    testbed.script("a1", [silent()]).script("a1?", [answers()]);
    for _ in 0..4 {
        assert_eq!(testbed.send_request().duration(), IDLE);
    }
    assert_eq!(testbed.auditor.entered, []);
}

#[test]
fn the_third_stalled_answer_in_a_row_cools_the_model() {
    let mut testbed = create_testbed();
    testbed.script("a1", [answers().pausing(NEVER)]);
    for cooling in ["", "", "model a/a1 120s"] {
        testbed.send_request();
        assert_eq!(testbed.cooling(), cooling);
    }
}

#[test]
fn a_models_total_timeout_ends_only_its_own_attempts() {
    let mut testbed = create_testbed();
    testbed.chain.candidates[1].timeouts.total = secs(1);
    let request = testbed.script("a1", [fails(ModelNotFound).after(secs(2))]).script("a2", [silent()]).send_request();
    assert_eq!((request.end(), request.duration()), (End::Answered(2), secs(3)));
    let request = testbed.script("b1", [answers().lasting(NEVER)]).send_request_with(|options| options.start = 2);
    assert_eq!(request.end(), End::Exhausted(FailureOutcome::TimedOut(secs(3600))));
}
