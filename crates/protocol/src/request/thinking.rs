//! The client's reasoning settings, independent of any API.

use crate::request::context::TranslationContext;
use crate::target::{Effort, ThinkingFormat};
use json::Value;

/// Each effort's name and equivalent token budget.
const EFFORTS: [(Effort, &str, u64); 7] = [
    (Effort::None, "none", 0),
    (Effort::Minimal, "minimal", 1024),
    (Effort::Low, "low", 2048),
    (Effort::Medium, "medium", 8192),
    (Effort::High, "high", 16_384),
    (Effort::XHigh, "xhigh", 32_000),
    (Effort::Max, "max", 64_000),
];

impl Effort {
    pub(crate) fn from_name(name: Value<'_>) -> Option<Self> {
        Self::parse(&name.as_str()?.to_bytes())
    }

    pub(crate) fn parse(name: &[u8]) -> Option<Self> {
        EFFORTS.iter().find(|(_, own, _)| own.as_bytes().eq_ignore_ascii_case(name)).map(|row| row.0)
    }

    fn from_budget(budget: u64) -> Self {
        match budget {
            0 => Self::None,
            1..4096 => Self::Low,
            4096..16_000 => Self::Medium,
            _ => Self::High,
        }
    }

    /// The nearest effort that the target supports. `None` maps to another effort only if the target always reasons.
    pub(crate) fn find_nearest_supported(self, context: &TranslationContext<'_>) -> Option<Self> {
        const DEFAULT_EFFORTS: &[Effort] = &[Effort::Low, Effort::Medium, Effort::High];
        let taken = context.compat().supported_reasoning_efforts.as_deref().unwrap_or(DEFAULT_EFFORTS).iter().copied();
        let nearest = taken
            .filter(|&effort| context.always_thinks() || (effort == Effort::None) == (self == Effort::None))
            .min_by_key(|&effort| ((effort as u8).abs_diff(self as u8), effort < self))
            .filter(|_| context.compat().supports_reasoning_effort != Some(false));
        match nearest {
            None => context.add_note("left out the reasoning effort"),
            Some(effort) if effort != self => {
                context.add_note(format!("changed the reasoning effort from {} to {}", self.name(), effort.name()));
            }
            Some(_) => {}
        }
        nearest
    }

    pub(crate) fn name(self) -> &'static str {
        EFFORTS[self as usize].1
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Thinking {
    /// `None` means the model's default.
    pub is_on: Option<bool>,
    pub is_shown: bool,
    pub effort: Option<Effort>,
    pub budget: Option<u64>,
}

impl Thinking {
    /// `switch` is the request's explicit on/off setting. Without it, `effort` or `budget` decides.
    pub fn new(switch: Option<bool>, effort: Value<'_>, budget: Option<u64>, is_shown: bool) -> Self {
        let effort = Effort::from_name(effort).or(budget.map(Effort::from_budget));
        let is_on = switch.or(effort.map(|effort| effort != Effort::None));
        Self { is_on, is_shown, effort: if is_on == Some(false) { Some(Effort::None) } else { effort }, budget }
    }

    pub fn effort(self, context: &TranslationContext<'_>) -> Option<Effort> {
        self.effort?.find_nearest_supported(context)
    }

    /// For an API in which only an effort enables reasoning, such as OpenAI's.
    pub fn get_explicit_effort(self, context: &TranslationContext<'_>) -> Option<Effort> {
        if self.is_on == Some(true) && self.effort.is_none() {
            context.add_note("chose a reasoning effort, because the request enables reasoning without one");
            return Effort::Medium.find_nearest_supported(context);
        }
        self.effort(context)
    }

    pub fn budget(self) -> u64 {
        self.budget.unwrap_or(EFFORTS[self.effort.unwrap_or(Effort::Medium) as usize].2)
    }

    /// Whether the target accepts reasoning settings.
    pub fn is_configurable(self, context: &TranslationContext<'_>) -> bool {
        let can = context.supports_reasoning();
        if !can && self.is_on == Some(true) {
            context.add_note("left out the request for reasoning, which the model may refuse");
        }
        can
    }

    /// Whether the target would reject the effort as the client specified it.
    pub fn is_unsupported_by(self, context: &TranslationContext<'_>) -> bool {
        let is_as_given = self.budget.is_none_or(|budget| budget == 0);
        let taken = context.compat().supported_reasoning_efforts.as_ref();
        is_as_given && self.effort.zip(taken).is_some_and(|(effort, taken)| !taken.contains(&effort))
    }
}

impl TranslationContext<'_> {
    pub fn supports_reasoning(&self) -> bool {
        self.compat().thinking_format != Some(ThinkingFormat::None) && self.target.facts().reasoning != Some(false)
    }

    pub fn thinks_adaptively(&self) -> bool {
        matches!(self.compat().thinking_format, Some(ThinkingFormat::Adaptive | ThinkingFormat::AdaptiveOrBudget))
    }

    pub fn always_thinks(&self) -> bool {
        self.compat().supported_reasoning_efforts.as_ref().is_some_and(|efforts| !efforts.contains(&Effort::None))
    }
}
