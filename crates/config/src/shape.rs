//! Questions to the JSON Schema, which is the one description of what the file may hold.

use serde_json::{Map, Value};

use crate::problem::{choose_from, nearest};
use crate::settings::Settings;

/// The largest whole number that JSON carries exactly.
const MAX_INTEGER: f64 = 9_007_199_254_740_991.0;

const OPENCLAW_SECTIONS: [&str; 8] = ["$include", "auth", "channels", "env", "meta", "plugins", "tools", "wizard"];

/// The schema with nothing behind a `$ref`.
pub(crate) fn inlined_schema() -> Value {
    let settings = schemars::generate::SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<Settings>().to_value()
}

#[derive(Clone, Copy)]
pub(crate) struct Shape<'a>(pub &'a Value);

impl<'a> Shape<'a> {
    /// The plain shapes that this one allows.
    fn alternatives(self) -> Vec<Shape<'a>> {
        match self.0.get("anyOf").or(self.0.get("oneOf")).and_then(Value::as_array) {
            Some(list) => list.iter().flat_map(|schema| Shape(schema).alternatives()).collect(),
            None => vec![self],
        }
    }

    fn strings(self, keyword: &str) -> Vec<&'a str> {
        match &self.0[keyword] {
            Value::Array(list) => list.iter().filter_map(Value::as_str).collect(),
            other => other.as_str().into_iter().collect(),
        }
    }

    /// The alternative of a JSON Schema type.
    pub fn of_type(self, name: &str) -> Option<Shape<'a>> {
        self.alternatives().into_iter().find(|shape| shape.strings("type").contains(&name))
    }

    /// The only strings allowed, if they are limited.
    pub fn choices(self) -> Vec<&'a str> {
        self.alternatives()
            .into_iter()
            .flat_map(|shape| [shape.strings("enum"), shape.strings("const")])
            .flatten()
            .collect()
    }

    pub fn required(self) -> Vec<&'a str> {
        self.strings("required")
    }

    pub fn items(self) -> Shape<'a> {
        Shape(&self.0["items"])
    }

    fn properties(self) -> impl Iterator<Item = (&'a str, Shape<'a>)> {
        let properties = self.0["properties"].as_object().into_iter().flat_map(Map::iter);
        properties.map(|(key, schema)| (key.as_str(), Shape(schema)))
    }

    /// The shape of every value, if this is a map with keys of the user's choice.
    fn values(self) -> Option<Shape<'a>> {
        self.0.get("additionalProperties").filter(|schema| schema.is_object()).map(Shape)
    }

    pub fn member(self, key: &str) -> Option<Shape<'a>> {
        self.0["properties"].get(key).map(Shape).or(self.values())
    }

    pub fn range(self) -> (f64, f64) {
        (self.0["minimum"].as_f64().unwrap_or(-MAX_INTEGER), self.0["maximum"].as_f64().unwrap_or(MAX_INTEGER))
    }

    /// What may be written here, as in "write a list".
    pub fn in_words(self) -> String {
        let choices = self.choices();
        if !choices.is_empty() {
            return format!("one of: {}", choices.join(", "));
        }
        let number = |shape: Shape, noun: &str| match shape.range() {
            (least, MAX_INTEGER) => format!("{noun} of {least} or more, without quotes"),
            (least, most) => format!("{noun} from {least} to {most}, without quotes"),
        };
        let forms = [
            self.of_type("string").map(|_| "text in quotes".to_owned()),
            self.of_type("boolean").map(|_| "true or false".to_owned()),
            self.of_type("integer").map(|shape| number(shape, "a whole number")),
            self.of_type("number").map(|shape| number(shape, "a number")),
            self.of_type("array").map(|_| "a list in [ ]".to_owned()),
            self.of_type("object").map(|_| "an object in { }".to_owned()),
        ];
        forms.into_iter().flatten().collect::<Vec<_>>().join(", or ")
    }

    /// The remedy for a key that this object does not have: it is misspelt, or at the wrong level.
    pub fn remedy_for_unknown(self, key: &str, root: Shape) -> String {
        if OPENCLAW_SECTIONS.contains(&key) && std::ptr::eq(self.0, root.0) {
            return "it is OpenClaw's; `pinchhit import openclaw` takes what applies from that file".to_owned();
        }
        let known: Vec<&str> = self.properties().map(|(key, _)| key).collect();
        let misplaced = self.route_to(key).map(|inner| format!("move it into `{inner}`")).or_else(|| {
            let elsewhere = root.route_to(key).map(|path| format!("move it to `{path}`"));
            elsewhere.or_else(|| root.member(key).map(|_| "move it to the top level".to_owned()))
        });
        match (nearest(key, known.iter().copied()), misplaced) {
            (None, Some(remedy)) => remedy,
            _ => choose_from(key, &known),
        }
    }

    /// The shortest path from this object down to one that has `key`.
    fn route_to(self, key: &str) -> Option<String> {
        let children = self.properties().chain(self.values().map(|shape| ("ID", shape)));
        let routes = children.filter_map(|(name, shape)| {
            let (name, child) = match shape.of_type("array") {
                Some(list) => (format!("{name}[…]"), list.items().of_type("object")?),
                None => (name.to_owned(), shape.of_type("object")?),
            };
            if child.0["properties"].get(key).is_some() {
                return Some(name);
            }
            child.route_to(key).map(|rest| format!("{name}.{rest}"))
        });
        routes.min_by_key(|route| route.matches('.').count())
    }
}
