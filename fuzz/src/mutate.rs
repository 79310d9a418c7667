//! Changes inputs along their JSON, since nearly every change to bare bytes ends at the scan.

use std::ops::Range;
use std::sync::LazyLock;

use fastrand::Rng;
use json::{Index, Kind, Value};

const PLAIN_VALUES: [&str; 12] =
    ["null", "true", "false", "0", "1", "-1", "18446744073709551615", "1e999", "\"\"", "\" \"", "[]", "{}"];

/// The dictionary's entries that are also JSON strings.
static WORDS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let dictionary = std::fs::read_to_string(std::env::var("FUZZ_DICTIONARY").unwrap()).unwrap();
    dictionary.lines().filter(|line| line.starts_with('"') && !line.contains("\\x")).map(String::from).collect()
});

pub fn mutate(data: &mut [u8], size: usize, max_size: usize, seed: u32) -> usize {
    let mut rng = Rng::with_seed(seed.into());
    let input = &data[..size];
    let change = match rng.u8(..10) {
        0 => turn_knob(input, &mut rng),
        1 => copy_event(input, &mut rng),
        2..8 => change_value(input, &mut rng),
        _ => None,
    };
    match change.map(|(old, new)| [&input[..old.start], &new, &input[old.end..]].concat()) {
        Some(changed) if changed.len() <= max_size => {
            data[..changed.len()].copy_from_slice(&changed);
            changed.len()
        }
        _ => libfuzzer_sys::fuzzer_mutate(data, size, max_size),
    }
}

/// What to take out, and what to put there.
type Change = (Range<usize>, Vec<u8>);

fn turn_knob(input: &[u8], rng: &mut Rng) -> Option<Change> {
    let at = rng.choice(0..input.iter().position(|&byte| byte == b'\n')?)?;
    Some((at..at + 1, vec![rng.u8(b'0'..b'P')]))
}

fn copy_event(input: &[u8], rng: &mut Rng) -> Option<Change> {
    let ends: Vec<_> = (2..=input.len()).filter(|&end| input[..end].ends_with(b"\n\n")).collect();
    let (from, to) = (rng.choice(ends.windows(2))?, *rng.choice(&ends)?);
    Some(if rng.bool() { (to..to, input[from[0]..from[1]].to_vec()) } else { (from[0]..from[1], Vec::new()) })
}

fn change_value(input: &[u8], rng: &mut Rng) -> Option<Change> {
    let values = values(input);
    let (kind, span) = rng.choice(&values)?.clone();
    let new = match rng.u8(..3) {
        0 => rng.choice(PLAIN_VALUES)?.as_bytes(),
        1 => rng.choice(&*WORDS)?.as_bytes(),
        _ => &input[rng.choice(&values)?.1.clone()],
    };
    let (inside, comma) = (span.start + 1..span.start + 1, if span.len() > 2 { "," } else { "" }.as_bytes());
    Some(match kind {
        Kind::Array if rng.bool() => (inside, [new, comma].concat()),
        Kind::Object if rng.bool() => (inside, [rng.choice(&*WORDS)?.as_bytes(), b":", new, comma].concat()),
        _ => (span, new.to_vec()),
    })
}

/// Every value in each line that ends in a JSON object.
fn values(input: &[u8]) -> Vec<(Kind, Range<usize>)> {
    fn list(value: Value<'_>, offset: usize, found: &mut Vec<(Kind, Range<usize>)>) {
        found.push((value.kind(), offset + value.span().start..offset + value.span().end));
        value.children().for_each(|child| list(child, offset, found));
    }
    let (mut found, mut index, mut offset) = (Vec::new(), Index::default(), 0);
    for line in input.split_inclusive(|&byte| byte == b'\n') {
        if let Some(start) = line.iter().position(|&byte| byte == b'{')
            && let Ok(value) = index.parse(&line[start..])
        {
            list(value, offset + start, &mut found);
        }
        offset += line.len();
    }
    found
}
