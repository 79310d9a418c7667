//! The ledger's rows on disk, so that a restart does not refill a budget.

pub(crate) mod record;

use std::path::Path;

use policy::{Day, Row, Writer};
use rusqlite::{Connection, ffi, params};

use self::record::{StoredAccount, StoredTotals};
use crate::database::{self, Error, TrackedConnection};
use crate::decode::{DataSource, DecodeError};
use crate::to_json;

const MIGRATIONS: [&str; 1] = ["CREATE TABLE spend (
    day INTEGER NOT NULL, writer INTEGER NOT NULL, account TEXT NOT NULL, tally TEXT NOT NULL,
    PRIMARY KEY (day, writer, account)
) WITHOUT ROWID"];
const DAYS_KEPT: Day = 31;

pub struct SpendFile {
    connection: TrackedConnection,
    /// The day that was last read, and SQLite's count of other processes' writes at that time.
    last_read: Option<(Day, i64)>,
}

impl SpendFile {
    /// Checks the whole file, which is small, since damage can also show as rows that are merely not found.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let connection = database::open(path, "PRAGMA synchronous = NORMAL", &MIGRATIONS)?;
        check(&connection).map_err(|error| error.in_opening(path))?;
        Ok(Self { connection: TrackedConnection::new(connection, path), last_read: None })
    }

    /// A damaged file is moved aside, and a new one begun.
    pub fn open_or_replace(path: &Path) -> Result<Self, Error> {
        database::open_or_replace(path, Self::open)
    }

    /// It has been removed, or another file has its name.
    pub fn is_replaced(&self) -> bool {
        self.connection.is_replaced()
    }

    pub fn save<'a>(&mut self, rows: impl IntoIterator<Item = &'a Row>) -> Result<(), Error> {
        let transaction = self.connection.transaction()?;
        for row in rows {
            let mut insert = transaction.prepare_cached("INSERT OR REPLACE INTO spend VALUES (?, ?, ?, ?)")?;
            let (account, totals) = (StoredAccount::from(&row.account), StoredTotals::from(row.tally));
            insert.execute(params![row.day, row.writer, to_json(&account), to_json(&totals)])?;
        }
        Ok(transaction.commit()?)
    }

    /// The day's rows, or none if no other process has written since they were last read. During a restart the old
    /// gateway still books the answers that it is finishing.
    pub fn read_changes(&mut self, day: Day) -> Result<Vec<Row>, Error> {
        let version = self.connection.pragma_query_value(None, "data_version", |row| row.get(0))?;
        if self.last_read == Some((day, version)) {
            return Ok(Vec::new());
        }
        let rows = select_rows(&self.connection, day)?;
        if self.last_read.is_none_or(|(last, _)| last != day) {
            self.connection.execute("DELETE FROM spend WHERE day < ?", [day.saturating_sub(DAYS_KEPT)])?;
        }
        self.last_read = Some((day, version));
        Ok(rows)
    }

    /// The day's rows, from a disk on which [`open`](Self::open) fails because nothing can be written.
    pub fn read_only(path: &Path, day: Day) -> Result<Vec<Row>, Error> {
        select_rows(&database::open_without_writing(path, &MIGRATIONS)?, day)
    }
}

fn check(connection: &Connection) -> Result<(), Error> {
    let finding: String = connection.pragma_query_value(None, "integrity_check", |row| row.get(0))?;
    let damage = |finding| rusqlite::Error::SqliteFailure(ffi::Error::new(ffi::SQLITE_CORRUPT), Some(finding));
    if finding == "ok" { Ok(()) } else { Err(damage(finding).into()) }
}

fn select_rows(connection: &Connection, day: Day) -> Result<Vec<Row>, Error> {
    let mut select = connection.prepare("SELECT writer, account, tally FROM spend WHERE day = ?")?;
    let found = select.query_map([day], |row| Ok((row.get(0)?, row.get::<_, String>(1)?, row.get::<_, String>(2)?)))?;
    let rows = found.collect::<Result<Vec<_>, _>>()?.into_iter().filter_map(|(writer, account, totals)| {
        DataSource::Spend.ok_or_report(decode_row(day, writer, &account, &totals).map_err(DecodeError::malformed))
    });
    Ok(rows.collect())
}

fn decode_row(day: Day, writer: Writer, account: &str, totals: &str) -> serde_json::Result<Row> {
    let (account, totals): (StoredAccount, StoredTotals) =
        (serde_json::from_str(account)?, serde_json::from_str(totals)?);
    Ok(Row { day, writer, account: account.into(), tally: totals.into() })
}

#[cfg(test)]
mod tests {
    use policy::{Account, UsageTotals};

    use super::*;

    #[test]
    fn one_process_reads_the_latest_of_anothers_rows_once_and_old_days_go() {
        let folder = tempfile::tempdir().unwrap();
        let [mut old, mut new] = [(); 2].map(|()| SpendFile::open(&folder.path().join("spend.db")).unwrap());
        let row = |day, requests| Row {
            day,
            writer: 1,
            account: Account::Direct,
            tally: UsageTotals { requests, ..UsageTotals::default() },
        };
        old.save(&[row(1, 9), row(100, 1)]).unwrap();
        assert_eq!(new.read_changes(100).unwrap(), [row(100, 1)]);
        assert_eq!(new.read_changes(100).unwrap(), []);
        old.save(&[row(100, 2)]).unwrap();
        assert_eq!(new.read_changes(100).unwrap(), [row(100, 2)]);
        assert_eq!(new.read_changes(1).unwrap(), []);
    }
}
