//! The routes under `/v1/`. Each request is a [direct](super::direct) link, so it meets the same rights, rules and limits.

mod archives;
mod blobs;
mod cells;
mod changes;
mod exchange;
mod history;
mod problem;
mod saves;
mod sharing;

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use hyper::body::Incoming;
use hyper::header::{self, HeaderName};
use hyper::{Method, Request, StatusCode};
use serde::Serialize;

use self::exchange::Exchange;
use self::problem::Problem;
use super::http::{Response, respond, whole, with};
use super::origin::{self, Refusal};
use super::shared::Shared;

const OPENAPI: &str = include_str!("api/openapi.json");

type Answer = Result<Response, Problem>;

/// A method, a path, the parameters of its query, and what serves it.
type Route =
    (Method, &'static str, &'static [&'static str], fn(Exchange) -> BoxFuture<'static, Answer>);

static ROUTES: [Route; 26] = [
    (Method::GET, "/v1/openapi.json", &[], |_| {
        async { Ok(respond(StatusCode::OK, "application/json", whole(OPENAPI))) }.boxed()
    }),
    (Method::GET, "/v1/rooms", &["prefix", "after"], |it| cells::rooms(it).boxed()),
    (
        Method::GET,
        "/v1/cells",
        &["room", "prefix", "key", "after", "desc", "limit", "revisions"],
        |it| cells::cells(it).boxed(),
    ),
    (Method::POST, "/v1/saves", &["room", "message", "lease", "fence"], |it| {
        saves::save(it).boxed()
    }),
    (Method::POST, "/v1/calls", &["room", "mutator", "message", "lease", "fence"], |it| {
        saves::call(it).boxed()
    }),
    (Method::GET, "/v1/changes", &["room", "prefix", "after", "token"], |it| {
        changes::follow(it).boxed()
    }),
    (Method::GET, "/v1/blobs", &["room", "blob", "token"], |it| blobs::get(it).boxed()),
    (Method::PUT, "/v1/blobs", &["room", "blob"], |it| blobs::put(it).boxed()),
    (Method::POST, "/v1/blobs", &["room"], |it| blobs::post(it).boxed()),
    (
        Method::GET,
        "/v1/history",
        &[
            "room",
            "prefix",
            "key",
            "author",
            "since",
            "until",
            "after",
            "through",
            "oldest_first",
            "start",
            "limit",
        ],
        |it| history::activity(it).boxed(),
    ),
    (Method::GET, "/v1/history/cells", &["room", "at", "prefix", "key", "start", "limit"], |it| {
        history::cells(it).boxed()
    }),
    (
        Method::GET,
        "/v1/history/differences",
        &["room", "from", "to", "prefix", "key", "start", "limit"],
        |it| history::differences(it).boxed(),
    ),
    (Method::GET, "/v1/history/authors", &["room", "key", "path", "at"], |it| {
        history::authors(it).boxed()
    }),
    (Method::GET, "/v1/versions", &["room", "at"], |it| history::overview(it).boxed()),
    (Method::PUT, "/v1/versions", &["room", "name", "at"], |it| history::name(it).boxed()),
    (Method::DELETE, "/v1/versions", &["room", "name"], |it| history::remove_name(it).boxed()),
    (Method::POST, "/v1/reverts", &["room", "to", "prefix", "key", "message"], |it| {
        history::revert(it).boxed()
    }),
    (Method::DELETE, "/v1/history", &["room", "prefix"], |it| history::erase(it).boxed()),
    (Method::DELETE, "/v1/rooms", &["room"], |it| history::delete_room(it).boxed()),
    (Method::GET, "/v1/archives", &["room", "history"], |it| archives::export(it).boxed()),
    (Method::PUT, "/v1/archives", &["room"], |it| archives::import(it).boxed()),
    (Method::POST, "/v1/copies", &["room", "new", "at", "prefix", "key"], |it| {
        archives::copy(it).boxed()
    }),
    (Method::POST, "/v1/operations", &[], |it| sharing::operate(it).boxed()),
    (Method::GET, "/v1/operations", &["id"], |it| sharing::look_up(it).boxed()),
    (Method::GET, "/v1/admissions", &["after"], |it| sharing::admissions(it).boxed()),
    (Method::GET, "/v1/invitations", &["after"], |it| sharing::invitations(it).boxed()),
];

/// `welcome` is what a hub without keys makes of where the request is from.
pub(super) async fn serve(
    shared: &Arc<Shared>,
    request: Request<Incoming>,
    welcome: Result<(), Refusal>,
) -> Response {
    let has_keys = shared.authenticator.is_some();
    if let Err(refusal) = welcome
        .and_then(|()| if has_keys { Ok(()) } else { origin::check_embedding(request.headers()) })
    {
        return Problem::new(StatusCode::FORBIDDEN, "foreign_origin", refusal).into_response();
    }
    // A browser sends no token by itself, so any page that has come this far may read the answer.
    let headers = [
        (header::ACCESS_CONTROL_ALLOW_ORIGIN, "*"),
        (header::ACCESS_CONTROL_EXPOSE_HEADERS, "content-range, etag, retry-after"),
        (header::CONTENT_SECURITY_POLICY, "default-src 'none'; frame-ancestors 'none'; sandbox"),
    ];
    with(route(shared, request).await.unwrap_or_else(Problem::into_response), headers)
}

async fn route(shared: &Arc<Shared>, request: Request<Incoming>) -> Answer {
    let method = if request.method() == Method::HEAD { &Method::GET } else { request.method() };
    let here = Vec::from_iter(ROUTES.iter().filter(|(_, path, ..)| *path == request.uri().path()));
    if let Some((.., parameters, serve)) = here.iter().find(|route| route.0 == method) {
        return serve(Exchange::new(shared, request, parameters)?).await;
    }
    let methods = Vec::from_iter(here.iter().map(|route| route.0.as_str())).join(", ");
    if here.is_empty() {
        Err(Problem::new(
            StatusCode::NOT_FOUND,
            "no_route",
            "there is no such route; /v1/openapi.json lists them",
        ))
    } else if method == Method::OPTIONS {
        Ok(with(respond(StatusCode::NO_CONTENT, "text/plain", whole("")), preflight(&methods)))
    } else {
        let detail = format!("this route takes {methods}");
        Err(Problem::new(StatusCode::METHOD_NOT_ALLOWED, "wrong_method", detail)
            .with(header::ALLOW, methods))
    }
}

fn preflight(methods: &str) -> [(HeaderName, &str); 3] {
    let headers = "authorization, cache-control, content-range, content-type, idempotency-key, last-event-id, range";
    [
        (header::ACCESS_CONTROL_ALLOW_METHODS, methods),
        (header::ACCESS_CONTROL_ALLOW_HEADERS, headers),
        (header::ACCESS_CONTROL_MAX_AGE, "7200"),
    ]
}

fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("it has only string keys")
}

fn json(status: StatusCode, value: &impl Serialize) -> Answer {
    Ok(respond(status, "application/json", whole(to_json(value) + "\n")))
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, BTreeSet};

    use serde_json::Value;

    use super::*;

    #[test]
    fn the_openapi_document_has_just_the_routes_and_their_parameters() {
        let document: Value = serde_json::from_str(OPENAPI).unwrap();
        let resolved = |value: &Value| match value["$ref"].as_str() {
            Some(place) => document.pointer(&place[1..]).expect(place).clone(),
            None => value.clone(),
        };
        let mut described = BTreeMap::new();
        for (path, methods) in document["paths"].as_object().unwrap() {
            for (method, operation) in methods.as_object().unwrap() {
                let parameters =
                    operation["parameters"].as_array().into_iter().flatten().map(resolved);
                let names = parameters
                    .filter(|it| it["in"] == "query")
                    .map(|it| it["name"].as_str().unwrap().to_owned());
                described
                    .insert((method.to_uppercase(), path.as_str()), BTreeSet::from_iter(names));
            }
        }
        let served = ROUTES.iter().map(|(method, path, names, _)| {
            ((method.to_string(), *path), names.iter().map(|name| name.to_string()).collect())
        });
        assert_eq!(described, served.collect());
        for place in
            OPENAPI.split("\"$ref\": \"#").skip(1).filter_map(|rest| rest.split('"').next())
        {
            assert!(document.pointer(place).is_some(), "{place}");
        }
    }
}
