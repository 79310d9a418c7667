//! The response IR, which every `EventDecoder` produces and every `EventEncoder` consumes.

use std::ops::Range;

use smallvec::SmallVec;

use crate::Usage;
use json::Str;

/// A byte range of JSON-escaped text in `EventBuffer::buffer`.
pub(crate) type Span = Range<usize>;

#[derive(Clone, Debug)]
pub(crate) enum Event {
    /// A Messages block or a Responses item starts.
    Begin {
        index: u64,
        id: Span,
    },
    Part(Part),
    Delta(TextKind, Span),
    /// The signature that ends a reasoning block, encoded for the client.
    Signature {
        value: Span,
        redacted: bool,
    },
    /// An index into `EventBuffer::calls`.
    Call(usize),
    /// A complete JSON block that only a client of the same API understands.
    Native(Span),
    /// The block ends. A Responses provider repeats the whole item.
    End {
        item: Span,
    },
    /// Audio or a second choice, which another attempt cannot continue.
    Unrecoverable,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TextKind {
    Text,
    Reasoning,
}

/// One text part of a Responses item.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Part {
    pub kind: PartKind,
    pub index: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PartKind {
    Output,
    Refusal,
    Summary,
    Thought,
}

impl PartKind {
    pub fn text_kind(self) -> TextKind {
        match self {
            Self::Output | Self::Refusal => TextKind::Text,
            Self::Summary | Self::Thought => TextKind::Reasoning,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stop {
    Finished,
    /// A stop sequence matched.
    Sequence,
    Calls,
    Length,
    Filter,
    /// The model declined the request, and its text says why.
    Refusal,
    /// The client must resend the conversation for the model to continue.
    Pause,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Completion {
    pub stop: Stop,
    pub usage: Usage,
}

impl Completion {
    /// Some providers report parts that exceed their total, which APIs that add up the parts would inflate.
    pub fn new(stop: Stop, mut usage: Usage) -> Self {
        usage.reasoning = usage.reasoning.min(usage.output);
        usage.cache_write = usage.cache_write.min(usage.input.saturating_sub(usage.cache_read));
        Self { stop, usage }
    }
}

/// A web page that the answer cites.
#[derive(Clone, Debug)]
pub(crate) struct Citation {
    pub url: EscapedString,
    pub title: EscapedString,
    /// The character offsets of the citing text. Empty if unknown.
    pub range: Range<u64>,
}

/// A short JSON-escaped string.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct EscapedString(SmallVec<u8, 48>);

impl EscapedString {
    pub fn new(text: Str<'_>) -> Self {
        Self(SmallVec::from(text.escaped()))
    }

    pub fn from_unescaped(text: &str) -> Self {
        if !text.bytes().any(|byte| matches!(byte, ..b' ' | b'"' | b'\\')) {
            return Self(SmallVec::from(text.as_bytes()));
        }
        let mut escaped = Vec::new();
        json::escape_into(&mut escaped, text.as_bytes());
        Self(escaped.into())
    }

    /// Generates an id that is unique for each pair of `response_id` and `serial`.
    pub fn generate_id(prefix: &str, response_id: u64, serial: u64) -> Self {
        let digits =
            (0..24).rev().map(|index| (u128::from(response_id) << 32 | u128::from(serial)) >> (4 * index) & 15);
        Self(prefix.bytes().chain(digits.map(|digit| b"0123456789abcdef"[digit as usize])).collect())
    }

    pub fn str(&self) -> Str<'_> {
        Str::from_escaped(&self.0)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// The metadata that a response reports. Any field may be empty.
#[derive(Clone, Debug, Default)]
pub(crate) struct ResponseMetadata {
    pub id: EscapedString,
    pub model: EscapedString,
    /// Seconds since the Unix epoch.
    pub created: u64,
}
