//! Where a reader writes down what it finds, in the neutral form.

mod join;
mod masking;
mod signatures;
mod tagging;
mod text_filter;
mod think_tags;

use std::ops::Range;

use smallvec::SmallVec;

use crate::Usage;
use crate::ir::event::{Event, Identity, Label, Part, Prose, Span, Stop};
use crate::ir::token_counts::{Counter, Counts};
use crate::response::secret::{Lane, Secrets};
use crate::response::tool_calls::{self, Call, MAX_TOOL_CALLS};
use crate::{ClientProtocol, Failure, Reason, ReplyPlan, Request};
use join::Join;
use json::{Edits, Kind, Str, Value};
use signatures::Seals;
use think_tags::ThinkTags;

/// About what it costs to remember a block that holds nothing.
const EVENT_BYTES: usize = 256;
/// Each takes a few bytes to send, and up to six events to write for the caller.
const MAX_BOUNDARIES: usize = 65_536;
/// An id or a model's name is repeated in every event that we write, so a longer one counts as missing.
const LONGEST_REPEATED: usize = 1024;

/// A place in a frame that may differ in the next, with no other effect than its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Hole {
    /// The inside of a string that is not empty.
    Text,
    /// The inside of a string that nobody reads, such as padding.
    Ignored,
    Count(Counter),
}

/// Where a streamed piece of a string belongs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sink {
    Prose(Prose),
    Arguments(usize),
    /// It shows that the model is at work, and comes again whole.
    Nowhere,
}

/// What the current frame did.
#[derive(Debug, Default)]
pub(crate) struct FrameNotes {
    /// It holds new content.
    pub progresses: bool,
    /// The caller's stream may stop here, so what has been queued can go.
    pub flows: bool,
    pub ends_block: bool,
    /// It is the API's end marker.
    pub ends_reply: bool,
    /// The last delta's sink, and how many deltas there were.
    deltas: Option<(Sink, usize)>,
    /// The same frame again would do something else.
    is_irregular: bool,
    pub holes: SmallVec<(Range<usize>, Hole), 4>,
    /// For a caller that gets the provider's own bytes.
    pub edits: Edits,
    pub is_dropped: bool,
    pub inserted_before: Vec<u8>,
}

#[derive(Debug)]
pub(crate) struct Transcript {
    pub plan: ReplyPlan,
    pub answer_id: u64,
    pub is_translated: bool,
    shows_reasoning: bool,
    /// It goes on from a cut text, in the block that the caller has open.
    pub continues: bool,
    pub frame: FrameNotes,
    pub identity: Identity,
    pub counts: Counts,
    pub stop: Option<Stop>,
    /// Those not yet taken, and the bytes that they point to.
    pub events: Vec<Event>,
    pub buffer: Vec<u8>,
    pub calls: Vec<Call>,
    /// Nothing more may flow until the reply has properly ended.
    pub is_holding: bool,
    /// The provider's own events cannot be passed on: they hold half a tool call or a key, or lack what clients need.
    pub must_be_rewritten: bool,
    /// There is more than reasoning.
    pub has_answer: bool,
    /// Something that the caller's API has no place for was left out.
    pub has_left_out: bool,
    /// There are several choices, or audio.
    has_alternatives: bool,
    pub secrets: Secrets,
    /// What the model wrote, for an estimate of its tokens.
    pub content_bytes: usize,
    /// All that may have to be remembered of the reply.
    pub size: usize,
    /// The starts and ends of blocks, and the changes between text and reasoning.
    boundaries: usize,
    last_prose: Option<Prose>,
    failure: Option<Failure>,
    seals: Seals,
    think_tags: Option<Box<ThinkTags>>,
    join: Option<Box<Join>>,
}

impl Transcript {
    pub fn new(plan: ReplyPlan, request: &Request, cut_text: Option<&str>) -> Self {
        let shows_reasoning = cut_text.is_none() && (plan.api == request.api() || request.wants_reasoning());
        Self::for_caller(plan, request.api(), shows_reasoning, cut_text)
    }

    /// For a Chat stream read as words. A leading `<think>…</think>` is reasoning, whichever model wrote it.
    pub fn plain() -> Self {
        let plan = ReplyPlan::new(ClientProtocol::Chat, None);
        Self { think_tags: Some(Box::default()), ..Self::for_caller(plan, ClientProtocol::Chat, true, None) }
    }

    fn for_caller(plan: ReplyPlan, caller: ClientProtocol, shows_reasoning: bool, cut_text: Option<&str>) -> Self {
        let (is_translated, continues) = (plan.api != caller, cut_text.is_some());
        Self {
            seals: Seals::new(&plan, caller, shows_reasoning),
            think_tags: (plan.think_tags && (is_translated || continues)).then(Box::default),
            join: cut_text.map(|text| Box::new(Join::new(text))),
            plan,
            answer_id: 0,
            is_translated,
            shows_reasoning,
            continues,
            frame: FrameNotes::default(),
            identity: Identity::default(),
            counts: Counts::default(),
            stop: None,
            events: Vec::new(),
            buffer: Vec::new(),
            calls: Vec::new(),
            is_holding: false,
            must_be_rewritten: false,
            has_answer: false,
            has_left_out: false,
            has_alternatives: false,
            secrets: Secrets::default(),
            content_bytes: 0,
            size: 0,
            boundaries: 0,
            last_prose: None,
            failure: None,
        }
    }

    pub fn identify(&mut self, id: Value<'_>, model: Value<'_>, created: Value<'_>) {
        if self.identity.id.is_empty() {
            self.identity.id = Label::new(repeatable(id));
            self.identity.model = Label::new(repeatable(model));
            self.identity.created = created.as_u64().filter(|time| *time > 0).unwrap_or(self.identity.created);
        }
    }

    /// The usage that the provider has reported so far.
    pub fn compute_usage(&self) -> Usage {
        self.plan.api.adapter().compute_usage(&self.counts)
    }

    /// As the provider names it, or else as it was asked for.
    pub fn model(&self) -> Label {
        if self.identity.model.is_empty() { Label::of(&self.plan.model) } else { self.identity.model.clone() }
    }

    pub fn count(&mut self, counter: Counter, value: Value<'_>) {
        if let Some(count) = value.as_u64() {
            self.counts.set(counter, count);
            self.frame.holes.push((value.span(), Hole::Count(counter)));
        }
    }

    /// A string that changes from event to event and means nothing to us.
    pub fn ignore(&mut self, value: Value<'_>) {
        if value.kind() == Kind::String {
            self.frame.holes.push((inside(value), Hole::Ignored));
        }
    }

    pub fn delta(&mut self, sink: Sink, value: Value<'_>) {
        let Some(text) = value.str().filled() else { return };
        if sink == Sink::Prose(Prose::Text) && (self.think_tags.is_some() || self.join.is_some()) {
            return self.sift(&text.decode());
        }
        self.frame.deltas = Some((sink, self.frame.deltas.map_or(1, |(_, count)| count + 1)));
        self.frame.holes.push((inside(value), Hole::Text));
        self.append(sink, text.escaped());
    }

    pub fn prose(&mut self, prose: Prose, value: Value<'_>) {
        self.delta(Sink::Prose(prose), value);
    }

    /// Where the text of frames like the current one goes, if they would do nothing else.
    pub fn repeatable_sink(&self) -> Option<Sink> {
        let is_plain = !self.frame.is_irregular && self.frame.edits.is_empty() && self.stop.is_none();
        self.frame.deltas.filter(|(_, count)| is_plain && *count == 1).map(|(sink, _)| sink)
    }

    pub fn append(&mut self, sink: Sink, escaped: &[u8]) {
        self.frame.progresses = true;
        self.content_bytes += escaped.len();
        self.size += escaped.len();
        match sink {
            Sink::Prose(prose) => self.append_prose(prose, escaped),
            Sink::Arguments(call) => self.calls[call].fragments.extend_from_slice(escaped),
            Sink::Nowhere => self.watch(Lane::OTHER, escaped),
        }
    }

    fn push_prose(&mut self, prose: Prose, escaped: &[u8]) {
        self.has_answer |= prose == Prose::Text;
        self.seals.note(prose, escaped);
        if self.last_prose.replace(prose) != Some(prose) {
            self.count_boundary();
        }
        if prose == Prose::Text || self.shows_reasoning {
            let span = self.keep(escaped);
            self.events.push(Event::Delta(prose, span));
            self.frame.flows = true;
        }
    }

    pub fn begin(&mut self, index: u64, id: Value<'_>) {
        let id = self.keep(if self.is_translated { b"" } else { repeatable(id).escaped() });
        self.structure(Event::Begin { index, id });
    }

    pub fn part(&mut self, part: Part) {
        self.structure(Event::Part(part));
    }

    /// `item` is the whole block, where the API repeats it.
    pub fn end(&mut self, item: Value<'_>) {
        let item = self.keep(if self.is_translated || !item.exists() { b"" } else { item.raw() });
        self.size += item.len();
        self.structure(Event::End { item });
        self.frame.ends_block = true;
    }

    /// Content with no neutral form. `block` is all of it, or missing if it came in pieces.
    pub fn native(&mut self, block: Value<'_>) {
        (self.frame.progresses, self.frame.is_irregular) = (true, true);
        if self.is_translated || self.continues {
            self.has_left_out = true;
        } else {
            (self.has_answer, self.frame.flows) = (true, true);
            if block.exists() {
                let span = self.keep(block.raw());
                self.structure(Event::Native(span));
            }
        }
    }

    /// Native content that cannot be told apart from another attempt's.
    pub fn unrecoverable(&mut self) {
        self.has_alternatives = true;
        self.native(Value::MISSING);
        if !self.continues {
            self.events.push(Event::Unrecoverable);
        }
    }

    /// A tool call is on its way.
    pub fn hold(&mut self) {
        (self.is_holding, self.frame.progresses, self.frame.is_irregular) = (true, true, true);
    }

    /// The call's position, for its fragments.
    pub fn call(&mut self, call: Call) -> usize {
        self.hold();
        let length = call.fragments.len() + call.arguments.len();
        self.content_bytes += length;
        self.size += length + [&call.id, &call.name, &call.namespace].map(Label::len).iter().sum::<usize>();
        if self.calls.len() == MAX_TOOL_CALLS {
            self.fail(Failure::new(
                Reason::BadResponse,
                format!("the reply has more than {MAX_TOOL_CALLS} tool calls"),
            ));
        } else {
            self.events.push(Event::Call(self.calls.len()));
            self.calls.push(call);
        }
        self.calls.len() - 1
    }

    pub fn find_call(&self, key: u64) -> Option<usize> {
        self.calls.iter().rposition(|call| call.key == key)
    }

    /// The first failure stands.
    pub fn fail(&mut self, failure: Failure) {
        self.failure.get_or_insert(failure);
    }

    pub fn check(&mut self) -> Result<(), Failure> {
        self.failure.take().map_or_else(|| self.check_masking(), Err)
    }

    /// Completes what waited for the reply's end, and gives its true stop reason.
    pub fn settle(&mut self, stop: Stop) -> Result<Stop, Failure> {
        self.finish_sifting(stop);
        self.mask_arguments();
        self.check()?;
        let begun = self.calls.len();
        tool_calls::settle(&mut self.calls, stop, &self.plan, self.is_translated, self.answer_id)?;
        self.must_be_rewritten |= self.calls.len() < begun;
        let Some(first) = self.calls.first_mut() else {
            return Ok(if stop == Stop::Calls { Stop::Finished } else { stop });
        };
        self.has_answer = true;
        if let Some(gathered) = self.seals.gathered() {
            first.signature = gathered;
        }
        Ok(if matches!(stop, Stop::Finished | Stop::Sequence) { Stop::Calls } else { stop })
    }

    fn structure(&mut self, event: Event) {
        self.frame.is_irregular = true;
        self.count_boundary();
        if !self.continues {
            self.events.push(event);
        }
    }

    fn count_boundary(&mut self) {
        self.size += EVENT_BYTES;
        self.boundaries += 1;
        if self.boundaries == MAX_BOUNDARIES + 1 {
            let message = format!("the reply starts or ends a block more than {MAX_BOUNDARIES} times");
            self.fail(Failure::new(Reason::BadResponse, message));
        }
    }

    fn keep(&mut self, bytes: &[u8]) -> Span {
        self.buffer.extend_from_slice(bytes);
        self.buffer.len() - bytes.len()..self.buffer.len()
    }
}

fn repeatable(name: Value<'_>) -> Str<'_> {
    name.as_str().filter(|name| name.escaped().len() <= LONGEST_REPEATED).unwrap_or_default()
}

fn inside(string: Value<'_>) -> Range<usize> {
    let span = string.span();
    span.start + 1..span.end - 1
}
