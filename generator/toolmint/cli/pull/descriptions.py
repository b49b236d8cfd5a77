"""Pull an OpenAPI description."""

import os
import re
from collections.abc import Iterator, Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from toolmint._catalog import snapshots
from toolmint._catalog.openapi.description import is_description
from toolmint._catalog.openapi.operations import find_operations
from toolmint._documents.files import (
    ProjectFiles,
    decoded,
    names_yaml,
    parse_documents,
    read_documents,
)
from toolmint._documents.json_parser import without_quote
from toolmint._problems import Report
from toolmint._project.options import ServerOptions
from toolmint._text import listing
from toolmint.integrations._secrets import Secrets

from .pulled import Pulled, can_be_saved

_REMEDY = "Check the URL, the login (--token-env or --header) and the --timeout."
_OTHER_FILE = re.compile(r"(?![a-z][a-z\d+.-]*:)[^#]+", re.I)


def pull_description(
    options: ServerOptions, variables: Mapping[str, str], folder: Path, report: Report, check: bool
) -> Pulled | None:
    # Steps of the URL's path are not taken for secrets: they are often in the API's paths too.
    secrets = Secrets([*options.headers.items(), ("", options.url), *variables.items()])
    data = _download(options, secrets, report)
    served = None if data is None else _description_in(data, secrets, report)
    if data is None or served is None:
        return None
    masked = secrets.masked(served)
    if not can_be_saved(masked, report):
        return None
    live, path = masked.value, options.snapshot
    tool_count = _count_tools(live, path, folder, report)
    # A broken snapshot can be replaced, but not checked.
    saved = _saved(path, report if check else Report())
    if saved is not None and snapshots.is_same([saved], [live]):
        text = None
    elif names_yaml(path) and _is_clean_yaml(data, served, secrets):
        text = decoded(data)
    else:
        text = snapshots.description_text(live)
        # Indenting may have taken it past a limit.
        parse_documents(text.encode(), report, is_yaml=names_yaml(path))
    return Pulled(path=path, saved=saved, live=live, tool_count=tool_count, new_text=text)


def _download(options: ServerOptions, secrets: Secrets, report: Report) -> bytes | None:
    if find_spec("httpx2") is None:
        remedy = "Install toolmint with its http extra."
        report.add("bad-config", "pulling a description needs httpx2", remedy)
        return None
    from toolmint.integrations._web import check_login, check_url

    from .download import DownloadFailed, download

    try:
        if not options.url or options.oauth:
            raise ValueError("an OpenAPI description is pulled from a URL, and without OAuth")
        check_url(options.url)
        check_login(options.headers, None)
        return download(options.url, options.headers, options.timeout)
    except ValueError as error:
        report.add("bad-config", secrets.hide(str(error)), "Correct it.")
    except DownloadFailed as error:
        report.add("server-failed", secrets.hide(str(error)), _REMEDY)
    return None


def _first_character(data: bytes) -> str:
    return decoded(data, errors="replace").lstrip()[:1]


def _is_json(data: bytes) -> bool:
    """Servers give descriptions any media type, so that says nothing."""
    return _first_character(data) in ("{", "[")


def _is_clean_yaml(data: bytes, served: dict[str, Any], secrets: Secrets) -> bool:
    """Whether the text can be kept, comments and all."""
    return not _is_json(data) and not secrets.masked([served, decoded(data)]).is_changed


def _description_in(data: bytes, secrets: Secrets, report: Report) -> dict[str, Any] | None:
    if _first_character(data) == "<":
        message = "the server sent a web page, such as a login or a viewer, and not a description"
        report.add("server-failed", message, _REMEDY)
        return None
    own = Report()
    documents = parse_documents(data, own, is_yaml=not _is_json(data))
    match documents, own.problems:
        case [dict(description)], [] if is_description(description):
            return description
        case _, [problem, *_]:
            cause = ": ".join(filter(None, (problem.pointer, without_quote(problem.message))))
            message = f"the server's answer cannot be read: {secrets.hide(cause)}"
            remedy = "Check the URL. If it is right, download the file and correct it."
        case _:
            message = "the server's answer is not an OpenAPI or Swagger description"
            remedy = (
                "Check the URL and the login. For an MCP server, pass --no-openapi. "
                "Download a list of tools yourself, and name the file."
            )
    report.add("server-failed", message, remedy)
    return None


def _count_tools(description: dict[str, Any], path: Path, folder: Path, report: Report) -> int:
    """A broken operation is saved all the same: `generate` reports it, or is told to exclude it."""
    own = Report(report.file)
    entries = find_operations(description, path, ProjectFiles(folder), own)
    if others := sorted(set(_other_files(description))):
        message = "the description refers to other files, which are not fetched"
        remedy = "Save them at those paths from the snapshot, or pull a bundled description."
        report.add("partial-list", f"{message}: {listing(others, 200)}", remedy)
    elif not entries:
        report.problems.extend(own.problems)
        if not own.failed:
            report.add("server-failed", "the description has no operations", _REMEDY)
    return sum(not entry.is_left_out for entry in entries)


def _other_files(value: Any) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from _other_files(item)
    elif isinstance(value, dict):
        if isinstance(target := value.get("$ref"), str) and (file := _OTHER_FILE.match(target)):
            yield file[0]
        yield from _other_files([item for key, item in value.items() if key != "example"])


def _saved(path: Path, report: Report) -> dict[str, Any] | None:
    documents = read_documents(path, report) if os.path.exists(path) else None
    match documents:
        case [dict(description)] if is_description(description):
            return description
    return None
