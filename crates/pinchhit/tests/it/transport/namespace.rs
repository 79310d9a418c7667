//! Runs a test in network and mount namespaces of its own.

use std::process::Command;

const MARKER_VARIABLE: &str = "PINCHHIT_TEST_NAMESPACE";

/// Outside the namespace, reruns the current test inside one and returns false. Inside, returns true, with only a
/// loopback interface, `hosts` as /etc/hosts, and 127.0.0.1 as the name server.
#[must_use]
pub fn enter_namespace(hosts: &str) -> bool {
    if std::env::var_os(MARKER_VARIABLE).is_none() {
        let mut command = Command::new("unshare");
        command.arg("-rnm").arg(std::env::current_exe().unwrap()).env(MARKER_VARIABLE, "1");
        let output = command.args(["--exact", std::thread::current().name().unwrap()]).output().unwrap();
        let printed = [output.stdout, output.stderr].concat();
        let printed = String::from_utf8_lossy(&printed);
        assert!(printed.contains("ok. 1 passed"), "{printed}");
        return false;
    }
    run_shell("ip link set lo up");
    for (name, content) in [
        ("hosts", hosts),
        ("host.conf", "multi on"),
        ("nsswitch.conf", "hosts: files dns"),
        ("resolv.conf", "nameserver 127.0.0.1\noptions timeout:30 attempts:5"),
    ] {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, format!("{content}\n")).unwrap();
        run_shell(&format!("[ ! -e /etc/{name} ] || mount --bind '{}' /etc/{name}", file.path().display()));
    }
    true
}

pub fn run_shell(script: &str) {
    let status = Command::new("sh").args(["-c", script]).env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin").status();
    assert!(status.unwrap().success(), "{script}");
}
