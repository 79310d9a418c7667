//! A value in the syntax of the `dotenv` package for Node.js.

use super::{get_first_line, is_line_end};

/// An unquoted value may contain spaces, and ends at `#`.
pub(super) fn take_value(input: &mut &str) -> String {
    take_quoted_value(input)
        .unwrap_or_else(|| get_first_line(input).split('#').next().unwrap_or_default().trim().into())
}

fn take_quoted_value(input: &mut &str) -> Option<String> {
    let quote = input.chars().next().filter(|c| ['"', '\'', '`'].contains(c))?;
    let (value, rest) = input[1..].split_once(quote)?;
    // The quote that was found on a later line may open another entry's value.
    if value.contains('\n') && !is_line_end(rest) {
        return None;
    }
    *input = rest;
    Some(if quote == '"' { value.replace("\\n", "\n").replace("\\r", "\r") } else { value.to_owned() })
}

#[cfg(test)]
mod tests {
    use crate::dotenv::parse_node_entries;

    #[test]
    fn values_are_unquoted_and_not_expanded() {
        let text = "A=two words # note\nnot an assignment\nexport B = '${A}#';\nC=\"x\nD=y\\n\"\nE='open\nF='f'";
        let entries: Vec<_> = parse_node_entries(text).map(|entry| format!("{}:{}", entry.name, entry.value)).collect();
        assert_eq!(entries, ["A:two words", "B:${A}#", "C:x\nD=y\n", "E:'open", "F:f"]);
    }
}
