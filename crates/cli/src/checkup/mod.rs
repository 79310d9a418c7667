//! Finding out before the outage: `doctor` and `drill`.

mod chains;
pub mod doctor;
pub mod drill;
pub mod finding;

use anyhow::{Result, bail};
use config::Home;
use gateway::Server;
use platform::signal::ShutdownSignals;
use tempfile::TempDir;

use crate::client::Admin;
use crate::exit::{Exit, Problem};
use crate::running::Launch;
use crate::running::serve;

/// A gateway on the user's configuration that lasts for one command, for when none is running.
pub struct StandIn {
    pub admin: Admin,
    _server: Server,
    _folder: TempDir,
}

impl StandIn {
    pub fn start(home: &Home) -> Result<Self> {
        // Loaded from the real home first, so that an error names the user's own files.
        Launch::default().load(home).map_err(Problem::from)?;
        let folder = tempfile::Builder::new().prefix("pinchhit-").tempdir()?;
        let scratch = Home::at(folder.path()).with_config_file(home.config_file());
        platform::fs::create_symlink(&home.env_file(), &scratch.env_file())?;
        let server = serve::start(&scratch, &Launch::on_port(0), None)?;
        Ok(Self { admin: Admin::of(server.running())?, _server: server, _folder: folder })
    }
}

/// Turns Ctrl-C into an error, so that a stand-in's folder is cleared away.
async fn until_interrupted<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let mut stop = ShutdownSignals::register()?;
    tokio::select! {
        result = work => result,
        () = stop.recv() => bail!(Problem::new(Exit::Interrupted, "interrupted")),
    }
}
