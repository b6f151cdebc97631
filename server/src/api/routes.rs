//! Serves the operations over HTTP. The caller puts them behind the sign-in.

use std::sync::Arc;

use axum::{
    Extension, Json, Router,
    body::Bytes,
    extract::{Path, RawQuery, State},
    http::{Uri, Version, header},
    response::{IntoResponse, Response},
    routing::{MethodFilter, MethodRouter, any, on},
};
use lakeward_core::Lakeward;
use lakeward_model::{Actor, Error, Result};
use serde_json::{Map, Value};

use super::{
    Download, Method, Operation, ROOT, Visitor,
    fields::{fields_of, read},
    operations::visit_all,
};
use crate::web::blocking;

type Texts = Vec<(String, String)>;

struct Routes(Router<Lakeward>);

pub(crate) fn router(lakeward: &Lakeward) -> Router {
    let absent = async |uri: Uri| failure(&Error::not_found(format!("There is no operation at {}.", uri.path())));
    let own = Router::new().route(&format!("{ROOT}/{{*rest}}"), any(absent));
    let mut routes = Routes(own);
    visit_all(&mut routes);
    routes.0.with_state(lakeward.clone())
}

impl Visitor for Routes {
    fn visit<O: Operation>(&mut self) {
        let fields = Arc::new(fields_of::<O>());
        let handler = move |State(lakeward): State<Lakeward>,
                            Extension(actor): Extension<Actor>,
                            path: Option<Path<Texts>>,
                            query: RawQuery,
                            body: Bytes| async move {
            let answer = blocking(move || {
                Ok(Json(read::<O>(&fields, texts(path, query), object(&body)?)?.run(&lakeward, &actor)?)
                    .into_response())
            });
            answer.await.unwrap_or_else(|error| failure(&error))
        };
        self.add(O::PATH, on(filter(O::METHOD), handler));
    }

    fn visit_download<D: Download>(&mut self) {
        self.add(D::PATH, on(filter(D::METHOD), download::<D>));
    }
}

impl Routes {
    fn add(&mut self, path: &str, handler: MethodRouter<Lakeward>) {
        self.0 = std::mem::take(&mut self.0).route(&format!("{ROOT}{path}"), handler);
    }
}

fn filter(method: Method) -> MethodFilter {
    if method == Method::Get { MethodFilter::GET } else { MethodFilter::POST }
}

fn object(body: &[u8]) -> Result<Map<String, Value>> {
    let given = serde_json::from_slice(if body.is_empty() { b"{}" } else { body });
    given.map_err(|cause| Error::invalid(format!("The body is not a JSON object: {cause}.")))
}

fn texts(path: Option<Path<Texts>>, RawQuery(query): RawQuery) -> Texts {
    let query = form_urlencoded::parse(query.as_deref().unwrap_or_default().as_bytes()).into_owned();
    path.into_iter().flat_map(|Path(fields)| fields).chain(query).collect()
}

async fn download<D: Download>(
    State(lakeward): State<Lakeward>,
    Extension(actor): Extension<Actor>,
    path: Option<Path<Texts>>,
    query: RawQuery,
    version: Version,
    body: Bytes,
) -> Response {
    let answer: Result<Response> = async {
        let download: D = read(&fields_of::<D>(), texts(path, query), object(&body)?)?;
        let rows = lakeward_app::export_response(version, move |out| download.write(&lakeward, &actor, out));
        Ok(([(header::CONTENT_TYPE, "application/octet-stream")], rows.await?).into_response())
    }
    .await;
    answer.unwrap_or_else(|error| failure(&error))
}

pub(crate) fn failure(error: &Error) -> Response {
    (lakeward_app::status_of(error), Json(error)).into_response()
}
