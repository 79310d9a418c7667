//! Short-lived keys, printed by a provider's `apiKeyCommand`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use protocol::{Failure, Reason};
use tokio::process::Command;

use super::ApiKey;

const COMMAND_TIMEOUT: Duration = Duration::from_secs(20);

type SharedRun = Shared<BoxFuture<'static, Result<ApiKey, Failure>>>;

/// The latest run of each command. Process-wide, so that a key outlives a configuration reload.
static RUNS: Mutex<BTreeMap<KeyCommand, SharedRun>> = Mutex::new(BTreeMap::new());

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct KeyCommand {
    /// The program and its arguments.
    pub argv: Vec<String>,
    /// The directory of the configuration file.
    pub working_directory: PathBuf,
}

impl KeyCommand {
    /// Returns the cached key, or runs the command. Concurrent callers share one run, and a failure is not cached.
    pub(super) async fn get_key(&self) -> Result<ApiKey, Failure> {
        let run = {
            let mut runs = RUNS.lock();
            runs.get(self).filter(|run| run.peek().is_none_or(Result::is_ok)).cloned().unwrap_or_else(|| {
                let run = self.clone().run().boxed().shared();
                // The task completes `run`, so that `peek` has its result even if every caller has disconnected.
                tokio::spawn(run.clone());
                runs.insert(self.clone(), run.clone());
                run
            })
        };
        run.await
    }

    pub(super) fn invalidate(&self, rejected_key: &str) {
        let mut runs = RUNS.lock();
        if matches!(runs.get(self).and_then(Shared::peek), Some(Ok(key)) if *key.secret == *rejected_key) {
            runs.remove(self);
        }
    }

    async fn run(self) -> Result<ApiKey, Failure> {
        let (program, arguments) = self.argv.split_first().ok_or_else(|| build_failure("the command is empty"))?;
        // The last valid configuration stays in force even if its directory has been removed.
        let directory = if self.working_directory.is_dir() { &self.working_directory } else { Path::new("/") };
        // Operating systems differ on which directory a relative program path is resolved against.
        let mut command = Command::new(if program.contains('/') { directory.join(program) } else { program.into() });
        // No pipe for stderr: a background process that the command leaves, as ssh does, would hold it open.
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
        command.args(arguments).current_dir(directory).kill_on_drop(true);
        let output = tokio::time::timeout(COMMAND_TIMEOUT, async { command.spawn()?.wait_with_output().await })
            .await
            .map_err(|_| build_failure(format!("timed out after {} s", COMMAND_TIMEOUT.as_secs())))?
            .map_err(|error| build_failure(format!("cannot run {program}: {error}")))?;
        // stdout stays out of the message: it may hold a key that redaction does not know.
        if !output.status.success() {
            return Err(build_failure(output.status));
        }
        ApiKey::parse(String::from_utf8_lossy(&output.stdout).trim())
            .ok_or_else(|| build_failure("stdout must hold the key and nothing else"))
    }
}

fn build_failure(cause: impl std::fmt::Display) -> Failure {
    let message = format!("apiKeyCommand gave no key ({cause}). To see why, run it in the configuration's directory.");
    Failure::new(Reason::KeyCommand, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn command_that_fails_after_its_only_caller_disconnects_is_run_again() {
        let directory = tempfile::tempdir().unwrap();
        let script = "if [ -e ran ]; then echo second-key; else touch ran; exit 3; fi";
        let command = KeyCommand {
            argv: ["sh", "-c", script].map(String::from).into(),
            working_directory: directory.path().into(),
        };
        assert!(command.get_key().now_or_never().is_none());
        let wait_for_exit = async {
            while RUNS.lock()[&command].peek().is_none() {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
        };
        tokio::time::timeout(COMMAND_TIMEOUT, wait_for_exit).await.unwrap();
        assert_eq!(&*command.get_key().await.unwrap().secret, "second-key");
    }
}
