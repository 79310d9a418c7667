//! Decides whether a finished generation is usable. Ordinary answer text is never classified.

mod constraints;
mod context_window;
mod json_schema;
pub(crate) mod markup;
pub(crate) mod stop_reasons;

use crate::ir::event::Stop;
use crate::ir::token_counts::Counter;
use crate::response::decoder::DecodeOptions;
use crate::response::event_buffer::EventBuffer;
use crate::response::tool_calls::DeclaredTools;
use crate::{ClientProtocol, Failure, Reason, Request};

/// Returns the effective stop reason of a usable response.
pub(crate) fn validate_response(
    event_buffer: &mut EventBuffer,
    options: &DecodeOptions,
    has_end_marker: bool,
) -> Result<Stop, Failure> {
    let request = &*options.request;
    let reported_stop = resolve_stop(event_buffer, has_end_marker)?;
    if reported_stop == Stop::Filter && options.fails_on_filter {
        return Err(Failure::new(Reason::ContentFilter, "the provider's content filter stopped the answer"));
    }
    let stop = event_buffer.finalize(reported_stop)?;
    if request.counts_tokens() {
        return Ok(stop);
    }
    context_window::check_context_window(event_buffer, request, stop)?;
    if event_buffer.calls.is_empty() && !event_buffer.has_native_content && stop == Stop::Finished {
        if reported_stop == Stop::Calls && request.has_tools() {
            let reason = if event_buffer.has_answer { Reason::BadResponse } else { Reason::EmptyResponse };
            return Err(Failure::new(reason, "the stop reason announces a tool call, but the response has none"));
        }
        if event_buffer.markup.is_call_markup(DeclaredTools { plan: &event_buffer.plan, request: Some(request) }) {
            return Err(Failure::new(Reason::BadResponse, "the model wrote a tool call as markup in its text"));
        }
        event_buffer.has_answer &= !event_buffer.markup.is_empty_think_block();
    }
    if !event_buffer.has_answer && !may_be_blank(event_buffer, options, stop) {
        return Err(Failure::new(Reason::EmptyResponse, "the answer has no text and no tool call"));
    }
    // The native target enforces the constraints itself, and its bytes pass unchanged.
    if event_buffer.plan.tag.is_some() && !event_buffer.has_several_choices() {
        constraints::enforce_constraints(event_buffer, request, stop)?;
        event_buffer.must_be_rewritten |= event_buffer.is_nonstandard;
    }
    Ok(stop)
}

fn resolve_stop(event_buffer: &mut EventBuffer, has_end_marker: bool) -> Result<Stop, Failure> {
    let has_final_usage = event_buffer.content_bytes_at_final_usage == Some(event_buffer.content_bytes);
    match event_buffer.stop {
        Some(stop) => Ok(stop),
        None if has_final_usage || has_end_marker && event_buffer.plan.api.spec().end_marker_implies_stop => {
            event_buffer.is_stop_implied = true;
            Ok(Stop::Finished)
        }
        None => Err(Failure::new(Reason::Network, "the stream ended before the response was complete")),
    }
}

fn may_be_blank(event_buffer: &EventBuffer, options: &DecodeOptions, stop: Stop) -> bool {
    let request = &options.request;
    match stop {
        Stop::Filter | Stop::Refusal => true,
        _ if options.requires_content => false,
        Stop::Sequence | Stop::Pause => true,
        Stop::Length => {
            event_buffer.content_bytes > 0 || event_buffer.compute_usage().output > 0 || request.output_cap().is_some()
        }
        // A model may have nothing to add to a tool result, or nothing to say without its tools.
        Stop::Finished | Stop::Calls => {
            request.ends_with_tool_result()
                || request.only_warms_cache()
                || request.forbids_tool_calls()
                || may_start_with_stop_sequence(event_buffer, request)
        }
    }
}

/// Chat Completions reports a stop sequence as `stop`, so the only evidence is output tokens that were not reasoning.
fn may_start_with_stop_sequence(event_buffer: &EventBuffer, request: &Request) -> bool {
    let has_reasoning =
        event_buffer.content_bytes > event_buffer.text_bytes || event_buffer.counts.get(Counter::Reasoning) > 0;
    event_buffer.plan.api == ClientProtocol::Chat
        && !has_reasoning
        && event_buffer.compute_usage().output > 0
        && !request.list_stop_sequences().is_empty()
}
