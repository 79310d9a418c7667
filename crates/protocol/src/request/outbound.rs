use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use http::HeaderMap;

use crate::Framing;
use crate::request::call_ids::{SerialIds, hash_id};
use crate::target::IdRule;
use crate::{Issuer, ProviderCall, ProviderProtocol, Repair, Request, Target};
use json::Pieces;

/// The per-attempt parameters of [`Request::prepare`](crate::Request::prepare).
#[derive(Clone, Copy, Debug)]
pub struct Plan<'a> {
    /// The issuer of untagged signatures: the head of the configured chain, whichever model the client named. It is the
    /// native target if it uses the client's API, and every other model's signatures are tagged.
    pub signature_owner: Issuer,
    /// The model whose provider holds the state that the request refers to, such as `previous_response_id` or a file id.
    pub state_owner: Issuer,
    /// The text that the client already has, if the model must continue it.
    pub continuation: Option<&'a str>,
    /// The changes that follow from the model's earlier rejections, oldest first.
    pub repairs: &'a [Repair],
    /// A budget applies, so a Chat stream must report its usage even if the client did not request that.
    pub requires_usage: bool,
}

impl Plan<'_> {
    /// `owner` owns both the untagged signatures and the provider-side state.
    pub fn new(owner: Issuer) -> Self {
        Self { signature_owner: owner, state_owner: owner, continuation: None, repairs: &[], requires_usage: false }
    }

    /// For a client that named a fallback by its ref, and therefore refers to that fallback's state.
    #[must_use]
    pub fn with_state_owner(self, state_owner: Issuer) -> Self {
        Self { state_owner, ..self }
    }

    /// Whether `target` is `signature_owner` and uses the client's API, so `request` was written for it.
    pub(crate) fn is_native(&self, request: &Request, target: &Target) -> bool {
        target.issuer() == self.signature_owner && target.api() == request.api()
    }
}

/// A request adapted to one target.
#[derive(Debug)]
pub struct Outbound {
    pub operation: ProviderCall,
    /// Excludes the key, `Host` and `Content-Length`.
    pub headers: HeaderMap,
    pub body: Pieces,
    /// What was omitted or changed, for the request log.
    pub notes: Vec<String>,
    pub reply: ResponsePlan,
}

/// The request properties that the response decoder needs.
#[derive(Clone, Debug)]
pub struct ResponsePlan {
    /// The provider's API.
    pub api: ProviderProtocol,
    pub framing: Framing,
    /// The provider's own id for the model.
    pub model: Arc<str>,
    /// The model's ref, for messages.
    pub name: Arc<str>,
    /// The issuer with which signatures are tagged; `None` for the native target. Unsigned Messages `thinking` blocks,
    /// Responses `reasoning` items and the first Gemini `functionCall` are tagged too, which marks the next request as
    /// needing repair.
    pub tag: Option<Issuer>,
    /// The model writes its reasoning as `<think>…</think>` at the start of its text.
    pub think_tags: bool,
    /// The client parses the text as JSON, so no commentary may precede it.
    pub wants_json: bool,
    /// Only pinchhit requested a Chat stream's usage chunk, so it is not forwarded.
    pub drops_usage_chunk: bool,
    /// Maps the provider's tool name to the client's tool, where they differ.
    pub tools: HashMap<String, CallerTool>,
    pub used_ids: SerialIds,
    pub context_window: Option<u64>,
    pub is_local: bool,
    /// The provider is known to truncate an oversized prompt instead of rejecting it.
    pub truncates_prompts: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CallerTool {
    pub name: String,
    pub namespace: Option<String>,
    pub kind: ToolKind,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ToolKind {
    #[default]
    Function,
    /// The client expects plain text, which the provider returns in the argument `input`.
    FreeForm,
}

impl ResponsePlan {
    pub fn new(api: impl Into<ProviderProtocol>, tag: Option<Issuer>) -> Self {
        Self {
            api: api.into(),
            framing: Framing::default(),
            model: Arc::default(),
            name: Arc::default(),
            tag,
            think_tags: false,
            wants_json: false,
            drops_usage_chunk: false,
            tools: HashMap::new(),
            used_ids: SerialIds::default(),
            context_window: None,
            is_local: false,
            truncates_prompts: false,
        }
    }

    /// Returns the tool-call id for the client: one that the native target accepts and that no other response uses.
    /// Claude Code drops a call with a duplicate id.
    pub fn call_id<'a>(&self, id: &'a str, response_id: u64) -> Cow<'a, str> {
        let is_usable =
            self.tag.is_none() || (IdRule::Portable.allows(id.as_bytes()) && !self.used_ids.may_contain(id));
        if is_usable { Cow::Borrowed(id) } else { Cow::Owned(hash_id(id.as_bytes(), response_id)) }
    }
}
