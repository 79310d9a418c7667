//! The JSON form of a [`HealthUpdate`]. Its time is on the server's clock, since the replicas' clocks may differ.

use std::sync::Arc;
use std::time::{Duration, Instant};

use policy::{Change, Cooldown, CooldownPartition, KeyId, RequestId, Scope, Target};
use serde::{Deserialize, Serialize};

use super::clock::ServerClock;
use super::{HealthUpdate, UPDATE_RETENTION};
use crate::decode::DecodeError;
use crate::variants::StoredEnum;

#[derive(Serialize, Deserialize)]
pub(super) struct StoredUpdate {
    writer: u32,
    serial: u64,
    #[serde(rename = "at")]
    pub(super) time_micros: u64,
    #[serde(rename = "what")]
    change: StoredChange,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum StoredChange {
    Cooled(StoredCooldown),
    Recovered(StoredPartition, StoredTarget),
    Reset(Vec<String>),
}

/// It omits the provider's message, which may quote a prompt. A new field needs `#[serde(default)]`.
#[derive(Serialize, Deserialize)]
struct StoredCooldown {
    #[serde(rename = "audience")]
    partition: StoredPartition,
    target: StoredTarget,
    reason: String,
    rule: String,
    length: Duration,
    request: u64,
    key: u64,
    key_index: usize,
    /// Present when `reason` is only a fallback for the true variant.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    exact_reason: Option<String>,
    /// Present when `rule` is only a fallback for the true variant.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    exact_rule: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum StoredPartition {
    Everyone,
    Client(Arc<str>),
    Session(u64),
}

#[derive(Serialize, Deserialize)]
struct StoredTarget {
    scope: String,
    key: Option<u64>,
    name: Arc<str>,
}

impl StoredUpdate {
    pub(super) fn new(update: &HealthUpdate, clock: ServerClock) -> Self {
        let change = match &update.change {
            Change::Cooled(cooldown) => StoredChange::Cooled(StoredCooldown::new(cooldown)),
            Change::Recovered(partition, target, _) => StoredChange::Recovered(partition.into(), target.into()),
            Change::Reset(names, _) => StoredChange::Reset(names.clone()),
        };
        let time_micros = clock.to_micros(update.change.happened());
        Self { writer: update.writer, serial: update.serial, time_micros, change }
    }

    /// A time after `now` is clamped to `now`.
    pub(super) fn into_update(self, clock: ServerClock, now: Instant) -> Result<HealthUpdate, DecodeError> {
        let time = clock.to_instant(self.time_micros).ok_or_else(|| DecodeError::malformed("`at` is out of range"))?;
        let time = time.min(now);
        let change = match self.change {
            StoredChange::Cooled(cooldown) => Change::Cooled(cooldown.into_cooldown(time)?),
            StoredChange::Recovered(partition, target) => Change::Recovered(partition.into(), target.try_into()?, time),
            StoredChange::Reset(names) => Change::Reset(names, time),
        };
        Ok(HealthUpdate { writer: self.writer, serial: self.serial, change })
    }
}

impl StoredCooldown {
    fn new(cooldown: &Cooldown) -> Self {
        let (reason, exact_reason) = encode_variant(cooldown.reason);
        let (rule, exact_rule) = encode_variant(cooldown.rule);
        Self {
            partition: (&cooldown.partition).into(),
            target: (&cooldown.target).into(),
            reason,
            rule,
            length: cooldown.length,
            request: cooldown.request.0,
            key: cooldown.key.0,
            key_index: cooldown.key_index,
            exact_reason,
            exact_rule,
        }
    }

    fn into_cooldown(self, start: Instant) -> Result<Cooldown, DecodeError> {
        let (length, request) = (self.length.min(UPDATE_RETENTION), RequestId(self.request));
        Ok(Cooldown {
            partition: self.partition.into(),
            target: self.target.try_into()?,
            reason: decode_variant(&self.reason, self.exact_reason)?,
            rule: decode_variant(&self.rule, self.exact_rule)?,
            until: start + length,
            length,
            request,
            key: KeyId(self.key),
            key_index: self.key_index,
            message: format!("reported by another replica, which has the provider's message ({request})").into(),
        })
    }
}

/// Returns a name that release 0.1.0 knows, and the exact name if it differs.
fn encode_variant(variant: impl StoredEnum) -> (String, Option<String>) {
    let name = variant.to_stored_name().to_owned();
    match variant.to_fallback() {
        Some(fallback) => (fallback.to_stored_name().to_owned(), Some(name)),
        None => (name, None),
    }
}

fn decode_variant<T: StoredEnum>(name: &str, exact_name: Option<String>) -> Result<T, DecodeError> {
    exact_name.and_then(|exact| T::from_stored_name(&exact).ok()).map_or_else(|| T::from_stored_name(name), Ok)
}

impl From<&CooldownPartition> for StoredPartition {
    fn from(partition: &CooldownPartition) -> Self {
        match partition {
            CooldownPartition::Everyone => Self::Everyone,
            CooldownPartition::Client(id) => Self::Client(id.clone()),
            CooldownPartition::Session(session) => Self::Session(*session),
        }
    }
}

impl From<StoredPartition> for CooldownPartition {
    fn from(partition: StoredPartition) -> Self {
        match partition {
            StoredPartition::Everyone => Self::Everyone,
            StoredPartition::Client(id) => Self::Client(id),
            StoredPartition::Session(session) => Self::Session(session),
        }
    }
}

impl From<&Target> for StoredTarget {
    fn from(target: &Target) -> Self {
        let scope = target.scope.to_stored_name().to_owned();
        Self { scope, key: target.key.map(|key| key.0), name: target.name.clone() }
    }
}

impl TryFrom<StoredTarget> for Target {
    type Error = DecodeError;

    fn try_from(target: StoredTarget) -> Result<Self, DecodeError> {
        Ok(Self { scope: Scope::from_stored_name(&target.scope)?, key: target.key.map(KeyId), name: target.name })
    }
}
