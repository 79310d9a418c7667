use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use super::string::Str;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Null,
    Bool,
    Number,
    String,
    Array,
    Object,
}

/// One value or key. A container's node is followed by those of its content, in the order of the text.
#[derive(Clone, Copy, Debug)]
pub(super) struct Node {
    pub start: u32,
    pub end: u32,
    /// This node and those inside it.
    pub size: u32,
    pub kind: Kind,
    pub has_escapes: bool,
}

/// A view of one value. A missing value reads as `null`, so look-ups chain: `event.get("usage").get("total")`.
#[derive(Clone, Copy, Default)]
pub struct Value<'a> {
    text: &'a [u8],
    nodes: &'a [Node],
}

impl<'a> Value<'a> {
    pub const MISSING: Self = Self { text: &[], nodes: &[] };

    #[inline]
    pub(super) fn new(text: &'a [u8], nodes: &'a [Node]) -> Self {
        Self { text, nodes }
    }

    #[inline]
    pub fn kind(self) -> Kind {
        self.nodes.first().map_or(Kind::Null, |node| node.kind)
    }

    /// It stands in the text, if only as `null`.
    #[inline]
    pub fn exists(self) -> bool {
        !self.nodes.is_empty()
    }

    /// Missing or `null`.
    #[inline]
    pub fn is_null(self) -> bool {
        self.kind() == Kind::Null
    }

    /// `None` if missing or `null`.
    #[inline]
    pub fn present(self) -> Option<Self> {
        (!self.is_null()).then_some(self)
    }

    #[inline]
    pub fn or(self, other: Self) -> Self {
        self.present().unwrap_or(other)
    }

    /// Where it lies in the scanned text; empty if missing.
    #[inline]
    pub fn span(self) -> Range<usize> {
        self.nodes.first().map_or(0..0, |node| node.start as usize..node.end as usize)
    }

    /// The value as it was written; `null` if missing.
    #[inline]
    pub fn raw(self) -> &'a [u8] {
        if self.exists() { &self.text[self.span()] } else { b"null" }
    }

    #[inline]
    pub fn get(self, key: &str) -> Self {
        let [value] = self.pick([key]);
        value
    }

    /// Several members in one pass: `let [role, content] = message.pick(["role", "content"])`.
    #[inline(always)]
    pub fn pick<const N: usize>(self, keys: [&str; N]) -> [Self; N] {
        self.pick_by(keys, |wanted, key| wanted == key)
    }

    /// The same for Google's APIs, which take each of these `camelCase` keys in `snake_case` too.
    pub fn pick_either_case<const N: usize>(self, keys: [&str; N]) -> [Self; N] {
        self.pick_by(keys, same_in_either_case)
    }

    #[inline(always)]
    fn pick_by<const N: usize>(self, keys: [&str; N], same: impl Fn(&[u8], &[u8]) -> bool) -> [Self; N] {
        let mut found = [Self::MISSING; N];
        for (key, value) in self.members() {
            let key = key.to_bytes();
            if let Some(position) = keys.iter().position(|wanted| same(wanted.as_bytes(), &key)) {
                found[position] = value;
            }
        }
        found
    }

    /// Nothing unless it is an object.
    #[inline]
    pub fn members(self) -> Members<'a> {
        Members(self.inside(Kind::Object))
    }

    /// Nothing unless it is an array.
    #[inline]
    pub fn items(self) -> Items<'a> {
        self.inside(Kind::Array)
    }

    #[inline]
    fn inside(self, kind: Kind) -> Items<'a> {
        Items { text: self.text, nodes: if self.kind() == kind { &self.nodes[1..] } else { &[] } }
    }

    /// An array's items or an object's values.
    pub fn children(self) -> impl Iterator<Item = Self> {
        self.items().chain(self.members().map(|(_, value)| value))
    }

    /// An array's items, or any other value alone: many fields take one thing or a list of them.
    pub fn one_or_many(self) -> Items<'a> {
        match self.kind() {
            Kind::Array | Kind::Null => self.items(),
            _ => Items { text: self.text, nodes: self.nodes },
        }
    }

    /// An array's first item.
    #[inline]
    pub fn first(self) -> Self {
        self.items().next().unwrap_or_default()
    }

    /// Missing, `null`, `""`, `[]` or `{}`.
    #[inline]
    pub fn is_empty(self) -> bool {
        match self.kind() {
            Kind::Null => true,
            Kind::Bool | Kind::Number => false,
            Kind::String => self.span().len() == 2,
            Kind::Array | Kind::Object => self.nodes.len() == 1,
        }
    }

    #[inline]
    pub fn as_str(self) -> Option<Str<'a>> {
        let node = self.nodes.first().filter(|node| node.kind == Kind::String)?;
        Some(Str::new(&self.text[node.start as usize + 1..node.end as usize - 1], node.has_escapes))
    }

    /// The string, or an empty one.
    #[inline]
    pub fn str(self) -> Str<'a> {
        self.as_str().unwrap_or_default()
    }

    /// The decoded string, or an empty one.
    #[inline]
    pub fn text(self) -> Cow<'a, str> {
        self.str().decode()
    }

    /// It is this string.
    #[inline]
    pub fn is(self, text: &str) -> bool {
        self.as_str().is_some_and(|string| string == text)
    }

    #[inline]
    pub fn as_bool(self) -> Option<bool> {
        (self.kind() == Kind::Bool).then(|| self.span().len() == "true".len())
    }

    #[inline]
    pub fn is_true(self) -> bool {
        self.as_bool() == Some(true)
    }

    /// A whole number that is not negative, also when written as `1024.0`.
    pub fn as_u64(self) -> Option<u64> {
        let whole = |number: &f64| *number >= 0.0 && number.fract() == 0.0;
        let with_digit =
            |so_far: u64, &byte: &u8| so_far.checked_mul(10)?.checked_add(char::from(byte).to_digit(10)?.into());
        // Any other kind of value starts with something that is no digit.
        self.raw().iter().try_fold(0, with_digit).or_else(|| self.as_f64().filter(whole).map(|number| number as u64))
    }

    pub fn as_f64(self) -> Option<f64> {
        if self.kind() == Kind::Number { str::from_utf8(self.raw()).ok()?.parse().ok() } else { None }
    }
}

#[inline]
pub fn same_in_either_case(camel: &[u8], key: &[u8]) -> bool {
    let letters = key.iter().filter(|&&byte| byte != b'_').map(u8::to_ascii_lowercase);
    camel.first() == key.first() && (camel == key || letters.eq(camel.iter().map(u8::to_ascii_lowercase)))
}

impl fmt::Debug for Value<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&String::from_utf8_lossy(self.raw()))
    }
}

#[derive(Clone)]
pub struct Items<'a> {
    text: &'a [u8],
    nodes: &'a [Node],
}

impl<'a> Iterator for Items<'a> {
    type Item = Value<'a>;

    #[inline]
    fn next(&mut self) -> Option<Value<'a>> {
        let size = self.nodes.first()?.size as usize;
        Some(Value { text: self.text, nodes: self.nodes.split_off(..size)? })
    }
}

#[derive(Clone)]
pub struct Members<'a>(Items<'a>);

impl<'a> Iterator for Members<'a> {
    type Item = (Str<'a>, Value<'a>);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        Some((self.0.next()?.as_str()?, self.0.next()?))
    }
}
