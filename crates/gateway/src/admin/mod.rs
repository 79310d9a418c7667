//! The admin API: everything under `/api/`. The guard has checked the token, `Host` and `Origin`.

pub(crate) mod account;
mod demo;
pub(crate) mod health;
mod openapi;
pub(crate) mod refusal;
mod rehearsals;
mod requests;
mod sessions;
mod stream;

use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, State};
use axum::routing::{get, post};
use axum::{Router, middleware};
use http::header::{CACHE_CONTROL, X_CONTENT_TYPE_OPTIONS};
use http::{Method, StatusCode, Uri};
use policy::{HealthEvent, RequestRecord};
use store::RequestLog;

use self::refusal::{MOST_BODY_BYTES, Refusal};
use crate::api::Event;
use crate::events::Events;
use crate::sessions::Sessions;
use crate::state::Gateway;

type Shared = State<Arc<Gateway>>;

pub(crate) struct Admin {
    pub(crate) log: RequestLog,
    pub(crate) sessions: Sessions,
    pub(crate) events: Events,
}

impl Admin {
    pub(crate) fn open(home: &config::Home) -> std::io::Result<Self> {
        Ok(Self {
            sessions: Sessions::at(&home.database_file()),
            log: RequestLog::open(&home.request_log_file(), RequestLog::DEFAULT_BYTES)?,
            events: Events::new(),
        })
    }

    pub(crate) fn finished(&self, trace: &RequestRecord) {
        self.log.record(trace);
        if trace.operation == policy::Operation::Generation {
            self.events.request_ended(|| account::request(trace));
        }
    }

    pub(crate) fn health(&self, event: &HealthEvent) {
        match event {
            HealthEvent::Entered(cooldown) => {
                self.events.send(None, || Event::CooldownEntered { cooldown: health::cooldown(cooldown) });
            }
            HealthEvent::Left(cooldown, _) => {
                self.events.send(None, || Event::CooldownLeft { target: cooldown.target.to_string() });
            }
            HealthEvent::Learnt(_) => {}
        }
    }

    pub(crate) fn config_changed(&self) {
        self.events.send(None, || Event::Config);
    }

    /// Lets the accepted turns finish. Whoever follows one session hears its end; other listeners are let go at
    /// once, so that they find the next process.
    pub(crate) async fn drain(&self) {
        self.events.draining.cancel();
        self.sessions.drain().await;
        self.events.drained.cancel();
    }
}

pub(crate) fn router() -> Router<Arc<Gateway>> {
    let no_such_call = |status| {
        move |method: Method, uri: Uri| async move {
            Refusal::new(status, format!("There is no {method} {}. /api/openapi.json lists the calls.", uri.path()))
        }
    };
    Router::new()
        .route("/api/status", get(health::status))
        .route("/api/models", get(health::models))
        .route("/api/cooldowns/reset", post(health::reset))
        .route("/api/requests", get(requests::list))
        .route("/api/requests/{id}", get(requests::show))
        .route("/api/sessions", get(sessions::list).post(sessions::create))
        .route("/api/sessions/{id}", get(sessions::show).patch(sessions::change).delete(sessions::delete))
        .route("/api/sessions/{id}/export", get(sessions::export))
        .route("/api/sessions/{id}/messages", post(sessions::send))
        .route("/api/sessions/{id}/retry", post(sessions::retry))
        .route("/api/sessions/{id}/abort", post(sessions::abort))
        .route("/api/commands", get(sessions::commands))
        .route("/api/events", get(stream::events))
        .route("/api/checks", post(rehearsals::check))
        .route("/api/drills", post(rehearsals::drill))
        .route("/api/demo", get(demo::show))
        .route("/api/demo/faults", post(demo::set_fault))
        .route("/api/demo/stories/{id}", post(demo::play))
        .route("/api/openapi.json", get(openapi::describe))
        .method_not_allowed_fallback(no_such_call(StatusCode::METHOD_NOT_ALLOWED))
        .fallback(no_such_call(StatusCode::NOT_FOUND))
        .layer(DefaultBodyLimit::max(MOST_BODY_BYTES))
        .layer(middleware::map_response(async |response: axum::response::Response| {
            ([(CACHE_CONTROL, "no-store"), (X_CONTENT_TYPE_OPTIONS, "nosniff")], response)
        }))
}
