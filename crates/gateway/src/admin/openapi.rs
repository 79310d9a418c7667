//! The OpenAPI description, made from the handlers and their types.

use axum::Json;
use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{self, Content, Ref, ResponseBuilder};

use super::{demo, health, rehearsals, requests, sessions, stream};
use crate::api::Problem;

#[derive(OpenApi)]
#[openapi(
    info(title = "pinchhit admin API", description = "Status, the request log, chat sessions and rehearsals."),
    paths(
        health::status, health::models, health::reset,
        requests::list, requests::show,
        sessions::list, sessions::create, sessions::show, sessions::change, sessions::delete, sessions::export,
        sessions::send, sessions::retry, sessions::abort, sessions::commands,
        stream::events,
        rehearsals::check, rehearsals::drill,
        demo::show, demo::set_fault, demo::play,
    ),
    components(schemas(Problem)),
    security(("token" = [])),
)]
struct Description;

pub(super) async fn describe() -> Json<openapi::OpenApi> {
    let mut description = Description::openapi();
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    description.components.get_or_insert_default().add_security_scheme("token", bearer);
    let problem = Content::new(Some(Ref::from_schema_name("Problem")));
    let refusal = ResponseBuilder::new().description("A refusal").content("application/json", problem).build();
    for item in description.paths.paths.values_mut() {
        for operation in [&mut item.get, &mut item.post, &mut item.patch, &mut item.delete].into_iter().flatten() {
            operation.tags = None;
            operation.responses.responses.insert("default".to_owned(), refusal.clone().into());
        }
    }
    Json(description)
}
