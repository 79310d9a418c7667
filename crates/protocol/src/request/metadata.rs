//! Accessors for request metadata. Each takes a few lookups in the JSON index.

use super::Request;
use super::thinking::Thinking;
use json::Value;

impl Request {
    pub fn has_tools(&self) -> bool {
        let [tools, functions] = self.body().pick(["tools", "functions"]);
        !tools.is_empty() || !functions.is_empty() || self.tools_in_history().next().is_some()
    }

    /// Whether a Chat client uses the deprecated `functions`, and so expects one `function_call` instead of
    /// `tool_calls`.
    pub fn uses_functions(&self) -> bool {
        let [tools, functions] = self.body().pick(["tools", "functions"]);
        tools.is_empty() && !functions.is_empty()
    }

    pub(crate) fn forces_tool_call(&self) -> bool {
        let choice = self.get_tool_choice();
        let [mode, kind, name] = choice.get("allowed_tools").or(choice).pick(["mode", "type", "name"]);
        let word = mode.or(kind).or(choice).str().escaped().to_ascii_lowercase();
        !name.is_empty() || matches!(&*word, b"required" | b"any" | b"function" | b"custom")
    }

    /// Whether a Chat client requested a final usage chunk.
    pub fn wants_usage_chunk(&self) -> bool {
        self.body().get("stream_options").get("include_usage").is_true()
    }

    /// Whether a tool result follows the last assistant turn. Some clients append a few user messages after it.
    pub fn ends_with_tool_result(&self) -> bool {
        const RECENT: usize = 4;
        let entries = self.history().items();
        let older = entries.clone().count().saturating_sub(RECENT);
        entries.skip(older).fold(false, |so_far, entry| {
            let [role, kind, content, parts] = entry.pick(["role", "type", "content", "parts"]);
            let is_result = |part: Value<'_>| {
                part.get("type").is("tool_result") || part.pick_either_case(["functionResponse"])[0].exists()
            };
            match &*role.str().to_bytes() {
                b"assistant" | b"model" => false,
                b"tool" | b"function" => true,
                _ => so_far || kind.text().ends_with("_output") || content.or(parts).one_or_many().any(is_result),
            }
        })
    }

    /// Whether the request only warms the prompt cache, and expects no output.
    pub(crate) fn only_warms_cache(&self) -> bool {
        self.body().get("prompt_cache_options").get("prewarm").is_true()
    }

    /// Tools that are declared in history items, as Codex does for some models.
    pub(crate) fn tools_in_history(&self) -> impl Iterator<Item = Value<'_>> {
        let types = self.api().spec().tool_declaration_types;
        let history = if types.is_empty() { Value::MISSING } else { self.history() };
        let declarations = history.items().filter(|item| types.iter().any(|name| item.get("type").is(name)));
        declarations.flat_map(|item| item.get("tools").items())
    }

    pub fn wants_structured_output(&self) -> bool {
        self.api().adapter().wants_structured_output(self.body())
    }

    /// Whether reasoning output is sent to the client.
    pub fn wants_reasoning(&self) -> bool {
        self.api().spec().always_shows_reasoning || self.thinking().is_shown
    }

    pub(crate) fn thinking(&self) -> Thinking {
        self.api().adapter().parse_thinking(self.body())
    }

    /// The number of alternative answers requested.
    pub fn choices(&self) -> u64 {
        self.api().adapter().get_choice_count(self.body()).unwrap_or(1)
    }

    pub(crate) fn nested_settings(&self) -> Value<'_> {
        self.api().adapter().get_nested_settings(self.body())
    }

    /// The name of the first field that refers to provider-side state.
    pub(crate) fn stored_state(&self) -> Option<&'static str> {
        let adapter = self.api().adapter();
        self.body()
            .members()
            .find_map(|(key, value)| adapter.match_stored_state(&key.to_bytes(), value).filter(|_| !value.is_empty()))
    }

    pub(crate) fn output_cap_field(&self) -> Value<'_> {
        self.api().adapter().get_output_cap(self.body())
    }

    pub fn output_cap(&self) -> Option<u64> {
        self.output_cap_field().as_u64()
    }
}
