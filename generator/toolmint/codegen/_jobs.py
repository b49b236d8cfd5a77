"""The unit of generation and of the cache: one named tool, and what its module exports."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from toolmint._catalog.selection import select_entries
from toolmint._credentials import names_a_credential
from toolmint._documents.files import ProjectFiles
from toolmint._problems import Report
from toolmint._project.options import PackageOptions, Project
from toolmint._text import brief, cut
from toolmint._tools.entries import Entry
from toolmint._tools.shape import Misses, Shape
from toolmint._tools.supplied import Supplied

from ._ir import Declaration, Results
from ._naming import ToolNames, name_tools
from ._shapes import shape_of

if TYPE_CHECKING:  # A run with nothing to do imports none of these.
    from toolmint._tools.key_trees import KeyTree
    from toolmint._tools.loading import Tool

    from ._results.package import PackageResults, ToolResult

Progress = Callable[[str, int, int], None]
"""Takes a stage, the steps done and the steps in all."""


@dataclass(frozen=True)
class Exports:
    names: ToolNames
    summary: str
    has_output: bool
    bound: Mapping[str, list[str] | None] = field(default_factory=dict)
    """The members of each bound argument's type, or `None` for any value."""
    credentials: Mapping[str, list[str] | None] = field(default_factory=dict)

    @property
    def supplied(self) -> dict[str, Mapping[str, list[str] | None]]:
        """Those two by the keyword that takes their values, if they are not empty."""
        both = {"bound": self.bound, "credentials": self.credentials}
        return {keyword: types for keyword, types in both.items() if types}

    @property
    def handler_type(self) -> str:
        return f"{self.names.class_stem}FullArgs" if self.supplied else self.args_type

    @property
    def args_type(self) -> str:
        return f"{self.names.class_stem}Args"

    @property
    def result_type(self) -> str:
        return f"{self.names.class_stem}Result" if self.has_output else "Any"

    @property
    def type_names(self) -> list[str]:
        return [*sorted({self.args_type, self.handler_type}), *[self.result_type] * self.has_output]


def supplied_type(keyword: str, class_stem: str = "") -> str:
    """The name of the `TypedDict` that `bound=` or `credentials=` takes."""
    return class_stem + keyword.capitalize()


def summary_of(description: str) -> str:
    """The first paragraph, or as many of its sentences as stay short."""
    paragraph = " ".join(re.split(r"\n\s*\n", description.strip())[0].split())
    if len(paragraph) > 240 and ". " in paragraph[:240]:
        return paragraph[: paragraph.rindex(". ", 0, 240) + 1]
    return cut(paragraph, 240) or "Run the tool."


@dataclass(frozen=True)
class ToolJob:
    """One tool to generate."""

    entry: Entry
    names: ToolNames
    report: Report
    offered: Supplied
    """The names that apply to it, whether or not it takes such arguments."""
    result: "ToolResult | None"
    """What a description says that it returns."""
    shape: Shape


@dataclass(frozen=True)
class ToolModule:
    tool: "Tool"
    exports: Exports
    declarations: tuple[Declaration, ...]
    results: Results | None
    result_keys: "KeyTree | None" = None
    """Those of a description's result, for `show`."""


@dataclass(frozen=True)
class Module:
    exports: Exports
    code: str
    misses: Misses
    shown_bytes: int


def no_progress(stage: str, done: int, total: int) -> None:
    pass


def find_jobs(
    options: PackageOptions, project: Project, report: Report
) -> tuple[list[ToolJob], "PackageResults | None"]:
    entries = select_entries(options, ProjectFiles(project.folder), report)
    reports = {entry.name: report.at(entry.label, entry.name) for entry in entries}
    results = described_results(entries, report)
    names = name_tools(reports, options.prefix, options.renames, has_models=results is not None)
    jobs = [
        ToolJob(
            entry,
            names[entry.name],
            reports[entry.name],
            _offered_to(entry.name, options),
            results.tools.get(entry.name) if results else None,
            _shape(entry.name, options, results),
        )
        for entry in entries
    ]
    return jobs, results


def _shape(tool: str, options: PackageOptions, results: "PackageResults | None") -> Shape:
    shape = shape_of(tool, options)
    return results.with_checked_paths(tool, shape) if results else shape


def described_results(entries: Sequence[Entry], report: Report) -> "PackageResults | None":
    if not any(entry.operation for entry in entries):
        return None
    from ._results.package import results_of  # A cached tool list needs none of the typing.

    return results_of(entries, report)


def check_supplied(options: PackageOptions, exports: Sequence[Exports], report: Report) -> None:
    """`diff` leaves this out, so that it can read a revision from before a name was moved."""
    report = report.at(options.origin)
    if not report.failed:  # Otherwise some tools are missing.
        _refuse_unused("bound", options.bound, exports, report)
        _refuse_unused("credentials", options.credentials, exports, report)
    credentials = {_parts(entry)[1] for entry in options.credentials}
    for name in (_parts(entry)[1] for entry in options.bound):
        if name in credentials:
            message = f"{brief(name)} is in both bound and credentials"
            report.add("bad-config", message, "If it is a credential, take it out of bound.")
        elif names_a_credential(name):
            message = f"binding {brief(name)} would put a credential in questions, traces and keys"
            remedy = "Move it from bound to credentials, or from --bind to --credential."
            report.add("bad-config", message, remedy)


def _refuse_unused(
    keyword: str, entries: Sequence[str], exports: Sequence[Exports], report: Report
) -> None:
    """A misspelt name would leave the real argument to the model."""
    for entry in dict.fromkeys(entries):
        if not any(
            name in each.supplied.get(keyword, ())
            for each in exports
            for name in _names_for(each.names.source, [entry])
        ):
            remedy = "Write a top-level argument as the schema spells it: NAME, or TOOL:NAME."
            message = f"{keyword} names {brief(entry)}, but no tool takes such an argument"
            report.add("bad-config", message, remedy)


def _offered_to(tool: str, options: PackageOptions) -> Supplied:
    return Supplied(_names_for(tool, options.bound), _names_for(tool, options.credentials))


def _names_for(tool: str, entries: Sequence[str]) -> tuple[str, ...]:
    return tuple(sorted({name for glob, name in map(_parts, entries) if fnmatchcase(tool, glob)}))


def _parts(entry: str) -> tuple[str, str]:
    """The first colon divides, since a glob can match one but a name must spell it."""
    glob, name = entry.split(":", 1) if ":" in entry else ("", entry)
    return glob or "*", name
