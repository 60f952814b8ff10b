"""The rules of the benchmark's feed, as `benches/speed/feed.rs` states them. Nulls fail only `NOT_NULL`."""

from datetime import date, datetime
from typing import Any

import polars as pl

TYPES: dict[str, Any] = {
    "payment_id": pl.String,
    "counterparty": pl.String,
    "account": pl.Int64,
    "booked_at": pl.Datetime("us"),
    "value_date": pl.Date,
    "direction": pl.String,
    "units": pl.Int64,
    "amount": pl.Float64,
    "currency": pl.String,
    "channel": pl.String,
    "contact": pl.String,
    "remark": pl.String,
}
KEY = "payment_id"
NOT_NULL = list(TYPES)[:9]
PATTERNS = {
    "payment_id": "^PAY/[0-9a-f]{12}$",
    "counterparty": "^[A-Z]{4}[0-9]{8}$",
    "contact": r"^[A-Za-z0-9._%+-]+@[A-Za-z0-9.-]+\.[A-Za-z]{2,}$",
}
RANGES: dict[str, tuple[Any, Any]] = {
    "account": (100_000, 999_999),
    "booked_at": (datetime(2026, 1, 1), datetime(2027, 1, 1)),
    "value_date": (date(2026, 1, 1), date(2027, 1, 31)),
    "amount": (0.01, 1_000_000.0),
    "units": (1, 99_999),
}
SETS = {
    "direction": ["IN", "OUT"],
    "currency": ["EUR", "USD", "GBP", "CHF", "SEK"],
    "channel": ["SEPA", "SWIFT", "CARD", "CHAPS"],
}
