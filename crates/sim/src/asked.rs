use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::Value;

use crate::Call;

/// What a simulated model needs to know of a request, whichever API it came in.
#[derive(Debug, Default)]
pub struct Asked<'a> {
    pub tools: Vec<Tool<'a>>,
    /// The schema of a structured answer; `null` for any JSON object.
    pub format: Option<&'a Value>,
    pub output_cap: Option<u64>,
    /// The next request of a tool loop would be refused if this answer had no reasoning.
    pub must_reason: bool,
    pub last_answer: String,
    pub user_text_since: String,
    pub results_since: Vec<String>,
}

impl Asked<'_> {
    pub fn assistant_said(&mut self, text: String) {
        self.last_answer = text;
        self.user_text_since.clear();
        self.results_since.clear();
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Tool<'a> {
    pub name: &'a str,
    pub schema: &'a Value,
    pub namespace: Option<&'a str>,
    /// Takes plain text rather than JSON arguments.
    pub free_form: bool,
}

impl<'a> Tool<'a> {
    pub fn function(name: &'a str, schema: &'a Value) -> Self {
        Self { name, schema, namespace: None, free_form: false }
    }
}

impl Call {
    /// Signs `text` so that only the same API under the same key accepts it: each key is an account of its own.
    /// The result is valid base64, with the two characters that its URL-safe form spells otherwise.
    pub(crate) fn sign(&self, text: &str) -> String {
        let mut hasher = DefaultHasher::new();
        (self.api, &self.key, text).hash(&mut hasher);
        format!("Sim+{:016x}Sig/", hasher.finish())
    }

    pub(crate) fn input_tokens(&self) -> usize {
        self.body.len().div_ceil(4)
    }
}

/// The items of an array; none for anything else.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The string; empty for anything else.
pub fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The text of content that is a string or a list of parts.
pub fn text_of(content: &Value) -> String {
    match content {
        Value::String(text) => text.clone(),
        parts => items(parts).iter().filter(|part| part["thought"] != true).map(|part| string(&part["text"])).collect(),
    }
}
