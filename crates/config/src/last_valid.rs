//! The copy of the last valid configuration file, from which a gateway starts while the file is invalid.
//!
//! The copy is the file's text, with `${NAME}` unexpanded. `.env` is not copied.

use std::io;
use std::path::{Path, PathBuf};

use secrecy::ExposeSecret;

use crate::environment::{Environment, Variables};
use crate::home::{Home, unwritable};
use crate::load::{Config, Source, load_on_port, parse_config};
use crate::{ConfigError, files};

/// The configuration that a gateway starts with.
pub struct StartupConfig {
    pub config: Config,
    /// Present if `config` comes from the copy: the errors in the real files, and the copy's path.
    pub error_message: Option<String>,
}

/// Like [`load_on_port`], but if the file or `.env` is invalid it loads the copy, with the valid lines of `.env`. If that
/// fails too, the error is the real file's. The copy is not used for `--model`, nor for a file that was deleted.
pub fn load_for_startup(
    source: &Source,
    home: &Home,
    variables: &Variables,
    port: Option<u16>,
) -> Result<StartupConfig, ConfigError> {
    let (error, path) = match (load_on_port(source, home, variables, port), source) {
        (Err(error), Source::File(path)) if path.exists() => (error, path),
        (result, _) => return result.map(|config| StartupConfig { config, error_message: None }),
    };
    let copy_path = get_copy_path(home, path);
    let Ok(Some(text)) = files::read_text(&copy_path) else { return Err(error) };
    let (environment, _) = Environment::read(variables, &home.env_file());
    let Ok(config) = parse_config(source, home, Some(path.clone()), &text, (environment, Vec::new()), port) else {
        return Err(error);
    };
    let error_message = Some(format!("{error}\nStarted from the last valid copy, {}", copy_path.display()));
    Ok(StartupConfig { config, error_message })
}

/// Saves the text that `config` was parsed from. Call it once `config` is in effect.
pub fn save_last_valid(config: &Config, home: &Home) -> io::Result<()> {
    let (Some(path), Some(text)) = (&config.file, &config.file_text) else { return Ok(()) };
    let (copy_path, text) = (get_copy_path(home, path), text.expose_secret());
    if files::read_text(&copy_path).is_ok_and(|saved| saved.as_deref() == Some(text)) {
        return Ok(());
    }
    files::replace_private(&copy_path, text).map_err(|error| unwritable(&copy_path, &error))
}

/// Each configuration path has its own copy.
fn get_copy_path(home: &Home, config_path: &Path) -> PathBuf {
    // Normalizes `a//b` and `a/./b`.
    let config_path: PathBuf = config_path.components().collect();
    let hash = xxhash_rust::xxh3::xxh3_64(config_path.as_os_str().as_encoded_bytes());
    home.folder().join("last-valid").join(format!("{hash:016x}.json"))
}
