//! The JSON API.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::DefaultBodyLimit;
use axum::extract::rejection::BytesRejection;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use schemars::JsonSchema;
use serde::Serialize;

use super::guard::Scope;
use super::{Shared, Site, openapi};
use crate::app::ask::listing::{self, DimensionList, MetricList};
use crate::app::ask::request::{CompareRequest, Fields, QueryRequest};
use crate::app::ask::{self, Compared};
use crate::query::{Answer, Refusal};

pub const QUERY: &str = "/api/query";
pub const COMPARE: &str = "/api/compare";
pub const METRICS: &str = "/api/metrics";
pub const DIMENSIONS: &str = "/api/dimensions";
const OPENAPI: &str = "/api/openapi.json";

/// The only routes that a limited token may use. A new route is closed to it until it is listed here.
pub const KEEP_TO_A_SCOPE: [&str; 5] = [QUERY, COMPARE, METRICS, DIMENSIONS, OPENAPI];

const MAX_BODY_BYTES: usize = 1 << 20;

pub fn routes() -> Router<Arc<Site>> {
    Router::new()
        .route(QUERY, post(query))
        .route(COMPARE, post(compare))
        .route(METRICS, get(metrics))
        .route(DIMENSIONS, get(dimensions))
        .route(OPENAPI, get(async || Json(openapi::document())))
        .method_not_allowed_fallback(async || {
            Failure::new(StatusCode::METHOD_NOT_ALLOWED, "questions are asked with POST, and lists with GET")
        })
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
}

pub fn is_under(path: &str) -> bool {
    path == "/api" || path.starts_with("/api/")
}

pub fn no_such_route() -> Failure {
    Failure::new(StatusCode::NOT_FOUND, format!("there is no such route; {OPENAPI} lists them"))
}

#[derive(Serialize, JsonSchema)]
pub struct Failure {
    #[serde(skip)]
    pub status: StatusCode,
    /// The problem and, where there is one, its remedy.
    pub error: String,
}

impl Failure {
    pub fn new(status: StatusCode, error: impl ToString) -> Self {
        Self { status, error: error.to_string() }
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.status, Json(self)).into_response()
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Mistake(why) => Self::new(StatusCode::BAD_REQUEST, why),
            Refusal::Forbidden(why) => Self::new(StatusCode::FORBIDDEN, why),
            Refusal::TimedOut(why) => Self::new(StatusCode::GATEWAY_TIMEOUT, why),
            Refusal::Fault(why) => Self::new(StatusCode::INTERNAL_SERVER_ERROR, why),
        }
    }
}

type Body = Result<Bytes, BytesRejection>;
type Scoped = Extension<Scope>;
type Reply<T> = Result<Json<T>, Failure>;

/// Whatever its content type, so that a bare `curl -d` works.
fn fields(body: Body) -> Result<Fields, Failure> {
    let body = body.map_err(|rejection| match rejection.status() {
        status @ StatusCode::PAYLOAD_TOO_LARGE => {
            Failure::new(status, format!("the body is over {MAX_BODY_BYTES} bytes"))
        }
        status => Failure::new(status, rejection.body_text()),
    })?;
    serde_json::from_slice(&body).map_err(|error| {
        Failure::new(StatusCode::BAD_REQUEST, format!("the body is not a JSON object: {error}"))
    })
}

async fn query(site: Shared, Extension(Scope(scope)): Scoped, body: Body) -> Reply<Answer> {
    let question = QueryRequest::read(&fields(body)?, scope).map_err(Refusal::Mistake)?;
    Ok(Json(site.holder.desk_for(&question.scope).await?.ask(question).await?))
}

async fn compare(site: Shared, Extension(Scope(scope)): Scoped, body: Body) -> Reply<Compared> {
    let (question, against) = CompareRequest::read(&fields(body)?, scope).map_err(Refusal::Mistake)?;
    let desk = site.holder.desk_for(&question.scope).await?;
    Ok(Json(ask::compare(&desk, question, against).await?))
}

async fn metrics(site: Shared, Extension(Scope(scope)): Scoped) -> Reply<MetricList> {
    let desk = site.holder.desk_for(&scope).await?;
    Ok(Json(listing::metrics(&desk.project, &scope).map_err(Refusal::Fault)?))
}

async fn dimensions(site: Shared, Extension(Scope(scope)): Scoped) -> Reply<DimensionList> {
    Ok(Json(listing::dimensions(&site.holder.desk_for(&scope).await?.project)))
}
