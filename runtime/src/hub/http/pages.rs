//! The inspector, the health check and the metrics.

use hyper::body::Incoming;
use hyper::{Method, Request, StatusCode, header};

use super::{Response, respond, whole, with};
use crate::hub::shared::Shared;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(super) async fn serve(shared: &Shared, request: Request<Incoming>) -> Response {
    match (request.uri().path(), &shared.web.files) {
        _ if !matches!(*request.method(), Method::GET | Method::HEAD) => {
            text(StatusCode::METHOD_NOT_ALLOWED, "only GET and HEAD are served\n")
        }
        ("/", None) | ("/inspector", _) => page(
            StatusCode::OK,
            "text/html; charset=utf-8",
            include_str!("../inspector/index.html"),
        ),
        ("/inspector.css", _) => {
            page(StatusCode::OK, "text/css", include_str!("../inspector/inspector.css"))
        }
        ("/inspector.js", _) => {
            page(StatusCode::OK, "text/javascript", include_str!("../inspector/inspector.js"))
        }
        ("/healthz", _) => match shared.ailment() {
            None => text(StatusCode::OK, "ok\n"),
            Some(ailment) => text(StatusCode::SERVICE_UNAVAILABLE, format!("{ailment}\n")),
        },
        ("/metrics", _) => {
            let counts = shared.with(|authority| authority.counts());
            page(StatusCode::OK, OPEN_METRICS, shared.metrics.render(counts, &shared.consumers))
        }
        (_, Some(files)) => files.serve(request).await.unwrap_or_else(not_found),
        _ => not_found(),
    }
}

fn not_found() -> Response {
    text(StatusCode::NOT_FOUND, "not found\n")
}

pub(super) fn text(status: StatusCode, body: impl ToString) -> Response {
    page(status, "text/plain; charset=utf-8", body)
}

fn page(status: StatusCode, kind: &'static str, body: impl ToString) -> Response {
    let policy = "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";
    let headers = [(header::CONNECTION, "close"), (header::CONTENT_SECURITY_POLICY, policy)];
    with(respond(status, kind, whole(body.to_string())), headers)
}
