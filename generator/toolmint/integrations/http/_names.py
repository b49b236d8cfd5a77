"""Keep the keys of an object from passing for another parameter or field."""

from collections.abc import Iterable

from toolmint._text import brief

from ._values import Unsendable


class Names:
    """The names of one query, one set of cookies or one form.

    Some servers ignore case, and many read `tenant[x]` as a value for `tenant`.
    """

    def __init__(self, declared: Iterable[str]) -> None:
        self._declared: dict[str, set[str]] = {}
        self._below: dict[str, set[str]] = {}
        self._owners: dict[str, str] = {}
        for name in declared:
            self._declared.setdefault(name.casefold(), set()).add(name)
            for stem in stems(name):
                self._below.setdefault(stem, set()).add(name)

    def claim(self, owner: str, name: str) -> None:
        if name == owner:
            return
        folded, own_stems = name.casefold(), stems(owner) if name.startswith(f"{owner}[") else []
        rivals = {self._owners.setdefault(folded, owner), *self._below.get(folded, ())}
        for stem in stems(name)[len(own_stems) :]:
            rivals.update(self._declared.get(stem, ()))
        if rivals != {owner}:
            raise Unsendable(f"it would be sent as {brief(name)}, which names something else")


def stems(name: str) -> list[str]:
    """For `A[b][c]`, these are `a`, `a[b]` and `a[b][c]`."""
    folded = name.casefold()
    return [*(folded[:n] for n, each in enumerate(folded) if each == "["), folded]
