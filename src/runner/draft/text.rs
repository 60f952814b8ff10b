//! Writes a draft as YAML.

use std::fmt::{self, Write};

use sluice_contract::dialect::yaml_writer::quoted;
use sluice_contract::model::ReadOptions;
use sluice_contract::report::text::printable;

use super::{Draft, DraftColumn, DraftStep, Evidence};

fn flow_yaml(value: &serde_json::Value) -> String {
    match value {
        serde_json::Value::String(text) => quoted(text),
        serde_json::Value::Array(items) => format!("[{}]", items.iter().map(flow_yaml).collect::<Vec<_>>().join(", ")),
        serde_json::Value::Object(entries) => {
            let entries: Vec<_> = entries.iter().map(|(key, value)| format!("{key}: {}", flow_yaml(value))).collect();
            format!("{{{}}}", entries.join(", "))
        }
        other => other.to_string(),
    }
}

impl fmt::Display for Draft {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let source = if self.samples > 1 { format!("{} samples", self.samples) } else { "a sample".to_owned() };
        writeln!(
            f,
            "# Drafted from {source} of {} rows. Review it: a sample shows what did happen, not what may.",
            self.rows
        )?;
        self.remarks.iter().try_for_each(|remark| writeln!(f, "# {}", printable(remark)))?;
        writeln!(f, "contract:\n  name: {}\n  version: 1.0.0", quoted(&self.name))?;
        if self.allows_empty {
            f.write_str("  allow_empty: true  # a sample has no rows\n")?;
        }
        self.write_columns(f)?;
        self.write_read_options(f)?;
        self.write_steps(f)
    }
}

impl Draft {
    fn write_columns(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.columns.is_empty() {
            f.write_str("  schema:\n")?;
        }
        for DraftColumn { name, kind, comment, .. } in &self.columns {
            write!(f, "    {}: {}", quoted(name), kind.as_deref().map_or("null".to_owned(), quoted))?;
            if comment.is_empty() { f.write_char('\n') } else { writeln!(f, "  # {comment}") }?;
        }
        if self.is_lenient {
            f.write_str("  schema_match: {in_order: false, exact_widths: false}  # the samples differ\n")?;
        }
        let mut optional = self.columns.iter().filter(|column| column.is_optional).peekable();
        if optional.peek().is_some() {
            f.write_str("  # Not in every sample.\n  columns:\n")?;
        }
        optional.try_for_each(|column| writeln!(f, "    {}: {{optional: true}}", quoted(&column.name)))
    }

    fn write_read_options(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.read != ReadOptions::default() {
            f.write_str("  # How the sample is written. Every batch will be checked against this.\n  read:\n")?;
        }
        for (option, value) in serde_json::json!(self.read).as_object().into_iter().flatten() {
            let Some(columns) = value.as_object() else {
                writeln!(f, "    {option}: {}", flow_yaml(value))?;
                continue;
            };
            writeln!(f, "    {option}:")?;
            columns.iter().try_for_each(|(name, own)| writeln!(f, "      {}: {}", quoted(name), flow_yaml(own)))?;
        }
        Ok(())
    }

    fn write_steps(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.steps.iter().map(|step| step.evidence).max() {
            None => {}
            Some(Evidence::Weak) => f.write_str("  # steps:\n")?,
            Some(_) => f.write_str("  steps:\n")?,
        }
        for group in self.steps.chunk_by(|one, next| (&one.basis, one.evidence) == (&next.basis, next.evidence)) {
            let advice = if group[0].evidence == Evidence::Weak {
                " That is little to go by, so enable only what you know to hold."
            } else {
                ""
            };
            writeln!(f, "    # {}.{advice}", group[0].basis)?;
            for DraftStep { method, arguments, evidence, .. } in group {
                match evidence {
                    Evidence::Weak => writeln!(f, "    # - {method}: {{{arguments}}}"),
                    Evidence::Fair => writeln!(f, "    - {method}: {{{arguments}, severity: warning}}"),
                    Evidence::Strong => writeln!(f, "    - {method}: {{{arguments}}}"),
                }?;
            }
        }
        Ok(())
    }
}
