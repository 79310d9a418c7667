//! Keeps a request from being answered by an Ollama that would truncate its prompt.
//!
//! Ollama drops the oldest messages until the rest fit its window, and reports nothing. So a probe is sent first: the
//! same prompt behind a sentinel message, with `_debug_render_only`. Ollama loads the model, applies its own template,
//! tokenizer and window, and returns the rendered prompt without evaluating it. The sentinel is the first message to
//! be dropped, so the prompt fits if the sentinel is still there. No window is cached, so none can be stale.

mod probe;

use http::header::DATE;
use json::{Document, Pieces};
use memchr::memmem;
use protocol::{Failure, Reason};
use upstream::{OllamaEndpoint, OllamaStatus, ServerKind, UpstreamError, UpstreamResponse};

use self::probe::{Probe, ProbeBuilder, ProbeSet};
use crate::memory::{self, NO_ROOM_FOR_REQUEST, REQUESTS};
use crate::upstream_request::UpstreamRequest;

/// The smallest default window of any Ollama version.
const MIN_DEFAULT_WINDOW: u64 = 2048;
/// A token is at least one byte, so a request of this size fits [`MIN_DEFAULT_WINDOW`] with its template and an answer.
const SMALL_REQUEST_BYTES: usize = 1280;
/// A request of this size fits any usable window.
const TINY_REQUEST_BYTES: usize = 256;
/// The output tokens that must fit beside the prompt, unless the request's output cap is lower.
const OUTPUT_RESERVE_TOKENS: u64 = 256;

pub(crate) struct WindowGuard<'a> {
    upstream_request: &'a UpstreamRequest,
    ollama: &'a OllamaEndpoint,
    is_small: bool,
}

enum ProbeResponse {
    Rendered {
        has_sentinel: bool,
    },
    /// The server ignored `_debug_render_only`, and generated one token.
    Evaluated {
        prompt_tokens: u64,
    },
    NotOllama,
}

impl<'a> WindowGuard<'a> {
    /// Returns `None`, without I/O or a lock, if the request needs no check.
    pub(crate) fn new(upstream_request: &'a UpstreamRequest) -> Option<Self> {
        let UpstreamRequest { model, request, continuation, .. } = upstream_request;
        let ollama = model.ollama.as_deref()?;
        let request_bytes = request.len() + continuation.as_deref().map_or(0, str::len);
        if request_bytes <= TINY_REQUEST_BYTES || request.counts_tokens() {
            return None;
        }
        let is_small = request_bytes <= SMALL_REQUEST_BYTES;
        let needs_check = match ollama.get_server_kind() {
            ServerKind::Other => false,
            ServerKind::Unknown => !is_small,
            ServerKind::Ollama | ServerKind::LegacyOllama => true,
        };
        needs_check.then_some(Self { upstream_request, ollama, is_small })
    }

    /// Fails with `context_overflow` if the server would truncate the prompt.
    pub(crate) async fn send_request(self) -> Result<UpstreamResponse, UpstreamError> {
        if self.ollama.get_server_kind() == ServerKind::Unknown && !self.ollama.is_proxied {
            self.identify_server().await;
        }
        match self.ollama.get_server_kind() {
            ServerKind::Unknown => return self.send_then_check().await,
            ServerKind::Other => {}
            ServerKind::Ollama | ServerKind::LegacyOllama => self.check_prompt(UpstreamError::Skipped).await?,
        }
        self.upstream_request.send_unchecked().await
    }

    /// For a server that is still unidentified. The response body is not read until the check has passed.
    async fn send_then_check(&self) -> Result<UpstreamResponse, UpstreamError> {
        let response = self.upstream_request.send_unchecked().await?;
        // Ollama always sends `Date`, and a proxy forwards it (RFC 9110, section 6.6.1).
        if response.headers.contains_key(DATE) && self.identify_server().await {
            self.check_prompt(UpstreamError::from).await?;
        } else if self.ollama.get_server_kind() == ServerKind::Unknown {
            self.ollama.set_server_kind(ServerKind::Other);
        }
        Ok(response)
    }

    /// Returns whether the server is an Ollama, and records the kind if the response shows it.
    async fn identify_server(&self) -> bool {
        let kind = match self.fetch_status().await {
            OllamaStatus::Unavailable => return false,
            OllamaStatus::NotOllama => ServerKind::Other,
            OllamaStatus::Running { .. } => ServerKind::Ollama,
        };
        self.ollama.set_server_kind(kind);
        kind == ServerKind::Ollama
    }

    async fn fetch_status(&self) -> OllamaStatus {
        self.ollama.fetch_status(self.upstream_request.get_credentials()).await
    }

    /// The window that the model is loaded with now, which another client may have chosen.
    async fn fetch_window(&self) -> Option<u64> {
        match self.fetch_status().await {
            OllamaStatus::Running { window } => window,
            OllamaStatus::Unavailable | OllamaStatus::NotOllama => None,
        }
    }

    /// `wrap_overflow` states whether the request itself has been sent.
    async fn check_prompt(&self, wrap_overflow: fn(Failure) -> UpstreamError) -> Result<(), UpstreamError> {
        if self.is_small && self.fetch_window().await >= Some(MIN_DEFAULT_WINDOW) {
            return Ok(());
        }
        let fits = match self.run_probes(false).await {
            // The model or its template rejects the prompt's structure. It may still accept the request itself.
            Err(UpstreamError::Failed { failure, .. })
                if matches!(failure.status, Some(400 | 500)) && failure.reason != Reason::ContextOverflow =>
            {
                self.run_probes(true).await?
            }
            result => result?,
        };
        if fits {
            return Ok(());
        }
        let size = self.fetch_window().await.map(|window| format!(" of {window} tokens")).unwrap_or_default();
        let message = format!(
            "the prompt and the start of an answer exceed Ollama's context window{size}. \
             Raise OLLAMA_CONTEXT_LENGTH for the Ollama server, or the model's `num_ctx`"
        );
        Err(wrap_overflow(Failure::new(Reason::ContextOverflow, message)))
    }

    /// Returns whether the prompt fits.
    async fn run_probes(&self, is_text_only: bool) -> Result<bool, UpstreamError> {
        let upstream_request = self.upstream_request.clone();
        let build = move || build_probes(&upstream_request, is_text_only);
        let probes = memory::run_blocking_limited(self.upstream_request.request.len(), build).await;
        let probes = probes.map_err(|error| Failure::new(Reason::GatewayError, error.to_string())).flatten();
        let probes = probes.map_err(UpstreamError::Skipped)?;
        let mut permit = REQUESTS.create_permit();
        if !permit.grow_to(probes.count_bytes()) {
            return Err(UpstreamError::Skipped(Failure::new(Reason::GatewayError, NO_ROOM_FOR_REQUEST)));
        }
        for probe in &probes.lower_bounds {
            // An older server would evaluate each of these, and drops messages in bounded time anyway.
            if self.ollama.get_server_kind() != ServerKind::Ollama {
                break;
            }
            if let ProbeResponse::Rendered { has_sentinel: false } = self.send_probe(probe, probe.to_body()).await? {
                return Ok(false);
            }
        }
        let probe = &probes.whole_prompt;
        match self.send_probe(probe, probe.to_body()).await? {
            ProbeResponse::Rendered { has_sentinel } => Ok(has_sentinel),
            ProbeResponse::NotOllama => Ok(true),
            // The sentinel was kept if it raised the count by its own size.
            ProbeResponse::Evaluated { prompt_tokens: with_sentinel } => {
                let control = self.send_probe(probe, probe.to_body_without_sentinel()).await?;
                Ok(matches!(control, ProbeResponse::Evaluated { prompt_tokens }
                    if with_sentinel.saturating_sub(prompt_tokens) >= probe.padding_tokens))
            }
        }
    }

    /// Also records the kind of server that the response shows.
    async fn send_probe(&self, probe: &Probe, body: Pieces) -> Result<ProbeResponse, UpstreamError> {
        let UpstreamRequest { connection, progress, .. } = self.upstream_request;
        let text = self.ollama.post_chat(&body, self.upstream_request.get_credentials(), connection, progress).await?;
        let document = Document::parse(text.into());
        let root = document.as_ref().map(Document::root).unwrap_or_default();
        let (kind, response) = if let Some(prompt) = root.get("_debug_info").get("rendered_template").as_str() {
            let has_sentinel = memmem::find(prompt.escaped(), probe.marker.as_bytes()).is_some();
            (ServerKind::Ollama, ProbeResponse::Rendered { has_sentinel })
        } else if root.get("system_fingerprint").is("fp_ollama") {
            let prompt_tokens = root.get("usage").get("prompt_tokens").as_u64().unwrap_or(0);
            (ServerKind::LegacyOllama, ProbeResponse::Evaluated { prompt_tokens })
        } else {
            (ServerKind::Other, ProbeResponse::NotOllama)
        };
        self.ollama.set_server_kind(kind);
        Ok(response)
    }
}

/// Only Ollama's Chat endpoint renders a prompt, so a request in another API is translated for the probe.
fn build_probes(upstream_request: &UpstreamRequest, is_text_only: bool) -> Result<ProbeSet, Failure> {
    let UpstreamRequest { model, request, .. } = upstream_request;
    let encode_body = |target| {
        let body = upstream_request.encode_for(target)?.body.concat();
        Document::parse(body.into()).map_err(|error| Failure::new(Reason::GatewayError, error.to_string()))
    };
    let output_tokens = request.output_cap().unwrap_or(u64::MAX).min(OUTPUT_RESERVE_TOKENS);
    let builder = ProbeBuilder::new(model.target.model(), output_tokens);
    let body = encode_body(&model.target)?;
    Ok(match model.ollama.as_deref().map(|ollama| &ollama.chat_target) {
        Some(chat_target) if !is_text_only && chat_target.api() == model.target.api() => {
            builder.build_from_chat(body.root(), None)
        }
        Some(chat_target) if !is_text_only && let Ok(chat_body) = encode_body(chat_target) => {
            builder.build_from_chat(chat_body.root(), Some(body.root()))
        }
        _ => builder.build_from_text(body.root()),
    })
}
