//! Detects that an open database file was removed, replaced or overwritten.

use std::cell::Cell;
use std::fs;
use std::io::{self, ErrorKind};
use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use platform::fs::FileId;
use rusqlite::Connection;

use super::{BUSY_TIMEOUT, beside, write_ahead_log};

/// A connection, and the identity of the files that it opened.
pub(crate) struct TrackedConnection {
    connection: Connection,
    file: TrackedFile,
    wal: TrackedFile,
    wal_index: PathBuf,
    /// The file's size and modification time when it was opened or last checkpointed.
    stamp: Cell<Option<(u64, SystemTime)>>,
}

impl TrackedConnection {
    pub(crate) fn new(connection: Connection, path: &Path) -> Self {
        // SQLite creates the WAL files next to a symbolic link's target.
        let target = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        let (file, wal) = (TrackedFile::new(path.to_owned()), TrackedFile::new(write_ahead_log(&target)));
        Self { connection, file, wal, wal_index: beside(&target, "-shm"), stamp: read_stamp(path).into() }
    }

    /// If so, writes would still succeed, and be lost at the next start.
    pub(crate) fn is_replaced(&self) -> bool {
        self.file.is_replaced() || self.wal.is_replaced()
    }

    /// Empties the WAL into the file, which can then be copied or overwritten. It does not wait for readers.
    pub(crate) fn checkpoint_wal(&self) -> rusqlite::Result<()> {
        if self.is_wal_empty() {
            return Ok(());
        }
        self.busy_timeout(Duration::ZERO)?;
        let result = self.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)");
        self.stamp.set(read_stamp(&self.file.path));
        self.busy_timeout(BUSY_TIMEOUT).and(result)
    }

    /// If so, SQLite would mix cached pages with the new ones. Another process's checkpoint also changes the stamp, so
    /// this requires an empty WAL: reopening then loses nothing.
    pub(crate) fn is_overwritten(&self) -> bool {
        read_stamp(&self.file.path) != self.stamp.get() && self.is_wal_empty()
    }

    fn is_wal_empty(&self) -> bool {
        fs::metadata(&self.wal.path).is_ok_and(|metadata| metadata.len() == 0)
    }
}

impl Drop for TrackedConnection {
    /// SQLite leaves behind the WAL of a file that was moved. It would corrupt the next database at that path.
    fn drop(&mut self) {
        if self.file.is_replaced() && !self.wal.is_replaced() {
            // The moved file receives its latest writes.
            let _ = self.connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)");
            let _ = fs::remove_file(&self.wal.path).and_then(|()| fs::remove_file(&self.wal_index));
        }
    }
}

impl Deref for TrackedConnection {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.connection
    }
}

impl DerefMut for TrackedConnection {
    fn deref_mut(&mut self) -> &mut Connection {
        &mut self.connection
    }
}

struct TrackedFile {
    path: PathBuf,
    id: Option<FileId>,
}

impl TrackedFile {
    fn new(path: PathBuf) -> Self {
        Self { id: read_file_id(&path).ok(), path }
    }

    fn is_replaced(&self) -> bool {
        let is_not_found = |error: io::Error| error.kind() == ErrorKind::NotFound;
        self.id.is_some_and(|id| read_file_id(&self.path).map_or_else(is_not_found, |current| current != id))
    }
}

fn read_file_id(path: &Path) -> io::Result<FileId> {
    Ok(FileId::from(&fs::metadata(path)?))
}

fn read_stamp(path: &Path) -> Option<(u64, SystemTime)> {
    fs::metadata(path).and_then(|metadata| Ok((metadata.len(), metadata.modified()?))).ok()
}
