"""Find where the validator may take more than linear time, and give each call one budget.

The validator limits each match by itself, and does not say how many steps one took. So a match is
tried under rising limits, and pays for each limit that it is given.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, cached_property
from time import thread_time
from typing import Any, Protocol

import jsonschema_rs
from toolmint._json import Path, Violation
from toolmint._text import brief

from .equality import SHORT, Test

# Ten times the library's default, which a valid string of a megabyte can exhaust.
MAX_STEPS = 10_000_000
FREE_STEPS, *_PAID_STEPS = (MAX_STEPS // 4**power for power in range(6, -1, -1))
# A step may scan the rest of a long string, so steps alone do not bound the time.
_MAX_SECONDS = 2.0

_Attempt = Callable[[str, int], bool | None]
"""Whether a text matches, or `None` if so many steps cannot tell."""

_WATCHED = {"pattern", "patternProperties", "uniqueItems", "enum"}
# Generous: any special group, any unusual escape, and a possessive count.
_MAY_BACKTRACK = re.compile(r"\(\?[^:]|\\[^\WdDwWsSpPnrtux]|[*+?}]\+")


class Validator(Protocol):
    def is_valid(self, value: Any, /) -> bool: ...

    def iter_errors(self, value: Any, /) -> Iterator[jsonschema_rs.ValidationError]: ...


class Budget:
    def __init__(self) -> None:
        self.spent_on: tuple[str, str] | None = None
        """The pattern and the text at which it ran out. No verdict counts after that."""
        self._steps, self._seconds = sum(_PAID_STEPS), _MAX_SECONDS
        self._known: dict[tuple[str, str], tuple[bool, int]] = {}

    def match(self, pattern: str, text: str, attempt: _Attempt) -> bool:
        if self.spent_on:
            return False
        if (pattern, text) in self._known:
            return self._known[pattern, text][0]
        if (verdict := attempt(text, FREE_STEPS)) is not None:
            return verdict
        for steps in _PAID_STEPS:
            if steps > self._steps or self._seconds < 0:
                break
            start = thread_time()
            verdict = attempt(text, steps)
            self._steps -= steps
            self._seconds -= thread_time() - start
            if verdict is not None:
                self._known[pattern, text] = verdict, steps
                return verdict
        self.spent_on = pattern, text
        return False

    def pay_again(self, pattern: str, text: str) -> None:
        """For a match that the validator is about to repeat."""
        self._steps -= self._known.get((pattern, text), (False, 0))[1]
        if self._steps < 0:
            self.spent_on = self.spent_on or (pattern, text)

    def refusal(self, value: Any) -> Violation:
        assert self.spent_on
        pattern, text = self.spent_on
        path = next((path for path, each in _texts(value, ()) if each == text), ())
        what = f"{brief(text)} against the pattern {brief(pattern, 300)}"
        return Violation(path, f"the call's patterns took too long, while checking {what}")


_CURRENT: ContextVar[Budget | None] = ContextVar("toolmint_pattern_budget", default=None)


@contextmanager
def one_budget() -> Iterator[Budget]:
    """Everything that is judged inside shares a budget: the outermost one."""
    token = _CURRENT.set(budget := _CURRENT.get() or Budget())
    try:
        yield budget
    finally:
        _CURRENT.reset(token)


def metered(pattern: str, source: str = "", **options: Any) -> Test:
    """A test that draws on the current budget. `source` is the schema's own spelling."""

    @cache
    def compiled(steps: int) -> jsonschema_rs.Validator:
        limits = jsonschema_rs.FancyRegexOptions(backtrack_limit=steps, **options)
        return jsonschema_rs.validator_for({"pattern": pattern}, pattern_options=limits)

    def attempt(text: str, steps: int) -> bool | None:
        error = next(compiled(steps).iter_errors(text), None)
        if error is None or isinstance(error.kind, jsonschema_rs.ValidationErrorKind.Pattern):
            return error is None
        return None

    def test(value: Any) -> bool:
        if not isinstance(value, str):
            return True
        return (_CURRENT.get() or Budget()).match(source or pattern, value, attempt)

    compiled(FREE_STEPS)  # Raises now, if it does not compile.
    return test


class Budgeted:
    """A validator that refuses a value once the budget has run out, even under `not`."""

    def __init__(
        self,
        build: Callable[[], Validator],
        quick: Test = lambda value: False,
        key_patterns: Sequence[str] = (),
        matcher: Callable[[str], Test] = metered,
    ) -> None:
        """`build` gives a validator whose `pattern` is metered. `quick` is right if it accepts.

        The validator's own `patternProperties` cannot be metered, so `key_patterns` pay in advance.
        """
        self.quick, self._build = quick, build
        self._key_patterns, self._matcher = key_patterns, matcher

    @cached_property
    def careful(self) -> Validator:
        return self._build()

    def is_valid(self, value: Any) -> bool:
        with one_budget() as budget:
            if not budget.spent_on and self.quick(value):
                return True
            self._pay_for_keys(value, budget)
            return not budget.spent_on and self.careful.is_valid(value) and not budget.spent_on

    def iter_errors(self, value: Any) -> Iterator[jsonschema_rs.ValidationError]:
        with one_budget() as budget:
            self._pay_for_keys(value, budget)
            return iter([] if budget.spent_on else [*self.careful.iter_errors(value)])

    def _pay_for_keys(self, value: Any, budget: Budget) -> None:
        for pattern in self._key_patterns:
            try:
                test = self._matcher(pattern)
            except ValueError:
                continue  # It only looked like a pattern, as in an example.
            for key in _keys(value):
                budget.pay_again(pattern, key)
                test(key)


def _keys(value: Any) -> Iterator[str]:
    pending = [value]
    for each in pending:
        if isinstance(each, dict):
            yield from each
            pending += each.values()
        elif isinstance(each, list):
            pending += each


def _texts(value: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    """Each key and each value, with its place."""
    yield path, value
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield (*path, key), key
            yield from _texts(item, (*path, key))


class Costs:
    """The parts of a schema on which the validator may take more than linear time.

    It looks at every object, whatever the draft. A false alarm only costs a little time.
    """

    def __init__(self, schema: Any) -> None:
        self.to_hash: set[str] = set()
        """The keywords that would compare pairs."""
        self.backtracks = False
        self.key_patterns: list[str] = []
        """Those of `patternProperties` that may backtrack."""
        pending = [schema]
        for value in pending:
            if isinstance(value, dict):
                for name in value.keys() & _WATCHED:
                    self._note(name, value[name])
                pending += value.values()
            elif isinstance(value, list):
                pending += value

    def _note(self, name: str, rule: Any) -> None:
        if name == "pattern":
            self.backtracks |= isinstance(rule, str) and may_backtrack(rule)
        elif name == "patternProperties":
            self.key_patterns += filter(may_backtrack, rule if isinstance(rule, dict) else ())
            self.backtracks |= bool(self.key_patterns)
        elif name == "uniqueItems":
            if rule is True:
                self.to_hash.add(name)
        elif isinstance(rule, list) and len(rule) > SHORT and not _is_indexed(rule):
            self.to_hash.add(name)


def may_backtrack(pattern: str) -> bool:
    return _MAY_BACKTRACK.search(pattern) is not None


def _is_indexed(values: list[Any]) -> bool:
    """Whether the validator looks these up by itself."""
    return all(value is None or isinstance(value, str) for value in values)
