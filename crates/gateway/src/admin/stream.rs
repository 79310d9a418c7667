//! One listener's stream of events.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::State;
use axum::response::IntoResponse;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use tokio::time::{Instant, Interval, MissedTickBehavior, interval_at};

use super::Shared;
use super::refusal::Params;
use crate::api::{Event, EventQuery, Time};
use crate::events::{Listener, encode};
use crate::sessions::{ForeignWork, at_desk};
use crate::state::Gateway;

const LOOK_INTERVAL: Duration = Duration::from_secs(1);
const PING_INTERVAL: Duration = Duration::from_secs(15);

/// Follow text, attempts, cooldowns and session states
#[utoipa::path(get, path = "/api/events", operation_id = "followEvents", params(EventQuery), responses((
    status = 200, description = "An event in each `data:` line", body = Event, content_type = "text/event-stream")))]
pub(super) async fn events(State(gateway): Shared, Params(query): Params<EventQuery>) -> impl IntoResponse {
    let mut looks = interval_at(Instant::now() + LOOK_INTERVAL, LOOK_INTERVAL);
    looks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let follower = Follower {
        listener: gateway.admin.events.listen(),
        session: query.session,
        looks,
        last_sent: Instant::now(),
        unreported_requests: gateway.admin.events.unreported_requests(),
        foreign_work: foreign_work(&gateway).await,
        gateway,
    };
    let hello = encode(&Event::Hello { now: Time::now(), version: env!("CARGO_PKG_VERSION").to_owned() });
    let rest = stream::unfold(follower, async |mut follower| {
        let bytes = follower.next().await?;
        follower.last_sent = Instant::now();
        Some((bytes, follower))
    });
    let body = Body::from_stream(stream::iter([hello]).chain(rest).map(Ok::<_, Infallible>));
    ([("content-type", "text/event-stream"), ("x-accel-buffering", "no")], body)
}

struct Follower {
    gateway: Arc<Gateway>,
    listener: Listener,
    session: Option<String>,
    looks: Interval,
    last_sent: Instant,
    unreported_requests: u64,
    foreign_work: Option<ForeignWork>,
}

impl Follower {
    async fn next(&mut self) -> Option<Bytes> {
        loop {
            let events = &self.gateway.admin.events;
            let end = if self.session.is_some() { &events.drained } else { &events.draining };
            tokio::select! {
                biased;
                _ = self.looks.tick() => {
                    if let Some(event) = self.look_around().await {
                        return Some(encode(&event));
                    }
                }
                frame = self.listener.receiver.recv() => match frame {
                    Ok(frame) if self.session.is_none() || self.session.as_deref() == frame.session.as_deref() => {
                        return Some(frame.bytes);
                    }
                    Ok(_) => {}
                    Err(_) => {
                        self.listener.receiver = self.listener.receiver.resubscribe();
                        return Some(encode(&Event::Resync));
                    }
                },
                () = end.cancelled() => return None,
            }
        }
    }

    /// Finds the changes that nothing announces.
    async fn look_around(&mut self) -> Option<Event> {
        if changes(&mut self.foreign_work, foreign_work(&self.gateway).await) {
            return Some(Event::Resync);
        }
        let unreported = self.gateway.admin.events.unreported_requests();
        if self.session.is_none() && changes(&mut self.unreported_requests, unreported) {
            return Some(Event::MoreRequests);
        }
        (self.last_sent.elapsed() >= PING_INTERVAL).then(|| Event::Ping { now: Time::now() })
    }
}

fn changes<T: PartialEq>(held: &mut T, current: T) -> bool {
    std::mem::replace(held, current) != *held
}

async fn foreign_work(gateway: &Arc<Gateway>) -> Option<ForeignWork> {
    at_desk(gateway, |desk| desk.foreign_work()).await.ok()
}
