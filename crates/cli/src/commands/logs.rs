//! `logs`: the gateway's log file, which can be read whether or not it runs.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Seek};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use config::Home;
use platform::fs::FileId;

use crate::cli::Report;
use crate::exit::Exit;
use crate::logging::file::previous;
use crate::logging::line::Line;
use crate::output::{self, Tone, note, say};

const POLL: Duration = Duration::from_millis(200);

#[derive(Args)]
pub struct Options {
    /// Keep printing new lines
    #[arg(short, long)]
    follow: bool,
    /// Only lines about cooldowns
    #[arg(long)]
    cooldown: bool,
    /// How many of the last lines to print
    #[arg(short = 'n', long, default_value_t = 100)]
    lines: usize,
}

pub fn run(home: &Home, options: &Options, report: Report) -> Result<Exit> {
    let path = home.log_file();
    follow(&path, options, report).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(Exit::Success)
}

fn follow(path: &Path, options: &Options, report: Report) -> io::Result<()> {
    let wanted = |line: &String| !options.cooldown || line.contains("cooldown");
    let mut current = Tail::new(path);
    let mut last = VecDeque::new();
    for line in Tail::new(&previous(path)).new_lines()?.into_iter().chain(current.new_lines()?).filter(wanted) {
        last.push_back(line);
        if last.len() > options.lines {
            last.pop_front();
        }
    }
    output::at_once(|| last.iter().for_each(|line| print(line, report)));
    if !options.follow {
        if last.is_empty() && options.lines > 0 {
            note!("There are no {}lines in {} yet.", if options.cooldown { "cooldown " } else { "" }, path.display());
        }
        return Ok(());
    }
    loop {
        std::thread::sleep(POLL);
        current.new_lines()?.into_iter().filter(wanted).for_each(|line| print(&line, report));
    }
}

fn print(text: &str, report: Report) {
    match (Line::parse(text), report.json) {
        (Some(line), true) => output::json_line(&serde_json::json!(line)),
        (None, true) => output::json_line(&serde_json::json!({ "message": text })),
        (Some(line), false) => {
            let tone = match line.level.as_str() {
                "ERROR" => Tone::Bad,
                "WARN" => Tone::Warning,
                _ => Tone::Faint,
            };
            let (time, level) = (Tone::Faint.paint(&line.time), tone.paint(format!("{:5}", line.level)));
            output::to_stdout(format_args!("{time} {level} {}\n", line.details()));
        }
        (None, false) => say!("{text}"),
    }
}

/// Follows a path across rotation, truncation and times when there is no file.
struct Tail<'a> {
    path: &'a Path,
    reader: Option<BufReader<File>>,
    unfinished: Vec<u8>,
}

impl<'a> Tail<'a> {
    fn new(path: &'a Path) -> Self {
        Self { path, reader: None, unfinished: Vec::new() }
    }

    fn new_lines(&mut self) -> io::Result<Vec<String>> {
        // Asked before reading, so that a line written just before the rotation is not lost.
        let is_replaced = self.is_replaced()?;
        let mut lines = self.read()?;
        if is_replaced {
            self.reader = Some(BufReader::new(File::open(self.path)?));
            self.unfinished.clear();
            lines.extend(self.read()?);
        }
        Ok(lines)
    }

    fn is_replaced(&mut self) -> io::Result<bool> {
        match (fs::metadata(self.path), &mut self.reader) {
            (Err(error), _) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            (Err(error), _) => Err(error),
            (Ok(_), None) => Ok(true),
            (Ok(named), Some(open)) => Ok(FileId::from(&named) != FileId::from(&open.get_ref().metadata()?)
                || named.len() < open.stream_position()?),
        }
    }

    fn read(&mut self) -> io::Result<Vec<String>> {
        let mut lines = Vec::new();
        while let Some(reader) = &mut self.reader {
            reader.read_until(b'\n', &mut self.unfinished)?;
            let Some(line) = self.unfinished.strip_suffix(b"\n") else { break };
            lines.push(String::from_utf8_lossy(line).into_owned());
            self.unfinished.clear();
        }
        Ok(lines)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::logging::file::append;

    #[test]
    fn following_survives_rotation_truncation_and_half_a_line() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("gateway.log");
        let mut tail = Tail::new(&path);
        assert!(tail.new_lines().unwrap().is_empty());
        append(&path, "one\ntw", 10).unwrap();
        assert_eq!(tail.new_lines().unwrap(), ["one"]);
        append(&path, "o\n", 10).unwrap();
        append(&path, "three\n", 10).unwrap();
        assert_eq!(tail.new_lines().unwrap(), ["two", "three"]);
        fs::write(&path, "4\n").unwrap();
        assert_eq!(tail.new_lines().unwrap(), ["4"]);
    }
}
