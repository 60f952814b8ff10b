//! What each argument means. One name has one meaning in every method.

/// The JSON that an argument takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ParameterType {
    Boolean,
    Integer,
    Number,
    Text,
    /// One text, or a list of them.
    Texts,
    List,
    Mapping,
    Any,
}

use ParameterType::{Any, Boolean, Integer, List, Mapping, Number, Text, Texts};

pub type Parameter = (&'static str, ParameterType, &'static str);

/// The parameters that every step takes.
pub const COMMON: [Parameter; 10] = [
    ("when", Text, "A SQL condition that picks the rows."),
    ("segments", Texts, "Columns; a row check is reported once for each of a column's values."),
    ("thresholds", Any, "The step's own thresholds, in place of the contract's."),
    ("severity", Text, "`warning`, `error` or `critical`: that level from the first failure."),
    ("tags", Texts, "`key:value` texts, for a run's tag filter."),
    ("id", Text, "The check's id in reports. By default it is made from the method, the column and the arguments."),
    ("active", Boolean, "False skips the step."),
    ("valid_rows_only", Boolean, "For a table check: judge only the rows that the row checks leave valid."),
    (
        "brief",
        Any,
        "A label. `{auto}`, `{step}`, `{col}`, `{value}`, `{thresholds}`, `{segment}`, `{segment_column}` and `{segment_value}` are filled in.",
    ),
    ("dimension", Text, "A label for the kind of quality."),
];

#[rustfmt::skip]
const OWN: &[Parameter] = &[
    ("absent_pass", Boolean, "Whether a record that lacks the key passes. By default, as for null."),
    ("allow_stationary", Boolean, "Whether a value may repeat."),
    ("allow_tz_mismatch", Boolean, "Has no effect, since instants are compared."),
    ("between", List, "`[low, high]`: the figure lies in this range, ends included."),
    ("case_sensitive_colnames", Boolean, "False matches names in any letter case."),
    ("case_sensitive_dtypes", Boolean, "False matches type names in any letter case."),
    ("column", Texts, "A column. In a reference also several; by default, those that `columns` names."),
    ("column_name", Text, "A column."),
    ("column_names", List, "Columns; none means all."),
    ("columns", Texts, "A column or a list of them, each with a check of its own."),
    ("columns_subset", Texts, "The columns that the check is about; where it may be left out, all."),
    ("complete", Boolean, "False allows further columns."),
    ("count", Integer, "How many there must be."),
    ("dates", Mapping, "Dates, each with a `ratio` of its own."),
    ("decreasing_tol", Any, "How far a value may fall: a number, or a length of time."),
    ("eq", Number, "The figure equals this."),
    ("exact_widths", Boolean, "False accepts any type of the same kind."),
    ("expected_value", Integer, "How many there must be."),
    ("expr", Text, "A SQL condition."),
    ("exprs", Texts, "SQL conditions."),
    ("final_when", Text, "A SQL condition: the row's value is final. By default, all are."),
    ("full_match_dtypes", Boolean, "False accepts a part of a type's name."),
    ("ge", Number, "The figure is at least this."),
    ("gt", Number, "The figure is greater than this."),
    ("ignore_nulls", Boolean, "Leave out the keys that hold a null."),
    ("in_order", Boolean, "False allows any order of the columns."),
    ("inclusive", List, "Two booleans: whether each end belongs to the range. Both do by default."),
    ("increasing_tol", Any, "How far a value may rise: a number, or a length of time."),
    ("inverse", Boolean, "Turns the test around."),
    ("key", Texts, "The columns that say what a value is of."),
    ("keys", Text, "What to count in `a, a, a, b`: `distinct` (2), `repeated` (1) or `surplus` rows (2)."),
    ("lax", Boolean, "Take `\"12\"` for an integer, and the like, where the schema asks for one."),
    ("le", Number, "The figure is at most this."),
    ("left", Any, "The lower end: a value, or `{column: name}`."),
    ("length", Integer, "A number of code points."),
    ("lt", Number, "The figure is less than this."),
    ("max_age", Text, "A length of time, such as `6 hours`."),
    ("max_change", Number, "The largest move, as a share of the earlier value: 0.1 is 10%."),
    ("max_count", Integer, "The most that are allowed."),
    ("max_length", Integer, "The most code points."),
    ("max_percentage", Number, "From 0 to 100."),
    ("max_rows", Integer, "The most rows."),
    ("max_unchanged", Integer, "For how many partitions in a row a value may be the same."),
    ("max_val", Integer, "The most code points."),
    ("max_value", Number, "The upper end, which belongs to the range."),
    ("min_history", Integer, "With fewer accepted deliveries, the check is skipped. By default 3, and 7 in `like_history`."),
    ("min_length", Integer, "The fewest code points."),
    ("min_rows", Integer, "The fewest rows."),
    ("min_val", Integer, "The fewest code points."),
    ("min_value", Number, "The lower end, which belongs to the range."),
    ("month_end", List, "The `ratio` from a month's last business day on."),
    ("na_pass", Boolean, "Whether null passes."),
    ("nan_pass", Boolean, "Whether NaN passes. By default, as for null."),
    ("ne", Number, "The figure differs from this."),
    ("order_by", Texts, "Walk the rows in the order of these columns."),
    ("outside", List, "`[low, high]`: the figure lies beyond this range."),
    ("p", Number, "A share, from 0 to 1."),
    ("pattern", Text, "In the syntax of Rust's `regex` crate."),
    ("prefix", Text, "Literal text."),
    ("quantile", Number, "From 0 to 1."),
    ("quarter_end", List, "The `ratio` from a quarter's last business day on."),
    ("query", Text, "One `SELECT` from `batch`, without joins or unions."),
    ("ratio", List, "`[low, high]`: multiples of the usual count, ends included."),
    ("reference", Any, "A name, `{contract, dataset, version}` or `{this_batch: true}`."),
    ("reference_time", Text, "The moment to measure from, in place of the run's `as_of`."),
    ("restated_when", Text, "A SQL condition: the row declares a restatement. By default, none does."),
    ("right", Any, "The upper end: a value, or `{column: name}`."),
    ("schema", Any, "Column names and types; for a document check, a JSON Schema."),
    ("score", Text, "`overall` (the default), `accuracy` or `completeness`."),
    ("sensitivity", Any, "`low`, `medium` or `high`; or a factor from 0.1 to 10 by which the bounds are narrowed."),
    ("set", List, "Plain values."),
    ("spec", Text, "The name of a format."),
    ("statistic", Any, "`min`, `max`, `sum`, `mean`, `median`, or a quantile from 0 to 1."),
    ("step", Mapping, "A row check on one column, or on none."),
    ("substring", Text, "Literal text."),
    ("suffix", Text, "Literal text."),
    ("threshold", Integer, "A count, which is itself beyond the bound."),
    ("timezone", Text, "The clock of a column that has none."),
    ("tol", Any, "Slack: below 1 a share of the target, from 1 up an amount; or `[below, above]`."),
    ("unit", Text, "`rows` (the default), or their `share` or `percent`."),
    ("value", Any, "What to compare with. In `col_vals_` comparisons also `{column: name}`."),
    ("values", List, "Plain values."),
    ("window", Integer, "How many deliveries the baseline has. By default 20, and 60 in `like_history`."),
];

pub fn find(name: &str) -> Option<Parameter> {
    OWN.iter().find(|(known, ..)| *known == name).copied()
}
