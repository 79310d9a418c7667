use std::fs;

use config::{Environment, Problem};

use super::{KEYS, Scratch, file};

/// The value of `X`, and the problems.
fn read(text: &str) -> (Option<String>, Vec<Problem>) {
    let scratch = Scratch::new(&[("GIVEN", "process")]);
    fs::write(scratch.home().env_file(), text).unwrap();
    let (environment, problems) = Environment::read(&scratch.variables, &scratch.home().env_file());
    (environment.saved("X").map(str::to_owned), problems)
}

fn lines(problems: &[Problem]) -> Vec<usize> {
    problems.iter().map(|problem| problem.place.unwrap().0).collect()
}

#[test]
fn only_a_braced_name_outside_single_quotes_is_expanded() {
    for (written, meant) in [
        ("${A}-${A}", "a-a"),
        (r#""${A} b" # ${A"#, "a b"),
        ("'${A}'", "${A}"),
        (r"\${A}", "${A}"),
        ("'${A}'${A}'$'", "${A}a$"),
        ("'${}$A${}'", "${}$A${}"),
        ("pa$A$$", "pa$A$$"),
        (r"pa\$word", "pa$word"),
        ("${GIVEN}", "process"),
        ("<${UNSET}${LATER}>", "<>"),
        ("${UNSET:-d}${A:-d}", "da"),
        ("${QUOTED}", "${A}"),
        ("'two\n  # lines'", "two\n  # lines"),
    ] {
        let text = format!("A=a\nGIVEN=file\nQUOTED='${{A}}'\n  # note\n\n  X={written}\nLATER=b ");
        assert_eq!(read(&text), (Some(meant.to_owned()), Vec::new()), "{written}");
    }
}

#[test]
fn each_bad_line_is_named_and_the_rest_is_read() {
    let (value, problems) = read("# a b\nA=a b\nB='\n\n'\nA=a b\nC=${A\nX=é\nD='open\n");
    assert_eq!((value.as_deref(), lines(&problems)), (Some("é"), vec![2, 6, 7, 9]));
    assert_eq!(read(&"?\n".repeat(1 << 20)).1.len(), 50);
}

#[test]
fn indentation_before_a_long_value_costs_only_its_length() {
    let text = format!("{}X='{}x'", " ".repeat(1 << 20), "\n".repeat(1 << 20));
    assert_eq!(read(&text), (Some("x".to_owned()), Vec::new()));
}

#[test]
fn variables_put_at_most_eight_mebibytes_into_a_file() {
    // Each line doubles the value, so the first n put in 2^(n+1) - 2 bytes.
    let doubling = |times| format!("X=x\n{}", "X=${X}${X}\n".repeat(times));
    let (value, problems) = read(&doubling(22));
    assert_eq!((value.unwrap().len(), problems), (1 << 22, Vec::new()));
    let problem = &read(&doubling(64)).1[0];
    assert!(problem.place == Some((24, 1)) && problem.message.contains("over 8 MiB"), "{problem}");

    let scratch = Scratch::new(KEYS);
    fs::write(scratch.home().env_file(), doubling(20)).unwrap();
    let with_keys = |count| {
        let entry = format!("p: {{ baseUrl: 'http://lab/v1', apiKey: [{}] }}", "'${X}',".repeat(count));
        scratch.load(file(&entry, "'p/m'")).map(drop).map_err(|error| error.to_string())
    };
    assert_eq!(with_keys(8), Ok(()));
    assert!([9, 10_000].iter().all(|&count| with_keys(count).unwrap_err().contains("over 8 MiB")));
}

#[test]
fn shell_syntax_around_a_value_is_not_part_of_it() {
    for (text, expected) in [
        (r#"export X="sk-1";"#, "sk-1"),
        ("export\tX='sk-1' ; # note", "sk-1"),
        ("X=sk-1;\r\n", "sk-1"),
        ("\u{feff}X = sk-1\t\r", "sk-1"),
        ("X=a;b#c;#d", "a;b#c;#d"),
        (r"X=a\;", "a;"),
        ("X='a;'", "a;"),
        (r"X='C:\keys\'", r"C:\keys\"),
        (r#"X="a\"b\d\n.""#, "a\"b\\d\n."),
        ("X=a\\\nb", "ab"),
        ("X=${UNSET:-pa$word}", "pa$word"),
        (r#"X=${UNSET:-"a b"}"#, "a b"),
        ("X=first\nX=last", "last"),
    ] {
        assert_eq!(read(text), (Some(expected.to_owned()), Vec::new()), "{text}");
    }
}

#[test]
fn another_program_s_entry_is_ignored() {
    for entry in ["my.app-name=x", "my.app-name=it's two words", "my-app='a\nX=inside\nb'", "my.app=${"] {
        assert_eq!(read(&format!("X=1\n{entry}\nY='2'")), (Some("1".to_owned()), Vec::new()), "{entry}");
    }
}

#[test]
fn the_lines_after_an_unclosed_quote_are_read() {
    let (value, problems) = read("A=\"unclosed\nX=1\n");
    assert_eq!((value.as_deref(), lines(&problems)), (Some("1"), vec![1]));
}
