//! Passes what the relay reports to everything that records or shows it.

use std::sync::Arc;
use std::time::{Instant, SystemTime};

use policy::{HealthEvent, RequestId, RequestRecord, Rule, Silence};

use crate::admin::Admin;
use crate::operations::Operations;

pub(crate) struct Observers {
    pub(crate) admin: Arc<Admin>,
    pub(crate) operations: Arc<Operations>,
}

impl relay::Observer for Observers {
    fn finished(&self, record: &RequestRecord, request: &protocol::Request) {
        self.admin.finished(record);
        self.operations.finished(record, request);
    }

    fn health(&self, event: &HealthEvent) {
        self.operations.health(event);
        log(event);
        self.admin.health(event);
    }

    fn overdue(&self, request: RequestId, model: &str, silence: &Silence) {
        self.operations.count_overdue(model, silence.evidence);
        tracing::info!(%model, %request, evidence = %silence, "attempt overdue");
    }
}

fn log(event: &HealthEvent) {
    match event {
        HealthEvent::Entered(cooldown) => {
            let end = SystemTime::now() + cooldown.until.saturating_duration_since(Instant::now());
            tracing::warn!(
                subject = %cooldown.target,
                reason = %cooldown.reason,
                scope = %cooldown.target.scope.name(),
                audience = %cooldown.partition,
                until = %format_args!("{:.0}", jiff::Timestamp::try_from(end).unwrap_or(jiff::Timestamp::MAX)),
                request = %cooldown.request,
                rule = %cooldown.rule,
                // Any other message is a provider's, and stays out of this log.
                evidence = matches!(cooldown.rule, Rule::CanaryFailed | Rule::NoHeaders).then_some(&*cooldown.message),
                "cooldown began"
            );
        }
        HealthEvent::Left(cooldown, exit) => tracing::info!(subject = %cooldown.target, why = %exit, "cooldown ended"),
        HealthEvent::Learnt(_) => {}
    }
}
