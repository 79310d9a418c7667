//! `launch.json`: how a gateway was started. The gateway keeps the file locked, which proves that its process is alive:
//! a pid alone may be a zombie's, or have been reused.

use std::fs::File;
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::thread;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use config::{Home, Running};
use platform::lock::{LockMode, is_locked, lock_file};
use platform::process::{find_open_files, send_sigterm};
use serde::{Deserialize, Serialize};

use super::Launch;

const FILE_NAME: &str = "launch.json";
const RETRY_INTERVAL: Duration = Duration::from_millis(250);
/// The file's modification time once the gateway has been told to stop. Setting it works on a full disk.
const DRAINING_MTIME: SystemTime = SystemTime::UNIX_EPOCH;

static OWN_RECORD_FILE: OnceLock<File> = OnceLock::new();

#[derive(Serialize, Deserialize)]
pub struct LaunchRecord {
    pub pid: u32,
    home: PathBuf,
    pub config: PathBuf,
    pub launch: Launch,
}

pub struct Process {
    pub record: LaunchRecord,
    file: File,
}

fn get_record_path(home: &Home) -> PathBuf {
    home.folder().join(FILE_NAME)
}

impl Process {
    /// Records this process as the gateway of `home`. After a write error it retries in the background.
    pub fn register_current(home: &Home, launch: &Launch) -> io::Result<()> {
        if Self::write_record(home, launch).is_err() {
            let (home, launch) = (home.clone(), launch.clone());
            thread::Builder::new().name("launch-record".into()).spawn(move || {
                while Self::write_record(&home, &launch).is_err() {
                    thread::sleep(RETRY_INTERVAL);
                }
            })?;
        }
        Ok(())
    }

    fn write_record(home: &Home, launch: &Launch) -> io::Result<()> {
        // A draining gateway has no `gateway.json`, and must not replace its successor's record.
        let pid = std::process::id();
        Running::read(home)?.filter(|running| running.pid == pid).ok_or(io::ErrorKind::NotFound)?;
        let record =
            LaunchRecord { pid, home: home.folder().into(), config: home.config_file(), launch: launch.clone() };
        // A new file each time, since a draining gateway still has the old one locked.
        let staged = tempfile::NamedTempFile::new_in(home.folder())?;
        serde_json::to_writer(&staged, &record)?;
        lock_file(staged.as_file(), LockMode::Exclusive, Duration::ZERO)?;
        let _ = OWN_RECORD_FILE.set(staged.persist(get_record_path(home))?);
        Ok(())
    }

    /// Tells [`Self::drain`] that this process has already received a signal.
    pub fn mark_draining() {
        let _ = OWN_RECORD_FILE.get().map(|file| file.set_modified(DRAINING_MTIME));
    }

    /// The most recently started gateway if it is alive, even if it is draining or unresponsive.
    pub fn find(home: &Home) -> Option<Self> {
        Self::open(&get_record_path(home)).filter(Self::is_alive)
    }

    /// Whether the gateway that had `pid` is known to have exited, even if `pid` has been reused.
    pub fn has_exited(home: &Home, pid: u32) -> bool {
        Self::open(&get_record_path(home)).is_some_and(|last| last.record.pid == pid && !last.is_alive())
    }

    /// The gateways of `home` after its directory was removed or replaced. Each still has its record open.
    pub fn find_by_open_record(home: &Home) -> Vec<Self> {
        let open = |(pid, path): (u32, PathBuf)| Self::open(&path).filter(|process| process.record.pid == pid);
        let processes = find_open_files(FILE_NAME).into_iter().filter_map(open);
        processes.filter(|process| process.record.home == home.folder() && process.is_alive()).collect()
    }

    fn open(path: &Path) -> Option<Self> {
        let file = File::open(path).ok()?;
        let record = serde_json::from_reader(BufReader::new(&file)).ok()?;
        Some(Self { record, file })
    }

    /// Starts a graceful shutdown. It sends at most one signal, since a second would abort the running responses.
    pub fn drain(&self) -> Result<()> {
        if self.file.metadata()?.modified()? != DRAINING_MTIME {
            self.terminate()?;
            // A busy gateway may not call `mark_draining` before the next command checks.
            let _ = self.file.set_modified(DRAINING_MTIME);
        }
        Ok(())
    }

    pub fn terminate(&self) -> Result<()> {
        let pid = self.record.pid;
        match send_sigterm(pid) {
            Err(_) if !self.is_alive() => Ok(()),
            sent => sent.with_context(|| format!("cannot signal the gateway (pid {pid})")),
        }
    }

    pub fn is_alive(&self) -> bool {
        is_locked(&self.file)
    }
}
