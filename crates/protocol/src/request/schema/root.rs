//! Merges a root made of combinators into one plain object, which accepts at least the same values.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::rules::Typing;
use super::{COMBINERS, Rules, get_pointer_in_branch, get_referenced_name, is_one_of, list_definitions};
use json::{Str, Value, Writer};

/// Reference chains can be much longer than the JSON nesting limit.
const MAX_DEPTH: usize = 8;

type Names<'a> = BTreeSet<&'a [u8]>;

#[derive(Default)]
struct Merge<'a> {
    /// Each definition is merged once, which terminates cycles.
    unused_definitions: HashMap<&'a [u8], Value<'a>>,
    /// In order of first appearance, each with its alternative schemas.
    properties: Vec<(Str<'a>, Vec<Value<'a>>)>,
    positions: HashMap<&'a [u8], usize>,
    seen: HashSet<(usize, &'a [u8])>,
    /// The number of leading properties that the root declares. Their schemas apply in every alternative.
    own: usize,
}

pub fn write_merged(root: Value<'_>, rules: &Rules<'_>, writer: &mut Writer) {
    let mut merge = Merge { unused_definitions: list_definitions(root).collect(), ..Merge::default() };
    let takes_in_reference = get_referenced_name(root).is_some_and(|name| merge.unused_definitions.contains_key(name));
    let required: Vec<_> = merge.merge_schema(root, 0).into_iter().map(Str::from_escaped).collect();
    writer.object(|writer| {
        writer.field("type", "object").key("properties").object(|writer| {
            for (name, schemas) in &merge.properties {
                write_any_of(schemas, rules, writer.copied_key(*name));
            }
        });
        writer.optional("required", (!required.is_empty()).then_some(required.as_slice()));
        let is_merged = |key: Str<'_>| {
            is_one_of(key, &["type", "properties", "required"])
                || is_one_of(key, &COMBINERS)
                || (takes_in_reference && key == "$ref")
        };
        for (key, value) in rules.keywords(root).filter(|(key, _)| !is_merged(*key)) {
            rules.write_member(Typing::default(), key, value, writer);
        }
    });
}

fn write_any_of(schemas: &[Value<'_>], rules: &Rules<'_>, writer: &mut Writer) {
    if let [only] = schemas {
        return rules.write(*only, writer);
    }
    writer.object(|writer| {
        writer.key("anyOf").array(|writer| schemas.iter().for_each(|schema| rules.write(*schema, writer)));
    });
}

impl<'a> Merge<'a> {
    /// Collects the properties of `schema`, and returns those that every alternative requires.
    fn merge_schema(&mut self, schema: Value<'a>, depth: usize) -> Names<'a> {
        let [properties, required, all_of, alternatives @ ..] =
            schema.pick_either_case(["properties", "required", "allOf", "anyOf", "oneOf"]);
        properties.members().for_each(|(name, property)| self.add_property(name, property));
        let mut names: Names<'a> = required.items().filter_map(Value::as_str).map(Str::escaped).collect();
        match depth {
            0 => self.own = self.properties.len(),
            MAX_DEPTH => return names,
            _ => {}
        }
        let definition = get_referenced_name(schema).and_then(|name| self.unused_definitions.remove(name));
        for part in all_of.items().chain(definition) {
            names.extend(self.merge_schema(part, depth + 1));
        }
        for list in alternatives {
            let each = list.items().map(|alternative| self.merge_schema(alternative, depth + 1));
            names.extend(each.reduce(|so_far, next| &so_far & &next).unwrap_or_default());
        }
        names
    }

    fn add_property(&mut self, name: Str<'a>, schema: Value<'a>) {
        let position = *self.positions.entry(name.escaped()).or_insert(self.properties.len());
        if position == self.properties.len() {
            self.properties.push((name, Vec::new()));
        }
        // zod-to-json-schema writes a property that alternatives share as a reference to the first.
        let is_repeat = !self.properties[position].1.is_empty()
            && get_pointer_in_branch(schema.get("$ref").str())
                .is_some_and(|index| index.strip_prefix(b"properties/") == Some(name.escaped()));
        if position >= self.own && !is_repeat && self.seen.insert((position, schema.raw())) {
            self.properties[position].1.push(schema);
        }
    }
}
