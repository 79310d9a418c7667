//! Liveness, termination, sessions and open files of processes.

use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::io::Errno;
use rustix::process::{Pid, Signal, getuid, kill_process, setsid, test_kill_process};

/// Rejects 0 and values that `kill` would take as a process group.
fn to_pid(pid: u32) -> Result<Pid, Errno> {
    i32::try_from(pid).ok().and_then(Pid::from_raw).ok_or(Errno::SRCH)
}

/// Whether any user's process has this id.
pub fn is_running(pid: u32) -> bool {
    to_pid(pid).and_then(test_kill_process) != Err(Errno::SRCH)
}

/// Whether a process has this id and the current user may signal it.
pub fn can_signal(pid: u32) -> bool {
    to_pid(pid).and_then(test_kill_process).is_ok()
}

pub fn send_sigterm(pid: u32) -> io::Result<()> {
    Ok(kill_process(to_pid(pid)?, Signal::TERM)?)
}

/// Starts a new session, which has no controlling terminal.
pub fn detach_from_terminal() -> io::Result<()> {
    setsid()?;
    Ok(())
}

/// Keeps the terminal's Ctrl-C from reaching the child.
pub fn use_own_process_group(command: &mut tokio::process::Command) {
    command.process_group(0);
}

pub fn get_user_id() -> u32 {
    getuid().as_raw()
}

/// Finds the files whose name starts with `name_prefix` that processes of this program have open, even if they were
/// moved or deleted. Returns each process id with a path that opens the file. Without `/proc` it finds none.
pub fn find_open_files(name_prefix: &str) -> Vec<(u32, PathBuf)> {
    let read_program_name = |process: &Path| fs::read(process.join("comm")).ok();
    let list_directory = |path: &Path| fs::read_dir(path).into_iter().flatten().flatten().map(|entry| entry.path());
    // The link to a deleted file ends in " (deleted)".
    let has_prefix = |link: &PathBuf| {
        let target = fs::read_link(link).unwrap_or_default();
        target.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(name_prefix.as_bytes()))
    };
    let (own_name, mut files) = (read_program_name(Path::new("/proc/self")), Vec::new());
    for process in list_directory(Path::new("/proc")) {
        if let Some(pid) = process.file_name().and_then(|name| name.to_str()?.parse::<u32>().ok())
            && read_program_name(&process) == own_name
        {
            files.extend(list_directory(&process.join("fd")).filter(has_prefix).map(|link| (pid, link)));
        }
    }
    files
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_that_means_a_process_group_is_no_process() {
        assert!(is_running(std::process::id()) && can_signal(std::process::id()));
        assert!([0, 1 << 31, u32::MAX].iter().all(|&pid| !is_running(pid) && !can_signal(pid)));
    }
}
