//! Everything that reaches the terminal. Results go to stdout with [`say!`], messages to stderr with [`note!`].
//!
//! Both make control characters harmless, so text from a model or a provider can be passed to them as it is.

pub mod progress;
pub mod prompt;
mod table;
mod text;
pub mod words;
mod wrap;

use std::cell::RefCell;
use std::fmt;
use std::io::{self, Write};

use platform::desktop::get_terminal_width;
use serde::Serialize;

pub use self::table::Table;
pub use self::text::{Tone, one_line, shorten};
use crate::exit::Exit;

/// Writes a line of prose to stdout, wrapped if that is a terminal.
macro_rules! say {
    () => { say!("") };
    ($($arguments:tt)*) => { $crate::output::line_to_stdout(format!($($arguments)*)) };
}

/// Writes a line of prose to stderr, wrapped if that is a terminal.
macro_rules! note {
    () => { note!("") };
    ($($arguments:tt)*) => { $crate::output::line_to_stderr(format!($($arguments)*)) };
}

pub(crate) use {note, say};

/// What [`at_once`] has gathered so far.
struct Page {
    text: String,
    width: Option<usize>,
}

thread_local! {
    static PAGE: RefCell<Option<Page>> = const { RefCell::new(None) };
}

/// Gives stdout all that `print` has for it in one write, since a long report takes far longer line by line.
pub fn at_once(print: impl FnOnce()) {
    let outer = PAGE.replace(Some(Page { text: String::new(), width: get_terminal_width(io::stdout()) }));
    print();
    if let Some(page) = PAGE.replace(outer) {
        write_trusted(&page.text);
    }
}

pub fn line_to_stdout(line: String) {
    let width =
        PAGE.with_borrow(|page| page.as_ref().map_or_else(|| get_terminal_width(io::stdout()), |page| page.width));
    to_stdout(format_args!("{}\n", fitted(line, width)));
}

pub fn line_to_stderr(line: String) {
    to_stderr(format_args!("{}\n", fitted(line, get_terminal_width(io::stderr()))));
}

fn fitted(line: String, width: Option<usize>) -> String {
    match width {
        Some(width) => wrap::wrap(&line, width),
        None => line,
    }
}

/// Writes text whose layout is its own, such as an answer or a file.
pub fn to_stdout(text: fmt::Arguments<'_>) {
    write_trusted(&text::render(&text.to_string()));
}

pub fn to_stderr(text: fmt::Arguments<'_>) {
    progress::wipe();
    // With stderr gone there is nobody left to tell.
    let _ = anstream::stderr().write_all(text::render(&text.to_string()).as_bytes());
}

/// Writes a report for programs.
pub fn json(report: &impl Serialize) -> anyhow::Result<()> {
    write_trusted(&(text::escape_in_json(&serde_json::to_string_pretty(report)?) + "\n"));
    Ok(())
}

/// Writes one line of a stream of reports.
pub fn json_line(report: &serde_json::Value) {
    write_trusted(&(text::escape_in_json(&report.to_string()) + "\n"));
}

/// anstream drops the colours unless stdout is a terminal and `NO_COLOR` is unset.
fn write_trusted(text: &str) {
    if PAGE.with_borrow_mut(|page| page.as_mut().map(|page| page.text.push_str(text))).is_some() {
        return;
    }
    progress::wipe();
    let mut stdout = io::stdout().lock();
    // On stdout itself it would write once for each stretch between two colours.
    let mut adapted = anstream::AutoStream::new(Vec::new(), anstream::AutoStream::choice(&stdout));
    match adapted
        .write_all(text.as_bytes())
        .and_then(|()| stdout.write_all(&adapted.into_inner()))
        .and_then(|()| stdout.flush())
    {
        Ok(()) => {}
        // The reader has all it wants, as in `pinchhit logs | head`.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => std::process::exit(Exit::Success as i32),
        Err(error) => {
            note!("{} cannot write to standard output: {error}", Tone::Bad.paint("error:"));
            std::process::exit(Exit::Failure as i32)
        }
    }
}
