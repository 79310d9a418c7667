//! Adding variables to a `.env` file.

use std::io;
use std::path::Path;

use crate::{dotenv, files};

/// Sets each variable, keeps every other line, and leaves the file readable by its owner alone.
pub fn save_variables(file: &Path, variables: &[(String, String)]) -> io::Result<()> {
    if variables.is_empty() {
        return Ok(());
    }
    let failed = |error: io::Error| io::Error::new(error.kind(), format!("cannot write {}: {error}", file.display()));
    let old = files::read_text(file).map_err(failed)?.unwrap_or_default();
    files::replace_private(file, &with_variables(&old, variables)).map_err(failed)
}

/// A `.env` file's text with these variables set.
pub fn with_variables(old: &str, variables: &[(String, String)]) -> String {
    let newline = if old.contains("\r\n") { "\r\n" } else { "\n" };
    let text = dotenv::normalize_text(old);
    let (mut kept, mut offset) = (String::new(), 0);
    for entry in dotenv::parse_shell_entries(&text).filter(|entry| variables.iter().any(|(name, _)| name == entry.name))
    {
        kept.push_str(&text[offset..entry.span.start]);
        offset = text.len().min(entry.span.end + 1);
    }
    kept.push_str(&text[offset..]);
    let added = variables.iter().map(|(name, value)| {
        format!("{name}='{}'", value.split_inclusive(['\'', '\\']).map(quoted).collect::<String>())
    });
    kept.lines().map(str::to_owned).chain(added).map(|line| line + newline).collect()
}

/// A quote or backslash at the end goes outside the single quotes, where the parser reads it escaped.
fn quoted(piece: &str) -> String {
    match piece.strip_suffix(['\'', '\\']) {
        Some(plain) => format!(r"{plain}'\{}'", &piece[plain.len()..]),
        None => piece.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Environment, Variables};

    #[test]
    fn saved_values_read_back_exactly_and_other_lines_stay() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join(".env");
        std::fs::write(&file, "# mine\r\nexport KEY=old\r\nLONG='a\r\nb'\r\nOTHER=kept").unwrap();
        let awkward = r#"it's "${HOME}" pa$word \n # = \' \"#;
        save_variables(&file, &[("KEY".into(), awkward.into()), ("LONG".into(), "short".into())]).unwrap();

        let process = Variables::new();
        let (environment, problems) = Environment::read(&process, &file);
        assert_eq!(problems, []);
        assert_eq!(["KEY", "LONG", "OTHER"].map(|name| environment.get(name).unwrap()), [awkward, "short", "kept"]);
        let text = std::fs::read_to_string(&file).unwrap();
        assert!(text.starts_with("# mine\r\n") && !text.contains("old"), "{text}");
        assert_eq!(platform::fs::get_mode(&file).unwrap(), 0o600);
    }
}
