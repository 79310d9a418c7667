//! Signed reasoning, tagged with its issuer so that it goes back only there and nothing need be stored.
//!
//! The client keeps the tagged string in the field that its own API has for signatures:
//!
//! | client | field |
//! |---|---|
//! | Chat | `data` of a `reasoning_details` entry of type `reasoning.encrypted`, or a tool call's `extra_content.google.thought_signature`; from a Chat provider, wherever the signature stood |
//! | Responses | `encrypted_content` of a `reasoning` item |
//! | Messages | `signature` of a `thinking` block, or `data` of a `redacted_thinking` block |
//! | Gemini | `thoughtSignature` of any part; clients keep the one on the first `functionCall` best |

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::ProviderProtocol;
use json::{Document, Str, Value, Writer};

/// The whole tag is base64, because Gemini's SDKs decode a signature and encode it again.
const MARK: &str = "pinchhit1";
const ENCODED_MARK: &str = "cGluY2hoaXQx";

/// Identifies the model and provider that can verify a signature.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Issuer {
    api: ProviderProtocol,
    server: u64,
    fingerprint: u64,
}

impl Issuer {
    pub(crate) fn new(api: ProviderProtocol, provider: &str, model: &str) -> Self {
        let server = xxh3_64(format!("{api}\n{provider}").as_bytes());
        Self { api, server, fingerprint: xxh3_64_with_seed(model.as_bytes(), server) }
    }

    /// Uploads and stored conversations belong to a provider's account, not to one model.
    pub(crate) fn shares_state_with(self, other: Self) -> bool {
        self.server == other.server
    }

    pub fn api(self) -> ProviderProtocol {
        self.api
    }
}

/// The data that a provider needs to accept one of its reasoning blocks in a later request.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ReasoningSignature<'a> {
    /// The `signature`, `data`, `encrypted_content` or `thoughtSignature`. Empty if the provider sent none.
    pub signature: Str<'a>,
    /// The signed text, for Messages and OpenRouter. Clients of other APIs do not return it unchanged, so the tag
    /// carries it.
    pub text: Option<Str<'a>>,
    /// The id of a Responses `reasoning` item, or of an entry in OpenRouter's `reasoning_details`.
    pub id: Str<'a>,
    /// The `format` of such an entry.
    pub format: Str<'a>,
    /// It was a Messages `redacted_thinking` block, or a `reasoning.encrypted` entry.
    pub redacted: bool,
}

impl<'a> ReasoningSignature<'a> {
    /// An entry of `reasoning_details`.
    pub(crate) fn from_detail(detail: Value<'a>) -> Self {
        let [data, signature, text, id, format] = detail.pick(["data", "signature", "text", "id", "format"]);
        let redacted = !data.is_null();
        let text = (!redacted).then(|| text.str());
        Self { signature: data.or(signature).str(), text, id: id.str(), format: format.str(), redacted }
    }

    /// From a Chat provider, it came in `reasoning_details` and not on a tool call.
    pub(crate) fn is_detail(&self) -> bool {
        self.redacted || self.text.is_some()
    }
}

impl<'a> From<Str<'a>> for ReasoningSignature<'a> {
    fn from(signature: Str<'a>) -> Self {
        Self { signature, ..Self::default() }
    }
}

/// Returns the tagged string, which needs no escaping. Without `signatures` it only identifies the issuer.
pub fn wrap(issuer: Issuer, signatures: &[ReasoningSignature<'_>]) -> String {
    let mut writer = Writer::default();
    writer.verbatim(MARK).array(|writer| {
        writer.value(issuer.fingerprint);
        for signed_reasoning in signatures {
            writer.object(|writer| {
                writer
                    .field("s", signed_reasoning.signature)
                    .optional("t", signed_reasoning.text)
                    .optional("i", signed_reasoning.id.filled());
                writer
                    .optional("f", signed_reasoning.format.filled())
                    .optional("r", signed_reasoning.redacted.then_some(true));
            });
        }
    });
    STANDARD.encode(writer.as_bytes())
}

#[inline]
pub fn is_tagged(escaped: &[u8]) -> bool {
    escaped.starts_with(ENCODED_MARK.as_bytes())
}

/// Returns the signatures in `tagged` if its issuer is `issuer`.
pub fn unwrap(tagged: Str<'_>, issuer: Issuer) -> Option<DecodedTag> {
    let encoded = to_standard_base64(tagged.to_bytes().strip_prefix(ENCODED_MARK.as_bytes())?);
    // The tag is client input, so it is validated before any of it is spliced into a request.
    let document = Document::parse(STANDARD.decode(encoded).ok()?.into()).ok()?;
    let signatures = (document.root().first().as_u64()? == issuer.fingerprint).then_some(DecodedTag(document))?;
    // `wrap` never writes an empty signature, and each would take a hundred times its encoded size in memory.
    let is_ours = signatures
        .iter()
        .all(|signed_reasoning| !signed_reasoning.signature.is_empty() || !signed_reasoning.id.is_empty());
    is_ours.then_some(signatures)
}

/// Google's SDKs use the URL-safe base64 alphabet, with or without padding. Other providers accept only standard
/// base64.
pub(crate) fn to_standard_base64(encoded: &[u8]) -> Vec<u8> {
    let standard = |&byte: &u8| match byte {
        b'-' => b'+',
        b'_' => b'/',
        other => other,
    };
    let mut encoded: Vec<u8> = encoded.iter().map(standard).collect();
    encoded.resize(encoded.len().next_multiple_of(4), b'=');
    encoded
}

pub struct DecodedTag(Document);

impl DecodedTag {
    pub fn iter(&self) -> impl Iterator<Item = ReasoningSignature<'_>> {
        self.0.root().items().skip(1).map(|signed_reasoning| {
            let [signature, text, id, format, redacted] = signed_reasoning.pick(["s", "t", "i", "f", "r"]);
            ReasoningSignature {
                signature: signature.str(),
                text: text.as_str(),
                id: id.str(),
                format: format.str(),
                redacted: redacted.is_true(),
            }
        })
    }
}
