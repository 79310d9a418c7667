//! The webhook, metrics and traces, and the files under `deploy/` that use them.

use std::path::Path;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use http_body_util::{BodyExt, Empty};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use reqwest::Method;
use serde_json::{Value, json};
use sim::Behaviour;
use tokio::net::TcpListener;

use crate::docs::examples;
use crate::harness::{KEY_A, Reply, Rig, tool, wait_until};
use crate::money::{ANN, ask_as, set_prices};

/// Keeps whatever is posted to it.
pub struct Receiver {
    pub url: String,
    posts: Arc<Mutex<Vec<Request<Bytes>>>>,
}

impl Receiver {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let receiver = Self { url: format!("http://{}", listener.local_addr().unwrap()), posts: Arc::default() };
        let posts = Arc::clone(&receiver.posts);
        let keep = service_fn(move |request: Request<Incoming>| {
            let (posts, (head, body)) = (Arc::clone(&posts), request.into_parts());
            async move {
                let body = body.collect().await?.to_bytes();
                posts.lock().unwrap().push(Request::from_parts(head, body));
                hyper::Result::Ok(Response::new(Empty::<Bytes>::new()))
            }
        });
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                tokio::spawn(
                    hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(socket), keep.clone()),
                );
            }
        });
        receiver
    }

    fn documents(&self) -> Vec<Value> {
        self.posts.lock().unwrap().iter().map(|post| serde_json::from_slice(post.body()).unwrap()).collect()
    }

    pub fn events(&self) -> Vec<Value> {
        self.documents().iter().map(|document| document["event"].clone()).collect()
    }
}

/// What is still to be posted goes out before the exit.
async fn stop(mut rig: Rig) -> String {
    rig.terminate();
    assert!(rig.exit_status().await.success());
    rig.output()
}

#[tokio::test]
async fn the_webhook_hears_once_of_each_change_in_words_that_slack_and_discord_show() {
    let receiver = Receiver::start().await;
    let rig = Rig::with(|config| config["notify"] = json!({"webhook": receiver.url})).await;
    for broken in [&[][..], &["a1"], &["a1", "a2", "b1"], &[]] {
        rig.sim.heal_all();
        rig.post("/api/cooldowns/reset", json!({})).await;
        broken.iter().for_each(|model| rig.sim.set(model, Behaviour::raw(503, "<!channel> overloaded")));
        for _ in 0..3 {
            rig.ask().await;
        }
    }
    stop(rig).await;
    assert_eq!(receiver.events(), ["fallback", "spent", "recovered"]);
    let post = &receiver.documents()[0];
    let text = "pinchhit: `main` is on its fallback `a/a2` in place of `a/a1`. `a/a1` is overloaded. More: ";
    assert!(post["text"].as_str().unwrap().starts_with(text) && post["text"] == post["content"], "{post}");
    assert!(!post.to_string().contains("channel"));
}

#[tokio::test]
async fn the_webhook_hears_nothing_of_one_callers_choices_or_mistakes() {
    let receiver = Receiver::start().await;
    let rig = Rig::with(|config| config["notify"] = json!({"webhook": receiver.url})).await;
    rig.ask_with(json!({"model": "a/a2"})).await.text();
    rig.sim.set("a1", Behaviour::raw(400, r#"{"error": {"message": "Invalid value for 'role'."}}"#));
    rig.ask().await.text();
    rig.sim.set("a1", Behaviour::Overloaded);
    assert_eq!(Reply::of(rig.question(json!({})).header("x-pinchhit-fallback", "off")).await.status, 503);
    stop(rig).await;
    assert!(receiver.events().is_empty());
}

#[tokio::test]
async fn a_receiver_that_never_answers_holds_up_neither_requests_nor_the_exit() {
    let deaf = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/hook-marker", deaf.local_addr().unwrap());
    let rig = Rig::with(|config| {
        config["notify"] = json!({"webhook": url});
        config["telemetry"] = json!({"otlpEndpoint": url});
    })
    .await;
    rig.sim.set("a1", Behaviour::Overloaded);
    rig.ask().await.text();
    let _waiting = (deaf.accept().await, deaf.accept().await);
    rig.ask().await.text();
    assert!(!stop(rig).await.contains("hook-marker"));
}

fn promtool(folder: &Path, words: &str, input: &Path) {
    let mut command = tool("promtool");
    command.args(words.split(' ')).current_dir(folder).stdin(std::fs::File::open(input).unwrap());
    let output = command.output().expect("this test needs promtool: run scripts/setup");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
}

#[tokio::test]
async fn promtool_accepts_the_metrics_the_rules_and_the_dashboards_queries() {
    let receiver = Receiver::start().await;
    let rig = Rig::with(|config| {
        set_prices(config);
        config["agents"]["defaults"]["model"]["fallbackBudget"] = json!({"dailyUsd": 100});
        config["agents"]["entries"] = json!({"other": {}});
        config["clients"] = json!([{"id": "ann", "token": ANN, "dailyUsd": 100}]);
        config["telemetry"] = json!({"otlpEndpoint": receiver.url});
        config["cluster"] = json!({"url": receiver.url.replace("http", "redis")});
    })
    .await;
    rig.sim.set("a1", Behaviour::Overloaded);
    ask_as(&rig, ANN, "main").await.text();
    rig.ask_with(json!({"model": "a/chosen-by-a-caller"})).await.text();
    let metrics = Reply::of(rig.request(Method::GET, "/metrics")).await.body;
    for line in [
        r#"pinchhit_requests_total{agent="main",outcome="fallback"} 1"#,
        r#"pinchhit_attempts_total{model="a/a1",result="overloaded"} 3"#,
        r#"pinchhit_attempts_total{model="other",result="ok"} 1"#,
        r#"pinchhit_cooldowns_total{reason="overloaded"} 1"#,
        r#"pinchhit_client_requests_today{client="ann",result="admitted"} 1"#,
        r#"pinchhit_request_duration_seconds_bucket{agent="main",le="+Inf"} 1"#,
        "pinchhit_cluster_connected 0",
        "pinchhit_storage_usable 1",
    ] {
        assert!(metrics.lines().any(|written| written == line), "{line} is not in {metrics}");
    }
    assert!(!metrics.contains("chosen-by-a-caller"));
    assert_eq!(metrics.matches(r#"pinchhit_requests_total{agent="other",outcome="failed"}"#).count(), 1);

    let (deploy, scraped) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("../../deploy"), rig.scratch().join("metrics"));
    std::fs::write(&scraped, &metrics).unwrap();
    promtool(&deploy, "check metrics", &scraped);
    promtool(&deploy, "test rules alerts.test.yml", &scraped);

    std::fs::write(rig.scratch().join("prometheus.yml"), &examples("operations.md", "yaml")[0]).unwrap();
    promtool(rig.scratch(), "check config --syntax-only prometheus.yml", &scraped);

    let read = |name| std::fs::read_to_string(deploy.join(name)).unwrap();
    let dashboard: Value = serde_json::from_str(&read("grafana-dashboard.json")).unwrap();
    let targets = dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap());
    let queries = targets.map(|target| target["expr"].as_str().unwrap().replace("$__rate_interval", "5m"));
    let rules: Vec<_> = queries.map(|query| json!({"record": "panel", "expr": query})).collect();
    let rules = json!({"groups": [{"name": "dashboard", "rules": rules}]}).to_string();
    std::fs::write(rig.scratch().join("dashboard.yml"), &rules).unwrap();
    promtool(rig.scratch(), "check rules --lint=none dashboard.yml", &scraped);

    let used = rules + &read("alerts.yml");
    for name in used.split(|it: char| !it.is_alphanumeric() && it != '_').filter(|word| word.starts_with("pinchhit_")) {
        assert!(metrics.lines().any(|line| line.split(['{', ' ']).next() == Some(name)), "{name} is not served");
    }
}

/// `tests/sdk/test_traces.py` checks the spans' fields with OpenTelemetry's own decoder.
#[tokio::test]
async fn spans_go_with_the_collectors_headers_for_sampled_requests_and_hold_no_prompt() {
    let receiver = Receiver::start().await;
    let telemetry = json!({"otlpEndpoint": receiver.url, "headers": {"x-collector-key": "secret"}});
    let rig = Rig::with(|config| config["telemetry"] = telemetry).await;
    rig.sim.script("a1", [Behaviour::raw(500, format!("Choked on Hello? with {KEY_A}")), Behaviour::says("Hi.")]);
    for (trace, flags) in [("55", "01"), ("66", "00")] {
        let parent = format!("00-{}-{}-{flags}", trace.repeat(16), "77".repeat(8));
        Reply::of(rig.question(json!({})).header("traceparent", parent)).await.text();
    }
    wait_until("the export", async || receiver.posts.lock().unwrap().first().map(drop)).await;
    stop(rig).await;
    let [post] = &receiver.posts.lock().unwrap()[..] else { panic!("an unsampled request was exported") };
    assert_eq!((post.uri().path(), post.headers()["x-collector-key"].as_bytes()), ("/v1/traces", &b"secret"[..]));
    let body = String::from_utf8_lossy(post.body());
    assert_eq!(body.matches(&"\x55".repeat(16)).count(), 3, "a span for the request and one for each attempt");
    assert!(!body.contains("Hello?") && !body.contains(KEY_A));
}

#[tokio::test]
async fn the_count_of_tasks_follows_the_connections_on_every_worker() {
    let rig = Rig::start().await;
    let tasks = async || {
        let metrics = Reply::of(rig.request(Method::GET, "/metrics")).await.body;
        metrics.lines().find_map(|line| line.strip_prefix("pinchhit_tasks ")?.parse::<usize>().ok()).unwrap()
    };
    let idle = tasks().await;
    let connect = |_| std::net::TcpStream::connect(rig.url.trim_start_matches("http://")).unwrap();
    let connections: Vec<_> = (0..40).map(connect).collect();
    wait_until("their tasks", async || (tasks().await >= idle + 40).then_some(())).await;
    drop(connections);
    wait_until("their end", async || (tasks().await < idle + 5).then_some(())).await;
}
