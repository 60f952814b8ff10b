"""Sends requests to a server, and sends them again where that is safe."""

import random
import time
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

import httpx

from sluice._errors import Unavailable, UsageError, of_problem

LONG_POLL_SECONDS = 20
"""This is below the time after which proxies usually give up on a request."""

# With these two, Sluice says that it has done nothing. A proxy's 502 and 504 leave that open.
REFUSED = (429, 503)
UNCERTAIN = (502, 504)


class Connection:
    def __init__(self, url: str, key: str | None, retry_for: float) -> None:
        address = urlsplit(url)
        if address.scheme not in ("http", "https"):
            raise UsageError("the server's URL must start with http:// or https://")
        self.retry_for = retry_for
        self._origin = f"{address.scheme}://{address.netloc.rpartition('@')[2]}"
        self.http = httpx.Client(
            base_url=url,
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=httpx.Timeout(15 * LONG_POLL_SECONDS, connect=10),
            # A proxy from the environment cannot reach this machine's own server.
            trust_env=address.hostname not in ("localhost", "127.0.0.1", "::1"),
        )

    def send(
        self, attempt: Callable[[httpx.Client], httpx.Response], is_repeatable: bool, until: float = 0
    ) -> httpx.Response:
        """Returns the first answer that is final, even if it is a problem.

        A request that `is_repeatable` is also sent again if it may have arrived. Retries go on for `retry_for` seconds
        from the first failure, and at least `until` that moment of the monotonic clock.
        """
        deadline, pause = None, 0.1
        while True:
            try:
                answer = attempt(self.http)
            except httpx.TransportError as error:
                may_retry = is_repeatable or isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
                failure = Unavailable(f"cannot reach Sluice at {self._origin}: {error}", {})
                if not may_retry:
                    raise failure from error
                last: Exception = failure
                asked_pause = 0
            else:
                if answer.status_code not in (REFUSED + UNCERTAIN if is_repeatable else REFUSED):
                    return answer
                last = of_problem(answer.status_code, problem_in(answer))
                retry_after = answer.headers.get("retry-after", "")
                asked_pause = int(retry_after) if retry_after.isdigit() else 0
            deadline = deadline or max(time.monotonic() + self.retry_for, until)
            if time.monotonic() + max(pause, asked_pause) > deadline:
                raise last
            time.sleep(max(pause * random.uniform(0.5, 1), asked_pause))
            pause = min(2 * pause, 5)


def problem_in(answer: httpx.Response) -> dict[str, Any]:
    """A proxy's error page counts as a problem without details."""
    is_problem = answer.headers.get("content-type", "").startswith("application/problem+json")
    problem: dict[str, Any] = answer.json() if is_problem else {}
    return problem


def require_success(answer: httpx.Response) -> httpx.Response:
    if not answer.is_success:
        raise of_problem(answer.status_code, problem_in(answer))
    return answer
