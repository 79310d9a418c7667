//! The real requests behind `doctor` and `drill`. None of them sees or changes live health.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use config::{Config, Model, Resolved};
use futures_util::future::try_join_all;
use http::StatusCode;
use policy::{Outcome, Reason, RequestRecord};
use protocol::{ClientProtocol, Envelope, ProviderCall, StreamRecoveryMode};
use relay::{DiagnosticOptions, ExecutionParams};
use serde_json::json;

use super::refusal::{Body, Refusal, Result};
use super::{Shared, account};
use crate::api::{Check, CheckResult, Drill, DrillResult, Fault, KeyCheck};
use crate::state::Gateway;

/// A model that thinks past this still counts as answering, and costs next to nothing.
const MOST_TOKENS: u32 = 64;

/// Try one model alone, with each of its keys
#[utoipa::path(post, path = "/api/checks", operation_id = "checkModel", request_body = Check,
    responses((status = 200, description = "How each key fared", body = CheckResult)))]
pub(super) async fn check(State(gateway): Shared, Body(check): Body<Check>) -> Result<Json<CheckResult>> {
    let config = gateway.config();
    let names = || config.models().iter().map(|model| &model.name);
    let alone = config.alone(&check.model).ok_or_else(|| Refusal::unknown("model", &check.model, names()))?;
    let model = first_model(&alone)?;
    let check_key = async |key| {
        let trace =
            rehearse(&gateway, &config, alone.clone(), DiagnosticOptions { fault: None, key_index: Some(key) }).await?;
        let attempt = trace.attempts.last();
        let reason = attempt.and_then(|attempt| attempt.reason).filter(|_| trace.outcome != Outcome::Answered);
        let words = attempt.and_then(|attempt| attempt.message.as_ref()).map(|message| format!(": {message}"));
        Ok::<_, Refusal>(KeyCheck {
            key: key + 1,
            ok: trace.outcome == Outcome::Answered,
            ms: trace.ms,
            reason,
            summary: attempt.map(account::attempt_summary).unwrap_or_default() + &words.unwrap_or_default(),
            remedy: reason.map(|reason| remedy(reason, model)),
            request: trace.id.to_string(),
        })
    };
    let keys = try_join_all((0..model.provider.credentials.len()).map(check_key)).await?;
    Ok(Json(CheckResult { model: model.name.to_string(), keys }))
}

/// Fake a fault of an agent's primary
#[utoipa::path(post, path = "/api/drills", operation_id = "runDrill", request_body = Drill,
    responses((status = 200, description = "Who answered, and how soon", body = DrillResult)))]
pub(super) async fn drill(State(gateway): Shared, Body(drill): Body<Drill>) -> Result<Json<DrillResult>> {
    let config = gateway.config();
    let names = || config.agents().iter().map(|route| &route.name);
    let resolved = config.resolve(&drill.agent).ok_or_else(|| Refusal::unknown("agent", &drill.agent, names()))?;
    let primary = Arc::clone(&first_model(&resolved)?.name);
    let note = (drill.fault == Fault::Silence)
        .then(|| format!("A real silence or stall of {primary} is overdue after 10 to 30 s, and its canary gets 8 s."));
    let trace =
        rehearse(&gateway, &config, resolved, DiagnosticOptions { fault: Some(drill.fault), key_index: None }).await?;
    let survived = trace.outcome == Outcome::Answered;
    Ok(Json(DrillResult { agent: drill.agent, fault: drill.fault, survived, request: account::request(&trace), note }))
}

fn first_model(resolved: &Resolved) -> Result<&Model> {
    resolved.route.models.get(resolved.start).map(Arc::as_ref).ok_or_else(|| {
        let skipped = resolved.route.skipped.iter();
        let why: String =
            skipped.map(|each| format!(" {} is skipped: {}; {}.", each.model, each.why, each.remedy)).collect();
        Refusal::conflict(format!("`{}` has no model that can be called.{why}", resolved.route.name))
    })
}

async fn rehearse(
    gateway: &Gateway,
    config: &Arc<Config>,
    resolved: Resolved,
    rehearsal: DiagnosticOptions,
) -> Result<RequestRecord> {
    let internal = |message: String| Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, message);
    let body = json!({
        "model": &*resolved.route.name,
        "messages": [{"role": "user", "content": "Reply with the one word: ready"}],
        "max_tokens": MOST_TOKENS,
        "stream": true,
    });
    let request = protocol::Request::scan(Envelope::new(ClientProtocol::Chat), body.to_string().into());
    let request = request.map_err(|error| internal(error.message))?;
    let mut turn = gateway.relay.start(ExecutionParams {
        diagnostic: Some(rehearsal),
        recovery_mode: StreamRecoveryMode::Replace,
        ..ExecutionParams::new(gateway.relay.next_id(), Arc::clone(config), resolved, request)
    });
    while turn.next().await.is_some() {}
    Ok(turn.record().clone())
}

fn remedy(reason: Reason, model: &Model) -> String {
    let provider = &model.provider.id;
    let entry = format!("models.providers.{provider}");
    match reason {
        Reason::Auth | Reason::KeyCommand
            if let [config::CredentialProvider::Command(command)] = &model.provider.credentials[..] =>
        {
            format!(
                "Run {entry}.apiKeyCommand in {}, and check that it prints a valid key.",
                command.working_directory.display()
            )
        }
        Reason::Auth | Reason::KeyCommand => {
            let place = model.provider.key_variable.map_or_else(|| format!("{entry}.apiKey"), str::to_owned);
            format!("Put a valid key for {provider} in {place}.")
        }
        Reason::Billing => format!("Add credit to the account at {provider}, or take the model out of its chains."),
        Reason::Permission => format!("Get this key access to the model at {provider}, or chain another model."),
        Reason::ModelNotFound => {
            let mend = match model.is_local {
                true => "Load or pull the model on its server, or correct its id.".to_owned(),
                false => format!("Check the model's id against {provider}'s list; it may have been retired."),
            };
            // A wrong path is a 404 too. The query is left out, since it may hold a key.
            let origin = model.endpoint.origin.to_string();
            let call =
                format!("{}{}", origin.trim_end_matches('/'), model.endpoint.get_path(ProviderCall::Stream).path());
            match model.provider.builtin.is_some_and(|it| it.endpoints.iter().any(|(_, url)| call.starts_with(url))) {
                true => mend,
                false => format!("{mend} If the id is right, check {entry}.baseUrl and api: the call went to {call}"),
            }
        }
        Reason::RateLimit | Reason::QuotaExhausted => {
            format!("Try again later. If it lasts, raise the limit at {provider} or add a second key.")
        }
        Reason::Network if model.is_local => {
            let is_https = model.endpoint.origin.scheme_str() == Some("https");
            let scheme = if is_https { " A server without TLS needs http://." } else { "" };
            format!("Start the server at {}, or correct {entry}.baseUrl.{scheme}", model.endpoint.origin)
        }
        Reason::Network => format!("Check {entry}.baseUrl, the network, and HTTPS_PROXY if you need a proxy."),
        Reason::Overloaded | Reason::ServerError | Reason::ProviderTimeout => {
            format!("The trouble is at {provider}. Try again later.")
        }
        Reason::ClientIdleTimeout => "If the model is just slow, raise its timeouts.idleSeconds.".to_owned(),
        Reason::OverBudget => "Raise fallbackBudget.dailyUsd, or wait for the next UTC day.".to_owned(),
        Reason::GatewayError | Reason::Cancelled => "Mend what the message names, and try again.".to_owned(),
        Reason::EmptyResponse
        | Reason::BadResponse
        | Reason::Unknown
        | Reason::ContextOverflow
        | Reason::Unsupported
        | Reason::InvalidRequest
        | Reason::ContentFilter => {
            format!("Check that this is a chat model, and that {entry}.baseUrl speaks {}.", model.target.api())
        }
    }
}
