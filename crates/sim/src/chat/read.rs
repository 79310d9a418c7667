use serde_json::Value;

use crate::Call;
use crate::asked::{Asked, Tool, items, string, text_of};
use crate::dialect::Fault;
use crate::rules::{self, Checked, OpenCalls, require};

const FOREIGN_FIELDS: &str = "system input instructions contents max_output_tokens stop_sequences include text \
    output_config context_management generationConfig previous_response_id cache_control";

pub fn is_mistral(model: &str) -> bool {
    model.contains("stral")
}

pub fn request<'a>(call: &Call, body: &'a Value) -> Result<Asked<'a>, Fault> {
    let model = call.model.as_str();
    require!(!model.is_empty(), "You must provide a model parameter.");
    require!(!items(&body["messages"]).is_empty(), "'messages' must be an array with at least one message.");
    rules::no_foreign_fields(body, FOREIGN_FIELDS)?;
    rules::openai_sampling(model, body)?;
    require!(
        body["max_tokens"].is_null() || !rules::is_openai_reasoning_model(model),
        "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
    );
    require!(call.streamed || body["stream_options"].is_null(), "'stream_options' is only allowed with 'stream'.");
    require!(items(&body["stop"]).len() <= 4, "Invalid 'stop': at most 4 sequences are allowed.");

    let mut asked = Asked {
        tools: tools(body)?,
        format: format(&body["response_format"])?,
        output_cap: body["max_completion_tokens"].as_u64().or(body["max_tokens"].as_u64()),
        must_reason: model.starts_with("deepseek"),
        ..Asked::default()
    };
    let mut open = OpenCalls::default();
    let mut previous_role = "";
    for message in items(&body["messages"]) {
        rules::one_of("role", &message["role"], "system developer user assistant tool")?;
        let role = string(&message["role"]);
        content(model, role, message)?;
        if role != "tool" {
            open.require_none()?;
        }
        let abrupt = is_mistral(model) && (previous_role, role) == ("tool", "user");
        require!(!abrupt, "Unexpected role 'user' after role 'tool'");
        require!(role != "developer" || !model.starts_with("deepseek"), "Unknown variant `developer` for 'role'.");
        match role {
            "assistant" => {
                tool_calls(model, message, &mut open)?;
                asked.assistant_said(text_of(&message["content"]));
            }
            "tool" => {
                open.close(string(&message["tool_call_id"]))?;
                asked.results_since.push(text_of(&message["content"]));
            }
            "user" => asked.user_text_since += &text_of(&message["content"]),
            _ => {}
        }
        previous_role = role;
    }
    open.require_none()?;
    Ok(asked)
}

fn content(model: &str, role: &str, message: &Value) -> Checked {
    let content = &message["content"];
    let only_calls = role == "assistant" && !items(&message["tool_calls"]).is_empty();
    let present = content.is_string() || !items(content).is_empty();
    require!(present || only_calls, "Invalid 'content' of a {role} message: expected a string or a list of parts.");
    for part in items(content) {
        let allowed = match role {
            "user" => "text image_url input_audio file",
            "assistant" if is_mistral(model) => "text thinking",
            "assistant" => "text refusal",
            _ => "text",
        };
        rules::one_of("content.type", &part["type"], allowed)?;
        require!(part["type"] != "image_url" || part["image_url"]["url"].is_string(), "Missing 'image_url.url'.");
    }
    Ok(())
}

fn tool_calls<'a>(model: &str, message: &'a Value, open: &mut OpenCalls<'a>) -> Checked {
    require!(
        message["tool_calls"].as_array().is_none_or(|calls| !calls.is_empty()),
        "Invalid 'tool_calls': empty array."
    );
    for call in items(&message["tool_calls"]) {
        let id = string(&call["id"]);
        require!((1..=40).contains(&id.len()), "Invalid 'tool_calls.id': expected 1 to 40 characters, got '{id}'.");
        let nine = id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric());
        require!(nine || !is_mistral(model), "Tool call id was {id} but must be a-z, A-Z, 0-9, with a length of 9.");
        require!(
            message["reasoning_content"].is_string() || !model.starts_with("deepseek"),
            "The `reasoning_content` in the thinking mode must be passed back to the API."
        );
        rules::one_of("tool_calls.type", &call["type"], "function")?;
        rules::plain_name("tool_calls.function.name", &call["function"]["name"], 64)?;
        require!(call["function"]["arguments"].is_string(), "Invalid 'function.arguments': expected a string.");
        let foreign = call["extra_content"]["google"].is_object() && !model.starts_with("gemini");
        require!(!foreign, "Unknown parameter: 'tool_calls.extra_content' with its thought signature.");
        open.open(id);
    }
    Ok(())
}

fn tools(body: &Value) -> Result<Vec<Tool<'_>>, Fault> {
    require!(body["tools"].as_array().is_none_or(|tools| !tools.is_empty()), "Invalid 'tools': empty array.");
    for field in ["tool_choice", "parallel_tool_calls"] {
        require!(body[field].is_null() || body["tools"].is_array(), "'{field}' is only allowed with 'tools'.");
    }
    let choice = &body["tool_choice"];
    if !choice.is_null() && !choice["function"]["name"].is_string() {
        rules::one_of("tool_choice", choice, "none auto required")?;
    }
    let mut tools = Vec::new();
    for tool in items(&body["tools"]) {
        rules::one_of("tools.type", &tool["type"], "function")?;
        let function = &tool["function"];
        let name = rules::plain_name("tools.function.name", &function["name"], 64)?;
        rules::openai_schema(name, &function["parameters"], &function["strict"])?;
        tools.push(Tool::function(name, &function["parameters"]));
    }
    Ok(if choice == "none" { Vec::new() } else { tools })
}

fn format(format: &Value) -> Result<Option<&Value>, Fault> {
    let spec = &format["json_schema"];
    if format["type"] == "json_schema" {
        let name = rules::plain_name("response_format.json_schema.name", &spec["name"], 64)?;
        rules::openai_schema(name, &spec["schema"], &spec["strict"])?;
    }
    Ok(string(&format["type"]).starts_with("json").then_some(&spec["schema"]))
}
