"""Sluice must pass the sound Parquet and Arrow files that pyarrow writes, keep their values, and stop damaged ones.

`test_column_types.py` has the types that Sluice converts, such as UUIDs, intervals and decimal256.
"""

import json
import os
import random
import subprocess
from collections import Counter
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

SLUICE = os.path.abspath(os.environ["SLUICE_BIN"])
PASSED, FAILED, UNREADABLE = 0, 1, 3
DAY = 86_400

# Each entry is a type, its name in a contract, and values. Times are given as counts of their unit.
LEAVES = [
    (pa.int64(), "Int64", [0, -(2**63), 2**63 - 1]),
    (pa.uint64(), "UInt64", [0, 2**64 - 1]),
    (pa.float64(), "Float64", [0.1, -1e300, 5e-324]),
    (pa.bool_(), "Boolean", [True, False]),
    (pa.string(), "String", ["", "NA", " é😀\n", "x" * 300]),
    (pa.decimal128(5, 2), "Decimal(5,2)", [Decimal("999.99"), Decimal("-0.01")]),
    (pa.decimal128(38, 0), "Decimal(38,0)", [Decimal(10**38 - 1), Decimal(-1)]),
    (pa.date32(), "Date", [-1, 0, 20_000]),
    (pa.time32("s"), "Time", [0, DAY - 1]),
    (pa.time32("ms"), "Time", [1, DAY * 10**3 - 1]),
    (pa.time64("us"), "Time", [1, DAY * 10**6 - 1]),
    (pa.time64("ns"), "Time", [1, DAY * 10**9 - 1]),
    (pa.timestamp("s"), "Datetime", [-1, 1_700_000_000]),
    (pa.timestamp("ms", "+05:30"), "Datetime('ms', '+05:30')", [-1, 1_700_000_000_123]),
    (pa.timestamp("us", "-03:30"), "Datetime('us', '-03:30')", [-1, 1_700_000_000_123_456]),
    (pa.timestamp("ns", "+02:00"), "Datetime('ns', '+02:00')", [-1, 1_700_000_000_123_456_789]),
]
SHAPES = ["flat", "list", "struct"]


def nest(values, name, shape):
    """Returns the values in that shape, and the name of their new type."""
    if shape == "list":
        return pa.ListArray.from_arrays(pa.array(range(len(values) + 1), pa.int32()), values), f"List({name})"
    if shape == "struct":
        return pa.StructArray.from_arrays([values], ["item"]), f"Struct({{'item': {name}}})"
    return (values.dictionary_encode() if shape == "dictionary" else values), name


def random_table(rng, rows):
    columns, types = {}, {}
    for place, (kind, name, values) in enumerate(rng.sample(LEAVES, 4)):
        leaf = pa.array(rng.choices([*values, None], k=rows), kind)
        columns[f"c{place}"], types[f"c{place}"] = nest(leaf, name, rng.choice(SHAPES))
    return pa.table(columns), types


def write_any_layout(path, table, rng, checksums=True):
    if path.suffix == ".arrow":
        options = pa.ipc.IpcWriteOptions(compression=rng.choice([None, "lz4", "zstd"]))
        with rng.choice([pa.ipc.new_file, pa.ipc.new_stream])(str(path), table.schema, options=options) as writer:
            writer.write_table(table, max_chunksize=rng.choice([7, 1000]))
        return
    pq.write_table(
        table,
        path,
        write_page_checksum=checksums,
        compression=rng.choice(["none", "snappy", "gzip", "brotli", "lz4", "zstd"]),
        data_page_version=rng.choice(["1.0", "2.0"]),
        use_dictionary=rng.random() < 0.5,
        write_page_index=rng.random() < 0.5,
        write_statistics=rng.random() < 0.5,
        store_decimal_as_integer=rng.random() < 0.5,
        bloom_filter_options={field.name: {"ndv": 10} for field in table.schema if field.type == pa.string()},
        row_group_size=rng.choice([7, 1000]),
        max_rows_per_page=rng.choice([5, 1000]),
    )


def validate(path, types, keep_rows=True, **keys):
    """Returns the exit code, and the valid rows of a batch that passed. No rule reads the declared columns."""
    contract, out = path.with_name("contract.json"), path.with_name("valid.parquet")
    contract.write_text(json.dumps({"name": "batch", "schema": types, "allow_empty": True, **keys}))
    command = [SLUICE, "validate", contract, path, *(["--valid-out", out] if keep_rows else [])]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode in (PASSED, FAILED, UNREADABLE), done.stderr
    return done.returncode, pq.read_table(out) if keep_rows and done.returncode == PASSED else None


def assert_passes_unchanged(path, types, table):
    code, valid = validate(path, types)
    assert code == PASSED, f"{path} is sound: {types}"
    # Sluice may write a finer unit or another zone. The cast back fails if it would lose anything.
    assert valid.cast(table.schema).equals(table), f"the values of {path} changed: {types}"


def complaint(path):
    """Why pyarrow rejects the Parquet file, or None."""
    try:
        pq.read_table(path, page_checksum_verification=True).validate(full=True)
    except (OSError, pa.ArrowException) as error:
        return str(error)


def bytes_of(chunk):
    start = chunk.dictionary_page_offset or chunk.data_page_offset
    return range(start, start + chunk.total_compressed_size)


def flip_bits(path, places, mask):
    data = bytearray(path.read_bytes())
    for place in places:
        data[place] ^= mask
    path.write_bytes(data)


def test_parquet_files_before_and_after_one_byte_changes(tmp_path_factory):
    outcomes = Counter()
    for seed in range(60):
        rng, path = random.Random(seed), tmp_path_factory.mktemp(f"seed-{seed}-") / "batch.parquet"
        table, types = random_table(rng, rng.choice([0, 1, 30, 30, 100, 100]))
        write_any_layout(path, table, rng)
        assert complaint(path) is None
        assert_passes_unchanged(path, types, table)
        outcomes["sound with rows"] += table.num_rows > 0
        if not table.num_rows:
            continue
        metadata = pq.read_metadata(path)
        chunk = metadata.row_group(rng.randrange(metadata.num_row_groups)).column(rng.randrange(4))
        # A chunk ends in the body of a page, which the checksum covers. Elsewhere the byte may be in a header.
        place = rng.choice([bytes_of(chunk)[-1], rng.choice(bytes_of(chunk))])
        flip_bits(path, [place], 1 << rng.randrange(8))
        if "checksum" in (complaint(path) or ""):
            assert validate(path, types, keep_rows=False)[0] == UNREADABLE, f"{path} has a wrong checksum"
            outcomes["wrong checksum"] += 1
        # No checksum covers a header, and pyarrow is stricter about its syntax, so there only the values must hold.
        elif (valid := validate(path, types)[1]) is not None:
            assert valid.cast(table.schema).equals(table), f"the values of {path} changed"
    assert outcomes["sound with rows"] >= 40 and outcomes["wrong checksum"] >= 25


@pytest.mark.parametrize("seed", range(20))
def test_sound_arrow_files(tmp_path, seed):
    rng, path = random.Random(seed), tmp_path / "batch.arrow"
    table, types = random_table(rng, rng.choice([0, 1, 30, 100]))
    write_any_layout(path, table, rng)
    assert_passes_unchanged(path, types, table)


@pytest.mark.parametrize("spell", [str.lower, str.upper])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_declared_column_is_destroyed(tmp_path, shape, spell):
    path, (values, name) = tmp_path / "batch.parquet", nest(pa.array(range(30)), "Int64", shape)
    write_any_layout(path, pa.table({"id": range(30), "value": values}), random.Random(0), checksums=False)
    flip_bits(path, bytes_of(pq.read_metadata(path).row_group(0).column(1)), 0xFF)
    assert complaint(path)
    types, match = {"id": "Int64", spell("value"): name}, {"case_sensitive_colnames": False}
    assert validate(path, types, keep_rows=False, schema_match=match)[0] == UNREADABLE


# A view changes the type without checking the values.
OUT_OF_RANGE = {
    "Decimal(5,2)": pa.array([Decimal("1000.00")], pa.decimal128(6, 2)).view(pa.decimal128(5, 2)),
    "Time": pa.array([DAY * 1000], pa.int32()).view(pa.time32("ms")),
}


@pytest.mark.parametrize("suffix", ["parquet", "arrow"])
@pytest.mark.parametrize("shape", [*SHAPES, "dictionary"])
@pytest.mark.parametrize("name", OUT_OF_RANGE)
def test_a_value_outside_its_type_does_not_pass(tmp_path, name, shape, suffix):
    path, (values, declared) = tmp_path / f"batch.{suffix}", nest(OUT_OF_RANGE[name], name, shape)
    with pytest.raises(pa.ArrowInvalid):
        values.validate(full=True)
    write_any_layout(path, pa.table({"value": values}), random.Random(0))
    assert validate(path, {"value": declared}, keep_rows=False)[0] != PASSED


def test_an_undeclared_decimal_outside_its_type_does_not_become_null(tmp_path):
    path = tmp_path / "batch.parquet"
    pq.write_table(pa.table({"id": [1], "value": OUT_OF_RANGE["Decimal(5,2)"]}), path)
    code, valid = validate(path, {"id": "Int64"}, schema_match={"complete": False})
    assert code != PASSED or valid["value"].null_count == 0
