//! Any text either loads, with every listed name usable, or is refused with words.
//!
//! What follows a line `.env` is that file. It is also saved as a value, which must read back as it is.

use std::fs;
use std::sync::LazyLock;

use config::{Environment, Home, Source, Variables};

const KEY: &str = "sk-7Hq2Lm9Xc4Vb8Nr1Tz6K";

static HOME: LazyLock<Home> = LazyLock::new(|| {
    let home = Home::at(format!("{}/target/home-{}", env!("CARGO_MANIFEST_DIR"), std::process::id()));
    home.create().unwrap();
    home
});

pub fn check(input: &[u8]) {
    let Ok(input) = str::from_utf8(input) else { return };
    let (text, saved) = input.split_once("\n.env\n").unwrap_or((input, ""));
    let variables =
        Variables::from([("OPENAI_API_KEY", KEY), ("N", "7")].map(|(name, value)| (name.into(), value.into())));
    write_env_file(saved);
    match config::load(&Source::Text(text.into()), &HOME, &variables) {
        Ok(config) => {
            for name in config.names() {
                assert!(config.resolve(name).is_some(), "{name} is listed, and cannot be asked for");
            }
        }
        Err(error) => assert!(!error.to_string().is_empty()),
    }
    // No text file holds a NUL, and every line end is read as LF.
    if !saved.trim().is_empty() && !saved.contains(['\0', '\r']) {
        write_env_file(&config::with_variables("", &[("SAVED".into(), saved.into())]));
        let (environment, problems) = Environment::read(&variables, &HOME.env_file());
        assert_eq!((environment.saved("SAVED"), problems), (Some(saved.trim()), Vec::new()));
    }
}

/// A new file each time: ext4 flushes one that is emptied and written again.
fn write_env_file(text: &str) {
    let _ = fs::remove_file(HOME.env_file());
    if !text.is_empty() {
        fs::write(HOME.env_file(), text).unwrap();
    }
}
