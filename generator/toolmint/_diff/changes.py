"""The differences between two lists of tools, each with whom it breaks."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any

from toolmint._json import Path, json_text, pointer
from toolmint._problems import SEVERITIES, Problem
from toolmint._text import cut
from toolmint._tools.normalising.normalise import Enforced

from .cases import Side
from .contracts import Contract
from .field_changes import field_changes
from .inclusion import Inclusion

_BREAK_CALLS = ("tool-removed", "tool-renamed", "input-narrowed", "input-unproven")
_CATEGORIES = {"error": "python", "warning": "steering", "notice": "safe"}
_INPUT, _OUTPUT = "inputSchema", "outputSchema"
_UNPROVEN = "toolmint can prove it neither safe nor breaking, so it counts as breaking"
_MAX_EXAMPLE = 2000

_MAX_LENGTH = 200
_CONTEXT = 30


@dataclass(frozen=True, kw_only=True)
class Change(Problem):
    category: str
    accepted: bool = False
    example: Any = field(default=None, compare=False)
    """A call, or a result, that the validator accepts on one side and refuses on the other."""


def compare(
    old: Mapping[str, Contract], new: Mapping[str, Contract], file: str, accepted: Collection[str]
) -> list[Change]:
    return [
        judged(change, accepted)
        for name in sorted(old.keys() | new.keys())
        for change in tool_changes(old.get(name), new.get(name), file, name)
    ]


def tool_changes(old: Contract | None, new: Contract | None, file: str, name: str) -> list[Change]:
    return list(dict.fromkeys(_ToolChanges(file, name).between(old, new)))


def change_of(code: str, file: str, tool: str | None, path: Path, message: str) -> Change:
    return Change(
        severity=SEVERITIES[code],
        code=code,
        category="calls" if code in _BREAK_CALLS else _CATEGORIES[SEVERITIES[code]],
        file=file,
        tool=tool,
        pointer=pointer(path),
        message=message,
        remedy="",
    )


def judged(change: Change, accepted: Collection[str], subject: str = "") -> Change:
    """Accept a breaking change, or say how to. `subject` names one that is no single tool's."""
    if change.severity != "error":
        return change
    parts = [part for part in (change.tool or subject, change.code, change.pointer) if part]
    names = [":".join(parts[:count]) for count in range(1, len(parts) + 1)]
    if any(name == entry or fnmatchcase(name, entry) for name in names for entry in accepted):
        return replace(change, severity="notice", accepted=True)
    return replace(
        change, remedy=f"To accept it, add {json_text(names[-1])} to the accepted changes."
    )


class _ToolChanges:
    def __init__(self, file: str, tool: str) -> None:
        self._file, self._tool = file, tool

    def between(self, old: Contract | None, new: Contract | None) -> Iterator[Change]:
        if old is None:
            yield self._change("tool-added", (), "the tool is new")
        elif new is None:
            yield self._change("tool-removed", (), "the tool is gone")
        elif (old.source, old.schemas_text) != (new.source, new.schemas_text):
            yield from self._steering(old, new)
            yield from self._schemas(old, new)
            yield from self._request(old.http, new.http, ("http",))

    def _steering(self, old: Contract, new: Contract) -> Iterator[Change]:
        if old.description != new.description:
            was, now = ([each.description] if each.description else [] for each in (old, new))
            message = was_and_is(was, now, in_full=True)
            yield self._change("description-changed", ("description",), message)
        for hint in sorted({*old.annotations, *new.annotations}):
            was, now = ([c.annotations[hint]] if hint in c.annotations else [] for c in (old, new))
            if [each for each in was if each is not None] != [v for v in now if v is not None]:
                yield self._change("hint-changed", ("annotations", hint), was_and_is(was, now))

    def _request(self, old: Any, new: Any, path: Path) -> Iterator[Change]:
        """A parameter that comes or goes is reported as an argument."""
        if isinstance(old, dict) and isinstance(new, dict):
            is_by_name = path == ("http", "parameters")
            for key in sorted(old.keys() & new.keys() if is_by_name else old.keys() | new.keys()):
                absent: Any = {} if key in ("parameters", "fields") else None
                yield from self._request(old.get(key, absent), new.get(key, absent), (*path, key))
        elif old != new and len(path) > 1:
            values = ([] if each is None else [each] for each in (old, new))
            yield self._change("request-changed", path, was_and_is(*values))

    def _schemas(self, old: Contract, new: Contract) -> Iterator[Change]:
        errors = [p for p in (*new.problems, *old.problems) if p.severity == "error"]
        if needed := [each for each in new.problems if each.code == "left-out-required"]:
            yield from (self._change("input-narrowed", (_INPUT,), each.message) for each in needed)
            return
        if errors or old.input is None or new.input is None:
            side = "new" if errors[0] in new.problems else "old"
            message = f"the {side} tool has an error, as {errors[0].message}; {_UNPROVEN}"
            yield replace(self._change("input-unproven", (), message), pointer=errors[0].pointer)
            return
        yield from self._unenforced(old, new)
        yield from self._schema(_INPUT, old.input, new.input)
        if old.output and new.output:
            yield from self._schema(_OUTPUT, old.output, new.output)
        elif old.output:
            yield self._change("result-removed", (_OUTPUT,), "the result is no longer typed")
        elif new.output:
            yield self._change("result-added", (_OUTPUT,), "the result is now typed")

    def _unenforced(self, old: Contract, new: Contract) -> Iterator[Change]:
        """Such constructs are left out of the enforced form, so no proof would notice them."""
        known = {problem.message for problem in old.problems}
        for problem in new.problems:
            if problem.code == "not-enforced" and problem.message not in known:
                is_result = problem.pointer.startswith(("/output", "/response"))
                code = "result-unproven" if is_result else "input-unproven"
                change = self._change(code, (), f"the new {problem.message}; {_UNPROVEN}")
                yield replace(change, pointer=problem.pointer)

    def _schema(self, key: str, before: Enforced, after: Enforced) -> Iterator[Change]:
        if repr(before) == repr(after):
            return
        old, new, is_input = Side(before), Side(after), key == _INPUT
        fields = field_changes(old, new)
        lost = Inclusion(old, new, {str(path[-1]) for path in fields.added})
        gained = Inclusion(new, old, {str(path[-1]) for path in fields.removed})
        # A call must still be accepted; a result must be one that was accepted before.
        harmful, harmless = (lost, gained) if is_input else (gained, lost)
        covered = set()
        for gap in harmful.all_gaps(only_objects=is_input):
            covered.add(gap.path)
            if is_input or gap.path not in fields.removed:
                was, now = (gap.inner, gap.outer) if is_input else (gap.outer, gap.inner)
                words = f"was {was}, is now {now}"
                yield self._breaking((key, *gap.path), words, harmful.witnesses(gap))
        # A catch-all member of a union can keep such a value valid, but not its typed field.
        for path, was, now in (each for each in fields.retyped if each[0] not in covered):
            covered.add(path)
            yield self._change("field-retyped", (key, *path), f"was {was}, is now {now}")
        for path in fields.removed:
            yield self._change("field-removed", (key, *path), "the field is gone")
        for path in (path for path in fields.added if path not in covered):
            caveat = ", and safe unless calls already sent it undeclared" if is_input else ""
            yield self._change("field-added", (key, *path), f"the field is new{caveat}")
        covered |= {*fields.added, *fields.removed}
        for gap in harmless.all_gaps(only_objects=is_input):
            if gap.path not in covered and any(True for _ in harmless.witnesses(gap)):
                was, now = (gap.outer, gap.inner) if is_input else (gap.inner, gap.outer)
                code = "input-widened" if is_input else "result-narrowed"
                yield self._change(code, (key, *gap.path), f"was {was}, is now {now}")
        for path, olds, news in fields.notes:
            is_text = path[-1] == "description"
            code = "description-changed" if is_text else "hint-changed"
            change = self._change(code, (key, *path), was_and_is(olds, news, in_full=is_text))
            # No model is shown an output schema.
            yield change if is_input else replace(change, severity="notice", category="safe")

    def _breaking(self, path: Path, words: str, examples: Iterator[Any]) -> Change:
        is_input = path[0] == _INPUT
        for example in examples:
            if is_input and not isinstance(example, dict):
                continue
            code = "input-narrowed" if is_input else "result-changed"
            verdict = "this call is now refused" if is_input else "the old type refuses this result"
            message = f"{words}; {verdict}: {cut(json_text(example), _MAX_EXAMPLE)}"
            return replace(self._change(code, path, message), example=example)
        code = "input-unproven" if is_input else "result-unproven"
        return self._change(code, path, f"{words}; {_UNPROVEN}")

    def _change(self, code: str, path: Path, message: str) -> Change:
        return change_of(code, self._file, self._tool, path, message)


def was_and_is(old: list[Any], new: list[Any], *, in_full: bool = False) -> str:
    """Of long values, only the part that differs is quoted. Prose is wanted `in_full`."""
    was, now = (" and ".join(map(json_text, values)) or "not set" for values in (old, new))
    if not in_full:
        head = _shared_start(was, now)
        tail = _shared_start(was[head:][::-1], now[head:][::-1])
        was, now = (_excerpt(text, head - _CONTEXT, tail - _CONTEXT) for text in (was, now))
    return f"was {was}, is now {now}"


def _shared_start(one: str, other: str) -> int:
    length = min(len(one), len(other))
    return next((index for index in range(length) if one[index] != other[index]), length)


def _excerpt(text: str, head: int, tail: int) -> str:
    if len(text) <= _MAX_LENGTH:
        return text
    part = text[max(head, 0) : len(text) - max(tail, 0)]
    if len(part) > _MAX_LENGTH:  # An instruction that was slipped in tends to be at the end.
        part = f"{part[: _MAX_LENGTH // 2]}...{part[-_MAX_LENGTH // 2 :]}"
    before = "..." if head > 0 else ""
    after = "..." if tail > 0 else ""
    return f"{before}{part}{after} ({len(text):,} characters)"
