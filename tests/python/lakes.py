"""What the tests of tables share: generated rows, and ways to have Sluice read a table."""

import datetime
import io
import json
import os
import subprocess
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import httpx
import pyarrow as pa
import pyarrow.parquet as pq

SLUICE = os.path.abspath(os.environ["SLUICE_BIN"])
# It has no rule that a row could fail, so the valid rows are all the rows that Sluice finds.
ANY_ROWS = {"name": "any", "steps": [{"row_count_match": {"count": 10**9, "inverse": True}}]}
S3 = {"endpoint": os.environ.get("SLUICE_TEST_S3"), "key": "testkey", "secret": "testsecret"}

TEXTS = ["a", "a b", "a/b", "50%", "x=y", "é+ü", "NA", "a:b#c?", "007", "it's"]
EPOCH = datetime.datetime(2026, 3, 1)
POINT = pa.struct([("x", pa.int32()), ("label", pa.string())])
VALUES = {
    pa.int32(): lambda rng: rng.randint(-3, 3),
    pa.int64(): lambda rng: rng.choice([-1, 2, 2**62]),
    pa.float32(): lambda rng: rng.choice([0.1, -2.5]),
    pa.float64(): lambda rng: rng.choice([0.1, -2.5, 1e300]),
    pa.bool_(): lambda rng: rng.random() < 0.5,
    pa.string(): lambda rng: rng.choice(TEXTS),
    pa.binary(): lambda rng: rng.randbytes(3),
    pa.date32(): lambda rng: EPOCH.date() + datetime.timedelta(rng.choice([0, 1, 40, -30000])),
    pa.decimal128(9, 2): lambda rng: Decimal(rng.choice(["0.10", "1234567.89", "5.00"])),
    pa.timestamp("us"): lambda rng: EPOCH + datetime.timedelta(hours=rng.randint(0, 1) * 25, microseconds=7),
    pa.timestamp("us", "UTC"): lambda rng: VALUES[pa.timestamp("us")](rng).replace(tzinfo=datetime.UTC),
}


def value(kind, rng):
    if rng.random() < 0.15:
        return None
    if pa.types.is_struct(kind):
        return {field.name: value(field.type, rng) for field in kind}
    if pa.types.is_map(kind):
        return [(key, value(kind.item_type, rng)) for key in sorted(rng.sample(TEXTS, rng.randint(0, 2)))]
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return [value(kind.value_type, rng) for _ in range(rng.randint(0, 3))]
    if pa.types.is_decimal(kind):
        kind = pa.decimal128(9, 2)
    return VALUES[{pa.large_string(): pa.string(), pa.large_binary(): pa.binary()}.get(kind, kind)](rng)


KINDS = [*VALUES, POINT, pa.list_(pa.int32()), pa.list_(POINT), pa.map_(pa.string(), POINT)]


def generated_rows(schema, rng, ids):
    """Returns a few rows. The first column gets the next numbers of `ids`."""
    rows = [
        {field.name: value(field.type, rng) if index else next(ids) for index, field in enumerate(schema)}
        for _ in range(rng.randint(1, 12))
    ]
    return pa.Table.from_pylist(rows, schema)


def plain(cell):
    """Sluice writes a map as a list of structs, and pyarrow gives one as a list of pairs."""
    if isinstance(cell, tuple):
        return {"key": plain(cell[0]), "value": plain(cell[1])}
    if isinstance(cell, dict):
        return {key: plain(member) for key, member in cell.items()}
    return [plain(item) for item in cell] if isinstance(cell, list) else cell


def comparable(table):
    """Returns the column names, and the rows in the order of the first column."""
    return table.column_names, sorted(plain(table.to_pylist()), key=lambda row: next(iter(row.values())))


@dataclass
class Result:
    report: dict
    rows: pa.Table | None

    @property
    def refusal(self):
        assert self.report["verdict"] == "unreadable", self.report
        return " ".join(self.report["reasons"])

    def valid_rows(self):
        assert self.rows is not None, self.report["reasons"]
        return comparable(self.rows)

    def ids(self):
        return [next(iter(row.values())) for row in self.valid_rows()[1]]


def read_locally(batch, scratch, contract=ANY_ROWS, writes_rows=True, **options):
    file, out = Path(scratch, "contract.json"), Path(scratch, "valid.parquet")
    file.write_text(json.dumps(contract))
    flags = [f"--{name.replace('_', '-')}={choice}" for name, choice in options.items()]
    command = [SLUICE, "validate", file, str(batch).removeprefix("file://"), "--json", *flags]
    command += ["--valid-out", out] if writes_rows else []
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode in (0, 1, 3), run.stderr
    return Result(json.loads(run.stdout), pq.read_table(out) if writes_rows and run.returncode != 3 else None)


def read_on_server(url, _scratch, **options):
    """The download of the valid rows reads the table a second time, at the version that the report names."""
    with httpx.Client(base_url=os.environ["SLUICE_URL"], timeout=120) as server:
        server.post("/v1/contracts", content=json.dumps({**ANY_ROWS, "version": "1.0.0"})).raise_for_status()
        route = "/v1/contracts/any/validations/from-url"
        answer = server.post(route, params={**options, "wait": 100}, json={"url": url}).json()
        if "report" in answer:
            return Result(answer["report"], None)
        rows = server.get(f"/v1/validations/{answer['id']}/rows", params={"kind": "valid", "format": "parquet"})
        assert rows.is_success, rows.text
        return Result(answer, pq.read_table(io.BytesIO(rows.content)))
