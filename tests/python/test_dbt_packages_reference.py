"""Compares the tests of dbt_utils and dbt_expectations with dbt on DuckDB: each must pass, warn or fail in both.

SLUICE_BIN is the path of the binary. `dbt_packages/README.md` says which macros dbt runs.
"""

import datetime
import json
import os
import random
import shutil
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path

import duckdb
import pytest
import yaml

SEED = 1
MODELS = [f"model_{number}" for number in range(6)]
TYPES = {
    "id": "integer",
    "low": "integer",
    "high": "integer",
    "price": "double",
    "code": "varchar",
    "region": "varchar",
    "booked": "timestamp",
}
PACKAGES = os.environ.get("SLUICE_TEST_DBT_PACKAGES", Path(__file__).parent / "dbt_packages")
TODAY = datetime.datetime.now(datetime.UTC).replace(hour=0, minute=0, second=0, microsecond=0, tzinfo=None)


def generate_rows(rng, spoilt_share):
    rows = []
    for number in range(1, 13):
        day = TODAY - datetime.timedelta(days=13 - number)
        # One code is far more common than the others, since a warehouse breaks ties at random.
        code = "AB-1" if number % 3 else f"CD-{number}"
        sound = [number, 2 * number, 2 * number + 2, 10 + number / 4, code, "ns"[number % 2], day]
        spoilt = [
            [number + 20],
            [2 * number - 1, 2 * number + 2, None],
            [2 * number + 3, None],
            [90.5, 0.25, None],
            ["ab-1", " ", "x", None] if number % 3 == 0 else [code],
            ["w", None],
            [day - datetime.timedelta(days=40)],
        ]
        pairs = zip(sound, spoilt, strict=True)
        rows.append([rng.choice(others) if rng.random() < spoilt_share else value for value, others in pairs])
    return rows


def generate_tests(rng):
    """Returns each test's name, its column and its arguments."""
    pick = rng.choice

    def maybe(**arguments):
        return {key: pick(values) for key, values in arguments.items() if rng.random() < 0.5}

    def bounds(low, high):
        ends = pick(
            [{"min_value": pick(low)}, {"max_value": pick(high)}, {"min_value": pick(low), "max_value": pick(high)}]
        )
        return ends | maybe(strictly=[True, False])

    def picked():
        return maybe(row_condition=["id > 6", "region = 'n'", "id < 0"])

    def grouped():
        return picked() | maybe(group_by=[["region"], ["region", "id % 3"]])

    def by_region():
        return maybe(group_by_columns=[["region"]])

    def age():
        return pick([{"datepart": "day", "interval": pick([1, 3])}, {"datepart": "month", "interval": 2}])

    def hours_ago(hours):
        return str(TODAY - datetime.timedelta(hours=hours))

    def lists(key, patterns):
        return {key: rng.sample(patterns, 2)} | maybe(match_on=["any", "all"])

    def ignoring():
        return maybe(ignore_row_if=["all_values_are_missing", "any_value_is_missing"])

    regexes, likes = ["^[A-Z]{2}-", r"-\d+$", "x", "^ab"], ["%-%", "__-%", "x", "ab%"]
    regions = [["n", "s"], ["n", "s", "w"], ["n"]]
    ranges = {"lower_bound_column": "low", "upper_bound_column": "high"}
    utils = [
        (
            "accepted_range",
            "price",
            {"min_value": 10.25, "max_value": pick([14, "2 * low + 20"])} | maybe(inclusive=[False]),
        ),
        ("at_least_one", "price", maybe(group_by_columns=[["region"], ["id"]])),
        ("not_constant", "region", by_region()),
        ("not_empty_string", "code", maybe(trim_whitespace=[False])),
        ("not_null_proportion", "low", {"at_least": pick([0.7, 0.95])} | maybe(at_most=[0.99]) | by_region()),
        ("not_accepted_values", "region", {"values": ["w", "e"]}),
        ("not_accepted_values", "low", {"values": [1, 3, 5, 7], "quote": False}),
        ("expression_is_true", None, {"expression": "high - low = 2"}),
        (
            "unique_combination_of_columns",
            None,
            {"combination_of_columns": pick([["low", "high"], ["code", "id % 6"]])},
        ),
        ("functional_dependency", None, {"determinants": ["id % 2"], "dependent": "region"}),
        ("recency", None, {"field": "booked"} | age() | maybe(ignore_time_component=[True]) | by_region()),
        ("sequential_values", "id", pick([{}, {"interval": 2, "group_by_columns": ["region"]}])),
        ("sequential_values", "booked", {"datepart": "day"}),
        ("mutually_exclusive_ranges", None, ranges | maybe(gaps=["not_allowed", "required"], partition_by=["region"])),
        ("relationships_where", "id", {"to": "ref('model_0')", "field": "id", "from_condition": "region = 'n'"}),
    ]
    of_column = [
        ("values_to_be_null", "price", {"row_condition": pick(["id < 0", "id > 10"])}),
        ("values_to_not_be_null", "low", picked()),
        ("values_to_be_unique", "low", picked()),
        ("values_to_be_between", "low", bounds([2, 4], [24, 30]) | picked()),
        ("values_to_be_in_set", "region", {"value_set": pick(regions)} | picked()),
        ("values_to_not_be_in_set", "low", {"value_set": [1, 3, 5, 7], "quote_values": False} | picked()),
        ("values_to_be_increasing", "price", {"sort_column": "id"} | maybe(strictly=[False], group_by=[["region"]])),
        ("values_to_be_increasing", "low", {"sort_column": "id", "step": 2}),
        (
            "values_to_be_decreasing",
            "low",
            {"sort_column": pick(["id", "-1 * id"])} | maybe(strictly=[False], step=[2]),
        ),
        ("value_lengths_to_be_between", "code", bounds([3, 4], [5, 6])),
        ("value_lengths_to_equal", "region", {"value": pick([1, 2])} | picked()),
        ("values_to_match_regex", "code", {"regex": pick(regexes[:2])} | maybe(flags=["i"])),
        ("values_to_not_match_regex", "code", {"regex": pick(regexes[2:])} | maybe(flags=["i"])),
        ("values_to_match_regex_list", "code", lists("regex_list", regexes)),
        ("values_to_not_match_regex_list", "code", lists("regex_list", regexes)),
        ("values_to_match_like_pattern", "code", {"like_pattern": pick(likes[:2])}),
        ("values_to_not_match_like_pattern", "code", {"like_pattern": pick(likes[1:])}),
        ("values_to_match_like_pattern_list", "code", lists("like_pattern_list", likes)),
        ("values_to_not_match_like_pattern_list", "code", lists("like_pattern_list", likes)),
        ("min_to_be_between", "low", bounds([2, 3], [4, 20]) | grouped()),
        ("max_to_be_between", "price", bounds([11, 13], [13, 50]) | grouped()),
        ("sum_to_be_between", "low", bounds([20, 150], [100, 156]) | grouped()),
        ("mean_to_be_between", "price", bounds([9.01, 11.51], [12.51, 20.01]) | grouped()),
        ("median_to_be_between", "low", bounds([8, 13], [13, 19]) | grouped()),
        ("stdev_to_be_between", "price", bounds([0.11, 0.81], [1.51, 9.01]) | grouped()),
        ("quantile_values_to_be_between", "low", {"quantile": 0.75} | bounds([10, 18.5], [18.5, 22]) | grouped()),
        ("unique_value_count_to_be_between", "code", bounds([2, 5], [3, 5]) | grouped()),
        ("proportion_of_unique_values_to_be_between", "code", bounds([0.3, 0.5], [0.5, 0.9]) | grouped()),
        ("distinct_count_to_equal", "region", {"value": 2} | picked()),
        ("distinct_count_to_be_greater_than", "code", {"value": pick([1, 4])} | grouped()),
        ("distinct_count_to_be_less_than", "region", {"value": 3} | grouped()),
        ("distinct_values_to_be_in_set", "region", {"value_set": pick(regions)} | picked()),
        ("distinct_values_to_contain_set", "low", {"value_set": [14, 18, 22], "quote_values": False} | picked()),
        ("distinct_values_to_equal_set", "region", {"value_set": pick(regions[:2])}),
        ("most_common_value_to_be_in_set", "code", {"value_set": pick([["AB-1"], ["x"]]), "top_n": 1}),
        ("values_to_have_consistent_casing", "code", maybe(display_inconsistent_columns=[True])),
        ("values_to_be_within_n_stdevs", "price", {"group_by": ["id"], "sigma_threshold": pick([1.7, 2.3])}),
        (
            "values_to_be_within_n_moving_stdevs",
            "price",
            {"date_column_name": "booked", "trend_periods": 4, "test_periods": 5}
            | maybe(sigma_threshold=[2.1, 9.1], take_logs=[False])
            | {"take_diffs": False},
        ),
        ("to_exist", "high", maybe(column_index=[2, 3])),
        ("values_to_be_of_type", "price", {"column_type": pick(["double", "integer", "varchar"])}),
        ("pair_values_to_be_equal", None, {"column_A": "low + 2", "column_B": "high"} | picked()),
        ("pair_values_A_to_be_greater_than_B", None, {"column_A": "high", "column_B": "low"} | maybe(or_equal=[True])),
        (
            "pair_values_to_be_in_set",
            None,
            {"column_A": "id % 2", "column_B": "region", "value_pairs_set": [[0, "'n'"], [1, "'s'"]]},
        ),
    ]
    others = [
        (
            "compound_columns_to_be_unique",
            None,
            {"column_list": pick([["low", "high"], ["code", "region"]])} | ignoring(),
        ),
        ("select_column_values_to_be_unique_within_record", None, {"column_list": ["low", "high"]} | ignoring()),
        ("multicolumn_sum_to_equal", None, {"column_list": ["low", "high"], "sum_total": 336}),
        ("row_values_to_have_recent_data", "booked", age()),
        (
            "grouped_row_values_to_have_recent_data",
            None,
            {"group_by": ["region"], "timestamp_column": "booked"} | age(),
        ),
        (
            "row_values_to_have_data_for_every_n_datepart",
            None,
            {"date_col": "booked"} | pick([{}, {"interval": 3}, {"date_part": "hour"}, {"date_part": "month"}]),
        ),
        (
            "row_values_to_have_data_for_every_n_datepart",
            None,
            {"date_col": "booked", "date_part": pick(["hour", "day"]), "test_start_date": hours_ago(pick([48, 47]))}
            | {"test_end_date": hours_ago(pick([46, 24]))},
        ),
        ("table_row_count_to_be_between", None, bounds([2, 6], [6, 12]) | grouped()),
        ("table_row_count_to_equal", None, {"value": pick([6, 12])} | picked()),
        ("table_column_count_to_equal", None, {"value": pick([6, 7])}),
        ("table_column_count_to_be_between", None, {"min_value": 2, "max_value": pick([6, 7])}),
        ("table_columns_to_match_ordered_list", None, {"column_list": pick([list(TYPES), sorted(TYPES)])}),
        ("table_columns_to_match_set", None, {"column_list": pick([sorted(TYPES), ["id"]])}),
        ("table_columns_to_contain_set", None, {"column_list": ["ID", pick(["low", "absent"])]}),
        ("table_columns_to_not_contain_set", None, {"column_list": ["absent", pick(["LOW", "other"])]}),
    ]
    expression = pick([{"expression": "low < high"}, {"expression": "sum(high) > 70", "group_by_columns": ["region"]}])
    return [
        *((f"dbt_utils.{name}", *rest) for name, *rest in utils),
        *((f"dbt_expectations.expect_column_{name}", *rest) for name, *rest in of_column),
        *((f"dbt_expectations.expect_{name}", *rest) for name, *rest in others),
        ("dbt_expectations.expression_is_true", None, expression),
        (
            "dbt_expectations.equal_expression",
            None,
            {"expression": "sum(high)", "compare_expression": "sum(low)"}
            | maybe(tolerance=[20, 24], tolerance_percent=[0.1, 0.2]),
        ),
        ("unique", None, {"column_name": "low || '-' || region"}),
        ("not_null", None, {"column_name": "coalesce(low, high)"}),
    ]


def generate_model(rng, name):
    columns, of_model = {column: [] for column in TYPES}, []
    for number, (test, column, arguments) in enumerate(generate_tests(rng)):
        # Thresholds compare the number of failures too. A test of the model's columns takes none.
        is_of_shape = any(word in test for word in ["table_column", "to_exist", "of_type"])
        counts_alike = not is_of_shape and "mutually" not in test
        config = {"error_if": rng.choice([">1", ">2"])} if counts_alike and rng.random() < 0.4 else {}
        body = rng.choice([{"arguments": arguments, "config": config}, arguments | config])
        (columns[column] if column else of_model).append({test: body | {"name": f"{name}_{number}"}})
    described = [{"name": column, "data_tests": tests} for column, tests in columns.items()]
    return {"name": name, "columns": described, "data_tests": of_model}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dbt")
    (folder / "models").mkdir()
    shutil.copytree(PACKAGES, folder / "dbt_packages")
    settings = {"name": "reference", "profile": "reference", "flags": {"send_anonymous_usage_stats": False}}
    (folder / "dbt_project.yml").write_text(yaml.safe_dump(settings | {"vars": {"dbt_date:time_zone": "UTC"}}))
    profile = {"target": "memory", "outputs": {"memory": {"type": "duckdb", "path": ":memory:"}}}
    (folder / "profiles.yml").write_text(yaml.safe_dump({"reference": profile}))
    for number, name in enumerate(MODELS):
        rng = random.Random(f"{SEED} {name}")
        with duckdb.connect() as database:
            database.execute(f"create table batch ({', '.join(f'{column} {kind}' for column, kind in TYPES.items())})")
            rows = generate_rows(rng, [0, 0, 0.1, 0.2, 0.3, 0.5][number])
            database.executemany("insert into batch values (?, ?, ?, ?, ?, ?, ?)", rows)
            database.table("batch").write_parquet(str(folder / f"{name}.parquet"))
        (folder / "models" / f"{name}.sql").write_text(f"select * from '{name}.parquet'")
        schema = {"version": 2, "models": [generate_model(rng, name)]}
        (folder / "models" / f"{name}.yml").write_text(yaml.safe_dump(schema, sort_keys=False))
    return folder


@pytest.fixture(scope="module")
def dbt_statuses(project):
    """Gives each test's status, by its name. Both programs read the clock, so the day must not end meanwhile."""
    environment = os.environ | {"DO_NOT_TRACK": "1", "DBT_PROFILES_DIR": str(project), "TZ": "UTC"}
    # A failed test must not keep dbt from building a model that refers to its own.
    script = (
        "from dbt.cli.main import dbtRunner as Runner; [Runner().invoke([it, '--quiet']) for it in ('run', 'test')]"
    )
    run = subprocess.run([sys.executable, "-c", script], cwd=project, env=environment, capture_output=True, text=True)
    results = project / "target" / "run_results.json"
    assert results.exists(), run.stdout + run.stderr
    results = json.loads(results.read_text())["results"]
    assert not [result["message"] for result in results if result["status"] == "error"]
    return {result["unique_id"].split(".")[2]: result["status"] for result in results}


def test_every_status_is_common(dbt_statuses):
    counts = Counter(dbt_statuses.values())
    assert counts["pass"] >= 150 and counts["fail"] >= 100 and counts["warn"] >= 20, counts


@pytest.mark.parametrize("name", MODELS)
def test_each_test_gets_the_status_of_dbt(project, dbt_statuses, name):
    command = [os.environ["SLUICE_BIN"], "validate", f"models/{name}.yml", f"{name}.parquet", "--json"]
    run = subprocess.run([*command, "--reference=model_0=model_0.parquet"], cwd=project, capture_output=True, text=True)
    assert run.returncode in (0, 1), run.stderr
    levels, descriptions = defaultdict(set), {}
    for check in json.loads(run.stdout)["checks"][1:]:
        assert check["status"] in ("passed", "failed"), check
        test = check["id"].split("~")[0]
        levels[test].add("pass" if check["status"] == "passed" else "warn" if check["severity"] else "fail")
        descriptions[test] = f"{check['method']}: {check['description']}"
    statuses = {test: max(found, key=["pass", "warn", "fail"].index) for test, found in levels.items()}
    assert statuses.keys() == {test for test in dbt_statuses if test.startswith(name)}
    differing = [
        (descriptions[test], own, dbt_statuses[test]) for test, own in statuses.items() if own != dbt_statuses[test]
    ]
    assert not differing, "\n".join(map(str, differing))
