"""Finds and runs the `sluice` program, which holds the engine."""

import functools
import importlib.metadata
import json
import os
import subprocess
from collections.abc import Mapping, Sequence
from typing import Any

from sluice._errors import ContractError, SluiceError, UsageError

WRONG_CALL = 2


def find_binary() -> str:
    return os.environ.get("SLUICE_BIN") or _installed_binary()


@functools.cache
def _installed_binary() -> str:
    """The wheel's own program is used, since one on the `PATH` may be of another version."""
    for file in importlib.metadata.files("sluice-contracts") or []:
        if file.parts[-2:] == ("bin", "sluice"):
            # Where pip has installed with `--target`, the record's path is wrong, and `bin` is beside the package.
            beside_package = os.path.join(os.path.dirname(__file__), os.pardir, "bin", "sluice")
            return os.path.normpath(file.locate() if os.path.exists(file.locate()) else beside_package)
    raise SluiceError("the installation has no `sluice` program; install the wheel again, or set SLUICE_BIN")


def run(arguments: Sequence[str], environment: Mapping[str, str] | None = None) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [find_binary(), *arguments],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        env={**os.environ, **(environment or {})},
    )


def error_of(finished: subprocess.CompletedProcess[str]) -> SluiceError:
    message = finished.stderr.strip().removeprefix("error: ") or f"`sluice` ended with the status {finished.returncode}"
    return UsageError(message) if finished.returncode == WRONG_CALL else SluiceError(message)


def run_for_report(arguments: Sequence[str], environment: Mapping[str, str] | None = None) -> dict[str, Any]:
    """Runs a command that prints a report as JSON, and returns that whatever its verdict."""
    finished = run(arguments, environment)
    if finished.returncode in (0, 1, 3) and finished.stdout:
        report: dict[str, Any] = json.loads(finished.stdout)
        return report
    if finished.returncode == WRONG_CALL and finished.stdout and (errors := json.loads(finished.stdout).get("errors")):
        raise ContractError.of(errors)
    raise error_of(finished)
