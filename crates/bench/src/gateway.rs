//! The gateway under measurement, in a scratch home and on a core of its own.

use std::fs;
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use config::{Home, Running};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::Bench;

pub const TOKEN: &str = "bench-0123456789abcdef0123456789abcdef";
/// The unit of the times in `/proc`, on every Linux.
const TICK: Duration = Duration::from_millis(10);

static CORES: OnceLock<String> = OnceLock::new();

#[derive(Clone, Copy)]
pub enum Cores {
    One,
    All,
}

/// Keeps the callers and providers to the first core, and lets them open as many sockets as they may.
pub fn prepare_machine() -> Result<()> {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
    let allowed = status_field(std::process::id(), "Cpus_allowed_list")?;
    let first = CORES.get_or_init(|| allowed).split([',', '-']).next().unwrap_or_default();
    let pinned = Command::new("taskset").args(["-cp", first, &std::process::id().to_string()]).output();
    ensure!(pinned.context("cannot run taskset, from util-linux")?.status.success(), "taskset failed");
    Ok(())
}

fn status_field(pid: u32, name: &str) -> Result<String> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let value = status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
    Ok(value.with_context(|| format!("no {name} in /proc"))?.trim().to_owned())
}

/// User and system time so far, over all threads.
pub fn cpu_time_of(pid: u32) -> Result<Duration> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
    let times = stat.rsplit(')').next().unwrap_or_default().split_whitespace().skip(11).take(2);
    Ok(TICK * times.map(str::parse::<u32>).sum::<Result<u32, _>>()?)
}

pub struct Gateway {
    pub home: Home,
    /// Host and port.
    pub address: String,
    /// From the start of the process until it took requests.
    pub start_up: Duration,
    process: Child,
    _scratch: TempDir,
}

impl Gateway {
    pub async fn start(bench: &Bench, config: Value, cores: Cores) -> Result<Self> {
        Self::start_in(TempDir::new()?, bench, config, cores).await
    }

    /// `scratch` is the home folder, and may already hold a database.
    pub async fn start_in(scratch: TempDir, bench: &Bench, config: Value, cores: Cores) -> Result<Self> {
        let home = Home::at(scratch.path());
        save(&home, config)?;
        let roots = scratch.path().join("roots.pem");
        fs::write(&roots, &bench.provider.certificate)?;
        let mut command = command_on(cores);
        command.arg(&bench.binary).arg("serve").env("PINCHHIT_HOME", scratch.path()).env("SSL_CERT_FILE", roots);
        let output = scratch.path().join("output");
        let began = Instant::now();
        let process = command.stdout(Stdio::null()).stderr(fs::File::create(&output)?).spawn()?;
        let mut gateway = Self { home, address: String::new(), start_up: Duration::ZERO, process, _scratch: scratch };
        loop {
            if let Some(running) = Running::read(&gateway.home)? {
                gateway.address = running.url.replace("http://", "");
                gateway.start_up = began.elapsed();
                return Ok(gateway);
            }
            ensure!(gateway.process.try_wait()?.is_none(), "the gateway ended: {}", fs::read_to_string(&output)?);
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    }

    /// nginx in the gateway's place, as a plain proxy with its connections to `upstream` kept open.
    pub async fn nginx(upstream: &str) -> Result<Self> {
        let (scratch, upstream) = (TempDir::new()?, upstream.parse::<http::Uri>()?);
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?.to_string();
        let settings = include_str!("nginx.conf")
            .replace("ADDRESS", &address)
            .replace("PROVIDER", upstream.authority().context("no host")?.as_str())
            .replace("/PATH", upstream.path());
        fs::write(scratch.path().join("nginx.conf"), settings)?;
        let mut command = command_on(Cores::One);
        command.args(["nginx", "-e", "stderr", "-c", "nginx.conf", "-p"]).arg(scratch.path());
        // Otherwise glibc returns each large request's memory to the system, which would flatter pinchhit.
        command.env("GLIBC_TUNABLES", "glibc.malloc.trim_threshold=1073741824:glibc.malloc.mmap_threshold=16777216");
        let (home, process) = (Home::at(scratch.path()), command.spawn()?);
        let mut nginx = Self { home, address, start_up: Duration::ZERO, process, _scratch: scratch };
        while tokio::net::TcpStream::connect(&nginx.address).await.is_err() {
            ensure!(nginx.process.try_wait()?.is_none(), "nginx ended, or is not installed");
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        Ok(nginx)
    }

    pub fn reconfigure(&self, config: Value) -> Result<()> {
        save(&self.home, config)
    }

    pub fn cpu_time(&self) -> Result<Duration> {
        cpu_time_of(self.process.id())
    }

    pub fn resident_mb(&self) -> Result<f64> {
        Ok(status_field(self.process.id(), "VmRSS")?.trim_end_matches(" kB").parse::<f64>()? * 1024.0 / 1e6)
    }

    /// The entries of a folder under `/proc/PID`: `fd` for open files, `task` for threads.
    pub fn count(&self, folder: &str) -> Result<usize> {
        Ok(fs::read_dir(format!("/proc/{}/{folder}", self.process.id()))?.count())
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        // It fails only if the process has already ended.
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

/// The program is its next argument.
fn command_on(cores: Cores) -> Command {
    let all = CORES.get().map_or("", String::as_str);
    let cores = match cores {
        Cores::One => all.rsplit([',', '-']).next().unwrap_or_default(),
        Cores::All => all,
    };
    let mut command = Command::new("taskset");
    command.args(["-c", cores]).env_clear().env("PATH", "/usr/bin:/bin:/usr/sbin");
    command
}

fn save(home: &Home, mut config: Value) -> Result<()> {
    config["gateway"] = json!({"port": 0, "token": TOKEN});
    Ok(config::files::replace(&home.config_file(), &config.to_string())?)
}

/// A configuration whose main chain has one model of each of these providers.
pub fn chain_of(providers: impl IntoIterator<Item = Value>) -> Value {
    let named = providers.into_iter().enumerate().map(|(place, provider)| (format!("p{place}"), provider));
    let providers: serde_json::Map<_, _> = named.collect();
    let refs: Vec<_> = providers.keys().map(|id| format!("{id}/model")).collect();
    json!({"models": {"providers": providers}, "agents": {"defaults": {"model": {"primary": refs[0], "fallbacks": refs[1..]}}}})
}
