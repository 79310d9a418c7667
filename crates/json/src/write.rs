use bytes::Bytes;
use smallvec::SmallVec;

use super::{Str, Value, escape_into};

/// A text in parts, some of which share the memory of another.
pub type Pieces = SmallVec<Bytes, 3>;

/// Below this, copying a slice costs less than sending it as a piece of its own.
const WORTH_SHARING: usize = 32 * 1024;

/// Writes compact JSON and places the commas.
///
/// `writer.object(|w| { w.field("type", "text").key("parts").array(|w| { w.value(1u64); }); });`
#[derive(Debug, Default)]
pub struct Writer {
    out: Vec<u8>,
    after_value: bool,
    source: Bytes,
    /// Slices of `source`, each with the position in `out` at which it belongs.
    shared: Vec<(usize, Bytes)>,
}

impl Writer {
    pub fn with_capacity(capacity: usize) -> Self {
        Self { out: Vec::with_capacity(capacity), ..Self::default() }
    }

    /// A writer that does not copy large slices of `source`. End it with [`Writer::into_pieces`].
    pub fn sharing(source: &Bytes, capacity: usize) -> Self {
        let source = if source.len() < WORTH_SHARING { Bytes::new() } else { source.clone() };
        Self { source, ..Self::with_capacity(capacity) }
    }

    #[inline]
    pub fn object(&mut self, members: impl FnOnce(&mut Self)) -> &mut Self {
        self.enclose(b'{', members, b'}')
    }

    #[inline]
    pub fn array(&mut self, items: impl FnOnce(&mut Self)) -> &mut Self {
        self.enclose(b'[', items, b']')
    }

    /// One string from several parts, each added with [`Writer::append`].
    #[inline]
    pub fn string(&mut self, parts: impl FnOnce(&mut Self)) -> &mut Self {
        self.enclose(b'"', parts, b'"')
    }

    /// Only inside [`Writer::string`].
    #[inline]
    pub fn append(&mut self, part: Str<'_>) -> &mut Self {
        self.verbatim(part.escaped())
    }

    /// A string that holds `text`, which is UTF-8: JSON inside JSON, for example.
    pub fn quoted(&mut self, text: &[u8]) -> &mut Self {
        self.string(|writer| escape_into(&mut writer.out, text))
    }

    /// A key of our own, which needs no escaping.
    #[inline]
    pub fn key(&mut self, key: &'static str) -> &mut Self {
        self.separate();
        self.out.push(b'"');
        self.out.extend_from_slice(key.as_bytes());
        self.out.extend_from_slice(b"\":");
        self
    }

    /// A key that was read elsewhere.
    #[inline]
    pub fn copied_key(&mut self, key: Str<'_>) -> &mut Self {
        self.value(key).verbatim(b":")
    }

    #[inline]
    pub fn value(&mut self, value: impl ToJson) -> &mut Self {
        value.write(self);
        self
    }

    #[inline]
    pub fn field(&mut self, key: &'static str, value: impl ToJson) -> &mut Self {
        self.key(key).value(value)
    }

    /// Leaves the member out if there is no value.
    #[inline]
    pub fn optional(&mut self, key: &'static str, value: Option<impl ToJson>) -> &mut Self {
        match value {
            Some(value) => self.field(key, value),
            None => self,
        }
    }

    /// A value, or members, already written as valid JSON.
    #[inline]
    pub fn raw(&mut self, json: impl AsRef<[u8]>) -> &mut Self {
        self.separate();
        self.verbatim(json);
        self.after_value = true;
        self
    }

    /// Bytes that are not a value, such as an event's framing. No comma goes before or after them.
    #[inline]
    pub fn verbatim(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        let bytes = bytes.as_ref();
        if bytes.len() >= WORTH_SHARING && self.source.as_ptr_range().contains(&bytes.as_ptr()) {
            self.shared.push((self.out.len(), self.source.slice_ref(bytes)));
        } else {
            self.out.extend_from_slice(bytes);
        }
        self.after_value = false;
        self
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.out
    }

    pub fn into_vec(self) -> Vec<u8> {
        self.out
    }

    /// Hands over what was written, and starts afresh.
    pub fn take(&mut self) -> Bytes {
        std::mem::take(self).out.into()
    }

    pub fn into_pieces(self) -> Pieces {
        let mut own = Bytes::from(self.out);
        let mut pieces = Pieces::new();
        let mut done = 0;
        for (position, slice) in self.shared {
            pieces.extend([own.split_to(position - done), slice]);
            done = position;
        }
        pieces.push(own);
        pieces.retain(|piece| !piece.is_empty());
        pieces
    }

    #[inline]
    fn enclose(&mut self, open: u8, content: impl FnOnce(&mut Self), close: u8) -> &mut Self {
        self.separate();
        self.out.push(open);
        content(self);
        self.out.push(close);
        self.after_value = true;
        self
    }

    #[inline]
    fn separate(&mut self) {
        if std::mem::take(&mut self.after_value) {
            self.out.push(b',');
        }
    }
}

pub trait ToJson {
    fn write(&self, writer: &mut Writer);
}

macro_rules! to_json {
    ($($type:ty => |$value:ident, $writer:ident| $body:expr,)*) => {$(
        impl ToJson for $type {
            #[inline]
            fn write(&self, $writer: &mut Writer) {
                let $value = self;
                $body;
            }
        }
    )*};
}

to_json! {
    str => |text, writer| writer.quoted(text.as_bytes()),
    String => |text, writer| writer.quoted(text.as_bytes()),
    Str<'_> => |text, writer| writer.string(|writer| _ = writer.append(*text)),
    Value<'_> => |value, writer| writer.raw(value.raw()),
    bool => |flag, writer| writer.raw(if *flag { "true" } else { "false" }),
    u16 => |number, writer| writer.raw(itoa::Buffer::new().format(*number)),
    u32 => |number, writer| writer.raw(itoa::Buffer::new().format(*number)),
    u64 => |number, writer| writer.raw(itoa::Buffer::new().format(*number)),
    usize => |number, writer| writer.raw(itoa::Buffer::new().format(*number)),
    i32 => |number, writer| writer.raw(itoa::Buffer::new().format(*number)),
}

impl<T: ToJson + ?Sized> ToJson for &T {
    #[inline]
    fn write(&self, writer: &mut Writer) {
        T::write(self, writer);
    }
}

/// `None` is `null`.
impl<T: ToJson> ToJson for Option<T> {
    #[inline]
    fn write(&self, writer: &mut Writer) {
        match self {
            Some(value) => value.write(writer),
            None => _ = writer.raw("null"),
        }
    }
}

impl<T: ToJson> ToJson for [T] {
    fn write(&self, writer: &mut Writer) {
        writer.array(|writer| self.iter().for_each(|item| item.write(writer)));
    }
}
