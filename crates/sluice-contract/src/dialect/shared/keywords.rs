//! Translates a cell test to JSON Schema keywords.

use serde_json::{Value, json};

use crate::model::{CellTest, Comparison, Literal, Operand, Scalar};

/// Returns `None` if JSON Schema cannot express the test. A pattern's syntax is not translated, and values of other
/// types pass, as is usual in JSON Schema.
pub fn from_cell_test(test: &CellTest) -> Option<Value> {
    let unless = |holds: bool, schema: Value| if holds { schema } else { json!({"not": schema}) };
    Some(match test {
        CellTest::Always => json!({}),
        CellTest::Never => json!({"type": "null"}),
        CellTest::Compare(comparison, Operand::Value(literal)) if !comparison.needs_order() => {
            unless(*comparison == Comparison::Equal, json!({"enum": [exact_json(literal)?]}))
        }
        CellTest::Compare(comparison, operand) => json!({bound_name(*comparison)?: number(operand)?}),
        CellTest::Range { left, right, inclusive: [from, to], inside } => {
            let low = if *from { "minimum" } else { "exclusiveMinimum" };
            let high = if *to { "maximum" } else { "exclusiveMaximum" };
            unless(*inside, json!({low: number(left)?, high: number(right)?}))
        }
        CellTest::Member { set, inside } => {
            unless(*inside, json!({"enum": set.iter().map(exact_json).collect::<Option<Vec<_>>>()?}))
        }
        CellTest::Pattern { regex, found: true } => json!({"pattern": regex.as_str()}),
        CellTest::Pattern { regex, found: false } => json!({"not": {"type": "string", "pattern": regex.as_str()}}),
        CellTest::Length { min, max } => {
            let ends = [("minLength", min), ("maxLength", max)];
            ends.into_iter().filter_map(|(keyword, end)| Some((keyword, (*end)?))).collect()
        }
        CellTest::MultipleOf(step) => json!({"multipleOf": exact_json(&Literal::of_number(step))?}),
        CellTest::Conforms(schema) if !schema.is_lax => schema.document.clone(),
        CellTest::Conforms(_) | CellTest::Format(_) | CellTest::Text(_) => return None,
    })
}

pub fn bound_name(comparison: Comparison) -> Option<&'static str> {
    super::values::BOUNDS.into_iter().find(|(_, known)| *known == comparison).map(|(name, _)| name)
}

/// Converts a literal to JSON. Returns `None` for a number that JSON would round.
pub fn exact_json(literal: &Literal) -> Option<Value> {
    Some(literal.to_json()).filter(|value| value.is_number() || !matches!(literal.scalar, Scalar::Number(_)))
}

fn number(operand: &Operand) -> Option<Value> {
    let Operand::Value(literal) = operand else { return None };
    exact_json(literal).filter(Value::is_number)
}
