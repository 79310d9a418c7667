use crate::ir::request::{
    AssistantTurn, Call, Content, Format, History, MediaKind, Prompt, Sampling, Segment, ToolChoice, ToolResult, Tools,
    Turn, is_blank,
};
use crate::request::context::TranslationContext;
use crate::request::encode::{
    TOOL_FAILURE_TEXT, concat_texts, write_cache_control, write_role_object, write_typed_object,
};
use crate::request::schema::Form;
use crate::request::thinking::Thinking;
use crate::signature::ReasoningSignature;
use crate::target::{Effort, ThinkingFormat};
use json::{Index, Str, Value, Writer};

/// `max_tokens` is required. This is the default if the model's limit is unknown; a repair lowers it if necessary.
const DEFAULT_OUTPUT_CAP: u64 = 64_000;

pub fn write_body(context: &TranslationContext<'_>, prompt: &Prompt<'_>, writer: &mut Writer) {
    let marks = context.compat().supports_cache_control != Some(false);
    let thinking = context.request.thinking();
    let cap = context.output_cap().unwrap_or_else(|| get_default_cap(context));
    writer.field("model", context.target.model()).field("max_tokens", cap);
    let system = &prompt.history.system;
    if !system.is_empty() {
        writer.key("system").array(|writer| {
            for (position, &text) in system.iter().enumerate() {
                write_block(&Content::Text(text), marks && position + 1 == system.len(), writer);
            }
        });
    }
    writer.key("messages").array(|writer| write_history(context, &prompt.history, marks, writer));
    write_tools(context, &prompt.tools, marks, writer);

    let is_asked = thinking.is_on == Some(true) && thinking.is_configurable(context);
    let thinks = is_asked && enable_thinking(context, prompt, thinking, cap, writer);
    let takes_effort = thinking.is_on.is_some() && context.supports_reasoning() && context.thinks_adaptively();
    let mut effort = takes_effort.then(|| thinking.effort(context)).flatten();
    // Claude 5 and later think unless thinking is disabled explicitly.
    if effort.take_if(|effort| *effort == Effort::None).is_some() {
        write_typed_object(writer.key("thinking"), "disabled", |_| {});
    }
    write_output_config(context, prompt.format, effort, writer);
    write_sampling(context, prompt.sampling, thinks, writer);
    writer.optional("stream", context.request.is_streamed().then_some(true));
}

/// The model's own output limit, within its context window.
fn get_default_cap(context: &TranslationContext<'_>) -> u64 {
    let quirks = context.target_quirks();
    let limit = quirks.max_tokens.unwrap_or(DEFAULT_OUTPUT_CAP).min(quirks.max_default_cap.unwrap_or(u64::MAX));
    context.fit_cap_to_window(context.clamp_output_cap(limit), quirks.stated_context_window)
}

/// Returns false if Anthropic's rules forbid thinking in this request.
fn enable_thinking(
    context: &TranslationContext<'_>,
    prompt: &Prompt<'_>,
    thinking: Thinking,
    cap: u64,
    writer: &mut Writer,
) -> bool {
    let budget = thinking.get_budget_below(cap).filter(|_| has_thinking_in_tool_loop(context, &prompt.history));
    match budget {
        _ if context.thinks_adaptively() => {
            // Adaptive-only models hide their thinking unless `display` is set.
            let must_ask =
                context.compat().thinking_format == Some(ThinkingFormat::Adaptive) && context.request.wants_reasoning();
            write_typed_object(writer.key("thinking"), "adaptive", |writer| {
                _ = writer.optional("display", must_ask.then_some("summarized"))
            });
            return true;
        }
        _ if prompt.tools.is_forced() => context.add_note("left thinking off, which a forced tool call rules out"),
        Some(budget) => {
            write_typed_object(writer.key("thinking"), "enabled", |writer| _ = writer.field("budget_tokens", budget));
            return true;
        }
        None => {
            context.add_note("left thinking off: the cap is too small, or another model began this round of tool calls")
        }
    }
    false
}

/// Whether the open tool loop began with thinking. Also true if no tool loop is open.
fn has_thinking_in_tool_loop(context: &TranslationContext<'_>, history: &History<'_>) -> bool {
    let replies = history.turns.iter().rev().filter_map(|turn| match turn {
        Turn::Assistant(reply) => Some(reply),
        _ => None,
    });
    let mut round = replies.take_while(|reply| !reply.calls.is_empty()).peekable();
    round.peek().is_none()
        || round.last().is_some_and(|first| filter_signatures(context, first.signatures()).next().is_some())
}

fn write_output_config(
    context: &TranslationContext<'_>,
    format: Format<'_>,
    effort: Option<Effort>,
    writer: &mut Writer,
) {
    if effort.is_none() && !matches!(format, Format::Schema { .. }) {
        return;
    }
    writer.key("output_config").object(|writer| {
        writer.optional("effort", effort.map(Effort::name));
        if let Format::Schema { schema, .. } = format {
            write_typed_object(writer.key("format"), "json_schema", |writer| {
                schema.write_output(context, Form::ForClaude, writer.key("schema"))
            });
        }
    });
}

fn write_sampling(context: &TranslationContext<'_>, mut sampling: Sampling<'_>, thinks: bool, writer: &mut Writer) {
    let free = |name| (!thinks).then_some(name);
    let is_alone = sampling.temperature.is_null() || context.compat().supports_top_p_with_temperature == Some(true);
    if !thinks && sampling.temperature.as_f64().is_some_and(|temperature| temperature > 1.0) {
        context.add_note("lowered `temperature` to 1, the most that this API takes");
        context.write_setting(writer, "temperature", Some(1u64));
        sampling.temperature = Value::MISSING;
    }
    sampling.write(
        context,
        [free("temperature"), free("top_p").filter(|_| is_alone), free("top_k"), None, None, None],
        writer,
    );
    sampling.write_stop(context, "stop_sequences", usize::MAX, |stop| !is_blank(stop), writer);
}

fn write_tools(context: &TranslationContext<'_>, tools: &Tools<'_>, marks: bool, writer: &mut Writer) {
    if tools.list.is_empty() {
        return;
    }
    writer.key("tools").array(|writer| {
        for (position, tool) in tools.list.iter().enumerate() {
            writer.object(|writer| {
                tool.write(context, "input_schema", writer);
                write_cache_control_if(marks && position + 1 == tools.list.len(), writer);
            });
        }
    });
    let one_at_a_time = tools.allows_parallel_calls == Some(false);
    let (kind, name) = match tools.choice {
        None if !one_at_a_time => return,
        None | Some(ToolChoice::Auto) => ("auto", None),
        Some(ToolChoice::None) => ("none", None),
        Some(ToolChoice::Any) => ("any", None),
        Some(ToolChoice::Named(tool)) => ("tool", Some(tool.name)),
    };
    write_typed_object(writer.key("tool_choice"), kind, |writer| {
        writer.optional("name", name);
        writer.optional("disable_parallel_tool_use", (one_at_a_time && kind != "none").then_some(true));
    });
}

/// With `marks`, the last two user messages end in a cache breakpoint: one writes the cache, and one reads the previous
/// request's. Tools and system text use the other two of Anthropic's four.
pub fn write_history(context: &TranslationContext<'_>, history: &History<'_>, marks: bool, writer: &mut Writer) {
    let is_reply = |turn: &Turn<'_>| matches!(turn, Turn::Assistant(_));
    let exchanges = || history.turns.chunk_by(|_, next| !is_reply(next));
    let unmarked = if marks { exchanges().count().saturating_sub(2) } else { usize::MAX };
    let mut index = Index::default();
    for (position, exchange) in exchanges().enumerate() {
        let (mut calls, mut contents): (&[Call<'_>], &[Content<'_>]) = (&[], &[]);
        for turn in exchange {
            match turn {
                Turn::Assistant(reply) => {
                    write_message("assistant", writer, |writer| {
                        write_assistant_blocks(context, reply, &mut index, writer)
                    });
                    calls = &reply.calls;
                }
                Turn::User(own) => contents = own,
                // `History::repair` has converted system turns to user turns.
                Turn::System(_) => {}
            }
        }
        let count = calls.len() + contents.len();
        let is_marked = |block: usize| position >= unmarked && block + 1 == count;
        if count > 0 {
            write_message("user", writer, |writer| {
                for (index, (call, outcome)) in calls.iter().filter_map(Call::with_result).enumerate() {
                    write_tool_result(context, call.id, outcome, is_marked(index), writer);
                }
                for (index, content) in contents.iter().enumerate() {
                    write_block(content, is_marked(calls.len() + index), writer);
                }
            });
        }
    }
}

fn write_message(role: &'static str, writer: &mut Writer, blocks: impl FnOnce(&mut Writer)) {
    write_role_object(writer, role, |writer| _ = writer.key("content").array(blocks));
}

fn filter_signatures<'r, 'a>(
    context: &TranslationContext<'_>,
    signatures: &'r [ReasoningSignature<'a>],
) -> impl Iterator<Item = &'r ReasoningSignature<'a>> {
    let takes_unsigned = context.compat().requires_reasoning_content_on_assistant_messages == Some(true);
    signatures.iter().filter(move |signed_reasoning| takes_unsigned || !signed_reasoning.signature.is_empty())
}

fn write_assistant_blocks(
    context: &TranslationContext<'_>,
    reply: &AssistantTurn<'_>,
    index: &mut Index,
    writer: &mut Writer,
) {
    for Segment { signatures, text, calls } in reply.segments() {
        for signed_reasoning in filter_signatures(context, signatures) {
            match signed_reasoning.redacted {
                true => write_typed_object(writer, "redacted_thinking", |writer| {
                    _ = writer.field("data", signed_reasoning.signature)
                }),
                false => write_typed_object(writer, "thinking", |writer| {
                    writer
                        .field("thinking", signed_reasoning.text.unwrap_or_default())
                        .field("signature", signed_reasoning.signature);
                }),
            }
        }
        if !text.is_empty() {
            write_typed_object(writer, "text", |writer| _ = writer.field("text", concat_texts(text)));
        }
        for call in calls {
            write_typed_object(writer, "tool_use", |writer| {
                writer.field("id", call.id).field("name", call.tool.name);
                call.arguments.write_as_object(context, index, writer.key("input"));
            });
        }
    }
}

fn write_tool_result(
    context: &TranslationContext<'_>,
    id: Str<'_>,
    outcome: &ToolResult<'_>,
    is_marked: bool,
    writer: &mut Writer,
) {
    write_typed_object(writer, "tool_result", |writer| {
        // Anthropic rejects `is_error` on a result that contains media.
        writer
            .field("tool_use_id", id)
            .optional("is_error", (outcome.is_error && !outcome.has_media()).then_some(true));
        let mut filled = outcome.content.iter().filter(|content| !content.text().is_some_and(is_blank));
        if outcome.has_media() {
            let failure = outcome.is_error.then(|| Content::Text(Str::from_escaped(TOOL_FAILURE_TEXT)));
            writer.key("content").array(|writer| {
                failure.iter().chain(filled).for_each(|content| write_block(content, false, writer));
            });
        } else if filled.next().is_some() {
            writer.field("content", outcome.text(context));
        } else if outcome.is_error {
            writer.field("content", TOOL_FAILURE_TEXT);
        }
        write_cache_control_if(is_marked, writer);
    });
}

fn write_block(content: &Content<'_>, is_marked: bool, writer: &mut Writer) {
    writer.object(|writer| {
        match content {
            Content::Text(text) => _ = writer.raw(r#""type":"text""#).field("text", text),
            Content::Media(media) => {
                writer.field("type", if media.kind() == MediaKind::Image { "image" } else { "document" });
                writer.key("source").object(|writer| {
                    match media.is_url {
                        true => writer.field("type", "url").field("url", media.source),
                        false => {
                            writer.field("type", "base64").field("media_type", media.mime).field("data", media.source)
                        }
                    };
                });
            }
        }
        write_cache_control_if(is_marked, writer);
    });
}

fn write_cache_control_if(is_marked: bool, writer: &mut Writer) {
    if is_marked {
        write_cache_control(writer);
    }
}

/// Anthropic's minimum `budget_tokens`.
const MIN_THINKING_BUDGET: u64 = 1024;

impl Thinking {
    /// Returns a valid budget that leaves a quarter of `cap` for the answer.
    pub fn get_budget_below(self, cap: u64) -> Option<u64> {
        let budget = self.budget().min(cap - cap / 4).max(MIN_THINKING_BUDGET);
        (budget < cap).then_some(budget)
    }
}
