//! `gateway start`, `stop` and `restart`.

use std::net::SocketAddr;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use config::{ConfigError, Home, Running};
use gateway::api::Status;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::TcpStream;
use tokio::process::{Child, Command};

use super::launch::{Launch, certificate_variables};
use super::process::Process;
use super::service::Service;
use crate::client::{Admin, doubt};
use crate::commands::status::{print_chains, print_config_error, print_storage_error};
use crate::exit::{Exit, Problem};
use crate::output::{Tone, progress, say};

const LEFT_ALONE: &str = "The running gateway was left alone.";
const POLL: Duration = Duration::from_millis(10);
const START_TIMEOUT: Duration = Duration::from_secs(30);
const LAUNCH_RECORD_TIMEOUT: Duration = Duration::from_secs(2);
/// Two signals that arrive together count as one.
const SIGNAL_GAP: Duration = Duration::from_millis(200);

pub async fn start(home: &Home, launch: &Launch) -> Result<()> {
    let Some((admin, _)) = Admin::probe(home).await? else { return launch_and_report(home, launch).await };
    if Launch::default().or_as_running(home) != launch.clone().or_as_running(home) {
        let cause = format!("a gateway with other flags is already running at {} (pid {})", admin.url, admin.pid);
        bail!(Problem::new(Exit::Failure, cause).remedy("Give these flags to `pinchhit gateway restart`."));
    }
    say!("The gateway is already running at {} (pid {}).", admin.url, admin.pid);
    Ok(())
}

pub async fn stop(home: &Home, now: bool) -> Result<()> {
    Running::wait_for_update(home);
    let mut processes = Process::find(home).map_or_else(|| Process::find_by_open_record(home), |found| vec![found]);
    if processes.is_empty() {
        processes.extend(find_process(home).await?);
    }
    if processes.is_empty() {
        if let Some(doubt) = doubt(home) {
            bail!(Problem::new(Exit::Failure, doubt).remedy("Until then, stop it with SIGTERM."));
        }
        say!("No gateway is running.");
        return Ok(());
    }
    processes.iter().try_for_each(Process::drain)?;
    if now && tokio::time::timeout(SIGNAL_GAP, ended(&processes)).await.is_err() {
        processes.iter().filter(|process| process.is_alive()).try_for_each(Process::terminate)?;
    }
    progress::during("waiting for running answers to finish; --now would not", ended(&processes)).await;
    say!("The gateway has stopped.");
    Ok(())
}

pub async fn restart(home: &Home, launch: Launch) -> Result<()> {
    let (Some((admin, status)), Some(_)) = (Admin::probe(home).await?, find_process(home).await?) else {
        return launch_and_report(home, &launch).await;
    };
    if Service::installed(home).is_some() {
        refuse_flags(&launch)?;
        let (home, launch) = &launch.or_as_running(home);
        launch.load_for_startup(home).map_err(left_alone)?;
        // A service manager runs one process at a time.
        stop(home, false).await?;
        return launch_and_report(home, &Launch::default()).await;
    }
    let (home, launch) = &launch.or_as_running(home);
    check_successor(home, launch, &admin, &status)?;
    report_when_up(home, Some(spawn(home, launch, &["--successor"])?)).await
}

/// Stops a gateway, and waits for its port alone.
pub async fn make_way(home: &Home, process: &Process) -> Result<()> {
    let url = Admin::find(home)?.url;
    process.drain()?;
    while process.is_alive() && TcpStream::connect(url.trim_start_matches("http://")).await.is_ok() {
        tokio::time::sleep(POLL).await;
    }
    Ok(())
}

/// After a write error, `launch.json` appears up to one retry later than `gateway.json`.
async fn find_process(home: &Home) -> Result<Option<Process>> {
    let began = Instant::now();
    loop {
        match Process::find(home) {
            None if Admin::probe(home).await?.is_some() => tokio::time::sleep(POLL).await,
            found => return Ok(found),
        }
        if began.elapsed() > LAUNCH_RECORD_TIMEOUT {
            bail!("a gateway is running, but its launch.json is gone: send SIGTERM to the pid in `pinchhit status`");
        }
    }
}

fn left_alone(error: ConfigError) -> Problem {
    Problem::from(error).remedy(LEFT_ALONE)
}

/// A working gateway is not given up for one that would not start, or that would lack keys which it has.
pub fn check_successor(home: &Home, launch: &Launch, admin: &Admin, old: &Status) -> Result<()> {
    let config = launch.load_for_startup(home).map_err(left_alone)?;
    let address = SocketAddr::new(config.gateway.bind, config.gateway.port);
    if !admin.url.ends_with(&format!(":{}", address.port()))
        && let Err(error) = std::net::TcpListener::bind(address)
    {
        bail!(Problem::new(Exit::Failure, format!("cannot listen on {address}: {error}")).remedy(LEFT_ALONE));
    }
    let serves = |name: &str| old.agents.iter().flat_map(|agent| &agent.chain).any(|link| link.name == name);
    match config.skipped.iter().find(|skipped| serves(&skipped.model)) {
        None => Ok(()),
        Some(lost) => {
            let cause = format!("a gateway started from this shell would lose {}: {}", lost.model, lost.why);
            let remedy = format!(
                "{LEFT_ALONE} Fix: {}.\nTo do without that model, run `pinchhit gateway stop` first.",
                lost.remedy
            );
            bail!(Problem::new(Exit::BadInput, cause).remedy(remedy))
        }
    }
}

async fn ended(processes: &[Process]) {
    while processes.iter().any(Process::is_alive) {
        tokio::time::sleep(POLL).await;
    }
}

fn refuse_flags(launch: &Launch) -> Result<()> {
    if *launch != Launch::default() {
        let remedy = "Give them to `pinchhit gateway install`, or run `pinchhit gateway uninstall` first.";
        bail!(
            Problem::new(Exit::BadInput, "the gateway is installed as a service, which has its own flags")
                .remedy(remedy)
        );
    }
    Ok(())
}

/// Starts a gateway that outlives this command. None may be running.
pub async fn launch_and_report(home: &Home, launch: &Launch) -> Result<()> {
    let child = match Service::installed(home) {
        Some(service) => refuse_flags(launch).and_then(|()| service.start()).map(|()| None)?,
        None => Some(spawn(home, launch, &[])?),
    };
    report_when_up(home, child).await
}

/// With no child, it is the service that was started.
async fn report_when_up(home: &Home, child: Option<Child>) -> Result<()> {
    let up = async {
        match child {
            Some(child) => child_up(child).await,
            None => service_up(home).await,
        }
    };
    let Ok(up) = progress::during("starting the gateway", tokio::time::timeout(START_TIMEOUT, up)).await else {
        let cause = format!("the gateway has not come up after {} s", START_TIMEOUT.as_secs());
        bail!(Problem::new(Exit::Failure, doubt(home).unwrap_or(cause)).remedy("Run `pinchhit serve` to see why."))
    };
    let (admin, status) = up?;
    say!("The gateway is running at {} (pid {}).\n", Tone::Strong.paint(&admin.url), admin.pid);
    print_chains(&status);
    print_config_error(&status);
    print_storage_error(&status);
    say!(
        "\nNext: {}",
        ["pinchhit chat", "pinchhit dashboard", "pinchhit logs"].map(|it| Tone::Command.paint(it)).join(", ")
    );
    Ok(())
}

async fn service_up(home: &Home) -> Result<(Admin, Status)> {
    loop {
        tokio::time::sleep(POLL).await;
        if Process::find(home).is_some()
            && let Ok(Some(found)) = Admin::probe(home).await
        {
            return Ok(found);
        }
    }
}

fn spawn(home: &Home, launch: &Launch, flags: &[&str]) -> Result<Child> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(launch.arguments(home)).arg("--detached").args(flags).current_dir("/").envs(certificate_variables());
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command.spawn().context("cannot start the gateway's process")
}

/// A child reports once it alone takes connections. Of one that ends instead, the error and exit code are passed on.
async fn child_up(mut child: Child) -> Result<(Admin, Status)> {
    let stdout = child.stdout.take().context("the gateway's process has no stdout")?;
    if let Some(report) = BufReader::new(stdout).lines().next_line().await? {
        let admin = Admin::of(&serde_json::from_str(&report)?)?;
        let status = admin.status().await?;
        return Ok((admin, status));
    }
    let ended = child.wait_with_output().await?;
    let (status, said) = (ended.status, String::from_utf8_lossy(&ended.stderr));
    let exit = if status.code() == Some(Exit::BadInput as i32) { Exit::BadInput } else { Exit::Failure };
    match said.trim().trim_start_matches("error: ") {
        "" => bail!(Problem::new(exit, format!("the gateway ended at once ({status})")).remedy("See `pinchhit logs`.")),
        cause => bail!(Problem::new(exit, cause)),
    }
}
