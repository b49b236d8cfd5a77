"""Read a package's sources, and apply its filters and patches to the tools in them."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import jsonpatch
from jsonpointer import JsonPointerException
from toolmint._documents.files import ProjectFiles, checked_copies, display
from toolmint._problems import Report
from toolmint._text import brief, cut, suggestion
from toolmint._tools.entries import Entry

from .discovery import IN_MEMORY, Source, files_referred_to, read_sources

SAFE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
_USE_SOURCE_NAME = "Use the name that the source has."


@dataclass(frozen=True, kw_only=True)
class Selection:
    sources: Sequence[Source]
    """Files, folders and globs; or documents that are already in memory."""
    include: Sequence[str] = ()
    exclude: Sequence[str] = ()
    prefix: str = ""
    renames: Mapping[str, str] = field(default_factory=dict)
    patches: Mapping[str, Sequence[Mapping[str, Any]]] = field(default_factory=dict)
    tools: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """The settings that shape tools, by a glob on their source names."""
    recordings: Sequence[Path] = ()
    """Files, folders and globs, for the results of tools that declare no output schema."""
    origin: str = ""
    """The file that these options came from, for messages."""


def select_entries(options: Selection, files: ProjectFiles, report: Report) -> list[Entry]:
    """Return the tools to generate, in the order of their names."""
    own = Report(options.origin)
    entries = read_sources(options.sources, files, own)
    if not own.failed:  # Otherwise a name may be missing only because its file is broken.
        _check_options(options, entries, own)
    chosen = [entry for entry in entries if is_chosen(entry, options.include, options.exclude)]
    own.problems.extend(p for each in chosen if each.operation for p in each.operation.problems)
    is_filtered = bool(entries and not chosen)
    for entry in (each for each in chosen if each.is_left_out and options.patches.get(each.name)):
        message = "a patch cannot mend an operation that is left out"
        remedy = "Correct the description itself, or exclude the operation."
        own.at(entry.label, entry.name).add("bad-patch", message, remedy)
    chosen = [entry for entry in chosen if not entry.is_left_out]
    if not chosen and not own.failed:
        labels = (display(s) if isinstance(s, Path) else IN_MEMORY for s in options.sources)
        cause = "include and exclude leave no tools" if is_filtered else "there are no tools in it"
        remedy = (
            "Check the patterns." if is_filtered else "Name a tool list or an API's description."
        )
        own.at(", ".join(labels)).add("no-tools", cause, remedy)
    patched = [_patched(entry, options.patches.get(entry.name, ()), own) for entry in chosen]
    distinct = _without_duplicates([entry for entry in patched if entry], own)
    if options.recordings:
        from .inference import with_inferred_results  # Most packages have none.

        distinct = with_inferred_results(distinct, options.recordings, own)
    report.problems.extend(own.problems)
    return sorted(distinct, key=lambda entry: entry.name)


def names_tool(glob: str, tool: str) -> bool:
    """Whether a key of `tools` applies to it."""
    return glob == tool or fnmatchcase(tool, glob)


def is_chosen(entry: Entry, include: Sequence[str], exclude: Sequence[str]) -> bool:
    def matches(patterns: Sequence[str]) -> bool:
        return any(_matches(entry, pattern) for pattern in patterns)

    return (not include or matches(include)) and not matches(exclude)


def _matches(entry: Entry, pattern: str) -> bool:
    return any(fnmatchcase(each, pattern) for each in (entry.name, *entry.tags))


def _check_options(options: Selection, entries: list[Entry], report: Report) -> None:
    names = {entry.name for entry in entries}
    for setting, patterns in (("include", options.include), ("exclude", options.exclude)):
        for pattern in patterns:
            if not any(_matches(entry, pattern) for entry in entries):
                known = names.union(*(entry.tags for entry in entries))
                message = f"{setting} pattern {brief(pattern)} matches no tool"
                report.add("unused-filter", message, suggestion(pattern, known, _USE_SOURCE_NAME))
    for setting, table in (("renames", options.renames), ("patches", options.patches)):
        for name in table:
            if name not in names:
                message = f"{setting} names {brief(name)}, but there is no such tool"
                report.add("bad-config", message, suggestion(name, names, _USE_SOURCE_NAME))
    for glob in options.tools:
        if not any(names_tool(glob, name) for name in names):
            message = f"tools names {brief(glob)}, but there is no such tool"
            report.add("bad-config", message, suggestion(glob, names, _USE_SOURCE_NAME))
    prefix = [options.prefix] if options.prefix else []
    for name in (*prefix, *options.renames.values()):
        if not SAFE_NAME.fullmatch(name):
            remedy = "Use up to 64 letters, digits, _ and -, starting with a letter."
            report.add("bad-config", f"providers would refuse the name {brief(name)}", remedy)
    chosen = {entry.name for entry in entries if is_chosen(entry, options.include, options.exclude)}
    final = [options.renames.get(name, name) for name in chosen]
    for name in dict.fromkeys(options.renames.values()):
        if final.count(name) > 1:
            message = f"renames gives two tools the name {brief(name)}"
            report.add("bad-config", message, "Choose another name.")


def _patched(entry: Entry, operations: Sequence[Mapping[str, Any]], report: Report) -> Entry | None:
    report = report.at(entry.label, entry.name)
    places = (str(each.get(key)) for each in operations for key in ("path", "from"))
    if entry.operation and any(place.startswith("/outputSchema") for place in places):
        from .openapi.replies import patch_with_definitions  # Tool lists need none of OpenAPI.

        return patch_with_definitions(entry, lambda it: _applied(it, operations, report), report)
    return _applied(entry, operations, report)


def _applied(entry: Entry, operations: Sequence[Mapping[str, Any]], report: Report) -> Entry | None:
    body = entry.body
    for number, operation in enumerate(operations, 1):
        try:
            body = jsonpatch.apply_patch(body, [dict(operation)])
        except (jsonpatch.JsonPatchException, JsonPointerException, TypeError) as error:
            message = (
                f"patch {number}, {brief(dict(operation), 150)}, failed: {cut(str(error), 100)}"
            )
            report.add("bad-patch", message, "Update the patch: the tool may have changed.")
            return None
    if not isinstance(body, dict):
        report.add("bad-patch", "the patch leaves no tool", "Use exclude to drop a tool.")
        return None
    if body.get("name") != entry.body.get("name"):
        report.add("bad-patch", "a patch cannot change the tool's name", "Use renames.")
        return None
    if not operations:
        return entry
    if entry.operation:  # Its parts may no longer be those of the description.
        entry = replace(entry, operation=replace(entry.operation, origins={}))
    copies = checked_copies([body], report)
    return replace(entry, body=copies[0]) if copies else None


def _without_duplicates(entries: list[Entry], report: Report) -> list[Entry]:
    first: dict[str, Entry] = {}
    for entry in entries:
        other = first.setdefault(entry.name, entry)
        if other is not entry and not _is_same(other, entry):
            where = "this file" if other.label == entry.label else other.label
            message = f"a different tool in {where} has the same name"
            remedy = "Remove one, or generate them into separate packages."
            report.at(entry.label, entry.name).add("duplicate-tool", message, remedy)
    return list(first.values())


def _is_same(left: Entry, right: Entry) -> bool:
    """Compared as JSON, where 1 is not true; a relative reference depends on its folder."""
    texts = {
        json.dumps([entry.body, entry.surroundings.borrowed], sort_keys=True)
        for entry in (left, right)
    }
    targets = [list(files_referred_to(e.body, e.file)) if e.file else [] for e in (left, right)]
    return len(texts) == 1 and set(targets[0]) == set(targets[1])
