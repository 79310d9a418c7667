//! JSON without a tree: one validating scan notes where each value lies, and a writer splices those bytes.
//!
//! The grammar is RFC 8259's. Half a surrogate pair (`\ud83d`), which JavaScript clients send when they shorten a
//! text, is accepted and decodes to U+FFFD. Keys are compared decoded, and the last of two equal keys wins.

mod edits;
mod escapes;
mod nested;
mod scan;
mod string;
mod string_end;
mod surrogates;
mod value;
mod write;

pub use edits::Edits;
pub use escapes::escape_into;
pub use scan::{Document, Error, Index, MAX_DEPTH, MAX_VALUES};
pub use string::Str;
pub use string_end::closing_quote;
pub use surrogates::replace_lone_surrogates;
pub use value::same_in_either_case;
pub use value::{Items, Kind, Members, Value};
pub use write::{Pieces, ToJson, Writer};
