//! `sessions`: the stored chats.

use anyhow::Result;
use clap::builder::NonEmptyStringValueParser;
use clap::{Args, Subcommand};
use config::Home;
use gateway::api::{
    ExportFormat, ExportQuery, Message, MessageQuery, Role, Session, SessionQuery, SessionSettings, SessionState,
    SessionView, Sessions, TurnState,
};
use reqwest::Method;
use serde_json::json;

use crate::chat::{byline, failure_lines};
use crate::cli::Report;
use crate::client::{Admin, percent_encode};
use crate::exit::Exit;
use crate::output::words::{ago, count};
use crate::output::{self, Table, Tone, prompt, say, shorten};

#[derive(Subcommand)]
pub enum Command {
    /// List sessions, the latest first
    List {
        /// Text that the title must hold
        search: Option<String>,
        /// How many to show
        #[arg(short = 'n', long, default_value_t = DEFAULT_LIMIT)]
        limit: u32,
    },
    /// Print a session's messages
    Show(Which),
    /// Print a session as Markdown, or with --json as JSON
    Export(Which),
    /// Give a session a title
    Rename {
        #[command(flatten)]
        which: Which,
        /// The new title
        title: String,
    },
    /// Stop a session's running turn
    Stop(Which),
    /// Delete a session and its messages for good
    Delete {
        #[command(flatten)]
        which: Which,
        /// Do not ask first
        #[arg(short, long)]
        yes: bool,
    },
}

#[derive(Args)]
pub struct Which {
    /// Its id, as `pinchhit sessions` lists it
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    session: String,
}

const DEFAULT_LIMIT: u32 = 20;

pub fn path(session: &str) -> String {
    format!("/api/sessions/{}", percent_encode(session))
}

pub async fn search(admin: &Admin, q: Option<String>, limit: u32) -> Result<Sessions> {
    let query = SessionQuery { q, limit: Some(limit), offset: None };
    admin.call(admin.request(Method::GET, "/api/sessions").query(&query)).await
}

/// The session with its last `limit` messages, or all of them.
pub async fn view(admin: &Admin, session: &str, limit: Option<u32>) -> Result<SessionView> {
    admin.call(admin.request(Method::GET, &path(session)).query(&MessageQuery { limit, before: None })).await
}

pub async fn change(admin: &Admin, session: &str, settings: &SessionSettings) -> Result<Session> {
    admin.call(admin.request(Method::PATCH, &path(session)).json(settings)).await
}

pub async fn stop(admin: &Admin, session: &str) -> Result<Session> {
    admin.post(&format!("{}/abort", path(session)), &json!({})).await
}

pub async fn delete(admin: &Admin, session: &str) -> Result<()> {
    admin.text(admin.request(Method::DELETE, &path(session))).await.map(drop)
}

pub async fn run(home: &Home, command: Option<Command>, report: Report) -> Result<Exit> {
    let admin = Admin::find(home)?;
    match command.unwrap_or(Command::List { search: None, limit: DEFAULT_LIMIT }) {
        Command::List { search: text, limit } => {
            let none =
                if text.is_some() { "No title matches." } else { "No sessions yet. `pinchhit chat` starts one." };
            let found = search(&admin, text, limit).await?;
            report.print(&found, |found| if found.total == 0 { say!("{none}") } else { print_list(found) })
        }
        Command::Export(Which { session }) if !report.json => {
            let query = ExportQuery { format: Some(ExportFormat::Markdown) };
            let request = admin.request(Method::GET, &format!("{}/export", path(&session))).query(&query);
            output::to_stdout(format_args!("{}", admin.text(request).await?));
            Ok(Exit::Success)
        }
        Command::Show(Which { session }) | Command::Export(Which { session }) => {
            report.print(&view(&admin, &session, None).await?, |view| match view.messages.as_slice() {
                [] => say!("This session has no messages yet."),
                messages => messages.iter().for_each(print_message),
            })
        }
        Command::Rename { which: Which { session }, title } => {
            let renamed =
                change(&admin, &session, &SessionSettings { title: Some(title), ..Default::default() }).await?;
            report.print(&renamed, |renamed| say!("{} is now “{}”.", renamed.id, renamed.title))
        }
        Command::Stop(Which { session }) => {
            let was_running = view(&admin, &session, Some(0)).await?.session.state == SessionState::Running;
            let news = if was_running { "Stopped." } else { "No turn is running." };
            report.print(&stop(&admin, &session).await?, |_| say!("{news}"))
        }
        Command::Delete { which: Which { session }, yes } => {
            let title = view(&admin, &session, Some(1)).await?.session.title;
            if !yes && !prompt::confirm(&format!("Delete {session} “{}” for good?", shorten(&title, 50)), false)? {
                return Ok(Exit::Failure);
            }
            delete(&admin, &session).await?;
            report.print(&json!({ "deleted": session }), |_| say!("Deleted {session}."))
        }
    }
}

fn print_list(found: &Sessions) {
    let mut table = Table::new(&["SESSION", "ACTIVE", "AGENT", "MODEL", "TITLE"]);
    for session in &found.sessions {
        table.row([
            (Tone::Plain, session.id.clone()),
            match session.state {
                SessionState::Running => (Tone::Good, "running".to_owned()),
                SessionState::Idle => (Tone::Faint, ago(session.updated_at.0)),
            },
            (Tone::Plain, session.agent.clone()),
            (Tone::Plain, session.model.clone().unwrap_or_default()),
            (Tone::Plain, session.title.clone()),
        ]);
    }
    table.print();
    if let more @ 1.. = (found.total as usize).saturating_sub(found.sessions.len()) {
        say!("{}", Tone::Faint.paint(format!("and {}; --limit shows more", count(more, "older session"))));
    }
}

pub fn print_message(message: &Message) {
    let prompt = Tone::Command.paint('>');
    match message.role {
        Role::User => say!("{prompt} {}", Tone::Strong.paint(&message.text)),
        Role::Assistant => {
            output::to_stdout(format_args!("{}\n", message.text.trim_end()));
            say!("{}\n", byline(message));
        }
        Role::Notice => say!("{prompt} {}\n{}\n", message.command.as_deref().unwrap_or_default(), message.text),
    }
    if let Some(partial) = &message.partial {
        output::to_stdout(format_args!("{}\n", partial.trim_end()));
    }
    if let Some(error) = &message.error {
        say!("{}\n", failure_lines(error));
    } else if message.state == Some(TurnState::Stopped) {
        say!("{}\n", Tone::Faint.paint("Stopped."));
    }
}
