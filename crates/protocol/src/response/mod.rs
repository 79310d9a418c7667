//! Converts provider responses to one client response. Nothing here depends on a particular API.
//!
//! A [`ResponseDecoder`] splits one attempt's body into frames, passes each to the provider protocol's `EventDecoder`,
//! collects the IR events in an `EventBuffer`, and decides how many may be released. The [`ClientResponse`] sends those:
//! as the provider's bytes if both sides use the same API, otherwise through the client protocol's `EventEncoder`.

mod client_response;
mod decoder;
mod encoder;
mod error;
pub(crate) mod event_buffer;
pub(crate) mod event_decoder;
pub(crate) mod event_encoder;
mod plain_text;
pub(crate) mod secret;
pub(crate) mod tool_calls;
pub(crate) mod user_agent;
pub(crate) mod validator;

pub use client_response::{ClientResponse, ClientResponseOptions, Resume, StreamRecoveryMode};
pub use decoder::{CONTINUED_TEXT_NOTE, INTERRUPTED_TEXT_NOTE, Progress, ResponseDecoder};
pub use error::{ApiError, AttemptNote, ErrorKind};
pub use plain_text::PlainText;
pub use secret::{KEY_MASK, is_placeholder};
