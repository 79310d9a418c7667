//! Selects the repair for a rejection.

use std::cell::LazyCell;

use json::Document;

use super::rejection::{self, WindowOverflow};
use super::rules::{RuleAction, TABLE};
use super::{Action, Repair, RepairScope, cache_markers, count_rejected_entries, get_field_name, list_beta_flags};
use crate::classify::phrase::Words;
use crate::{ClientProtocol, Failure, Outbound, Plan, Request, Target};

/// Each candidate costs one encoding of the request.
const MAX_CANDIDATES: usize = 8;
/// Beta flags are client input that a remembered repair keeps in memory.
const MAX_BETA_FLAGS: usize = 16;
const MAX_BETA_FLAG_BYTES: usize = 64;

impl Request {
    /// Returns the first repair that matches `failure` and changes what `target` was sent under `plan`.
    /// `failure.message` must not be redacted. Takes time linear in the request's size if a rule matches.
    pub fn find_repair(&self, target: &Target, plan: Plan<'_>, failure: &Failure) -> Option<Repair> {
        let words = LazyCell::new(|| Words::of([&failure.message].into_iter()));
        let is_native = plan.is_native(self, target);
        let mut rules = (TABLE.rules.iter())
            .filter(|rule| rule.applies_to(failure.reason, target.api(), is_native) && rule.matches_message(&words))
            .peekable();
        rules.peek()?;
        let Outbound { headers, body, .. } = self.prepare(target, plan).ok()?;
        let sent = Document::parse(body.concat().into()).ok()?;
        drop(body);
        let rejection = Rejection { request: self, target, plan, message: &failure.message, sent_cap: get_cap(&sent) };
        let is_conditional = TABLE.has_request_condition(&words);
        let candidates = rules.flat_map(|rule| {
            let scope = if is_conditional { RepairScope::Request } else { rule.scope };
            rejection.build_actions(&rule.action).into_iter().flat_map(move |action| {
                build_repairs(Repair { action, scope, description: &rule.description }, &failure.message)
            })
        });
        candidates.take(MAX_CANDIDATES).find(|candidate| {
            let repairs = [plan.repairs, std::slice::from_ref(candidate)].concat();
            let repaired = self.prepare(target, Plan { repairs: &repairs, ..plan });
            repaired.is_ok_and(|repaired| repaired.headers != headers || repaired.body.concat() != **sent.text())
        })
    }
}

/// Returns `repair`, preceded by its narrower alternatives if `message` rejects the position of a cache marker. The
/// model may accept markers elsewhere, so none of those repairs has [`RepairScope::Model`].
fn build_repairs(mut repair: Repair, message: &str) -> Vec<Repair> {
    let mut actions = match &repair.action {
        Action::RemoveFields(paths) if get_field_name(paths[0]) == cache_markers::FIELD_NAME => {
            cache_markers::build_partial_removals(message, paths)
        }
        _ => Vec::new(),
    };
    if !actions.is_empty() && repair.scope == RepairScope::Model {
        repair.scope = RepairScope::Conversation;
    }
    actions.push(repair.action);
    actions.into_iter().map(|action| Repair { action, ..repair }).collect()
}

fn get_cap(body: &Document) -> Option<u64> {
    let [settings] = body.root().pick_either_case(["generationConfig"]);
    let caps = settings.or(body.root()).pick_either_case(["maxTokens", "maxCompletionTokens", "maxOutputTokens"]);
    caps.into_iter().find_map(json::Value::as_u64)
}

struct Rejection<'a> {
    request: &'a Request,
    target: &'a Target,
    plan: Plan<'a>,
    message: &'a str,
    sent_cap: Option<u64>,
}

impl Rejection<'_> {
    /// Returns the alternatives in order of priority.
    fn build_actions(&self, action: &'static RuleAction) -> Vec<Action> {
        let message = self.message;
        let parse_overflow = || WindowOverflow::parse(message, self.sent_cap?);
        let action = match action {
            RuleAction::ApplyKnownQuirks => Some(Action::ApplyKnownQuirks),
            RuleAction::OverrideCompat(compat) => Some(Action::OverrideCompat(compat)),
            // Later reasoning is kept, unless the model rejects that too.
            RuleAction::OmitSignatures => Some(Action::OmitSignatures {
                entry_count: match count_rejected_entries(self.plan.repairs) {
                    0 => self.request.history().one_or_many().count(),
                    _ => usize::MAX,
                },
            }),
            RuleAction::UseStatedEfforts => rejection::parse_supported_efforts(message).map(Action::LimitEfforts),
            RuleAction::UseStatedOutputLimit => {
                self.sent_cap.and_then(|cap| rejection::parse_output_limit(message, cap)).map(Action::LimitOutputCap)
            }
            RuleAction::UseStatedWindow => parse_overflow().map(|overflow| Action::SetContextWindow(overflow.window)),
            RuleAction::FitCapToWindow => parse_overflow()
                .and_then(|overflow| overflow.get_output_room(self.request.estimated_tokens()))
                .map(Action::LimitOutputCap),
            RuleAction::LimitDefaultCap(tokens) => Some(Action::LimitDefaultCap(*tokens)),
            RuleAction::RemoveFields(paths) => self.build_removal(paths.iter().map(String::as_str).collect()),
            RuleAction::RemoveNamedField => return self.build_named_removals(),
            RuleAction::RemoveSchemaKeyword(keyword) => Some(Action::RemoveSchemaKeyword(keyword)),
            RuleAction::RemoveNamedKeyword => {
                let named = TABLE.optional_keywords.iter().filter(|name| rejection::names_identifier(message, name));
                return named.map(|keyword| Action::RemoveSchemaKeyword(keyword)).collect();
            }
            RuleAction::OmitUsageOption if !self.plan.requires_usage => None,
            RuleAction::OmitUsageOption if self.request.api() == ClientProtocol::Chat => Some(Action::OmitUsageOption),
            // The encoder wrote all of `stream_options` in a translated request.
            RuleAction::OmitUsageOption => self.build_removal(vec!["stream_options"]),
            RuleAction::CorrectMediaTypes => Some(Action::CorrectMediaTypes),
            RuleAction::MentionJson => Some(Action::MentionJson),
            RuleAction::RemoveNamedBetaFlags => {
                let named = list_beta_flags(self.request.headers())
                    .filter(|flag| flag.len() <= MAX_BETA_FLAG_BYTES && rejection::names_beta_flag(message, flag));
                Some(Action::RemoveBetaFlags(named.take(MAX_BETA_FLAGS).map(String::from).collect()))
            }
            RuleAction::KeepBetaFlags(prefixes) => Some(Action::KeepBetaFlags(prefixes)),
        };
        Vec::from_iter(action)
    }

    fn build_named_removals(&self) -> Vec<Action> {
        let groups = TABLE.optional_fields.chunk_by(|left, right| get_field_name(left) == get_field_name(right));
        groups
            .filter(|paths| rejection::names_identifier(self.message, get_field_name(&paths[0])))
            .filter_map(|paths| self.build_removal(paths.iter().map(String::as_str).collect()))
            .collect()
    }

    /// Returns `None` if the user's `compat` states that the model supports the field.
    fn build_removal(&self, paths: Vec<&'static str>) -> Option<Action> {
        let is_supported = self.target.configured_compat.supports_field(get_field_name(paths[0]));
        (!is_supported).then_some(Action::RemoveFields(paths))
    }
}
