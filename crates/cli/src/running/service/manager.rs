//! The user's service manager, and pinchhit's file in it.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, bail};
use config::{Home, files};

use super::definition::{LABEL, Manager};
use crate::exit::{Exit, Problem};
use crate::output::one_line;

const UNIT: &str = "pinchhit.service";

pub struct Service {
    pub file: PathBuf,
}

impl Service {
    pub fn locate() -> Result<Self> {
        let user = std::env::home_dir().context("there is no home folder to put a service in: set HOME")?;
        let settings = std::env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
        let file = match Manager::NATIVE {
            Manager::Systemd => settings.unwrap_or(user.join(".config")).join("systemd/user").join(UNIT),
            Manager::Launchd => user.join("Library/LaunchAgents").join(format!("{LABEL}.plist")),
        };
        Ok(Self { file })
    }

    /// The service, if there is one and it serves this home.
    pub fn installed(home: &Home) -> Option<Self> {
        let service = Self::locate().ok()?;
        let own = Manager::NATIVE.arguments(&["--home".to_owned(), home.folder().to_string_lossy().into_owned()]);
        files::read_text(&service.file).ok()??.contains(&own).then_some(service)
    }

    /// Fails, having changed nothing, where this user has no service manager.
    pub fn require_manager() -> Result<()> {
        let answer = match Manager::NATIVE {
            Manager::Systemd => systemctl(&["show-environment"]),
            Manager::Launchd => launchctl(&["print", &domain()]),
        };
        answer.map_err(|error| {
            let remedy = "Use `pinchhit gateway start`, or have your own supervisor run `pinchhit serve`.";
            Problem::new(Exit::Failure, format!("there is no service manager for this user: {error:#}"))
                .remedy(remedy)
                .into()
        })
    }

    pub fn write_and_enable(&self, definition: &str) -> Result<()> {
        files::replace_private(&self.file, definition)
            .with_context(|| format!("cannot write {}", self.file.display()))?;
        match Manager::NATIVE {
            Manager::Systemd => systemctl(&["daemon-reload"]).and_then(|()| systemctl(&["enable", UNIT])),
            // launchd reads the file when `start` loads it.
            Manager::Launchd => launchctl(&["enable", &job()]),
        }
    }

    /// Starts it afresh, from the file as it is now.
    pub fn start(&self) -> Result<()> {
        match Manager::NATIVE {
            Manager::Systemd => systemctl(&["restart", UNIT]),
            Manager::Launchd => {
                unload();
                launchctl(&["bootstrap", &domain(), &self.file.to_string_lossy()])
            }
        }
    }

    pub fn remove(&self) -> Result<()> {
        let delete =
            || std::fs::remove_file(&self.file).with_context(|| format!("cannot remove {}", self.file.display()));
        match Manager::NATIVE {
            Manager::Systemd => {
                systemctl(&["disable", "--now", UNIT])?;
                delete()?;
                systemctl(&["daemon-reload"])
            }
            Manager::Launchd => {
                unload();
                delete()
            }
        }
    }
}

/// launchctl counts a job that is not loaded as an error.
fn unload() {
    let _ = launchctl(&["bootout", &job()]);
}

fn domain() -> String {
    format!("gui/{}", platform::process::get_user_id())
}

fn job() -> String {
    format!("{}/{LABEL}", domain())
}

fn systemctl(arguments: &[&str]) -> Result<()> {
    run("systemctl", &[&["--user"], arguments].concat())
}

fn launchctl(arguments: &[&str]) -> Result<()> {
    run("launchctl", arguments)
}

fn run(program: &str, arguments: &[&str]) -> Result<()> {
    let output = Command::new(program).args(arguments).output().with_context(|| format!("cannot run {program}"))?;
    if !output.status.success() {
        bail!("`{program} {}` failed: {}", arguments.join(" "), one_line(&String::from_utf8_lossy(&output.stderr)));
    }
    Ok(())
}
