"""Keep what the application gave to one call out of its errors, its result and httpx2's log."""

import logging
from collections.abc import Iterable
from contextvars import ContextVar

import httpx2
from toolmint._echoes import Echoes

from .._secrets import Secrets, credentials_among, named_steps
from ._settings import Additions


class Mask:
    """An error loses all that may be secret. A result is data, and loses only credentials."""

    def __init__(self, base: httpx2.URL, additions: Additions, supplied: Iterable[object]) -> None:
        self._named = [*additions.headers.items(), *named_steps(base.path)]
        self._private = [str(value) for value in supplied if type(value) in (str, int)]
        self.add(additions.query.items())

    def add(self, named: Iterable[tuple[str, str]]) -> None:
        """These stay out of errors, whatever their names."""
        for name, value in named:
            self._named.append((name, value))
            self._private.append(value)

    def echoes(self) -> Echoes:
        return Echoes(credentials_among(self._named))

    def hide(self, text: str) -> str:
        """It is slow, which only errors can afford."""
        return Secrets([*self._named, *(("credential", each) for each in self._private)]).hide(text)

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
