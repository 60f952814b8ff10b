"""Each function prepares one tool, and returns the call that is timed. That call gives the number of failures."""

from collections.abc import Callable
from typing import Any

import polars as pl
from rules import KEY, NOT_NULL, PATTERNS, RANGES, SETS, TYPES

Validate = Callable[[Any], int]


def polars(_: str) -> Validate:
    """A query that only counts, and makes no report."""
    failing = [pl.col(name).is_null() for name in NOT_NULL] + [pl.col(KEY).is_duplicated()]
    failing += [~pl.col(name).str.contains(pattern) for name, pattern in PATTERNS.items()]
    failing += [~pl.col(name).is_between(*ends) for name, ends in RANGES.items()]
    failing += [~pl.col(name).is_in(members) for name, members in SETS.items()]
    total = pl.sum_horizontal(rows.sum() for rows in failing)
    return lambda frame: int(frame.lazy().select(total).collect(engine="streaming").item())


def pointblank(_: str) -> Validate:
    import pointblank as pb

    def validate(frame: Any) -> int:
        steps = pb.Validate(frame).col_vals_not_null(NOT_NULL).rows_distinct([KEY])
        for name, pattern in PATTERNS.items():
            steps = steps.col_vals_regex(name, pattern, na_pass=True)
        for name, (low, high) in RANGES.items():
            steps = steps.col_vals_between(name, low, high, na_pass=True)
        for name, members in SETS.items():
            steps = steps.col_vals_in_set(name, members)
        done = steps.interrogate(collect_extracts=False, collect_tbl_checked=False)
        return sum(step.n_failed or 0 for step in done.validation_info)

    return validate


def pandera(_: str) -> Validate:
    import pandera.polars as pa
    from pandera.config import ValidationDepth, config_context
    from pandera.errors import SchemaErrors

    checks = {name: pa.Check.str_matches(pattern) for name, pattern in PATTERNS.items()}
    checks |= {name: pa.Check.in_range(*ends) for name, ends in RANGES.items()}
    checks |= {name: pa.Check.isin(members) for name, members in SETS.items()}
    schema = pa.DataFrameSchema(
        {
            name: pa.Column(kind, checks.get(name), nullable=name not in NOT_NULL, unique=name == KEY)
            for name, kind in TYPES.items()
        }
    )

    def validate(frame: Any) -> int:
        try:
            # By default, pandera does not look at the values of a LazyFrame.
            with config_context(validation_depth=ValidationDepth.SCHEMA_AND_DATA):
                schema.validate(frame.lazy().collect(), lazy=True)
        except SchemaErrors as errors:
            return len(errors.failure_cases)
        return 0

    return validate


def dataframely(_: str) -> Validate:
    import dataframely as dy

    def column(name: str) -> Any:
        kinds: dict[Any, Any] = {pl.Int64: dy.Int64, pl.Float64: dy.Float64, pl.Date: dy.Date}
        options: dict[str, Any] = {"nullable": name not in NOT_NULL, "primary_key": name == KEY}
        if name in RANGES:
            return kinds.get(TYPES[name], dy.Datetime)(min=RANGES[name][0], max=RANGES[name][1], **options)
        is_member = (lambda values: values.is_in(SETS[name])) if name in SETS else None
        return dy.String(regex=PATTERNS.get(name), check=is_member, **options)

    schema: Any = type("Payments", (dy.Schema,), {name: column(name) for name in TYPES})
    return lambda frame: sum(schema.filter(frame).failure.counts().values())


def sluice(contract: str) -> Validate:
    from sluice import validate

    # A null also fails its pattern here, so the checks' counts would add up to more than the other tools' do.
    return lambda frame: validate(contract, frame).rows.invalid
