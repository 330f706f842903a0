//! An app's own files.

use std::io;
use std::path::Path;

use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::{Request, StatusCode, Uri, header};
use percent_encoding::percent_decode_str;
use tower_http::services::ServeDir;

use super::{Response, items, with};
use crate::Error;

pub(in crate::hub) struct Files(ServeDir);

impl Files {
    /// Anyone may read them, so they must not include the hub's `store`.
    pub(in crate::hub) fn open(folder: &Path, store: Option<&Path>) -> Result<Self, Error> {
        let bad = |cause: &dyn std::fmt::Display| {
            Error::Setting(format!("cannot serve the files in {}: {cause}", folder.display()))
        };
        let whole =
            folder.read_dir().and_then(|_| folder.canonicalize()).map_err(|error| bad(&error))?;
        // It may not exist yet.
        let existing = |path: &Path| {
            std::path::absolute(path).ok()?.ancestors().find_map(|it| it.canonicalize().ok())
        };
        match store.and_then(existing).is_some_and(|store| store.starts_with(&whole)) {
            true => Err(bad(&"the hub's store is in there")),
            false => Ok(Self(ServeDir::new(folder).precompressed_br().precompressed_gzip())),
        }
    }

    /// A browser that opens a path with no file gets the first page, which may have routes of its own.
    pub(super) async fn serve(&self, request: Request<Incoming>) -> Option<Response> {
        let mut request = request.map(drop);
        let path = percent_decode_str(request.uri().path()).decode_utf8().ok()?;
        if path.split(['/', '\\']).any(|name| name.starts_with('.') && name != ".well-known") {
            return None;
        }
        let is_route =
            items(request.headers(), header::ACCEPT).any(|kind| kind.starts_with("text/html"));
        let found = self.find(request.clone()).await;
        if found.is_some() || !is_route {
            return found;
        }
        *request.uri_mut() = Uri::from_static("/");
        self.find(request).await
    }

    async fn find(&self, request: Request<()>) -> Option<Response> {
        let response = self
            .0
            .clone()
            .try_call(request)
            .await
            .ok()
            .filter(|it| it.status() != StatusCode::NOT_FOUND)?;
        let response = response.map(|body| body.map_err(io::Error::other).boxed_unsync());
        Some(with(
            response,
            [(header::CACHE_CONTROL, "no-cache"), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")],
        ))
    }
}
