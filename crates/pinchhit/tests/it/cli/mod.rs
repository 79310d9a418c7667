//! The command line, as a user or a script meets it.

mod background;
mod chat;
mod checkup;
mod demo;
mod full_disk;
mod key_command;
mod reports;
mod serve;
mod service;
mod stop;
mod terminal;

use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::Value;
use sim::Behaviour;
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout};

use crate::harness::{Rig, in_time};

const LIMITED: Behaviour = Behaviour::RateLimited { retry_after: Duration::from_secs(240) };

#[derive(Debug)]
struct Ran {
    code: i32,
    out: String,
    err: String,
}

impl Ran {
    fn of(output: std::process::Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: output.status.code().unwrap(), out: text(output.stdout), err: text(output.stderr) }
    }

    /// It ended with this code, and stdout holds each of these.
    #[track_caller]
    fn reports(self, code: i32, words: &[&str]) -> Self {
        assert!(self.code == code && words.iter().all(|word| self.out.contains(word)), "{self:#?}");
        self
    }

    #[track_caller]
    fn says(self, words: &[&str]) -> Self {
        self.reports(0, words)
    }

    /// It ended with this code, stderr holds each of these, and stdout nothing.
    #[track_caller]
    fn fails(self, code: i32, words: &[&str]) {
        assert!(self.code == code && words.iter().all(|word| self.err.contains(word)), "{self:#?}");
        assert_eq!(self.out, "");
    }

    fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap()
    }
}

/// Runs a command line whose words hold no spaces.
async fn run(rig: &Rig, line: &str) -> Ran {
    Ran::of(in_time(line, rig.cli(&line.split(' ').collect::<Vec<_>>())).await)
}

/// Stands a script in for a program of the system's.
pub fn put_on_path(rig: &mut Rig, name: &str, script: &str) {
    // Written by another process: a file that this one has open for writing cannot be run while other tests fork.
    let mut writer = rig.in_scratch(Command::new("sh"));
    assert!(writer.args(["-c", r#"printf %s "$1" > "$0" && chmod +x "$0""#, name, script]).status().unwrap().success());
    rig.variables.push(("PATH".into(), format!("{}:/usr/bin:/bin", rig.scratch().display())));
}

/// A command that is still running, and is killed with the test.
struct Live {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Live {
    fn start(rig: &Rig, line: &str) -> Self {
        let mut command = rig.command();
        command.args(line.split(' '));
        Self::of(command)
    }

    fn of(mut command: Command) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = tokio::process::Command::from(command).kill_on_drop(true).spawn().unwrap();
        Self { lines: BufReader::new(child.stdout.take().unwrap()).lines(), child }
    }

    /// Reads stdout as far as the line that holds `text`.
    async fn until(&mut self, text: &str) -> String {
        let mut seen = String::new();
        while !seen.contains(text) {
            let line = in_time(text, self.lines.next_line()).await.unwrap();
            seen += &(line.unwrap_or_else(|| panic!("no {text:?} in:\n{seen}")) + "\n");
        }
        seen
    }

    fn signal(&self, signal: rustix::process::Signal) {
        let pid = rustix::process::Pid::from_raw(self.child.id().unwrap() as i32).unwrap();
        rustix::process::kill_process(pid, signal).unwrap();
    }

    async fn end(mut self) -> Ran {
        drop(self.child.stdin.take());
        let mut out = String::new();
        while let Some(line) = in_time("the end of its output", self.lines.next_line()).await.unwrap() {
            out += &(line + "\n");
        }
        Ran { out, ..Ran::of(self.child.wait_with_output().await.unwrap()) }
    }
}

/// Stops a background gateway when its test ends, however it ends.
pub struct StopAtEnd(Command);

impl StopAtEnd {
    pub fn of(rig: &Rig) -> Self {
        let mut command = rig.command();
        command.args(["gateway", "stop", "--now"]);
        Self(command)
    }
}

impl Drop for StopAtEnd {
    fn drop(&mut self) {
        let _ = self.0.output();
    }
}
