//! The Google Gemini API.

mod client;
mod decode_events;
mod encode_events;
mod encode_request;
mod parse_request;
mod patch_request;
mod provider;

pub use client::is_model_list_client;

#[derive(Debug)]
pub struct Gemini;
