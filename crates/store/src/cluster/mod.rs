//! One connection to the Valkey or Redis server through which replicas share health and spend.
//!
//! Each change is published for the connected replicas, and stored for those that connect later.

mod clock;
mod codec;
mod health_record;

use std::collections::BTreeMap;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use policy::{Change, Day, ReplicaHeartbeat, Row, Writer};
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, IntoConnectionInfo, ProtocolVersion, PushInfo, PushKind, RedisResult};
use tokio::sync::mpsc;

use self::clock::ServerClock;
use self::codec::{HEALTH_KEY, format_spend_field, format_spend_key};

pub type ClusterError = redis::RedisError;

/// The maximum length of a cooldown, and so the age after which an update has no effect.
pub const UPDATE_RETENTION: Duration = Duration::from_secs(3600);
pub const MAX_UPDATES: usize = 4096;

const COMMAND_TIMEOUT: Duration = Duration::from_secs(2);
const SPEND_TTL_SECONDS: i64 = 2 * 86_400;
/// Long enough for every replica with traffic to have seen the same change.
const CHAIN_STATE_TTL_SECONDS: u64 = 600;

/// A change of health that one replica observed.
#[derive(Clone, Debug, PartialEq)]
pub struct HealthUpdate {
    pub writer: Writer,
    /// Numbers the writer's updates from 1.
    pub serial: u64,
    pub change: Change,
}

#[derive(Debug, Default, PartialEq)]
pub struct SyncBatch {
    pub updates: Vec<HealthUpdate>,
    pub rows: Vec<Row>,
    pub heartbeat: Option<(Writer, ReplicaHeartbeat)>,
}

pub struct ClusterConnection {
    connection: MultiplexedConnection,
    pushes: mpsc::UnboundedReceiver<PushInfo>,
    channel: String,
    writer: Writer,
    clock: ServerClock,
}

/// The host and port of `url`, without the password.
pub fn format_address(url: &str) -> String {
    url.into_connection_info().map_or_else(|_| "cluster.url".to_owned(), |info| info.addr().to_string())
}

impl ClusterConnection {
    /// Subscribes before it returns, so no change is missed after [`load_snapshot`](Self::load_snapshot).
    pub async fn open(url: &str, writer: Writer) -> RedisResult<Self> {
        let info = url.into_connection_info()?;
        // With RESP3 one connection can both subscribe and send commands.
        let settings = info.redis_settings().clone().set_protocol(ProtocolVersion::RESP3);
        let channel = codec::format_channel(settings.db());
        let (sender, pushes) = mpsc::unbounded_channel();
        let options = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(COMMAND_TIMEOUT))
            .set_response_timeout(Some(COMMAND_TIMEOUT))
            .set_push_sender(sender);
        let client = redis::Client::open(info.set_redis_settings(settings))?;
        let mut connection = client.get_multiplexed_async_connection_with_config(&options).await?;
        let clock = read_clock(&mut connection).await?;
        connection.subscribe(&channel).await?;
        Ok(Self { connection, pushes, channel, writer, clock })
    }

    /// Also serves as a health check: it fails if the server does not respond.
    pub async fn sync_clock(&mut self) -> RedisResult<()> {
        self.clock.add_sample(read_clock(&mut self.connection).await?);
        Ok(())
    }

    pub fn server_time(&self) -> SystemTime {
        UNIX_EPOCH + Duration::from_micros(self.clock.to_micros(Instant::now()))
    }

    /// The retained health updates, oldest first, and the spend rows of `day`.
    pub async fn load_snapshot(&mut self, day: Day) -> RedisResult<SyncBatch> {
        let mut commands = redis::pipe();
        commands.zrange(HEALTH_KEY, 0, -1).hvals(format_spend_key(day));
        let (updates, rows): (Vec<Vec<u8>>, Vec<Vec<u8>>) = commands.query_async(&mut self.connection).await?;
        Ok(codec::decode_snapshot(&updates, &rows, self.clock))
    }

    /// Sends the `local` rows that are missing from `stored` or differ from it, after an outage of the server.
    pub async fn restore_rows(&mut self, local: Vec<Row>, stored: &[Row]) -> RedisResult<()> {
        let stored: BTreeMap<_, _> = stored.iter().map(|row| (format_spend_field(row), row)).collect();
        let rows: Vec<_> = local.into_iter().filter(|row| stored.get(&format_spend_field(row)) != Some(&row)).collect();
        let mut commands = redis::pipe();
        for row in &rows {
            // Another replica may concurrently restore a newer value of its own row.
            let may_overwrite = row.writer == self.writer || stored.contains_key(&format_spend_field(row));
            store_row(&mut commands, row, if may_overwrite { "HSET" } else { "HSETNX" });
        }
        self.publish_batch(commands, &SyncBatch { rows, ..SyncBatch::default() }).await
    }

    pub async fn send_batch(&mut self, batch: SyncBatch) -> RedisResult<()> {
        let mut commands = redis::pipe();
        for update in &batch.updates {
            let (member, score) = codec::encode_update(update, self.clock);
            commands.zadd(HEALTH_KEY, member.to_string(), score);
        }
        if !batch.updates.is_empty() {
            let oldest = self.clock.to_micros(Instant::now()).saturating_sub(UPDATE_RETENTION.as_micros() as u64);
            commands.zrembyscore(HEALTH_KEY, 0, oldest).zremrangebyrank(HEALTH_KEY, 0, -(MAX_UPDATES as isize) - 1);
            commands.expire(HEALTH_KEY, UPDATE_RETENTION.as_secs() as i64);
        }
        for row in &batch.rows {
            store_row(&mut commands, row, "HSET");
        }
        self.publish_batch(commands, &batch).await
    }

    /// The next batch from another replica. Cancel-safe.
    pub async fn receive_batch(&mut self) -> RedisResult<SyncBatch> {
        while let Some(push) = self.pushes.recv().await.filter(|push| push.kind != PushKind::Disconnection) {
            if let Some(message) = redis::Msg::from_push_info(push)
                && let Some((sender, batch)) = codec::decode_message(message.get_payload_bytes(), self.clock)
                && sender != self.writer
            {
                return Ok(batch);
            }
        }
        Err(std::io::Error::other("the store closed the connection").into())
    }

    /// Stores `state` for `chain`, and returns whether it differs from the stored one.
    pub async fn swap_chain_state(&mut self, chain: &str, state: &str) -> RedisResult<bool> {
        let key = codec::format_chain_key(chain);
        let mut commands = redis::pipe();
        commands.atomic().get(&key).set_ex(&key, state, CHAIN_STATE_TTL_SECONDS).ignore();
        let (previous,): (Option<String>,) = commands.query_async(&mut self.connection).await?;
        Ok(previous.as_deref() != Some(state))
    }

    async fn publish_batch(&mut self, mut commands: redis::Pipeline, batch: &SyncBatch) -> RedisResult<()> {
        let message = codec::encode_message(self.writer, batch, self.clock);
        commands.publish(&self.channel, message).exec_async(&mut self.connection).await
    }
}

async fn read_clock(connection: &mut MultiplexedConnection) -> RedisResult<ServerClock> {
    let sent = Instant::now();
    let (seconds, micros): (u32, u32) = redis::cmd("TIME").query_async(connection).await?;
    Ok(ServerClock::new(sent, Instant::now(), u64::from(seconds) * 1_000_000 + u64::from(micros)))
}

fn store_row(commands: &mut redis::Pipeline, row: &Row, command: &str) {
    let (key, value) = (format_spend_key(row.day), codec::encode_row(row).to_string());
    commands.cmd(command).arg(&key).arg(format_spend_field(row)).arg(value).expire(key, SPEND_TTL_SECONDS);
}
