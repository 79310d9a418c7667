//! Evaluates the entries of pinchhit's `.env`.

use std::path::Path;

use super::{Substitution, Variables};
use crate::dotenv::{Segment, SyntaxError, normalize_text, parse_shell_entries};
use crate::problem::{Fault, MAX_PROBLEMS, Problem};

/// Returns the variables of the valid entries, and a problem for each invalid one.
pub(super) fn evaluate_file(text: &str, path: &Path, process: &Variables) -> (Variables, Vec<Problem>) {
    let (mut variables, mut problems, substitution) = (Variables::new(), Vec::new(), Substitution::default());
    for entry in parse_shell_entries(&normalize_text(text)) {
        let get_variable = |name: &str| process.get(name).or_else(|| variables.get(name));
        let segments = entry.value.map_err(describe_error);
        match segments.and_then(|segments| expand_segments(&segments, &substitution, get_variable)) {
            Ok(value) => drop(variables.insert(entry.name.to_owned(), value)),
            Err(fault) => problems.push(fault.at(path.display(), Some((entry.line_number, 1)))),
        }
        if problems.len() == MAX_PROBLEMS {
            break;
        }
    }
    variables.values_mut().for_each(|value| *value = value.trim().to_owned());
    (variables, problems)
}

/// As in a shell, an unset or empty variable expands to the text after `:-`, or to nothing.
fn expand_segments<'v>(
    segments: &[Segment],
    substitution: &Substitution,
    get_variable: impl Fn(&str) -> Option<&'v String>,
) -> Result<String, Fault> {
    let mut value = String::new();
    for segment in segments {
        value.push_str(match segment {
            Segment::Literal(text) => text,
            Segment::Reference(reference) => {
                let (name, default) = reference.split_once(":-").unwrap_or((reference, ""));
                let variable = substitution.admit(|| get_variable(name)).map_err(|_| Substitution::too_much())?;
                variable.filter(|variable| !variable.is_empty()).map_or(default, String::as_str)
            }
        });
    }
    Ok(value)
}

fn describe_error(error: SyntaxError) -> Fault {
    let remedy = "write NAME=value, with the value in single quotes if it contains a space, quote or backslash";
    Fault::new(format!("this line is not a variable: {error}"), remedy)
}
