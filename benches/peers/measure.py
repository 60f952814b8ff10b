"""Times one validator on one file, and prints the result as JSON: `measure.py TOOL MODE CONTRACT FILE`.

The modes `eager` and `lazy` include reading the file. In `frame` and `small-frame`, the rows are in memory already.
Importing the tool and preparing its rules are never timed.
"""

import json
import resource
import sys
import time

import polars as pl
import validators
from rules import TYPES


def scan(path: str) -> pl.LazyFrame:
    if path.endswith(".parquet"):
        return pl.scan_parquet(path)
    # Converting dates with a fixed format is several times as fast as letting the reader parse them.
    dates = [
        pl.col("booked_at").str.to_datetime("%Y-%m-%dT%H:%M:%S%.6f", time_unit="us", cache=False),
        pl.col("value_date").str.to_date("%Y-%m-%d"),
    ]
    return pl.scan_csv(path, schema=TYPES | dict.fromkeys(["booked_at", "value_date"], pl.String)).with_columns(dates)


def main(tool: str, mode: str, contract: str, path: str) -> None:
    validate: validators.Validate = getattr(validators, tool)(contract)
    frame: pl.DataFrame | pl.LazyFrame = scan(path)
    if mode.endswith("frame"):
        frame = (frame.head(100) if mode == "small-frame" else frame).lazy().collect()
        # A tool may import more on its first call.
        validate(scan(path).head(100).collect())
    started = time.perf_counter()
    failures = validate(frame.lazy().collect() if mode == "eager" else frame)
    seconds, peak = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak_mib = peak >> (20 if sys.platform == "darwin" else 10)
    print(json.dumps({"seconds": seconds, "peak_mib": peak_mib, "failures": failures}))


if __name__ == "__main__":
    main(*sys.argv[1:])
