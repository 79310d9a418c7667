//! How cooldowns grow, end and give way.

use policy::Reason::*;
use policy::*;

use crate::testbed::*;

fn cooled(response: Response) -> Testbed {
    let mut testbed = Testbed::new();
    testbed.script("a1", [response]).send_request();
    testbed
}

#[test]
fn failed_probes_double_a_cooldown_up_to_its_cap_and_two_stable_minutes_reset_it() {
    let table: [(Reason, &[u64]); 6] = [
        (Overloaded, &[5, 10, 20, 20]),
        (ServerError, &[5, 10, 20, 20]),
        (Network, &[5, 10, 20, 20]),
        (RateLimit, &[15, 25, 25]),
        (QuotaExhausted, &[600, 1200, 2400, 3600, 3600]),
        (Auth, &[120, 240, 480, 960, 1800, 1800]),
    ];
    for (reason, lengths) in table {
        let mut testbed = cooled(fails(reason));
        for &length in lengths {
            assert_eq!(testbed.state(0).cooldown.unwrap().length, secs(length), "{reason}");
            assert_eq!(
                testbed.advance(secs(length)).send_request().calls().matches("a1").count(),
                1,
                "a probe is not retried"
            );
        }
        assert_eq!(testbed.clear_faults().advance(secs(3600)).send_request().calls(), "a1");
        testbed.advance(secs(120)).script("a1", [fails(reason)]).send_request();
        assert_eq!(testbed.state(0).cooldown.unwrap().length, secs(lengths[0]));
    }
}

#[test]
fn one_request_probes_and_its_first_content_frees_the_model() {
    let mut testbed = cooled(fails(Overloaded));
    assert_eq!(
        (testbed.state(0).state, testbed.health.list_ready(&testbed.chain, testbed.now).next()),
        (State::Cooling, Some(1))
    );
    assert_eq!(testbed.advance(secs(5)).state(0).state, State::Ready, "expiry needs no event");
    testbed
        .script("a1", [Response { ends_after: secs(60), ..answers() }.after(secs(2)), answers()])
        .start(None, |_| {});
    assert_eq!(testbed.state(0).state, State::Probing);
    assert_eq!(testbed.send_request().calls(), "a2");
    assert_eq!(testbed.advance(secs(2)).send_request().calls(), "a1");
    let state = testbed.state(0);
    assert_eq!((state.state, &*state.last_error.unwrap()), (State::Ready, "its own words"));
}

#[test]
fn a_blameless_end_frees_the_probes_slot() {
    for (response, cancel_after) in
        [(fails(InvalidRequest), None), (cannot(Unsupported), None), (silent(), Some(secs(1)))]
    {
        let mut testbed = cooled(fails(Overloaded));
        testbed.advance(secs(5)).script("a1", [response, answers()]).start(cancel_after, |_| {});
        assert_eq!(testbed.run_until_idle().send_request().calls(), "a1");
    }
}

#[test]
fn an_ended_cooldown_that_nobody_probes_is_announced_once_and_forgotten() {
    let mut testbed = cooled(fails(Overloaded));
    testbed.advance(secs(5)).tick().advance(secs(600)).tick();
    assert_eq!(testbed.auditor.exits, [Exit::Expired]);
    assert_eq!(testbed.script("a1", [fails(Overloaded), answers()]).send_request().calls(), "a1 a1");
}

#[test]
fn an_attempt_from_before_a_cooldown_neither_clears_nor_lengthens_nor_revives_it() {
    let table = [
        (answers().after(secs(10)), "key_on_model a/a1 15s"),
        (fails(RateLimit).hint(900.0).after(secs(10)), "key_on_model a/a1 15s"),
        (fails(RateLimit).after(secs(30)), ""),
    ];
    for (late, cooling) in table {
        let mut testbed = Testbed::new();
        testbed.script("a1", [late.clone(), fails(RateLimit), answers()]).start(None, |_| {});
        testbed.send_request();
        if late.ends_after > secs(15) {
            assert_eq!(testbed.advance(secs(15)).send_request().calls(), "a1");
        }
        assert_eq!(testbed.run_until_idle().cooling(), cooling);
    }
}

#[test]
fn an_attempt_from_before_a_reset_does_not_undo_it() {
    for (name, cooling) in [("a/a1", ""), ("a", ""), ("a/a2", "key_on_model a/a1 15s"), ("b", "key_on_model a/a1 15s")]
    {
        let mut testbed = Testbed::new();
        testbed.script("a1", [fails(RateLimit).after(secs(1))]).start(None, |_| {});
        assert_eq!(testbed.reset(&[name]).run_until_idle().cooling(), cooling, "{name}");
    }
}

#[test]
fn a_reset_frees_what_it_names_on_the_next_request() {
    for (response, names, first) in [
        (fails(RateLimit), &[][..], "a1"),
        (fails(RateLimit), &["a"], "a1"),
        (fails(RateLimit), &["a/a1"], "a1"),
        (fails(RateLimit), &["a/a2", "b", "a/a"], "a2"),
        (fails(Auth), &["a/a1"], "a1"),
    ] {
        let mut testbed = cooled(response);
        testbed.health.reset(&names.iter().map(|name| name.to_string()).collect::<Vec<_>>(), testbed.now);
        assert_eq!(testbed.clear_faults().send_request().calls(), first, "{names:?}");
    }
}

#[test]
fn with_everything_cooling_each_model_gets_one_call_soonest_first_and_none_is_lengthened() {
    let mut testbed = Testbed::new();
    testbed
        .script("a1", [fails(QuotaExhausted)])
        .script("a2", [fails(ModelNotFound)])
        .script("b1", [fails(RateLimit)])
        .send_request();
    let before = testbed.health.cooldowns(testbed.now);
    assert_eq!(testbed.health.list_ready(&testbed.chain, testbed.now).next(), None);
    assert_eq!(testbed.advance(secs(1)).script("a1 a2 b1", [fails(Overloaded)]).send_request().calls(), "b1 a2 a1");
    assert_eq!(testbed.health.cooldowns(testbed.now), before);
    assert_eq!(testbed.script("a2", [answers()]).send_request().calls(), "b1 a2");
    assert_eq!(testbed.state(1).state, State::Ready);
}

#[test]
fn a_request_with_nowhere_else_to_go_waits_ten_seconds_at_most_for_hints() {
    for (hint, calls, duration) in [(7.0, "a1 a1", 7), (11.0, "a1", 0)] {
        let mut testbed = Testbed::new();
        testbed.chain.candidates.truncate(1);
        let request = testbed.script("a1", [fails(RateLimit).hint(hint), answers()]).send_request();
        assert_eq!((request.calls().as_str(), request.duration()), (calls, secs(duration)));
    }
    let mut testbed = Testbed::new();
    let request = testbed.script("a1 a2 b1", [fails(RateLimit).hint(6.0)]).send_request();
    assert_eq!((request.calls().as_str(), request.duration()), ("a1 a2 b1 a1 a2 b1", secs(6)));
    let request = testbed.clear_faults().send_request();
    assert_eq!((request.calls().as_str(), request.duration()), ("a1", secs(6)), "a newcomer keeps the hint too");
}

#[test]
fn insisting_tries_a_cooling_model_at_once() {
    let mut testbed = cooled(fails(RateLimit).hint(240.0));
    assert_eq!(testbed.advance(secs(200)).send_request_with(|options| options.insist = true).calls(), "a1 a2");
    assert_eq!(testbed.state(0).cooldown.unwrap().until, testbed.now + secs(40));
    assert_eq!(testbed.clear_faults().send_request_with(|options| options.insist = true).calls(), "a1");
    assert_eq!((testbed.cooling(), &testbed.auditor.exits[..]), (String::new(), &[Exit::Answered][..]));
}

#[test]
fn replicas_apply_each_others_cooldowns_recoveries_and_resets_without_echo() {
    let (mut here, mut there) = (cooled(fails(RateLimit).hint(60.0)), Testbed::new());
    there.now = here.now;
    let mut share = |here: &mut Testbed| {
        for change in here.auditor.learnt.drain(..) {
            there.health.apply(change.clone(), there.now);
            there.health.apply(change, there.now);
        }
        there.audit(None);
        assert_eq!(there.auditor.learnt, []);
        there.send_request().calls()
    };
    assert_eq!(share(&mut here), "a2");
    assert_eq!(share(here.reset(&["a"])), "a1");
    here.send_request();
    assert_eq!(share(&mut here), "a2");
    here.clear_faults().send_request_with(|options| options.insist = true);
    assert_eq!(share(&mut here), "a1");
}

#[test]
fn changes_from_other_replicas_give_the_same_state_in_any_order() {
    let mut here = cooled(fails(RateLimit).hint(60.0));
    here.advance(secs(1))
        .reset(&[])
        .advance(secs(1))
        .script("a1", [fails(Auth)])
        .script("b1", [fails(Auth)])
        .send_request();
    here.advance(secs(1)).script("b1", [answers()]).send_request();
    assert_eq!(here.cooling(), "key a 120s");
    for _ in 0..50 {
        let mut there = Health::new();
        here.rng.shuffle(&mut here.auditor.learnt);
        here.auditor.learnt.iter().for_each(|change| there.apply(change.clone(), here.now));
        assert_eq!(there.cooldowns(here.now), here.health.cooldowns(here.now));
    }
}
