//! Request encoding shared by Chat and Responses.

use crate::ProviderProtocol;
use crate::ir::request::{Format, ToolChoice, Tools};
use crate::request::call_ids::hash_id;
use crate::request::context::TranslationContext;
use crate::request::encode::write_typed_object;
use crate::request::schema::Form;
use json::{Str, Writer};

/// Writes `{"type": kind, …}`. Chat nests `details` under the key `kind`.
pub fn write_variant(
    context: &TranslationContext<'_>,
    writer: &mut Writer,
    kind: &'static str,
    details: impl FnOnce(&mut Writer),
) {
    write_typed_object(writer, kind, |writer| {
        if context.target.api() == ProviderProtocol::Chat {
            writer.key(kind).object(details);
        } else {
            details(writer);
        }
    });
}

pub fn write_tools(context: &TranslationContext<'_>, tools: &Tools<'_>, writer: &mut Writer) {
    if tools.list.is_empty() {
        return;
    }
    // Responses defaults to `strict: true`, which makes optional parameters required.
    let must_say =
        context.target.api() == ProviderProtocol::Responses && context.compat().supports_strict_mode != Some(false);
    writer.key("tools").array(|writer| {
        for tool in &tools.list {
            write_variant(context, writer, "function", |writer| {
                tool.write(context, "parameters", writer);
                writer.optional("strict", (tool.is_strict || must_say).then_some(tool.is_strict));
            });
        }
    });
    match tools.choice {
        None => {}
        Some(ToolChoice::Auto) => _ = writer.field("tool_choice", "auto"),
        Some(ToolChoice::None) => _ = writer.field("tool_choice", "none"),
        Some(ToolChoice::Any) => _ = writer.field("tool_choice", "required"),
        Some(ToolChoice::Named(tool)) => {
            write_variant(context, writer.key("tool_choice"), "function", |writer| _ = writer.field("name", tool.name));
        }
    }
    // `true` is the default, and some servers reject the field.
    context.write_setting(writer, "parallel_tool_calls", tools.allows_parallel_calls.filter(|allows| !allows));
}

/// Writes the output format. `format` is not `Format::Text`.
pub fn write_format(context: &TranslationContext<'_>, format: Format<'_>, writer: &mut Writer) {
    let Format::Schema { name, description, schema, is_strict } = format else {
        return write_typed_object(writer, "json_object", |_| {});
    };
    let closes = context.request.api().spec().has_closed_schemas;
    let can_be_strict = is_strict && schema.is_strict_compatible(closes);
    if is_strict && !can_be_strict {
        context.add_note("sent the output's schema without `strict`, whose rules it does not meet");
    }
    write_variant(context, writer, "json_schema", |writer| {
        writer.field("name", name.filled().unwrap_or(Str::from_escaped("response")));
        writer.optional("description", description.filled()).field("strict", can_be_strict);
        let form = if can_be_strict && closes { Form::Closed } else { Form::Plain };
        schema.write_output(context, form, writer.key("schema"));
    });
}

/// Routes all turns of a conversation to the same prompt cache.
pub fn write_cache_key(context: &TranslationContext<'_>, writer: &mut Writer) {
    if context.compat().supports_prompt_cache_key == Some(true) {
        match context.request.body().get("prompt_cache_key").as_str() {
            Some(own) => writer.field("prompt_cache_key", own),
            None => writer.optional("prompt_cache_key", context.request.session_id().map(|id| hash_id(id, 0))),
        };
    }
}
