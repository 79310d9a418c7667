//! Per-target decisions shared by patching and translation.

use std::borrow::Cow;
use std::cell::RefCell;
use std::fmt::Display;

use bumpalo::Bump;

use super::{Plan, Request, repair};
use crate::signature::{self, ReasoningSignature};
use crate::target::Quirks;
use crate::{Compat, Failure, Reason, Target};
use json::{Str, ToJson, Writer, escape_into};

/// Google's documented placeholder signature for a call from another model.
pub const PLACEHOLDER_SIGNATURE: &str = "skip_thought_signature_validator";
const OTHER_PLACEHOLDER_SIGNATURE: &str = "context_engineering_is_the_way_to_go";
/// Notes quote client-supplied names, so their count and length are bounded.
const MAX_NOTES: usize = 24;
const MAX_NAME_LENGTH: usize = 48;
/// The output cap is not lowered to fit the context window if fewer tokens than this remain.
const MIN_OUTPUT_CAP: u64 = 256;

pub struct TranslationContext<'a> {
    pub request: &'a Request,
    pub target: &'a Target,
    pub plan: Plan<'a>,
    quirks: &'a Quirks,
    /// The part of the request text whose signed reasoning the model has rejected.
    rejected_history: &'a [u8],
    /// Owns the values that are not slices of the request.
    arena: &'a Bump,
    notes: RefCell<Vec<String>>,
}

/// The origin of a signature relative to the target.
#[derive(Clone, Copy)]
pub enum SignatureOrigin<'a> {
    /// No signature.
    No,
    /// Untagged, and the target is native.
    Native,
    /// Tagged with the target as its issuer.
    Own(&'a [ReasoningSignature<'a>]),
    Foreign,
}

impl<'a> TranslationContext<'a> {
    pub fn new(request: &'a Request, target: &'a Target, quirks: &'a Quirks, plan: Plan<'a>, arena: &'a Bump) -> Self {
        let rejected_history = match repair::count_rejected_entries(plan.repairs) {
            0 => &[],
            count => {
                let last_entry = request.history().one_or_many().take(count).last();
                &request.text()[..last_entry.map_or(0, |entry| entry.span().end)]
            }
        };
        Self { request, target, plan, quirks, rejected_history, arena, notes: RefCell::default() }
    }

    /// Returns the quirks that apply to `request` at `target`, as changed by the plan's repairs.
    pub fn select_quirks(request: &Request, target: &'a Target, plan: Plan<'_>) -> Cow<'a, Quirks> {
        let base = if !plan.is_native(request, target) {
            &target.adapted_quirks
        } else if request.has_tags || repair::enables_known_quirks(plan.repairs) {
            &target.native_quirks
        } else {
            &target.passthrough_quirks
        };
        match plan.repairs {
            [] => Cow::Borrowed(base),
            repairs => Cow::Owned(repair::apply_to_quirks(repairs, base, &target.configured_compat)),
        }
    }

    /// Whether the native target has rejected a request, so that its built-in quirks apply.
    pub fn has_rejected_passthrough(&self) -> bool {
        repair::enables_known_quirks(self.plan.repairs)
    }

    /// Whether the model has rejected the signed reasoning in `slice`, which is a slice of the request text.
    pub fn is_reasoning_rejected(&self, slice: &[u8]) -> bool {
        self.rejected_history.as_ptr_range().contains(&slice.as_ptr())
    }

    pub fn compat(&self) -> &'a Compat {
        &self.target_quirks().compat
    }

    pub fn target_quirks(&self) -> &'a Quirks {
        self.quirks
    }

    /// Whether the target is `Plan::signature_owner` and uses the client's API, so the request was written for it.
    pub fn is_native(&self) -> bool {
        self.plan.is_native(self.request, self.target)
    }

    pub fn alloc_text(&self, plain: impl AsRef<[u8]>) -> Str<'a> {
        let mut escaped = Vec::new();
        escape_into(&mut escaped, plain.as_ref());
        self.alloc_escaped(&escaped)
    }

    pub fn alloc_concat(&self, parts: &[Str<'_>]) -> Str<'a> {
        self.alloc_escaped(&parts.iter().map(|part| part.escaped()).collect::<Vec<_>>().concat())
    }

    pub fn alloc_value<T: Copy>(&self, value: T) -> &'a T {
        self.arena.alloc(value)
    }

    pub fn alloc_escaped(&self, escaped: &[u8]) -> Str<'a> {
        Str::from_escaped(self.arena.alloc_slice_copy(escaped))
    }

    pub fn add_note(&self, note: impl AsRef<str> + Into<String>) {
        let mut notes = self.notes.borrow_mut();
        if notes.len() < MAX_NOTES && !notes.iter().any(|known| known == note.as_ref()) {
            notes.push(note.into());
        }
    }

    pub fn note_omission(&self, name: impl Display) {
        self.add_note(format!("left out `{name:.MAX_NAME_LENGTH$}`"));
    }

    pub fn into_notes(self) -> Vec<String> {
        self.notes.into_inner()
    }

    pub fn rejects_field(&self, field: &str) -> bool {
        self.target_quirks().rejected_fields.iter().any(|refused| refused == field)
            || (Compat::SAMPLING.contains(&field) && self.reasoning_forbids_sampling())
    }

    pub fn reasoning_forbids_sampling(&self) -> bool {
        self.compat().supports_temperature_with_reasoning == Some(false)
            && self.supports_reasoning()
            && self.request.thinking().is_on.or(self.compat().reasons_by_default) == Some(true)
    }

    /// Writes a client setting unless the target rejects `field`.
    pub fn write_setting(&self, writer: &mut Writer, field: &'static str, value: Option<impl ToJson>) {
        match value {
            Some(_) if self.rejects_field(field) => self.note_omission(field),
            value => _ = writer.optional(field, value),
        }
    }

    pub fn classify_signature(&self, signature: Str<'_>) -> SignatureOrigin<'a> {
        if signature.is_empty() || is_placeholder_signature(signature) {
            return SignatureOrigin::No;
        }
        let is_tagged = signature::is_tagged(signature.escaped());
        let is_rejected = self.is_reasoning_rejected(signature.escaped());
        if !is_rejected {
            if !is_tagged && self.is_native() {
                return SignatureOrigin::Native;
            }
            if is_tagged && let Some(signatures) = signature::unwrap(signature, self.target.issuer()) {
                let keep = |text: Str<'_>| self.alloc_escaped(text.escaped());
                let kept = signatures.iter().map(|ReasoningSignature { signature, text, id, format, redacted }| {
                    ReasoningSignature {
                        signature: keep(signature),
                        text: text.map(keep),
                        id: keep(id),
                        format: keep(format),
                        redacted,
                    }
                });
                return SignatureOrigin::Own(self.arena.alloc_slice_copy(&kept.collect::<Vec<_>>()));
            }
        }
        self.add_note(match is_rejected {
            true => "left out signed reasoning, which the model had refused",
            false => "left out another model's signed reasoning",
        });
        SignatureOrigin::Foreign
    }

    /// `None` for a remote head of the chain, which checks the size itself. A local server may truncate the prompt
    /// silently.
    fn enforced_context_window(&self) -> Option<u64> {
        let is_enforced = self.target.issuer() != self.plan.signature_owner || self.target.is_local;
        self.target.facts().context_window.filter(|_| is_enforced && !self.request.counts_tokens())
    }

    pub fn check_size(&self) -> Result<(), Failure> {
        let tokens = self.request.estimated_tokens();
        let input_limit = self.target.facts().input_limit;
        match self.enforced_context_window().map(|window| input_limit.map_or(window, |limit| limit.min(window))) {
            // The estimate can be 20% too high, so borderline requests are still sent.
            Some(window) if tokens - tokens / 5 > window => {
                let message = format!("the request has about {tokens} tokens, and the model's window holds {window}");
                Err(Failure::new(Reason::ContextOverflow, message))
            }
            _ => Ok(()),
        }
    }

    /// Returns the largest cap up to `requested` that the target accepts. Many servers count the cap against the
    /// context window.
    pub fn clamp_output_cap(&self, requested: u64) -> u64 {
        let cap = self.target_quirks().max_tokens.map_or(requested, |largest| requested.min(largest));
        let window =
            self.enforced_context_window().filter(|_| self.target.api().spec().output_cap_counts_against_window);
        self.fit_cap_to_window(cap, window)
    }

    /// Lowers `cap` to what the prompt is estimated to leave of `window`.
    pub fn fit_cap_to_window(&self, cap: u64, window: Option<u64>) -> u64 {
        let room = window.and_then(|window| window.checked_sub(self.request.estimated_tokens() * 4 / 3));
        room.filter(|&room| room >= MIN_OUTPUT_CAP).map_or(cap, |room| cap.min(room))
    }

    /// The client's output cap, clamped to the target's limits.
    pub fn output_cap(&self) -> Option<u64> {
        let requested = self.request.output_cap()?;
        let cap = self.clamp_output_cap(requested);
        if cap < requested {
            self.add_note(format!("lowered the output cap from {requested} to {cap}"));
        }
        Some(cap)
    }

    pub fn check_images(&self) -> Result<(), Failure> {
        require_support(
            self.target.facts().images != Some(false),
            "the request has an image, which the model does not support",
        )
    }

    pub fn check_documents(&self) -> Result<(), Failure> {
        require_support(
            self.target.facts().documents != Some(false),
            "the request has a document, which the model does not support",
        )
    }

    /// Fails unless the target's provider holds the state that the field `what` refers to.
    pub fn check_stored_state(&self, what: &str) -> Result<(), Failure> {
        if self.target.api() == self.request.api() && self.target.issuer().shares_state_with(self.plan.state_owner) {
            return Ok(());
        }
        Err(build_foreign_state_error(what))
    }
}

impl<'a> SignatureOrigin<'a> {
    /// The signature inside a tag that the target issued.
    pub fn untagged_signature(self) -> Option<Str<'a>> {
        match self {
            Self::Own(signatures) => find_first_signature(signatures),
            _ => None,
        }
    }
}

pub fn find_first_signature<'a>(signatures: &[ReasoningSignature<'a>]) -> Option<Str<'a>> {
    signatures.iter().find_map(|signed_reasoning| signed_reasoning.signature.filled())
}

pub fn is_placeholder_signature(signature: Str<'_>) -> bool {
    [PLACEHOLDER_SIGNATURE, OTHER_PLACEHOLDER_SIGNATURE]
        .iter()
        .any(|placeholder| placeholder.as_bytes() == signature.escaped())
}

pub fn require_support(holds: bool, otherwise: &str) -> Result<(), Failure> {
    if holds { Ok(()) } else { Err(Failure::new(Reason::Unsupported, otherwise)) }
}

pub fn build_foreign_state_error(what: &str) -> Failure {
    let message = format!("`{what}` refers to state that another provider holds; send the content itself to fail over");
    Failure::new(Reason::Unsupported, message)
}

/// `what` is the category of `name`, such as "tool".
pub fn build_untranslatable_error(what: &str, name: impl Display) -> Failure {
    Failure::new(
        Reason::Unsupported,
        format!("the {what} `{name:.MAX_NAME_LENGTH$}` has no equivalent in this model's API"),
    )
}
