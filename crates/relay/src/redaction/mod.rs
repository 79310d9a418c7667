//! Removes keys and the prompt from a failure's message, once, before anything records it.

mod keys;
mod prompt;

use config::Config;
use protocol::{Failure, Request};
use secrecy::ExposeSecret;

pub(crate) use self::keys::contains_key;
pub use self::keys::remove_keys;

const MAX_MESSAGE_CHARS: usize = 600;
/// The part of a message that is searched for the prompt. The rest is dropped.
const MAX_SEARCHED_BYTES: usize = 8 * MAX_MESSAGE_CHARS;

/// The only form in which a failure reaches health, the request log and status events.
pub(crate) struct RedactedFailure {
    /// Its message holds no key and no passage of the prompt.
    pub(crate) failure: Failure,
    /// The message with the prompt left in, if that differs. Only the caller that sent the prompt may see it.
    pub(crate) caller_message: Option<String>,
}

impl RedactedFailure {
    /// For a message that pinchhit wrote, which quotes nothing.
    pub(crate) fn from_local(failure: Failure) -> Self {
        Self { failure, caller_message: None }
    }

    /// Takes time linear in the size of `request`.
    pub(crate) fn new(mut failure: Failure, config: &Config, sent_key: Option<&str>, request: &Request) -> Self {
        let without_keys = mask_secrets(&failure.message, config, sent_key);
        let searched = &without_keys[..without_keys.floor_char_boundary(MAX_SEARCHED_BYTES)];
        failure.message = format_line(&prompt::mask_quotes(searched, request));
        let caller_message = Some(format_line(searched)).filter(|message| *message != failure.message);
        Self { failure, caller_message }
    }
}

/// Returns `message` as one line of bounded length, without any key.
pub(crate) fn sanitize_message(message: &str, config: &Config) -> String {
    format_line(&mask_secrets(message, config, None))
}

/// A short-lived `sent_key` is not among the configuration's secrets.
fn mask_secrets(message: &str, config: &Config, sent_key: Option<&str>) -> String {
    keys::mask_keys(message, config.secrets().iter().map(ExposeSecret::expose_secret).chain(sent_key))
}

fn format_line(message: &str) -> String {
    let mut characters = protocol::single_line(message);
    let mut line: String = characters.by_ref().take(MAX_MESSAGE_CHARS).collect();
    line.extend(characters.next().map(|_| '…'));
    line
}

#[test]
fn a_message_becomes_one_line_of_bounded_length() {
    assert_eq!(format_line("one\r\n\ttwo\u{1b}[2J"), "one two [2J");
    assert_eq!(format_line(&"é".repeat(601)), "é".repeat(600) + "…");
}
