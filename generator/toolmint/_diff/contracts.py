"""What a tool promises, read from a snapshot or from a server's list."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from toolmint._documents.files import ProjectFiles
from toolmint._problems import Problem, Report
from toolmint._tools.entries import Entry, find_entries
from toolmint._tools.loading import Tool, load_tool
from toolmint._tools.normalising.normalise import Enforced
from toolmint._tools.parts import take_apart
from toolmint._tools.shape import AS_IT_IS, Shape
from toolmint._tools.supplied import NOTHING_SUPPLIED, Supplied


@dataclass(frozen=True, kw_only=True)
class Contract:
    source: str = ""
    """The entry as JSON, which tells whether a tool with errors has changed."""
    description: str = ""
    annotations: Mapping[str, Any] = field(default_factory=dict)
    input: Enforced | None = None
    output: Enforced | None = None
    http: Any = None
    problems: tuple[Problem, ...] = ()
    tool: Tool | None = None
    """What it was taken from, unless that has errors or is already generated."""

    @property
    def schemas_text(self) -> str:
        """As text, in which 1 is not true and the order of keys counts."""
        return repr([self.input, self.output])


def contracts_in(
    documents: list[Any],
    file: Path | None,
    folder: Path,
    report: Report,
    shapes: Mapping[str, Shape] | None = None,
) -> dict[str, Contract]:
    """Only errors in the list as a whole are reported: one broken tool must not hide the rest."""
    files = ProjectFiles(folder)
    named = by_name(find_entries(documents, file, report))
    return {
        name: contract_of(entries, files, shape=(shapes or {}).get(name, AS_IT_IS))
        for name, entries in named.items()
    }


def by_name(entries: Iterable[Entry]) -> dict[str, list[Entry]]:
    """An operation that cannot be sent is no tool, but one with an error is a broken tool."""
    named: dict[str, list[Entry]] = {}
    for entry in entries:
        if not entry.is_left_out or any(each.severity == "error" for each in _faults(entry)):
            named.setdefault(entry.name, []).append(entry)
    return named


def contract_of(
    entries: Sequence[Entry],
    files: ProjectFiles,
    formats: bool = False,
    offered: Supplied = NOTHING_SUPPLIED,
    shape: Shape = AS_IT_IS,
) -> Contract:
    """`entries` are all those of one name."""
    entry, sources = entries[0], list(dict.fromkeys(map(_source, entries)))
    report, source = Report(entry.label, entry.name), "".join(sources)
    if len(sources) > 1:
        report.add("duplicate-tool", "two different tools have this name", "")
        return Contract(source=source, problems=report.distinct())
    if entry.is_left_out:
        return Contract(source=source, problems=(*_faults(entry),))
    if entry.operation:  # Changes point into the entry, and not into the description.
        entry = replace(entry, operation=replace(entry.operation, origins={}))
    tool = load_tool(entry, files, report, formats, offered, shape)
    parts = take_apart(entry, Report())  # A tool's description also has what toolmint adds.
    return Contract(
        source=source + repr(shape),
        description=shape.description or (parts.description if parts else ""),
        annotations=parts.annotations if parts else {},
        input=tool.input if tool else None,
        output=tool.output if tool else None,
        http=tool.http if tool else None,
        problems=report.distinct(),
        tool=None if report.failed else tool,
    )


def _source(entry: Entry) -> str:
    if entry.is_left_out:
        return repr([each.message for each in _faults(entry)])
    return json.dumps(entry.body, sort_keys=True)


def _faults(entry: Entry) -> Sequence[Problem]:
    return entry.operation.problems if entry.operation else ()
