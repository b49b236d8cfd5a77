"""Find the tools in a package's sources, which are tool lists and OpenAPI descriptions."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from toolmint._problems import Report

from .openapi.description import is_description
from .reading.documents import checked_copies, read_documents
from .reading.envelopes import Entry, find_entries
from .reading.project_files import ProjectFiles
from .reading.sources import SourceFile, display, find_files
from .recordings.files import is_recording

IN_MEMORY = "<input>"

Source = Path | Mapping[str, Any]
_Contents = dict[SourceFile, list[Any]]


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
            target = (file.parent / address).resolve()
            yield from [(target, fragment)] if target != file.resolve() else []
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from files_referred_to(item, file)


def _read(
    contents: _Contents, put_off: list[SourceFile], files: ProjectFiles, report: Report
) -> Iterator[Entry]:
    links: dict[Path, list[tuple[Path, str]]] = {}
    if not all(file.named for file in contents):
        links = {f.path.resolve(): [*files_referred_to(it, f.path)] for f, it in contents.items()}
    described = [f.path.resolve() for f, each in contents.items() if _describes_an_api(each)]
    for path in described:  # It grows by the parts of each description, and by theirs.
        described += {target for target, _ in links.get(path, ())}.difference(described)
    shared: dict[Path, set[str]] = {}
    for target, fragment in (link for each in links.values() for link in each):
        shared.setdefault(target, set()).add(fragment)
    for file, documents in contents.items():
        here, path = report.at(display(file.path)), file.path.resolve()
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
