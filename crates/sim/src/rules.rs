//! Checks that several providers make.

use serde_json::Value;

use crate::asked::{items, string};
use crate::dialect::Fault;

pub type Checked = Result<(), Fault>;

/// Refuses the request with a formatted message unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {{
        let holds: bool = $condition;
        if !holds {
            return Err($crate::dialect::Fault::Invalid(format!($($message)+)));
        }
    }};
}
pub(crate) use require;

/// Refuses fields that belong to another API. Wholly unknown ones pass, standing in for a vendor's newest.
pub fn no_foreign_fields(object: &Value, foreign: &str) -> Checked {
    for field in foreign.split_whitespace() {
        require!(object.get(field).is_none(), "Unknown parameter: '{field}'.");
    }
    Ok(())
}

pub fn one_of(what: &str, value: &Value, allowed: &str) -> Checked {
    let known = allowed.split_whitespace().any(|name| value == name);
    require!(known, "Invalid value for '{what}': {value}. Supported values are: {allowed}.");
    Ok(())
}

pub fn in_range(object: &Value, field: &str, most: f64) -> Checked {
    let fits = object[field].is_null() || object[field].as_f64().is_some_and(|value| (0.0..=most).contains(&value));
    require!(fits, "Invalid '{field}': must be between 0 and {most}.");
    Ok(())
}

/// A name or id of letters, digits, `_` and `-`.
pub fn plain_name<'a>(what: &str, name: &'a Value, longest: usize) -> Result<&'a str, Fault> {
    let name = string(name);
    let plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    require!(
        plain && (1..=longest).contains(&name.len()),
        "{what}: String should match pattern '^[a-zA-Z0-9_-]{{1,{longest}}}$', got '{name}'"
    );
    Ok(name)
}

/// The schema and every schema inside it.
pub fn subschemas(schema: &Value) -> Vec<&Value> {
    let mut all = vec![schema];
    let mut visited = 0;
    while let Some(&schema) = all.get(visited) {
        visited += 1;
        all.extend(schema.get("items"));
        for list in ["anyOf", "oneOf", "allOf"] {
            all.extend(items(&schema[list]));
        }
        for map in ["properties", "$defs"] {
            all.extend(schema[map].as_object().into_iter().flat_map(|members| members.values()));
        }
    }
    all
}

/// OpenAI's demands on a function's parameters or an answer's schema.
pub fn openai_schema(name: &str, schema: &Value, strict: &Value) -> Checked {
    let is_object = schema.is_null() || schema["type"] == "object" || schema.as_object().is_some_and(|s| s.is_empty());
    require!(is_object, "Invalid schema for '{name}': schema must be a JSON Schema of 'type: \"object\"'.");
    for schema in subschemas(schema) {
        let capitals = string(&schema["type"]).contains(char::is_uppercase);
        require!(!capitals, "Invalid schema for '{name}': {} is not a valid type.", schema["type"]);
        if strict != true || schema["type"] != "object" {
            continue;
        }
        let closed = schema["additionalProperties"] == false;
        require!(closed, "Invalid schema for '{name}': 'additionalProperties' is required to be supplied and false.");
        for property in schema["properties"].as_object().into_iter().flat_map(|members| members.keys()) {
            let listed = items(&schema["required"]).iter().any(|required| required == property);
            require!(listed, "Invalid schema for '{name}': 'required' is missing '{property}'.");
        }
    }
    Ok(())
}

pub fn is_openai_reasoning_model(model: &str) -> bool {
    ["gpt-5", "o1", "o3", "o4"].iter().any(|family| model.starts_with(family))
}

pub fn openai_sampling(model: &str, body: &Value) -> Checked {
    for field in ["temperature", "top_p"] {
        let refused = is_openai_reasoning_model(model) && body[field].as_f64().is_some_and(|value| value != 1.0);
        require!(!refused, "Unsupported parameter: '{field}' is not supported with this model.");
    }
    in_range(body, "temperature", 2.0)?;
    in_range(body, "top_p", 1.0)
}

/// Tool calls that still wait for their results.
#[derive(Default)]
pub struct OpenCalls<'a>(Vec<&'a str>);

impl<'a> OpenCalls<'a> {
    pub fn open(&mut self, id: &'a str) {
        self.0.push(id);
    }

    pub fn close(&mut self, id: &str) -> Checked {
        let position = self.0.iter().position(|open| *open == id);
        let orphan = || Fault::Invalid(format!("The tool result '{id}' answers no tool call just before it."));
        self.0.remove(position.ok_or_else(orphan)?);
        Ok(())
    }

    pub fn require_none(&self) -> Checked {
        require!(self.0.is_empty(), "Tool calls must be followed at once by their results: {}.", self.0.join(", "));
        Ok(())
    }
}
