"""What is kept of an HTTP reply beside its result. It travels in the call's artifact."""

from collections.abc import Iterator, Mapping

HTTP = "http"
"""The artifact's key for the `status`, the `headers`, and what a model is `told` of those."""
NUMBERS = "http_numbers"
"""Its key for the digits that the result's floats have lost."""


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
