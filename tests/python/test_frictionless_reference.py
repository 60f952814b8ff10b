"""Sluice and the `frictionless` library must agree on whether a CSV file fits its resource, and on which rows do not.

The cases keep away from the places where the two differ on purpose:

- Sluice reads `17.0` as an integer, takes boolean words in any letter case, and fails a batch without rows.
- Sluice takes a date for a datetime, a time without seconds, and a year of fewer than four digits, and refuses a time
  with a zone. With `skipInitialSpace` it trims both ends of a cell.
- Sluice adapts to blank rows, title rows and the letter case of headings, and says so in a notice.
- The library ignores `uniqueKeys` and `categories`, and does not anchor both sides of a pattern such as `a|b`.
- The library takes a null in a primary key of several fields, and looks up a foreign key that is partly null.
"""

import csv
import hashlib
import io
import json
import os
import random
import subprocess

import frictionless
import pytest

SLUICE = os.path.abspath(os.environ["SLUICE_BIN"])
CASES = 150
UUID = "123e4567-e89b-42d3-a456-426614174000"


def field(kind, constraints=None, **keys):
    return {"name": "value", "type": kind, "constraints": constraints or {}, **keys}


# Each entry is a field, cells that fit it, and cells that do not.
FIELDS = [
    (field("integer", {"minimum": -1, "maximum": 7}), ["-1", "+3", "007"], ["-2", "8", "1.5", "(5)", "1,000"]),
    (field("integer", {"enum": ["1", 2]}), ["1", "02"], ["3", "true"]),
    (field("integer", bareNumber=False), ["$5", "7%", "EUR 9"], ["none", "1.5 kg"]),
    (field("number", {"minimum": 0.5}), ["0.5", "1e3", "INF"], ["0.49", "-INF", "1,5", "$5"]),
    (field("number", {"maximum": 1000}, decimalChar=",", groupChar=" "), ["1 000", "2,5"], ["1 000,5", "2.5"]),
    (field("number", {"minimum": 1000}, groupChar=","), ["1,000", "12,345.5"], ["999", "1.000"]),
    (field("boolean"), ["true", "FALSE", "1", "0"], ["yes", "t", "2"]),
    (field("boolean", trueValues=["ja"], falseValues=["nein"]), ["ja", "nein"], ["true", "0"]),
    (field("string", {"minLength": 2, "maxLength": 3}), ["ab", "é😀", 'a"b', "a,b"], ["é", "abcd"]),
    (field("string", {"pattern": "[A-Z]{2}[0-9]+"}), ["AB1", "CD007"], ["xAB1", "AB1x", "ab1"]),
    (field("string", {"enum": ["a", "1"]}), ["a", "1"], ["A", "01", "a "]),
    (field("string", format="email"), ["ann@example.org"], ["ann", "a b@example.org"]),
    (field("string", format="uri"), ["https://example.org/a", "mailto:ann"], ["example.org", "/a"]),
    (field("string", format="uuid"), [UUID], [UUID[:-1]]),
    (field("date"), ["2024-02-29", "1999-12-31"], ["2023-02-29", "20240229", "31/01/2024"]),
    (field("date", {"minimum": "01/02/2020"}, format="%d/%m/%Y"), ["01/02/2020"], ["02/01/2020", "2020-03-01"]),
    (field("time", {"maximum": "12:00:00"}), ["00:00:00", "12:00:00"], ["12:00:01", "25:00:00"]),
    (field("datetime"), ["2020-01-02T10:00:00Z", "2020-01-02T10:00:00+05:30"], ["2020-02-30T10:00:00Z", "1577959200"]),
    (field("datetime", format="%d.%m.%Y %H:%M"), ["02.01.2020 10:00"], ["02.01.2020", "02.01.2020 10:61"]),
    (field("year", {"minimum": 2000}), ["2000", "9999"], ["1999", "10000"]),
    (field("yearmonth"), ["2020-01", "2020-12"], ["2020-13", "202001"]),
    (field("duration"), ["P1Y2M", "PT1H", "P3W"], ["1D", "P"]),
    (field("geopoint"), ["180,-90", "1.5, 2"], ["181,2", "1,91", "1"]),
    (field("array", {"maxLength": 2}), ["[]", "[1,2]"], ["[1,2,3]", "{}", "[1,"]),
    (field("object"), ["{}", '{"a":1}'], ["[]", "{a:1}"]),
]


def as_csv(rows, delimiter=","):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(rows)
    return text.getvalue()


def resource(fields, name="batch", **schema):
    # With these stated, the library guesses nothing about the file.
    stated = {"encoding": "utf-8", "dialect": {"delimiter": ",", "skipInitialSpace": False}}
    return {"name": name, "path": f"{name}.csv", "schema": {"fields": fields, **schema}, **stated}


def generate(seed):
    """Returns the resources and a file, which has an id, the id of a parent row, and three fields of any type."""
    rng = random.Random(seed)
    missing = rng.choice([[""], ["NA"], ["", "-"]])
    ids = [str(number) for number in range(1, rng.randint(3, 8))]
    fields = [{"name": "id", "type": "integer"}, {"name": "parent", "type": "integer"}]
    columns = [list(ids), rng.choices(ids + missing, k=len(ids))]
    if rng.random() < 0.1:
        columns = [[*columns[0], "01"], [*columns[1], "1"]]
    if rng.random() < 0.1:
        columns[1][0] = "99"
    for place, (keys, good, bad) in enumerate([FIELDS[seed % len(FIELDS)], *rng.sample(FIELDS, 2)]):
        constraints = keys["constraints"] | {"required": rng.random() < 0.1}
        fields.append(keys | {"name": f"field_{place}", "constraints": constraints})
        cells = good * 3 + missing + (bad * 3 if place == 0 and rng.random() < 0.4 else [])
        columns.append(rng.choices(cells, k=len(columns[0])))
    table = [[keys["name"], *cells] for keys, cells in zip(fields, columns, strict=True)]
    match = rng.choice(["exact", "equal", "subset", "superset", "partial"])
    # Under `exact`, the library goes on to read the cells by position, and Sluice by name.
    if match != "exact":
        rng.shuffle(table)
    if rng.random() < 0.15:
        fields.append({"name": "absent", "type": "string"})
    elif rng.random() < 0.15:
        table.append(["extra"] * len(table[0]))

    parent = {"fields": ["parent"], "reference": {"resource": "", "fields": ["id"]}}
    contract = resource(fields, missingValues=missing, fieldsMatch=match, primaryKey=["id"], foreignKeys=[parent])
    contract["encoding"] = rng.choice(["utf-8", "utf-16"])
    contract["dialect"]["delimiter"] = delimiter = rng.choice(",;|")
    data = as_csv(zip(*table, strict=True), delimiter).encode(contract["encoding"])
    key, wrong = rng.choice(["rows", "bytes", "hash"]), rng.random() < 0.1
    digest = "sha256:" + hashlib.sha256(data + b"x" * wrong).hexdigest()
    contract[key] = {"rows": len(columns[0]) + wrong, "bytes": len(data) + wrong, "hash": digest}[key]
    return [contract], data


def by_reference(folder):
    """Whether the batch is valid, and the lines of its invalid rows."""
    report = frictionless.validate(str(folder / "package.json"))
    assert not report.errors
    errors = report.tasks[0].errors
    lines = {error.row_number for error in errors if hasattr(error, "row_number")}
    # Sluice blames both rows of a repeated key, and the library names the first one only in its note.
    lines |= {int(error.note.split()[-1]) for error in errors if error.type == "primary-key"}
    return not errors, lines


def by_sluice(folder, options):
    invalid = folder / "invalid.ndjson"
    command = [SLUICE, "validate", "package.json", "batch.csv", "--dataset=batch", "--json", "--invalid-out", invalid]
    done = subprocess.run([*command, *options], cwd=folder, capture_output=True, text=True, timeout=60)
    assert done.returncode in (0, 1, 3), done.stderr
    rows = invalid.read_text(encoding="utf-8").splitlines() if invalid.exists() else []
    return json.loads(done.stdout)["verdict"] == "passed", {json.loads(row)["_line"] for row in rows}


def compare(folder, resources, data, *options):
    """Returns the outcomes of Sluice and of the library, for the first of the resources."""
    (folder / "package.json").write_text(json.dumps({"name": "package", "resources": resources}))
    (folder / "batch.csv").write_bytes(data)
    return by_sluice(folder, options), by_reference(folder)


def test_generated_resources(tmp_path_factory):
    outcomes = [compare(tmp_path_factory.mktemp(f"seed-{seed}-"), *generate(seed)) for seed in range(CASES)]
    assert sum(valid for _, (valid, _) in outcomes) >= CASES / 4
    assert sum(bool(lines) for _, (_, lines) in outcomes) >= CASES / 4
    assert {seed: pair for seed, pair in enumerate(outcomes) if pair[0] != pair[1]} == {}


# These are too rare to leave to chance. Each is a field and one cell.
CELLS = {
    "fraction after a comma": (field("time", {"maximum": "10:00:00,500000"}, format="%H:%M:%S,%f"), "10:00:00,9"),
    "century of 69": (field("date", {"minimum": "01/01/00"}, format="%d/%m/%y"), "01/01/69"),
    "malformed duration": (field("duration"), "P1.2.3D"),
    "unknown geometry": (field("geojson"), '{"type":"Banana"}'),
    "impossible date in a list": (field("list", itemType="date"), "2020-02-30"),
    "enum of own words": (field("boolean", {"enum": ["Y"]}, trueValues=["Y"], falseValues=["N"]), "Y"),
}


@pytest.mark.parametrize("name", CELLS)
def test_rare_cells(tmp_path, name):
    keys, cell = CELLS[name]
    actual, expected = compare(tmp_path, [resource([keys])], as_csv([["value"], [cell]]).encode())
    assert actual == expected


# Each is what the resource says of its file, and the file.
FILES = {
    "leading spaces count": ({"dialect": {"delimiter": ",", "skipInitialSpace": False}}, b"id, code\n1, x\n2, x\n"),
    "no header to skip to": ({"dialect": {"header": False, "headerRows": [2]}}, b"bad,x\n2,x\n"),
    "ascii": ({"encoding": "ascii"}, "id,code\n1,é\n".encode("latin-1")),
    "utf-16-le": ({"encoding": "utf-16-le"}, "id,code\n1,é\n".encode("utf-16-le")),
}


@pytest.mark.parametrize("name", FILES)
def test_rare_files(tmp_path, name):
    keys, data = FILES[name]
    fields = [field("integer", name="id"), field("string", {"enum": ["x", "é"]}, name="code")]
    actual, expected = compare(tmp_path, [resource(fields) | keys], data)
    assert actual == expected


@pytest.mark.parametrize(
    ("keys", "theirs", "ours"),
    [
        (field("integer"), "1", "01"),
        (field("string"), "01", "1"),
        (field("number", groupChar=".", decimalChar=","), "1.000", "1"),
        (field("date", format="%d/%m/%Y"), "01/02/2020", "01/02/2020"),
    ],
)
def test_a_foreign_key_reads_the_other_resource_by_its_schema(tmp_path, keys, theirs, ours):
    (tmp_path / "other.csv").write_text(f"value\n{theirs}\n")
    key = {"fields": ["value"], "reference": {"resource": "other", "fields": ["value"]}}
    resources = [resource([keys], foreignKeys=[key]), resource([keys], name="other")]
    actual, expected = compare(tmp_path, resources, f"value\n{ours}\n".encode(), "--reference", "other=other.csv")
    assert actual == expected
