//! What `connect` did to each client, kept in the home folder so that it can be taken back.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use config::Home;
use serde::{Deserialize, Serialize};

use super::clients::Client;
use super::edit::{Document, Edit, Made};
use super::rewrite::{self, Rewrite};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Receipt {
    pub client: Client,
    /// The client's main settings file. One client can have several, as with OpenClaw's profiles.
    pub settings: PathBuf,
    pub url: String,
    pub token: String,
    pub choices: Choices,
    pub files: Vec<Touched>,
    /// Those that `connect` made.
    pub folders: BTreeSet<PathBuf>,
}

/// The answers to `connect openclaw`'s questions, which stand until it is disconnected.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Choices {
    pub direct_fallback: bool,
    pub hold: bool,
    pub plugin: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Touched {
    pub path: PathBuf,
    original: Option<String>,
    pub original_mode: Option<u32>,
    written: String,
    pub edits: Vec<Made>,
    /// The gateway's names. The client's picker saves one in this file, where it is of no use without the gateway.
    pub offered: Vec<String>,
}

impl Touched {
    /// Makes one file's edits on its `original`, for a file that now holds `current`.
    pub fn new(path: &Path, original: Option<String>, current: Option<&str>, edits: &[&Edit]) -> Result<Touched> {
        let mut document = Document::parse(path, original.as_deref().unwrap_or_default())?;
        let made = edits.iter().filter_map(|edit| document.apply(&edit.path, &edit.action).transpose());
        let edits = made.collect::<Result<_>>()?;
        // Taking edits out and making them again can move them, which is no reason to write a file.
        let written = match current {
            Some(text) if rewrite::meaning(path, current)? == document.value() => text.to_owned(),
            _ => document.text(),
        };
        Ok(Touched {
            path: path.to_owned(),
            original,
            original_mode: rewrite::mode_of(path),
            written,
            edits,
            offered: Vec::new(),
        })
    }

    pub fn written(&self) -> &str {
        &self.written
    }

    /// The file without our edits, and the settings that stay because they have been changed since.
    pub fn undone(&self) -> Result<(Option<String>, Vec<String>)> {
        self.undone_in(rewrite::read(&self.path)?.as_deref())
    }

    fn undone_in(&self, text: Option<&str>) -> Result<(Option<String>, Vec<String>)> {
        let Some(current) = text else { return Ok((None, Vec::new())) };
        if current == self.written {
            return Ok((self.original.clone(), Vec::new()));
        }
        let mut document = Document::parse(&self.path, current)?;
        let kept = self
            .edits
            .iter()
            .rev()
            .filter(|made| !document.undo(made, &self.offered))
            .map(|made| made.path.join("."))
            .collect();
        let text = document.text();
        let is_only_ours = self.original.is_none() && text.chars().all(|c| c.is_whitespace() || "{}".contains(c));
        Ok(((!is_only_ours).then_some(text), kept))
    }

    /// Rewrites both records as if these edits had been made after the `later` ones in the same file.
    fn move_after(&mut self, later: &mut Touched) -> Result<()> {
        let original = self.undone_in(later.original.as_deref())?.0;
        let mut document = Document::parse(&self.path, original.as_deref().unwrap_or_default())?;
        let made = later.edits.iter().filter_map(|made| document.apply(&made.path, &made.action).transpose());
        later.edits = made.collect::<Result<_>>()?;
        later.original = original;
        self.written = std::mem::replace(&mut later.written, document.text());
        self.original = Some(later.written.clone());
        Ok(())
    }
}

/// Every connection of this home folder, in the order of their edits.
pub struct Receipts {
    file: PathBuf,
    pub all: Vec<Receipt>,
}

impl Receipts {
    pub fn read(home: &Home) -> Result<Receipts> {
        let file = home.folder().join("connections.json");
        let all = rewrite::read(&file)?.map(|text| serde_json::from_str(&text)).transpose().with_context(|| {
            format!(
                "{} is damaged; remove it, and restore your clients' settings from `backups` beside it",
                file.display()
            )
        })?;
        Ok(Receipts { file, all: all.unwrap_or_default() })
    }

    /// Takes one out as if it were the latest, so that in a file that clients share, any order of undoing is exact.
    pub fn take(&mut self, wanted: impl Fn(&Receipt) -> bool) -> Result<Option<Receipt>> {
        let Some(position) = self.all.iter().position(wanted) else { return Ok(None) };
        let mut receipt = self.all.remove(position);
        for later in self.all[position..].iter_mut().flat_map(|later| &mut later.files) {
            if let Some(touched) = receipt.files.iter_mut().find(|touched| touched.path == later.path) {
                touched.move_after(later)?;
            }
        }
        Ok(Some(receipt))
    }

    /// Another profile of the same client found the edits in pinchhit's own file made, and needs them still.
    pub fn pass_on(&mut self, leaving: &mut Receipt, own_file: &Path) {
        let is_heir = |other: &Receipt| {
            (other.client, other.choices.hold) == (leaving.client, leaving.choices.hold)
                && other.files.iter().all(|touched| touched.path != own_file)
        };
        if let Some(position) = self.all.iter().position(is_heir) {
            let mut heir = self.all.remove(position);
            heir.files.extend(leaving.files.extract_if(.., |touched| touched.path == own_file));
            self.all.push(heir);
        }
    }

    pub fn rewrite(&self) -> Result<Rewrite> {
        let text = (!self.all.is_empty()).then(|| serde_json::to_string_pretty(&self.all)).transpose()?;
        Ok(Rewrite::to(&self.file, text)?.private())
    }
}

/// Reads files as they would be had the client never been connected.
#[derive(Clone, Copy, Default)]
pub struct Unconnected<'r>(pub Option<&'r Receipt>);

impl<'r> Unconnected<'r> {
    pub fn touched(self, path: &Path) -> Option<&'r Touched> {
        self.0?.files.iter().find(|touched| touched.path == path)
    }

    pub fn text(self, path: &Path) -> Result<Option<String>> {
        self.touched(path).map_or_else(|| rewrite::read(path), |touched| Ok(touched.undone()?.0))
    }

    pub fn value(self, path: &Path) -> Result<serde_json::Value> {
        rewrite::meaning(path, self.text(path)?.as_deref())
    }
}
