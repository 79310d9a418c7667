//! Status, the models' states, and resets.

use std::collections::BTreeSet;
use std::time::Instant;

use axum::Json;
use axum::extract::State;
use config::{Config, Route};
use policy::{CooldownPartition, Health};
use store::Tally;

use super::Shared;
use super::refusal::{Body, Refusal, Result, blocking};
use crate::api::{
    Agent, Cooldown, Link, Model, ModelState, Models, Point, Reset, ResetDone, Scope, Skipped, Status, Time,
};
use crate::operations;
use crate::state::Gateway;

const CHART_MINUTES: u64 = 60;
/// With `cooldownScope: "session"` there can be thousands of cooldowns.
const MOST_NAMED: usize = 10;

/// Each chain, who serves it, and every cooldown
#[utoipa::path(get, path = "/api/status", operation_id = "getStatus",
    responses((status = 200, description = "The gateway's state", body = Status)))]
pub(super) async fn status(State(gateway): Shared) -> Json<Status> {
    let config = gateway.config();
    let skipped = config.skipped.iter().map(|skipped| Skipped {
        name: skipped.model.to_string(),
        why: skipped.why.clone(),
        remedy: skipped.remedy.clone(),
    });
    Json(Status {
        version: env!("CARGO_PKG_VERSION").to_owned(),
        pid: std::process::id(),
        now: Time::now(),
        uptime_seconds: gateway.started.elapsed().as_secs(),
        demo: gateway.demo.is_some(),
        config_error: gateway.config_error(),
        storage_error: gateway.storage_error(),
        agents: config.agents().iter().map(|route| agent(&gateway, route)).collect(),
        cooldowns: cooldowns(&gateway),
        skipped: skipped.collect(),
        spend: operations::total_spend(&gateway.relay),
        clients: operations::client_usage(&gateway.relay, &config),
        cluster: gateway.operations.cluster_status(),
    })
}

fn agent(gateway: &Gateway, route: &Route) -> Agent {
    let serving = operations::serving(&gateway.relay, route, 0);
    let chain = gateway.relay.with_health(|health, now| {
        let link = |candidate: &policy::Candidate| {
            let policy::ModelState { state, silence, .. } = health.model_state(candidate, now);
            Link {
                name: candidate.model.to_string(),
                state: model_state(state),
                silence: silence.map(|it| it.to_string()),
            }
        };
        route.chain.candidates.iter().map(link).collect::<Vec<_>>()
    });
    Agent {
        name: route.name.to_string(),
        serving: serving.map(|index| chain[index].name.clone()),
        on_fallback: serving.is_some_and(|index| route.is_fallback(index)),
        chain,
        spend: operations::spend_of(&gateway.relay, route),
        fallback_budget_usd: route.fallback_budget,
        fallback_budget_spent_usd: operations::fallbacks_spent(&gateway.relay, route),
    }
}

fn model_state(state: policy::State) -> ModelState {
    match state {
        policy::State::Ready => ModelState::Ready,
        policy::State::Cooling => ModelState::Cooling,
        policy::State::Probing => ModelState::Probing,
    }
}

pub(crate) fn cooldowns(gateway: &Gateway) -> Vec<Cooldown> {
    gateway.relay.with_health(|health, now| Health::cooldowns(health, now)).iter().map(cooldown).collect()
}

pub(super) fn cooldown(cooldown: &policy::Cooldown) -> Cooldown {
    let (target, key) = (&cooldown.target, cooldown.target.key.map(|_| cooldown.key_index + 1));
    let left = cooldown.until.saturating_duration_since(Instant::now());
    let which_key = key.filter(|key| *key > 1).map(|key| format!(" (key {key})")).unwrap_or_default();
    let (session_only, client, whom) = match &cooldown.partition {
        CooldownPartition::Everyone => (false, None, String::new()),
        CooldownPartition::Client(id) => (false, Some(id.to_string()), format!(", for the client {id}")),
        CooldownPartition::Session(_) => (true, None, ", for one session".to_owned()),
    };
    Cooldown {
        target: target.to_string(),
        scope: match target.scope {
            policy::Scope::Provider => Scope::Provider,
            policy::Scope::Key => Scope::Key,
            policy::Scope::Model => Scope::Model,
            policy::Scope::KeyOnModel => Scope::KeyOnModel,
        },
        key,
        session_only,
        client,
        state: if left.is_zero() { ModelState::Probing } else { ModelState::Cooling },
        reason: cooldown.reason,
        rule: cooldown.rule.to_string(),
        cooldown_until: Time::from_millis(Time::now().millis() + left.as_millis() as i64),
        last_error: Some(cooldown.message.to_string()),
        request: Some(cooldown.request.to_string()),
        summary: format!("{target} {}{which_key}{whom}", cooldown.reason.in_words()),
    }
}

/// Each model's state, last error and recent record
#[utoipa::path(get, path = "/api/models", operation_id = "listModels",
    responses((status = 200, description = "The configured models", body = Models)))]
pub(super) async fn models(State(gateway): Shared) -> Result<Json<Models>> {
    blocking(move || {
        let now = Time::now();
        let first_minute = (now.millis().cast_unsigned() / 60_000 + 1).saturating_sub(CHART_MINUTES);
        // States matter most when things go wrong, so a log that cannot be read only empties the charts.
        let tallies = gateway.admin.log.tallies_since(first_minute).unwrap_or_default();
        let describe = |model: &config::Model| {
            let candidate = model.candidate();
            let state = gateway.relay.with_health(|health, now| health.model_state(&candidate, now));
            let (cooldown, facts) = (state.cooldown.as_ref().map(cooldown), model.target.facts());
            let own_error = state.last_error.map(|error| error.to_string());
            let tallies: Vec<_> = tallies.iter().filter(|tally| tally.model == model.name).collect();
            let point = |minute| point(minute, tallies.iter().copied().find(|tally| tally.minute == minute));
            Model {
                name: model.name.to_string(),
                provider: model.provider.id.to_string(),
                api: model.target.api(),
                keys: model.provider.count_keys(),
                context_window: facts.context_window,
                max_tokens: facts.max_tokens,
                reasoning: facts.reasoning,
                images: facts.images,
                state: model_state(state.state),
                cooldown_until: cooldown.as_ref().map(|cooldown| cooldown.cooldown_until),
                reason: cooldown.as_ref().map(|cooldown| cooldown.reason),
                scope: cooldown.as_ref().map(|cooldown| cooldown.scope),
                last_error: cooldown.and_then(|cooldown| cooldown.last_error).or(own_error),
                silence: state.silence.map(|silence| silence.to_string()),
                series: (first_minute..first_minute + CHART_MINUTES).map(point).collect(),
            }
        };
        let models = gateway.config().models().iter().map(|model| describe(model)).collect();
        Ok(Json(Models { now, step_seconds: 60, models }))
    })
    .await
}

fn point(minute: u64, tally: Option<&Tally>) -> Point {
    Point {
        at: Time::from_millis((minute * 60_000).cast_signed()),
        attempts: tally.map_or(0, |tally| tally.answered + tally.failed),
        success_rate: tally.map(|tally| tally.answered as f64 / (tally.answered + tally.failed) as f64),
        first_token_ms: tally.and_then(|tally| tally.first_content_ms.checked_div(tally.with_content)),
    }
}

/// Lift cooldowns
#[utoipa::path(post, path = "/api/cooldowns/reset", operation_id = "resetCooldowns", request_body = Reset,
    responses((status = 200, description = "What was lifted", body = ResetDone)))]
pub(super) async fn reset(State(gateway): Shared, Body(reset): Body<Reset>) -> Result<Json<ResetDone>> {
    lift(&gateway, &reset.targets).map(Json)
}

pub(crate) fn lift(gateway: &Gateway, targets: &[String]) -> Result<ResetDone> {
    let config = gateway.config();
    let mut known = reset_targets(&config);
    known.extend(cooldowns(gateway).into_iter().map(|cooldown| cooldown.target));
    let is_known = |name: &str| known.contains(name) || config.provider(name).is_some() || config.alone(name).is_some();
    let meant = |name: &String| config.aliased(name).filter(|_| !is_known(name)).unwrap_or(name).to_owned();
    let targets: Vec<_> = targets.iter().map(meant).collect();
    if let Some(unknown) = targets.iter().find(|name| !is_known(name)) {
        return Err(Refusal::unknown("provider or model", unknown, known));
    }
    let targets = with_other_spellings(&targets, &config);
    let cleared: Vec<_> = gateway.relay.with_health(|health, now| health.reset(&targets, now));
    let names: BTreeSet<_> = cleared.iter().map(|cooldown| &*cooldown.target.name).collect();
    let names = names.into_iter().take(MOST_NAMED).collect::<Vec<_>>().join(", ");
    let summary = match cleared.len() {
        0 => "There was no cooldown to lift.".to_owned(),
        1 => format!("Lifted the cooldown of {names}."),
        count => format!("Lifted {count} cooldowns: {names}."),
    };
    Ok(ResetDone { cleared: cleared.iter().map(cooldown).collect(), summary })
}

/// A model cools under its ref and a key under its provider's id, which a ref may spell otherwise: `gemini/…` for `google`.
fn with_other_spellings(targets: &[String], config: &Config) -> Vec<String> {
    let providers: Vec<_> = targets.iter().filter_map(|name| Some(config.provider(name)?.id.to_string())).collect();
    let mut names: BTreeSet<_> = targets.iter().chain(&providers).cloned().collect();
    for model in config.models() {
        let (written, by_id) = (model.name.to_string(), format!("{}/{}", model.provider.id, model.id()));
        if written != by_id && [&*written, &*by_id, &*model.provider.id].iter().any(|name| names.contains(*name)) {
            names.extend([written, by_id]);
        }
    }
    names.into_iter().collect()
}

pub(crate) fn reset_targets(config: &Config) -> BTreeSet<String> {
    config.models().iter().flat_map(|model| [model.provider.id.to_string(), model.name.to_string()]).collect()
}
