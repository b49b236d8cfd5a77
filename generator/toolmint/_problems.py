"""Problems are values: every stage adds to one list, and they are reported together."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal, Self

from toolmint._json import Path, pointer

Severity = Literal["error", "warning", "notice"]

_CODES: list[tuple[Severity, str]] = [
    ("error", "bad-config bad-patch bad-reference bad-schema bad-syntax bad-tool duplicate-key"),
    ("error", "duplicate-tool lost-arguments no-tools not-ours over-limit server-failed"),
    ("error", "bad-description bad-recording left-out-required unreadable unwritable"),
    ("warning", "hidden-secret ignored-keyword misplaced-argument name-collision not-enforced"),
    ("warning", "partial-list repaired-keyword repaired-type unsatisfiable unused-filter"),
    ("warning", "app-only left-out no-schema own-server passed-over repaired-layout"),
    ("warning", "task-only uncallable untyped-result"),
    ("notice", "large-definition skipped"),
    # What `lint` finds. Here an error is past a provider's limit.
    ("error", "too-deep too-many-enum-values too-many-properties too-many-tools"),
    ("warning", "array-without-items bad-default closed-object large-schema"),
    ("warning", "no-description undeclared-required"),
    ("notice", "carried-as-text long-description renamed-key rule-in-words"),
    # What `diff` and `pull` find. Here an error is a breaking change.
    ("error", "tool-removed input-narrowed input-unproven field-removed field-retyped"),
    ("error", "result-removed result-changed result-unproven"),
    ("error", "tool-renamed bound-changed python-name-changed"),
    ("warning", "description-changed hint-changed stale-snapshot"),
    ("notice", "tool-added field-added input-widened result-added result-narrowed"),
    ("notice", "request-changed"),
]
SEVERITIES = {code: severity for severity, codes in _CODES for code in codes.split()}


@dataclass(frozen=True, kw_only=True)
class Problem:
    """One error, warning or notice about the input. `str()` gives it as one line of text."""

    severity: Severity
    """How serious it is. An error stops generation."""

    code: str
    """A stable name for this kind of problem, such as `"bad-schema"`."""

    file: str
    """The file that has the problem. It may be empty."""

    tool: str | None
    """The tool that has the problem, if it is about one tool."""

    pointer: str
    """A JSON Pointer to the place, from the tool's entry if the file has one, or else from its top.
    """

    message: str
    """What is wrong."""

    remedy: str
    """What to do about it. It may be empty."""

    @property
    def place(self) -> str:
        """The file, the tool and the pointer as one text, without those that are empty."""
        tool = "" if self.tool is None else f"tool {self.tool}"
        return ": ".join(part for part in (self.file, tool, self.pointer) if part)

    def __str__(self) -> str:
        where = f"{self.place}: " if self.place else ""
        return f"{self.severity}[{self.code}] {where}{self.message}. {self.remedy}".rstrip()


class GenerationError(Exception):
    """The input has errors, or the output cannot be written. `str()` lists the errors."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems: tuple[Problem, ...] = tuple(problems)
        """All of the errors that were found, with the warnings and notices."""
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
