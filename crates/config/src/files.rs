//! Reading and replacing the small text files that people edit.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

const MAX_BYTES: u64 = 8 << 20;
/// The kernel's own limit on links in a row.
const MAX_LINKS: usize = 40;

/// The file's text, byte-order mark included; `None` if there is no such file.
pub fn read_text(path: &Path) -> io::Result<Option<String>> {
    let file = match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        other => other?,
    };
    let mut bytes = Vec::new();
    file.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(io::Error::new(ErrorKind::InvalidData, "it is larger than 8 MiB"));
    }
    // UTF-16 without a mark is valid UTF-8 full of NULs.
    match String::from_utf8(bytes) {
        Ok(text) if !text.contains('\0') => Ok(Some(text)),
        _ => Err(io::Error::new(ErrorKind::InvalidData, "it is not UTF-8 text: save it as UTF-8")),
    }
}

/// Replaces a file in one step. A symbolic link keeps pointing at it, and it keeps its mode; a new file gets 0600.
pub fn replace(path: &Path, text: &str) -> io::Result<()> {
    let path = follow_links(path);
    let staged = stage(&path, text)?;
    if let Ok(old) = fs::metadata(&path) {
        staged.as_file().set_permissions(old.permissions())?;
    }
    staged.persist(&path)?;
    Ok(())
}

/// Replaces a file in one step with one that only its owner can read.
pub fn replace_private(path: &Path, text: &str) -> io::Result<()> {
    let path = follow_links(path);
    stage(&path, text)?.persist(&path)?;
    Ok(())
}

/// A whole, synced 0600 copy of `text` beside `path`.
pub(crate) fn stage(path: &Path, text: &str) -> io::Result<NamedTempFile> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    platform::fs::create_private_directory(folder)?;
    // The temporary file's random name would only confuse a message.
    let mut staged = NamedTempFile::new_in(folder).map_err(|error| io::Error::from(error.kind()))?;
    staged.as_file_mut().write_all(text.as_bytes())?;
    staged.as_file().sync_all()?;
    Ok(staged)
}

/// An absolute path, with a leading `~` standing for `home`.
pub fn expand(path: impl AsRef<Path>, home: &Path) -> PathBuf {
    let path = path.as_ref().strip_prefix("~").map_or_else(|_| path.as_ref().to_owned(), |rest| home.join(rest));
    std::path::absolute(&path).unwrap_or(path)
}

/// Where a path leads. Unlike `canonicalize`, this works when the last link's target does not exist yet.
pub fn follow_links(path: &Path) -> PathBuf {
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        let Ok(target) = fs::read_link(&path) else { break };
        path.pop();
        path.push(target);
    }
    path
}
