use crate::ClientProtocol;
use crate::ir::request::{AssistantTurn, Content, Format, History, Media, Prompt, ToolChoice, Tools, Turn};
use crate::request::context::{PLACEHOLDER_SIGNATURE, TranslationContext, find_first_signature};
use crate::request::encode::{concat_texts, write_role_object};
use crate::request::schema::Form;
use crate::request::thinking::Thinking;
use crate::target::Effort;
use crate::target::IdRule;
use json::{Index, Str, Writer};

pub fn write_body(context: &TranslationContext<'_>, prompt: &Prompt<'_>, writer: &mut Writer) {
    let is_serial = prompt.tools.allows_parallel_calls == Some(false) && !prompt.tools.list.is_empty();
    let call_limit = is_serial.then(|| {
        context.add_note("gave the limit of one tool call at a time as an instruction");
        Str::from_escaped("Make at most one function call in each response.")
    });
    let system = prompt.history.system.iter().copied().chain(call_limit);
    if system.clone().next().is_some() {
        writer.key("systemInstruction").object(|writer| {
            writer.key("parts").array(|writer| system.for_each(|text| write_part(&Content::Text(text), writer)));
        });
    }
    writer.key("contents").array(|writer| write_history(context, &prompt.history, writer));
    write_tools(context, &prompt.tools, writer);
    writer.key("generationConfig").object(|writer| write_settings(context, prompt, writer));
}

fn write_settings(context: &TranslationContext<'_>, prompt: &Prompt<'_>, writer: &mut Writer) {
    context.write_setting(writer, "maxOutputTokens", context.output_cap());
    // Most Gemini models reject the two penalties.
    prompt.sampling.write(context, [Some("temperature"), Some("topP"), Some("topK"), Some("seed"), None, None], writer);
    prompt.sampling.write_stop(context, "stopSequences", 5, |_| true, writer);
    if !matches!(prompt.format, Format::Text) {
        writer.field("responseMimeType", "application/json");
    }
    if let Format::Schema { schema, .. } = prompt.format {
        schema.write_output(context, Form::Plain, writer.key("responseJsonSchema"));
    }
    let thinking = context.request.thinking();
    if (thinking.is_on.is_some() || thinking.is_shown) && thinking.is_configurable(context) {
        writer.key("thinkingConfig").object(|writer| thinking.write_for_gemini(context, writer));
    }
}

fn write_tools(context: &TranslationContext<'_>, tools: &Tools<'_>, writer: &mut Writer) {
    if tools.list.is_empty() {
        return;
    }
    writer.key("tools").array(|writer| {
        writer.object(|writer| {
            writer.key("functionDeclarations").array(|writer| {
                for tool in &tools.list {
                    writer.object(|writer| tool.write(context, "parametersJsonSchema", writer));
                }
            });
        });
    });
    let (mode, only) = match tools.choice {
        None => return,
        Some(ToolChoice::Auto) => ("AUTO", None),
        Some(ToolChoice::None) => ("NONE", None),
        Some(ToolChoice::Any) => ("ANY", None),
        Some(ToolChoice::Named(tool)) => ("ANY", Some([tool.name])),
    };
    writer.key("toolConfig").object(|writer| {
        writer.key("functionCallingConfig").object(|writer| {
            writer.field("mode", mode).optional("allowedFunctionNames", only.as_ref().map(|only| &only[..]));
        });
    });
}

pub fn write_history(context: &TranslationContext<'_>, history: &History<'_>, writer: &mut Writer) {
    let mut index = Index::default();
    for turn in &history.turns {
        match turn {
            // `History::repair` has converted system turns to user turns.
            Turn::System(_) => {}
            Turn::User(contents) => {
                write_content("user", writer, |writer| contents.iter().for_each(|each| write_part(each, writer)))
            }
            Turn::Assistant(reply) => {
                write_content("model", writer, |writer| write_model_parts(context, reply, &mut index, writer));
                write_results(context, reply, writer);
            }
        }
    }
}

fn write_content(role: &'static str, writer: &mut Writer, parts: impl FnOnce(&mut Writer)) {
    write_role_object(writer, role, |writer| _ = writer.key("parts").array(parts));
}

fn write_part(content: &Content<'_>, writer: &mut Writer) {
    match content {
        Content::Text(text) => _ = writer.object(|writer| _ = writer.field("text", text)),
        Content::Media(own) => write_media(own, writer),
    }
}

fn write_media(media: &Media<'_>, writer: &mut Writer) {
    let (kind, source) = if media.is_url { ("fileData", "fileUri") } else { ("inlineData", "data") };
    writer.object(|writer| {
        writer.key(kind).object(|writer| _ = writer.field("mimeType", media.mime).field(source, media.source));
    });
}

fn get_call_id<'a>(context: &TranslationContext<'_>, id: Str<'a>) -> Option<Str<'a>> {
    (context.compat().tool_call_ids != Some(IdRule::None)).then_some(id)
}

/// Gemini signs a step once: on its first call or, if it has none, on its text.
fn write_model_parts(
    context: &TranslationContext<'_>,
    reply: &AssistantTurn<'_>,
    index: &mut Index,
    writer: &mut Writer,
) {
    let own = find_first_signature(reply.signatures());
    if !reply.text.is_empty() {
        writer.object(|writer| {
            writer
                .field("text", concat_texts(&reply.text))
                .optional("thoughtSignature", own.filter(|_| reply.calls.is_empty()));
        });
    }
    let placeholder =
        (context.compat().requires_signatures != Some(false)).then(|| Str::from_escaped(PLACEHOLDER_SIGNATURE));
    let mut for_first_call = own.or(placeholder);
    for call in &reply.calls {
        writer.object(|writer| {
            writer.key("functionCall").object(|writer| {
                writer.optional("id", get_call_id(context, call.id)).field("name", call.tool.name);
                call.arguments.write_as_object(context, index, writer.key("args"));
            });
            writer.optional("thoughtSignature", for_first_call.take());
        });
    }
}

/// The turn after a step may contain only one response per call, so media goes in a separate turn.
fn write_results(context: &TranslationContext<'_>, reply: &AssistantTurn<'_>, writer: &mut Writer) {
    if reply.calls.is_empty() {
        return;
    }
    write_content("user", writer, |writer| {
        for (call, outcome) in reply.results() {
            writer.object(|writer| {
                writer.key("functionResponse").object(|writer| {
                    writer.optional("id", get_call_id(context, call.id)).field("name", call.tool.name).key("response");
                    writer.object(|writer| {
                        _ = writer.field(if outcome.is_error { "error" } else { "output" }, outcome.text(context))
                    });
                });
            });
        }
    });
    if reply.result_media().next().is_some() {
        write_content("user", writer, |writer| reply.result_media().for_each(|each| write_media(each, writer)));
    }
}

/// The largest budget that every Gemini model accepts.
const MAX_THINKING_BUDGET: u64 = 24_576;

impl Thinking {
    /// Writes the members of `thinkingConfig`.
    pub fn write_for_gemini(self, context: &TranslationContext<'_>, writer: &mut Writer) {
        let is_shown = self.is_shown || (self.is_on == Some(true) && context.request.api() != ClientProtocol::Gemini);
        writer.optional("includeThoughts", is_shown.then_some(true));
        if context.thinks_adaptively() {
            // These models cannot disable thinking, so they get the minimum level.
            let requested = Self { effort: self.effort.map(|effort| effort.max(Effort::Minimal)), ..self };
            writer.optional("thinkingLevel", requested.effort(context).map(Effort::name));
        } else if self.effort.is_some() {
            // Gemini 2.5 Pro rejects less than 128 and Flash-Lite anything from 1 to 511.
            let least = if self.is_on == Some(false) && !context.always_thinks() { 0 } else { 512 };
            writer.field("thinkingBudget", self.budget().clamp(least, MAX_THINKING_BUDGET));
        }
    }
}
