//! The fields through which Chat hosts enable reasoning.

use json::Writer;

use crate::request::context::TranslationContext;
use crate::request::thinking::Thinking;
use crate::target::{Effort, ThinkingFormat};

impl Thinking {
    pub fn write_for_chat(self, context: &TranslationContext<'_>, writer: &mut Writer) {
        let requested = if context.must_disable_thinking() { self.to_disabled(context) } else { self };
        let Some(is_on) = requested.is_on.filter(|_| requested.is_configurable(context)) else { return };
        let effort = || requested.effort(context).map(Effort::name);
        let format = context.compat().thinking_format;
        match format {
            Some(ThinkingFormat::Openrouter | ThinkingFormat::Together) => writer.key("reasoning").object(|writer| {
                match (is_on && format == Some(ThinkingFormat::Openrouter)).then(effort).flatten() {
                    Some(effort) => writer.field("effort", effort),
                    None => writer.field("enabled", is_on),
                };
            }),
            Some(ThinkingFormat::Deepseek) => {
                let takes_effort = is_on && context.compat().supported_reasoning_efforts.is_some();
                writer.optional("reasoning_effort", takes_effort.then(effort).flatten()).key("thinking");
                writer.object(|writer| _ = writer.field("type", if is_on { "enabled" } else { "disabled" }))
            }
            Some(ThinkingFormat::Qwen) if is_on && !context.request.is_streamed() => {
                context.add_note("switched reasoning off, since some of this host's models reason only in a stream");
                writer.field("enable_thinking", false)
            }
            Some(ThinkingFormat::Qwen) => writer.field("enable_thinking", is_on),
            Some(ThinkingFormat::QwenChatTemplate) => writer.key("chat_template_kwargs").object(|writer| {
                writer.field("enable_thinking", is_on);
            }),
            _ => writer.optional("reasoning_effort", requested.get_explicit_effort(context).map(Effort::name)),
        };
    }

    fn to_disabled(self, context: &TranslationContext<'_>) -> Self {
        if self.is_on != Some(false) {
            context.add_note("switched reasoning off, which the model cannot combine with this use of tools");
        }
        Self { is_on: Some(false), effort: Some(Effort::None), ..self }
    }
}

impl TranslationContext<'_> {
    /// Hosts with DeepSeek's or Qwen's format reject a forced call while thinking, and may think by default.
    pub fn must_disable_thinking(&self) -> bool {
        match self.compat().thinking_format {
            _ if self.compat().supports_reasoning_with_tools == Some(false) => self.request.has_tools(),
            Some(ThinkingFormat::Deepseek | ThinkingFormat::Qwen) => {
                !self.is_native() && self.request.forces_tool_call()
            }
            _ => false,
        }
    }
}
