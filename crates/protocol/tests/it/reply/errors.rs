//! The last error, as each client needs it.

use std::time::Duration;

use http::{HeaderMap, HeaderValue};
use protocol::{ApiError, AttemptNote, ClientProtocol, ErrorKind, Reason};
use serde_json::Value;

use super::caller::events;
use super::turn::{Ask, Turn};

const CODEX: (&str, &str) = ("originator", "codex_exec");
const OPENCLAW: (&str, &str) = ("user-agent", "OpenAI/JS 7.15.0");
const PYTHON: (&str, &str) = ("user-agent", "Anthropic/Python 2.25.0");

const CLAUDE_CODE: (&str, &str) = ("user-agent", "claude-cli/2.1.361 (external, cli)");
const GEMINI_CLI: (&str, &str) = ("user-agent", "GeminiCLI-tui/0.72.0/main");

fn spent(kind: ErrorKind, attempts: &[(Reason, &str)]) -> ApiError {
    let note = |(reason, message): &(Reason, &str)| AttemptNote {
        model: format!("p/{}", message.len()),
        reason: *reason,
        status: Some(400),
        message: (*message).into(),
    };
    ApiError { attempts: attempts.iter().map(note).collect(), ..ApiError::new(kind, "No model could answer.") }
}

fn respond(
    error: &ApiError,
    api: ClientProtocol,
    (name, value): (&'static str, &'static str),
) -> (u16, HeaderMap, Value) {
    let headers = HeaderMap::from_iter([(name.parse().unwrap(), HeaderValue::from_static(value))]);
    let (head, body) = error.response(api, &headers).into_parts();
    (head.status.as_u16(), head.headers, serde_json::from_slice(&body).unwrap())
}

#[test]
fn every_attempt_is_named_in_every_api() {
    let error = spent(ErrorKind::Unavailable, &[(Reason::Overloaded, "Busy"), (Reason::Auth, "Bad \"key\"")]);
    let expected = "No model could answer.\n1. p/4 is overloaded (HTTP 400): Busy\n2. p/9 rejected the API key (HTTP 400): Bad \"key\"";
    for api in ClientProtocol::ALL {
        let (status, headers, body) = respond(&error, api, PYTHON);
        assert_eq!((status, &body["error"]["message"]), (503, &expected.into()));
        assert_eq!(headers.get("x-should-retry"), None);
    }
}

#[test]
fn a_long_delay_or_a_permanent_failure_stops_client_retries() {
    let error = ApiError {
        retry_after: Some(Duration::from_secs(3600)),
        ..spent(ErrorKind::RateLimited, &[(Reason::RateLimit, "Slow down")])
    };
    for (client, expected) in [(PYTHON, (429, Some("3600"))), (OPENCLAW, (503, Some("120"))), (CODEX, (400, None))] {
        let (status, headers, body) = respond(&error, ClientProtocol::Responses, client);
        assert_eq!((status, headers.get("retry-after").map(|wait| wait.to_str().unwrap())), expected);
        assert!(body["error"]["message"].as_str().unwrap().ends_with("Try again in 3600 s."));
    }
    let permanent = ApiError { is_permanent: true, ..spent(ErrorKind::Unavailable, &[(Reason::Auth, "Bad key")]) };
    for error in [&error, &permanent] {
        assert_eq!(respond(error, ClientProtocol::Chat, PYTHON).1["x-should-retry"], "false");
    }
    assert_eq!(respond(&permanent, ClientProtocol::Responses, CODEX).0, 400);
    let (_, _, body) = respond(&permanent, ClientProtocol::Gemini, PYTHON);
    assert_eq!(body["error"]["details"][0]["retryDelay"], "45s");
}

#[test]
fn a_short_wait_of_the_gateways_own_may_be_retried() {
    let error = ApiError {
        retry_after: Some(Duration::from_millis(2500)),
        ..ApiError::new(ErrorKind::RateLimited, "Too fast.")
    };
    let (status, headers, _) = respond(&error, ClientProtocol::Chat, OPENCLAW);
    assert_eq!((status, headers["retry-after"].to_str().unwrap(), headers.get("x-should-retry")), (429, "3", None));
}

#[test]
fn only_the_heads_overflow_makes_a_client_compact() {
    let attempts = [
        (Reason::ContextOverflow, "prompt is too long: 9000 tokens > 8192 maximum"),
        (Reason::RateLimit, "Rate limit: request too large, too many tokens for the maximum context length"),
    ];
    let text = spent(ErrorKind::Unavailable, &attempts).text().to_lowercase();
    assert!(
        ["too long", "too large", "too many tokens", "context"].iter().all(|words| !text.contains(words)),
        "{text}"
    );

    let (status, _, body) = respond(&spent(ErrorKind::ContextOverflow, &attempts), ClientProtocol::Responses, CODEX);
    let text = body["error"]["message"].as_str().unwrap().to_lowercase();
    assert_eq!((status, &body["error"]["code"]), (400, &"context_length_exceeded".into()));
    assert!(
        text.starts_with("prompt is too long") && !text.contains("rate limit") && !text.contains("rate-limit"),
        "{text}"
    );
}

#[test]
fn a_stream_fails_in_the_form_that_its_client_shows() {
    let failed = |api, header| {
        let mut turn = Turn::new(api, Ask { header: Some(header), ..Ask::default() });
        turn.give_up();
        turn
    };
    let types = |turn: &Turn| Vec::from_iter(events(&turn.sent).iter().map(|event| event["type"].clone()));
    assert_eq!(types(&failed(ClientProtocol::Responses, PYTHON)), ["response.created", "error", "response.failed"]);
    let codex = failed(ClientProtocol::Responses, CODEX);
    assert_eq!(types(&codex), ["response.created", "response.failed"]);
    assert_eq!(events(&codex.sent)[1]["response"]["error"]["code"], "invalid_prompt");

    let gemini_cli = failed(ClientProtocol::Gemini, ("user-agent", "GeminiCLI-tui/0.72.0/main"));
    assert!(gemini_cli.answer.wants_pause_before_failing());
    assert_eq!(serde_json::from_slice::<Value>(&gemini_cli.sent).unwrap()["error"]["code"], 400);
}

#[test]
fn transient_failures_are_retryable_with_the_true_delay_except_for_openclaw() {
    for (kind, expected_status) in [(ErrorKind::RateLimited, 429), (ErrorKind::Unavailable, 503)] {
        let error =
            ApiError { retry_after: Some(Duration::from_secs(15)), ..spent(kind, &[(Reason::Overloaded, "Busy")]) };
        for client in [PYTHON, CLAUDE_CODE, CODEX, GEMINI_CLI, ("user-agent", "Anthropic/JS 1.25.0")] {
            let (status, headers, body) = respond(&error, ClientProtocol::Gemini, client);
            assert_eq!((status, headers.get("x-should-retry")), (expected_status, None), "{client:?}");
            assert_eq!(headers["retry-after"], "15");
            assert_eq!(body["error"]["details"][0]["retryDelay"], "15s");
        }
        let (status, headers, _) = respond(&error, ClientProtocol::Chat, OPENCLAW);
        assert_eq!((status, headers["retry-after"].to_str().unwrap()), (503, "120"));
    }
}

#[test]
fn a_stream_error_is_retryable_unless_it_is_permanent() {
    let cases = [
        (ClientProtocol::Messages, CLAUDE_CODE, [r#""overloaded_error""#, r#""api_error""#]),
        (ClientProtocol::Messages, ("user-agent", "undici"), [r#""api_error""#, r#""api_error""#]),
        (ClientProtocol::Responses, CODEX, [r#""server_error""#, r#""invalid_prompt""#]),
        (ClientProtocol::Gemini, GEMINI_CLI, [r#""code":503"#, r#""code":400"#]),
    ];
    for (api, client, expected) in cases {
        for is_permanent in [false, true] {
            let error = ApiError { is_permanent, ..spent(ErrorKind::Unavailable, &[(Reason::Overloaded, "Busy")]) };
            let event = Turn::new(api, Ask { header: Some(client), ..Ask::default() }).answer.fail(&error);
            let event = String::from_utf8_lossy(&event);
            assert!(event.contains(expected[usize::from(is_permanent)]), "{client:?}: {event}");
        }
    }
}
