//! Encodes the IR for a provider, with helpers that the per-API encoders share.

use crate::ir::request::{Arguments, Content, Prompt, Sampling, Tool, ToolResult};
use crate::request::ToolKind;
use crate::request::context::TranslationContext;
use json::{Index, Kind, Pieces, Str, ToJson, Value, Writer};

/// The most additional bytes per turn that one API needs over another.
const TURN_FRAMING_BYTES: usize = 48;
pub const TOOL_FAILURE_TEXT: &str = "The call failed.";
const FREE_FORM_SCHEMA: &str = r#"{"type":"object","properties":{"input":{"type":"string","description":"The tool's whole input, as plain text."}},"required":["input"]}"#;

pub fn encode_body(context: &TranslationContext<'_>, prompt: &Prompt<'_>) -> Pieces {
    // Large media is shared rather than copied, so it needs no capacity.
    let shared: usize = prompt.history.media.iter().map(|media| media.source.escaped().len()).sum();
    let copied = context.request.len().saturating_sub(shared);
    let framing = 256 + prompt.history.turns.len() * TURN_FRAMING_BYTES;
    let mut writer = Writer::sharing(context.request.document.text(), copied + copied / 8 + framing);
    writer.object(|writer| context.target.api().adapter().encode_request(context, prompt, writer));
    writer.into_pieces()
}

/// Texts that are written as one string, with a separator.
pub struct Joined<I>(pub I, pub &'static str);

pub fn concat_texts<'a>(pieces: &[Str<'a>]) -> impl ToJson {
    Joined(pieces.iter().copied(), "")
}

pub fn join_paragraphs<'a>(texts: impl Iterator<Item = Str<'a>> + Clone) -> impl ToJson {
    Joined(texts, r"\n\n")
}

impl<'a, I: Iterator<Item = Str<'a>> + Clone> ToJson for Joined<I> {
    fn write(&self, writer: &mut Writer) {
        writer.string(|writer| {
            for (position, text) in self.0.clone().enumerate() {
                if position > 0 {
                    writer.verbatim(self.1);
                }
                writer.append(text);
            }
        });
    }
}

/// `{"type": kind, …}`
#[inline(always)]
pub fn write_typed_object(writer: &mut Writer, kind: &'static str, members: impl FnOnce(&mut Writer)) {
    writer.object(|writer| members(writer.field("type", Str::from_escaped(kind))));
}

/// `{"role": role, …}`
#[inline(always)]
pub fn write_role_object(writer: &mut Writer, role: &'static str, members: impl FnOnce(&mut Writer)) {
    writer.object(|writer| members(writer.field("role", Str::from_escaped(role))));
}

pub fn write_cache_control(writer: &mut Writer) {
    writer.key("cache_control").raw(r#"{"type":"ephemeral"}"#);
}

impl ToolResult<'_> {
    pub fn has_media(&self) -> bool {
        self.content.iter().any(|content| content.media().is_some())
    }

    /// The result's text. Media must follow in a user turn, and an API without an error flag gets `TOOL_FAILURE_TEXT`
    /// as a prefix.
    pub fn text(&self, context: &TranslationContext<'_>) -> impl ToJson {
        let has_flag = context.target.api().spec().has_tool_error_flag;
        let failure = (self.is_error && !has_flag).then(|| Str::from_escaped(TOOL_FAILURE_TEXT));
        let pointer = self.has_media().then(|| Str::from_escaped("(The files of this result follow.)"));
        join_paragraphs(failure.into_iter().chain(self.content.iter().filter_map(Content::text)).chain(pointer))
    }
}

impl Arguments<'_> {
    pub fn write_as_object(self, context: &TranslationContext<'_>, index: &mut Index, writer: &mut Writer) {
        match self {
            Self::Object(object) if object.kind() == Kind::Object => writer.value(object),
            Self::Object(other) => writer.object(|writer| _ = writer.optional("input", other.present())),
            Self::FreeForm(text) => writer.object(|writer| _ = writer.field("input", text)),
            Self::Encoded(text) if text.is_empty() => writer.raw("{}"),
            Self::Encoded(text) => match index.parse(&text.inner_json()) {
                Ok(object) if object.kind() == Kind::Object => writer.value(object),
                _ => {
                    context.add_note("wrapped a past tool call's arguments, which were not a JSON object");
                    writer.object(|writer| _ = writer.field("input", text))
                }
            },
        };
    }

    pub fn write_as_string(self, context: &TranslationContext<'_>, writer: &mut Writer) {
        match self {
            Self::Encoded(text) if !text.is_empty() => writer.value(text),
            Self::Object(object) if object.kind() == Kind::Object => writer.quoted(object.raw()),
            _ => {
                let mut object = Writer::default();
                self.write_as_object(context, &mut Index::default(), &mut object);
                writer.quoted(object.as_bytes())
            }
        };
    }
}

impl Tool<'_> {
    /// Writes `name`, `description`, and the schema under `schema_key`.
    pub fn write(&self, context: &TranslationContext<'_>, schema_key: &'static str, writer: &mut Writer) {
        writer.field("name", self.name.name).optional("description", self.description.filled()).key(schema_key);
        match self.kind {
            ToolKind::Function => self.parameters.write_parameters(context, writer),
            ToolKind::FreeForm => _ = writer.raw(FREE_FORM_SCHEMA),
        }
    }
}

impl<'a> Sampling<'a> {
    /// Writes each setting under its entry in `names`, or omits it if that is `None`. The order is `temperature`,
    /// `top_p`, `top_k`, `seed`, `presence_penalty`, `frequency_penalty`.
    pub fn write(&self, context: &TranslationContext<'_>, names: [Option<&'static str>; 6], writer: &mut Writer) {
        let settings = [
            ("temperature", self.temperature),
            ("top_p", self.top_p),
            ("top_k", self.top_k),
            ("seed", self.seed),
            ("presence_penalty", self.presence_penalty),
            ("frequency_penalty", self.frequency_penalty),
        ];
        for ((usual_name, value), name) in settings.into_iter().zip(names).filter(|((_, value), _)| !value.is_null()) {
            match (name, value.as_u64()) {
                (None, _) => context.note_omission(usual_name),
                // Google's SDK writes `top_k` as `40.0`.
                (Some(name), Some(whole)) => context.write_setting(writer, name, Some(whole)),
                (Some(name), None) => context.write_setting(writer, name, Some(value)),
            }
        }
    }

    pub fn write_stop(
        &self,
        context: &TranslationContext<'_>,
        name: &'static str,
        most: usize,
        takes: fn(Str<'_>) -> bool,
        writer: &mut Writer,
    ) {
        let all = self.stop.one_or_many().map(Value::str);
        let taken: Vec<_> = all.clone().filter(|stop| !stop.is_empty() && takes(*stop)).take(most).collect();
        if taken.len() < all.count() {
            context.add_note("left out stop sequences that the model's API does not take");
        }
        context.write_setting(writer, name, (!taken.is_empty()).then_some(taken.as_slice()));
    }
}
