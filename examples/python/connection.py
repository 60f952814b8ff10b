"""Finds Sluice as its own command line does: in SLUICE_URL, with the key in SLUICE_KEY."""

import os
from urllib.parse import quote

import httpx


def connect(contract: str) -> httpx.Client:
    """A client whose routes are those below one contract."""
    server = os.environ.get("SLUICE_URL", "http://127.0.0.1:8080").rstrip("/")
    key = os.environ.get("SLUICE_KEY")
    return httpx.Client(
        base_url=f"{server}/v1/contracts/{quote(contract, safe='')}",
        headers={"Authorization": f"Bearer {key}"} if key else {},
        timeout=httpx.Timeout(3660, connect=10),
    )
