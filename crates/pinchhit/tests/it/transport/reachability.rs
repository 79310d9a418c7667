//! Hosts that drop packets, and name lookups that hang.

use std::time::Duration;

use futures_util::future::join_all;
use serde_json::json;
use socket2::{SockFilter, SockRef};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, UdpSocket};

use super::namespace::enter_namespace;
use super::{ask, completion, large_request, listen, rig_on, sized, take_request};
use crate::harness::Rig;

/// The socket neither receives nor acknowledges any further packet.
fn drop_packets(socket: SockRef<'_>) {
    const BPF_RETURN: u16 = 0x06;
    socket.attach_filter(&[SockFilter::new(BPF_RETURN, 0, 0, 0)]).unwrap();
}

/// The chain is `a/a1` at `base_url`, with no retries, then `b/b1`.
async fn start_gateway(base_url: String, connect_seconds: f64) -> Rig {
    Rig::with(|config| {
        config["models"]["providers"]["a"]["baseUrl"] = base_url.into();
        config["models"]["providers"]["a"]["timeouts"] = json!({"connectSeconds": connect_seconds});
        config["agents"]["defaults"]["model"] =
            json!({"primary": "a/a1", "fallbacks": ["b/b1"], "retryDelaysSeconds": []});
    })
    .await
}

#[tokio::test]
async fn pooled_connection_that_drops_packets_is_replaced_or_fails_over() {
    let check = async |address: &str, is_host_down: bool, fields: serde_json::Value, expected: &[&str]| {
        let listener = TcpListener::bind((address, 0)).await.unwrap();
        let rig = start_gateway(format!("http://{}/v1", listener.local_addr().unwrap()), 2.0).await;
        let serve_once = async || {
            let mut stream = take_request(listener.accept().await.unwrap().0).await.unwrap().into_inner();
            stream.write_all(sized(200, &completion("alive")).as_bytes()).await.unwrap();
            stream
        };
        let (pooled, _) = tokio::join!(serve_once(), ask(&rig));
        drop_packets((&pooled).into());
        let reply = if is_host_down {
            drop_packets((&listener).into());
            rig.ask_with(fields).await
        } else {
            tokio::join!(serve_once(), rig.ask_with(fields)).1
        };
        assert_eq!(rig.attempts(&reply).await, expected);
        let record = rig.get(&format!("/api/requests/{}", reply.header("x-request-id"))).await;
        assert!(record.to_string().contains("no TCP acknowledgement for 0.5 s"), "{record}");
    };
    let long_prompt = json!({"messages": [{"role": "user", "content": "word ".repeat(100_000)}]});
    tokio::join!(
        check("127.0.0.1", true, json!({}), &["a/a1 network", "b/b1 ok"]),
        check("127.0.0.1", true, long_prompt, &["a/a1 network", "b/b1 ok"]),
        check("127.0.0.1", false, json!({}), &["a/a1 ok"]),
    );
}

#[tokio::test]
async fn busy_server_with_a_zero_receive_window_is_not_cut() {
    let (port, connection_count) = listen(async |mut stream| {
        for delay in [Duration::ZERO, Duration::from_secs(8)] {
            stream.peek(&mut [0]).await?;
            tokio::time::sleep(delay).await;
            stream = take_request(stream).await?.into_inner();
            stream.write_all(sized(200, &completion("late")).as_bytes()).await?;
        }
        Ok(())
    })
    .await;
    let rig = start_gateway(format!("http://127.0.0.1:{port}/v1"), 1.0).await;
    ask(&rig).await;
    assert_eq!(rig.attempts(&rig.ask_with(large_request()).await).await, ["a/a1 ok"]);
    // One for both requests, and a dedicated one for `GET /api/ps`.
    assert_eq!(connection_count.load(std::sync::atomic::Ordering::SeqCst), 2);
}

#[tokio::test]
async fn address_that_drops_syns_is_raced_by_the_next() {
    if !enter_namespace("127.0.0.2 provider.test\n127.0.0.3 provider.test\n127.0.0.4 provider.test") {
        return;
    }
    let mut listeners = Vec::new();
    for address in tokio::net::lookup_host("provider.test:80").await.unwrap() {
        listeners.push(TcpListener::bind(address).await.unwrap());
    }
    let [first, second, last] = &listeners[..] else { panic!("{listeners:?}") };
    drop_packets(first.into());
    drop_packets(second.into());
    let rig = rig_on("http://provider.test/v1".into(), "", &[]).await;
    let serve = async {
        take_request(last.accept().await?.0).await?.write_all(sized(200, &completion("third")).as_bytes()).await
    };
    let (_, reply) = crate::harness::in_time("a connection", async { tokio::join!(serve, ask(&rig)) }).await;
    assert_eq!(rig.attempts(&reply).await, ["a/a1 ok"]);
}

#[tokio::test]
async fn hanging_lookup_is_shared_and_does_not_delay_the_fallback() {
    if !enter_namespace("127.0.0.1 localhost") {
        return;
    }
    let name_server = UdpSocket::bind("127.0.0.1:53").await.unwrap();
    let mut rig = start_gateway("http://hangs.test/v1".into(), 1.0).await;
    let fallback_url =
        rig.config["models"]["providers"]["b"]["baseUrl"].as_str().unwrap().replace("127.0.0.1", "localhost");
    rig.reconfigure(|config| config["models"]["providers"]["b"]["baseUrl"] = fallback_url.into()).await;
    for reply in join_all((0..200).map(|_| ask(&rig))).await {
        assert_eq!((reply.status, reply.header("x-pinchhit-model")), (200, "b/b1"));
    }
    assert_eq!(rig.cooling().await, ["a/a1"]);
    // One lookup is an A and an AAAA query.
    let query_count = std::iter::from_fn(|| name_server.try_recv(&mut [0; 512]).ok()).count();
    assert!((1..=2).contains(&query_count), "{query_count}");
}
