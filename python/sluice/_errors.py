"""The exceptions of this package."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sluice._client import Partition
    from sluice._report import Report


class SluiceError(Exception):
    """The base of all of them. By itself, it means that Sluice gave no result."""

    def __str__(self) -> str:
        # The other arguments are only there so that the exception can be pickled.
        return str(self.args[0])


class UsageError(SluiceError):
    """The call is wrong, as when a file is missing or an option is unknown."""


class ContractError(UsageError):
    """The contract is unusable. Each of `errors` has a `line`, a `column`, a `message` and a `suggestion`."""

    def __init__(self, message: str, errors: list[dict[str, Any]]) -> None:
        super().__init__(message, errors)
        self.errors = errors

    @classmethod
    def of(cls, errors: list[dict[str, Any]]) -> ContractError:
        lines = [
            f"line {error['line']}: {error['message']}" + (f" ({hint})" if (hint := error.get("suggestion")) else "")
            for error in errors
        ]
        return cls("\n  ".join(["the contract is unusable:", *lines]), errors)


class ValidationFailed(SluiceError):
    """The batch must not be published."""

    def __init__(self, message: str, report: Report) -> None:
        super().__init__(message, report)
        self.report = report


class UnreadableBatch(ValidationFailed):
    """The batch is cut short, not of its format, ambiguous or over a limit."""


class GateClosed(SluiceError):
    """The partition must not be loaded."""

    def __init__(self, message: str, partition: Partition) -> None:
        super().__init__(message, partition)
        self.partition = partition


class ApiError(SluiceError):
    """The server answered with a problem. `type` is the last part of the problem's type, such as `not-held`."""

    def __init__(self, message: str, problem: dict[str, Any]) -> None:
        super().__init__(message, problem)
        self.problem = problem
        self.status: int | None = problem.get("status")
        self.type: str = problem.get("type", "about:blank").removeprefix("urn:sluice:problem:")
        self.request_id: str | None = problem.get("request_id")


class InvalidRequest(ApiError):
    """The statuses 400, 413 and 422."""


class Unauthorized(ApiError):
    """The key is missing or not valid."""


class Forbidden(ApiError):
    """The key lacks the right."""


class NotFound(ApiError):
    """There is no such contract, version or report."""


class Conflict(ApiError):
    """The request contradicts what is stored, as when a version has another text already."""


class Gone(ApiError):
    """The version is retired, or the batch is no longer kept."""


class Unavailable(ApiError):
    """The server could not be reached, or stayed busy, for as long as the client retries."""


def of_problem(status: int, problem: dict[str, Any]) -> SluiceError:
    if problem.get("errors"):
        return ContractError.of(problem["errors"])
    kinds: dict[int, type[ApiError]] = {401: Unauthorized, 403: Forbidden, 404: NotFound, 409: Conflict, 410: Gone}
    kinds |= dict.fromkeys([400, 413, 422], InvalidRequest) | dict.fromkeys([429, 502, 503, 504], Unavailable)
    detail = problem.get("detail", f"the server answered {status}, but not with a Sluice error")
    return kinds.get(status, ApiError)(detail, problem | {"status": status})
