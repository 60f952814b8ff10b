//! What a route asks of its caller. It is checked before the handler runs, and stated in the OpenAPI document.

use axum::Extension;
use axum::extract::{MatchedPath, Request};
use axum::middleware::{Next, from_fn};
use utoipa_axum::router::UtoipaMethodRouter;

use super::middleware::Known;
use super::rights::{Caller, Right};
use super::scope::Owned;
use crate::app::routes::App;
use crate::http::extract::{Path, id_of};
use crate::http::problem::{Answer, Problem};

#[derive(Debug, Clone, Copy)]
pub enum Need {
    /// Any valid key will do, since nothing stored is touched.
    Key,
    /// On the contract or reference that the path names, or that its id belongs to.
    Here(&'static [Right]),
    /// On any contract. The handler then keeps to those.
    Somewhere(Right),
    Everywhere(Right),
}

impl Need {
    pub fn guard(self, (schemas, mut paths, router): UtoipaMethodRouter<App>) -> UtoipaMethodRouter<App> {
        for operation in crate::app::openapi::operations(&mut paths) {
            let said = operation.description.take().map(|text| text + "\n\n").unwrap_or_default();
            operation.description = Some(said + &self.sentence());
        }
        let router = crate::http::queries::refuse_where_none_is_taken(&paths, router);
        (schemas, paths, self.around(router))
    }

    pub fn around(self, router: axum::routing::MethodRouter<App>) -> axum::routing::MethodRouter<App> {
        let check = move |Extension(service): Extension<App>,
                          Known(caller): Known,
                          route: MatchedPath,
                          Path(parameters): Path<Vec<(String, String)>>,
                          request: Request,
                          next: Next| async move {
            self.check(&service, &caller, route.as_str(), &parameters).await?;
            Answer::Ok(next.run(request).await)
        };
        router.route_layer(from_fn(check))
    }

    fn sentence(self) -> String {
        match self {
            Self::Key => "Any key may call it.".to_owned(),
            Self::Here(rights) => {
                format!("Needs {}.", rights.iter().map(|right| format!("`{right}`")).collect::<Vec<_>>().join(" and "))
            }
            Self::Somewhere(right) => format!("Needs `{right}`."),
            Self::Everywhere(right) => format!("Needs `{right}` on every contract."),
        }
    }

    async fn check(self, service: &App, caller: &Caller, route: &str, parameters: &[(String, String)]) -> Answer<()> {
        let rights = match self {
            Self::Key => return Ok(()),
            Self::Somewhere(right) => return Ok(caller.require_somewhere(right)?),
            Self::Everywhere(right) => return Ok(caller.require(right, None)?),
            Self::Here(rights) => rights,
        };
        let owned = route.trim_start_matches("/v1").split('/').nth(1).and_then(|collection| match collection {
            "validations" => Some(Owned::Validation),
            "replays" => Some(Owned::Replay),
            "verifications" => Some(Owned::Verification),
            "pipeline-runs" => Some(Owned::PipelineRun),
            "webhooks" => Some(Owned::Webhook),
            _ => None,
        });
        match (parameters.first().map(|(key, value)| (key.as_str(), value)), owned) {
            (Some(("name", name)), _) => Ok(rights.iter().try_for_each(|right| caller.require(*right, Some(name)))?),
            (Some(("id", id)), Some(owned)) => {
                rights.iter().try_for_each(|right| caller.require_somewhere(*right))?;
                Ok(service.require_over(caller, rights, (owned, id_of(owned.noun(), id)?)).await?)
            }
            _ => Err(Problem::internal("a route has nothing to hold its rights to")),
        }
    }
}
