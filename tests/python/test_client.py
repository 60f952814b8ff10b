import io
import os
from pathlib import Path

import polars
from sluice_client import AuthenticatedClient
from sluice_client.api.contracts import get_contract, get_version_source, register_contract
from sluice_client.api.validations import get_validation, get_validation_rows, list_validations, validate_upload
from sluice_client.models import Problem, RowFormat, Verdict
from sluice_client.types import File

FILES = Path(os.environ["FILES"])
client = AuthenticatedClient(base_url=os.environ["SLUICE_URL"], token=os.environ["SLUICE_KEY"])


def file(name):
    return File(payload=io.BytesIO((FILES / name).read_bytes()))


def test_register_upload_wait_and_page():
    assert register_contract.sync(client=client, body=file("trades.yaml")).version == "1.0.0"
    assert get_version_source.sync("trades", "1", client=client) == (FILES / "trades.yaml").read_bytes()

    ids = []
    for partition in "123":
        accepted = validate_upload.sync("trades", client=client, body=file("bad.parquet"), partition=partition, wait=0)
        report = get_validation.sync(accepted.id, client=client, wait=100)
        assert (report.verdict, report.batch.format_, report.checks[1].samples[0].row) == (Verdict.FAILED, "parquet", 2)
        ids.insert(0, accepted.id)

    first = list_validations.sync(client=client, limit=2)
    second = list_validations.sync(client=client, limit=2, cursor=first.next_)
    assert [[item.id for item in page.items] for page in (first, second)] == [ids[:2], ids[2:]]
    assert second.next_ is None

    rows = get_validation_rows.sync(ids[0], client=client, format_=RowFormat.PARQUET)
    assert polars.read_parquet(rows.payload)["id"].to_list() == ["b"]


def test_read_a_problem():
    problem = get_contract.sync("trdaes", client=client)
    assert isinstance(problem, Problem)
    assert (problem.status, problem.type_) == (404, "urn:sluice:problem:not-found")
