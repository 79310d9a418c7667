use crate::Failure;
use crate::api::openai::parse_request as openai;
use crate::ir::request::{Arguments, Content, History, Prompt, Sampling, ToolName, ToolResult, Tools};
use crate::request::context::{TranslationContext, build_foreign_state_error, build_untranslatable_error};
use crate::request::parse::pick_known_members;
use crate::signature::ReasoningSignature;
use json::Value;

const READ_ELSEWHERE: &[&str] = &["model", "stream", "max_output_tokens", "include", "prompt_cache_key"];

pub fn parse_prompt<'a>(context: &TranslationContext<'a>, body: Value<'a>) -> Result<Prompt<'a>, Failure> {
    let keys = [
        "instructions",
        "input",
        "tools",
        "tool_choice",
        "parallel_tool_calls",
        "temperature",
        "top_p",
        "text",
        "reasoning",
    ];
    let [instructions, input, list, choice, parallel, temperature, top_p, text, reasoning] =
        pick_known_members(context, body, keys, READ_ELSEWHERE);
    let [format] = pick_known_members(context, text, ["format"], &[]);
    let [] = pick_known_members(context, reasoning, [], &["effort", "summary", "enabled", "max_tokens"]);
    let mut tools = Tools { allows_parallel_calls: parallel.as_bool(), ..Tools::default() };
    list.items().try_for_each(|tool| openai::parse_tool(context, &mut tools, tool))?;
    openai::parse_tool_choice(&mut tools, choice)?;

    let mut history = History::for_entries(input);
    history.push_system(instructions.str());
    history.push_user(Content::Text(input.str()));
    input.items().try_for_each(|each| parse_item(context, &mut history, &mut tools, each))?;
    let sampling = Sampling { temperature, top_p, ..Sampling::default() };
    Ok(Prompt { history, tools, format: openai::parse_format(format)?, sampling })
}

fn parse_item<'a>(
    context: &TranslationContext<'a>,
    history: &mut History<'a>,
    tools: &mut Tools<'a>,
    item: Value<'a>,
) -> Result<(), Failure> {
    let [kind, role, content, call_id] = item.pick(["type", "role", "content", "call_id"]);
    match &*kind.str().to_bytes() {
        b"" if role.is_null() && item.get("id").exists() => return Err(build_foreign_state_error("item_reference")),
        b"message" | b"" => openai::parse_message(context, history, role.str(), content)?,
        b"function_call" | b"custom_tool_call" => {
            let [name, namespace, arguments, input] = item.pick(["name", "namespace", "arguments", "input"]);
            let arguments = input.as_str().map_or(Arguments::Encoded(arguments.str()), Arguments::FreeForm);
            history.current_assistant_turn().push_call(
                call_id.str(),
                ToolName { namespace: namespace.str(), name: name.str() },
                arguments,
            );
        }
        b"function_call_output" | b"custom_tool_call_output" => {
            let outcome = ToolResult { content: openai::parse_parts(context, item.get("output"))?, is_error: false };
            history.push_result(context, call_id.str(), item.get("name").str(), outcome);
        }
        b"reasoning" => {
            let [id, summary, encrypted] = item.pick(["id", "summary", "encrypted_content"]);
            let text = if content.is_empty() { summary } else { content }.items().map(|part| part.get("text").str());
            history.current_assistant_turn().push_reasoning(
                context,
                text,
                ReasoningSignature { id: id.str(), ..encrypted.str().into() },
            );
        }
        b"additional_tools" | b"tool_search_output" => {
            item.get("tools").items().try_for_each(|tool| openai::parse_tool(context, tools, tool))?;
        }
        b"agent_message" => content.items().try_for_each(|part| parse_agent_message(history, part))?,
        b"item_reference" => return Err(build_foreign_state_error("item_reference")),
        b"compaction" | b"compaction_summary" => return Err(build_foreign_state_error("compaction")),
        // Server-side tool items. The assistant's text describes their results.
        b"web_search_call"
        | b"file_search_call"
        | b"code_interpreter_call"
        | b"image_generation_call"
        | b"mcp_call"
        | b"mcp_list_tools"
        | b"tool_search_call"
        | b"configuration_update"
        | b"reasoning_deadline"
        | b"current_time_reminder" => context.note_omission(kind.str()),
        _ => return Err(build_untranslatable_error("input item", kind.str())),
    }
    Ok(())
}

/// Codex stores inter-agent messages in `encrypted_content`, but only OpenAI's models encrypt them.
fn parse_agent_message<'a>(history: &mut History<'a>, part: Value<'a>) -> Result<(), Failure> {
    const FERNET_PREFIX: &[u8] = b"gAAAAA";
    let [text, filed] = part.pick(["text", "encrypted_content"]);
    if filed.str().escaped().starts_with(FERNET_PREFIX) {
        return Err(build_foreign_state_error("agent_message"));
    }
    history.push_user(Content::Text(text.or(filed).str()));
    Ok(())
}
