//! Writes batches in the formats that are not text.

use std::io::Write;

use polars::prelude::*;
use polars_arrow::io::ipc::write as ipc;
use polars_arrow::record_batch::RecordBatch;
use polars_parquet::write::{self as pq, CompressionOptions};

fn schema(columns: &[Series]) -> ArrowSchema {
    columns.iter().map(|column| column.field().to_arrow(CompatLevel::oldest())).collect()
}

fn batches(columns: &[Series], rows: usize) -> impl Iterator<Item = RecordBatch> {
    (0..columns[0].len()).step_by(rows).map(move |start| {
        let slices: Vec<_> = columns.iter().map(|column| column.slice(start as i64, rows).rechunk()).collect();
        let arrays = slices.iter().map(|slice| slice.to_arrow(0, CompatLevel::oldest())).collect();
        RecordBatch::new(slices[0].len(), schema(columns).into(), arrays)
    })
}

pub fn parquet(columns: &[Series], group_rows: usize, compression: CompressionOptions) -> Vec<u8> {
    let options = pq::WriteOptions {
        statistics: Default::default(),
        version: pq::Version::V1,
        compression,
        data_page_size: None,
    };
    let mut file = pq::FileWriter::try_new(Vec::new(), schema(columns), options).unwrap();
    for batch in batches(columns, group_rows) {
        let encodings = batch.arrays().iter().map(|array| pq::get_dtype_encoding(array.dtype())).collect();
        let fields = file.parquet_schema().fields().to_vec();
        file.write(batch.len() as u64, pq::row_group_iter(batch, encodings, fields, options)).unwrap();
    }
    file.end(None).unwrap();
    file.into_inner()
}

pub fn plain_parquet(columns: &[Series]) -> Vec<u8> {
    parquet(columns, 1000, CompressionOptions::Uncompressed)
}

pub fn arrow_file(columns: &[Series], batch_rows: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut file = ipc::FileWriter::try_new(&mut bytes, schema(columns).into(), None, Default::default()).unwrap();
    batches(columns, batch_rows).for_each(|batch| file.write(&batch, None).unwrap());
    file.finish().unwrap();
    bytes
}

pub fn arrow_stream(columns: &[Series], batch_rows: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut stream = ipc::StreamWriter::new(&mut bytes, Default::default());
    stream.start(&schema(columns), None).unwrap();
    batches(columns, batch_rows).for_each(|batch| stream.write(&batch, None).unwrap());
    stream.finish().unwrap();
    bytes
}

/// Builds an XLSX file. Each sheet is given as its name and its rows, with `|` between cells. Numbers, ISO dates,
/// `TRUE` and `FALSE` become typed cells, unless they follow an apostrophe. `=1/0` becomes an error cell.
pub fn workbook(sheets: &[(&str, &str)]) -> Vec<u8> {
    use rust_xlsxwriter::{ExcelDateTime, Format, Formula, Workbook};
    let (mut workbook, dated) = (Workbook::new(), Format::new().set_num_format("dd/mm/yyyy hh:mm"));
    for (name, rows) in sheets {
        let sheet = workbook.add_worksheet().set_name(*name).unwrap();
        for (row, line) in (0..).zip(rows.lines()) {
            for (column, cell) in (0..).zip(line.split('|')).filter(|(_, cell)| !cell.is_empty()) {
                match (cell.strip_prefix('\''), cell.parse::<f64>(), ExcelDateTime::parse_from_str(cell)) {
                    (Some(text), ..) => sheet.write(row, column, text.replace("\\n", "\n")),
                    (_, Ok(number), _) => sheet.write(row, column, number),
                    (_, _, Ok(moment)) => sheet.write_with_format(row, column, &moment, &dated),
                    _ if cell == "TRUE" || cell == "FALSE" => sheet.write(row, column, cell == "TRUE"),
                    _ if cell == "=1/0" => sheet.write(row, column, Formula::new(cell).set_result("#DIV/0!")),
                    _ => sheet.write(row, column, cell),
                }
                .unwrap();
            }
        }
    }
    workbook.save_to_buffer().unwrap()
}

pub fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

pub fn zstd(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    zstd::encode_all(bytes.as_ref(), 1).unwrap()
}

pub fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(unit).collect()
}

pub fn zip(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = ::zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, bytes) in files {
        archive.start_file(*name, ::zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

/// Writes trades, each with an id and a price.
pub fn avro_file(rows: &[(&str, f64)]) -> Vec<u8> {
    use apache_avro::types::Value;
    let fields = serde_json::json!([{"name": "id", "type": "string"}, {"name": "price", "type": "double"}]);
    let schema =
        apache_avro::Schema::parse(serde_json::json!({"type": "record", "name": "trade", "fields": fields})).unwrap();
    let mut writer = apache_avro::Writer::new(&schema, Vec::new()).unwrap();
    for (id, price) in rows {
        writer
            .append_value(Value::Record(vec![("id".into(), (*id).into()), ("price".into(), (*price).into())]))
            .unwrap();
    }
    writer.into_inner().unwrap()
}
