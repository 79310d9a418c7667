//! Detects changes to the configuration's files.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use platform::fs::FileVersion;

/// Long enough for an editor to finish a save.
const DEBOUNCE_DELAY: Duration = Duration::from_millis(40);

/// Polls metadata instead of using directory events, so that it follows symbolic links and works on mounted and network
/// volumes.
pub(super) struct FileWatcher {
    paths: Vec<PathBuf>,
    versions: Vec<Option<FileVersion>>,
}

impl FileWatcher {
    pub(super) fn new(paths: Vec<PathBuf>) -> Self {
        Self { versions: read_versions(&paths), paths }
    }

    pub(super) fn add_path(&mut self, path: PathBuf) {
        self.versions.extend(read_versions(std::slice::from_ref(&path)));
        self.paths.push(path);
    }

    /// True once for each change, when the files have been stable for `DEBOUNCE_DELAY`.
    pub(super) fn has_changed(&mut self) -> bool {
        let versions = read_versions(&self.paths);
        if versions == self.versions {
            return false;
        }
        std::thread::sleep(DEBOUNCE_DELAY);
        let is_stable = versions == read_versions(&self.paths);
        if is_stable {
            self.versions = versions;
        }
        is_stable
    }
}

fn read_versions(paths: &[PathBuf]) -> Vec<Option<FileVersion>> {
    paths.iter().map(|path| fs::metadata(path).ok().as_ref().map(FileVersion::from)).collect()
}
