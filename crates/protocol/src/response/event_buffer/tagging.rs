//! Records signatures and call ids, both as events and as edits to the provider's bytes.

use super::{EVENT_BYTES, EventBuffer};
use crate::ir::event::Event;
use crate::signature::ReasoningSignature;
use json::{Str, Value};

impl EventBuffer {
    /// Records the signature that ends a reasoning block.
    pub fn push_signature(&mut self, signed_reasoning: ReasoningSignature<'_>) {
        self.frame.is_irregular = true;
        self.size += [signed_reasoning.signature, signed_reasoning.id, signed_reasoning.format]
            .map(|text| text.escaped().len())
            .iter()
            .sum::<usize>()
            + EVENT_BYTES;
        if let Some((value, redacted)) = self.signatures.encode_for_block(signed_reasoning) {
            let value = self.store_bytes(&value);
            self.push_structural_event(Event::Signature { value, redacted });
        }
    }

    /// Starts a `reasoning_details` entry, whose signature covers its text.
    pub fn expect_signature(&mut self) {
        if self.is_translated {
            self.signatures.expect_signature();
        }
    }

    /// Records the signature of the tool call at `position`.
    pub fn sign_call(&mut self, position: usize, signature: Str<'_>) {
        self.frame.is_irregular = true;
        self.size += signature.escaped().len() + EVENT_BYTES;
        self.calls[position].signature = self.signatures.encode_for_call(signature, position == 0);
    }

    /// Whether forwarded bytes need tags and portable ids, because the provider is a fallback of the client's API.
    pub fn needs_tags(&self) -> bool {
        !self.is_translated && self.plan.tag.is_some()
    }

    pub fn tag_signature(&self, signed_reasoning: ReasoningSignature<'_>) -> Vec<u8> {
        self.signatures.tag_signature(signed_reasoning)
    }

    pub fn retag_field(&mut self, object: Value<'_>, key: &'static str, signed_reasoning: ReasoningSignature<'_>) {
        if self.needs_tags() {
            self.frame.edits.set(object, key, Str::from_escaped(&self.signatures.tag_signature(signed_reasoning)));
        }
    }

    pub fn make_id_portable(&mut self, id: Value<'_>) {
        if self.needs_tags() && !id.is_empty() {
            let given = id.text();
            let portable = self.plan.call_id(&given, self.response_id);
            if portable != given {
                self.frame.edits.replace(id, &*portable);
            }
        }
    }
}
