"""Find the tools in a package's sources, which are tool lists and OpenAPI descriptions."""

import glob
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from toolmint._documents.files import (
    SUFFIXES,
    ProjectFiles,
    checked_copies,
    display,
    read_documents,
    real_path,
)
from toolmint._documents.recordings import is_recording
from toolmint._problems import Report
from toolmint._tools.entries import Entry, find_entries

from .openapi.description import is_description

IN_MEMORY = "<input>"

Source = Path | Mapping[str, Any]


@dataclass(frozen=True)
class SourceFile:
    path: Path
    named: bool
    """Named outright, as opposed to found in a folder or by a glob."""


_Contents = dict[SourceFile, list[Any]]


def find_files(sources: Iterable[Path], report: Report) -> list[SourceFile]:
    found: dict[Path, SourceFile] = {}
    for source in sources:
        if os.path.isfile(source):
            found[real_path(source)] = SourceFile(source, named=True)
            continue
        files = _in_folder(source) if os.path.isdir(source) else _matching(source)
        if not files:
            cause = "no JSON or YAML file is there" if os.path.isdir(source) else "no such file"
            report.at(display(source)).add("unreadable", cause, "Check the path.")
        for file in files:
            found.setdefault(real_path(file), SourceFile(file, named=False))
    return list(found.values())


def _in_folder(folder: Path) -> list[Path]:
    return [path for path in _glob(folder, "**/*") if _is_source(path)]


def _matching(pattern: Path) -> list[Path]:
    # The leading folders are taken as they are: the project's path may hold brackets.
    base = next((parent for parent in pattern.parents if os.path.isdir(parent)), Path())
    files = []
    for path in _glob(base, str(pattern.relative_to(base))):
        if path.is_dir():
            files += _in_folder(path)
        elif _is_source(path):
            files.append(path)
    return files


def _glob(folder: Path, pattern: str) -> list[Path]:
    """Match as a shell does, leaving out hidden files and folders."""
    return [folder / name for name in sorted(glob.glob(pattern, root_dir=folder, recursive=True))]


def _is_source(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and path.is_file()


def entries_in(
    documents: list[Any], file: Path | None, files: ProjectFiles, report: Report
) -> list[Entry]:
    if is_recording(documents):
        report.add(
            "skipped", "it is a recording", "To type results with it, list it in recordings."
        )
        return []
    if not _describes_an_api(documents):
        return find_entries(documents, file, report)
    from .openapi.operations import find_operations  # Most runs read no description.

    return find_operations(documents[0], file, files, report)


def read_sources(sources: Sequence[Source], files: ProjectFiles, report: Report) -> list[Entry]:
    entries = []
    for source in sources:
        if not isinstance(source, Path):
            documents = checked_copies([dict(source)], report.at(IN_MEMORY))
            entries += entries_in(documents or [], None, files, report.at(IN_MEMORY))
    found = find_files([source for source in sources if isinstance(source, Path)], report)
    contents = {f: read_documents(f.path, report.at(display(f.path))) or [] for f in found}
    unnamed = [file for file in found if not file.named and _describes_an_api(contents[file])]
    entries += _read(contents, unnamed, files, report)
    # Beside tool lists, a description may be there only to lend its schemas.
    is_wanted = not entries
    for file in unnamed:
        here = report.at(display(file.path))
        if is_wanted:
            entries += entries_in(contents[file], file.path, files, here)
        else:
            remedy = "To make tools of its operations too, name the file as a source."
            here.add("skipped", "it is an OpenAPI description among tool lists", remedy)
    return entries


def files_referred_to(value: Any, file: Path) -> Iterator[tuple[Path, str]]:
    if isinstance(value, dict) and isinstance(reference := value.get("$ref"), str):
        address, _, fragment = unquote(reference).partition("#")
        if address and "\0" not in address:
            target = real_path(file.parent / address)
            if target != real_path(file):
                yield target, fragment
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from files_referred_to(item, file)


def _read(
    contents: _Contents, put_off: list[SourceFile], files: ProjectFiles, report: Report
) -> Iterator[Entry]:
    links: dict[Path, list[tuple[Path, str]]] = {}
    if not all(file.named for file in contents):
        links = {real_path(f.path): [*files_referred_to(it, f.path)] for f, it in contents.items()}
    described = [real_path(f.path) for f, each in contents.items() if _describes_an_api(each)]
    for path in described:  # It grows by the parts of each description, and by theirs.
        described += {target for target, _ in links.get(path, ())}.difference(described)
    shared: dict[Path, set[str]] = {}
    for target, fragment in (link for each in links.values() for link in each):
        shared.setdefault(target, set()).add(fragment)
    for file, documents in contents.items():
        here, path = report.at(display(file.path)), real_path(file.path)
        if file in put_off or (not file.named and path in described):
            continue
        found = Report(here.file)
        entries = entries_in(documents, file.path, files, found)
        if not file.named and _is_part(shared.get(path, set()), entries, documents):
            remedy = "To make a tool of it too, name the file as a source."
            here.add("skipped", "other schemas refer to this one, so it is not a tool", remedy)
        else:
            report.problems.extend(found.problems)
            yield from entries


def _describes_an_api(documents: list[Any]) -> bool:
    return len(documents) == 1 and is_description(documents[0])


def _is_part(fragments: set[str], entries: list[Entry], documents: list[Any]) -> bool:
    """Lending a definition or a property does not make a schema with arguments a mere part."""
    is_whole_tool = any(
        [entry.body] == documents and "properties" in entry.body for entry in entries
    )
    is_used = "" in fragments if is_whole_tool else bool(fragments)
    return is_used and all(entry.is_bare_schema for entry in entries)
