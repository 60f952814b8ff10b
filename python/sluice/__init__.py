"""Validates files and data frames against data contracts, locally or on a Sluice server."""

from sluice._client import Client, Partition
from sluice._errors import (
    ApiError,
    Conflict,
    ContractError,
    Forbidden,
    GateClosed,
    Gone,
    InvalidRequest,
    NotFound,
    SluiceError,
    Unauthorized,
    Unavailable,
    UnreadableBatch,
    UsageError,
    ValidationFailed,
)
from sluice._local import checked, infer, validate
from sluice._options import Contract, Data, Options
from sluice._report import Check, Report, Rows, Sample

__all__ = [
    "ApiError",
    "Check",
    "Client",
    "Conflict",
    "Contract",
    "ContractError",
    "Data",
    "Forbidden",
    "GateClosed",
    "Gone",
    "InvalidRequest",
    "NotFound",
    "Options",
    "Partition",
    "Report",
    "Rows",
    "Sample",
    "SluiceError",
    "Unauthorized",
    "Unavailable",
    "UnreadableBatch",
    "UsageError",
    "ValidationFailed",
    "checked",
    "infer",
    "validate",
]
