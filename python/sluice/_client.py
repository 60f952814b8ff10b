"""The client of a Sluice server."""

import dataclasses
import datetime
import json
import os
import re
import time
import uuid
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal, Self, Unpack
from urllib.parse import quote

import httpx

from sluice import _binary
from sluice._batches import Batch, Workspace
from sluice._decorator import Decorator, checking_with
from sluice._errors import GateClosed, UsageError
from sluice._http import LONG_POLL_SECONDS, Connection, problem_in, require_success
from sluice._options import Contract, Data, Options, as_json, as_parameters, contract_bytes
from sluice._report import Report, deciding_runs

Duration = str | float | datetime.timedelta


@dataclasses.dataclass(frozen=True)
class Partition:
    """A partition's status. It is true if the partition may be loaded. Compare `digest` with what you load."""

    contract: str
    partition: str
    status: Literal["clear", "degraded", "pending", "held", "missing"]
    digest: str | None
    json: dict[str, Any] = dataclasses.field(repr=False)

    def __bool__(self) -> bool:
        return self.status in ("clear", "degraded")


class Client:
    """Talks to the server at `url` or `SLUICE_URL`, with `key` or `SLUICE_KEY`.

    While the server is unreachable or busy, a call is retried for `retry_for`, and then raises `Unavailable`.
    """

    def __init__(self, url: str | None = None, key: str | None = None, *, retry_for: Duration = "2m") -> None:
        self.url = url or os.environ.get("SLUICE_URL") or "http://127.0.0.1:8080"
        self._key = key or os.environ.get("SLUICE_KEY", "")
        self._connection = Connection(self.url, self._key, _seconds(retry_for))

    def close(self) -> None:
        self._connection.http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def request(self, method: str, route: str, body: object = None, **parameters: Any) -> Any:
        """Calls any route, such as `/v1/webhooks`, with a JSON `body`. Returns the answer's JSON, if it has any."""
        answer = self._send(method, route, parameters, json=body)
        return answer.json() if answer.content else None

    def items(self, route: str, **filters: Any) -> Iterator[dict[str, Any]]:
        """Yields the items of any list, and fetches each page when it is reached."""
        page = self.request("GET", route, **filters)
        yield from page["items"]
        while page["next"]:
            page = self.request("GET", route, **filters, cursor=page["next"])
            yield from page["items"]

    def contracts(self, **filters: Any) -> Iterator[dict[str, Any]]:
        return self.items("/v1/contracts", **filters)

    def reports(self, **filters: Any) -> Iterator[dict[str, Any]]:
        """Yields reports without their checks, the newest first."""
        return self.items("/v1/validations", **filters)

    def holds(self, **filters: Any) -> Iterator[dict[str, Any]]:
        return self.items("/v1/holds", **filters)

    def register(
        self, contract: Contract, *, name: str | None = None, version: str | None = None, dialect: str | None = None
    ) -> dict[str, Any]:
        """Registers a version. Registering the same text again changes nothing."""
        parameters = {"name": name, "version": version, "dialect": dialect}
        answer = self._send("POST", "/v1/contracts", parameters, is_repeatable=True, content=contract_bytes(contract))
        registered: dict[str, Any] = answer.json()
        return registered

    def submit(
        self,
        contract: str,
        data: Data,
        *,
        version: str | None = None,
        lines: str | None = None,
        steps: Sequence[Mapping[str, Any]] = (),
        idempotency_key: str | None = None,
        **options: Unpack[Options],
    ) -> Report:
        """Has the server validate the data, or a URL that it may read, and waits for the report.

        Every retry has the same `Idempotency-Key`, so the batch is stored once. Give a key of your own to make that
        hold across runs of your program too.
        """
        route = f"/v1/contracts/{_segment(contract)}/validations"
        parameters = as_parameters({**options, "version": version, "lines": lines, "wait": LONG_POLL_SECONDS})
        headers = {"Idempotency-Key": idempotency_key or str(uuid.uuid4())}
        form = {"steps": as_json(list(steps))} if steps else {}
        is_url = isinstance(data, str) and "://" in data
        batch = None if is_url else Batch(data, Workspace())
        if batch and not batch.path.is_file():
            raise UsageError(f"{batch.path} is not a file; a server reads a folder or a table from its URL")

        def attempt(http: httpx.Client) -> httpx.Response:
            if batch is None:
                return http.post(
                    f"{route}/from-url", params=tuple(parameters), headers=headers, json={"url": data, **form}
                )
            with batch.path.open("rb") as file:
                return http.post(route, params=tuple(parameters), headers=headers, data=form, files={"file": file})

        answer = self._connection.send(attempt, is_repeatable=True)
        _warn_of_sunset(answer)
        return self._finished(problem_in(answer).get("report") or require_success(answer).json(), batch)

    def checked(
        self,
        contract: str,
        *,
        partition_of: Callable[..., object] | None = None,
        strict: bool = False,
        version: str | None = None,
        **options: Unpack[Options],
    ) -> Decorator:
        """Like `sluice.checked`, but submits the frame. `partition_of` gets the function's arguments."""

        def check(frame: Any, partition: str | None) -> Report:
            own = options | {"partition": partition or options.get("partition")}
            return self.submit(contract, frame, version=version, **own)

        return checking_with(check, partition_of, strict)

    def report(self, id: str) -> Report:
        """Returns a stored report, and waits for it if its validation is still running."""
        return self._finished(self.request("GET", f"/v1/validations/{_segment(id)}"), None)

    def decide(self, id: str, action: Literal["release", "reject", "recall"], reason: str, **more: Any) -> Any:
        """Decides on the batch of the report `id`."""
        body = {"action": action, "reason": reason, **more}
        return self.request("POST", f"/v1/validations/{_segment(id)}/decisions", body)

    def partition(
        self,
        contract: str,
        partition: str | datetime.date,
        *,
        wait: Duration = 0,
        strict: bool = False,
        dataset: str | None = None,
        version: str | None = None,
    ) -> Partition:
        """Returns the partition's status as soon as it may be loaded, or else once `wait` is over."""
        route = f"/v1/contracts/{_segment(contract)}/partitions/{_segment(str(partition))}"
        deadline = time.monotonic() + _seconds(wait)
        while True:
            left = round(min(max(deadline - time.monotonic(), 0), LONG_POLL_SECONDS), 3)
            answer = self._send("GET", route, {"dataset": dataset, "version": version, "wait": left}, until=deadline)
            found = answer.json()
            state = Partition(found["contract"], found["partition"], found["status"], found["digest"], found)
            if _is_open(state, strict) or time.monotonic() >= deadline:
                _warn_of_sunset(answer)
                return state
            # The server does not wait for a degraded partition to become clear.
            time.sleep(0.5)

    def gate(
        self,
        contract: str,
        partition: str | datetime.date,
        *,
        wait: Duration = 0,
        strict: bool = False,
        dataset: str | None = None,
        version: str | None = None,
    ) -> Partition:
        """Like `partition`, but raises `GateClosed` unless it may be loaded. With `strict`, it must be clear."""
        state = self.partition(contract, partition, wait=wait, strict=strict, dataset=dataset, version=version)
        if not _is_open(state, strict):
            reasons = (state.json["batch"] or {}).get("reasons", [])
            raise GateClosed("\n  ".join([f"{contract} {partition} is {state.status}", *reasons]), state)
        return state

    def _send(
        self,
        method: str,
        route: str,
        parameters: Mapping[str, Any],
        is_repeatable: bool = False,
        until: float = 0,
        **body: Any,
    ) -> httpx.Response:
        def attempt(http: httpx.Client) -> httpx.Response:
            return http.request(method, route, params=tuple(as_parameters(parameters)), **body)

        return require_success(self._connection.send(attempt, is_repeatable or method in ("GET", "PUT"), until))

    def _finished(self, report: dict[str, Any], batch: Batch | None) -> Report:
        route = f"/v1/validations/{report['id']}"
        while any(run["state"] in ("queued", "running") for run in deciding_runs(report)):
            time.sleep(0.05)
            report = self.request("GET", route, wait=LONG_POLL_SECONDS)
        if batch and not report["rows"]["invalid"]:
            batch.workspace.close()

        def load_invalid_rows() -> Any:
            parameters = {"kind": "invalid", "format": "ndjson"}
            lines = self._send("GET", f"{route}/rows", parameters).content if report["rows"]["invalid"] else b""
            records = [json.loads(line) for line in lines.splitlines()]
            return batch.invalid_rows(records) if batch else records

        return Report(report, lambda: self._html(report["id"]), load_invalid_rows)

    def _html(self, id: str) -> str:
        workspace = Workspace()
        path = workspace.path / "report.html"
        finished = _binary.run(["report", id, f"--html={path}"], {"SLUICE_URL": self.url, "SLUICE_KEY": self._key})
        if not path.exists():
            raise _binary.error_of(finished)
        return path.read_text(encoding="utf-8")


def _is_open(partition: Partition, strict: bool) -> bool:
    return partition.status == "clear" if strict else bool(partition)


def _segment(text: str) -> str:
    return quote(text, safe="")


def _warn_of_sunset(answer: httpx.Response) -> None:
    if sunset := answer.headers.get("sunset"):
        warnings.warn(f"this version of the contract is deprecated, and its sunset is {sunset}", stacklevel=3)


def _seconds(length: Duration) -> float:
    """Reads seconds, a `timedelta`, or a text such as `2h` or `1 hour 30 minutes`."""
    if isinstance(length, datetime.timedelta):
        return length.total_seconds()
    if not isinstance(length, str):
        return length
    part = r"(\d+(?:\.\d+)?)\s*(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:ours?|rs?)?|d(?:ays?)?|$)\s*"
    if not re.fullmatch(f"(?:{part})+", length):
        raise UsageError(f"{length!r} is not a length of time, such as '90s' or '2h'")
    units = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86_400}
    return sum(float(amount) * units[unit[:1]] for amount, unit in re.findall(part, length))
