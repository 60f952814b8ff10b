"""Compares Sluice with dbt itself: each generated model must pass, warn or fail in both.

SLUICE_BIN is the path of the binary. Source freshness is left out, because it takes a dbt invocation of its own.
"""

import json
import os
import random
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path

import duckdb
import pytest
import yaml

SEED = 1
NAMES = [f"model_{number}" for number in range(120)]
# Parquet holds the types that dbt sees. Only some models are validated as CSV too, which keeps the test quick.
BATCHES = [(name, "parquet") for name in NAMES] + [(name, "csv") for name in NAMES[:40]]
TYPES = {"id": "integer", "size": "integer", "status": "varchar", "parent_id": "integer"}
# These are Sluice's verdicts, the mildest first.
VERDICTS = ["passed", "degraded", "failed"]
VERDICT_OF_STATUS = {"success": "passed", "pass": "passed", "skipped": "passed", "warn": "degraded", "fail": "failed"}

# Each entry is a test, its column and its arguments. dbt writes the values into SQL, in quotes unless told otherwise.
TESTS = [
    ("unique", "id", {}),
    ("not_null", "id", {}),
    ("not_null", "status", {}),
    ("accepted_values", "status", {"values": ["new", "paid"]}),
    ("accepted_values", "status", {"values": ["'new'", "'paid'"], "quote": False}),
    ("accepted_values", "size", {"values": [1, 2, 3], "quote": False}),
    ("accepted_values", "size", {"values": ["1", "2", "3", "4"]}),
    ("relationships", "parent_id", {"to": "ref('parents')", "field": "id"}),
]
# Each entry is a setting, the share of tests that have it, and its values. Sluice refuses by design a `limit` that can
# change the outcome and a `fail_calc` that is not dbt's default, so neither is listed.
SETTINGS = [
    ("where", 0.3, ["size > 1", "status = 'new'", "status <> 'paid' or id is null", "id between 2 and 6"]),
    ("severity", 0.3, ["warn", "WARN", "error"]),
    ("error_if", 0.3, [">1", ">= 2", ">3", "!=0", "=1"]),
    ("warn_if", 0.2, [">1", ">= 1", ">2"]),
    ("enabled", 0.1, [False, True]),
    ("limit", 0.1, [10]),
    ("fail_calc", 0.03, ["count(*)"]),
]
CONSTRAINTS = [
    {"type": "primary_key", "columns": ["id"]},
    {"type": "unique", "columns": ["id", "size"]},
    {"type": "check", "expression": "size < 4"},
]


def generate_rows(rng):
    spoilt_share = rng.choice([0, 0.2, 0.4, 0.6, 0.6])
    rows = []
    for number in range(1, rng.randint(5, 12)):
        sound = [number, rng.randint(1, 3), rng.choice(["new", "paid"]), rng.randint(1, 3)]
        spoilt = [[1, 2, None], [4, 5, 6, None], ["New", "lost", None], [7, 8, None]]
        pairs = zip(sound, spoilt, strict=True)
        rows.append([rng.choice(others) if rng.random() < spoilt_share else value for value, others in pairs])
    return rows


def spell_test(rng, name, arguments):
    """Writes a test in one of the layouts that dbt has had over the years."""
    settings = {key: rng.choice(values) for key, share, values in SETTINGS if rng.random() < share}
    if not arguments and not settings:
        return name
    body = rng.choice([{"arguments": arguments}, arguments]) | rng.choice([{"config": settings}, settings])
    return rng.choice([{name: body}, {"test_name": name} | body])


def generate_version(rng, model):
    """Makes a version that inherits from the model, and may override one part of it."""
    version = {"v": 1}
    if "constraints" in model:
        # dbt merges a version's settings into the model's, and takes an empty list of constraints as none stated.
        partial_contract = {"config": {"contract": {"alias_types": False}}}
        overrides = [{"constraints": []}, {"constraints": [rng.choice(CONSTRAINTS)]}, partial_contract]
    else:
        overrides = [
            {"columns": [{"include": "all", "exclude": rng.sample(list(TYPES), 2)}]},
            {"columns": [{"include": rng.sample(list(TYPES), 2)}]},
            {"columns": [{"name": rng.choice(list(TYPES)), "description": "The inherited tests still run."}]},
            {"data_tests": []},
            {"data_tests": [{"not_null": {"column_name": "size"}}]},
        ]
    return version | rng.choice([{}, *overrides])


def generate_model(rng, name):
    is_enforced = rng.random() < 0.2
    is_typed = is_enforced or rng.random() < 0.5
    columns = {column: {"name": column} | ({"data_type": kind} if is_typed else {}) for column, kind in TYPES.items()}
    # An ephemeral model is never built, which keeps dbt quick. Only a table can have constraints.
    model = {"name": name, "columns": list(columns.values()), "config": {"materialized": "ephemeral"}}
    if is_enforced:
        model["config"] = {"materialized": "table", "contract": {"enforced": True}}
        model["constraints"] = rng.sample(CONSTRAINTS, 2)
        if rng.random() < 0.3:
            columns["status"]["constraints"] = [{"type": "not_null"}]
    if rng.random() < 0.05:
        # This only tells an incremental build how to merge rows, so it must not change the verdict.
        model["config"]["unique_key"] = "id"
    tests_key = rng.choice(["data_tests", "tests"])
    # A model has few tests, so that one failure seldom hides a wrong pass of another.
    for test, column, arguments in rng.sample(TESTS, rng.randint(0, 1) if is_enforced else rng.randint(1, 2)):
        if rng.random() < 0.3:
            model.setdefault(tests_key, []).append(spell_test(rng, test, arguments | {"column_name": column}))
        else:
            columns[column].setdefault(tests_key, []).append(spell_test(rng, test, arguments))
    if rng.random() < (0.6 if is_enforced else 0.25):
        model["versions"] = [generate_version(rng, model)]
    return model


def write_table(folder, name, rows):
    """Writes the rows as Parquet and as CSV, and a model that selects them."""
    with duckdb.connect() as database:
        database.execute(f"create table batch ({', '.join(f'{column} {kind}' for column, kind in TYPES.items())})")
        database.executemany("insert into batch values (?, ?, ?, ?)", rows)
        database.table("batch").write_parquet(str(folder / f"{name}.parquet"))
        database.table("batch").write_csv(str(folder / f"{name}.csv"))
    (folder / "models" / f"{name}.sql").write_text(f"select * from '{name}.parquet'")


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dbt")
    (folder / "models").mkdir()
    settings = {"name": "reference", "profile": "reference", "flags": {"send_anonymous_usage_stats": False}}
    (folder / "dbt_project.yml").write_text(yaml.safe_dump(settings))
    profile = {"target": "memory", "outputs": {"memory": {"type": "duckdb", "path": ":memory:"}}}
    (folder / "profiles.yml").write_text(yaml.safe_dump({"reference": profile}))
    write_table(folder, "parents", [[key, 1, "new", 1] for key in (1, 2, 3, None)])
    for name in NAMES:
        # Each model has its own generator, so that adding models leaves the others as they are.
        rng = random.Random(f"{SEED} {name}")
        write_table(folder, name, generate_rows(rng))
        schema = {"version": 2, "models": [generate_model(rng, name)]}
        (folder / "models" / f"{name}.yml").write_text(yaml.safe_dump(schema, sort_keys=False))
    return folder


@pytest.fixture(scope="module")
def dbt_verdicts(project):
    """Gives each model the worst outcome of its build and its tests."""
    command = [sys.executable, "-m", "dbt.cli.main", "build", "--no-version-check", "--log-level-file", "none"]
    environment = os.environ | {"DO_NOT_TRACK": "1", "DBT_PROFILES_DIR": str(project)}
    run = subprocess.run(command, cwd=project, env=environment, capture_output=True, text=True)
    results = project / "target" / "run_results.json"
    assert results.exists(), run.stdout + run.stderr
    nodes = json.loads((project / "target" / "manifest.json").read_text())["nodes"]
    outcomes = defaultdict(list)
    for result in json.loads(results.read_text())["results"]:
        # Any error but a broken constraint means that the generated project is wrong, and says nothing of the data.
        assert result["status"] != "error" or "Constraint Error" in result["message"], result["message"]
        name = Path(nodes[result["unique_id"]]["original_file_path"]).stem
        outcomes[name].append("failed" if result["status"] == "error" else VERDICT_OF_STATUS[result["status"]])
    return {name: max(outcomes[name], key=VERDICTS.index, default="passed") for name in NAMES}


def test_every_verdict_is_common(dbt_verdicts):
    counts = Counter(dbt_verdicts.values())
    assert counts["passed"] >= 30 and counts["failed"] >= 30 and counts["degraded"] >= 10, counts


@pytest.mark.parametrize(("name", "extension"), BATCHES)
def test_sluice_gives_the_verdict_of_dbt(project, dbt_verdicts, name, extension):
    schema = project / "models" / f"{name}.yml"
    command = [os.environ["SLUICE_BIN"], "validate", schema, project / f"{name}.{extension}", "--json"]
    if "parents" in schema.read_text():
        command += ["--reference", f"parents={project / f'parents.{extension}'}"]
    run = subprocess.run(command, capture_output=True, text=True)
    case = f"{schema.read_text()}\n{(project / f'{name}.csv').read_text()}"
    assert run.returncode in (0, 1), f"{run.stderr}\n{case}"
    report = json.loads(run.stdout)
    assert report["verdict"] == dbt_verdicts[name], f"{report['reasons']}\n{case}"
    # A check that did not run also fails the batch, which would agree with dbt only by chance.
    not_evaluated = [check["reason"] for check in report["checks"] if check["status"] == "not_evaluated"]
    assert not not_evaluated, f"{not_evaluated}\n{case}"
