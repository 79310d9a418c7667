use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Cooldown, Demo, Message, Request, Session, Time, Turn, TurnError};

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct EventQuery {
    /// Only this session's events, besides `hello`, `resync` and `ping`.
    pub session: Option<String>,
}

/// To follow a session: open the stream, wait for `hello`, fetch the session, then apply the events in order.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    /// Always first. Fetch whatever you show.
    Hello {
        now: Time,
        version: String,
    },
    /// Events were missed, or another process changed the sessions. Fetch whatever you show.
    Resync,
    /// After 15 s without another event.
    Ping {
        now: Time,
    },
    /// A session was made or changed. `idle` ends its running turn, and follows that turn's `message` events.
    Session {
        session: Session,
        error: Option<TurnError>,
    },
    SessionDeleted {
        session: String,
    },
    /// Adds a message, or replaces the one with its id. A turn ends with its answer, if there is one, and then the
    /// user's message in its final `state`.
    Message {
        session: String,
        message: Box<Message>,
    },
    /// Replaces the running turn. If its text is shorter than before, a cut answer was thrown away.
    Turn {
        session: String,
        turn: Turn,
    },
    /// Appends to the running turn.
    Text {
        session: String,
        seq: u64,
        text: String,
        reasoning: String,
    },
    /// A request ended. At most 20 a second are reported.
    Request {
        request: Box<Request>,
    },
    /// More requests ended than were reported.
    MoreRequests,
    CooldownEntered {
        cooldown: Cooldown,
    },
    CooldownLeft {
        target: String,
    },
    /// The configuration was reloaded, or found broken.
    Config,
    Demo {
        demo: Demo,
    },
}
