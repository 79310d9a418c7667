//! `/metrics`, for Prometheus.

mod counters;
mod histogram;
mod page;

use std::fmt;
use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::response::IntoResponse;
use axum::routing::get;
use config::{Config, Model, Route};
use http::StatusCode;
use http::header::CONTENT_TYPE;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, prometheus_text};
use prometheus_client::registry::Registry;
use store::DataSource;

pub(super) use self::counters::Counters;
use self::page::Page;
use super::{client_usage, fallbacks_spent};
use crate::state::Gateway;

pub(crate) fn router() -> Router<Arc<Gateway>> {
    Router::new().route("/metrics", get(metrics))
}

async fn metrics(State(gateway): State<Arc<Gateway>>) -> Result<impl IntoResponse, StatusCode> {
    let (mut registry, mut text) = (Registry::with_prefix("pinchhit"), String::new());
    registry.register_collector(Box::new(Scrape(gateway)));
    prometheus_text::encode(&mut text, &registry).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(([(CONTENT_TYPE, prometheus_text::CONTENT_TYPE)], text))
}

struct Scrape(Arc<Gateway>);

impl fmt::Debug for Scrape {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Scrape")
    }
}

impl Collector for Scrape {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        let (mut page, gateway, config) = (Page(encoder), &self.0, self.0.config());
        // A copy, so that requests do not wait while the text is made.
        let counters = gateway.operations.counters.lock().clone();
        counters.write(&mut page)?;
        write_health(&mut page, gateway, &config)?;
        write_money(&mut page, gateway, &config)?;
        write_process(&mut page, gateway, &config)
    }
}

fn write_health(page: &mut Page, gateway: &Gateway, config: &Config) -> fmt::Result {
    let get_state =
        |model: &Model| gateway.relay.with_health(|health, now| health.model_state(&model.candidate(), now));
    let states: Vec<_> = config.models().iter().map(|model| ([("model", &*model.name)], get_state(model))).collect();
    let ready = states.iter().map(|(labels, state)| (*labels, u32::from(state.state == policy::State::Ready)));
    page.gauge("model_ready", "1 unless the model is cooling or being probed.", ready)?;
    let silences =
        states.iter().map(|(labels, state)| (*labels, state.silence.map_or(0.0, |it| it.duration.as_secs_f64())));
    page.gauge("model_silence_seconds", "The longest time without content among overdue attempts, or 0.", silences)?;

    let is_on_primary =
        |route: &Route| super::serving(&gateway.relay, route, 0).is_some_and(|place| !route.is_fallback(place));
    let chains = config.agents().iter().map(|route| ([("agent", &*route.name)], u32::from(is_on_primary(route))));
    page.gauge("chain_on_primary", "1 if the chain's next request would ask its primary first.", chains)?;
    page.gauge("skipped_models", "Chained models that cannot be used as configured.", [([], config.skipped.len())])
}

fn write_money(page: &mut Page, gateway: &Gateway, config: &Config) -> fmt::Result {
    let owners = config.agents().iter().filter(|route| route.budget_account == route.name);
    let budgeted = owners.filter_map(|route| Some((route, route.fallback_budget?)));
    let limits = budgeted.clone().map(|(route, limit)| ([("agent", &*route.name)], limit));
    page.gauge("fallback_budget_usd", "What an agent's fallbacks may spend in a UTC day.", limits)?;
    let spent = budgeted.map(|(route, _)| ([("agent", &*route.name)], fallbacks_spent(&gateway.relay, route)));
    page.gauge("fallback_spent_usd", "What they have spent today, on all replicas together.", spent)?;

    let clients = client_usage(&gateway.relay, config);
    let limits = clients.iter().filter_map(|client| Some(([("client", &*client.id)], client.daily_usd?)));
    page.gauge("client_budget_usd", "What a client may spend in a UTC day.", limits)?;
    let spent = clients.iter().map(|client| ([("client", &*client.id)], client.usd));
    page.gauge("client_spent_usd", "What a client has spent today, on all replicas together.", spent)?;
    let requests = clients.iter().flat_map(|client| {
        [("admitted", client.requests), ("refused", client.refused)]
            .map(|(result, count)| ([("client", &*client.id), ("result", result)], count))
    });
    page.gauge("client_requests_today", "A client's requests today, on all replicas together.", requests)
}

fn write_process(page: &mut Page, gateway: &Gateway, config: &Config) -> fmt::Result {
    page.gauge("build_info", "Always 1.", [([("version", env!("CARGO_PKG_VERSION"))], 1_u32)])?;
    let is_valid = u32::from(gateway.config_error().is_none());
    page.gauge("config_valid", "0 while the file is broken and the last good one runs.", [([], is_valid)])?;
    let is_usable = u32::from(gateway.storage_error().is_none());
    page.gauge("storage_usable", "0 while a file in the home folder cannot be opened or written.", [([], is_usable)])?;
    let errors = DataSource::ALL.map(|source| ([("source", source.name())], source.decode_error_count()));
    page.counter("decode_errors", "Stored records and replica messages that could not be decoded.", errors)?;
    let tasks: usize = gateway.workers.iter().map(|worker| worker.metrics().num_alive_tasks()).sum();
    page.gauge("tasks", "Tasks alive on the worker threads, most of them open connections.", [([], tasks)])?;
    if let Some(cluster) = gateway.operations.cluster_status() {
        let is_connected = u32::from(cluster.connected);
        page.gauge("cluster_connected", "0 while this replica carries on alone.", [([], is_connected)])?;
    }
    if config.telemetry.is_some() {
        let dropped = gateway.operations.traces.dropped();
        page.counter("traces_dropped", "Requests whose spans did not reach the collector.", [([], dropped)])?;
    }
    Ok(())
}
