//! Advisory locks between processes. A lock is released when its `File` is closed or its process exits.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::time::{Duration, Instant};
use std::{io, thread};

const POLL_INTERVAL: Duration = Duration::from_millis(5);

#[derive(Clone, Copy)]
pub enum LockMode {
    Shared,
    Exclusive,
}

/// Fails with `WouldBlock` if a conflicting lock is still held after `timeout`.
pub fn lock_file(file: &File, mode: LockMode, timeout: Duration) -> io::Result<()> {
    let start = Instant::now();
    loop {
        let result = match mode {
            LockMode::Shared => file.try_lock_shared(),
            LockMode::Exclusive => file.try_lock(),
        };
        match result {
            Err(TryLockError::WouldBlock) if start.elapsed() < timeout => thread::sleep(POLL_INTERVAL),
            result => return Ok(result?),
        }
    }
}

/// Unlike a lock file, this works on a full or read-only disk.
pub fn lock_directory(path: &Path, mode: LockMode, timeout: Duration) -> io::Result<File> {
    let directory = File::open(path)?;
    lock_file(&directory, mode, timeout).map(|()| directory)
}

/// Whether another open file holds an exclusive lock. If none does, `file` is left with a shared lock.
pub fn is_locked(file: &File) -> bool {
    matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock))
}
