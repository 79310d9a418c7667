//! The calls on chat sessions.

use axum::Json;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use http::{HeaderMap, StatusCode};

use super::Shared;
use super::refusal::{Body, Id, Params, Refusal, Result};
use crate::api::{
    Accepted, Commands, ExportFormat, ExportQuery, MessageQuery, NewMessage, Session, SessionQuery, SessionSettings,
    SessionView, Sessions,
};
use crate::sessions::{self, at_desk};

const MOST_KEY_BYTES: usize = 255;

/// List sessions
#[utoipa::path(get, path = "/api/sessions", operation_id = "listSessions", params(SessionQuery),
    responses((status = 200, description = "The sessions", body = Sessions)))]
pub(super) async fn list(State(gateway): Shared, Params(query): Params<SessionQuery>) -> Result<Response> {
    at_desk(&gateway, move |desk| Ok(Json(desk.list(&query)?).into_response())).await
}

/// Start a session
#[utoipa::path(post, path = "/api/sessions", operation_id = "createSession", request_body = SessionSettings,
    responses((status = 200, description = "The new session", body = Session)))]
pub(super) async fn create(State(gateway): Shared, Body(settings): Body<SessionSettings>) -> Result<Json<Session>> {
    at_desk(&gateway, |desk| desk.create(settings)).await.map(Json)
}

/// A session's messages and running turn
#[utoipa::path(get, path = "/api/sessions/{id}", operation_id = "getSession",
    params(("id" = String, Path), MessageQuery),
    responses((status = 200, description = "The session", body = SessionView)))]
pub(super) async fn show(State(gateway): Shared, Id(id): Id, Params(query): Params<MessageQuery>) -> Result<Response> {
    at_desk(&gateway, move |desk| Ok(Json(desk.view(&id, &query)?).into_response())).await
}

/// Rename a session, or change its agent, model or system prompt
#[utoipa::path(patch, path = "/api/sessions/{id}", operation_id = "changeSession", params(("id" = String, Path)),
    request_body = SessionSettings, responses((status = 200, description = "The changed session", body = Session)))]
pub(super) async fn change(
    State(gateway): Shared,
    Id(id): Id,
    Body(settings): Body<SessionSettings>,
) -> Result<Json<Session>> {
    at_desk(&gateway, move |desk| desk.change(&id, settings)).await.map(Json)
}

/// Delete a session, stopping its turn
#[utoipa::path(delete, path = "/api/sessions/{id}", operation_id = "deleteSession", params(("id" = String, Path)),
    responses((status = 204, description = "It is gone")))]
pub(super) async fn delete(State(gateway): Shared, Id(id): Id) -> Result<StatusCode> {
    at_desk(&gateway, move |desk| desk.delete(&id)).await.map(|()| StatusCode::NO_CONTENT)
}

/// Download a whole session
#[utoipa::path(get, path = "/api/sessions/{id}/export", operation_id = "exportSession",
    params(("id" = String, Path), ExportQuery),
    responses((status = 200, description = "The session as a file",
        content((String = "text/markdown"), (SessionView = "application/json")))))]
pub(super) async fn export(State(gateway): Shared, Id(id): Id, Params(query): Params<ExportQuery>) -> Result<Response> {
    at_desk(&gateway, move |desk| {
        let view = desk.view(&id, &MessageQuery::default())?;
        let file = |extension| (CONTENT_DISPOSITION, format!("attachment; filename=\"{id}.{extension}\""));
        Ok(match query.format.unwrap_or(ExportFormat::Markdown) {
            ExportFormat::Json => ([file("json")], Json(view)).into_response(),
            ExportFormat::Markdown => {
                let kind = (CONTENT_TYPE, "text/markdown; charset=utf-8".to_owned());
                ([file("md"), kind], sessions::markdown(&view)).into_response()
            }
        })
    })
    .await
}

/// Send a message or a slash command
#[utoipa::path(post, path = "/api/sessions/{id}/messages", operation_id = "sendMessage", request_body = NewMessage,
    params(("id" = String, Path), ("idempotency-key" = Option<String>, Header, description = "Makes a repeat harmless")),
    responses((status = 200, description = "It is on disk", body = Accepted)))]
pub(super) async fn send(
    State(gateway): Shared,
    Id(id): Id,
    headers: HeaderMap,
    Body(message): Body<NewMessage>,
) -> Result<Json<Accepted>> {
    let key = match headers.get("idempotency-key").filter(|key| !key.is_empty()).map(|key| key.to_str()) {
        None => None,
        Some(Ok(key)) if key.len() <= MOST_KEY_BYTES => Some(key.to_owned()),
        Some(_) => {
            return Err(Refusal::invalid(format!("idempotency-key takes up to {MOST_KEY_BYTES} ASCII characters.")));
        }
    };
    at_desk(&gateway, move |desk| desk.send(&id, message.text, key)).await.map(Json)
}

/// Run the user's last message again
#[utoipa::path(post, path = "/api/sessions/{id}/retry", operation_id = "retryTurn", params(("id" = String, Path)),
    responses((status = 200, description = "It is queued", body = Accepted)))]
pub(super) async fn retry(State(gateway): Shared, Id(id): Id) -> Result<Json<Accepted>> {
    at_desk(&gateway, move |desk| desk.retry(&id)).await.map(Json)
}

/// Stop the running turn
#[utoipa::path(post, path = "/api/sessions/{id}/abort", operation_id = "stopTurn", params(("id" = String, Path)),
    responses((status = 200, description = "The turn has ended; queued messages go on", body = Session)))]
pub(super) async fn abort(State(gateway): Shared, Id(id): Id) -> Result<Json<Session>> {
    at_desk(&gateway, move |desk| desk.stop(&id).and_then(|_| desk.summary(&desk.session(&id)?))).await.map(Json)
}

/// The slash commands, for completion
#[utoipa::path(get, path = "/api/commands", operation_id = "listCommands",
    responses((status = 200, description = "The commands", body = Commands)))]
pub(super) async fn commands(State(gateway): Shared) -> Json<Commands> {
    Json(Commands { commands: sessions::commands(&gateway.config()) })
}
