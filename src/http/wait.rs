//! The `wait` and `since` parameters, which several routes take.

use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::Deserialize;
use sluice_contract::model::values::duration;
use utoipa::IntoParams;

use super::problem::{Answer, Problem};
use crate::parameters::optional_time;

pub const DEFAULT_WAIT_SECONDS: f64 = 30.0;

pub const MAX_WAIT_SECONDS: f64 = 3600.0;

/// Parses `since`, which is a time or a duration before now.
pub fn since(text: Option<&str>) -> Answer<Option<DateTime<Utc>>> {
    match text.and_then(duration::parse) {
        Some(length) => Ok(Some(crate::clock::now().checked_sub_signed(length).unwrap_or(DateTime::<Utc>::MIN_UTC))),
        None => Ok(optional_time("since", text)?),
    }
}

pub fn wait(seconds: f64) -> Answer<Duration> {
    if !(0.0..=MAX_WAIT_SECONDS).contains(&seconds) {
        return Err(Problem::invalid(format!("`wait` must be from 0 to {MAX_WAIT_SECONDS} seconds")));
    }
    Ok(Duration::from_secs_f64(seconds))
}

#[derive(Debug, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct WaitQuery {
    /// Seconds to wait for its end.
    #[param(default = 0, minimum = 0, maximum = 3600)]
    wait: Option<f64>,
}

impl WaitQuery {
    pub fn length(&self) -> Answer<Duration> {
        wait(self.wait.unwrap_or(0.0))
    }
}
