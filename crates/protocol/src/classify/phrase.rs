//! Phrases over words, so that `rate_limit_exceeded`, `RateLimitExceeded` and "Rate limit exceeded" read alike.
//!
//! A list of phrases is separated by commas, and a phrase's terms by spaces. In a term:
//!
//! | written | matches |
//! |---|---|
//! | `a\|b_c` | the word "a", or the words "b c" |
//! | `exceed*` | a word that starts so |
//! | `is?` | the term, or nothing |
//! | `MONEY` | any word that the glossary lists under that name |
//! | `#` | a number |
//! | `..` | up to eight words of the same sentence |
//!
//! Each Chinese character is a word. Regular expressions could do the same, at the cost of megabytes and of a
//! pause for compiling them in the middle of the first failover.

use super::glossary::GLOSSARY;

const LONGEST_GAP: usize = 8;
/// An error makes its point early. What follows is a stack trace or an echo.
const MOST_WORDS_PER_TEXT: usize = 250;
const FULL_STOP: &str = ".";
const NEGATIONS: [(&str, &str); 4] =
    [("cannot", "can not"), ("Cannot", "can not"), ("an't", "an not"), ("n't", " not")];

/// Lower-case words, with a full stop after each sentence.
pub struct Words(Vec<String>);

impl Words {
    pub fn of(texts: impl Iterator<Item = impl AsRef<str>>) -> Self {
        let sentences = |text: &str| {
            let plain =
                NEGATIONS.iter().fold(text.replace('’', "'"), |text, (short, long)| text.replace(short, long));
            let words = split(&plain).take(MOST_WORDS_PER_TEXT).map(str::to_lowercase);
            words.chain([FULL_STOP.to_owned()]).collect::<Vec<_>>()
        };
        Self(texts.flat_map(|text| sentences(text.as_ref())).collect())
    }
}

/// Splits at punctuation, between letters and digits, and at the humps of `camelCase` and `APIError`.
fn split(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        loop {
            let first = text.chars().next()?;
            let bytes = text.as_bytes();
            let run =
                |from: usize, test: fn(&u8) -> bool| from + bytes[from..].iter().take_while(|byte| test(byte)).count();
            let length = match first {
                '0'..='9' => run(1, |byte| byte.is_ascii_digit()),
                'a'..='z' => run(1, u8::is_ascii_lowercase),
                'A'..='Z' => match run(1, u8::is_ascii_uppercase) {
                    1 => run(1, u8::is_ascii_lowercase),
                    capitals => capitals - usize::from(bytes.get(capitals).is_some_and(u8::is_ascii_lowercase)),
                },
                other => other.len_utf8(),
            };
            let (word, rest) = text.split_at(length);
            text = rest;
            match first {
                '.' | '!' | '?' if rest.starts_with(char::is_whitespace) => return Some(FULL_STOP),
                '。' | '！' => return Some(FULL_STOP),
                _ if first.is_alphanumeric() => return Some(word),
                _ => {}
            }
        }
    })
}

pub struct Phrases(Vec<Vec<Term>>);

enum Term {
    Gap,
    OneOf { choices: Vec<Vec<&'static str>>, optional: bool },
}

impl Phrases {
    pub fn parse(list: &'static str) -> Self {
        let phrases = list.split(',').map(|phrase| phrase.split_whitespace().map(Term::parse).collect::<Vec<_>>());
        Self(phrases.filter(|terms| !terms.is_empty()).collect())
    }

    pub fn occur_in(&self, Words(words): &Words) -> bool {
        self.0.iter().any(|terms| (0..words.len()).any(|start| begins(&words[start..], terms)))
    }
}

impl Term {
    fn parse(term: &'static str) -> Self {
        if term == ".." {
            return Term::Gap;
        }
        let defined = |choice| GLOSSARY.iter().find(|(name, _)| *name == choice).map_or(choice, |&(_, words)| words);
        let words = |choice: &'static str| {
            if choice.is_ascii() { choice.split('_').collect() } else { split(choice).collect() }
        };
        let choices = term.trim_end_matches('?').split('|').flat_map(|choice| defined(choice).split('|'));
        Term::OneOf { choices: choices.map(words).collect(), optional: term.ends_with('?') }
    }
}

fn begins(words: &[String], terms: &[Term]) -> bool {
    match terms {
        [] => true,
        [Term::Gap, rest @ ..] => {
            let sentence = words.iter().take(LONGEST_GAP).take_while(|word| *word != FULL_STOP).count();
            (0..=sentence).any(|skipped| begins(&words[skipped..], rest))
        }
        [Term::OneOf { choices, optional }, rest @ ..] => {
            let fits = |choice: &Vec<&str>| {
                words.split_at_checked(choice.len()).is_some_and(|(head, tail)| {
                    head.iter().zip(choice).all(|(word, pattern)| is_match(word, pattern)) && begins(tail, rest)
                })
            };
            choices.iter().any(fits) || (*optional && begins(words, rest))
        }
    }
}

fn is_match(word: &str, pattern: &str) -> bool {
    match pattern.as_bytes() {
        b"#" => word.starts_with(|first: char| first.is_ascii_digit()),
        [stem @ .., b'*'] => word.as_bytes().starts_with(stem),
        whole => word.as_bytes() == whole,
    }
}
