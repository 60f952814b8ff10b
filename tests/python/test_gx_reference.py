"""Compares Sluice with Great Expectations on pandas: each generated expectation must have the same result in both.

SLUICE_BIN is the path of the binary. The expectations that run only on SQL are in `tests/cases/gx.jsonl`.
"""

import datetime
import json
import os
import random
import subprocess

import pandas
import pytest

os.environ["GX_ANALYTICS_ENABLED"] = "false"
import great_expectations as gx  # noqa: E402
from great_expectations.expectations.expectation_configuration import ExpectationConfiguration  # noqa: E402

SEEDS = range(8)
CODES = ["AB-12", "ab-1", "x_y", "é", "a&b", "[1]", "<b>", "2026-1-5", "2026-02-30", "2026-03-01", "1 Mar 26", "7:5"]
CODES += ['{"k": 1}', '{"k": -1}', "NaN", "0000-01-01", "29/02", "01:00 pm", "23:59:60", "12+0130", "2026-03-01 "]
REGEXES = [r"^[A-Z]{2}-\d+\Z", "-|_", r"^(?!a)", r"(?<=-)\d{,1}$", r"[&[]", r"\<b", r"(\d)\1", "(?i)^ab", r"[^\]a]"]
FORMATS = ["%Y-%m-%d", "%d %b %y", "%H:%M", "%d/%m", "%I:%M %p", "%H:%M:%S", "%H%z"]
CONDITIONS = ["size > 1", "size != 2 and code.notnull()", "`unit price` <= 10 | size in [0, 3]", "size not in [1]"]


def generate_frame(rng):
    def column(values, null_share=0.15):
        return [None if rng.random() < null_share else rng.choice(values) for _ in range(40)]

    days = [datetime.date(2026, 3, day) for day in range(1, 9)]
    return pandas.DataFrame(
        {
            "id": sorted(column(range(60), 0), reverse=rng.random() < 0.3),
            "size": column(range(4)),
            "other": column(range(4)),
            "unit price": column([number / 4 for number in range(30, 50)] + [-40, 90.5]),
            "code": column(CODES),
            "document": column(['{"k": 1}', '{"k": -1}', "[]", "3"]),
            "day": column(days, 0),
        }
    )


def generate_expectations(rng):
    pick = rng.choice

    def maybe(**arguments):
        return {key: pick(values) for key, values in arguments.items() if rng.random() < 0.5}

    def bounds(low, high):
        ends = pick(
            [{"min_value": pick(low)}, {"max_value": pick(high)}, {"min_value": pick(low), "max_value": pick(high)}]
        )
        return ends | maybe(strict_min=[True], strict_max=[True])

    def pair():
        ignored = ["both_values_are_missing", "either_value_is_missing"]
        return {"column_A": "size", "column_B": "other"} | maybe(ignore_row_if=ignored)

    def several():
        ignored = ["all_values_are_missing", "any_value_is_missing", "never"]
        return {"column_list": ["size", "other"]} | maybe(ignore_row_if=ignored)

    size, price, code = {"column": "size"}, {"column": "unit price"}, {"column": "code"}
    sizes = {"value_set": rng.sample(range(5), rng.randint(2, 4))}
    pairs = [[rng.randrange(4), rng.randrange(4)] for _ in range(30)]
    schema = {"type": "object", "properties": {"k": {"minimum": 0}}}
    of_rows = [
        ("column_values_to_not_be_null", code),
        ("column_values_to_be_null", size),
        ("column_values_to_be_between", price | bounds([7.5, 9], [11, 90.5])),
        ("column_values_to_be_between", {"column": "day"} | bounds(["2026-03-02"], ["2026-03-08"])),
        ("column_values_to_be_in_set", size | sizes),
        ("column_values_to_not_be_in_set", code | {"value_set": rng.sample(CODES, 3)}),
        ("column_values_to_be_unique", {"column": "id"}),
        ("column_values_to_be_increasing", {"column": pick(["id", "size"])} | maybe(strictly=[True])),
        ("column_values_to_be_decreasing", {"column": "id"} | maybe(strictly=[True])),
        ("column_value_lengths_to_be_between", code | bounds([1, 3], [8, 11])),
        ("column_value_lengths_to_equal", code | {"value": 3}),
        *(("column_values_to_match_regex", code | {"regex": regex}) for regex in rng.sample(REGEXES, 3)),
        ("column_values_to_not_match_regex", code | {"regex": pick(REGEXES)}),
        ("column_values_to_match_regex_list", code | {"regex_list": rng.sample(REGEXES, 3)} | maybe(match_on=["all"])),
        ("column_values_to_not_match_regex_list", code | {"regex_list": rng.sample(REGEXES, 2)}),
        *(("column_values_to_match_strftime_format", code | {"strftime_format": it}) for it in rng.sample(FORMATS, 3)),
        ("column_values_to_be_json_parseable", code),
        ("column_values_to_match_json_schema", {"column": "document", "json_schema": schema}),
        (
            "column_value_z_scores_to_be_less_than",
            price | {"threshold": pick([0.3, 2.1]), "double_sided": pick([True, False])},
        ),
        ("column_values_to_not_be_outliers", price | maybe(method=["std"], multiplier=[0.25, 3])),
        ("column_pair_values_to_be_equal", pair()),
        ("column_pair_values_a_to_be_greater_than_b", pair() | maybe(or_equal=[True])),
        ("compound_columns_to_be_unique", several() | {"column_list": ["size", "code"]}),
        ("multicolumn_sum_to_equal", several() | {"sum_total": 3}),
        ("multicolumn_values_to_be_equal", several()),
        ("select_column_values_to_be_unique_within_record", several()),
    ]
    ranges = {"quantiles": [0.25, 0.5], "value_ranges": [[None, pick([8.5, 9])], [pick([9.5, 10]), None]]}
    partition = {"values": [0, 1, 2, 3], "weights": [0.4, 0.3, 0.2, 0.1]}
    of_table = [
        ("column_min_to_be_between", price | bounds([-40, 0], [7.5, 9])),
        ("column_max_to_be_between", {"column": "day"} | bounds(["2026-03-07", "2026-03-08"], ["2026-03-08"])),
        ("column_mean_to_be_between", price | bounds([8.01], [12.01])),
        ("column_median_to_be_between", price | bounds([9.5, 10], [10, 10.5])),
        ("column_sum_to_be_between", size | bounds([30, 50], [50, 60])),
        ("column_stdev_to_be_between", size | bounds([0.91], [1.11])),
        ("column_quantile_values_to_be_between", price | {"quantile_ranges": ranges}),
        ("column_unique_value_count_to_be_between", code | bounds([12, 15], [15, 18])),
        ("column_proportion_of_unique_values_to_be_between", code | bounds([0.45], [0.5, 0.6])),
        ("column_proportion_of_non_null_values_to_be_between", code | bounds([0.8, 0.85], [0.9])),
        ("column_distinct_values_to_be_in_set", size | sizes),
        ("column_distinct_values_to_contain_set", size | sizes),
        ("column_distinct_values_to_equal_set", size | {"value_set": pick([[0, 1, 2, 3], [1, 2, 3]])}),
        ("column_most_common_value_to_be_in_set", size | sizes | maybe(ties_okay=[True])),
        (
            "column_kl_divergence_to_be_less_than",
            size | {"partition_object": partition, "threshold": 0.13, "bucketize_data": False},
        ),
        ("table_row_count_to_be_between", bounds([15, 30], [30, 40])),
    ]
    of_columns = [
        ("column_to_exist", code | maybe(column_index=[3, 4])),
        ("column_values_to_be_of_type", {"column": "id", "type_": pick(["int64", "float64", "int32"])}),
        ("table_columns_to_match_set", {"column_set": ["id", "code"]} | maybe(exact_match=[False])),
        ("table_column_count_to_equal", {"value": pick([6, 7])}),
    ]

    def picked():
        return pick([{}, {"row_condition": pick(CONDITIONS), "condition_parser": "pandas"}])

    return [
        *((kind, arguments | picked() | maybe(mostly=[0.1, 0.5, 0.75, 0.9])) for kind, arguments in of_rows),
        *((kind, arguments | picked()) for kind, arguments in of_table),
        # With a row condition, the library raises an exception for this one.
        ("column_pair_values_to_be_in_set", pair() | {"value_pairs_set": pairs} | maybe(mostly=[0.75])),
        *of_columns,
    ]


def validate(*arguments):
    run = subprocess.run([os.environ["SLUICE_BIN"], "validate", *arguments, "--json"], capture_output=True, text=True)
    assert run.returncode in (0, 1), run.stderr
    return json.loads(run.stdout)["checks"]


def result_of(check):
    """Returns whether the check succeeds, and for a row check the failing rows. Tolerated failures reach no level."""
    assert check["status"] in ("passed", "failed"), check
    return check["level"] is None, check["failed"]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", SEEDS)
def test_each_expectation_has_the_result_of_the_library(seed, tmp_path):
    rng = random.Random(seed)
    frame = generate_frame(rng)
    frame.to_parquet(tmp_path / "batch.parquet")
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = {"globally": False}
    asset = context.data_sources.add_pandas("source").add_dataframe_asset("asset")
    batch = asset.add_batch_definition_whole_dataframe("whole").get_batch({"dataframe": frame})
    configurations = [
        ExpectationConfiguration(f"expect_{kind}", arguments, severity="warning")
        for kind, arguments in generate_expectations(rng)
    ]
    expectations = [configuration.to_domain_obj() for configuration in configurations]
    (tmp_path / "suite.json").write_text(
        json.dumps(gx.ExpectationSuite("generated", expectations=expectations).to_json_dict())
    )

    checks = validate(tmp_path / "suite.json", tmp_path / "batch.parquet")
    differing, successes = [], 0
    for expectation, check in zip(expectations, checks, strict=True):
        result = batch.validate(expectation)
        assert result.result or result.success or "exist" in check["method"], result.exception_info
        has_rows = "element_count" in result.result and "unexpected_count" in result.result
        success, failed = result_of(check)
        if success != result.success or has_rows and failed != result.result["unexpected_count"]:
            differing.append(f"{check['description']}: {success}, {failed}; the library has {result.result}")
        successes += success
    assert not differing, "\n".join(differing)
    assert 10 <= successes <= len(checks) - 10

    convert = [os.environ["SLUICE_BIN"], "convert", tmp_path / "suite.json", "--to", "yaml"]
    (tmp_path / "native.yaml").write_bytes(subprocess.run(convert, capture_output=True, check=True).stdout)
    converted = validate(tmp_path / "native.yaml", tmp_path / "batch.parquet")
    assert [(it["id"], result_of(it)) for it in converted] == [(it["id"], result_of(it)) for it in checks]
