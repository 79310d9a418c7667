//! A tag gives its seals back to their issuer alone, and a forged one gives nothing that breaks JSON.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use json::{Str, Writer, escape_into};
use protocol::ClientProtocol;
use protocol::signature::{ReasoningSignature, is_tagged, unwrap, wrap};

use crate::json::assert_valid;
use crate::knobs::target;

pub fn check(input: &[u8]) {
    let [issuer, other] = ["one", "two"].map(|model| target(ClientProtocol::Messages, "acme", model).issuer());
    let mut escaped = Vec::new();
    escape_into(&mut escaped, String::from_utf8_lossy(input).as_bytes());
    let text = Str::from_escaped(&escaped);

    let seal = ReasoningSignature {
        signature: Str::from_escaped("c2ln"),
        text: Some(text),
        id: text,
        format: text,
        redacted: input.len() % 2 == 1,
    };
    let tagged = wrap(issuer, &[seal]);
    assert!(is_tagged(tagged.as_bytes()) && unwrap(Str::from_escaped(&tagged), other).is_none());
    let as_google_returns_it = tagged.replace('+', "-").replace('/', "_").replace('=', "");
    for tagged in [tagged, as_google_returns_it] {
        assert!(unwrap(Str::from_escaped(&tagged), issuer).unwrap().iter().eq([seal]));
    }

    let empty = STANDARD.decode(wrap(issuer, &[])).unwrap();
    let forged = STANDARD.encode([&empty[..empty.len() - 1], b",", input, b"]"].concat());
    for seals in [text, Str::from_escaped(&forged)].into_iter().filter_map(|tagged| unwrap(tagged, issuer)) {
        let mut writer = Writer::default();
        writer.array(|writer| {
            seals.iter().for_each(|seal| _ = writer.value(seal.signature).value(seal.text).value(seal.id))
        });
        assert_valid(writer.as_bytes());
    }
}
