//! Request parsing shared by Chat and Responses. Chat nests details under a key named after the type; Responses does
//! not.

use crate::Failure;
use crate::ir::request::{Content, Format, History, InlineVec, Media, Tool, ToolChoice, ToolName, Tools};
use crate::request::ToolKind;
use crate::request::context::{TranslationContext, build_foreign_state_error, build_untranslatable_error};
use crate::request::parse::build_malformed_error;
use crate::request::parse::check_content;
use crate::request::schema::Schema;
use json::{Str, Value};

/// A namespace's name and description are repeated for each of its tools.
const MAX_NAMESPACE_BYTES: usize = 512;
const MAX_NAMESPACED_TOOLS: usize = 16_384;

/// Returns the `type` and the object that holds the details.
fn split_variant(value: Value<'_>) -> (Str<'_>, Value<'_>) {
    let kind = value.get("type").str();
    // Mistral treats `type` as optional.
    let details = if kind.is_empty() { value.get("function") } else { value.get(&kind.decode()) };
    (kind, details.or(value))
}

pub fn parse_message<'a>(
    context: &TranslationContext<'a>,
    history: &mut History<'a>,
    role: Str<'a>,
    content: Value<'a>,
) -> Result<(), Failure> {
    check_content(content)?;
    let role = role.to_bytes();
    if !matches!(&*role, b"user" | b"assistant" | b"system" | b"developer") {
        return Err(build_malformed_error("a message's role must be system, developer, user, assistant or tool"));
    }
    for (position, part) in content.one_or_many().enumerate() {
        match (&*role, self::parse_part(context, part)?) {
            (b"assistant", Content::Text(text)) if position == 0 => {
                history.current_assistant_turn().push_paragraph(context, text)
            }
            (b"assistant", Content::Text(text)) => history.current_assistant_turn().text.push(text),
            (b"assistant", Content::Media(_)) => context.add_note("left out media in an assistant message"),
            (b"system" | b"developer", Content::Text(text)) => history.push_system(text),
            (_, content) => history.push_user(content),
        }
    }
    Ok(())
}

pub fn parse_parts<'a>(
    context: &TranslationContext<'a>,
    content: Value<'a>,
) -> Result<InlineVec<Content<'a>>, Failure> {
    content.one_or_many().map(|each| parse_part(context, each)).collect()
}

fn parse_part<'a>(context: &TranslationContext<'a>, part: Value<'a>) -> Result<Content<'a>, Failure> {
    if let Some(text) = part.as_str() {
        return Ok(Content::Text(text));
    }
    let [kind, text, refusal, image, file, audio] =
        part.pick(["type", "text", "refusal", "image_url", "file", "input_audio"]);
    let media = match &*kind.str().to_bytes() {
        b"text" | b"input_text" | b"output_text" | b"refusal" => return Ok(Content::Text(text.or(refusal).str())),
        _ if !file.or(part).get("file_id").is_empty() => return Err(build_foreign_state_error("file_id")),
        b"image_url" | b"input_image" => {
            let media = Media::from_url(image.get("url").or(image).str(), Str::from_escaped("image/jpeg"))?;
            Media { detail: image.get("detail").or(part.get("detail")).str(), ..media }
        }
        b"file" | b"input_file" => {
            let [data, url, name] = file.or(part).pick(["file_data", "file_url", "filename"]);
            let pdf = Str::from_escaped("application/pdf");
            let is_bare_base64 = !data.is_empty() && !has_url_scheme(data.str());
            let media = if is_bare_base64 {
                Media::from_base64(pdf, data.str())
            } else {
                Media::from_url(data.or(url).str(), pdf)?
            };
            Media { file_name: name.str(), ..media }
        }
        b"input_audio" if audio.is_null() => {
            Media::from_url(part.get("audio_url").str(), Str::from_escaped("audio/wav"))?
        }
        b"input_audio" if let Some(source) = audio.as_str() => parse_untyped_audio(source)?,
        b"input_audio" => {
            let [data, format] = audio.pick(["data", "format"]);
            Media::from_base64(context.alloc_concat(&[Str::from_escaped("audio/"), format.str()]), data.str())
        }
        // Mistral's reasoning part, which its clients send back unchanged.
        b"thinking" => {
            context.add_note("left out earlier reasoning text");
            return Ok(Content::Text(Str::default()));
        }
        // A tool result that the client did not serialize to a string.
        b"" => return Ok(Content::Text(context.alloc_text(part.raw()))),
        _ => return Err(build_untranslatable_error("content type", kind.str())),
    };
    Ok(media.into_content(context))
}

/// Mistral takes audio as one string, a URL or base64, without its format.
fn parse_untyped_audio(source: Str<'_>) -> Result<Media<'_>, Failure> {
    const TYPES_BY_BASE64_PREFIX: [(&str, &str); 3] =
        [("UklGR", "audio/wav"), ("ZkxhQ", "audio/flac"), ("T2dnU", "audio/ogg")];
    let known = TYPES_BY_BASE64_PREFIX.iter().find(|(prefix, _)| source.escaped().starts_with(prefix.as_bytes()));
    let mime = Str::from_escaped(known.map_or("audio/mp3", |(_, mime)| *mime));
    if has_url_scheme(source) { Media::from_url(source, mime) } else { Ok(Media::from_base64(mime, source)) }
}

fn has_url_scheme(source: Str<'_>) -> bool {
    source.escaped().iter().take(8).any(|&byte| byte == b':')
}

pub fn parse_tool<'a>(context: &TranslationContext<'a>, tools: &mut Tools<'a>, tool: Value<'a>) -> Result<(), Failure> {
    let (kind, details) = split_variant(tool);
    if kind != "namespace" {
        parse_namespaced_tool(context, tools, kind, details, Default::default());
        return Ok(());
    }
    let [name, purpose, members] = tool.pick(["name", "description", "tools"]);
    if name.str().escaped().len() > MAX_NAMESPACE_BYTES {
        return Err(build_malformed_error("a tool namespace's name is too long"));
    }
    if tools.list.len() + members.items().count() > MAX_NAMESPACED_TOOLS {
        return Err(build_malformed_error(&format!("there are more than {MAX_NAMESPACED_TOOLS} tools")));
    }
    let purpose =
        Some(purpose.str()).filter(|purpose| purpose.escaped().len() <= MAX_NAMESPACE_BYTES).unwrap_or_else(|| {
            context.add_note("left out a tool namespace's long description");
            Str::default()
        });
    members
        .items()
        .map(split_variant)
        .for_each(|(kind, member)| parse_namespaced_tool(context, tools, kind, member, [name.str(), purpose]));
    Ok(())
}

fn parse_namespaced_tool<'a>(
    context: &TranslationContext<'a>,
    tools: &mut Tools<'a>,
    kind: Str<'a>,
    tool: Value<'a>,
    [namespace, purpose]: [Str<'a>; 2],
) {
    let kind = match &*kind.to_bytes() {
        b"function" | b"" => ToolKind::Function,
        b"custom" => ToolKind::FreeForm,
        _ => return tools.hosted.push(kind),
    };
    let [name, description, parameters, input_schema, strict, format] =
        tool.pick(["name", "description", "parameters", "input_schema", "strict", "format"]);
    if name.is_empty() {
        return context.add_note("left out a tool without a name");
    }
    let mut description = description.str();
    if !purpose.is_empty() {
        description = context.alloc_concat(&[purpose, Str::from_escaped(r"\n\n"), description]);
    }
    if let Some(grammar) = format.get("grammar").or(format).get("definition").as_str() {
        context.add_note("gave a tool's grammar as a description, which the model does not enforce");
        description = context.alloc_concat(&[
            description,
            Str::from_escaped(r"\n\n`input` must follow this grammar:\n"),
            grammar,
        ]);
    }
    let name = ToolName { namespace, name: name.str() };
    tools.list.push(Tool {
        name,
        description,
        parameters: Schema::new(parameters.or(input_schema)),
        is_strict: strict.is_true(),
        kind,
    });
}

pub fn parse_tool_choice<'a>(tools: &mut Tools<'a>, choice: Value<'a>) -> Result<(), Failure> {
    let (kind, details) = split_variant(choice);
    let [name, namespace, mode, allowed] = details.pick(["name", "namespace", "mode", "tools"]);
    tools.allowed = allowed.items().map(|tool| split_variant(tool).1.get("name").str()).collect();
    tools.choice = Some(match &*mode.or(choice).as_str().unwrap_or(kind).to_bytes() {
        _ if choice.is_null() => return Ok(()),
        b"auto" => ToolChoice::Auto,
        b"none" => ToolChoice::None,
        b"required" | b"any" => ToolChoice::Any,
        b"function" | b"custom" | b"" => ToolChoice::Named(ToolName { namespace: namespace.str(), name: name.str() }),
        _ => return Err(build_untranslatable_error("tool choice", choice.as_str().unwrap_or(kind))),
    });
    Ok(())
}

pub fn parse_format(format: Value<'_>) -> Result<Format<'_>, Failure> {
    let (kind, details) = split_variant(format);
    let [name, description, schema, strict] = details.pick(["name", "description", "schema", "strict"]);
    Ok(match &*kind.to_bytes() {
        b"" | b"text" => Format::Text,
        b"json_schema" if !schema.is_null() => Format::Schema {
            name: name.str(),
            description: description.str(),
            schema: Schema::new(schema),
            is_strict: strict.is_true(),
        },
        b"json_schema" | b"json_object" => Format::Json,
        _ => return Err(build_untranslatable_error("output format", kind)),
    })
}
