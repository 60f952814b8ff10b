//! Rejects a query on routes that take none, since ignoring a `dry_run` would make the change that it was meant to
//! prevent.

use axum::extract::Request;
use axum::http::Method;
use axum::middleware::{Next, from_fn};
use axum::routing::MethodRouter;
use utoipa::openapi::path::{Operation, ParameterIn};
use utoipa::openapi::{Paths, RefOr};

use super::problem::Problem;

fn takes_query(operation: &Operation) -> bool {
    let mut parameters = operation.parameters.iter().flatten();
    parameters.any(|parameter| matches!(parameter, RefOr::T(it) if it.parameter_in == ParameterIn::Query))
}

/// Makes the `router` reject a query on each method for which its OpenAPI `paths` list no query parameter.
pub fn reject_unexpected_query<S: Clone + Send + Sync + 'static>(
    paths: &Paths,
    router: MethodRouter<S>,
) -> MethodRouter<S> {
    let methods = paths.paths.values().flat_map(|path| {
        [(Method::GET, &path.get), (Method::POST, &path.post), (Method::PUT, &path.put), (Method::DELETE, &path.delete)]
    });
    let refusing: Vec<_> = methods
        .filter(|(_, operation)| operation.as_ref().is_some_and(|operation| !takes_query(operation)))
        .map(|(method, _)| method)
        .collect();
    router.route_layer(from_fn(move |request: Request, next: Next| {
        let has_query = request.uri().query().is_some_and(|query| !query.is_empty());
        let is_refused = has_query && refusing.contains(request.method());
        async move {
            match is_refused {
                true => Err(Problem::invalid("this route takes no query parameter")),
                false => Ok(next.run(request).await),
            }
        }
    }))
}
