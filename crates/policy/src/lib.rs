//! Failover, health, latency statistics and budgets, as state machines that take the time and a random source as
//! arguments.
//!
//! [`Health`] is the state that all requests share. A [`FailoverState`] makes the decisions for one request: its driver
//! asks for the next [`Step`], executes it, and reports what each attempt does. A [`CanaryMonitor`] is driven likewise.

mod bounded_map;
mod chain;
mod cooldown;
mod failover;
mod health;
mod ledger;
mod plan;
mod record;
mod rules;
mod silence;

pub use chain::{CanaryKind, Candidate, Chain, CooldownScope, IdleOrigin, KeyId, OverdueThreshold, Timeouts};
pub use cooldown::{Change, Cooldown, CooldownPartition, Exit, HealthEvent, Rule, Scope, Target};
pub use failover::{AttemptSpec, FailoverState, FailureOutcome, RequestContext, Step, Wait};
pub use health::{CanaryMonitor, CanaryOutcome, CanarySpec, CanaryStep, Health, ModelState, State};
pub use ledger::{
    Account, AttemptId, BudgetClaim, BudgetReservation, Day, Estimate, Ledger, Money, RECOUNT, Refusal,
    ReplicaHeartbeat, Row, UsageTotals, Writer,
};
pub use plan::AttemptPlan;
pub use protocol::{ClientProtocol, Failure, FailureDetail, Reason, ServiceTier, Usage};
pub use record::{Attempt, Operation, Outcome, RequestId, RequestRecord};
pub use rules::is_outage;
pub use silence::{Evidence, Silence};
