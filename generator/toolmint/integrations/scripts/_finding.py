"""Choose the stubs that a model reads: all of a small toolkit's, or those that it asks for."""

import math
import re
from collections import Counter
from functools import cached_property

from toolmint._words import words

from ._stubs import Stubs

_BEST, _RUNNERS_UP, _TOPICS = 3, 12, 60
_NAME = 8
"""The weight that the words of a name share. Each word of a description has 1."""


class Finder:
    def __init__(self, stubs: Stubs, budget: int) -> None:
        self._stubs, self._budget = stubs, budget

    def everything(self) -> str | None:
        """`None` if it is over the budget."""
        shown, size = [], 0
        for name in self._stubs.reached_from(self._stubs.functions):
            shown.append(self._stubs.for_model(name))
            if (size := size + len(shown[-1]) + 1) > self._budget:
                return None
        return "\n".join(shown)

    def overview(self) -> str:
        names = self._stubs.functions
        if len(listed := ", ".join(names)) <= self._budget // 3:
            return f"The functions: {listed}"
        counts = Counter(word for name in names for word in name.split("_") if word)
        topics = ", ".join(word for word, _ in counts.most_common(_TOPICS))
        return f"There are {len(names)} functions. Common words in their names: {topics}"

    def find(self, query: str) -> str:
        if named := self._named(re.findall(r"[\w.-]+", query)):
            return self._with_types(named)
        weights, index = self._index
        scores, asked = Counter[str](), _terms(query)
        for name, terms in index.items():
            if score := sum(terms[it] * weights[it] for it in asked if it in terms):
                scores[name] = round(score * 1000) - len(name)  # Of equals, the plainest first.
        if not (ranked := [name for name, _ in scores.most_common(_BEST + _RUNNERS_UP)]):
            return f"No function matches. {self.overview()}"
        shown = [name for name in ranked[:_BEST] if name == ranked[0] or self._is_short(name)]
        others = ", ".join(name for name in ranked if name not in shown)
        return self._with_types(shown) + (f"\n# Other matches: {others}" if others else "")

    def _is_short(self, name: str) -> bool:
        return len(self._stubs.for_model(name)) <= self._budget // _BEST

    def _named(self, asked: list[str]) -> list[str]:
        """Empty unless every word is a name."""
        stubs = self._stubs
        known = {each.tool: name for name, each in stubs.functions.items()}
        names = [it if it in stubs.functions else known.get(it, it) for it in asked]
        unknown = [it for it in names if it not in stubs.functions and it not in stubs.types]
        if unknown and all(it[0].isupper() for it in unknown):
            stubs.for_checker(stubs.functions)  # Another process may have shown that type.
        return names if all(it in stubs.functions or it in stubs.types for it in names) else []

    def _with_types(self, names: list[str]) -> str:
        """The first is shown whatever its size, and the rest nearest first, while they fit."""
        shown, room = list[str](), self._budget
        seen = set(queue := [*dict.fromkeys(names)])
        for name in queue:
            if len(text := self._stubs.for_model(name)) > room and shown:
                continue
            shown.append(text)
            room -= len(text)
            queue += (new := [each for each in self._stubs.uses(name) if each not in seen])
            seen.update(new)
        if len(shown) < len(queue):
            shown.append("# Some types are left out. To see one, ask for it by its name.")
        return "\n".join(shown)

    @cached_property
    def _index(self) -> tuple[dict[str, float], dict[str, dict[str, float]]]:
        """How rare each word is, and how much each function has to do with its words."""
        index = {}
        for name, function in self._stubs.functions.items():
            own, described = _terms(name), _terms(function.spec.definition.description)
            index[name] = dict.fromkeys(described, 1.0) | {it: 1 + _NAME / len(own) for it in own}
        counts = Counter(term for terms in index.values() for term in terms)
        return {term: math.log(1 + len(index) / n) for term, n in counts.items()}, index


def _terms(text: str) -> set[str]:
    return {word.lower().removesuffix("s") for part in text.split() for word in words(part)}
