//! One provider's model, with everything that a call to it needs worked out beforehand.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use http::Uri;
use policy::{CanaryKind, Candidate, IdleOrigin, KeyId, Timeouts};
use protocol::{ModelFacts, ProviderProtocol, Target, is_placeholder};
use upstream::{ModelEndpoint, OllamaEndpoint};

use crate::builtin::{Kind, may_be_ollama};
use crate::catalogue::Catalogue;
use crate::endpoint::find_secrets;
use crate::pattern;
use crate::price::{Price, Rates};
use crate::problem::{Fault, quote};
use crate::provider::{Provider, ResolvedProvider};
use crate::settings::{self, Input};

const LONGEST_REF: usize = 512;
const NON_REASONING_IDLE_TIMEOUT: Duration = Duration::from_mins(1);
/// A local server may have to load the model first, and reads a long prompt slowly.
const LOCAL_IDLE_TIMEOUT: Duration = Duration::from_mins(10);

/// Families that never think before they answer. A wrong entry would cut a thinking model short, so this errs short.
const NEVER_REASON: &[&str] = &[
    "gpt-3.5*",
    "gpt-4",
    "gpt-4-*",
    "gpt-4o*",
    "gpt-4.1*",
    "claude-3-5-*",
    "claude-3-haiku*",
    "gemini-2.0-flash",
    "gemini-2.0-flash-lite*",
    "llama-3.*-instruct",
    "llama-3.*-versatile",
    "llama-3.*-instant",
    "codestral-*",
];

pub struct Model {
    /// Its ref, `provider/id`.
    pub name: Arc<str>,
    pub provider: Arc<Provider>,
    pub target: Target,
    /// Use [`get_price`](Self::get_price) for anything but a budget.
    pub budget_price: Price,
    /// The real price is unknown, and `budget_price` is the provider's highest.
    is_price_assumed: bool,
    pub endpoint: ModelEndpoint,
    /// `None` if its server cannot be an Ollama that runs the model itself.
    pub ollama: Option<Box<OllamaEndpoint>>,
    /// The credentials in its configured headers and base URL.
    pub secrets: Vec<Arc<str>>,
    /// It runs on this machine or a private network.
    pub is_local: bool,
    key_ids: Vec<KeyId>,
    timeouts: settings::Timeouts,
    pub may_reason: bool,
}

/// A ref's provider and model id.
pub(crate) fn split_ref(name: &str) -> Result<(&str, &str), Fault> {
    let is_plain = name.len() <= LONGEST_REF && !name.contains(char::is_control);
    match name.split_once('/') {
        Some((provider, id))
            if is_plain && [provider, id].iter().all(|part| !part.is_empty() && part.trim() == *part) =>
        {
            Ok((provider, id))
        }
        _ => Err(Fault::new(format!("{} is not a model's ref", quote(name)), "write it as provider/model")),
    }
}

impl Model {
    pub(crate) fn new(
        name: &str,
        id: &str,
        offer: &ResolvedProvider,
        catalogue: &mut Catalogue,
    ) -> Result<Model, Fault> {
        let provider = &offer.provider;
        let unlisted = settings::Model::default();
        let listed = offer.listed.get(id);
        let written = listed.map_or(&unlisted, |listed| &listed.settings);
        let endpoint = listed.map_or(&provider.endpoint, |listed| &listed.endpoint);
        // A local Ollama passes these on to its cloud.
        let is_cloud = id.ends_with(":cloud") || id.ends_with("-cloud");
        let is_local = endpoint.is_local() && !is_cloud;
        let is_free = is_local && provider.builtin.is_some_and(|builtin| builtin.kind == Kind::Runner);
        // The endpoint may be a proxy, so the built-in provider's own host is searched too.
        let builtin_url = provider.builtin.and_then(|builtin| builtin.endpoints.first()?.1.parse::<Uri>().ok());
        let hosts: Vec<_> = std::iter::once(&endpoint.origin).chain(&builtin_url).filter_map(Uri::host).collect();
        let listing = catalogue.find_listing(&hosts, id);
        let reads = |input| written.input.as_ref().map(|inputs| inputs.contains(&input));
        let facts = ModelFacts {
            context_window: written.context_window.or(listing.context_window),
            input_limit: listing
                .input_limit
                .filter(|_| written.context_window.is_none_or(|window| Some(window) <= listing.context_window)),
            max_tokens: written.max_tokens.or(listing.output_limit),
            is_max_tokens_from_catalogue: written.max_tokens.is_none() && listing.output_limit.is_some(),
            reasoning: written.reasoning,
            images: reads(Input::Image),
            // Lists copied from OpenClaw cannot name documents, so their absence says nothing.
            documents: reads(Input::Document).filter(|&listed| listed),
        };
        let compat = written.compat.clone().unwrap_or_default().or(&offer.compat);
        let provider_name = provider.builtin.map_or(&*provider.id, |builtin| builtin.id());
        let target = Target::new(endpoint.api, provider_name, &endpoint.base_url(), id, facts, &compat).named(name);
        let mut headers = offer.headers.clone();
        headers.extend(listed.map(|listed| listed.headers.clone()).unwrap_or_default());
        // Any header of Portkey's has `key` in its name, even one that names the model, as every answer does.
        let secrets = find_secrets(endpoint, &headers).filter(|secret| !is_placeholder(secret) && !id.contains(secret));
        let secrets = secrets.map(Arc::from).collect();
        let is_short_lived = provider.credentials[0].is_short_lived();
        let key_header = offer.auth.clone().unwrap_or_else(|| endpoint.get_default_key_header(is_short_lived));
        let invalid_id = |_| Fault::new(format!("{} cannot be part of a URL", quote(id)), "check the model's id");
        let free = (is_free || id.ends_with(":free")).then(Rates::default);
        let model_endpoint = endpoint.bind_model(&target, headers, key_header).map_err(invalid_id)?;
        let ollama = (!is_cloud && may_be_ollama(provider.builtin, endpoint)).then(|| {
            let chat_target =
                Target::new(ProviderProtocol::Chat, provider_name, &endpoint.base_url(), id, facts, &compat);
            OllamaEndpoint::new(endpoint, &model_endpoint, chat_target).map(Box::new)
        });
        let price = written.cost.or(free).map(Price::from).or(listing.price);
        Ok(Model {
            name: name.into(),
            provider: Arc::clone(provider),
            is_price_assumed: price.is_none(),
            budget_price: price.unwrap_or_else(|| catalogue.find_assumed_price(&hosts)),
            endpoint: model_endpoint,
            ollama: ollama.transpose().map_err(invalid_id)?,
            secrets,
            is_local,
            key_ids: provider.key_ids(),
            timeouts: written.timeouts.or(offer.timeouts),
            may_reason: written.reasoning.unwrap_or_else(|| may_reason(id)),
            target,
        })
    }

    /// `None` is unknown, which is not free.
    pub fn get_price(&self) -> Option<&Price> {
        (!self.is_price_assumed).then_some(&self.budget_price)
    }

    /// What its provider calls it.
    pub fn id(&self) -> &str {
        self.name.split_once('/').map_or(&self.name, |(_, id)| id)
    }

    /// The model as `policy` sees it outside any chain.
    pub fn candidate(&self) -> Candidate {
        self.to_candidate(settings::Timeouts::default(), true)
    }

    pub(crate) fn to_candidate(&self, agent_timeouts: settings::Timeouts, allows_canary: bool) -> Candidate {
        Candidate {
            model: Arc::clone(&self.name),
            provider: Arc::clone(&self.provider.id),
            keys: self.key_ids.clone(),
            context_window: self.target.facts().context_window,
            timeouts: self.resolve_timeouts(self.timeouts.or(agent_timeouts)),
            canary: allows_canary.then_some(if self.is_local { CanaryKind::ModelList } else { CanaryKind::Generation }),
        }
    }

    fn resolve_timeouts(&self, configured: settings::Timeouts) -> Timeouts {
        let defaults = Timeouts::DEFAULT;
        let resolve = |seconds: Option<f64>, default| seconds.map_or(default, Duration::from_secs_f64);
        let (idle, idle_origin) = match configured.idle_seconds {
            Some(seconds) => (Duration::from_secs_f64(seconds), IdleOrigin::Configured),
            None if self.is_local => (LOCAL_IDLE_TIMEOUT, IdleOrigin::Default),
            None if self.may_reason => (defaults.idle, IdleOrigin::Default),
            None => (NON_REASONING_IDLE_TIMEOUT, IdleOrigin::NonReasoningDefault),
        };
        // Someone who raises one limit does not expect a default to undercut it.
        let stall = resolve(configured.stall_seconds, defaults.stall.max(idle));
        let total = resolve(configured.total_seconds, defaults.total.max(stall * 2));
        Timeouts {
            connect: resolve(configured.connect_seconds, defaults.connect),
            idle,
            idle_origin,
            stall,
            total,
            ..defaults
        }
    }
}

/// Its paths may carry a key in their query.
impl fmt::Debug for Model {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Model")
            .field("name", &self.name)
            .field("origin", &self.endpoint.origin)
            .finish_non_exhaustive()
    }
}

fn may_reason(id: &str) -> bool {
    let name = id.rsplit('/').next().unwrap_or(id).to_ascii_lowercase();
    !NEVER_REASON.iter().any(|family| pattern::matches(family, &name))
}
