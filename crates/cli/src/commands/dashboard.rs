//! `dashboard`: the Control UI in a browser.

use std::net::Ipv4Addr;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use config::Home;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use platform::desktop::{URL_OPENER, can_open_browser};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use crate::client::Admin;
use crate::exit::Exit;
use crate::output::{note, progress, say};

const BROWSER_TIMEOUT: Duration = Duration::from_secs(20);

pub async fn run(home: &Home, no_open: bool) -> Result<Exit> {
    let admin = Admin::find(home)?;
    admin.status().await?;
    let link = admin.dashboard_link();
    say!("{link}");
    if !no_open {
        match progress::during("opening your browser", open(&link)).await {
            Ok(()) => note!("Opened in your browser."),
            Err(error) => note!("Open this link yourself, since {error:#}. It holds the token, so do not share it."),
        }
    }
    Ok(Exit::Success)
}

/// Any user can read a browser's arguments for as long as it runs, so it is given an address that leads to the link
/// just once. A private file would do too, but a sandboxed browser cannot read one.
async fn open(link: &str) -> Result<()> {
    if !can_open_browser() {
        bail!("there is no desktop here");
    }
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let path = format!("/{:x}", u128::from(getrandom::u64()?) << 64 | u128::from(getrandom::u64()?));
    let mut command = tokio::process::Command::new(URL_OPENER);
    platform::process::use_own_process_group(&mut command);
    let mut opener = command
        .arg(format!("http://{}{path}", listener.local_addr()?))
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .with_context(|| format!("{URL_OPENER} cannot be run"))?;
    // Browsers open spare connections on which they say nothing.
    let mut visitors = FuturesUnordered::new();
    let deadline = tokio::time::Instant::now() + BROWSER_TIMEOUT;
    loop {
        tokio::select! {
            accepted = listener.accept() => visitors.push(asking_for(&path, accepted?.0)),
            Some(visitor) = visitors.next() => if let Some(mut browser) = visitor {
                let reply = format!("HTTP/1.1 302 Found\r\nlocation: {link}\r\ncontent-length: 0\r\n\r\n");
                return Ok(browser.write_all(reply.as_bytes()).await?);
            },
            status = opener.wait(), if opener.id().is_some() => if !status?.success() {
                bail!("{URL_OPENER} found no browser");
            },
            () = tokio::time::sleep_until(deadline) => bail!("no browser came"),
        }
    }
}

/// The connection, once it has sent a whole request for `path`.
async fn asking_for(path: &str, mut connection: TcpStream) -> Option<TcpStream> {
    let mut lines = BufReader::new((&mut connection).take(64 << 10)).lines();
    let is_ours = lines.next_line().await.ok()??.starts_with(&format!("GET {path} "));
    while !lines.next_line().await.ok()??.is_empty() {}
    is_ours.then_some(connection)
}
