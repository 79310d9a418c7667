//! The request IR. Texts, schemas, arguments and images remain slices of the request body.

mod history;
mod media;
mod repair;
mod tools;

use smallvec::SmallVec;

pub use history::{Arguments, AssistantTurn, Call, History, Segment, ToolResult, Turn};
pub use media::{Media, MediaKind, detect_media_type, is_upload};
pub use tools::{Tool, ToolChoice, ToolName, Tools};

use crate::request::ResponsePlan;
use crate::request::call_ids::CallIds;
use crate::request::context::TranslationContext;
use crate::request::schema::{Form, Schema};
use crate::{Failure, ProviderProtocol, Reason};
use json::{Str, Value, Writer};

#[derive(Default)]
pub struct Prompt<'a> {
    pub history: History<'a>,
    pub tools: Tools<'a>,
    pub format: Format<'a>,
    pub sampling: Sampling<'a>,
}

#[derive(Clone, Copy)]
pub enum Content<'a> {
    Text(Str<'a>),
    Media(&'a Media<'a>),
}

/// Most IR lists have one item, and a request can contain thousands of them.
pub type InlineVec<T> = SmallVec<T, 1>;

#[derive(Clone, Copy, Default)]
pub enum Format<'a> {
    #[default]
    Text,
    Json,
    Schema {
        name: Str<'a>,
        description: Str<'a>,
        schema: Schema<'a>,
        is_strict: bool,
    },
}

/// Each field is the client's value, or missing.
#[derive(Clone, Copy, Default)]
pub struct Sampling<'a> {
    pub temperature: Value<'a>,
    pub top_p: Value<'a>,
    pub top_k: Value<'a>,
    pub seed: Value<'a>,
    pub presence_penalty: Value<'a>,
    pub frequency_penalty: Value<'a>,
    pub stop: Value<'a>,
}

impl<'a> Content<'a> {
    pub fn text(&self) -> Option<Str<'a>> {
        match self {
            Self::Text(text) => Some(*text),
            Self::Media(_) => None,
        }
    }

    pub fn media(&self) -> Option<&'a Media<'a>> {
        match self {
            Self::Text(_) => None,
            Self::Media(media) => Some(media),
        }
    }
}

impl<'a> Prompt<'a> {
    /// Adapts the prompt to the target, and records the client's tool names and call ids in `reply`.
    pub fn adapt_to_target(
        &mut self,
        context: &'a TranslationContext<'a>,
        reply: &mut ResponsePlan,
    ) -> Result<(), Failure> {
        if self.history.system.is_empty() && self.history.turns.is_empty() {
            return Err(Failure::new(Reason::InvalidRequest, "the request has no message with any content"));
        }
        self.history.media.iter().try_for_each(|media| media.check_support(context))?;
        self.describe_format(context);
        self.history.repair(context);
        let names = self.tools.adapt_to_target(context)?;
        let mut ids = CallIds::new(context, true);
        for call in self.history.calls_mut() {
            reply.used_ids.record_id(call.id);
            call.id = ids.map_call_id(call.id);
            call.tool = names.get_portable_name(call.tool);
        }
        reply.tools = names.into_changed();
        Ok(())
    }

    /// Turns an output format that the target cannot enforce into a system instruction.
    fn describe_format(&mut self, context: &'a TranslationContext<'a>) {
        const ONLY_JSON: &str = "Answer with one JSON value and nothing else: no prose and no code fence.";
        let has_json_mode = context.target.api().spec().has_json_mode;
        // Gemini rejects JSON output together with a forced call.
        let is_forced_at_gemini = context.target.api() == ProviderProtocol::Gemini && self.tools.is_forced();
        let is_ruled_out = (context.compat().supports_json_with_tools == Some(false) || is_forced_at_gemini)
            && !self.tools.list.is_empty();
        match self.format {
            Format::Schema { schema, .. }
                if is_ruled_out
                    || context.compat().supports_json_schema == Some(false)
                    || !context.target.api().adapter().can_enforce_schema(schema, context.target) =>
            {
                let mut writer = Writer::default();
                writer.verbatim(ONLY_JSON).verbatim(" It must match this JSON Schema: ");
                schema.write_output(context, Form::Plain, &mut writer);
                self.history.system.push(context.alloc_text(writer.as_bytes()));
                // JSON mode produces only objects.
                self.format = if is_ruled_out || !schema.is_object() { Format::Text } else { Format::Json };
                context.add_note("gave the output's schema as an instruction, which the model does not enforce");
            }
            Format::Json if is_ruled_out || !has_json_mode => {
                self.history.system.push(Str::from_escaped(ONLY_JSON));
                self.format = Format::Text;
                context.add_note("asked for JSON in an instruction, which the model does not enforce");
            }
            // OpenAI rejects JSON mode unless the prompt mentions JSON.
            Format::Json if !context.request.api().spec().json_mode_mentions_json => {
                self.history.system.push(Str::from_escaped(ONLY_JSON))
            }
            _ => {}
        }
    }
}

/// Providers reject whitespace-only text.
pub fn is_blank(text: Str<'_>) -> bool {
    let mut rest = text.escaped();
    loop {
        rest = match rest {
            [b' ', rest @ ..] | [b'\\', b'n' | b't' | b'r', rest @ ..] => rest,
            _ => return rest.is_empty(),
        };
    }
}

/// Splits a text that starts with `<think>…</think>` into the reasoning and the remainder.
pub fn split_think_tags<'a>(context: &TranslationContext<'a>, text: Str<'a>) -> Option<(Str<'a>, Str<'a>)> {
    // Go's encoder escapes `<`.
    if !text.escaped().starts_with(b"<think>") && !text.escaped().starts_with(br"\u003cthink") {
        return None;
    }
    let plain = text.decode();
    let (thought, rest) = plain.strip_prefix("<think>")?.split_once("</think>")?;
    Some((context.alloc_text(thought), context.alloc_text(rest.trim_start())))
}
