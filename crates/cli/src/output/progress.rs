//! A line on stderr that says what we are waiting for, and is wiped before anything else is written.

use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use platform::desktop::get_terminal_width;

use super::{Tone, shorten, text, words};

pub const FRAME: Duration = Duration::from_millis(100);
const SPINNER: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];
const WIPE: &str = "\r\x1b[2K";

static SHOWING: AtomicBool = AtomicBool::new(false);

/// Draws one frame. Does nothing unless stderr is a terminal that can take it back.
pub fn show(what: &str, elapsed: Duration) {
    if !io::stderr().is_terminal() || std::env::var_os("TERM").is_some_and(|term| term == "dumb") {
        return;
    }
    let spinner = SPINNER[(elapsed.as_millis() / FRAME.as_millis()) as usize % SPINNER.len()];
    let time = match elapsed.as_secs() {
        0 => String::new(),
        seconds => format!(" ({})", words::duration(seconds * 1000)),
    };
    // A line that wrapped could not be wiped.
    let room = get_terminal_width(io::stderr()).unwrap_or(80);
    let line = format!("{spinner} {}{time}", shorten(what, room.saturating_sub(time.len() + 3)));
    let _ = io::stderr().write_all(WIPE.as_bytes());
    let _ = anstream::stderr().write_all(text::render(&Tone::Faint.paint(line)).as_bytes());
    SHOWING.store(true, Ordering::Relaxed);
}

pub fn wipe() {
    if SHOWING.swap(false, Ordering::Relaxed) {
        let _ = io::stderr().write_all(WIPE.as_bytes());
    }
}

/// Shows `what` for as long as `work` takes, unless it is quick.
pub async fn during<T>(what: &str, work: impl Future<Output = T>) -> T {
    let began = Instant::now();
    tokio::pin!(work);
    loop {
        if let Ok(result) = tokio::time::timeout(FRAME, &mut work).await {
            wipe();
            return result;
        }
        show(what, began.elapsed());
    }
}
