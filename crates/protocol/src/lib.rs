//! The four model APIs: scanning, translating, judging streams and classifying errors, with no I/O.

mod api;
mod classify;
mod failure;
mod framing;
pub mod host;
mod ir;
mod overlap;
mod request;
mod response;
pub mod signature;
mod target;
mod text;
mod usage;

pub use api::{ClientProtocol, ProviderProtocol, model_entry, model_list, token_count_reply};
pub use classify::classify;
pub use failure::{Failure, FailureDetail, Reason};
pub use framing::Framing;
pub use framing::sse::{Frame, FrameEnd};
pub use request::{
    CallerTool, Envelope, GeminiCall, GeminiForm, LARGE_BODY_BYTES, Outbound, Plan, Repair, RepairScope, Request,
    ResponsePlan, ToolKind,
};
pub use response::{
    ApiError, AttemptNote, CONTINUED_TEXT_NOTE, ClientResponse, ClientResponseOptions, ErrorKind,
    INTERRUPTED_TEXT_NOTE, KEY_MASK, PlainText, Progress, ResponseDecoder, Resume, StreamRecoveryMode, is_placeholder,
};
pub use signature::Issuer;
pub use target::{Compat, ModelFacts, ProviderCall, Target};
pub use text::{is_unprintable, single_line};
pub use usage::{ServiceTier, Usage};
