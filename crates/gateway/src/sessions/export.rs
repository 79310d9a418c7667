//! A session as a Markdown file.

use crate::api::{Message, Role, SessionView, TurnState};

pub(crate) fn markdown(view: &SessionView) -> String {
    let session = &view.session;
    let title = if session.title.is_empty() { &session.id } else { &session.title };
    let mut page = format!("# {title}\n\nAgent `{}`, started {}.\n", session.agent, session.created_at);
    if let Some(prompt) = &view.system_prompt {
        page += &format!("\n## System prompt\n\n{prompt}\n");
    }
    view.messages.iter().for_each(|message| write(message, &mut page));
    page
}

fn write(message: &Message, page: &mut String) {
    let speaker = match message.role {
        Role::User => "You".to_owned(),
        Role::Notice => format!("`{}`", message.command.as_deref().unwrap_or_default()),
        Role::Assistant => {
            let model = message.model.as_deref().unwrap_or_default();
            format!("{model}{}", if message.fallback { " (fallback)" } else { "" })
        }
    };
    page.extend(["\n## ", &speaker, "\n\n"]);
    if let Some(reasoning) = &message.reasoning {
        page.extend(["<details><summary>Reasoning</summary>\n\n", reasoning, "\n\n</details>\n\n"]);
    }
    page.extend([&message.text, "\n"]);
    let stopped = (message.state == Some(TurnState::Stopped)).then_some("Stopped before it was answered.");
    let failure = message.error.iter().flat_map(|error| {
        [error.message.as_str()].into_iter().chain(error.attempts.iter().map(|attempt| attempt.summary.as_str()))
    });
    for remark in message.note.as_deref().into_iter().chain(stopped).chain(failure).chain(message.partial.as_deref()) {
        page.extend(["\n> ", &remark.replace('\n', "\n> "), "\n"]);
    }
}
