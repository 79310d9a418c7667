use bytes::Bytes;

use super::string_end::string_end;
use super::value::{Kind, Node, Value};

pub const MAX_DEPTH: usize = 256;
/// Keys count too. It bounds the index at 64 MiB; a 2 MB agent turn has about 25,000.
pub const MAX_VALUES: usize = 4_000_000;
const SHORT_BYTES: usize = 16 * 1024;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{problem} at line {line}, column {column}")]
pub struct Error {
    problem: Problem,
    line: usize,
    column: usize,
    offset: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
enum Problem {
    #[error("the text ends too early")]
    Unfinished,
    #[error("expected {0}")]
    Expected(&'static str),
    #[error("a string holds a bad escape or an unescaped control character")]
    BadString,
    #[error("the text is not UTF-8")]
    NotUtf8,
    #[error("values are nested more than {MAX_DEPTH} deep")]
    TooDeep,
    #[error("there are more than {MAX_VALUES} values or 4 GiB of text")]
    TooLarge,
}

impl Error {
    #[cold]
    fn new(text: &[u8], Fault(problem, offset): Fault) -> Self {
        let problem = if offset >= text.len() { Problem::Unfinished } else { problem };
        let before = &text[..offset.min(text.len())];
        let line_start = memchr::memrchr(b'\n', before).map_or(0, |newline| newline + 1);
        let column = 1 + before[line_start..].iter().filter(|&&byte| byte & 0xc0 != 0x80).count();
        Self { problem, line: 1 + memchr::memchr_iter(b'\n', before).count(), column, offset }
    }

    /// More text could still make it valid.
    pub fn is_unfinished(&self) -> bool {
        self.problem == Problem::Unfinished
    }

    pub fn offset(&self) -> usize {
        self.offset
    }
}

/// Where each value of a text lies. Keep one to scan many texts without allocating.
#[derive(Clone, Debug, Default)]
pub struct Index {
    nodes: Vec<Node>,
}

impl Index {
    pub fn parse<'a>(&'a mut self, text: &'a [u8]) -> Result<Value<'a>, Error> {
        self.fill(text, |_| {})?;
        Ok(Value::new(text, &self.nodes))
    }

    fn fill(&mut self, text: &[u8], on_string: impl FnMut(&[u8])) -> Result<UnicodeEscapes, Error> {
        self.nodes.clear();
        self.nodes.reserve(32 + (text.len() / 64).min(1 << 15));
        let mut scanner =
            Scanner { text, nodes: &mut self.nodes, on_string, unicode_escapes: UnicodeEscapes::default() };
        scanner.document().map_err(|fault| Error::new(text, fault))?;
        Ok(scanner.unicode_escapes)
    }
}

/// A valid text together with its index.
#[derive(Clone, Debug)]
pub struct Document {
    text: Bytes,
    index: Index,
    unicode_escapes: UnicodeEscapes,
}

#[derive(Clone, Copy, Debug, Default)]
struct UnicodeEscapes {
    count: usize,
    may_have_surrogates: bool,
}

impl Document {
    pub fn parse(text: Bytes) -> Result<Self, Error> {
        Self::parse_watching(text, |_| {})
    }

    /// Shows `on_string` the inside of each string that is not a key, so that nobody need look through them again.
    pub fn parse_watching(text: Bytes, on_string: impl FnMut(&[u8])) -> Result<Self, Error> {
        let mut index = Index::default();
        let unicode_escapes = index.fill(&text, on_string)?;
        Ok(Self { text, index, unicode_escapes })
    }

    #[inline]
    pub fn root(&self) -> Value<'_> {
        Value::new(&self.text, &self.index.nodes)
    }

    /// Copies a text of at most 16 KiB, so that it no longer keeps a larger shared buffer allocated.
    pub fn copy_short_text(&mut self) {
        if self.text.len() <= SHORT_BYTES {
            self.text = Bytes::copy_from_slice(&self.text);
        }
    }

    pub fn text(&self) -> &Bytes {
        &self.text
    }

    pub fn index_bytes(&self) -> usize {
        size_of_val(self.index.nodes.as_slice())
    }

    pub fn unicode_escapes(&self) -> usize {
        self.unicode_escapes.count
    }

    pub fn may_have_surrogates(&self) -> bool {
        self.unicode_escapes.may_have_surrogates
    }
}

struct Fault(Problem, usize);

/// Each method takes the position at which to start and gives the one just past what it read.
struct Scanner<'a, F> {
    text: &'a [u8],
    nodes: &'a mut Vec<Node>,
    on_string: F,
    unicode_escapes: UnicodeEscapes,
}

impl<F: FnMut(&[u8])> Scanner<'_, F> {
    fn document(&mut self) -> Result<(), Fault> {
        if u32::try_from(self.text.len()).is_err() {
            return Err(Fault(Problem::TooLarge, 0));
        }
        let end = self.value(0, 0)?;
        if let (Some(_), at) = self.token(end) {
            return Err(Fault(Problem::Expected("the end of the text"), at));
        }
        simdutf8::basic::from_utf8(self.text)
            .map(drop)
            .map_err(|_| Fault(Problem::NotUtf8, self.text.utf8_chunks().next().map_or(0, |chunk| chunk.valid().len())))
    }

    /// The next byte that is not white space, and its position.
    #[inline(always)]
    fn token(&self, mut at: usize) -> (Option<u8>, usize) {
        loop {
            match self.text.get(at) {
                Some(&byte) if byte > b' ' => return (Some(byte), at),
                Some(b' ' | b'\n' | b'\r' | b'\t') => at += 1,
                other => return (other.copied(), at),
            }
        }
    }

    #[inline(always)]
    fn value(&mut self, at: usize, depth: usize) -> Result<usize, Fault> {
        let (first, at) = self.token(at);
        match first {
            Some(b'"') => {
                let end = self.string(at)?;
                (self.on_string)(&self.text[at + 1..end - 1]);
                Ok(end)
            }
            Some(b'{') => self.container::<b'}'>(at, depth + 1),
            Some(b'[') => self.container::<b']'>(at, depth + 1),
            Some(b'n') => self.word(at, b"null", Kind::Null),
            Some(b't') => self.word(at, b"true", Kind::Bool),
            Some(b'f') => self.word(at, b"false", Kind::Bool),
            Some(b'-' | b'0'..=b'9') => self.number(at),
            _ => Err(Fault(Problem::Expected("a value"), at)),
        }
    }

    #[inline(never)]
    fn container<const CLOSE: u8>(&mut self, start: usize, depth: usize) -> Result<usize, Fault> {
        if depth > MAX_DEPTH {
            return Err(Fault(Problem::TooDeep, start));
        }
        let is_object = CLOSE == b'}';
        let own = self.nodes.len();
        self.push(if is_object { Kind::Object } else { Kind::Array }, start, start, false);
        let (mut next, mut at) = self.token(start + 1);
        while next != Some(CLOSE) {
            if self.nodes.len() > own + 1 {
                if next != Some(b',') {
                    return Err(Fault(Problem::Expected(if is_object { "`,` or `}`" } else { "`,` or `]`" }), at));
                }
                at += 1;
            }
            if self.nodes.len() >= MAX_VALUES {
                return Err(Fault(Problem::TooLarge, at));
            }
            if is_object {
                at = self.key(at)?;
            }
            at = self.value(at, depth)?;
            (next, at) = self.token(at);
        }
        let size = self.nodes.len() - own;
        let node = &mut self.nodes[own];
        (node.end, node.size) = (at as u32 + 1, size as u32);
        Ok(at + 1)
    }

    #[inline(always)]
    fn key(&mut self, at: usize) -> Result<usize, Fault> {
        let end = match self.token(at) {
            (Some(b'"'), at) => self.string(at)?,
            (_, at) => return Err(Fault(Problem::Expected("a key in double quotes"), at)),
        };
        match self.token(end) {
            (Some(b':'), at) => Ok(at + 1),
            (_, at) => Err(Fault(Problem::Expected("`:`"), at)),
        }
    }

    #[inline(always)]
    fn string(&mut self, start: usize) -> Result<usize, Fault> {
        let end = string_end(self.text, start + 1).map_err(|at| Fault(Problem::BadString, at))?;
        self.unicode_escapes.count += end.unicode_escapes as usize;
        self.unicode_escapes.may_have_surrogates |= end.may_have_surrogates;
        Ok(self.push(Kind::String, start, end.quote + 1, end.has_escapes))
    }

    #[inline(always)]
    fn word(&mut self, start: usize, word: &[u8], kind: Kind) -> Result<usize, Fault> {
        let rest = &self.text[start..];
        if !rest.starts_with(word) {
            let at = if word.starts_with(rest) { self.text.len() } else { start };
            return Err(Fault(Problem::Expected("a value"), at));
        }
        Ok(self.push(kind, start, start + word.len(), false))
    }

    fn number(&mut self, start: usize) -> Result<usize, Fault> {
        let mut at = start + usize::from(self.text[start] == b'-');
        at = if self.text.get(at) == Some(&b'0') { at + 1 } else { self.digits(at)? };
        if self.text.get(at) == Some(&b'.') {
            at = self.digits(at + 1)?;
        }
        if let Some(b'e' | b'E') = self.text.get(at) {
            at = self.digits(at + 1 + usize::from(matches!(self.text.get(at + 1), Some(b'+' | b'-'))))?;
        }
        Ok(self.push(Kind::Number, start, at, false))
    }

    fn digits(&self, at: usize) -> Result<usize, Fault> {
        match self.text[at..].iter().take_while(|byte| byte.is_ascii_digit()).count() {
            0 => Err(Fault(Problem::Expected("a digit"), at)),
            count => Ok(at + count),
        }
    }

    #[inline(always)]
    fn push(&mut self, kind: Kind, start: usize, end: usize, has_escapes: bool) -> usize {
        self.nodes.push(Node { start: start as u32, end: end as u32, size: 1, kind, has_escapes });
        end
    }
}
