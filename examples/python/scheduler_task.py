"""A task for any scheduler: has Sluice validate a file where it lies, and is safe to retry.

    python scheduler_task.py trades 2026-03-31 s3://feeds/trades/2026-03-31.parquet "$RUN_ID"

Exit status: 0 go on, 1 stop, 75 try again later. In Airflow, call `deliver` from a `@task`, and turn `Refused` into an
`AirflowFailException` so that it is not retried.
"""

import sys

import httpx
from connection import connect

TRY_AGAIN = 75


class Refused(Exception):
    """The same request would get the same answer."""


def deliver(contract: str, partition: str, url: str, run_id: str) -> str:
    """Returns the report's id. A retry of the same run gets the first try's report, and pages nobody again."""
    with connect(contract) as sluice:
        answer = sluice.post(
            "/validations/from-url",
            json={"url": url},
            params={"partition": partition, "context": f"run={run_id}", "enforce": "true", "wait": "3600"},
            headers={"Idempotency-Key": f"{contract}/{partition}/{run_id}"},
        )
    if answer.is_error and answer.status_code not in (429, 502, 503, 504):
        raise Refused(answer.json()["detail"])
    return str(answer.raise_for_status().json()["id"])


if __name__ == "__main__":
    try:
        print(deliver(*sys.argv[1:5]))
    except Refused as refusal:
        sys.exit(str(refusal))
    except httpx.HTTPError as outage:
        print(outage, file=sys.stderr)
        sys.exit(TRY_AGAIN)
