//! Several hundred traces stored as one row, since a row for each would cost more than the request itself.

use std::collections::HashMap;
use std::sync::Arc;

use crate::variants::StoredEnum;
use policy::{Operation, Outcome, Reason, RequestRecord};
use serde::{Deserialize, Serialize};

use super::record::{FORMAT_VERSION, decode_record, encode_record};
use crate::decode::{DataSource, DecodeError};

const FULL_AT_BYTES: usize = 64 * 1024;
const MICROS_PER_MINUTE: u64 = 60_000_000;
/// A record's request id, line number, format version minus 1, and length, all little-endian.
const HEADER_BYTES: usize = 8 + 3 + 1 + 4;

/// How one model's calls went in one minute. It is stored by position, so a change needs a migration.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    pub model: Arc<str>,
    /// Since the Unix epoch.
    pub minute: u64,
    pub answered: u64,
    pub failed: u64,
    /// The calls that got as far as content, and their times to it added up.
    pub with_content: u64,
    pub first_content_ms: u64,
}

#[derive(Clone)]
pub(super) struct Block {
    /// Orders blocks, and stays the same in memory and on disk.
    pub key: i64,
    pub lowest_id: u64,
    pub highest_id: u64,
    pub tallies: Vec<Tally>,
    /// The searchable words of the traces, in lower case. Like traces share a line, so a search reads very little.
    pub lines: Vec<u8>,
    pub records: Vec<u8>,
}

pub(super) struct Record<'a> {
    pub id: u64,
    pub line: usize,
    version: u32,
    encoded: &'a [u8],
}

impl Record<'_> {
    /// Reports a record that cannot be decoded.
    pub fn decode(&self) -> Option<RequestRecord> {
        DataSource::RequestLog.ok_or_report(decode_record(self.version, self.encoded))
    }
}

/// Reports a truncated record, and ends there.
pub(super) fn split_records(mut input: &[u8]) -> impl Iterator<Item = Record<'_>> {
    std::iter::from_fn(move || {
        if input.is_empty() {
            return None;
        }
        let record = take_record(&mut input).ok_or_else(|| DecodeError::malformed("the block is truncated"));
        DataSource::RequestLog.ok_or_report(record)
    })
}

fn take_record<'a>(input: &mut &'a [u8]) -> Option<Record<'a>> {
    let (id, rest) = input.split_first_chunk()?;
    let (&[low, middle, high, version], rest) = rest.split_first_chunk()?;
    let (length, rest) = rest.split_first_chunk()?;
    let (encoded, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
    *input = rest;
    let line = u32::from_le_bytes([low, middle, high, 0]) as usize;
    Some(Record { id: u64::from_le_bytes(*id), line, version: u32::from(version) + 1, encoded })
}

/// In the search line of a canary or a token count, which only a search for them lists.
pub(super) const AUXILIARY_MARK: &str = "\u{4}";

/// The first byte of a line. Control characters, so that no search word can match one.
pub(super) fn outcome_mark(outcome: Outcome) -> u8 {
    match outcome {
        Outcome::Answered => 1,
        Outcome::Failed => 2,
        Outcome::Cancelled => 3,
    }
}

/// The block that is being filled.
pub(super) struct OpenBlock {
    pub block: Block,
    line_numbers: HashMap<Box<[u8]>, u32>,
    line: Vec<u8>,
    previous_line: Vec<u8>,
    previous_number: u32,
}

impl OpenBlock {
    pub fn new(key: i64) -> Self {
        let (tallies, lines, records) = Default::default();
        Self {
            block: Block { key, lowest_id: u64::MAX, highest_id: 0, tallies, lines, records },
            line_numbers: HashMap::new(),
            line: Vec::new(),
            previous_line: Vec::new(),
            previous_number: 0,
        }
    }

    pub fn is_full(&self) -> bool {
        self.block.records.len() >= FULL_AT_BYTES
    }

    pub fn add(&mut self, trace: &RequestRecord) {
        let line = self.line_number(trace);
        let block = &mut self.block;
        let start = block.records.len();
        block.records.extend_from_slice(&trace.id.0.to_le_bytes());
        block.records.extend_from_slice(&(line | (FORMAT_VERSION - 1) << 24).to_le_bytes());
        block.records.extend_from_slice(&[0; 4]);
        encode_record(trace, &mut block.records);
        let length = (block.records.len() - start - HEADER_BYTES) as u32;
        block.records[start + HEADER_BYTES - 4..][..4].copy_from_slice(&length.to_le_bytes());
        block.lowest_id = block.lowest_id.min(trace.id.0);
        block.highest_id = block.highest_id.max(trace.id.0);
        if trace.is_live_generation() {
            tally(&mut block.tallies, trace);
        }
    }

    fn line_number(&mut self, trace: &RequestRecord) -> u32 {
        write_line(trace, &mut self.line);
        if self.line != self.previous_line {
            self.previous_number = self.line_numbers.get(self.line.as_slice()).copied().unwrap_or_else(|| {
                let number = self.line_numbers.len() as u32;
                self.line_numbers.insert(self.line.as_slice().into(), number);
                let text = String::from_utf8_lossy(&self.line).to_lowercase().replace('\n', " ");
                self.block.lines.extend_from_slice(text.as_bytes());
                self.block.lines.push(b'\n');
                number
            });
            std::mem::swap(&mut self.line, &mut self.previous_line);
        }
        self.previous_number
    }
}

fn write_line(trace: &RequestRecord, line: &mut Vec<u8>) {
    line.clear();
    line.push(outcome_mark(trace.outcome));
    let mut word = |word: &str| {
        line.extend_from_slice(word.as_bytes());
        line.push(b' ');
    };
    word(trace.outcome.name());
    word(&trace.agent);
    [&trace.client, &trace.session].into_iter().flatten().for_each(|name| word(name));
    if trace.operation != Operation::Generation {
        word(trace.operation.to_stored_name());
        word(AUXILIARY_MARK);
    } else if trace.rehearsal {
        word("rehearsal");
    }
    for attempt in &trace.attempts {
        word(&attempt.model);
        if attempt.fallback {
            word("fallback");
        }
        if let Some(reason) = attempt.reason {
            word(reason.name());
            word(attempt.message.as_deref().unwrap_or_default());
        }
        if let Some(status) = attempt.status {
            word(itoa::Buffer::new().format(status));
        }
    }
}

fn tally(tallies: &mut Vec<Tally>, trace: &RequestRecord) {
    for attempt in trace.attempts.iter().filter(|each| !each.skipped && each.reason != Some(Reason::Cancelled)) {
        let ended_ms = u64::from(attempt.start_ms) + u64::from(attempt.ms);
        let minute = (trace.id.0 + ended_ms * 1000) / MICROS_PER_MINUTE;
        let known = tallies.iter().rposition(|tally| tally.minute == minute && tally.model == attempt.model);
        let index = known.unwrap_or_else(|| {
            tallies.push(Tally { model: attempt.model.clone(), minute, ..Tally::default() });
            tallies.len() - 1
        });
        let tally = &mut tallies[index];
        match attempt.reason {
            None => tally.answered += 1,
            Some(_) => tally.failed += 1,
        }
        if let Some(ms) = attempt.first_content_ms {
            tally.with_content += 1;
            tally.first_content_ms += u64::from(ms);
        }
    }
}
