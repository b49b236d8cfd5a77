"""One side of a comparison. A tool is loaded only once it is known to need a closer look."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from toolmint._catalog.discovery import entries_in
from toolmint._diff.contracts import Contract, by_name, contract_of
from toolmint._documents.files import ProjectFiles
from toolmint._documents.recordings import is_recording, lines_of
from toolmint._problems import Report
from toolmint._project.options import PackageOptions, Project
from toolmint._tools.entries import Entry
from toolmint._tools.shape import AS_IT_IS, Shape
from toolmint._tools.supplied import NOTHING_SUPPLIED, Supplied

from .._jobs import described_results, find_jobs
from .._naming import ToolNames, name_tools
from .._results.package import PackageResults, ToolResult

_NAMES_A_FILE = re.compile(r"'\$(?:ref|dynamicRef|recursiveRef)': .[^#]")


@dataclass(frozen=True)
class ToolVersion:
    entries: Sequence[Entry]
    """A bare list may have several of one name."""
    names: ToolNames
    files: ProjectFiles
    enforce_formats: bool = False
    offered: Supplied = NOTHING_SUPPLIED
    shape: Shape = AS_IT_IS
    results: PackageResults | None = None
    """Those of its whole package."""

    @property
    def result(self) -> ToolResult | None:
        return self.results.tools.get(self.names.source) if self.results else None

    @cached_property
    def contract(self) -> Contract:
        return contract_of(self.entries, self.files, self.enforce_formats, self.offered, self.shape)

    @property
    def supplied(self) -> Supplied:
        tool = self.contract.tool if self.offered.names else None
        return tool.supplied if tool else NOTHING_SUPPLIED

    def is_plainly(self, other: "ToolVersion") -> bool:
        """Whether both are sure to load as the same tool."""
        if any(entry.is_left_out for entry in self.entries):
            return False
        text = self.loaded_from()
        return text == other.loaded_from() and not _NAMES_A_FILE.search(text)

    def loaded_from(self) -> str:
        """All that loading depends on, but for where the entries were found."""
        placeless = [replace(each, label="", file=None, operation=None) for each in self.entries]
        is_operation = self.entries[0].operation is not None
        return repr(
            [placeless, is_operation, self.enforce_formats, self.offered, self.shape, self.result]
        )


Version = dict[str, ToolVersion]
"""By source name."""


def of_documents(documents: list[Any], file: Path, folder: Path, report: Report) -> Version:
    """A file's tools, as a package with no settings would have them."""
    files = ProjectFiles(folder)
    if is_recording(documents):
        from toolmint._catalog.inference import recorded_tools

        named = by_name(recorded_tools(lines_of(documents, report), file))
    else:
        named = by_name(entries_in(documents, file, files, report))
    results = described_results([entries[0] for entries in named.values()], report)
    names = name_tools(dict.fromkeys(named, Report()), "", {}, has_models=results is not None)
    return {
        name: ToolVersion(entries, names[name], files, results=results)
        for name, entries in named.items()
    }


def of_package(options: PackageOptions, project: Project, report: Report) -> Version:
    files, formats = ProjectFiles(project.folder), options.enforce_formats
    jobs, results = find_jobs(options, project, report)
    return {
        job.entry.name: ToolVersion(
            [job.entry], job.names, files, formats, job.offered, job.shape, results
        )
        for job in jobs
    }
