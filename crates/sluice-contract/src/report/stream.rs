//! What a stream needs to know about a window's validation, in addition to its invalid rows.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::{ColumnMeaning, Plan};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct StreamWindow {
    /// The stream's.
    #[schema(example = "orders")]
    pub name: String,
    /// Whether valid rows may differ from what was sent, by coercions or annotations.
    pub rewrites: bool,
    /// The checks of columns and types. If one fails, no row of the window is known to be good.
    pub schema_checks: Vec<String>,
}

impl StreamWindow {
    pub(super) fn of(plan: &Plan) -> Option<Self> {
        let policy = &plan.policy;
        let converts = |meaning: &ColumnMeaning| {
            policy.coerce && meaning.coerce.is_some() || policy.validate && meaning.lax.is_some()
        };
        Some(Self {
            name: plan.scope.stream.clone()?,
            rewrites: policy.annotate || plan.dataset.columns.values().any(converts),
            schema_checks: plan
                .checks()
                .filter(|check| check.rule.checks_shape())
                .map(|check| check.id.clone())
                .collect(),
        })
    }
}
