//! Chooses the field of the client's API that carries each provider signature, and tags it with its issuer.

use crate::ClientProtocol;
use crate::ir::event::TextKind;
use crate::response::secret::trim_last_characters;
use crate::signature::{ReasoningSignature, wrap};
use crate::{Issuer, ProviderProtocol, ResponsePlan};
use json::Str;

#[derive(Debug)]
struct OwnedSignature {
    signature: Vec<u8>,
    text: Option<Vec<u8>>,
    id: Vec<u8>,
    format: Vec<u8>,
    redacted: bool,
}

#[derive(Debug)]
pub(super) struct SignatureEncoder {
    tag: Option<Issuer>,
    is_translated: bool,
    /// `Some` if there are no reasoning blocks, in which case the first tool call carries all signatures. Only a turn
    /// with a tool call must return them.
    gathered: Option<Vec<OwnedSignature>>,
    /// The first tool call is tagged with its issuer even if it is unsigned.
    marks_first_call: bool,
    /// The reasoning since the last signature, if that covers it and the client would not return it unchanged.
    thought: Option<Vec<u8>>,
    follows_reasoning: bool,
}

impl SignatureEncoder {
    pub fn new(plan: &ResponsePlan, caller: ClientProtocol, shows_reasoning: bool) -> Self {
        let is_translated = plan.api != caller;
        let gathers = is_translated
            && !(shows_reasoning && ProviderProtocol::from(caller).spec().has_blocks && plan.api.spec().has_blocks);
        Self {
            tag: plan.tag,
            is_translated,
            gathered: gathers.then(Vec::new),
            marks_first_call: caller.spec().tags_first_call,
            thought: (is_translated && plan.api.spec().signature_covers_text).then(Vec::new),
            follows_reasoning: false,
        }
    }

    /// Starts recording reasoning that may be signed. A Chat provider gives no earlier indication.
    pub fn expect_signature(&mut self) {
        self.thought.get_or_insert_default();
    }

    #[inline]
    pub fn record_text(&mut self, text_kind: TextKind, escaped: &[u8]) {
        self.follows_reasoning = text_kind == TextKind::Reasoning;
        if let Some(thought) = self.thought.as_mut().filter(|_| self.follows_reasoning) {
            thought.extend_from_slice(escaped);
        }
    }

    /// Removes the last `count` characters of the recorded reasoning.
    pub fn truncate_reasoning(&mut self, mut count: usize) {
        if let Some(thought) = &mut self.thought {
            thought.truncate(trim_last_characters(thought, &mut count).len());
        }
    }

    /// Returns the escaped signature that the client must store.
    pub fn tag_signature(&self, signed_reasoning: ReasoningSignature<'_>) -> Vec<u8> {
        match self.tag {
            Some(issuer) if signed_reasoning.signature.is_empty() && signed_reasoning.id.is_empty() => {
                wrap(issuer, &[]).into()
            }
            Some(issuer) => wrap(issuer, &[signed_reasoning]).into(),
            None => signed_reasoning.signature.escaped().to_vec(),
        }
    }

    /// Returns the signature for a client block and whether that block has no text, or `None` if a tool call carries
    /// it.
    pub fn encode_for_block(&mut self, signed_reasoning: ReasoningSignature<'_>) -> Option<(Vec<u8>, bool)> {
        let text = self.thought.as_mut().map(std::mem::take).filter(|_| !signed_reasoning.redacted);
        let stands_alone = !std::mem::take(&mut self.follows_reasoning) && self.is_translated;
        if self.is_translated && signed_reasoning.signature.is_empty() {
            return None;
        }
        let Some(gathered) = &mut self.gathered else {
            let signed_reasoning =
                ReasoningSignature { text: text.as_ref().map(Str::from_escaped), ..signed_reasoning };
            return Some((self.tag_signature(signed_reasoning), signed_reasoning.redacted || stands_alone));
        };
        let [signature, id, format] = [signed_reasoning.signature, signed_reasoning.id, signed_reasoning.format]
            .map(|text| text.escaped().to_vec());
        if gathered.last().is_none_or(|last| last.signature != signature) {
            gathered.push(OwnedSignature { signature, text, id, format, redacted: signed_reasoning.redacted });
        }
        None
    }

    /// Returns the signature for the call. It is empty if there is none, or if it was added to `gathered`.
    pub fn encode_for_call(&mut self, signature: Str<'_>, is_first: bool) -> Vec<u8> {
        let signed_reasoning = ReasoningSignature { signature, ..ReasoningSignature::default() };
        if self.is_translated {
            // A call's own signature covers no text.
            self.thought = None;
            self.encode_for_block(signed_reasoning);
        } else if !signature.is_empty() || is_first && self.marks_first_call {
            return self.tag_signature(signed_reasoning);
        }
        Vec::new()
    }

    /// Returns the combined signature for the first tool call.
    pub fn encode_gathered(&self) -> Option<Vec<u8>> {
        let kept = self.gathered.as_ref().filter(|kept| self.marks_first_call || !kept.is_empty())?;
        let signatures = kept.iter().map(|kept| ReasoningSignature {
            signature: Str::from_escaped(&kept.signature),
            text: kept.text.as_ref().map(Str::from_escaped),
            id: Str::from_escaped(&kept.id),
            format: Str::from_escaped(&kept.format),
            redacted: kept.redacted,
        });
        Some(wrap(self.tag?, &signatures.collect::<Vec<_>>()).into())
    }
}
