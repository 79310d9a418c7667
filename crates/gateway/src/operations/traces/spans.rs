//! Traces as an OTLP `ExportTraceServiceRequest`, named by OpenTelemetry's conventions for generative AI.

use config::Config;
use policy::{Attempt, Outcome, Reason, RequestRecord};
use prost::Message;

use super::otlp::{
    AnyValue, ExportTraceServiceRequest, InstrumentationScope, KeyValue, Resource, ResourceSpans, ScopeSpans, Span,
    SpanKind, Status, StatusCode, Value,
};
use super::parent::Parent;

pub(super) fn export_request(traces: &[(RequestRecord, Option<Parent>)], config: &Config) -> Vec<u8> {
    let (name, version) = ("pinchhit", env!("CARGO_PKG_VERSION"));
    let service = [("service.name", text(name)), ("service.version", text(version))];
    let scope = InstrumentationScope { name: name.to_owned(), version: version.to_owned() };
    let spans = traces.iter().flat_map(|(trace, parent)| spans_of(trace, *parent, config)).collect();
    let resource_spans = vec![ResourceSpans {
        resource: Resource { attributes: attributes(service) },
        scope_spans: vec![ScopeSpans { scope, spans }],
    }];
    ExportTraceServiceRequest { resource_spans }.encode_to_vec()
}

fn spans_of(trace: &RequestRecord, parent: Option<Parent>, config: &Config) -> Vec<Span> {
    let (trace_id, own_id) = (parent.map_or_else(|| fastrand::u128(1..), |parent| parent.trace), fastrand::u64(1..));
    let place = |span: Span, id: u64, parent_id: Option<u64>, start_ms: u32, ms: u32| {
        let start = (trace.id.0 + u64::from(start_ms) * 1000) * 1000;
        Span {
            trace_id: trace_id.to_be_bytes().into(),
            span_id: id.to_be_bytes().into(),
            parent_span_id: parent_id.map(|id| id.to_be_bytes().into()).unwrap_or_default(),
            start_time_unix_nano: start,
            end_time_unix_nano: start + u64::from(ms) * 1_000_000,
            ..span
        }
    };
    let request = place(request_span(trace), own_id, parent.map(|parent| parent.span), 0, trace.ms);
    let attempts = trace.attempts.iter().map(|attempt| {
        place(attempt_span(trace, attempt, config), fastrand::u64(1..), Some(own_id), attempt.start_ms, attempt.ms)
    });
    [request].into_iter().chain(attempts).collect()
}

/// Token counts are on the attempts alone, so that no backend adds them up twice.
fn request_span(trace: &RequestRecord) -> Span {
    let first_reason = trace.attempts.iter().find_map(|attempt| attempt.reason).unwrap_or(Reason::Unknown);
    let error = (trace.outcome == Outcome::Failed).then_some(first_reason);
    let request = trace.id.to_string();
    let values = [
        ("pinchhit.request.id", text(&request)),
        ("pinchhit.agent", text(&trace.agent)),
        ("pinchhit.api", text(trace.api.name())),
        ("pinchhit.outcome", text(trace.outcome.name())),
        ("pinchhit.model", trace.model.as_deref().and_then(text)),
        ("pinchhit.client", trace.client.as_deref().and_then(text)),
        ("pinchhit.rehearsal", flag(trace.rehearsal)),
    ];
    span(format!("pinchhit {}", trace.agent), SpanKind::Server, attributes(values), error)
}

fn attempt_span(trace: &RequestRecord, attempt: &Attempt, config: &Config) -> Span {
    let (provider, id) = attempt.model.split_once('/').unwrap_or(("", &attempt.model));
    let model = config.models().iter().find(|model| model.name == attempt.model);
    let is_gemini = model.is_some_and(|model| model.target.api() == protocol::ProviderProtocol::Gemini);
    let operation = if is_gemini { "generate_content" } else { "chat" };
    let tokens = |count: u64| i64::try_from(count).ok().filter(|count| *count > 0).map(Value::Int);
    let first_chunk =
        attempt.first_content_ms.filter(|_| trace.streamed).map(|ms| Value::Double(f64::from(ms) / 1000.0));
    let origin = model.map(|model| &model.endpoint.origin);
    let port =
        origin.map(|origin| origin.port_u16().unwrap_or(if origin.scheme_str() == Some("http") { 80 } else { 443 }));
    let values = [
        ("gen_ai.operation.name", text(operation)),
        ("gen_ai.provider.name", text(conventional_name(provider))),
        ("gen_ai.request.model", text(id)),
        ("gen_ai.request.stream", flag(trace.streamed)),
        ("gen_ai.conversation.id", trace.session.as_deref().and_then(text)),
        ("gen_ai.response.time_to_first_chunk", first_chunk),
        ("gen_ai.usage.input_tokens", tokens(attempt.usage.input)),
        ("gen_ai.usage.output_tokens", tokens(attempt.usage.output)),
        ("gen_ai.usage.cache_read.input_tokens", tokens(attempt.usage.cache_read)),
        ("gen_ai.usage.cache_write.input_tokens", tokens(attempt.usage.cache_write)),
        ("gen_ai.usage.reasoning.output_tokens", tokens(attempt.usage.reasoning)),
        ("server.address", origin.and_then(http::Uri::host).and_then(text)),
        ("server.port", port.map(|port| Value::Int(port.into()))),
        ("http.response.status_code", attempt.status.map(|status| Value::Int(status.into()))),
        ("pinchhit.fallback", Some(Value::Bool(attempt.fallback))),
        ("pinchhit.skipped", flag(attempt.skipped)),
        ("pinchhit.usage.estimated", flag(attempt.usage.estimated)),
        ("pinchhit.cost_usd", attempt.cost_usd.map(Value::Double)),
    ];
    span(format!("{operation} {id}"), SpanKind::Client, attributes(values), attempt.reason)
}

/// Where the conventions' name for a provider is not ours.
fn conventional_name(provider: &str) -> &str {
    match provider {
        "google" => "gcp.gemini",
        "vertex" | "google-vertex" => "gcp.vertex_ai",
        "azure" | "azure-openai" => "azure.ai.openai",
        "bedrock" | "amazon-bedrock" => "aws.bedrock",
        "mistral" => "mistral_ai",
        "xai" => "x_ai",
        other => other,
    }
}

/// A provider's own words may quote a prompt, so they stay in the request log.
fn span(name: String, kind: SpanKind, mut all: Vec<KeyValue>, error: Option<Reason>) -> Span {
    all.extend(attributes([("error.type", error.and_then(|reason| text(reason.name())))]));
    let status = error
        .map(|reason| Status { message: format!("The model {}", reason.in_words()), code: StatusCode::Error.into() });
    Span { name, kind: kind.into(), attributes: all, status, ..Span::default() }
}

/// Leaves out the keys that have no value.
fn attributes<'a>(pairs: impl IntoIterator<Item = (&'a str, Option<Value>)>) -> Vec<KeyValue> {
    let present = pairs.into_iter().filter(|(_, value)| value.is_some());
    present.map(|(key, value)| KeyValue { key: key.to_owned(), value: AnyValue { value } }).collect()
}

fn text(value: &str) -> Option<Value> {
    Some(Value::String(value.to_owned()))
}

fn flag(is_set: bool) -> Option<Value> {
    is_set.then_some(Value::Bool(true))
}
