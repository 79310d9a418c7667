//! The databases that release 0.1.0 wrote. The end-to-end tests compare them with its API responses.

use std::path::{Path, PathBuf};

use policy::{Account, ClientProtocol, Money, Reason, Row, Usage, UsageTotals};
use store::{DataSource, Ending, RequestLog, Search, SessionStore, SpendFile, Standing};
use tempfile::TempDir;

const RELEASED_DAY: u32 = 20826;

fn copy_database(name: &str) -> (TempDir, PathBuf) {
    let home = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures/release-0.1.0/home/.pinchhit");
    let directory = TempDir::new().unwrap();
    let path = directory.path().join(name);
    std::fs::copy(home.join(name), &path).unwrap();
    (directory, path)
}

#[test]
fn the_request_log_is_read_completely() {
    let (_directory, path) = copy_database("requests.db");
    let log = RequestLog::open(&path, RequestLog::DEFAULT_BYTES).unwrap();
    let search =
        |text: &str| log.search(&Search { text: text.into(), limit: 100, ..Search::default() }).unwrap().traces;
    let records = search("");
    assert_eq!(records.len(), 24);

    let first = records.last().unwrap();
    let (usage, attempt) = (first.attempts[0].usage, &first.attempts[0]);
    let Usage { input, cache_read, cache_write, output, reasoning, estimated, .. } = usage;
    assert_eq!((input, cache_read, cache_write, output, reasoning, estimated), (1000, 300, 40, 200, 50, false));
    assert_eq!(
        (first.api, first.model.as_deref(), attempt.cost_usd),
        (ClientProtocol::Chat, Some("a/a1"), Some(0.004))
    );

    let limited = &search("rate_limit 429")[0].attempts[0];
    assert_eq!((limited.reason, limited.retry_after_seconds), (Some(Reason::RateLimit), Some(600.0)));

    let answered_count: u64 = log.tallies_since(0).unwrap().iter().map(|tally| tally.answered).sum();
    let expected_count = records.iter().filter(|record| !record.rehearsal && record.model.is_some()).count();
    assert_eq!((answered_count, DataSource::RequestLog.decode_error_count()), (expected_count as u64, 0));
}

#[test]
fn spend_is_read_completely_and_a_saved_row_replaces_the_released_one() {
    let (_directory, path) = copy_database("spend.db");
    let read_rows = || SpendFile::open(&path).unwrap().read_changes(RELEASED_DAY).unwrap();
    let rows = read_rows();
    let (primary, fallback) = (Money::from_usd(0.008), Money::from_usd(0.008));
    let tally = UsageTotals {
        requests: 4,
        refused: 1,
        input_tokens: 4000,
        output_tokens: 800,
        primary,
        fallback,
        unpriced_attempts: 0,
    };
    assert_eq!(rows.len(), 6);
    assert!(rows.contains(&Row {
        day: RELEASED_DAY,
        writer: 2_731_659_772,
        account: Account::Client("ann".into()),
        tally
    }));

    SpendFile::open(&path).unwrap().save(&rows).unwrap();
    assert_eq!(read_rows(), rows);

    let connection = rusqlite::Connection::open(&path).unwrap();
    connection.execute(r#"UPDATE spend SET tally = '{' WHERE account = '"direct"'"#, []).unwrap();
    assert_eq!((read_rows().len(), DataSource::Spend.decode_error_count()), (5, 1));
}

#[test]
fn sessions_are_read_completely() {
    let (_directory, path) = copy_database("pinchhit.db");
    let store = SessionStore::at(&path);
    let [session] = &store.sessions().unwrap()[..] else { panic!("expected one session") };
    assert_eq!(
        (&*session.title, session.system_prompt.as_deref(), session.history_from),
        ("Golden", Some("Be brief."), 10)
    );

    let messages = store.messages(&session.id, 0..i64::MAX, 100).unwrap();
    let statuses: Vec<_> = messages.iter().filter_map(|message| message.standing).collect();
    let expected = [Ending::Answered, Ending::Answered, Ending::Failed, Ending::Rejected, Ending::Stopped];
    assert_eq!((messages.len(), statuses), (8, expected.map(Standing::Ended).to_vec()));
    assert_eq!(store.message_with_key(&session.id, "key-1").unwrap().unwrap().text, "answered");
}
