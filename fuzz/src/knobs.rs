//! The first line of an input, which says how the rest is to be used.

use protocol::{ClientProtocol, Compat, Envelope, GeminiCall, GeminiForm, ModelFacts, Target};

/// Each choice takes one byte, so a seed can spell its choices in digits. Past the line's end, all are 0.
pub struct Knobs<'a>(std::slice::Iter<'a, u8>);

impl<'a> Knobs<'a> {
    pub fn split(input: &'a [u8]) -> (Self, &'a [u8]) {
        let mut lines = input.splitn(2, |&byte| byte == b'\n');
        (Self(lines.next().unwrap_or_default().iter()), lines.next().unwrap_or_default())
    }

    pub fn number(&mut self) -> usize {
        self.0.next().map_or(0, |byte| usize::from(byte.wrapping_sub(b'0')))
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.number() % choices.len()]
    }

    pub fn is_on(&mut self) -> bool {
        self.pick(&[false, true])
    }
}

pub fn envelope(api: ClientProtocol, form: GeminiForm) -> Envelope {
    let gemini = (api == ClientProtocol::Gemini).then(|| GeminiCall { model: "main".into(), form });
    Envelope { gemini, ..Envelope::new(api) }
}

pub fn target(api: ClientProtocol, provider: &str, model: &str) -> Target {
    Target::new(api, provider, "https://models.example/v1", model, ModelFacts::default(), &Compat::default())
}
