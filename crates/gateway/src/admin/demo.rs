//! Breaks and heals the simulated providers of `pinchhit demo`, and replays two outages on them.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use config::Model;
use sim::Behaviour;

use super::refusal::{Body, Id, Refusal, Result};
use super::{Shared, health};
use crate::api::{Demo, DemoModel, Event, Fault, SessionSettings, SetFault, Story, StoryStarted};
use crate::sessions::at_desk;
use crate::state::Gateway;

const RATE_LIMIT_HINT: Duration = Duration::from_secs(120);
const WORDS_BEFORE_CUT: usize = 12;

struct Script {
    id: &'static str,
    title: &'static str,
    description: &'static str,
    question: &'static str,
    /// What the model at this place in the chain does with its next calls, after which it is healthy again.
    part: fn(usize, &Stage<'_>) -> Vec<Behaviour>,
}

struct Stage<'a> {
    healthy: sim::Answer,
    route: &'a config::Route,
}

const SCRIPTS: [Script; 2] = [
    Script {
        id: "hang",
        title: "The hang",
        description: "The primary says \"overloaded\" inside its answer. It is retried, a fallback finishes the turn, \
                      and Send never dies.",
        question: "My agent's model just said it is overloaded. Are you still there?",
        part: |place, stage| match place {
            0 => vec![Behaviour::OverloadedInStream; stage.route.chain.retry_delays.len() + 1],
            _ => Vec::new(),
        },
    },
    Script {
        id: "lockout",
        title: "The lock-out",
        description: "The primary thinks past pinchhit's timer while the fallbacks give 429 and 401. It keeps \
                      running, answers, and takes no blame. The fallbacks' cooldowns show, and one click lifts them.",
        question: "Take your time and think this one through.",
        part: |place, stage| match place {
            0 => vec![
                stage
                    .healthy
                    .clone()
                    .delayed(stage.route.chain.candidates[0].timeouts.idle + Duration::from_secs(3))
                    .into(),
            ],
            1 => vec![Behaviour::RateLimited { retry_after: RATE_LIMIT_HINT }],
            _ => vec![Behaviour::BadKey],
        },
    },
];

/// The simulated models and their faults (only under `pinchhit demo`)
#[utoipa::path(get, path = "/api/demo", operation_id = "getDemo",
    responses((status = 200, description = "The demo's state", body = Demo)))]
pub(super) async fn show(State(gateway): Shared) -> Result<Json<Demo>> {
    Ok(Json(describe(&gateway, simulator(&gateway)?)))
}

/// Break or heal simulated models (only under `pinchhit demo`)
#[utoipa::path(post, path = "/api/demo/faults", operation_id = "setFault", request_body = SetFault,
    responses((status = 200, description = "The demo's state", body = Demo)))]
pub(super) async fn set_fault(State(gateway): Shared, Body(change): Body<SetFault>) -> Result<Json<Demo>> {
    let (sim, config) = (simulator(&gateway)?, gateway.config());
    let targets = health::reset_targets(&config);
    if let Some(unknown) = change.target.as_ref().filter(|target| !targets.contains(*target)) {
        return Err(Refusal::unknown("provider or model", unknown, targets));
    }
    let is_meant =
        |model: &Model| change.target.as_deref().is_none_or(|name| [&*model.name, &model.provider.id].contains(&name));
    for id in config.models().iter().filter(|model| is_meant(model)).map(|model| model.id()) {
        match change.fault {
            None => sim.heal(id),
            Some(fault) => sim.set(id, behaviour(fault, sim.healthy_answer(id))),
        }
    }
    Ok(Json(announce(&gateway, sim)))
}

/// Heal everything, lift all cooldowns, and replay an outage in a new session (only under `pinchhit demo`)
#[utoipa::path(post, path = "/api/demo/stories/{id}", operation_id = "playStory", params(("id" = String, Path)),
    responses((status = 200, description = "The session in which it plays", body = StoryStarted)))]
pub(super) async fn play(State(gateway): Shared, Id(id): Id) -> Result<Json<StoryStarted>> {
    let (sim, config) = (simulator(&gateway)?, gateway.config());
    let script = SCRIPTS.iter().find(|script| script.id == id);
    let script = script.ok_or_else(|| Refusal::unknown("story", &id, SCRIPTS.iter().map(|script| script.id)))?;
    sim.heal_all();
    health::lift(&gateway, &[])?;
    announce(&gateway, sim);
    for (place, model) in config.main().models.iter().enumerate() {
        let stage = Stage { healthy: sim.healthy_answer(model.id()), route: config.main() };
        sim.script(model.id(), (script.part)(place, &stage));
    }
    let session = at_desk(&gateway, |desk| {
        let settings = SessionSettings { title: Some(script.title.to_owned()), ..SessionSettings::default() };
        let id = desk.create(settings)?.id;
        desk.send(&id, script.question.to_owned(), None).map(|_| id)
    })
    .await?;
    let started = StoryStarted { session: session.clone() };
    tokio::spawn(async move {
        gateway.admin.sessions.turn_ended(&session).await;
        if let Some(sim) = &gateway.demo {
            announce(&gateway, sim);
        }
        // The closing line is a courtesy, and the session may have been deleted meanwhile.
        let _ = at_desk(&gateway, move |desk| desk.send(&session, "/status".to_owned(), None)).await;
    });
    Ok(Json(started))
}

fn simulator(gateway: &Gateway) -> Result<&sim::Handle> {
    let refusal = || Refusal::missing("This gateway has real providers. Run `pinchhit demo` for simulated ones.");
    gateway.demo.as_ref().ok_or_else(refusal)
}

fn behaviour(fault: Fault, healthy: sim::Answer) -> Behaviour {
    match fault {
        Fault::Overload => Behaviour::Overloaded,
        Fault::RateLimit => Behaviour::RateLimited { retry_after: RATE_LIMIT_HINT },
        Fault::BadKey => Behaviour::BadKey,
        Fault::Silence => Behaviour::Silent,
        Fault::Stall => healthy.breaking_after(WORDS_BEFORE_CUT, sim::Break::Stalled),
        Fault::Cut => healthy.cut_after(WORDS_BEFORE_CUT),
    }
}

fn fault(behaviour: &Behaviour) -> Option<Fault> {
    match behaviour {
        Behaviour::Overloaded | Behaviour::OverloadedInStream => Some(Fault::Overload),
        Behaviour::RateLimited { .. } => Some(Fault::RateLimit),
        Behaviour::BadKey => Some(Fault::BadKey),
        Behaviour::Silent | Behaviour::KeepAlives { .. } => Some(Fault::Silence),
        Behaviour::Breaks { how: sim::Break::Stalled, .. } => Some(Fault::Stall),
        Behaviour::Breaks { .. } => Some(Fault::Cut),
        Behaviour::Answers(_) | Behaviour::Empty | Behaviour::Raw { .. } => None,
    }
}

fn describe(gateway: &Gateway, sim: &sim::Handle) -> Demo {
    let model = |model: &Model| DemoModel {
        name: model.name.to_string(),
        provider: model.provider.id.to_string(),
        fault: fault(&sim.behaviour(model.id())),
    };
    let story = |script: &Script| Story {
        id: script.id.to_owned(),
        title: script.title.to_owned(),
        description: script.description.to_owned(),
    };
    Demo {
        models: gateway.config().models().iter().map(|each| model(each)).collect(),
        stories: SCRIPTS.iter().map(story).collect(),
    }
}

fn announce(gateway: &Gateway, sim: &sim::Handle) -> Demo {
    let demo = describe(gateway, sim);
    gateway.admin.events.send(None, || Event::Demo { demo: demo.clone() });
    demo
}
