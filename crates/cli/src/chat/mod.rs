//! `chat`: a session in the terminal, or one turn for a script.

mod editor;
mod screen;
mod turn;

use std::io::{self, IsTerminal, Read};

use anyhow::{Context, Result, bail};
use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use config::Home;
use gateway::api::{Commands, Message, Role, Session, SessionSettings, SessionView, TurnError, TurnState};
use serde_json::json;

use self::editor::Editor;
use self::screen::Screen;
use self::turn::Ending;
use crate::cli::Report;
use crate::client::Admin;
use crate::commands::sessions;
use crate::exit::{self, Exit, Problem};
use crate::output::{self, Tone, note, one_line, say, shorten};

/// How many messages a resumed session shows again.
const RECAP: u32 = 6;

#[derive(Args)]
pub struct Options {
    /// Ask this and exit. A lone `-` stands for standard input, which is also read when it is not a terminal and
    /// there is no MESSAGE
    message: Vec<String>,
    /// Go on with this session
    #[arg(short, long, value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    session: Option<String>,
    /// Go on with the latest session
    #[arg(short = 'c', long = "continue", conflicts_with = "session")]
    latest: bool,
    /// Whose chain answers [default: main]
    #[arg(short, long)]
    agent: Option<String>,
    /// Start at this model, as /model does
    #[arg(short, long, value_name = "REF")]
    model: Option<String>,
    /// A system prompt, in place of the agent's own
    #[arg(long, value_name = "TEXT")]
    system: Option<String>,
}

impl Options {
    fn resumes(&self) -> bool {
        self.latest || self.session.is_some()
    }
}

pub async fn run(home: &Home, options: Options, report: Report) -> Result<Exit> {
    let admin = Admin::find(home)?;
    if options.message.is_empty() && io::stdin().is_terminal() && !report.json {
        return converse(home, &admin, &options).await;
    }
    let text = message_text(&options.message)?;
    let opened = open(&admin, &options).await?;
    let session = &opened.id;
    let mut screen = Screen::new(!report.json && io::stdout().is_terminal());
    let ending = turn::take(home, session, &text, &mut screen).await;
    let is_kept = options.resumes() || !discard_if_unused(&admin, &opened).await;
    let ending = ending?;
    if report.json {
        let session = is_kept.then_some(session);
        output::json(&json!({ "session": session, "question": ending.question, "answer": ending.answer }))?;
    } else {
        conclude(&ending, &mut screen, &format!("pinchhit chat --session {session} /retry"));
    }
    Ok(match ending.question.state {
        Some(TurnState::Failed) => Exit::Failure,
        Some(TurnState::Stopped) => Exit::Interrupted,
        _ => Exit::Success,
    })
}

fn message_text(words: &[String]) -> Result<String> {
    let piped = || -> Result<String> {
        let mut bytes = Vec::new();
        io::stdin().read_to_end(&mut bytes).context("cannot read the message from standard input")?;
        // A diff or a log can hold a line in any encoding.
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    };
    let text = match words.iter().position(|word| word == "-") {
        Some(dash) => [words[..dash].join(" "), piped()?, words[dash + 1..].join(" ")].join("\n\n"),
        None if words.is_empty() => piped()?,
        None => words.join(" "),
    };
    if text.trim().is_empty() {
        bail!(Problem::new(Exit::BadInput, "the message is empty").remedy("Try `pinchhit chat hello`."));
    }
    Ok(text.trim_start_matches('\n').trim_end().to_owned())
}

async fn open(admin: &Admin, options: &Options) -> Result<Session> {
    let settings = SessionSettings {
        title: None,
        agent: options.agent.clone(),
        model: options.model.clone(),
        system_prompt: options.system.clone(),
    };
    let id = match &options.session {
        Some(id) => id.clone(),
        None if options.latest => match sessions::search(admin, None, 1).await?.sessions.pop() {
            Some(latest) => latest.id,
            None => {
                bail!(Problem::new(Exit::BadInput, "there is no session to continue").remedy("Leave out --continue."))
            }
        },
        None => return admin.post("/api/sessions", &settings).await,
    };
    sessions::change(admin, &id, &settings).await
}

async fn converse(home: &Home, admin: &Admin, options: &Options) -> Result<Exit> {
    let mut editor = Editor::new(admin.get::<Commands>("/api/commands").await?.commands)?;
    let session = open(admin, options).await?;
    let who = Tone::Strong.paint(session.model.as_ref().unwrap_or(&session.agent));
    note!("Chatting with {who}. {}\n", Tone::Faint.paint("/help lists commands, Ctrl-C stops a turn, Ctrl-D leaves."));
    let recap = sessions::view(admin, &session.id, Some(RECAP)).await?.messages;
    recap.iter().for_each(sessions::print_message);
    while let Some(text) = editor.read()? {
        let mut screen = Screen::new(io::stdout().is_terminal());
        match turn::take(home, &session.id, &text, &mut screen).await {
            Ok(ending) => conclude(&ending, &mut screen, "/retry"),
            Err(error) => _ = exit::report(&error),
        }
        note!();
    }
    if options.resumes() || !discard_if_unused(admin, &session).await {
        note!("{}", Tone::Faint.paint(format!("Pick it up again with: pinchhit chat --session {}", session.id)));
    }
    Ok(Exit::Success)
}

/// A session in which nothing was asked or chosen would clutter the list, and be the one that `--continue` takes. After
/// `/new`, that is what is wanted. It is no loss if this fails.
async fn discard_if_unused(admin: &Admin, opened: &Session) -> bool {
    let is_new = |command: &str| command.trim().eq_ignore_ascii_case("/new");
    let is_a_use = |message: &Message| message.role == Role::User || message.command.as_deref().is_some_and(is_new);
    let is_unused = |SessionView { session, messages, .. }| {
        (&session.agent, &session.model) == (&opened.agent, &opened.model) && !messages.iter().any(is_a_use)
    };
    sessions::view(admin, &opened.id, None).await.is_ok_and(is_unused)
        && sessions::delete(admin, &opened.id).await.is_ok()
}

fn conclude(ending: &Ending, screen: &mut Screen, retry: &str) {
    if let Some(answer) = &ending.answer {
        screen.finish(&answer.text);
        return note!("{}", byline(answer));
    }
    screen.end_line();
    match (&ending.question.error, ending.question.state) {
        (Some(error), _) => note!("{}\nTry again with {}", failure_lines(error), Tone::Command.paint(retry)),
        (None, Some(_)) => note!("{}", Tone::Faint.paint("Stopped.")),
        (None, None) => say!("{}", ending.question.text),
    }
}

/// Names the model that wrote an answer.
pub fn byline(answer: &Message) -> String {
    let model = answer.model.as_deref().unwrap_or_default();
    let line = match &answer.note {
        Some(note) if note.contains(model) => one_line(note),
        Some(note) => format!("{model}. {}", one_line(note)),
        None if answer.fallback => format!("{model} (fallback)"),
        None => model.to_owned(),
    };
    if answer.fallback { Tone::Warning } else { Tone::Faint }.paint(format!("— {line}"))
}

pub fn failure_lines(error: &TurnError) -> String {
    let mut lines = Tone::Bad.paint(&error.message);
    for alike in error.attempts.chunk_by(|a, b| (&a.model, a.reason, &a.message) == (&b.model, b.reason, &b.message)) {
        let attempt = &alike[0];
        let times = if alike.len() > 1 { format!(", {} times", alike.len()) } else { String::new() };
        lines += &format!("\n  {} {}{times}", Tone::Bad.paint('✗'), one_line(&attempt.summary));
        if let Some(message) = &attempt.message {
            lines += &format!("\n    {}", Tone::Faint.paint(shorten(message, 300)));
        }
    }
    lines
}
