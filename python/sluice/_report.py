"""The result of a validation."""

import dataclasses
import html
from collections.abc import Callable
from typing import Any, Literal

from sluice._errors import SluiceError, UnreadableBatch, ValidationFailed

Verdict = Literal["passed", "degraded", "failed", "unreadable"]
PUBLISHABLE = ("passed", "degraded")


@dataclasses.dataclass(frozen=True)
class Rows:
    total: int
    valid: int
    invalid: int


@dataclasses.dataclass(frozen=True)
class Sample:
    """A failing row. `row` counts from 1, and `values` has its cells as text."""

    row: int | None
    values: dict[str, str | None]
    reason: str | None


@dataclasses.dataclass(frozen=True)
class Check:
    """The result of one check. A column's read errors are a failed check with the method `read`."""

    id: str
    method: str
    column: str | None
    description: str
    status: Literal["passed", "failed", "skipped", "not_evaluated"]
    level: Literal["warning", "error", "critical"] | None
    units: int
    failed: int
    observed: str | None
    reason: str | None
    samples: list[Sample]


def _from_json(kind: Any, members: dict[str, Any]) -> Any:
    return kind(**{field.name: members.get(field.name) for field in dataclasses.fields(kind)})


def _check(members: dict[str, Any]) -> Check:
    check: Check = _from_json(Check, members | {"samples": [_from_json(Sample, it) for it in members["samples"]]})
    return check


def _unavailable() -> Any:
    raise SluiceError("this copy of the report has neither its batch nor its server")


class Report:
    """A validation's report. It is true if the batch may be published. `json` has all that the API gives."""

    def __init__(
        self,
        json: dict[str, Any],
        load_html: Callable[[], str] = _unavailable,
        load_invalid_rows: Callable[[], Any] = _unavailable,
    ) -> None:
        self.json = json
        self.id: str = json["id"]
        self.verdict: Verdict | None = json["verdict"]
        """It is `None` if the validation errored or was cancelled."""
        self.reasons: list[str] = json["reasons"]
        self.score: float | None = json["score"]
        self.rows: Rows = _from_json(Rows, json["rows"])
        self.checks = [_check(check) for check in json["checks"]]
        self.read_errors = [_check(errors | {"method": "read", "status": "failed"}) for errors in json["read_errors"]]
        self._load_html = load_html
        self._load_invalid_rows = load_invalid_rows

    @property
    def failures(self) -> list[Check]:
        """The read errors, and the checks that failed or could not be evaluated."""
        return self.read_errors + [check for check in self.checks if check.status in ("failed", "not_evaluated")]

    def invalid_rows(self) -> Any:
        """Returns every invalid row, with its number from 1 in `_row`, and its `_reasons`.

        For a pandas or Polars frame they are a frame of the same library, and otherwise a list of dicts.
        """
        return self._load_invalid_rows()

    def html(self) -> str:
        """Returns the report as one HTML document."""
        return self._load_html()

    def raise_for_verdict(self, strict: bool = False) -> None:
        """Raises `ValidationFailed` unless the batch passed or is degraded. With `strict`, it must have passed."""
        for run in deciding_runs(self.json):
            if run["verdict"] == "passed" or run["verdict"] == "degraded" and not strict:
                continue
            message = "\n  ".join([f"{run['label']}: {run['verdict'] or run['state']}", *run["reasons"]])
            raise (UnreadableBatch if run["verdict"] == "unreadable" else ValidationFailed)(message, self)

    def __bool__(self) -> bool:
        return all(run["verdict"] in PUBLISHABLE for run in deciding_runs(self.json))

    def __reduce__(self) -> tuple[Any, ...]:
        return Report, (self.json,)

    def __repr__(self) -> str:
        outcome = self.verdict or self.json["state"]
        return f"<Report {self.json['label']}: {outcome}, {self.rows.invalid} of {self.rows.total} rows invalid>"

    def _repr_html_(self) -> str:
        # A frame keeps the report's styles and the notebook's apart.
        style = "width: 100%; height: 36rem; border: 0; resize: vertical"
        page = html.escape(self.html())
        return f'<div><iframe title="Sluice report" sandbox style="{style}" srcdoc="{page}"></iframe></div>'


def deciding_runs(report: dict[str, Any]) -> list[dict[str, Any]]:
    """Returns the report's own run, and those of other major versions on the same batch. Shadow runs never count."""
    return [report, *(run for run in report.get("beside", []) if not run.get("shadow"))]
