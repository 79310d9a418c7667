//! Opening a SQLite file: private, versioned, and left alone if a newer pinchhit wrote it.

mod tracked;

use std::cell::OnceCell;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, MAIN_DB, OpenFlags, TransactionBehavior};

pub(crate) use self::tracked::TrackedConnection;

const BUSY_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "{} was written by a newer pinchhit (schema {found}; this one knows {known}) and was left as it is. \
         Upgrade pinchhit, or move the file away to start afresh.",
        path.display()
    )]
    Newer { path: PathBuf, found: u32, known: u32 },
    #[error("cannot open {}: {cause}", path.display())]
    Open { path: PathBuf, cause: Box<Error> },
    #[error("the disk is full or cannot be written ({0}). Free some space and try again; nothing saved is lost.")]
    Disk(rusqlite::Error),
    #[error("the database is damaged ({0}). Stop pinchhit and restore a backup, or move it away to start afresh.")]
    Damaged(rusqlite::Error),
    #[error("{} was emptied while in use. Unless a backup is on its way into it, remove it to start afresh.", .0.display())]
    Emptied(PathBuf),
    #[error("the database failed: {0}")]
    Sqlite(rusqlite::Error),
    #[error("{0}. Check that it and its folder are writable, and that the disk has room.")]
    Io(#[from] io::Error),
}

impl Error {
    /// The disk is at fault, and not what it holds.
    pub fn is_of_the_disk(&self) -> bool {
        match self {
            Error::Open { cause, .. } => cause.is_of_the_disk(),
            Error::Disk(_) | Error::Io(_) => true,
            Error::Newer { .. } | Error::Damaged(_) | Error::Emptied(_) | Error::Sqlite(_) => false,
        }
    }

    pub fn is_damage(&self) -> bool {
        match self {
            Error::Open { cause, .. } => cause.is_damage(),
            _ => matches!(self, Error::Damaged(_)),
        }
    }

    pub(crate) fn in_opening(self, path: &Path) -> Self {
        match self {
            Error::Newer { .. } => self,
            cause => Error::Open { path: path.to_owned(), cause: Box::new(cause) },
        }
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure | ErrorCode::ReadOnly | ErrorCode::CannotOpen) => {
                Error::Disk(error)
            }
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => Error::Damaged(error),
            _ => Error::Sqlite(error),
        }
    }
}

/// A file that is opened when it is needed, and tried again each time until that works.
pub(crate) struct Database {
    path: PathBuf,
    open: fn(&Path) -> Result<Connection, Error>,
    connection: OnceCell<TrackedConnection>,
    was_overwritten: bool,
}

impl Database {
    pub(crate) fn new(path: &Path, open: fn(&Path) -> Result<Connection, Error>) -> Self {
        Self { path: path.to_owned(), open, connection: OnceCell::new(), was_overwritten: false }
    }

    pub(crate) fn connection(&self) -> Result<&Connection, Error> {
        match self.if_open() {
            Some(connection) => Ok(connection),
            // A copy begins so. SQLite would take it for a new file, and write into what follows.
            None if self.was_overwritten && self.path.metadata().is_ok_and(|file| file.len() == 0) => {
                Err(Error::Emptied(self.path.clone()))
            }
            None => (self.open)(&self.path)
                .map(|opened| &**self.connection.get_or_init(|| TrackedConnection::new(opened, &self.path))),
        }
    }

    pub(crate) fn if_open(&self) -> Option<&Connection> {
        self.connection.get().map(|tracked| &**tracked)
    }

    /// Says whether it did. The next use opens what has the file's name then.
    pub(crate) fn close_if_replaced(&mut self) -> bool {
        let is_replaced = self.connection.get().is_some_and(TrackedConnection::is_replaced);
        if is_replaced {
            tracing::warn!("{} was removed or replaced while in use, and is opened anew", self.path.display());
            self.connection.take();
        }
        is_replaced
    }

    /// As [`close_if_replaced`](Self::close_if_replaced), for a file that is kept whole.
    pub(crate) fn close_if_overwritten(&mut self) -> bool {
        let is_overwritten = self.connection.get().is_some_and(TrackedConnection::is_overwritten);
        if is_overwritten {
            (self.connection, self.was_overwritten) = (OnceCell::new(), true);
        }
        is_overwritten
    }

    /// If this fails, the writes are still safe in the write-ahead log.
    pub(crate) fn checkpoint_wal(&self) {
        let _ = self.connection.get().map(TrackedConnection::checkpoint_wal);
    }

    pub(crate) fn give_up_as_damaged(&mut self) -> Result<(), Error> {
        self.connection.take();
        set_aside(&self.path)
    }
}

/// For a file whose loss is no reason to stay down: a damaged one is moved aside, and a new one begun.
pub(crate) fn open_or_replace<T>(path: &Path, open: impl Fn(&Path) -> Result<T, Error>) -> Result<T, Error> {
    match open(path) {
        Err(error) if error.is_damage() => set_aside(path).and_then(|()| open(path)),
        opened => opened,
    }
}

/// Makes room for a new file in a damaged one's place.
fn set_aside(path: &Path) -> Result<(), Error> {
    let aside = move_aside(path).map_err(|error| Error::from(error).in_opening(path))?;
    tracing::warn!("{} was damaged, and a new one is begun. The old file is {}", path.display(), aside.display());
    Ok(())
}

/// Never over an earlier one, and with its write-ahead log, which SQLite would discard beside a new file.
fn move_aside(path: &Path) -> io::Result<PathBuf> {
    let mut aside = path.with_added_extension("damaged");
    for number in 2.. {
        if !aside.exists() {
            break;
        }
        aside = path.with_added_extension(format!("damaged{number}"));
    }
    // The old gateway of a restart may still use the log's index, which must not pass for the new file's.
    for suffix in ["-wal", "-shm"].into_iter().filter(|suffix| beside(path, suffix).exists()) {
        fs::rename(beside(path, suffix), beside(&aside, suffix))?;
    }
    fs::rename(path, &aside).map(|()| aside)
}

fn write_ahead_log(path: &Path) -> PathBuf {
    beside(path, "-wal")
}

fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// Reads a file without the side files that SQLite must otherwise make first. It takes no lock, so it is only for a
/// disk on which nobody can write.
pub(crate) fn open_without_writing(path: &Path, migrations: &[&str]) -> Result<Connection, Error> {
    let escaped: String = path.as_os_str().as_encoded_bytes().iter().map(|byte| format!("%{byte:02x}")).collect();
    // An immutable file is read without its write-ahead log, which holds the latest writes after a crash.
    let how = if write_ahead_log(path).exists() { "vfs=unix-none" } else { "immutable=1" };
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
    let connection = Connection::open_with_flags(format!("file:{escaped}?{how}"), flags)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    connection.execute_batch("PRAGMA locking_mode = EXCLUSIVE")?;
    applied(&connection, path, migrations)?;
    Ok(connection)
}

/// How many of `migrations` the file has had.
fn applied(connection: &Connection, path: &Path, migrations: &[&str]) -> Result<usize, Error> {
    let found: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    let known = migrations.len() as u32;
    if found > known { Err(Error::Newer { path: path.to_owned(), found, known }) } else { Ok(found as usize) }
}

/// Opens `path`, applies `pragmas`, and runs those of `migrations` that the file has not had yet.
pub(crate) fn open(path: &Path, pragmas: &str, migrations: &[&str]) -> Result<Connection, Error> {
    connect(path, pragmas, migrations).map_err(|error| error.in_opening(path))
}

fn connect(path: &Path, pragmas: &str, migrations: &[&str]) -> Result<Connection, Error> {
    // SQLite would make the file world-readable. Its side files copy this one's mode.
    match platform::fs::private_open_options().write(true).create_new(true).open(path) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error.into()),
        _ => {}
    }
    let mut connection = Connection::open(path)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;

    // Closing would otherwise fold a leftover write-ahead log into a file that is not ours to change.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    let is_current = applied(&connection, path, migrations)? == migrations.len();
    // SQLite makes do with reading, and such a connection would stay so after the disk was mended.
    if connection.is_readonly(MAIN_DB)? {
        return Err(io::Error::other("it is read-only").into());
    }
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;

    connection.execute_batch(pragmas)?;
    connection.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA foreign_keys = ON;
         PRAGMA cache_size = -512; PRAGMA journal_size_limit = 8388608;",
    )?;
    if !is_current {
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        // Asked again under the write lock, since another process may be migrating too.
        for migration in &migrations[applied(&transaction, path, migrations)?..] {
            transaction.execute_batch(migration)?;
        }
        transaction.pragma_update(None, "user_version", migrations.len() as u32)?;
        transaction.commit()?;
    }
    // A file that had no write-ahead log gets one at its next read, and `TrackedConnection` must see it.
    applied(&connection, path, migrations)?;
    Ok(connection)
}

#[cfg(test)]
mod tests;
