//! The OpenAI Chat Completions API.

mod client;
mod decode_events;
mod encode_events;
mod encode_request;
mod parse_request;
mod patch_request;
mod provider;
mod thinking;

#[derive(Debug)]
pub struct Chat;
