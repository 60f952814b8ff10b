"""Every type of the Parquet and Arrow specifications, as pyarrow writes it, is read or costs only its own checks."""

import datetime
import json
import os
import struct
import subprocess
import uuid
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

SLUICE = os.path.abspath(os.environ["SLUICE_BIN"])
AN_ID = uuid.UUID("0199a1b2-c3d4-7e5f-8a6b-7c8d9e0f1a2b")
POINT = struct.pack("<BIdd", 1, 1, 8.5, 47.4)
WIDE = Decimal("-12345678901234567890123456789012345678901234.5")


def extension(name, storage, metadata=b""):
    class Extension(pa.ExtensionType):
        def __arrow_ext_serialize__(self):
            return metadata

        @classmethod
        def __arrow_ext_deserialize__(cls, storage, serialized):
            return cls(storage, name)

    return Extension(storage, name)


def of(kind, value):
    """Returns an array of the value and a null."""
    if isinstance(kind, pa.BaseExtensionType):
        return pa.ExtensionArray.from_storage(kind, of(kind.storage_type, value))
    return pa.array([value, None], kind)


# Each entry is an array, its type in a contract, and its first value as Sluice writes it in JSON.
READ = {
    "null": (of(pa.null(), None), "Null", None),
    **{
        kind: (of(pa.type_for_alias(kind.lower()), 7), kind, 7)
        for kind in ["Int8", "Int16", "Int32", "UInt8", "UInt16", "UInt32"]
    },
    "float16": (of(pa.float32(), 1.5).cast(pa.float16()), "Float16", 1.5),
    "float32": (of(pa.float32(), 1.5), "Float32", 1.5),
    "large_string": (of(pa.large_string(), "é"), "String", "é"),
    "string_view": (of(pa.string_view(), "é" * 20), "String", "é" * 20),
    "dictionary": (of(pa.string(), "a").dictionary_encode(), "Categorical", "a"),
    **{
        kind: (of(getattr(pa, kind)(), b"\xff"), "Binary", "0xff") for kind in ["binary", "large_binary", "binary_view"]
    },
    "fixed_size_binary": (of(pa.binary(16), AN_ID.bytes), "Binary", f"0x{AN_ID.hex}"),
    **{
        f"decimal{bits}": (of(getattr(pa, f"decimal{bits}")(9, 2), Decimal("-1.25")), "Decimal(9,2)", Decimal("-1.25"))
        for bits in [32, 64, 128, 256]
    },
    "duration": (of(pa.duration("s"), 90), "Duration", "PT90S"),
    "large_list": (of(pa.large_list(pa.int64()), [1]), "List(Int64)", [1]),
    "fixed_size_list": (pa.array([[1, 2], [3, 4]], pa.list_(pa.int64(), 2)), "Array", [1, 2]),
    "map": (of(pa.map_(pa.string(), pa.int64()), [("a", 1)]), "List", [{"key": "a", "value": 1}]),
    "uuid": (of(pa.uuid(), AN_ID.bytes), "String", str(AN_ID)),
    "json": (of(pa.json_(), '{"a": 1}'), "String", '{"a": 1}'),
    "bool8": (of(pa.bool8(), 3), "Boolean", True),
    "opaque": (of(pa.opaque(pa.binary(), "geometry", "postgis"), b"a"), "Binary", "0x61"),
    "tensor": (
        pa.ExtensionArray.from_storage(
            pa.fixed_shape_tensor(pa.int64(), [1]), pa.array([[5], [6]], pa.list_(pa.int64(), 1))
        ),
        "Array",
        [5],
    ),
    "period": (of(extension("pandas.period", pa.int64(), b'{"freq": "M"}'), 672), "Int64", 672),
    "geometry": (of(extension("geoarrow.wkb", pa.binary(), b"{}"), POINT), "Binary", f"0x{POINT.hex()}"),
    "geography": (
        of(extension("geoarrow.wkb", pa.binary(), b'{"edges": "spherical"}'), POINT),
        "Binary",
        f"0x{POINT.hex()}",
    ),
    "interval": (of(pa.month_day_nano_interval(), (14, -3, 1_500_000_000)), "String", "P14M-3DT1.5S"),
    "wide_decimal": (of(pa.decimal256(50, 1), WIDE), None, str(WIDE)),
}
SKIPPED = {
    "run_end_encoded": pa.RunEndEncodedArray.from_arrays([2], pa.array(["a"], pa.string_view())),
    "list_view": of(pa.list_view(pa.string()), ["a"]),
    "large_list_view": of(pa.large_list_view(pa.struct([("a", pa.int8())])), [{"a": 1}]),
    "union": pa.UnionArray.from_sparse(pa.array([0, 1], pa.int8()), [pa.array([1, 2]), pa.array(["a", "b"])]),
    "dense union": pa.UnionArray.from_dense(
        pa.array([0, 0], pa.int8()), pa.array([0, 1], pa.int32()), [pa.array([1, 2])]
    ),
    "decimal": of(pa.decimal128(5, -2), Decimal("1E+2")),
    "timestamp": of(pa.timestamp("us", "Mars/Olympus"), 0),
}


def write(path, values, **options):
    """Writes the values between two other columns. Returns false if the format has no such type."""
    table = pa.table({"before": [1, 2], "value": values, "after": pa.array(["x", "y" * 20], pa.string_view())})
    try:
        if path.suffix == ".parquet":
            pq.write_table(table, path, **options)
        else:
            with (pa.ipc.new_file if path.suffix == ".arrow" else pa.ipc.new_stream)(str(path), table.schema) as writer:
                writer.write_table(table)
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid, OSError):
        return False
    return True


def validate(path, schema=None, steps=(), *flags):
    contract = {"name": "batch", "schema": {"before": "Int64", "after": "String", **(schema or {})}}
    contract |= {"schema_match": {"complete": False, "in_order": False}, "steps": list(steps)}
    path.with_name("contract.json").write_text(json.dumps(contract))
    command = [SLUICE, "validate", path.with_name("contract.json"), path, "--json", *flags]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


def first_value(path, declared):
    out = path.with_name("valid.ndjson")
    report = validate(path, {"value": declared} if declared else None, [], "--valid-out", out)
    assert report["verdict"] == "passed", report["reasons"]
    first, second = (json.loads(line, parse_float=Decimal) for line in out.read_text().splitlines())
    assert (first["after"], second["before"]) == ("x", 2)
    return first["value"]


@pytest.mark.parametrize("suffix", ["parquet", "arrow", "arrows"])
@pytest.mark.parametrize("name", READ)
def test_a_type_that_is_read(tmp_path, name, suffix):
    path, (values, declared, expected) = tmp_path / f"batch.{suffix}", READ[name]
    if not write(path, values):
        assert (name, suffix) == ("interval", "parquet")
        return
    assert first_value(path, declared) == expected
    if not write(path, pa.ListArray.from_arrays([0, 1, 2], pa.StructArray.from_arrays([values], ["item"]))):
        assert name.endswith("_view") and suffix == "parquet"
        return
    assert first_value(path, None) == [{"item": expected}]


@pytest.mark.parametrize("name", ["uuid", "json", "float16", "geometry", "wide_decimal", "map"])
def test_a_parquet_type_without_an_embedded_arrow_schema(tmp_path, name):
    path, (values, declared, expected) = tmp_path / "batch.parquet", READ[name]
    assert write(path, values, store_schema=False)
    assert first_value(path, declared) == expected


@pytest.mark.parametrize("suffix", ["arrow", "arrows"])
@pytest.mark.parametrize("is_nested", [False, True])
@pytest.mark.parametrize("name", SKIPPED)
def test_a_type_that_is_not_read_costs_only_its_own_checks(tmp_path, name, is_nested, suffix):
    path, values = tmp_path / f"batch.{suffix}", SKIPPED[name]
    assert write(path, pa.ListArray.from_arrays([0, 1, 2], values) if is_nested else values)
    steps = [{"col_vals_eq": {"columns": "after", "value": "x"}}, {"col_vals_null": {"columns": "value"}}]
    schema, other, own = validate(path, None, steps)["checks"]
    assert (schema["status"], other["failed"], own["status"]) == ("passed", 1, "not_evaluated")
    assert name.split()[-1] in own["reason"]
    assert validate(path, {"value": "String"})["verdict"] == "failed"


def test_a_list_view_is_a_list_in_parquet(tmp_path):
    assert write(tmp_path / "batch.parquet", SKIPPED["list_view"])
    assert first_value(tmp_path / "batch.parquet", "List(String)") == ["a"]


@pytest.mark.parametrize("suffix", ["parquet", "arrow"])
def test_values_that_are_parsed_as_the_declared_type(tmp_path, suffix):
    path = tmp_path / f"batch.{suffix}"
    assert write(path, of(pa.date64(), datetime.date(2026, 1, 5)))
    assert first_value(path, "Date") == "2026-01-05"
    assert write(path, pa.array([Decimal("-1.25"), Decimal(10**30)], pa.decimal256(76, 38)))
    assert first_value(path, "Decimal(38,2)") == Decimal("-1.25")
    report = validate(path, None, [{"col_vals_ge": {"columns": "value", "value": 0}}])
    assert (report["checks"][1]["failed"], report["read_errors"][0]["samples"][0]["row"]) == (1, 2)


def test_an_interval_without_months_is_a_duration(tmp_path):
    assert write(tmp_path / "batch.arrow", of(pa.month_day_nano_interval(), (0, 1, 500_000_000)))
    assert first_value(tmp_path / "batch.arrow", "Duration") == "PT86400.5S"


def test_a_uuid_stays_binary_if_it_is_declared_so(tmp_path):
    assert write(tmp_path / "batch.parquet", READ["uuid"][0])
    assert first_value(tmp_path / "batch.parquet", "Binary") == f"0x{AN_ID.hex}"


def test_a_part_without_rows_may_have_other_types(tmp_path):
    (tmp_path / "out").mkdir()
    pq.write_table(pa.table({"before": pa.nulls(0)}), tmp_path / "out/part-0.parquet")
    assert write(tmp_path / "out/part-1.parquet", pa.array([1, 2]))
    assert first_value(tmp_path / "out", "Int64") == 1


def test_long_values_that_share_prefixes_fit_a_small_decoder(tmp_path):
    path, texts = tmp_path / "batch.parquet", pa.array(["a"] * 64 + ["x" * 50_000] * 5_000)
    table = pa.table({"before": range(len(texts)), "after": texts})
    pq.write_table(table, path, use_dictionary=False, column_encoding={"after": "DELTA_BYTE_ARRAY"})
    assert validate(path, None, [], "--max-decoder-bytes", "240MiB")["verdict"] == "passed"
