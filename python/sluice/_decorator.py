"""Checks the frame that a function returns."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, ParamSpec, Protocol, TypeVar

from sluice._errors import UsageError
from sluice._report import Report

Arguments = ParamSpec("Arguments")
Frame = TypeVar("Frame")


class Decorator(Protocol):
    def __call__(self, function: Callable[Arguments, Frame], /) -> Callable[Arguments, Frame]: ...


def checking_with(
    check: Callable[[Any, str | None], Report], partition_of: Callable[..., object] | None, strict: bool
) -> Decorator:
    """`check` gets the frame, and the partition that `partition_of` makes of the function's arguments."""

    def decorate(function: Callable[Arguments, Frame], /) -> Callable[Arguments, Frame]:
        if inspect.iscoroutinefunction(function):
            raise UsageError("`checked` takes a plain function; validate the result of an async one yourself")

        @functools.wraps(function)
        def call_and_check(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Frame:
            frame = function(*args, **kwargs)
            if hasattr(frame, "read_next_batch"):
                raise UsageError("checking would use up the stream that the function returns; return a table")
            check(frame, str(partition_of(*args, **kwargs)) if partition_of else None).raise_for_verdict(strict)
            return frame

        return call_and_check

    return decorate
