//! The bodies of every admin call and event, shared by the server and its clients.
//!
//! Names are camelCase, absent values are `null`, and an empty body counts as `{}`. A refused call gives a
//! [`Problem`].

mod events;
mod health;
mod money;
mod rehearsals;
mod requests;
mod sessions;
mod time;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use events::*;
pub use health::*;
pub use money::*;
pub use policy::Outcome;
pub use protocol::{ClientProtocol, ProviderProtocol, Reason};
pub use rehearsals::*;
pub use relay::Fault;
pub use requests::*;
pub use sessions::*;
pub use time::{Time, duration};

/// The body of every 4xx and 5xx.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    pub error: ProblemDetail,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ProblemDetail {
    /// The cause and the remedy, ready to show.
    pub message: String,
}
