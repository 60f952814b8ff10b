"""Sluice reads the `key=value` folders that pyarrow writes as the columns that they came from."""

import itertools
import random

import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from lakes import comparable, generated_rows, read_locally

DECLARED = {
    pa.int32(): "Int32",
    pa.int64(): "Int64",
    pa.bool_(): "Boolean",
    pa.string(): "String",
    pa.date32(): "Date",
    pa.decimal128(9, 2): "Decimal(9, 2)",
    pa.timestamp("us"): "Datetime",
}


@pytest.mark.parametrize("file_format", ["parquet", "ipc", "csv"])
@pytest.mark.parametrize("seed", range(10))
def test_generated_folders(seed, file_format, tmp_path):
    rng, ids = random.Random(seed), itertools.count()
    keys = [pa.field(name, rng.choice(list(DECLARED))) for name in rng.sample(["a", "_b", "c d"], rng.randint(1, 3))]
    columns = [*keys, pa.field("name", pa.string())]
    schema = pa.schema([("id", pa.int64()), *rng.sample(columns, len(columns))])
    rows = pa.concat_tables(generated_rows(schema, rng, ids) for _ in range(4))
    partitioning = ds.partitioning(pa.schema(keys), flavor="hive")
    ds.write_dataset(rows, tmp_path / "folder", format=file_format, partitioning=partitioning)

    contract = {"name": "c", "schema": {field.name: DECLARED[field.type] for field in schema}}
    found = read_locally(tmp_path / "folder", tmp_path, contract)
    assert (found.report["verdict"], found.valid_rows()) == ("passed", comparable(rows))
    with_value = read_locally(tmp_path / "folder", tmp_path, contract, where=f'"{keys[0].name}" IS NOT NULL')
    assert with_value.valid_rows() == comparable(rows.filter(ds.field(keys[0].name).is_valid()))
