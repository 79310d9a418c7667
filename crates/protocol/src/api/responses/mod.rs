//! The OpenAI Responses API.

mod client;
mod decode_events;
mod encode_events;
mod encode_request;
mod parse_request;
mod patch_request;
mod provider;

#[derive(Debug)]
pub struct Responses;
