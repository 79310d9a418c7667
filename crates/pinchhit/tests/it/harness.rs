//! A gateway of its own for each test.

use std::fs::{self, File};
use std::future::Future;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Output, Stdio};
use std::time::Duration;

use config::{Home, Running};
use protocol::ProviderProtocol;
use reqwest::header::HeaderMap;
use reqwest::{Method, RequestBuilder};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

pub const TOKEN: &str = "test-token-0123456789abcdef0123456789";
pub const KEY_A: &str = "sk-marker-A7c1Xq9Lm2Vb8Nr4Tz6K";
pub const KEY_B: &str = "sk-marker-B3d5Yp0Wn7Uc1Ms9Rh2J";
/// Only a hang reaches this, however busy the machine.
const GIVE_UP: Duration = Duration::from_secs(60);

/// The chain is `a/a1`, `a/a2` (one provider, one key), then `b/b1`, all on the simulator.
pub struct Rig {
    pub sim: sim::Handle,
    pub config: Value,
    /// Added to an otherwise empty environment.
    pub variables: Vec<(String, String)>,
    pub url: String,
    pub http: reqwest::Client,
    scratch: TempDir,
    process: Option<Child>,
}

impl Rig {
    pub async fn start() -> Self {
        Self::with(|_| {}).await
    }

    /// Starts after `edit` has changed the configuration.
    pub async fn with(edit: impl FnOnce(&mut Value)) -> Self {
        let mut rig = Self::stopped().await;
        edit(&mut rig.config);
        rig.launch().await;
        rig
    }

    pub async fn stopped() -> Self {
        let sim = sim::start().await.unwrap();
        let provider = |key| json!({"baseUrl": sim.base_url(ProviderProtocol::Chat), "apiKey": key});
        let config = json!({
            "gateway": {"port": 0, "token": TOKEN},
            "models": {"providers": {"a": provider(KEY_A), "b": provider(KEY_B)}},
            "agents": {"defaults": {
                "model": {"primary": "a/a1", "fallbacks": ["a/a2", "b/b1"], "retryDelaysSeconds": [0.01, 0.01]},
            }},
        });
        // An empty set of roots spares each test the reading of the system's.
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(GIVE_UP).build().unwrap();
        let scratch = TempDir::new().unwrap();
        Self { sim, config, variables: Vec::new(), url: String::new(), http, scratch, process: None }
    }

    /// The scratch `$HOME`.
    pub fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    pub fn home(&self) -> Home {
        Home::at(self.scratch().join(".pinchhit"))
    }

    pub fn save_config(&self) {
        self.home().create().unwrap();
        config::files::replace(&self.home().config_file(), &format!("{:#}", self.config)).unwrap();
    }

    /// Saves the configuration and waits until it is in force.
    pub async fn reconfigure(&mut self, edit: impl FnOnce(&mut Value)) {
        let reloads = |rig: &Self| rig.output().matches("configuration is in force").count();
        let before = reloads(self);
        edit(&mut self.config);
        self.save_config();
        wait_until("a reload", async || (reloads(self) > before).then_some(())).await;
    }

    /// The binary, in the scratch home and with no other variables.
    pub fn command(&self) -> Command {
        self.in_scratch(Command::new(env!("CARGO_BIN_EXE_pinchhit")))
    }

    pub fn in_scratch(&self, mut command: Command) -> Command {
        command.env_clear().env("HOME", self.scratch()).env("PATH", "/usr/bin:/bin").envs(self.variables.clone());
        command.current_dir(self.scratch()).stdin(Stdio::null());
        command
    }

    pub async fn cli(&self, words: &[&str]) -> Output {
        let mut command = self.command();
        command.args(words);
        tokio::process::Command::from(command).output().await.unwrap()
    }

    pub async fn launch(&mut self) {
        let mut command = self.command();
        command.arg("serve");
        self.launch_as(command).await;
    }

    /// `command` must become the gateway's process.
    pub async fn launch_as(&mut self, mut command: Command) {
        self.save_config();
        let output = File::options().create(true).append(true).open(self.output_file()).unwrap();
        let process = command.stdout(output.try_clone().unwrap()).stderr(output).spawn().unwrap();
        let pid = process.id();
        self.process = Some(process);
        self.url = wait_until("the gateway's start", async || {
            assert_eq!(self.process.as_mut().unwrap().try_wait().unwrap(), None, "{}", self.output());
            Running::read(&self.home()).unwrap().filter(|running| running.pid == pid).map(|running| running.url)
        })
        .await;
    }

    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().unwrap();
            process.wait().unwrap();
        }
    }

    /// Sends SIGTERM, and does not wait.
    pub fn terminate(&self) {
        kill_process(Pid::from_child(self.process.as_ref().unwrap()), Signal::TERM).unwrap();
    }

    /// Has this gateway begin to drain, and gives a stopped one in the same home.
    pub async fn drain_beside_another(&self) -> Self {
        self.terminate();
        wait_until("the drain", async || (!self.home().running_file().exists()).then_some(())).await;
        let mut next = Self::stopped().await;
        std::os::unix::fs::symlink(self.home().folder(), next.home().folder()).unwrap();
        next.config = self.config.clone();
        next
    }

    pub async fn exit_status(&mut self) -> ExitStatus {
        wait_until("the gateway's exit", async || self.process.as_mut().unwrap().try_wait().unwrap()).await
    }

    fn output_file(&self) -> PathBuf {
        self.scratch().join("output")
    }

    /// All that the gateway has printed.
    pub fn output(&self) -> String {
        fs::read_to_string(self.output_file()).unwrap()
    }

    /// A request with the owner's token.
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{path}", self.url)).bearer_auth(TOKEN)
    }

    /// A call that must succeed.
    pub async fn get(&self, path: &str) -> Value {
        Reply::of(self.request(Method::GET, path)).await.success()
    }

    /// A call that must succeed.
    pub async fn post(&self, path: &str, body: Value) -> Value {
        Reply::of(self.request(Method::POST, path).json(&body)).await.success()
    }

    /// A streamed Chat Completions request to `main`, with `fields` added or replaced.
    pub fn question(&self, fields: Value) -> RequestBuilder {
        let mut body = json!({"model": "main", "stream": true, "messages": [{"role": "user", "content": "Hello?"}]});
        body.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        self.request(Method::POST, "/v1/chat/completions").json(&body)
    }

    pub async fn ask(&self) -> Reply {
        self.ask_with(json!({})).await
    }

    pub async fn ask_with(&self, fields: Value) -> Reply {
        Reply::of(self.question(fields)).await
    }

    /// The models that the simulator was asked for, in order.
    pub fn called(&self) -> Vec<String> {
        self.sim.calls().into_iter().map(|call| call.model).collect()
    }

    /// The logged attempts of a request, as "a/a1 overloaded" or "a/a2 ok".
    pub async fn attempts(&self, reply: &Reply) -> Vec<String> {
        let logged = self.get(&format!("/api/requests/{}", reply.header("x-request-id"))).await;
        let line = |it: &Value| format!("{} {}", it["model"].as_str().unwrap(), it["reason"].as_str().unwrap_or("ok"));
        logged["attempts"].as_array().unwrap().iter().map(line).collect()
    }

    /// The refs that are not ready.
    pub async fn cooling(&self) -> Vec<String> {
        let models = self.get("/api/models").await;
        let cooling = models["models"].as_array().unwrap().iter().filter(|model| model["state"] != "ready");
        cooling.map(|model| model["ref"].as_str().unwrap().to_owned()).collect()
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        self.kill();
    }
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: String,
}

impl Reply {
    pub async fn of(request: RequestBuilder) -> Self {
        Self::rest_of(request.send().await.unwrap()).await
    }

    pub async fn rest_of(response: reqwest::Response) -> Self {
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        Self { status, headers, body: response.text().await.unwrap() }
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    fn success(self) -> Value {
        assert!((200..300).contains(&self.status), "{self:?}");
        serde_json::from_str(&self.body).unwrap_or_default()
    }

    /// The stream's events, or the one body.
    pub fn documents(&self) -> Vec<Value> {
        if !self.header("content-type").starts_with("text/event-stream") {
            return vec![serde_json::from_str(&self.body).unwrap()];
        }
        let data = self.body.lines().filter_map(|line| line.strip_prefix("data:")).map(str::trim);
        data.filter(|data| *data != "[DONE]").map(|data| serde_json::from_str(data).unwrap()).collect()
    }

    /// The message of the error, before or inside the stream.
    pub fn error(&self) -> Option<String> {
        self.documents().iter().find_map(|document| document["error"]["message"].as_str().map(str::to_owned))
    }

    /// The text of a Chat Completions answer that ended well.
    pub fn text(&self) -> String {
        assert_eq!((self.status, self.error()), (200, None));
        let documents = self.documents();
        assert!(documents.iter().any(|it| it["choices"][0]["finish_reason"].is_string()), "{}", self.body);
        let choices = documents.iter().map(|document| &document["choices"][0]);
        choices.filter_map(|it| it["delta"]["content"].as_str().or(it["message"]["content"].as_str())).collect()
    }
}

/// A program of the system's, or else one that `scripts/setup` has unpacked.
pub fn tool(name: &str) -> Command {
    let unpacked = concat!(env!("CARGO_MANIFEST_DIR"), "/../../target/tools/usr/bin");
    let mut command = Command::new(name);
    command.env("PATH", format!("{}:{unpacked}", std::env::var("PATH").unwrap_or_default()));
    command
}

/// Looks until `look` finds something.
pub async fn wait_until<T>(what: &str, mut look: impl AsyncFnMut() -> Option<T>) -> T {
    let looking = async {
        loop {
            match look().await {
                Some(found) => return found,
                None => tokio::time::sleep(Duration::from_millis(5)).await,
            }
        }
    };
    in_time(what, looking).await
}

pub async fn in_time<T>(what: &str, future: impl Future<Output = T>) -> T {
    tokio::time::timeout(GIVE_UP, future).await.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}
