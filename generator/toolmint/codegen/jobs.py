"""The unit of generation, and of the cache: one named tool."""

from collections.abc import Callable
from dataclasses import dataclass

from toolmint._catalog.problems import Report
from toolmint._catalog.reading.envelopes import Entry
from toolmint._catalog.selection import select_entries
from toolmint._project.options import PackageOptions

from .exports import Exports
from .naming.tool_names import ToolNames, name_tools

Progress = Callable[[str, int, int], None]
"""Takes a stage, the steps done and the steps in all."""


@dataclass(frozen=True)
class Job:
    """One tool to generate."""

    entry: Entry
    names: ToolNames
    report: Report


@dataclass(frozen=True)
class Module:
    exports: Exports
    code: str


def no_progress(stage: str, done: int, total: int) -> None:
    pass


def find_jobs(options: PackageOptions, report: Report) -> list[Job]:
    entries = select_entries(options, report)
    reports = {entry.name: report.at(entry.label, entry.name) for entry in entries}
    names = name_tools(reports, options.prefix, options.renames)
    return [Job(entry, names[entry.name], reports[entry.name]) for entry in entries]
