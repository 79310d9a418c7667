//! Finds the boundaries of JSON values in a tool call's arguments, and repairs their encoding.

use json::{Index, Kind, Str};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ArgumentState {
    Empty,
    Partial,
    Complete,
}

/// Tracks the nesting of JSON text incrementally, without validating it.
#[derive(Clone, Debug, Default)]
pub(crate) struct ArgumentScanner {
    scanned_length: usize,
    depth: u32,
    has_started: bool,
    is_in_string: bool,
    is_escaped: bool,
}

impl ArgumentScanner {
    /// Scans the bytes that were appended to the escaped `fragments` since the last call.
    pub(super) fn scan_fragments(&mut self, fragments: &[u8]) -> ArgumentState {
        let unscanned = &fragments[std::mem::replace(&mut self.scanned_length, fragments.len())..];
        Str::from_escaped(unscanned).to_bytes().iter().for_each(|&byte| _ = self.push_byte(byte));
        match self.has_started {
            false => ArgumentState::Empty,
            true if self.depth > 0 || self.is_in_string => ArgumentState::Partial,
            true => ArgumentState::Complete,
        }
    }

    /// Returns whether `byte` closes a top-level object.
    fn push_byte(&mut self, byte: u8) -> bool {
        self.has_started |= !byte.is_ascii_whitespace();
        match byte {
            _ if std::mem::take(&mut self.is_escaped) => {}
            b'\\' => self.is_escaped = true,
            b'"' => self.is_in_string = !self.is_in_string,
            _ if self.is_in_string => {}
            b'{' => self.depth += 1,
            b'}' => {
                self.depth = self.depth.saturating_sub(1);
                return self.depth == 0;
            }
            _ => {}
        }
        false
    }
}

pub(super) fn is_object(json: &[u8], index: &mut Index) -> bool {
    index.parse(json).is_ok_and(|value| value.kind() == Kind::Object)
}

pub(super) fn is_empty_object(json: &[u8]) -> bool {
    matches!(json.trim_ascii(), [b'{', inside @ .., b'}'] if inside.trim_ascii().is_empty())
}

/// Returns the objects in `arguments` if they are doubly encoded or concatenated. Among concatenated objects, a `{}`
/// placeholder and an immediate repetition are removed.
pub(super) fn extract_objects(arguments: &[u8], index: &mut Index) -> Option<Vec<Vec<u8>>> {
    let arguments = arguments.trim_ascii();
    if let Some(inner) = index.parse(arguments).ok().and_then(|value| value.as_str()) {
        let inner = inner.to_bytes().into_owned();
        return is_object(&inner, index).then(|| vec![inner]);
    }
    let mut scanner = ArgumentScanner::default();
    let (mut objects, mut start) = (Vec::new(), 0);
    for (offset, &byte) in arguments.iter().enumerate() {
        if scanner.push_byte(byte) {
            objects.push(arguments[start..=offset].trim_ascii());
            start = offset + 1;
        }
    }
    if start < arguments.len() || !objects.iter().all(|object| is_object(object, index)) {
        return None;
    }
    if !objects.iter().all(|object| is_empty_object(object)) {
        objects.retain(|object| !is_empty_object(object));
    }
    objects.dedup_by(|next, previous| is_same_json(next, previous));
    Some(objects.into_iter().map(<[u8]>::to_vec).collect())
}

/// Whether two texts are identical, or are JSON with the same value.
pub(super) fn is_same_json(left: &[u8], right: &[u8]) -> bool {
    let parse = |text| serde_json::from_slice::<serde_json::Value>(text).ok();
    left == right || parse(left).is_some_and(|left| Some(left) == parse(right))
}
