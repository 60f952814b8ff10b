//! A rule that compares each value with the spread of its whole column.

use std::fmt;

#[derive(Debug, Clone, PartialEq)]
pub struct OutlierRule {
    pub column: String,
    pub method: OutlierMethod,
    /// How many standard deviations or interquartile ranges a value may be away.
    pub factor: f64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OutlierMethod {
    /// A value is less than `factor` sample standard deviations from the mean.
    ZScore,
    /// Likewise, but only values above the mean can be outliers.
    UpperZScore,
    /// A value is at most `factor` interquartile ranges outside the quartiles, which are interpolated linearly.
    InterquartileRange,
}

impl OutlierMethod {
    pub const NAMED: [(&str, Self); 3] =
        [("z_score", Self::ZScore), ("upper_z_score", Self::UpperZScore), ("iqr", Self::InterquartileRange)];
}

impl fmt::Display for OutlierRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { column, factor, .. } = self;
        match self.method {
            OutlierMethod::ZScore => write!(f, "{column} is less than {factor} standard deviations from its mean"),
            OutlierMethod::UpperZScore => {
                write!(f, "{column} is less than {factor} standard deviations above its mean")
            }
            OutlierMethod::InterquartileRange => {
                write!(f, "{column} is at most {factor} interquartile ranges outside its quartiles")
            }
        }
    }
}
