//! The conversation. Each tool result is stored with its call, so encoders cannot separate or reorder them.

use std::collections::{HashMap, VecDeque};

use super::{Content, InlineVec, Media, ToolName, is_blank, split_think_tags};
use crate::ProviderProtocol;
use crate::request::context::{SignatureOrigin, TranslationContext};
use crate::signature::ReasoningSignature;
use json::{Str, Value};

#[derive(Default)]
pub struct History<'a> {
    /// The system text before the first turn.
    pub system: Vec<Str<'a>>,
    pub turns: Vec<Turn<'a>>,
    /// All media in `turns`.
    pub media: Vec<&'a Media<'a>>,
    /// The call that the next result answers if results are in call order.
    expected: CallPosition,
    /// The last assistant turn already has results, so further assistant content starts a new turn.
    is_reply_closed: bool,
    /// Calls by id and by name. Built only when a result is out of order.
    listed: HashMap<Key<'a>, VecDeque<CallPosition>>,
    listed_turns: usize,
}

/// A turn index and a call index.
type CallPosition = (usize, usize);

#[derive(PartialEq, Eq, Hash)]
enum Key<'a> {
    Id(&'a [u8]),
    Name(&'a [u8]),
}

pub enum Turn<'a> {
    /// Paragraphs.
    System(InlineVec<Str<'a>>),
    User(InlineVec<Content<'a>>),
    Assistant(AssistantTurn<'a>),
}

#[derive(Default)]
pub struct AssistantTurn<'a> {
    /// Fragments of one text.
    pub text: InlineVec<Str<'a>>,
    pub calls: Vec<Call<'a>>,
    /// Boxed to keep `Turn` small.
    reasoning: Option<Box<Reasoning<'a>>>,
}

#[derive(Default)]
struct Reasoning<'a> {
    thoughts: InlineVec<Str<'a>>,
    signatures: InlineVec<ReasoningSignature<'a>>,
    /// The start of each segment after the first.
    boundaries: Vec<Boundary>,
    /// A tag names the target as the issuer of this reasoning.
    is_own: bool,
    /// Used to skip duplicates: Chat clients receive each tag in two fields, because some keep only one.
    last_signature: Str<'a>,
}

/// Indexes into a turn's signatures, text and calls.
#[derive(Clone, Copy, Default)]
struct Boundary {
    signature_index: usize,
    text_index: usize,
    call_index: usize,
}

/// Consecutive reasoning blocks, and the text and calls up to the next one.
pub struct Segment<'t, 'a> {
    pub signatures: &'t [ReasoningSignature<'a>],
    /// Empty if it is all white space.
    pub text: &'t [Str<'a>],
    pub calls: &'t [Call<'a>],
}

pub struct Call<'a> {
    pub id: Str<'a>,
    pub tool: ToolName<'a>,
    pub arguments: Arguments<'a>,
    /// Always `Some` after [`History::repair`].
    pub outcome: Option<ToolResult<'a>>,
}

#[derive(Clone, Copy)]
pub enum Arguments<'a> {
    /// A string that contains JSON, which may be invalid.
    Encoded(Str<'a>),
    Object(Value<'a>),
    FreeForm(Str<'a>),
}

pub struct ToolResult<'a> {
    pub content: InlineVec<Content<'a>>,
    pub is_error: bool,
}

impl<'a> Call<'a> {
    pub fn with_result(&self) -> Option<(&Self, &ToolResult<'a>)> {
        Some((self, self.outcome.as_ref()?))
    }
}

impl<'a> AssistantTurn<'a> {
    pub fn from_text(text: Str<'a>) -> Self {
        Self { text: [text].into(), ..Self::default() }
    }

    /// Readable reasoning that is not known to be another model's.
    pub fn thoughts(&self) -> &[Str<'a>] {
        self.reasoning.as_ref().map_or(&[], |reasoning| &reasoning.thoughts)
    }

    /// Only signatures that the target issued.
    pub fn signatures(&self) -> &[ReasoningSignature<'a>] {
        self.reasoning.as_ref().map_or(&[], |reasoning| &reasoning.signatures)
    }

    /// Whether [`thoughts`](Self::thoughts) are known to be the target's.
    pub fn has_own_reasoning(&self) -> bool {
        self.reasoning.as_ref().is_some_and(|reasoning| reasoning.is_own)
    }

    /// Splits the turn before each reasoning block that follows text or a call, so that encoders keep their order.
    pub fn segments(&self) -> impl Iterator<Item = Segment<'_, 'a>> {
        let boundaries = self.reasoning.as_ref().map_or(&[][..], |reasoning| &reasoning.boundaries);
        let ends = boundaries.iter().copied().chain([self.get_end()]);
        ends.scan(Boundary::default(), |next_start, end| {
            let start = std::mem::replace(next_start, end);
            // `repair` may have cleared the text.
            let text = self.text.get(start.text_index..end.text_index).unwrap_or_default();
            Some(Segment {
                signatures: &self.signatures()[start.signature_index..end.signature_index],
                text: if text.iter().copied().all(is_blank) { &[] } else { text },
                calls: &self.calls[start.call_index..end.call_index],
            })
        })
    }

    fn get_end(&self) -> Boundary {
        Boundary { signature_index: self.signatures().len(), text_index: self.text.len(), call_index: self.calls.len() }
    }

    pub fn push_thought(&mut self, thought: Str<'a>) {
        if !thought.is_empty() {
            self.reasoning.get_or_insert_default().thoughts.push(thought);
        }
    }

    /// Appends the text of another message as a new paragraph.
    pub fn push_paragraph(&mut self, context: &TranslationContext<'a>, mut text: Str<'a>) {
        if context.compat().writes_think_tags != Some(true)
            && let Some((thought, rest)) = split_think_tags(context, text)
        {
            self.push_thought(thought);
            text = rest;
        }
        if text.is_empty() {
            return;
        }
        let last_boundary = self.reasoning.as_ref().and_then(|reasoning| reasoning.boundaries.last());
        if self.text.len() > last_boundary.map_or(0, |boundary| boundary.text_index) {
            self.text.push(Str::from_escaped(r"\n\n"));
        }
        self.text.push(text);
    }

    /// Keeps the parts of a reasoning block that the target may receive. `found` is its signature as given in the
    /// request.
    pub fn push_reasoning(
        &mut self,
        context: &TranslationContext<'a>,
        text: impl IntoIterator<Item = Str<'a>>,
        found: ReasoningSignature<'a>,
    ) {
        let signature = found.signature;
        if !signature.is_empty() {
            let end = self.get_end();
            let Reasoning { signatures, boundaries, is_own, last_signature, .. } =
                &mut **self.reasoning.get_or_insert_default();
            if std::mem::replace(last_signature, signature) == signature {
                return;
            }
            let origin = context.classify_signature(signature);
            *is_own |= matches!(origin, SignatureOrigin::Own(_));
            match origin {
                SignatureOrigin::Foreign => return,
                SignatureOrigin::No => {}
                SignatureOrigin::Native => signatures.push(found),
                // Within one API, only the signature itself was tagged.
                SignatureOrigin::Own(&[signed_reasoning]) if context.target.api() == context.request.api() => {
                    signatures.push(ReasoningSignature { signature: signed_reasoning.signature, ..found });
                }
                SignatureOrigin::Own(own) => signatures.extend(own),
            }
            let start = boundaries.last().copied().unwrap_or_default();
            let follows_output = (end.text_index, end.call_index) != (start.text_index, start.call_index);
            if follows_output && signatures.len() > end.signature_index && has_ordered_reasoning(context) {
                boundaries.push(end);
            }
        }
        text.into_iter().for_each(|thought| self.push_thought(thought));
    }

    pub fn push_call(&mut self, id: Str<'a>, tool: ToolName<'a>, arguments: Arguments<'a>) {
        // `Vec` would reserve four elements, and most turns have one call.
        self.calls.reserve_exact(usize::from(self.calls.is_empty()));
        self.calls.push(Call { id, tool, arguments, outcome: None });
    }

    pub fn results(&self) -> impl Iterator<Item = (&Call<'a>, &ToolResult<'a>)> {
        self.calls.iter().filter_map(Call::with_result)
    }

    /// For APIs whose tool results are text-only.
    pub fn result_media(&self) -> impl Iterator<Item = &'a Media<'a>> {
        self.results().flat_map(|(_, outcome)| &outcome.content).filter_map(Content::media)
    }
}

/// Whether the client holds the target's reasoning blocks at their original positions. Otherwise one tag holds all of
/// a turn's signatures, and they are sent first.
fn has_ordered_reasoning(context: &TranslationContext<'_>) -> bool {
    let (client_api, target_api) = (ProviderProtocol::from(context.request.api()), context.target.api());
    client_api.spec().has_blocks
        && target_api.spec().has_blocks
        && (client_api == target_api || context.request.wants_reasoning())
}

impl<'a> History<'a> {
    /// Reserves one turn per entry, plus one that `repair` may add.
    pub fn for_entries(entries: Value<'_>) -> Self {
        let count = entries.items().filter(|entry| !entry.is_empty()).count();
        Self { turns: Vec::with_capacity(count + 1), ..Self::default() }
    }

    pub fn clear_turns(&mut self) {
        *self = Self { system: std::mem::take(&mut self.system), ..Self::default() };
    }

    pub fn push_system(&mut self, text: Str<'a>) {
        match self.turns.last_mut() {
            _ if is_blank(text) => {}
            None => self.system.push(text),
            Some(Turn::System(paragraphs)) => paragraphs.push(text),
            Some(_) => self.turns.push(Turn::System([text].into())),
        }
    }

    pub fn push_user(&mut self, content: Content<'a>) {
        self.media.extend(content.media());
        match self.turns.last_mut() {
            _ if content.text().is_some_and(is_blank) => {}
            Some(Turn::User(contents)) => contents.push(content),
            _ => self.turns.push(Turn::User([content].into())),
        }
    }

    /// Returns the turn to which further assistant content belongs, creating it if needed.
    pub fn current_assistant_turn(&mut self) -> &mut AssistantTurn<'a> {
        if std::mem::take(&mut self.is_reply_closed) || !matches!(self.turns.last(), Some(Turn::Assistant(_))) {
            self.expected = (self.turns.len(), 0);
            self.turns.push(Turn::Assistant(AssistantTurn::default()));
        }
        match self.turns.last_mut() {
            Some(Turn::Assistant(reply)) => reply,
            _ => unreachable!("a reply was just pushed"),
        }
    }

    /// Attaches a result to the call with `id`, or else to the first unanswered call with `name`.
    pub fn push_result(
        &mut self,
        context: &TranslationContext<'a>,
        id: Str<'a>,
        name: Str<'a>,
        outcome: ToolResult<'a>,
    ) {
        self.is_reply_closed = true;
        let is_expected = |call: &mut Call<'_>| match id.is_empty() || call.id.is_empty() {
            true => call.tool.name == name,
            false => call.id == id,
        };
        let call_position = if self.get_unanswered_call(self.expected).is_some_and(is_expected) {
            self.expected.1 += 1;
            Some((self.expected.0, self.expected.1 - 1))
        } else {
            self.find_call(Key::Id(id.escaped())).or_else(|| self.find_call(Key::Name(name.escaped())))
        };
        if call_position.is_some() {
            self.media.extend(outcome.content.iter().filter_map(Content::media));
        }
        match call_position.and_then(|call_position| self.get_unanswered_call(call_position)) {
            Some(call) => call.outcome = Some(outcome),
            None => {
                context.add_note("sent a tool result that has no call as user text");
                self.push_user(Content::Text(Str::from_escaped("Result of an earlier tool call:")));
                outcome.content.into_iter().for_each(|content| self.push_user(content));
            }
        }
    }

    fn get_unanswered_call(&mut self, (turn, call): CallPosition) -> Option<&mut Call<'a>> {
        match self.turns.get_mut(turn)? {
            Turn::Assistant(reply) => reply.calls.get_mut(call).filter(|call| call.outcome.is_none()),
            _ => None,
        }
    }

    fn find_call(&mut self, key: Key<'a>) -> Option<CallPosition> {
        self.index_new_calls();
        loop {
            let call_position = self.listed.get_mut(&key)?.pop_front()?;
            if self.get_unanswered_call(call_position).is_some() {
                return Some(call_position);
            }
        }
    }

    fn index_new_calls(&mut self) {
        for (turn, entry) in self.turns.iter().enumerate().skip(self.listed_turns) {
            let Turn::Assistant(reply) = entry else { continue };
            for (position, call) in reply.calls.iter().enumerate() {
                let id = call.id.filled().map(|id| Key::Id(id.escaped()));
                for key in id.into_iter().chain([Key::Name(call.tool.name.escaped())]) {
                    let call_positions = self.listed.entry(key).or_default();
                    // A reused id refers to the later call.
                    if call_positions.back().is_some_and(|earlier| earlier.0 < turn) {
                        call_positions.clear();
                    }
                    call_positions.push_back((turn, position));
                }
            }
        }
        self.listed_turns = self.turns.len();
    }

    pub fn calls_mut(&mut self) -> impl Iterator<Item = &mut Call<'a>> {
        self.turns.iter_mut().flat_map(|turn| match turn {
            Turn::Assistant(reply) => reply.calls.as_mut_slice(),
            _ => &mut [],
        })
    }
}
