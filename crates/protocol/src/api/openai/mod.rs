//! Code shared by Chat Completions and Responses.

pub mod encode_request;
pub mod parse_request;

use json::Value;
use serde_json::json;

use super::provider::ProviderSpec;
use crate::ir::token_counts::{Counter, TokenCounts};
use crate::request::thinking::Thinking;
use crate::target::IdRule;
use crate::{ApiError, ErrorKind, Usage};

/// The fields in which Chat hosts are asked to reason: OpenAI's, OpenRouter's, DeepSeek's and Qwen's.
pub const CHAT_SWITCHES: [&str; 4] = ["reasoning_effort", "reasoning", "thinking", "enable_thinking"];

pub const PROVIDER_SPEC: ProviderSpec = ProviderSpec {
    default_base_path: None,
    azure_base_path: Some("/openai/v1"),
    path_version: "",
    model_list_path: "/models",
    key_header: None,
    azure_key_header: Some("api-key"),
    required_headers: &[],
    tool_call_ids: IdRule::Portable,
    requires_unique_call_ids: false,
    requires_alphabetic_tool_name_start: false,
    accepts_any_role_order: true,
    accepts_root_combinators: false,
    has_json_mode: true,
    has_strict_tools: true,
    has_tool_error_flag: false,
    output_cap_counts_against_window: true,
    has_blocks: false,
    signature_covers_text: false,
    end_marker_implies_stop: false,
};

pub fn compute_usage(counts: &TokenCounts) -> Usage {
    let usage = counts.to_usage();
    // Some hosts include reasoning tokens in the total but not in the output count.
    let derived_output = if usage.input > 0 { counts.get(Counter::Total).saturating_sub(usage.input) } else { 0 };
    Usage { output: usage.output.max(derived_output), ..usage }
}

pub fn parse_thinking(body: Value<'_>) -> Thinking {
    let [flat, reasoning, deepseek, qwen] = body.pick(CHAT_SWITCHES);
    let [effort, summary, enabled, budget] = reasoning.pick(["effort", "summary", "enabled", "max_tokens"]);
    let enabled = enabled.or(qwen).or(body.get("chat_template_kwargs").get("enable_thinking"));
    let switch = enabled.as_bool().or(deepseek.get("type").as_str().map(|kind| kind != "disabled"));
    Thinking::new(switch, flat.or(effort), budget.as_u64(), !summary.is_null())
}

/// Returns an error's `type` and `code`.
pub fn get_error_names(kind: ErrorKind) -> (&'static str, &'static str) {
    const INVALID: &str = "invalid_request_error";
    match kind {
        ErrorKind::InvalidRequest => (INVALID, "invalid_request"),
        ErrorKind::Unauthorized => (INVALID, "invalid_api_key"),
        ErrorKind::Forbidden => (INVALID, "permission_denied"),
        ErrorKind::NotFound => (INVALID, "model_not_found"),
        ErrorKind::TooLarge => (INVALID, "request_too_large"),
        ErrorKind::ContextOverflow => (INVALID, "context_length_exceeded"),
        ErrorKind::ContentFilter => (INVALID, "content_filter"),
        ErrorKind::RateLimited => ("rate_limit_error", "rate_limit_exceeded"),
        // `server_error` would make OpenClaw run all of its retries.
        ErrorKind::Unavailable => ("upstream_error", "no_model_available"),
        ErrorKind::Internal => ("server_error", "internal_error"),
    }
}

pub fn encode_error(error: &ApiError) -> serde_json::Value {
    let (kind, code) = get_error_names(error.kind);
    json!({"error": {"message": error.text(), "type": kind, "param": null, "code": code}})
}

pub fn encode_token_count(token_count: u64) -> serde_json::Value {
    json!({"object": "response.input_tokens", "input_tokens": token_count})
}

pub fn encode_model(name: &str) -> serde_json::Value {
    json!({"id": name, "object": "model", "created": 0, "owned_by": "pinchhit"})
}

pub fn encode_model_list(models: Vec<serde_json::Value>) -> serde_json::Value {
    json!({"object": "list", "data": models})
}
