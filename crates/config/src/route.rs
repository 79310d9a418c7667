//! A chain of models as a request runs it.

use std::sync::Arc;
use std::time::Duration;

use policy::Chain;
use protocol::StreamRecoveryMode;

use crate::model::Model;
use crate::settings;

#[derive(Debug)]
pub struct Route {
    /// An agent's id, `subagent`, `ID:subagent`, or the ref of a model that runs alone.
    pub name: Arc<str>,
    /// The agent that it belongs to, if any.
    pub agent: Option<Arc<str>>,
    /// The first ref as written, which may have been skipped.
    pub primary: Arc<str>,
    pub chain: Arc<Chain>,
    /// Parallel to the chain's candidates. Empty if all were skipped.
    pub models: Vec<Arc<Model>>,
    pub mid_answer: StreamRecoveryMode,
    /// US dollars in a UTC day. Every fallback then has a price.
    pub fallback_budget: Option<f64>,
    /// The route whose budget this one spends: itself, or the agent that a subagent chain took its budget from.
    pub budget_account: Arc<str>,
    pub system_prompt: Option<Arc<str>>,
    pub skipped: Vec<Skipped>,
}

#[derive(Clone, Debug)]
pub struct Resolved {
    pub route: Arc<Route>,
    /// The first candidate to ask.
    pub start: usize,
}

/// A chained model that cannot be used.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Skipped {
    pub model: Arc<str>,
    pub why: String,
    pub remedy: String,
}

pub(crate) type Member = Result<Arc<Model>, Skipped>;

pub(crate) fn member_name(member: &Member) -> &Arc<str> {
    member.as_ref().map_or_else(|skipped| &skipped.model, |model| &model.name)
}

/// How a chain is run, whatever its models.
#[derive(Clone, Default)]
pub(crate) struct RouteOptions {
    pub chain: settings::Chain,
    pub timeouts: settings::Timeouts,
    pub system_prompt: Option<Arc<str>>,
}

impl Route {
    pub(crate) fn new(name: &str, members: &[Member], options: &RouteOptions) -> Route {
        let name: Arc<str> = name.into();
        let models: Vec<_> = members.iter().flatten().cloned().collect();
        let written = &options.chain;
        let allows_canary = written.canary.unwrap_or(true);
        let retry_delays = match &written.retry_delays_seconds {
            Some(seconds) => seconds.iter().copied().map(Duration::from_secs_f64).collect(),
            None => Chain::DEFAULT_RETRY_DELAYS.to_vec(),
        };
        Route {
            agent: None,
            primary: Arc::clone(members.first().map_or(&name, member_name)),
            chain: Arc::new(Chain {
                candidates: models.iter().map(|model| model.to_candidate(options.timeouts, allows_canary)).collect(),
                retry_delays,
                scope: written.cooldown_scope.unwrap_or_default(),
                fallback_on: written.fallback_on.clone().unwrap_or_default(),
            }),
            models,
            mid_answer: written.mid_answer.unwrap_or_default(),
            fallback_budget: None,
            budget_account: Arc::clone(&name),
            system_prompt: options.system_prompt.clone(),
            skipped: members.iter().filter_map(|member| member.as_ref().err().cloned()).collect(),
            name,
        }
    }

    pub(crate) fn alone(member: Member, options: &RouteOptions) -> Arc<Route> {
        Arc::new(Route::new(&member_name(&member).clone(), &[member], options))
    }

    /// Whether a candidate stands in for the primary. When that was skipped, even the first does.
    pub fn is_fallback(&self, candidate: usize) -> bool {
        self.models.get(candidate).is_some_and(|model| model.name != self.primary)
    }
}

impl From<Arc<Route>> for Resolved {
    fn from(route: Arc<Route>) -> Resolved {
        Resolved { route, start: 0 }
    }
}
