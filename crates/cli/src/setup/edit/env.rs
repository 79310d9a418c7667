use std::ops::Range;

use config::dotenv::{normalize_text, parse_node_entries};
use serde_json::Value;

use super::Syntax;

/// The `.env` file of a Node.js program. The text is empty or ends with a newline.
pub struct Env(String);

impl Env {
    pub fn parse(text: &str) -> Env {
        Env(normalize_text(text).lines().flat_map(|line| [line, "\n"]).collect())
    }

    /// The last assignment of a variable takes effect.
    fn find_span(&self, path: &[String]) -> Option<Range<usize>> {
        parse_node_entries(&self.0).filter(|entry| path == [entry.name]).last().map(|entry| entry.span)
    }
}

impl Syntax for Env {
    fn value(&self) -> Value {
        parse_node_entries(&self.0).map(|entry| (entry.name, entry.value)).collect()
    }

    fn text(&self) -> String {
        self.0.clone()
    }

    fn written(&self, path: &[String]) -> Option<String> {
        Some(self.0[self.find_span(path)?].to_owned())
    }

    fn set(&mut self, path: &[String], value: &Value) -> Option<()> {
        let value = value.as_str().filter(|value| !value.contains(['\n', '\r']))?;
        let is_plain = value.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:/+=@,".contains(c));
        let quote = if is_plain {
            ""
        } else if value.contains('\'') {
            "\""
        } else {
            "'"
        };
        self.set_written(path, &format!("{}={quote}{value}{quote}", path.first()?))
    }

    fn set_written(&mut self, path: &[String], written: &str) -> Option<()> {
        match self.find_span(path) {
            Some(span) => self.0.replace_range(span, written),
            None => self.0.extend([written, "\n"]),
        }
        Some(())
    }

    fn remove(&mut self, path: &[String]) {
        if let Some(span) = self.find_span(path) {
            self.0.replace_range(span.start..=span.end, "");
        }
    }
}
