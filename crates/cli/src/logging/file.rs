//! The log on disk: a current file and the one before it.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

pub const LIMIT: u64 = 4 << 20;

pub fn previous(path: &Path) -> PathBuf {
    path.with_added_extension("1")
}

/// Opens the file afresh each time: lines are few, and it may have been deleted, or rotated by a gateway that is
/// still draining.
pub fn append(path: &Path, text: &str, limit: u64) -> io::Result<()> {
    if fs::metadata(path).is_ok_and(|file| file.len() + text.len() as u64 > limit) {
        fs::rename(path, previous(path))?;
    }
    platform::fs::private_open_options().create(true).append(true).open(path)?.write_all(text.as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_log_keeps_the_newest_lines_within_twice_its_limit() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("gateway.log");
        for number in 10..21 {
            append(&path, &format!("{number}\n"), 9).unwrap();
        }
        assert_eq!(fs::read_to_string(previous(&path)).unwrap(), "16\n17\n18\n");
        assert_eq!(fs::read_to_string(&path).unwrap(), "19\n20\n");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
    }
}
