//! Changes to a JSON text that leave every other byte as it was.

use std::ops::Range;

use bytes::Bytes;
use smallvec::SmallVec;

use super::{Kind, Pieces, ToJson, Value, Writer};

/// Removing a value beats replacing it, and either beats any change inside it. A missing value is left alone.
#[derive(Debug, Default)]
pub struct Edits {
    list: SmallVec<Edit, 2>,
    /// All the new text, of which each edit has a range.
    new: Writer,
}

#[derive(Debug)]
struct Edit {
    action: Action,
    old: Range<usize>,
    new: Range<usize>,
}

/// In the order in which edits at one position apply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Action {
    Prepend,
    Remove,
    Replace,
    Append,
}

impl Edits {
    pub fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    /// Takes a value out of its array, or a member out of its object.
    pub fn remove(&mut self, value: Value<'_>) {
        self.add(value, Action::Remove, |_| {});
    }

    pub fn replace(&mut self, value: Value<'_>, with: impl ToJson) {
        self.rewrite(value, |writer| with.write(writer));
    }

    pub fn rewrite(&mut self, value: Value<'_>, write: impl FnOnce(&mut Writer)) {
        self.add(value, Action::Replace, write);
    }

    /// Adds items to the end of an array. Any other value is left alone.
    pub fn add_items(&mut self, array: Value<'_>, write: impl FnOnce(&mut Writer)) {
        if array.kind() == Kind::Array {
            self.add(array, Action::Append, write);
        }
    }

    /// Adds members to the end of an object. Any other value is left alone.
    pub fn add_members(&mut self, object: Value<'_>, write: impl FnOnce(&mut Writer)) {
        if object.kind() == Kind::Object {
            self.add(object, Action::Append, write);
        }
    }

    /// Puts items first in an array. Any other value is left alone.
    pub fn prepend_items(&mut self, array: Value<'_>, write: impl FnOnce(&mut Writer)) {
        if array.kind() == Kind::Array {
            self.add(array, Action::Prepend, write);
        }
    }

    /// Puts members first in an object. Any other value is left alone.
    pub fn prepend_members(&mut self, object: Value<'_>, write: impl FnOnce(&mut Writer)) {
        if object.kind() == Kind::Object {
            self.add(object, Action::Prepend, write);
        }
    }

    /// Replaces a member's value, or adds the member.
    pub fn set(&mut self, object: Value<'_>, key: &'static str, value: impl ToJson) {
        match object.get(key) {
            old if old.exists() => self.replace(old, value),
            _ => self.add_members(object, |writer| _ = writer.field(key, value)),
        }
    }

    /// Removes the children for which `keep` is false, and says whether any remain.
    pub fn retain<'a>(&mut self, container: Value<'a>, mut keep: impl FnMut(&mut Self, Value<'a>) -> bool) -> bool {
        let mut any_remain = false;
        for child in container.children() {
            match keep(self, child) {
                true => any_remain = true,
                false => self.remove(child),
            }
        }
        any_remain
    }

    fn add(&mut self, value: Value<'_>, action: Action, write: impl FnOnce(&mut Writer)) {
        if !value.exists() {
            return;
        }
        let Range { start, end } = value.span();
        let old = match action {
            Action::Prepend => start + 1..start + 1,
            Action::Remove | Action::Replace => start..end,
            Action::Append => end - 1..end - 1,
        };
        let written = self.new.as_bytes().len();
        write(self.new.verbatim(""));
        let new = written..self.new.as_bytes().len();
        if action == Action::Remove || !new.is_empty() {
            self.list.push(Edit { action, old, new });
        }
    }

    /// The changed text. The edits are used up.
    pub fn apply(&mut self, text: &[u8]) -> Vec<u8> {
        self.write(text, Writer::with_capacity(text.len() + self.new.as_bytes().len() + 8)).into_vec()
    }

    /// The changed text, without a copy of any long stretch that stays as it was.
    pub fn apply_sharing(&mut self, text: &Bytes) -> Pieces {
        if self.is_empty() {
            return Pieces::from_iter([text.clone()]);
        }
        self.write(text, Writer::sharing(text, text.len().min(4096) + self.new.as_bytes().len() + 8)).into_pieces()
    }

    fn write(&mut self, text: &[u8], writer: Writer) -> Writer {
        let Self { mut list, new } = std::mem::take(self);
        list.sort_by_key(|edit| (edit.old.start, edit.action));
        let mut output = Output { writer, last: 0, is_between_children: false };
        let mut done = 0;
        for edit in &list {
            // It lies inside a value that is gone.
            let Some(before) = text.get(done..edit.old.start) else { continue };
            done = edit.old.end;
            if edit.action == Action::Remove {
                output.put(without_key_and_comma(before));
                output.is_between_children = true;
                done = text[done..].trim_ascii_start().strip_prefix(b",").map_or(done, |rest| text.len() - rest.len());
            } else {
                output.put(before);
                output.is_between_children |= edit.action == Action::Append;
                output.put(&new.as_bytes()[edit.new.clone()]);
                output.is_between_children = edit.action == Action::Prepend;
            }
        }
        output.put(&text[done..]);
        output.writer
    }
}

/// The text before a value, less whatever introduces that value.
fn without_key_and_comma(before: &[u8]) -> &[u8] {
    let mut before = before.trim_ascii_end();
    if let Some(key) = before.strip_suffix(b":").and_then(|key| key.trim_ascii_end().strip_suffix(b"\"")) {
        // A quote inside the key follows a backslash.
        let opening = memchr::memrchr_iter(b'"', key).find(|&quote| !key[..quote].ends_with(b"\\"));
        before = key[..opening.unwrap_or(0)].trim_ascii_end();
    }
    before.strip_suffix(b",").unwrap_or(before)
}

struct Output {
    writer: Writer,
    /// The last byte written that is not white space.
    last: u8,
    /// A comma belongs here, unless this is the start or the end of a container.
    is_between_children: bool,
}

impl Output {
    fn put(&mut self, piece: &[u8]) {
        let core = piece.trim_ascii();
        if let (Some(first), Some(&last)) = (core.first(), core.last()) {
            let is_at_an_end = matches!(self.last, b'[' | b'{') || matches!(first, b']' | b'}');
            if std::mem::take(&mut self.is_between_children) && !is_at_an_end {
                self.writer.verbatim(",");
            }
            self.last = last;
        }
        self.writer.verbatim(piece);
    }
}
