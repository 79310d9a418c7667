//! Shares health and spend with the other replicas, and resynchronizes after an outage of Valkey.

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::sync::mpsc;
use std::time::Duration;

use config::Config;
use parking_lot::Mutex;
use policy::{Change, Day, ReplicaHeartbeat, Row, Writer};
use secrecy::ExposeSecret;
use store::cluster::{
    ClusterConnection, ClusterError, HealthUpdate, MAX_UPDATES, SyncBatch, UPDATE_RETENTION, format_address,
};
use tokio::sync::oneshot;
use tokio::time::{MissedTickBehavior, interval, sleep};
use tokio_util::sync::CancellationToken;

use super::bounded_queue::BoundedQueue;
use super::ledger_sync::LedgerSync;
use crate::api;
use crate::state::Gateway;

const CHECK_INTERVAL: Duration = Duration::from_secs(1);
const RECONNECT_DELAY: Duration = Duration::from_millis(500);

enum Command {
    Health(Change),
    Spend(Vec<Row>, ReplicaHeartbeat),
    Claim { chain: String, state: &'static str, is_first: oneshot::Sender<bool> },
    Reconfigured,
}

struct ClusterState {
    url: String,
    status: api::Cluster,
}

#[derive(Default)]
pub(super) struct Cluster {
    /// `None` without `cluster` in the configuration.
    cluster_state: Mutex<Option<ClusterState>>,
    queue: BoundedQueue<Command, { 2 * MAX_UPDATES }>,
}

impl Cluster {
    pub(super) fn configure(&self, config: &Config) {
        let url = config.cluster.as_ref().map(|cluster| cluster.url.expose_secret());
        if url != self.url().as_deref() {
            *self.cluster_state.lock() = url.map(|url| ClusterState {
                url: url.to_owned(),
                status: api::Cluster { address: format_address(url), connected: false, error: None },
            });
            self.queue.try_push(Command::Reconfigured);
        }
    }

    pub(super) fn status(&self) -> Option<api::Cluster> {
        self.cluster_state.lock().as_ref().map(|cluster_state| cluster_state.status.clone())
    }

    pub(super) fn publish_health(&self, change: &Change) {
        self.enqueue_command(|| Command::Health(change.clone()));
    }

    pub(super) fn publish_spend(&self, rows: Vec<Row>, heartbeat: ReplicaHeartbeat) {
        self.enqueue_command(|| Command::Spend(rows, heartbeat));
    }

    /// Whether no other replica has reported this state of the chain. A replica that is alone is always the first.
    pub(super) async fn is_first_to_report(&self, chain: &str, state: &'static str) -> bool {
        let (is_first, response) = oneshot::channel();
        self.enqueue_command(move || Command::Claim { chain: chain.to_owned(), state, is_first });
        response.await.unwrap_or(true)
    }

    fn enqueue_command(&self, command: impl FnOnce() -> Command) {
        if self.cluster_state.lock().is_some() {
            self.queue.try_push(command());
        }
    }

    fn url(&self) -> Option<String> {
        self.cluster_state.lock().as_ref().map(|cluster_state| cluster_state.url.clone())
    }

    fn set_status(&self, url: &str, error: Option<String>) {
        let mut cluster_state = self.cluster_state.lock();
        let Some(ClusterState { status, .. }) = cluster_state.as_mut().filter(|cluster_state| cluster_state.url == url)
        else {
            return;
        };
        let is_transition = status.error.is_none() || error.is_none();
        (status.connected, status.error) = (error.is_none(), error.clone());
        let address = status.address.clone();
        drop(cluster_state);
        match error {
            None => tracing::info!("sharing health and spend through {address}"),
            Some(error) if is_transition => {
                tracing::warn!("this replica carries on alone until {address} is back: {error}")
            }
            Some(_) => {}
        }
    }
}

struct Replica<'a> {
    gateway: &'a Gateway,
    cluster: &'a Cluster,
    ledger_sync: &'a RefCell<LedgerSync>,
    writer: Writer,
    /// This replica's recent updates, to resend if Valkey missed or lost them.
    journal: VecDeque<HealthUpdate>,
    serial: u64,
    /// The highest applied `serial` of each writer.
    applied_serials: HashMap<Writer, u64>,
    first_sync: Option<mpsc::Sender<()>>,
}

pub(super) async fn run_sync_loop(
    gateway: &Gateway,
    ledger_sync: &RefCell<LedgerSync>,
    first_sync: mpsc::Sender<()>,
    stop: &CancellationToken,
) {
    let (cluster, writer) = (&gateway.operations.cluster, gateway.relay.ledger().writer());
    let (journal, applied_serials, first_sync) = (VecDeque::new(), HashMap::new(), Some(first_sync));
    let mut replica =
        Replica { gateway, cluster, ledger_sync, writer, journal, serial: 0, applied_serials, first_sync };
    while !stop.is_cancelled() {
        let Some(url) = cluster.url() else {
            replica.first_sync = None;
            if let Some(commands) = cluster.queue.wait_for_items(stop).await {
                replica.journal_commands(commands);
            }
            continue;
        };
        if let Err(error) = Box::pin(replica.sync_while_connected(&url, stop)).await {
            cluster.set_status(&url, Some(error.to_string()));
            replica.first_sync = None;
            replica.journal_commands(cluster.queue.take_all());
            stop.run_until_cancelled(sleep(RECONNECT_DELAY)).await;
        }
    }
}

impl Replica<'_> {
    /// Returns `Ok` when the gateway stops or `cluster.url` changes.
    async fn sync_while_connected(&mut self, url: &str, stop: &CancellationToken) -> Result<(), ClusterError> {
        let mut connection = ClusterConnection::open(url, self.writer).await?;
        self.journal_commands(self.cluster.queue.take_all());
        let mut day = self.catch_up(&mut connection).await?;
        self.cluster.set_status(url, None);
        self.first_sync = None;
        let mut checks = interval(CHECK_INTERVAL);
        checks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        while self.cluster.url().as_deref() == Some(url) {
            tokio::select! {
                batch = connection.receive_batch() => self.apply_batch(batch?),
                commands = self.cluster.queue.wait_for_items(stop) => match commands {
                    Some(commands) => self.send_commands(commands, &mut connection).await?,
                    None => break,
                },
                _ = checks.tick() => {
                    connection.sync_clock().await?;
                    if self.sync_day(&connection) != day {
                        day = self.catch_up(&mut connection).await?;
                    }
                }
            }
        }
        Ok(())
    }

    fn sync_day(&self, connection: &ClusterConnection) -> Day {
        self.ledger_sync.borrow_mut().set_clock(self.gateway, connection.server_time());
        self.gateway.relay.ledger().day()
    }

    /// Applies the server's snapshot, and sends the updates and rows that it lacks.
    async fn catch_up(&mut self, connection: &mut ClusterConnection) -> Result<Day, ClusterError> {
        let day = self.sync_day(connection);
        let stored = connection.load_snapshot(day).await?;
        let last_stored =
            stored.updates.iter().filter(|update| update.writer == self.writer).map(|update| update.serial).max();
        let stored_rows = stored.rows.clone();
        self.apply_batch(stored);
        let updates = self.journal.iter().filter(|update| Some(update.serial) > last_stored).cloned().collect();
        connection.send_batch(SyncBatch { updates, ..SyncBatch::default() }).await?;
        let local_rows = self.gateway.relay.ledger().rows();
        connection.restore_rows(local_rows, &stored_rows).await?;
        Ok(day)
    }

    fn apply_batch(&mut self, SyncBatch { mut updates, rows, heartbeat }: SyncBatch) {
        let (relay, config) = (&self.gateway.relay, self.gateway.config());
        updates.retain(|update| {
            update.writer != self.writer && Some(&update.serial) > self.applied_serials.get(&update.writer)
        });
        for update in &updates {
            let serial = self.applied_serials.entry(update.writer).or_default();
            *serial = update.serial.max(*serial);
        }
        // Newest first, so that a cooldown that has since been lifted is never entered.
        for HealthUpdate { change, .. } in
            updates.into_iter().rev().filter(|update| is_relevant(&config, &update.change))
        {
            relay.with_health(|health, now| health.apply(change, now));
        }
        let mut ledger = relay.ledger();
        rows.into_iter().for_each(|row| ledger.merge(row));
        if let Some((writer, heartbeat)) = heartbeat {
            ledger.hear_pulse(writer, heartbeat, std::time::Instant::now());
        }
    }

    async fn send_commands(
        &mut self,
        commands: Vec<Command>,
        connection: &mut ClusterConnection,
    ) -> Result<(), ClusterError> {
        let (mut updates, mut others) = (Vec::new(), Vec::new());
        for command in commands {
            match command {
                Command::Health(change) => updates.push(self.journal_change(change)),
                other => others.push(other),
            }
        }
        if !updates.is_empty() {
            connection.send_batch(SyncBatch { updates, ..SyncBatch::default() }).await?;
        }
        for command in others {
            match command {
                Command::Spend(rows, heartbeat) => {
                    connection
                        .send_batch(SyncBatch {
                            rows,
                            heartbeat: Some((self.writer, heartbeat)),
                            ..SyncBatch::default()
                        })
                        .await?;
                }
                // The webhook may have stopped waiting.
                Command::Claim { chain, state, is_first } => {
                    _ = is_first.send(connection.swap_chain_state(&chain, state).await?)
                }
                Command::Health(_) | Command::Reconfigured => {}
            }
        }
        Ok(())
    }

    /// Only health changes are journaled, since the ledger retains spend.
    fn journal_commands(&mut self, commands: Vec<Command>) {
        for command in commands {
            if let Command::Health(change) = command {
                self.journal_change(change);
            }
        }
    }

    fn journal_change(&mut self, change: Change) -> HealthUpdate {
        let is_full = self.journal.len() >= MAX_UPDATES;
        self.journal.pop_front_if(|_| is_full);
        while self.journal.pop_front_if(|update| update.change.happened().elapsed() > UPDATE_RETENTION).is_some() {}
        self.serial += 1;
        let update = HealthUpdate { writer: self.writer, serial: self.serial, change };
        self.journal.push_back(update.clone());
        update
    }
}

/// A cooldown of a key that this replica does not have would only clutter its status.
fn is_relevant(config: &Config, change: &Change) -> bool {
    let Change::Cooled(cooldown) = change else { return true };
    let name = &*cooldown.target.name;
    let provider = config.provider(name.split_once('/').map_or(name, |(provider, _)| provider));
    provider.is_some_and(|provider| cooldown.target.key.is_none_or(|key| provider.key_ids().contains(&key)))
}
