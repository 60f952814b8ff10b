"""The arguments that local and remote validations share."""

import datetime
import decimal
import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Protocol, TypeAlias, TypedDict

from sluice._errors import UsageError


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, *args: Any, **kwargs: Any) -> object: ...


class LazyFrame(Protocol):
    def sink_ipc(self, *args: Any, **kwargs: Any) -> object: ...


class PandasFrame(Protocol):
    def reset_index(self, *args: Any, **kwargs: Any) -> object: ...


Contract: TypeAlias = str | os.PathLike[str] | Mapping[str, Any]
"""A path, the text of a contract, or its keys."""

Data: TypeAlias = str | os.PathLike[str] | ArrowStream | LazyFrame | PandasFrame
"""A path, a pandas or Polars frame, a LazyFrame, or anything with the Arrow stream interface."""


class Options(TypedDict, total=False):
    """Each has the meaning of the command line's flag of the same name."""

    dataset: str | None
    partition: str | datetime.date | None
    backfill: bool
    as_of: str | datetime.datetime | None
    samples: int | None
    tags: Sequence[str]
    tag_match: Literal["any", "all"] | None
    context: Mapping[str, Any]
    coerce: bool | None
    validate: bool | None
    quality: bool | None
    on_error: Literal["fail", "warn", "skip", "quarantine"] | None
    dead_letters: str | None
    table_version: str | int | None
    where: str | None


def as_parameters(options: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Returns options as the API's query parameters."""
    parameters = []
    for name, value in options.items():
        for item in value if isinstance(value, list | tuple) else [value]:
            if item is not None:
                parameters.append(("tag" if name == "tags" else name, _as_text(item)))
    return parameters


def as_flags(options: Mapping[str, Any]) -> list[str]:
    parameters = as_parameters({name: value for name, value in options.items() if name != "backfill"})
    flags = [f"--{name.replace('_', '-')}={text}" for name, text in parameters]
    return [*flags, "--backfill"] if options.get("backfill") else flags


def _as_text(value: object) -> str:
    if isinstance(value, bool | Mapping):
        return as_json(value)
    return value.isoformat() if isinstance(value, datetime.date) else str(value)


def as_json(value: object) -> str:
    return json.dumps(value, default=_plain_value, allow_nan=False, indent=1)


def _plain_value(value: object) -> object:
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    if isinstance(value, decimal.Decimal) and decimal.Decimal(repr(float(value))) == value:
        return float(value)
    raise UsageError(f"{value!r} cannot be written as JSON without loss; give the contract as text")


def contract_path(contract: Contract) -> Path | None:
    """Returns `None` if the contract is not a path. Every contract's text has a line break or a colon after a key."""
    if isinstance(contract, Mapping):
        return None
    is_text = isinstance(contract, str) and re.search(r'\n|": ?|: ', contract) and not os.path.isfile(contract)
    return None if is_text else Path(contract)


def contract_bytes(contract: Contract) -> bytes:
    if path := contract_path(contract):
        return path.read_bytes()
    return (contract if isinstance(contract, str) else as_json(contract)).encode()
