//! Writes an Avro record as JSON, with each value in the form in which Sluice reads its type from JSON.

use apache_avro::types::Value;
use bigdecimal::BigDecimal;
use polars::prelude::{AnyValue, ArrowDataType, TimeUnit, TimeZone};
use polars_arrow::datatypes::TimeUnit as ArrowUnit;

use super::arrays::{bytes_of, integer_of, text_of};
use super::schema::{AvroType, Decoder};
use crate::input::columnar::logical::{Logical, stored_interval_text};
use crate::input::columnar::value_json;

const NANOS_PER_DAY: i64 = 86_400_000_000_000;

impl Decoder<'_> {
    /// Returns `None` unless `bytes` are exactly one record.
    pub fn json(&self, mut bytes: &[u8]) -> Option<String> {
        let record = self.next_record(&mut bytes).filter(|_| bytes.is_empty())?;
        self.json_of(record, &[])
    }

    /// The fields in `skipped` are left out. A field of a nested record is named as in `outer.inner`.
    pub(super) fn json_of(&self, record: Value, skipped: &[&str]) -> Option<String> {
        let (Value::Record(fields), mut writer) =
            (record, JsonWriter { text: String::new(), skipped, path: String::new() })
        else {
            return None;
        };
        writer.record(fields, &self.schema.fields)?;
        Some(writer.text)
    }
}

struct JsonWriter<'a> {
    text: String,
    skipped: &'a [&'a str],
    /// The names that lead to the value being written, each followed by a dot.
    path: String,
}

impl JsonWriter<'_> {
    fn value(&mut self, value: Value, kind: &AvroType) -> Option<()> {
        match (value, kind) {
            (Value::Union(index, inner), AvroType::Union(branches)) => {
                self.value(*inner, branches.get(index as usize)?)
            }
            (Value::Record(fields), AvroType::Record(kinds)) => self.record(fields, kinds),
            (Value::Map(entries), AvroType::Map(kind)) => {
                let sorted: std::collections::BTreeMap<_, _> = entries.into_iter().collect();
                self.enclose(['{', '}'], sorted.into_iter().map(|(key, value)| (Some(key), value, &**kind)))
            }
            (Value::Array(items), AvroType::Array(kind)) => {
                self.enclose(['[', ']'], items.into_iter().map(|item| (None, item, &**kind)))
            }
            (leaf, AvroType::Leaf(dtype)) => leaf_json(leaf, dtype).map(|text| self.text += &text),
            _ => None,
        }
    }

    fn record(&mut self, fields: Vec<(String, Value)>, kinds: &[(String, AvroType)]) -> Option<()> {
        let is_skipped = |name: &str| self.skipped.iter().any(|path| path.strip_prefix(&self.path) == Some(name));
        let kept: Vec<_> = fields.into_iter().zip(kinds).filter(|((name, _), _)| !is_skipped(name)).collect();
        self.enclose(['{', '}'], kept.into_iter().map(|((name, value), (_, kind))| (Some(name), value, kind)))
    }

    fn enclose<'k>(
        &mut self,
        [opening, closing]: [char; 2],
        members: impl Iterator<Item = (Option<String>, Value, &'k AvroType)>,
    ) -> Option<()> {
        self.text.push(opening);
        for (index, (key, value, kind)) in members.enumerate() {
            self.text.extend((index > 0).then_some(','));
            let outer_length = self.path.len();
            self.path.extend([key.as_deref().unwrap_or_default(), "."]);
            self.text.extend(key.map(|key| quoted(key) + ":"));
            self.value(value, kind)?;
            self.path.truncate(outer_length);
        }
        self.text.push(closing);
        Some(())
    }
}

fn quoted(text: String) -> String {
    serde_json::Value::String(text).to_string()
}

fn leaf_json(value: Value, dtype: &ArrowDataType) -> Option<String> {
    let time = |nanos: Option<i64>| Some(AnyValue::Time(nanos.filter(|nanos| (0..NANOS_PER_DAY).contains(nanos))?));
    let (utc, integer) = (TimeZone::UTC, integer_of(&value));
    let typed = match (value, dtype) {
        (Value::Null, _) => AnyValue::Null,
        (Value::Boolean(flag), _) => AnyValue::Boolean(flag),
        (Value::Float(number), _) if number.is_finite() => AnyValue::Float32(number),
        (Value::Double(number), _) if number.is_finite() => AnyValue::Float64(number),
        // JSON has no number for these.
        (Value::Float(number), _) => return Some(quoted(value_json(&AnyValue::Float32(number)))),
        (Value::Double(number), _) => return Some(quoted(value_json(&AnyValue::Float64(number)))),
        (Value::Date(days), _) => AnyValue::Date(days),
        (Value::TimeMillis(millis), _) => time(i64::from(millis).checked_mul(1_000_000))?,
        (Value::TimeMicros(micros), _) => time(micros.checked_mul(1_000))?,
        (_, ArrowDataType::Timestamp(unit, zone)) => {
            let unit = match unit {
                ArrowUnit::Nanosecond => TimeUnit::Nanoseconds,
                ArrowUnit::Microsecond => TimeUnit::Microseconds,
                ArrowUnit::Millisecond | ArrowUnit::Second => TimeUnit::Milliseconds,
            };
            AnyValue::Datetime(integer?, unit, zone.as_ref().map(|_| &utc))
        }
        (Value::Int(_) | Value::Long(_), _) => AnyValue::Int64(integer?),
        (Value::Decimal(units), _) => {
            let ((ArrowDataType::Decimal(_, scale), _) | (_, Some(Logical::WideDecimal { scale, .. }))) =
                (dtype.clone(), Logical::of(dtype))
            else {
                return None;
            };
            return Some(BigDecimal::new(units.into(), scale as i64).to_plain_string());
        }
        (Value::BigDecimal(number), _) => return Some(number.to_string()),
        (Value::Uuid(id), _) => return Some(quoted(id.to_string())),
        (span @ Value::Duration(_), _) => return Some(quoted(stored_interval_text(&bytes_of(span)?))),
        (text, ArrowDataType::Utf8View) => return text_of(text).map(quoted),
        (bytes, _) => return Some(value_json(&AnyValue::Binary(&bytes_of(bytes)?))),
    };
    Some(value_json(&typed))
}
