"""Sluice finds the rows of a Delta table that `deltalake` reads back."""

import itertools
import json
import random
import struct
import uuid
import zlib
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, QueryBuilder, write_deltalake
from lakes import KINDS, S3, VALUES, comparable, generated_rows, read_locally, read_on_server
from pyroaring import BitMap64

STORAGE = {
    "AWS_ENDPOINT_URL": S3["endpoint"],
    "AWS_ACCESS_KEY_ID": S3["key"],
    "AWS_SECRET_ACCESS_KEY": S3["secret"],
    "AWS_REGION": "us-east-1",
    "AWS_ALLOW_HTTP": "true",
}
# `deltalake` cannot read back its own binary partition values, or write 1e300 as a folder's name.
PARTITION_KINDS = [kind for kind in VALUES if kind not in (pa.binary(), pa.float64())]


def reference(url, options=None, version=None, where="true"):
    table = DeltaTable(url, version, options)
    rows = pa.table(QueryBuilder().register("t", table).execute(f"SELECT * FROM t WHERE {where}").read_all())
    return comparable(rows.select([field.name for field in table.schema().fields]))


def write_history(url, options, rng):
    """Makes random commits, and returns the last version."""
    ids, names = itertools.count(), (f"column {number}" for number in itertools.count())
    mapping = rng.choice([None, None, "name", "id"])
    keys = [pa.field(f"key{number}", rng.choice(PARTITION_KINDS)) for number in range(rng.randint(0, 2))]

    def new_schema():
        columns = [pa.field(next(names), rng.choice(KINDS)) for _ in range(rng.randint(1, 4))]
        return pa.schema([("id", pa.int64()), *keys, *columns, ("zoneless", pa.timestamp("us"))])

    def write(**choices):
        rows = generated_rows(schema, rng, ids)
        write_deltalake(url, rows, partition_by=[key.name for key in keys], storage_options=options, **choices)

    schema = new_schema()
    write(configuration={"delta.columnMapping.mode": mapping} if mapping else None)
    for _ in range(8):
        table = DeltaTable(url, storage_options=options)
        # `deltalake` cannot change the schema of a table with column mapping.
        changes = [] if mapping else ["add column", "replace schema"]
        match rng.choice(["append", "append", "delete", "overwrite", "checkpoint", "compact", *changes]):
            case "append":
                write(mode="append")
            case "delete":
                table.delete(f"id % 3 = {rng.randint(0, 2)}")
            case "overwrite":
                write(mode="overwrite")
            case "checkpoint":
                table.create_checkpoint()
            case "compact" if not mapping:
                table.optimize.compact()
            case "add column":
                schema = schema.append(pa.field(next(names), rng.choice(KINDS)))
                write(mode="append", schema_mode="merge")
            case "replace schema":
                schema = new_schema()
                write(mode="overwrite", schema_mode="overwrite")
    return DeltaTable(url, storage_options=options).version()


def check_history(url, options, read, seed, scratch):
    rng = random.Random(seed)
    last = write_history(url, options, rng)
    current = read(url, scratch)
    assert current.valid_rows() == reference(url, options)
    files = len(DeltaTable(url, storage_options=options).file_uris())
    assert current.report["batch"]["table"] == {"format": "delta", "version": last, "files": files}
    earlier = rng.randint(0, last)
    assert read(url, scratch, table_version=earlier).valid_rows() == reference(url, options, earlier)


@pytest.mark.parametrize("seed", range(30))
def test_random_commits(seed, tmp_path):
    check_history(str(tmp_path / "a table"), None, read_locally, seed, tmp_path)


@pytest.mark.parametrize("seed", range(100, 106))
def test_random_commits_on_s3(seed, tmp_path):
    check_history(f"s3://batches/lake/{uuid.uuid4()}", STORAGE, read_on_server, seed, tmp_path)


@pytest.mark.parametrize(
    "where", ["n = 2", "n IS NULL", "day >= '2026-03-02' AND n <> 0", "name IN ('a/b', '50%', 'NA')", "NOT (n > 0)"]
)
def test_where_picks_the_rows_that_sql_does(where, tmp_path):
    schema = pa.schema([("id", pa.int64()), ("n", pa.int32()), ("day", pa.date32()), ("name", pa.string())])
    rng, ids, url = random.Random(1), itertools.count(), str(tmp_path / "table")
    rows = pa.concat_tables(generated_rows(schema, rng, ids) for _ in range(12))
    write_deltalake(url, rows, partition_by=["n", "day", "name"])
    assert read_locally(url, tmp_path, where=where).valid_rows() == reference(url, where=where)


class HandWritten:
    """A table with what `deltalake` reads but does not write."""

    def __init__(self, folder, fields, features=(), provider="parquet"):
        self.folder, self.version = folder, -1
        (folder / "_delta_log").mkdir(parents=True)
        protocol = {"minReaderVersion": 3, "minWriterVersion": 7}
        protocol |= {"readerFeatures": list(features), "writerFeatures": list(features)}
        fields = [{"nullable": True, "metadata": {}, **field} for field in fields]
        metadata = {
            "id": str(uuid.uuid4()),
            "format": {"provider": provider, "options": {}},
            "schemaString": json.dumps({"type": "struct", "fields": fields}),
            "partitionColumns": [],
            "configuration": {},
        }
        self.commit({"protocol": protocol}, {"metaData": metadata})

    def commit(self, *actions):
        self.version += 1
        self.log(self.version).write_text("".join(json.dumps(action) + "\n" for action in actions))

    def log(self, version, ending="json"):
        return self.folder / f"_delta_log/{version:020}.{ending}"

    def file(self, name, columns):
        pq.write_table(pa.table(columns), self.folder / name, row_group_size=7)
        size, stats = (self.folder / name).stat().st_size, json.dumps({"numRecords": len(columns["id"])})
        return {"path": name, "partitionValues": {}, "size": size, "modificationTime": 0, "stats": stats}

    def add(self, file, **more):
        return {"add": {**file, "dataChange": True, **more}}


ID = {"name": "id", "type": "long"}


def z85(data):
    digits = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"
    words = [word for (word,) in struct.iter_unpack(">I", data + b"\0" * (-len(data) % 4))]
    return "".join(digits[word // 85**power % 85] for word in words for power in range(4, -1, -1))


def deletion_vector(folder, storage, rows):
    payload = struct.pack("<I", 1681511377) + BitMap64(rows).serialize()
    vector = {"storageType": storage, "sizeInBytes": len(payload), "cardinality": len(rows)}
    if storage == "i":
        return {**vector, "pathOrInlineDv": z85(payload)}
    name = uuid.uuid4()
    file = folder / f"deletion_vector_{name}.bin"
    file.write_bytes(b"\1" + struct.pack(">I", len(payload)) + payload + struct.pack(">I", zlib.crc32(payload)))
    return {**vector, "offset": 1, "pathOrInlineDv": z85(name.bytes) if storage == "u" else file.as_uri()}


@pytest.mark.parametrize("storage", "uip")
def test_deletion_vectors(storage, tmp_path):
    table, rng = HandWritten(tmp_path / "table", [ID], ["deletionVectors"]), random.Random(storage)
    file = table.file("a.parquet", {"id": range(100)})
    first = deletion_vector(table.folder, storage, [0, 99])
    table.commit(table.add(file, deletionVector=first))
    # A whole row group goes, and the order of the two actions must not matter.
    deleted = sorted({0, 99, *range(14, 21), *rng.sample(range(100), 30)})
    second = deletion_vector(table.folder, storage, deleted)
    removal = {"remove": {"path": "a.parquet", "dataChange": True, "deletionVector": first}}
    table.commit(table.add(file, deletionVector=second), removal)

    found = read_locally(table.folder, tmp_path)
    assert found.valid_rows() == reference(str(table.folder))
    assert found.ids() == [row for row in range(100) if row not in deleted]
    assert read_locally(table.folder, tmp_path, table_version=1).ids() == list(range(1, 99))

    last = found.ids()[-1]
    contract = {"name": "c", "steps": [{"col_vals_ne": {"columns": "id", "value": last}}]}
    (sample,) = read_locally(table.folder, tmp_path, contract).report["checks"][0]["samples"]
    assert (sample["object"], sample["line"], sample["row"]) == ("a.parquet", last + 1, len(found.ids()))


@pytest.mark.parametrize(
    ("fault", "cause"), [("checksum", "damaged"), ("count", "number of rows"), ("gone", "missing")]
)
def test_a_faulty_deletion_vector_is_refused(fault, cause, tmp_path):
    table = HandWritten(tmp_path / "table", [ID], ["deletionVectors"])
    vector = deletion_vector(table.folder, "u", [1, 2])
    (file,) = table.folder.glob("*.bin")
    if fault == "checksum":
        file.write_bytes(file.read_bytes()[:-6] + b"\7" + file.read_bytes()[-5:])
    if fault == "gone":
        file.unlink()
    vector["cardinality"] += fault == "count"
    table.commit(table.add(table.file("a.parquet", {"id": range(9)}), deletionVector=vector))
    assert cause in read_locally(table.folder, tmp_path).refusal


def widened(name, before, after):
    return {"name": name, "type": after, "metadata": {"delta.typeChanges": [{"fromType": before, "toType": after}]}}


def test_older_files_are_read_with_the_widened_types(tmp_path):
    rng, cents = random.Random(1), pa.decimal128(9, 2)
    changes = [
        (pa.int32(), "integer", "long", pa.int64()),
        (pa.int32(), "integer", "double", pa.float64()),
        (pa.int32(), "integer", "decimal(12,2)", pa.decimal128(12, 2)),
        (pa.float32(), "float", "double", pa.float64()),
        (cents, "decimal(9,2)", "decimal(12,4)", pa.decimal128(12, 4)),
        (pa.date32(), "date", "timestamp_ntz", pa.timestamp("us")),
    ]
    fields = [widened(f"c{number}", *change[1:3]) for number, change in enumerate(changes)]
    table = HandWritten(tmp_path / "table", [ID, *fields], ["typeWidening", "timestampNtz"])
    before, after = (
        pa.schema([("id", pa.int64()), *((f"c{number}", change[side]) for number, change in enumerate(changes))])
        for side in (0, 3)
    )
    rows = generated_rows(before, rng, itertools.count())
    table.commit(table.add(table.file("a.parquet", rows)))
    found = read_locally(table.folder, tmp_path)
    assert (found.rows.schema.types, found.valid_rows()) == (after.types, comparable(rows.cast(after)))


@pytest.mark.parametrize(
    ("fields", "options", "cause"),
    [
        ([ID], {"features": ["futureFeature"]}, "futureFeature"),
        ([ID], {"features": ["catalogManaged"]}, "catalogManaged"),
        ([ID], {"provider": "orc"}, "orc"),
        ([widened("id", "long", "integer")], {"features": ["typeWidening"]}, "delta.typeChanges"),
        ([{"name": "id", "type": "date"}], {}, "cannot be read as the table's Date"),
    ],
)
def test_what_is_not_supported_is_named(fields, options, cause, tmp_path):
    table = HandWritten(tmp_path / "table", fields, **options)
    table.commit(table.add(table.file("a.parquet", {"id": [1]})))
    assert cause in read_locally(table.folder, tmp_path).refusal


def test_a_variant_column_is_refused_only_if_the_contract_names_it(tmp_path):
    table = HandWritten(tmp_path / "table", [ID, {"name": "v", "type": "variant"}], ["variantType"])
    table.commit(table.add(table.file("a.parquet", {"id": [1], "v": [{"metadata": b"\1\0\0", "value": b"\0"}]})))
    names_it = {"name": "c", "steps": [{"col_vals_not_null": {"columns": "v"}}]}
    assert "variant" in read_locally(table.folder, tmp_path, names_it).refusal
    names_id = {"name": "c", "steps": [{"col_vals_not_null": {"columns": "id"}}]}
    assert read_locally(table.folder, tmp_path, names_id, writes_rows=False).report["verdict"] == "passed"


@pytest.fixture
def checkpointed(tmp_path):
    """Has the versions 0 to 5, each with one row, and a checkpoint of version 3."""
    folder = tmp_path / "table"
    for number in range(6):
        write_deltalake(folder, pa.table({"id": [number]}), mode="append")
        if number == 3:
            DeltaTable(folder).create_checkpoint()
    return folder


def log_file(folder, version, ending="json"):
    return Path(folder, f"_delta_log/{version:020}.{ending}")


def test_a_trimmed_log_with_a_checkpoint_in_parts(checkpointed, tmp_path):
    whole = log_file(checkpointed, 3, "checkpoint.parquet")
    actions = pq.read_table(whole)
    whole.unlink()
    parts = [log_file(checkpointed, 3, f"checkpoint.{part:010}.{2:010}.parquet") for part in (1, 2)]
    pq.write_table(actions[:3], parts[0])
    # The hint names a checkpoint that is incomplete, so the commits count.
    assert read_locally(checkpointed, tmp_path).ids() == list(range(6))
    for version in range(3):
        log_file(checkpointed, version).unlink()
    assert "Delta" in read_locally(checkpointed, tmp_path).refusal
    pq.write_table(actions[3:], parts[1])
    assert read_locally(checkpointed, tmp_path).ids() == list(range(6))
    assert "Delta" in read_locally(checkpointed, tmp_path, table_version=1).refusal


@pytest.mark.parametrize(
    "fault", ["gap", "empty commit", "cut commit", "cut checkpoint", "vacuumed", "cut data", "other data"]
)
def test_a_damaged_table_is_unreadable(fault, checkpointed, tmp_path):
    data = sorted(checkpointed.glob("*.parquet"))[0]
    files = {"cut checkpoint": log_file(checkpointed, 3, "checkpoint.parquet"), "vacuumed": data, "cut data": data}
    file = files.get(fault, data if fault == "other data" else log_file(checkpointed, 4))
    if fault in ("gap", "vacuumed"):
        file.unlink()
    elif fault == "other data":
        pq.write_table(pa.table({"unrelated": [1]}), file)
    else:
        file.write_bytes(b"\n" if fault == "empty commit" else file.read_bytes()[:-20])
    assert (data.name if file == data else "Delta") in read_locally(checkpointed, tmp_path).refusal
