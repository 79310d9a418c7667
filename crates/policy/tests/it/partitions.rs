//! Who learns from a failure.

use policy::Reason::*;
use policy::*;

use crate::testbed::*;

fn as_client(testbed: &mut Testbed, id: &str) -> String {
    testbed.send_request_with(|options| options.client = Some(id.into())).calls()
}

#[test]
fn each_scope_remembers_for_its_own_audience() {
    for (scope, expected) in [
        (CooldownScope::Global, ["a1 a2", "a2", "a2"]),
        (CooldownScope::Session, ["a1 a2", "a2", "a1"]),
        (CooldownScope::Run, ["a1 a2", "a1", "a1"]),
    ] {
        let mut testbed = Testbed::new();
        testbed.chain.scope = scope;
        testbed.script("a1", [fails(RateLimit), answers()]);
        assert_eq!(
            [1, 1, 2].map(|session| testbed.send_request_with(|options| options.session = Some(session)).calls()),
            expected
        );
        assert_eq!(testbed.reset(&[]).send_request_with(|options| options.session = Some(1)).calls(), "a1");
    }
}

#[test]
fn one_clients_bad_requests_and_hang_ups_never_cool_a_model_for_the_others() {
    let reasons = [InvalidRequest, ContextOverflow, ServerError, EmptyResponse, Permission, Network];
    for response in reasons.map(fails).into_iter().chain([silent()]) {
        for (broken, cancel_after) in [("a1", None), ("a1 a2 b1", None), ("a1", Some(secs(70)))] {
            let mut testbed = Testbed::new();
            testbed.script(broken, [response.clone()]).script("a1? a2? b1?", [answers()]);
            for _ in 0..8 {
                testbed.start(cancel_after, |options| options.client = Some("careless".into()));
                testbed.run_until_idle();
            }
            assert_eq!(as_client(testbed.clear_faults(), "careful"), "a1", "{response:?}");
        }
    }
}

#[test]
fn trouble_that_two_clients_meet_cools_the_model_for_all() {
    let mut testbed = Testbed::new();
    testbed.script("a1", [fails(ServerError)]);
    let calls = ["one", "one", "two", "three"].map(|id| as_client(&mut testbed, id));
    assert_eq!(calls, ["a1 a1 a1 a2", "a2", "a1 a1 a1 a2", "a2"]);

    let mut testbed = Testbed::new();
    as_client(testbed.script("a1", [fails(Overloaded)]), "one");
    assert_eq!(as_client(&mut testbed, "two"), "a2", "an overload is never the request's doing");
}

#[test]
fn a_flood_of_sessions_is_bounded_and_pushes_out_no_global_cooldown() {
    let mut testbed = Testbed::new();
    testbed.script("a1", [fails(RateLimit)]).send_request();
    let Testbed { mut health, now, mut rng, mut chain, .. } = testbed;
    chain.scope = CooldownScope::Session;
    let chain = std::sync::Arc::new(chain);
    for session in 0..10_000 {
        let (id, operation) = (RequestId(session), Operation::Generation);
        let context = RequestContext { id, operation, client: None, is_streamed: true, prompt_tokens: 0 };
        let mut state = FailoverState::new(chain.clone(), AttemptPlan::new(&chain, 0..3), context, now);
        state.identify_conversation(|| session);
        assert!(matches!(state.next_step(&mut health, now, &mut rng), Step::Start(_)));
        state.record_failure(0, &Failure::new(QuotaExhausted, ""), &mut health, now);
    }
    assert!(health.cooldowns(now).len() <= 4096);
    assert_eq!(health.model_state(&chain.candidates[0], now).state, State::Cooling);
}

fn send_turn(testbed: &mut Testbed, conversation: u64, response: &Response) -> String {
    testbed.script("a1", [response.clone()]).send_request_with(|options| options.session = Some(conversation)).calls()
}

#[test]
fn rejected_conversations_are_diverted_alone_while_others_succeed() {
    for rejection in [fails(Billing), fails(Permission)] {
        let mut testbed = Testbed::new();
        send_turn(&mut testbed, 1, &rejection);
        for _ in 0..100 {
            assert_eq!(send_turn(testbed.advance(secs(20)).tick(), 0, &answers()), "a1");
            send_turn(&mut testbed, 1, &rejection);
            send_turn(&mut testbed, 2, &rejection);
        }
        assert!(testbed.auditor.entered.iter().all(|it| matches!(it.partition, CooldownPartition::Session(1 | 2))));
        assert!(testbed.auditor.entered.len() < 30, "their backoff does not grow");
    }
}

#[test]
fn a_rejection_that_a_second_conversation_meets_cools_for_everyone() {
    let mut testbed = Testbed::new();
    assert_eq!([1, 1, 2, 3].map(|id| send_turn(&mut testbed, id, &fails(Billing))), ["a1 b1", "b1", "a1 b1", "b1"]);
}

#[test]
fn a_conversation_that_keeps_causing_server_errors_moves_the_others_only_once() {
    let mut testbed = Testbed::new();
    for _ in 0..30 {
        send_turn(&mut testbed, 1, &fails(ServerError));
        assert_eq!(send_turn(testbed.advance(secs(10)), 0, &answers()), "a1");
    }
    assert_eq!(testbed.auditor.entered.iter().filter(|it| it.partition == CooldownPartition::Everyone).count(), 1);
}

#[test]
fn a_token_count_obeys_cooldowns_and_starts_none() {
    let mut testbed = Testbed::with_keys(&[1, 2]);
    let count = |options: &mut RequestOptions| (options.operation, options.first_only) = (Operation::TokenCount, true);
    assert_eq!(testbed.script("a1#0", [fails(Auth)]).send_request_with(count).calls(), "a1 a1#1");
    assert_eq!((testbed.cooling(), testbed.state(0).last_error), (String::new(), None));
    testbed.script("a1#1", [fails(Auth)]).send_request();
    assert_eq!(testbed.send_request_with(count).calls(), "");
}
