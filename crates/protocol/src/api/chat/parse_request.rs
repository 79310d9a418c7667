use crate::Failure;
use crate::api::openai::parse_request as openai;
use crate::ir::request::{Arguments, AssistantTurn, Content, History, Prompt, Sampling, ToolResult, Tools};
use crate::request::context::{TranslationContext, build_untranslatable_error};
use crate::request::parse::{check_modalities, pick_known_members};
use crate::signature::ReasoningSignature;
use json::{Kind, Str, Value};

const READ_ELSEWHERE: &[&str] = &[
    "model",
    "stream",
    "stream_options",
    "n",
    "max_tokens",
    "max_completion_tokens",
    "reasoning_effort",
    "reasoning",
    "thinking",
    "enable_thinking",
    "response_format",
    "prompt_cache_key",
];

pub fn parse_prompt<'a>(context: &TranslationContext<'a>, body: Value<'a>) -> Result<Prompt<'a>, Failure> {
    let keys = [
        "messages",
        "tools",
        "tool_choice",
        "parallel_tool_calls",
        "temperature",
        "top_p",
        "top_k",
        "seed",
        "presence_penalty",
        "frequency_penalty",
        "stop",
        "modalities",
        "functions",
        "function_call",
        "web_search_options",
    ];
    let [
        messages,
        list,
        choice,
        parallel,
        temperature,
        top_p,
        top_k,
        seed,
        presence_penalty,
        frequency_penalty,
        stop,
        modalities,
        functions,
        old_choice,
        search,
    ] = pick_known_members(context, body, keys, READ_ELSEWHERE);
    check_modalities(modalities)?;
    if !search.is_null() {
        return Err(build_untranslatable_error("field", "web_search_options"));
    }
    let allows_parallel_calls = if context.request.uses_functions() { Some(false) } else { parallel.as_bool() };
    let mut tools = Tools { allows_parallel_calls, ..Tools::default() };
    list.items().chain(functions.items()).try_for_each(|tool| openai::parse_tool(context, &mut tools, tool))?;
    openai::parse_tool_choice(&mut tools, choice.or(old_choice))?;
    Ok(Prompt {
        history: parse_history(context, messages)?,
        tools,
        format: openai::parse_format(body.get("response_format"))?,
        sampling: Sampling { temperature, top_p, top_k, seed, presence_penalty, frequency_penalty, stop },
    })
}

pub fn parse_history<'a>(context: &TranslationContext<'a>, messages: Value<'a>) -> Result<History<'a>, Failure> {
    let mut history = History::for_entries(messages);
    for message in messages.items() {
        let [role, content, call_id, name] = message.pick(["role", "content", "tool_call_id", "name"]);
        if role.is("tool") || role.is("function") {
            let outcome = ToolResult { content: openai::parse_parts(context, content)?, is_error: false };
            history.push_result(context, call_id.str(), name.str(), outcome);
            continue;
        }
        if role.is("user") && !name.is_empty() && !content.is_empty() {
            context.add_note("wrote the names of users before their messages");
            history.push_user(Content::Text(context.alloc_concat(&[name.str(), Str::from_escaped(":")])));
        } else if !name.is_empty() {
            context.add_note("left out the names of messages");
        }
        openai::parse_message(context, &mut history, role.str(), content)?;
        if role.is("assistant") {
            parse_assistant_message(context, history.current_assistant_turn(), message);
        }
    }
    Ok(history)
}

fn parse_assistant_message<'a>(context: &TranslationContext<'a>, reply: &mut AssistantTurn<'a>, message: Value<'a>) {
    let keys =
        ["tool_calls", "function_call", "refusal", "reasoning_content", "reasoning", "reasoning_details", "audio"];
    let [calls, old_call, refusal, thought, other_thought, details, audio] = message.pick(keys);
    if !audio.is_null() {
        context.add_note("left out media in an assistant message");
    }
    reply.push_paragraph(context, refusal.str());
    reply.push_thought(thought.or(other_thought).str());
    details.items().for_each(|detail| reply.push_reasoning(context, None, ReasoningSignature::from_detail(detail)));
    for call in calls.items().chain(old_call.present()) {
        let [id, function, custom, extra] = call.pick(["id", "function", "custom", "extra_content"]);
        let [name, arguments, input] = function.or(custom).or(call).pick(["name", "arguments", "input"]);
        if [id, name, arguments].iter().all(|value| value.is_empty()) {
            context.add_note("left out an empty tool call");
            continue;
        }
        reply.push_reasoning(context, None, extra.get("google").get("thought_signature").str().into());
        let arguments = match arguments.kind() {
            _ if !custom.is_null() => Arguments::FreeForm(input.str()),
            Kind::Object => Arguments::Object(arguments),
            _ => Arguments::Encoded(arguments.str()),
        };
        reply.push_call(id.str(), name.str().into(), arguments);
    }
}
