//! Every OS-specific call: signals, locks, permissions and socket options.

pub mod desktop;
pub mod fs;
pub mod handover;
pub mod lock;
pub mod process;
pub mod signal;
pub mod socket;
mod thread;

pub use thread::run_blocking;
