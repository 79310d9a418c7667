//! Rewrites a schema keyword by keyword.

use super::{
    HOLD_SCHEMAS, NAME_SCHEMAS, any_subschema, get_pointer_in_branch, has_ref_siblings, has_type, is_object, is_one_of,
    lacks_items,
};
use crate::request::context::TranslationContext;
use json::{Kind, Str, Value, Writer, same_in_either_case};

/// The keywords that Anthropic's structured output accepts, in addition to some formats and a `minItems` of 0 or 1.
const CLAUDE_KEYWORDS: [&str; 14] = [
    "type",
    "properties",
    "required",
    "additionalProperties",
    "items",
    "anyOf",
    "allOf",
    "enum",
    "const",
    "$ref",
    "$defs",
    "definitions",
    "description",
    "title",
];
const CLAUDE_FORMATS: [&str; 10] =
    ["date-time", "time", "date", "duration", "email", "hostname", "uri", "ipv4", "ipv6", "uuid"];
/// Google's own schemas may write these counts as strings.
const COUNTS: [&str; 6] = ["minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties"];

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Plain,
    /// Every object has `additionalProperties: false`.
    Closed,
    /// Closed, and with every keyword that Anthropic rejects moved into the description.
    ForClaude,
}

/// Type information of a schema in Google's dialect.
#[derive(Clone, Copy, Default)]
pub(crate) struct Typing {
    includes_null: bool,
    is_numeric: bool,
}

impl Typing {
    fn from_schema(schema: Value<'_>) -> Self {
        Self {
            includes_null: schema.get("nullable").is_true() && !needs_null_as_alternative(schema),
            is_numeric: has_type(schema, "integer") || has_type(schema, "number"),
        }
    }
}

pub struct Rules<'a> {
    context: &'a TranslationContext<'a>,
    removed: &'a [String],
    is_google: bool,
    needs_items: bool,
    isolates_refs: bool,
    form: Form,
    /// The root's alternatives are merged, so references into them would dangle.
    pub(crate) loses_branches: bool,
}

impl<'a> Rules<'a> {
    pub fn for_tools(context: &'a TranslationContext<'a>, is_google: bool) -> Self {
        let removed = context.compat().unsupported_tool_schema_keywords.as_deref().unwrap_or_default();
        Self {
            context,
            removed,
            is_google,
            needs_items: context.compat().requires_array_items == Some(true),
            isolates_refs: context.compat().supports_ref_siblings == Some(false),
            form: Form::Plain,
            loses_branches: false,
        }
    }

    pub(crate) fn for_output(context: &'a TranslationContext<'a>, is_google: bool, form: Form) -> Self {
        Self { context, removed: &[], is_google, needs_items: false, isolates_refs: false, form, loses_branches: false }
    }

    pub fn is_identity(&self) -> bool {
        self.removed.is_empty()
            && !self.is_google
            && !self.needs_items
            && !self.isolates_refs
            && self.form == Form::Plain
    }

    /// Most schemas need no change, and checking is cheaper than rewriting.
    pub fn may_change(&self, schema: Value<'_>) -> bool {
        let is_removed = |key: Str<'_>| self.removed.iter().any(|keyword| key == keyword.as_str());
        let mut is_faulty = |each: Value<'_>| {
            (self.needs_items && lacks_items(each))
                || (self.isolates_refs && has_ref_siblings(each))
                || each.members().any(|(key, _)| is_removed(key))
        };
        self.is_google || self.form != Form::Plain || (!self.is_identity() && any_subschema(schema, &mut is_faulty))
    }

    pub fn write(&self, schema: Value<'_>, writer: &mut Writer) {
        match self.loses_branches || self.may_change(schema) {
            true => self.rewrite(schema, writer),
            false => _ = writer.value(schema),
        }
    }

    fn rewrite(&self, schema: Value<'_>, writer: &mut Writer) {
        match schema.kind() {
            Kind::Array => writer.array(|writer| schema.items().for_each(|item| self.rewrite(item, writer))),
            Kind::Object if self.is_google && needs_null_as_alternative(schema) => writer.object(|writer| {
                writer.key("anyOf").array(|writer| {
                    writer.object(|writer| self.write_members(schema, writer)).raw(r#"{"type":"null"}"#);
                });
            }),
            Kind::Object if self.isolates_refs && has_ref_siblings(schema) => {
                writer.object(|writer| self.write_isolated_ref(schema, writer))
            }
            Kind::Object => writer.object(|writer| self.write_members(schema, writer)),
            _ => writer.value(schema),
        };
    }

    fn write_members(&self, schema: Value<'_>, writer: &mut Writer) {
        let typing = if self.is_google { Typing::from_schema(schema) } else { Typing::default() };
        let must_close = self.form != Form::Plain && is_object(schema);
        let mut description = Str::default();
        for (key, value) in self.keywords(schema) {
            if self.form == Form::ForClaude && key == "description" {
                description = value.str();
            } else if !(must_close && key == "additionalProperties")
                && (self.form != Form::ForClaude || is_supported_by_claude(key, value))
            {
                self.write_member(typing, key, value, writer);
            }
        }
        if self.form == Form::ForClaude {
            writer.optional("description", self.describe_unsupported_keywords(description, schema).filled());
        }
        writer.optional("additionalProperties", must_close.then_some(false));
        if self.needs_items && lacks_items(schema) {
            writer.key("items").raw("{}");
        }
    }

    /// Makes the `$ref` the only alternative of an `anyOf`, and moves its siblings to the description.
    fn write_isolated_ref(&self, schema: Value<'_>, writer: &mut Writer) {
        self.context.add_note("moved the sibling keywords of a `$ref` to the description");
        let [reference, description] = schema.pick(["$ref", "description"]);
        writer.key("anyOf").array(|writer| {
            writer.object(|writer| self.write_member(Typing::default(), Str::from_escaped("$ref"), reference, writer));
        });
        let is_definitions = |key: Str<'_>| is_one_of(key, &["$defs", "definitions"]);
        for (key, value) in schema.members().filter(|(key, _)| is_definitions(*key)) {
            self.write_member(Typing::default(), key, value, writer);
        }
        let siblings = schema.members().filter(|(key, _)| !is_definitions(*key) && *key != "description");
        writer.optional("description", describe_keywords(self.context, description.str(), siblings).filled());
    }

    fn describe_unsupported_keywords<'b>(&'b self, description: Str<'b>, schema: Value<'b>) -> Str<'b> {
        let unsupported =
            self.keywords(schema).filter(|&(key, value)| !is_supported_by_claude(key, value) && key != "$schema");
        let noted = unsupported.inspect(|_| {
            self.context.add_note("gave some of the output's rules as a description, which the model does not enforce")
        });
        describe_keywords(self.context, description, noted)
    }

    /// The schema's members under the target's keyword names, without Google-only keywords.
    pub(crate) fn keywords<'k>(&self, schema: Value<'k>) -> impl Iterator<Item = (Str<'k>, Value<'k>)> {
        let is_googles_own = |key: Str<'_>, value: Value<'_>| {
            (key == "format" && value.is("enum"))
                || (key == "type" && value.is("TYPE_UNSPECIFIED"))
                || key == "nullable"
                || same_in_either_case(b"propertyOrdering", key.escaped())
        };
        let shared = schema.members().filter(move |&(key, value)| !(self.is_google && is_googles_own(key, value)));
        shared.map(move |(key, value)| (self.get_standard_keyword(key, schema).map_or(key, Str::from_escaped), value))
    }

    fn get_standard_keyword(&self, key: Str<'_>, schema: Value<'_>) -> Option<&'static str> {
        match key.escaped() {
            // If `anyOf` is also present, `oneOf` keeps its name and moves into the description.
            b"oneOf" if self.form == Form::ForClaude && !schema.pick_either_case(["anyOf"])[0].exists() => {
                Some("anyOf")
            }
            _ if !self.is_google => None,
            b"ref" => Some("$ref"),
            b"defs" => Some("$defs"),
            key => {
                let mut respelt = COUNTS.into_iter().chain(["anyOf", "additionalProperties"]);
                respelt.find(|keyword| same_in_either_case(keyword.as_bytes(), key))
            }
        }
    }

    pub(crate) fn write_member(&self, typing: Typing, key: Str<'_>, value: Value<'_>, writer: &mut Writer) {
        if self.removed.iter().any(|keyword| key == keyword.as_str()) {
            return self.context.add_note(format!("left out the schema keyword `{key}`"));
        }
        if self.loses_branches && key == "$ref" && get_pointer_in_branch(value.str()).is_some() {
            return self.context.add_note("left out a `$ref` into the merged alternatives");
        }
        writer.copied_key(key);
        if is_one_of(key, &HOLD_SCHEMAS) {
            self.rewrite(value, writer);
        } else if is_one_of(key, &NAME_SCHEMAS) {
            writer.object(|writer| {
                value.members().for_each(|(name, inner)| self.rewrite(inner, writer.copied_key(name)))
            });
        } else if self.is_google {
            write_google_value(typing, key, value, writer);
        } else {
            writer.value(value);
        }
    }
}

/// Appends one line for each of `keywords` to `description`, where the model can still follow them. Keywords that
/// start with `$` describe no value, and are skipped.
pub fn describe_keywords<'a, 'b>(
    context: &TranslationContext<'a>,
    description: Str<'b>,
    keywords: impl Iterator<Item = (Str<'b>, Value<'b>)>,
) -> Str<'a> {
    let mut text = description.escaped().to_vec();
    for (key, value) in keywords.filter(|(key, _)| !key.escaped().starts_with(b"$")) {
        let separator: &[u8] = if text.is_empty() { b"" } else { br"\n" };
        text.extend([separator, key.escaped(), b": "].concat());
        json::escape_into(&mut text, value.raw());
    }
    context.alloc_escaped(&text)
}

/// Adding `null` to `type` is insufficient if another keyword still excludes it.
fn needs_null_as_alternative(schema: Value<'_>) -> bool {
    let [nullable, others @ ..] = schema.pick_either_case(["nullable", "enum", "anyOf", "ref"]);
    nullable.is_true() && others.iter().any(|other| other.exists())
}

fn write_google_value(typing: Typing, key: Str<'_>, value: Value<'_>, writer: &mut Writer) {
    if key == "type" && value.kind() == Kind::String {
        let kind = value.text().to_ascii_lowercase();
        match typing.includes_null {
            true => writer.array(|writer| _ = writer.value(kind).value("null")),
            false => writer.value(kind),
        };
    } else if key == "$ref" {
        writer.value(value.text().replacen("#/defs/", "#/$defs/", 1));
    } else if key == "enum" && typing.is_numeric {
        writer.array(|writer| value.items().for_each(|item| write_unquoted_number(item, writer)));
    } else if is_one_of(key, &COUNTS) {
        write_unquoted_number(value, writer);
    } else {
        writer.value(value);
    }
}

fn write_unquoted_number(value: Value<'_>, writer: &mut Writer) {
    match value.text().parse::<serde_json::Number>() {
        Ok(number) => writer.raw(number.to_string()),
        Err(_) => writer.value(value),
    };
}

fn is_supported_by_claude(key: Str<'_>, value: Value<'_>) -> bool {
    is_one_of(key, &CLAUDE_KEYWORDS)
        || (key == "format" && is_one_of(value.str(), &CLAUDE_FORMATS))
        || (key == "minItems" && matches!(value.as_u64(), Some(0 | 1)))
}
