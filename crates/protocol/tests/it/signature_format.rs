//! Clients store `pinchhit1` tags in their histories, so the encoding and the issuer fingerprints must never change.

use json::Str;
use protocol::signature::{self, ReasoningSignature};
use protocol::{Compat, ModelFacts, ProviderProtocol, Target};

/// Each tag was produced by release 3a62469 for the model `PROVIDER/model`.
#[test]
fn released_tags_encode_and_decode_unchanged() {
    let signed = ReasoningSignature::from(Str::from_escaped("c2ln"));
    let with_id = ReasoningSignature { id: Str::from_escaped("rs_1"), ..signed };
    let cases = [
        (
            ProviderProtocol::Chat,
            "chat",
            ReasoningSignature { text: Some(Str::from_escaped("thought")), format: Str::from_escaped("f1"), ..with_id },
            "cGluY2hoaXQxWzU5ODcxNTkwMzMwNzQzNjkzODQseyJzIjoiYzJsbiIsInQiOiJ0aG91Z2h0IiwiaSI6InJzXzEiLCJmIjoiZjEifV0=",
        ),
        (
            ProviderProtocol::Responses,
            "responses",
            with_id,
            "cGluY2hoaXQxWzE1MDQ3OTg1Mjc5MzUyMzQ5NTg0LHsicyI6ImMybG4iLCJpIjoicnNfMSJ9XQ==",
        ),
        (
            ProviderProtocol::Messages,
            "messages",
            ReasoningSignature { redacted: true, ..signed },
            "cGluY2hoaXQxWzEwNTczMTgxNDM3NTA2NzM2OTA0LHsicyI6ImMybG4iLCJyIjp0cnVlfV0=",
        ),
        (ProviderProtocol::Gemini, "google", signed, "cGluY2hoaXQxWzEzOTEwMDk2NzQ2MTgyODkzNjg3LHsicyI6ImMybG4ifV0="),
    ];
    for (api, provider, expected, tag) in cases {
        let get_issuer = |model| {
            Target::new(api, provider, "https://models.example", model, ModelFacts::default(), &Compat::default())
                .issuer()
        };
        assert_eq!(signature::wrap(get_issuer("model"), &[expected]), tag, "{api}");
        let decoded = signature::unwrap(Str::from_escaped(tag), get_issuer("model")).unwrap();
        assert_eq!(decoded.iter().collect::<Vec<_>>(), [expected], "{api}");
        assert!(signature::unwrap(Str::from_escaped(tag), get_issuer("other")).is_none(), "{api}");
    }
}
