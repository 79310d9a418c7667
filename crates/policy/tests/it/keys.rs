//! Several keys for one provider.

use policy::Reason::*;
use policy::*;

use crate::testbed::*;

#[test]
fn a_refused_key_gives_way_to_the_next_and_only_it_is_marked() {
    for reason in [RateLimit, QuotaExhausted, Auth, ModelNotFound] {
        let mut testbed = Testbed::with_keys(&[1, 2, 3]);
        assert_eq!(testbed.script("a1#0 a1#1", [fails(reason).hint(1.0)]).send_request().calls(), "a1 a1#1 a1#2");
        assert_eq!(testbed.send_request().calls(), "a1#2");
        let marked: Vec<_> = testbed.health.cooldowns(testbed.now).iter().map(|it| it.key_index).collect();
        assert_eq!((marked, testbed.state(0).state), (vec![0, 1], State::Ready));
    }
}

#[test]
fn narrow_cooldowns_never_merge_into_a_wide_one() {
    let mut testbed = Testbed::new();
    testbed.chain.candidates[2] = candidate("a/a3", &[1]);
    testbed.script("a1 a2", [fails(RateLimit)]).send_request();
    assert_eq!(testbed.send_request().calls(), "a3");
}

#[test]
fn a_conversation_keeps_its_key_while_that_key_works() {
    let mut testbed = Testbed::with_keys(&[1, 2]);
    let turn =
        |testbed: &mut Testbed, session| testbed.send_request_with(|options| options.session = Some(session)).calls();
    assert_eq!(turn(testbed.script("a1#0", [fails(RateLimit), answers()]), 7), "a1 a1#1");
    assert_eq!(turn(testbed.advance(secs(20)), 7), "a1#1");
    assert_eq!(turn(&mut testbed, 8), "a1");
    assert_eq!(turn(testbed.script("a1#1", [fails(RateLimit), answers()]), 7), "a1#1 a1");
    assert_eq!(turn(testbed.advance(secs(20)), 7), "a1");
}

#[test]
fn a_changed_key_clears_what_the_old_one_earned_and_nothing_else() {
    for reason in [Auth, RateLimit, Overloaded] {
        let mut testbed = Testbed::new();
        testbed.script("a1 a2", [fails(reason)]).script("b1", [fails(Auth)]).send_request();
        let before = testbed.cooling();
        assert_eq!(testbed.reload().cooling(), before);
        testbed.chain = Testbed::with_keys(&[2]).chain;
        assert_eq!(testbed.reload().cooling(), "key b 120s");
        assert_eq!(testbed.clear_faults().send_request().calls(), "a1");
    }
}
