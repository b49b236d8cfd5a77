"""What a session adds to each request, and how that is kept out of errors, results and logs."""

import logging
import re
import ssl
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias
from urllib.parse import quote, urlsplit

import httpx2
from toolmint._credentials import IDEMPOTENCY_KEY, names_a_credential
from toolmint._echoes import MASK as MASKED
from toolmint._echoes import Echoes
from toolmint._json import digest
from toolmint.runtime import CallContext
from toolmint.runtime._internal import fresh_id, note_keys, request_key

from .._secrets import Secrets, credentials_among, named_steps
from .._web import (
    HEADER_NAME,
    FunctionFailed,
    ValuesFor,
    are_headers,
    ask,
    ask_headers,
    check_login,
    check_url,
)
from ._operation import HttpOperation

UrlFor: TypeAlias = Callable[[CallContext], str | Awaitable[str]]

_SHORTEST = 4
_LENGTHS = ("content-length", "transfer-encoding")


class Additions(NamedTuple):
    """The session's headers and query for one call."""

    headers: Mapping[str, str]
    query: Mapping[str, str]
    keys: Mapping[str, str]
    """The idempotency headers."""

    def __repr__(self) -> str:
        return "Additions(...)"


@dataclass(kw_only=True, repr=False)
class HttpOptions:
    base_url: str | UrlFor
    headers: Mapping[str, str] | ValuesFor
    query: Mapping[str, str] | ValuesFor
    auth: httpx2.Auth | None
    ssl_context: ssl.SSLContext | None
    timeout: float | None
    idempotency_header: str | None
    max_reply_bytes: int
    _base: httpx2.URL | None = field(init=False)

    def __post_init__(self) -> None:
        self._base = None if callable(self.base_url) else _base(self.base_url)
        if not isinstance(self.ssl_context, ssl.SSLContext | None):
            raise TypeError("ssl_context must be an ssl.SSLContext.")
        if not (self.timeout is None or self.timeout > 0) or not self.max_reply_bytes > 0:
            raise ValueError("timeout and max_reply_bytes must be above zero.")
        if not (self.idempotency_header is None or HEADER_NAME.fullmatch(self.idempotency_header)):
            raise ValueError("idempotency_header must be the name of a header.")
        if not (callable(self.headers) or are_headers(self.headers)):
            raise TypeError("headers must map header names to text, or be a function.")
        if not (callable(self.query) or _is_query(self.query)):
            raise TypeError("query must map names to text, or be a function.")
        self.headers = self.headers if callable(self.headers) else dict(self.headers)
        self.query = self.query if callable(self.query) else dict(self.query)
        self._check({} if callable(self.headers) else self.headers)

    @property
    def has_login_per_call(self) -> bool:
        return callable(self.headers) or callable(self.query)

    @property
    def has_login(self) -> bool:
        return bool(self.headers or self.query or self.auth or self.ssl_context)

    def source(self) -> str:
        """The same for two sessions only if a result of one would do for the other."""
        fixed = [None if callable(each) else each for each in (self.headers, self.query)]
        url = None if callable(self.base_url) else self.base_url
        return digest(url, fixed, (self.auth or self.ssl_context) and fresh_id())

    async def base_for(self, context: CallContext, chosen: str | None) -> httpx2.URL:
        """`chosen` is what the function has already told the executor, for this call's keys."""
        if not callable(self.base_url):
            assert self._base is not None
            return self._base
        url = chosen or await ask("base_url", self.base_url, context, self.timeout)
        try:
            return _base(url if isinstance(url, str) else "")
        except ValueError as error:
            raise FunctionFailed(f"the base_url function is at fault: {error}") from None

    async def for_call(
        self, context: CallContext, operation: HttpOperation, arguments: Mapping[str, Any]
    ) -> Additions:
        headers, query = self.headers, self.query
        if callable(headers):
            headers = await ask_headers(headers, context, self.timeout, self._check)
        if callable(query):
            given = await ask("query", query, context, self.timeout)
            if not _is_query(given):
                raise FunctionFailed("the query function must return a mapping of names to text")
            query = dict(given)
        headers = {name: value.strip() for name, value in headers.items()}
        keys, declared = {}, (operation.idempotency_header or "").lower()
        lowered = {name.lower(): value for name, value in headers.items()}
        if declared and declared not in lowered:
            keys[declared] = request_key(context, arguments)
        if self.idempotency_header:
            keys.setdefault(self.idempotency_header.lower(), request_key(context, arguments))
        names = [name for name in lowered if name == declared or IDEMPOTENCY_KEY.fullmatch(name)]
        await note_keys(context, [*keys.values(), *(lowered[name] for name in names)])
        return Additions(headers, query, keys)

    def _check(self, headers: Mapping[str, str]) -> None:
        check_login(headers, self.auth)
        for name in headers:
            if name.lower() in (*_LENGTHS, (self.idempotency_header or "").lower()):
                raise ValueError(f"the header {name} is set for each request, and cannot be given")


def server_named(url: object) -> str:
    """The same for each way of writing one address. What is none is refused as the call leaves."""
    try:
        return str(_base(url if isinstance(url, str) else "")).rstrip("/")
    except ValueError:
        return str(url)


def _base(url: str) -> httpx2.URL:
    check_url(url)
    if "?" in url or "#" in url:
        raise ValueError("base_url cannot hold a query or a fragment. Give a key in query=.")
    if "@" in urlsplit(url).netloc:
        raise ValueError("base_url cannot hold a login. Give auth=httpx2.BasicAuth(...).")
    try:
        return httpx2.URL(url)
    except (httpx2.InvalidURL, ValueError):
        pass  # Its message quotes the URL.
    raise ValueError("base_url is not a valid URL.")


def _is_query(query: object) -> bool:
    return isinstance(query, Mapping) and all(
        isinstance(text, str) and text.isprintable() for pair in query.items() for text in pair
    )


class Mask:
    """An error loses all that may be secret. A result is data, and loses only credentials."""

    def __init__(self, base: httpx2.URL, additions: Additions, supplied: Iterable[object]) -> None:
        self._named = [*additions.headers.items(), *named_steps(base.path)]
        self._private = [str(value) for value in supplied if type(value) in (str, int)]
        self._added: list[str] = []
        self.add(additions.query.items())

    def add(self, named: Iterable[tuple[str, str]]) -> None:
        """These stay out of errors, whatever their names."""
        for name, value in named:
            self._named.append((name, value))
            self._private.append(value)
            self._added.append(name)

    def echoes(self) -> Echoes:
        return Echoes(credentials_among(self._named))

    def hide(self, text: str) -> str:
        """It is slow, which only errors can afford."""
        return Secrets([*self._named, *(("credential", each) for each in self._private)]).hide(text)

    def hide_whole_values(self, text: str) -> str:
        """A credential that is too short for `echoes`, where it is a header's or a pair's value."""
        for name, value in self._named:
            if len(value) >= _SHORTEST and names_a_credential(name):
                text = re.sub(rf"(?<![^=]){re.escape(value)}(?![^&#>;,])", MASKED, text)
        return text

    def without_own_query(self, text: str) -> str:
        """A link in a reply often repeats the query, with what the session or its login added."""
        for name in self._added if "?" in text else ():
            pair = rf"{re.escape(quote(name, safe=''))}=[^&#>]*"
            text = re.sub(rf"[?&]{pair}", "", re.sub(rf"(?<=[?&]){pair}&", "", text))
        return text

    def address(self, url: httpx2.URL) -> str:
        """Without the query, where a signed link has its signature."""
        return self.hide(str(url.copy_with(userinfo=b"", query=None, fragment=None)))


MASK: ContextVar[Mask | None] = ContextVar("toolmint_http_mask", default=None)
"""Set in the task that sends a call, so that other users of httpx2 keep their log as it is."""


def _mask_urls(record: logging.LogRecord) -> bool:
    if (mask := MASK.get()) is not None and isinstance(record.args, tuple):
        record.args = tuple(
            mask.address(each) if isinstance(each, httpx2.URL) else each for each in record.args
        )
    return True


logging.getLogger("httpx2").addFilter(_mask_urls)
