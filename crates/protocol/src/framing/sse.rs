//! Frame boundaries and fields of server-sent events.

use std::borrow::Cow;

use memchr::memchr2;

/// Finds the end of one frame in chunked input, scanning each byte once.
#[derive(Debug, Default)]
pub struct FrameEnd {
    line_has_bytes: bool,
    after_carriage_return: bool,
    /// The previous line ended with CRLF, so a trailing CR is an incomplete line ending.
    uses_crlf: bool,
}

impl FrameEnd {
    /// Returns the length of the prefix of `input` that completes the frame, including the blank line.
    pub fn find(&mut self, input: &[u8]) -> Option<usize> {
        let mut at = 0;
        while let Some(&byte) = input.get(at) {
            if std::mem::take(&mut self.after_carriage_return) {
                self.uses_crlf = byte == b'\n';
                at += usize::from(self.uses_crlf);
                if !std::mem::take(&mut self.line_has_bytes) {
                    return Some(at);
                }
            } else if byte == b'\r' {
                at += 1;
                self.after_carriage_return = true;
                if !self.line_has_bytes && !self.uses_crlf && input.get(at) != Some(&b'\n') {
                    self.after_carriage_return = false;
                    return Some(at);
                }
            } else if byte == b'\n' {
                at += 1;
                if !std::mem::take(&mut self.line_has_bytes) {
                    return Some(at);
                }
            } else {
                self.line_has_bytes = true;
                at += memchr2(b'\n', b'\r', &input[at..]).unwrap_or(input.len() - at);
            }
        }
        None
    }
}

#[derive(Debug, PartialEq)]
pub enum Frame<'a> {
    /// Comments, blank lines, or fields without data.
    Empty,
    Data(Cow<'a, [u8]>),
    /// The data of `event: error`, or of the `error:` line that llama.cpp writes.
    Error(Cow<'a, [u8]>),
    /// JSON without a field name, which Gemini uses for errors.
    Bare(&'a [u8]),
}

impl<'a> Frame<'a> {
    pub fn parse(frame: &'a [u8]) -> Self {
        let (mut data, mut is_error) = (None::<Cow<[u8]>>, false);
        let mut rest = frame;
        while !rest.is_empty() {
            let length = memchr2(b'\n', b'\r', rest).unwrap_or(rest.len());
            let line = &rest[..length];
            if let Some(value) = line.strip_prefix(b"data:") {
                let value = value.strip_prefix(b" ").unwrap_or(value);
                match &mut data {
                    Some(data) => data.to_mut().extend([b"\n", value].into_iter().flatten()),
                    None => data = Some(value.into()),
                }
            } else if let Some(name) = line.strip_prefix(b"event:") {
                is_error = name.trim_ascii() == b"error";
            } else if let Some(error) = line.strip_prefix(b"error:") {
                return Frame::Error(error.trim_ascii().into());
            } else if matches!(line.trim_ascii_start().first(), Some(b'{' | b'[')) {
                return Frame::Bare(rest.trim_ascii());
            }
            rest = rest.get(length + 1..).unwrap_or_default();
        }
        match data {
            _ if is_error => Frame::Error(data.unwrap_or_default()),
            Some(data) if !data.trim_ascii().is_empty() => Frame::Data(data),
            _ => Frame::Empty,
        }
    }
}

/// Appends `frame` to `out` with `json` as its data, keeping the event name.
pub(crate) fn replace_data(frame: &[u8], json: &[u8], out: &mut Vec<u8>) {
    if let Some(name) = frame.split(|byte| matches!(byte, b'\n' | b'\r')).find(|line| line.starts_with(b"event:")) {
        out.extend_from_slice(name);
        out.push(b'\n');
    }
    out.extend_from_slice(b"data: ");
    out.extend_from_slice(&remove_line_breaks(json));
    out.extend_from_slice(if frame.ends_with(b"\r\n") { b"\r\n\r\n" } else { b"\n\n" });
}

/// Line breaks are only whitespace in JSON, but would terminate an SSE `data` field.
pub(crate) fn remove_line_breaks(json: &[u8]) -> Cow<'_, [u8]> {
    match memchr2(b'\n', b'\r', json) {
        None => json.into(),
        Some(_) => json.iter().copied().filter(|byte| !matches!(byte, b'\n' | b'\r')).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_end_at_a_blank_line_wherever_the_input_is_split() {
        for line_end in ["\n", "\r\n", "\r"] {
            let frames = ["data: a\n\n", ": note\nevent: e\ndata: b\n\n"].map(|frame| frame.replace('\n', line_end));
            let input = frames.concat().into_bytes();
            for size in 1..=input.len() {
                let (mut finder, mut ends, mut at) = (FrameEnd::default(), Vec::new(), 0);
                for mut piece in input.chunks(size) {
                    while let Some(length) = finder.find(piece) {
                        at += length;
                        ends.push(at);
                        piece = &piece[length..];
                    }
                    at += piece.len();
                }
                assert_eq!(ends, [frames[0].len(), input.len()], "{line_end:?} in pieces of {size}");
            }
        }
    }

    #[test]
    fn a_frame_is_read_by_its_fields() {
        let cases: [(&str, Frame); 7] = [
            (": keep-alive\n\n", Frame::Empty),
            ("id: 1\ndata:\n\n", Frame::Empty),
            ("data:{}\r\n\r\n", Frame::Data(b"{}".into())),
            ("data: {\ndata: }\n\n", Frame::Data(b"{\n}".into())),
            ("data: busy\nevent: error\n\n", Frame::Error(b"busy".into())),
            ("error: {\"code\":400}\n\n", Frame::Error(b"{\"code\":400}".into())),
            ("{\n  \"error\": {}\n}\n", Frame::Bare(b"{\n  \"error\": {}\n}")),
        ];
        for (frame, expected) in cases {
            assert_eq!(Frame::parse(frame.as_bytes()), expected, "{frame:?}");
        }
    }
}
