//! The encoding of one logged request.
//!
//! Version 1 is a postcard [`StoredRequest`], its [`StoredAttempt`]s, and optionally [`Extensions`] in JSON. The
//! postcard structs are positional, so they never change. A new field goes in [`RequestExtension`] or
//! [`AttemptExtension`]: older records give it its default, and older readers ignore it.

use std::borrow::Cow;

use policy::{
    Attempt, ClientProtocol, Money, Operation, Outcome, Reason, RequestId, RequestRecord, ServiceTier, Usage,
};
use serde::{Deserialize, Serialize};

use crate::decode::{DecodeError, check_version};
use crate::variants::StoredEnum;

/// Incremented only for a change that older readers would misread.
pub(super) const FORMAT_VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct StoredRequest<'a> {
    id: u64,
    agent: &'a str,
    client: Option<&'a str>,
    session: Option<&'a str>,
    api: u8,
    streamed: bool,
    diagnostic: bool,
    outcome: u8,
    model: Option<&'a str>,
    ms: u32,
    attempt_count: u32,
}

#[derive(Serialize, Deserialize)]
struct StoredAttempt<'a> {
    model: &'a str,
    fallback: bool,
    skipped: bool,
    key_index: u8,
    reason: Option<u8>,
    status: Option<u16>,
    retry_after_seconds: Option<f64>,
    message: Option<&'a str>,
    start_ms: u32,
    first_content_ms: Option<u32>,
    ms: u32,
    input_tokens: u64,
    cache_read_tokens: u64,
    cache_write_tokens: u64,
    output_tokens: u64,
    reasoning_tokens: u64,
    usage_estimated: bool,
    cost_usd: Option<f64>,
    notes: Cow<'a, [String]>,
}

/// Omitted when every field has its default, so a default should be the value for an ordinary request.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Extensions {
    request: RequestExtension,
    attempts: Vec<AttemptExtension>,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct RequestExtension {
    operation: u8,
}

impl RequestExtension {
    fn new(record: &RequestRecord) -> Self {
        Self { operation: record.operation.to_code() }
    }
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct AttemptExtension {
    hedge: bool,
    #[serde(skip_serializing_if = "is_default")]
    long_cache_write_tokens: u64,
    /// Absent for the standard tier, so that an ordinary attempt has no extension.
    #[serde(skip_serializing_if = "is_default")]
    service_tier: Option<u8>,
    #[serde(skip_serializing_if = "is_default")]
    regional: bool,
    /// An integer, since parsing a JSON float is not exact.
    #[serde(skip_serializing_if = "is_default")]
    budget_charge_nanodollars: Option<u64>,
}

impl AttemptExtension {
    fn new(attempt: &Attempt) -> Self {
        let service_tier = attempt.usage.service_tier.filter(|tier| *tier != ServiceTier::Standard);
        Self {
            hedge: attempt.hedge,
            long_cache_write_tokens: attempt.usage.long_cache_write,
            service_tier: service_tier.map(ServiceTier::to_code),
            regional: attempt.usage.is_regional,
            budget_charge_nanodollars: attempt.budget_charge.map(Money::to_nanodollars),
        }
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

pub(super) fn encode_record(record: &RequestRecord, output: &mut Vec<u8>) {
    let request = StoredRequest {
        id: record.id.0,
        agent: &record.agent,
        client: record.client.as_deref(),
        session: record.session.as_deref(),
        api: record.api.to_code(),
        streamed: record.streamed,
        diagnostic: record.rehearsal,
        outcome: record.outcome.to_code(),
        model: record.model.as_deref(),
        ms: record.ms,
        attempt_count: record.attempts.len() as u32,
    };
    append_postcard(&request, output);
    for attempt in &record.attempts {
        append_postcard(&encode_attempt(attempt), output);
    }
    let (request, attempts) = (RequestExtension::new(record), record.attempts.iter().map(AttemptExtension::new));
    if request != RequestExtension::default() || attempts.clone().any(|it| it != AttemptExtension::default()) {
        output.extend_from_slice(crate::to_json(&Extensions { request, attempts: attempts.collect() }).as_bytes());
    }
}

fn encode_attempt(attempt: &Attempt) -> StoredAttempt<'_> {
    StoredAttempt {
        model: &attempt.model,
        fallback: attempt.fallback,
        skipped: attempt.skipped,
        key_index: attempt.key,
        reason: attempt.reason.map(Reason::to_code),
        status: attempt.status,
        retry_after_seconds: attempt.retry_after_seconds,
        message: attempt.message.as_deref(),
        start_ms: attempt.start_ms,
        first_content_ms: attempt.first_content_ms,
        ms: attempt.ms,
        input_tokens: attempt.usage.input,
        cache_read_tokens: attempt.usage.cache_read,
        cache_write_tokens: attempt.usage.cache_write,
        output_tokens: attempt.usage.output,
        reasoning_tokens: attempt.usage.reasoning,
        usage_estimated: attempt.usage.estimated,
        cost_usd: attempt.cost_usd,
        notes: Cow::Borrowed(&attempt.notes),
    }
}

pub(super) fn decode_record(version: u32, mut input: &[u8]) -> Result<RequestRecord, DecodeError> {
    check_version(version, FORMAT_VERSION)?;
    let request: StoredRequest = take_postcard(&mut input)?;
    let attempts: Vec<_> = (0..request.attempt_count).map(|_| take_postcard(&mut input)).collect::<Result<_, _>>()?;
    let mut extensions = match input {
        [] => Extensions::default(),
        json => serde_json::from_slice(json).map_err(DecodeError::malformed)?,
    };
    extensions.attempts.resize_with(attempts.len(), AttemptExtension::default);
    let attempts = attempts.into_iter().zip(extensions.attempts);
    Ok(RequestRecord {
        id: RequestId(request.id),
        operation: Operation::from_code(extensions.request.operation)?,
        agent: request.agent.into(),
        client: request.client.map(Into::into),
        session: request.session.map(Into::into),
        api: ClientProtocol::from_code(request.api)?,
        streamed: request.streamed,
        rehearsal: request.diagnostic,
        outcome: Outcome::from_code(request.outcome)?,
        model: request.model.map(Into::into),
        ms: request.ms,
        attempts: attempts.map(|(stored, extension)| decode_attempt(stored, extension)).collect::<Result<_, _>>()?,
    })
}

fn decode_attempt(stored: StoredAttempt<'_>, extension: AttemptExtension) -> Result<Attempt, DecodeError> {
    Ok(Attempt {
        model: stored.model.into(),
        fallback: stored.fallback,
        hedge: extension.hedge,
        skipped: stored.skipped,
        key: stored.key_index,
        reason: stored.reason.map(Reason::from_code).transpose()?,
        status: stored.status,
        retry_after_seconds: stored.retry_after_seconds,
        message: stored.message.map(Into::into),
        start_ms: stored.start_ms,
        first_content_ms: stored.first_content_ms,
        ms: stored.ms,
        usage: Usage {
            input: stored.input_tokens,
            cache_read: stored.cache_read_tokens,
            cache_write: stored.cache_write_tokens,
            output: stored.output_tokens,
            reasoning: stored.reasoning_tokens,
            estimated: stored.usage_estimated,
            long_cache_write: extension.long_cache_write_tokens,
            service_tier: extension.service_tier.map(ServiceTier::from_code).transpose()?,
            is_regional: extension.regional,
        },
        cost_usd: stored.cost_usd,
        budget_charge: extension.budget_charge_nanodollars.map(Money::from_nanodollars),
        notes: stored.notes.into_owned(),
    })
}

fn append_postcard(value: &impl Serialize, output: &mut Vec<u8>) {
    postcard::to_extend(value, output).expect("a struct of strings and numbers serializes into a Vec");
}

fn take_postcard<'a, T: Deserialize<'a>>(input: &mut &'a [u8]) -> Result<T, DecodeError> {
    let (value, rest) = postcard::take_from_bytes(input).map_err(DecodeError::malformed)?;
    *input = rest;
    Ok(value)
}
