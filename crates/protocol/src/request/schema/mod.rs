//! Adapts JSON Schemas to a target. A schema that needs no change is copied verbatim.

mod root;
mod rules;

use std::collections::HashMap;

pub use rules::{Form, Rules, describe_keywords};

use crate::request::context::TranslationContext;
use json::{Kind, Str, Value, Writer};

const COMBINERS: [&str; 3] = ["anyOf", "oneOf", "allOf"];
/// Keywords whose value is a schema or a list of them.
const HOLD_SCHEMAS: [&str; 12] = [
    "items",
    "prefixItems",
    "additionalProperties",
    "propertyNames",
    "contains",
    "not",
    "if",
    "then",
    "else",
    "anyOf",
    "oneOf",
    "allOf",
];
/// Keywords whose value maps names, which are not keywords, to schemas.
const NAME_SCHEMAS: [&str; 6] = ["properties", "patternProperties", "dependentSchemas", "$defs", "definitions", "defs"];

#[derive(Clone, Copy, Default)]
pub struct Schema<'a> {
    pub value: Value<'a>,
    /// Uses Gemini's OpenAPI dialect: upper-case types, `nullable`, `propertyOrdering`.
    pub is_google: bool,
}

impl<'a> Schema<'a> {
    pub fn new(value: Value<'a>) -> Self {
        Self { value, is_google: false }
    }

    /// Writes it as tool parameters, whose root must be a plain object in every API.
    pub fn write_parameters(self, context: &TranslationContext<'_>, writer: &mut Writer) {
        let mut rules = Rules::for_tools(context, self.is_google);
        let [kind, properties, branches @ ..] =
            self.value.pick(["type", "properties", "anyOf", "any_of", "oneOf", "allOf"]);
        let has_branches = branches.iter().any(|list| !list.is_empty());
        let is_object = kind.str().escaped().eq_ignore_ascii_case(b"object") && properties.kind() == Kind::Object;
        if is_object && (!has_branches || context.target.api().spec().accepts_root_combinators) {
            return rules.write(self.value, writer);
        }
        if has_branches {
            rules.loses_branches = true;
            context.add_note("merged the alternatives at the root of a tool's schema");
        }
        root::write_merged(self.value, &rules, writer);
    }

    /// Writes it as a structured-output schema.
    pub fn write_output(self, context: &TranslationContext<'_>, form: Form, writer: &mut Writer) {
        Rules::for_output(context, self.is_google, form).write(self.value, writer);
    }

    /// Whether it or a nested schema is an object with arbitrary keys.
    pub fn contains_map(self) -> bool {
        any_subschema(self.value, &mut is_map)
    }

    pub fn is_object(self) -> bool {
        is_object(self.value)
    }

    /// Whether it has a reference cycle, or a reference to something other than a definition.
    pub fn may_be_recursive(self) -> bool {
        let defined: HashMap<_, _> = list_definitions(self.value).collect();
        let mut leads_elsewhere = |each| {
            get_reference(each).is_some() && !get_referenced_name(each).is_some_and(|name| defined.contains_key(name))
        };
        if any_subschema(self.value, &mut leads_elsewhere) {
            return true;
        }
        // Topological sort: remove definitions without unresolved references until only cycles remain.
        let (mut open_references, mut users) = (HashMap::new(), HashMap::<_, Vec<_>>::new());
        for (&name, &schema) in &defined {
            any_subschema(schema, &mut |each| {
                if let Some(used) = get_referenced_name(each) {
                    *open_references.entry(name).or_insert(0) += 1;
                    users.entry(used).or_default().push(name);
                }
                false
            });
        }
        let mut finite: Vec<_> = defined.into_keys().filter(|name| !open_references.contains_key(name)).collect();
        while let Some(name) = finite.pop() {
            for user in users.remove(name).unwrap_or_default() {
                let open = open_references.entry(user).or_insert(1);
                *open -= 1;
                finite.extend((*open == 0).then_some(user));
            }
        }
        !users.is_empty()
    }

    /// Whether OpenAI's strict mode accepts it: every object requires all of its properties, and is closed or
    /// `will_be_closed`.
    pub fn is_strict_compatible(self, will_be_closed: bool) -> bool {
        // One pass over the members, because this runs on every subschema of every strict tool.
        let mut is_refused = |schema: Value<'_>| {
            let [mut kind, mut properties, mut required, mut others, mut items] = [Value::MISSING; 5];
            for (key, value) in schema.members() {
                match &*key.to_bytes() {
                    b"type" => kind = value,
                    b"properties" => properties = value,
                    b"required" => required = value,
                    b"additionalProperties" => others = value,
                    b"items" => items = value,
                    b"$ref" if has_ref_siblings(schema) => return true,
                    b"oneOf" | b"allOf" | b"not" | b"if" | b"patternProperties" | b"propertyNames" | b"uniqueItems" => {
                        return true;
                    }
                    _ => {}
                }
            }
            let is_exact = || {
                (others.as_bool() == Some(false) || (will_be_closed && !is_map(schema)))
                    && required.items().count() == properties.members().count()
            };
            ((properties.exists() || names_type(kind, "object")) && !is_exact())
                || (!items.exists() && names_type(kind, "array"))
        };
        self.is_object() && !any_subschema(self.value, &mut is_refused)
    }
}

/// The function declarations in the entries of a `tools` array of any API.
pub fn list_declarations<'a>(entries: impl Iterator<Item = Value<'a>>) -> impl Iterator<Item = Value<'a>> {
    entries.flat_map(|entry| {
        let [function, declarations, members] = entry.pick_either_case(["function", "functionDeclarations", "tools"]);
        function.or(declarations).or(members).or(entry).one_or_many()
    })
}

/// The parameter schemas in the entries of a `tools` array of any API.
pub fn list_tool_schemas<'a>(entries: impl Iterator<Item = Value<'a>>) -> impl Iterator<Item = Value<'a>> {
    let schemas = list_declarations(entries)
        .flat_map(|tool| tool.pick_either_case(["parameters", "inputSchema", "parametersJsonSchema"]));
    schemas.filter(|schema| schema.exists())
}

/// Calls `visit` on `schema` and on every nested schema.
pub fn visit_subschemas<'a>(schema: Value<'a>, visit: &mut dyn FnMut(Value<'a>)) {
    any_subschema(schema, &mut |subschema| {
        visit(subschema);
        false
    });
}

/// Whether `test` holds for `schema` or any nested schema.
fn any_subschema<'a>(schema: Value<'a>, test: &mut dyn FnMut(Value<'a>) -> bool) -> bool {
    test(schema)
        || schema.members().any(|(key, value)| match value.kind() {
            Kind::Array | Kind::Object if is_one_of(key, &NAME_SCHEMAS) => {
                value.children().any(|child| any_subschema(child, test))
            }
            Kind::Array | Kind::Object if is_one_of(key, &HOLD_SCHEMAS) || key == "any_of" => {
                value.one_or_many().any(|child| any_subschema(child, test))
            }
            _ => false,
        })
}

/// The schemas that references can name.
fn list_definitions(root: Value<'_>) -> impl Iterator<Item = (&[u8], Value<'_>)> {
    let all = root.pick(["$defs", "definitions", "defs"]).into_iter().flat_map(Value::members);
    all.map(|(name, schema)| (name.escaped(), schema))
}

fn get_reference(schema: Value<'_>) -> Option<Str<'_>> {
    let [standard, google] = schema.pick(["$ref", "ref"]);
    standard.or(google).as_str()
}

/// The name of the definition that `schema` references.
fn get_referenced_name(schema: Value<'_>) -> Option<&[u8]> {
    let mut steps = get_reference(schema)?.escaped().split(|&byte| byte == b'/');
    let (holder, name) = (steps.nth(1)?, steps.next()?);
    (!holder.starts_with(b"properties") && steps.next().is_none()).then_some(name)
}

/// The pointer relative to one of the root's alternatives: `properties/a` for `#/anyOf/0/properties/a`.
fn get_pointer_in_branch(reference: Str<'_>) -> Option<Vec<u8>> {
    let pointer = reference.to_bytes();
    let mut steps = pointer.strip_prefix(b"#/")?.splitn(3, |&byte| byte == b'/');
    let keyword = steps.next()?;
    COMBINERS.iter().any(|each| each.as_bytes() == keyword).then(|| steps.nth(1).unwrap_or_default().to_vec())
}

fn has_type(schema: Value<'_>, name: &str) -> bool {
    names_type(schema.get("type"), name)
}

/// `types` is the value of a `type` keyword.
fn names_type(types: Value<'_>, name: &str) -> bool {
    types.one_or_many().any(|kind| kind.str().escaped().eq_ignore_ascii_case(name.as_bytes()))
}

fn is_object(schema: Value<'_>) -> bool {
    has_type(schema, "object") || schema.get("properties").exists()
}

/// Whether `schema` is an object with arbitrary keys.
fn is_map(schema: Value<'_>) -> bool {
    let [properties, others] = schema.pick_either_case(["properties", "additionalProperties"]);
    is_object(schema) && others.as_bool().unwrap_or(properties.is_empty() || !others.is_null())
}

/// Definitions beside a root's `$ref` do not count.
fn has_ref_siblings(schema: Value<'_>) -> bool {
    schema.get("$ref").as_str().is_some() && schema.members().any(|(key, _)| !is_one_of(key, &["$ref", "$defs"]))
}

fn lacks_items(schema: Value<'_>) -> bool {
    has_type(schema, "array") && !schema.get("items").exists()
}

fn is_one_of(key: Str<'_>, keywords: &[&str]) -> bool {
    let key = key.to_bytes();
    keywords.iter().any(|keyword| keyword.as_bytes() == &*key)
}
