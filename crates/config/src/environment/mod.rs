//! Variables: the process's, then those of a `.env` file.

mod env_file;
mod substitution;

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

pub use self::substitution::{Substitution, Unfilled};
use crate::files;
use crate::problem::{Fault, Problem};

pub type Variables = HashMap<String, String>;

/// This process's variables, without any that are not Unicode.
pub fn process_variables() -> Variables {
    std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok())).collect()
}

pub struct Environment<'a> {
    process: &'a Variables,
    saved: Variables,
    file: PathBuf,
    used: BTreeSet<String>,
}

impl<'a> Environment<'a> {
    /// Reads what it can of `file`, which need not exist, and reports the rest.
    pub fn read(process: &'a Variables, file: &Path) -> (Environment<'a>, Vec<Problem>) {
        let (saved, problems) = match files::read_text(file) {
            Ok(text) => env_file::evaluate_file(&text.unwrap_or_default(), file, process),
            Err(error) => {
                let fault = Fault::new(format!("cannot read it: {error}"), "mend the file, or remove it");
                (Variables::new(), vec![fault.at(file.display(), None)])
            }
        };
        (Environment { process, saved, file: file.to_owned(), used: BTreeSet::new() }, problems)
    }

    /// A variable's value. An empty one counts as unset.
    pub fn get(&self, name: &str) -> Option<&str> {
        filled(self.process, name).or_else(|| self.saved(name))
    }

    /// A variable's value in the file alone.
    pub fn saved(&self, name: &str) -> Option<&str> {
        filled(&self.saved, name)
    }

    /// Like `get`, and remembers that the configuration depends on the variable.
    pub(crate) fn take(&mut self, name: &str) -> Option<String> {
        let value = self.get(name)?.to_owned();
        self.used.insert(name.to_owned());
        Some(value)
    }

    pub(crate) fn unset(&self, name: &str) -> Fault {
        Fault::new(format!("{name} is not set"), format!("add {name}=… to {}, or export it", self.file.display()))
    }

    pub(crate) fn used(&self) -> Vec<String> {
        self.used.iter().cloned().collect()
    }

    /// Someone who saves a new key in the file must learn that the old one still wins.
    pub(crate) fn shadowed(&self) -> impl Iterator<Item = Problem> {
        self.used.iter().filter(|name| self.saved(name).is_some_and(|saved| Some(saved) != self.get(name))).map(
            |name| {
                let message = format!("{name} is not read from here, because the environment has another value");
                Fault::new(message, format!("unset {name} where pinchhit is started")).at(self.file.display(), None)
            },
        )
    }
}

fn filled<'v>(variables: &'v Variables, name: &str) -> Option<&'v str> {
    variables.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
}

/// Refuses a credential that was meant to be a variable. Taken as it stands, it would make a token that anyone can guess.
pub(crate) fn refuse_unexpanded(text: &str) -> Result<(), Fault> {
    let is_meant_as_variable = |after_dollar: &str| match after_dollar.strip_prefix('{') {
        Some(braced) => !braced.split_once('}').is_some_and(|(name, _)| is_variable_name(name)),
        None => is_usual_variable_name(after_dollar),
    };
    if text.split_whitespace().filter_map(|word| word.strip_prefix('$')).any(is_meant_as_variable) {
        let remedy = "write ${NAME}, with nothing but the name between the braces; a default goes in .env";
        return Err(Fault::new("this looks like a variable, but would be used as it is written", remedy));
    }
    Ok(())
}

/// Upper case, and so unlikely to be a secret that merely looks like a name.
pub fn is_usual_variable_name(name: &str) -> bool {
    is_variable_name(name) && !name.contains(|c: char| c.is_ascii_lowercase())
}

fn is_variable_name(name: &str) -> bool {
    !name.is_empty()
        && !name.starts_with(|c: char| c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}
