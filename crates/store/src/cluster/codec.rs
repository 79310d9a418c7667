//! The JSON that replicas exchange through Valkey.
//!
//! A message, a health update and a spend row each have a `version`; release 0.1.0 omits it, which means 1. Readers
//! ignore unknown fields, so an optional field needs no new version. An item that cannot be decoded is reported and
//! skipped, and the rest of its message is used.

use std::time::Instant;

use policy::{Day, ReplicaHeartbeat, Row, Writer};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::clock::ServerClock;
use super::health_record::StoredUpdate;
use super::{HealthUpdate, SyncBatch};
use crate::decode::{DataSource, DecodeError, check_version};
use crate::spend::record::{Nanodollars, StoredAccount, StoredTotals};
use crate::to_json;

/// Incremented only for a change that older readers would misread. Release 0.1.0 does not check it.
const FORMAT_VERSION: u32 = 1;

pub(super) const HEALTH_KEY: &str = "pinchhit:health";

pub(super) fn format_spend_key(day: Day) -> String {
    format!("pinchhit:spend:{day}")
}

pub(super) fn format_spend_field(row: &Row) -> String {
    to_json(&(row.writer, StoredAccount::from(&row.account)))
}

pub(super) fn format_chain_key(chain: &str) -> String {
    format!("pinchhit:chain:{chain}")
}

/// Channels, unlike keys, are shared by all of a server's databases.
pub(super) fn format_channel(database: i64) -> String {
    format!("pinchhit:news:{database}")
}

#[derive(Serialize, Deserialize)]
struct StoredMessage {
    sender: u32,
    #[serde(rename = "facts")]
    updates: Vec<Value>,
    rows: Vec<Value>,
    #[serde(rename = "pulse")]
    heartbeat: Value,
}

#[derive(Serialize, Deserialize)]
struct StoredRow {
    day: u32,
    writer: u32,
    account: StoredAccount,
    #[serde(rename = "tally")]
    totals: StoredTotals,
}

#[derive(Serialize, Deserialize)]
struct StoredHeartbeat {
    reserved: Vec<(StoredAccount, Nanodollars)>,
    admitted: Vec<(StoredAccount, u32)>,
}

/// Returns the update and its score in the sorted set.
pub(super) fn encode_update(update: &HealthUpdate, clock: ServerClock) -> (Value, u64) {
    let stored = StoredUpdate::new(update, clock);
    (encode_versioned(&stored), stored.time_micros)
}

pub(super) fn encode_row(row: &Row) -> Value {
    let (account, totals) = ((&row.account).into(), row.tally.into());
    encode_versioned(&StoredRow { day: row.day, writer: row.writer, account, totals })
}

pub(super) fn encode_message(sender: Writer, batch: &SyncBatch, clock: ServerClock) -> String {
    let heartbeat = batch.heartbeat.as_ref().map(|(writer, heartbeat)| {
        let reserved = heartbeat.reserved.iter().map(|(account, amount)| (account.into(), (*amount).into())).collect();
        let admitted = heartbeat.admitted.iter().map(|(account, count)| (account.into(), *count)).collect();
        (writer, StoredHeartbeat { reserved, admitted })
    });
    let message = StoredMessage {
        sender,
        updates: batch.updates.iter().map(|update| encode_update(update, clock).0).collect(),
        rows: batch.rows.iter().map(encode_row).collect(),
        heartbeat: serde_json::json!(heartbeat),
    };
    encode_versioned(&message).to_string()
}

/// Returns the sender and the batch.
pub(super) fn decode_message(payload: &[u8], clock: ServerClock) -> Option<(Writer, SyncBatch)> {
    let message: StoredMessage = decode_versioned(parse_json(payload)?)?;
    let batch = decode_items(message.updates, message.rows, clock);
    Some((message.sender, SyncBatch { heartbeat: decode_heartbeat(message.heartbeat), ..batch }))
}

/// Decodes the members of the health set and the values of a spend hash.
pub(super) fn decode_snapshot(updates: &[Vec<u8>], rows: &[Vec<u8>], clock: ServerClock) -> SyncBatch {
    let parse_all = |items: &[Vec<u8>]| items.iter().filter_map(|item| parse_json(item)).collect();
    decode_items(parse_all(updates), parse_all(rows), clock)
}

fn decode_items(updates: Vec<Value>, rows: Vec<Value>, clock: ServerClock) -> SyncBatch {
    let now = Instant::now();
    let updates = updates.into_iter().filter_map(decode_versioned::<StoredUpdate>);
    let rows = rows.into_iter().filter_map(decode_versioned::<StoredRow>);
    SyncBatch {
        updates: updates
            .filter_map(|update| DataSource::Cluster.ok_or_report(update.into_update(clock, now)))
            .collect(),
        rows: rows
            .map(|row| Row { day: row.day, writer: row.writer, account: row.account.into(), tally: row.totals.into() })
            .collect(),
        heartbeat: None,
    }
}

fn decode_heartbeat(value: Value) -> Option<(Writer, ReplicaHeartbeat)> {
    let (writer, stored) = decode_versioned::<Option<(u32, StoredHeartbeat)>>(value)??;
    let reserved = stored.reserved.into_iter().map(|(account, amount)| (account.into(), amount.into())).collect();
    let admitted = stored.admitted.into_iter().map(|(account, count)| (account.into(), count)).collect();
    Some((writer, ReplicaHeartbeat { reserved, admitted }))
}

fn encode_versioned(record: &impl Serialize) -> Value {
    let mut value = serde_json::json!(record);
    value["version"] = FORMAT_VERSION.into();
    value
}

fn decode_versioned<T: DeserializeOwned>(value: Value) -> Option<T> {
    let version = value.get("version").map_or(Ok(1), u32::deserialize).map_err(DecodeError::malformed);
    let decoded = version
        .and_then(|version| check_version(version, FORMAT_VERSION))
        .and_then(|()| T::deserialize(value).map_err(DecodeError::malformed));
    DataSource::Cluster.ok_or_report(decoded)
}

fn parse_json(bytes: &[u8]) -> Option<Value> {
    DataSource::Cluster.ok_or_report(serde_json::from_slice(bytes).map_err(DecodeError::malformed))
}

#[cfg(test)]
mod tests;
