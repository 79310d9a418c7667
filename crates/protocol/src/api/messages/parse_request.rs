use std::cell::LazyCell;

use crate::Failure;
use crate::ir::request::{
    Arguments, Content, Format, History, InlineVec, Media, Prompt, Sampling, Tool, ToolChoice, ToolResult, Tools,
};
use crate::request::context::{TranslationContext, build_foreign_state_error, build_untranslatable_error};
use crate::request::parse::{build_malformed_error, check_content, pick_known_members};
use crate::request::schema::Schema;
use crate::signature::ReasoningSignature;
use json::{Str, Value};

const READ_ELSEWHERE: &[&str] =
    &["model", "stream", "max_tokens", "thinking", "output_config", "output_format", "cache_control"];
/// Claude Code's first system block is only for Anthropic, and would defeat another provider's prompt cache.
const ATTRIBUTION: &[u8] = b"x-anthropic-billing-header";

pub fn parse_prompt<'a>(context: &TranslationContext<'a>, body: Value<'a>) -> Result<Prompt<'a>, Failure> {
    let keys = [
        "system",
        "messages",
        "tools",
        "tool_choice",
        "temperature",
        "top_p",
        "top_k",
        "stop_sequences",
        "mcp_servers",
        "compaction",
    ];
    let [system, messages, list, choice, temperature, top_p, top_k, stop, servers, compaction] =
        pick_known_members(context, body, keys, READ_ELSEWHERE);
    for (name, field) in [("mcp_servers", servers), ("compaction", compaction)] {
        if !field.is_empty() {
            return Err(build_untranslatable_error("field", name));
        }
    }
    let [] = pick_known_members(context, body.get("output_config"), [], &["effort", "format"]);
    let mut tools = parse_tools(context, list, choice);
    let mut history = History::for_entries(messages);
    for text in system.one_or_many().map(get_text) {
        // A second line means that the block was merged with real system text.
        match text.escaped().starts_with(ATTRIBUTION) && !text.decode().trim_end().contains('\n') {
            true => context.add_note("left out Claude Code's attribution block"),
            false => history.push_system(text),
        }
    }
    let last_user = LazyCell::new(|| {
        let users = messages.items().enumerate().filter(|(_, each)| each.get("role").is("user"));
        users.last().map_or(0, |(position, _)| position)
    });
    for (position, each) in messages.items().enumerate() {
        let [role, content, clear_at] = pick_known_members(context, each, ["role", "content", "clear_at"], &[]);
        if !clear_at.is("next_user_message") || position >= *last_user {
            parse_message(context, &mut history, &mut tools, role, content)?;
        }
    }
    let format = match get_output_format(body).get("schema").present() {
        Some(schema) => Format::Schema {
            name: Str::default(),
            description: Str::default(),
            schema: Schema::new(schema),
            is_strict: true,
        },
        None => Format::Text,
    };
    let sampling = Sampling { temperature, top_p, top_k, stop, ..Sampling::default() };
    Ok(Prompt { history, tools, format, sampling })
}

pub fn get_output_format(body: Value<'_>) -> Value<'_> {
    body.get("output_config").get("format").or(body.get("output_format"))
}

fn get_text(block: Value<'_>) -> Str<'_> {
    block.get("text").or(block).str()
}

fn parse_message<'a>(
    context: &TranslationContext<'a>,
    history: &mut History<'a>,
    tools: &mut Tools<'a>,
    role: Value<'a>,
    content: Value<'a>,
) -> Result<(), Failure> {
    check_content(content)?;
    let mut blocks = content.one_or_many();
    match &*role.str().to_bytes() {
        b"system" => blocks.for_each(|block| parse_system_block(context, history, tools, block)),
        b"assistant" => blocks.try_for_each(|block| parse_assistant_block(context, history, tools, block))?,
        b"user" => blocks.try_for_each(|block| parse_user_block(context, history, block))?,
        _ => return Err(build_malformed_error("a message's role must be user, assistant or system")),
    }
    Ok(())
}

fn parse_system_block<'a>(
    context: &TranslationContext<'a>,
    history: &mut History<'a>,
    tools: &mut Tools<'a>,
    block: Value<'a>,
) {
    let [kind, changed] = block.pick(["type", "tool"]);
    let [name, definition] = changed.pick(["name", "definition"]);
    let (kind, name) = (kind.str(), definition.get("name").or(name).str());
    match &*kind.to_bytes() {
        b"text" | b"" => history.push_system(get_text(block)),
        b"tool_addition" => {
            tools.withdrawn.remove(name.escaped());
            // Without a definition it refers to one of the request's tools, all of which other APIs receive up front.
            definition.one_or_many().for_each(|each| parse_tool(context, tools, each));
        }
        b"tool_removal" => _ = tools.withdrawn.insert(name.escaped()),
        _ => context.note_omission(kind),
    }
}

fn parse_assistant_block<'a>(
    context: &TranslationContext<'a>,
    history: &mut History<'a>,
    tools: &mut Tools<'a>,
    block: Value<'a>,
) -> Result<(), Failure> {
    let reply = history.current_assistant_turn();
    let kind = block.get("type").str();
    match &*kind.to_bytes() {
        b"text" | b"" => reply.text.push(get_text(block)),
        b"thinking" | b"redacted_thinking" => {
            let [text, signature, data] = block.pick(["thinking", "signature", "data"]);
            let found =
                ReasoningSignature { text: text.as_str(), redacted: data.exists(), ..signature.or(data).str().into() };
            reply.push_reasoning(context, text.as_str(), found);
        }
        b"tool_use" => {
            let [id, name, input] = block.pick(["id", "name", "input"]);
            reply.push_call(id.str(), name.str().into(), Arguments::Object(input));
        }
        b"compaction" => return parse_compaction(context, history, tools, block),
        // Server-side tool blocks and similar. The assistant's text describes their results.
        _ => context.note_omission(kind),
    }
    Ok(())
}

/// A compaction summary replaces all earlier turns. An empty one marks a failed compaction and is ignored.
fn parse_compaction<'a>(
    context: &TranslationContext<'a>,
    history: &mut History<'a>,
    tools: &mut Tools<'a>,
    block: Value<'a>,
) -> Result<(), Failure> {
    let [summary, encrypted, changes] = block.pick(["content", "encrypted_content", "tool_changes"]);
    let Some(summary) = summary.str().filled() else {
        return if encrypted.is_empty() { Ok(()) } else { Err(build_foreign_state_error("compaction")) };
    };
    history.clear_turns();
    history.current_assistant_turn().text.extend([summary, Str::from_escaped(r"\n\n")]);
    changes.items().for_each(|change| parse_system_block(context, history, tools, change));
    Ok(())
}

fn parse_user_block<'a>(
    context: &TranslationContext<'a>,
    history: &mut History<'a>,
    block: Value<'a>,
) -> Result<(), Failure> {
    let [kind, id, content, is_error, status] = block.pick(["type", "tool_use_id", "content", "is_error", "status"]);
    if !kind.is("tool_result") {
        return parse_content(context, block, &mut |content| history.push_user(content));
    }
    let mut outcome = ToolResult { content: InlineVec::new(), is_error: is_error.is_true() || status.is("failed") };
    content
        .one_or_many()
        .try_for_each(|block| parse_content(context, block, &mut |content| outcome.content.push(content)))?;
    history.push_result(context, id.str(), Str::default(), outcome);
    Ok(())
}

fn parse_content<'a>(
    context: &TranslationContext<'a>,
    block: Value<'a>,
    add: &mut dyn FnMut(Content<'a>),
) -> Result<(), Failure> {
    let kind = block.get("type").str();
    match &*kind.to_bytes() {
        b"text" | b"" => add(Content::Text(get_text(block))),
        b"image" => parse_source(context, block, "image/jpeg", add)?,
        b"document" => {
            block
                .pick(["title", "context"])
                .iter()
                .filter_map(|text| text.as_str())
                .for_each(|text| add(Content::Text(text)));
            parse_source(context, block, "application/pdf", add)?;
        }
        b"search_result" => {
            let [title, source, content] = block.pick(["title", "source", "content"]);
            [title, source].into_iter().chain(content.items()).for_each(|text| add(Content::Text(get_text(text))));
        }
        // Other APIs receive all deferred tools up front.
        b"tool_reference" => add(Content::Text(
            context.alloc_concat(&[Str::from_escaped("Tool available: "), block.get("tool_name").str()]),
        )),
        b"container_upload" => return Err(build_foreign_state_error("container_upload")),
        _ => return Err(build_untranslatable_error("content type", kind)),
    }
    Ok(())
}

fn parse_source<'a>(
    context: &TranslationContext<'a>,
    block: Value<'a>,
    fallback: &'static str,
    add: &mut dyn FnMut(Content<'a>),
) -> Result<(), Failure> {
    let [kind, mime, data, url, content] = block.get("source").pick(["type", "media_type", "data", "url", "content"]);
    match &*kind.str().to_bytes() {
        b"base64" => add(Media::from_base64(mime.str(), data.str()).into_content(context)),
        b"url" => add(Media::from_url(url.str(), Str::from_escaped(fallback))?.into_content(context)),
        b"text" => add(Content::Text(data.str())),
        b"content" => content.one_or_many().try_for_each(|block| parse_content(context, block, add))?,
        b"file" => return Err(build_foreign_state_error("file_id")),
        _ => return Err(build_untranslatable_error("source type", kind.str())),
    }
    Ok(())
}

fn parse_tools<'a>(context: &TranslationContext<'a>, list: Value<'a>, choice: Value<'a>) -> Tools<'a> {
    let [kind, name, one_at_a_time] = choice.pick(["type", "name", "disable_parallel_tool_use"]);
    let choice = kind.as_str().map(|kind| match &*kind.to_bytes() {
        b"none" => ToolChoice::None,
        b"any" => ToolChoice::Any,
        b"tool" => ToolChoice::Named(name.str().into()),
        _ => ToolChoice::Auto,
    });
    let mut tools =
        Tools { choice, allows_parallel_calls: one_at_a_time.as_bool().map(|one| !one), ..Tools::default() };
    list.items().for_each(|each| parse_tool(context, &mut tools, each));
    tools
}

fn parse_tool<'a>(context: &TranslationContext<'a>, tools: &mut Tools<'a>, tool: Value<'a>) {
    let [kind, name, description, schema, strict, examples] =
        tool.pick(["type", "name", "description", "input_schema", "strict", "input_examples"]);
    if let Some(kind) = kind.as_str().filter(|kind| *kind != "custom") {
        return tools.hosted.push(kind);
    }
    if name.is_empty() {
        return context.add_note("left out a tool without a name");
    }
    let description = match examples.is_empty() {
        true => description.str(),
        false => context.alloc_concat(&[
            description.str(),
            Str::from_escaped(r"\n\nExample inputs: "),
            context.alloc_text(examples.raw()),
        ]),
    };
    let (name, parameters) = (name.str().into(), Schema::new(schema));
    tools.list.push(Tool { name, description, parameters, is_strict: strict.is_true(), ..Tool::default() });
}
