//! The request log.

use axum::Json;
use axum::extract::State;
use store::Search;

use super::refusal::{Id, Params, Refusal, Result, blocking};
use super::{Shared, account};
use crate::api::{Request, RequestQuery, Requests};

const MOST_SEARCH_BYTES: usize = 500;

/// Search the request log
#[utoipa::path(get, path = "/api/requests", operation_id = "listRequests", params(RequestQuery),
    responses((status = 200, description = "A page of requests", body = Requests)))]
pub(super) async fn list(State(gateway): Shared, Params(query): Params<RequestQuery>) -> Result<Json<Requests>> {
    let before = query.before.filter(|cursor| !cursor.is_empty()).map(|cursor| cursor.parse()).transpose();
    let search = Search {
        text: query.q.unwrap_or_default(),
        outcome: query.outcome,
        before: before.map_err(|_| Refusal::invalid("`before` must be the `next` of an earlier page."))?,
        limit: query.limit.unwrap_or(50).clamp(1, 500),
    };
    if search.text.len() > MOST_SEARCH_BYTES {
        return Err(Refusal::invalid(format!("The search is over {MOST_SEARCH_BYTES} bytes. Use fewer words.")));
    }
    let page = blocking(move || Ok(gateway.admin.log.search(&search)?)).await?;
    let requests = page.traces.iter().map(account::request).collect();
    Ok(Json(Requests { requests, next: page.next.map(|cursor| cursor.to_string()) }))
}

/// One request's attempts
#[utoipa::path(get, path = "/api/requests/{id}", operation_id = "getRequest",
    params(("id" = String, Path, description = "A reply's `x-request-id`")),
    responses((status = 200, description = "The request", body = Request)))]
pub(super) async fn show(State(gateway): Shared, Id(id): Id) -> Result<Json<Request>> {
    let trace = match id.parse() {
        Ok(id) => blocking(move || Ok(gateway.admin.log.get(id)?)).await?,
        Err(_) => None,
    };
    trace.map(|trace| Json(account::request(&trace))).ok_or_else(|| {
        Refusal::missing(format!(
            "The log has no request `{id:.80}`. It may be still running, refused before any model was asked, \
             served by another replica, or too old."
        ))
    })
}
