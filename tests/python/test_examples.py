import os
import subprocess
import sys
from pathlib import Path

import pandas
import polars
import pytest
from connection import connect
from consumer import NotCleared, pin, read_cleared
from producer import ContractViolated, checked

FILES = Path(os.environ["FILES"])


def task(partition, file, run, **settings):
    command = [sys.executable, "examples/python/scheduler_task.py", "trades", partition, file.as_uri(), run]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | settings)


@pytest.mark.parametrize("library", [polars, pandas])
def test_the_decorator_lets_only_a_sound_frame_through(library):
    @checked("trades", version="1", partition=lambda price: library.__name__)
    def build(price):
        return library.DataFrame({"id": ["a", "b"], "price": [1.5, price]})

    assert len(build(2.0)) == 2
    with pytest.raises(ContractViolated) as violation:
        build(-2.0)
    assert violation.value.report["rows"]["invalid"] == 1
    assert violation.value.report["batch"]["partition"] == library.__name__


def test_the_consumer_loads_only_what_the_gate_cleared():
    pin("trades", "1", "risk desk")
    with connect("trades") as sluice:
        assert sluice.get("/lines").json()["items"][0]["subscribers"][0]["consumer"] == "risk desk"
    good = FILES / "good.csv"
    good.write_text("id,price\na,1\n")
    with pytest.raises(NotCleared, match="missing"):
        read_cleared("trades", "1", "day/1", good)
    assert task("day/1", FILES / "bad.csv", "first").returncode == 1
    with pytest.raises(NotCleared, match="held"):
        read_cleared("trades", "1", "day/1", good)
    assert task("day/1", good, "second").returncode == 0
    assert read_cleared("trades", "1", "day/1", good) == good.read_bytes()
    with pytest.raises(NotCleared, match="not the batch"):
        read_cleared("trades", "1", "day/1", FILES / "bad.csv")


def test_the_task_is_safe_to_retry():
    good = FILES / "retried.csv"
    good.write_text("id,price\na,1\n")
    assert task("2", good, "run", SLUICE_URL="http://127.0.0.1:1").returncode == 75
    first, again = task("2", good, "run"), task("2", good, "run")
    assert (first.returncode, len(first.stdout), again.stdout) == (0, 37, first.stdout)
