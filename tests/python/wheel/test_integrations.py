"""Runs each integration in the real tool."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import dagster
import polars
import pytest

from sluice.dagster import contract_check

PROGRAMS = Path(sys.executable).parent


def materialize(price, check_of):
    days = dagster.StaticPartitionsDefinition(["dagster-day"])

    @dagster.asset(partitions_def=days)
    def trades():
        return polars.DataFrame({"id": ["a", "b"], "price": [1.0, price]})

    @dagster.asset(partitions_def=days)
    def totals(trades):
        return trades["price"].sum()

    result = dagster.materialize([trades, totals, check_of(trades)], partition_key="dagster-day", raise_on_error=False)
    [evaluation] = result.get_asset_check_evaluations()
    return evaluation, [event.asset_key.to_user_string() for event in result.get_asset_materialization_events()]


def test_a_failed_dagster_check_stops_the_assets_after_it(contract):
    evaluation, made = materialize(2.0, lambda asset: contract_check(asset, contract))
    assert evaluation.passed and made == ["trades", "totals"]
    evaluation, made = materialize(-2.0, lambda asset: contract_check(asset, contract))
    assert (evaluation.passed, evaluation.metadata["invalid_rows"].value, made) == (False, 1, ["trades"])
    evaluation, made = materialize(-2.0, lambda asset: contract_check(asset, contract, on_error="warn"))
    assert (evaluation.severity, made) == (dagster.AssetCheckSeverity.WARN, ["trades", "totals"])


def test_a_dagster_check_delivers_its_partition(client):
    evaluation, _ = materialize(-2.0, lambda asset: contract_check(asset, "trades", client=client))
    partition = client.partition("trades", "dagster-day")
    assert (partition.status, partition.json["validation"]) == ("held", evaluation.metadata["report"].value)


DAG = """
import datetime, json, os
from airflow.sdk import DAG
from sluice.airflow import SluiceGateSensor, SluiceSubmitOperator

class FailsOnce(SluiceSubmitOperator):
    def execute(self, context):
        report = super().execute(context)
        assert context["ti"].try_number > 1, "the worker is lost after it has submitted"
        return report

with DAG("trades", default_args={"retries": 1, "retry_delay": datetime.timedelta(0)}) as dag:
    for name, kind in [("good", FailsOnce), ("bad", SluiceSubmitOperator)]:
        same = {"contract": "trades", "partition": name + "-{{ ds }}", "conn_id": "sluice"}
        submit = kind(task_id=f"submit-{name}", batch=f"{os.environ['FILES']}/{name}.csv", **same)
        gate = SluiceGateSensor(task_id=f"gate-{name}", timeout=1, poke_interval=0.1, trigger_rule="all_done", **same)
        submit >> gate

if __name__ == "__main__":
    run = dag.test(logical_date=datetime.datetime(2026, 3, 31, tzinfo=datetime.UTC))
    states = {it.task_id: [str(it.state), it.try_number] for it in run.get_task_instances()}
    open(os.environ["FILES"] + "/states.json", "w").write(json.dumps(states))
"""


def test_airflow_submits_once_and_waits_for_the_gate(client, server, tmp_path):
    (tmp_path / "dags").mkdir()
    (tmp_path / "dags" / "trades.py").write_text(DAG)
    (tmp_path / "good.csv").write_text("id,price\na,1\n")
    (tmp_path / "bad.csv").write_text("id,price\na,-1\n")
    connection = {"conn_type": "http", "host": "127.0.0.1", "port": server.port, "password": os.environ["SLUICE_KEY"]}
    environment = os.environ | {"AIRFLOW_HOME": str(tmp_path), "AIRFLOW__CORE__LOAD_EXAMPLES": "false"}
    environment |= {
        "AIRFLOW_CONN_SLUICE": json.dumps(connection),
        "FILES": str(tmp_path),
        "SLUICE_URL": "",
        "SLUICE_KEY": "",
    }
    for arguments in [["-m", "airflow", "db", "migrate"], [tmp_path / "dags" / "trades.py"]]:
        run = subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True)
        assert run.returncode == 0, run.stdout + run.stderr
    expected = {
        "submit-good": ["success", 2],
        "gate-good": ["success", 1],
        "submit-bad": ["failed", 1],
        "gate-bad": ["failed", 1],
    }
    assert json.loads((tmp_path / "states.json").read_text()) == expected, run.stdout + run.stderr
    assert len(list(client.reports(contract="trades", partition="good-2026-03-31"))) == 1


@pytest.mark.parametrize(("method", "status"), [("rows_distinct", 0), ("rows_distinkt", 1)])
def test_the_pre_commit_hook_lints_contracts(tmp_path, method, status):
    hooks, project = tmp_path / "hooks", tmp_path / "project"
    (project / "contracts").mkdir(parents=True)
    (project / "contracts" / "trades.yaml").write_text(f"name: trades\nsteps: [{method}: {{}}]")
    (project / "other.yaml").write_text("this is no contract")
    hooks.mkdir()
    shutil.copy(os.environ["HOOKS_FILE"], hooks)
    for folder in (hooks, project):
        for arguments in ["init", "add .", "-c user.name=test -c user.email=test@example.org commit -m test"]:
            subprocess.run(["git", *arguments.split()], cwd=folder, check=True, capture_output=True)
    environment = os.environ | {"PRE_COMMIT_HOME": str(tmp_path / "cache"), "PATH": f"{PROGRAMS}:{os.environ['PATH']}"}
    command = [sys.executable, "-m", "pre_commit", "try-repo", hooks, "--all-files"]
    run = subprocess.run(command, cwd=project, env=environment, capture_output=True, text=True)
    assert run.returncode == status and ("did you mean" if status else "Passed") in run.stdout, run.stdout + run.stderr
