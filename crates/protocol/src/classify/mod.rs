//! Reads any vendor's error by its meaning.
//!
//! `report` finds the provider's words in whatever envelope they came, `prose` sets aside what they merely quote,
//! `rules` says which phrases mean what, and `hint` finds out when to come back.

mod glossary;
mod hint;
mod numbers;
pub(crate) mod phrase;
mod prose;
mod report;
mod rule;
mod rules;
#[cfg(test)]
mod tests;

use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use http::{HeaderMap, StatusCode};

use self::phrase::{Phrases, Words};
use self::report::Report;
use self::rule::{Note, Rule};
use self::rules::RULES;
pub(crate) use self::rules::SIGNED_REASONING;
use crate::{Failure, FailureDetail, Reason};

/// A limit that lifts this soon is a rate, whatever it calls itself.
const SOON: Duration = Duration::from_secs(120);
/// One that lasts longer than this is a quota.
const LONG: Duration = Duration::from_secs(3600);
/// Azure's answer to a request that is too large for a deployment's rate, rather than a countdown.
const WHOLE_DAY: Duration = Duration::from_secs(86_400);

/// Classifies an error body, or an error event's data (with status 200).
pub fn classify(status: u16, headers: &HeaderMap, body: &[u8], now: SystemTime) -> Failure {
    let report = Report::read(headers, body);
    let stated_status = report.status.filter(|&stated| status < 300 || is_relayed(status, stated)).unwrap_or(status);
    let rule = first_match(&report, stated_status);
    let reason = match (rule.map(|rule| rule.reason), report.numbered) {
        // MiniMax has one number for tokens per request and tokens per minute.
        (Some(Reason::RateLimit), Some(Reason::ContextOverflow)) => Reason::RateLimit,
        // Vendors file many failures under these three types, so a number of their own says more.
        (None | Some(Reason::RateLimit | Reason::InvalidRequest | Reason::ServerError), Some(numbered)) => numbered,
        (worded, _) => worded.unwrap_or_else(|| by_status(stated_status, &report)),
    };
    let should_retry = headers.get("x-should-retry").and_then(|word| word.to_str().ok()?.parse::<bool>().ok());
    let note = rule.and_then(|rule| rule.note);

    let is_limit = matches!(reason, Reason::RateLimit | Reason::QuotaExhausted);
    let hint = hint::find(headers, &report, is_limit, now);
    let is_soon = hint.is_some_and(|wait| wait <= SOON);
    let passes = is_soon && (note == Some(Note::RateIfSoon) || stated_status == 402);
    let lasts = hint.is_some_and(|wait| wait > LONG && wait != WHOLE_DAY);
    Failure {
        reason: match reason {
            _ if passes => Reason::RateLimit,
            Reason::RateLimit if lasts => Reason::QuotaExhausted,
            // A request that is worth sending again unchanged is not invalid.
            Reason::InvalidRequest if should_retry == Some(true) && status >= 400 => Reason::ServerError,
            reason => reason,
        },
        status: Some(status),
        retry_after: hint.filter(|_| !(is_soon && note == Some(Note::DistrustSoon))),
        message: report.message().unwrap_or_else(|| status_in_words(status)),
        detail: (should_retry == Some(false) && status >= 400).then_some(FailureDetail::NoRetry),
    }
}

/// Routers pass some failures on as a 400 or a 500, with the true status inside. A 500 inside is often only a habit.
fn is_relayed(status: u16, stated: u16) -> bool {
    matches!((status, stated), (400, 429 | 502..) | (500, 400 | 413 | 422 | 429))
}

fn first_match(report: &Report, status: u16) -> Option<&'static Rule> {
    static PHRASES: LazyLock<Vec<[Phrases; 3]>> =
        LazyLock::new(|| RULES.iter().map(|rule| [rule.says, rule.with, rule.unless].map(Phrases::parse)).collect());

    let statements = || report.messages.iter().chain(&report.codes);
    let own = Words::of(statements().map(|text| prose::own_words(text)));
    let all = Words::of(statements().chain(&report.context));
    if report.messages.iter().any(|message| prose::asks_for_more_than_the_limit(message)) {
        return Some(&rules::NEVER_FITS);
    }
    let matches = |(rule, [says, with, unless]): &(&Rule, &[Phrases; 3])| {
        rule.statuses.include(status)
            && says.occur_in(&own)
            && (rule.with.is_empty() || with.occur_in(&all))
            && !unless.occur_in(&all)
    };
    RULES.iter().zip(PHRASES.iter()).find(matches).map(|(rule, _)| rule)
}

fn by_status(status: u16, report: &Report) -> Reason {
    match status {
        200..300 if report.is_json => Reason::ServerError,
        200..400 => Reason::BadResponse,
        401 => Reason::Auth,
        402 => Reason::Billing,
        403 | 451 => Reason::Permission,
        404 | 405 | 410 => Reason::ModelNotFound,
        407 => Reason::Network,
        408 | 504 | 522 | 524 | 598 => Reason::ProviderTimeout,
        413 => Reason::ContextOverflow,
        415 | 501 => Reason::Unsupported,
        400 | 406 | 411 | 414 | 422 | 431 => Reason::InvalidRequest,
        420 | 429 => Reason::RateLimit,
        498 | 503 | 529 => Reason::Overloaded,
        409 | 424 | 499..600 => Reason::ServerError,
        _ => Reason::Unknown,
    }
}

fn status_in_words(status: u16) -> String {
    let name = StatusCode::from_u16(status).ok().and_then(|status| status.canonical_reason());
    format!("HTTP {status} {}", name.unwrap_or("with no message"))
}
