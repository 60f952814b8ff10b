"""Sluice finds the rows of an Iceberg table that `pyiceberg` reads back."""

import gzip
import itertools
import json
import os
import random
import shutil
import struct
import subprocess
import sys
import uuid
import zlib
from pathlib import Path

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from lakes import KINDS, POINT, S3, SLUICE, VALUES, comparable, generated_rows, read_locally, read_on_server
from pyiceberg import transforms, types
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.table import StaticTable
from pyroaring import BitMap64

STORAGE = {
    "s3.endpoint": S3["endpoint"],
    "s3.access-key-id": S3["key"],
    "s3.secret-access-key": S3["secret"],
    "s3.region": "us-east-1",
}
PARTITION_KINDS = [kind for kind in VALUES if not pa.types.is_floating(kind)]
PROMOTIONS = {types.IntegerType(): types.LongType(), types.FloatType(): types.DoubleType()}
PROMOTIONS[types.DecimalType(9, 2)] = types.DecimalType(20, 2)


def catalog_in(scratch, warehouse=None, storage=STORAGE):
    warehouse = warehouse or (scratch / "lake").as_uri()
    catalog = SqlCatalog("default", uri=f"sqlite:///{scratch}/catalog.db", warehouse=warehouse, **storage)
    catalog.create_namespace("feeds")
    return catalog


def local(url):
    return Path(url.removeprefix("file://"))


def change_schema(table, rng, names):
    field = rng.choice(table.schema().fields[1:])
    is_in_a_spec = any(field.field_id == own.source_id for spec in table.specs().values() for own in spec.fields)
    with table.update_schema() as update:
        match rng.choice(["add", "rename", "rename", "drop and add again", "promote", "move"]):
            case "add":
                update.union_by_name(pa.schema([(next(names), rng.choice(KINDS))]))
            case "rename" if field.field_type.is_struct:
                update.rename_column((field.name, field.field_type.fields[0].name), next(names))
                update.add_column((field.name, next(names)), types.StringType())
            case "rename":
                update.rename_column(field.name, next(names))
            case "drop and add again" if not is_in_a_spec:
                update.delete_column(field.name)
                update.add_column(field.name, types.StringType())
            case "promote" if field.field_type.is_primitive and field.field_type in PROMOTIONS and not is_in_a_spec:
                update.update_column(field.name, PROMOTIONS[field.field_type])
            case "move":
                update.move_after(field.name, "id")


def write_history(catalog, rng):
    ids, names = itertools.count(), (f"column {number}" for number in itertools.count())
    columns = [(next(names), rng.choice(KINDS)) for _ in range(3)]
    schema = pa.schema([("id", pa.int64()), ("key", rng.choice(PARTITION_KINDS)), ("point", POINT), *columns])
    table = catalog.create_table("feeds.t", schema, properties={"format-version": rng.choice("122")})
    if rng.random() < 0.6:
        with table.update_spec() as update:
            update.add_identity("key")
    for step in ["append", *rng.choices(["append", "delete", "overwrite", "schema", "spec"], [3, 2, 1, 5, 1], k=10)]:
        match step:
            case "append" | "overwrite":
                getattr(table, step)(generated_rows(table.schema().as_arrow(), rng, ids))
            case "delete":
                table.delete(f"id in ({', '.join(str(rng.randint(0, 30)) for _ in range(6))})")
            case "schema":
                change_schema(table, rng, names)
            case "spec" if "id_bucket" not in [field.name for field in table.spec().fields]:
                with table.update_spec() as update:
                    update.add_field("id", transforms.BucketTransform(2), "id_bucket")
    return table


def check_history(catalog, read, seed, scratch):
    rng = random.Random(seed)
    table = write_history(catalog, rng)
    current = read(table.metadata_location, scratch)
    assert current.valid_rows() == comparable(table.scan().to_arrow())
    described = {"format": "iceberg", "version": table.current_snapshot().snapshot_id}
    described |= {"files": len(list(table.scan().plan_files())), "schema_id": table.schema().schema_id}
    assert current.report["batch"]["table"] == described
    earlier = rng.choice(table.snapshots()).snapshot_id
    expected = comparable(table.scan(snapshot_id=earlier).to_arrow())
    assert read(table.metadata_location, scratch, table_version=earlier).valid_rows() == expected


@pytest.mark.filterwarnings("ignore:Delete operation did not match")
@pytest.mark.parametrize("seed", range(30))
def test_random_commits(seed, tmp_path):
    check_history(catalog_in(tmp_path), read_locally, seed, tmp_path)


@pytest.mark.filterwarnings("ignore:Delete operation did not match")
@pytest.mark.parametrize("seed", range(100, 106))
def test_random_commits_on_s3(seed, tmp_path):
    check_history(catalog_in(tmp_path, f"s3://batches/lake/{uuid.uuid4()}"), read_on_server, seed, tmp_path)


@pytest.mark.parametrize(
    ("transform", "where", "row_filter"),
    [
        (transforms.DayTransform(), "part = '2026-03-02'", "at >= '2026-03-02T00:00:00'"),
        (transforms.HourTransform(), "part < '2026-03-02-01'", "at < '2026-03-02T00:00:00'"),
        (transforms.MonthTransform(), "part = '2026-03'", "at is not null"),
        (transforms.YearTransform(), "part = 2026", "at is not null"),
        (transforms.IdentityTransform(), "at IS NULL", "at is null"),
    ],
)
def test_where_takes_the_fields_of_the_partition_spec(transform, where, row_filter, tmp_path):
    schema, rng, ids = pa.schema([("id", pa.int64()), ("at", pa.timestamp("us"))]), random.Random(1), itertools.count()
    table = catalog_in(tmp_path).create_table("feeds.t", schema)
    with table.update_spec() as update:
        update.add_field("at", transform, "part")
    table.append(pa.concat_tables(generated_rows(schema, rng, ids) for _ in range(8)))
    found = read_locally(table.metadata_location, tmp_path, where=where)
    assert found.valid_rows() == comparable(table.scan(row_filter).to_arrow())
    assert "is not a partition column" in read_locally(table.metadata_location, tmp_path, where="id = 1").refusal


@pytest.fixture
def table(tmp_path):
    """Has the ids 0 to 9, in the partitions `even` and `odd`. Its one snapshot has the sequence number 1."""
    rows = pa.table({"id": range(10), "part": ["even", "odd"] * 5, "name": [*"abcde", *[None] * 5]})
    table = catalog_in(tmp_path).create_table("feeds.t", rows.schema)
    with table.update_spec() as update:
        update.add_identity("part")
    table.append(rows)
    return table


def test_where_cannot_pick_among_files_of_an_older_spec(table, tmp_path):
    with table.update_spec() as update:
        update.add_identity("name")
    assert read_locally(table.metadata_location, tmp_path, where="part = 'odd'").ids() == [1, 3, 5, 7, 9]
    assert "not partitioned by `name`" in read_locally(table.metadata_location, tmp_path, where="name = 'a'").refusal


def test_files_without_field_ids_need_the_name_mapping(table, tmp_path):
    pq.write_table(pa.table({"name": ["z"], "part": ["odd"], "id": [11]}), tmp_path / "added.parquet")
    table.add_files([str(tmp_path / "added.parquet")])
    with table.update_schema() as update:
        update.rename_column("name", "label")
    expected = comparable(table.scan().to_arrow())
    assert read_locally(table.metadata_location, tmp_path).valid_rows() == expected
    # A file that was migrated from Hive has its partition's value only in the manifest.
    pq.write_table(pa.table({"name": ["z"], "id": [11]}), tmp_path / "added.parquet")

    def with_new_size(records, *_):
        records[0]["data_file"]["file_size_in_bytes"] = (tmp_path / "added.parquet").stat().st_size
        return records

    snapshot = table.current_snapshot()
    added = next(it for it in snapshot.manifests(table.io) if it.added_snapshot_id == snapshot.snapshot_id)
    rewrite_avro(added.manifest_path, with_new_size)
    assert read_locally(table.metadata_location, tmp_path).valid_rows() == expected
    table.transaction().remove_properties("schema.name-mapping.default").commit_transaction()
    assert "no field ids" in read_locally(table.metadata_location, tmp_path).refusal


def test_a_copy_with_a_lagging_hint_is_read_from_its_own_files(table, tmp_path):
    first = local(table.metadata_location)
    table.delete("id > 2")
    copy = Path(shutil.move(local(table.location()), tmp_path / "copy"))
    assert "name its current `metadata.json`" in read_locally(copy, tmp_path).refusal
    (copy / "metadata" / first.name).rename(copy / "metadata/v1.metadata.json")
    latest = (copy / "metadata" / local(table.metadata_location).name).read_bytes()
    (copy / "metadata/v2.gz.metadata.json").write_bytes(gzip.compress(latest))
    (copy / "metadata/version-hint.text").write_text("1\n")
    found = read_locally(copy, tmp_path)
    assert (found.ids(), found.report["batch"]["table"]["moved_from"]) == ([0, 1, 2], table.location())


def test_the_main_branch_is_current_if_no_snapshot_is_said_to_be(table, tmp_path):
    edit_metadata(table, lambda metadata: metadata.pop("current-snapshot-id"))
    assert read_locally(table.metadata_location, tmp_path).ids() == list(range(10))


def test_a_partition_field_may_have_the_name_of_a_statistic(tmp_path):
    rows = pa.table({"id": [1, 2], "partitions": ["a", "b"]})
    table = catalog_in(tmp_path).create_table("feeds.t", rows.schema)
    with table.update_spec() as update:
        update.add_identity("partitions")
    table.append(rows)
    assert read_locally(table.metadata_location, tmp_path, where="partitions = 'b'").ids() == [2]


def test_an_empty_table_has_its_columns_and_no_version(tmp_path):
    table = catalog_in(tmp_path).create_table("feeds.t", pa.schema([("id", pa.int64())]))
    found = read_locally(table.metadata_location, tmp_path)
    assert (found.valid_rows(), found.report["batch"]["table"]["version"]) == ((["id"], []), None)


def rewrite_avro(path, change, target=None):
    with local(path).open("rb") as file:
        reader = fastavro.reader(file)
        schema, records, metadata = json.loads(reader.metadata["avro.schema"]), list(reader), reader.metadata
    metadata = {key: text for key, text in metadata.items() if not key.startswith("avro.")}
    records = change(records, schema, metadata)
    with local(target or path).open("wb") as file:
        fastavro.writer(file, schema, records, metadata=metadata)


def edit_metadata(table, change):
    metadata = json.loads(local(table.metadata_location).read_text())
    change(metadata)
    local(table.metadata_location).write_text(json.dumps(metadata))


def add_deletes(table, sequence_number, part, **file):
    """Adds a manifest with one delete file, which `pyiceberg` cannot write. Without `part`, it has the first spec."""
    snapshot, path = table.current_snapshot(), f"{table.location()}/metadata/{uuid.uuid4()}.avro"

    def entries(records, schema, metadata):
        fields = next(field for field in schema["fields"] if field["name"] == "data_file")["type"]["fields"]
        of_version_3 = {"referenced_data_file": "string", "content_offset": "long", "content_size_in_bytes": "long"}
        for number, (name, kind) in enumerate(of_version_3.items(), 143):
            fields.append({"name": name, "type": ["null", kind], "default": None, "field-id": number})
        if part is None:
            next(field for field in fields if field["name"] == "partition")["type"]["fields"] = []
        metadata["content"] = "deletes"
        own = {"partition": {"part": part}, "lower_bounds": None, "upper_bounds": None, **file}
        return [{**records[0], "data_file": {**records[0]["data_file"], **own}}]

    def manifests(records, *_):
        data = next(record for record in records if record["content"] == 0)
        rewrite_avro(data["manifest_path"], entries, path)
        own = {"manifest_path": path, "content": 1, "added_files_count": 1, "partitions": None}
        own |= {"sequence_number": sequence_number, "min_sequence_number": sequence_number}
        return [*records, {**data, **own, "partition_spec_id": 0 if part is None else 1}]

    rewrite_avro(snapshot.manifest_list, manifests)


def delete_file(table, columns):
    """`columns` has the values by name and field id."""
    path, arrays = f"{table.location()}/data/{uuid.uuid4()}.parquet", [pa.array(own) for own in columns.values()]
    fields = [
        pa.field(name, array.type, metadata={"PARQUET:field_id": str(number)})
        for (name, number), array in zip(columns, arrays, strict=True)
    ]
    pq.write_table(pa.table(arrays, schema=pa.schema(fields)), local(path))
    return {"file_path": path, "record_count": len(arrays[0])}


def data_file(table, part):
    return next(task.file.file_path for task in table.scan(f"part = '{part}'").plan_files())


def positions(table, path, rows):
    return {
        "content": 1,
        **delete_file(table, {("file_path", 2147483546): [path] * len(rows), ("pos", 2147483545): rows}),
    }


def vector(table, path, rows):
    checked, file = b"\xd1\xd3\x39\x64" + BitMap64(rows).serialize(), f"{table.location()}/data/{uuid.uuid4()}.puffin"
    blob = struct.pack(">I", len(checked)) + checked + struct.pack(">I", zlib.crc32(checked))
    local(file).write_bytes(b"PFA1" + blob + b"PFA1")
    extent = {"content_offset": 4, "content_size_in_bytes": len(blob), "record_count": len(rows)}
    return {"content": 1, "file_path": file, "file_format": "PUFFIN", "referenced_data_file": path, **extent}


def test_position_deletes(table, tmp_path):
    even, odd = data_file(table, "even"), data_file(table, "odd")
    add_deletes(table, 1, "even", **positions(table, even, [0, 4]))
    add_deletes(table, 2, "even", **positions(table, even, [1]))
    add_deletes(table, 0, "odd", **positions(table, odd, [0]))
    found = read_locally(table.metadata_location, tmp_path)
    assert found.ids() == [1, 3, 4, 5, 6, 7, 9]
    assert found.valid_rows() == comparable(StaticTable.from_metadata(table.metadata_location).scan().to_arrow())


def test_a_vector_takes_the_place_of_position_deletes(table, tmp_path):
    even = data_file(table, "even")
    add_deletes(table, 1, "even", **positions(table, even, [0]))
    add_deletes(table, 2, "even", **(first := vector(table, even, [1, 2])))
    assert read_locally(table.metadata_location, tmp_path).ids() == [0, 1, 3, 5, 6, 7, 8, 9]
    blob = local(first["file_path"])
    blob.write_bytes(blob.read_bytes()[:-10] + b"\3" + blob.read_bytes()[-9:])
    assert "damaged" in read_locally(table.metadata_location, tmp_path).refusal
    assert read_locally(table.metadata_location, tmp_path, where="part = 'odd'").ids() == [1, 3, 5, 7, 9]
    add_deletes(table, 2, "even", **vector(table, even, [3]))
    assert "two deletion vectors" in read_locally(table.metadata_location, tmp_path).refusal


@pytest.mark.parametrize(
    ("sequence_number", "part", "columns", "deleted"),
    [
        (2, "even", {("id", 1): [0, 1, 8]}, [0, 8]),
        (1, "even", {("id", 1): [0]}, []),
        (2, None, {("id", 1): pa.array([0, 1], pa.int32())}, [0, 1]),
        (2, "odd", {("name", 3): ["b", None]}, [1, 5, 7, 9]),
        (2, None, {("part", 2): ["odd", "even"], ("name", 3): ["a", "c"]}, [2]),
    ],
)
def test_equality_deletes_compare_even_a_dropped_column(sequence_number, part, columns, deleted, table, tmp_path):
    compared = [number for _, number in columns]
    add_deletes(table, sequence_number, part, content=2, equality_ids=compared, **delete_file(table, columns))
    with table.update_schema() as update:
        update.delete_column("name")
    assert read_locally(table.metadata_location, tmp_path).ids() == [row for row in range(10) if row not in deleted]


def test_a_column_that_files_lack_has_its_initial_default(table, tmp_path):
    added = {"id": 9, "name": "since", "type": "date", "required": False}
    added |= {"initial-default": "2020-02-29", "write-default": "2030-01-01"}
    edit_metadata(table, lambda metadata: metadata["schemas"][-1]["fields"].append(added))
    found = read_locally(table.metadata_location, tmp_path)
    assert found.valid_rows() == comparable(StaticTable.from_metadata(table.metadata_location).scan().to_arrow())
    assert {str(day) for day in found.rows["since"]} == {"2020-02-29"}


def with_files(**changes):
    return lambda entries, *_: [{**entry, "data_file": {**entry["data_file"], **changes}} for entry in entries]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (with_files(file_format="ORC"), "ORC"),
        (with_files(key_metadata=b"key"), "encryption"),
        (with_files(file_path="file:///nowhere/a.parquet"), "twice"),
        (with_files(content=7), "kind 7"),
        (lambda entries, *_: entries[:1], "other numbers of entries"),
    ],
)
def test_a_faulty_manifest_is_refused(change, cause, table, tmp_path):
    rewrite_avro(table.current_snapshot().manifests(table.io)[0].manifest_path, change)
    assert cause in read_locally(table.metadata_location, tmp_path).refusal


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda metadata: metadata.update({"format-version": 4}), "format version 4"),
        (lambda metadata: metadata["schemas"][-1]["fields"][2].update(type="variant"), "variant"),
        (lambda metadata: metadata.update(snapshots=[]), "has no snapshot"),
        (lambda metadata: metadata.pop("location"), "malformed"),
        (lambda metadata: local(metadata["snapshots"][0]["manifest-list"]).unlink(), "is missing"),
        (lambda metadata: os.truncate(local(metadata["snapshots"][0]["manifest-list"]), 900), "cut short"),
        (lambda metadata: rewrite_avro(metadata["snapshots"][0]["manifest-list"], lambda *_: []), "total-data-files"),
    ],
)
def test_faulty_metadata_is_refused(change, cause, table, tmp_path):
    edit_metadata(table, change)
    assert cause in read_locally(table.metadata_location, tmp_path).refusal


def test_the_example_publishes_only_rows_that_pass(tmp_path):
    warehouse = f"s3://batches/lake/{uuid.uuid4()}"
    table = catalog_in(tmp_path, warehouse).create_table(
        "feeds.t", pa.schema([("id", pa.string()), ("price", pa.float64())])
    )
    table.append(pa.table({"id": ["a"], "price": [1.0]}))
    settings = {"uri": f"sqlite:///{tmp_path}/catalog.db", "warehouse": warehouse, **STORAGE}
    lines = ["catalog:", "  default:", *(f"    {key}: {text}" for key, text in settings.items())]
    (tmp_path / ".pyiceberg.yaml").write_text("\n".join(lines))

    def publish(name, price):
        pq.write_table(pa.table({"id": [name], "price": [price]}), tmp_path / "new.parquet")
        script = Path(__file__).parents[2] / "examples/python/write_audit_publish.py"
        command = [sys.executable, script, "trades", "feeds.t", tmp_path / "new.parquet"]
        run = subprocess.run(
            command,
            env={**os.environ, "PYICEBERG_HOME": str(tmp_path), "PYTHONPATH": str(script.parents[2] / "python")},
            capture_output=True,
            text=True,
        )
        assert "Traceback" not in run.stderr, run.stderr
        return run.returncode, sorted(table.refresh().scan().to_arrow()["id"].to_pylist()), list(table.refs())

    assert publish("b", -1.0) == (1, ["a"], ["main"])
    assert publish("c", 2.0) == (0, ["a", "c"], ["main"])


def test_a_draft_is_named_after_the_table(tmp_path):
    table = catalog_in(tmp_path).create_table("feeds.trades", pa.schema([("id", pa.int64())]))
    table.append(pa.table({"id": [1]}))
    draft = subprocess.run([SLUICE, "infer", local(table.metadata_location)], capture_output=True, text=True)
    assert "name: trades\n" in draft.stdout, draft.stderr
