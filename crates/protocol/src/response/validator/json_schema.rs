//! Checks a value against the structural keywords of JSON Schema, or of Gemini's OpenAPI dialect.
//!
//! The schema comes from the client, so the work is bounded, and no `pattern` is run and no remote `$ref` is fetched.
//! A keyword that is not checked counts as satisfied.

use json::{Kind, Value};

const MAX_DEPTH: usize = 128;
/// The step budget for each byte of the schema and the value.
const STEPS_PER_BYTE: usize = 64;

/// Returns the first keyword of `schema` that `value` violates.
pub(super) fn find_violation(schema: Value<'_>, value: Value<'_>) -> Option<&'static str> {
    let remaining_steps = STEPS_PER_BYTE * (schema.raw().len() + value.raw().len());
    let mut checker = SchemaChecker { root: schema, remaining_steps };
    checker.check_value(schema, value, 0).err().filter(|_| checker.remaining_steps > 0)
}

type CheckResult = Result<(), &'static str>;

struct SchemaChecker<'a> {
    root: Value<'a>,
    remaining_steps: usize,
}

impl<'a> SchemaChecker<'a> {
    fn check_value(&mut self, schema: Value<'a>, value: Value<'_>, depth: usize) -> CheckResult {
        if depth == MAX_DEPTH || !self.consume_steps(1 + schema.members().count()) {
            return Ok(());
        }
        require(schema.as_bool() != Some(false), "additionalProperties")?;
        let [reference, types, nullable, constant, options, all_of, any_of, one_of] =
            schema.pick_either_case(["$ref", "type", "nullable", "const", "enum", "allOf", "anyOf", "oneOf"]);
        if value.is_null() && nullable.is_true() {
            return Ok(());
        }
        require(types.is_empty() || types.one_or_many().any(|name| has_type(value, &name.text())), "type")?;
        require(!constant.exists() || may_equal(constant, value), "const")?;
        self.consume_steps(options.items().count());
        require(options.is_empty() || options.items().any(|option| may_equal(option, value)), "enum")?;
        if let Some(target) = self.resolve_reference(reference) {
            self.check_value(target, value, depth + 1)?;
        }
        all_of.items().try_for_each(|branch| self.check_value(branch, value, depth + 1))?;
        // `oneOf` is checked like `anyOf`, because an unchecked keyword may be all that separates two branches.
        for (branches, keyword) in [(any_of, "anyOf"), (one_of, "oneOf")] {
            let mut results = branches.items().map(|branch| self.check_value(branch, value, depth + 1));
            require(branches.is_empty() || results.any(|result| result.is_ok()), keyword)?;
        }
        match value.kind() {
            Kind::Object => self.check_object(schema, value, depth + 1),
            Kind::Array => self.check_array(schema, value, depth + 1),
            Kind::String => {
                self.consume_steps(value.raw().len());
                check_bounds(schema, ["minLength", "maxLength"], value.text().chars().count() as f64)
            }
            _ => value.as_f64().map_or(Ok(()), |number| check_number(schema, number)),
        }
    }

    fn check_object(&mut self, schema: Value<'a>, object: Value<'_>, depth: usize) -> CheckResult {
        let [required, properties, additional, patterns] =
            schema.pick(["required", "properties", "additionalProperties", "patternProperties"]);
        let lookup_count = required.items().count() + properties.members().count() + 1;
        if !self.consume_steps(lookup_count.saturating_mul(object.members().count() + 1)) {
            return Ok(());
        }
        require(required.items().all(|name| object.get(&name.text()).exists()), "required")?;
        let additional = if patterns.is_empty() { additional } else { Value::MISSING };
        object.members().try_for_each(|(name, member)| {
            self.check_value(properties.get(&name.decode()).or(additional), member, depth)
        })
    }

    fn check_array(&mut self, schema: Value<'a>, array: Value<'_>, depth: usize) -> CheckResult {
        let item_count = array.items().count();
        self.consume_steps(item_count);
        check_bounds(schema, ["minItems", "maxItems"], item_count as f64)?;
        let [prefix, rest] = schema.pick_either_case(["prefixItems", "items"]);
        let mut prefix = prefix.or(rest).items();
        array.items().try_for_each(|item| self.check_value(prefix.next().unwrap_or(rest), item, depth))
    }

    fn resolve_reference(&mut self, reference: Value<'_>) -> Option<Value<'a>> {
        let reference = reference.text();
        let pointer = reference.strip_prefix('#').filter(|pointer| pointer.is_empty() || pointer.starts_with('/'))?;
        pointer.split('/').skip(1).try_fold(self.root, |parent, segment| {
            self.consume_steps(parent.members().count());
            parent.get(&segment.replace("~1", "/").replace("~0", "~")).present()
        })
    }

    /// Returns whether any steps remain.
    fn consume_steps(&mut self, step_count: usize) -> bool {
        self.remaining_steps = self.remaining_steps.saturating_sub(step_count);
        self.remaining_steps > 0
    }
}

fn require(is_satisfied: bool, keyword: &'static str) -> CheckResult {
    if is_satisfied { Ok(()) } else { Err(keyword) }
}

fn has_type(value: Value<'_>, type_name: &str) -> bool {
    let kind = match &*type_name.to_ascii_lowercase() {
        "integer" => return value.as_f64().is_some_and(|number| number.fract() == 0.0),
        "number" => Kind::Number,
        "string" => Kind::String,
        "boolean" => Kind::Bool,
        "object" => Kind::Object,
        "array" => Kind::Array,
        "null" => Kind::Null,
        _ => return true,
    };
    value.kind() == kind
}

/// Objects and arrays are compared by kind only.
fn may_equal(expected: Value<'_>, actual: Value<'_>) -> bool {
    match (expected.kind(), actual.kind()) {
        (Kind::String, Kind::String) => expected.str() == actual.str(),
        // Gemini's dialect writes the options of a numeric enum as strings.
        (Kind::String | Kind::Number, Kind::Number) => read_number(expected) == actual.as_f64(),
        (Kind::Object, Kind::Object) | (Kind::Array, Kind::Array) => true,
        _ => expected.raw() == actual.raw(),
    }
}

/// Gemini's dialect writes 64-bit integers as strings.
fn read_number(value: Value<'_>) -> Option<f64> {
    value.as_f64().or_else(|| value.text().parse().ok())
}

fn check_bounds(schema: Value<'_>, keywords: [&'static str; 2], number: f64) -> CheckResult {
    let [minimum, maximum] = schema.pick_either_case(keywords).map(read_number);
    require(minimum.is_none_or(|minimum| number >= minimum), keywords[0])?;
    require(maximum.is_none_or(|maximum| number <= maximum), keywords[1])
}

fn check_number(schema: Value<'_>, number: f64) -> CheckResult {
    let [minimum, maximum] = schema.pick(["exclusiveMinimum", "exclusiveMaximum"]).map(Value::as_f64);
    require(minimum.is_none_or(|minimum| number > minimum), "exclusiveMinimum")?;
    require(maximum.is_none_or(|maximum| number < maximum), "exclusiveMaximum")?;
    check_bounds(schema, ["minimum", "maximum"], number)
}
