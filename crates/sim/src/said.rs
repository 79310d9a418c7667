//! What a simulated model says, before an API has given it a shape.

use serde_json::{Map, Value, json};

use crate::asked::{Asked, items, string};
use crate::{Answer, ToolUse};

const DEFAULT_ANSWER: &str = include_str!("default_answer.md").trim_ascii_end();
const LEAST_REPEAT: usize = 24;

#[derive(Debug, Default)]
pub struct Said {
    pub reasoning: String,
    pub text: String,
    pub calls: Vec<ToolCall>,
    /// The request's output cap ended the text.
    pub capped: bool,
}

#[derive(Clone, Debug)]
pub struct ToolCall {
    pub name: String,
    pub namespace: Option<String>,
    pub free_form: bool,
    pub arguments: Value,
}

impl ToolCall {
    /// The arguments as text: JSON, or a free-form tool's input.
    pub fn input(&self) -> String {
        match &self.arguments {
            Value::String(input) if self.free_form => input.clone(),
            arguments => arguments.to_string(),
        }
    }

    pub fn input_in_halves(&self) -> [String; 2] {
        let mut first = self.input();
        let second = first.split_off(first.floor_char_boundary(first.len() / 2));
        [first, second]
    }
}

impl Said {
    pub fn new(answer: &Answer, asked: &Asked<'_>) -> Self {
        let reasoning = answer.reasoning.clone().unwrap_or_default();
        if let Some(wanted) = answer.tool.as_ref().filter(|_| asked.results_since.is_empty())
            && let Some(call) = call_of(wanted, asked)
        {
            let unreasoned = reasoning.is_empty() && asked.must_reason;
            return Self {
                reasoning: if unreasoned { "A tool can tell me.".to_owned() } else { reasoning },
                text: String::new(),
                calls: vec![call; 1 + wanted.extra_calls],
                capped: false,
            };
        }
        let whole = answer.text.clone().unwrap_or_else(|| default_text(asked));
        let text = continuation(&whole, asked).unwrap_or(&whole);
        let cap = asked.output_cap.and_then(|cap| usize::try_from(cap).ok()).unwrap_or(usize::MAX);
        let kept: String = words(text).take(cap).collect();
        Self { reasoning, capped: kept.len() < text.len(), text: kept, calls: Vec::new() }
    }

    /// A word is a token here.
    pub fn reasoning_tokens(&self) -> usize {
        words(&self.reasoning).count()
    }

    /// Reasoning included.
    pub fn output_tokens(&self) -> usize {
        self.reasoning_tokens() + words(&self.text).count() + 10 * self.calls.len()
    }
}

/// Each word with the space after it.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split_inclusive(' ')
}

fn call_of(wanted: &ToolUse, asked: &Asked<'_>) -> Option<ToolCall> {
    let tool = asked.tools.iter().find(|tool| wanted.name.as_ref().is_none_or(|name| name == tool.name))?;
    let made_up = || if tool.free_form { json!("simulated") } else { sample(tool.schema) };
    Some(ToolCall {
        name: tool.name.to_owned(),
        namespace: tool.namespace.map(str::to_owned),
        free_form: tool.free_form,
        arguments: wanted.arguments.clone().unwrap_or_else(made_up),
    })
}

fn default_text(asked: &Asked<'_>) -> String {
    match asked.format {
        Some(schema) => sample(schema).to_string(),
        None if asked.results_since.is_empty() => DEFAULT_ANSWER.to_owned(),
        None => format!("This is a simulated answer. The tool returned: {}", asked.results_since.join(", ")),
    }
}

/// The rest of `whole` from a few words before the cut, if the request asks to go on with its beginning.
fn continuation<'a>(whole: &'a str, asked: &Asked<'_>) -> Option<&'a str> {
    let so_far = asked.last_answer.as_str();
    let request = asked.user_text_since.to_lowercase();
    let asks_for_more = ["continue", "the rest", "go on"].iter().any(|phrase| request.contains(phrase));
    if !asks_for_more || so_far.is_empty() || !whole.starts_with(so_far) {
        return None;
    }
    let before_repeat = &so_far[..so_far.floor_char_boundary(so_far.len().saturating_sub(LEAST_REPEAT))];
    Some(&whole[before_repeat.rfind(' ').map_or(0, |space| space + 1)..])
}

/// A small value that fits the schema.
fn sample(schema: &Value) -> Value {
    if let Some(choice) = schema.get("const").or(items(&schema["enum"]).first()) {
        return choice.clone();
    }
    match string(&schema["type"]).to_lowercase().as_str() {
        "string" => json!("simulated"),
        "integer" | "number" => json!(1),
        "boolean" => json!(true),
        "array" => json!([]),
        _ => {
            let members = items(&schema["required"]).iter().map(string);
            members.map(|name| (name.to_owned(), sample(&schema["properties"][name]))).collect::<Map<_, _>>().into()
        }
    }
}
