//! Puts variables' values into a file's texts, up to a limit.

use std::cell::Cell;

use super::is_variable_name;
use crate::problem::Fault;

/// Unbounded, a few lines that each repeat the one before would fill the memory.
const MOST_BYTES: usize = 8 << 20;

pub enum Unfilled {
    /// The first variable that is not set.
    Unset(String),
    TooMuch,
}

/// One for each file, whose texts share the limit.
#[derive(Default)]
pub struct Substitution {
    bytes: Cell<usize>,
}

impl Substitution {
    /// Replaces each `${NAME}`; `$${NAME}` stands for that text itself.
    pub fn fill(&self, text: &str, mut value_of: impl FnMut(&str) -> Option<String>) -> Result<String, Unfilled> {
        let mut pieces = text.split("${");
        let mut result = pieces.next().unwrap_or_default().to_owned();
        let mut escaped = result.ends_with('$');
        for piece in pieces {
            match piece.split_once('}').filter(|(name, _)| is_variable_name(name)) {
                Some(_) if escaped => result.extend(["{", piece]),
                Some((name, rest)) => {
                    let value = self.admit(|| value_of(name))?.ok_or_else(|| Unfilled::Unset(name.to_owned()))?;
                    result.extend([value.as_str(), rest]);
                }
                None => result.extend(["${", piece]),
            }
            escaped = piece.ends_with('$');
        }
        Ok(result)
    }

    /// Counts a value against the limit. Once that is passed, no more are even fetched.
    pub(super) fn admit<V: AsRef<str>>(&self, fetch: impl FnOnce() -> Option<V>) -> Result<Option<V>, Unfilled> {
        let value = (self.bytes.get() <= MOST_BYTES).then(fetch).flatten();
        self.bytes.update(|bytes| bytes + value.as_ref().map_or(0, |value| value.as_ref().len()));
        if self.bytes.get() > MOST_BYTES { Err(Unfilled::TooMuch) } else { Ok(value) }
    }

    pub(crate) fn too_much() -> Fault {
        let message = format!("the values that variables put into this file come to over {} MiB", MOST_BYTES >> 20);
        Fault::new(message, "use fewer `${NAME}`, or shorter values")
    }
}
