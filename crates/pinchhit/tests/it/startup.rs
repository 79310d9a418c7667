//! Commands that run while a gateway starts.

use std::net::{TcpListener, TcpStream};
use std::process::Stdio;
use std::time::Duration;

use crate::harness::{Rig, wait_until};

#[tokio::test]
async fn a_command_finds_the_gateway_as_soon_as_its_port_is_open() {
    let mut rig = Rig::stopped().await;
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    rig.config["gateway"]["port"] = address.port().into();
    rig.save_config();
    // The gateway opens this database after its port and before it writes `gateway.json`.
    let database = rusqlite::Connection::open(rig.home().database_file()).unwrap();
    database.execute_batch("BEGIN EXCLUSIVE").unwrap();
    let mut serve = tokio::process::Command::from(rig.command());
    let gateway = serve.arg("serve").stderr(Stdio::null()).kill_on_drop(true).spawn().unwrap();
    wait_until("the port", async || TcpStream::connect(address).ok()).await;

    let unlock_database = async {
        tokio::time::sleep(Duration::from_millis(500)).await;
        drop(database);
    };
    let (output, ()) = tokio::join!(rig.cli(&["status", "--json"]), unlock_database);
    assert!(output.status.success(), "{output:?}");
    let status: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(status["pid"], gateway.id().unwrap());
}
