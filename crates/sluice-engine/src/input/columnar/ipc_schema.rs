//! Reads an Arrow schema that may have layouts on which Polars' reader gives up, such as run-end encoding.
//!
//! A record batch lists its arrays and buffers in the order of the schema. So such a column can be skipped by
//! replacing it with plain fields that have as many arrays and buffers.

use std::collections::BTreeMap;

use polars::prelude::{PolarsError, PolarsResult, polars_err};
use polars_arrow::io::ipc::format::ipc::{self, Field, Type, planus};

pub struct SupportedSchema {
    /// A schema message that Polars can read.
    pub message: Vec<u8>,
    /// For each of the file's columns, the index of its first field in the message.
    pub starts: Vec<usize>,
    /// The name of the type of each column that was replaced, by column index.
    pub replaced: BTreeMap<usize, &'static str>,
}

pub fn malformed(error: planus::Error) -> PolarsError {
    polars_err!(ComputeError: "{error}")
}

pub fn in_message(message: &[u8]) -> PolarsResult<ipc::SchemaRef<'_>> {
    let message = <ipc::MessageRef as planus::ReadAsRoot>::read_as_root(message).map_err(malformed)?;
    match message.header().map_err(malformed)? {
        Some(ipc::MessageHeaderRef::Schema(schema)) => Ok(schema),
        _ => Err(polars_err!(ComputeError: "the message is no schema")),
    }
}

impl SupportedSchema {
    pub fn of(stated: ipc::SchemaRef) -> Result<Self, planus::Error> {
        let (mut fields, mut starts, mut replaced) = (Vec::new(), Vec::new(), BTreeMap::new());
        for (column, field) in stated.fields()?.into_iter().flatten().enumerate() {
            let (field, start) = (Field::try_from(field?)?, fields.len());
            starts.push(start);
            match unsupported_type(&field, stated.endianness()?) {
                None => fields.push(field),
                Some(type_name) => {
                    let name = field.name.clone();
                    flatten(field, &mut fields);
                    fields[start].name = name;
                    replaced.insert(column, type_name);
                }
            }
        }
        let schema = ipc::Schema { endianness: stated.endianness()?, fields: Some(fields), ..Default::default() };
        let message = ipc::Message { header: Some(ipc::MessageHeader::Schema(schema.into())), ..Default::default() };
        Ok(Self { message: planus::Builder::new().finish(&message, None).to_vec(), starts, replaced })
    }
}

fn unsupported_type(field: &Field, byte_order: ipc::Endianness) -> Option<&'static str> {
    match field.type_.as_ref()? {
        Type::RunEndEncoded(_) => Some("run_end_encoded"),
        Type::ListView(_) => Some("list_view"),
        Type::LargeListView(_) => Some("large_list_view"),
        Type::Union(_) => Some("union"),
        Type::Decimal(decimal) if !(0..=decimal.precision).contains(&decimal.scale) => {
            Some("decimal with a scale outside its precision")
        }
        Type::Decimal(decimal) if decimal.bit_width == 256 && byte_order == ipc::Endianness::Big => {
            Some("big-endian decimal256")
        }
        _ => field.children.iter().flatten().find_map(|child| unsupported_type(child, byte_order)),
    }
}

/// Adds one field without children for the field and for each of its descendants.
fn flatten(mut field: Field, fields: &mut Vec<Field>) {
    // The values of a dictionary are not in the record batch, so it stays whole.
    let children =
        if field.dictionary.is_some() { Vec::new() } else { field.children.replace(Vec::new()).unwrap_or_default() };
    let [no_buffer, one_buffer, two_buffers, three_buffers] = [
        Type::Null(Box::default()),
        Type::Struct(Box::default()),
        Type::Bool(Box::default()),
        Type::Binary(Box::default()),
    ];
    field.type_ = field.type_.map(|kind| match kind {
        _ if field.dictionary.is_some() => kind,
        Type::RunEndEncoded(_) => no_buffer,
        Type::Struct(_) | Type::FixedSizeList(_) => one_buffer,
        Type::Union(union) if union.mode == ipc::UnionMode::Sparse => one_buffer,
        Type::Union(_) | Type::List(_) | Type::LargeList(_) | Type::Map(_) | Type::Decimal(_) => two_buffers,
        Type::ListView(_) | Type::LargeListView(_) => three_buffers,
        leaf => leaf,
    });
    fields.push(Field { name: Some(format!("\0{}", fields.len())), custom_metadata: None, ..field });
    children.into_iter().for_each(|child| flatten(child, fields));
}
