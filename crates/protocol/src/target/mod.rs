//! One model at one provider, and what it will and will not take.

mod compat;
mod quirks;

pub use compat::Compat;
pub(crate) use compat::{Effort, IdRule, MaxTokensField, ThinkingFormat};
pub(crate) use quirks::Quirks;

use std::sync::Arc;

use crate::ProviderProtocol;
use crate::signature::Issuer;

/// What is known of a model. An unknown fact never skips it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ModelFacts {
    pub context_window: Option<u64>,
    /// The largest prompt, if that is smaller than `context_window`.
    pub input_limit: Option<u64>,
    /// The largest output cap that it takes.
    pub max_tokens: Option<u64>,
    /// `max_tokens` is from the catalogue, not the configuration, so it does not lower a native request's cap.
    pub is_max_tokens_from_catalogue: bool,
    pub reasoning: Option<bool>,
    pub images: Option<bool>,
    pub documents: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ProviderCall {
    Generate,
    Stream,
    CountTokens,
}

#[derive(Clone, Debug)]
pub struct Target {
    model: Arc<str>,
    /// What people call it, which tells it from the same model at another provider.
    name: Arc<str>,
    issuer: Issuer,
    facts: ModelFacts,
    /// The `compat` that the user set.
    pub(crate) configured_compat: Compat,
    /// As the head of a chain, in the client's own API, until it rejects a request.
    pub(crate) passthrough_quirks: Quirks,
    /// The same after a rejection, or if a fallback wrote part of the history.
    pub(crate) native_quirks: Quirks,
    /// As a fallback, or behind a translation.
    pub(crate) adapted_quirks: Quirks,
    pub(crate) is_local: bool,
}

impl Target {
    pub fn new(
        api: impl Into<ProviderProtocol>,
        provider: &str,
        base_url: &str,
        model: &str,
        facts: ModelFacts,
        compat: &Compat,
    ) -> Self {
        let api = api.into();
        let location = quirks::ProviderLocation::new(provider, base_url);
        let [passthrough_quirks, native_quirks, adapted_quirks] =
            quirks::resolve_quirks(api, &location, model, &facts, compat);
        let issuer = Issuer::new(api, provider, model);
        let model = Arc::from(model);
        Self {
            name: Arc::clone(&model),
            model,
            issuer,
            facts,
            configured_compat: compat.clone(),
            passthrough_quirks,
            native_quirks,
            adapted_quirks,
            is_local: location.is_local(),
        }
    }

    /// Gives the model its ref, to be used in place of its id in text for people.
    #[must_use]
    pub fn named(self, name: &str) -> Self {
        Self { name: name.into(), ..self }
    }

    /// What to append to the provider's base URL.
    pub fn path(&self, operation: ProviderCall) -> String {
        self.api().adapter().build_path(&self.model, operation)
    }

    pub fn api(&self) -> ProviderProtocol {
        self.issuer.api()
    }

    /// The provider's own id for the model.
    pub fn model(&self) -> &str {
        &self.model
    }

    pub fn issuer(&self) -> Issuer {
        self.issuer
    }

    pub fn facts(&self) -> &ModelFacts {
        &self.facts
    }

    /// As a fallback.
    pub fn takes_tools(&self) -> bool {
        self.adapted_quirks.compat.supports_tools != Some(false)
    }

    pub(crate) fn shared_name(&self) -> Arc<str> {
        Arc::clone(&self.name)
    }

    pub(crate) fn shared_model(&self) -> Arc<str> {
        Arc::clone(&self.model)
    }
}
