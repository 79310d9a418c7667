//! Which reason an error's status and words give.

use super::super::glossary::GLOSSARY;
use super::super::rules::RULES;
use super::*;

#[test]
fn every_name_in_capitals_is_in_the_glossary() {
    let phrases = RULES.iter().flat_map(|rule| [rule.says, rule.with, rule.unless]);
    for word in phrases.flat_map(|phrases| phrases.split([' ', '\n', ',', '|', '?'])) {
        assert!(!word.contains(char::is_uppercase) || GLOSSARY.iter().any(|(name, _)| *name == word), "{word}");
    }
}

#[test]
fn meaning_outranks_a_misleading_status() {
    check(&[
        (400, "That API key is not valid.", Auth),
        (403, "The security token has expired.", Auth),
        (400, "Sorry, your credit balance is too low.", Billing),
        (429, "Insufficient account funds", Billing),
        (500, "账户余额不足", Billing),
        (412, "The team has reached its monthly spending limit.", Billing),
        (429, "All our servers are busy.", Overloaded),
        (429, "This region is over capacity.", Overloaded),
        (403, "You have hit the weekly usage limit.", QuotaExhausted),
        (429, "Your plan does not include this model.", Permission),
        (400, "This service is not available in your country.", Permission),
        (400, "The model `old-1` has been retired.", ModelNotFound),
        (404, "No endpoints found that support image input.", Unsupported),
        (500, "Video input is not supported here.", Unsupported),
        (500, "The conversation exceeds the context size.", ContextOverflow),
        (403, "Your input was flagged by moderation.", ContentFilter),
        (400, r#"{"error":{"code":"tool_use_failed","message":"No."}}"#, BadResponse),
        (500, "The upstream request timed out.", ProviderTimeout),
        (400, "The model has crashed.", ServerError),
    ]);
}

#[test]
fn the_status_decides_when_the_words_say_nothing() {
    let statuses = [
        (302, BadResponse),
        (400, InvalidRequest),
        (401, Auth),
        (402, Billing),
        (403, Permission),
        (404, ModelNotFound),
        (413, ContextOverflow),
        (418, Unknown),
        (429, RateLimit),
        (502, ServerError),
        (503, Overloaded),
        (524, ProviderTimeout),
    ];
    for (status, reason) in statuses {
        check(&[(status, "No.", reason)]);
        assert_eq!(read(status, &[], "").reason, reason);
    }
    check(&[(200, "No.", ServerError), (200, r#"{"error":{"code":429,"message":"No."}}"#, RateLimit)]);
}

#[test]
fn limits_are_told_apart_by_their_window() {
    check(&[
        (429, "Too many tokens per minute.", RateLimit),
        (429, "Too many tokens per day.", QuotaExhausted),
        (400, "Too many tokens.", ContextOverflow),
        (429, "Quota exceeded for requests per minute.", RateLimit),
        (429, "Quota exceeded.", QuotaExhausted),
        (429, "Quota exceeded. It resets in 3s.", RateLimit),
        (429, "Over the rate limit on tokens per minute: Limit 900, Used 800, Requested 200.", RateLimit),
        (429, "Over the rate limit on tokens per minute: Limit 900, Requested 2000.", ContextOverflow),
        (400, "max_tokens must be less than 4096, which is below the context window.", Unsupported),
    ]);
    assert_eq!(read(402, &[("retry-after", "3")], &saying("Budget reserved.")).reason, RateLimit);
}

#[test]
fn a_broken_server_is_blamed_whatever_cause_it_gives() {
    check(&[
        (500, "The runner died: unknown model layout", ServerError),
        (500, "Error loading model: weights.bin: permission denied", ServerError),
        (500, "CUDA error: this call is not supported", ServerError),
        (400, "Failed to load the model, since no memory is free.", ServerError),
        (400, "Something broke. Try again later.", ServerError),
        (400, r#"{"error":{"type":"invalid_request_error","message":"We are overloaded"}}"#, Overloaded),
        (503, "The moderation service is unavailable, so no content filter could run.", Overloaded),
        (400, "Failed to load the model: model not found", ModelNotFound),
    ]);
}

#[test]
fn the_window_is_told_from_the_cap_on_output() {
    check(&[
        (400, "9000 tokens were sent, and the context size here is 8000.", ContextOverflow),
        (400, "No room: 9000 >= n_ctx", ContextOverflow),
        (400, "max_tokens exceeds the maximum of 8000 tokens.", Unsupported),
        (400, "max_tokens=9000 cannot be greater than max_model_len=8000", Unsupported),
        (400, "The prompt plus max_tokens exceeds the maximum of 8000 tokens.", ContextOverflow),
    ]);
}

#[test]
fn a_shut_account_or_model_is_no_refusal_and_no_rate() {
    check(&[
        (403, "That user is blocked after a policy violation.", Permission),
        (403, "Chat is disabled for your account, which violated the terms.", Permission),
        (429, "The account acme-1 <key-2> is frozen.", Auth),
        (400, "You must accept the new terms first.", Permission),
        (400, "Long prompts are not yet available on your plan.", Permission),
        (400, "That endpoint is not running.", ModelNotFound),
        (402, "Too many tokens for this key. Make one with a higher monthly limit.", Billing),
        (403, "Your input was flagged. No credits were used.", ContentFilter),
    ]);
}

#[test]
fn what_a_request_points_at_is_not_the_keys_fault() {
    check(&[
        (403, "You have no permission to access the file a1b2.", InvalidRequest),
        (403, "Cached content not found, or access denied.", InvalidRequest),
        (404, "The vector store 'vs_7' does not exist.", InvalidRequest),
        (404, "That container has expired.", InvalidRequest),
        (400, "Your MCP server says: invalid bearer token", InvalidRequest),
        (400, "Could not fetch that URL. Try again later.", InvalidRequest),
        (500, "Cannot decode the second image", InvalidRequest),
        (500, "Can't read this audio", InvalidRequest),
        // A wrong base URL, and a server that is broken for everyone.
        (404, "File Not Found", ModelNotFound),
        (500, "Failed to process the image: out of memory", ServerError),
    ]);
}

#[test]
fn a_model_that_lacks_a_feature_is_still_there() {
    check(&[
        (400, r#"{"error":{"code":"UnsupportedModel","message":"This model doesn't support streams."}}"#, Unsupported),
        (400, "The model does not support tools, so they are not allowed for this model.", Unsupported),
        (404, "There are no allowed providers under your routing settings.", Unsupported),
        (401, "That kind of login is not supported.", Auth),
    ]);
}

#[test]
fn a_size_set_against_a_limit_is_an_overflow() {
    check(&[
        (400, "The request holds 9000 tokens, and our limit is 8000.", ContextOverflow),
        (400, "We take at most 8000 tokens.", ContextOverflow),
        (500, "The prompt (9000 tokens) is too big for a batch.", ContextOverflow),
        (500, "Shorten the conversation.", ContextOverflow),
        (400, "Bad 'messages[2].content': string too long.", ContextOverflow),
        (400, "Bad 'input[2].call_id': string too long.", InvalidRequest),
        (400, "A request may ask for at most 8000 tokens of output.", InvalidRequest),
        (400, "The input has 9 tokens, but the minimum allowed is 1024.", InvalidRequest),
        (500, "Timed out. Shorten the prompt.", ProviderTimeout),
    ]);
}

#[test]
fn the_side_at_fault_is_told_by_the_words() {
    check(&[
        (500, "`temperature` is wrong: temperature must be under 2", InvalidRequest),
        (500, "A role is required", InvalidRequest),
        (500, "Grammar error: the pattern is too deep", InvalidRequest),
        (400, "Bad request: the model acme-1 is not in the list.", ModelNotFound),
        (500, r#"{"error": {"message": "The backend said no", "code": 422}}"#, InvalidRequest),
        (500, "string indices must be integers", ServerError),
        (500, "'tuple' object does not support item deletion", ServerError),
        (500, "read /srv/weights: permission denied", ServerError),
        (400, "We could not reach the provider.", ServerError),
        (400, "This route is down for maintenance.", Overloaded),
    ]);
}

#[test]
fn refusals_and_empty_accounts_are_known_in_more_words() {
    check(&[
        (403, "Sorry, I cannot assist with this.", ContentFilter),
        (451, "The output was blocked.", ContentFilter),
        (403, "Your request was blocked.", Permission),
        (403, "Rejected by the IP filter.", Permission),
        (400, "That is no category for safety_settings.", InvalidRequest),
        (403, "The spend cap was breached.", Billing),
        (403, "Your balance is below $1.", Billing),
        (429, "Accounts with a negative balance are limited to 2 requests a minute.", RateLimit),
    ]);
}

#[test]
fn a_vendors_number_outranks_a_catch_all_type() {
    let typed = |message| json!({"error": {"type": "rate_limit_error", "message": message}}).to_string();
    check(&[(429, &typed("No. (2056)"), QuotaExhausted), (429, &typed("No. (1039)"), RateLimit)]);
}

#[test]
fn a_rate_limit_of_hours_is_a_quota() {
    for (wait, reason) in [("600", RateLimit), ("9000", QuotaExhausted), ("86400", RateLimit)] {
        assert_eq!(read(429, &[("retry-after", wait)], &saying("Rate limited.")).reason, reason, "{wait}");
    }
}

#[test]
fn a_daily_quota_outranks_the_short_hint_beside_it() {
    let gemini = |quota: &str| {
        let details = json!([{"violations": [{"quotaId": quota}]}, {"retryDelay": "31s"}]);
        let message = "You exceeded your current quota, please check your plan and billing details.";
        let body = json!([{"error": {"message": message, "status": "RESOURCE_EXHAUSTED", "details": details}}]);
        let failure = read(429, &[], &body.to_string());
        (failure.reason, failure.retry_after)
    };
    assert_eq!(gemini("RequestsPerDayPerProject"), (QuotaExhausted, None));
    assert_eq!(gemini("RequestsPerMinutePerProject"), (RateLimit, Some(Duration::from_secs(31))));
}

#[test]
fn echoes_links_and_sales_talk_do_not_mislead() {
    for bait in ["my credit balance is too low", "the prompt is too long", "invalid api key", "it's overloaded"] {
        for echo in [
            saying(&format!("Cannot read '{bait}' as a role.")),
            saying(&format!("Cannot read \"{bait}")),
            saying(&format!("Expected a list, got: {bait}")),
            saying(&format!("Invalid value for content: {bait}")),
            saying(&format!("1 error: {{'msg': 'Not a string', 'input': \"{bait}\"}}")),
            saying(&format!("The tool {} was never declared.", bait.replace([' ', '\''], "_"))),
            json!({"detail": [{"loc": ["body"], "msg": "Not a string", "input": bait}]}).to_string(),
        ] {
            check(&[(400, &echo, InvalidRequest)]);
        }
        let failed = json!({"response": {"metadata": {"message": bait}, "error": {"code": "server_error"}}});
        let cut = json!({"choices": [{"message": {"content": bait}, "error": {"message": "No."}}]});
        check(&[(200, &failed.to_string(), ServerError), (200, &cut.to_string(), ServerError)]);
    }
    check(&[
        (429, "Slow down. Add credits at https://example.com/billing/insufficient-balance to go faster.", RateLimit),
        (429, "Rate limit exceeded. Accounts with no credits get 5 calls at a time.", RateLimit),
        (429, "You exceeded 20 requests per minute, the limit. Pro is $9 per month.", RateLimit),
        (400, "The thinking budget exceeded its range.", InvalidRequest),
        (403, "Your project has been blocked under our content policy.", Permission),
        (500, "The call to acme/content-filter-2 failed.", ServerError),
        (502, "<html><title>Oops</title><p>Have you exceeded your quota?</p></html>", ServerError),
    ]);
}
