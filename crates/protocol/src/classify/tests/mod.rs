mod hints;
mod reasons;

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use http::HeaderMap;
use proptest::prelude::*;
use serde_json::json;

use super::classify;
use crate::Reason::{self, *};
use crate::{Failure, FailureDetail};

/// 2030-01-01T00:00:00Z.
fn now() -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(1_893_456_000)
}

fn read(status: u16, headers: &[(&str, &str)], body: &str) -> Failure {
    let headers: HeaderMap =
        headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
    classify(status, &headers, body.as_bytes(), now())
}

fn saying(message: &str) -> String {
    json!({"error": {"message": message}}).to_string()
}

#[track_caller]
fn check(cases: &[(u16, &str, Reason)]) {
    for &(status, text, reason) in cases {
        let body = if text.starts_with(['{', '[', '<']) { text.to_owned() } else { saying(text) };
        assert_eq!(read(status, &[], &body).reason, reason, "{status} {text}");
    }
}

#[test]
fn the_words_are_found_in_any_envelope() {
    let words = "The model is overloaded";
    for body in [
        words.to_owned(),
        json!({"error": words}).to_string(),
        json!({"Message": words}).to_string(),
        json!({"errors": [{"message": words}]}).to_string(),
        json!({"x_groq": {"error": words}}).to_string(),
        json!({"base_resp": {"status_code": 1000, "status_msg": words}}).to_string(),
        json!({"error": {"metadata": {"raw": saying(words)}}}).to_string(),
        format!("\u{feff}\n\nevent: error\ndata: {}\n\n", saying(words)),
        format!("<!DOCTYPE html><TITLE>\n{words}\n</TITLE>"),
    ] {
        let failure = read(200, &[], &body);
        assert_eq!((failure.reason, failure.message.as_str()), (Overloaded, words), "{body}");
    }
    check(&[
        (500, &format!("ProxyError - {}", saying(words)), Overloaded),
        (500, r#"{"error":{"message":"The model is overloaded","ty"#, Overloaded),
        (200, r#"{"base_resp":{"status_code":1008,"status_msg":"?"}}"#, Billing),
        (500, "Denied (2061)", Permission),
        (429, r#"{"error":{"code":"1305","message":"?"}}"#, Overloaded),
    ]);
    assert_eq!(read(400, &[("x-amzn-errortype", "ThrottlingException:http://x")], "{}").reason, RateLimit);
    assert_eq!(read(503, &[], "").message, "HTTP 503 Service Unavailable");
}

#[test]
fn a_routers_status_gives_way_to_what_it_relays() {
    check(&[
        (400, r#"{"error": {"message": "The upstream said no", "code": 503}}"#, Overloaded),
        (400, r#"{"error": {"message": "The upstream said no", "code": 429}}"#, RateLimit),
        (400, r#"{"message": "`n` must be 1", "code": 500}"#, InvalidRequest),
        (400, "No replicas available for this route", Overloaded),
        (400, "Upstream request failed: payload larger than 20 MB", ContextOverflow),
        (413, "Upstream request failed", ContextOverflow),
        (402, "Your credits do not cover your in-flight requests", RateLimit),
        (500, "There is no tool call for this tool result", InvalidRequest),
        (401, "This model accepts only 128K context", ContextOverflow),
        (403, "Your token quota is not enough", Billing),
        (500, "Model acme/one is not registered", ModelNotFound),
        (500, "The backend got a malformed request", InvalidRequest),
        (503, "The backend did not respond in time", ProviderTimeout),
    ]);
}

#[test]
fn the_providers_word_on_retrying_is_kept() {
    let told = |status, word, message| {
        let failure = read(status, &[("x-should-retry", word)], &saying(message));
        (failure.reason, failure.detail)
    };
    assert_eq!(told(503, "false", "Sorry"), (Overloaded, Some(FailureDetail::NoRetry)));
    assert_eq!(told(400, "true", "Sorry"), (ServerError, None));
    assert_eq!(told(400, "true", "The prompt is too long"), (ContextOverflow, None));
    // The header came with the 200, before anything had gone wrong.
    assert_eq!(told(200, "false", "Sorry"), (ServerError, None));
}

#[test]
fn a_huge_or_deep_body_gives_a_bounded_message() {
    for body in ["é".repeat(1 << 20), "error: '".repeat(1 << 17), "{\"error\":".repeat(1 << 17), "[".repeat(1 << 20)] {
        assert!((1..=8192).contains(&read(500, &[], &body).message.len()));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_body_is_classified_with_its_status_and_some_words(
        status in 100..600u16,
        text in r#"(['"`“”’\\<>{}\[\]:.é请İ ]|retry in |reset at |2030-01-01|[0-9]{1,22}|ms|error|<title|https://|[A-Za-z]{1,3}){0,40}"#,
    ) {
        for body in [saying(&text), text] {
            let failure = read(status, &[], &body);
            prop_assert!(failure.status == Some(status) && !failure.message.is_empty());
        }
    }
}
