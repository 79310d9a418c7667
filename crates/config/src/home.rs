//! The folder that holds one installation's files.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fmt, fs};

use platform::lock::{LockMode, lock_directory};
use secrecy::SecretString;
use serde::{Deserialize, Serialize};

use crate::files;

const TOKEN_BYTES: usize = 24;
/// Bounds the wait for a process that was suspended while it held the lock on `gateway.json`.
const RECORD_LOCK_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Home {
    folder: PathBuf,
    config_file: PathBuf,
}

impl Home {
    /// What is not given comes from `PINCHHIT_HOME` and `PINCHHIT_CONFIG`, else is in `~/.pinchhit`.
    pub fn locate(folder: Option<PathBuf>, config_file: Option<PathBuf>) -> io::Result<Home> {
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let folder = (folder.or_else(|| variable("PINCHHIT_HOME")))
            .or_else(|| env::home_dir().map(|home| home.join(".pinchhit")))
            .ok_or_else(|| io::Error::other("there is no home folder: set PINCHHIT_HOME"))?;
        let home = Home::at(folder);
        Ok(match config_file.or_else(|| variable("PINCHHIT_CONFIG")) {
            Some(file) => home.with_config_file(file),
            None => home,
        })
    }

    pub fn at(folder: impl Into<PathBuf>) -> Home {
        let folder = absolute(folder.into());
        Home { config_file: folder.join("pinchhit.json"), folder }
    }

    pub fn with_config_file(self, file: impl Into<PathBuf>) -> Home {
        Home { config_file: absolute(file.into()), ..self }
    }

    /// Creates the folder, open to its owner alone, unless it is there.
    pub fn create(&self) -> io::Result<()> {
        platform::fs::create_private_directory(&self.folder).map_err(|error| unwritable(&self.folder, &error))
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn config_file(&self) -> PathBuf {
        self.config_file.clone()
    }

    pub fn env_file(&self) -> PathBuf {
        self.folder.join(".env")
    }

    pub fn token_file(&self) -> PathBuf {
        self.folder.join("token")
    }

    pub fn database_file(&self) -> PathBuf {
        self.folder.join("pinchhit.db")
    }

    pub fn request_log_file(&self) -> PathBuf {
        self.folder.join("requests.db")
    }

    pub fn spend_file(&self) -> PathBuf {
        self.folder.join("spend.db")
    }

    pub fn log_file(&self) -> PathBuf {
        self.folder.join("pinchhit.log")
    }

    pub fn running_file(&self) -> PathBuf {
        self.folder.join("gateway.json")
    }

    /// The token for when the configuration names none, generated on first use.
    pub fn stored_token(&self) -> io::Result<SecretString> {
        let path = self.token_file();
        let read = || files::read_text(&path).map_err(|error| unreadable(&path, &error));
        if read()?.is_none() {
            let mut random = [0; TOKEN_BYTES];
            getrandom::fill(&mut random).map_err(io::Error::other)?;
            let digits: String = random.iter().map(|byte| format!("{byte:02x}")).collect();
            // Of two first starts at once, both must end up with the winner's token.
            match files::stage(&path, &format!("ph-{digits}\n")).and_then(|new| Ok(new.persist_noclobber(&path)?)) {
                Err(error) if !path.exists() => {
                    let message = format!("{}, or choose the token with PINCHHIT_TOKEN", unwritable(&path, &error));
                    return Err(io::Error::new(error.kind(), message));
                }
                _ => {}
            }
        }
        let text = read()?.unwrap_or_default();
        let token = text.trim_start_matches('\u{feff}').trim();
        if !crate::service::is_token(token) {
            let message = format!("{} holds no token: delete it, and a new one is generated", path.display());
            return Err(io::Error::new(ErrorKind::InvalidData, message));
        }
        Ok(token.into())
    }
}

/// What a running gateway leaves in its home, so that commands can find it. A crash leaves it behind.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Running {
    pub pid: u32,
    /// Scheme, host and port, with no slash at the end.
    pub url: String,
    pub token: String,
}

impl Running {
    pub fn read(home: &Home) -> io::Result<Option<Running>> {
        let path = home.running_file();
        let text = files::read_text(&path).map_err(|error| unreadable(&path, &error))?;
        // A gateway writes the file whole, so one that does not parse was left by none.
        Ok(text.and_then(|text| serde_json::from_str(&text).ok()))
    }

    /// A gateway holds this from before it opens a port until it has recorded that port. `None` if the lock cannot be
    /// taken, which is no reason not to serve.
    pub fn lock_for_update(home: &Home) -> Option<fs::File> {
        lock_directory(home.folder(), LockMode::Exclusive, RECORD_LOCK_TIMEOUT).ok()
    }

    /// Waits until no gateway holds [`lock_for_update`](Self::lock_for_update). After that, a port that was already open
    /// has been recorded.
    pub fn wait_for_update(home: &Home) {
        let _ = lock_directory(home.folder(), LockMode::Shared, RECORD_LOCK_TIMEOUT);
    }

    pub fn write(&self, home: &Home) -> io::Result<()> {
        let path = home.running_file();
        files::replace_private(&path, &serde_json::to_string(self)?).map_err(|error| unwritable(&path, &error))
    }

    /// Removes the file, unless a gateway that started since has written its own.
    pub fn remove(&self, home: &Home) -> io::Result<()> {
        match Running::read(home)? {
            Some(found) if found.pid == self.pid => fs::remove_file(home.running_file()),
            _ => Ok(()),
        }
    }
}

impl fmt::Debug for Running {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Running").field("pid", &self.pid).field("url", &self.url).finish_non_exhaustive()
    }
}

/// Paths end up in service files and other programs' settings, where a relative one would mean something else.
/// A shell leaves the `~` of `--home=~/x` alone, as does a service manager in a variable.
fn absolute(path: PathBuf) -> PathBuf {
    files::expand(path, &env::home_dir().unwrap_or_else(|| "~".into()))
}

fn unreadable(path: &Path, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot read {}: {error}", path.display()))
}

pub(crate) fn unwritable(path: &Path, error: &io::Error) -> io::Error {
    let remedy = match error.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge => "Make room",
        _ => "Make the folder writable, or set PINCHHIT_HOME to one that is",
    };
    io::Error::new(error.kind(), format!("cannot write {}: {error}. {remedy}", path.display()))
}
