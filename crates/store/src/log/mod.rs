//! The request log. Traces gather in memory, where they can be read at once, and a thread writes them out.

mod block;
mod record;
mod search;

use std::collections::VecDeque;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use policy::RequestRecord;
use rusqlite::{Connection, Transaction, TransactionBehavior, params};

pub use block::Tally;
use block::{Block, OpenBlock};
pub use search::{Cursor, Page, Search};

use crate::database::{self, Database, Error};

/// What `kill -9` can cost the log.
const WRITE_DELAY: Duration = Duration::from_millis(250);
const DELAY_AFTER_FAILURE: Duration = Duration::from_secs(2);
/// How soon an idle writer lets go of a file that has been replaced.
const LOOK_INTERVAL: Duration = Duration::from_secs(1);
/// While the disk is full or slow, memory holds this many blocks, and then loses the oldest.
const MOST_UNWRITTEN_BLOCKS: usize = 128;

const PRAGMAS: &str = "PRAGMA page_size = 16384; PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 256;";
// Records have their own table, so that a search passes over `blocks` without reading them.
const MIGRATIONS: &[&str] = &["
    CREATE TABLE blocks (
        key INTEGER PRIMARY KEY,
        lowest_id INTEGER NOT NULL,
        highest_id INTEGER NOT NULL,
        tallies BLOB NOT NULL,
        lines BLOB NOT NULL
    ) STRICT;
    CREATE TABLE records (
        key INTEGER PRIMARY KEY REFERENCES blocks ON DELETE CASCADE,
        data BLOB NOT NULL
    ) STRICT;
"];

pub struct RequestLog {
    shared: Arc<Shared>,
    writer: Option<JoinHandle<()>>,
}

struct Shared {
    memory: Mutex<Memory>,
    wake: Condvar,
    /// Blocks leave memory only under this lock, so a reader who holds it sees every block.
    database: Mutex<Database>,
    most_bytes: u64,
}

#[derive(Default)]
struct Memory {
    full: VecDeque<Arc<Block>>,
    open: Option<OpenBlock>,
    last_key: i64,
    unwritten: bool,
    closing: bool,
    error: Option<String>,
}

impl Memory {
    /// Traffic is so heavy that the usual delay would lose blocks.
    fn is_pressing(&self) -> bool {
        self.full.len() >= MOST_UNWRITTEN_BLOCKS / 4 && self.error.is_none()
    }

    /// Oldest first.
    fn blocks(&self) -> Vec<Arc<Block>> {
        self.full.iter().cloned().chain(self.open.iter().map(|open| Arc::new(open.block.clone()))).collect()
    }
}

impl RequestLog {
    /// Room for about three million ordinary requests.
    pub const DEFAULT_BYTES: u64 = 256 << 20;

    /// Past `most_bytes`, the oldest requests are forgotten. While the file cannot be opened, the log is in memory.
    pub fn open(path: &Path, most_bytes: u64) -> io::Result<Self> {
        let database = Database::new(path, |path| {
            database::open_or_replace(path, |path| database::open(path, PRAGMAS, MIGRATIONS))
        });
        let last_key = database.connection().and_then(|connection| {
            Ok(connection.query_row("SELECT coalesce(max(key), 0) FROM blocks", [], |row| row.get(0))?)
        });
        let memory = match last_key {
            Ok(last_key) => Memory { last_key, ..Memory::default() },
            Err(error) => {
                tracing::error!("{}", not_being_saved(&error));
                Memory { error: Some(not_being_saved(&error)), unwritten: true, ..Memory::default() }
            }
        };
        let shared = Arc::new(Shared {
            memory: Mutex::new(memory),
            wake: Condvar::new(),
            database: Mutex::new(database),
            most_bytes,
        });
        let writer = thread::Builder::new().name("request-log".into()).spawn({
            let shared = shared.clone();
            move || shared.keep_writing()
        })?;
        Ok(Self { shared, writer: Some(writer) })
    }

    /// Never waits for the disk and never fails.
    pub fn record(&self, trace: &RequestRecord) {
        let memory = &mut *self.shared.memory.lock();
        let open = memory.open.get_or_insert_with(|| {
            // Keys come from the clock, so that two processes can share the file during a restart.
            let ended = trace.id.0 + u64::from(trace.ms) * 1000;
            memory.last_key = ended.cast_signed().max(memory.last_key + 1);
            OpenBlock::new(memory.last_key)
        });
        open.add(trace);
        if let Some(open) = memory.open.take_if(|open| open.is_full()) {
            if memory.full.len() == MOST_UNWRITTEN_BLOCKS {
                memory.full.pop_front();
            }
            memory.full.push_back(Arc::new(open.block));
            if memory.is_pressing() {
                self.shared.wake.notify_one();
            }
        }
        if !std::mem::replace(&mut memory.unwritten, true) {
            self.shared.wake.notify_one();
        }
    }

    /// Writes out everything recorded so far.
    pub fn flush(&self) -> Result<(), Error> {
        self.shared.flush()
    }

    /// Why the latest write failed, if it did.
    pub fn error(&self) -> Option<String> {
        self.shared.memory.lock().error.clone()
    }
}

impl Drop for RequestLog {
    fn drop(&mut self) {
        self.shared.memory.lock().closing = true;
        self.shared.wake.notify_one();
        self.writer.take().map(JoinHandle::join);
    }
}

impl Shared {
    fn keep_writing(&self) {
        loop {
            let mut memory = self.memory.lock();
            self.wake.wait_while_for(&mut memory, |memory| !memory.unwritten && !memory.closing, LOOK_INTERVAL);
            let delay = if memory.error.is_some() { DELAY_AFTER_FAILURE } else { WRITE_DELAY };
            self.wake.wait_while_for(&mut memory, |memory| !memory.closing && !memory.is_pressing(), delay);
            let (closing, was_failing) = (memory.closing, memory.error.is_some());
            drop(memory);
            match self.flush() {
                Err(error) if !was_failing => tracing::error!("{}", not_being_saved(&error)),
                Ok(()) if was_failing => tracing::info!("the request log is being saved again"),
                _ => {}
            }
            if closing {
                return;
            }
        }
    }

    fn flush(&self) -> Result<(), Error> {
        let mut database = self.database.lock();
        let was_replaced = database.close_if_replaced();
        let (blocks, last_full) = {
            let mut memory = self.memory.lock();
            if !std::mem::take(&mut memory.unwritten) && !was_replaced {
                return Ok(());
            }
            (memory.blocks(), memory.full.back().map(|block| block.key))
        };
        let write_to = |database: &Database| write(database.connection()?, &blocks, self.most_bytes);
        let written = match write_to(&database) {
            Err(Error::Damaged(_)) => database.give_up_as_damaged().and_then(|()| write_to(&database)),
            written => written,
        };
        let mut memory = self.memory.lock();
        memory.error = written.as_ref().err().map(not_being_saved);
        match written {
            Ok(()) => memory.full.retain(|block| Some(block.key) > last_full),
            Err(_) => memory.unwritten = true,
        }
        written
    }
}

fn not_being_saved(error: &Error) -> String {
    format!("the request log is not being saved: {error}")
}

/// The open block is written again each time it has grown, so slow traffic makes as few rows as fast traffic.
fn write(connection: &Connection, blocks: &[Arc<Block>], most_bytes: u64) -> Result<(), Error> {
    let transaction = Transaction::new_unchecked(connection, TransactionBehavior::Immediate)?;
    for block in blocks {
        let tallies = postcard::to_vec(&block.tallies).unwrap_or_default();
        let (lowest, highest) = (block.lowest_id.cast_signed(), block.highest_id.cast_signed());
        transaction.prepare_cached("INSERT OR REPLACE INTO blocks VALUES (?, ?, ?, ?, ?)")?.execute(params![
            block.key,
            lowest,
            highest,
            tallies,
            block.lines
        ])?;
        transaction.prepare_cached("INSERT INTO records VALUES (?, ?)")?.execute(params![block.key, block.records])?;
    }
    let pragma = |name| transaction.pragma_query_value(None, name, |row| row.get::<_, u32>(0)).map(u64::from);
    while (pragma("page_count")? - pragma("freelist_count")?) * pragma("page_size")? > most_bytes
        && transaction.prepare_cached("DELETE FROM blocks WHERE key = (SELECT min(key) FROM blocks)")?.execute([])? > 0
    {
    }
    Ok(transaction.commit()?)
}

#[cfg(test)]
mod tests;
