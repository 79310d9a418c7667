//! Posts once when a chain leaves its primary, returns to it, or is spent.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use config::{Config, Route};
use http::HeaderMap;
use parking_lot::Mutex;
use policy::{Attempt, Outcome, Reason, RequestId, RequestRecord, is_outage};
use secrecy::ExposeSecret;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::Operations;
use super::bounded_queue::BoundedQueue;
use super::outbound::Poster;
use super::rate_limiter::RateLimiter;

/// A chain that keeps changing gets this many posts at once, and then one each `STEADY_PACE`.
const BURST: u32 = 8;
const STEADY_PACE: Duration = Duration::from_secs(60);
/// Discord refuses over 2,000 characters.
const LONGEST_TEXT: usize = 1900;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Primary,
    Fallback,
    Spent,
}

impl State {
    fn event(self) -> &'static str {
        match self {
            State::Primary => "recovered",
            State::Fallback => "fallback",
            State::Spent => "spent",
        }
    }
}

struct Watch {
    state: State,
    /// In microseconds since the epoch, as a request's id is.
    since: u64,
    posts: RateLimiter,
}

impl Default for Watch {
    fn default() -> Self {
        Self { state: State::Primary, since: 0, posts: RateLimiter::new(STEADY_PACE, BURST) }
    }
}

impl Watch {
    /// A request that began before the last change says nothing about the time since.
    fn moves_to(&mut self, state: State, began: u64, ended: u64) -> bool {
        let moves = state != self.state && began >= self.since && self.posts.try_acquire(Instant::now());
        if moves {
            (self.state, self.since) = (state, ended);
        }
        moves
    }
}

struct Notice {
    chain: Arc<str>,
    state: State,
    primary: Arc<str>,
    model: Option<Arc<str>>,
    request: RequestId,
    /// Each model that failed, once, with its last reason.
    failures: Vec<(Arc<str>, Reason)>,
}

#[derive(Default)]
pub(super) struct Webhook {
    chains: Mutex<HashMap<Arc<str>, Watch>>,
    queue: BoundedQueue<Notice, 256>,
}

impl Webhook {
    /// `asked` is the caller's model name.
    pub(super) fn observe(&self, trace: &RequestRecord, asked: &str, config: &Config) {
        let Some(route) = config.agents().iter().find(|route| route.name == trace.agent) else { return };
        // A caller who names a fallback has chosen it.
        if route.models.iter().any(|model| *model.name == *asked && model.name != route.primary) {
            return;
        }
        let Some(state) = evidence(trace, route) else { return };
        let (began, ended) = (trace.id.0, trace.id.0 + u64::from(trace.ms) * 1000);
        if !self.chains.lock().entry(Arc::clone(&route.name)).or_default().moves_to(state, began, ended) {
            return;
        }
        let last_reason = |model: &Arc<str>| trace.attempts.iter().rfind(|attempt| attempt.model == *model)?.reason;
        let failures = route.models.iter().filter_map(|it| Some((Arc::clone(&it.name), last_reason(&it.name)?)));
        self.queue.try_push(Notice {
            chain: Arc::clone(&route.name),
            state,
            primary: Arc::clone(&route.primary),
            model: trace.model.clone(),
            request: trace.id,
            failures: failures.collect(),
        });
    }
}

/// What a request shows of its chain. One that the primary could not take, for its size say, shows nothing.
fn evidence(trace: &RequestRecord, route: &Route) -> Option<State> {
    let is_down = |attempt: &Attempt| attempt.reason.is_some_and(is_outage);
    let last_on_primary = trace.attempts.iter().rfind(|attempt| !attempt.fallback);
    let was_tried = |model: &Arc<config::Model>| trace.attempts.iter().any(|attempt| attempt.model == model.name);
    match trace.outcome {
        Outcome::Answered if trace.model.as_ref() == Some(&route.primary) => Some(State::Primary),
        _ if !last_on_primary.is_none_or(is_down) => None,
        Outcome::Answered => Some(State::Fallback),
        Outcome::Failed if trace.attempts.iter().any(is_down) && route.models.iter().all(was_tried) => {
            Some(State::Spent)
        }
        Outcome::Failed | Outcome::Cancelled => None,
    }
}

impl Notice {
    /// Made of configured names and fixed words alone, so nothing from a provider or a caller reaches a channel.
    fn text(&self) -> String {
        let Self { chain, primary, request, .. } = self;
        let failures = self.failures.iter().map(|(model, reason)| format!(" `{model}` {}.", reason.in_words()));
        let (failures, model): (String, _) = (failures.collect(), self.model.as_deref().unwrap_or_default());
        let mut text = match self.state {
            State::Primary => format!("pinchhit: `{chain}` is back on its primary, `{primary}`."),
            State::Fallback => {
                format!("pinchhit: `{chain}` is on its fallback `{model}` in place of `{primary}`.{failures}")
            }
            State::Spent => format!("pinchhit: no model of `{chain}` can answer.{failures}"),
        };
        text.truncate(text.floor_char_boundary(LONGEST_TEXT));
        if self.state != State::Primary {
            text += &format!(" More: `pinchhit explain {request}`");
        }
        text
    }

    /// Slack shows `text`, and Discord `content`.
    fn payload(&self) -> String {
        let text = self.text();
        let failures: Vec<_> =
            self.failures.iter().map(|(model, reason)| json!({"model": model, "reason": reason})).collect();
        json!({
            "text": text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"),
            "content": text,
            "allowed_mentions": {"parse": []},
            "event": self.state.event(),
            "agent": self.chain,
            "primary": self.primary,
            "model": self.model,
            "request": self.request.to_string(),
            "failures": failures,
        })
        .to_string()
    }
}

pub(super) async fn deliver(operations: &Operations, stop: &CancellationToken) {
    let mut poster = Poster::default();
    while let Some(notices) = operations.webhook.queue.wait_for_items(stop).await {
        for notice in notices {
            let config = operations.config.load_full();
            if let Some(notify) = &config.notify
                && operations.cluster.is_first_to_report(&notice.chain, notice.state.event()).await
                && let Err(error) = poster
                    .post(
                        notify.webhook.expose_secret(),
                        &HeaderMap::new(),
                        "application/json",
                        notice.payload().into(),
                    )
                    .await
            {
                tracing::warn!("notify.webhook was not told of `{}`: {error}", notice.chain);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: u64 = 1_000_000;

    #[test]
    fn a_long_answer_that_began_before_the_last_change_does_not_undo_it() {
        let mut watch = Watch::default();
        assert!(watch.moves_to(State::Fallback, 10 * SECOND, 11 * SECOND));
        assert!(!watch.moves_to(State::Primary, 5 * SECOND, 20 * SECOND));
        assert!(!watch.moves_to(State::Fallback, 21 * SECOND, 22 * SECOND));
        assert!(watch.moves_to(State::Primary, 23 * SECOND, 24 * SECOND));
    }
}
