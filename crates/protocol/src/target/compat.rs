use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

macro_rules! compat {
    ($($(#[doc = $doc:literal])+ $key:ident: $type:ty,)*) => {
        /// What a model's server accepts. Each key that is set beats the built-in knowledge of that provider.
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(rename_all = "camelCase", deny_unknown_fields)]
        pub struct Compat {
            $($(#[doc = $doc])+ #[serde(default, skip_serializing_if = "Option::is_none")] pub $key: Option<$type>,)*
        }

        impl Compat {
            /// These keys, and `other`'s where one is not set.
            pub fn or(&self, other: &Self) -> Self {
                Self { $($key: self.$key.as_ref().or(other.$key.as_ref()).cloned(),)* }
            }
        }
    };
}

compat! {
    /// Chat: the name of the output cap.
    max_tokens_field: MaxTokensField,
    /// How reasoning is asked for.
    thinking_format: ThinkingFormat,
    /// Which tool-call ids it takes. Others are replaced.
    tool_call_ids: IdRule,
    /// If false, a request with tools skips this model.
    supports_tools: bool,
    /// If false, a request that demands a tool call skips this model.
    supports_forced_tool_choice: bool,
    /// If false, a tool that is chosen by name becomes the only tool, and a call is demanded.
    supports_named_tool_choice: bool,
    /// Chat: if false, reasoning is switched off in a request with tools.
    supports_reasoning_with_tools: bool,
    /// If false, a translated request with tools asks for JSON output in an instruction.
    supports_json_with_tools: bool,
    /// Responses: if false, namespaced and free-form tools are sent as plain functions.
    supports_custom_tools: bool,
    /// If false, `strict` is left out of tools.
    supports_strict_mode: bool,
    /// If false, the schema of a structured output is given as an instruction.
    supports_json_schema: bool,
    /// If false, `store` is left out.
    supports_store: bool,
    /// If true, a translated request carries `prompt_cache_key`; if false, no request does.
    supports_prompt_cache_key: bool,
    /// If false, `cache_control` marks are neither added nor passed on. Chat: if true, a request that was written for another model gets one.
    supports_cache_control: bool,
    /// If false, `developer` messages become `system` messages.
    supports_developer_role: bool,
    /// If false, system text after the start of the conversation is sent as the user's.
    supports_system_in_history: bool,
    /// If false, the reasoning effort is left out.
    supports_reasoning_effort: bool,
    /// The efforts that it takes. Any other becomes the nearest of these. Without `none`, it always reasons.
    supported_reasoning_efforts: Vec<Effort>,
    /// Messages: a higher effort is lowered to this one when thinking is disabled.
    max_effort_without_thinking: Effort,
    /// Chat: if false, `reasoning_content` is left out of assistant messages.
    supports_reasoning_content: bool,
    /// Chat: if true, its own reasoning returns as `reasoning`, which the head of a chain keeps in any case.
    supports_reasoning_field: bool,
    /// Chat: if true, its own reasoning returns as a `thinking` content part.
    supports_thinking_parts: bool,
    /// If false, a `$ref` in a tool's schema is separated from its sibling keywords.
    supports_ref_siblings: bool,
    /// Responses: if true, assistant messages from another API or model are labelled with a `phase`.
    supports_message_phase: bool,
    /// If false, `temperature`, `top_p` and `top_k` are left out.
    supports_temperature: bool,
    /// If false, they are left out when the request asks for reasoning.
    supports_temperature_with_reasoning: bool,
    /// If true, a request that says nothing of reasoning counts as asking for it when sampling settings are judged.
    reasons_by_default: bool,
    /// If false, `top_p` is left out when `temperature` is set.
    supports_top_p_with_temperature: bool,
    /// Chat: if false, `stream_options` is left out.
    supports_usage_in_streaming: bool,
    /// Chat: content that is all text is sent as one string, and never as `null`.
    requires_string_content: bool,
    /// Chat: every assistant message gets `reasoning_content`. Messages: its own unsigned thinking is sent back.
    requires_reasoning_content_on_assistant_messages: bool,
    /// Chat: an assistant message is put between a tool's result and the user's next message.
    requires_assistant_after_tool_result: bool,
    /// Chat: neighbouring messages of one role are joined.
    requires_alternating_roles: bool,
    /// Unsigned thinking is left out (Messages), or unsigned tool calls get Google's stand-in (Gemini, Chat).
    requires_signatures: bool,
    /// In a tool's schema, an array without `items` gets `items: {}`.
    requires_array_items: bool,
    /// Chat: its reasoning stands in the text as `<think>…</think>`.
    writes_think_tags: bool,
    /// Request fields to leave out.
    unsupported_fields: Vec<String>,
    /// JSON Schema keywords to remove from tools.
    unsupported_tool_schema_keywords: Vec<String>,
}

impl Compat {
    pub(crate) const SAMPLING: [&str; 5] = ["temperature", "top_p", "top_k", "topP", "topK"];

    /// Each key that switches request fields off, with those fields.
    fn get_field_switches(&self) -> [(Option<bool>, &'static [&'static str]); 5] {
        [
            (self.supports_store, &["store"]),
            (self.supports_prompt_cache_key, &["prompt_cache_key", "prompt_cache_retention", "prompt_cache_options"]),
            (self.supports_reasoning_effort, &["reasoning_effort"]),
            (self.supports_temperature, &Self::SAMPLING),
            (self.supports_usage_in_streaming, &["stream_options"]),
        ]
    }

    /// Whether a key states that the server accepts `field`.
    pub(crate) fn supports_field(&self, field: &str) -> bool {
        let nested: [(_, &[&str]); 3] = [
            (self.supports_cache_control, &["cache_control"]),
            (self.supports_strict_mode, &["strict"]),
            (self.supports_reasoning_effort, &["effort"]),
        ];
        let mut switches = self.get_field_switches().into_iter().chain(nested);
        switches.any(|(switch, fields)| switch == Some(true) && fields.contains(&field))
    }

    pub(super) fn rejected_fields(&self) -> Vec<String> {
        let switched_off = self.get_field_switches().into_iter().filter(|(switch, _)| *switch == Some(false));
        let mut fields = self.unsupported_fields.clone().unwrap_or_default();
        fields.extend(switched_off.flat_map(|(_, fields)| fields).map(|&field| field.to_owned()));
        fields
    }

    pub(super) fn concerns_history(&self) -> bool {
        let supports = [
            self.supports_cache_control,
            self.supports_developer_role,
            self.supports_system_in_history,
            self.supports_reasoning_content,
        ];
        let requires = [
            self.requires_string_content,
            self.requires_reasoning_content_on_assistant_messages,
            self.requires_assistant_after_tool_result,
            self.requires_alternating_roles,
            self.requires_signatures,
        ];
        supports.contains(&Some(false))
            || requires.contains(&Some(true))
            || self.tool_call_ids.is_some_and(|rule| rule != IdRule::Any)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum MaxTokensField {
    MaxTokens,
    MaxCompletionTokens,
}

impl MaxTokensField {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::MaxTokens => "max_tokens",
            Self::MaxCompletionTokens => "max_completion_tokens",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ThinkingFormat {
    /// It is never asked to reason.
    None,
    /// Chat: `reasoning_effort`.
    Openai,
    /// Chat: `reasoning.effort`.
    Openrouter,
    /// Chat: `reasoning.enabled`.
    Together,
    /// Chat: `thinking.type`.
    #[serde(alias = "zai")]
    Deepseek,
    /// Chat: `enable_thinking`.
    Qwen,
    /// Chat: `chat_template_kwargs.enable_thinking`.
    QwenChatTemplate,
    /// Messages and Gemini: a number of tokens.
    Budget,
    /// Messages: adaptive thinking with an effort. Gemini: `thinkingLevel`.
    Adaptive,
    /// It takes both, and a translated request is adaptive.
    AdaptiveOrBudget,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Effort {
    None,
    Minimal,
    Low,
    Medium,
    High,
    XHigh,
    Max,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum IdRule {
    /// Whatever the caller sends.
    Any,
    /// At most 40 of `[A-Za-z0-9_-]`, which all four APIs take.
    Portable,
    /// At most 64 of `[A-Za-z0-9_-]`.
    Long,
    /// Exactly nine letters and digits.
    Nine,
    /// Gemini: no ids; results are matched by name and order.
    None,
}
