//! No service is installed: the files go to a scratch home, and `systemctl` is a stand-in.
#![cfg(target_os = "linux")]

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use serde_json::json;

use super::{StopAtEnd, put_on_path, run};
use crate::harness::{KEY_B, Rig};

/// Notes its calls, and runs the unit's command with none of the shell's variables.
const SYSTEMCTL: &str = r#"#!/bin/sh
echo "$*" >> "$HOME/calls"
command=$(sed -n 's/^ExecStart=":/"/p' "$HOME/.config/systemd/user/pinchhit.service" 2>/dev/null)
case $2 in
  restart) (exec >/dev/null 2>&1; cd /; eval "exec env -i $command") & ;;
  disable) eval "$(echo "$command" | sed 's/"serve"/gateway stop/')" ;;
esac
"#;

async fn with_systemctl(script: &str) -> Rig {
    let mut rig = Rig::stopped().await;
    rig.config["models"]["providers"]["b"]["apiKey"] = json!("${B_KEY}");
    rig.save_config();
    put_on_path(&mut rig, "systemctl", script);
    rig.variables.extend([("B_KEY".into(), KEY_B.into()), ("UNRELATED".into(), "private".into())]);
    rig
}

fn unit(rig: &Rig) -> PathBuf {
    rig.scratch().join(".config/systemd/user/pinchhit.service")
}

#[tokio::test]
async fn the_service_works_without_the_shell_s_variables() {
    let rig = with_systemctl(SYSTEMCTL).await;
    let _stop = StopAtEnd::of(&rig);
    run(&rig, "gateway install").await.reports(2, &["copy B_KEY"]);
    assert!(!unit(&rig).exists() && !rig.home().env_file().exists());

    run(&rig, "gateway start").await.says(&[]);
    for _ in 0..2 {
        let ran = run(&rig, "gateway install --yes").await.says(&["a/a1 → a/a2 → b/b1", "enable-linger"]);
        assert!(!ran.out.contains(KEY_B));
        assert_eq!(fs::read_to_string(rig.home().env_file()).unwrap(), format!("B_KEY='{KEY_B}'\n"));
    }
    assert_eq!(rig.home().env_file().metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let text = fs::read_to_string(unit(&rig)).unwrap();
    assert!(!text.contains(KEY_B) && !text.contains("private"), "{text}");
    run(&rig, "chat hi --model b/b1").await.says(&[]);
    assert_eq!(rig.sim.calls().pop().unwrap().key.unwrap(), KEY_B);

    fs::remove_file(rig.scratch().join("calls")).unwrap();
    run(&rig, "gateway restart --port 0").await.fails(2, &["service"]);
    run(&rig, "gateway restart").await.says(&["is running at"]);
    run(&rig, "gateway install --yes --home other --config .pinchhit/pinchhit.json").await.fails(1, &["is not for"]);
    run(&rig, "gateway uninstall").await.says(&["removed"]);
    run(&rig, "gateway uninstall").await.says(&["No service"]);
    run(&rig, "status").await.fails(3, &[]);
    assert_eq!(
        fs::read_to_string(rig.scratch().join("calls")).unwrap(),
        "--user restart pinchhit.service\n--user disable --now pinchhit.service\n--user daemon-reload\n"
    );
}

#[tokio::test]
async fn without_a_service_manager_nothing_is_written() {
    let rig = with_systemctl("#!/bin/sh\necho 'Failed to connect to bus' >&2; exit 1").await;
    run(&rig, "gateway install --yes").await.fails(1, &["Failed to connect to bus", "gateway start"]);
    run(&rig, "gateway install --print launchd").await.says(&["<string>serve</string>"]);
    assert!(!unit(&rig).exists() && !rig.home().env_file().exists());
}

#[tokio::test]
async fn a_gateway_in_another_folder_gets_certificate_paths_in_full() {
    let mut rig = Rig::stopped().await;
    let _stop = StopAtEnd::of(&rig);
    rig.save_config();
    rig.variables.extend([("SSL_CERT_FILE".into(), "./c:a.pem".into()), ("SSL_CERT_DIR".into(), "/etc/a:b".into())]);
    let here = rig.scratch().canonicalize().unwrap().display().to_string();
    let wanted = [&*format!("SSL_CERT_FILE={here}/c:a.pem"), &format!("SSL_CERT_DIR=/etc/a:{here}/b")];
    run(&rig, "gateway install --print systemd").await.says(&wanted);
    run(&rig, "gateway start").await.says(&[]);
    let pid = &run(&rig, "status --json").await.json()["pid"];
    let environment = fs::read_to_string(format!("/proc/{pid}/environ")).unwrap();
    assert!(wanted.iter().all(|line| environment.contains(line)), "{environment}");
}
