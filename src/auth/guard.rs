//! The rights that a route requires. They are checked before the handler runs, and stated in the OpenAPI document.

use axum::Extension;
use axum::extract::{MatchedPath, Request};
use axum::middleware::{Next, from_fn};
use axum::routing::MethodRouter;
use utoipa_axum::router::UtoipaMethodRouter;

use super::middleware::Authenticated;
use super::ownership::OwnerLookups;
use super::rights::{Caller, Right};
use crate::http::extract::{Path, id_of};
use crate::http::problem::{Answer, Problem};
use crate::http::queries::reject_unexpected_query;
use crate::http::schemas::operations;

#[derive(Debug, Clone, Copy)]
pub enum Requirement {
    /// Any valid key is enough, since the route touches no stored data.
    Key,
    /// The caller needs these rights on the contract or reference that the path names, or that the path's id belongs
    /// to.
    Here(&'static [Right]),
    /// The caller needs the right on at least one contract. The handler must restrict itself to those contracts.
    Somewhere(Right),
    /// The caller needs the right on every contract.
    Everywhere(Right),
}

impl Requirement {
    /// Enforces the requirement on an API route and adds it to the route's description. It also makes a route without
    /// query parameters reject a query.
    pub fn guard<S: Clone + Send + Sync + 'static>(
        self,
        (schemas, mut paths, router): UtoipaMethodRouter<S>,
    ) -> UtoipaMethodRouter<S> {
        for operation in operations(&mut paths) {
            let description = operation.description.take().map(|text| text + "\n\n").unwrap_or_default();
            operation.description = Some(description + &self.describe());
        }
        let router = reject_unexpected_query(&paths, router);
        (schemas, paths, self.around(router))
    }

    /// Enforces the requirement on a route, without touching the OpenAPI document.
    pub fn around<S: Clone + Send + Sync + 'static>(self, router: MethodRouter<S>) -> MethodRouter<S> {
        let check = move |Extension(lookups): Extension<OwnerLookups>,
                          Authenticated(caller): Authenticated,
                          route: MatchedPath,
                          Path(parameters): Path<Vec<(String, String)>>,
                          request: Request,
                          next: Next| async move {
            self.check(&lookups, &caller, route.as_str(), &parameters).await?;
            Answer::Ok(next.run(request).await)
        };
        router.route_layer(from_fn(check))
    }

    fn describe(self) -> String {
        match self {
            Self::Key => "Any key may call it.".to_owned(),
            Self::Here(rights) => {
                format!("Needs {}.", rights.iter().map(|right| format!("`{right}`")).collect::<Vec<_>>().join(" and "))
            }
            Self::Somewhere(right) => format!("Needs `{right}`."),
            Self::Everywhere(right) => format!("Needs `{right}` on every contract."),
        }
    }

    async fn check(
        self,
        lookups: &OwnerLookups,
        caller: &Caller,
        route: &str,
        parameters: &[(String, String)],
    ) -> Answer<()> {
        let rights = match self {
            Self::Key => return Ok(()),
            Self::Somewhere(right) => return Ok(caller.require_somewhere(right)?),
            Self::Everywhere(right) => return Ok(caller.require(right, None)?),
            Self::Here(rights) => rights,
        };
        let collection = route.trim_start_matches("/v1").split('/').nth(1);
        let lookup = lookups.iter().find(|lookup| Some(lookup.collection) == collection);
        match (parameters.first().map(|(key, value)| (key.as_str(), value)), lookup) {
            (Some(("name", name)), _) => Ok(rights.iter().try_for_each(|right| caller.require(*right, Some(name)))?),
            (Some(("id", id)), Some(lookup)) => {
                rights.iter().try_for_each(|right| caller.require_somewhere(*right))?;
                Ok(lookup.require(caller, rights, id_of(lookup.noun, id)?).await?)
            }
            _ => Err(Problem::internal("a route's path has no name or id to check its rights against")),
        }
    }
}
