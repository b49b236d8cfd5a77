"""Problems are values: every stage adds to one list, and they are reported together."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal, Self

from toolmint._schema.values import Path, pointer

Severity = Literal["error", "warning", "notice"]

SEVERITIES: dict[str, Severity] = {
    "bad-config": "error",
    "bad-patch": "error",
    "bad-reference": "error",
    "bad-schema": "error",
    "bad-syntax": "error",
    "bad-tool": "error",
    "duplicate-key": "error",
    "duplicate-tool": "error",
    "lost-arguments": "error",
    "no-tools": "error",
    "not-ours": "error",
    "over-limit": "error",
    "server-failed": "error",
    "unreadable": "error",
    "unwritable": "error",
    "hidden-secret": "warning",
    "ignored-keyword": "warning",
    "misplaced-argument": "warning",
    "name-collision": "warning",
    "not-enforced": "warning",
    "partial-list": "warning",
    "repaired-keyword": "warning",
    "repaired-type": "warning",
    "unsatisfiable": "warning",
    "unused-filter": "warning",
    "skipped": "notice",
    # What `lint` finds. Here an error is past a provider's limit.
    "too-deep": "error",
    "too-many-enum-values": "error",
    "too-many-properties": "error",
    "too-many-tools": "error",
    "array-without-items": "warning",
    "bad-default": "warning",
    "cannot-leave-out": "warning",
    "closed-object": "warning",
    "large-schema": "warning",
    "no-description": "warning",
    "undeclared-required": "warning",
    "carried-as-text": "notice",
    "renamed-key": "notice",
    "rule-in-words": "notice",
    # What `diff` and `pull` find. Here an error is a breaking change.
    "tool-removed": "error",
    "input-narrowed": "error",
    "input-unproven": "error",
    "field-removed": "error",
    "field-retyped": "error",
    "result-removed": "error",
    "result-changed": "error",
    "result-unproven": "error",
    "description-changed": "warning",
    "hint-changed": "warning",
    "stale-snapshot": "warning",
    "tool-added": "notice",
    "field-added": "notice",
    "input-widened": "notice",
    "result-added": "notice",
    "result-narrowed": "notice",
}


@dataclass(frozen=True, kw_only=True)
class Problem:
    """One finding. With a `tool`, `pointer` starts at that tool's entry; otherwise at the file."""

    severity: Severity
    code: str
    file: str
    tool: str | None
    pointer: str
    message: str
    remedy: str

    @property
    def place(self) -> str:
        tool = "" if self.tool is None else f"tool {self.tool}"
        return ": ".join(part for part in (self.file, tool, self.pointer) if part)

    def __str__(self) -> str:
        where = f"{self.place}: " if self.place else ""
        return f"{self.severity}[{self.code}] {where}{self.message}. {self.remedy}".rstrip()


class GenerationError(Exception):
    """The input has errors. `problems` holds all of them, and the warnings."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = tuple(problems)
        super().__init__(self.problems)

    def __str__(self) -> str:
        return "\n".join(str(problem) for problem in self.problems if problem.severity == "error")


@dataclass(frozen=True)
class Report:
    """A list of problems, seen from one file or tool."""

    file: str = ""
    tool: str | None = None
    problems: list[Problem] = field(default_factory=list)

    def at(self, file: str, tool: str | None = None) -> Self:
        return replace(self, file=file, tool=tool)

    def add(self, code: str, message: str, remedy: str, path: Path = ()) -> None:
        self.problems.append(
            Problem(
                severity=SEVERITIES[code],
                code=code,
                file=self.file,
                tool=self.tool,
                pointer=pointer(path),
                message=message,
                remedy=remedy,
            )
        )

    @property
    def failed(self) -> bool:
        return any(problem.severity == "error" for problem in self.problems)

    def distinct(self) -> tuple[Problem, ...]:
        return tuple(dict.fromkeys(self.problems))

    def raise_on_errors(self) -> None:
        if self.failed:
            raise GenerationError(self.distinct())
