//! Remembers where everything stands in the text, and collects its problems.

mod check;

use std::collections::BTreeMap;
use std::fmt;

pub use self::check::JSON5;
use crate::environment::{Environment, Substitution};
use crate::problem::{ConfigError, Fault, MAX_PROBLEMS, Problem, quote};

/// The keys and list positions that lead to a value.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct KeyPath(Vec<String>);

impl KeyPath {
    pub fn of(keys: &[&str]) -> KeyPath {
        KeyPath(keys.iter().map(|&key| key.to_owned()).collect())
    }

    pub fn key(&self, key: &str) -> KeyPath {
        KeyPath([&self.0[..], &[key.to_owned()]].concat())
    }

    pub fn item(&self, index: usize) -> KeyPath {
        self.key(&format!("[{index}]"))
    }

    pub fn is_within(&self, outer: &KeyPath) -> bool {
        self.0.starts_with(&outer.0)
    }
}

impl fmt::Display for KeyPath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.as_slice() {
            [] => formatter.write_str("the file"),
            keys => {
                // Positions count only the items that were kept, and the line says which one is meant.
                let keys: Vec<_> = keys.iter().map(|key| if key.starts_with('[') { "[…]" } else { key }).collect();
                formatter.write_str(&quote(&keys.join(".").replace(".[", "[")))
            }
        }
    }
}

pub(crate) struct Document<'a> {
    pub environment: Environment<'a>,
    substitution: Substitution,
    /// Provider settings that were left out because a variable is unset. That skips models and is no error.
    unset: BTreeMap<KeyPath, String>,
    file: String,
    text: &'a str,
    offsets: BTreeMap<KeyPath, usize>,
    left_out: Vec<KeyPath>,
    problems: Vec<Problem>,
    warnings: Vec<Problem>,
}

impl<'a> Document<'a> {
    pub fn new(file: String, text: &'a str, environment: Environment<'a>, problems: Vec<Problem>) -> Document<'a> {
        let text = text.trim_start_matches('\u{feff}');
        let (substitution, unset, offsets, left_out, warnings) = Default::default();
        Document { environment, substitution, unset, file, text, offsets, left_out, problems, warnings }
    }

    /// Reports a fault, unless it may only follow from a value that was already reported and left out.
    pub fn report(&mut self, path: &KeyPath, fault: Fault) {
        if self.problems.len() < MAX_PROBLEMS && !self.has_gap(path) {
            let problem = self.locate(path, fault);
            if !self.problems.contains(&problem) {
                self.problems.push(problem);
            }
        }
    }

    /// The value, or `None` with the fault reported.
    pub fn accept<T>(&mut self, path: &KeyPath, result: Result<T, Fault>) -> Option<T> {
        result.map_err(|fault| self.report(path, fault)).ok()
    }

    pub fn warn(&mut self, path: &KeyPath, fault: Fault) {
        if self.warnings.len() < MAX_PROBLEMS {
            let warning = self.locate(path, fault);
            if !self.warnings.contains(&warning) {
                self.warnings.push(warning);
            }
        }
    }

    /// Whether a value has been left out at or below `path`, so that something may only seem to be missing.
    pub fn has_gap(&self, path: &KeyPath) -> bool {
        self.left_out.iter().any(|gone| gone.is_within(path))
    }

    /// The places at or below `path` that were left out for an unset variable, with its name.
    pub fn unset_within(&self, path: &KeyPath) -> impl Iterator<Item = (&KeyPath, &String)> {
        self.unset.range(path..).take_while(move |(at, _)| at.is_within(path))
    }

    /// A map's entries in the order in which they are written.
    pub fn in_file_order<'m, T>(&self, path: &KeyPath, map: &'m BTreeMap<String, T>) -> Vec<(&'m str, &'m T)> {
        let mut entries: Vec<_> = map.iter().map(|(key, value)| (key.as_str(), value)).collect();
        entries.sort_by_cached_key(|(key, _)| self.offsets.get(&path.key(key)));
        entries
    }

    /// The warnings, if there was no problem.
    pub fn finish(mut self) -> Result<Vec<Problem>, ConfigError> {
        if self.problems.is_empty() {
            self.warnings.extend(self.environment.shadowed());
            return Ok(self.warnings);
        }
        self.problems.sort_by(|a, b| (&a.file, a.place).cmp(&(&b.file, b.place)));
        Err(ConfigError { problems: self.problems })
    }

    /// Places a fault at its value, or at the nearest enclosing one that is written.
    fn locate(&self, path: &KeyPath, fault: Fault) -> Problem {
        let offset = (1..=path.0.len()).rev().find_map(|length| self.offsets.get(&KeyPath(path.0[..length].to_vec())));
        fault.at(&self.file, offset.map(|&offset| self.place(offset)))
    }

    fn place(&self, offset: usize) -> (usize, usize) {
        let before = self.text.get(..offset).unwrap_or(self.text).replace("\r\n", "\n");
        let mut lines = before.split(['\n', '\r']);
        (lines.clone().count(), lines.next_back().map_or(0, |line| line.chars().count()) + 1)
    }
}
