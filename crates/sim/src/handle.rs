use std::collections::{HashMap, VecDeque};
use std::net::SocketAddr;
use std::sync::Arc;

use bytes::Bytes;
use http::HeaderMap;
use parking_lot::Mutex;
use protocol::{ClientProtocol, ProviderProtocol};
use tokio::sync::{Notify, oneshot};

use crate::{Answer, Behaviour};

const MOST_CALLS: usize = 1000;
const MOST_RECORDED_BYTES: usize = 16 << 20;

/// One request that reached the simulator.
#[derive(Clone, Debug)]
pub struct Call {
    /// Counts from 1 over all models.
    pub serial: u64,
    pub api: ClientProtocol,
    pub model: String,
    /// From whichever of the four APIs' auth headers was sent.
    pub key: Option<String>,
    /// With the query.
    pub path: String,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub streamed: bool,
    /// Why the request was refused as one that a real provider would refuse.
    pub refused: Option<String>,
    /// The caller left before the reply had ended.
    pub hung_up: bool,
}

impl Call {
    /// The body, or `null` if it is not JSON.
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }
}

/// Controls a running simulator, which stops when the last clone is dropped.
///
/// Models are named by their id on the wire, without a provider. Any name is served, on all four APIs.
#[derive(Clone, Debug)]
pub struct Handle {
    address: SocketAddr,
    state: Arc<State>,
    _running: Arc<oneshot::Sender<()>>,
}

impl Handle {
    pub(crate) fn new(address: SocketAddr, state: Arc<State>, running: oneshot::Sender<()>) -> Self {
        Self { address, state, _running: Arc::new(running) }
    }

    /// A provider's `baseUrl` for this API.
    pub fn base_url(&self, api: impl Into<ProviderProtocol>) -> String {
        let api = api.into();
        let prefix =
            ClientProtocol::ALL.into_iter().find(|served| api == *served).map_or("", ClientProtocol::base_path);
        format!("http://{}{prefix}", self.address)
    }

    /// Sets what the model does from now on, and drops its script. An answer is also what healing returns it to.
    pub fn set(&self, model: &str, behaviour: impl Into<Behaviour>) {
        self.state.edit(model, |model| {
            model.script.clear();
            model.fault = match behaviour.into() {
                Behaviour::Answers(answer) => {
                    model.healthy = answer;
                    None
                }
                fault => Some(fault),
            };
        });
    }

    /// One behaviour for each of the model's next calls, after which it does what it was `set` to.
    pub fn script(&self, model: &str, steps: impl IntoIterator<Item = Behaviour>) {
        self.state.edit(model, |model| model.script = steps.into_iter().collect());
    }

    /// What the model's next call will meet.
    pub fn behaviour(&self, model: &str) -> Behaviour {
        let models = self.state.models.lock();
        models
            .get(model)
            .map(|model| model.script.front().cloned().unwrap_or_else(|| model.standing()))
            .unwrap_or_default()
    }

    /// The answer that the model gives when healthy.
    pub fn healthy_answer(&self, model: &str) -> Answer {
        self.state.models.lock().get(model).map(|model| model.healthy.clone()).unwrap_or_default()
    }

    pub fn heal(&self, model: &str) {
        self.state.edit(model, Model::heal);
    }

    pub fn heal_all(&self) {
        self.state.models.lock().values_mut().for_each(Model::heal);
    }

    /// The latest calls, oldest first: 1,000 or 16 MiB of them at most.
    pub fn calls(&self) -> Vec<Call> {
        self.state.log.lock().calls.iter().cloned().collect()
    }

    pub fn calls_to(&self, model: &str) -> Vec<Call> {
        self.state.log.lock().calls.iter().filter(|call| call.model == model).cloned().collect()
    }

    /// Lets the calls so far go on, if they wait for it or come to.
    pub fn cue(&self) {
        let mut log = self.state.log.lock();
        log.last_cued = log.last_serial;
        self.state.changed.notify_waiters();
    }

    /// Waits for a recorded call that passes the test, such as `|call| call.hung_up`.
    pub async fn wait_for(&self, test: impl Fn(&Call) -> bool) -> Call {
        loop {
            let changed = self.state.changed.notified();
            if let Some(call) = self.calls().into_iter().find(&test) {
                return call;
            }
            changed.await;
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct State {
    models: Mutex<HashMap<String, Model>>,
    log: Mutex<Log>,
    changed: Notify,
}

#[derive(Debug, Default)]
struct Model {
    healthy: Answer,
    fault: Option<Behaviour>,
    script: VecDeque<Behaviour>,
}

#[derive(Debug, Default)]
struct Log {
    calls: VecDeque<Call>,
    bytes: usize,
    last_serial: u64,
    last_cued: u64,
}

impl Model {
    fn standing(&self) -> Behaviour {
        self.fault.clone().unwrap_or_else(|| self.healthy.clone().into())
    }

    fn heal(&mut self) {
        self.fault = None;
        self.script.clear();
    }
}

impl State {
    pub(crate) fn has_silent_model(&self) -> bool {
        let is_silent = |fault: &Behaviour| {
            matches!(fault, Behaviour::Silent | Behaviour::Breaks { how: crate::Break::Stalled, .. })
        };
        self.models.lock().values().filter_map(|model| model.fault.as_ref()).any(is_silent)
    }

    fn edit(&self, model: &str, change: impl FnOnce(&mut Model)) {
        change(self.models.lock().entry(model.to_owned()).or_default());
    }

    pub fn take_behaviour(&self, model: &str) -> Behaviour {
        let mut models = self.models.lock();
        models
            .get_mut(model)
            .map(|model| model.script.pop_front().unwrap_or_else(|| model.standing()))
            .unwrap_or_default()
    }

    /// Gives the call its serial, and returns that.
    pub fn record(&self, call: Call) -> u64 {
        let mut log = self.log.lock();
        log.last_serial += 1;
        log.bytes += call.body.len();
        while log.calls.len() >= MOST_CALLS || log.bytes > MOST_RECORDED_BYTES {
            let Some(oldest) = log.calls.pop_front() else { break };
            log.bytes -= oldest.body.len();
        }
        let serial = log.last_serial;
        log.calls.push_back(Call { serial, ..call });
        self.changed.notify_waiters();
        serial
    }

    pub async fn wait_for_cue(&self, serial: u64) {
        loop {
            let changed = self.changed.notified();
            if self.log.lock().last_cued >= serial {
                return;
            }
            changed.await;
        }
    }

    pub fn note_hang_up(&self, serial: u64) {
        if let Some(call) = self.log.lock().calls.iter_mut().rfind(|call| call.serial == serial) {
            call.hung_up = true;
        }
        self.changed.notify_waiters();
    }
}
