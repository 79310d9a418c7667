//! Adds, changes or removes turns so that the target accepts the conversation.

use super::{AssistantTurn, Content, History, ToolResult, Turn, is_blank};
use crate::ProviderProtocol;
use crate::overlap::select_overlap;
use crate::request::context::TranslationContext;
use json::Str;

impl<'a> History<'a> {
    /// Builds the turns that request the remainder of the interrupted text `so_far`.
    pub fn for_continuation(context: &TranslationContext<'a>, so_far: &str) -> Self {
        let mut history = Self::default();
        history.push_continuation(context, so_far);
        history
    }

    /// Normalizes the conversation: no empty turn, no unanswered call, no adjacent turns of one role, and a user turn
    /// first and last.
    pub fn repair(&mut self, context: &TranslationContext<'a>) {
        let say = |text| Content::Text(Str::from_escaped(text));
        let accepts_any_order = context.target.api().spec().accepts_any_role_order;
        // Many local chat templates fail on a second system message.
        let usually = accepts_any_order && !context.target.is_local;
        let takes_system = accepts_any_order && context.compat().supports_system_in_history.unwrap_or(usually);
        self.turns.retain_mut(|turn| match turn {
            Turn::System(paragraphs) if !takes_system => {
                *turn = Turn::User([wrap_system_text(context, paragraphs)].into());
                true
            }
            Turn::System(_) | Turn::User(_) => true,
            Turn::Assistant(reply) => reply.repair(context),
        });
        self.turns.dedup_by(|next, previous| {
            let (Turn::User(more), Turn::User(contents)) = (next, previous) else { return false };
            contents.append(more);
            true
        });
        let keeps_shape =
            ProviderProtocol::from(context.request.api()).spec().accepts_any_role_order && accepts_any_order;
        let opens_with_reply = matches!(self.turns.first(), Some(Turn::Assistant(_)));
        if self.turns.is_empty() || (opens_with_reply && !accepts_any_order) {
            context.add_note("added a user message to open the conversation");
            self.turns.insert(0, Turn::User([say("Begin.")].into()));
        }
        if !keeps_shape && matches!(self.turns.last(), Some(Turn::Assistant(reply)) if reply.calls.is_empty()) {
            context.add_note("added a user message that asks to go on from the final assistant message");
            self.push_user(say("Go on from exactly where your last message stops, without repeating it."));
        }
        if let Some(so_far) = context.plan.continuation {
            self.push_continuation(context, so_far);
        }
    }

    fn push_continuation(&mut self, context: &TranslationContext<'a>, so_far: &str) {
        let ask = format!(
            "Your answer was cut off. Write the rest of it, with no introduction or apology. \
             Begin by repeating its last words exactly, then carry straight on. Its last words were:\n\n{}",
            select_overlap(so_far).unwrap_or(so_far)
        );
        let mut reply = AssistantTurn::from_text(context.alloc_text(so_far));
        if reply.repair(context) {
            self.turns.push(Turn::Assistant(reply));
        }
        self.push_user(Content::Text(context.alloc_text(ask)));
    }
}

impl AssistantTurn<'_> {
    /// Returns false if the turn must be removed.
    fn repair(&mut self, context: &TranslationContext<'_>) -> bool {
        if self.text.iter().copied().all(is_blank) {
            self.text.clear();
        }
        for call in self.calls.iter_mut().filter(|call| call.outcome.is_none()) {
            context.add_note("added a result for a tool call that had none");
            let content = [Content::Text(Str::from_escaped("No result was recorded for this call."))].into();
            call.outcome = Some(ToolResult { content, is_error: true });
        }
        !self.text.is_empty() || !self.calls.is_empty()
    }
}

fn wrap_system_text<'a>(context: &TranslationContext<'a>, paragraphs: &[Str<'_>]) -> Content<'a> {
    context.add_note("sent system text from within the conversation as user text");
    let text = paragraphs.iter().map(|text| text.escaped()).collect::<Vec<_>>().join(&br"\n\n"[..]);
    Content::Text(context.alloc_escaped(&[br"<system>\n", &text[..], br"\n</system>"].concat()))
}
