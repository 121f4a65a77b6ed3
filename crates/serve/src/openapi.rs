//! The OpenAPI document, which is made from the routes' own types.

use axum::http::Method;
use schemars::SchemaGenerator;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use crate::refusal::{Cause, Dialect, Refusal};
use crate::route::{JSON, Route, SchemaOf};

/// The refusals of any request, and what a client should make of each.
const REFUSALS: [(Cause, &str); 4] = [
    (Cause::Unauthorized, "The API key is missing or wrong."),
    (Cause::Forbidden, "A page of this origin may not call the server."),
    (Cause::NotFound, "There is no such model or head."),
    (Cause::Method, "The path does not take this method."),
];
const REFUSALS_OF_A_BODY: [(Cause, &str); 9] = [
    (Cause::Syntax, "The body is not JSON."),
    (Cause::Empty, "An input is empty."),
    (Cause::Validation, "A field is of the wrong type or out of range, or an input is too long."),
    (Cause::WrongModel, "The model cannot do this job."),
    (Cause::Timeout, "The body did not arrive in time."),
    (Cause::TooLarge, "The body is too large."),
    (Cause::MediaType, "The body is compressed, or its content type is not JSON."),
    (Cause::Overloaded, "The server is overloaded."),
    (Cause::Backend, "The model failed."),
];

pub(crate) fn document(routes: &[Route], has_key: bool) -> Value {
    let mut settings = SchemaSettings::draft2020_12();
    settings.definitions_path = "/components/schemas".into();
    let (mut generator, mut paths) = (settings.into_generator(), Map::new());
    for route in routes {
        for path in route.paths() {
            let operation = operation(route, &path, has_key, &mut generator);
            paths.entry(path).or_insert_with(|| json!({}))
                [route.method().as_str().to_lowercase()] = operation;
        }
    }
    let mut schemas = generator.take_definitions(true);
    schemas
        .extend(Dialect::ALL.map(|dialect| (format!("{dialect:?}Error"), error_schema(dialect))));
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "Diptych",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "Embeddings, ranking, classification, tagging, question answering and search. Unknown fields are ignored.",
        },
        "paths": paths,
        "components": {"schemas": schemas, "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}}},
    })
}

fn operation(route: &Route, path: &str, has_key: bool, generator: &mut SchemaGenerator) -> Value {
    let mut content = |schemas: &[SchemaOf]| {
        let schema = match &Vec::from_iter(schemas.iter().map(|schema| schema(generator)))[..] {
            [] => json!({"type": "string"}),
            [only] => json!(only),
            several => json!({"anyOf": several}),
        };
        json!({route.content_type.split(';').next().unwrap_or_default(): {"schema": schema}})
    };
    let parameter = |name: &str| {
        let schema = if name == "version" {
            json!({"type": "string", "enum": ["1"]})
        } else {
            json!({"type": "string"})
        };
        path.contains(&format!("{{{name}}}"))
            .then(|| json!({"name": name, "in": "path", "required": true, "schema": schema}))
    };
    let words =
        Vec::from_iter(path.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()));
    let mut operation = json!({
        "operationId": format!("{}_{}", route.method().as_str().to_lowercase(), words.join("_")).trim_end_matches('_'),
        "summary": route.summary,
        "tags": [route.tag.unwrap_or(route.dialect.name())],
        "parameters": Vec::from_iter(["model", "head", "version"].into_iter().filter_map(parameter)),
        "responses": {"200": {"description": "The result.", "content": content(&route.replies)}},
    });
    let mut refusals = Vec::from(REFUSALS);
    if route.method() == Method::POST {
        operation["requestBody"] = json!({"required": true, "content": content(&route.requests)});
        refusals.extend(REFUSALS_OF_A_BODY);
    } else if !route.needs_key {
        refusals.push((Cause::Unhealthy, "An engine fails on every input."));
    }
    if has_key && route.needs_key {
        operation["security"] = json!([{"key": []}]);
    }
    let error = json!({JSON: {"schema": {"$ref": format!("#/components/schemas/{:?}Error", route.dialect)}}});
    for (cause, meaning) in refusals {
        let response = &mut operation["responses"][cause.status(route.dialect).as_str()];
        let meanings =
            Vec::from_iter(response["description"].as_str().into_iter().chain([meaning])).join(" ");
        *response = json!({"description": meanings, "content": error});
    }
    operation
}

/// Every field of an error is a string, or null, or an object of those.
fn error_schema(dialect: Dialect) -> Value {
    fn schema_of(value: &Value) -> Value {
        let Value::Object(fields) = value else {
            return json!({"type": if value.is_null() { "null" } else { "string" }});
        };
        let properties =
            Map::from_iter(fields.iter().map(|(name, value)| (name.clone(), schema_of(value))));
        json!({"type": "object", "properties": properties, "required": Vec::from_iter(fields.keys())})
    }
    schema_of(&Refusal::invalid("", "").body(dialect))
}
