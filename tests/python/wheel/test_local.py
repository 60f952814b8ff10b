import datetime
import decimal
import gc
import os
import pickle
import queue
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas
import polars
import pyarrow
import pytest

import sluice

BAD = {"id": ["a", "b", "c"], "price": [1.5, -2.5, 3.0]}


def typed(**schema):
    return {"name": "typed", "schema": schema}


def unreadable_rows(report):
    return {errors.column: [sample.row for sample in errors.samples] for errors in report.read_errors}


def test_the_package_is_the_installed_one_and_imports_no_frame_library():
    assert Path(sluice.__file__).is_relative_to(sys.prefix) and Path(sluice.__file__).with_name("py.typed").exists()
    script = "import sys, sluice; print({'pandas', 'polars', 'pyarrow', 'numpy'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
    assert subprocess.check_output([sys.executable, "-m", "sluice", "--version"], text=True).startswith("sluice ")


@pytest.mark.parametrize("make", [polars.DataFrame, polars.LazyFrame, pandas.DataFrame, pyarrow.table])
def test_a_frame_gets_the_checks_of_its_file(contract, tmp_path, make):
    polars.DataFrame(BAD).write_parquet(tmp_path / "bad.parquet")
    report, of_file = sluice.validate(contract, make(BAD)), sluice.validate(contract, tmp_path / "bad.parquet")
    assert (report.verdict, report.checks, report.rows) == ("failed", of_file.checks, sluice.Rows(3, 2, 1))
    assert [(it.method, it.samples[0].values) for it in report.failures] == [("col_vals_gt", {"price": "-2.5"})]
    with pytest.raises(sluice.ValidationFailed, match="col_vals_gt on price") as failure:
        report.raise_for_verdict()
    assert not report and pickle.loads(pickle.dumps(failure.value)).report.checks == report.checks
    assert len(report.invalid_rows()) == 1


def test_invalid_rows_are_the_frames_own(contract):
    frame = pandas.DataFrame(BAD, index=[10, 20, 30])
    rows = sluice.validate(contract, frame).invalid_rows()
    assert (list(rows.index), list(rows["price"]), list(rows["_row"])) == ([20], [-2.5], [2])
    assert "price is greater than 0" in str(rows["_reasons"].iloc[0])
    lazy = polars.LazyFrame(BAD | {"_row": [7, 8, 9]})
    rows = sluice.validate(contract | {"schema_match": {"complete": False}}, lazy).invalid_rows()
    assert rows.select("price", "_row", "__row").rows() == [(-2.5, 8, 2)]
    assert sluice.validate(contract, polars.DataFrame(BAD).head(1)).invalid_rows().height == 0


def test_invalid_rows_of_a_file_that_has_changed_are_refused(contract, tmp_path):
    (tmp_path / "bad.csv").write_text("id,price\na,-1\n")
    report = sluice.validate(contract, tmp_path / "bad.csv")
    assert [row["id"] for row in report.invalid_rows()] == ["a"]
    (tmp_path / "bad.csv").write_text("id,price\na,1\n")
    with pytest.raises(sluice.SluiceError, match="has changed"):
        report.invalid_rows()


def test_no_copy_of_a_frame_outlives_its_report(contract, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    passed, failed = (sluice.validate(contract, polars.DataFrame(BAD).head(rows)) for rows in (1, 3))
    assert passed and len(list(tmp_path.iterdir())) == 1
    del failed
    gc.collect()
    assert not list(tmp_path.iterdir())


def test_a_large_frames_file_is_closed_after_it_is_deleted(contract, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr("sluice._batches.LARGE_FILE_BYTES", 0)
    closed = queue.Queue()
    monkeypatch.setattr("_thread.start_new_thread", lambda close, file: closed.put((os.fstat(*file), close(*file))))
    assert sluice.validate(contract, polars.DataFrame(BAD).head(1))
    assert closed.get_nowait()[0].st_nlink == 0 and not list(tmp_path.iterdir())


def test_a_frame_that_is_written_in_parts_gets_the_result_of_the_whole(monkeypatch):
    steps = [
        {"rows_distinct": {"columns_subset": "id"}},
        {"col_vals_increasing": {"columns": "n"}},
        {"col_vals_in_set": {"columns": "desk", "set": ["a", "b"]}},
    ]
    columns = {"id": [1, 2, 3, 4, 5, 6, 1], "n": [1, 2, 0, 4, 5, 6, 7], "desk": list("aabbbca")}
    frame = polars.DataFrame(columns, schema_overrides={"desk": polars.Categorical})
    whole = sluice.validate({"name": "c", "steps": steps}, frame)
    monkeypatch.setattr("sluice._batches.MIN_ROWS_TO_SPLIT", 0)
    in_parts = sluice.validate({"name": "c", "steps": steps}, frame)
    assert "part-3.arrow" in in_parts._repr_html_() and "part-3.arrow" not in whole._repr_html_()
    assert [check.failed for check in in_parts.checks] == [check.failed for check in whole.checks] == [2, 1, 1]
    assert in_parts.invalid_rows().equals(whole.invalid_rows())


def test_a_contract_is_a_path_a_text_or_a_dict(tmp_path):
    text, frame = (
        "name: days\nsteps: [{col_vals_ge: {columns: day, value: 2026-03-02}}]",
        polars.DataFrame({"day": [datetime.date(2026, 3, 1)]}),
    )
    (tmp_path / "days.yaml").write_text(text)
    keys = {"name": "days", "steps": [{"col_vals_ge": {"columns": "day", "value": datetime.date(2026, 3, 2)}}]}
    for contract in [tmp_path / "days.yaml", str(tmp_path / "days.yaml"), text, keys]:
        assert sluice.validate(contract, frame).checks[0].failed == 1


def test_options_references_and_steps_reach_the_engine():
    foreign_key = {"col_vals_in_reference": {"columns": "id", "reference": "known", "tags": ["kind:key"]}}
    report = sluice.validate(
        {"name": "keys", "steps": [foreign_key, {"col_vals_null": {"columns": "id"}}]},
        polars.DataFrame(BAD),
        references={"known": pandas.DataFrame({"id": ["a", "b"]})},
        steps=[{"row_count": {"eq": 3}}],
        tags=["kind:key"],
        tag_match="any",
        partition=datetime.date(2026, 3, 31),
        context={"job": 7},
    )
    assert [(check.method, check.failed) for check in report.checks] == [("col_vals_in_reference", 1), ("row_count", 0)]
    assert (report.json["batch"]["partition"], report.json["context"]) == ("2026-03-31", {"job": 7})


def test_each_mistake_has_its_own_error(contract, tmp_path):
    frame = polars.DataFrame(BAD)
    with pytest.raises(sluice.ContractError, match="did you mean `col_vals_gt`") as refusal:
        sluice.validate("name: a\nsteps: [{col_vals_gtt: {}}]", frame)
    assert refusal.value.errors[0]["line"] == 2
    for wrong, options, message in [
        (tmp_path / "absent.csv", {}, "cannot read"),
        ([1], {}, "is a list"),
        (frame, {"sample": 1}, "--sample"),
    ]:
        with pytest.raises(sluice.UsageError, match=message):
            sluice.validate(contract, wrong, **options)
    (tmp_path / "cut.parquet").write_bytes(b"PAR1 and no more")
    with pytest.raises(sluice.UnreadableBatch):
        sluice.validate(contract, tmp_path / "cut.parquet").raise_for_verdict()


@pytest.fixture(params=["with pyarrow", "without pyarrow"])
def any_pandas(request, monkeypatch):
    if request.param == "without pyarrow":
        monkeypatch.setattr("importlib.util.find_spec", lambda name: None)


def test_the_habits_of_pandas_fail_nothing(any_pandas):
    frame = pandas.DataFrame(
        {
            "quantity": [1, None, 3, 4],
            "day": pandas.to_datetime(["2026-03-01", None, "2026-03-03", "2026-03-04"]),
            "side": pandas.Categorical(["buy", None, "sell", "buy"]),
            "at": pandas.to_datetime(["2026-03-01 09:30"] * 4, utc=True).as_unit("ns"),
            "empty": [float("nan")] * 4,
            "flag": [True, None, False, True],
            "amount": [decimal.Decimal("1.50"), None, decimal.Decimal(2), decimal.Decimal(3)],
            "key": [5, 6, 7, 8],
        }
    ).set_index("key", append=True)
    contract = typed(key="Int64", quantity="Int32", day="Date", side="String", at="Datetime(us, UTC)", empty="String")
    contract["schema"] |= {"flag": "Boolean", "amount": "Decimal"}
    contract["steps"] = [{"col_vals_expr": {"expr": "quantity % 3 = EXTRACT(day FROM day) % 3", "na_pass": True}}]
    report = sluice.validate(contract, frame[frame["quantity"] != 3])
    assert (report.verdict, report.rows.total) == ("passed", 3), report.reasons


def test_a_conversion_that_would_lose_something_is_a_read_error(any_pandas):
    frame = pandas.DataFrame(
        {
            "fraction": [1, 2.5, None],
            "rounded": [2**53 + 1, 1, None],
            "narrow": [1, None, 128],
            "day": pandas.to_datetime(["2026-03-01 00:00", "2026-03-01 00:01", None]),
            "mixed": [1, "two", 3],
            "dates": [datetime.date(2026, 3, 1), None, datetime.datetime(2026, 3, 1, 9)],
        }
    )
    contract = typed(fraction="Int64", rounded="Int64", narrow="Int8", day="Date", mixed="Int64", dates="Date")
    report = sluice.validate(contract, frame)
    assert unreadable_rows(report) == {
        "fraction": [2],
        "rounded": [1],
        "narrow": [3],
        "day": [2],
        "mixed": [2],
        "dates": [3],
    }
    assert report.checks[0].status == "passed" and report.read_errors[0].samples[0].values == {"fraction": "2.5"}
    assert len(report.invalid_rows()) == 3


def test_only_pandas_has_those_habits(tmp_path):
    pandas.DataFrame({"n": [1, None]}).to_parquet(tmp_path / "floats.parquet")
    for data in [
        tmp_path / "floats.parquet",
        polars.DataFrame({"n": [1.0, None]}),
        pandas.DataFrame({"n": ["1", "2"]}),
    ]:
        assert sluice.validate(typed(n="Int64"), data).checks[0].status == "failed"


@pytest.mark.parametrize("categories", [["buy", "sell"], [1, 2]])
def test_a_missing_category_is_a_null_in_a_frame_a_table_and_a_feather_file(tmp_path, categories):
    frame = pandas.DataFrame({"side": pandas.Categorical([categories[0], None, categories[1]])})
    frame.to_feather(tmp_path / "sides.arrow")
    contract = {"name": "sides", "steps": [{"col_vals_in_set": {"columns": "side", "set": categories}}]}
    for data in [frame, pyarrow.table(frame), tmp_path / "sides.arrow"]:
        assert [(it.row, it.values) for it in sluice.validate(contract, data).checks[0].samples] == [
            (2, {"side": None})
        ]


def test_a_large_pandas_frame_keeps_its_rows_and_categories():
    rows = 300_000
    frame = pandas.DataFrame(
        {"n": [float(it) for it in range(rows - 1)] + [0.5], "side": pandas.Categorical(["a", "b"] * (rows // 2))}
    )
    report = sluice.validate(typed(n="Int64", side="String"), frame)
    assert (report.rows.total, unreadable_rows(report)) == (rows, {"n": [rows]})


def test_a_report_shows_in_a_notebook_with_its_values_as_text():
    contract = {"name": "notes", "steps": [{"col_vals_null": {"columns": "note"}}]}
    report = sluice.validate(contract, polars.DataFrame({"note": ['"><script>']}))
    assert "<script>" not in report.html() and "script&" in report.html()
    assert report._repr_html_().count("<") == 4 and "col_vals_null" in report._repr_html_()


def test_a_draft_fits_its_sample():
    frame = pandas.DataFrame(BAD)
    draft = sluice.infer(frame, polars.DataFrame(BAD), name="drafted")
    assert "name: drafted" in draft and sluice.validate(draft, frame).verdict == "passed"


def test_the_decorator_lets_only_a_sound_frame_through(contract):
    @sluice.checked(contract, partition_of=lambda price: f"at-{price}")
    def build(price):
        return polars.DataFrame({"id": ["a"], "price": [price]})

    assert build(2.0)["price"].to_list() == [2.0]
    with pytest.raises(sluice.ValidationFailed) as failure:
        build(price=-2.0)
    assert failure.value.report.json["batch"]["partition"] == "at--2.0"
