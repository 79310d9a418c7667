//! Uploads under a limit on address space.
#![cfg(target_os = "linux")]

use std::fs;

use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};
use serde_json::json;
use tokio::io::AsyncWriteExt;

use crate::harness::{Reply, Rig, wait_until};
use crate::limits::{announce, first_line};

async fn pid(rig: &Rig) -> i32 {
    rig.get("/api/status").await["pid"].as_i64().unwrap() as i32
}

/// Lets the gateway map this much more than it has now, or any amount.
fn allow(pid: i32, more: Option<u64>) {
    let statm = fs::read_to_string(format!("/proc/{pid}/statm")).unwrap();
    let mapped = statm.split(' ').next().unwrap().parse::<u64>().unwrap() * rustix::param::page_size() as u64;
    let limit = Rlimit { current: more.map(|more| mapped + more), ..getrlimit(Resource::As) };
    prlimit(Pid::from_raw(pid), Resource::As, limit).unwrap();
}

/// The allocator otherwise reserves address space by the gibibyte, ahead of any limit that a test sets.
async fn start_without_arenas() -> Rig {
    let mut rig = Rig::stopped().await;
    rig.variables.push(("MIMALLOC_ARENA_RESERVE".into(), "0".into()));
    rig.launch().await;
    rig
}

async fn ask_at_length(rig: &Rig, length: usize) -> Reply {
    rig.ask_with(json!({"user": "a".repeat(length)})).await
}

#[tokio::test]
async fn a_body_with_no_memory_is_refused_and_stalled_uploads_keep_none_from_others() {
    let rig = start_without_arenas().await;
    allow(pid(&rig).await, Some(30 << 20));
    let refused = ask_at_length(&rig, 40 << 20).await;
    assert!(refused.status == 503 && refused.error().unwrap().contains("cannot get memory"), "{refused:?}");

    let mut stalled = Vec::new();
    for _ in 0..5 {
        stalled.push(announce(&rig, 60 << 20).await);
        stalled.last_mut().unwrap().write_all(b"{").await.unwrap();
    }
    wait_until("room for a body", async || (ask_at_length(&rig, 3 << 20).await.status == 200).then_some(())).await;
    // It was not their time-out that made the room.
    stalled[0].write_all(&vec![b' '; 30 << 20]).await.unwrap();
    assert_eq!(first_line(&mut stalled[0]).await, "HTTP/1.1 503");
}

#[tokio::test]
async fn past_a_gibibyte_of_requests_the_next_is_refused_until_one_has_ended() {
    let rig = Rig::start().await;
    let status_path = format!("/proc/{}/status", pid(&rig).await);
    let (mut unfinished, nearly_all) = (Vec::new(), vec![b' '; (64 << 20) - 1]);
    for _ in 0..16 {
        unfinished.push(announce(&rig, 64 << 20).await);
        unfinished.last_mut().unwrap().write_all(&nearly_all).await.unwrap();
    }
    // A request that took room while the last bytes were arriving would have an upload refused in its place.
    wait_until("the last bytes", async || is_all_read(&rig).then_some(())).await;
    let refused = wait_until("a refusal", async || Some(rig.ask().await).filter(|reply| reply.status != 200)).await;
    assert!(refused.status == 503 && refused.error().unwrap().contains("holding 1 GiB"), "{refused:?}");
    let status = fs::read_to_string(status_path).unwrap();
    let peak_kib = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")).unwrap();
    assert!(peak_kib.parse::<u64>().unwrap() < 1200 << 10, "{peak_kib} KiB");
    unfinished.pop();
    wait_until("room", async || (rig.ask().await.status == 200).then_some(())).await;
}

/// Whether no socket to or from the gateway's port has bytes queued.
fn is_all_read(rig: &Rig) -> bool {
    let port = format!(":{:04X} ", rig.url.rsplit(':').next().unwrap().parse::<u16>().unwrap());
    let sockets = fs::read_to_string("/proc/net/tcp").unwrap();
    sockets.lines().filter(|socket| socket.contains(&port)).all(|socket| socket.contains(" 00000000:00000000 "))
}

#[tokio::test]
async fn a_request_that_gets_no_thread_is_refused_and_holds_up_no_later_one() {
    let mut rig = Rig::stopped().await;
    // So that a body fits where a thread does not, even after the C library has reserved a few heaps of 64 MiB.
    rig.variables.push(("RUST_MIN_STACK".into(), (512 << 20).to_string()));
    rig.launch().await;
    let pid = pid(&rig).await;
    let is_blocking = |task: fs::DirEntry| fs::read(task.path().join("comm")).is_ok_and(|it| it.starts_with(b"tokio"));
    let look = async || (!fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten().any(is_blocking)).then_some(());
    wait_until("the end of the blocking threads", look).await;
    allow(pid, Some(400 << 20));
    let refused = ask_at_length(&rig, 16 << 20).await;
    assert!(refused.status == 503 && refused.error().unwrap().contains("cannot start a thread"), "{refused:?}");
    allow(pid, None);
    assert_eq!(ask_at_length(&rig, 1 << 20).await.status, 200);
}
