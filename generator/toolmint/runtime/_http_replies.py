"""What is kept of an HTTP reply beside its result. It travels in the call's artifact."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from toolmint._numbers import unambiguous

HTTP = "http"
"""The artifact's key for the `status` and the `headers`."""
NUMBERS = "http_numbers"
"""Its key for the digits that the result's floats have lost."""

_LINK = re.compile(r"<[^<>]*>[^<]*")
_IS_NEXT = re.compile(r';\s*rel\s*=\s*("[^"]*\s|")?next(?![\w-])', re.IGNORECASE)


def next_link(header: str) -> str:
    """The part of a `Link` header that leads to the next page, or nothing."""
    return next(filter(_IS_NEXT.search, _LINK.findall(header)), "").rstrip(", ")


def after_a_change(artifact: dict[str, Any], result: Any) -> dict[str, Any] | None:
    """What stays once a hook has changed this result. No hook could redact the rest."""
    kept: dict[str, Any] = {}
    if reply := artifact.get(HTTP):
        link = next_link(reply["headers"].get("link", ""))
        kept[HTTP] = {"status": reply["status"], "headers": {"link": link} if link else {}}
    if numbers := unambiguous(result, artifact.get(NUMBERS, [])):
        kept[NUMBERS] = numbers
    return kept or None


class Headers(Mapping[str, str]):
    """Names ignore case."""

    def __init__(self, given: Mapping[str, str]) -> None:
        self._values = {name.lower(): value for name, value in given.items()}

    def __getitem__(self, name: str) -> str:
        return self._values[name.lower()]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return repr(self._values)
