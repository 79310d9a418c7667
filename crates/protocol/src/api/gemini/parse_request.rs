use crate::Failure;
use crate::ir::request::{
    Arguments, AssistantTurn, Content, Format, History, Media, Prompt, Sampling, Tool, ToolChoice, ToolResult, Tools,
};
use crate::request::context::{TranslationContext, build_untranslatable_error};
use crate::request::parse::{build_malformed_error, check_modalities, pick_known_members};
use crate::request::schema::Schema;
use crate::signature::to_standard_base64;
use json::{Str, Value, same_in_either_case};

pub fn parse_prompt<'a>(context: &TranslationContext<'a>, body: Value<'a>) -> Result<Prompt<'a>, Failure> {
    let keys = ["systemInstruction", "contents", "tools", "toolConfig", "generationConfig"];
    let [system, contents, list, tool_config, settings] = pick_known_members(context, body, keys, &["model"]);
    let keys = [
        "temperature",
        "topP",
        "topK",
        "seed",
        "presencePenalty",
        "frequencyPenalty",
        "stopSequences",
        "responseModalities",
        "responseMimeType",
        "responseSchema",
        "responseJsonSchema",
        "responseFormat",
    ];
    let [
        temperature,
        top_p,
        top_k,
        seed,
        presence_penalty,
        frequency_penalty,
        stop,
        modalities,
        mime,
        google_schema,
        schema,
        formats,
    ] = pick_known_members(context, settings, keys, &["maxOutputTokens", "candidateCount", "thinkingConfig"]);
    check_modalities(modalities)?;
    if !formats.is_empty() {
        return Err(build_untranslatable_error("field", "responseFormat"));
    }

    let mut history = History::for_entries(contents);
    history.push_system(system.str());
    system.get("parts").one_or_many().for_each(|part| history.push_system(part.get("text").str()));
    for content in contents.one_or_many() {
        let [role, parts] = content.pick(["role", "parts"]);
        let mut parts = parts.one_or_many();
        match &*role.str().to_bytes() {
            b"model" => parts.for_each(|part| parse_model_part(context, history.current_assistant_turn(), part)),
            b"user" | b"function" | b"tool" | b"" => {
                parts.try_for_each(|part| parse_user_part(context, &mut history, part))?
            }
            _ => return Err(build_malformed_error("a content's role must be user or model")),
        }
    }
    Ok(Prompt {
        history,
        tools: parse_tools(list, tool_config),
        format: parse_format(mime.str(), select_schema(schema, google_schema))?,
        sampling: Sampling { temperature, top_p, top_k, seed, presence_penalty, frequency_penalty, stop },
    })
}

fn select_schema<'a>(standard: Value<'a>, google: Value<'a>) -> Schema<'a> {
    Schema { value: standard.or(google), is_google: standard.is_null() }
}

fn parse_format<'a>(mime: Str<'a>, schema: Schema<'a>) -> Result<Format<'a>, Failure> {
    match &*mime.to_bytes() {
        b"" | b"text/plain" => Ok(Format::Text),
        b"application/json" if schema.value.is_null() => Ok(Format::Json),
        b"application/json" => {
            Ok(Format::Schema { name: Str::default(), description: Str::default(), schema, is_strict: true })
        }
        _ => Err(build_untranslatable_error("output type", mime)),
    }
}

fn parse_model_part<'a>(context: &TranslationContext<'a>, reply: &mut AssistantTurn<'a>, part: Value<'a>) {
    let [text, is_thought, signature, call] =
        pick_known_members(context, part, ["text", "thought", "thoughtSignature", "functionCall"], &[]);
    let (thought, text) = if is_thought.is_true() { (text.as_str(), None) } else { (None, text.as_str()) };
    reply.push_reasoning(context, thought, signature.str().into());
    if let Some(text) = text {
        reply.text.push(text);
    }
    if !call.is_null() {
        let [id, name, arguments] = call.pick(["id", "name", "args"]);
        reply.push_call(id.str(), name.str().into(), Arguments::Object(arguments));
    }
}

fn parse_user_part<'a>(
    context: &TranslationContext<'a>,
    history: &mut History<'a>,
    part: Value<'a>,
) -> Result<(), Failure> {
    let [text, result, inline, file] =
        pick_known_members(context, part, ["text", "functionResponse", "inlineData", "fileData"], &[]);
    history.push_user(Content::Text(text.str()));
    if let Some(content) = parse_media(context, inline, file)? {
        history.push_user(content);
    }
    if !result.is_null() {
        let [id, name, response, parts] = result.pick(["id", "name", "response", "parts"]);
        let mut outcome = parse_tool_result(context, response);
        for [inline, file] in parts.items().map(|part| part.pick_either_case(["inlineData", "fileData"])) {
            outcome.content.extend(parse_media(context, inline, file)?);
        }
        history.push_result(context, id.str(), name.str(), outcome);
    }
    Ok(())
}

/// `response` must be an object, so clients wrap plain text in one. Any other object is sent as JSON text.
fn parse_tool_result<'a>(context: &TranslationContext<'a>, response: Value<'a>) -> ToolResult<'a> {
    let [output, result, content, error] = response.pick(["output", "result", "content", "error"]);
    let is_wrapper = response.members().nth(1).is_none();
    let wrapped = output.or(result).or(content).or(error).as_str().filter(|_| is_wrapper);
    let text = wrapped.unwrap_or_else(|| context.alloc_text(response.raw()));
    ToolResult { content: [Content::Text(text)].into(), is_error: is_wrapper && !error.is_null() }
}

fn parse_media<'a>(
    context: &TranslationContext<'a>,
    inline: Value<'a>,
    file: Value<'a>,
) -> Result<Option<Content<'a>>, Failure> {
    let Some(details) = inline.or(file).present() else { return Ok(None) };
    let [mime, data, address] = details.pick_either_case(["mimeType", "data", "fileUri"]);
    let media = match data.as_str() {
        Some(data) if memchr::memchr2(b'-', b'_', data.escaped()).is_some() || data.escaped().len() % 4 != 0 => {
            Media::from_base64(mime.str(), context.alloc_text(to_standard_base64(&data.to_bytes())))
        }
        Some(data) => Media::from_base64(mime.str(), data),
        None => Media::from_url(address.str(), mime.str())?,
    };
    Ok(Some(media.into_content(context)))
}

fn parse_tools<'a>(list: Value<'a>, config: Value<'a>) -> Tools<'a> {
    let [calling] = config.pick_either_case(["functionCallingConfig"]);
    let [mode, allowed] = calling.pick_either_case(["mode", "allowedFunctionNames"]);
    let mut tools = Tools { allowed: allowed.items().map(Value::str).collect(), ..Tools::default() };
    tools.choice =
        mode.as_str().map(|mode| match (mode.escaped().to_ascii_lowercase().as_slice(), &tools.allowed[..]) {
            (b"none", _) => ToolChoice::None,
            (b"any", &[only]) => ToolChoice::Named(only.into()),
            (b"any", _) => ToolChoice::Any,
            _ => ToolChoice::Auto,
        });
    for (kind, declarations) in list.one_or_many().flat_map(Value::members).filter(|(_, value)| !value.is_null()) {
        if !same_in_either_case(b"functionDeclarations", kind.escaped()) {
            tools.hosted.push(kind);
            continue;
        }
        tools.list.extend(declarations.one_or_many().filter(|declaration| !declaration.is_empty()).map(
            |declaration| {
                let [name, description, schema, google_schema] =
                    declaration.pick_either_case(["name", "description", "parametersJsonSchema", "parameters"]);
                let parameters = select_schema(schema, google_schema);
                Tool { name: name.str().into(), description: description.str(), parameters, ..Tool::default() }
            },
        ));
    }
    tools
}
