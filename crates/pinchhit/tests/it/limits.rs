//! Bad and oversized input gets a quick, clear refusal, and our own shortages are blamed on no provider.

use std::io::Write;
use std::process::Command;

use flate2::{Compression, write::GzEncoder};
use reqwest::Method;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::harness::{Reply, Rig, TOKEN, in_time, wait_until};

const QUESTION: &str = r#"{"model":"main","messages":[{"role":"user","content":"Hello?"}]}"#;

async fn send(rig: &Rig, encoding: &str, body: impl Into<reqwest::Body>) -> Reply {
    Reply::of(rig.request(Method::POST, "/v1/chat/completions").header("content-encoding", encoding).body(body)).await
}

async fn connect(rig: &Rig) -> TcpStream {
    TcpStream::connect(rig.url.trim_start_matches("http://")).await.unwrap()
}

/// Sends the head of a request, and none of its body.
pub async fn announce(rig: &Rig, length: usize) -> TcpStream {
    let mut stream = connect(rig).await;
    let head = format!(
        "POST /v1/messages HTTP/1.1\r\nhost: localhost\r\nx-api-key: {TOKEN}\r\ncontent-length: {length}\r\n\r\n"
    );
    stream.write_all(head.as_bytes()).await.unwrap();
    stream
}

pub async fn first_line(stream: &mut TcpStream) -> String {
    let mut start = [0; 12];
    in_time("a reply", stream.read_exact(&mut start)).await.unwrap();
    String::from_utf8_lossy(&start).into_owned()
}

fn gzip(data: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(data).unwrap();
    encoder.finish().unwrap()
}

#[tokio::test]
async fn a_bad_body_is_refused_with_its_cause_and_reaches_no_provider() {
    let rig = Rig::start().await;
    let deep = format!(r#"{{"model":"main","messages":{}"#, "[".repeat(100_000));
    for (encoding, body, cause) in [
        ("identity", &QUESTION[..30], "JSON"),
        ("identity", "", "JSON"),
        ("identity", r#"{"messages":[]}"#, "model"),
        ("identity", &deep, "nest"),
        ("gzip", QUESTION, "content-encoding"),
        ("br", QUESTION, "Use gzip"),
    ] {
        let reply = send(&rig, encoding, body.to_owned()).await;
        assert_eq!(reply.status, 400, "{reply:?}");
        assert!(reply.error().unwrap().contains(cause), "{reply:?}");
        assert!(reply.header("x-request-id").starts_with("req_"));
    }
    assert!(rig.called().is_empty());
}

#[tokio::test]
async fn a_wrong_path_says_what_the_base_url_should_be() {
    let rig = Rig::start().await;
    let reply = Reply::of(rig.request(Method::POST, "/chat/completions").body(QUESTION)).await;
    assert_eq!(reply.status, 404);
    assert!(reply.error().unwrap().contains("ends in /v1"));
}

#[tokio::test]
async fn a_compressed_body_works_and_is_held_to_the_limit_once_unpacked() {
    let rig = Rig::start().await;
    assert_eq!(send(&rig, "gzip", gzip(QUESTION.as_bytes())).await.status, 200);
    assert_eq!(send(&rig, "zstd", zstd::encode_all(QUESTION.as_bytes(), 1).unwrap()).await.status, 200);
    let megabyte = zstd::encode_all(&vec![b' '; 1 << 20][..], 1).unwrap();
    assert_eq!(send(&rig, "zstd", megabyte.repeat(5000)).await.status, 413);
}

#[tokio::test]
async fn an_oversized_body_is_refused_before_it_is_sent_and_while_it_is() {
    let rig = Rig::start().await;
    let mut stream = announce(&rig, (64 << 20) + 1).await;
    assert_eq!(first_line(&mut stream).await, "HTTP/1.1 413");
    // As a client does that reads nothing until it has sent everything.
    stream.write_all(&vec![b' '; 16 << 20]).await.unwrap();

    let endless = futures_util::stream::repeat_with(|| std::io::Result::Ok(vec![b' '; 1 << 20]));
    assert_eq!(send(&rig, "identity", reqwest::Body::wrap_stream(endless)).await.status, 413);
}

#[tokio::test]
async fn callers_that_stall_in_their_head_or_their_body_are_let_go() {
    let rig = Rig::start().await;
    let (mut in_head, mut in_body) = (connect(&rig).await, announce(&rig, 1000).await);
    in_head.write_all(b"GET / HT").await.unwrap();
    in_body.write_all(b"{").await.unwrap();
    assert_eq!(first_line(&mut in_body).await, "HTTP/1.1 400");
    in_time("the close", in_head.read_to_end(&mut Vec::new())).await.unwrap();
}

#[tokio::test]
async fn oversized_headers_are_refused() {
    let rig = Rig::start().await;
    let mut stream = connect(&rig).await;
    stream.write_all(format!("GET / HTTP/1.1\r\nx: {}\r\n\r\n", "y".repeat(70_000)).as_bytes()).await.unwrap();
    assert_eq!(first_line(&mut stream).await, "HTTP/1.1 431");
    let mut stream = connect(&rig).await;
    stream.write_all(format!("GET / HTTP/1.1\r\n{}\r\n", "x: y\r\n".repeat(101)).as_bytes()).await.unwrap();
    assert_eq!(first_line(&mut stream).await, "HTTP/1.1 431");
}

#[tokio::test]
async fn a_model_ref_is_limited_in_length() {
    let rig = Rig::start().await;
    for (length, status) in [(512, 200), (513, 404)] {
        assert_eq!(rig.ask_with(json!({"model": format!("{:x<length$}", "a/")})).await.status, status);
    }
}

#[tokio::test]
async fn a_long_error_is_classified_from_its_start_and_shortened() {
    let rig = Rig::start().await;
    rig.sim.set("a1", sim::Behaviour::raw(429, "Slow down. ".repeat(100_000)));
    let reply = rig.ask().await;
    let attempt = &rig.get(&format!("/api/requests/{}", reply.header("x-request-id"))).await["attempts"][0];
    assert_eq!((reply.status, &attempt["reason"]), (200, &json!("rate_limit")));
    assert!((1..=601).contains(&attempt["message"].as_str().unwrap().chars().count()), "{attempt}");
}

#[tokio::test]
async fn a_large_body_arrives_whole() {
    let rig = Rig::start().await;
    let text = "A line with \"quotes\" and ünïcode.\n".repeat(100_000);
    rig.ask_with(json!({"messages": [{"role": "user", "content": text}]})).await.text();
    assert!(rig.sim.calls()[0].json()["messages"][0]["content"] == text);
}

#[tokio::test]
async fn callers_beyond_the_open_files_are_turned_away_and_no_model_is_blamed() {
    let mut rig = Rig::stopped().await;
    let mut limited = rig.in_scratch(Command::new("sh"));
    limited.args(["-c", "ulimit -n 200 && exec \"$0\" serve", env!("CARGO_BIN_EXE_pinchhit")]);
    rig.launch_as(limited).await;
    let mut crowd = Vec::new();
    for _ in 0..60 {
        crowd.push(connect(&rig).await);
    }
    let refused = rig.ask().await;
    assert_eq!(refused.status, 503);
    assert!(refused.error().unwrap().contains("ulimit -n"), "{refused:?}");

    drop(crowd);
    let look = async || rig.question(json!({})).send().await.ok().filter(|response| response.status() == 200);
    wait_until("room for a caller", look).await;
    assert!(rig.cooling().await.is_empty());
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn with_no_file_descriptor_left_the_error_is_ours_and_nothing_cools() {
    use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};

    let rig = Rig::start().await;
    let pid = Pid::from_raw(rig.get("/api/status").await["pid"].as_i64().unwrap() as i32);
    let mut stream = connect(&rig).await;
    let head = format!(
        "POST /v1/chat/completions HTTP/1.1\r\nhost: localhost\r\nx-api-key: {TOKEN}\r\nconnection: close\r\n\
         expect: 100-continue\r\ncontent-length: {}\r\n\r\n",
        QUESTION.len()
    );
    stream.write_all(head.as_bytes()).await.unwrap();
    assert_eq!(first_line(&mut stream).await, "HTTP/1.1 100");

    let usual = prlimit(pid, Resource::Nofile, Rlimit { current: Some(3), ..getrlimit(Resource::Nofile) }).unwrap();
    let mut reply = String::new();
    stream.write_all(QUESTION.as_bytes()).await.unwrap();
    in_time("a reply", stream.read_to_string(&mut reply)).await.unwrap();
    assert!(["HTTP/1.1 503", "a fault in pinchhit", "ulimit -n"].iter().all(|words| reply.contains(words)), "{reply}");

    prlimit(pid, Resource::Nofile, usual).unwrap();
    assert!(rig.cooling().await.is_empty());
    assert_eq!((rig.ask().await.status, rig.called().len()), (200, 1));
}

#[tokio::test]
async fn the_model_apis_serve_with_a_log_that_cannot_be_opened() {
    let mut rig = Rig::stopped().await;
    std::fs::create_dir_all(rig.home().log_file()).unwrap();
    rig.launch().await;
    assert_eq!(rig.ask().await.status, 200);
}
