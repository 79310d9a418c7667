//! The client's constraints on a response. They are read on demand, so a healthy primary does not compute them.

use super::Request;
use json::{Str, Value};

/// Providers with a parameter for stop sequences accept 4 to 16 of them, except Anthropic.
const MAX_STOP_SEQUENCES: usize = 64;
const MAX_STOP_SEQUENCE_BYTES: usize = 256;

/// A request for JSON output.
#[derive(Clone, Copy)]
pub(crate) struct JsonFormat<'a> {
    /// Missing if the request has no schema.
    pub schema: Value<'a>,
    pub requires_object: bool,
}

impl<'a> JsonFormat<'a> {
    /// Parses `{"type": "json_object"}` or `{"type": "json_schema", …}`.
    pub fn from_typed_object(format: Value<'a>) -> Option<Self> {
        let requires_object = format.get("type").is("json_object");
        let schema = format.get("json_schema").or(format).get("schema");
        (requires_object || format.get("type").is("json_schema")).then_some(Self { schema, requires_object })
    }
}

impl Request {
    pub(crate) fn list_stop_sequences(&self) -> Vec<String> {
        let [stop, sequences] = self.nested_settings().or(self.body()).pick_either_case(["stop", "stopSequences"]);
        let sequences = stop.or(sequences).one_or_many().map(Value::text);
        let supported = sequences.filter(|sequence| (1..=MAX_STOP_SEQUENCE_BYTES).contains(&sequence.len()));
        supported.take(MAX_STOP_SEQUENCES).map(String::from).collect()
    }

    pub(crate) fn get_json_format(&self) -> Option<JsonFormat<'_>> {
        self.api().adapter().get_json_format(self.body())
    }

    /// Whether `tool_choice`, or its equivalent, is `none`.
    pub(crate) fn forbids_tool_calls(&self) -> bool {
        let choice = self.get_tool_choice();
        let [mode, kind] = choice.pick(["mode", "type"]);
        mode.or(kind).or(choice).str().escaped().eq_ignore_ascii_case(b"none")
    }

    /// The tools of which a forced call must name one. Empty if any tool satisfies the request.
    pub(crate) fn list_forced_tool_names(&self) -> Vec<Str<'_>> {
        let choice = self.get_tool_choice();
        let [allowed_names, allowed_tools] =
            choice.get("allowed_tools").or(choice).pick_either_case(["allowedFunctionNames", "tools"]);
        let names = allowed_tools.items().chain([choice]).map(|tool| unwrap_tool(tool).get("name"));
        names.chain(allowed_names.items()).filter_map(Value::as_str).collect()
    }

    pub(crate) fn forbids_parallel_calls(&self) -> bool {
        self.body().get("parallel_tool_calls").as_bool() == Some(false)
            || self.get_tool_choice().get("disable_parallel_tool_use").is_true()
    }

    /// Returns the declaration of the tool `name`, in any namespace.
    pub(crate) fn find_tool(&self, name: Str<'_>) -> Option<Value<'_>> {
        let [tools, functions] = self.body().pick(["tools", "functions"]);
        let entries = tools.or(functions).one_or_many().chain(self.tools_in_history());
        let mut declarations = entries.flat_map(|entry| {
            let [declarations, members] = entry.pick_either_case(["functionDeclarations", "tools"]);
            declarations.or(members).or(unwrap_tool(entry)).one_or_many()
        });
        declarations.find(|declaration| declaration.get("name").as_str() == Some(name))
    }

    /// The names of the arguments that the schema of the tool `name` requires.
    pub(crate) fn list_required_arguments(&self, name: Str<'_>) -> impl Iterator<Item = Str<'_>> {
        let declaration = self.find_tool(name).unwrap_or(Value::MISSING);
        let [parameters, input_schema, json_schema] =
            declaration.pick_either_case(["parameters", "inputSchema", "parametersJsonSchema"]);
        parameters.or(input_schema).or(json_schema).get("required").items().map(Value::str)
    }

    /// A lower bound on the prompt's tokens for any tokenizer. Assistant turns and tool declarations are excluded,
    /// because chat templates omit parts of them.
    pub(crate) fn count_min_prompt_tokens(&self) -> u64 {
        let [system, instructions] = self.body().pick(["system", "instructions"]);
        let entries = self.history().one_or_many().filter(|entry| {
            let [role, kind] = entry.pick(["role", "type"]);
            !(role.is("assistant") || role.is("model") || kind.is("reasoning"))
        });
        entries.chain([system, instructions]).map(count_min_content_tokens).sum()
    }

    pub(super) fn get_tool_choice(&self) -> Value<'_> {
        let [choice, legacy, config] = self.body().pick_either_case(["toolChoice", "functionCall", "toolConfig"]);
        choice.or(legacy).or(config.pick_either_case(["functionCallingConfig"])[0])
    }
}

/// Chat Completions nests a tool's members under its type.
fn unwrap_tool(tool: Value<'_>) -> Value<'_> {
    let [function, custom] = tool.pick(["function", "custom"]);
    function.or(custom).or(tool)
}

fn count_min_content_tokens(content: Value<'_>) -> u64 {
    let count_part = |part: Value<'_>| match part.as_str() {
        Some(text) => text.decode().split_whitespace().map(count_min_word_tokens).sum(),
        None => {
            let members = part.pick(["content", "parts", "text", "output"]);
            members.into_iter().filter_map(Value::present).map(count_min_content_tokens).sum::<u64>()
        }
    };
    content.one_or_many().map(count_part).sum()
}

/// A word has at least one token, and on average a token has at most three digits or CJK characters.
fn count_min_word_tokens(word: &str) -> u64 {
    let is_dense = |character: &char| character.is_ascii_digit() || ('\u{3040}'..='\u{d7af}').contains(character);
    (word.chars().filter(is_dense).count() as u64 / 3).max(1)
}
