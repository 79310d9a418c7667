//! Three replicas and a real `redis-server`.

use std::cell::Cell;
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};

use futures_util::future::join_all;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use sim::Behaviour;
use tempfile::TempDir;

use crate::harness::{KEY_A, Reply, Rig, TOKEN, tool, wait_until};
use crate::money::{ANN, answer_for_a_dollar, ask_as, set_prices};
use crate::reporting::Receiver;

const PASSWORD: &str = "store-marker-5Hq8Zr2Xw";

/// Keeps nothing on disk, so each start is empty.
struct Store {
    port: u16,
    folder: TempDir,
    process: Option<Child>,
}

impl Store {
    fn stopped() -> Self {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        Self { port, folder: TempDir::new().unwrap(), process: None }
    }

    fn start(&mut self) {
        self.start_with(&["--port", &self.port.to_string()]);
    }

    fn start_with(&mut self, arguments: &[&str]) {
        let mut command = tool("redis-server");
        command.args(["--bind", "127.0.0.1", "--save", "", "--rdbcompression", "no", "--requirepass", PASSWORD]);
        command.args(arguments).current_dir(&self.folder).stdout(Stdio::null());
        self.process = Some(command.spawn().expect("these tests need redis-server: run scripts/setup"));
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(self.process.as_ref().unwrap()), signal).unwrap();
    }

    fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().unwrap();
            process.wait().unwrap();
        }
    }

    fn url(&self) -> String {
        format!("redis://:{PASSWORD}@127.0.0.1:{}", self.port)
    }

    fn contents(&self) -> String {
        let mut save = tool("redis-cli");
        save.args(["-h", "127.0.0.1", "-p", &self.port.to_string(), "save"]).env("REDISCLI_AUTH", PASSWORD);
        assert!(save.output().unwrap().status.success());
        String::from_utf8_lossy(&std::fs::read(self.folder.path().join("dump.rdb")).unwrap()).into_owned()
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.kill();
    }
}

/// The same configuration and providers, in a home of its own. Not yet launched.
async fn replica_of(rig: &Rig) -> Rig {
    let mut replica = Rig::stopped().await;
    (replica.sim, replica.config) = (rig.sim.clone(), rig.config.clone());
    replica
}

async fn fleet(edit: impl FnOnce(&mut Value)) -> (Store, [Rig; 3]) {
    let mut store = Store::stopped();
    store.start();
    let mut first = Rig::stopped().await;
    first.config["cluster"] = json!({"url": store.url()});
    edit(&mut first.config);
    let mut rigs = [replica_of(&first).await, replica_of(&first).await, first];
    join_all(rigs.iter_mut().map(Rig::launch)).await;
    all_show(&rigs, "/cluster/connected", json!(true)).await;
    (store, rigs)
}

async fn all_show(rigs: &[Rig], pointer: &str, value: Value) {
    for rig in rigs {
        let shows = async || (rig.get("/api/status").await.pointer(pointer) == Some(&value)).then_some(());
        wait_until(&format!("{pointer} to be {value}"), shows).await;
    }
}

async fn all_cool(rigs: &[Rig], models: &[&str]) {
    for rig in rigs {
        wait_until(&format!("{models:?} to cool"), async || (rig.cooling().await == models).then_some(())).await;
    }
}

fn limit(rig: &Rig, model: &str) {
    let words = json!({"error": {"code": "rate_limit_exceeded", "message": "Rate limit reached by: Hello?"}});
    let headers = vec![("retry-after".to_owned(), "600".to_owned())];
    rig.sim.set(model, Behaviour::Raw { status: 429, headers, body: words.to_string() });
}

fn paying_client(limits: Value) -> impl FnOnce(&mut Value) {
    move |config| {
        set_prices(config);
        config["clients"] = json!([{"id": "ann", "token": ANN}]);
        config["clients"][0].as_object_mut().unwrap().extend(limits.as_object().unwrap().clone());
    }
}

#[tokio::test]
async fn a_cooldown_and_a_reset_reach_every_replica_and_the_store_learns_no_secret() {
    let (store, rigs) = fleet(|_| {}).await;
    limit(&rigs[0], "a1");
    rigs[0].ask().await.text();
    all_cool(&rigs, &["a/a1"]).await;
    let mut newcomer = [replica_of(&rigs[0]).await];
    newcomer[0].launch().await;
    all_cool(&newcomer, &["a/a1"]).await;
    for rig in rigs.iter().chain(&newcomer) {
        rig.ask().await.text();
    }
    assert_eq!(rigs[0].sim.calls_to("a1").len(), 1);

    let contents = store.contents();
    assert!(contents.contains("a/a1") && [KEY_A, TOKEN, "Hello?"].iter().all(|secret| !contents.contains(secret)));
    assert!(!format!("{}{}", rigs[0].output(), rigs[0].get("/api/status").await).contains(PASSWORD));

    rigs[2].post("/api/cooldowns/reset", json!({"targets": ["a"]})).await;
    all_cool(&rigs, &[]).await;
    newcomer[0].kill();
    newcomer[0].launch().await;
    all_show(&newcomer, "/cluster/connected", json!(true)).await;
    all_cool(&newcomer, &[]).await;
}

#[tokio::test]
async fn what_replicas_learnt_alone_converges_when_the_store_comes_back_empty() {
    let (mut store, rigs) = fleet(paying_client(json!({}))).await;
    answer_for_a_dollar(&rigs[0], &["a2", "b1"]);
    limit(&rigs[0], "a1");
    assert_eq!(ask_as(&rigs[0], ANN, "main").await.status, 200);
    all_cool(&rigs, &["a/a1"]).await;

    store.kill();
    all_show(&rigs, "/cluster/connected", json!(false)).await;
    rigs[1].post("/api/cooldowns/reset", json!({})).await;
    limit(&rigs[0], "a2");
    assert_eq!(ask_as(&rigs[2], ANN, "main").await.status, 200);

    store.start();
    all_cool(&rigs, &["a/a2"]).await;
    all_show(&rigs, "/clients/0/usd", json!(2.0)).await;
}

#[tokio::test]
async fn a_clients_budget_and_rate_hold_across_replicas() {
    for limits in [json!({"dailyUsd": 3}), json!({"requestsPerMinute": 3})] {
        let (_store, rigs) = fleet(paying_client(limits)).await;
        answer_for_a_dollar(&rigs[0], &["a1"]);
        for (count, rig) in (1..).zip(&rigs) {
            assert_eq!(ask_as(rig, ANN, "main").await.status, 200);
            all_show(&rigs, "/clients/0/usd", json!(f64::from(count))).await;
        }
        for rig in &rigs {
            assert_eq!(ask_as(rig, ANN, "main").await.status, 429);
        }
    }
}

#[tokio::test]
async fn a_recount_that_a_gateway_brings_into_a_cluster_counts_once() {
    let mut store = Store::stopped();
    store.start();
    let mut first = Rig::stopped().await;
    paying_client(json!({"dailyUsd": 10}))(&mut first.config);
    first.launch().await;
    answer_for_a_dollar(&first, &["a1"]);
    assert_eq!(ask_as(&first, ANN, "main").await.status, 200);
    first.terminate();
    first.exit_status().await;
    std::fs::write(first.home().spend_file(), "").unwrap();
    first.launch().await;
    assert_eq!(ask_as(&first, ANN, "main").await.status, 200);

    first.reconfigure(|config| config["cluster"] = json!({"url": store.url()})).await;
    let mut rigs = [replica_of(&first).await, first];
    rigs[0].launch().await;
    for (asked, spent) in [(0, 2.0), (1, 3.0), (0, 4.0)] {
        all_show(&rigs, "/spend/primaryUsd", json!(spent)).await;
        assert_eq!(ask_as(&rigs[asked], ANN, "main").await.status, 200);
    }
    all_show(&rigs, "/spend/primaryUsd", json!(5.0)).await;
}

#[tokio::test]
async fn trouble_with_the_store_and_a_rolling_restart_fail_no_request() {
    let (mut store, mut rigs) = fleet(paying_client(json!({"requestsPerMinute": 1_000_000}))).await;
    rigs[0].sim.set("a1", Behaviour::Overloaded);
    // A load balancer's view: the addresses that are ready. Taking one out waits for its requests.
    let ready = tokio::sync::RwLock::new(rigs.iter().map(|rig| rig.url.clone()).collect::<Vec<_>>());
    let (http, sent, is_over) = (rigs[0].http.clone(), Cell::new(0), Cell::new(false));
    let caller = async || {
        while !is_over.get() {
            let ready = ready.read().await;
            let url = format!("{}/v1/chat/completions", ready[sent.replace(sent.get() + 1) % ready.len()]);
            let body = json!({"model": "main", "stream": true, "messages": [{"role": "user", "content": "Hello?"}]});
            Reply::of(http.post(url).bearer_auth(ANN).json(&body)).await.text();
            drop(ready);
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
    };
    let trouble = async {
        store.signal(Signal::STOP);
        all_show(&rigs, "/cluster/connected", json!(false)).await;
        store.signal(Signal::CONT);
        all_show(&rigs, "/cluster/connected", json!(true)).await;
        store.kill();
        all_show(&rigs, "/cluster/connected", json!(false)).await;
        store.start();
        all_show(&rigs, "/cluster/connected", json!(true)).await;
        for rig in &mut rigs {
            ready.write().await.retain(|url| *url != rig.url);
            rig.terminate();
            assert!(rig.exit_status().await.success());
            // Like a container's, the new replica's disk is empty.
            *rig = replica_of(rig).await;
            rig.launch().await;
            ready.write().await.push(rig.url.clone());
        }
        is_over.set(true);
    };
    tokio::join!(trouble, join_all((0..4).map(|_| caller())));
    all_show(&rigs, "/clients/0/requests", json!(sent.get())).await;
}

#[tokio::test]
async fn replicas_post_one_webhook_between_them() {
    let receiver = Receiver::start().await;
    let (_store, rigs) = fleet(|config| config["notify"] = json!({"webhook": receiver.url})).await;
    limit(&rigs[0], "a1");
    join_all(rigs.iter().map(Rig::ask)).await;
    for mut rig in rigs {
        rig.terminate();
        rig.exit_status().await;
    }
    assert_eq!(receiver.events(), ["fallback"]);
}

#[tokio::test]
async fn tls_needs_a_trusted_certificate_and_a_wrong_password_shows_in_status() {
    let mut store = Store::stopped();
    let own = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let certificate = store.folder.path().join("certificate.pem");
    std::fs::write(&certificate, own.cert.pem()).unwrap();
    std::fs::write(store.folder.path().join("key.pem"), own.signing_key.serialize_pem()).unwrap();
    let tls = format!(
        "--port 0 --tls-port {} --tls-cert-file certificate.pem --tls-key-file key.pem --tls-auth-clients no",
        store.port
    );
    store.start_with(&tls.split(' ').collect::<Vec<_>>());
    let url = store.url().replace("redis:", "rediss:");
    let mut rigs = [Rig::with(|config| config["cluster"] = json!({"url": url.replace(PASSWORD, "wrong")})).await];
    let complains_of = async |rig: &Rig, word: &str| {
        let error = async || rig.get("/api/status").await["cluster"]["error"].as_str()?.contains(word).then_some(());
        wait_until(word, error).await;
    };
    complains_of(&rigs[0], "certificate").await;
    rigs[0].ask().await.text();

    rigs[0].kill();
    rigs[0].variables.push(("SSL_CERT_FILE".to_owned(), certificate.display().to_string()));
    rigs[0].launch().await;
    complains_of(&rigs[0], "assword").await;
    rigs[0].reconfigure(|config| config["cluster"]["url"] = json!(url)).await;
    all_show(&rigs, "/cluster/connected", json!(true)).await;
}

#[tokio::test]
async fn a_replica_whose_clock_is_days_off_agrees_on_cooldowns_and_the_days_spend() {
    let (_store, [rig, ..]) = fleet(paying_client(json!({"dailyUsd": 100}))).await;
    let mut rigs = [replica_of(&rig).await, rig];
    // Asked for its library, not run through it, so that the gateway is our own child.
    let library = Command::new("faketime").args(["-m", "now", "printenv", "LD_PRELOAD"]).output();
    let library = String::from_utf8(library.expect("this test needs faketime").stdout).unwrap();
    let skew = [("LD_PRELOAD", library.trim()), ("FAKETIME", "+3d"), ("FAKETIME_DONT_FAKE_MONOTONIC", "1")];
    rigs[0].variables.extend(skew.map(|(name, value)| (name.to_owned(), value.to_owned())));
    rigs[0].launch().await;
    all_show(&rigs, "/cluster/connected", json!(true)).await;
    let today = async |rig: &Rig| rig.get("/api/status").await["now"].as_str().unwrap()[..10].to_owned();
    assert_ne!(today(&rigs[0]).await, today(&rigs[1]).await);

    answer_for_a_dollar(&rigs[0], &["a2"]);
    limit(&rigs[0], "a1");
    for (spent, here, there) in [(1.0, 0, 1), (2.0, 1, 0)] {
        assert_eq!(ask_as(&rigs[here], ANN, "main").await.status, 200);
        all_cool(&rigs, &["a/a1"]).await;
        all_show(&rigs, "/clients/0/usd", json!(spent)).await;
        rigs[there].post("/api/cooldowns/reset", json!({})).await;
        all_cool(&rigs, &[]).await;
    }
}
