"""Read a package's sources, and apply its filters and patches to the tools in them."""

import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import jsonpatch
from jsonpointer import JsonPointerException
from toolmint._schema.values import brief, cut, suggestion

from .problems import Report
from .reading.documents import checked_copies, read_documents
from .reading.envelopes import Entry, find_entries
from .reading.sources import display, find_files

SAFE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
_IN_MEMORY = "<input>"
_USE_SOURCE_NAME = "Use the name that the source has."


@dataclass(frozen=True, kw_only=True)
class Selection:
    sources: Sequence[Path | Mapping[str, Any]]
    """Files, folders and globs; or documents that are already in memory."""
    include: Sequence[str] = ()
    exclude: Sequence[str] = ()
    prefix: str = ""
    renames: Mapping[str, str] = field(default_factory=dict)
    patches: Mapping[str, Sequence[Mapping[str, Any]]] = field(default_factory=dict)
    origin: str = ""
    """The file that these options came from, for messages."""


def select_entries(options: Selection, report: Report) -> list[Entry]:
    """Return the tools to generate, in the order of their names."""
    own = Report(options.origin)
    entries = list(_read(options.sources, own))
    names = {entry.name for entry in entries}
    if not own.failed:  # Otherwise a name may be missing only because its file is broken.
        _check_options(options, names, own)
    chosen = [entry for entry in entries if _is_chosen(entry.name, options)]
    if not chosen and not own.failed:
        labels = (display(s) if isinstance(s, Path) else _IN_MEMORY for s in options.sources)
        cause = "include and exclude leave no tools" if entries else "there are no tools in it"
        remedy = "Check the patterns." if entries else "Name a file that holds a tool list."
        own.at(", ".join(labels)).add("no-tools", cause, remedy)
    patched = [_patched(entry, options.patches.get(entry.name, ()), own) for entry in chosen]
    distinct = _without_duplicates([entry for entry in patched if entry], own)
    report.problems.extend(own.problems)
    return sorted(distinct, key=lambda entry: entry.name)


def _read(sources: Sequence[Path | Mapping[str, Any]], report: Report) -> Iterator[Entry]:
    for source in sources:
        if not isinstance(source, Path):
            documents = checked_copies([dict(source)], report.at(_IN_MEMORY))
            yield from find_entries(documents or [], None, report.at(_IN_MEMORY))
    files = find_files([source for source in sources if isinstance(source, Path)], report)
    contents = {file: read_documents(file.path, report.at(display(file.path))) for file in files}
    shared: dict[Path, set[str]] = {}
    if not all(file.named for file in files):
        for file, documents in contents.items():
            for target, fragment in _files_referred_to(documents, file.path):
                shared.setdefault(target, set()).add(fragment)
    for file, documents in contents.items():
        here = report.at(display(file.path))
        found = Report(here.file)
        entries = find_entries(documents or [], file.path, found)
        fragments = shared.get(file.path.resolve(), set())
        if not file.named and _is_part(fragments, entries, documents or []):
            remedy = "To make a tool of it too, name the file as a source."
            here.add("skipped", "other schemas refer to this one, so it is not a tool", remedy)
        else:
            report.problems.extend(found.problems)
            yield from entries


def _is_part(fragments: set[str], entries: list[Entry], documents: list[Any]) -> bool:
    """Lending a definition or a property does not make a schema with arguments a mere part."""
    is_whole_tool = any(
        [entry.body] == documents and "properties" in entry.body for entry in entries
    )
    is_used = "" in fragments if is_whole_tool else bool(fragments)
    return is_used and all(entry.is_bare_schema for entry in entries)


def _files_referred_to(value: Any, file: Path) -> Iterator[tuple[Path, str]]:
    if isinstance(value, dict) and isinstance(reference := value.get("$ref"), str):
        address, _, fragment = unquote(reference).partition("#")
        if address and "\0" not in address:
            target = (file.parent / address).resolve()
            yield from [(target, fragment)] if target != file.resolve() else []
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _files_referred_to(item, file)


def _is_chosen(name: str, options: Selection) -> bool:
    def matches(patterns: Sequence[str]) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in patterns)

    return (not options.include or matches(options.include)) and not matches(options.exclude)


def _check_options(options: Selection, names: Collection[str], report: Report) -> None:
    for setting, patterns in (("include", options.include), ("exclude", options.exclude)):
        for pattern in patterns:
            if not any(fnmatchcase(name, pattern) for name in names):
                message = f"{setting} pattern {brief(pattern)} matches no tool"
                report.add("unused-filter", message, suggestion(pattern, names, _USE_SOURCE_NAME))
    for setting, table in (("renames", options.renames), ("patches", options.patches)):
        for name in table:
            if name not in names:
                message = f"{setting} names {brief(name)}, but there is no such tool"
                report.add("bad-config", message, suggestion(name, names, _USE_SOURCE_NAME))
    prefix = [options.prefix] if options.prefix else []
    for name in (*prefix, *options.renames.values()):
        if not SAFE_NAME.fullmatch(name):
            remedy = "Use up to 64 letters, digits, _ and -, starting with a letter."
            report.add("bad-config", f"providers would refuse the name {brief(name)}", remedy)
    final = [options.renames.get(name, name) for name in names if _is_chosen(name, options)]
    for name in dict.fromkeys(options.renames.values()):
        if final.count(name) > 1:
            message = f"renames gives two tools the name {brief(name)}"
            report.add("bad-config", message, "Choose another name.")


def _patched(entry: Entry, operations: Sequence[Mapping[str, Any]], report: Report) -> Entry | None:
    body, report = entry.body, report.at(entry.label, entry.name)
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
    copies = checked_copies([body], report) if operations else [body]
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
    texts = {json.dumps(entry.body, sort_keys=True) for entry in (left, right)}
    targets = [list(_files_referred_to(e.body, e.file)) if e.file else [] for e in (left, right)]
    return len(texts) == 1 and set(targets[0]) == set(targets[1])
