//! Advances the ledger's day, saves it to `spend.db` and publishes it to the other replicas.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use policy::{Account, Day, Ledger, RECOUNT, ReplicaHeartbeat, RequestRecord, Row, Writer};
use store::{Search, SpendFile};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::rate_limiter::RateLimiter;
use crate::state::Gateway;

/// A change that counts against a limit is published and saved immediately, or at these intervals after `BURST`.
const PUBLISH_INTERVAL: Duration = Duration::from_millis(25);
const SAVE_INTERVAL: Duration = Duration::from_millis(250);
const BURST: u32 = 100;
const MAX_SYNC_INTERVAL: Duration = Duration::from_secs(1);
const RECOUNT_PAGE_SIZE: usize = 4096;
const DAY_SECONDS: i64 = 86_400;

type OpenFile = fn(&Path) -> Result<SpendFile, store::Error>;

#[derive(Default)]
pub(super) struct LedgerSync {
    /// Not created until there is a row to save.
    file: Option<SpendFile>,
    /// The file was lost, so the next save must write every row of the ledger.
    needs_full_save: bool,
    unsaved: BTreeMap<(Account, Writer), Row>,
    /// The Valkey server's time minus the local time. All replicas take the day from the server's clock.
    clock_offset_seconds: i64,
    has_published_reservations: bool,
}

impl LedgerSync {
    /// Restores today's spend even if the file is unusable, so that a restart does not reset the budgets.
    pub(super) fn open(gateway: &Gateway) -> Self {
        let (mut ledger_sync, path) = (Self::default(), gateway.home.spend_file());
        ledger_sync.publish_changes(gateway);
        // A power failure can leave an empty file, which SQLite treats as a new database.
        let is_empty = path.metadata().is_ok_and(|file| file.len() == 0);
        let mut read = ledger_sync.sync_file(gateway, SpendFile::open);
        if read.as_ref().is_err_and(store::Error::is_of_the_disk) {
            let rows = SpendFile::read_only(&path, ledger_sync.current_day());
            read = rows.map(|rows| rows.into_iter().for_each(|row| gateway.relay.ledger().merge(row)));
        }
        // In a cluster, the rows are restored from Valkey.
        if (is_empty || read.is_err()) && gateway.config().cluster.is_none() {
            recount_spend(gateway, ledger_sync.current_day());
            ledger_sync.needs_full_save = true;
        }
        ledger_sync.publish_and_save(gateway);
        ledger_sync
    }

    pub(super) fn set_clock(&mut self, gateway: &Gateway, now: SystemTime) {
        let day = self.current_day();
        self.clock_offset_seconds = to_unix_seconds(now) - to_unix_seconds(SystemTime::now());
        if self.current_day() != day {
            self.publish_and_save(gateway);
        }
    }

    fn current_day(&self) -> Day {
        ((to_unix_seconds(SystemTime::now()) + self.clock_offset_seconds) / DAY_SECONDS).try_into().unwrap_or_default()
    }

    fn publish_and_save(&mut self, gateway: &Gateway) {
        self.publish_changes(gateway);
        self.save_changes(gateway);
    }

    fn publish_changes(&mut self, gateway: &Gateway) {
        let day = self.current_day();
        let (rows, heartbeat) = {
            let mut ledger = gateway.relay.ledger();
            let changes = (ledger.take_changes(), ledger.take_pulse());
            ledger.turn_to(day);
            changes
        };
        self.unsaved.extend(rows.iter().map(|row| ((row.account.clone(), row.writer), row.clone())));
        let had_reservations = std::mem::replace(&mut self.has_published_reservations, !heartbeat.reserved.is_empty());
        if had_reservations || !rows.is_empty() || heartbeat != ReplicaHeartbeat::default() {
            gateway.operations.cluster.publish_spend(rows, heartbeat);
        }
    }

    fn save_changes(&mut self, gateway: &Gateway) {
        gateway.storage.spend.note(self.sync_or_replace_file(gateway));
    }

    fn sync_or_replace_file(&mut self, gateway: &Gateway) -> Result<(), store::Error> {
        match self.sync_file(gateway, SpendFile::open) {
            Err(error) if error.is_damage() => {
                (self.file, self.needs_full_save) = (None, true);
                self.sync_file(gateway, SpendFile::open_or_replace)
            }
            used => used,
        }
    }

    fn sync_file(&mut self, gateway: &Gateway, open: OpenFile) -> Result<(), store::Error> {
        self.needs_full_save |= self.file.take_if(|file| file.is_replaced()).is_some();
        let path = gateway.home.spend_file();
        let file = match &mut self.file {
            Some(file) => file,
            None if self.unsaved.is_empty() && !self.needs_full_save && !path.exists() => return Ok(()),
            None => self.file.insert(open(&path)?),
        };
        let day = gateway.relay.ledger().day();
        for row in file.read_changes(day)? {
            gateway.relay.ledger().merge(row);
        }
        if self.needs_full_save {
            let rows = gateway.relay.ledger().rows();
            file.save(self.unsaved.values().chain(&rows))?;
        } else if !self.unsaved.is_empty() {
            file.save(self.unsaved.values())?;
        }
        self.unsaved.clear();
        self.needs_full_save = false;
        Ok(())
    }
}

/// Recomputes the spend of `day` from the request log.
fn recount_spend(gateway: &Gateway, day: Day) {
    let (config, mut recounted) = (gateway.config(), Ledger::new(RECOUNT));
    recounted.turn_to(day);
    let day_of = |record: &RequestRecord| (record.id.0 / 1000 + u64::from(record.ms)) / 1000 / DAY_SECONDS as u64;
    let (mut search, mut count) = (Search { limit: RECOUNT_PAGE_SIZE, ..Search::default() }, 0);
    loop {
        let page = match gateway.admin.log.search(&search) {
            Ok(page) => page,
            Err(error) => break tracing::error!("today's spend could not all be recounted: {error}"),
        };
        for record in page.traces.iter().filter(|record| day_of(record) == u64::from(day)) {
            relay::replay_usage(&mut recounted, record, &config);
            count += 1;
        }
        search.before = page.next.filter(|_| page.traces.last().is_none_or(|record| day_of(record) >= u64::from(day)));
        if search.before.is_none() {
            break;
        }
    }
    recounted.rows().into_iter().for_each(|row| gateway.relay.ledger().merge(row));
    tracing::warn!(requests = count, "spend.db cannot be read, so today's spend was recounted from the request log");
}

pub(super) async fn run_sync_loop(gateway: &Gateway, ledger_sync: &RefCell<LedgerSync>, stop: &CancellationToken) {
    let (mut publish_limiter, mut save_limiter) =
        (RateLimiter::new(PUBLISH_INTERVAL, BURST), RateLimiter::new(SAVE_INTERVAL, BURST));
    while !stop.is_cancelled() {
        let due = async {
            while !publish_limiter.try_acquire(Instant::now()) {
                sleep(PUBLISH_INTERVAL).await;
            }
            timeout(MAX_SYNC_INTERVAL, gateway.relay.limits_touched()).await
        };
        stop.run_until_cancelled(due).await;
        ledger_sync.borrow_mut().publish_changes(gateway);
        if save_limiter.try_acquire(Instant::now()) {
            ledger_sync.borrow_mut().save_changes(gateway);
        }
    }
    ledger_sync.borrow_mut().publish_and_save(gateway);
}

fn to_unix_seconds(time: SystemTime) -> i64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs() as i64
}
