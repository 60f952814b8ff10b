"""A decorator that has Sluice validate the frame that a function returns, before anyone can publish it.

@checked("trades", partition=lambda day: day)
def build_trades(day: str) -> polars.DataFrame: ...

publish(build_trades("2026-03-31"))
"""

import functools
import io
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from connection import connect

Arguments = ParamSpec("Arguments")
Frame = TypeVar("Frame")


class ContractViolated(Exception):
    def __init__(self, problem: dict[str, Any]) -> None:
        super().__init__(problem["detail"])
        self.report: dict[str, Any] = problem["report"]


def as_parquet(frame: Any) -> bytes:
    file = io.BytesIO()
    if hasattr(frame, "write_parquet"):
        frame.write_parquet(file)
    else:
        frame.to_parquet(file, index=False)
    return file.getvalue()


def checked(
    contract: str, version: str = "latest", partition: Callable[..., str] | None = None
) -> Callable[[Callable[Arguments, Frame]], Callable[Arguments, Frame]]:
    """For a function that returns a Polars or pandas frame. `partition` gets that function's arguments."""

    def decorate(build: Callable[Arguments, Frame]) -> Callable[Arguments, Frame]:
        @functools.wraps(build)
        def build_and_check(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Frame:
            frame = build(*args, **kwargs)
            # With `enforce`, nothing but a batch that may be published gets a 2xx.
            query = {"version": version, "enforce": "true", "wait": "3600"}
            if partition:
                query["partition"] = partition(*args, **kwargs)
            with connect(contract) as sluice:
                answer = sluice.post("/validations", params=query, content=as_parquet(frame))
            if answer.status_code == 422 and "report" in answer.json():
                raise ContractViolated(answer.json())
            answer.raise_for_status()
            return frame

        return build_and_check

    return decorate
