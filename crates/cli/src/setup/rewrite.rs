//! Files about to be replaced: shown first, then backed up and written, all or none.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use config::{Home, files};
use platform::fs::PRIVATE_FILE_MODE;
use serde_json::Value;

use super::edit::Document;
use crate::exit::{Exit, Problem};
use crate::output::{Tone, say, shorten};

pub const LONGEST_LINE: usize = 160;

pub struct Rewrite {
    pub path: PathBuf,
    /// `None` stands for no file.
    pub before: Option<String>,
    pub after: Option<String>,
    /// The mode to give it. Otherwise it keeps its own.
    pub mode: Option<u32>,
}

/// A settings file's text, if it is there.
pub fn read(path: &Path) -> Result<Option<String>> {
    files::read_text(path).map_err(|error| {
        let cause = format!("cannot read {}: {error}", path.display());
        Problem::new(Exit::BadInput, cause).remedy("Nothing was changed.").into()
    })
}

pub fn read_value(path: &Path) -> Result<Value> {
    meaning(path, read(path)?.as_deref())
}

pub fn meaning(path: &Path, text: Option<&str>) -> Result<Value> {
    Ok(Document::parse(path, text.unwrap_or_default())?.value())
}

pub fn mode_of(path: &Path) -> Option<u32> {
    platform::fs::get_mode(path).ok()
}

impl Rewrite {
    pub fn to(path: &Path, after: Option<String>) -> Result<Rewrite> {
        Ok(Rewrite { path: path.to_owned(), before: read(path)?, after, mode: None })
    }

    pub fn private(self) -> Rewrite {
        Rewrite { mode: Some(PRIVATE_FILE_MODE), ..self }
    }

    pub fn changes_something(&self) -> bool {
        self.before != self.after
    }

    /// Lists each setting that changes. A diff would show its neighbours too, and those may be keys.
    pub fn show(&self) -> Result<()> {
        let remark = match (&self.before, &self.after) {
            (None, _) => " (new)",
            (_, None) => " (removed)",
            _ => "",
        };
        say!("{}{remark}", Tone::Strong.paint(self.path.display()));
        let [before, after] = [&self.before, &self.after].map(|text| meaning(&self.path, text.as_deref()));
        // In a `.env` file anything may be a key.
        let all_secret = self.path.ends_with(".env");
        show_difference(&mut Vec::new(), Some(&before?), Some(&after?), all_secret);
        Ok(())
    }

    fn write(&self, text: Option<&str>, mode: Option<u32>) -> io::Result<()> {
        match (text, mode) {
            (None, _) => fs::remove_file(files::follow_links(&self.path)),
            (Some(text), None) => files::replace(&self.path, text),
            (Some(text), Some(mode)) => {
                files::replace_private(&self.path, text)?;
                platform::fs::set_mode(&self.path, mode)
            }
        }
    }

    fn refusal(&self, cause: impl std::fmt::Display) -> Problem {
        let real = files::follow_links(&self.path);
        let link = if real == self.path { String::new() } else { format!(" (a link to {})", real.display()) };
        Problem::new(Exit::Failure, format!("cannot write {}{link}: {cause}", self.path.display()))
            .remedy("Nothing was changed. Make the file and its folder writable, and run this again.")
    }
}

/// Writes the files in order. If one fails, those before it are put back.
pub fn commit<'r>(rewrites: impl IntoIterator<Item = &'r Rewrite>) -> Result<()> {
    let rewrites: Vec<_> = rewrites.into_iter().filter(|rewrite| rewrite.changes_something()).collect();
    let modes: Vec<_> = rewrites.iter().map(|rewrite| mode_of(&rewrite.path)).collect();
    for (rewrite, mode) in rewrites.iter().zip(&modes) {
        if read(&rewrite.path)? != rewrite.before {
            bail!("{} has changed since the preview, so nothing was written: run this again", rewrite.path.display());
        }
        // A rename would get past it, but the mode is its owner's way of saying no.
        if mode.is_some_and(|mode| mode & 0o200 == 0) {
            bail!(rewrite.refusal("it is read-only"));
        }
    }
    let folders = missing_folders(rewrites.iter().copied());
    for (index, rewrite) in rewrites.iter().enumerate() {
        if let Err(error) = rewrite.write(rewrite.after.as_deref(), rewrite.mode) {
            for (done, &mode) in rewrites[..index].iter().zip(&modes).rev() {
                done.write(done.before.as_deref(), mode).map_err(|error| {
                    anyhow::anyhow!(
                        "cannot write {} nor put {} back: {error}",
                        rewrite.path.display(),
                        done.path.display()
                    )
                })?;
            }
            remove_if_empty(&folders);
            bail!(rewrite.refusal(error));
        }
    }
    Ok(())
}

/// The folders that writing these files will make.
pub fn missing_folders<'r>(rewrites: impl IntoIterator<Item = &'r Rewrite>) -> BTreeSet<PathBuf> {
    let mut folders = BTreeSet::new();
    for rewrite in rewrites.into_iter().filter(|rewrite| rewrite.after.is_some()) {
        let real = files::follow_links(&rewrite.path);
        folders.extend(real.ancestors().skip(1).take_while(|folder| !folder.exists()).map(Path::to_owned));
    }
    folders
}

pub fn remove_if_empty(folders: &BTreeSet<PathBuf>) {
    // Inner ones first. It fails for a folder that is missing or in use, and both are fine.
    for folder in folders.iter().rev() {
        let _ = fs::remove_dir(folder);
    }
}

/// Private copies of the files that are about to be replaced, in a new folder under `backups`.
pub fn backups(home: &Home, rewrites: &[Rewrite]) -> Vec<Rewrite> {
    let folder = home.folder().join("backups").join(jiff::Timestamp::now().strftime("%Y%m%dT%H%M%S%.3fZ").to_string());
    let replaced = rewrites.iter().filter(|rewrite| rewrite.changes_something() && rewrite.before.is_some());
    let copy = |(index, rewrite): (usize, &Rewrite)| Rewrite {
        path: folder.join(format!("{}-{}", index + 1, rewrite.path.file_name().unwrap_or_default().display())),
        before: None,
        after: rewrite.before.clone(),
        mode: Some(PRIVATE_FILE_MODE),
    };
    replaced.enumerate().map(copy).collect()
}

pub fn mention_backups(backups: &[Rewrite]) {
    if let Some(folder) = backups.first().and_then(|backup| backup.path.parent()) {
        say!("The files as they were are in {}.", folder.display());
    }
}

fn show_difference(path: &mut Vec<String>, before: Option<&Value>, after: Option<&Value>, all_secret: bool) {
    if before == after {
        return;
    }
    let members = [before, after].into_iter().flatten().filter_map(Value::as_object).flat_map(|object| object.keys());
    let mut keys: Vec<&String> = Vec::new();
    members.for_each(|key| keys.extend((!keys.contains(&key)).then_some(key)));
    if !keys.is_empty() && [before, after].into_iter().flatten().all(Value::is_object) {
        for key in keys {
            path.push(key.clone());
            show_difference(path, before.and_then(|old| old.get(key)), after.and_then(|new| new.get(key)), all_secret);
            path.pop();
        }
        return;
    }
    let name = path.join(".");
    let key = path.last().map_or("", String::as_str);
    let in_headers = path.iter().any(|key| key == "headers");
    let shown = |value| {
        shorten(&masked(key, value, in_headers || all_secret && !key.ends_with("_URL")).to_string(), LONGEST_LINE)
    };
    match (before, after) {
        (Some(old), Some(new)) => say!("  {} {name} = {}  (was {})", Tone::Warning.paint('~'), shown(new), shown(old)),
        (None, Some(new)) => say!("  {} {name} = {}", Tone::Good.paint('+'), shown(new)),
        _ => say!("  {} {name}", Tone::Bad.paint('-')),
    }
}

fn masked(key: &str, value: &Value, is_secret: bool) -> Value {
    let is_secret = is_secret || key == "headers" || config::names_a_secret(key);
    match value {
        Value::Array(items) => items.iter().map(|item| masked("", item, is_secret)).collect(),
        Value::Object(members) => members.iter().map(|(key, value)| (key, masked(key, value, is_secret))).collect(),
        Value::String(text) if text.starts_with("${") || text.is_empty() || text.parse::<u32>().is_ok() => {
            value.clone()
        }
        Value::String(text) if is_secret || text.contains("://") && text.contains(['@', '?']) => "(hidden)".into(),
        _ => value.clone(),
    }
}
