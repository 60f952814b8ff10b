"""Sluice reads from an Avro file what `fastavro` reads, and refuses a damaged one."""

import datetime
import io
import random
import uuid
from decimal import Decimal

import fastavro
import pytest
from lakes import ANY_ROWS, TEXTS, comparable, read_locally

MOMENT = datetime.datetime(1969, 12, 31, 23, 59, 58, 123000)


def logical(base, name, **more):
    return {"type": base, "logicalType": name, **more}


def fixed(size):
    return {"type": "fixed", "name": f"fixed_{uuid.uuid4().hex}", "size": size}


def leaf(rng):
    """Returns a schema, and the values to choose from."""
    decimal = {"logicalType": "decimal", "precision": 20, "scale": 3}
    decimals = [Decimal("-0.001"), Decimal("12345678901234567.890")]
    return rng.choice(
        [
            ("boolean", [True, False]),
            ("int", [0, -(2**31)]),
            ("long", [-1, 2**63 - 1]),
            ("float", [0.5, float("inf")]),
            ("double", [0.1, -1e300]),
            ("string", [*TEXTS, ""]),
            ("bytes", [b"", b"\xff\0"]),
            (fixed(2), [b"ab"]),
            ({"type": "enum", "name": f"enum_{uuid.uuid4().hex}", "symbols": ["BUY", "SELL"]}, ["BUY", "SELL"]),
            ({"type": "bytes", **decimal}, decimals),
            ({**fixed(9), **decimal}, decimals),
            (logical("string", "uuid"), [uuid.UUID(int=7)]),
            (logical("int", "date"), [MOMENT.date(), datetime.date(9999, 12, 31)]),
            (logical("int", "time-millis"), [MOMENT.time()]),
            (logical("long", "time-micros"), [MOMENT.time()]),
            (logical("long", "timestamp-millis"), [MOMENT.replace(tzinfo=datetime.UTC)]),
            (logical("long", "timestamp-micros"), [MOMENT.replace(tzinfo=datetime.UTC)]),
            (logical("long", "local-timestamp-millis"), [MOMENT]),
            (logical("long", "local-timestamp-micros"), [MOMENT]),
            (logical("long", "no-such-type"), [5]),
            (logical("string", "date"), ["a logical type that does not fit"]),
        ]
    )


def record(rng, depth):
    members = {f"field {number}": any_type(rng, depth + 1) for number in range(rng.randint(1, 6))}
    fields = [{"name": name, "type": schema} for name, (schema, _) in members.items()]
    schema = {"type": "record", "name": f"record_{uuid.uuid4().hex}", "fields": fields}
    return schema, lambda: {name: generate() for name, (_, generate) in members.items()}


def any_type(rng, depth, may_be_union=True):
    """Returns a schema, and a function that generates its values."""
    match rng.choice(["leaf"] * 3 + ["union"] * 2 * may_be_union + ["array", "map", "record"] * (depth < 3)):
        case "union":
            schema, generate = any_type(rng, depth, may_be_union=False)
            return rng.sample(["null", schema], 2), lambda: generate() if rng.random() < 0.7 else None
        case "array":
            schema, generate = any_type(rng, depth + 1)
            return {"type": "array", "items": schema}, lambda: [generate() for _ in range(rng.randint(0, 3))]
        case "map":
            schema, generate = any_type(rng, depth + 1)
            return {"type": "map", "values": schema}, lambda: {key: generate() for key in rng.sample(TEXTS, 2)}
        case "record":
            return record(rng, depth)
    schema, values = leaf(rng)
    return schema, lambda: rng.choice(values)


def as_sluice_writes(value):
    if isinstance(value, dict) and set(value) <= set(TEXTS):
        return [{"key": key, "value": as_sluice_writes(member)} for key, member in sorted(value.items())]
    if isinstance(value, dict):
        return {name: as_sluice_writes(member) for name, member in value.items()}
    if isinstance(value, list):
        return [as_sluice_writes(item) for item in value]
    return str(value) if isinstance(value, uuid.UUID) else value


def written(fields, rows, **options):
    file = io.BytesIO()
    fastavro.writer(file, {"type": "record", "name": "row", "fields": fields}, rows, **options)
    return file.getvalue()


def read(data, scratch, contract=ANY_ROWS, **options):
    (scratch / "batch").write_bytes(data)
    return read_locally(scratch / "batch", scratch, contract, **options)


ID = {"name": "id", "type": "long"}
IDS = [{"id": number} for number in range(50)]


@pytest.mark.parametrize("seed", range(60))
def test_generated_files(seed, tmp_path):
    rng = random.Random(seed)
    schema, generate = record(rng, 0)
    rows = [{"id": number, **generate()} for number in range(rng.choice([0, 1, 40, 40, 6000]))]
    codec = rng.choice(["null", "deflate", "snappy", "zstandard"])
    data = written([ID, *schema["fields"]], rows, codec=codec, sync_interval=rng.choice([1, 500, 100_000]))
    expected = [as_sluice_writes(row) for row in fastavro.reader(io.BytesIO(data))]
    names = [field["name"] for field in [ID, *schema["fields"]]]
    assert comparable(read(data, tmp_path).rows) == (names, expected)


@pytest.mark.parametrize("codec", ["null", "snappy"])
def test_a_file_that_is_cut_within_a_block_is_unreadable(codec, tmp_path):
    data = written([ID], IDS, codec=codec, sync_interval=45)
    last_block = data[:-16].rindex(data[-16:]) + 16
    for length in [*range(last_block + 1, len(data)), 5, 40]:
        assert "cut short" in read(data[:length], tmp_path).refusal


def test_rows_after_an_empty_block_are_read(tmp_path):
    data = written([ID], IDS)
    header = data.index(data[-16:]) + 16
    assert read(data[:header] + b"\0\0" + data[-16:] + data[header:], tmp_path).ids() == list(range(50))


@pytest.mark.parametrize(
    ("codec", "offset", "byte", "cause"),
    [
        ("null", 0, 98, "bytes after its last record"),
        ("null", 0, 0, "bytes after its last record"),
        ("null", 0, 102, "does not fit the schema"),
        ("null", 0, 1, "count or size"),
        ("null", -1, 0, "sync marker"),
        ("snappy", 20, 0, "checksum"),
    ],
)
def test_a_changed_byte_is_noticed(codec, offset, byte, cause, tmp_path):
    data = bytearray(written([ID], IDS, codec=codec, sync_marker=b"s" * 16))
    data[offset if offset < 0 else data.index(b"s" * 16) + 16 + offset] = byte
    assert cause in read(data, tmp_path).refusal


def test_what_is_not_supported_is_named(tmp_path):
    assert "bzip2" in read(written([ID], IDS, codec="bzip2"), tmp_path).refusal
    assert "recursive" in read(written([{"name": "next", "type": ["null", "row"]}], []), tmp_path).refusal
    mixed = written([ID, {"name": "mixed", "type": ["int", "string"]}], [{"id": 1, "mixed": "a"}])
    assert "union of several types" in read(mixed, tmp_path, {"name": "c", "schema": {"mixed": "String"}}).refusal
    names_id = {"name": "c", "steps": [{"col_vals_not_null": {"columns": "id"}}]}
    assert read(mixed, tmp_path, names_id, writes_rows=False).report["verdict"] == "passed"


def test_a_malformed_uuid_costs_one_row(tmp_path):
    data = written([{"name": "id", "type": logical("string", "uuid")}], [{"id": uuid.UUID(int=n)} for n in (0, 1)])
    data = data.replace(b"0001", b"oops")
    contract = {"name": "c", "steps": [{"col_vals_regex": {"columns": "id", "pattern": "^[0-9a-f-]{36}$"}}]}
    assert read(data, tmp_path, contract).report["rows"]["invalid"] == 1


def test_a_record_without_fields_is_written_to_parquet_as_json(tmp_path):
    nothing = {"name": "nothing", "type": {"type": "record", "name": "nothing", "fields": []}}
    found = read(written([ID, nothing], [{"id": 1, "nothing": {}}]), tmp_path)
    assert found.rows.to_pylist() == [{"id": 1, "nothing": "{}"}]


@pytest.mark.parametrize(
    "contract",
    [
        {
            **{"apiVersion": "v3.1.0", "kind": "DataContract", "id": "c", "version": "1.0.0", "status": "active"},
            "schema": [
                {
                    "name": "c",
                    "properties": [{"name": "tags", "logicalType": "object", "physicalType": "MAP<TEXT,INT>"}],
                }
            ],
        },
        {"version": 2, "models": [{"name": "c", "columns": [{"name": "tags", "data_type": "map(varchar, int)"}]}]},
    ],
)
def test_a_map_has_the_type_that_a_warehouse_calls_a_map(contract, tmp_path):
    for kind, tags, verdict in [
        ({"type": "map", "values": "int"}, {"a": 1}, "passed"),
        ({"type": "array", "items": "int"}, [1], "failed"),
        ("int", 1, "failed"),
    ]:
        data = written([{"name": "tags", "type": kind}], [{"tags": tags}])
        assert read(data, tmp_path, contract).report["verdict"] == verdict
