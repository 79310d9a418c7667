//! Reading the request log, in memory and on disk as one.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::{ControlFlow, RangeInclusive};
use std::str::FromStr;

use memchr::memmem::Finder;
use policy::{Outcome, RequestId, RequestRecord};
use rusqlite::{Connection, OptionalExtension, Row, Rows};

use super::RequestLog;
use super::block::{self, Tally};
use crate::Error;
use crate::decode::{DataSource, DecodeError};

/// A page ends early, with a cursor, after this much text. Only a log full of distinct errors holds so much.
const MOST_SCANNED_BYTES: usize = 32 << 20;
/// The hex digits of a request id, from the year 1978 until 2112.
const ID_DIGITS: usize = 13;

#[derive(Clone, Debug, Default)]
pub struct Search {
    /// Words that must all occur, in any case. One that starts with `req_` is the start of an id.
    pub text: String,
    pub outcome: Option<Outcome>,
    pub before: Option<Cursor>,
    pub limit: usize,
}

#[derive(Debug, Default)]
pub struct Page {
    /// The latest to end comes first.
    pub traces: Vec<RequestRecord>,
    pub next: Option<Cursor>,
}

/// A place in the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cursor {
    block: i64,
    record: usize,
}

impl fmt::Display for Cursor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}-{}", self.block, self.record)
    }
}

impl FromStr for Cursor {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (block, record) = text.split_once('-').unwrap_or((text, ""));
        Ok(Self { block: block.parse()?, record: record.parse()? })
    }
}

struct Filter {
    words: Vec<Finder<'static>>,
    ids: RangeInclusive<u64>,
    includes_auxiliary: bool,
}

impl Filter {
    fn new(search: &Search) -> Self {
        let mut filter = Self { words: Vec::new(), ids: 0..=u64::MAX, includes_auxiliary: false };
        for word in search.text.to_lowercase().split_whitespace() {
            filter.includes_auxiliary |= matches!(word, "canary" | "token_count") || word.starts_with("req_");
            match ids_starting_with(word) {
                Some(ids) => filter.ids = ids,
                None => filter.words.push(Finder::new(word).into_owned()),
            }
        }
        filter.words.extend(search.outcome.map(|outcome| Finder::new(&[block::outcome_mark(outcome)]).into_owned()));
        filter
    }

    fn matches(&self, text: &[u8]) -> bool {
        self.words.iter().all(|word| word.find(text).is_some())
    }

    /// A verdict for each line, or `None` if no line matches.
    fn matching_lines(&self, lines: &[u8]) -> Option<Vec<bool>> {
        if !self.matches(lines) {
            return None;
        }
        let mut start = 0;
        let verdicts: Vec<bool> = memchr::memchr_iter(b'\n', lines)
            .map(|end| &lines[std::mem::replace(&mut start, end + 1)..end])
            .map(|line| {
                self.matches(line)
                    && (self.includes_auxiliary || memchr::memchr(block::AUXILIARY_MARK.as_bytes()[0], line).is_none())
            })
            .collect();
        verdicts.contains(&true).then_some(verdicts)
    }
}

/// Providers put ids of their own that start with `req_` in their errors. Those are longer, and are searched as words.
fn ids_starting_with(word: &str) -> Option<RangeInclusive<u64>> {
    let digits = word.strip_prefix("req_")?;
    let free_bits = 4 * ID_DIGITS.checked_sub(digits.len())?;
    let first = u64::from_str_radix(&format!("0{digits}"), 16).ok()? << free_bits;
    Some(first..=first + ((1 << free_bits) - 1))
}

/// A block whose records have not been read yet.
struct Head<'a> {
    key: i64,
    ids: RangeInclusive<u64>,
    lines: &'a [u8],
    records: Records<'a>,
}

enum Records<'a> {
    InMemory(&'a [u8]),
    OnDisk(&'a Connection),
}

impl RequestLog {
    pub fn get(&self, id: RequestId) -> Result<Option<RequestRecord>, Error> {
        let mut found = None;
        self.walk(i64::MAX, |head| {
            if head.ids.contains(&id.0) {
                found = with_records(&head, |records| {
                    block::split_records(records).find(|record| record.id == id.0).and_then(|record| record.decode())
                })?;
            }
            Ok(if found.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        Ok(found)
    }

    pub fn search(&self, search: &Search) -> Result<Page, Error> {
        let filter = Filter::new(search);
        let before = search.before.unwrap_or(Cursor { block: i64::MAX, record: 0 });
        let mut page = Page::default();
        let mut scanned = 0;
        self.walk(before.block, |head| {
            if head.ids.end() < filter.ids.start() || filter.ids.end() < head.ids.start() {
                return Ok(ControlFlow::Continue(()));
            }
            if scanned > MOST_SCANNED_BYTES {
                page.next = Some(Cursor { block: head.key + 1, record: 0 });
                return Ok(ControlFlow::Break(()));
            }
            scanned += head.lines.len();
            let Some(verdicts) = filter.matching_lines(head.lines) else { return Ok(ControlFlow::Continue(())) };
            with_records(&head, |records| {
                let records: Vec<_> = block::split_records(records).collect();
                for (index, record) in records.iter().enumerate().rev() {
                    let place = Cursor { block: head.key, record: index };
                    if place < before && verdicts.get(record.line) == Some(&true) && filter.ids.contains(&record.id) {
                        if page.traces.len() == search.limit {
                            page.next = Some(Cursor { record: index + 1, ..place });
                            return ControlFlow::Break(());
                        }
                        page.traces.extend(record.decode());
                    }
                }
                ControlFlow::Continue(())
            })
        })?;
        Ok(page)
    }

    /// One tally for each model and minute from `minute` on, rehearsals left out.
    pub fn tallies_since(&self, minute: u64) -> Result<Vec<Tally>, Error> {
        let database = self.shared.database.lock();
        let in_memory = self.shared.memory.lock().blocks();
        let mut sums = BTreeMap::new();
        let mut add = |tallies: &[Tally]| {
            for tally in tallies.iter().filter(|tally| tally.minute >= minute) {
                let empty = || Tally { model: tally.model.clone(), minute: tally.minute, ..Tally::default() };
                let sum = sums.entry((tally.model.clone(), tally.minute)).or_insert_with(empty);
                sum.answered += tally.answered;
                sum.failed += tally.failed;
                sum.with_content += tally.with_content;
                sum.first_content_ms += tally.first_content_ms;
            }
        };
        in_memory.iter().for_each(|block| add(&block.tallies));
        let sql = "SELECT key, tallies FROM blocks";
        let mut statement = database.if_open().map(|connection| connection.prepare_cached(sql)).transpose()?;
        let mut rows = statement.as_mut().map(|statement| statement.query([])).transpose()?;
        while let Some(row) = next_row(&mut rows)? {
            let key: i64 = row.get(0)?;
            if in_memory.iter().all(|block| block.key != key) {
                let tallies = postcard::from_bytes::<Vec<Tally>>(blob(row, 1)?).map_err(DecodeError::malformed);
                add(&DataSource::RequestLog.ok_or_report(tallies).unwrap_or_default());
            }
        }
        Ok(sums.into_values().collect())
    }

    /// Visits the blocks from `newest_key` back. Where a block is in both places, memory has the later copy.
    fn walk(
        &self,
        newest_key: i64,
        mut visit: impl FnMut(Head<'_>) -> Result<ControlFlow<()>, Error>,
    ) -> Result<(), Error> {
        let database = self.shared.database.lock();
        let blocks = self.shared.memory.lock().blocks();
        let mut in_memory = blocks.iter().rev().filter(|block| block.key <= newest_key).peekable();
        let connection = database.if_open();
        let sql = "SELECT key, lowest_id, highest_id, lines FROM blocks WHERE key <= ? ORDER BY key DESC";
        let mut statement = connection.map(|connection| connection.prepare_cached(sql)).transpose()?;
        let mut rows = statement.as_mut().map(|statement| statement.query([newest_key])).transpose()?;
        loop {
            let row = next_row(&mut rows)?;
            let key: Option<i64> = row.map(|row| row.get(0)).transpose()?;
            let mut is_stale = false;
            while let Some(block) = in_memory.next_if(|block| Some(block.key) >= key) {
                is_stale = Some(block.key) == key;
                let ids = block.lowest_id..=block.highest_id;
                let head =
                    Head { key: block.key, ids, lines: &block.lines, records: Records::InMemory(&block.records) };
                if visit(head)?.is_break() {
                    return Ok(());
                }
            }
            let (Some(connection), Some(row), Some(key)) = (connection, row, key) else { return Ok(()) };
            let ids = row.get::<_, i64>(1)?.cast_unsigned()..=row.get::<_, i64>(2)?.cast_unsigned();
            if !is_stale
                && visit(Head { key, ids, lines: blob(row, 3)?, records: Records::OnDisk(connection) })?.is_break()
            {
                return Ok(());
            }
        }
    }
}

/// A file that is not open has no rows.
fn next_row<'a, 's>(rows: &'a mut Option<Rows<'s>>) -> rusqlite::Result<Option<&'a Row<'s>>> {
    rows.as_mut().map_or(Ok(None), Rows::next)
}

fn blob<'a>(row: &'a Row<'_>, column: usize) -> rusqlite::Result<&'a [u8]> {
    Ok(row.get_ref(column)?.as_blob()?)
}

fn with_records<T>(head: &Head<'_>, read: impl FnOnce(&[u8]) -> T) -> Result<T, Error> {
    let connection = match head.records {
        Records::InMemory(records) => return Ok(read(records)),
        Records::OnDisk(connection) => connection,
    };
    let mut statement = connection.prepare_cached("SELECT data FROM records WHERE key = ?")?;
    let records: Option<Vec<u8>> = statement.query_row([head.key], |row| row.get(0)).optional()?;
    Ok(read(&records.unwrap_or_default()))
}
