//! Detects text that is blank, or that is only a tool call which the server failed to parse.

use crate::response::event_buffer::think_tags::ThinkTags;
use crate::response::tool_calls::DeclaredTools;
use json::{Index, Kind, Str, Value};

/// The openings of tool calls in chat templates, without whitespace.
const CALL_OPENINGS: [&str; 16] = [
    "<tool_call",
    "<tool_use>",
    "<function=",
    "<function_call",
    "<start_function_call>",
    "<invokename=",
    "<minimax:tool_call>",
    "<seed:tool_call>",
    "<|tool_call",
    "<|python_tag|>",
    "<|channel|>commentaryto=",
    "<|start|>assistant<|channel|>commentaryto=",
    "<｜tool▁call",
    "<｜DSML｜",
    "[TOOL_CALLS]",
    "[TOOL_REQUEST]",
];
/// The opening and closing delimiters around calls in JSON. The first match applies.
const JSON_DELIMITERS: [(&str, &str); 4] = [("```json", "```"), ("```", "```"), ("<tools>", "</tools>"), ("", "")];
const NAME_OPENING: &str = r#"{"name":""#;
const FUNCTION_OPENING: &str = r#"{"type":"function","#;
/// Enough for a delimiter, indentation and a tool name of 64 bytes.
const MAX_OPENING_BYTES: usize = 128;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum TextState {
    /// No text other than whitespace and a leading think block has arrived.
    #[default]
    Blank,
    /// The text so far is a prefix of an opening.
    Undecided,
    /// The text starts with an opening.
    Opened,
    Plain,
}

#[derive(Debug, Default)]
pub(crate) struct MarkupDetector {
    state: TextState,
    /// The text after any leading think block, while it may be markup.
    text: String,
    /// Set if the text starts with `<`.
    think_tags: Option<ThinkTags>,
    /// The leading think block has content other than whitespace.
    has_inline_reasoning: bool,
    /// The escaped reasoning, from the first delta that may contain a tag.
    reasoning: Vec<u8>,
}

impl MarkupDetector {
    /// The continuation of interrupted text is never markup.
    pub fn new(is_continuation: bool) -> Self {
        Self { state: if is_continuation { TextState::Plain } else { TextState::Blank }, ..Self::default() }
    }

    #[inline]
    pub fn push_text(&mut self, escaped: &[u8], tools: DeclaredTools<'_>) {
        if self.state == TextState::Plain {
            return;
        }
        let is_inside_block =
            self.has_inline_reasoning && self.think_tags.as_ref().is_some_and(ThinkTags::is_inside_block);
        if self.is_blank() && escaped.first().is_some_and(u8::is_ascii_alphanumeric) {
            self.state = TextState::Plain;
        } else if !is_inside_block || may_contain_tag(escaped) {
            self.push_decoded(&Str::from_escaped(escaped).decode(), tools);
        }
    }

    pub fn push_reasoning(&mut self, escaped: &[u8]) {
        if self.is_blank() && (!self.reasoning.is_empty() || may_contain_tag(escaped)) {
            self.reasoning.extend_from_slice(escaped);
        }
    }

    pub fn is_blank(&self) -> bool {
        self.state == TextState::Blank && self.think_tags.is_none()
    }

    pub fn is_empty_think_block(&self) -> bool {
        !self.has_inline_reasoning && self.think_tags.as_ref().is_some_and(ThinkTags::is_after_block)
    }

    /// Whether the text must be withheld, so that the attempt can fail before the client has any of it.
    pub fn may_be_markup(&self) -> bool {
        match self.state {
            TextState::Blank => self.think_tags.is_some() && !self.has_inline_reasoning,
            TextState::Undecided | TextState::Opened => true,
            TextState::Plain => false,
        }
    }

    /// Whether the complete text is only the markup of a call to a declared tool, or is blank after reasoning that ends
    /// with such markup.
    pub fn is_call_markup(&self, tools: DeclaredTools<'_>) -> bool {
        match self.state {
            TextState::Opened => is_call(self.text.trim_end(), tools),
            TextState::Blank if self.is_blank() && tools.expects_calls() => {
                let reasoning = Str::from_escaped(&self.reasoning).decode();
                let reasoning = reasoning.trim_end();
                let offsets =
                    CALL_OPENINGS.iter().flat_map(|opening| [reasoning.find(opening), reasoning.rfind(opening)]);
                reasoning.ends_with('>') && offsets.flatten().any(|offset| is_tagged_call(&reasoning[offset..], tools))
            }
            _ => false,
        }
    }

    fn push_decoded(&mut self, delta: &str, tools: DeclaredTools<'_>) {
        if self.is_blank() && delta.trim_start().starts_with('<') {
            self.think_tags = Some(ThinkTags::default());
        }
        let Some(think_tags) = self.think_tags.as_mut().filter(|think_tags| !think_tags.is_over()) else {
            return self.push_answer(delta, tools);
        };
        let [(_, reasoning), (_, answer)] = think_tags.push(delta);
        if !self.has_inline_reasoning && !reasoning.trim().is_empty() {
            self.has_inline_reasoning = true;
            if !tools.expects_calls() {
                self.state = TextState::Plain;
            }
        }
        self.push_answer(&answer, tools);
    }

    fn push_answer(&mut self, delta: &str, tools: DeclaredTools<'_>) {
        match self.state {
            TextState::Plain => return,
            TextState::Opened => return self.text.push_str(delta),
            TextState::Undecided => self.text.push_str(delta),
            TextState::Blank => match delta.trim_start() {
                "" => return,
                start if start.starts_with(['<', '[', '{', '`']) && tools.expects_calls() => self.text.push_str(start),
                _ => return self.state = TextState::Plain,
            },
        }
        let start = &self.text[..self.text.floor_char_boundary(MAX_OPENING_BYTES)];
        self.state = match classify_opening(&start.split_whitespace().collect::<String>(), tools) {
            TextState::Undecided if self.text.len() >= MAX_OPENING_BYTES => TextState::Plain,
            state => state,
        };
    }
}

/// Go's JSON encoder escapes `<`.
fn may_contain_tag(escaped: &[u8]) -> bool {
    memchr::memchr2_iter(b'<', b'\\', escaped)
        .any(|offset| escaped[offset] == b'<' || escaped[offset..].starts_with(br"\u003"))
}

/// `start` is the start of the text, without whitespace.
fn classify_opening(start: &str, tools: DeclaredTools<'_>) -> TextState {
    if CALL_OPENINGS.iter().any(|opening| start.starts_with(opening)) {
        return TextState::Opened;
    }
    let mut openings = CALL_OPENINGS.into_iter().chain(JSON_DELIMITERS.map(|(opening, _)| opening));
    if openings.any(|opening| opening.starts_with(start)) {
        return TextState::Undecided;
    }
    let classify_name = |text: &str, terminator: char| match text
        .split_at(text.find(is_name_separator).unwrap_or(text.len()))
    {
        (_, "") => TextState::Undecided,
        (name, rest) if rest.starts_with(terminator) && tools.contains(Str::from_escaped(name)) => TextState::Opened,
        _ => TextState::Plain,
    };
    let json = JSON_DELIMITERS.iter().find_map(|(opening, _)| start.strip_prefix(opening)).unwrap_or(start);
    let object = json.strip_prefix('[').unwrap_or(json);
    if let Some(name) = object.strip_prefix(NAME_OPENING) {
        classify_name(name, '"')
    } else if object.starts_with(FUNCTION_OPENING) {
        TextState::Opened
    } else if NAME_OPENING.starts_with(object) || FUNCTION_OPENING.starts_with(object) {
        TextState::Undecided
    } else {
        // Llama writes calls as a Python list.
        start.strip_prefix('[').map_or(TextState::Plain, |name| classify_name(name, '('))
    }
}

/// `text` starts with an opening that `classify_opening` accepted.
fn is_call(text: &str, tools: DeclaredTools<'_>) -> bool {
    let json = JSON_DELIMITERS.iter().find_map(|(opening, closing)| text.strip_prefix(opening)?.strip_suffix(closing));
    match Index::default().parse(json.unwrap_or(text).as_bytes()) {
        Ok(calls) if calls.kind() == Kind::Array => calls.items().all(|call| is_json_call(call, tools)),
        Ok(call) => is_json_call(call, tools),
        Err(_) if text.starts_with('[') && text.ends_with(")]") => true,
        Err(_) => {
            let start: String = text[..text.floor_char_boundary(MAX_OPENING_BYTES)].split_whitespace().collect();
            CALL_OPENINGS.iter().any(|opening| start.starts_with(opening)) && is_tagged_call(text, tools)
        }
    }
}

fn is_json_call(call: Value<'_>, tools: DeclaredTools<'_>) -> bool {
    let [name, arguments, parameters, description] =
        call.get("function").or(call).pick(["name", "arguments", "parameters", "description"]);
    let is_declaration = description.exists() || parameters.get("type").is("object");
    arguments.or(parameters).exists() && !is_declaration && tools.contains(name.str())
}

fn is_tagged_call(text: &str, tools: DeclaredTools<'_>) -> bool {
    // The name follows the opening, which has at most a few words.
    let mut words = text
        .split(|character| is_name_separator(character) || character == '.')
        .filter(|word| !word.is_empty())
        .take(16);
    text.ends_with(['>', '}', ']']) && words.any(|word| tools.contains(Str::from_escaped(word)))
}

fn is_name_separator(character: char) -> bool {
    !character.is_ascii_alphanumeric() && !"_-.".contains(character)
}
