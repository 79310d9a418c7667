//! A request's trace in plain words. Every client shows these, so none words them itself.

use policy::{Operation, Outcome, Reason, RequestRecord};

use crate::api::{Attempt, Request, Step, StepKind, Time, duration};

/// A shorter gap between attempts is pinchhit's own work, not a pause.
const LEAST_WAIT_MS: u32 = 20;

pub(crate) fn request(trace: &RequestRecord) -> Request {
    let attempts: Vec<_> = trace.attempts.iter().map(attempt).collect();
    Request {
        id: trace.id.to_string(),
        started_at: Time::from_millis((trace.id.0 / 1000).cast_signed()),
        agent: trace.agent.to_string(),
        client: trace.client.as_deref().map(str::to_owned),
        session: trace.session.as_deref().map(str::to_owned),
        api: trace.api,
        streamed: trace.streamed,
        operation: trace.operation,
        rehearsal: trace.rehearsal,
        outcome: trace.outcome,
        model: trace.model.as_deref().map(str::to_owned),
        fallback: trace.is_answered_by_fallback(),
        ms: trace.ms,
        cost_usd: attempts.iter().filter_map(|attempt| attempt.cost_usd).reduce(|sum, cost| sum + cost),
        summary: match trace.operation {
            Operation::Canary => format!("Canary. {}", summary(trace)),
            Operation::TokenCount => format!("Token count. {}", summary(trace)),
            Operation::Generation if trace.rehearsal => format!("Rehearsal. {}", summary(trace)),
            Operation::Generation => summary(trace),
        },
        timeline: timeline(&attempts),
        attempts,
    }
}

/// If the answer was joined from several attempts, returns the model that wrote its start.
fn find_first_author(trace: &RequestRecord) -> Option<&str> {
    let mut first_author = None;
    for attempt in &trace.attempts {
        let has_note = |expected: &str| attempt.notes.iter().any(|note| note == expected);
        if !has_note(protocol::CONTINUED_TEXT_NOTE) && has_note(protocol::INTERRUPTED_TEXT_NOTE) {
            first_author = Some(&*attempt.model);
        } else if has_note(protocol::CONTINUED_TEXT_NOTE) && attempt.reason.is_none() {
            return first_author.filter(|model| **model != *attempt.model);
        }
    }
    None
}

fn summary(trace: &RequestRecord) -> String {
    let time = duration(trace.ms);
    let headline = match (trace.outcome, &trace.model) {
        (Outcome::Cancelled, _) => format!("Stopped by the caller after {time}."),
        (Outcome::Answered, Some(model)) if let Some(first_author) = find_first_author(trace) => {
            format!("Started by {first_author} and continued by {model} in {time}.")
        }
        (Outcome::Answered, Some(model)) if trace.is_answered_by_fallback() => {
            format!("Answered by the fallback {model} in {time}.")
        }
        (Outcome::Answered, Some(model)) => format!("Answered by {model} in {time}."),
        _ => format!("Failed after {time}."),
    };
    let mut troubles: Vec<(String, usize)> = Vec::new();
    for attempt in &trace.attempts {
        let Some(reason) = attempt.reason.filter(|reason| *reason != Reason::Cancelled) else { continue };
        let trouble = format!("{} {}", attempt.model, reason.in_words());
        match troubles.iter_mut().find(|(known, _)| *known == trouble) {
            Some((_, tries)) => *tries += 1,
            None => troubles.push((trouble, 1)),
        }
    }
    let troubles: Vec<_> = troubles
        .into_iter()
        .map(|(trouble, tries)| if tries > 1 { format!("{trouble} ({tries} tries)") } else { trouble })
        .collect();
    match trace.attempts.first() {
        _ if !troubles.is_empty() => format!("{headline} {}.", troubles.join("; ")),
        Some(first) if first.fallback => format!("{headline} The primary was not asked."),
        _ => headline,
    }
}

pub(crate) fn attempt(attempt: &policy::Attempt) -> Attempt {
    Attempt {
        model: attempt.model.to_string(),
        fallback: attempt.fallback,
        hedge: attempt.hedge,
        skipped: attempt.skipped,
        key: usize::from(attempt.key) + 1,
        reason: attempt.reason,
        status: attempt.status,
        retry_after_seconds: attempt.retry_after_seconds,
        message: attempt.message.clone(),
        start_ms: attempt.start_ms,
        first_content_ms: attempt.first_content_ms,
        ms: attempt.ms,
        input_tokens: attempt.usage.input,
        output_tokens: attempt.usage.output,
        tokens_estimated: attempt.usage.estimated,
        cost_usd: attempt.cost_usd,
        notes: attempt.notes.clone(),
        summary: attempt_summary(attempt),
    }
}

pub(crate) fn attempt_summary(attempt: &policy::Attempt) -> String {
    let model = if attempt.hedge { &format!("A hedged request to {}", attempt.model) } else { &*attempt.model };
    let time = duration(attempt.ms);
    let Some(reason) = attempt.reason else {
        let first = attempt.first_content_ms.map(|ms| format!(" (first token after {})", duration(ms)));
        return format!("{model} answered in {time}{}", first.unwrap_or_default());
    };
    if attempt.skipped {
        return format!("{model} {}, so it was not called", reason.in_words());
    }
    let facts = [
        (attempt.key > 0).then(|| format!("key {}", usize::from(attempt.key) + 1)),
        attempt.status.filter(|status| *status >= 300).map(|status| format!("HTTP {status}")),
        attempt.first_content_ms.map(|_| "in mid-answer".to_owned()),
        Some(format!("after {time}")),
        attempt.retry_after_seconds.map(|seconds| format!("asks for a pause of {}", duration((seconds * 1e3) as u32))),
    ];
    format!("{model} {} ({})", reason.in_words(), facts.into_iter().flatten().collect::<Vec<_>>().join(", "))
}

fn timeline(attempts: &[Attempt]) -> Vec<Step> {
    let mut steps = Vec::new();
    let mut busy_until = None;
    for (index, attempt) in attempts.iter().enumerate() {
        if let Some(start_ms) = busy_until
            && let ms @ LEAST_WAIT_MS.. = attempt.start_ms.saturating_sub(start_ms)
        {
            let again = if attempts[..index].iter().any(|each| each.model == attempt.model) { " again" } else { "" };
            let text = format!("Waited {} before asking {}{again}", duration(ms), attempt.model);
            steps.push(Step { kind: StepKind::Wait, attempt: None, start_ms, ms, text });
        }
        let kind = match attempt.reason {
            None => StepKind::Answered,
            Some(_) if attempt.skipped => StepKind::Skipped,
            Some(Reason::Cancelled) => StepKind::Cancelled,
            Some(_) => StepKind::Failed,
        };
        let (start_ms, ms) = (attempt.start_ms, attempt.ms);
        steps.push(Step { kind, attempt: Some(index), start_ms, ms, text: attempt.summary.clone() });
        busy_until = busy_until.max(Some(start_ms.saturating_add(ms)));
    }
    steps
}
