//! `HTTP_PROXY` and SOCKS5 proxies.

use std::sync::{Arc, Mutex};

use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use super::{ask, completion, listen, read_head, rig_on, sized, tls_provider};

/// Answers each request itself, with the request's head as the text.
async fn start_forward_proxy() -> String {
    let (port, _) = listen(async |stream| {
        let mut stream = BufReader::new(stream);
        let head = read_head(&mut stream).await?;
        stream.write_all(sized(200, &completion(&head)).as_bytes()).await?;
        stream.read_to_end(&mut Vec::new()).await.map(drop)
    })
    .await;
    format!("http://user:secret@127.0.0.1:{port}")
}

#[tokio::test]
async fn http_proxy_receives_requests_to_a_remote_host_in_absolute_form() {
    let rig = rig_on("http://provider.test:81/v1".into(), "", &[("HTTP_PROXY", start_forward_proxy().await)]).await;
    let head = ask(&rig).await.text();
    assert!(head.starts_with("post http://provider.test:81/v1/chat/completions http/1.1\r\n"), "{head}");
    assert!(head.contains("\nhost: provider.test:81\r") && head.contains("\nproxy-authorization: basic "), "{head}");
}

/// In a network namespace, where both addresses belong to the loopback interface.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn private_addresses_and_no_proxy_hosts_bypass_http_proxy() {
    if !super::namespace::enter_namespace("") {
        return;
    }
    for (address, no_proxy, is_proxied) in
        [("10.0.0.7", "", false), ("192.0.2.7", "192.0.2.0/24", false), ("192.0.2.8", "", true)]
    {
        super::namespace::run_shell(&format!("ip address add {address}/32 dev lo"));
        let listener = tokio::net::TcpListener::bind((address, 80)).await.unwrap();
        tokio::spawn(async move {
            let mut stream = super::take_request(listener.accept().await?.0).await?;
            stream.write_all(sized(200, &completion("direct")).as_bytes()).await
        });
        let variables = [("HTTP_PROXY", start_forward_proxy().await), ("NO_PROXY", no_proxy.into())];
        let text = ask(&rig_on(format!("http://{address}/v1"), "", &variables).await).await.text();
        assert_eq!(text != "direct", is_proxied, "{address}: {text}");
    }
}

/// Connects every tunnel to `provider_port`. Returns its port, and the credentials and destination of each tunnel.
async fn start_socks_proxy(provider_port: u16) -> (u16, Arc<Mutex<Vec<String>>>) {
    async fn read_field(stream: &mut TcpStream) -> std::io::Result<String> {
        let mut field = vec![0; stream.read_u8().await?.into()];
        stream.read_exact(&mut field).await?;
        Ok(String::from_utf8_lossy(&field).into_owned())
    }
    let tunnels = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&tunnels);
    let (port, _) = listen(move |mut stream| {
        let log = Arc::clone(&log);
        async move {
            // RFC 1928, with the authentication of RFC 1929.
            assert_eq!((stream.read_u8().await?, read_field(&mut stream).await?.as_str()), (5, "\x02"));
            stream.write_all(&[5, 2]).await?;
            stream.read_u8().await?;
            let (user, password) = (read_field(&mut stream).await?, read_field(&mut stream).await?);
            stream.write_all(&[1, 0]).await?;
            let host = match stream.read_u32().await?.to_be_bytes() {
                [5, 1, 0, 1] => std::net::Ipv4Addr::from_bits(stream.read_u32().await?).to_string(),
                _ => read_field(&mut stream).await?,
            };
            let port = stream.read_u16().await?;
            log.lock().unwrap().push(format!("{user}:{password}@{host}:{port}"));
            stream.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).await?;
            let mut provider = TcpStream::connect(("127.0.0.1", provider_port)).await?;
            tokio::io::copy_bidirectional(&mut stream, &mut provider).await.map(drop)
        }
    })
    .await;
    (port, tunnels)
}

async fn check_socks_tunnel(scheme: &str, expected_tunnel: &str) {
    let provider = tls_provider("h2").await;
    let (port, tunnels) = start_socks_proxy(provider.port).await;
    let variables = [("ALL_PROXY", format!("{scheme}://user:secret@127.0.0.1:{port}"))];
    let rig = rig_on("https://provider.test/v1".into(), &provider.certificate, &variables).await;
    assert_eq!(ask(&rig).await.text(), "HTTP/2.0");
    assert_eq!(*tunnels.lock().unwrap(), [expected_tunnel]);
}

#[tokio::test]
async fn socks5h_proxy_receives_the_host_name() {
    check_socks_tunnel("socks5h", "user:secret@provider.test:443").await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn socks5_proxy_receives_the_resolved_address() {
    if super::namespace::enter_namespace("192.0.2.7 provider.test") {
        check_socks_tunnel("socks5", "user:secret@192.0.2.7:443").await;
    }
}
