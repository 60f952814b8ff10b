//! The row expectations on a pair or a list of columns.

use indexmap::IndexMap;

use super::expectation::{Expectation, Translation, value_sql, values_sql};
use crate::dialect::shared::arguments::{Translated, invalid};
use crate::dialect::shared::queries::{IgnoreRowIf, conditions_rule, is_listed, pairwise};
use crate::model::sql::quoted_name;
use crate::model::{Columns, Literal, Rule};

/// Returns `None` for an expectation of another family.
pub fn translate(expectation: &Expectation) -> Translated<Option<Translation>> {
    let (arguments, kind) = (&expectation.arguments, expectation.kind.trim_start_matches("expect_"));
    let names = match kind {
        "column_pair_values_to_be_equal"
        | "column_pair_values_a_to_be_greater_than_b"
        | "column_pair_values_A_to_be_greater_than_B"
        | "column_pair_values_to_be_in_set" => {
            vec![arguments.text("column_A")?.into(), arguments.text("column_B")?.into()]
        }
        "compound_columns_to_be_unique"
        | "multicolumn_sum_to_equal"
        | "multicolumn_values_to_be_equal"
        | "multicolumn_values_to_be_unique"
        | "select_column_values_to_be_unique_within_record" => arguments.texts("column_list")?,
        _ => return Ok(None),
    };
    let columns: Vec<_> = names.iter().map(|name| quoted_name(name)).collect();
    let units = arguments.choice("ignore_row_if", &IgnoreRowIf::NAMED)?.filter(&columns);
    let mut wording = None;
    let conditions = match kind {
        "compound_columns_to_be_unique" if names.len() < 2 => return invalid("`column_list` needs two columns"),
        "compound_columns_to_be_unique" => {
            let rule = Rule::Distinct { columns: Columns::Named(names), skips_nulls: false };
            return Ok(Some(Translation { rule, units, wording }));
        }
        "column_pair_values_to_be_equal" => pairwise(&columns, "=")?,
        "column_pair_values_to_be_in_set" => {
            let pairs = arguments.pairs("value_pairs_set")?;
            wording = Some(format!("({}) is one of {} listed pairs", names.join(", "), pairs.len()));
            pair_conditions(&columns[0], &columns[1], &pairs)?
        }
        _ if kind.starts_with("column_pair") => {
            pairwise(&columns, if arguments.flag("or_equal", false)? { ">=" } else { ">" })?
        }
        "multicolumn_sum_to_equal" => {
            vec![format!(
                "{} = {}",
                columns.join(" + "),
                value_sql(&Literal::of_number(&arguments.number("sum_total")?))?
            )]
        }
        "multicolumn_values_to_be_equal" => pairwise(&columns, "IS NOT DISTINCT FROM")?,
        _ => pairwise(&columns, "IS DISTINCT FROM")?,
    };
    Ok(Some(Translation { rule: conditions_rule(&conditions, false)?, units, wording }))
}

/// Returns conditions that together say that the pair is listed. There are several, since each may only be so long.
fn pair_conditions(first: &str, second: &str, pairs: &[[&Literal; 2]]) -> Translated<Vec<String>> {
    const CASES_PER_CONDITION: usize = 25;
    let is_among = |column: &str, listed: &[&Literal]| -> Translated<String> {
        let or_null =
            if listed.iter().any(|it| it.is_null()) { format!(" OR {column} IS NULL") } else { String::new() };
        Ok(is_listed(column, &values_sql(listed.iter().copied())?) + &or_null)
    };
    let mut partners = IndexMap::<_, (&Literal, Vec<_>)>::new();
    for [one, other] in pairs {
        partners.entry(value_sql(one)?).or_insert((one, Vec::new())).1.push(*other);
    }
    let case = |(one, others): &(&Literal, Vec<_>)| {
        Ok(format!("WHEN {} THEN {}", is_among(first, &[one])?, is_among(second, others)?))
    };
    let cases = partners.values().map(case).collect::<Translated<Vec<_>>>()?;
    let has_first = is_among(first, &partners.values().map(|(one, _)| *one).collect::<Vec<_>>())?;
    let has_partner = cases.chunks(CASES_PER_CONDITION).map(|cases| format!("CASE {} ELSE TRUE END", cases.join(" ")));
    // This names both columns, so that both must be in the batch and both are shown in samples.
    let names_second = pairs.is_empty().then(|| format!("{first} IS NULL AND {second} IS NULL"));
    Ok([has_first].into_iter().chain(has_partner).chain(names_second).collect())
}
