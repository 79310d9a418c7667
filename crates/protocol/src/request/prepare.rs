use std::collections::HashMap;

use bumpalo::Bump;

use super::{Outbound, Plan, Request, ResponsePlan, encode, headers, parse, patch, repair};
use crate::request::call_ids::SerialIds;
use crate::request::context::{TranslationContext, require_support};
use crate::{Failure, ProviderCall, Target};
use json::{Value, replace_lone_surrogates};

impl Request {
    /// Adapts the request to `target`. An error is the reason to skip that target.
    pub fn prepare(&self, target: &Target, plan: Plan<'_>) -> Result<Outbound, Failure> {
        let arena = Bump::new();
        let quirks = TranslationContext::select_quirks(self, target, plan);
        let context = TranslationContext::new(self, target, &quirks, plan, &arena);
        plan.repairs.iter().for_each(|repair| context.add_note(format!("repair: {repair}")));
        let is_translated = target.api() != self.api() || self.requires_translation(&context);
        require_support(
            !(is_translated && self.counts_tokens()),
            "the model's API cannot count this request's tokens",
        )?;
        let takes_tools = context.compat().supports_tools != Some(false);
        require_support(takes_tools || !self.has_tools(), "the request has tools, which the model does not support")?;
        let can_be_forced = context.compat().supports_forced_tool_choice != Some(false);
        require_support(
            can_be_forced || !self.forces_tool_call(),
            "the request forces a tool call, which the model does not support",
        )?;
        if let Some(field) = self.stored_state() {
            context.check_stored_state(field)?;
        }
        context.check_size()?;

        let name = target.shared_name();
        let mut reply = ResponsePlan {
            api: target.api(),
            framing: crate::Framing::default(),
            model: target.shared_model(),
            tag: (!context.is_native()).then(|| target.issuer()),
            think_tags: context.compat().writes_think_tags == Some(true),
            wants_json: is_translated && self.wants_structured_output(),
            drops_usage_chunk: context.adds_usage_option(),
            tools: HashMap::new(),
            used_ids: SerialIds::default(),
            context_window: target.facts().context_window,
            is_local: target.is_local,
            truncates_prompts: ["ollama", "lmstudio"].iter().any(|provider| name.starts_with(provider)),
            name,
        };
        let mut body = if is_translated {
            let mut prompt = parse::parse_prompt(&context)?;
            prompt.adapt_to_target(&context, &mut reply)?;
            encode::encode_body(&context, &prompt)
        } else {
            patch::patch_body(&context)?
        };
        repair::rewrite::rewrite_body(&context, &mut body);
        // JavaScript clients leave lone surrogates when they truncate text, and Anthropic and Google reject the body.
        if !context.is_native() && self.document.may_have_surrogates() && replace_lone_surrogates(&mut body) {
            context.add_note("replaced half of a surrogate pair with U+FFFD");
        }
        let mut headers = headers::build_provider_headers(self, target.api(), is_translated);
        if !plan.repairs.is_empty() {
            repair::apply_to_headers(plan.repairs, &mut headers);
        }
        Ok(Outbound { operation: self.operation(), headers, body, notes: context.into_notes(), reply })
    }

    fn operation(&self) -> ProviderCall {
        match (self.counts_tokens(), self.is_streamed()) {
            (true, _) => ProviderCall::CountTokens,
            (_, true) => ProviderCall::Stream,
            _ => ProviderCall::Generate,
        }
    }

    /// Whether a same-API request must go through the IR: for a server that supports only function tools or no named
    /// tool choice, and for a fallback if the history has unpaired calls or results, or ends in an unsupported prefill.
    fn requires_translation(&self, context: &TranslationContext<'_>) -> bool {
        (self.api().adapter().requires_translation(context)
            || self.has_unsupported_tool_choice(context)
            || (!context.is_native() && self.has_unsupported_prefill(context)))
            && self.stored_state().is_none()
            && !self.counts_tokens()
    }

    fn has_unsupported_tool_choice(&self, context: &TranslationContext<'_>) -> bool {
        let has_name = |choice: Value<'_>| choice.get("function").or(choice).get("name").exists();
        context.compat().supports_named_tool_choice == Some(false) && has_name(self.body().get("tool_choice"))
    }

    /// The Claude and Gemini generations with adaptive thinking reject a prefill.
    fn has_unsupported_prefill(&self, context: &TranslationContext<'_>) -> bool {
        let is_prefill = |last: Value<'_>| {
            let [role, content, parts] = last.pick(["role", "content", "parts"]);
            // A turn that paused in a server-side tool is sent back unchanged.
            let is_text = |part: Value<'_>| part.as_str().is_some() || part.get("text").exists();
            (role.is("assistant") || role.is("model")) && content.or(parts).one_or_many().all(is_text)
        };
        context.thinks_adaptively() && self.history().items().last().is_some_and(is_prefill)
    }
}
