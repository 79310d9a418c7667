//! Parses a client request into the IR, with helpers that the per-API parsers share.

use crate::ir::request::Prompt;
use crate::request::context::{TranslationContext, require_support};
use crate::{Failure, Reason};
use json::{Kind, Value, same_in_either_case};

pub fn parse_prompt<'a>(context: &'a TranslationContext<'a>) -> Result<Prompt<'a>, Failure> {
    require_support(
        context.request.choices() <= 1,
        "the request asks for several answers, which cannot be translated",
    )?;
    context.request.api().adapter().parse_request(context, context.request.body())
}

/// Returns the members named by `keys`. Any other non-empty member that is not in `read_elsewhere` is noted as omitted.
#[inline(always)]
pub fn pick_known_members<'a, const N: usize>(
    context: &TranslationContext<'_>,
    object: Value<'a>,
    keys: [&str; N],
    read_elsewhere: &[&str],
) -> [Value<'a>; N] {
    let accepts_snake_case = context.request.api().spec().accepts_snake_case;
    let mut found = [Value::MISSING; N];
    for (key, value) in object.members() {
        let bytes = key.to_bytes();
        let is_key = |expected: &&str| {
            expected.as_bytes() == &*bytes || (accepts_snake_case && same_in_either_case(expected.as_bytes(), &bytes))
        };
        match keys.iter().position(is_key) {
            Some(position) => found[position] = value,
            None if value.is_empty() || value.as_bool() == Some(false) || read_elsewhere.iter().any(is_key) => {}
            None => context.note_omission(key),
        }
    }
    found
}

/// A failure that the request causes on every model.
pub fn build_malformed_error(problem: &str) -> Failure {
    Failure::new(Reason::InvalidRequest, problem)
}

pub fn check_content(content: Value<'_>) -> Result<(), Failure> {
    match content.kind() {
        Kind::Number | Kind::Bool => {
            Err(build_malformed_error("a message's content must be a string or an array of parts"))
        }
        _ => Ok(()),
    }
}

pub fn check_modalities(modalities: Value<'_>) -> Result<(), Failure> {
    let is_text = |modality: Value<'_>| modality.str().escaped().eq_ignore_ascii_case(b"text");
    require_support(
        modalities.items().all(is_text),
        "the request asks for audio or images, and only text is translated",
    )
}

/// `format` is an object whose `type` names an output format.
pub fn is_structured_format(format: Value<'_>) -> bool {
    format.get("type").as_str().is_some_and(|kind| kind != "text")
}
