//! Signals that ask this process to stop. A handler stays installed until the process exits.

use std::io::{self, IsTerminal};

use tokio::signal::unix::{Signal, SignalKind, signal};

/// SIGINT, which Ctrl-C sends.
pub struct InterruptSignal(Signal);

impl InterruptSignal {
    pub fn register() -> io::Result<Self> {
        signal(SignalKind::interrupt()).map(Self)
    }

    pub async fn recv(&mut self) {
        self.0.recv().await;
    }
}

/// SIGTERM, SIGINT and SIGHUP.
pub struct ShutdownSignals {
    terminate: Signal,
    interrupt: Signal,
    hangup: Option<Signal>,
}

impl ShutdownSignals {
    /// Also catches SIGXFSZ, so that a write past `ulimit -f` fails instead of killing the process.
    pub fn register() -> io::Result<Self> {
        drop(signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?);
        let hangup = (!is_hangup_ignored()).then(|| signal(SignalKind::hangup())).transpose()?;
        Ok(Self { terminate: signal(SignalKind::terminate())?, interrupt: signal(SignalKind::interrupt())?, hangup })
    }

    /// Only the first call returns on SIGHUP, since a closing terminal sends it twice.
    pub async fn recv(&mut self) {
        let mut hangup = self.hangup.take();
        tokio::select! {
            Some(()) = async { hangup.as_mut()?.recv().await } => {}
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }
}

/// A SIGHUP handler would undo `nohup`. Without `/proc`, a stderr that is not a terminal is taken for `nohup`.
fn is_hangup_ignored() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    mask.map_or_else(|| !io::stderr().is_terminal(), |mask| mask & 1 != 0)
}
