//! Finds what an error says, in whichever envelope it came.

use http::HeaderMap;
use serde_json::Value;

use super::numbers;
use crate::Reason;

const LONGEST_MESSAGE: usize = 8 << 10;
/// Enough for a failed response that repeats the request's instructions and tools.
const LONGEST_JSON: usize = 4 << 20;
const MOST_TEXTS: usize = 16;
const DEEPEST: u8 = 12;

#[derive(Default)]
pub struct Report {
    /// Prose, outermost first.
    pub messages: Vec<String>,
    /// Names such as `overloaded_error`.
    pub codes: Vec<String>,
    /// Says which limit was met, never whether one was.
    pub context: Vec<String>,
    /// Fields that may hold a retry hint, by their names in lower case without separators.
    pub timing: Vec<(String, String)>,
    /// An HTTP status stated in the body.
    pub status: Option<u16>,
    /// What a vendor's own error number means.
    pub numbered: Option<Reason>,
    pub is_json: bool,
}

impl Report {
    pub fn read(headers: &HeaderMap, body: &[u8]) -> Self {
        let mut report = Self::default();
        let body = String::from_utf8_lossy(&body[..body.len().min(LONGEST_JSON)]);
        report.text(without_event_framing(body.trim_start_matches('\u{feff}').trim()), DEEPEST);
        if let Some(kind) = headers.get("x-amzn-errortype").and_then(|kind| kind.to_str().ok()?.split(':').next()) {
            keep(&mut report.codes, kind);
        }
        let closing_number = |message: &String| message.strip_suffix(')')?.rsplit_once('(')?.1.parse().ok();
        let minimax = report.messages.first().and_then(closing_number).and_then(numbers::minimax);
        Self { numbered: report.numbered.or(minimax), ..report }
    }

    /// The provider's words, for people.
    pub fn message(&self) -> Option<String> {
        let texts = if self.messages.is_empty() { &self.codes } else { &self.messages };
        let mut message = texts.join(": ");
        message.truncate(message.floor_char_boundary(LONGEST_MESSAGE));
        Some(message).filter(|message| !message.is_empty())
    }

    /// Prose, a web page, or JSON, which proxies wrap in strings.
    fn text(&mut self, text: &str, depth: u8) {
        let text = text.trim();
        match serde_json::Deserializer::from_str(text).into_iter::<Value>().next() {
            Some(Ok(json)) if json.is_object() || json[0].is_object() => {
                self.is_json = true;
                self.value(&json, depth);
                // In an unknown envelope the JSON itself is the message, unless it holds a model's answer.
                if self.messages.is_empty() && self.codes.is_empty() && json.get("choices").is_none() {
                    keep(&mut self.messages, text);
                }
            }
            _ => keep(&mut self.messages, page_title(text).unwrap_or(text)),
        }
    }

    fn value(&mut self, value: &Value, depth: u8) {
        let Some(depth) = depth.checked_sub(1) else { return };
        match value {
            Value::String(text) => self.text(text, depth),
            Value::Array(items) => items.iter().take(MOST_TEXTS).for_each(|item| self.value(item, depth)),
            Value::Object(members) => {
                // A validation error's `loc` is the only sign of which field it means.
                if let (Some(path), Some(message)) = (value["loc"].as_array(), value["msg"].as_str()) {
                    let path: Vec<_> = path.iter().filter_map(scalar).collect();
                    return keep(&mut self.messages, &format!("{message} at `{}`", path.join(".")));
                }
                members.iter().for_each(|(name, member)| self.member(&plain_name(name), member, depth));
            }
            _ => {}
        }
    }

    /// Only known members are read, since others may hold the request or the model's output.
    fn member(&mut self, name: &str, value: &Value, depth: u8) {
        match name {
            "error" | "errors" | "message" | "msg" | "errormessage" | "errormsg" | "errmsg" | "errordescription"
            | "statusmsg" | "detail" | "details" | "title" | "metadata" | "raw" | "innererror" | "violations"
            | "headers" | "responsemetadata" | "originalmessage" | "cause" => self.value(value, depth),
            "baseresp" => {
                self.numbered = value["status_code"].as_u64().and_then(numbers::minimax);
                self.value(&value["status_msg"], depth);
            }
            "response" | "xgroq" | "data" => self.value(value.get("error").unwrap_or(&value["Error"]), depth),
            "retrydelay" if value.is_object() => self.member(name, &value["seconds"], depth),
            "choices" => self.value(&value[0]["error"], depth),
            _ => scalar(value).into_iter().for_each(|text| self.field(name, text)),
        }
    }

    fn field(&mut self, name: &str, text: String) {
        match name {
            "code" | "type" | "status" | "reason" | "name" | "errorcode" | "errortype" | "statuscode" | "httpcode"
            | "limitsource" => match text.parse::<u64>() {
                Ok(status @ 400..600) => self.status = self.status.or(u16::try_from(status).ok()),
                Ok(number) => self.numbered = self.numbered.or(numbers::zai(number)),
                Err(_) if text == "error" => {}
                Err(_) => keep(&mut self.codes, &text),
            },
            "quotaid" | "quotametric" | "quotalimit" => keep(&mut self.context, &format!("{name} {text}")),
            _ if self.timing.len() < MOST_TEXTS
                && ["retry", "reset", "ratelimit", "estimatedtime"].iter().any(|word| name.contains(word)) =>
            {
                self.timing.push((name.to_owned(), text));
            }
            _ => {}
        }
    }
}

pub fn plain_name(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphanumeric).map(|letter| letter.to_ascii_lowercase()).collect()
}

fn keep(texts: &mut Vec<String>, text: &str) {
    let text = text[..text.floor_char_boundary(LONGEST_MESSAGE)].trim();
    if !text.is_empty() && texts.len() < MOST_TEXTS && !texts.iter().any(|kept| kept == text) {
        texts.push(text.to_owned());
    }
}

fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

/// Some hosts frame even a failed request's body as an event.
fn without_event_framing(body: &str) -> &str {
    let is_framed = ["data:", "event:", "id:", "error: {", ":"].iter().any(|field| body.starts_with(field));
    body.find('{').filter(|_| is_framed).map_or(body, |start| &body[start..])
}

/// What a web page says of itself. The rest is markup, scripts and general advice.
fn page_title(text: &str) -> Option<&str> {
    let markup = text.starts_with('<').then(|| text.to_ascii_lowercase())?;
    let inside = |tag: &str| {
        let opening = markup.find(&format!("<{tag}"))?;
        let start = opening + markup[opening..].find('>')? + 1;
        Some(text[start..start + markup[start..].find('<')?].trim()).filter(|title| !title.is_empty())
    };
    let untitled = || {
        ["<html", "<!doctype"].iter().any(|tag| markup.contains(tag)).then_some("A web page came instead of an answer.")
    };
    ["title", "h1", "message"].into_iter().find_map(inside).or_else(untitled)
}
