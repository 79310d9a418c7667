//! The input of an execution.

use std::sync::Arc;
use std::time::Duration;

use config::{Client, Config, Resolved, Route};
use policy::{AttemptPlan, Operation, RequestId};
use protocol::{Request, StreamRecoveryMode};

use crate::DiagnosticOptions;

/// An estimate serves a client better than a late count.
const TOKEN_COUNT_TIMEOUT: Duration = Duration::from_secs(5);

pub struct ExecutionParams {
    pub id: RequestId,
    /// Stays the same for the whole request, whatever is reloaded meanwhile.
    pub config: Arc<Config>,
    pub route: Arc<Route>,
    pub request: Request,
    pub operation: Operation,
    pub plan: AttemptPlan,
    pub recovery_mode: StreamRecoveryMode,
    pub client: Option<Arc<Client>>,
    /// The chat session that the request belongs to.
    pub session: Option<Arc<str>>,
    pub diagnostic: Option<DiagnosticOptions>,
    /// Emits [`ExecutionEvent::Status`](crate::ExecutionEvent::Status) instead of heartbeats while it waits.
    pub emits_status: bool,
}

impl ExecutionParams {
    /// Plans for the model that the caller named and, where the operation can fail over, for those after it.
    pub fn new(id: RequestId, config: Arc<Config>, resolved: Resolved, request: Request) -> Self {
        let Resolved { route, start } = resolved;
        let mut plan = AttemptPlan::new(&route.chain, start..route.models.len());
        let operation = if request.counts_tokens() { Operation::TokenCount } else { Operation::Generation };
        if operation == Operation::TokenCount {
            // Another model's tokenizer would give another count.
            plan.candidate_order.truncate(1);
            plan.timeout = TOKEN_COUNT_TIMEOUT;
        }
        let recovery_mode = route.mid_answer;
        Self {
            id,
            config,
            route,
            request,
            operation,
            plan,
            recovery_mode,
            client: None,
            session: None,
            diagnostic: None,
            emits_status: false,
        }
    }
}
