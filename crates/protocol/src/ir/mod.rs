//! The intermediate representation through which any two APIs are translated.

pub mod event;
pub mod request;
pub mod token_counts;
