//! The API's description, made from the types that it reads and writes.

use schemars::Schema;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use super::api::{COMPARE, DIMENSIONS, Failure, METRICS, QUERY};
use crate::app::ask::Compared;
use crate::app::ask::listing::{DimensionList, MetricList};
use crate::app::ask::request::{CompareRequest, QueryRequest};
use crate::query::Answer;

const OF_ANY_ROUTE: [(&str, &str); 3] = [
    ("401", "A valid token is needed"),
    ("403", "The token, the Host or the Origin may not have this"),
    ("500", "The project or the database is at fault"),
];
const OF_QUESTIONS: [(&str, &str); 3] = [
    ("400", "The question is wrong, or its answer too large"),
    ("413", "The body is too large"),
    ("504", "The query ran out of time"),
];

pub fn document() -> Value {
    let settings = SchemaSettings::draft2020_12()
        .with(|settings| settings.definitions_path = "/components/schemas".into());
    let mut read = settings.clone().for_deserialize().into_generator();
    let mut written = settings.for_serialize().into_generator();
    let failure = written.subschema_for::<Failure>();
    let content = |schema: &Schema| json!({ "application/json": { "schema": schema } });
    let operation = |id: &str, summary: &str, request: Option<Schema>, answer: Schema| {
        let answered = json!({ "description": "The answer", "content": content(&answer) });
        let mut operation =
            json!({ "operationId": id, "summary": summary, "responses": { "200": answered } });
        for (status, meaning) in OF_ANY_ROUTE.iter().chain(request.iter().flat_map(|_| &OF_QUESTIONS)) {
            operation["responses"][status] = json!({ "description": meaning, "content": content(&failure) });
        }
        match request {
            Some(request) => {
                operation["requestBody"] = json!({ "required": true, "content": content(&request) });
                json!({ "post": operation })
            }
            None => json!({ "get": operation }),
        }
    };
    let [query, compare] =
        [read.subschema_for::<QueryRequest>(), read.subschema_for::<CompareRequest>()].map(Some);
    let paths = json!({
        QUERY: operation("query", "Metrics by period and group", query, written.subschema_for::<Answer>()),
        COMPARE: operation("compare", "Metrics over two ranges of days", compare, written.subschema_for::<Compared>()),
        METRICS: operation("metrics", "The metrics and suffixes", None, written.subschema_for::<MetricList>()),
        DIMENSIONS: operation("dimensions", "The dimensions", None, written.subschema_for::<DimensionList>()),
    });
    let mut schemas = read.take_definitions(true);
    schemas.extend(written.take_definitions(true));
    json!({
        "openapi": "3.1.0",
        "info": { "title": "cube", "version": env!("CARGO_PKG_VERSION") },
        "paths": paths,
        "security": [{ "bearer": [] }, { "basic": [] }, {}],
        "components": {
            "schemas": schemas,
            "securitySchemes": {
                "bearer": { "type": "http", "scheme": "bearer" },
                "basic": { "type": "http", "scheme": "basic", "description": "The token is the password" },
            },
        },
    })
}
