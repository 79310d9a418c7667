//! Drives requests and canaries against scripted providers, on a virtual clock. Checks the promises after every step.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use policy::*;

use crate::promises::Auditor;
pub use crate::provider::*;

pub const IDLE: Duration = Timeouts::DEFAULT.idle;
const CHUNK_INTERVAL: Duration = secs(2);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum End {
    Answered(usize),
    Exhausted(FailureOutcome),
    Cancelled,
}

#[derive(Clone, Debug, Default)]
pub struct RequestOptions {
    pub id: u64,
    pub operation: Operation,
    /// Each request is a conversation of its own unless this is set.
    pub session: Option<u64>,
    pub client: Option<Arc<str>>,
    pub start: usize,
    pub insist: bool,
    pub first_only: bool,
    pub is_unstreamed: bool,
    pub prompt_tokens: u64,
}

pub struct RunningCall {
    attempt_index: usize,
    candidate_index: usize,
    response: Response,
    started_at: Instant,
    has_content: bool,
}

pub struct Request {
    pub options: RequestOptions,
    pub chain: Arc<Chain>,
    pub began: Instant,
    pub attempts: Vec<(AttemptSpec, Instant)>,
    pub failures: Vec<(AttemptSpec, Failure)>,
    pub waits: Vec<Wait>,
    pub silences: Vec<Silence>,
    pub running: Vec<RunningCall>,
    pub end: Option<(End, Instant)>,
    pub state: FailoverState,
    cancel_at: Option<Instant>,
}

impl Request {
    /// Each call's model, with `#n` for any key but the first.
    pub fn calls(&self) -> String {
        let get_name = |(spec, _): &(AttemptSpec, Instant)| {
            let id = get_model_id(&self.chain.candidates[spec.candidate_index]);
            if spec.key_index == 0 { id.to_owned() } else { format!("{id}#{}", spec.key_index) }
        };
        self.attempts.iter().map(get_name).collect::<Vec<_>>().join(" ")
    }

    pub fn end(&self) -> End {
        self.end.unwrap().0
    }

    pub fn duration(&self) -> Duration {
        self.end.unwrap().1 - self.began
    }

    fn find_next_event(&self) -> (Instant, Event) {
        let call_events = self.running.iter().enumerate().flat_map(|(position, call)| {
            [
                call.response.headers_after.map(|after| (call.started_at + after, Event::Headers(position))),
                call.response.content_after.map(|after| (call.started_at + after, Event::Content(position))),
                Some((call.started_at + call.response.ends_after, Event::End(position))),
            ]
        });
        let events = call_events.chain([self.cancel_at.map(|at| (at, Event::Cancel))]).flatten();
        events.fold((self.state.get_deadline(), Event::Deadline), Ord::min)
    }

    fn identify_conversation(&mut self) {
        self.state.identify_conversation(|| self.options.session.unwrap_or(!self.options.id));
    }

    fn remove_failed_call(&mut self, attempt_index: usize, failure: Failure) {
        self.running.retain(|call| call.attempt_index != attempt_index);
        self.failures.push((self.attempts[attempt_index].0, failure));
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Headers(usize),
    Content(usize),
    End(usize),
    Deadline,
    Cancel,
}

struct RunningMonitor {
    monitor: Box<CanaryMonitor>,
    candidate: Candidate,
    wake_at: Instant,
    outcome: Option<CanaryOutcome>,
}

pub fn candidate(model: &str, keys: &[u64]) -> Candidate {
    Candidate {
        model: model.into(),
        provider: model.split_once('/').unwrap().0.into(),
        keys: keys.iter().copied().map(KeyId).collect(),
        context_window: None,
        timeouts: Timeouts::DEFAULT,
        canary: Some(CanaryKind::Generation),
    }
}

fn get_model_id(candidate: &Candidate) -> &str {
    candidate.model.split_once('/').unwrap().1
}

pub struct Testbed {
    pub health: Health,
    pub now: Instant,
    pub rng: fastrand::Rng,
    pub chain: Chain,
    pub auditor: Auditor,
    pub finished: Vec<Request>,
    /// When each canary was sent.
    pub canaries: Vec<Instant>,
    open: Vec<Request>,
    monitors: Vec<RunningMonitor>,
    scripts: BTreeMap<String, VecDeque<Response>>,
    request_count: u64,
}

impl Testbed {
    /// The chain is `a/a1` and `a/a2`, on one key, then `b/b1`.
    pub fn new() -> Self {
        Self::with_keys(&[1])
    }

    pub fn with_keys(keys: &[u64]) -> Self {
        Self {
            health: Health::new(),
            #[expect(clippy::disallowed_methods, reason = "a virtual clock has to start somewhere")]
            now: Instant::now(),
            rng: fastrand::Rng::with_seed(1),
            chain: Chain::new(vec![candidate("a/a1", keys), candidate("a/a2", keys), candidate("b/b1", &[9])]),
            auditor: Auditor::default(),
            finished: Vec::new(),
            canaries: Vec::new(),
            open: Vec::new(),
            monitors: Vec::new(),
            scripts: BTreeMap::new(),
            request_count: 0,
        }
    }

    /// Sets the responses of these models (`a1`), keys of a model (`a1#0`) or canaries (`a1?`). The last one repeats.
    /// A canary without a script of its own takes the model's next response.
    pub fn script(&mut self, names: &str, responses: impl IntoIterator<Item = Response> + Clone) -> &mut Self {
        for name in names.split(' ') {
            self.scripts.insert(name.to_owned(), responses.clone().into_iter().collect());
        }
        self
    }

    pub fn clear_faults(&mut self) -> &mut Self {
        self.scripts.clear();
        self
    }

    pub fn start(&mut self, cancel_after: Option<Duration>, adjust: impl FnOnce(&mut RequestOptions)) {
        self.request_count += 1;
        let mut options = RequestOptions { id: self.request_count, ..RequestOptions::default() };
        adjust(&mut options);
        let chain = Arc::new(self.chain.clone());
        let end_index = if options.first_only { options.start + 1 } else { chain.candidates.len() };
        let plan =
            AttemptPlan { bypass_cooldown: options.insist, ..AttemptPlan::new(&chain, options.start..end_index) };
        let context = RequestContext {
            id: RequestId(options.id),
            operation: options.operation,
            client: options.client.clone(),
            is_streamed: !options.is_unstreamed,
            prompt_tokens: options.prompt_tokens,
        };
        let mut request = Request {
            state: FailoverState::new(Arc::clone(&chain), plan, context, self.now),
            options,
            chain,
            began: self.now,
            attempts: Vec::new(),
            failures: Vec::new(),
            waits: Vec::new(),
            silences: Vec::new(),
            running: Vec::new(),
            end: None,
            cancel_at: cancel_after.map(|after| self.now + after),
        };
        if self.health.needs_conversation(&request.chain) {
            request.identify_conversation();
        }
        self.open.push(request);
        self.advance(Duration::ZERO);
    }

    pub fn send_request(&mut self) -> &Request {
        self.send_request_with(|_| {})
    }

    pub fn send_request_with(&mut self, adjust: impl FnOnce(&mut RequestOptions)) -> &Request {
        self.start(None, adjust);
        let id = self.request_count;
        while self.open.iter().any(|request| request.options.id == id) {
            self.step(None);
        }
        self.finished.iter().rfind(|request| request.options.id == id).unwrap()
    }

    pub fn advance(&mut self, duration: Duration) -> &mut Self {
        let until = self.now + duration;
        while self.step(Some(until)) {}
        self.now = until;
        self
    }

    pub fn run_until_idle(&mut self) -> &mut Self {
        while self.step(None) {}
        self
    }

    pub fn reset(&mut self, names: &[&str]) -> &mut Self {
        let names: Vec<_> = names.iter().map(|name| (*name).to_owned()).collect();
        self.health.reset(&names, self.now);
        self.audit(None);
        let left = self.health.cooldowns(self.now);
        assert!(!left.iter().any(|it| names.is_empty() || names.iter().any(|name| it.target.name.starts_with(name))));
        self
    }

    pub fn reload(&mut self) -> &mut Self {
        self.health.retain([&self.chain]);
        self.audit(None);
        self
    }

    pub fn tick(&mut self) -> &mut Self {
        self.health.tick(self.now);
        self.audit(None);
        self
    }

    /// Each active cooldown as `scope target length`, with `session` before one that is for one conversation.
    pub fn cooling(&self) -> String {
        let describe = |it: &Cooldown| {
            let partition = if matches!(it.partition, CooldownPartition::Session(_)) { "session " } else { "" };
            format!("{partition}{} {} {:?}", it.target.scope.name(), it.target, it.length)
        };
        self.health.cooldowns(self.now).iter().map(describe).collect::<Vec<_>>().join(", ")
    }

    pub fn state(&self, candidate_index: usize) -> ModelState {
        self.health.model_state(&self.chain.candidates[candidate_index], self.now)
    }

    pub fn audit(&mut self, request: Option<&Request>) {
        self.auditor.check(&mut self.health, request, self.now);
    }

    fn step(&mut self, until: Option<Instant>) -> bool {
        let monitors = self.monitors.iter().enumerate().map(|(index, running)| (running.wake_at, None, index));
        let events = self.open.iter().map(Request::find_next_event).enumerate();
        let next = events.map(|(index, (at, event))| (at, Some(event), index)).chain(monitors).min();
        let Some((at, event, index)) = next.filter(|(at, ..)| until.is_none_or(|until| *at <= until)) else {
            return false;
        };
        self.now = self.now.max(at);
        let Some(event) = event else {
            self.step_monitor(index);
            self.audit(None);
            return true;
        };
        let mut request = self.open.remove(index);
        let change_count = request.attempts.len() + request.failures.len();
        self.handle_event(&mut request, event);
        if self.health.has_events()
            || request.end.is_some()
            || change_count < request.attempts.len() + request.failures.len()
        {
            self.audit(Some(&request));
        }
        match request.end {
            Some(_) => self.finished.push(request),
            None => self.open.insert(index, request),
        }
        true
    }

    fn step_monitor(&mut self, index: usize) {
        let mut running = self.monitors.remove(index);
        if let Some(outcome) = running.outcome.take() {
            self.auditor.record_canary(&running.candidate, outcome);
            running.monitor.record_outcome(outcome, &mut self.health, self.now);
        }
        match running.monitor.next_step(&mut self.health, self.now) {
            CanaryStep::Send(spec) => {
                self.canaries.push(self.now);
                let response = self.take_response(&running.candidate, spec.key_index, true);
                if response.failure.is_none() && response.ends_after <= spec.max_duration {
                    self.health.record_canary_duration(&running.candidate, response.ends_after, self.now);
                }
                let (duration, outcome) = response.to_canary_outcome(spec.timeout);
                (running.wake_at, running.outcome) = (self.now + duration, Some(outcome));
            }
            CanaryStep::WaitUntil(at) => running.wake_at = at,
            CanaryStep::Done => return,
        }
        self.monitors.push(running);
    }

    fn handle_event(&mut self, request: &mut Request, event: Event) {
        let now = self.now;
        match event {
            Event::Deadline => self.execute_step(request),
            Event::Cancel => {
                request.identify_conversation();
                if let Some(monitor) = request.state.record_cancellation(&mut self.health, now) {
                    self.add_monitor(monitor, &request.chain);
                }
                request.end = Some((End::Cancelled, now));
            }
            Event::Headers(position) => {
                request.running[position].response.headers_after = None;
                request.state.record_bytes(request.running[position].attempt_index, now);
            }
            Event::Content(position) => {
                let call = &mut request.running[position];
                let (attempt_index, is_first) = (call.attempt_index, !std::mem::replace(&mut call.has_content, true));
                let gap = std::mem::take(&mut call.response.pause).max(CHUNK_INTERVAL);
                call.response.content_after = call.response.content_after.map(|after| after + gap);
                if request.running.len() > 1 {
                    request.identify_conversation();
                }
                if is_first
                    && let Some((loser, failure)) = request.state.commit_attempt(attempt_index, &mut self.health, now)
                {
                    request.remove_failed_call(loser, failure);
                }
                request.state.record_progress(attempt_index, false, now);
            }
            Event::End(position) => {
                let RunningCall { attempt_index, candidate_index, response, .. } = request.running.remove(position);
                let Some(failure) = response.failure else {
                    request.state.record_success(attempt_index, &Usage::default(), &mut self.health, now);
                    return request.end = Some((End::Answered(candidate_index), now));
                };
                request.identify_conversation();
                let report = if response.is_skip { FailoverState::record_skip } else { FailoverState::record_failure };
                report(&mut request.state, attempt_index, &failure, &mut self.health, now);
                request.remove_failed_call(attempt_index, failure);
            }
        }
    }

    fn execute_step(&mut self, request: &mut Request) {
        let now = self.now;
        match request.state.next_step(&mut self.health, now, &mut self.rng) {
            Step::Start(spec) => {
                let AttemptSpec { attempt_index, candidate_index, key_index, .. } = spec;
                let response = self.take_response(&request.chain.candidates[candidate_index], key_index, false);
                request.attempts.push((spec, now));
                request.running.push(RunningCall {
                    attempt_index,
                    candidate_index,
                    response,
                    started_at: now,
                    has_content: false,
                });
            }
            Step::Abort { attempt_index, failure } => {
                request.identify_conversation();
                request.state.record_failure(attempt_index, &failure, &mut self.health, now);
                request.remove_failed_call(attempt_index, failure);
            }
            Step::StartCanary(monitor) => self.add_monitor(monitor, &request.chain),
            Step::Overdue { silence, .. } => request.silences.push(silence),
            Step::Wait { until, wait, .. } => {
                assert!(now < until && until <= now + secs(10), "a wait of {:?}", until - now);
                request.waits.push(wait);
            }
            Step::Idle { .. } => {}
            Step::Pending => assert!(request.state.get_deadline() > now, "policy is in a busy loop"),
            Step::Exhausted(outcome) => request.end = Some((End::Exhausted(outcome), now)),
        }
    }

    fn add_monitor(&mut self, monitor: Box<CanaryMonitor>, chain: &Chain) {
        let candidate = chain.candidates[monitor.candidate_index].clone();
        self.monitors.push(RunningMonitor { monitor, candidate, wake_at: self.now, outcome: None });
    }

    fn take_response(&mut self, candidate: &Candidate, key_index: usize, is_canary: bool) -> Response {
        let id = get_model_id(candidate);
        let names = [is_canary.then(|| format!("{id}?")), Some(format!("{id}#{key_index}")), Some(id.to_owned())];
        let name = names.into_iter().flatten().find(|name| self.scripts.contains_key(name));
        match name.and_then(|name| self.scripts.get_mut(&name)) {
            Some(script) if script.len() > 1 => script.pop_front().unwrap(),
            Some(script) => script[0].clone(),
            None => answers(),
        }
    }
}
