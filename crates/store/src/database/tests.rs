use std::collections::BTreeMap;

use super::*;

const MIGRATIONS: [&str; 2] = ["CREATE TABLE a (x); INSERT INTO a VALUES (7)", "ALTER TABLE a ADD y DEFAULT 8"];

fn contents(folder: &Path) -> BTreeMap<String, Vec<u8>> {
    let entries = fs::read_dir(folder).unwrap().map(Result::unwrap);
    entries.map(|entry| (entry.file_name().into_string().unwrap(), fs::read(entry.path()).unwrap())).collect()
}

#[test]
fn an_older_file_is_migrated_and_every_file_is_private() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("test.db");
    open(&path, "", &MIGRATIONS[..1]).unwrap();
    let connection = open(&path, "", &MIGRATIONS).unwrap();
    assert_eq!(connection.query_row("SELECT sum(x + y) FROM a", [], |row| row.get(0)), Ok(15));
    let mode = |entry: io::Result<fs::DirEntry>| platform::fs::get_mode(&entry.unwrap().path()).unwrap();
    assert_eq!(fs::read_dir(folder.path()).unwrap().map(mode).collect::<Vec<_>>(), [0o600; 3]);
}

#[test]
fn a_newer_file_is_refused_untouched_even_after_a_crash() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("test.db");
    let newer = open(&path, "", &MIGRATIONS).unwrap();
    newer.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true).unwrap();
    drop(newer);
    let contents = || ["test.db", "test.db-wal"].map(|name| fs::read(folder.path().join(name)).unwrap());
    let before = contents();
    assert!(matches!(open(&path, "", &MIGRATIONS[..1]), Err(Error::Newer { found: 2, known: 1, .. })));
    assert!(contents() == before);
}

#[test]
fn a_file_is_read_without_writing_after_a_crash_and_after_a_stop() {
    for has_crashed in [true, false] {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("100% sure?.db");
        let writer = open(&path, "", &MIGRATIONS).unwrap();
        writer.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, has_crashed).unwrap();
        drop(writer);
        let before = contents(folder.path());
        let sum = |reader: Connection| reader.query_row("SELECT x + y FROM a", [], |row| row.get(0));
        assert_eq!(sum(open_without_writing(&path, &MIGRATIONS).unwrap()), Ok(15));
        assert!(matches!(open_without_writing(&path, &MIGRATIONS[..1]), Err(Error::Newer { .. })));
        assert!(contents(folder.path()) == before);
    }
}

#[test]
fn every_damaged_file_is_kept_with_its_write_ahead_log() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("test.db");
    for (junk, aside) in [("first ", "test.db.damaged"), ("second ", "test.db.damaged2")] {
        fs::write(&path, junk.repeat(100)).unwrap();
        fs::write(write_ahead_log(&path), junk).unwrap();
        open_or_replace(&path, |path| open(path, "", &MIGRATIONS)).unwrap();
        assert_eq!(contents(folder.path())[aside], junk.repeat(100).as_bytes());
        assert_eq!(contents(folder.path())[&format!("{aside}-wal")], junk.as_bytes());
    }
}

#[test]
fn a_file_that_takes_anothers_place_is_not_ruined_and_the_old_one_keeps_its_writes() {
    for is_noticed in [true, false] {
        let folder = tempfile::tempdir().unwrap();
        let [path, moved, backup] = ["test.db", "moved.db", "backup.db"].map(|name| folder.path().join(name));
        let at = |path| Database::new(path, |path| open(path, "", &MIGRATIONS));
        let run = |database: &Database, sql: &str| database.connection().unwrap().execute_batch(sql).unwrap();
        let x = |database: &Database| database.connection().unwrap().query_row("SELECT x FROM a", [], |it| it.get(0));
        let mut database = at(&path);
        run(&database, &format!("VACUUM INTO '{}'; UPDATE a SET x = 1", backup.display()));
        assert!(!database.close_if_replaced());
        fs::rename(&path, &moved).and_then(|()| fs::rename(&backup, &path)).unwrap();
        if is_noticed {
            assert!(database.close_if_replaced());
        } else {
            database = at(&path);
        }
        assert_eq!([x(&database), x(&at(&moved))], [Ok(7), Ok(1)]);
        run(&database, "UPDATE a SET x = 2");
        assert!(!database.close_if_replaced());
        fs::remove_file(write_ahead_log(&path)).unwrap();
        assert!(database.close_if_replaced());
        assert_eq!(x(&at(&path)), Ok(2));
    }
}

#[test]
fn a_change_of_the_file_never_costs_the_writes_that_are_not_yet_in_it() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("test.db");
    let [mut ours, theirs] = [(); 2].map(|()| Database::new(&path, |path| open(path, "", &MIGRATIONS)));
    let run = |database: &Database, sql: &str| database.connection().unwrap().execute_batch(sql).unwrap();
    let is_whole = || write_ahead_log(&path).metadata().unwrap().len() == 0;
    run(&ours, "UPDATE a SET x = 1");
    run(&theirs, "PRAGMA wal_checkpoint; BEGIN; SELECT * FROM a");
    run(&ours, "UPDATE a SET x = 2");
    assert!(!ours.close_if_overwritten());
    ours.checkpoint_wal();
    assert!(!is_whole());
    run(&theirs, "COMMIT");
    ours.checkpoint_wal();
    assert!(is_whole() && !ours.close_if_overwritten());
    assert_eq!(theirs.connection().unwrap().query_row("SELECT x FROM a", [], |row| row.get(0)), Ok(2));
}

#[test]
fn a_file_that_is_no_database_is_named_with_the_remedy() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("test.db");
    fs::write(&path, "not a database".repeat(100)).unwrap();
    let message = open(&path, "", &MIGRATIONS).unwrap_err().to_string();
    assert!(message.contains("test.db") && message.contains("move it away"), "{message}");
}
