//! The pages: thin handlers over the service, under the API's own access rules.

mod contract;
mod feeds;
mod holds;
pub mod html;
pub mod overview;
mod page;
mod session;
pub mod store;
mod trying;
mod validation;

use axum::Router;
use axum::routing::{get, post};

use crate::app::routes::{App, Pages};
use crate::auth::guard::Need::{Here, Key, Somewhere};
use crate::auth::middleware::SIGN_IN;
use crate::auth::rights::Right::{Manage, Read, Submit};

pub fn pages() -> Pages {
    Pages { routes: routes(), of_problem: page::problem_page }
}

fn routes() -> Router<App> {
    let guarded = [
        ("/", Somewhere(Read), get(feeds::show)),
        ("/contracts/{name}", Here(&[Read]), get(contract::show)),
        ("/validations/{id}", Here(&[Read]), get(validation::show)),
        ("/validations/{id}/report.html", Here(&[Read]), get(validation::download)),
        ("/validations/{id}/decisions", Here(&[Manage]), post(holds::decide)),
        ("/holds", Somewhere(Read), get(holds::show)),
        ("/try", Key, get(trying::show)),
        ("/try/draft", Somewhere(Submit), post(trying::draft)),
        ("/try/lint", Key, post(trying::lint)),
        ("/try/preview", Somewhere(Submit), post(trying::preview)),
        ("/try/register", Somewhere(Manage), post(trying::register)),
        ("/sign-out", Key, post(session::sign_out)),
    ];
    let open = Router::new().route(SIGN_IN, post(session::sign_in));
    guarded.into_iter().fold(open, |router, (path, need, route)| router.route(path, need.around(route)))
}
