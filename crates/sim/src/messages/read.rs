use std::collections::HashSet;

use serde_json::Value;

use crate::Call;
use crate::asked::{Asked, Tool, items, string, text_of};
use crate::dialect::Fault;
use crate::rules::{self, Checked, OpenCalls, require};

const FOREIGN_FIELDS: &str = "input instructions contents max_completion_tokens max_output_tokens stop n seed store user \
    include response_format reasoning reasoning_effort stream_options parallel_tool_calls prompt_cache_key \
    frequency_penalty presence_penalty generationConfig";
const VERSION_WITHOUT_SAMPLING: &str = "2026-10-21";

pub fn request<'a>(call: &Call, body: &'a Value) -> Result<Asked<'a>, Fault> {
    if call.headers.contains_key("authorization") && call.headers.contains_key("x-api-key") {
        return Err(Fault::BadKey("Send either x-api-key or Authorization, not both.".to_owned()));
    }
    require!(call.headers.contains_key("anthropic-version"), "anthropic-version: header is required");
    require!(!call.model.is_empty(), "model: Field required");
    let output_cap = body["max_tokens"].as_u64();
    require!(output_cap.is_some() || call.path.contains("count_tokens"), "max_tokens: Field required");
    rules::no_foreign_fields(body, FOREIGN_FIELDS)?;
    sampling(call, body)?;
    let budgeted = body["thinking"]["type"] == "enabled";
    if budgeted {
        thinking_budget(call, body)?;
    }
    cache_marks(body)?;
    items(&body["system"]).iter().try_for_each(text_block)?;

    let format = &body["output_config"]["format"];
    let mut asked = Asked {
        tools: tools(body)?,
        format: format.get("schema"),
        output_cap,
        must_reason: budgeted,
        ..Asked::default()
    };
    let messages = items(&body["messages"]);
    require!(!messages.is_empty(), "messages: at least one message is required");
    let mut history = History { open: OpenCalls::default(), ids: HashSet::new(), turn_began_thinking: None };
    for (index, message) in messages.iter().enumerate() {
        history.read(call, index, message, &mut asked)?;
    }
    history.open.require_none()?;
    require!(
        messages.last().is_some_and(|last| last["role"] != "assistant") || call.path.contains("count_tokens"),
        "This model does not support assistant message prefill. The conversation must end with a user message."
    );
    require!(
        !budgeted || history.turn_began_thinking != Some(false),
        "Expected `thinking` or `redacted_thinking`, but found `tool_use`. When `thinking` is enabled, a final \
         `assistant` message must start with a thinking block."
    );
    Ok(asked)
}

struct History<'a> {
    open: OpenCalls<'a>,
    ids: HashSet<&'a str>,
    /// Known while a tool loop is open.
    turn_began_thinking: Option<bool>,
}

impl<'a> History<'a> {
    fn read(&mut self, call: &Call, index: usize, message: &'a Value, asked: &mut Asked<'_>) -> Checked {
        let roles = if is_from_opus_4_7(&call.model) { "user assistant system" } else { "user assistant" };
        rules::one_of("messages.role", &message["role"], roles)?;
        let content = &message["content"];
        let blocks = items(content);
        require!(!blocks.is_empty() || !string(content).is_empty(), "messages.{index}: content must be non-empty");
        if message["role"] == "assistant" {
            self.open.require_none()?;
            if !blocks.iter().any(|block| block["type"] == "tool_use") {
                self.turn_began_thinking = None;
            } else if self.turn_began_thinking.is_none() {
                self.turn_began_thinking = Some(string(&content[0]["type"]).ends_with("thinking"));
            }
            asked.assistant_said(text_of(content));
            return blocks.iter().try_for_each(|block| self.assistant_block(call, index, block));
        }
        if !blocks.iter().any(|block| block["type"] == "tool_result") && asked.results_since.is_empty() {
            self.open.require_none()?;
            self.turn_began_thinking = None;
        }
        for block in blocks {
            if block["type"] == "tool_result" {
                self.open.close(string(&block["tool_use_id"]))?;
                items(&block["content"]).iter().try_for_each(user_block)?;
                let is_text = items(&block["content"]).iter().all(|inner| inner["type"] == "text");
                require!(is_text || block["is_error"] != true, "A result with `is_error` may hold only text.");
                asked.results_since.push(text_of(&block["content"]));
            } else {
                self.open.require_none()?;
                user_block(block)?;
            }
        }
        asked.user_text_since += &text_of(content);
        Ok(())
    }

    fn assistant_block(&mut self, call: &Call, index: usize, block: &'a Value) -> Checked {
        match string(&block["type"]) {
            "thinking" => {
                let own = block["signature"] == call.sign(string(&block["thinking"]));
                require!(own, "messages.{index}: Invalid `signature` in `thinking` block");
            }
            "redacted_thinking" => {
                require!(
                    block["data"] == call.sign(""),
                    "messages.{index}: Invalid `data` in `redacted_thinking` block"
                );
            }
            "tool_use" => {
                let id = rules::plain_name("tool_use.id", &block["id"], 64)?;
                require!(self.ids.insert(id), "messages.{index}: `tool_use` ids must be unique");
                rules::plain_name("tool_use.name", &block["name"], 128)?;
                require!(block["input"].is_object(), "tool_use.input: Input should be a valid dictionary");
                self.open.open(id);
            }
            _ => text_block(block)?,
        }
        Ok(())
    }
}

fn text_block(block: &Value) -> Checked {
    rules::one_of("content.type", &block["type"], "text")?;
    require!(!string(&block["text"]).trim().is_empty(), "text content blocks must contain non-whitespace text");
    Ok(())
}

fn user_block(block: &Value) -> Checked {
    let source = &block["source"];
    match string(&block["type"]) {
        "image" if source["type"] == "base64" => {
            rules::one_of("media_type", &source["media_type"], "image/jpeg image/png image/gif image/webp")
        }
        "image" | "document" => rules::one_of("source.type", &source["type"], "base64 url text content"),
        _ => text_block(block),
    }
}

/// Whether the name has a version of 4.7 or later, as in `claude-opus-4-7`.
fn is_from_opus_4_7(model: &str) -> bool {
    let mut numbers = model.split(['-', '.']).filter_map(|part| part.parse::<u8>().ok());
    model.starts_with("claude") && (numbers.next(), numbers.next()) >= (Some(4), Some(7))
}

fn sampling(call: &Call, body: &Value) -> Checked {
    let gone = is_from_opus_4_7(&call.model) || call.headers["anthropic-version"] == VERSION_WITHOUT_SAMPLING;
    for field in ["temperature", "top_p", "top_k"] {
        require!(!gone || body[field].is_null(), "`{field}` is not supported for this model.");
    }
    let both = !body["temperature"].is_null() && !body["top_p"].is_null();
    require!(!both || !call.model.starts_with("claude"), "`temperature` and `top_p` cannot both be specified.");
    rules::in_range(body, "temperature", 1.0)?;
    rules::in_range(body, "top_p", 1.0)
}

fn thinking_budget(call: &Call, body: &Value) -> Checked {
    require!(!is_from_opus_4_7(&call.model), "\"thinking.type.enabled\" is not supported for this model.");
    let budget = body["thinking"]["budget_tokens"].as_u64().unwrap_or_default();
    require!(budget >= 1024, "thinking.budget_tokens: Input should be greater than or equal to 1024");
    let below_cap = body["max_tokens"].as_u64().is_none_or(|cap| cap > budget);
    require!(below_cap, "`max_tokens` must be greater than `thinking.budget_tokens`.");
    let default_sampling = body["temperature"].as_f64().is_none_or(|value| value == 1.0) && body["top_k"].is_null();
    require!(default_sampling, "`temperature` may only be 1, and `top_k` must be unset, when thinking is enabled.");
    let forced = matches!(string(&body["tool_choice"]["type"]), "any" | "tool");
    require!(!forced, "Thinking may not be enabled when tool_choice forces tool use.");
    Ok(())
}

fn cache_marks(body: &Value) -> Checked {
    let blocks = items(&body["messages"]).iter().flat_map(|message| items(&message["content"]));
    let markable = items(&body["tools"]).iter().chain(items(&body["system"])).chain(blocks).chain([body]);
    let marked: Vec<_> = markable.filter(|block| block["cache_control"].is_object()).collect();
    require!(marked.len() <= 4, "A maximum of 4 blocks with cache_control may be provided. Found {}.", marked.len());
    let on_thinking = marked.iter().any(|block| string(&block["type"]).ends_with("thinking"));
    require!(!on_thinking, "thinking.cache_control: Extra inputs are not permitted");
    Ok(())
}

fn tools(body: &Value) -> Result<Vec<Tool<'_>>, Fault> {
    let choice = &body["tool_choice"];
    if !choice.is_null() {
        rules::one_of("tool_choice.type", &choice["type"], "auto any tool none")?;
        require!(body["tools"].is_array(), "`tool_choice` may only be specified while providing tools.");
    }
    let mut tools: Vec<Tool<'_>> = Vec::new();
    // Anthropic's own tools have a dated type, as in `web_search_20250305`, and no schema.
    for tool in items(&body["tools"]).iter().filter(|tool| !string(&tool["type"]).contains("_20")) {
        require!(tool["type"].is_null() || tool["type"] == "custom", "tools.type: unexpected tag {}", tool["type"]);
        let name = rules::plain_name("tools.name", &tool["name"], 128)?;
        require!(tools.iter().all(|other| other.name != name), "tools: Tool names must be unique.");
        let schema = &tool["input_schema"];
        require!(schema["type"] == "object", "tools.input_schema.type: Input should be 'object'");
        let combined = ["oneOf", "anyOf", "allOf"].iter().any(|keyword| schema.get(keyword).is_some());
        require!(!combined, "input_schema does not support oneOf, allOf, or anyOf at the top level");
        rules::openai_schema(name, schema, &Value::Null)?;
        tools.push(Tool::function(name, schema));
    }
    Ok(if choice["type"] == "none" { Vec::new() } else { tools })
}
