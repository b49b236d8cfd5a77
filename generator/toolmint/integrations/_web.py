"""What the sessions that speak HTTP have in common. No message here quotes a value."""

import math
import re
from collections.abc import Awaitable, Callable, Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any, TypeAlias
from urllib.parse import urlsplit

import httpx2
from toolmint.runtime import CallContext
from toolmint.runtime._internal import AsyncDriver, Expired

ValuesFor: TypeAlias = Callable[[CallContext], Mapping[str, str] | Awaitable[Mapping[str, str]]]

NO_CONNECTION = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError)
# See Other follows work that is done, and many servers say 302 where they mean it. Proxies send the
# other two when they tire of waiting.
_AFTER_DELIVERY = (302, 303, 408, 499)
# Calls have their own limit.
ONLY_TO_CONNECT = httpx2.Timeout(None, connect=10)
HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_SECONDS = re.compile(r"\d{1,15}(\.\d+)?", re.ASCII)


class FunctionFailed(Exception):
    """The application's function gave nothing that can be sent."""


def check_url(url: str) -> None:
    try:
        parts = urlsplit(url)
        is_usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_usable = False
    if not is_usable:
        raise ValueError("the URL must look like https://HOST/PATH or http://HOST:PORT/PATH")


def check_login(headers: Mapping[str, str], auth: httpx2.Auth | None) -> None:
    for name, value in headers.items():
        if not (value.isascii() and value.strip().isprintable()):
            raise ValueError(f"the header {name} holds a line break or is not ASCII")
    if auth is not None and not isinstance(auth, httpx2.Auth):
        raise TypeError("auth must be an httpx2.Auth.")
    if auth is not None and "authorization" in map(str.lower, headers):
        raise ValueError("an Authorization header cannot go with a login, which replaces it")


def are_headers(headers: object) -> bool:
    return isinstance(headers, Mapping) and all(
        isinstance(name, str) and isinstance(value, str) and HEADER_NAME.fullmatch(name)
        for name, value in headers.items()
    )


def origin_of(url: str) -> str:
    """The part of a URL that holds no secret."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"


def says_busy(status: int, headers: httpx2.Headers) -> bool:
    """Whether the server turned a request away for now. A bare 503 may come after the work."""
    return status == 429 or (status == 503 and "Retry-After" in headers)


def leaves_open(status: int, headers: httpx2.Headers) -> bool:
    """Whether a request that got this status may have had its effect, or may not."""
    if status >= 500:
        return status != 501 and not says_busy(status, headers)
    return status in _AFTER_DELIVERY


def retry_after(headers: httpx2.Headers) -> float:
    given = headers.get("Retry-After", "")
    if _SECONDS.fullmatch(given):
        return float(given)
    if (then := _date(given)) is None:
        return 0
    now = _date(headers.get("Date", "")) or datetime.now(UTC)  # The two clocks may differ.
    return max((then - now).total_seconds(), 0)


def _date(text: str) -> datetime | None:
    try:
        date = parsedate_to_datetime(text)
    except (ValueError, OverflowError):
        return None
    return date if date.tzinfo else date.replace(tzinfo=UTC)


def words_on_wait(seconds: float) -> str:
    words = f" The server asks for a wait of {math.ceil(seconds):,} s before the next try."
    return words if seconds else ""


async def ask(
    role: str,
    function: Callable[[CallContext], object],
    context: CallContext,
    seconds: float | None,
) -> Any:
    """Call a `def` or `async def` that gives the credentials of one call."""
    try:
        return await AsyncDriver().call(function, context, timeout=seconds)
    except Expired:
        kind = "TimeoutError"
    except Exception as error:
        kind = type(error).__name__
    # Raised out here, so that it has no link to an error that may quote a token.
    raise FunctionFailed(f"the {role} function failed with {kind}")


async def ask_headers(
    function: ValuesFor,
    context: CallContext,
    seconds: float | None,
    check: Callable[[Mapping[str, str]], object],
) -> dict[str, str]:
    headers = await ask("headers", function, context, seconds)
    if not are_headers(headers):
        fault = "must return a mapping of header names to ASCII text"
        raise FunctionFailed(f"the headers function {fault}")
    try:
        check(headers)
    except ValueError as error:
        raise FunctionFailed(f"the headers function is at fault: {error}") from None
    return dict(headers)
