"""A consumer that pins a major line, and loads a file only if it is the one that the gate cleared."""

import hashlib
import warnings
from pathlib import Path
from urllib.parse import quote

from connection import connect


class NotCleared(Exception):
    pass


def pin(contract: str, line: str, consumer: str) -> None:
    """From now on, the line cannot be retired before its sunset unless this consumer agrees."""
    with connect(contract) as sluice:
        sluice.put(f"/lines/{line}/subscribers/{quote(consumer, safe='')}").raise_for_status()


def read_cleared(contract: str, line: str, partition: str, file: Path, wait_seconds: int = 0) -> bytes:
    with connect(contract) as sluice:
        answer = sluice.get(f"/partitions/{quote(partition, safe='')}", params={"version": line, "wait": wait_seconds})
    gate = answer.raise_for_status().json()
    if gate["status"] not in ("clear", "degraded"):
        raise NotCleared(f"{contract} {partition} is {gate['status']}")
    if "sunset" in answer.headers:
        warnings.warn(f"line {line} of {contract} ends on {answer.headers['sunset']}", stacklevel=2)
    content = file.read_bytes()
    if gate["digest"] != f"sha256:{hashlib.sha256(content).hexdigest()}":
        raise NotCleared(f"{file} is not the batch that was validated")
    return content
