//! Detects, from the reported usage, a prompt that the provider truncated or that left no tokens for an answer.

use crate::ir::event::Stop;
use crate::response::event_buffer::EventBuffer;
use crate::{Failure, Reason, Request};

/// A server that truncates keeps its window or half of it, and windows are powers of two of at least this size.
const MIN_TRUNCATED_TOKENS: u64 = 2048;
const TRUNCATION_TOLERANCE_TOKENS: u64 = 8;
/// An answer that the context window ends within this many tokens is unusable.
const MAX_FRAGMENT_TOKENS: u64 = 16;

pub(super) fn check_context_window(event_buffer: &EventBuffer, request: &Request, stop: Stop) -> Result<(), Failure> {
    let plan = &event_buffer.plan;
    if event_buffer.has_answer && stop != Stop::Length && !plan.is_local && !plan.truncates_prompts {
        return Ok(());
    }
    let usage = event_buffer.compute_usage();
    let is_fragment = stop == Stop::Length && (1..=MAX_FRAGMENT_TOKENS).contains(&usage.output);
    if is_fragment || !event_buffer.has_answer && matches!(stop, Stop::Length | Stop::Finished) {
        let is_below_cap = request.output_cap().is_none_or(|cap| usage.output < cap);
        let used_tokens = usage.input.saturating_add(if stop == Stop::Length { usage.output } else { 0 });
        let fills_window = plan.context_window.is_some_and(|window| {
            (window - window / 100..=window).contains(&used_tokens)
                || used_tokens > window && stop == Stop::Length && !event_buffer.has_answer
        });
        if event_buffer.is_window_exhausted || fills_window && is_below_cap {
            let message =
                format!("the prompt's {} tokens leave no room for an answer in the context window", usage.input);
            return Err(Failure::new(Reason::ContextOverflow, message));
        }
    }
    if usage.input > 0 && (plan.truncates_prompts || plan.is_local && is_near_window_size(usage.input)) {
        let min_tokens = request.count_min_prompt_tokens();
        if min_tokens > MIN_TRUNCATED_TOKENS / 2 && usage.input < min_tokens - min_tokens / 10 {
            let message = format!(
                "the provider truncated the prompt: it read {} of at least {min_tokens} tokens; raise its context window",
                usage.input
            );
            return Err(Failure::new(Reason::ContextOverflow, message));
        }
    }
    Ok(())
}

fn is_near_window_size(token_count: u64) -> bool {
    let window_size = 1 << token_count.saturating_add(TRUNCATION_TOLERANCE_TOKENS).ilog2();
    window_size >= MIN_TRUNCATED_TOKENS && token_count.abs_diff(window_size) <= TRUNCATION_TOLERANCE_TOKENS
}
