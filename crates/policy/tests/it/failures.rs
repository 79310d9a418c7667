//! Each reason's retries and blame, and the error of a spent chain.

use std::collections::HashSet;
use std::time::Duration;

use policy::Reason::*;
use policy::*;

use crate::testbed::*;

#[test]
fn each_failure_is_retried_and_blamed_as_the_table_says() {
    let table = [
        (fails(Overloaded), "a1 a1 a1 a2", "model a/a1 5s"),
        (fails(ServerError), "a1 a1 a1 a2", "model a/a1 5s"),
        (fails(ProviderTimeout), "a1 a1 a1 a2", "model a/a1 5s"),
        (fails(BadResponse), "a1 a1 a1 a2", "model a/a1 5s"),
        (fails(Unknown), "a1 a1 a1 a2", "model a/a1 5s"),
        (fails(EmptyResponse), "a1 a1 a1 a2", ""),
        (fails(Network), "a1 a1 a1 a2", "model a/a1 5s"),
        (cut(), "a1 a1 a2", "model a/a1 5s"),
        (fails(Network).detail(FailureDetail::Unreachable), "a1 a1 a1 b1", "provider a 5s"),
        (fails(Overloaded).after(secs(6)), "a1 a2", "model a/a1 5s"),
        (fails(Overloaded).hint(2.0), "a1 a1 a1 a2", "model a/a1 5s"),
        (fails(ServerError).hint(30.0), "a1 a2", "model a/a1 30s"),
        (fails(RateLimit), "a1 a2", "key_on_model a/a1 15s"),
        (fails(RateLimit).hint(1.0), "a1 a1 a2", "key_on_model a/a1 1s"),
        (fails(RateLimit).hint(6.0), "a1 a2", "key_on_model a/a1 6s"),
        (fails(QuotaExhausted), "a1 a2", "key_on_model a/a1 600s"),
        (fails(QuotaExhausted).hint(1e15), "a1 a2", "key_on_model a/a1 3600s"),
        (fails(Auth), "a1 b1", "key a 120s"),
        (fails(Billing).hint(1.0), "a1 b1", "session key a 25s"),
        (fails(Permission), "a1 a2", "session key_on_model a/a1 25s"),
        (fails(ModelNotFound), "a1 a2", "key_on_model a/a1 120s"),
        (fails(ContextOverflow), "a1 a2", ""),
        (fails(Unsupported), "a1 a2", ""),
        (fails(InvalidRequest), "a1 a2", ""),
        (fails(GatewayError), "a1 a2", ""),
        (cannot(OverBudget), "a1 a2", ""),
        (fails(ContentFilter), "a1", ""),
        (fails(Cancelled), "a1", ""),
        (silent(), "a1 a2", "model a/a1 10s"),
        (fails(InvalidRequest).detail(FailureDetail::Repairable), "a1 a1 a1 a1 a1 a1 a1 a2", ""),
        (fails(BadResponse).detail(FailureDetail::JoinUnverified), "a1 a1 a1 a1 a2", ""),
    ];
    for (response, calls, cooling) in table {
        let mut testbed = Testbed::new();
        let made = testbed.script("a1", [response.clone()]).send_request().calls();
        assert_eq!((made.as_str(), testbed.cooling().as_str()), (calls, cooling), "{response:?}");
    }
}

#[test]
fn the_last_model_keeps_its_retries_however_often_it_breaks_off() {
    let mut testbed = Testbed::new();
    testbed.script("a1", [fails(Unsupported)]).script("a2", [fails(Unsupported)]).script("b1", [cut()]);
    assert_eq!(testbed.send_request().calls(), "a1 a2 b1 b1 b1");
}

#[test]
fn a_spent_chain_gives_the_verdict_that_helps_the_caller() {
    let unavailable = |is_rate_limited, seconds| FailureOutcome::Unavailable {
        is_rate_limited,
        is_permanent: false,
        retry_after: Some(secs(seconds)),
    };
    let down = || fails(Overloaded).hint(30.0);
    let table = [
        ([fails(ContextOverflow), down(), down()], FailureOutcome::Overflow(0)),
        ([cannot(ContextOverflow), down(), down()], FailureOutcome::Overflow(0)),
        ([down(), fails(ContextOverflow), fails(ContextOverflow)], unavailable(false, 30)),
        ([fails(InvalidRequest), down(), fails(Auth)], FailureOutcome::InvalidRequest(0)),
        ([down(), fails(InvalidRequest), fails(InvalidRequest)], unavailable(false, 30)),
        ([cannot(Unsupported), down(), down()], unavailable(false, 30)),
        ([cannot(Unsupported), cannot(Unsupported), cannot(Unsupported)], FailureOutcome::InvalidRequest(0)),
        ([down(), fails(ContentFilter), answers()], FailureOutcome::Refused(1)),
        ([fails(RateLimit), fails(QuotaExhausted), cannot(OverBudget)], unavailable(true, 15)),
        (
            [(); 3].map(|()| cannot(OverBudget)),
            FailureOutcome::Unavailable { is_rate_limited: true, is_permanent: true, retry_after: None },
        ),
        (
            [fails(Auth), fails(Auth), fails(Billing)],
            FailureOutcome::Unavailable { is_rate_limited: false, is_permanent: true, retry_after: Some(secs(25)) },
        ),
    ];
    for ([a1, a2, b1], outcome) in table {
        let mut testbed = Testbed::new();
        let request = testbed.script("a1", [a1]).script("a2", [a2]).script("b1", [b1]).send_request();
        assert_eq!(request.end(), End::Exhausted(outcome), "{:?}", request.failures);
    }
}

#[test]
fn a_chain_without_models_is_unavailable() {
    let mut testbed = Testbed::new();
    testbed.chain.candidates.clear();
    assert_eq!(
        testbed.send_request().end(),
        End::Exhausted(FailureOutcome::Unavailable { is_rate_limited: false, is_permanent: true, retry_after: None })
    );
}

#[test]
fn a_blip_is_retried_after_a_jittered_pause_and_cools_nothing() {
    let mut testbed = Testbed::new();
    let mut pauses = HashSet::new();
    for _ in 0..5 {
        let request = testbed.script("a1", [fails(ServerError), answers()]).send_request();
        assert_eq!(request.calls(), "a1 a1");
        assert_eq!(request.waits, [Wait::Retry { retry: 1, max_retries: 2 }]);
        assert!((250..=313).contains(&request.duration().as_millis()));
        pauses.insert(request.duration());
    }
    assert_eq!((pauses.len(), testbed.cooling()), (5, String::new()));
}

#[test]
fn a_short_hint_is_never_cut_short() {
    for reason in [Overloaded, RateLimit] {
        let mut testbed = Testbed::new();
        let request = testbed.script("a1", [fails(reason).hint(1.5), answers()]).send_request();
        assert_eq!(request.calls(), "a1 a1");
        assert!(request.duration() >= Duration::from_millis(1500));
    }
}

#[test]
fn retries_stop_when_the_budget_is_spent_and_resume_with_time() {
    let mut testbed = Testbed::new();
    testbed.chain.retry_delays = vec![Duration::ZERO];
    let blip = |testbed: &mut Testbed| testbed.script("a1", [fails(EmptyResponse), answers()]).send_request().calls();
    let retried = (0..20).take_while(|_| blip(&mut testbed) == "a1 a1").count();
    assert_eq!(retried, 12, "ten, and a fifth of thirteen requests");
    assert_eq!(blip(testbed.advance(secs(10))), "a1 a1");
}

#[test]
fn an_outage_costs_a_crowd_one_call_each() {
    let mut testbed = Testbed::new();
    testbed.script("a1", [fails(Overloaded).after(Duration::from_millis(5))]);
    for _ in 0..10 {
        testbed.start(None, |_| {});
    }
    assert!(testbed.run_until_idle().finished.iter().all(|request| request.calls() == "a1 a2"));
    assert_eq!(testbed.auditor.entered.len(), 1);
    assert_eq!(testbed.send_request().calls(), "a2");
}

#[test]
fn a_request_that_breaks_every_model_cools_none_until_five_have() {
    let mut testbed = Testbed::new();
    testbed.chain.retry_delays.clear();
    testbed.script("a1 a2 b1", [fails(ServerError)]);
    for _ in 0..4 {
        testbed.send_request();
    }
    assert_eq!(testbed.cooling(), "");
    testbed.script("a1", [answers(), fails(ServerError)]).send_request();
    testbed.send_request();
    assert_eq!(testbed.cooling(), "model a/a2 5s, model b/b1 5s", "a1's answer broke its streak");
}

#[test]
fn a_model_that_has_answered_others_meanwhile_is_not_blamed_for_one_request() {
    let mut testbed = Testbed::new();
    testbed.script("a1", [fails(ServerError).after(secs(6)), answers()]).script("a2", [answers().after(secs(30))]);
    testbed.start(None, |_| {});
    testbed.advance(secs(10)).send_request();
    assert_eq!(testbed.run_until_idle().cooling(), "");
}

#[test]
fn empty_answers_cool_a_model_from_the_second_request() {
    let mut testbed = Testbed::new();
    testbed.script("a1", [fails(EmptyResponse)]).send_request();
    testbed.send_request();
    assert_eq!(testbed.cooling(), "model a/a1 5s");
}

#[test]
fn an_overflow_passes_over_smaller_windows_but_not_the_head() {
    let mut testbed = Testbed::new();
    for (candidate, window) in testbed.chain.candidates.iter_mut().zip([100, 50, 200]) {
        candidate.context_window = Some(window);
    }
    assert_eq!(testbed.script("a1", [fails(ContextOverflow)]).send_request().calls(), "a1 b1");

    testbed.script("a1 a2", [fails(RateLimit)]).send_request();
    let request = testbed.script("a1 b1", [fails(ContextOverflow)]).send_request();
    assert_eq!((request.calls().as_str(), request.end()), ("b1 a1", End::Exhausted(FailureOutcome::Overflow(1))));
}

#[test]
fn a_refusal_falls_back_only_where_the_owner_says_so() {
    let mut testbed = Testbed::new();
    testbed.chain.fallback_on.push(ContentFilter);
    assert_eq!(testbed.script("a1", [fails(ContentFilter)]).send_request().end(), End::Answered(1));
    assert_eq!(
        testbed.script("a2 b1", [fails(ContentFilter)]).send_request().end(),
        End::Exhausted(FailureOutcome::Refused(0))
    );
}

#[test]
fn a_model_that_advises_against_a_retry_gets_none() {
    for response in [fails(Overloaded), fails(ServerError), fails(RateLimit).hint(0.5)] {
        let calls = |response| Testbed::new().script("a1", [response]).send_request().calls().matches("a1").count();
        assert!(calls(response.clone().detail(FailureDetail::NoRetry)) < calls(response));
    }
}

#[test]
fn a_caller_can_start_lower_or_forbid_fallbacks() {
    let mut testbed = Testbed::new();
    testbed.script("a1 a2", [fails(Permission)]);
    assert_eq!(testbed.send_request_with(|options| options.start = 1).calls(), "a2 b1");
    assert_eq!(testbed.send_request_with(|options| options.first_only = true).calls(), "a1");
    assert_eq!(
        testbed.send_request_with(|options| options.first_only = true).calls(),
        "a1",
        "cooling, and still tried"
    );
}

#[test]
fn the_last_recovery_goes_to_an_untried_model_whoever_made_the_first_cut() {
    let mut testbed = Testbed::new();
    assert_eq!(testbed.script("a1", [cut().after(secs(6))]).script("a2", [cut()]).send_request().calls(), "a1 a2 b1");
}

#[test]
fn a_fallbacks_rejection_does_not_blame_the_request_while_the_primary_cools() {
    let mut testbed = Testbed::new();
    testbed.script("a1", [fails(Overloaded)]).script("a2 b1", [fails(InvalidRequest)]).send_request();
    let request = testbed.send_request();
    assert_eq!(request.calls(), "a2 b1 a1");
    assert!(matches!(request.end(), End::Exhausted(FailureOutcome::Unavailable { is_permanent: false, .. })));
}
