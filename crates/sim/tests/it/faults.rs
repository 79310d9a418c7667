use std::time::{Duration, SystemTime};

use protocol::{ClientProtocol, Reason};
use sim::{Answer, Behaviour};

use crate::{MODEL, ask, conversation, post};

#[tokio::test]
async fn a_script_plays_before_the_standing_behaviour_and_healing_restores_the_answer() {
    let sim = sim::start().await.unwrap();
    sim.set(MODEL, Behaviour::says("pong"));
    sim.set(MODEL, Behaviour::Overloaded);
    sim.script(MODEL, [Behaviour::raw(418, "teapot")]);
    assert_eq!(ask(&sim, ClientProtocol::Chat, false).await.status(), 418);
    assert_eq!(ask(&sim, ClientProtocol::Chat, false).await.status(), 503);
    sim.heal_all();
    assert!(ask(&sim, ClientProtocol::Chat, false).await.text().await.unwrap().contains("pong"));
    let calls = sim.calls_to(MODEL);
    assert_eq!(calls.len(), 3);
    assert!(calls.iter().all(|call| call.key.as_deref() == Some("the-key") && !call.hung_up));
}

#[tokio::test]
async fn each_fault_reads_as_its_reason_on_every_api() {
    let sim = sim::start().await.unwrap();
    let wait = Duration::from_millis(7500);
    for api in ClientProtocol::ALL {
        for (behaviour, expected) in [
            (Behaviour::Overloaded, (Reason::Overloaded, None)),
            (Behaviour::OverloadedInStream, (Reason::Overloaded, None)),
            (Behaviour::BadKey, (Reason::Auth, None)),
            (Behaviour::RateLimited { retry_after: wait }, (Reason::RateLimit, Some(wait))),
        ] {
            sim.set(MODEL, behaviour);
            let reply = ask(&sim, api, false).await;
            let (status, headers) = (reply.status().as_u16(), reply.headers().clone());
            let failure = protocol::classify(status, &headers, &reply.bytes().await.unwrap(), SystemTime::now());
            assert_eq!((failure.reason, failure.retry_after), expected, "{api}");
        }
    }
}

#[tokio::test]
async fn a_cut_delivers_the_words_before_it_and_then_breaks_the_connection() {
    let sim = sim::start().await.unwrap();
    sim.set(MODEL, Answer::text("alpha beta gamma").cut_after(2));
    for api in ClientProtocol::ALL {
        let mut reply = ask(&sim, api, true).await;
        let mut seen = String::new();
        while let Ok(chunk) = reply.chunk().await {
            seen += str::from_utf8(&chunk.expect("the body ended cleanly")).unwrap();
        }
        assert!(seen.contains("beta") && !seen.contains("gamma"), "{api}: {seen}");
        assert!(ask(&sim, api, false).await.bytes().await.is_err(), "{api}");
    }
    assert!(sim.calls().iter().all(|call| !call.hung_up));
}

#[tokio::test]
async fn a_request_to_continue_gets_the_last_words_again_and_the_rest() {
    let sim = sim::start().await.unwrap();
    sim.set(MODEL, Behaviour::says("One two three four five six seven eight nine ten."));
    for api in ClientProtocol::ALL {
        let body = conversation(api, &["Count.", "One two three four five six seven ei", "Please continue."], false);
        let reply = post(&sim, api, &body, false).send().await.unwrap().text().await.unwrap();
        assert!(reply.contains("\"three four five six seven eight nine ten.\""), "{api}: {reply}");
    }
}

#[tokio::test]
async fn a_hang_up_is_noted_before_and_after_the_status_line() {
    let sim = sim::start().await.unwrap();
    sim.script(MODEL, [Behaviour::KeepAlives { every: Duration::from_secs(3600) }, Behaviour::Silent]);
    drop(ask(&sim, ClientProtocol::Messages, true).await);
    sim.wait_for(|call| call.serial == 1 && call.hung_up).await;
    tokio::select! {
        _ = ask(&sim, ClientProtocol::Chat, true) => panic!("a silent model answered"),
        _ = sim.wait_for(|call| call.serial == 2) => {}
    }
    sim.wait_for(|call| call.serial == 2 && call.hung_up).await;
}
