"""Read JSON, JSON Lines and YAML files as plain JSON values, and write a file whole."""

import json
import os
from pathlib import Path
from typing import Any

from toolmint._json import NotJson, TooDeep, copy_json
from toolmint._problems import Report
from toolmint._text import brief

from . import limits
from .json_parser import Unparsable, parse_json, repeated_keys

YAML_SUFFIXES = (".yaml", ".yml")
SUFFIXES = (".json", ".jsonl", ".ndjson", *YAML_SUFFIXES)


def decoded(data: bytes, errors: str = "strict") -> str:
    """Decode as `json.loads` does, which covers a byte order mark and PowerShell's UTF-16."""
    return data.decode(json.detect_encoding(data), errors)


def read_text(path: Path) -> str:
    return decoded(path.read_bytes())


def names_yaml(path: Path) -> bool:
    return path.suffix.lower() in YAML_SUFFIXES


def read_documents(path: Path, report: Report) -> list[Any] | None:
    """Return the file's top-level values, or report why it cannot be read."""
    try:
        with path.open("rb") as file:
            data = file.read(limits.MAX_FILE_BYTES + 1)
    except OSError as error:
        report.add("unreadable", f"cannot read the file: {error.strerror}", "Check the path.")
        return None
    return parse_documents(data, report, is_yaml=names_yaml(path))


def parse_documents(data: bytes, report: Report, *, is_yaml: bool) -> list[Any] | None:
    limit = limits.MAX_YAML_BYTES if is_yaml else limits.MAX_FILE_BYTES
    try:
        if len(data) > limit:
            raise Unparsable("over-limit", f"the file is over {limit:,} bytes", "Split it.")
        documents = _parse_yaml(decoded(data)) if is_yaml else parse_json(decoded(data))
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        report.add("unreadable", f"line {line} is not {error.encoding} text", "Save it as UTF-8.")
    except RecursionError:
        _report_too_deep(report)
    except Unparsable as error:
        report.add(*error.problem)
    else:
        return checked_copies(documents, report)
    return None


def checked_copies(documents: list[Any], report: Report) -> list[Any] | None:
    """Copy the documents if they are JSON within the limits; otherwise report why not."""
    try:
        copies = [copy_json(document, limits.MAX_FILE_DEPTH) for document in documents]
    except TooDeep:
        _report_too_deep(report)
        return None
    except NotJson as error:
        report.add("bad-syntax", str(error), "Use a value that JSON can hold.", error.path)
        return None
    # Several documents are addressed as if they were a list.
    for place, key in repeated_keys(documents[0] if len(documents) == 1 else documents, ()):
        report.add("duplicate-key", f"the key {brief(key)} appears twice", "Keep one.", place)
    return copies


def _report_too_deep(report: Report) -> None:
    message = f"values are nested more than {limits.MAX_FILE_DEPTH} levels deep"
    report.add("over-limit", message, "Move nested schemas into $defs.")


def _parse_yaml(text: str) -> list[Any]:
    from .yaml_parser import parse_yaml  # Most runs read no YAML, and the import is slow.

    return parse_yaml(text)


def real_path(path: Path) -> Path:
    """`Path.resolve` raises at a link that loops. Here that is left to whoever opens the file."""
    return Path(os.path.realpath(path))


def display(path: Path) -> str:
    """Spell a path for messages: relative where it is under the working folder."""
    absolute = Path(os.path.abspath(path))
    inside = absolute.is_relative_to(Path.cwd())
    return (absolute.relative_to(Path.cwd()) if inside else absolute).as_posix()


def replace_file(path: Path, text: str, report: Report) -> None:
    """Replace the file whole, so that it is never half written."""
    target = real_path(path)
    staged = target.with_name(f".{target.name}.{os.getpid()}.new")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            staged.write_bytes(text.encode())
            staged.replace(target)
        finally:
            staged.unlink(missing_ok=True)
    except OSError as error:
        message = f"cannot write the snapshot: {error.strerror}"
        report.at(display(path)).add("unwritable", message, "Check the path and its permissions.")


class BadReference(Exception):
    def __init__(self, message: str, remedy: str) -> None:
        self.message, self.remedy = message, remedy


class RemoteReference(Exception):
    pass


class ProjectFiles:
    """The files that references lead to, each read once."""

    def __init__(self, folder: Path) -> None:
        self.folder = real_path(folder)
        self._documents: dict[Path, tuple[list[Any] | None, Report]] = {}

    def read(self, path: Path, report: Report) -> Any:
        # Once more, since `loop/../link` is resolved only as far as the loop.
        if not real_path(path).is_relative_to(self.folder):
            remedy = f"Move the file under {self.folder}."
            raise BadReference("leads outside the project folder", remedy)
        if not os.path.isfile(path):
            raise BadReference(f"leads to {display(path)}, which is not there", "Check the path.")
        if path not in self._documents:
            own = Report(display(path))
            self._documents[path] = read_documents(path, own), own
        documents, own = self._documents[path]
        report.problems.extend(own.problems)
        if documents is None or len(documents) != 1:
            raise BadReference("leads to a file that is not one valid document", "Fix that file.")
        return documents[0]
