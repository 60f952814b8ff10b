//! Score targets: the minimum that one of a report's scores must reach.

use std::fmt;

use bigdecimal::BigDecimal;

use crate::model::document::field::Field;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ScoreName {
    Overall,
    Accuracy,
    Completeness,
    Column(String),
}

impl ScoreName {
    pub const NAMED: [(&str, Self); 3] =
        [("overall", Self::Overall), ("accuracy", Self::Accuracy), ("completeness", Self::Completeness)];
}

#[derive(Debug, Clone)]
pub struct Target {
    pub score: ScoreName,
    /// The minimum score, from 0 to 100.
    pub least: BigDecimal,
}

impl Target {
    pub fn read_minimum(field: &Field) -> Option<BigDecimal> {
        Some(field.non_negative()?.clone())
            .filter(|least| *least <= 100)
            .or_else(|| field.refuse(field.expected("from 0 to 100")))
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.score {
            ScoreName::Overall => f.write_str("the overall score"),
            ScoreName::Accuracy => f.write_str("the accuracy"),
            ScoreName::Completeness => f.write_str("the completeness"),
            ScoreName::Column(name) => write!(f, "the score of {name}"),
        }?;
        write!(f, " is at least {}", self.least.normalized().to_plain_string())
    }
}
