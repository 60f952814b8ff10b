"""Validates and drafts contracts without a server."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Unpack

from sluice import _binary
from sluice._batches import Batch, Workspace
from sluice._decorator import Decorator, checking_with
from sluice._errors import SluiceError
from sluice._options import Contract, Data, Options, as_flags, as_json, contract_bytes, contract_path
from sluice._report import Report


def validate(
    contract: Contract,
    data: Data,
    *,
    dialect: str | None = None,
    references: Mapping[str, Data] | None = None,
    steps: Sequence[Mapping[str, Any]] = (),
    **options: Unpack[Options],
) -> Report:
    """Validates the data against the contract. A failed batch gives a report, and raises nothing.

    `references` has the tables that foreign keys name, and `steps` has further checks for this run.
    """
    workspace = Workspace()
    try:
        batch = Batch(data, workspace, may_split=True)
        arguments = ["validate", "--json", *_contract_arguments(contract, steps, workspace), str(batch.path)]
        for index, (name, table) in enumerate((references or {}).items()):
            arguments.append(f"--reference={name}={Batch(table, workspace, f'reference-{index}').path}")
        page_path = workspace.path / "report.html"
        report = _binary.run_for_report([*arguments, f"--html={page_path}", *as_flags({**options, "dialect": dialect})])
        page = page_path.read_text(encoding="utf-8")
    except BaseException:
        workspace.close()
        raise
    if not report["rows"]["invalid"]:
        workspace.close()
        return Report(report, lambda: page, lambda: batch.invalid_rows([]))

    def load_invalid_rows() -> Any:
        # Most callers never ask for the rows, so they are written by a second run, as of the same moment.
        rows_path, moment = workspace.path / "invalid.ndjson", None if options.get("backfill") else report["as_of"]
        flags = as_flags({**options, "dialect": dialect, "dead_letters": None, "as_of": moment})
        again = _binary.run_for_report([*arguments, f"--invalid-out={rows_path}", *flags])
        if any(again[part]["digest"] != report[part]["digest"] for part in ("batch", "contract")):
            raise SluiceError("the batch or the contract has changed since this report was made")
        with rows_path.open("rb") as lines:
            return batch.invalid_rows([json.loads(line) for line in lines])

    return Report(report, lambda: page, load_invalid_rows)


def _contract_arguments(contract: Contract, steps: Sequence[Mapping[str, Any]], workspace: Workspace) -> list[str]:
    path = contract_path(contract)
    if path is None:
        path = workspace.path / "contract.yaml"
        path.write_bytes(contract_bytes(contract))
    if not steps:
        return [str(path.absolute())]
    steps_path = workspace.path / "steps.json"
    steps_path.write_text(as_json(list(steps)))
    return [f"--steps={steps_path}", str(path.absolute())]


def infer(*samples: Data, name: str | None = None, sheet: str | None = None) -> str:
    """Drafts a contract from one or more samples, each one day's batch, and returns it as YAML."""
    workspace = Workspace()
    try:
        names = ["frame", *(f"frame-{number}" for number in range(2, len(samples) + 1))]
        paths = [str(Batch(sample, workspace, name).path) for sample, name in zip(samples, names, strict=False)]
        finished = _binary.run(["infer", *as_flags({"name": name, "sheet": sheet}), *paths])
    finally:
        workspace.close()
    if finished.returncode != 0:
        raise _binary.error_of(finished)
    return finished.stdout


def checked(
    contract: Contract,
    *,
    partition_of: Callable[..., object] | None = None,
    strict: bool = False,
    dialect: str | None = None,
    references: Mapping[str, Data] | None = None,
    **options: Unpack[Options],
) -> Decorator:
    """Decorates a function so that it raises `ValidationFailed` in place of returning a frame that fails.

    `partition_of` gets the function's arguments.
    """

    def check(frame: Any, partition: str | None) -> Report:
        own = options | {"partition": partition or options.get("partition")}
        return validate(contract, frame, dialect=dialect, references=references, **own)

    return checking_with(check, partition_of, strict)
