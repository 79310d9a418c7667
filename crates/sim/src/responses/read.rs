use serde_json::Value;

use super::{REASONED, id_prefix};
use crate::Call;
use crate::asked::{Asked, Tool, items, string, text_of};
use crate::dialect::Fault;
use crate::rules::{self, Checked, OpenCalls, require};

const FOREIGN_FIELDS: &str = "messages system contents max_tokens max_completion_tokens stop stop_sequences n seed top_k \
    response_format reasoning_effort thinking output_config generationConfig cache_control";

pub fn request<'a>(call: &Call, body: &'a Value) -> Result<Asked<'a>, Fault> {
    require!(!call.model.is_empty(), "Missing required parameter: 'model'.");
    let input = &body["input"];
    require!(input.is_string() || !items(input).is_empty(), "Missing required parameter: 'input'.");
    rules::no_foreign_fields(body, FOREIGN_FIELDS)?;
    rules::openai_sampling(&call.model, body)?;
    let output_cap = body["max_output_tokens"].as_u64();
    require!(output_cap.is_none_or(|cap| cap >= 16), "Invalid 'max_output_tokens': expected a value >= 16.");
    let previous = body["previous_response_id"].as_str();
    if let Some(id) = previous {
        require!(id.starts_with(&id_prefix(call, "resp")), "Previous response with id '{id}' not found.");
    }
    let format = &body["text"]["format"];
    if format["type"] == "json_schema" {
        let name = rules::plain_name("text.format.name", &format["name"], 64)?;
        rules::openai_schema(name, &format["schema"], &format["strict"])?;
    }

    let mut asked = Asked {
        format: string(&format["type"]).starts_with("json").then_some(&format["schema"]),
        output_cap,
        user_text_since: string(input).to_owned(),
        ..Asked::default()
    };
    tools(&body["tools"], None, &mut asked.tools)?;
    let choice = &body["tool_choice"];
    rules::no_foreign_fields(choice, "function")?;
    if choice == "none" {
        asked.tools.clear();
    }
    let mut history = History {
        call,
        open: OpenCalls::default(),
        stored: body["store"] != false,
        chained: previous.is_some(),
        reasoned: false,
    };
    items(input).iter().try_for_each(|item| history.read(item, &mut asked))?;
    history.open.require_none()?;
    let dangling = items(input).last().is_some_and(|last| last["type"] == "reasoning");
    require!(!dangling, "An item of type 'reasoning' was provided without its required following item.");
    Ok(asked)
}

struct History<'a, 'c> {
    call: &'c Call,
    open: OpenCalls<'a>,
    stored: bool,
    /// Earlier items, calls among them, are on the server.
    chained: bool,
    /// A reasoning item has come since the last input.
    reasoned: bool,
}

impl<'a> History<'a, '_> {
    fn read(&mut self, item: &'a Value, asked: &mut Asked<'_>) -> Checked {
        match item["type"].as_str().unwrap_or("message") {
            "message" if item["role"] == "assistant" => {
                self.output_id(item, "msg")?;
                parts(&item["content"], "output_text refusal")?;
                asked.assistant_said(text_of(&item["content"]));
            }
            "message" => {
                rules::one_of("role", &item["role"], "user system developer")?;
                parts(&item["content"], "input_text input_image input_file")?;
                self.open.require_none()?;
                self.reasoned = false;
                asked.user_text_since += &text_of(&item["content"]);
            }
            "reasoning" => self.reasoning(item)?,
            kind @ ("function_call" | "custom_tool_call") => {
                let (prefix, field) = if kind == "function_call" { ("fc", "arguments") } else { ("ctc", "input") };
                self.output_id(item, prefix)?;
                rules::plain_name("input.name", &item["name"], 64)?;
                require!(item[field].is_string(), "Invalid type for '{field}': expected a string.");
                let id = string(&item["call_id"]);
                require!((1..=64).contains(&id.len()), "Invalid 'call_id': expected 1 to 64 characters, got '{id}'.");
                self.open.open(id);
                asked.assistant_said(String::new());
            }
            "function_call_output" | "custom_tool_call_output" => {
                self.open
                    .close(string(&item["call_id"]))
                    .or_else(|orphan| if self.chained { Ok(()) } else { Err(orphan) })?;
                parts(&item["output"], "input_text input_image input_file")?;
                self.reasoned = false;
                asked.results_since.push(text_of(&item["output"]));
            }
            "item_reference" => self.look_up(string(&item["id"]))?,
            _ => rules::one_of("input.type", &item["type"], "web_search_call compaction")?,
        }
        Ok(())
    }

    fn output_id(&self, item: &Value, prefix: &str) -> Checked {
        let Some(id) = item["id"].as_str() else { return Ok(()) };
        require!(
            id.starts_with(prefix) && id.len() <= 64,
            "Invalid 'id': '{id}'. Expected an ID that begins with '{prefix}'."
        );
        require!(
            self.reasoned || !id.ends_with(REASONED),
            "Item '{id}' was provided without its required 'reasoning' item."
        );
        Ok(())
    }

    fn reasoning(&mut self, item: &Value) -> Checked {
        require!(item["summary"].is_array(), "Missing required parameter: 'summary'.");
        self.reasoned = true;
        match item["encrypted_content"].as_str() {
            Some(content) => require!(content == self.call.sign(""), "The encrypted content could not be verified."),
            None => self.look_up(string(&item["id"]))?,
        }
        Ok(())
    }

    fn look_up(&self, id: &str) -> Checked {
        let kind = id.split('_').next().unwrap_or_default();
        if self.stored && id.starts_with(&id_prefix(self.call, kind)) {
            return Ok(());
        }
        Err(Fault::NotFound(format!("Item with id '{id}' not found. Items are not persisted when `store` is false.")))
    }
}

fn parts(content: &Value, allowed: &str) -> Checked {
    require!(content.is_string() || content.is_array(), "Invalid content: expected a string or a list of parts.");
    for part in items(content) {
        rules::one_of("content.type", &part["type"], allowed)?;
        rules::no_foreign_fields(part, "cache_control")?;
        require!(!part["image_url"].is_object(), "Invalid type for 'image_url': expected a string.");
    }
    Ok(())
}

fn tools<'a>(list: &'a Value, namespace: Option<&'a str>, found: &mut Vec<Tool<'a>>) -> Checked {
    for tool in items(list) {
        rules::no_foreign_fields(tool, "function input_schema")?;
        match string(&tool["type"]) {
            "namespace" => tools(&tool["tools"], Some(rules::plain_name("tools.name", &tool["name"], 64)?), found)?,
            kind @ ("function" | "custom") => {
                let name = rules::plain_name("tools.name", &tool["name"], 64)?;
                rules::openai_schema(name, &tool["parameters"], &tool["strict"])?;
                found.push(Tool { name, schema: &tool["parameters"], namespace, free_form: kind == "custom" });
            }
            "" => require!(false, "Missing required parameter: 'tools.type'."),
            _hosted => {}
        }
    }
    Ok(())
}
