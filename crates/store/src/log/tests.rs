use policy::{Attempt, ClientProtocol, Outcome, Reason, RequestId, Usage};
use tempfile::TempDir;

use super::*;

/// The start of a minute in 2027.
const START: u64 = 30_000_000 * 60_000_000;

fn attempt(model: &str, failure: Option<(Reason, u16, String)>) -> Attempt {
    Attempt {
        model: model.into(),
        fallback: model != "a/One",
        hedge: false,
        skipped: false,
        key: 0,
        reason: failure.as_ref().map(|failure| failure.0),
        status: Some(failure.as_ref().map_or(200, |failure| failure.1)),
        retry_after_seconds: None,
        start_ms: 0,
        first_content_ms: failure.is_none().then_some(30),
        message: failure.map(|failure| failure.2),
        ms: 40,
        usage: Usage::default(),
        cost_usd: None,
        budget_charge: None,
        notes: Vec::new(),
    }
}

/// Every tenth falls back, and every hundredth fails.
fn trace(number: u64) -> RequestRecord {
    let overload = (Reason::Overloaded, 529, format!("Überlastet,\nticket #{number}."));
    let (outcome, attempts) = match number {
        _ if number.is_multiple_of(100) => (Outcome::Failed, vec![attempt("a/One", Some(overload))]),
        _ if number.is_multiple_of(10) => {
            (Outcome::Answered, vec![attempt("a/One", Some(overload)), attempt("b/two", None)])
        }
        _ => (Outcome::Answered, vec![attempt("a/One", None)]),
    };
    RequestRecord {
        id: RequestId(START + number * 1000),
        agent: if number % 2 == 1 { "coder" } else { "main" }.into(),
        client: None,
        session: None,
        api: ClientProtocol::Chat,
        streamed: true,
        operation: policy::Operation::Generation,
        rehearsal: false,
        outcome,
        model: attempts.iter().find(|attempt| attempt.reason.is_none()).map(|attempt| attempt.model.clone()),
        ms: 40,
        attempts: attempts.into(),
    }
}

fn open(folder: &TempDir, most_bytes: u64) -> RequestLog {
    RequestLog::open(&folder.path().join("requests.db"), most_bytes).unwrap()
}

fn filled(numbers: std::ops::Range<u64>) -> (TempDir, RequestLog) {
    let folder = TempDir::new().unwrap();
    let log = open(&folder, RequestLog::DEFAULT_BYTES);
    numbers.for_each(|number| log.record(&trace(number)));
    (folder, log)
}

/// Pages through everything that matches.
fn found(log: &RequestLog, text: &str, outcome: Option<Outcome>) -> Vec<u64> {
    let mut search = Search { text: text.into(), outcome, before: None, limit: 97 };
    let mut numbers = Vec::new();
    loop {
        let page = log.search(&search).unwrap();
        numbers.extend(page.traces.iter().map(|trace| (trace.id.0 - START) / 1000));
        let Some(next) = page.next else { return numbers };
        search.before = Some(next.to_string().parse().unwrap());
    }
}

fn newest_first(numbers: std::ops::Range<u64>, keep: impl Fn(u64) -> bool) -> Vec<u64> {
    numbers.rev().filter(|number| keep(*number)).collect()
}

#[test]
fn a_trace_is_readable_at_once_and_after_a_restart() {
    let (folder, log) = filled(0..3000);
    assert_eq!(log.get(trace(2990).id).unwrap(), Some(trace(2990)));
    drop(log);
    let log = open(&folder, RequestLog::DEFAULT_BYTES);
    for number in [0, 1500, 2999] {
        assert_eq!(log.get(trace(number).id).unwrap(), Some(trace(number)));
    }
    assert_eq!(log.get(RequestId(START + 1)).unwrap(), None);
}

#[test]
fn billing_details_are_stored_exactly() {
    let mut record = trace(1);
    let attempt = &mut record.attempts[0];
    let service_tier = Some(policy::ServiceTier::Ultrafast);
    attempt.usage = Usage { cache_write: 9, long_cache_write: 7, service_tier, is_regional: true, ..Usage::default() };
    attempt.budget_charge = Some(policy::Money::from_nanodollars((1 << 53) + 1));
    let mut bytes = Vec::new();
    record::encode_record(&record, &mut bytes);
    assert_eq!(record::decode_record(record::FORMAT_VERSION, &bytes).unwrap(), record);
}

#[test]
fn searches_see_each_trace_once_wherever_it_is_held() {
    let (_folder, log) = filled(0..2000);
    log.flush().unwrap();
    (2000..4000).for_each(|number| log.record(&trace(number)));
    let all = |keep: fn(u64) -> bool| newest_first(0..4000, keep);
    assert_eq!(found(&log, "", None), all(|_| true));
    assert_eq!(found(&log, "CODER a/one", None), all(|number| number % 2 == 1));
    assert_eq!(found(&log, "überlastet 529 overloaded", None), all(|number| number % 10 == 0));
    assert_eq!(found(&log, "fallback", None), all(|number| number % 10 == 0 && number % 100 != 0));
    assert_eq!(found(&log, "", Some(Outcome::Failed)), all(|number| number % 100 == 0));
    assert_eq!(found(&log, "ticket #120.", None), [120]);
    assert_eq!(found(&log, &trace(77).id.to_string(), None), [77]);
    assert_eq!(found(&log, "req_", None).len(), 4000);
    // Both words are in every block, but never in one request.
    assert!(found(&log, "coder overloaded", None).is_empty());
}

#[test]
fn slow_traffic_shares_a_row() {
    let (_folder, log) = filled(0..0);
    for number in 0..50 {
        log.record(&trace(number));
        log.flush().unwrap();
    }
    let rows = log
        .shared
        .database
        .lock()
        .connection()
        .unwrap()
        .query_row("SELECT count(*) FROM records", [], |row| row.get(0));
    assert_eq!(rows, Ok(1));
}

#[test]
fn the_oldest_requests_make_room() {
    let folder = TempDir::new().unwrap();
    let log = open(&folder, 512 << 10);
    for number in 0..30_000 {
        log.record(&trace(number));
        if number % 1000 == 0 {
            log.flush().unwrap();
        }
    }
    drop(log);
    assert!(folder.path().join("requests.db").metadata().unwrap().len() < 1 << 20);
    let kept = found(&open(&folder, 512 << 10), "", None);
    assert!(kept.len() > 1000);
    assert_eq!(kept, newest_first(30_000 - kept.len() as u64..30_000, |_| true));
}

#[test]
fn a_full_disk_keeps_traces_readable_and_is_caught_up_with() {
    let (folder, log) = filled(0..0);
    let allow_pages = |pages: u32| {
        log.shared.database.lock().connection().unwrap().pragma_update(None, "max_page_count", pages).unwrap()
    };
    allow_pages(1);
    (0..3000).for_each(|number| log.record(&trace(number)));
    assert!(matches!(log.flush(), Err(Error::Disk(_))));
    assert!(log.error().unwrap().contains("disk is full"));
    assert_eq!(found(&log, "", None).len(), 3000);

    allow_pages(1 << 20);
    log.flush().unwrap();
    assert_eq!(log.error(), None);
    assert_eq!(found(&open(&folder, RequestLog::DEFAULT_BYTES), "", None).len(), 3000);
}

#[test]
fn a_file_that_cannot_be_opened_at_first_is_caught_up_with() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("later/requests.db");
    let log = RequestLog::open(&path, RequestLog::DEFAULT_BYTES).unwrap();
    assert!(log.error().unwrap().contains("later/requests.db"));
    (0..3000).for_each(|number| log.record(&trace(number)));
    assert_eq!((found(&log, "", None).len(), log.get(trace(7).id).unwrap()), (3000, Some(trace(7))));
    assert!(!log.tallies_since(0).unwrap().is_empty());

    std::fs::create_dir(folder.path().join("later")).unwrap();
    log.flush().unwrap();
    assert_eq!(log.error(), None);
    assert_eq!(found(&RequestLog::open(&path, RequestLog::DEFAULT_BYTES).unwrap(), "", None).len(), 3000);
}

#[test]
fn a_file_that_opens_but_is_too_damaged_to_write_is_set_aside() {
    let (folder, log) = filled(0..2000);
    drop(log);
    let path = folder.path().join("requests.db");
    let mut bytes = std::fs::read(&path).unwrap();
    bytes[16384..].fill(0xff);
    std::fs::write(&path, &bytes).unwrap();
    let log = open(&folder, RequestLog::DEFAULT_BYTES);
    log.record(&trace(2001));
    log.flush().unwrap();
    assert_eq!((log.error(), found(&open(&folder, RequestLog::DEFAULT_BYTES), "", None)), (None, vec![2001]));
    assert!(std::fs::read(path.with_added_extension("damaged")).unwrap() == bytes);
}

#[test]
fn a_file_that_is_removed_meanwhile_is_begun_anew() {
    let (folder, log) = filled(0..2000);
    log.flush().unwrap();
    std::fs::remove_file(folder.path().join("requests.db")).unwrap();
    log.record(&trace(2001));
    drop(log);
    let kept = found(&open(&folder, RequestLog::DEFAULT_BYTES), "", None);
    assert!(kept[0] == 2001 && !kept.contains(&1), "{kept:?}");
}

#[test]
fn memory_is_bounded_while_nothing_can_be_written() {
    let (_folder, log) = filled(0..0);
    let _stuck_disk = log.shared.database.lock();
    let mut large = trace(10);
    large.attempts[0].notes = vec!["x".repeat(70_000)];
    (0..2 * MOST_UNWRITTEN_BLOCKS).for_each(|_| log.record(&large));
    assert_eq!(log.shared.memory.lock().full.len(), MOST_UNWRITTEN_BLOCKS);
}

#[test]
fn two_processes_share_the_file() {
    let (folder, old) = filled(0..10);
    let new = open(&folder, RequestLog::DEFAULT_BYTES);
    new.record(&trace(20));
    old.record(&trace(10));
    drop(old);
    assert_eq!(found(&new, "", None), [20, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0]);
}

#[test]
fn tallies_count_real_calls_once() {
    let (_folder, log) = filled(0..1500);
    log.flush().unwrap();
    (1500..2000).for_each(|number| log.record(&trace(number)));
    log.record(&RequestRecord { rehearsal: true, ..trace(2000) });
    let minute = START / 60_000_000;
    let tally = |model: &str, answered, failed| Tally {
        model: model.into(),
        minute,
        answered,
        failed,
        with_content: answered,
        first_content_ms: answered * 30,
    };
    assert_eq!(log.tallies_since(minute).unwrap(), [tally("a/One", 1800, 200), tally("b/two", 180, 0)]);
    assert!(log.tallies_since(minute + 1).unwrap().is_empty());
}

/// `trace(10)` as release 0.1.0 encoded it.
const RELEASED_RECORD: &[u8] = b"\x90\xce\xe2\xc4\xf2\xa2\x99\x03\x04main\0\0\0\x01\0\0\x01\x05b/two(\x02\
    \x05a/One\0\0\0\x01\0\x01\x91\x04\0\x01\x18\xc3\x9cberlastet,\nticket #10.\0\0(\0\0\0\0\0\0\0\0\
    \x05b/two\x01\0\0\0\x01\xc8\x01\0\0\0\x01\x1e(\0\0\0\0\0\0\0\0";

#[test]
fn a_record_without_extensions_has_the_released_encoding() {
    let mut encoded = Vec::new();
    record::encode_record(&trace(10), &mut encoded);
    assert_eq!(encoded, RELEASED_RECORD);
}

#[test]
fn unknown_extension_fields_are_ignored() {
    let encoded = [RELEASED_RECORD, br#"{"request":{"later":1},"attempts":[{"later":[2]},{}]}"#].concat();
    assert_eq!(record::decode_record(1, &encoded).unwrap(), trace(10));
}

#[test]
fn a_truncated_record_or_a_newer_version_is_an_error() {
    assert!((0..RELEASED_RECORD.len()).all(|length| record::decode_record(1, &RELEASED_RECORD[..length]).is_err()));
    let message = record::decode_record(2, RELEASED_RECORD).unwrap_err().to_string();
    assert!(message.contains("format version 2") && message.contains("Upgrade pinchhit"), "{message}");
}

#[test]
fn undecodable_records_are_counted_and_the_others_are_read() {
    let (_directory, log) = filled(1..4);
    {
        let mut memory = log.shared.memory.lock();
        let records = &mut memory.open.as_mut().unwrap().block.records;
        // The first record gets version 2, and the last is truncated.
        records[11] = 1;
        records.pop();
    }
    let count_before = crate::DataSource::RequestLog.decode_error_count();
    assert_eq!(found(&log, "", None), [2]);
    assert!(crate::DataSource::RequestLog.decode_error_count() >= count_before + 2);
}
