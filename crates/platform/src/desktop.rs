//! The conventions of the user's desktop and terminal.

use std::os::fd::AsFd;

const IS_MACOS: bool = cfg!(target_os = "macos");

/// The program that opens a URL in the default browser.
pub const URL_OPENER: &str = if IS_MACOS { "open" } else { "xdg-open" };
/// Services are managed by launchd, not systemd.
pub const USES_LAUNCHD: bool = IS_MACOS;

pub fn can_open_browser() -> bool {
    let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    IS_MACOS || ["DISPLAY", "WAYLAND_DISPLAY", "BROWSER"].into_iter().any(is_set)
}

/// In columns; `None` if `stream` is not a terminal.
pub fn get_terminal_width(stream: impl AsFd) -> Option<usize> {
    terminal_size::terminal_size_of(stream).map(|(width, _)| width.0.into())
}
