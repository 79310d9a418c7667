use std::borrow::Cow;
use std::fmt;

use super::escapes::unescape;
use super::nested::peel;

/// No byte takes more to write than `\u0000`.
const LONGEST_ESCAPE: usize = 6;

/// The inside of a JSON string, still escaped, so that it can be copied into other JSON without decoding.
#[derive(Clone, Copy, Default)]
pub struct Str<'a> {
    escaped: &'a [u8],
    has_escapes: bool,
}

impl<'a> Str<'a> {
    #[inline]
    pub(super) fn new(escaped: &'a [u8], has_escapes: bool) -> Self {
        Self { escaped, has_escapes }
    }

    /// For bytes that came from [`Str::escaped`] or [`super::escape_into`], alone or joined. They are not checked again.
    #[inline]
    pub fn from_escaped(escaped: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self { escaped: escaped.as_ref(), has_escapes: true }
    }

    #[inline]
    pub fn escaped(self) -> &'a [u8] {
        self.escaped
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.escaped.is_empty()
    }

    /// `None` if empty.
    #[inline]
    pub fn filled(self) -> Option<Self> {
        (!self.is_empty()).then_some(self)
    }

    /// The decoded text as UTF-8: the cheap way to `match` on a key or a type.
    #[inline]
    pub fn to_bytes(self) -> Cow<'a, [u8]> {
        if self.has_escapes { unescape(self.escaped) } else { Cow::Borrowed(self.escaped) }
    }

    /// The JSON text that it holds. Unlike [`Str::to_bytes`], this may leave letters escaped.
    pub fn inner_json(self) -> Cow<'a, [u8]> {
        peel(self.escaped).map_or_else(|| self.to_bytes(), Cow::Owned)
    }

    pub fn decode(self) -> Cow<'a, str> {
        match self.to_bytes() {
            Cow::Borrowed(bytes) => Cow::Borrowed(simdutf8::basic::from_utf8(bytes).unwrap_or_default()),
            Cow::Owned(bytes) => Cow::Owned(String::from_utf8(bytes).unwrap_or_default()),
        }
    }
}

impl PartialEq<&str> for Str<'_> {
    #[inline]
    fn eq(&self, other: &&str) -> bool {
        *self.to_bytes() == *other.as_bytes()
    }
}

impl PartialEq for Str<'_> {
    fn eq(&self, other: &Self) -> bool {
        // One long id may be compared with many short ones, so the cost must go by the shorter.
        let (own, others) = (self.escaped.len(), other.escaped.len());
        own.max(others) <= own.min(others).saturating_mul(LONGEST_ESCAPE) && self.to_bytes() == other.to_bytes()
    }
}

impl fmt::Display for Str<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.decode().fmt(formatter)
    }
}

impl fmt::Debug for Str<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:?}", self.decode())
    }
}
