//! Chat sessions and their messages. A write has reached the disk when its call returns.

mod records;

use std::path::Path;

use rusqlite::{OptionalExtension, Row, Transaction, TransactionBehavior, params};

pub use self::records::{Ending, Message, Owner, Role, Session, Standing};
use crate::database::{self, Database, Error};

// `secure_delete` makes a deleted session's text leave the file too.
const PRAGMAS: &str = "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON;";
const MIGRATIONS: &[&str] = &["
    CREATE TABLE sessions (
        id TEXT PRIMARY KEY,
        title TEXT NOT NULL,
        agent TEXT NOT NULL,
        model TEXT,
        insist INTEGER NOT NULL,
        history_from INTEGER NOT NULL,
        created_at INTEGER NOT NULL,
        updated_at INTEGER NOT NULL,
        system_prompt TEXT
    ) STRICT;
    CREATE TABLE messages (
        session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
        id INTEGER NOT NULL,
        role TEXT NOT NULL,
        created_at INTEGER NOT NULL,
        idempotency_key TEXT,
        owner_pid INTEGER,
        owner_run INTEGER,
        owner_until INTEGER,
        ending TEXT,
        model TEXT,
        fallback INTEGER NOT NULL,
        request TEXT,
        note TEXT,
        command TEXT,
        text TEXT NOT NULL,
        reasoning TEXT,
        error TEXT,
        partial TEXT,
        PRIMARY KEY (session, id)
    ) STRICT;
    CREATE UNIQUE INDEX messages_by_key ON messages (session, idempotency_key) WHERE idempotency_key IS NOT NULL;
    CREATE INDEX pending_messages ON messages (session, id) WHERE owner_run IS NOT NULL;
"];

pub struct SessionStore {
    database: Database,
    replacements: u64,
}

impl SessionStore {
    /// Every call opens the file if it is not open yet.
    pub fn at(path: &Path) -> Self {
        Self { database: Database::new(path, |path| database::open(path, PRAGMAS, MIGRATIONS)), replacements: 0 }
    }

    pub fn open(&self) -> Result<(), Error> {
        self.database.connection().map(drop)
    }

    /// Lets go of a file that has been removed, replaced or overwritten, since what is written to it would be lost.
    pub fn close_if_replaced(&mut self) {
        self.replacements += u64::from(self.database.close_if_replaced() || self.database.close_if_overwritten());
    }

    /// Leaves all that has been written in the file itself. Until the next write, a plain copy of it is a backup, and
    /// one may be copied over it.
    pub fn rest(&mut self) {
        self.close_if_replaced();
        self.database.checkpoint_wal();
    }

    /// Keeps all of `work`'s writes or none, and no other process writes in between.
    pub fn atomically<T, E: From<Error>>(&self, work: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        self.transact(TransactionBehavior::Immediate, work)
    }

    /// All of `work`'s reads see one moment, whatever another process writes meanwhile.
    pub fn consistently<T, E: From<Error>>(&self, work: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        self.transact(TransactionBehavior::Deferred, work)
    }

    fn transact<T, E: From<Error>>(
        &self,
        how: TransactionBehavior,
        work: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        let transaction = Transaction::new_unchecked(self.database.connection()?, how).map_err(Error::from)?;
        let value = work()?;
        transaction.commit().map_err(Error::from)?;
        Ok(value)
    }

    /// Changes whenever another process has written, or the file has been replaced.
    pub fn foreign_version(&self) -> Result<(u64, i64), Error> {
        Ok((self.replacements, self.database.connection()?.pragma_query_value(None, "data_version", |row| row.get(0))?))
    }

    /// The latest active comes first.
    pub fn sessions(&self) -> Result<Vec<Session>, Error> {
        self.all("SELECT * FROM sessions ORDER BY updated_at DESC, rowid DESC", [], read_session)
    }

    pub fn session(&self, id: &str) -> Result<Option<Session>, Error> {
        self.one("SELECT * FROM sessions WHERE id = ?", [id], read_session)
    }

    pub fn save_session(&self, session: &Session) -> Result<(), Error> {
        let Session { id, title, agent, model, insist, history_from, created_at, updated_at, system_prompt } = session;
        self.run(
            "INSERT INTO sessions VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9) ON CONFLICT DO UPDATE SET
             title = ?2, agent = ?3, model = ?4, insist = ?5, history_from = ?6, updated_at = ?8, system_prompt = ?9",
            params![id, title, agent, model, insist, history_from, created_at, updated_at, system_prompt],
        )
    }

    pub fn delete_session(&self, id: &str) -> Result<(), Error> {
        self.run("DELETE FROM sessions WHERE id = ?", [id])?;
        // The write-ahead log still holds the text.
        self.database.checkpoint_wal();
        Ok(())
    }

    /// The id for the next question or notice.
    pub fn next_id(&self, session: &str) -> Result<i64, Error> {
        let last = self.one("SELECT max(id) FROM messages WHERE session = ?", [session], |row| row.get(0))?;
        Ok(last.flatten().map_or(2, |last: i64| (last | 1) + 1))
    }

    /// Adds the message, or replaces the one with its id.
    pub fn save_message(&self, session: &str, message: &Message) -> Result<(), Error> {
        let (owner, ending) = match message.standing {
            Some(Standing::Pending(owner)) => (Some(owner), None),
            Some(Standing::Ended(ending)) => (None, Some(ending)),
            None => (None, None),
        };
        self.run(
            "INSERT OR REPLACE INTO messages VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                session,
                message.id,
                message.role,
                message.created_at,
                message.idempotency_key,
                owner.map(|owner| owner.pid),
                owner.map(|owner| owner.run),
                owner.map(|owner| owner.until),
                ending,
                message.model,
                message.fallback,
                message.request,
                message.note,
                message.command,
                message.text,
                message.reasoning,
                message.error,
                message.partial,
            ],
        )
    }

    /// The last `limit` messages with ids in `ids`, in order.
    pub fn messages(&self, session: &str, ids: std::ops::Range<i64>, limit: i64) -> Result<Vec<Message>, Error> {
        let mut messages = self.all(
            "SELECT * FROM messages WHERE session = ? AND id >= ? AND id < ? ORDER BY id DESC LIMIT ?",
            params![session, ids.start, ids.end, limit],
            read_message,
        )?;
        messages.reverse();
        Ok(messages)
    }

    pub fn message(&self, session: &str, id: i64) -> Result<Option<Message>, Error> {
        Ok(self.messages(session, id..id + 1, 1)?.pop())
    }

    pub fn message_with_key(&self, session: &str, key: &str) -> Result<Option<Message>, Error> {
        self.one("SELECT * FROM messages WHERE session = ? AND idempotency_key = ?", [session, key], read_message)
    }

    /// The user's last message with an id of `from` or more.
    pub fn last_question(&self, session: &str, from: i64) -> Result<Option<Message>, Error> {
        self.one(
            "SELECT * FROM messages WHERE session = ? AND id >= ? AND role = 'user' ORDER BY id DESC LIMIT 1",
            params![session, from],
            read_message,
        )
    }

    /// The ids of a session's pending messages, in order, with their owners, living or not.
    pub fn pending(&self, session: &str) -> Result<Vec<(i64, Owner)>, Error> {
        self.all(
            "SELECT id, owner_pid, owner_run, owner_until FROM messages INDEXED BY pending_messages
             WHERE session = ? AND owner_run IS NOT NULL ORDER BY id",
            [session],
            |row| Ok((row.get(0)?, read_owner(row, 1)?)),
        )
    }

    pub fn sessions_with_pending(&self) -> Result<Vec<String>, Error> {
        let sql = "SELECT DISTINCT session FROM messages INDEXED BY pending_messages WHERE owner_run IS NOT NULL";
        self.all(sql, [], |row| row.get(0))
    }

    /// Moves on the `until` of `owner`'s messages in a session.
    pub fn renew(&self, session: &str, owner: Owner) -> Result<(), Error> {
        self.run(
            "UPDATE messages INDEXED BY pending_messages SET owner_until = ?
             WHERE session = ? AND owner_run IS NOT NULL AND owner_run = ?",
            params![owner.until, session, owner.run],
        )
    }

    fn run(&self, sql: &str, params: impl rusqlite::Params) -> Result<(), Error> {
        self.database.connection()?.prepare_cached(sql)?.execute(params)?;
        Ok(())
    }

    fn one<T>(&self, sql: &str, params: impl rusqlite::Params, read: Reader<T>) -> Result<Option<T>, Error> {
        Ok(self.database.connection()?.prepare_cached(sql)?.query_row(params, read).optional()?)
    }

    fn all<T>(&self, sql: &str, params: impl rusqlite::Params, read: Reader<T>) -> Result<Vec<T>, Error> {
        Ok(self.database.connection()?.prepare_cached(sql)?.query_map(params, read)?.collect::<Result<_, _>>()?)
    }
}

type Reader<T> = fn(&Row<'_>) -> rusqlite::Result<T>;

fn read_session(row: &Row<'_>) -> rusqlite::Result<Session> {
    let (id, title, agent, model, insist, history_from, created_at, updated_at, system_prompt) = row.try_into()?;
    Ok(Session { id, title, agent, model, insist, history_from, created_at, updated_at, system_prompt })
}

fn read_owner(row: &Row<'_>, first: usize) -> rusqlite::Result<Owner> {
    Ok(Owner { pid: row.get(first)?, run: row.get(first + 1)?, until: row.get(first + 2)? })
}

fn read_message(row: &Row<'_>) -> rusqlite::Result<Message> {
    let standing = match row.get::<_, Option<i64>>(6)? {
        Some(_) => Some(Standing::Pending(read_owner(row, 5)?)),
        None => row.get::<_, Option<Ending>>(8)?.map(Standing::Ended),
    };
    Ok(Message {
        id: row.get(1)?,
        role: row.get(2)?,
        created_at: row.get(3)?,
        idempotency_key: row.get(4)?,
        standing,
        model: row.get(9)?,
        fallback: row.get(10)?,
        request: row.get(11)?,
        note: row.get(12)?,
        command: row.get(13)?,
        text: row.get(14)?,
        reasoning: row.get(15)?,
        error: row.get(16)?,
        partial: row.get(17)?,
    })
}
